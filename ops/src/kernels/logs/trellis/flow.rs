//! Carries the gradient by the state backwards.

use cubecl::prelude::*;

use super::transition::{Board, Transition, line_quad, total};
use super::visits::Visits;
use crate::kernels::logs::flow::Adjoints;
use crate::kernels::logs::numbers::{exp, exp_share, is_nan, log, never};
use crate::kernels::logs::step::are_unsafe;
use crate::kernels::slots::{Slots, ZERO};
use crate::kernels::source::Source;
use crate::kernels::walk::Runs;
use crate::kernels::{Quad, scaling, wide};
use crate::plan::TrellisShape;

/// This unit's entry of a slot of real rows, as a true value. It is zero if there is none.
#[cube]
fn get<F: Float>(slots: &Slots<F, Const<1>>, chain: usize, slot: usize) -> F {
    let mut value = F::new(0.0);
    if slots.content != ZERO && (UNIT_POS as usize) < comptime!(slots.size) {
        let row = slots.first_row(chain, slot);
        let shift = wide::narrow(slots.exponent(row));
        value = scaling::shifted::<F>(slots.get_one::<F>(row, UNIT_POS as usize), shift, 2usize);
    }
    value
}

/// Writes such an entry, if the slots have a buffer.
#[cube]
fn put<F: Float>(slots: &mut Slots<F, Const<1>>, chain: usize, slot: usize, value: F) {
    let row = slots.first_row(chain, slot);
    if slots.content != ZERO && (UNIT_POS as usize) < comptime!(slots.size) {
        slots.write_one::<F>(row, UNIT_POS as usize, value);
    }
    if UNIT_POS == 0 {
        slots.note(row, wide::zero());
    }
}

/// What carries the gradient back through the transition.
#[derive(CubeType)]
struct Retreat<F: Float> {
    transition: Transition<F>,
    /// The exponentials of this unit's row, each less its column's level.
    row: Array<Quad<F>>,
    /// The gradient by each entry after the step over the sum of its terms, and that sum's level.
    rates: Board<F>,
    levels: Board<F>,
    /// One more than the last turn at which the real product was not safe.
    alarm: SharedMemory<Atomic<u32>>,
}

#[cube]
impl<F: Float> Retreat<F> {
    fn new<S: Float>(
        source: &Source<S, Const<1>>,
        chain: usize,
        #[comptime] shape: TrellisShape,
    ) -> Retreat<F> {
        let transition = Transition::<F>::new::<S, Const<1>>(source, chain, shape);
        let (mut levels, alarm) =
            (Board::<F>::new(shape), SharedMemory::<Atomic<u32>>::new(1usize));
        levels.post(transition.level);
        if UNIT_POS == 0 {
            alarm[0].store(0u32);
        }
        sync_cube();
        let mut row = Array::<Quad<F>>::new(comptime!(shape.quads()));
        #[unroll]
        for quad in 0..comptime!(shape.quads()) {
            let line = line_quad::<F, S, Const<1>>(source, &transition.factor, quad, false);
            row[quad] = exp::<F>(line - levels.quad(quad));
        }
        Retreat::<F> { transition, row, rates: Board::<F>::new(shape), levels, alarm }
    }

    /// From this unit's entry of the state `before` the step and the `flow` through the one after:
    /// the flow before it, the flow after it with zero at −∞, and that entry's level and sum.
    fn step<S: Float>(
        &mut self,
        source: &Source<S, Const<1>>,
        before: F,
        flow: F,
        turn: u32,
    ) -> (F, F, F, F) {
        let (zero, one) = (F::new(0.0), F::new(1.0));
        let weight = self.transition.share(before);
        // Publishes the state, and ends the last step's reads of the rates, levels and alarm.
        sync_cube();
        let real = self.transition.real_sum();
        let doubtful = are_unsafe::<F>(Quad::<F>::new(real))[0];
        let sum = select(doubtful, one, real);
        self.rates.post(flow / sum);
        // A sum that is too small does no harm where nothing flows.
        if (doubtful && flow != zero) || is_nan::<F>(real) {
            self.alarm[0].fetch_max(turn + 1);
        }
        // Publishes the rates and the alarm.
        sync_cube();

        let mut back = weight * self.rates.dot(&self.row);
        let mut kept = flow;
        let mut level = self.transition.level + log::<F>(Quad::<F>::new(sum))[0];
        let mut divisor = F::new(1.0);
        if self.alarm[0].load() == turn + 1 {
            let (peak, exact) = self.transition.exact_sum::<S, Const<1>>(source);
            kept = select(exact == zero, zero, flow);
            divisor = select(exact == zero, one, exact);
            level = peak;
            // Ends the reads of the rates.
            sync_cube();
            self.rates.post(kept / divisor);
            self.levels.post(peak);
            // Publishes both, and ends the reads of the state.
            sync_cube();
            let mut sums = Quad::<F>::new(zero);
            for quad in 0..comptime!(source.form.size.div_ceil(4)) {
                let line =
                    line_quad::<F, S, Const<1>>(source, &self.transition.factor, quad, false);
                let shares = exp_share::<F>(Quad::<F>::new(before) + line - self.levels.quad(quad));
                sums = fma(self.rates.quad(quad), shares, sums);
            }
            back = total::<F>(sums);
        }
        (back, kept, level, divisor)
    }
}

/// Takes each chain as one run, with the arguments of a [`log_flow`](crate::kernels::logs::flow) that
/// does not contract. `diagonal` is the step of each factor's two that takes its weights.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn trellis_flow<F: Float, S: Float>(
    source: &Source<S, Const<1>>,
    states: &Slots<F, Const<1>>,
    adjoints: &mut Adjoints<F, Const<1>>,
    terms: &mut Slots<F, Const<1>>,
    runs: &Runs,
    #[comptime] shape: TrellisShape,
    #[comptime] diagonal: usize,
    #[define(F, S)] _types: [StorageType; 2],
) {
    let (chain, count) = (CUBE_POS, runs.steps / 2);
    if chain >= runs.chains {
        terminate!();
    }
    let (exists, state) =
        ((UNIT_POS as usize) < shape.size, min(UNIT_POS as usize, shape.size - 1));
    let mut visits = Visits::<F>::new::<S, Const<1>>(source, runs, chain, diagonal, true);
    let mut retreat = Retreat::<F>::new::<S>(source, chain, shape);
    let mut flow = get::<F>(&adjoints.tails, chain, 0usize);
    // The state before each step of a factor is read a factor ahead.
    let (mut ahead, mut befores) = (Array::<F>::new(2usize), Array::<F>::new(2usize));
    #[unroll]
    for half in 0..2usize {
        ahead[half] = states.get_one::<F>(states.first_row(chain, runs.steps - 2 + half), state);
    }

    for turn in 0..count {
        let (number, visit) = (count - 1 - turn, visits.take::<S, Const<1>>(source, runs));
        #[unroll]
        for half in 0..2usize {
            befores[half] = select(exists, ahead[half], never::<F>());
            let row = states.first_row(chain, 2 * (max(number, 1usize) - 1) + half);
            ahead[half] = states.get_one::<F>(row, state);
        }
        #[unroll]
        for later in 0..2usize {
            let half = comptime!(1 - later);
            let (at, before) = (2 * number + half, befores[half]);
            if comptime!(half != diagonal) && visit.moves() {
                let (back, kept, level, divisor) =
                    retreat.step::<S>(source, before, flow, turn as u32);
                let rate = kept / select(terms.content != ZERO, divisor, F::new(1.0));
                put::<F>(&mut adjoints.steps, chain, at, rate);
                put::<F>(terms, chain, at, level);
                flow = select(exists, back, F::new(0.0));
            } else {
                let after = before + select(comptime!(half == diagonal), visit.weight, F::new(0.0));
                flow = select(after == never::<F>(), F::new(0.0), flow);
                put::<F>(&mut adjoints.steps, chain, at, flow);
            }
            flow += get::<F>(&adjoints.biases, chain, at);
        }
    }
    put::<F>(&mut adjoints.heads, chain, 0usize, flow);
}
