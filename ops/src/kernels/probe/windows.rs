//! Measures the rounding error of a row that goes through a window of a chain's steps.

use super::held::is_held;
use super::rows::Twins;
use crate::kernels::common::cancellation::BIT;
use crate::kernels::common::mark_array::tallies;
use crate::kernels::common::prelude::*;

/// The most bits that a window may lose, however long its chain. A row in f32 cannot show many more.
const MOST_LOSS: i32 = 21;
/// The most bits that are added to that for a chain whose joins cancel by chance, as its windows will.
const CHANCE: i32 = 3;
/// The size from which a row through random factors of even scales never swings.
const STEADY_SIZE: usize = 6;
/// The neighbouring windows that share a tally. Their chain is marked if at most one keeps within the
/// [`steady_loss()`], or at most two from the [`STEADY_SIZE`] on.
const GROUP: usize = 8;

/// What every window of a stretch may lose. Such errors add up, and a later step may multiply them by as much again.
/// In a model, 9% of the windows of Gaussian chains lost more at size 2, 3% at 16, and 0.2% at 40.
fn steady_loss(size: usize) -> i32 {
    match size {
        ..16 => 6 * BIT,
        16..32 => 5 * BIT,
        _ => 9 * BIT / 2,
    }
}

/// Evenly spaced windows in each chain.
#[derive(CubeLaunch, CubeType)]
pub struct Windows {
    /// The windows that are taken at once, which fill whole cubes. The others follow in turn.
    pub jobs: usize,
    /// The windows of a chain, and the steps from the start of one to the next.
    pub count: usize,
    pub stride: usize,
    /// The error is measured after `length` steps. Later steps may multiply it, so it is measured again
    /// after `reach`. If that is the fewer, the window is too long to measure, and is taken to have cancelled.
    pub length: usize,
    pub reach: usize,
    /// The bits that a window may lose, before the allowance for its chain's joins.
    pub limit: i32,
    /// The further steps in which a row that [is held](is_held) marks its chain.
    pub sequel: usize,
}

#[cube]
impl Windows {
    /// These windows if `mine`, else the `other` ones.
    pub fn or(&self, mine: bool, other: &Windows) -> Windows {
        Windows {
            jobs: select(mine, self.jobs, other.jobs),
            count: select(mine, self.count, other.count),
            stride: select(mine, self.stride, other.stride),
            length: select(mine, self.length, other.length),
            reach: select(mine, self.reach, other.reach),
            limit: select(mine, self.limit, other.limit),
            sequel: select(mine, self.sequel, other.sequel),
        }
    }

    /// Marks a chain if a mixture of its rows errs too much in the `task`th window, or if the `task`th row on
    /// the list does, where that is `listed`. Windows that are `tallied` also mark it if several in a row pass
    /// the [`steady_loss()`]. A chain's `head` is a window that begins with any of the `starts`, and whose error
    /// is not judged.
    #[allow(clippy::too_many_arguments)]
    pub fn measure<F: Float, S: Float, B: Float>(
        &self,
        twins: &mut Twins<F>,
        source: &Source<S, Const<1>>,
        runs: &RunLayout,
        alarm: &mut Alarm,
        starts: &StateArray<F, Const<1>>,
        biases: &Optional<BiasArray<B>>,
        task: usize,
        listed_tallied_head: (bool, bool, bool),
    ) {
        let (listed, tallied, head) = listed_tallied_head;
        let size = comptime!(source.layout.size);
        let mut chain = task / max(self.count, 1);
        let mut start = task % max(self.count, 1) * self.stride;
        let mut row = size.runtime();
        if listed {
            let (own_chain, own_start, own_row) = alarm.marks.listed(task);
            chain = own_chain;
            start = own_start;
            row = own_row;
        }
        if chain < runs.chains && start < runs.steps {
            let (origin, left) = (source.origin(chain), runs.steps - start);
            let (length, reach) = (min(self.length, left), min(self.reach, left));
            let mut found = true;
            if length <= reach {
                twins.begin(row);
                if head && starts.content == SCALED {
                    twins.load(starts, chain, comptime!(biases.is_some()));
                }
                let mut loss = 0i32;
                for nth in 0..reach {
                    let factor = source.locate(runs, chain, origin, start + nth);
                    twins.step::<S>(source, &factor, (start + nth) * (size + 1) + row, true);
                    if nth + 1 == length || nth + 1 == reach {
                        loss = max(loss, twins.loss());
                    }
                }
                // With no negative entry nothing cancels, and the twins outgrow the row only if it underflows.
                let signed = twins.is_signed();
                found = !head
                    && signed
                    && loss > self.limit_of(&alarm.marks, chain, listed, size) * BIT;
                if tallied && twins.leads() {
                    let is_lossy = signed && loss > comptime!(steady_loss(size));
                    let lossy = self.tally(alarm, chain, task % self.count, is_lossy, size);
                    found = found
                        || lossy >= comptime!(GROUP as i32 - 1 - i32::from(size >= STEADY_SIZE));
                }
                if head || signed {
                    let sequel = (chain, start + reach, self.sequel);
                    let held = is_held::<F, S, B>(twins, source, biases, runs, sequel, !head);
                    found = found || held;
                }
            }
            alarm.cancelled(chain, found);
        }
    }

    /// Counts a `window` in its [`GROUP`], if it is one of those that the chain has tallies for. The last of a
    /// group to arrive gets the count of its lossy ones, and the others get zero.
    fn tally(
        &self,
        alarm: &mut Alarm,
        chain: usize,
        window: usize,
        is_lossy: bool,
        #[comptime] size: usize,
    ) -> i32 {
        let stride = (self.count - 1) / comptime!(GROUP * tallies(size)) + 1;
        let (group, counted) = (window / stride / GROUP, (self.count - 1) / stride + 1);
        let members = min(counted - group * GROUP, GROUP) as u32;
        let is_counted = alarm.samples > 0 && window.is_multiple_of(stride);
        alarm.add_to_sample(chain, group, i32::cast_from(is_lossy), is_counted, members)
    }

    /// A join may multiply a window's error, so the limit falls by the loss of the chain's worst one. Where
    /// random chains are measured too, it falls only by what that join loses beyond chance.
    fn limit_of(
        &self,
        marks: &MarkArray,
        chain: usize,
        listed: bool,
        #[comptime] size: usize,
    ) -> i32 {
        let (worst, gaps) = marks.worst_loss(chain);
        // Two different losses may come of one ill-conditioned factor, and more are the sign of a random chain.
        let chance = clamp(worst - gaps - 3, 0i32, CHANCE);
        let is_steady = comptime!(size >= STEADY_SIZE) || chance == 0;
        let joins = select(listed && is_steady, worst, gaps);
        min(self.limit - joins, MOST_LOSS) + select(listed, 0i32, chance)
    }
}
