//! Carries the state forwards.

use cubecl::prelude::*;

use super::transition::{Board, Transition, has_state};
use super::visits::Visits;
use crate::kernels::Quad;
use crate::kernels::logs::numbers::{log, never, plus_offset, to_offset, whole_part};
use crate::kernels::logs::step::are_unsafe;
use crate::kernels::scaling::poison;
use crate::kernels::slots::{SCALED, Slots};
use crate::kernels::source::Source;
use crate::kernels::walk::Runs;
use crate::kernels::wide::{self, Wide};
use crate::plan::TrellisShape;

/// This unit's entry of the state. A spare unit's is −∞.
#[derive(CubeType)]
struct Entry<F: Float> {
    value: F,
    offset: Wide,
    exists: bool,
    peaks: Board<F>,
}

#[cube]
impl<F: Float> Entry<F> {
    /// As [`Strip::settle`](crate::kernels::logs::strip::Strip::settle) does. The entry may not have
    /// settled since the transition, so the whole part leaves the larger of the two first.
    fn settle(&mut self, addend: F) {
        self.peaks.post(select(self.exists, self.value + addend, never::<F>()));
        sync_cube();
        let whole = whole_part::<F>(self.peaks.largest());
        let (own, theirs) = ((self.value - whole) + addend, self.value + (addend - whole));
        // naga refuses `abs` of an f64 constant, which the addend may be.
        let settled = select(self.value * self.value > addend * addend, own, theirs);
        self.value = select(self.exists, settled, never::<F>());
        self.offset = wide::add(self.offset, to_offset::<F>(whole));
    }

    fn store<O: Float>(&self, slots: &mut Slots<O, Const<1>>, row: usize) {
        let kept = wide::pick(slots.content == SCALED, wide::zero(), self.offset);
        let value = plus_offset::<F>(Quad::<F>::new(self.value), kept)[0];
        if self.exists {
            slots.write_one::<F>(row, UNIT_POS as usize, value);
        }
        if UNIT_POS == 0 {
            slots.note(row, self.offset);
        }
    }
}

/// Folds each chain as one run, with the arguments of [`log_fold`](crate::kernels::logs::fold).
/// `diagonal` is the step of each factor's two that takes its weights.
///
/// It writes the `states` after each factor, or `for_flow` those before each step, with no offsets.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn trellis_fold<F: Float, S: Float, O: Float, P: Float>(
    source: &Source<S, Const<1>>,
    heads: &Slots<F, Const<1>>,
    states: &mut ComptimeOption<Slots<P, Const<1>>>,
    ends: &mut Slots<O, Const<1>>,
    runs: &Runs,
    #[comptime] shape: TrellisShape,
    #[comptime] diagonal: usize,
    #[comptime] for_flow: bool,
    #[define(F, S, O, P)] _types: [StorageType; 4],
) {
    let (chain, unit) = (CUBE_POS, UNIT_POS as usize);
    if chain >= runs.chains {
        terminate!();
    }
    let mut visits = Visits::<F>::new::<S, Const<1>>(source, runs, chain, diagonal, false);
    let mut transition = Transition::<F>::new::<S, Const<1>>(source, chain, shape);
    let head = heads.first_row(chain, 0usize);
    let mut entry = Entry::<F> {
        value: F::new(0.0),
        offset: wide::zero(),
        exists: has_state(shape.size),
        peaks: Board::<F>::new(shape),
    };
    entry.value = heads.get_one::<F>(head, min(unit, shape.size - 1));
    entry.offset = wide::or_zero(heads.exponent(head));
    entry.settle(F::new(0.0));
    // Ends the reads of the peaks, for a chain that takes its weights first.
    sync_cube();

    // The barrier in each step ends the reads of what the other step posted.
    for number in 0..runs.steps / 2 {
        let visit = visits.take::<S, Const<1>>(source, runs);
        #[unroll]
        for half in 0..2usize {
            #[comptime]
            if let ComptimeOption::Some(states) = states {
                let row = states.first_row(chain, 2 * number + half);
                if for_flow {
                    if entry.exists {
                        states.write_one::<F>(row, unit, entry.value);
                    }
                }
            }
            if comptime!(half == diagonal) {
                entry.settle(visit.weight + (poison::<F>(visit.bad()) - F::new(1.0)));
            } else {
                transition.share(entry.value);
                sync_cube();
                let mut level = transition.level;
                let mut sum = transition.real_sum();
                let vacant = transition.barred && sum == F::new(0.0);
                if are_unsafe::<F>(Quad::<F>::new(sum))[0] && !vacant && visit.moves() {
                    let (peak, exact) = transition.exact_sum::<S, Const<1>>(source);
                    level = peak;
                    sum = exact;
                }
                let moved = level + log::<F>(Quad::<F>::new(sum))[0];
                entry.value = select(visit.moves() && entry.exists, moved, entry.value);
            }
        }
        #[comptime]
        if let ComptimeOption::Some(states) = states {
            if comptime!(!for_flow) {
                entry.store::<P>(states, states.first_row(chain, number));
            }
        }
    }
    if comptime!(diagonal == 0) {
        entry.settle(F::new(0.0));
    }
    entry.store::<O>(ends, ends.first_row(chain, 0usize));
}
