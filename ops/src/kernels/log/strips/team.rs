//! Which strip of which chain a unit has, and the sums that a team makes of it.

use super::StripShape;
use super::config::WIDTH;
use crate::kernels::common::board::Board;
use crate::kernels::common::prelude::*;
use crate::kernels::log::factor_vec4;
use crate::kernels::log::numbers::{are_nan, exp_weight, finite_or_zero, lane_of, neg_inf};
use crate::kernels::log::panel::{GUESSES, guess, pivot_of};

/// A launch's tasks, which are numbered by round, then by chains, and then by strip.
#[derive(CubeLaunch, CubeType)]
pub struct Tasks {
    pub first: usize,
    pub end: usize,
    /// The step of the pass's first transition.
    pub lowest_step: usize,
}

/// A spare team repeats the last chain, and a spare unit the last vec4, but neither writes to device memory.
#[derive(CubeType)]
pub struct Team {
    /// The rounds that come before this one.
    pub round: usize,
    pub chain: usize,
    pub is_real: bool,
    /// The team's number in its cube, and the unit's in its team.
    pub number: usize,
    pub unit: usize,
    pub strip: usize,
    pub slice: usize,
    /// The unit's vec4 of a row, and whether it is the one that finishes it.
    pub vec4: usize,
    pub finishes: bool,
    #[cube(comptime)]
    pub shape: StripShape,
}

#[cube]
impl Team {
    pub fn new(task: usize, chains: usize, #[comptime] shape: StripShape) -> Team {
        let (strips, units) = (comptime!(shape.strips()), comptime!(shape.team_units()));
        let (number, unit) = (near(UNIT_POS as usize) / units, near(UNIT_POS as usize) % units);
        let groups = (chains + comptime!(shape.teams - 1)) / shape.teams;
        let (wanted, strip) = (task / strips % groups * shape.teams + number, task % strips);
        let (vec4, last) = (strip * WIDTH + unit % WIDTH, comptime!(shape.vec4s() - 1));
        Team {
            round: task / strips / groups,
            chain: min(wanted, chains - 1),
            is_real: wanted < chains,
            number,
            unit,
            strip,
            slice: unit / WIDTH,
            vec4: min(vec4, last),
            finishes: wanted < chains && unit < WIDTH && vec4 <= last,
            shape,
        }
    }

    /// Waits for a `slot`'s exponent, unless the round is the first, and gives that or else the `first`. Each look at the board is
    /// an atomic operation, so one unit waits for its whole team. All units take part.
    pub fn wait(&self, board: &Board, slot: usize, first: Exponent) -> Exponent {
        let mut found = SharedMemory::<Exponent>::new(comptime!(self.shape.teams));
        if self.unit == 0 {
            found[self.number] = first;
            if self.round > 0 {
                found[self.number] = board.exponent(slot);
            }
        }
        // Holds the others back, and publishes the exponent.
        sync_cube();
        found[self.number]
    }

    /// Where a vec4 of this team's row is, in shared memory that has a row for each.
    pub fn at(&self, vec4: usize) -> usize {
        near(self.number * comptime!(self.shape.vec4s()) + vec4)
    }

    /// The vec4 of a row that this unit takes in a `turn`. Past the row's end it repeats the last.
    pub fn taken(&self, #[comptime] turn: usize) -> usize {
        let shape = comptime!(self.shape);
        min(self.unit + comptime!(turn * shape.team_units()), comptime!(shape.vec4s() - 1))
    }

    /// Whether that vec4 is within the row.
    pub fn takes(&self, #[comptime] turn: usize) -> bool {
        self.unit + comptime!(turn * self.shape.team_units()) < comptime!(self.shape.vec4s())
    }

    /// This slice's part of the team's row times the [`exponentials`](crate::kernels::log::exponentials), or their transpose.
    pub fn real_part<F: Float>(
        &self,
        rows: &SharedMemory<Vec4<F>>,
        exponentials: &Vec4s<F>,
        #[comptime] transposed: bool,
    ) -> Vec4<F> {
        let (slices, vec4s) = (comptime!(self.shape.slices), comptime!(self.shape.vec4s()));
        let first = comptime!(usize::from(transposed) * 4 * vec4s * vec4s) + self.vec4;
        let zero = Vec4::<F>::new(F::new(0.0));
        let mut sum = Vec4::<F>::new(F::new(0.0));
        #[unroll]
        for turn in 0..comptime!(vec4s.div_ceil(slices)) {
            // No read is behind a branch, so they wait for memory together.
            let wanted = turn * slices + self.slice;
            let band = min(wanted, vec4s - 1);
            let left = select(wanted < vec4s, rows[self.at(band)], zero);
            #[unroll]
            for k in 0..4usize {
                let line = exponentials[first + (4 * band + k) * vec4s];
                let more = fma(Vec4::<F>::new(left[k]), line, sum);
                // A column that was summed exactly has no ratio here, and its exponentials may be NaN.
                sum = if transposed { select(left[k] == F::new(0.0), sum, more) } else { more };
            }
        }
        sum
    }

    /// This slice's part of the team's row times the transition in max-plus, or NaN if any term is.
    pub fn largest_part<F: Float, S: Float, N: Size>(
        &self,
        logs: &SharedMemory<Vec4<F>>,
        source: &Source<S, N>,
    ) -> Vec4<F> {
        let (slices, vec4s) = (comptime!(self.shape.slices), comptime!(self.shape.vec4s()));
        let mut sum = Vec4::<F>::new(F::new(0.0));
        let mut best = Vec4::<F>::new(neg_inf::<F>());
        #[unroll]
        for turn in 0..comptime!(vec4s.div_ceil(slices)) {
            // A band that is taken twice does not change the maximum.
            let band = min(turn * slices + self.slice, vec4s - 1);
            let left = logs[self.at(band)];
            #[unroll]
            for k in 0..4usize {
                let term = Vec4::<F>::new(left[k]) + self.line::<F, S, N>(source, 4 * band + k);
                sum += term;
                best = max(best, term);
            }
        }
        select_many(are_nan::<F>(sum), sum, best)
    }

    /// Puts together every slice's `parts` of this unit's vec4, which are by unit. Only a unit that finishes may ask.
    pub fn whole<F: Float>(&self, parts: &SharedMemory<Vec4<F>>) -> Vec4<F> {
        let first = near(UNIT_POS as usize);
        let mut whole = parts[first];
        #[unroll]
        for slice in 1..comptime!(self.shape.slices) {
            let part = parts[first + slice * WIDTH];
            if comptime!(self.shape.semiring == Semiring::Log) {
                whole += part;
            } else {
                whole = select_many(are_nan::<F>(part).or(part.greater_than(whole)), part, whole);
            }
        }
        whole
    }

    /// Each entry's largest term, or zero if that is not finite, and the sum of `exp(term − largest)`.
    pub fn sum_exactly<F: Float, S: Float, N: Size>(
        &self,
        logs: &SharedMemory<Vec4<F>>,
        source: &Source<S, N>,
    ) -> (Vec4<F>, Vec4<F>) {
        let size = comptime!(self.shape.size);
        let mut peaks = Vec4::<F>::new(neg_inf::<F>());
        let mut sums = Vec4::<F>::new(F::new(0.0));
        for k in 0..size {
            let entry = Vec4::<F>::new(lane_of::<F>(logs[self.at(k / 4)], k));
            peaks = max(peaks, entry + self.line::<F, S, N>(source, k));
        }
        let pivots = finite_or_zero::<F>(peaks);
        for k in 0..size {
            let entry = Vec4::<F>::new(lane_of::<F>(logs[self.at(k / 4)], k));
            sums += exp_weight::<F>(entry + self.line::<F, S, N>(source, k) - pivots);
        }
        (pivots, sums)
    }

    /// This unit's vec4 of a `row` of the transition, with −∞ outside it.
    pub fn line<F: Float, S: Float, N: Size>(&self, source: &Source<S, N>, row: usize) -> Vec4<F> {
        factor_vec4::<F, S, N>(source, &transition::<S, N>(source), row, self.vec4)
    }
}

/// The transition that every chain shares.
#[cube]
pub fn transition<S: Float, N: Size>(source: &Source<S, N>) -> Factor {
    Factor { base: source.origin(0usize), code: 0u32 }
}

/// What its exponentials were taken less.
#[cube]
pub fn pivot<F: Float, S: Float, N: Size>(source: &Source<S, N>) -> Vec4<F> {
    let mut guesses = Array::<F>::new(GUESSES);
    guess::<F, S, N>(source, &transition::<S, N>(source), &mut guesses);
    Vec4::<F>::new(pivot_of::<F>(&guesses))
}

/// The factor of a chain's `step`, or the identity if the pass has no such step. One before the first has wrapped round.
#[cube]
pub fn factor_at<S: Float, N: Size>(
    source: &Source<S, N>,
    runs: &RunLayout,
    chain: usize,
    step: usize,
) -> Factor {
    let found = source.locate(runs, chain, source.origin(chain), min(step, runs.steps - 1));
    Factor { base: found.base, code: select(step < runs.steps, found.code, UNUSED) }
}
