//! Launches the kernels in which a cube's units share a run of small factors.

use cubecl::prelude::*;

use super::folds::buffers;
use super::{Blocks, Ends, Engine, Operand, Pass, Window, addressing, storage, strided};
use crate::kernels::team::gradients::GradientsLaunch;
use crate::kernels::team::scan::BiasesLaunch;
use crate::kernels::team::{fold, scan};
use crate::kernels::walk::RunsLaunch;
use crate::{Scalar, UnitShape};

/// As in [`scan::Biases`].
pub struct Biases {
    pub rows: Window<Scalar>,
    pub cadence: usize,
    pub filled: usize,
    pub ragged: bool,
}

/// As in [`gradients::Gradients`](crate::kernels::team::gradients::Gradients).
#[derive(Debug)]
pub struct Gradients {
    pub forward: Blocks,
    pub factors: Blocks,
    pub biases: Option<Window<Scalar>>,
    pub transposed: bool,
}

impl<R: Runtime> Engine<R> {
    pub(super) fn team_fold(&self, shape: UnitShape, pass: Pass, factors: &Operand, ends: &Blocks) {
        assert!(pass.run.is_multiple_of(shape.team * shape.depth));
        let (form, count) = (factors.team_form(shape), pass.steps.div_ceil(pass.run));
        // SAFETY: see the parent module's documentation.
        unsafe {
            fold::team_fold::launch_unchecked::<R>(
                &self.client,
                self.grid(pass.chains * count),
                CubeDim::new_1d((shape.team * shape.strips()) as u32),
                addressing(buffers(factors).chain([ends.buffer()])),
                form.0,
                ends.width(),
                self.source(factors, form),
                self.slots(ends),
                RunsLaunch::new(pass.chains, pass.steps, pass.run, count, 0),
                shape,
                [pass.scalar, factors.values.view.elem, ends.buffers.scalar].map(storage),
            );
        }
    }

    /// Carries a vector through all of a pass's steps. The biases come as the caller has them, and not
    /// in `ends`.
    pub(in crate::launch) fn team_scan(
        &self,
        shape: UnitShape,
        pass: Pass,
        factors: &Operand,
        biases: Option<&Biases>,
        ends: Ends,
    ) {
        let (form, last) = (factors.team_form(shape), ends.last);
        let written = ends.states.as_ref().map(|states| &states.blocks);
        let cadence = ends.states.as_ref().map_or(0, |states| states.cadence);
        let blocks = written
            .into_iter()
            .chain([last])
            .chain(ends.gradients.map(|all| &all.factors))
            .map(Blocks::buffer);
        let rows = biases.map(|biases| &biases.rows);
        let types = [
            pass.scalar,
            factors.values.view.elem,
            rows.map_or(pass.scalar, |rows| rows.view.elem),
            last.buffers.scalar,
            written.map_or(pass.scalar, |blocks| blocks.buffers.scalar),
        ];
        let biases = biases.map(|Biases { rows, cadence, filled, ragged }| {
            BiasesLaunch::new(strided(rows), *cadence, *filled, u32::from(*ragged))
        });
        let gradients = ends.gradients.map(|Gradients { forward, factors, biases, transposed }| {
            let biases = biases.as_ref().map(strided).into();
            GradientsLaunch::new(self.slots(forward), self.slots(factors), biases, *transposed)
        });
        // SAFETY: see the parent module's documentation.
        unsafe {
            scan::team_scan::launch_unchecked::<R>(
                &self.client,
                self.grid(pass.chains),
                CubeDim::new_1d(shape.team as u32),
                addressing(buffers(factors).chain(blocks).chain(rows.map(Window::buffer))),
                form.0,
                last.width(),
                self.source(factors, form),
                self.slots(ends.heads.expect("a scan has a start")),
                biases.into(),
                self.optional_slots(written),
                gradients.into(),
                self.slots(last),
                RunsLaunch::new(pass.chains, pass.steps, pass.steps, 1, cadence),
                shape,
                types.map(storage),
            );
        }
    }
}
