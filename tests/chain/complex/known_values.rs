//! Answers that are known without multiplying the matrices.

use std::f64::consts::{FRAC_PI_2, PI};

use super::draw::stack;
use super::reference::{Number, check, halves};
use crate::driver::*;

driven![the_reflectance_of_a_quarter_wave_mirror, nothing_is_conjugated];

/// The reflectance of 7 pairs of layers on a substrate of 1.5, in air, where each layer shifts the
/// phase by `phase`.
fn reflectance(driver: &Driver, phase: f64) -> f64 {
    let (sin, cos) = (phase.sin(), Number::new(phase.cos(), 0.0));
    let layer =
        |index: f64| [cos, Number::new(0.0, sin / index), Number::new(0.0, sin * index), cos];
    // From the substrate up, each multiplying the column of fields from the left.
    let case = stack(Ask::Product, &[1.5, 2.5].map(layer).repeat(7));
    check(driver, &case);
    let got = driver.answer(&case);
    let [re, im] = halves(&got).map(|part| &part.values.values);
    let mirror = Number::zip(re, im);
    let [electric, magnetic] = [0, 2].map(|row| mirror[row] + mirror[row + 1] * 1.5);
    ((electric + magnetic * -1.0).modulus() / (electric + magnetic).modulus()).powi(2)
}

/// At half the wavelength the layers have no effect, which leaves the substrate's 4%.
fn the_reflectance_of_a_quarter_wave_mirror(driver: &Driver) {
    let tolerance = bound::linear(14, 2, DType::F32);
    assert_near(reflectance(driver, FRAC_PI_2), 0.997_912_47, tolerance, &"quarter waves");
    assert_near(reflectance(driver, PI), 0.04, tolerance, &"half waves");
}

/// On the left, Pauli's X and then Y give YX = −i·Z. With Y conjugated they would give i·Z.
fn nothing_is_conjugated(driver: &Driver) {
    let (zero, one, i) = (Number::ZERO, Number::new(1.0, 0.0), Number::new(0.0, 1.0));
    let factors = [[zero, one, one, zero], [zero, i * -1.0, i, zero]];
    let got = driver.answer(&stack(Ask::Product, &factors));
    let [re, im] = halves(&got).map(|part| &part.values.values);
    assert_eq!((re, im), (&vec![0.0; 4], &vec![-1.0, 0.0, 0.0, 1.0]));
}
