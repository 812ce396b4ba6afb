//! Viterbi's traceback, as the gradient in max-plus: an entry's largest term has all of its gradient.
//!
//! An entry's back-pointer is the number of that term, as a float, or −1 if the entry is −∞. A
//! run's pointers are its steps' followed back, and not those of its partial product, which could
//! break a tie another way and so break the path.

use super::backward::AdjointArrays;
use super::numbers::{is_possible, lane_of, neg_inf};
use super::{LogMap, LogShape, diagonal_vec4, factor_vec4, slices};
use crate::kernels::common::prelude::*;

/// Finds each step's pointers from the `states` before it, a vec4 to a unit. The lowest wins a tie.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn back_pointers<F: Float, S: Float, N: Size, M: Size>(
    source: &Source<S, N>,
    states: &StateArray<F, M>,
    pointers: &mut StateArray<F, M>,
    runs: &RunLayout,
    #[define(F, S)] _types: [StorageType; 2],
) {
    let (rows, size) = (comptime!(states.rows), comptime!(states.size));
    let vec4s = comptime!(size.div_ceil(4));
    let job = ABSOLUTE_POS / (rows * vec4s);
    if job >= runs.chains * runs.steps {
        terminate!();
    }
    let (chain, step) = (job / runs.steps, job % runs.steps);
    let (row, vec4) = (ABSOLUTE_POS / vec4s % rows, ABSOLUTE_POS % vec4s);
    let factor = source.locate(runs, chain, source.origin(chain), step);
    let before = states.first_row(chain, step) + row;

    let mut from = Vec4::<F>::new(F::new(-1.0));
    if source.is_stored(&factor) {
        let mut best = Vec4::<F>::new(neg_inf::<F>());
        for k in 0..size {
            let entry = Vec4::<F>::new(lane_of::<F>(states.get::<F>(before, k / 4), k));
            let term = entry + factor_vec4::<F, S, N>(source, &factor, k, vec4);
            #[unroll]
            for lane in 0..comptime!(size.min(4)) {
                from[lane] = select(term[lane] > best[lane], F::cast_from(k), from[lane]);
            }
            best = max(best, term);
        }
    } else {
        let after = states.get::<F>(before, vec4) + diagonal_vec4::<F, S, N>(source, &factor, vec4);
        #[unroll]
        for lane in 0..comptime!(size.min(4)) {
            let possible = is_possible::<F>(after[lane]);
            from[lane] = select(possible, F::cast_from(vec4 * 4 + lane), from[lane]);
        }
    }
    pointers.write::<F>(pointers.first_row(chain, step) + row, vec4, from);
}

/// Follows each run's `pointers` back, a vec4 to a unit, and writes where they lead.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn compose<F: Float, M: Size>(
    pointers: &StateArray<F, M>,
    composed: &mut StateArray<F, M>,
    runs: &RunLayout,
    #[define(F)] _type: StorageType,
) {
    let (rows, size) = (comptime!(pointers.rows), comptime!(pointers.size));
    let vec4s = comptime!(size.div_ceil(4));
    let job = ABSOLUTE_POS / (rows * vec4s);
    if job >= runs.chains * runs.count {
        terminate!();
    }
    let (chain, run) = (job / runs.count, job % runs.count);
    let (row, vec4) = (ABSOLUTE_POS / vec4s % rows, ABSOLUTE_POS % vec4s);
    let start = run * runs.length;
    let end = min(start + runs.length, runs.steps);

    let mut from = pointers.get::<F>(pointers.first_row(chain, end - 1) + row, vec4);
    for turn in 1..end - start {
        let line = pointers.first_row(chain, end - 1 - turn) + row;
        #[unroll]
        for lane in 0..comptime!(size.min(4)) {
            let at = usize::cast_from(max(from[lane], F::new(0.0)));
            let earlier = lane_of::<F>(pointers.get::<F>(line, at / 4), at);
            from[lane] = select(from[lane] < F::new(0.0), from[lane], earlier);
        }
    }
    composed.write::<F>(composed.first_row(chain, run) + row, vec4, from);
}

/// Carries the gradient back along the `pointers` of every run.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn viterbi_backward<F: Float, M: Size>(
    pointers: &StateArray<F, M>,
    adjoints: &mut AdjointArrays<F, M>,
    runs: &RunLayout,
    #[comptime] shape: LogShape,
    #[define(F)] _type: StorageType,
) {
    let (tile, lanes) = (shape.tile, comptime!(shape.size.min(4)));
    let map = LogMap::new(runs, shape);
    let mut grads = SharedMemory::<Vec4<F>>::new(comptime!(shape.jobs * shape.state_pitch()));
    let mut targets = SharedMemory::<Vec4<F>>::new(comptime!(shape.jobs * shape.state_pitch()));
    let mut grad = zeros::<F>(tile);
    map.add::<F, M>(&adjoints.carry_in, map.run, &mut grad);

    let mut parts = SharedMemory::<Vec4<F>>::new(comptime!(shape.parts().max(1)));
    let mut coming = Vec4s::<F>::new(tile);
    fetch::<F, M>(pointers, &map, max(map.end, 1) - 1, &mut coming);

    for turn in 0..min(runs.length, runs.steps) {
        let inside = map.start + turn < map.end;
        let (busy, at) = (map.has_tile && inside, select(inside, map.end - 1 - turn, map.start));
        if busy {
            #[unroll]
            for i in 0..tile {
                let from = coming[i];
                let mut kept = Vec4::<F>::new(F::new(0.0));
                #[unroll]
                for lane in 0..lanes {
                    kept[lane] = select(from[lane] < F::new(0.0), F::new(0.0), grad[i][lane]);
                }
                grad[i] = kept;
                grads[map.at(i, map.vec4)] = kept;
                targets[map.at(i, map.vec4)] = from;
            }
            map.put::<F, M>(&mut adjoints.steps, at, &grad);
        }
        fetch::<F, M>(pointers, &map, max(at, 1) - 1, &mut coming);
        // Publishes the gradients and their pointers.
        map.sync();

        if comptime!(shape.slices > 1) {
            if inside && map.group < shape.slices {
                let mut part = Vec4::<F>::new(F::new(0.0));
                for band in range_stepped(map.group, comptime!(shape.vec4s()), shape.slices) {
                    part = gather::<F>(part, grads[band], targets[band], map.vec4, lanes);
                }
                parts[map.unit] = part;
            }
            // Publishes the parts.
            map.sync();
        }
        if busy {
            #[unroll]
            for i in 0..tile {
                grad[i] = Vec4::<F>::new(F::new(0.0));
            }
            if comptime!(shape.slices > 1) {
                grad[0] = slices::sum::<F>(&parts, &map);
            } else {
                for band in 0..comptime!(shape.vec4s()) {
                    #[unroll]
                    for i in 0..tile {
                        let (after, from) = (grads[map.at(i, band)], targets[map.at(i, band)]);
                        grad[i] = gather::<F>(grad[i], after, from, map.vec4, lanes);
                    }
                }
            }
            map.add::<F, M>(&adjoints.biases, at, &mut grad);
        }
        // Ends the reads of what the next turn overwrites.
        map.sync();
    }

    if map.has_tile {
        map.put::<F, M>(&mut adjoints.carry_out, map.run, &grad);
    }
}

/// Does the same for a vector's gradient that has one entry and no biases, as that of a total has. Each unit writes one
/// vec4 of every step, and follows that entry for itself, so none waits for another.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn follow<F: Float, M: Size>(
    pointers: &StateArray<F, M>,
    adjoints: &mut AdjointArrays<F, M>,
    runs: &RunLayout,
    #[define(F)] _type: StorageType,
) {
    let vec4s = comptime!(pointers.size.div_ceil(4));
    let (job, vec4) = (ABSOLUTE_POS / vec4s, ABSOLUTE_POS % vec4s);
    if job >= runs.chains * runs.count {
        terminate!();
    }
    let (chain, run) = (job / runs.count, job % runs.count);
    let start = run * runs.length;
    let end = min(start + runs.length, runs.steps);

    let mut entry = Entry::<F> { at: 0usize, value: F::new(0.0) };
    for band in 0..vec4s {
        let given = adjoints.carry_in.get::<F>(adjoints.carry_in.first_row(chain, run), band);
        #[unroll]
        for lane in 0..4usize {
            entry.at = select(given[lane] == F::new(0.0), entry.at, band * 4 + lane);
            entry.value += given[lane];
        }
    }
    for turn in 0..end - start {
        let step = end - 1 - turn;
        let line = pointers.first_row(chain, step);
        let from = lane_of::<F>(pointers.get::<F>(line, entry.at / 4), entry.at);
        entry.value = select(from < F::new(0.0), F::new(0.0), entry.value);
        entry.put::<M>(&mut adjoints.steps, (chain, step), vec4);
        entry.at = usize::cast_from(max(from, F::new(0.0)));
    }
    entry.put::<M>(&mut adjoints.carry_out, (chain, run), vec4);
}

/// The only entry of a row that may not be zero.
#[derive(CubeType)]
struct Entry<F: Float> {
    at: usize,
    value: F,
}

#[cube]
impl<F: Float> Entry<F> {
    /// Writes a `vec4` of the row to a chain's slot, if the slots have a buffer.
    fn put<M: Size>(&self, to: &mut StateArray<F, M>, chain_slot: (usize, usize), vec4: usize) {
        let mut values = Vec4::<F>::new(F::new(0.0));
        #[unroll]
        for lane in 0..4usize {
            values[lane] = select(vec4 * 4 + lane == self.at, self.value, F::new(0.0));
        }
        to.put_true::<F>(chain_slot, 0usize, vec4, values);
    }
}

/// Starts to read a unit's tile of the pointers of a step, a turn before they are needed.
#[cube]
fn fetch<F: Float, M: Size>(
    pointers: &StateArray<F, M>,
    map: &LogMap,
    step: usize,
    tile: &mut Vec4s<F>,
) {
    if map.has_tile {
        #[unroll]
        for i in 0..comptime!(map.shape.tile) {
            tile[i] = pointers.get_any::<F>(
                pointers.first_row(map.chain, step),
                map.first_row + i,
                map.vec4,
            );
        }
    }
}

/// Adds to `sum`, which is that `vec4` of the gradient before a step, the entries `after` it that point there.
#[cube]
fn gather<F: Float>(
    sum: Vec4<F>,
    after: Vec4<F>,
    from: Vec4<F>,
    vec4: usize,
    #[comptime] lanes: usize,
) -> Vec4<F> {
    let zero = F::new(0.0);
    let mut total = sum;
    // A total's gradient is zero but for one entry, and a comparison is far quicker than these sums.
    if after[0] != zero || after[1] != zero || after[2] != zero || after[3] != zero {
        #[unroll]
        for j in 0..lanes {
            let mut weight = Vec4::<F>::new(zero);
            #[unroll]
            for lane in 0..lanes {
                weight[lane] = select(from[j] == F::cast_from(vec4 * 4 + lane), after[j], zero);
            }
            total += weight;
        }
    }
    total
}
