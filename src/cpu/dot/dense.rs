//! One product of scaled matrices. The right factor's rows are normalised, their exponents move
//! into the columns of the left factor, whose rows are rescaled, and the two are multiplied as
//! plain numbers. Where a term could underflow there, the product has an exponent for each entry.

use std::ops::Range;

use burn_chain_ops::multi_dot::{Axis, Pairing, Reading};
use rayon::prelude::*;

use crate::types::host::matmul::gemm;
use crate::types::host::number::Number;
use crate::types::host::{Extended, Float, narrow};

/// The rows of a product that one core takes.
const PANEL: usize = 64;
/// The entries of a copy that are worth another core.
const GRAIN: usize = 1 << 12;
/// Up to this many multiplications, a plain loop beats the cost of calling `gemm`.
const SMALL: usize = 216;

/// Row-major matrices.
pub struct Dense<T> {
    pub values: Vec<T>,
    pub exponents: Exponents,
}

/// The powers of two that multiply some values.
pub enum Exponents {
    Plain,
    /// One for each row, where a row of zeros may have none.
    Rows(Vec<Option<i64>>),
    /// One for each value.
    Entries(Vec<i64>),
}

impl<T: Float> Dense<T> {
    /// The true values, which may overflow or underflow.
    pub fn plain(&self, reading: &Reading) -> Vec<T> {
        let reader = Reader::new(self, reading, &[]);
        let mut values = vec![T::zero(); Axis::count(&reading.rows) * reader.columns.len()];
        reader.split(&mut values).for_each(|(row, out)| reader.write(row, 0, out));
        values
    }

    /// All the rows, with an exponent for each entry.
    pub fn extended(&self, reading: &Reading) -> Extended<T> {
        Reader::new(self, reading, &[]).extended(0..Axis::count(&reading.rows))
    }

    /// `self · right`, with an exponent for each row. None if that could lose a term.
    pub fn times(&self, right: &Self, pairing: &Pairing) -> Option<Self> {
        let [rows, terms, columns] = pairing.sizes;
        let reader = Reader::new(right, &pairing.right, &[]);
        let mut right = vec![T::zero(); Axis::count(&pairing.right.rows) * columns];
        let normalised = reader.split(&mut right).map(|(row, out)| reader.rescale(row, 0, out));
        let (scales, spans): (Vec<_>, Vec<_>) = normalised.unzip();
        // A normalised entry must be a normal number, and so must its product with a left one.
        let room = i64::from(T::BIAS - 3) - spans.into_iter().max().unwrap_or(0);
        if room < 0 {
            return None;
        }
        let widest = room + i64::from(T::TARGET);

        let reader = Reader::new(self, &pairing.left, &scales);
        let mut exponents = vec![None; Axis::count(&pairing.left.rows)];
        let mut values = vec![T::zero(); exponents.len() * columns];
        let items = values.par_chunks_mut(rows * columns).zip(exponents.par_chunks_mut(rows));
        items.enumerate().try_for_each(|(item, (values, exponents))| {
            let [.., first] = Axis::offsets(&pairing.items, item);
            let right = &right[first * columns..][..terms * columns];
            let panels =
                values.par_chunks_mut(PANEL * columns).zip(exponents.par_chunks_mut(PANEL));
            panels.enumerate().try_for_each(|(panel, (out, exponents))| {
                let mut left = vec![T::zero(); exponents.len() * terms];
                for (at, row) in left.chunks_mut(terms).enumerate() {
                    let (base, span) =
                        reader.rescale(item * rows + panel * PANEL + at, T::TARGET, row);
                    exponents[at] = (span <= widest).then_some(base)?;
                }
                multiply(out, &left, right, [exponents.len(), terms, columns]);
                Some(())
            })
        })?;
        Some(Self { values, exponents: Exponents::Rows(exponents) })
    }

    /// `self · right`, with an exponent for each entry.
    pub fn times_by_entry(&self, right: &Self, pairing: &Pairing) -> Self {
        let [rows, terms, _] = pairing.sizes;
        let left = Reader::new(self, &pairing.left, &[]);
        let right = Reader::new(right, &pairing.right, &[]);
        let product = |item: usize| {
            let [.., first] = Axis::offsets(&pairing.items, item);
            let right = right.extended(first..first + terms);
            left.extended(item * rows..(item + 1) * rows).product(&right)
        };
        let items = (0..Axis::count(&pairing.items)).into_par_iter().map(product);
        let entries = items.flat_map_iter(|item| item.mantissas.into_iter().zip(item.exponents));
        let (values, exponents) = entries.unzip();
        Self { values, exponents: Exponents::Entries(exponents) }
    }
}

/// The rows of a [`Reading`].
struct Reader<'a, T> {
    dense: &'a Dense<T>,
    rows: &'a [Axis],
    /// The offsets of each entry from its row's.
    columns: Vec<[usize; 3]>,
    /// Empty if there are none.
    scales: &'a [Option<i64>],
}

impl<'a, T: Float> Reader<'a, T> {
    fn new(dense: &'a Dense<T>, reading: &'a Reading, scales: &'a [Option<i64>]) -> Self {
        let axes = &reading.columns;
        let columns = (0..Axis::count(axes)).map(|column| Axis::offsets(axes, column)).collect();
        Self { dense, rows: &reading.rows, columns, scales }
    }

    /// The rows of a copy, numbered.
    fn split<'b>(
        &self,
        copy: &'b mut [T],
    ) -> impl IndexedParallelIterator<Item = (usize, &'b mut [T])> + use<'b, T> {
        let size = self.columns.len();
        copy.par_chunks_mut(size).with_min_len(GRAIN.div_ceil(size)).enumerate()
    }

    /// Each entry of a row, with its exponent. One that lies in or meets a row of zeros has none.
    fn entries(&self, row: usize) -> impl Iterator<Item = (T, Option<i64>)> {
        let row = Axis::offsets(self.rows, row);
        self.columns.iter().map(move |column| {
            let at = row[0] + column[0];
            let own = match &self.dense.exponents {
                Exponents::Plain => Some(0),
                Exponents::Rows(exponents) => exponents[row[1] + column[1]],
                Exponents::Entries(exponents) => Some(exponents[at]),
            };
            let scale =
                if self.scales.is_empty() { Some(0) } else { self.scales[row[2] + column[2]] };
            (self.dense.values[at], own.zip(scale).map(|(a, b)| a + b))
        })
    }

    /// Copies some rows.
    fn extended(&self, rows: Range<usize>) -> Extended<T> {
        let entries = rows.flat_map(|row| self.entries(row));
        let numbers = entries.map(|(x, exponent)| Number::new(x, exponent.unwrap_or(0)));
        Extended::from_numbers(numbers, self.columns.len())
    }

    /// Writes a row's values as multiples of `2^base`.
    fn write(&self, row: usize, base: i64, out: &mut [T]) {
        for (out, (x, exponent)) in out.iter_mut().zip(self.entries(row)) {
            *out = exponent.map_or(x * T::zero(), |exponent| x.shifted(narrow(exponent - base)));
        }
    }

    /// Writes a row with its largest magnitude just under `2^target`. Returns its exponent, and the
    /// powers of two that its nonzero entries span. An entry that is not finite counts as 0.5, so
    /// that it does not flush its neighbours.
    fn rescale(&self, row: usize, target: i32, out: &mut [T]) -> (Option<i64>, i64) {
        let sizes = self.entries(row).filter(|(x, _)| !x.is_zero()).filter_map(|(x, exponent)| {
            Some(exponent? + if x.is_finite() { i64::from(x.magnitude()) + 1 } else { 0 })
        });
        let extent = sizes.map(|size| (size, size)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let base = extent.map(|(_, largest)| largest - i64::from(target));
        self.write(row, base.unwrap_or(0), out);
        (base, extent.map_or(0, |(least, largest)| largest - least))
    }
}

/// Sets `out`, which is zero, to `left · right`.
fn multiply<T: Float>(out: &mut [T], left: &[T], right: &[T], [rows, terms, columns]: [usize; 3]) {
    if rows * terms * columns > SMALL {
        return gemm(out, left, right, [rows, terms, columns]);
    }
    for (out, left) in out.chunks_mut(columns).zip(left.chunks(terms)) {
        for (&x, row) in left.iter().zip(right.chunks(columns)) {
            out.iter_mut().zip(row).for_each(|(sum, &y)| *sum = *sum + x * y);
        }
    }
}
