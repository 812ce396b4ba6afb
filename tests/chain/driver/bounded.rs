//! The checker for cases. NaN fails each comparison.

use std::fmt::Debug;

use super::{Array, Case};
use crate::support::{bound, near};

/// Expected values, each with its greatest error.
pub struct Bounded {
    pub expected: Array,
    pub errors: Vec<f64>,
}

impl Bounded {
    /// The first value out of bounds. Beyond its type's range a value is infinite, or may be zero.
    pub fn first_outside(&self, got: &[f64]) -> Option<usize> {
        let (least, most) = bound::normal_range(self.expected.dtype);
        (0..got.len()).find(|&at| match self.expected.values[at] {
            value if value.abs() > most => got[at] != value * f64::INFINITY,
            value if value.abs() < least => !near(got[at], value, self.errors[at] + value.abs()),
            value => !near(got[at], value, self.errors[at]),
        })
    }

    #[track_caller]
    pub fn assert_holds(&self, got: &Array, what: &str, case: &dyn Debug) {
        let expected = &self.expected;
        assert_eq!((&got.shape, got.dtype), (&expected.shape, expected.dtype), "{case:?}: {what}");
        if let Some(at) = self.first_outside(&got.values) {
            let (got, expected, error) = (got.values[at], expected.values[at], self.errors[at]);
            panic!("{case:?}: value {at} of {what} is {got:e}, expected {expected:e} ± {error:e}");
        }
    }

    /// Leaves out some chains, of an array that has the whole batch.
    #[track_caller]
    pub fn assert_holds_but_for(&self, got: &Array, chains: &[usize], what: &str, case: &Case) {
        let (mut got, share) = (got.clone(), got.values.len() / case.chains());
        for chain in chains {
            let block = chain * share..(chain + 1) * share;
            got.values[block.clone()].copy_from_slice(&self.expected.values[block]);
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
