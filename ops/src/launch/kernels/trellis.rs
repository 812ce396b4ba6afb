//! Launches the trellis. Its units read and write single values.

use cubecl::prelude::*;

use super::folds::buffers;
use super::{Adjoints, Blocks, Ends, Engine, Leaves, Operand, Pass, addressing, storage};
use crate::TrellisShape;
use crate::kernels::logs::trellis::{flow, fold};
use crate::kernels::slots::SCALED;
use crate::kernels::source::{Form, SourceLaunch};

impl<R: Runtime> Engine<R> {
    /// One kernel serves every layout of the transition, which it reads once.
    fn transition<S: Float>(&self, factors: &Operand) -> SourceLaunch<S, Const<1>, R> {
        self.source(factors, (1, Form { by_column: false, ..factors.form(false).1 }))
    }

    pub(super) fn trellis_fold(
        &self,
        shape: TrellisShape,
        pass: Pass,
        factors: &Operand,
        ends: Ends,
    ) {
        let Ends { heads, states, last, .. } = ends;
        assert!(pass.run == pass.steps && pass.steps.is_multiple_of(2) && last.rows == 1);
        let written = states.as_ref().map(|states| &states.blocks);
        let state_type = written.map_or(pass.scalar, |blocks| blocks.buffers.scalar);
        let blocks = written.into_iter().chain([last]).map(Blocks::buffer);
        // SAFETY: see the parent module's documentation.
        unsafe {
            fold::trellis_fold::launch_unchecked::<R>(
                &self.client,
                self.grid(pass.chains),
                CubeDim::new_1d(shape.units() as u32),
                addressing(buffers(factors).chain(blocks)),
                self.transition(factors),
                self.slots(heads.expect("a vector has a start")),
                self.optional_slots(written),
                self.slots(last),
                pass.runs(0),
                shape,
                factors.diagonal,
                states.as_ref().is_some_and(|states| states.cadence == 0),
                [pass.scalar, factors.values.view.elem, last.buffers.scalar, state_type]
                    .map(storage),
            );
        }
    }

    pub(in crate::launch) fn trellis_flow(
        &self,
        (shape, pass): (TrellisShape, Pass),
        (factors, states): (&Operand, &Blocks),
        adjoints: Adjoints,
        leaves: Leaves,
    ) {
        assert!(pass.run == pass.steps && pass.steps.is_multiple_of(2));
        let Adjoints { tails: Some(tails), biases, steps: Some(steps), heads: Some(heads) } =
            adjoints
        else {
            unreachable!("a trellis is the only level of its flow")
        };
        assert!([tails, steps, heads].into_iter().chain(biases).all(|b| b.content == SCALED));
        let levels = match leaves {
            Leaves::Nothing => None,
            Leaves::Levels(levels) => Some(levels),
            Leaves::Gradient(..) => unreachable!("a trellis does not contract"),
        };
        // SAFETY: see the parent module's documentation.
        unsafe {
            flow::trellis_flow::launch_unchecked::<R>(
                &self.client,
                self.grid(pass.chains),
                CubeDim::new_1d(shape.units() as u32),
                addressing(buffers(factors)),
                self.transition(factors),
                self.slots(states),
                self.slots(tails),
                self.optional_slots(biases),
                self.slots(steps),
                self.slots(heads),
                self.optional_slots(levels),
                pass.runs(0),
                shape,
                factors.diagonal,
                [pass.scalar, factors.values.view.elem].map(storage),
            );
        }
    }
}
