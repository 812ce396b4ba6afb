//! The passes back: the gradient of a total by each state, as in [`log`](crate::kernels::log), and Viterbi's traceback.
//!
//! Weights pass a gradient on as it is, so only the transition has a step. An entry of −∞ never gets any.

use super::tile::{MOVING, entry};
use super::transition::entries;
use super::{Sequences, Tile, Transition, TrellisMap, TrellisShape};
use crate::kernels::common::prelude::*;
use crate::kernels::log::numbers::exp_weight;
use crate::kernels::log::step::are_unsafe;

/// Carries the gradient back from each run's slot of `ends`. `rows` is `[chains, positions, size]`. It has the
/// state before each position, and gets the gradient by the one after it, or zeros if the position is unused.
///
/// With `moves`, it writes there each run's gradient by the transition, and to `starts` each chain's by its start.
/// Without them, each row is scaled to add up to 1.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn trellis_backward<F: Float, I: Int, L: Int, M: Size>(
    transition: &Strided<F>,
    sequences: &Sequences<F, I, L>,
    ends: &StateArray<F, M>,
    rows: &mut Array<F>,
    moves: &mut Optional<StateArray<F, M>>,
    starts: &mut Optional<StateArray<F, M>>,
    runs: &RunLayout,
    #[comptime] shape: TrellisShape,
    #[define(F, I, L)] _types: [StorageType; 3],
) {
    let (size, vec4s) = (shape.size, comptime!(shape.vec4s()));
    let (counting, zero) = (comptime!(moves.is_some()), Vec4::<F>::new(F::new(0.0)));
    let map = TrellisMap::new(runs, shape);
    let transition = Transition::<F>::new(transition, shape);
    let (mut tile, mut grad) = (Tile::<F>::new(shape), Vec4s::<F>::new(vec4s));
    let mut counts = zeros::<F>(comptime!(if counting { size * vec4s } else { 1 }));
    #[unroll]
    for vec4 in 0..vec4s {
        grad[vec4] = ends.get::<F>(ends.first_row(map.chain, map.run), vec4);
    }

    for done in 0..map.tiles {
        let turn = map.tiles - 1 - done;
        map.read::<F>(turn, &mut tile.rows, rows, runs.steps * size, size);
        tile.fetch::<I, L>(&map, sequences, turn, false);
        // Publishes the tile.
        sync_cube();
        let count = map.count(turn);
        for later in 0..count {
            let nth = count - 1 - later;
            let (role, before) = (tile.roles[map.at(nth, 1usize)], tile.get(&map, nth));
            let mut shown = Vec4s::<F>::new(vec4s);
            let sum = total::<F>(&grad, size);
            let divisor = Vec4::<F>::new(select(sum == F::new(0.0), F::new(1.0), sum));
            #[unroll]
            for vec4 in 0..vec4s {
                let value = if counting { grad[vec4] } else { grad[vec4] / divisor };
                shown[vec4] = select(role == UNUSED, zero, value);
            }
            tile.set(&map, nth, &shown);
            if role == MOVING {
                if comptime!(shape.sums()) {
                    step_back::<F>(&transition, &before, &mut grad, &mut counts, counting);
                } else if counting {
                    counts[0] += grad[0];
                }
            }
        }
        // Publishes the gradients.
        sync_cube();
        map.write::<F>(turn, &tile.rows, rows, 0usize, runs.steps * size, size);
        // Ends the reads of the tile.
        sync_cube();
    }

    #[comptime]
    if let Optional::Some(moves) = moves {
        if map.len > 0 {
            let first = moves.first_row(map.chain, map.run);
            #[unroll]
            for at in 0..size * vec4s {
                moves.write::<F>(first + at / vec4s, at % vec4s, counts[at]);
            }
        }
    }
    #[comptime]
    if let Optional::Some(starts) = starts {
        if map.len > 0 && map.run == 0 {
            let first = starts.first_row(map.chain, 0usize);
            #[unroll]
            for vec4 in 0..vec4s {
                starts.write::<F>(first, vec4, grad[vec4]);
            }
        }
    }
}

/// The sum of a row's entries.
#[cube]
fn total<F: Float>(row: &Vec4s<F>, #[comptime] size: usize) -> F {
    let mut sum = entry::<F>(row, 0usize);
    #[unroll]
    for state in 1..size {
        sum += entry::<F>(row, state);
    }
    sum
}

/// Shares each entry's gradient among its terms by their softmax weights, given the row `before` the transition.
/// If it is `counting`, it adds each term's share to `counts`.
#[cube]
fn step_back<F: Float>(
    transition: &Transition<F>,
    before: &Vec4s<F>,
    grad: &mut Vec4s<F>,
    counts: &mut Vec4s<F>,
    #[comptime] counting: bool,
) {
    let shape = comptime!(transition.shape);
    let (size, vec4s) = (shape.size, comptime!(shape.vec4s()));
    let (zero, one) = (Vec4::<F>::new(F::new(0.0)), Vec4::<F>::new(F::new(1.0)));
    let (mut exps, mut ratios) = (Vec4s::<F>::new(vec4s), Vec4s::<F>::new(vec4s));
    #[unroll]
    for vec4 in 0..vec4s {
        exps[vec4] = exp_weight::<F>(before[vec4]);
    }
    let mut sums = transition.real_sums(&exps);
    let mut safe = true;
    #[unroll]
    for vec4 in 0..vec4s {
        // A sum that is too small does no harm where the gradient is zero.
        let doubts = are_unsafe::<F>(sums[vec4]);
        let harms = doubts.and(grad[vec4].not_equal(zero));
        #[unroll]
        for lane in 0..comptime!((size - 4 * vec4).min(4)) {
            safe = safe && !harms[lane];
        }
        ratios[vec4] = grad[vec4] / select_many(doubts, one, sums[vec4]);
    }

    let (mut earlier, mut shares) = (Array::<F>::new(size), Vec4s::<F>::new(vec4s));
    if safe {
        // A compiler that saw these reads repeat the sums' would keep the whole matrix in registers.
        let first = opaque_zero() as usize;
        #[unroll]
        for from in 0..size {
            let own = entry::<F>(&exps, from);
            #[unroll]
            for vec4 in 0..vec4s {
                shares[vec4] =
                    ratios[vec4] * transition.exps[first + comptime!(from * vec4s + vec4)];
                if counting {
                    counts[from * vec4s + vec4] += Vec4::<F>::new(own) * shares[vec4];
                }
            }
            earlier[from] = own * total::<F>(&shares, size);
        }
    } else {
        let (row, mut pivots) = (entries::<F>(before, size), Vec4s::<F>::new(vec4s));
        transition.sum_exactly(&row, &mut pivots, &mut sums);
        #[unroll]
        for vec4 in 0..vec4s {
            ratios[vec4] = grad[vec4] / select_many(sums[vec4].equal(zero), one, sums[vec4]);
        }
        let mut found = Array::<F>::new(size);
        #[unroll(comptime!(shape.unrolls()))]
        for from in 0..size {
            #[unroll]
            for vec4 in 0..vec4s {
                let weights = exp_weight::<F>(transition.terms(&row, from, vec4) - pivots[vec4]);
                shares[vec4] = ratios[vec4] * weights;
                if counting {
                    counts[from * vec4s + vec4] += shares[vec4];
                }
            }
            found[from] = total::<F>(&shares, size);
        }
        #[unroll]
        for from in 0..size {
            earlier[from] = found[from];
        }
    }
    #[unroll]
    for vec4 in 0..vec4s {
        let mut value = Vec4::<F>::new(F::new(0.0));
        #[unroll]
        for lane in 0..comptime!((size - 4 * vec4).min(4)) {
            value[lane] = earlier[comptime!(4 * vec4 + lane)];
        }
        grad[vec4] = value;
    }
}

/// Follows the `packed` pointers back from the state whose gradient is positive in each run's slot of `ends`. `path`
/// is `[chains, 1 + positions]`, and gets the first state and the one after each position, or zeros if there is none.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn trellis_trace<F: Float, M: Size>(
    packed: &Array<u32>,
    ends: &StateArray<F, M>,
    path: &mut Array<i32>,
    runs: &RunLayout,
    #[comptime] shape: TrellisShape,
    #[define(F)] _type: StorageType,
) {
    let (bits, words) = (comptime!(shape.pointer_bits()), comptime!(shape.pointer_words()));
    let (map, jobs) = (TrellisMap::new(runs, shape), runs.chains * runs.count);
    let mut tile = SharedMemory::<i32>::new(comptime!(shape.runs * shape.pitch(1)));
    // Without a path, no bit of a pointer is kept.
    let mut state = 0u32;
    let mut kept = 0u32;
    #[unroll]
    for vec4 in 0..comptime!(shape.vec4s()) {
        let grad = ends.get::<F>(ends.first_row(map.chain, map.run), vec4);
        #[unroll]
        for lane in 0..comptime!((shape.size - 4 * vec4).min(4)) {
            if grad[lane] > F::new(0.0) {
                state = comptime!((4 * vec4 + lane) as u32).runtime();
                kept = comptime!((1u32 << bits) - 1).runtime();
            }
        }
    }

    for done in 0..map.tiles {
        let turn = map.tiles - 1 - done;
        let count = map.count(turn);
        // Every word is read before any is chosen, so that no read waits for another.
        let mut pointers = Array::<u32>::new(comptime!(shape.depth * words));
        #[unroll]
        for at in 0..shape.depth * words {
            let step = min(turn * shape.depth + at / words, runs.length - 1);
            pointers[at] = packed[(step * words + at % words) * jobs + map.job];
        }
        #[unroll]
        for later in 0..shape.depth {
            let nth = comptime!(shape.depth - 1 - later);
            if nth < count {
                tile[map.at(nth, 1usize)] = state as i32;
                let bit = state * comptime!(bits as u32);
                let mut word = pointers[comptime!(nth * words)];
                #[unroll]
                for other in 1..words {
                    word = select(bit / 32 == other as u32, pointers[nth * words + other], word);
                }
                state = (word >> (bit % 32)) & kept;
            }
        }
        // Publishes the states.
        sync_cube();
        map.write::<i32>(turn, &tile, path, 1usize, runs.steps + 1, 1usize);
        // Ends the reads of them.
        sync_cube();
    }
    if map.len > 0 && map.run == 0 {
        path[map.chain * (runs.steps + 1)] = state as i32;
    }
}
