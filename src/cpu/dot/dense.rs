//! One product of scaled matrices. The right factor's rows are normalised, their exponents move
//! into the columns of the left factor, whose rows are rescaled, and the two are multiplied as
//! plain numbers.

use burn_chain_ops::multi_dot::{Axis, Pairing, Reading};
use rayon::prelude::*;

use crate::types::host::matmul::gemm;
use crate::types::host::{Float, narrow};

/// The rows of a product that one core takes.
const PANEL: usize = 64;
/// The entries of a copy that are worth another core.
const GRAIN: usize = 1 << 12;
/// Up to this many multiplications, a plain loop beats the cost of calling `gemm`.
const SMALL: usize = 216;

/// Row-major matrices.
pub struct Dense<T> {
    pub values: Vec<T>,
    /// One for each row, where a row of zeros may have none. Empty if the values are plain.
    pub exponents: Vec<Option<i64>>,
}

impl<T: Float> Dense<T> {
    /// The true values, which may overflow or underflow.
    pub fn plain(&self, reading: &Reading) -> Vec<T> {
        let reader = Reader::new(self, reading, &[]);
        let mut values = vec![T::zero(); Axis::count(&reading.rows) * reader.columns.len()];
        reader.split(&mut values).for_each(|(row, out)| reader.write(row, 0, out));
        values
    }

    /// Rows whose largest magnitude is in `[0.5, 1)`.
    pub fn normalised(&self, reading: &Reading) -> Self {
        let reader = Reader::new(self, reading, &[]);
        let mut values = vec![T::zero(); Axis::count(&reading.rows) * reader.columns.len()];
        let rows = reader.split(&mut values);
        let exponents = rows.map(|(row, out)| reader.rescale(row, 0, out)).collect();
        Self { values, exponents }
    }

    /// `self · right`.
    pub fn times(&self, right: &Self, pairing: &Pairing) -> Self {
        let [rows, terms, columns] = pairing.sizes;
        let right = right.normalised(&pairing.right);
        let reader = Reader::new(self, &pairing.left, &right.exponents);
        let mut exponents = vec![None; Axis::count(&pairing.left.rows)];
        let mut values = vec![T::zero(); exponents.len() * columns];

        let items = values.par_chunks_mut(rows * columns).zip(exponents.par_chunks_mut(rows));
        items.enumerate().for_each(|(item, (values, exponents))| {
            let [.., first] = Axis::offsets(&pairing.items, item);
            let right = &right.values[first * columns..][..terms * columns];
            let panels =
                values.par_chunks_mut(PANEL * columns).zip(exponents.par_chunks_mut(PANEL));
            panels.enumerate().for_each(|(panel, (out, exponents))| {
                let mut left = vec![T::zero(); exponents.len() * terms];
                for (at, row) in left.chunks_mut(terms).enumerate() {
                    exponents[at] =
                        reader.rescale(item * rows + panel * PANEL + at, T::TARGET, row);
                }
                multiply(out, &left, right, [exponents.len(), terms, columns]);
            });
        });
        Self { values, exponents }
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
        let pick = |list: &[Option<i64>], at| if list.is_empty() { Some(0) } else { list[at] };
        self.columns.iter().map(move |column| {
            let own = pick(&self.dense.exponents, row[1] + column[1]);
            let exponent = own.zip(pick(self.scales, row[2] + column[2])).map(|(a, b)| a + b);
            (self.dense.values[row[0] + column[0]], exponent)
        })
    }

    /// Writes a row's values as multiples of `2^base`.
    fn write(&self, row: usize, base: i64, out: &mut [T]) {
        for (out, (x, exponent)) in out.iter_mut().zip(self.entries(row)) {
            *out = exponent.map_or(x * T::zero(), |exponent| x.shifted(narrow(exponent - base)));
        }
    }

    /// Writes a row with its largest magnitude just under `2^target`, and returns its exponent. An
    /// entry that is not finite counts as 0.5, so that it does not flush its neighbours.
    fn rescale(&self, row: usize, target: i32, out: &mut [T]) -> Option<i64> {
        let sizes = self.entries(row).filter(|(x, _)| !x.is_zero()).filter_map(|(x, exponent)| {
            Some(exponent? + if x.is_finite() { i64::from(x.magnitude()) + 1 } else { 0 })
        });
        let base = sizes.max().map(|largest| largest - i64::from(target));
        self.write(row, base.unwrap_or(0), out);
        base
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
