//! The checker. Each comparison is written so that NaN fails it.

use std::fmt::Debug;

use burn_chain::ChainError;

use super::Matrix;

/// The position of the first value that is further than `relative` from the expected one.
pub fn first_outside(got: &[f64], expected: &[f64], relative: f64) -> Option<usize> {
    assert_eq!(got.len(), expected.len(), "the number of values");
    got.iter().zip(expected).position(|(&got, &want)| !near(got, want, relative * want.abs()))
}

/// Whether the error in the Frobenius norm is within `relative`.
pub fn within_norm(got: &Matrix, expected: &Matrix, relative: f64) -> bool {
    norm_error(got, expected) <= relative
}

/// Whether a value is within `absolute` of the expected one. Only an infinity is near itself.
pub fn near(got: f64, expected: f64, absolute: f64) -> bool {
    got == expected || (expected.is_finite() && (got - expected).abs() <= absolute)
}

fn norm_error(got: &Matrix, expected: &Matrix) -> f64 {
    assert_eq!(got.size, expected.size, "the size");
    let pairs = got.entries.iter().zip(&expected.entries);
    let error: f64 = pairs.map(|(got, want)| (got - want).powi(2)).sum();
    (error / expected.entries.iter().map(|want| want * want).sum::<f64>()).sqrt()
}

#[track_caller]
pub fn assert_exact(got: &Matrix, expected: &Matrix, case: &dyn Debug) {
    assert_entries(got, expected, 0.0, case);
}

#[track_caller]
pub fn assert_all_exact(got: &[Matrix], expected: &[Matrix], case: &dyn Debug) {
    assert_eq!(got.len(), expected.len(), "{case:?}: the number of chains");
    for (chain, (got, expected)) in got.iter().zip(expected).enumerate() {
        assert_exact(got, expected, &format_args!("{case:?}, chain {chain}"));
    }
}

#[track_caller]
pub fn assert_entries(got: &Matrix, expected: &Matrix, relative: f64, case: &dyn Debug) {
    if let Some(at) = first_outside(&got.entries, &expected.entries, relative) {
        let (row, column) = (at / got.size, at % got.size);
        let (got, expected) = (got.entries[at], expected.entries[at]);
        panic!("{case:?}: ({row}, {column}) is {got:e}, expected {expected:e} within {relative:e}");
    }
}

#[track_caller]
pub fn assert_norm(got: &Matrix, expected: &Matrix, relative: f64, case: &dyn Debug) {
    assert!(
        within_norm(got, expected, relative),
        "{case:?}: the error in norm is {:e}, expected at most {relative:e}",
        norm_error(got, expected),
    );
}

#[track_caller]
pub fn assert_near(got: f64, expected: f64, absolute: f64, case: &dyn Debug) {
    assert!(near(got, expected, absolute), "{case:?}: {got}, expected {expected} ± {absolute:e}");
}

#[track_caller]
pub fn assert_same_bits(got: &[f64], expected: &[f64], case: &dyn Debug) {
    assert_eq!(got.len(), expected.len(), "{case:?}: the number of values");
    for (at, (got, want)) in got.iter().zip(expected).enumerate() {
        assert!(got.to_bits() == want.to_bits(), "{case:?}: value {at} is {got:e}, not {want:e}");
    }
}

#[track_caller]
pub fn assert_error(error: Option<ChainError>, fits: fn(&ChainError) -> bool, phrases: &[&str]) {
    let error = error.expect("bad input was accepted");
    assert!(fits(&error), "refused with the wrong error: {error:?}");
    let message = error.to_string();
    for phrase in phrases {
        assert!(message.contains(phrase), "\"{message}\" does not say \"{phrase}\"");
    }
}
