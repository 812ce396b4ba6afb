//! The host's fold. Like the kernels, it multiplies by each factor as it is stored, and does the
//! step again with care only if a row left the safe range.

use std::iter::repeat_n;
use std::ops::Range;

use super::float::Float;
use super::matmul::multiply;
use super::rows::Rows;

/// A row's 1-norm of at least `2^FLOOR` shows that nothing worth keeping underflowed.
const FLOOR: i32 = 12;
/// A chain is cut into at most about this many runs, whatever the number of cores.
const RUNS: usize = 256;
/// The fewest multiply-adds, and the fewest factors, that are worth a run of their own.
const RUN_WORK: usize = 1 << 16;
const RUN_LENGTH: usize = 32;

/// Writes the factor of a step, row-major, into a buffer.
pub type Reader<'a, T> = &'a (dyn Fn(usize, &mut [T]) + Sync);

/// The product of `length` factors, one or more, on all cores.
pub fn product<T: Float>(read: Reader<T>, size: usize, length: usize) -> Rows<T> {
    let run = length.div_ceil(RUNS).max(RUN_LENGTH).max(RUN_WORK / size.pow(3));
    halves(read, size, 0..length, run)
}

fn halves<T: Float>(read: Reader<T>, size: usize, steps: Range<usize>, run: usize) -> Rows<T> {
    if steps.len() <= run {
        return fold(read, size, steps);
    }
    // Even, so that a factor and its inverse beside it meet first.
    let middle = steps.start + (steps.len() / 2).next_multiple_of(2);
    let (early, late) = rayon::join(
        || halves(read, size, steps.start..middle, run),
        || halves(read, size, middle..steps.end, run),
    );
    early.times(&late).expect("no chain is 2^50 factors long")
}

fn fold<T: Float>(read: Reader<T>, size: usize, steps: Range<usize>) -> Rows<T> {
    let mut factor = vec![T::zero(); size * size];
    read(steps.start, &mut factor);
    let mut running = Running::new(Rows::new(factor.clone(), repeat_n(0, size)));
    for step in steps.skip(1) {
        read(step, &mut factor);
        running.step(&factor);
    }
    running.rows()
}

/// Rows that rest near `2^LEVEL`.
struct Running<T> {
    values: Vec<T>,
    exponents: Vec<i64>,
    fresh: Vec<T>,
    shifts: Vec<i32>,
}

/// The 1-norm, summed in lanes so that it vectorises.
fn norm<T: Float>(row: &[T]) -> T {
    let (chunks, rest) = row.as_chunks::<8>();
    let mut total: T = rest.iter().map(|x| x.abs()).sum();
    if !chunks.is_empty() {
        let mut lanes = [T::zero(); 8];
        for chunk in chunks {
            lanes.iter_mut().zip(chunk).for_each(|(sum, x)| *sum = *sum + x.abs());
        }
        total = total + lanes.into_iter().sum();
    }
    total
}

impl<T: Float> Running<T> {
    fn new(rows: Rows<T>) -> Self {
        let lift = T::one().shifted(T::LEVEL);
        Self {
            values: rows.values.iter().map(|&x| x * lift).collect(),
            exponents: rows
                .exponents
                .iter()
                .map(|exponent| exponent - i64::from(T::LEVEL))
                .collect(),
            shifts: vec![0; rows.exponents.len()],
            fresh: rows.values,
        }
    }

    fn rows(&self) -> Rows<T> {
        Rows::new(self.values.clone(), self.exponents.iter().copied())
    }

    fn step(&mut self, factor: &[T]) {
        let size = self.values.len() / self.exponents.len();
        multiply(&mut self.fresh, &self.values, factor, size);
        if !self.choose_shifts(size) {
            let factor = Rows::new(factor.to_vec(), repeat_n(0, size));
            *self = Self::new(self.rows().times(&factor).expect("no chain is 2^50 factors long"));
            return;
        }
        std::mem::swap(&mut self.values, &mut self.fresh);
        let rows = self.values.chunks_exact_mut(size).zip(&mut self.exponents);
        for ((row, exponent), &shift) in rows.zip(&self.shifts).filter(|(_, shift)| **shift != 0) {
            let scale = T::one().shifted(shift);
            row.iter_mut().for_each(|x| *x = *x * scale);
            *exponent -= i64::from(shift);
        }
    }

    /// Finds the shift that brings each fresh row back to rest. Fails if one lost anything.
    fn choose_shifts(&mut self, size: usize) -> bool {
        let rows = self.values.chunks_exact(size).zip(self.fresh.chunks_exact(size));
        for ((before, after), shift) in rows.zip(&mut self.shifts) {
            let after = norm(after);
            if after.is_normal() && after.magnitude() >= FLOOR {
                let distance = T::LEVEL - after.magnitude();
                *shift = if distance.abs() > FLOOR { distance } else { 0 };
            } else if norm(before).is_normal() {
                return false;
            } else {
                // The row was zero, or beyond saving, already.
                *shift = 0;
            }
        }
        true
    }
}
