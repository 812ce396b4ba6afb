//! A scaled result has one exponent for both parts of a row, and is never out of range.

use super::draw::*;
use super::reference::*;
use crate::driver::*;

driven![
    a_result_far_out_of_range,
    each_row_keeps_its_own_scale,
    a_modulus_whose_square_would_underflow,
    a_common_scale,
];

const ZERO: Number = Number::ZERO;

/// The gradients of mantissas and of logarithms are still in range.
fn a_result_far_out_of_range(driver: &Driver) {
    let views = [View::Mantissa, View::LogAbs, View::LogSum, View::LogNorm];
    for (view, shift) in views.into_iter().zip([80, -80, 80, -80]) {
        let mut case = draw(spec(Source::Stack, Ask::ScaledProduct(view), Side::Left));
        let scale = |part: &mut Case| {
            part.float_mut(FACTORS).values.iter_mut().for_each(|value| *value *= two_to(shift));
        };
        scale(&mut case);
        scale(imaginary(&mut case));
        check(driver, &case);
    }
}

/// Ten copies of diag((1 + i)·2^60, i·2^-60) give diag(i·2^605, −2^-600), exactly.
fn each_row_keeps_its_own_scale(driver: &Driver) {
    let factor = [Number::new(1.0, 1.0) * two_to(60), ZERO, ZERO, Number::new(0.0, two_to(-60))];
    let got = driver.answer(&stack(Ask::ScaledProduct(View::Mantissa), &[factor; 10]));
    let [re, im] = halves(&got).map(|part| &part.values.values);
    assert_eq!((re, im), (&vec![0.0, 0.0, 0.0, -0.5], &vec![0.5, 0.0, 0.0, 0.0]));
    assert_eq!(got.integers[0].values, [606.0, -599.0]);

    // A plain result saturates, and is not NaN.
    for ask in [Ask::Product, Ask::ScaledProduct(View::Tensor)] {
        let got = driver.answer(&stack(ask, &[factor; 10]));
        let [re, im] = halves(&got).map(|part| &part.values.values);
        assert_eq!((re, im), (&vec![0.0; 4], &vec![f64::INFINITY, 0.0, 0.0, 0.0]), "{ask:?}");
    }
    check_values(driver, &stack(Ask::ScaledProduct(View::LogAbs), &[factor; 10]));
}

/// An entry is 2^-90 of its neighbour, and another is zero.
fn a_modulus_whose_square_would_underflow(driver: &Driver) {
    let (one, small) = (Number::new(1.0, 0.0), Number::new(3.0, -4.0) * two_to(-90));
    check(driver, &stack(Ask::ScaledProduct(View::LogAbs), &[[one, ZERO, small, one]]));
}

/// The rows are about 2^9 apart.
fn a_common_scale(driver: &Driver) {
    let factor = [Number::new(3.0, 5.0), ZERO, ZERO, Number::new(0.5, -0.5)];
    for view in [View::Mantissa, View::LogAbs] {
        let case = stack(Ask::ScaledProduct(view), &[factor; 3]);
        check_values(driver, &Case { common_scale: true, ..case });
    }
}
