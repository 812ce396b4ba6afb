//! The constants of the routes for chains that [forget](crate::algo::forget).

use crate::spec::Limits;

/// The most roundings that a join's gap may be worth, however long the lead.
const MOST_ROUNDINGS: usize = 256;
/// The launches that take as long as a round's joins, with their wait for the device.
pub const JOIN_LAUNCHES: u128 = 8;

/// The gap that a join may have, in roundings. Two rows that have forgotten their starts still differ
/// by a random walk of roundings: those of the steps that they remember, and those of one sum's terms.
pub fn allowed_gap(lead: usize, size: usize) -> u32 {
    (16 * (lead + size)).isqrt().min(MOST_ROUNDINGS) as u32
}

/// Costs are in the multiply-adds of a large matrix product that would take as long.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ForgetParams {
    /// What a launch costs however little it does, for each multiprocessor: ten microseconds of an H100.
    pub launch_cost: u64,
    /// A call is short if its other route costs less than this many launches. It then makes no guess,
    /// because it would have to wait for the device.
    pub short_launches: u64,
    /// The route is allowed only if it may be this many times quicker than the other.
    pub least_gain: u64,
    /// A pilot costs at most one part in this many of the other route.
    pub pilot_share: u64,
    /// With no pilot, the runs cost at most one part in this many of it.
    pub blind_share: u64,
    /// Repairs cost at most one part in this many of it.
    pub repair_share: u64,
    /// The most lanes that take a step at once. With 0 no call makes a guess.
    pub most_lanes: usize,
}

impl Default for ForgetParams {
    fn default() -> Self {
        Self {
            launch_cost: 1 << 21,
            short_launches: 1 << 10,
            least_gain: 2,
            pilot_share: 50,
            blind_share: 6,
            repair_share: 4,
            most_lanes: 1 << 17,
        }
    }
}

impl ForgetParams {
    /// What a launch costs on a device.
    pub(crate) fn launch(&self, limits: &Limits) -> u128 {
        u128::from(self.launch_cost) * limits.processors() as u128
    }
}

/// Runs that a test or a benchmark asks for, whatever they cost. There is then no pilot.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ForcedRuns {
    /// The steps that a guess takes before its run. In a scan that is always a run's length.
    pub lead: usize,
    /// The steps in a run.
    pub length: usize,
    /// The most steps that repairs take, one after another.
    pub patience: usize,
    /// Without this every join passes, which shows that a test depends on the check.
    pub checked: bool,
}

impl ForcedRuns {
    /// The runs in a chain of so many `steps`.
    pub(crate) fn runs(&self, steps: usize) -> usize {
        steps.saturating_sub(self.lead).div_ceil(self.length).max(1)
    }
}
