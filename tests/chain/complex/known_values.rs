//! Factors whose product is known, within the range of f32 and far outside it. A scaled result has
//! one exponent for both parts of a row.

use std::f64::consts::{FRAC_PI_2, PI};

use super::draw::*;
use crate::prelude::*;

tests![
    the_reflectance_of_a_quarter_wave_mirror,
    nothing_is_conjugated,
    a_result_far_out_of_range,
    each_row_keeps_its_own_scale,
    a_modulus_whose_square_would_underflow,
    a_common_scale
];

/// The reflectance of 7 pairs of layers on a substrate of 1.5, in air, where each layer shifts the
/// phase by `phase`.
fn reflectance(driver: &Driver, phase: f64) -> f64 {
    let (sin, cos) = (phase.sin(), Complex64::new(phase.cos(), 0.0));
    let layer =
        |index: f64| [cos, Complex64::new(0.0, sin / index), Complex64::new(0.0, sin * index), cos];
    // From the substrate up, each multiplying the column of fields from the left.
    let case = stack(Ask::Product, &[1.5, 2.5].map(layer).repeat(7));
    driver.check(&case);
    let got = driver.answer(&case);
    let (re, im) = parts(&got);
    let mirror = [0, 1, 2, 3].map(|at| Complex64::new(re[at], im[at]));
    let [electric, magnetic] = [0, 2].map(|row| mirror[row] + mirror[row + 1] * 1.5);
    ((electric - magnetic).norm() / (electric + magnetic).norm()).powi(2)
}

/// At half the wavelength the layers have no effect, which leaves the substrate's 4%.
fn the_reflectance_of_a_quarter_wave_mirror(driver: &Driver) {
    let tolerance = bound::linear(14, 2, DType::F32);
    assert_near(reflectance(driver, FRAC_PI_2), 0.997_912_47, tolerance, &"quarter waves");
    assert_near(reflectance(driver, PI), 0.04, tolerance, &"half waves");
}

/// On the left, Pauli's X and then Y give YX = −i·Z. With Y conjugated they would give i·Z.
fn nothing_is_conjugated(driver: &Driver) {
    let (zero, one, i) = (Complex64::ZERO, Complex64::new(1.0, 0.0), Complex64::new(0.0, 1.0));
    let factors = [[zero, one, one, zero], [zero, -i, i, zero]];
    let got = driver.answer(&stack(Ask::Product, &factors));
    assert_eq!(parts(&got), (&[0.0; 4][..], &[-1.0, 0.0, 0.0, 1.0][..]));
}

const ZERO: Complex64 = Complex64::ZERO;

/// The gradients of mantissas and of logarithms are still in range.
fn a_result_far_out_of_range(driver: &Driver) {
    let views = [View::Mantissa, View::LogAbs, View::LogSum, View::LogNorm];
    for (view, shift) in views.into_iter().zip([80, -80, 80, -80]) {
        let mut case = draw(spec(Source::Stack, Ask::ScaledProduct(view), Side::Left));
        for part in [FACTORS, IMAGINARY + FACTORS] {
            case.floats[part] = Some(case.float(part).map(|value| value * two_to(shift)));
        }
        driver.check(&case);
    }
}

/// Ten copies of diag((1 + i)·2^60, i·2^-60) give diag(i·2^605, −2^-600), exactly.
fn each_row_keeps_its_own_scale(driver: &Driver) {
    let factor =
        [Complex64::new(1.0, 1.0) * two_to(60), ZERO, ZERO, Complex64::new(0.0, two_to(-60))];
    let got = driver.answer(&stack(Ask::ScaledProduct(View::Mantissa), &[factor; 10]));
    assert_eq!(parts(&got), (&[0.0, 0.0, 0.0, -0.5][..], &[0.5, 0.0, 0.0, 0.0][..]));
    assert_eq!(got.exponents, [606, -599]);

    // A plain result saturates, and is not NaN.
    for ask in [Ask::Product, Ask::ScaledProduct(View::Tensor)] {
        let got = driver.answer(&stack(ask, &[factor; 10]));
        assert_eq!(parts(&got), (&[0.0; 4][..], &[f64::INFINITY, 0.0, 0.0, 0.0][..]), "{ask:?}");
    }
    driver.check_values(&stack(Ask::ScaledProduct(View::LogAbs), &[factor; 10]));
}

/// An entry is 2^-90 of its neighbour, and another is zero.
fn a_modulus_whose_square_would_underflow(driver: &Driver) {
    let (one, small) = (Complex64::new(1.0, 0.0), Complex64::new(3.0, -4.0) * two_to(-90));
    driver.check(&stack(Ask::ScaledProduct(View::LogAbs), &[[one, ZERO, small, one]]));
}

/// The rows are about 2^9 apart.
fn a_common_scale(driver: &Driver) {
    let factor = [Complex64::new(3.0, 5.0), ZERO, ZERO, Complex64::new(0.5, -0.5)];
    for view in [View::Mantissa, View::LogAbs] {
        let case = stack(Ask::ScaledProduct(view), &[factor; 3]);
        driver.check_values(&Case { common_scale: true, ..case });
    }
}
