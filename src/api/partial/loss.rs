//! How much accuracy a join of two stretches lost, as far as their products alone can tell.
//!
//! The join's own cancellation does not tell it. Random stretches cancel by `2^b` in about one join
//! in `2^b`, which harms little, since they are accurate. A narrow filter's stretches are not: their
//! errors survive the cancellation and outweigh the true result, so a join that is wholly wrong may
//! seem to cancel by only 5 bits in f32, or 15 in f64. But chance cancels one product, while a
//! filter cancels every product that can be made of its stretches. So their losses are added up.

use super::ComputedIn;
use crate::types::host::Extended;
use crate::types::host::cancellation::blocks;
use crate::types::host::matmul::multiply;
use crate::types::host::number::Number;
use crate::types::host::rows::largest;

/// The products besides the join whose losses count.
const WITNESSES: usize = 5;
/// What is left of a matrix without its leading direction may be mere rounding up to this size,
/// which is 16 units of f32's roundoff.
const NOISE: f64 = 1.0 / (1 << 20) as f64;
/// A block that is this near a complex matrix's real form, as a share of its largest entry, is taken for one.
const MOST_ASYMMETRY: f64 = 1.0 / 1024.0;

/// The most bits that a join may lose.
///
/// In f32 the margins are narrow. Random stretches pass 26 in a few joins in a million, and the
/// Butterworth filter of order 4 and cutoff 0.02 loses 26 to 45, by where it is cut. In f64, filters
/// whose joined product keeps fewer than six digits lose 45 and more.
pub fn limit(computed_in: ComputedIn) -> u32 {
    if computed_in == ComputedIn::F64 { 40 } else { 26 }
}

/// The bits that `early · later` lost, where its worst row or column lost `worst_line`. A figure
/// within `limit` may be too low. `early` is a square matrix or a single row.
pub fn of_join(early: &Extended<f64>, later: &Extended<f64>, worst_line: f64, limit: u32) -> f64 {
    let (size, lost) = (early.size, beyond_chance(worst_line, early.size));
    // No block loses more than its worst line.
    if worst_line + WITNESSES as f64 * most_evidence(worst_line) <= limit.into() {
        return lost;
    }
    // Each diagonal block that the two have in common is a chain of its own.
    let square = if early.rows() == size { early } else { later };
    let either = square.numbers().zip(later.numbers());
    let either = either.map(|(x, y)| if x.mantissa == 0.0 { y } else { x });
    let blocks = blocks(&Extended::from_numbers(either, size));
    let of_block = |first| {
        let members: Vec<_> = (0..size).filter(|&at| blocks[at] == first).collect();
        of_dense_join(&Block::of(early, &members), &Block::of(later, &members))
    };
    (0..size).filter(|&at| blocks[at] == at).map(of_block).fold(lost, f64::max)
}

fn of_dense_join(early: &Block, later: &Block) -> f64 {
    let own = early.loses(later);
    own + witnesses(early, later).iter().map(|bits| bits.min(most_evidence(own))).sum::<f64>()
}

/// The most bits that a witness counts for, so that a join which cancels little is never refused. It is several times
/// the join's `own` loss, since errors that outweigh the true result hide most of that.
fn most_evidence(own: f64) -> f64 {
    4.0 * own + 2.0
}

/// The losses of the other products that can be made of two stretches.
fn witnesses(early: &Block, later: &Block) -> [f64; WITNESSES] {
    // A stretch that has kept only one direction cancels against itself by chance alone.
    let squared = |block: &Block, rest: &Block| {
        if largest(&rest.entries) > NOISE { block.loses(block) } else { 0.0 }
    };
    let later_rest = later.rest();
    if early.entries.len() < later.entries.len() {
        // A row has no rest and follows nothing, so the later stretch stands in for it there.
        let square = squared(later, &later_rest);
        let rests = [later_rest.loses(later), later.loses(&later_rest)];
        return [early.loses(&later_rest), rests[0], rests[1], square, square];
    }
    let early_rest = early.rest();
    let rests = [early_rest.loses(later), early.loses(&later_rest)];
    // If the join is itself a square, one chance would count four times. The rests count twice.
    let squares = if early.entries == later.entries {
        rests
    } else {
        [squared(early, &early_rest), squared(later, &later_rest)]
    };
    [later.loses(early), rests[0], rests[1], squares[0], squares[1]]
}

/// Random signs make a sum of `terms` smaller than their magnitudes' sum by about its square root.
fn beyond_chance(bits: f64, terms: usize) -> f64 {
    (bits - (terms as f64).log2() / 2.0).max(0.0)
}

/// A square matrix or a single row in plain floats, row-major.
struct Block {
    entries: Vec<f64>,
    size: usize,
}

impl Block {
    /// Some columns, and the same rows or the only one, scaled so that the largest entry is near 1.
    fn of(matrix: &Extended<f64>, members: &[usize]) -> Self {
        let row = |&row: &usize| members.iter().map(move |at| matrix.at(row * matrix.size + at));
        let rows = if matrix.rows() == 1 { &[0] } else { members };
        let numbers = rows.iter().flat_map(row);
        let top = numbers.clone().filter_map(Number::scale).max().unwrap_or(0);
        Self { entries: numbers.map(|x| x.over(top)).collect(), size: members.len() }
    }

    /// What is left without the leading direction. That of a complex matrix is two of its real form's.
    fn rest(&self) -> Self {
        let rest = self.eliminated();
        if self.is_real_form() { rest.eliminated() } else { rest }
    }

    /// Whether a square matrix is made of blocks [[a, -b], [b, a]], but for rounding.
    fn is_real_form(&self) -> bool {
        let (Self { entries, size }, most) = (self, MOST_ASYMMETRY * largest(&self.entries));
        let pairs_up = |rows: &[f64]| {
            let (upper, lower) = rows.split_at(*size);
            let mut blocks = upper.as_chunks().0.iter().zip(lower.as_chunks().0);
            blocks.all(|([a, b], [c, d])| (a - d).abs() <= most && (b + c).abs() <= most)
        };
        size % 2 == 0 && entries.chunks_exact(2 * size).all(pairs_up)
    }

    /// One step of Gaussian elimination, with the largest entry as its pivot.
    fn eliminated(&self) -> Self {
        let (Self { entries, size }, peak) = (self, largest(&self.entries));
        let pivot = entries.iter().position(|x| x.abs() == peak).unwrap_or(0);
        let eliminated = |at: usize| {
            let (row, column) = (at / size, at % size);
            if peak == 0.0 || row == pivot / size || column == pivot % size {
                return 0.0;
            }
            let multiple = entries[row * size + pivot % size] / entries[pivot];
            entries[at] - multiple * entries[pivot / size * size + column]
        };
        Self { entries: (0..entries.len()).map(eliminated).collect(), size: *size }
    }

    /// The bits that `self · later` loses, in norm. What is not finite loses none.
    fn loses(&self, later: &Self) -> f64 {
        let peak = |left: &[f64], right: &[f64]| {
            let mut product = vec![0.0; left.len()];
            multiply(&mut product, left, right, self.size);
            product.iter().all(|x| x.is_finite()).then(|| largest(&product))
        };
        let abs = |block: &Self| block.entries.iter().map(|x| x.abs()).collect::<Vec<_>>();
        match (peak(&abs(self), &abs(later)), peak(&self.entries, &later.entries)) {
            (Some(terms), Some(sums)) if terms.is_normal() => {
                beyond_chance((terms / sums).log2(), self.size)
            }
            _ => 0.0,
        }
    }
}
