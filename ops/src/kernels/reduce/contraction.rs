//! The gradient of a stored factor is the sum of `yᵀ·a` over the steps that use it, where `y` is
//! the state before a step and `a` the adjoint after it. These kernels take those sums.
//!
//! A unit sums one part of a source's [terms](super::terms), in order, into entries that no other unit
//! touches, so there are no atomics. A table of small matrices has a cube for each part instead.

use super::config::ContractShape;
use super::peers::{Digits, ROUND};
use super::round::{Round, TableRows};
use super::terms::{TermRange, is_stored};
use super::tile::Tile;
use crate::device::marks::RANGE;
use crate::kernels::common::prelude::*;
use crate::kernels::log::softmax;

/// The exponents of the rows of scaled stacks, from the launch's `first` source on.
#[derive(CubeLaunch, CubeType)]
pub struct RowExponents {
    pub values: Array<Exponent>,
    pub first: usize,
    /// The matrices in one stack.
    pub entries: usize,
}

/// Sums `leftᵀ·right` over each part's terms, or with `logs` their softmax weights. Each part is one chain of `ends` if
/// the terms are sorted, and of `out` if not. It marks a chain whose term is out of its reach.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn contract<F: Float, S: Float, N: Size, M: Size>(
    marks: &mut MarkArray,
    left: &StateArray<F, M>,
    right: &StateArray<F, M>,
    logs: &Optional<softmax::SoftmaxTerms<F, S, N, M>>,
    scaled: &Optional<RowExponents>,
    out: &mut StateArray<F, M>,
    ends: &mut Optional<StateArray<F, M>>,
    terms: &TermRange,
    #[comptime] shape: ContractShape,
    #[define(F, S)] _types: [StorageType; 2],
) {
    let own = if comptime!(shape.is_tiled()) { CUBE_POS } else { ABSOLUTE_POS };
    let tiles = comptime!(shape.tiles());
    if own / tiles >= terms.jobs() {
        terminate!();
    }
    let part = terms.part(own / tiles);
    let mut tile = Tile::<F>::new(own % tiles, shape);
    let mut slot = part.head;
    for place in part.first..part.end {
        let (chain, step, code) = terms.term(part.source, part.head, place);
        if terms.leaves(slot, code) {
            #[comptime]
            if let Optional::Some(ends) = ends {
                if slot == part.head {
                    tile.flush::<M>(ends, part.number, 0usize, false);
                } else {
                    tile.flush::<M>(out, part.source, slot, true);
                }
            } else {
                tile.flush::<M>(out, part.number, slot, true);
            }
            slot = code;
        }
        if is_stored(code) {
            let at = (chain, step);
            let lost = add_term::<F, S, N, M>(
                &mut tile,
                left,
                right,
                logs,
                scaled,
                at,
                (part.source, slot),
            );
            marks.raise(chain, select(lost, RANGE, 0u32));
        }
    }
    #[comptime]
    if let Optional::Some(ends) = ends {
        if slot == part.head {
            tile.flush::<M>(ends, part.number, 0usize, false);
        }
        tile.flush::<M>(ends, part.number, 1usize, false);
    } else {
        tile.flush::<M>(out, part.number, slot, terms.add != 0);
    }
}

/// Adds each part of a table's terms to its own dense table in `out`, a cube to a part and a [round](super::round) at a time.
/// The tables have so many `entries`, and start at value `first`. It marks a chain whose term is out of its reach.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn contract_rounds<F: Float, S: Float, N: Size, M: Size>(
    marks: &mut MarkArray,
    left: &StateArray<F, M>,
    right: &StateArray<F, M>,
    logs: &Optional<softmax::SoftmaxTerms<F, S, N, M>>,
    scaled: &Optional<RowExponents>,
    out: &mut Array<F>,
    first: usize,
    entries: usize,
    terms: &TermRange,
    digits: &Digits,
    #[define(F, S)] _types: [StorageType; 2],
) {
    if CUBE_POS >= terms.jobs() {
        terminate!();
    }
    let (size, area) = (comptime!(left.size), comptime!(left.size * left.size));
    let (part, unit) = (terms.part(CUBE_POS), UNIT_POS as usize);
    let pitch = area.runtime();
    let rows = TableRows { first: first + part.number * entries * area, pitch, columns: pitch };
    let mut round = Round::<F>::new(area);
    for start in range_stepped(part.first, part.end, ROUND) {
        let (chain, step, code) = terms.term(part.source, 0usize, min(start + unit, part.end - 1));
        let present = start + unit < part.end && is_stored(code);
        // The codes of a matrix that serves every position are the positions.
        let slot = min(code, entries - 1);
        if present {
            let mut tile = Tile::<F>::new(0usize, comptime!(ContractShape::flat(size, false)));
            let at = (chain, step);
            let lost = add_term::<F, S, N, M>(
                &mut tile,
                left,
                right,
                logs,
                scaled,
                at,
                (part.source, slot),
            );
            marks.raise(chain, select(lost, RANGE, 0u32));
            #[unroll]
            for row in 0..size {
                let line = tile.sums[row];
                #[unroll]
                for column in 0..size {
                    round.set(unit, row * size + column, line[column]);
                }
            }
        }
        round.add_to(out, &rows, digits, slot as u32, present);
    }
}

/// Adds the term of a chain's step to a `tile` of a source's slot. Returns whether an entry was lost.
#[cube]
fn add_term<F: Float, S: Float, N: Size, M: Size>(
    tile: &mut Tile<F>,
    left: &StateArray<F, M>,
    right: &StateArray<F, M>,
    logs: &Optional<softmax::SoftmaxTerms<F, S, N, M>>,
    scaled: &Optional<RowExponents>,
    chain_step: (usize, usize),
    source_slot: (usize, usize),
) -> bool {
    let (chain, step) = chain_step;
    let (source, slot) = source_slot;
    let mut lost = false;
    let rows = (left.first_row(chain, step), right.first_row(chain, step));
    #[comptime]
    if let Optional::Some(logs) = logs {
        let corner = (tile.row, tile.vec4);
        logs.add(left, right, (chain, step), corner, &mut tile.sums, comptime!(tile.shape.height));
    } else {
        #[comptime]
        if let Optional::Some(scaled) = scaled {
            // The left-hand state is that of the factor's other step, which is beyond the diagonal of
            // exponents. That diagonal would turn a row that is marked as zero into zeros, though it has
            // a gradient.
            let rows = (left.first_row(chain, step ^ 1), right.first_row(chain, step));
            let matrix = (scaled.first + source) * scaled.entries + slot;
            lost = tile.add_scaled::<M>(
                left,
                right,
                rows,
                &scaled.values,
                matrix * comptime!(tile.shape.size),
            );
        } else if comptime!(tile.shape.is_tiled()) {
            lost = tile.add_together::<M>(left, right, rows);
        } else {
            lost = tile.add::<M>(left, right, rows);
        }
    }
    lost
}
