//! The pass forward: the product of each run, the forward algorithm, or the forward half of Viterbi's.

use super::row::{TAG_BITS, states};
use super::tile::{MOVING, entry};
use super::{Row, Sequences, Tile, Transition, TrellisMap, TrellisShape};
use crate::device::marks::FAR;
use crate::kernels::common::prelude::*;

/// What Viterbi's traceback needs.
#[derive(CubeLaunch, CubeType)]
pub struct Pointers<F: Float, M: Size> {
    /// `[positions of a run, words, runs of all the chains]`, so that neighbouring units take neighbouring words.
    pub packed: Array<u32>,
    /// For each entry after each run, the state in which its path began the run.
    pub composed: StateArray<F, M>,
}

/// Takes each run from its slot of `starts`, and writes each chain's last state to `ends`. Without starts,
/// it writes each run's product there. `before` is `[chains, positions, size]`, and gets the state before each
/// position, less its offset.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn trellis_forward<F: Float, I: Int, L: Int, M: Size>(
    transition: &Strided<F>,
    sequences: &Sequences<F, I, L>,
    starts: &Optional<StateArray<F, M>>,
    ends: &mut StateArray<F, M>,
    before: &mut Optional<Array<F>>,
    pointers: &mut Optional<Pointers<F, M>>,
    marks: &mut MarkArray,
    runs: &RunLayout,
    #[comptime] shape: TrellisShape,
    #[define(F, I, L)] _types: [StorageType; 3],
) {
    let (size, vec4s) = (shape.size, comptime!(shape.vec4s()));
    let (keeping, tagging) = (comptime!(before.is_some()), comptime!(pointers.is_some()));
    let started = comptime!(starts.is_some());
    let map = TrellisMap::new(runs, shape);
    let transition = Transition::<F>::new(transition, shape);
    let (mut tile, mut row) = (Tile::<F>::new(shape), Row::<F>::new::<M>(&map, starts));
    let mut tags = Array::<Vec4<u32>>::new(vec4s);
    #[unroll]
    for vec4 in 0..vec4s {
        tags[vec4] = states(vec4) * Vec4::<u32>::new(comptime!((1 << TAG_BITS) + 1));
    }

    for turn in 0..map.tiles {
        tile.fetch::<I, L>(&map, sequences, turn, true);
        // Publishes the tile.
        sync_cube();
        for nth in 0..map.count(turn) {
            let (role, weights) = (tile.roles[map.at(nth, 1usize)], tile.get(&map, nth));
            if keeping {
                tile.set(&map, nth, &row.values);
            }
            if role == MOVING {
                if comptime!(shape.sums()) {
                    row.sum(&transition);
                } else {
                    row.maximise(&transition, &mut tags, tagging);
                }
                row.watch(&transition);
            }
            if role <= OMITTED {
                row.weigh(&weights);
            }
            row.is_spoilt =
                row.is_spoilt || role == BAD || (role == MOVING && transition.is_spoilt);
            #[comptime]
            if let Optional::Some(pointers) = pointers {
                let (step, jobs) = (turn * shape.depth + nth, runs.chains * runs.count);
                take_pointers(&map, &mut tags, &mut pointers.packed, step, jobs);
            }
        }
        // Ends the reads of the weights, and publishes any states.
        sync_cube();
        #[comptime]
        if let Optional::Some(before) = before {
            map.write::<F>(turn, &tile.rows, before, 0usize, runs.steps * size, size);
            // Ends the reads of the states.
            sync_cube();
        }
    }

    if map.len > 0 {
        if comptime!(!started) {
            row.store::<M>(ends, ends.first_row(map.chain, map.run) + map.row);
        } else if map.run + 1 == runs.count {
            row.store::<M>(ends, ends.first_row(map.chain, 0usize));
        }
        #[comptime]
        if let Optional::Some(pointers) = pointers {
            let slot = pointers.composed.first_row(map.chain, map.run);
            #[unroll]
            for vec4 in 0..vec4s {
                let began = tags[vec4] >> Vec4::<u32>::new(TAG_BITS);
                pointers.composed.write::<F>(slot, vec4, Vec4::<F>::cast_from(began));
            }
        }
        marks.raise(map.chain, select(row.has_far, FAR, 0u32));
    }
}

/// Packs the back-pointers of the run's `step`, and leaves each tag pointing at its own state.
#[cube]
fn take_pointers(
    map: &TrellisMap,
    tags: &mut Array<Vec4<u32>>,
    packed: &mut Array<u32>,
    step: usize,
    jobs: usize,
) {
    let shape = comptime!(map.shape);
    let (bits, words) = (comptime!(shape.pointer_bits()), comptime!(shape.pointer_words()));
    let low = comptime!((1u32 << TAG_BITS) - 1);
    #[unroll]
    for word in 0..words {
        let mut pointers = 0u32;
        #[unroll]
        for nth in 0..comptime!((shape.size - word * 32 / bits).min(32 / bits)) {
            let tag = entry::<u32>(tags, comptime!(word * 32 / bits + nth));
            pointers |= (tag & low) << comptime!((nth * bits) as u32);
        }
        packed[(step * words + word) * jobs + map.job] = pointers;
    }
    #[unroll]
    for vec4 in 0..comptime!(shape.vec4s()) {
        tags[vec4] = (tags[vec4] & Vec4::<u32>::new(comptime!(!low))) | states(vec4);
    }
}
