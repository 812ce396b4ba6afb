//! A few short rows that stay in registers.
//!
//! Each stage does the arithmetic of a [`RealState`], in the same order, so it gives the
//! same bits. Where that state would set a row aside for care, a stage here gives `None`.

use super::RealState;
use super::rows::{Rows, SPREAD, addend, has_faint, is_near_target, norm, settle};
use crate::cpu::chain::state::Stack;
use crate::types::host::matmul::row_times;
use crate::types::host::{Float, narrow};

/// `R` rows of `N` entries, each of which shares an exponent.
#[derive(Clone, Copy)]
pub struct SmallRows<T, const N: usize, const R: usize> {
    pub values: [[T; N]; R],
    pub exponents: [i64; R],
}

impl<T: Float, const N: usize, const R: usize> SmallRows<T, N, R> {
    /// A state's rows, unless one is spread or not finite, and so would fail its next step.
    #[inline(always)]
    pub fn of(rows: &Rows<T>) -> Option<Self> {
        let rows = Self::last_of(&rows.values, &rows.exponents)?;
        norm(rows.values.as_flattened()).is_finite().then_some(rows)
    }

    /// The last `R` of some rows, unless there are too few or one of them is spread.
    #[inline(always)]
    pub fn last_of(values: &[T], exponents: &[i64]) -> Option<Self> {
        let exponents = *exponents.last_chunk().filter(|last| !last.contains(&SPREAD))?;
        let values = values[values.len() - R * N..].as_chunks().0;
        Some(Self { values: *values.first_chunk()?, exponents })
    }

    #[inline(always)]
    pub fn store(self, rows: &mut Rows<T>) {
        rows.values.copy_from_slice(self.values.as_flattened());
        rows.exponents.copy_from_slice(&self.exponents);
    }

    #[inline(always)]
    pub fn save(self, stack: &mut Stack<RealState<T>>) {
        stack.values.extend(self.values.as_flattened());
        stack.scales.extend(self.exponents);
    }

    /// Writes the plain values, which may overflow or underflow.
    #[inline(always)]
    pub fn write(self, out: &mut [T]) {
        let out = &mut out.as_chunks_mut::<N>().0[..R];
        for ((out, row), exponent) in out.iter_mut().zip(self.values).zip(self.exponents) {
            let by = narrow(exponent);
            out.iter_mut().zip(row).for_each(|(out, x)| *out = x.shifted(by));
        }
    }

    #[inline(always)]
    pub fn times(mut self, matrix: &[[T; N]; N]) -> Option<Self> {
        for row in &mut self.values {
            *row = row_times(row, matrix);
        }
        self.settled()
    }

    #[inline(always)]
    pub fn weighed(mut self, weights: [T; N]) -> Option<Self> {
        for row in &mut self.values {
            row.iter_mut().zip(weights).for_each(|(x, weight)| *x = *x * weight);
        }
        self.settled()
    }

    #[inline(always)]
    pub fn plus(mut self, addends: [[T; N]; R]) -> Option<Self> {
        for ((row, addends), exponent) in self.values.iter_mut().zip(addends).zip(self.exponents) {
            row.iter_mut().zip(addends).for_each(|(x, y)| *x = *x + addend(y, exponent));
        }
        self.settled()
    }

    #[inline(always)]
    fn settled(self) -> Option<Self> {
        if rests(&self.values) { Some(self) } else { self.rescaled() }
    }

    /// This is kept out of the loops, whose rows would otherwise leave their registers for its calls.
    #[cold]
    #[inline(never)]
    fn rescaled(mut self) -> Option<Self> {
        let mut holds = !has_faint(self.values.as_flattened());
        for (row, exponent) in self.values.iter_mut().zip(&mut self.exponents) {
            holds &= settle(row, exponent);
        }
        holds.then_some(self)
    }
}

/// Whether the outcome of a stage needs neither a shift nor care.
#[inline(always)]
pub fn rests<T: Float, const N: usize>(rows: &[[T; N]]) -> bool {
    let mut rests = !has_faint(rows.as_flattened());
    for row in rows {
        rests &= is_near_target(norm(row));
    }
    rests
}

/// A loop that is compiled for each small shape of a state.
pub trait Unrolled {
    /// Runs the loop on `R` rows of `N` entries, and returns the steps that it took.
    fn run<const N: usize, const R: usize>(self) -> Option<usize>;
}

/// Runs a loop if there is one for so many rows of a size: a vector, a matrix, or a matrix and its
/// [witness](super::witness). A larger state has arithmetic enough to hide the cost of a general step.
pub fn run_unrolled(shape: [usize; 2], unrolled: impl Unrolled) -> usize {
    macro_rules! shapes {
        ($($size:literal: $($count:literal)+;)+) => {
            match shape {
                $($([$count, $size] => unrolled.run::<$size, $count>(),)+)+
                _ => None,
            }
        };
    }
    shapes!(1: 1 2; 2: 1 2 3; 3: 1 3 4; 4: 1 4 5; 5: 1; 6: 1; 7: 1; 8: 1;
        9: 1; 10: 1; 11: 1; 12: 1; 13: 1; 14: 1; 15: 1; 16: 1;)
    .unwrap_or(0)
}
