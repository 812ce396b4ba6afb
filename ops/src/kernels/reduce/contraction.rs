//! The gradient of a stored factor is the sum of `yᵀ·a` over the steps that use it, where `y` is
//! the state before a step and `a` the adjoint after it. This kernel takes those sums.
//!
//! A unit sums one part of a source's [terms](super::terms), in order, into entries that no other unit
//! touches, so there are no atomics.

use super::config::ContractShape;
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
            let mut lost = false;
            let rows = (left.first_row(chain, step), right.first_row(chain, step));
            #[comptime]
            if let Optional::Some(logs) = logs {
                let corner = (tile.row, tile.vec4);
                logs.add(
                    left,
                    right,
                    (chain, step),
                    corner,
                    &mut tile.sums,
                    comptime!(shape.height),
                );
            } else {
                #[comptime]
                if let Optional::Some(scaled) = scaled {
                    // The left-hand state is that of the factor's other step, which is beyond the diagonal of
                    // exponents. That diagonal would turn a row that is marked as zero into zeros, though it has
                    // a gradient.
                    let rows = (left.first_row(chain, step ^ 1), right.first_row(chain, step));
                    let matrix = (scaled.first + part.source) * scaled.entries + slot;
                    lost = tile.add_scaled::<M>(
                        left,
                        right,
                        rows,
                        &scaled.values,
                        matrix * shape.size,
                    );
                } else if comptime!(shape.is_tiled()) {
                    lost = tile.add_together::<M>(left, right, rows);
                } else {
                    lost = tile.add::<M>(left, right, rows);
                }
            }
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
