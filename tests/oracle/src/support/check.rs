//! The checker. Each comparison is written so that NaN fails it.

use std::fmt::Debug;

use crate::prelude::*;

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

/// Tells whether an error is the expected one. The macro `is!` makes these.
pub type Fits = fn(&ChainError) -> bool;

#[track_caller]
pub fn assert_refused<T>(result: Result<T, ChainError>, fits: Fits, phrases: &[&str]) {
    let Err(error) = result else { panic!("bad input was accepted") };
    assert!(fits(&error), "refused with the wrong error: {error:?}");
    let message = error.to_string();
    for phrase in phrases {
        assert!(message.contains(phrase), "\"{message}\" does not say \"{phrase}\"");
    }
}

/// Expected values, each with its greatest error.
pub struct Bounded {
    pub expected: Array,
    pub errors: Vec<f64>,
}

impl Bounded {
    /// The first value out of bounds. Beyond its type's range a value is infinite, or may be zero.
    pub fn first_outside(&self, got: &[f64]) -> Option<usize> {
        self.outside(got).next()
    }

    fn outside(&self, got: &[f64]) -> impl Iterator<Item = usize> {
        let (least, most) = bound::normal_range(self.expected.dtype);
        (0..got.len()).filter(move |&at| match self.expected.values[at] {
            value if value.abs() > most => got[at] != value * f64::INFINITY,
            value if value.abs() < least => !near(got[at], value, self.errors[at] + value.abs()),
            value => !near(got[at], value, self.errors[at]),
        })
    }

    /// A value that is within its bounds.
    pub fn right(&self, at: usize) -> f64 {
        let (value, most) = (self.expected.values[at], bound::normal_range(self.expected.dtype).1);
        if value.abs() > most { value * f64::INFINITY } else { value }
    }

    /// Describes the value that is furthest out of its bounds, if any is.
    pub fn fault(&self, got: &Array, what: &str) -> Option<String> {
        let expected = &self.expected;
        if (&got.shape, got.dtype) != (&expected.shape, expected.dtype) {
            return Some(format!("{what} is {got:?}, expected {expected:?}"));
        }
        let wrong: Vec<_> = self.outside(&got.values).collect();
        let excess = |at: usize| ((got.values[at] - expected.values[at]) / self.errors[at]).abs();
        let at = *wrong.iter().max_by(|&&one, &&other| excess(one).total_cmp(&excess(other)))?;
        let (got, want, error) = (got.values[at], expected.values[at], self.errors[at]);
        let others = format!("{} of {expected:?} are wrong", wrong.len());
        Some(format!("value {at} of {what} is {got:e}, expected {want:e} ± {error:.1e}; {others}"))
    }

    #[track_caller]
    pub fn assert_holds(&self, got: &Array, what: &str, case: &dyn Debug) {
        if let Some(fault) = self.fault(got, what) {
            panic!("{case:?}: {fault}");
        }
    }

    /// Leaves out some chains, of an array that has the whole batch.
    #[track_caller]
    pub fn assert_holds_but_for(&self, got: &Array, chains: &[usize], what: &str, case: &Case) {
        let (mut got, share) = (got.clone(), got.values.len() / case.chains());
        for chain in chains {
            (chain * share..(chain + 1) * share).for_each(|at| got.values[at] = self.right(at));
        }
        self.assert_holds(&got, what, case);
    }

    /// Asserts that these chains hold a NaN, and that the others are as expected.
    #[track_caller]
    pub fn assert_spoilt(&self, got: &Array, chains: &[usize], what: &str, case: &Case) {
        self.assert_holds_but_for(got, chains, what, case);
        let share = got.values.len() / case.chains();
        for chain in chains {
            let has_nan = got.values[chain * share..][..share].iter().any(|value| value.is_nan());
            assert!(has_nan, "{case:?}: {what}: chain {chain} has no NaN");
        }
    }
}
