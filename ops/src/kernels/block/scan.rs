//! Carries one small vector through a chain, parallel in time within a cube, reading each factor once.
//!
//! In a round, each unit holds a few neighbouring steps and multiplies them out as a map, `x·P + o`.
//! The maps meet in a pairwise tree, the vector goes down that tree to the start of each unit's
//! steps, and the units take their steps again.

use cubecl::prelude::*;

use super::BlockShape;
use super::gradients::Gradients;
use super::shared_rows::SharedRows;
use crate::kernels::common::indexing::read;
use crate::kernels::common::scaling::poison;
use crate::kernels::common::{
    BEFORE_STEP, Runs, Source, StateArray, Strided, UNUSED, Vec4, along, exponents, near,
};
use crate::kernels::unit::prefetch::Prefetch;
use crate::kernels::unit::rows::Rows;

/// A caller's biases: every `steps_per_factor`th of the first `filled` steps takes the next row.
#[derive(CubeLaunch, CubeType)]
pub struct Biases<S: Float> {
    pub rows: Strided<S>,
    pub steps_per_factor: usize,
    pub filled: usize,
    /// Nonzero if a step past its chain's length takes none.
    pub ragged: u32,
}

/// Where the row of a round's step is. Neither a unit's steps nor neighbouring steps share a bank.
#[cube]
pub fn place(member: usize, ahead: usize, #[comptime] shape: BlockShape) -> usize {
    ahead * comptime!(shape.chunks + 2) + member
}

/// Like [`unit_fold`](crate::kernels::unit::fold) with one run for each chain, of a side up to 4. With
/// `gradients`, the vector is an adjoint, and they are written in place of its states.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn block_scan<F: Float, S: Float, T: Float, O: Float, P: Float, N: Size, M: Size>(
    source: &Source<S, N>,
    heads: &StateArray<F, M>,
    biases: &ComptimeOption<Biases<T>>,
    states: &mut ComptimeOption<StateArray<P, M>>,
    gradients: &mut ComptimeOption<Gradients<F, M>>,
    ends: &mut StateArray<O, M>,
    runs: &Runs,
    #[comptime] shape: BlockShape,
    #[define(F, S, T, O, P)] _types: [StorageType; 5],
) {
    let (size, team, depth) = (shape.size, shape.chunks, shape.depth);
    let (chain, unit) = (CUBE_POS, near(UNIT_POS as usize));
    if chain >= runs.chains {
        terminate!();
    }
    let origin = source.origin(chain);
    let unit_shape = comptime!(shape.unit(shape.rows));
    let adding = biases.is_some();

    // `BlockShape::scan_bytes` adds these up. A step's row is first its bias, then its state.
    let mut steps = SharedRows::<F>::new(comptime!(depth * (team + 2)), size);
    // The maps as a heap, `size + 1` rows each, and then the vector that each unit starts from.
    let starts = comptime!(2 * team * (size + 1));
    let mut maps = SharedRows::<F>::new(comptime!(starts + team), size);
    let mut row = Rows::<F>::new(0usize, comptime!(shape.unit(1)));
    if unit == 0 {
        row.load::<M>(heads, heads.first_row(chain, 0usize));
        maps.put(starts.runtime(), &row, 0usize, F::new(1.0), true);
    }

    for round in range_stepped(0usize, runs.steps, comptime!(team * depth)) {
        let first = round + unit * depth;
        let factors = Prefetch::<F>::read::<S, N>(
            source,
            runs,
            (chain, origin),
            first,
            runs.steps,
            unit_shape,
        );
        #[comptime]
        if let ComptimeOption::Some(biases) = biases {
            stage_biases::<F, S, T, N>(&mut steps, source, biases, runs, round, shape);
        }
        // Publishes the biases, and ends every read of the last round's states.
        sync_cube();

        // No map is needed of the last unit with steps to take, or of any after it.
        let members = min((runs.steps - round + comptime!(depth - 1)) / depth, team);
        if unit + 1 < members {
            own_map::<F>(&factors, &steps, &mut maps, adding, shape);
        }
        sweep::<F>(&mut maps, members, adding, shape);

        if unit < members {
            maps.take(starts + unit, &mut row);
            let mut bad = false;
            #[unroll]
            for ahead in 0..depth {
                if first + ahead < runs.steps {
                    let at = place(unit, ahead.runtime(), shape);
                    let mut kept = Rows::<F>::new(0usize, comptime!(shape.unit(1)));
                    kept.copy(&row);
                    let kept_taint = poison::<F>(bad);
                    bad = bad || factors.strays[ahead];
                    factors.multiply(&mut row, ahead);
                    if adding {
                        steps.add(at, &mut row);
                    }
                    if runs.moment == BEFORE_STEP {
                        steps.put(at, &kept, 0usize, kept_taint, false);
                    } else {
                        steps.put(at, &row, 0usize, poison::<F>(bad), false);
                    }
                }
            }
            if first + depth >= runs.steps {
                let top_row = ends.first_row(chain, 0usize);
                row.store::<O, M>(ends, top_row, bad, true);
            } else if unit + 1 == team {
                // The heap leaves row 0 free.
                maps.put(0usize, &row, 0usize, poison::<F>(bad), true);
            }
        }
        // Publishes the states and the next round's start.
        sync_cube();
        if unit == 0 {
            maps.vec4s[starts] = maps.vec4s[0];
            maps.exponents[starts] = maps.exponents[0];
        }
        #[comptime]
        if let ComptimeOption::Some(states) = states {
            write_states::<F, P, M>(&steps, states, runs, round, shape);
        }
        #[comptime]
        if let ComptimeOption::Some(gradients) = gradients {
            gradients.write::<S, N>(&steps, source, runs, round, shape);
            // Ends those reads, which are not of the rows that a unit is about to fill with biases.
            sync_cube();
        }
    }
}

/// Fills `steps` with a round's biases. A unit takes the rows that it takes in [`write_states`].
#[cube]
fn stage_biases<F: Float, S: Float, T: Float, N: Size>(
    steps: &mut SharedRows<F>,
    source: &Source<S, N>,
    biases: &Biases<T>,
    runs: &Runs,
    round: usize,
    #[comptime] shape: BlockShape,
) {
    let halve = biases.steps_per_factor - 1;
    let origin = biases.rows.place(CUBE_POS, 0usize);
    let mut rows = Array::<Vec4<F>>::new(shape.depth);
    #[unroll]
    for n in 0..shape.depth {
        let step = round + n * shape.chunks + UNIT_POS as usize;
        let mut wanted = (step & halve) == halve && step < biases.filled;
        if comptime!(source.layout.coded) {
            let code = source.codes[CUBE_POS * runs.steps + min(step, runs.steps - 1)];
            wanted = wanted && (biases.ragged == 0 || code != UNUSED);
        }
        let start = origin + along(step >> halve, biases.rows.step);
        rows[n] = read::<F, T>(&biases.rows, start, 0usize, wanted, shape.size);
    }
    #[unroll]
    for n in 0..shape.depth {
        let step = n * shape.chunks + near(UNIT_POS as usize);
        let mut row = Array::<Vec4<F>>::new(1usize);
        row[0] = rows[n];
        steps.put_normalised(
            place(step / shape.depth, step % shape.depth, shape),
            &row,
            exponents::zero(),
        );
    }
}

/// Writes a round's states, neighbouring units to neighbouring addresses.
#[cube]
fn write_states<F: Float, P: Float, M: Size>(
    steps: &SharedRows<F>,
    states: &mut StateArray<P, M>,
    runs: &Runs,
    round: usize,
    #[comptime] shape: BlockShape,
) {
    #[unroll]
    for n in 0..shape.depth {
        let step = n * shape.chunks + near(UNIT_POS as usize);
        let (slot, wanted) =
            runs.state_slot(round + step + min(runs.moment, 1), 0usize, runs.steps);
        if wanted && round + step < runs.steps {
            let at = place(step / shape.depth, step % shape.depth, shape);
            let (row, exponent) = (states.first_row(CUBE_POS, slot), steps.exponents[at]);
            states.note(row, exponent);
            let shift = states.noted_shift(exponent);
            states.put::<F>(row, 0usize, steps.vec4s[at], shift);
        }
    }
}

/// Multiplies out this unit's steps, as its leaf of the heap.
#[cube]
fn own_map<F: Float>(
    factors: &Prefetch<F>,
    steps: &SharedRows<F>,
    maps: &mut SharedRows<F>,
    #[comptime] adding: bool,
    #[comptime] shape: BlockShape,
) {
    let unit = near(UNIT_POS as usize);
    let leaf = (shape.chunks + unit) * comptime!(shape.size + 1);
    let mut product = Rows::<F>::new(0usize, comptime!(shape.unit(shape.size)));
    let mut offset = Rows::<F>::new(0usize, comptime!(shape.unit(1)));
    let mut bad = factors.strays[0];
    factors.start(&mut product);
    if adding {
        steps.take(place(unit, 0usize, shape), &mut offset);
    }
    #[unroll]
    for ahead in 1..shape.depth {
        bad = bad || factors.strays[ahead];
        factors.multiply(&mut product, ahead);
        if adding {
            factors.multiply(&mut offset, ahead);
            steps.add(place(unit, ahead.runtime(), shape), &mut offset);
        }
    }
    #[unroll]
    for i in 0..shape.size {
        maps.put(leaf + i, &product, i, poison::<F>(bad), true);
    }
    if adding {
        maps.put(leaf + shape.size, &offset, 0usize, F::new(1.0), true);
    }
}

/// Goes up the heap, joining pairs of maps, then down it with the vector, to the start of each of
/// the first `members` units. Either way, a task is to send one row through one map.
#[cube]
fn sweep<F: Float>(
    maps: &mut SharedRows<F>,
    members: usize,
    #[comptime] adding: bool,
    #[comptime] shape: BlockShape,
) {
    let (team, pitch) = (shape.chunks, comptime!(shape.size + 1));
    let rows = comptime!(shape.size + usize::from(adding));
    let (levels, starts) = (comptime!(team.ilog2() as usize), comptime!(2 * team * pitch));
    for stage in 1..comptime!(2 * levels) {
        // Publishes the last stage.
        sync_cube();
        let up = stage < levels;
        // The nodes that are made, or passed through, each cover `2^level` units. Only those that
        // end before the last member count.
        let level = select(up, stage, comptime!(2 * levels - 1) - stage);
        let nodes = (members - 1) >> level;
        let tasks = select(up, nodes * rows, nodes - nodes / 2);
        for task in range_stepped(near(UNIT_POS as usize), tasks, team) {
            let mut from = starts + (task << (level + 1));
            let mut through = ((team >> level) + 2 * task) * pitch;
            let mut to = from + (1usize << level);
            if up {
                let node = (team >> level) + task / rows;
                from = 2 * node * pitch + task % rows;
                through = (2 * node + 1) * pitch;
                to = node * pitch + task % rows;
            }
            maps.send(from, through, to, adding && (!up || task % rows == shape.size), adding);
        }
    }
    // Publishes the starts.
    sync_cube();
}
