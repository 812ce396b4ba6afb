//! The kernel of the fold on tensor cores. It is a software pipeline over the stages of a run, each
//! of which is one K-tile of one sweep of one factor.

use half::f16;

use super::MmaShape;
use super::fragments::Fragments;
use super::measure::{FactorScales, UNSUITED};
use super::ring::{Octet, Ring};
use super::split::NORM_EXP;
use super::staging::Staging;
use crate::kernels::common::prelude::*;

/// Writes each run's product to its slot of `carry_out`, and for each plane a flag that asks for
/// the run to be done again. Neighbouring cubes share a run, one panel each. With a `split` table,
/// the codes name factors that are split already.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn mma_fold<S: Float, O: Float, N: Size, M: Size>(
    source: &Source<S, N>,
    scales: &FactorScales,
    split: &Optional<Array<Octet>>,
    scratch: &mut Vec4s<f32>,
    carry_out: &mut StateArray<O, M>,
    flags: &mut Array<u32>,
    runs: &RunLayout,
    alarm: &mut Alarm,
    #[comptime] shape: MmaShape,
    #[define(S, O)] _types: [StorageType; 2],
) {
    let (panels, k_tiles) = (comptime!(shape.panels()), comptime!(shape.k_tiles()));
    let stages = comptime!(shape.stages());
    let (turns, bands) = (comptime!(shape.turns()), comptime!(shape.size.div_ceil(16)));
    let job = CUBE_POS / panels;
    if job >= runs.chains * runs.count {
        terminate!();
    }
    let (chain, run) = (job / runs.count, job % runs.count);
    let origin = source.origin(chain);
    let start = run * runs.length;
    let last = min(start + runs.length, runs.steps) - 1;
    let steps = chain * runs.steps;

    // The factors of a step and of the next three, and the scales of the first two.
    let mut current = source.locate(runs, chain, origin, start);
    let mut next = source.locate(runs, chain, origin, min(start + 1, last));
    let mut second = source.locate(runs, chain, origin, min(start + 2, last));
    let mut third = source.locate(runs, chain, origin, min(start + 3, last));
    let mut this_scale = scales.of(&current, steps + start);
    let mut next_scale = scales.of(&next, steps + min(start + 1, last));

    let (is_split, watching) = (comptime!(split.is_some()), comptime!(source.layout.swings()));
    let mut ring = Ring::new(chain, (start + 1, last), shape, is_split);
    #[comptime]
    if let Optional::Some(split) = split {
        ring.begin::<S, N>(split, source, runs);
    }

    let mut rows = Fragments::new(CUBE_POS % panels * comptime!(16 * shape.planes), shape);
    rows.load::<S, N>(source, &current, power::<f32>(this_scale[0]), scratch);
    // The first factor is not split at its own scale, so its rows may be far smaller than that.
    // What its smallest entries lose shows in the next step's result, if the run has one.
    let mut lossy = this_scale[1] & 1;
    let watched = watching && source.is_stored(&current);
    rows.end_step(this_scale[1] >> 1, (1 - lossy) as u32, watched, comptime!(-NORM_EXP));
    rows.begin(scratch);
    rows.flagged = rows.flagged || this_scale[0] == UNSUITED || (lossy != 0 && start == last);

    // With no ring, a K-tile is read two stages before it is multiplied, and split into shared memory one before.
    // The compiler moves a read up to its use, unless a barrier lies between them.
    let stage_len = comptime!(shape.stage_vec4s());
    let mut stage = SharedMemory::<Vec4<f16>>::new_aligned(
        comptime!(if is_split { 1 } else { 2 * stage_len }),
        16usize,
    );
    let mut stage_at = 0usize;
    let mut k_tile = Staging::<S>::new(shape, comptime!(source.layout));
    if comptime!(!is_split) {
        k_tile.read::<N>(source, &next, 0usize);
        k_tile.write(&mut stage, 0usize, power::<f32>(next_scale[0]));
        let factor = next.or(comptime!(stages > 1).runtime(), &second);
        k_tile.read::<N>(source, &factor, comptime!(1 % stages).runtime());
    }
    // Planes that share a tensor core take turns: one splits while the other multiplies.
    let splits_first = UNIT_POS >= 128;

    let mut large = Vec4s::<f32>::new(shape.tiles);
    let mut small = Vec4s::<f32>::new(shape.tiles);
    for step in start + 1..last + 1 {
        if comptime!(!is_split) {
            current.set(&next);
            next.set(&second);
            second.set(&third);
            third.set(&source.locate(runs, chain, origin, min(step + 3, last)));
            this_scale = next_scale;
            next_scale = scales.of(&next, steps + min(step + 1, last));
        }

        #[unroll(shape.sweeps == 1)]
        for sweep in 0..shape.sweeps {
            #[unroll]
            for tile in 0..shape.tiles {
                large[tile] = Vec4::<f32>::new(0.0f32);
                small[tile] = Vec4::<f32>::new(0.0f32);
            }
            #[unroll(k_tiles == turns)]
            for round in 0..comptime!(k_tiles / turns) {
                #[unroll]
                for turn in 0..turns {
                    let index = round * turns + turn;
                    #[comptime]
                    if let Optional::Some(split) = split {
                        stage_at = ring.take::<S, N>(split, source, runs);
                        if comptime!(turn == 0) {
                            if round == 0 {
                                this_scale = ring.scale(stage_at);
                            }
                        }
                    } else {
                        // Publishes this stage, and ends every read of the other.
                        sync_cube();
                    }
                    let now = sweep * k_tiles + index;
                    let scale =
                        power::<f32>(select(now + 1 < stages, this_scale[0], next_scale[0]));
                    let within = now + 2 < stages;
                    let later = next.or(now + 2 < 2 * stages, &second);
                    let factor = current.or(within, &later);
                    if comptime!(!is_split) {
                        if splits_first {
                            k_tile.write(&mut stage, stage_len - stage_at, scale);
                            k_tile.read::<N>(source, &factor, (now + 2) % stages);
                        }
                    }
                    #[unroll]
                    for part in 0..shape.depth {
                        let band = index * shape.depth + part;
                        if comptime!((k_tiles - turns + turn) * shape.depth + part < bands)
                            || band < bands
                        {
                            let at = stage_at + comptime!(part * 16 * shape.pitch());
                            let left = rows.band(band, comptime!(turn * shape.depth + part));
                            if is_split {
                                rows.multiply::<Const<8>>(
                                    &left,
                                    &ring.slots,
                                    (band, at),
                                    &mut large,
                                    &mut small,
                                );
                            } else {
                                rows.multiply::<Const<4>>(
                                    &left,
                                    &stage,
                                    (band, at),
                                    &mut large,
                                    &mut small,
                                );
                            }
                        }
                    }
                    rows.advance(turn, (index + 2) % k_tiles, now + 2 >= stages, scratch);
                    if comptime!(!is_split) {
                        if !splits_first {
                            k_tile.write(&mut stage, stage_len - stage_at, scale);
                            k_tile.read::<N>(source, &factor, (now + 2) % stages);
                        }
                        stage_at = stage_len - stage_at;
                    }
                }
            }
            lossy |= this_scale[1] & 1;
            #[unroll]
            for tile in 0..shape.tiles {
                let sums = (large[tile], small[tile]);
                let overhangs = comptime!(shape.overhangs(tile));
                rows.put(sweep * shape.tiles + tile, sums, (1 - lossy) as u32, overhangs, scratch);
            }
        }
        let watched = watching && source.is_stored(&current);
        rows.end_step(this_scale[1] >> 1, 1u32, watched, comptime!(2 * NORM_EXP));
        rows.flagged = rows.flagged || this_scale[0] == UNSUITED;
        lossy = 0i32;
    }

    if watching {
        rows.report_swings(alarm);
    }
    let base_row = carry_out.first_row(chain, run);
    rows.store::<O, M>(carry_out, base_row, scratch);
    let any = plane_any(rows.flagged || ring.bad);
    if UNIT_POS_PLANE == 0 {
        flags[CUBE_POS * shape.planes + UNIT_POS as usize / 32] = u32::cast_from(any);
    }
}
