//! The reduce-then-scan, which is parallel in time and in which no cube waits on another.
//!
//! A run of steps is an affine map, y ← y·P + o. The first pass reduces each run to its product P, and
//! with biases to its intercept o. Those maps are the steps of a shorter chain, whose scan gives the state
//! that each run starts in. If states are wanted, a last pass folds every run again from that state.
//!
//! Adjoints go through the transposes of the same factors, from the other end. So if their runs *mirror* those of the
//! states' scan, their products are the transposes of its products, and need no first pass.

use cubecl::prelude::*;

use super::serial::Serial;
use crate::algo::common::{Fold, Runs, Tuning};
use crate::algo::product::Reducer;
use crate::device::{States, ZERO};
use crate::kernels::common::{Carry, Emit, Input, Operand, Pass};
use crate::kernels::convert;
use crate::spec::{Problem, Semiring};

/// Each pair has one for the factors, and one for the levels of partial products above them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ReduceThenScan {
    pub reducers: [Fold; 2],
    /// The tensor cores that take the first reducer's place, if any.
    pub cores: Option<Reducer>,
    pub scanners: [Serial; 2],
    pub runs: Runs,
    /// The most chains taken at once.
    pub group: usize,
    pub problem: Problem,
}

/// A level of a scan that emitted states.
#[derive(Clone)]
pub struct Level {
    pub pass: Pass,
    pub factors: Operand,
    /// The state before each step.
    pub states: States,
}

impl ReduceThenScan {
    /// Whether the chains are long enough to cut, and leave the device room for many runs of each. A state of fewer `rows`
    /// than a factor has takes quicker steps than the products do, so its chain must be longer.
    pub fn pays(&self, tuning: &Tuning, rows: usize) -> bool {
        let uncut = if rows == self.problem.size { 3 * self.runs.shortest[0] } else { usize::MAX };
        let by_units = matches!(self.reducers[0], Fold::Unit(_));
        let spare = if by_units { tuning.unit_spare } else { tuning.cube_spare };
        self.group * spare <= self.runs.filling[0]
            && 2 * self.group <= self.runs.room
            && self.problem.steps > tuning.scan_run.min(uncut)
    }

    /// The pass over `chains` chains of `steps` steps.
    pub fn pass(&self, chains: usize, steps: usize, first_pass: bool) -> Pass {
        // A best path and its gradient must round alike, however they group the chains.
        let planned = if self.problem.semiring == Semiring::Real { chains } else { self.group };
        let pass = self.runs.pass(planned, steps, first_pass);
        // Cutting takes two more passes of a run each, so up to three runs are better left whole.
        let whole = steps <= (3 * pass.run).min(self.runs.longest);
        Pass { chains, run: if whole { steps } else { pass.run }, ..pass }
    }

    /// The scratch of one chain's levels, whose runs each keep a product and `kept` bytes of states.
    pub fn scratch_bytes(&self, pass: Pass, kept: u128) -> u128 {
        if pass.runs() == 1 {
            return 0;
        }
        let own = pass.runs() as u128 * (self.problem.scaled_bytes(self.problem.size) + kept);
        own + self.scratch_bytes(self.pass(pass.chains, pass.runs(), false), kept)
    }

    /// The scratch of any tensor cores in the first `pass`, for each of its chains.
    pub fn cores_bytes(&self, pass: Pass) -> u128 {
        let bytes = |cores: Reducer| {
            let split = cores.split_bytes(&self.problem, 1);
            cores.scratch_bytes(&self.problem, pass) + split.div_ceil(pass.chains as u128)
        };
        self.cores.map_or(0, bytes)
    }

    /// Whether adjoints may mirror its runs.
    pub fn mirrors(&self) -> bool {
        matches!(self.scanners[0].fold, Fold::Tiled(_))
    }

    /// Scans one level: 0 for the factors, or 1 for any above. It mirrors any `opposite` products, which a scan of the same
    /// steps from the other end has made. If states are emitted, returns the levels above it, from the next up.
    pub fn run<R: Runtime>(
        &self,
        level: usize,
        input: &Input<R>,
        carry: Carry,
        biases: Option<&States>,
        opposite: Option<Operand>,
    ) -> Vec<Level> {
        let (&Input { gpu, pass, .. }, scanner, size) =
            (input, &self.scanners[level], self.problem.size);
        if pass.runs() == 1 {
            scanner.run(input, carry, biases);
            return Vec::new();
        }
        let state = [carry.carry_out.rows, size];
        let for_each_run = |shape| States::scratch(gpu, pass.by_run(), shape, pass.scalar);
        let mirrored = opposite.is_some();
        let products = match opposite {
            Some(opposite) => convert::mirror(gpu, &input.factors.marks, &opposite),
            None => {
                let (products, rows) =
                    (for_each_run([size; 2]), [self.problem.folded_rows(), size][level]);
                let cores = self.cores.filter(|_| level == 0);
                cores.unwrap_or(Reducer::Fold(self.reducers[level])).run(input, rows, &products);
                products
            }
        };
        let intercepts = biases.map(|biases| {
            let (zero, intercepts) = (States::constant(gpu, ZERO, state), for_each_run(state));
            scanner.run(
                input,
                Carry { mirrored, ..Carry::new(&zero, None, &intercepts) },
                Some(biases),
            );
            intercepts
        });

        let starts = carry.emit.map(|_| Emit::before_steps(for_each_run(state)));
        let marks = input.factors.marks.joining(self.problem.steps);
        let products = Operand::of_products(products, pass.chains, &marks);
        let above =
            Input { gpu, pass: self.pass(pass.chains, pass.runs(), false), factors: &products };
        let mut levels = self.run(
            1,
            &above,
            Carry { emit: starts.as_ref(), ..carry },
            intercepts.as_ref(),
            None,
        );
        if let Some(Emit { states, .. }) = starts {
            scanner.run(input, Carry { carry_in: Some(&states), mirrored, ..carry }, biases);
            levels.insert(0, Level { pass: above.pass, factors: products, states });
        }
        levels
    }
}
