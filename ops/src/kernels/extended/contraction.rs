//! The gradients of marked chains' factors, weights and biases, from their extended states and
//! adjoints. A state and an adjoint may each be far out of range while their product is not.

use super::logs::{self, Pivot};
use super::real::RunningSum;
use super::{Entries, get, put, real};
use crate::kernels::common::prelude::*;
use crate::kernels::reduce::terms::{TermRange, is_stored};
use crate::kernels::reduce::{RADIX, RowExponents};

/// What the terms of logarithms need besides the states: the factors as the scan took them, and the
/// [ratios](super::Tapes::ratios) that the backward pass left.
#[derive(CubeLaunch, CubeType)]
pub struct LogTerms<W: Float, S: Float> {
    pub source: Source<S, Const<1>>,
    pub runs: RunLayout,
    pub ratios: Entries<W>,
    #[cube(comptime)]
    pub max_plus: bool,
}

#[cube]
impl<W: Float, S: Float> LogTerms<W, S> {
    /// Adds the gradient by entry `(k, j)` of a step's factor.
    fn add(
        &self,
        sum: &mut RunningSum<W>,
        states: &Entries<W>,
        at: (usize, usize),
        k: usize,
        j: usize,
    ) {
        let (chain, step) = at;
        let factor = self.source.locate(&self.runs, chain, self.source.origin(chain), step);
        let entry = logs::entry::<W, S>(&self.source, &factor, k, j);
        for row in 0..comptime!(states.rows) {
            let (ratio, pointer) =
                get::<W>(&self.ratios, self.ratios.first_row(chain, step) + row, j);
            let (before, largest) = (states.first_row(chain, step) + row, pointer[0] as usize);
            let (rest, offset) = get::<W>(states, before, largest);
            let term = rest + logs::entry::<W, S>(&self.source, &factor, largest, j);
            let pivot = Pivot::<W>::of(term, offset, largest);
            let (own, own_offset) = get::<W>(states, before, k);
            let weight = pivot.weight(own + entry, own_offset, k, comptime!(self.max_plus));
            let (share, exponent) = real::normalised::<W>(ratio * weight, exponents::zero());
            sum.add(share, exponent);
        }
    }
}

/// Adds the products of column `k` of the state at `state_row` with column `j` of the adjoint at
/// `adjoint_row`, each times `2^scale`.
#[cube]
fn add_products<W: Float>(
    sum: &mut RunningSum<W>,
    states: &Entries<W>,
    adjoints: &Entries<W>,
    state: (usize, usize),
    adjoint: (usize, usize),
    scale: Exponent,
) {
    let (state_row, k) = state;
    let (adjoint_row, j) = adjoint;
    for row in 0..comptime!(states.rows) {
        let (y, first) = get::<W>(states, state_row + row, k);
        let (a, second) = get::<W>(adjoints, adjoint_row + row, j);
        sum.add(y * a, exponents::add(exponents::add(first, second), scale));
    }
}

/// Writes or adds a sum to an `entry` of a chain's `slot` in `out`, which is extended or plain, and clears it.
#[cube]
pub fn flush<W: Float, F: Float>(
    sum: &mut RunningSum<W>,
    out: &mut Entries<F>,
    chain_slot: (usize, usize),
    entry: (usize, usize),
    add: bool,
) {
    let (chain, slot) = chain_slot;
    let (own_row, column) = entry;
    let row = out.first_row(chain, slot) + own_row;
    if out.content == EXTENDED {
        if add {
            let (old, exponent) = get::<F>(out, row, column);
            sum.add(W::cast_from(old), exponent);
        }
        let (mantissa, exponent) = sum.finish();
        put::<F>(out, row, column, F::cast_from(mantissa), exponent);
    } else {
        let mut value = sum.plain();
        if add {
            value += out.get_one::<W>(row, column);
        }
        out.write_one::<W>(row, column, value);
    }
    sum.clear();
}

/// Sums each [`RADIX`] of a source's `count` parts, an entry at a time, if the chains are marked. Each part
/// has so many `slots`.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn extended_sum<W: Float, F: Float>(
    marks: &Marked,
    parts: &StateArray<W, Const<1>>,
    out: &mut StateArray<F, Const<1>>,
    sources: usize,
    count: usize,
    slots: usize,
    add: u32,
    #[define(W, F)] _types: [StorageType; 2],
) {
    let size = comptime!(out.size);
    let (area, sums) = (comptime!(size * size), (count - 1) / RADIX + 1);
    if !marks.is_raised(0usize) {
        terminate!();
    }
    for item in range_stepped(ABSOLUTE_POS, sources * sums * slots * area, looped::stride()) {
        let job = item / area;
        let (row, column) = (item / size % size, item % size);
        let (chain, slot) = (job / slots, job % slots);
        let first = chain % sums * RADIX;
        let mut sum = RunningSum::<W>::new();
        for part in first..min(first + RADIX, count) {
            let base_row = parts.first_row(chain / sums * count + part, slot);
            let (mantissa, exponent) = get::<W>(parts, base_row + row, column);
            sum.add(mantissa, exponent);
        }
        flush::<W, F>(&mut sum, out, (chain, slot), (row, column), add != 0);
    }
}

/// Sums each part's terms as [`reduce`](crate::kernels::reduce) does, an entry at a time, if the
/// chains are marked. `transposed` is nonzero if the scan took the stored matrices' transposes.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn extended_contract<W: Float, F: Float, S: Float>(
    marks: &Marked,
    states: &StateArray<W, Const<1>>,
    adjoints: &StateArray<W, Const<1>>,
    logs: &Optional<LogTerms<W, S>>,
    scaled: &Optional<RowExponents>,
    out: &mut StateArray<F, Const<1>>,
    ends: &mut Optional<StateArray<W, Const<1>>>,
    terms: &TermRange,
    transposed: u32,
    #[define(W, F, S)] _types: [StorageType; 3],
) {
    let size = comptime!(out.size);
    let area = comptime!(size * size);
    if !marks.is_raised(0usize) {
        terminate!();
    }
    // As a `for` loop, this gives wrong sums through SPIR-V.
    let mut item = ABSOLUTE_POS;
    while item < terms.jobs() * area {
        let (row, column) = (item / size % size, item % size);
        let (k, j) = (select(transposed == 0, row, column), select(transposed == 0, column, row));
        let part = terms.part(item / area);
        item += looped::stride();

        let mut sum = RunningSum::<W>::new();
        let mut slot = part.head;
        for place in part.first..part.end {
            let (chain, step, code) = terms.term(part.source, part.head, place);
            if terms.leaves(slot, code) {
                #[comptime]
                if let Optional::Some(ends) = ends {
                    if slot == part.head {
                        flush::<W, W>(&mut sum, ends, (part.number, 0usize), (row, column), false);
                    } else {
                        flush::<W, F>(&mut sum, out, (part.source, slot), (row, column), true);
                    }
                } else {
                    flush::<W, F>(&mut sum, out, (part.number, slot), (row, column), true);
                }
                slot = code;
            }
            if is_stored(code) {
                #[comptime]
                if let Optional::Some(logs) = logs {
                    logs.add(&mut sum, states, (chain, step), k, j);
                } else {
                    let (mut before, mut after, mut scale) = (step, step, exponents::zero());
                    // A scaled factor's exponents are a step of their own. The term passes over that step,
                    // which would turn a row that is stored as zero into zeros, though it has a gradient.
                    #[comptime]
                    if let Optional::Some(scaled) = scaled {
                        let matrix = (scaled.first + part.source) * scaled.entries + slot;
                        scale = exponents::or_zero(scaled.values[matrix * size + row]);
                        before = select(transposed == 0, step ^ 1, step);
                        after = select(transposed == 0, step, step ^ 1);
                    }
                    let state = (states.first_row(chain, before), k);
                    let adjoint = (adjoints.first_row(chain, after), j);
                    add_products::<W>(&mut sum, states, adjoints, state, adjoint, scale);
                }
            }
        }
        #[comptime]
        if let Optional::Some(ends) = ends {
            if slot == part.head {
                flush::<W, W>(&mut sum, ends, (part.number, 0usize), (row, column), false);
            }
            flush::<W, W>(&mut sum, ends, (part.number, 1usize), (row, column), false);
        } else {
            flush::<W, F>(&mut sum, out, (part.number, slot), (row, column), terms.add != 0);
        }
    }
}

/// Writes what [`convert`](crate::kernels::convert) does for each position of each chain, an
/// entry at a time, if the chains are marked: the sum over rows of the adjoint at step `phase`, times any `states` or `scales`.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn extended_rows<W: Float, F: Float>(
    marks: &Marked,
    adjoints: &StateArray<W, Const<1>>,
    states: &Optional<StateArray<W, Const<1>>>,
    codes: &Optional<Array<u32>>,
    scales: &Optional<ScaleArray>,
    out: &mut Strided<F>,
    at: &Positions,
    phase: usize,
    #[define(W, F)] _types: [StorageType; 2],
) {
    let size = comptime!(adjoints.size);
    if !marks.is_raised(0usize) {
        terminate!();
    }
    for item in range_stepped(ABSOLUTE_POS, at.chains * at.count * size, looped::stride()) {
        let (job, column) = (item / size, item % size);
        let (chain, position) = (job / at.count, job % at.count);
        let step = position * at.steps_per_factor + phase;
        let used = at.is_used(codes, chain, step);
        let mut sum = RunningSum::<W>::new();
        if used {
            let back = adjoints.first_row(chain, step);
            #[comptime]
            if let Optional::Some(states) = states {
                let state = (states.first_row(chain, step), column);
                add_products::<W>(
                    &mut sum,
                    states,
                    adjoints,
                    state,
                    (back, column),
                    exponents::zero(),
                );
            } else {
                let scale = column_scale(scales, chain, column);
                for row in 0..comptime!(adjoints.rows) {
                    let (mantissa, exponent) = get::<W>(adjoints, back + row, column);
                    sum.add(mantissa, exponents::add(exponent, scale));
                }
            }
        }
        let start = out.offset + out.batch.offset(chain) + along(position, out.step);
        out.values[start + column] = F::cast_from(sum.plain());
    }
}
