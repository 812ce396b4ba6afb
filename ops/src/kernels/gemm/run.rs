//! Takes each row of a matrix through a run of small factors in one launch, a row to a cube. As in a
//! [`careful`](super::careful) product, every entry has an exponent of its own.
//!
//! Most rows are not wide in range. So each is also kept at one exponent, and a sum is first tried from that copy in
//! plain arithmetic. An entry is NaN there if it is so small that a term of it could underflow, so a plain sum that
//! comes out finite has lost nothing.

use super::entries::Entries;
use crate::kernels::common::prelude::*;
use crate::kernels::extended::real::{RunningSum, normalised};

/// The most factors in a launch. Each is a buffer to bind.
pub const RUN: usize = 8;
/// The most units that share a sum.
pub const SLICES: usize = 8;
/// The entries of a factor that a unit reads before it uses any.
const AHEAD: usize = 8;

/// A factor of a run, `[items, terms, columns]`, with a stride for each axis.
#[derive(CubeLaunch, CubeType)]
pub struct Link<S: Float> {
    pub values: Array<S>,
    pub terms: usize,
    pub columns: usize,
    pub item: usize,
    pub term: usize,
    pub column: usize,
}

/// The `rows` rows of each item, of which a launch has `count` in all, and the strides of the result.
#[derive(CubeLaunch, CubeType)]
pub struct RunRows {
    pub count: usize,
    pub rows: usize,
    pub item: usize,
    pub row: usize,
    pub column: usize,
}

/// Numbers with an exponent each, one for each unit.
#[derive(CubeType)]
struct Numbers<F: Float> {
    mantissas: SharedMemory<F>,
    powers: SharedMemory<Exponent>,
}

#[cube]
impl<F: Float> Numbers<F> {
    fn new(#[comptime] units: usize) -> Numbers<F> {
        Numbers::<F> { mantissas: SharedMemory::new(units), powers: SharedMemory::new(units) }
    }

    fn put(&mut self, at: usize, number: (F, Exponent)) {
        let (mantissa, power) = number;
        self.mantissas[at] = mantissa;
        self.powers[at] = power;
    }
}

/// Multiplies each row of `head` by the first `length` of the `links`. No side is longer than the cube's `units`.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn run<F: Float, H: Float, S: Float>(
    head: &Entries<H>,
    links: &Sequence<Link<S>>,
    length: usize,
    mantissas: &mut Array<F>,
    powers: &mut Array<Exponent>,
    rows: &RunRows,
    #[comptime] units: usize,
    #[define(F, H, S)] _types: [StorageType; 3],
) {
    if CUBE_POS >= rows.count {
        terminate!();
    }
    let (unit, item, target) = (UNIT_POS as usize, CUBE_POS / rows.rows, target_exponent::<F>());
    // `RunShape::new` adds these up.
    let mut row = Numbers::<F>::new(units);
    let mut parts = Numbers::<F>::new(units);
    let mut aligned = SharedMemory::<F>::new(units);
    let mut width = links.index(0usize).terms;
    if unit < width {
        let (x, exponent) = head.get(head.row(CUBE_POS), unit);
        row.put(unit, normalised::<F>(F::cast_from(x), exponent));
    }

    // The last first entry that was not zero is on target in the aligned copy.
    let mut base = exponents::offset(exponents::zero(), comptime!(-target));
    #[unroll]
    for nth in 0..links.len() {
        let link = links.index(nth);
        if nth < length {
            // Publishes the row.
            sync_cube();
            let first = row.powers[0];
            base = exponents::pick(
                exponents::is_empty(first),
                base,
                exponents::offset(first, comptime!(-target)),
            );
            if unit < width {
                let (mantissa, shift) =
                    (row.mantissas[unit], exponents::gap(row.powers[unit], base));
                let digits = digits::<F>();
                let is_faint = mantissa != F::new(0.0) && shift <= digits;
                aligned[unit] = shifted::<F>(mantissa, shift, 2usize) * nan_if::<F>(is_faint);
            }
            // Publishes its aligned copy.
            sync_cube();
            width = link.columns;
            let slices = min(units / width, SLICES);
            if unit < slices * width {
                // Neighbouring units read neighbouring entries of the factor, whichever way it lies.
                let by_column = link.term < link.column;
                let column = select(by_column, unit / slices, unit % width);
                let slice = select(by_column, unit % slices, unit / width);
                let start = item * link.item + column * link.column;
                parts.put(
                    slice * width + column,
                    part::<F, S>(&row, &aligned, base, link, start, (slice, slices)),
                );
            }
            // Publishes the parts, and ends every read of the row.
            sync_cube();
            if unit < width {
                let mut sum = RunningSum::<F>::new();
                for slice in 0..slices {
                    sum.add(
                        parts.mantissas[slice * width + unit],
                        parts.powers[slice * width + unit],
                    );
                }
                row.put(unit, sum.finish());
            }
        }
    }
    if unit < width {
        let at = item * rows.item + CUBE_POS % rows.rows * rows.row + unit * rows.column;
        mantissas[at] = row.mantissas[unit];
        powers[at] = row.powers[unit];
    }
}

/// The sum of one slice's terms, of the row times the column that lies from `start` on. The slices take them in turn.
#[cube]
fn part<F: Float, S: Float>(
    row: &Numbers<F>,
    aligned: &SharedMemory<F>,
    base: Exponent,
    link: &Link<S>,
    start: usize,
    share: (usize, usize),
) -> (F, Exponent) {
    let (slice, slices) = share;
    let mut value = F::new(0.0);
    for first in range_stepped(slice, link.terms, AHEAD * slices) {
        let mut entries = Array::<F>::new(AHEAD);
        #[unroll]
        for nth in 0..AHEAD {
            let term = min(first + nth * slices, link.terms - 1);
            entries[nth] = F::cast_from(link.values[start + term * link.term]);
        }
        #[unroll]
        for nth in 0..AHEAD {
            let term = first + nth * slices;
            let sum = fma(aligned[min(term, link.terms - 1)], entries[nth], value);
            value = select(term < link.terms, sum, value);
        }
    }
    let mut sum = RunningSum::<F>::new();
    if is_finite::<F>(value) {
        sum.set(value, F::abs(value), base);
    } else {
        for term in range_stepped(slice, link.terms, slices) {
            let entry = F::cast_from(link.values[start + term * link.term]);
            let (y, exponent) = normalised::<F>(entry, exponents::zero());
            sum.add(row.mantissas[term] * y, exponents::add(row.powers[term], exponent));
        }
    }
    sum.finish()
}
