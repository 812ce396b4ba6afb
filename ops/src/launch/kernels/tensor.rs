//! Launches a pass on tensor cores.

use cubecl::prelude::*;
use cubecl::server::Handle;

use super::folds::buffers;
use super::{Blocks, Ends, Engine, Operand, Pass, addressing, array, storage};
use crate::kernels::tensor::gauge::GaugesLaunch;
use crate::kernels::tensor::{fold, gauge, presplit};
use crate::kernels::walk::RunsLaunch;
use crate::{Fold, TensorShape};

impl<R: Runtime> Engine<R> {
    /// Writes each run's product to `ends`. The `careful` fold does the spoiled runs again.
    pub(in crate::launch) fn tensor_pass(
        &self,
        shape: TensorShape,
        careful: Fold,
        pass: Pass,
        factors: &Operand,
        ends: &Blocks,
    ) {
        let (gauges, by_entry) = self.gauges(pass, factors);
        let images = by_entry.then(|| self.images(shape, pass, factors, &gauges)).flatten();
        let (form, count) = (factors.form(false), pass.steps.div_ceil(pass.run));
        let cubes = pass.chains * count * shape.strips();
        let scratch = self.client.empty(cubes * shape.scratch_quads() * 16);
        let spoiled = self.client.empty(cubes * shape.planes * 4);
        // SAFETY: see the parent module's documentation.
        unsafe {
            fold::tensor_fold::launch_unchecked::<R>(
                &self.client,
                self.grid(cubes),
                CubeDim::new_1d(shape.units() as u32),
                addressing(
                    buffers(factors)
                        .chain([ends.buffer()])
                        .chain(images.iter().map(|images| (images, 16))),
                ),
                form.0,
                1,
                self.source(factors, form),
                GaugesLaunch::new(array(&gauges, 8), u32::from(by_entry)),
                images.as_ref().map(|images| array(images, 16)).into(),
                array(&scratch, 16),
                self.slots(ends),
                array(&spoiled, 4),
                RunsLaunch::new(pass.chains, pass.steps, pass.run, count, 0),
                shape,
                [factors.values.view.elem, ends.buffers.scalar].map(storage),
            );
        }
        let only = Some((&spoiled, shape.strips() * shape.planes));
        self.fold(careful, pass, factors, Ends { only, ..Ends::only(ends) });
    }

    /// The entries of a table, split in advance, if they are used often and there is room.
    fn images(
        &self,
        shape: TensorShape,
        pass: Pass,
        factors: &Operand,
        gauges: &Handle,
    ) -> Option<Handle> {
        let entries = factors.values.view.axis(3).0;
        let bytes = entries * shape.image_bytes();
        let room = self.tuning.word_bytes.min(self.limits.buffer_bytes) as usize;
        if factors.sparse
            || bytes > room
            || pass.chains * pass.steps < self.tuning.split_uses * entries
        {
            return None;
        }
        let table = Operand { codes: None, ..factors.clone() };
        let (form, images) = (table.form(false), self.client.empty(bytes));
        // SAFETY: see the parent module's documentation.
        unsafe {
            presplit::presplit::launch_unchecked::<R>(
                &self.client,
                self.grid(entries * shape.stages()),
                CubeDim::new_1d(shape.units() as u32),
                addressing(buffers(&table)),
                form.0,
                self.source(&table, form),
                array(gauges, 8),
                array(&images, 16),
                RunsLaunch::new(1, entries, 1, entries, 0),
                shape,
                storage(table.values.view.elem),
            );
        }
        Some(images)
    }

    /// The gauge of each step; or, with `true`, of each entry, if the chains share fewer than that.
    fn gauges(&self, pass: Pass, factors: &Operand) -> (Handle, bool) {
        let entries = factors.values.view.axis(3).0;
        let by_entry = factors.codes.is_some()
            && factors.values.offset == 0
            && factors.values.batch.0.iter().all(|&(_, stride)| stride == 0)
            && (2..=pass.chains * pass.steps).contains(&entries);
        let (factors, chains, steps) = match by_entry {
            true => (&Operand { codes: None, sparse: false, ..factors.clone() }, 1, entries),
            false => (factors, pass.chains, pass.steps),
        };
        let (form, gauges) = (factors.form(false), self.client.empty(chains * steps * 8));
        // SAFETY: see the parent module's documentation.
        unsafe {
            gauge::gauge_factors::launch_unchecked::<R>(
                &self.client,
                self.grid(chains * steps),
                CubeDim::new_1d(gauge::UNITS as u32),
                addressing(buffers(factors)),
                form.0,
                self.source(factors, form),
                array(&gauges, 8),
                RunsLaunch::new(chains, steps, 1, steps, 0),
                storage(factors.values.view.elem),
            );
        }
        (gauges, by_entry)
    }
}
