//! Compares the end of each run with the start of the next, entry by entry.
//!
//! An entry may differ by some roundings of its own size. Among signed entries that is too strict for one that
//! happens to be near zero. So real rows also pass if such differences, taken through the next factor, come to
//! no more roundings than that step would make itself, whose unit is `|v|·|M|`.

use super::RowKind;
use crate::kernels::common::prelude::*;
use crate::kernels::log::numbers::{is_possible, neg_inf};

/// The excess of a gap that is not finite, and the most of any.
const MOST_EXCESS: i32 = 64;
/// A gradient does not count within so many bits of underflow, if its row's largest is 1.
const FAINT_BITS: i32 = 26;

/// Takes one entry of one join to a unit. Slot `j` of `ends` meets slot `j` of `starts`, which starts run
/// `j + 1`. For each join it writes two `pivots` and the difference of the rows' exponents, and raises its `excess`.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn compare_runs<F: Float, S: Float>(
    source: &Source<S, Const<1>>,
    ends: &StateArray<F, Const<1>>,
    starts: &StateArray<F, Const<1>>,
    runs: &RunLayout,
    pivots: &mut Array<F>,
    shifts: &mut Array<Exponent>,
    excess: &mut Array<Atomic<i32>>,
    roundings: u32,
    #[comptime] kind: RowKind,
    #[define(F, S)] _types: [StorageType; 2],
) {
    let (size, logs) = (comptime!(ends.size), comptime!(kind == RowKind::Logs));
    let (job, column, joins) = (ABSOLUTE_POS / size, ABSOLUTE_POS % size, runs.count - 1);
    if job >= runs.chains * joins {
        terminate!();
    }
    let (chain, join) = (job / joins, job % joins);
    let (end, start) = (ends.first_row(chain, join), starts.first_row(chain, join));
    let mut above = F::new(0.0);
    let mut below = F::new(0.0);
    if logs {
        below = neg_inf::<F>();
    }
    for k in 0..size {
        let other = starts.get_one::<F>(start, k);
        let larger = if logs { other > below } else { F::abs(other) > F::abs(below) };
        above = select(larger, ends.get_one::<F>(end, k), above);
        below = select(larger, other, below);
    }
    // Only a row of zeros is a multiple of a row of zeros.
    if logs {
        below = select(is_possible::<F>(below), below, F::new(0.0));
    } else {
        below = select(below == F::new(0.0), F::new(1.0), below);
    }
    let (own_exponent, other_exponent) = (ends.exponent(end), starts.exponent(start));
    if column == 0 {
        pivots[2 * job] = above;
        pivots[2 * job + 1] = below;
        let other = exponents::minus(exponents::or_zero(other_exponent));
        shifts[job] = exponents::add(exponents::or_zero(own_exponent), other);
    }

    let (bias, digits) = (bias::<F>(), digits::<F>());
    let allowed = F::cast_from(roundings) * power::<F>(comptime!(-digits).runtime());
    let mut gap = F::new(0.0);
    let mut bound = F::new(0.0);
    if logs {
        let own = ends.get_one::<F>(end, column);
        let wanted = starts.get_one::<F>(start, column) + fence::<F>(above - below);
        let counts = is_possible::<F>(own) || is_possible::<F>(wanted);
        gap = select(counts, F::abs(own - wanted), gap);
        bound = allowed * (F::new(1.0) + select(is_finite::<F>(own), F::abs(own), bound));
    } else if comptime!(kind == RowKind::Gradients) {
        let own = ends.get_one::<F>(end, column);
        let wanted = times::<F>(starts.get_one::<F>(start, column), fence::<F>(above / below));
        let faint = power::<F>(comptime!(FAINT_BITS - bias).runtime());
        gap = F::abs(own - wanted);
        bound = allowed * F::abs(own) + faint * F::abs(above);
    } else {
        // The two ways to pass share the allowance.
        let half = allowed * F::new(0.5);
        let (ratio, shift) =
            (fence::<F>(above / below), exponents::gap(other_exponent, own_exponent));
        let factor = source.locate(runs, chain, source.origin(chain), (join + 1) * runs.length);
        let mut has_terms = false;
        for k in 0..size {
            let (own, other) = (ends.get_one::<F>(end, k), starts.get_one::<F>(start, k));
            let wanted = if comptime!(kind == RowKind::Affine) {
                shifted::<F>(other, shift, 2usize)
            } else {
                times::<F>(other, ratio)
            };
            let (difference, entry) = (own - wanted, source.entry::<F>(&factor, k, column));
            let is_near = is_finite::<F>(difference) && F::abs(difference) <= half * F::abs(own);
            gap += select(is_near, F::new(0.0), difference * entry);
            bound += F::abs(own * entry);
            has_terms = has_terms || (!is_near && entry != F::new(0.0));
        }
        // Each of those terms may have underflowed.
        let least = F::cast_from(size) * power::<F>(comptime!(1 - bias).runtime());
        gap = F::abs(gap) + select(has_terms, least, F::new(0.0));
        bound = select(is_finite::<F>(bound), half * bound, F::new(0.0));
    }
    if !is_finite::<F>(gap) || gap > bound {
        let bits = clamp(magnitude::<F>(gap) - magnitude::<F>(bound) + 1, 1i32, MOST_EXCESS);
        excess[job].fetch_max(bits);
    }
}
