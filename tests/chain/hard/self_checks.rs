//! The yardstick is exact, passes a plain loop, and fails what these chains are known to break.

use super::draw::{Call, LOG_APPLY, LOG_PRODUCT};
use super::families::{CANCELLING, Family, HIDDEN, OUT_OF_RANGE, families};
use super::far::Leader;
use super::filters::butter;
use super::written::{chain, stack};
use crate::prelude::*;
use crate::semirings::draw::{SEMIRINGS, few};
use reference::Arithmetic;

self_checks![
    butter_has_scipys_coefficients,
    pairs_hold_what_f64_loses,
    the_yardstick_passes_another_loop,
    the_yardstick_fails_a_tree_of_products,
    the_yardstick_fails_one_exponent_for_a_row,
    the_yardstick_fails_a_faint_entry_and_a_gradient,
    the_yardstick_fails_one_offset_for_a_row,
];

/// The denominator of `scipy.signal.butter(2, 0.5)` is 1, 0 and 3 − 2√2.
fn butter_has_scipys_coefficients() {
    for (got, expected) in
        butter(2, 0.5).entries.into_iter().zip([0.0, 8f64.sqrt() - 3.0, 1.0, 0.0])
    {
        assert_near(got, expected, 1e-15, &"butter(2, 0.5)");
    }
}

/// Fifty steps grow the entries to 2^69, and fifty more undo them exactly.
fn pairs_hold_what_f64_loses() {
    let table = [[[2.0, 1.0], [1.0, 1.0]], [[1.0, -1.0], [-1.0, 2.0]]].map(Matrix::new);
    let case = chain(Ask::Product, Side::Right, &table, &[[0; 50], [1; 50]].concat(), DType::F64);
    let values = |arithmetic| Expected::in_arithmetic(&case, arithmetic).values.expected.values;
    assert_eq!(values(Arithmetic::Exact), Matrix::identity(2).entries);
    assert!(values(Arithmetic::F64)[0].abs() > 1e10);
}

/// Neither the result nor a gradient fails, for a loop that is not among the yardstick's own.
fn the_yardstick_passes_another_loop() {
    let calls = [
        Call::new(Source::Stack, Ask::Affine, Side::Left),
        Call::new(Source::Markov, LOG_APPLY, Side::Right),
        Call::new(Source::Table, LOG_PRODUCT, Side::Right).sized(3, 101, DType::F64).lone(),
    ];
    let real = families(3).into_iter().flat_map(|family| calls.map(|call| call.draw(family)));
    let far = SEMIRINGS.map(|x| Leader::Sink.draw(x, Spec { length: 131, ..few(x)[0] }));
    for case in real.chain(far) {
        let (own, other) =
            (Yardstick::of(&case), Yardstick::looped(&case, Arithmetic::Rounded(1.37)));
        let gradients = own.gradients.iter().flatten().zip(other.gradients.iter().flatten());
        for (own, other) in own.parts.iter().zip(&other.parts).chain(gradients) {
            let stored = other.expected.map(|value| round(value, case.dtype()));
            own.assert_holds(&stored, "another loop", &case);
        }
    }
}

/// Whether a lone chain's yardstick fails a product.
fn fails(case: &Case, product: Matrix) -> bool {
    Yardstick::of(case).parts[0].first_outside(&product.entries).is_some()
}

/// A lone chain of a family, and its factors.
fn product_of(family: Family, dtype: DType) -> (Case, Vec<Matrix>) {
    let call = Call::new(Source::Stack, Ask::Product, Side::Right).sized(4, 256, dtype).lone();
    let case = call.draw(family).tracking(|_| false);
    let factors = Matrix::split(4, &case.float(FACTORS).values);
    (case, factors)
}

/// Each product of two is as good as f64 makes it, and is then rounded to the type.
fn tree(factors: &[Matrix], dtype: DType) -> Matrix {
    if let [factor] = factors {
        return factor.clone();
    }
    let (early, late) = factors.split_at(factors.len() / 2);
    reference::product(&[tree(early, dtype), tree(late, dtype)], Side::Right).rounded(dtype)
}

/// So the families are hard, and yet leave the loop enough digits for the bounds to mean something.
/// A start hides nothing from a product.
fn the_yardstick_fails_a_tree_of_products() {
    let largest = |values: &[f64]| values.iter().fold(0.0, |most, x| x.abs().max(most));
    let all = [&[Family::Ordinary][..], &CANCELLING, &HIDDEN].concat();
    for family in all.into_iter().filter(|&family| family != Family::BesideAStart) {
        for dtype in [DType::F32, DType::F64] {
            let (case, factors) = product_of(family, dtype);
            let failed = fails(&case, tree(&factors, dtype));
            assert_eq!(failed, family != Family::Ordinary, "{family:?} in {dtype:?}");
            let Bounded { expected, errors } = &Yardstick::of(&case).parts[0];
            assert!(largest(errors) < largest(&expected.values) / 3.0, "{family:?} in {dtype:?}");
        }
    }
}

/// The loop, except that it drops each entry below 2^-150 of its row's largest.
fn the_yardstick_fails_one_exponent_for_a_row() {
    let step = |product: Matrix, factor: &Matrix| {
        let mut entries = reference::push_rows(&product.entries, factor);
        for row in entries.chunks_mut(product.size) {
            let least = two_to(-150) * row.iter().fold(0.0, |most, x| x.abs().max(most));
            row.iter_mut().for_each(|entry| *entry *= f64::from(entry.abs() >= least));
        }
        Matrix { entries, ..product }
    };
    for family in [Family::Ordinary, OUT_OF_RANGE[0], OUT_OF_RANGE[2]] {
        let (case, factors) = product_of(family, DType::F32);
        let failed = fails(&case, factors.iter().fold(Matrix::identity(4), step));
        assert_eq!(failed, family != Family::Ordinary, "{family:?}");
    }
}

/// One value at a time is off by a tenth, or is NaN, in a block that is 2^30 below its neighbour.
fn the_yardstick_fails_a_faint_entry_and_a_gradient() {
    let case = Call::new(Source::Stack, Ask::Apply, Side::Right).lone().draw(Family::BesideAStart);
    let yardstick = Yardstick::of(&case);
    for bounds in [&yardstick.parts[0], yardstick.gradients[START].as_ref().expect("a gradient")] {
        assert_eq!(bounds.fault(&bounds.expected, "the exact answer"), None);
        for (at, factor) in (0..3).flat_map(|at| [(at, 1.1), (at, f64::NAN)]) {
            let mut wrong = bounds.expected.clone();
            wrong.values[at] *= factor;
            assert!(bounds.fault(&wrong, "").is_some(), "value {at} times {factor}");
        }
    }
}

/// The slow state is held in f32 beside the fast one's offset.
fn the_yardstick_fails_one_offset_for_a_row() {
    let factors = vec![Matrix::new([[1e4, NEVER], [NEVER, 0.37]]); 64];
    let case = Case { algebra: MaxPlus, ..stack(Ask::Product, &factors) };
    let behind = (0..64).fold(0.0_f32, |behind, _| behind + 0.37 - 1e4);
    let product = |slow: f64| Matrix::new([[64e4, NEVER], [NEVER, slow]]);
    assert!(fails(&case, product(f64::from(behind) + 64e4)) && !fails(&case, product(23.68)));
}
