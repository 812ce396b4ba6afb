//! Each kernel's launch: the only unsafe code in the crate.
//!
//! The kernels do no bounds checks. Every `unsafe` block here rests on the same three facts:
//!
//! - A [`View`] lies within its buffer, and a kernel reads it only at coordinates within its shape.
//!   Vectors are used only where [`Operand::form`] found the last one whole, and a code is compared
//!   with the table's length before it is used.
//! - Targets, codes and exponents were allocated for the chains, runs and size that they are
//!   launched with, and a kernel's spare cubes and units leave before they write.
//! - No buffer is both read and written by one launch, except by [`Engine::even_out`], which has it
//!   as one argument. Arrays that a form or a flag leaves unused are never touched.

use std::ops::Range;

use cubecl::ir::{AddressType, ElemType, StorageType};
use cubecl::prelude::*;
use cubecl::server::Handle;

use super::chains::Axes;
use super::operand::{Operand, Target};
use super::words::Words;
use super::{Engine, View};
use crate::kernels::sink::SinkLaunch;
use crate::kernels::source::{BatchLaunch, Form, RunsLaunch, SourceLaunch};
use crate::kernels::{cube_fold, indices, tree, unit_fold, words};
use crate::plan::Segment;
use crate::tuning::FLAT_UNITS;
use crate::{CubeShape, Scalar, UnitShape};

/// The indices that one unit checks.
const STRAY_SHARE: usize = 8;

/// One pass over `chains` chains of `steps` steps, in runs of `run`, computed in `scalar`.
#[derive(Debug, Clone, Copy)]
pub(super) struct Pass {
    pub chains: usize,
    pub steps: usize,
    pub run: usize,
    pub scalar: Scalar,
}

impl Pass {
    fn jobs(&self) -> usize {
        self.chains * self.steps.div_ceil(self.run)
    }

    fn argument<R: Runtime>(&self) -> RunsLaunch<R> {
        RunsLaunch::new(self.chains, self.steps, self.run, self.steps.div_ceil(self.run))
    }
}

fn storage(scalar: Scalar) -> StorageType {
    ElemType::from(scalar).into()
}

/// All of a buffer, as items of `item_bytes` each.
fn array<R: Runtime>(handle: &Handle, item_bytes: usize) -> ArrayArg<R> {
    let len = handle.size_in_used() as usize / item_bytes;
    // SAFETY: the length is the buffer's own.
    unsafe { ArrayArg::from_raw_parts(handle.clone(), len) }
}

/// 32-bit offsets, unless a buffer is too long for them. Scratch never is.
fn addressing(buffers: &[(&Handle, usize)]) -> AddressType {
    let long = |(handle, item): &(&Handle, usize)| handle.size_in_used() / *item as u64 >= 1 << 31;
    if buffers.iter().any(long) { AddressType::U64 } else { AddressType::U32 }
}

fn pass_addressing(factors: &Operand, target: &Target) -> AddressType {
    let values = &factors.values;
    addressing(&[(&values.handle, values.elem.bytes()), (&target.values, target.scalar.bytes())])
}

fn batch<R: Runtime>(axes: &Axes, first: usize) -> BatchLaunch<R> {
    let (mut sizes, mut strides) = (SequenceArg::new(), SequenceArg::new());
    for &(size, stride) in &axes.0 {
        sizes.push(size);
        strides.push(stride);
    }
    BatchLaunch::new(first, sizes, strides)
}

fn sink_width(target: &Target) -> usize {
    if target.size.is_multiple_of(4) { 4 } else { 1 }
}

impl<R: Runtime> Engine<R> {
    /// At least `cubes` cubes, spread over the grid's axes.
    fn grid(&self, cubes: usize) -> CubeCount {
        let [x, y, _] = self.limits.grid.map(|limit| limit as usize);
        let z = cubes.div_ceil(x * y);
        let y = cubes.div_ceil(x * z);
        CubeCount::Static(cubes.div_ceil(y * z) as u32, y as u32, z as u32)
    }

    /// At least `units` units that share nothing.
    fn flat(&self, units: usize) -> (CubeCount, CubeDim) {
        (self.grid(units.div_ceil(FLAT_UNITS)), CubeDim::new_1d(FLAT_UNITS as u32))
    }

    /// A buffer, or a stand-in for an argument that the kernel does not touch.
    fn optional(&self, handle: &Option<Handle>, item_bytes: usize) -> ArrayArg<R> {
        array(&handle.clone().unwrap_or_else(|| self.client.empty(16)), item_bytes)
    }

    fn source<S: Float, N: Size>(
        &self,
        factors: &Operand,
        (width, form): (usize, Form),
    ) -> SourceLaunch<S, N, R> {
        let values = &factors.values;
        let [(_, column), (_, row), (entries, step)] = [1, 2, 3].map(|n| values.axis(n));
        SourceLaunch::new(
            array(&values.handle, width * values.elem.bytes()),
            self.optional(&factors.exponents, 8),
            self.optional(&factors.codes, 4),
            batch(&factors.batch, factors.first_chain),
            factors.first_step * step,
            if form.coded { entries as u32 } else { 0 },
            step,
            row,
            column,
            form,
        )
    }

    fn sink<O: Float, M: Size>(&self, target: &Target) -> SinkLaunch<O, M, R> {
        SinkLaunch::new(
            array(&target.values, sink_width(target) * target.scalar.bytes()),
            self.optional(&target.exponents, 8),
            target.first,
            target.slots,
            u32::from(target.exponents.is_none()),
            target.size,
        )
    }

    pub(super) fn unit_fold(
        &self,
        factors: &Operand,
        target: &Target,
        pass: Pass,
        shape: UnitShape,
    ) {
        let form = factors.form(true);
        let (cubes, units) = self.flat(pass.jobs() * shape.strips());
        // SAFETY: see the module's documentation.
        unsafe {
            unit_fold::unit_fold::launch_unchecked::<R>(
                &self.client,
                cubes,
                units,
                pass_addressing(factors, target),
                form.0,
                sink_width(target),
                self.source(factors, form),
                self.sink(target),
                pass.argument(),
                shape,
                [pass.scalar, factors.values.elem, target.scalar].map(storage),
            );
        }
    }

    pub(super) fn cube_fold(
        &self,
        factors: &Operand,
        target: &Target,
        pass: Pass,
        shape: CubeShape,
    ) {
        let form = factors.form(false);
        // SAFETY: see the module's documentation.
        unsafe {
            cube_fold::cube_fold::launch_unchecked::<R>(
                &self.client,
                self.grid(pass.jobs() * factors.size().div_ceil(shape.height())),
                CubeDim::new_1d(shape.units as u32),
                pass_addressing(factors, target),
                form.0,
                sink_width(target),
                self.source(factors, form),
                self.sink(target),
                pass.argument(),
                shape,
                [pass.scalar, factors.values.elem, target.scalar].map(storage),
            );
        }
    }

    /// Multiplies neighbouring pairs, and copies an odd last factor after them.
    pub(super) fn tree_level(
        &self,
        factors: &Operand,
        target: &Target,
        pass: Pass,
        shape: CubeShape,
    ) {
        let (client, size, bytes) = (&self.client, factors.size(), pass.scalar.bytes());
        let (form, width) = (factors.form(false), sink_width(target));
        let address = pass_addressing(factors, target);
        let types = [pass.scalar, factors.values.elem].map(storage);
        let pairs = pass.chains * (pass.steps / 2);
        let runs = || RunsLaunch::new(pass.chains, pass.steps, 2, pass.steps / 2);
        let by_row = |matrices: usize| self.grid((matrices * size).div_ceil(tree::ROWS));
        let lanes = CubeDim::new_2d(tree::LANES as u32, tree::ROWS as u32);
        if pairs > 0 {
            let multipliers = client.empty(pairs * size * bytes);
            let scales = client.empty(pairs * size * 8);
            let lefts = client.empty(pairs * size * size.next_multiple_of(4) * bytes);
            // SAFETY: see the module's documentation. With pairs to multiply, the target is scratch:
            // it has exponents, and the type that the pass computes in.
            unsafe {
                tree::measure::launch_unchecked::<R>(
                    client,
                    by_row(pairs),
                    lanes,
                    address,
                    form.0,
                    self.source(factors, form),
                    array(&multipliers, bytes),
                    array(&scales, 8),
                    runs(),
                    types,
                );
                tree::align::launch_unchecked::<R>(
                    client,
                    by_row(pairs),
                    lanes,
                    address,
                    form.0,
                    width,
                    self.source(factors, form),
                    array(&scales, 8),
                    array(&lefts, 4 * bytes),
                    self.sink(target),
                    runs(),
                    types,
                );
                tree::multiply::launch_unchecked::<R>(
                    client,
                    self.grid(pairs * shape.blocks(size)),
                    CubeDim::new_1d(shape.units as u32),
                    address,
                    form.0,
                    width,
                    self.source(factors, form),
                    array(&multipliers, bytes),
                    array(&lefts, 4 * bytes),
                    self.sink(target),
                    runs(),
                    shape,
                    types,
                );
            }
        }
        if pass.steps % 2 == 1 {
            // SAFETY: see the module's documentation.
            unsafe {
                tree::normalise::launch_unchecked::<R>(
                    client,
                    by_row(pass.chains),
                    lanes,
                    address,
                    form.0,
                    width,
                    self.source(factors, form),
                    self.sink(target),
                    runs(),
                    [types[0], types[1], storage(target.scalar)],
                );
            }
        }
    }

    /// The codes of one segment of some chains.
    pub(super) fn spell(
        &self,
        indices: &View<ElemType>,
        axes: &Axes,
        chains: Range<usize>,
        segment: Segment,
        entries: usize,
    ) -> Handle {
        let (count, stride) = (chains.len() * segment.steps, indices.axis(1).1);
        let codes = self.client.empty(count * 4);
        let (cubes, units) = self.flat(count);
        // SAFETY: see the module's documentation.
        unsafe {
            indices::spell::launch_unchecked::<R>(
                &self.client,
                cubes,
                units,
                addressing(&[(&indices.handle, indices.elem.size())]),
                array(&indices.handle, indices.elem.size()),
                array(&codes, 4),
                batch(axes, chains.start),
                RunsLaunch::new(chains.len(), segment.steps, segment.word, segment.steps),
                segment.start * stride,
                stride,
                entries as u32,
                indices.elem.into(),
            );
        }
        codes
    }

    /// One `u32`: how far into `range` the first stray index is, or `u32::MAX`.
    pub(super) fn find_stray(
        &self,
        indices: &View<ElemType>,
        axes: &Axes,
        range: Range<usize>,
        entries: usize,
    ) -> Handle {
        let found = self.client.create_from_slice(u32::as_bytes(&[u32::MAX]));
        let (cubes, units) = self.flat(range.len().div_ceil(STRAY_SHARE));
        // SAFETY: see the module's documentation.
        unsafe {
            indices::find_stray::launch_unchecked::<R>(
                &self.client,
                cubes,
                units,
                addressing(&[(&indices.handle, indices.elem.size())]),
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
    pub(super) fn list_words(&self, count: usize, letters: usize, length: usize) -> Handle {
        let digits = self.client.empty(count * length * 4);
        let (cubes, units) = self.flat(count);
        let [count, letters, length] = [count, letters, length].map(|value| value as u32);
        // SAFETY: see the module's documentation.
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

    pub(super) fn even_out(&self, table: &Words, count: usize) {
        let (size, scalar) = (table.values.axis(1).0, table.values.elem);
        // SAFETY: see the module's documentation.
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
