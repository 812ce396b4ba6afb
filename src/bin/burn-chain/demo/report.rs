//! What the demo measured, and whether it passed.

use std::fmt;
use std::time::Duration;

use indicatif::{HumanBytes, HumanCount};

/// A tolerance this wide admits the zero matrix, or a mixing chain that lacks a factor.
const VACUOUS_TOLERANCE: f64 = 1.0;

/// Bytes of device memory.
#[derive(Clone, Copy)]
pub struct Memory {
    /// Held by live tensors.
    pub in_use: u64,
    /// Taken from the device by cubecl's pools, whether in use or not.
    pub reserved: u64,
}

impl Memory {
    /// The larger of each figure.
    pub fn max(self, other: Self) -> Self {
        Self { in_use: self.in_use.max(other.in_use), reserved: self.reserved.max(other.reserved) }
    }
}

/// One finished run.
pub struct Report {
    pub factors: u64,
    pub elapsed: Duration,
    /// Relative, against the known answer.
    pub error: f64,
    pub tolerance: f64,
    /// The peak of the samples, on a backend that keeps count.
    pub memory: Option<Memory>,
}

impl Report {
    /// Passes a product that is within the tolerance, and so never a NaN.
    pub fn verdict(&self) -> Result<&'static str, String> {
        let allowed = self.tolerance;
        match (self.error <= allowed, allowed < VACUOUS_TOLERANCE) {
            (true, true) => Ok("within tolerance"),
            (true, false) => {
                Ok("within tolerance, which at this length a wrong product may be too")
            }
            (false, _) => Err(format!(
                "the product is wrong: its error is {:.2e}, expected at most {allowed:.2e}",
                self.error
            )),
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.elapsed.as_secs_f64();
        let rate = self.factors as f64 / seconds;
        writeln!(out, "factors    {}", HumanCount(self.factors))?;
        writeln!(out, "seconds    {seconds:.3}")?;
        writeln!(out, "rate       {} factors a second", HumanCount(rate.round() as u64))?;
        if let Some(Memory { in_use, reserved }) = self.memory {
            writeln!(
                out,
                "memory     {} in use, {} reserved (peak of samples between pushes)",
                HumanBytes(in_use),
                HumanBytes(reserved)
            )?;
        }
        writeln!(out, "error      {:.2e}", self.error)?;
        writeln!(out, "tolerance  {:.2e}", self.tolerance)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::demo::mod101::{Mod101, SIZE, tolerance};

    const INDICES: [u8; 11] = [3, 14, 15, 92, 65, 35, 89, 79, 32, 38, 0];

    /// A plain f64 loop over the table, which shares nothing with the tracking of maps.
    fn product(indices: &[u8]) -> Vec<f64> {
        let table = Mod101::new(1).table();
        let identity = (0..SIZE * SIZE).map(|at| f64::from(at / SIZE == at % SIZE)).collect();
        indices.iter().fold(identity, |left: Vec<f64>, &index| {
            let right = &table[usize::from(index) * SIZE * SIZE..];
            let entry = |i, j| (0..SIZE).map(|k| left[i * SIZE + k] * right[k * SIZE + j]).sum();
            (0..SIZE * SIZE).map(|at| entry(at / SIZE, at % SIZE)).collect()
        })
    }

    fn report(factors: u64, error: f64) -> Report {
        let (elapsed, tolerance) = (Duration::from_secs(1), tolerance(factors));
        Report { factors, elapsed, error, tolerance, memory: None }
    }

    fn passes(indices: &[u8], product: &[f64]) -> bool {
        let mut known = Mod101::new(1);
        known.track(indices);
        report(indices.len() as u64, known.error(product)).verdict().is_ok()
    }

    #[test]
    fn the_right_product_passes() {
        for length in [0, 1, INDICES.len()] {
            assert!(passes(&INDICES[..length], &product(&INDICES[..length])), "length {length}");
        }
    }

    #[test]
    fn two_swapped_factors_fail() {
        let mut swapped = INDICES;
        swapped.swap(4, 5);
        assert!(!passes(&INDICES, &product(&swapped)));
    }

    #[test]
    fn one_nan_fails() {
        let mut spoiled = product(&INDICES);
        spoiled[4321] = f64::NAN;
        assert!(!passes(&INDICES, &spoiled));
        assert!(report(u64::MAX, f64::NAN).verdict().is_err());
    }

    #[test]
    fn a_tolerance_too_wide_to_tell_is_owned_up_to() {
        assert_eq!(report(1_000_000_000, 0.01).verdict(), Ok("within tolerance"));
        assert!(report(10_000_000_000, 1.41).verdict().is_ok_and(|text| text.contains("wrong")));
    }
}
