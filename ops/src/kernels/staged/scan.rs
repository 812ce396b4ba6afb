//! The staged scan's kernel, a pipeline of three stages with one barrier a round.

use super::StagedShape;
use super::gradients::{ForwardStates, write_gradients};
use super::mover::{Fetched, write_states};
use super::tiles::{Records, Rows, Seat};
use super::walker::{settle, walk};
use crate::kernels::block::{Biases, GradientArrays};
use crate::kernels::common::prelude::*;
use crate::kernels::unit::UnitRows;

/// Carries each chain's vector from `carry_in` to `carry_out`, adding any `biases` and emitting any `states`. With
/// `gradients`, the vector is an adjoint, and they are written instead of its states. A chain has a `team` of movers.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn staged_scan<F: Float, S: Float, T: Float, O: Float, P: Float, N: Size, M: Size>(
    source: &Source<S, N>,
    carry_in: &StateArray<F, M>,
    biases: &Optional<Biases<T>>,
    states: &mut Optional<StateArray<P, M>>,
    gradients: &mut Optional<GradientArrays<F, Const<1>>>,
    carry_out: &mut StateArray<O, M>,
    runs: &RunLayout,
    team: usize,
    alarm: &mut Alarm,
    #[comptime] shape: StagedShape,
    #[define(F, S, T, O, P)] _types: [StorageType; 5],
) {
    if CUBE_POS * (shape.movers / team) >= runs.chains {
        terminate!();
    }
    let (adding, contracting) = (comptime!(biases.is_some()), comptime!(gradients.is_some()));
    let size!(K) = comptime!(shape.width(adding));
    let mut records = Records::<F, K>::new(adding, shape);
    let mut walked = Rows::<F>::new(comptime!(contracting || states.is_some()), shape);
    let mut forward = Rows::<F>::new(contracting, shape);

    let seat = Seat::new(runs.chains, team, shape);
    let moves = (UNIT_POS as usize) < shape.movers && !seat.is_spare;
    let walks = (UNIT_POS as usize) >= shape.movers && !seat.is_spare;
    let mut row = UnitRows::<F>::new(0usize, comptime!(shape.unit()));
    if walks {
        row.load::<M>(carry_in, carry_in.first_row(seat.chain, 0usize));
        settle::<F>(&mut row);
    }

    // A tile is read in the round of its number, walked in the next, and written in the one after that.
    let tiles = (runs.steps - 1) / seat.span() + 1;
    let mut lost = false;
    for round in 0..tiles + 2 {
        if moves {
            let mut fetched = Fetched::<F>::read::<S, T, N>(source, biases, runs, &seat, round);
            let earlier = ForwardStates::<F>::read(gradients, runs.steps, &seat, max(round, 1) - 1);
            if round >= 2 {
                #[comptime]
                if let Optional::Some(states) = states {
                    lost = write_states::<F, P, M>(&walked, states, runs, &seat, round - 2) || lost;
                }
                #[comptime]
                if let Optional::Some(gradients) = gradients {
                    let (steps, tile) = (runs.steps, round - 2);
                    write_gradients::<F, S, N>(
                        gradients, &forward, &walked, source, steps, &seat, tile,
                    );
                }
            }
            if round < tiles {
                fetched.put::<K>(&mut records, runs.steps, &seat, round);
            }
            if contracting {
                if round >= 1 && round <= tiles {
                    earlier.put(&mut forward, &seat, round - 1);
                }
            }
        } else if walks && round >= 1 && round <= tiles {
            let steps = min(runs.steps - (round - 1) * seat.span(), seat.span());
            walk::<F, K>(&mut row, &records, &mut walked, seat.slot(round - 1), steps);
        }
        // Hands each tile on to its next stage.
        sync_cube();
    }
    if walks {
        settle::<F>(&mut row);
        let base_row = carry_out.first_row(seat.chain, 0usize);
        row.store::<O, M>(carry_out, base_row, false, true);
        lost = row.is_lost::<O>();
    }
    alarm.lost(seat.chain, lost);
}
