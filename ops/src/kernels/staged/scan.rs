//! The staged scan's kernel, a pipeline of three stages with one barrier a round.

use super::StagedShape;
use super::gradients::{GradientArrays, write_gradients};
use super::mover::{Fetched, write_states};
use super::seat::Seat;
use super::tiles::{Records, Rows};
use super::walker::{settle, walk};
use crate::kernels::block::Biases;
use crate::kernels::common::prelude::*;
use crate::kernels::unit::UnitRows;

/// Carries each chain's vector from `carry_in` to `carry_out`, adding any `biases`. A chain has a `team` of movers.
///
/// Any `states` are those of each step, or if they are `checkpoints`, those before each tile. With `gradients`, the
/// vector is an adjoint. Their checkpoints are those of a forward pass that added any `twin_biases`.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn staged_scan<F: Float, S: Float, T: Float, B: Float, O: Float, P: Float, N: Size, M: Size>(
    source: &Source<S, N>,
    carry_in: &StateArray<F, M>,
    biases: &Optional<Biases<T>>,
    twin_biases: &Optional<Biases<B>>,
    states: &mut Optional<StateArray<P, M>>,
    gradients: &mut Optional<GradientArrays<F>>,
    carry_out: &mut StateArray<O, M>,
    runs: &RunLayout,
    team: usize,
    alarm: &mut Alarm,
    #[comptime] shape: StagedShape,
    #[comptime] checkpoints: bool,
    #[define(F, S, T, B, O, P)] _types: [StorageType; 6],
) {
    if CUBE_POS * (shape.movers / team) >= runs.chains {
        terminate!();
    }
    let (adding, twins) =
        (comptime!(biases.is_some() || twin_biases.is_some()), comptime!(gradients.is_some()));
    let (emits, tiles) =
        (comptime!(states.is_some() && !checkpoints), comptime!(2usize << usize::from(twins)));
    let size!(K) = comptime!(shape.width(adding));
    let mut records = Records::<F, K>::new(tiles, adding, shape);
    let mut walked = Rows::<F>::new(comptime!(if twins || emits { tiles } else { 0 }), shape);

    let seat = Seat::new(runs, team, twins, shape);
    let moves = (UNIT_POS as usize) < shape.movers && !seat.is_spare;
    let walks = (UNIT_POS as usize) >= shape.movers && !seat.is_spare;
    let mut row = UnitRows::<F>::new(0usize, comptime!(shape.unit()));
    if walks {
        row.load::<M>(carry_in, carry_in.first_row(seat.chain, 0usize));
        settle::<F>(&mut row);
    }

    // A tile is read in the round of its number, walked in the next, and written in the one after that.
    let mut lost = false;
    for round in 0..seat.tiles + 2 {
        if moves {
            let mut fetched = Fetched::<F>::read::<S, T, B, N>(
                source,
                biases,
                twin_biases,
                runs,
                &seat,
                round,
                adding,
            );
            if round >= 2 {
                #[comptime]
                if let Optional::Some(states) = states {
                    if emits {
                        lost = write_states::<F, P, M>(&walked, states, runs, &seat, round - 2)
                            || lost;
                    }
                }
                #[comptime]
                if let Optional::Some(gradients) = gradients {
                    write_gradients::<F, S, N>(
                        gradients,
                        &walked,
                        source,
                        runs.steps,
                        &seat,
                        round - 2,
                    );
                }
            }
            if round < seat.tiles {
                fetched.put::<K>(&mut records, runs.steps, &seat, round, twins);
            }
        } else if walks && round >= 1 && round <= seat.tiles {
            let tile = round - 1;
            #[comptime]
            if let Optional::Some(states) = states {
                if checkpoints {
                    settle::<F>(&mut row);
                    let base_row = states.first_row(seat.chain, tile);
                    row.store::<P, M>(states, base_row, false, false);
                }
            }
            #[comptime]
            if let Optional::Some(gradients) = gradients {
                if seat.is_twin {
                    let base_row = gradients.checkpoints.first_row(seat.chain, seat.tiles - round);
                    row.drift[0] = 0i32;
                    row.load::<Const<1>>(&gradients.checkpoints, base_row);
                }
            }
            let first = select(seat.is_twin, seat.twin_slot(tile), seat.slot(tile));
            let steps = min(runs.steps - seat.step(tile, 0usize), seat.span());
            walk::<F, K>(&mut row, &records, &mut walked, first, steps);
        }
        // Hands each tile on to its next stage.
        sync_cube();
    }
    // The pass that left the checkpoints has marked what a twin loses.
    if walks && !seat.is_twin {
        settle::<F>(&mut row);
        let base_row = carry_out.first_row(seat.chain, 0usize);
        row.store::<O, M>(carry_out, base_row, false, true);
        lost = row.is_lost::<O>();
    }
    alarm.lost(seat.chain, lost);
}
