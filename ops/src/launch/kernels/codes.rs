//! Launches the kernels that read integers, and those that build words.

use std::ops::Range;

use cubecl::ir::{ElemType, UIntKind};
use cubecl::prelude::*;
use cubecl::server::Handle;

use super::{Axes, Engine, Window, addressing, array, batch, storage};
use crate::kernels::codes::{self, IntegersLaunch, StretchLaunch};
use crate::kernels::walk::RunsLaunch;
use crate::kernels::words;
use crate::launch::words::Words;
use crate::tuning::FLAT_UNITS;
use crate::{Chains, Segment, View};

/// The indices that one unit checks.
const STRAY_SHARE: usize = 8;

fn integers<I: Int, R: Runtime>(window: &Window<ElemType>, end: usize) -> IntegersLaunch<I, R> {
    let values = array(&window.view.handle, window.view.elem.size());
    IntegersLaunch::new(
        values,
        batch(&window.batch, window.first_chain),
        window.offset,
        window.step,
        end as u32,
    )
}

impl<R: Runtime> Engine<R> {
    /// The codes of one segment of a group of chains.
    pub(in crate::launch) fn spell(
        &self,
        chains: &Chains,
        group: &Range<usize>,
        segment: Segment,
    ) -> Handle {
        let visits = chains.visits(segment);
        let window = |view| {
            Window::new(view, 1, &chains.batch, group.start, (visits.first, visits.direction))
        };
        let windows = [&chains.indices, &chains.lengths].map(|view| view.as_ref().map(window));
        let [indices, lengths] = &windows;
        let stretch = StretchLaunch::new(
            visits.lowest.min(Chains::MOST_ENTRIES) as u32,
            u32::from(chains.reversed),
            chains.weights.as_ref().map_or(0, |_| chains.diagonal_step() as u32 + 1),
        );
        let count = group.len() * segment.steps;
        let codes = self.client.empty(count * 4);
        let (cubes, units) = self.flat(count);
        // SAFETY: see the parent module's documentation.
        unsafe {
            codes::spell::launch_unchecked::<R>(
                &self.client,
                cubes,
                units,
                addressing(windows.iter().flatten().map(Window::buffer)),
                indices.as_ref().map(|window| integers(window, chains.factors.axis(3).0)).into(),
                lengths.as_ref().map(|window| integers(window, chains.length + 1)).into(),
                array(&codes, 4),
                RunsLaunch::new(group.len(), segment.steps, segment.word, segment.steps, 0),
                stretch,
                windows.each_ref().map(|window| {
                    window
                        .as_ref()
                        .map_or(ElemType::UInt(UIntKind::U32), |window| window.view.elem)
                        .into()
                }),
            );
        }
        codes
    }

    /// One `u32`: how far into `range` the first stray index is, or `u32::MAX`.
    pub(in crate::launch) fn find_stray(
        &self,
        indices: &View<ElemType>,
        axes: &Axes,
        range: Range<usize>,
        entries: usize,
    ) -> Handle {
        let found = self.client.create_from_slice(u32::as_bytes(&[u32::MAX]));
        let (cubes, units) = self.flat(range.len().div_ceil(STRAY_SHARE));
        // SAFETY: see the parent module's documentation.
        unsafe {
            codes::find_stray::launch_unchecked::<R>(
                &self.client,
                cubes,
                units,
                addressing([(&indices.handle, indices.elem.size())]),
                array(&indices.handle, indices.elem.size()),
                array(&found, 4),
                batch(axes, range.start),
                range.len(),
                entries as u32,
                STRAY_SHARE,
                indices.elem.into(),
            );
        }
        found
    }

    /// `[count, length]` digits.
    pub(in crate::launch) fn list_words(
        &self,
        count: usize,
        letters: usize,
        length: usize,
    ) -> Handle {
        let digits = self.client.empty(count * length * 4);
        let (cubes, units) = self.flat(count);
        let [count, letters, length] = [count, letters, length].map(|value| value as u32);
        // SAFETY: see the parent module's documentation.
        unsafe {
            words::list_words::launch_unchecked::<R>(
                &self.client,
                cubes,
                units,
                array(&digits, 4),
                count,
                letters,
                length,
            );
        }
        digits
    }

    pub(in crate::launch) fn even_out(&self, table: &Words, count: usize) {
        let (size, scalar) = (table.values.axis(1).0, table.values.elem);
        // SAFETY: see the parent module's documentation.
        unsafe {
            words::even_out::launch_unchecked::<R>(
                &self.client,
                self.grid(count),
                CubeDim::new_1d(if size > 8 { FLAT_UNITS as u32 } else { 32 }),
                array(&table.values.handle, scalar.bytes()),
                array(&table.exponents, 8),
                count,
                size,
                storage(scalar),
            );
        }
    }
}
