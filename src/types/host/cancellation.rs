//! How much a product of two matrices cancelled.
//!
//! Rounding leaves each entry wrong by about `u` times the sum of the magnitudes of its terms. One
//! entry may be far smaller than that by chance, and do no harm. So the largest such sum in a line
//! of entries is compared with the line's largest entry. The lines are the rows and the columns,
//! and their parts in each diagonal block of a block-triangular matrix, where a large row or column
//! would otherwise hide a block.

use super::aligned::Aligned;
use super::extended::Extended;
use super::float::Float;
use super::number::Number;

/// From this size, a second product of matrices costs enough to try a bound first.
const LARGE: usize = 48;
/// Random signs make a sum of `d` terms about `√d` times smaller than their magnitudes' sum. A
/// bound within this many bits of that is as good as the true figure.
const CHANCE_BITS: f64 = 3.0;

/// The most bits that any line of a product lost. A line whose terms are all zero lost none, and
/// what is not finite does not count. For large dense matrices a figure of up to `3 + log2(d) / 2`
/// may be too high.
pub fn lost_bits<T: Float>(operands: &Aligned<T>, product: &Extended<T>) -> f64 {
    let (early, later, size) = (operands.early, operands.later, product.size);
    if size >= LARGE && is_dense(later) {
        let bound = worst_line(product, &vec![0; size], operands.bound());
        if bound <= CHANCE_BITS + (size as f64).log2() / 2.0 && is_dense(early) {
            return bound;
        }
    }
    let terms = early.abs().product(&later.abs());
    let blocks = blocks(if terms.rows() == size { &terms } else { later });
    worst_line(product, &blocks, |row, column| terms.at(row * size + column))
}

fn is_dense<T: Float>(matrix: &Extended<T>) -> bool {
    matrix.mantissas.iter().all(|x| !x.is_zero())
}

/// The largest magnitudes in a line, as exponents and mantissas, which order as pairs do.
#[derive(Clone, Copy, Default)]
struct Peaks {
    terms: Option<(i64, f64)>,
    sums: Option<(i64, f64)>,
}

impl Peaks {
    fn of<T: Float>(terms: Number<T>, sum: Number<T>) -> Self {
        Self { terms: terms.size().filter(|_| sum.mantissa.is_finite()), sums: sum.size() }
    }

    fn include(&mut self, other: Self) {
        if other.terms > self.terms {
            self.terms = other.terms;
        }
        if other.sums > self.sums {
            self.sums = other.sums;
        }
    }

    fn lost_bits(self) -> f64 {
        match (self.terms, self.sums) {
            (None, _) => 0.0,
            (_, None) => f64::INFINITY,
            (Some(terms), Some(sums)) => {
                terms.0.saturating_sub(sums.0) as f64 + (terms.1 / sums.1).log2()
            }
        }
    }
}

/// The loss of the worst line. `terms` takes a row and a column.
pub fn worst_line<T: Float>(
    product: &Extended<T>,
    blocks: &[usize],
    terms: impl Fn(usize, usize) -> Number<T>,
) -> f64 {
    let (size, square) = (product.size, product.rows() == product.size);
    let mut members = vec![0; size];
    blocks.iter().for_each(|&block| members[block] += 1);
    let lines = || vec![Peaks::default(); size];
    let worst = |lines: &[Peaks]| lines.iter().map(|line| line.lost_bits()).fold(0.0, f64::max);

    let (mut columns, mut column_parts, mut lost) = (lines(), lines(), 0f64);
    for row in 0..product.rows() {
        let (mut whole, mut parts) = (Peaks::default(), lines());
        for (column, (sum, &block)) in product.row(row).zip(blocks).enumerate() {
            let entry = Peaks::of(terms(row, column), sum);
            whole.include(entry);
            columns[column].include(entry);
            // A block of one is a single entry. Rows that are no square belong to every block.
            if (2..size).contains(&members[block]) && (!square || blocks[row] == block) {
                parts[block].include(entry);
                column_parts[column].include(entry);
            }
        }
        lost = lost.max(whole.lost_bits()).max(worst(&parts));
    }
    if square { lost.max(worst(&columns)).max(worst(&column_parts)) } else { lost }
}

/// For each index of a square matrix, the first of its diagonal block. Two indices share a block if
/// nonzero entries lead from each to the other.
pub fn blocks<T: Float>(matrix: &Extended<T>) -> Vec<usize> {
    let size = matrix.size;
    if is_dense(matrix) {
        return vec![0; size];
    }
    // Warshall's transitive closure, on rows of bits.
    let bits = |row: &[T]| -> Vec<u64> {
        let word = |xs: &[T]| xs.iter().rfold(0, |word, x| word << 1 | u64::from(!x.is_zero()));
        row.chunks(64).map(word).collect()
    };
    let mut reach: Vec<_> = matrix.mantissas.chunks(size).map(bits).collect();
    let has = |row: &[u64], at: usize| row[at / 64] >> (at % 64) & 1 == 1;
    for via in 0..size {
        let onward = reach[via].clone();
        for row in reach.iter_mut().filter(|row| has(row, via)) {
            row.iter_mut().zip(&onward).for_each(|(word, more)| *word |= more);
        }
    }
    let first = |at| (0..at).find(|&other| has(&reach[at], other) && has(&reach[other], at));
    (0..size).map(|at| first(at).unwrap_or(at)).collect()
}
