//! Launches the kernels for log space and max-plus.

use cubecl::prelude::*;
use cubecl::server::Handle;

use super::folds::buffers;
use super::{
    Blocks, Ends, Engine, Operand, Pass, Window, addressing, array, optional_codes, storage,
    strided,
};
use crate::kernels::logs::ends::{self, PathLaunch};
use crate::kernels::logs::flow::{self, AdjointsLaunch};
use crate::kernels::logs::{fold, pointers};
use crate::kernels::slots::{IDENTITY, SlotsLaunch, ZERO};
use crate::kernels::walk::RunsLaunch;
use crate::{LogShape, Scalar, Semiring};

/// As in [`flow::Adjoints`].
#[derive(Clone, Copy, Default)]
pub struct Adjoints<'a> {
    pub tails: Option<&'a Blocks>,
    pub biases: Option<&'a Blocks>,
    pub steps: Option<&'a Blocks>,
    pub heads: Option<&'a Blocks>,
}

/// What [`log_flow`](flow::log_flow()) leaves of the factors' gradient.
#[derive(Clone, Copy)]
pub enum Leaves<'a> {
    Nothing,
    Levels(&'a Blocks),
    /// The gradient itself, in the place of the states. Set if the walk takes the factors' transposes.
    Gradient(bool),
}

/// The arguments of [`close`](ends::close()).
pub struct Close<'a> {
    pub chains: usize,
    pub semiring: Semiring,
    pub end: Window<Scalar>,
    pub upstream: Option<Window<Scalar>>,
    pub totals: Option<Blocks>,
    pub seeds: Option<&'a Blocks>,
}

/// As in [`ends::Path`].
pub struct Path<'a> {
    pub states: &'a Handle,
    pub first: usize,
    pub pitch: usize,
    pub direction: isize,
}

impl Pass {
    pub(super) fn runs<R: Runtime>(&self, cadence: usize) -> RunsLaunch<R> {
        RunsLaunch::new(self.chains, self.steps, self.run, self.steps.div_ceil(self.run), cadence)
    }
}

impl<R: Runtime> Engine<R> {
    /// A strip for some rows of each run.
    fn seats(&self, shape: LogShape, pass: Pass) -> (CubeCount, CubeDim) {
        let strips = pass.chains * pass.steps.div_ceil(pass.run) * shape.strips();
        (self.grid(strips.div_ceil(shape.jobs)), CubeDim::new_1d(shape.units() as u32))
    }

    /// A unit for each quad of `slots` slots like `blocks`.
    fn quads(&self, slots: usize, blocks: &Blocks) -> (CubeCount, CubeDim) {
        self.flat(slots * blocks.rows * blocks.size.div_ceil(4))
    }

    /// `blocks`, or else slots of that `shape` with no buffer. One kernel then serves both cases.
    fn slots_or<O: Float, M: Size>(
        &self,
        blocks: Option<&Blocks>,
        content: u32,
        shape: [usize; 2],
    ) -> SlotsLaunch<O, M, R> {
        match blocks {
            Some(blocks) => self.slots(blocks),
            None => self.slots(&self.constant(content, shape, Scalar::F64)),
        }
    }

    fn adjoints<F: Float, M: Size>(
        &self,
        all: Adjoints,
        shape: LogShape,
    ) -> AdjointsLaunch<F, M, R> {
        let slots = |blocks| self.slots_or(blocks, ZERO, [shape.rows, shape.size]);
        AdjointsLaunch::new(slots(all.tails), slots(all.biases), slots(all.steps), slots(all.heads))
    }

    pub(super) fn log_fold(&self, shape: LogShape, pass: Pass, factors: &Operand, ends: Ends) {
        let Ends { heads, states, last, .. } = ends;
        assert_eq!(last.rows, shape.rows);
        let written = states.as_ref().map(|states| &states.blocks);
        let (form, (cubes, units)) = (factors.form(false), self.seats(shape, pass));
        let state_type = written.map_or(pass.scalar, |blocks| blocks.buffers.scalar);
        let blocks = written.into_iter().chain([last]).map(Blocks::buffer);
        // SAFETY: see the parent module's documentation.
        unsafe {
            fold::log_fold::launch_unchecked::<R>(
                &self.client,
                cubes,
                units,
                addressing(buffers(factors).chain(blocks)),
                form.0,
                last.width(),
                self.source(factors, form),
                self.slots_or(heads, IDENTITY, [shape.rows, shape.size]),
                self.slots_or(written, ZERO, [shape.rows, shape.size]),
                self.slots(last),
                pass.runs(states.as_ref().map_or(0, |states| states.cadence)),
                shape,
                [pass.scalar, factors.values.view.elem, last.buffers.scalar, state_type]
                    .map(storage),
            );
        }
    }

    pub(in crate::launch) fn log_flow(
        &self,
        (shape, pass): (LogShape, Pass),
        (factors, states): (&Operand, &Blocks),
        adjoints: Adjoints,
        leaves: Leaves,
    ) {
        let (read, terms, contracting) = match leaves {
            Leaves::Nothing => (Some(states), None, None),
            Leaves::Levels(levels) => (Some(states), Some(levels), None),
            Leaves::Gradient(transposed) => (None, Some(states), Some(transposed)),
        };
        let (form, (cubes, units)) = (factors.form(false), self.seats(shape, pass));
        // SAFETY: see the parent module's documentation.
        unsafe {
            flow::log_flow::launch_unchecked::<R>(
                &self.client,
                cubes,
                units,
                addressing(buffers(factors).chain([states.buffer()])),
                form.0,
                states.width(),
                self.source(factors, form),
                self.slots_or(read, ZERO, [shape.rows, shape.size]),
                self.adjoints(adjoints, shape),
                self.slots_or(terms, ZERO, [shape.rows, shape.size]),
                pass.runs(0),
                shape,
                contracting,
                [pass.scalar, factors.values.view.elem].map(storage),
            );
        }
    }

    pub(in crate::launch) fn point(
        &self,
        pass: Pass,
        factors: &Operand,
        states: &Blocks,
        out: &Blocks,
    ) {
        let (form, (cubes, units)) =
            (factors.form(false), self.quads(pass.chains * pass.steps, out));
        // SAFETY: see the parent module's documentation.
        unsafe {
            pointers::point::launch_unchecked::<R>(
                &self.client,
                cubes,
                units,
                addressing(buffers(factors)),
                form.0,
                states.width(),
                self.source(factors, form),
                self.slots(states),
                self.slots(out),
                pass.runs(0),
                [pass.scalar, factors.values.view.elem].map(storage),
            );
        }
    }

    pub(in crate::launch) fn compose(&self, pass: Pass, steps: &Blocks, runs: &Blocks) {
        let (cubes, units) = self.quads(pass.chains * pass.steps.div_ceil(pass.run), runs);
        // SAFETY: see the parent module's documentation.
        unsafe {
            pointers::compose::launch_unchecked::<R>(
                &self.client,
                cubes,
                units,
                addressing([steps.buffer()]),
                steps.width(),
                self.slots(steps),
                self.slots(runs),
                pass.runs(0),
                storage(pass.scalar),
            );
        }
    }

    pub(in crate::launch) fn pointer_flow(
        &self,
        (shape, pass): (LogShape, Pass),
        steps: &Blocks,
        adjoints: Adjoints,
    ) {
        let (cubes, units) = self.seats(shape, pass);
        // SAFETY: see the parent module's documentation.
        unsafe {
            pointers::pointer_flow::launch_unchecked::<R>(
                &self.client,
                cubes,
                units,
                addressing([steps.buffer()]),
                steps.width(),
                self.slots(steps),
                self.adjoints(adjoints, shape),
                pass.runs(0),
                shape,
                storage(pass.scalar),
            );
        }
    }

    pub(in crate::launch) fn open(&self, start: &Window<Scalar>, chains: usize, blocks: &Blocks) {
        let (cubes, units) = self.quads(chains, blocks);
        // SAFETY: see the parent module's documentation.
        unsafe {
            ends::open::launch_unchecked::<R>(
                &self.client,
                cubes,
                units,
                addressing([start.buffer(), blocks.buffer()]),
                blocks.width(),
                strided(start),
                self.slots(blocks),
                chains,
                [blocks.buffers.scalar, start.view.elem].map(storage),
            );
        }
    }

    pub(in crate::launch) fn close(&self, last: &Blocks, close: Close) {
        let Close { chains, semiring, end, upstream, totals, seeds } = close;
        assert!(upstream.iter().all(|upstream| upstream.view.elem == end.view.elem));
        let (scalar, (cubes, units)) = (last.buffers.scalar, self.flat(chains));
        let total_type = totals.as_ref().map_or(scalar, |totals| totals.buffers.scalar);
        // SAFETY: see the parent module's documentation.
        unsafe {
            ends::close::launch_unchecked::<R>(
                &self.client,
                cubes,
                units,
                addressing(
                    upstream.iter().chain([&end]).map(Window::buffer).chain([last.buffer()]),
                ),
                last.width(),
                self.slots(last),
                strided(&end),
                upstream.as_ref().map(strided).into(),
                self.slots_or(totals.as_ref(), ZERO, [1, 1]),
                self.slots_or(seeds, ZERO, [1, last.size]),
                chains,
                semiring == Semiring::MaxPlus,
                [scalar, end.view.elem, total_type].map(storage),
            );
        }
    }

    /// Each run of `visits` is one visit.
    pub(in crate::launch) fn marginals(
        &self,
        visits: Pass,
        flows: &Blocks,
        codes: Option<&Handle>,
        out: &Blocks,
    ) {
        let (cubes, units) = self.flat(visits.chains * visits.steps / visits.run);
        // SAFETY: see the parent module's documentation.
        unsafe {
            ends::marginals::launch_unchecked::<R>(
                &self.client,
                cubes,
                units,
                addressing([out.buffer()]),
                flows.width(),
                self.slots(flows),
                optional_codes(codes),
                self.slots(out),
                visits.runs(visits.run),
                [visits.scalar, out.buffers.scalar].map(storage),
            );
        }
    }

    /// Likewise.
    pub(in crate::launch) fn trace(&self, visits: Pass, flows: &Blocks, path: Path) {
        let Path { states, first, pitch, direction } = path;
        let (cubes, units) = self.flat(visits.chains * visits.steps / visits.run);
        // SAFETY: see the parent module's documentation.
        unsafe {
            ends::trace::launch_unchecked::<R>(
                &self.client,
                cubes,
                units,
                addressing([(states, 4)]),
                flows.width(),
                self.slots(flows),
                PathLaunch::new(array(states, 4), first, pitch, direction),
                visits.runs(visits.run),
                storage(visits.scalar),
            );
        }
    }
}
