//! A few sums whose answers the kernels rely on, and which WGSL and Vulkan do not promise.
//!
//! A shader's compiler may reorder products, and may assume that nothing is infinite or NaN. Every
//! answer here is exact, fused or not, and no value on the way is subnormal, since a device may flush
//! those. The inputs come from a buffer, so that no compiler can work the answers out.

use crate::kernels::common::prelude::*;
use crate::kernels::log::numbers::{exp, is_nan, is_possible, log, neg_inf};

/// An entry of a row on target, and a factor that overflows it.
const ENTRY: f32 = 1.5 * two_to(62);
const HUGE: f32 = two_to(100);

pub const INPUTS: [f32; 9] =
    [ENTRY, HUGE, -HUGE, -160.0, 0.0, -3.0, f32::NEG_INFINITY, f32::NAN, ENTRY];

const TINY: &str = "a tiny result";
const OVERFLOW: &str = "an overflowing step";
const IMPOSSIBLE: &str = "−∞";
const NAN: &str = "NaN";

/// What each of the kernel's results tests, and its right value. A truth is 1, and a falsehood 0.
pub const ANSWERS: [(&str, f32); 14] = [
    (TINY, 1.5 * two_to(-98)),
    (TINY, 1.5 * two_to(-98)),
    (OVERFLOW, 0.0),
    (OVERFLOW, 0.0),
    (OVERFLOW, ENTRY),
    (IMPOSSIBLE, 0.0),
    (IMPOSSIBLE, -3.0),
    (IMPOSSIBLE, f32::NEG_INFINITY),
    (IMPOSSIBLE, 0.0),
    (IMPOSSIBLE, f32::NEG_INFINITY),
    (NAN, 1.0),
    (NAN, 0.0),
    (NAN, f32::NAN),
    (NAN, f32::NAN),
];

const fn two_to(exponent: i32) -> f32 {
    f32::from_bits(((exponent + 127) as u32) << 23)
}

/// Works out the [`ANSWERS`] from the [`INPUTS`].
#[cube(launch_unchecked)]
pub fn answer<F: Float>(given: &Array<F>, found: &mut Array<F>, #[define(F)] _type: StorageType) {
    let (entry, huge, opposite, shift) = (given[0], given[1], given[2], i32::cast_from(given[3]));
    let (zero, score, impossible, nan) = (given[4], given[5], given[6], given[7]);

    // Two to this shift is below the type's range, though the result is well within it.
    found[0] = shifted::<F>(entry, shift, 2usize);
    found[1] = shifted_vec4::<F>(Vec4::<F>::new(entry), shift, 3usize)[0];

    // An overflow must show, even where its terms cancel, and the step must then succeed lower down.
    let norm = F::abs(entry * huge) + F::abs(score);
    let retry = retry_shift::<F>(entry, norm, u32::cast_from(zero));
    found[2] = truth::<F>(in_range::<F>(norm));
    // As in a step, the terms share no factor. A compiler may take one out, and rightly get zero.
    found[3] = truth::<F>(is_finite::<F>(fma(entry, huge, given[8] * opposite)));
    let again = shifted::<F>(entry, retry, 2usize) * huge;
    found[4] = shifted::<F>(again, 0i32 - retry - magnitude::<F>(huge), 2usize);

    let forbidden = impossible + score;
    found[5] = truth::<F>(is_possible::<F>(forbidden));
    found[6] = max(forbidden, score);
    found[7] = max(neg_inf::<F>(), forbidden);
    found[8] = exp::<F>(Vec4::<F>::new(forbidden))[0];
    found[9] = log::<F>(Vec4::<F>::new(zero))[0];

    let spoilt = fma(entry, nan, score);
    found[10] = truth::<F>(is_nan::<F>(spoilt));
    found[11] = truth::<F>(alive::<F>(F::abs(spoilt) + F::abs(score)));
    found[12] = entry * nan_if::<F>(shift < 0);
    found[13] = exp::<F>(Vec4::<F>::new(nan + score))[0];
}

#[cube]
fn truth<F: Float>(holds: bool) -> F {
    select(holds, F::new(1.0), F::new(0.0))
}

/// The subjects on which the kernel `found` a wrong answer.
pub fn wrong(found: &[f32]) -> Vec<&'static str> {
    assert_eq!(found.len(), ANSWERS.len());
    let differs = |right: f32, found: f32| right != found && !(right.is_nan() && found.is_nan());
    let pairs = ANSWERS.iter().zip(found).filter(|((_, right), found)| differs(*right, **found));
    let mut subjects: Vec<_> = pairs.map(|((subject, _), _)| *subject).collect();
    subjects.dedup();
    subjects
}

#[cfg(test)]
mod tests {
    use super::*;

    const RIGHT: fn() -> [f32; 14] = || ANSWERS.map(|(_, right)| right);

    #[test]
    fn each_wrong_answer_is_named() {
        for (at, (subject, right)) in ANSWERS.into_iter().enumerate() {
            let others = [0.0, 1.0, f32::MAX, f32::MIN, f32::INFINITY, f32::NAN, right.next_up()];
            for other in others.into_iter().filter(|other| other.to_bits() != right.to_bits()) {
                let mut found = RIGHT();
                found[at] = other;
                assert_eq!(wrong(&found), [subject], "{other} in place of answer {at}");
            }
        }
        assert_eq!(wrong(&[7.0; 14]), [TINY, OVERFLOW, IMPOSSIBLE, NAN]);
    }

    #[test]
    fn a_zero_or_a_nan_may_have_either_sign() {
        let found =
            RIGHT().map(|right| if right == 0.0 || right.is_nan() { -right } else { right });
        assert_eq!(wrong(&found), [""; 0]);
    }
}
