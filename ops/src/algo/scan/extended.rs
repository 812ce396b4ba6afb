//! The scan that repairs marked chains, with an exponent for each entry and a check at every join.
//!
//! A short segment, and any of logarithms, is the plain loop. A long real one is cut into about √n runs,
//! whose products are found at once. The true state then walks through those in order. Where an entry's
//! terms cancel too far in that jump, the walk takes the run's steps instead, so at worst it too is the
//! plain loop. If states are wanted, a last pass folds every run from its true start.

use cubecl::prelude::*;

use crate::algo::common::{Context, Launch};
use crate::device::{States, ZERO};
use crate::kernels::common::{BiasRows, Carry, Input, Pass};
use crate::kernels::extended::{self, ExtendedShape, Jumps};
use crate::spec::Error;

/// The runs' products may take this many waves of cubes. More would only lengthen the launch that a
/// call makes for nothing when no chain is marked.
const WAVES: usize = 4;

/// How a repair cuts a segment.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ExtendedScan {
    pub shape: ExtendedShape,
    /// The most runs of each chain, which is 1 where runs would not pay.
    runs: usize,
    /// The most steps that are not cut.
    loop_steps: usize,
}

impl ExtendedScan {
    /// The scan of `rows` rows of `group` chains at a time, in scratch buffers of `budget` bytes.
    pub fn new(context: Context, [group, rows]: [usize; 2], budget: usize) -> Result<Self, Error> {
        let Context { problem, limits, tuning } = context;
        let (shape, size) = (ExtendedShape::choose(problem, limits)?, problem.size);
        let resident = limits.processors() * tuning.extended.resident;
        // A run's product has all the rows, and its states are folded again.
        let pays = shape.is_real() && WAVES * group * (size + rows) <= resident;
        let room = budget / (8 * size * size) / group;
        let runs = if pays { room.min(WAVES * resident / (group * size)).max(1) } else { 1 };
        Ok(Self { shape, runs, loop_steps: tuning.extended.loop_steps })
    }

    /// Shrinks a group and a segment until each launch is within the device's limits, even if the walk
    /// takes every step.
    pub fn fit(&self, context: Context, rows: usize, [group, segment]: [usize; 2]) -> [usize; 2] {
        let Context { problem, limits, tuning } = context;
        let even = |steps: usize| (steps / 2 * 2).max(2);
        let steps = |rows| limits.launch_steps(self.shape.step(rows));
        let segment = segment.min(even(limits.launch_loops() / self.shape.loops_per_step()));
        let filling = (limits.processors() * tuning.extended.resident).div_ceil(rows);
        let [group, segment] = Launch { steps: steps(rows), filling, cuts: false }
            .fit(problem.steps, [group, segment]);
        // A segment that is cut has a product for each run, with all the rows.
        let cut = if self.runs > 1 { steps(problem.size) / group } else { usize::MAX };
        let fits = segment.min(problem.steps) <= cut;
        [group, if fits { segment } else { segment.min(even(cut.max(self.loop_steps))) }]
    }

    /// The steps in each run of a segment of `steps`. Where there are several runs, it is even, so that
    /// none ends inside a factor.
    pub fn run_length(&self, steps: usize) -> usize {
        let runs = if steps > self.loop_steps { self.runs.min(steps.isqrt()) } else { 1 };
        steps.div_ceil(runs).next_multiple_of(2).min(steps)
    }

    /// The bytes of so many extended rows.
    pub fn bytes(&self, rows: usize) -> u128 {
        rows as u128 * self.shape.size as u128 * (self.shape.wide.bytes() as u128 + 8)
    }

    /// The scratch of one chain: for each run a product, a start of `rows` rows, and if the steps are
    /// `biased` an intercept.
    pub fn scratch_bytes(&self, pass: Pass, rows: usize, biased: bool) -> u128 {
        let each = self.shape.size + rows * (1 + usize::from(biased));
        if pass.runs() == 1 { 0 } else { self.bytes(pass.runs() * each) }
    }

    pub fn run<R: Runtime>(&self, input: &Input<R>, carry: Carry, biases: Option<&BiasRows>) {
        let (&Input { gpu, pass, .. }, shape) = (input, self.shape);
        let carry_in = carry.carry_in.expect("a scan has a first state");
        let walk = |jumps| extended::walk(input, shape, [carry_in, carry.carry_out], biases, jumps);
        if pass.runs() == 1 {
            // A short segment ends with the same kernel as a long one, so no other is compiled for it.
            return match carry.emit.is_none() && shape.is_real() {
                true => walk(Jumps::default()),
                false => extended::fold(input, shape, carry, biases),
            };
        }
        let state = [carry.carry_out.rows, shape.size];
        let for_each_run = |each| States::extended(gpu, pass.by_run(), each, shape.wide);
        let products = &for_each_run([shape.size; 2]);
        extended::fold(input, shape, Carry::products(products), None);
        let intercepts = biases.map(|_| {
            let (zero, intercepts) = (States::constant(gpu, ZERO, state), for_each_run(state));
            extended::fold(input, shape, Carry::new(&zero, None, &intercepts), biases);
            intercepts
        });
        let starts = carry.emit.map(|_| for_each_run(state));
        walk(Jumps {
            products: Some(products),
            intercepts: intercepts.as_ref(),
            starts: starts.as_ref(),
        });
        if let Some(starts) = &starts {
            extended::fold(input, shape, Carry { carry_in: Some(starts), ..carry }, biases);
        }
    }
}
