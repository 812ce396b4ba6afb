//! Carries the gradient by the state backwards.

use cubecl::prelude::*;

use super::transition::{Board, Transition, has_state, line_quad, total};
use super::visits::Visits;
use crate::kernels::logs::numbers::{exp, exp_share, is_nan, log, never};
use crate::kernels::logs::step::are_unsafe;
use crate::kernels::slots::Slots;
use crate::kernels::source::Source;
use crate::kernels::walk::Runs;
use crate::kernels::{Quad, scaling, wide};
use crate::plan::TrellisShape;

/// A level of 2^this or more, such as a mask's, rounds away too much of a sum's logarithm for the
/// shares that are worked out from the two to add up to 1.
const COARSE: i32 = 8;

/// This unit's entry of a slot of real rows, as a true value. A spare unit's is zero.
#[cube]
fn get<F: Float>(slots: &Slots<F, Const<1>>, chain: usize, slot: usize) -> F {
    let (row, size) = (slots.first_row(chain, slot), comptime!(slots.size));
    let value = slots.get_one::<F>(row, min(UNIT_POS as usize, size - 1));
    let scaled = scaling::shifted::<F>(value, wide::narrow(slots.exponents[row]), 2usize);
    select(has_state(size), scaled, F::new(0.0))
}

/// Writes such an entry.
#[cube]
fn put<F: Float>(slots: &mut Slots<F, Const<1>>, chain: usize, slot: usize, value: F) {
    let row = slots.first_row(chain, slot);
    if has_state(comptime!(slots.size)) {
        slots.write_one::<F>(row, UNIT_POS as usize, value);
    }
    if UNIT_POS == 0 {
        slots.exponents[row] = wide::zero();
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
}

#[cube]
impl<F: Float> Retreat<F> {
    fn new<S: Float>(
        source: &Source<S, Const<1>>,
        chain: usize,
        #[comptime] shape: TrellisShape,
    ) -> Retreat<F> {
        let transition = Transition::<F>::new::<S, Const<1>>(source, chain, shape);
        let mut levels = Board::<F>::new(shape);
        levels.post(transition.level);
        sync_cube();
        let mut row = Array::<Quad<F>>::new(comptime!(shape.quads()));
        #[unroll]
        for quad in 0..comptime!(shape.quads()) {
            let line = line_quad::<F, S, Const<1>>(source, &transition.factor, quad, false);
            row[quad] = exp::<F>(line - levels.quad(quad));
        }
        Retreat::<F> { transition, row, rates: Board::<F>::new(shape), levels }
    }

    /// From this unit's entry of the state `before` the step and the `flow` through the one after:
    /// the flow before it, the flow after it with zero at −∞, and that entry's rate and level.
    fn step<S: Float>(&mut self, source: &Source<S, Const<1>>, before: F, flow: F) -> (F, F, F, F) {
        let (zero, one) = (F::new(0.0), F::new(1.0));
        let weight = self.transition.share(before);
        // Publishes the state, and ends the last step's reads of the rates and levels.
        sync_cube();
        let real = self.transition.real_sum();
        let coarse = scaling::magnitude::<F>(self.transition.level) >= COARSE;
        let doubtful = coarse || are_unsafe::<F>(Quad::<F>::new(real))[0];
        let sum = select(doubtful, one, real);
        // A doubtful sum does no harm where nothing flows. Otherwise its rate is NaN, which
        // sends every unit the exact way.
        let harmful = (doubtful && flow != zero) || is_nan::<F>(real);
        self.rates.post(flow / sum * scaling::poison::<F>(harmful));
        // Publishes the rates.
        sync_cube();

        let mut back = weight * self.rates.dot(&self.row);
        let mut kept = flow;
        let mut level = self.transition.level + log::<F>(Quad::<F>::new(sum))[0];
        let mut rate = flow;
        if is_nan::<F>(self.rates.sum()) {
            let (peak, exact) = self.transition.exact_sum::<S, Const<1>>(source);
            kept = select(exact == zero, zero, flow);
            rate = kept / select(exact == zero, one, exact);
            level = peak;
            // Ends the reads of the rates.
            sync_cube();
            self.rates.post(rate);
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
        (back, kept, rate, level)
    }
}

/// Takes each chain as one run, as a [`log_flow`](crate::kernels::logs::flow) that does not contract.
/// All the slots are scaled. `diagonal` is the step of each factor's two that takes its weights.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn trellis_flow<F: Float, S: Float>(
    source: &Source<S, Const<1>>,
    states: &Slots<F, Const<1>>,
    tails: &Slots<F, Const<1>>,
    biases: &ComptimeOption<Slots<F, Const<1>>>,
    steps: &mut Slots<F, Const<1>>,
    heads: &mut Slots<F, Const<1>>,
    levels: &mut ComptimeOption<Slots<F, Const<1>>>,
    runs: &Runs,
    #[comptime] shape: TrellisShape,
    #[comptime] diagonal: usize,
    #[define(F, S)] _types: [StorageType; 2],
) {
    let (chain, count) = (CUBE_POS, runs.steps / 2);
    if chain >= runs.chains {
        terminate!();
    }
    let (exists, state) = (has_state(shape.size), min(UNIT_POS as usize, shape.size - 1));
    let mut visits = Visits::<F>::new::<S, Const<1>>(source, runs, chain, diagonal, true);
    let mut retreat = Retreat::<F>::new::<S>(source, chain, shape);
    let mut flow = get::<F>(tails, chain, 0usize);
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
            let mut bias = F::new(0.0);
            #[comptime]
            if let ComptimeOption::Some(biases) = biases {
                bias = get::<F>(biases, chain, at);
            }
            if comptime!(half == diagonal) {
                flow = select(before + visit.weight == never::<F>(), F::new(0.0), flow);
                put::<F>(steps, chain, at, flow);
            } else if visit.moves() {
                let (back, kept, rate, level) = retreat.step::<S>(source, before, flow);
                #[comptime]
                if let ComptimeOption::Some(levels) = levels {
                    put::<F>(steps, chain, at, rate);
                    if exists {
                        levels.write_one::<F>(levels.first_row(chain, at), state, level);
                    }
                } else {
                    put::<F>(steps, chain, at, kept);
                }
                flow = select(exists, back, F::new(0.0));
            } else {
                flow = select(before == never::<F>(), F::new(0.0), flow);
                put::<F>(steps, chain, at, flow);
            }
            flow += bias;
        }
    }
    put::<F>(heads, chain, 0usize, flow);
}
