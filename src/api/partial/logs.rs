//! The logarithms of a product's entries and of their sums, which fit an f64 at any scale.

use core::cmp::Reverse;

use super::Partial;
use crate::types::host::number::Number;
use crate::types::{ChainError, Result};

pub(super) const NO_TRACE: &str = "a vector has no trace";

impl Partial {
    /// The natural logarithm of each entry's magnitude, row-major. That of a zero is −∞.
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::Tensor};
    /// # use burn_chain::ChainStream;
    /// let table = Tensor::<Flex, 3>::from_data([[[3., 0.], [0., -0.5]]], &Default::default());
    /// let mut stream = ChainStream::indexed(table)?;
    /// stream.push_indices(&[0; 1001])?;
    /// let product = stream.partial()?;
    ///
    /// let (large, small) = (1001. * 3f64.ln(), 1001. * 0.5f64.ln());
    /// let logs = product.log_abs();
    /// assert!((logs[0] - large).abs() < 1e-4 && (logs[3] - small).abs() < 1e-4);
    /// assert_eq!(logs[1], f64::NEG_INFINITY);
    /// assert_eq!((product.log_sum(), product.log_trace()?), (logs[0], logs[0]));
    /// # Ok::<(), burn_chain::ChainError>(())
    /// ```
    pub fn log_abs(&self) -> Vec<f64> {
        self.numbers().into_iter().map(Number::log_abs).collect()
    }

    /// The natural logarithm of the magnitude of the sum of all entries. For an HMM's last state,
    /// that is the log-likelihood. [`start`](crate::ChainStream::start) has an example.
    pub fn log_sum(&self) -> f64 {
        sum(self.numbers()).log_abs()
    }

    /// The natural logarithm of the trace's magnitude. [`log_abs`](Self::log_abs) has an example.
    ///
    /// # Errors
    ///
    /// If this is a vector. One of size 1 is a matrix too, and has a trace.
    pub fn log_trace(&self) -> Result<f64> {
        self.require_matrix("self", NO_TRACE)?;
        Ok(sum(self.numbers().into_iter().step_by(self.size() + 1).collect()).log_abs())
    }

    /// Refuses a vector, for the `reason` given.
    pub(super) fn require_matrix(&self, argument: &'static str, reason: &str) -> Result<()> {
        require_rows(argument, self.exponents.len(), self.size(), reason)
    }
}

/// Refuses a product with fewer `rows` than its `size`, for the `reason` given.
pub(super) fn require_rows(
    argument: &'static str,
    rows: usize,
    size: usize,
    reason: &str,
) -> Result<()> {
    if rows == size {
        return Ok(());
    }
    let expected = format!("[{size}, {size}]: {reason}");
    Err(ChainError::Shape { argument, found: vec![size], expected })
}

/// The largest terms go first, so that where they cancel exactly, the faint ones are what is left.
pub(super) fn sum(mut terms: Vec<Number<f64>>) -> Number<f64> {
    terms.sort_by_key(|term| Reverse(term.scale()));
    terms.into_iter().fold(Number::new(0.0, 0), |sum, term| sum + term)
}
