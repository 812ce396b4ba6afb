//! Takes the chains forward through their runs' products, and a gradient back down the levels that those make.

use cubecl::prelude::*;

use super::TrellisPlan;
use crate::algo::common::Group;
use crate::algo::scan::{Level, Role, first_states};
use crate::device::States;
use crate::kernels::common::{Carry, Emit, Input, Operand, Pass};
use crate::kernels::log::{self, Adjoints};
use crate::kernels::trellis::Leaves;
use crate::spec::Semiring;

impl TrellisPlan {
    /// Room for `slots` states of each chain, of so many `rows`.
    pub(super) fn room<R: Runtime>(&self, batch: &Group<R>, slots: usize, rows: usize) -> States {
        States::scratch(
            batch.gpu,
            [batch.len, slots],
            [rows, self.problem.size],
            self.problem.scalar,
        )
    }

    /// Returns the last state, and if there is to be a pass back, the levels from the lowest up.
    pub(super) fn forward<R: Runtime>(
        &self,
        batch: &Group<R>,
        leaves: Option<Leaves>,
    ) -> (States, Vec<Level>) {
        let (trellis, [vector, matrix]) = (self.trellis(batch), self.folds);
        let (gpu, size) = (batch.gpu, self.problem.size);
        let (mut starts, last) = (first_states(batch, Role::States), self.room(batch, 1, 1));
        let mut products = Vec::<(Pass, Operand)>::new();
        for pass in self.levels() {
            let steps = self.room(batch, pass.steps, size);
            match products.last() {
                None => trellis.forward(self.shapes[1], None, &steps, Leaves::default()),
                Some(&(pass, ref factors)) => {
                    log::fold(&Input { gpu, pass, factors }, matrix, Carry::products(&steps))
                }
            }
            products.push((pass, Operand::of_products(steps, batch.len, batch.marks)));
        }

        let mut levels = Vec::new();
        while let Some((pass, factors)) = products.pop() {
            let emit = leaves.map(|_| Emit::before_steps(self.room(batch, pass.steps, 1)));
            let input = Input { gpu, pass, factors: &factors };
            log::fold(&input, vector, Carry::new(&starts, emit.as_ref(), &last));
            let Some(Emit { states, .. }) = emit else { return (last, levels) };
            starts = states.clone();
            levels.insert(0, Level { pass, factors, states });
        }
        trellis.forward(self.shapes[0], Some(&starts), &last, leaves.unwrap_or_default());
        (last, levels)
    }

    /// Puts back-pointers in the place of each level's states, given the `lowest` level's.
    pub(super) fn compose<R: Runtime>(
        &self,
        batch: &Group<R>,
        lowest: States,
        levels: &mut [Level],
    ) {
        let mut pointers = lowest;
        for Level { pass, states, .. } in levels {
            *states = pointers.clone();
            if pass.runs() > 1 {
                pointers = self.room(batch, pass.runs(), 1);
                log::compose_pointers(batch.gpu, *pass, states, &pointers);
            }
        }
    }

    /// Carries the gradient by each chain's last state down the levels, to that by each run's.
    pub(super) fn descend<R: Runtime>(
        &self,
        batch: &Group<R>,
        levels: &[Level],
        seeds: States,
    ) -> States {
        levels.iter().rev().fold(seeds, |ends, &Level { pass, ref factors, ref states }| {
            let (input, steps) =
                (Input { gpu: batch.gpu, pass, factors }, self.room(batch, pass.steps, 1));
            let adjoints =
                Adjoints { carry_in: Some(&ends), steps: Some(&steps), ..Default::default() };
            match self.problem.semiring {
                Semiring::MaxPlus => log::viterbi_backward(&input, self.folds[0], states, adjoints),
                _ => log::backward(&input, self.folds[0], states, adjoints, None),
            }
            steps
        })
    }
}
