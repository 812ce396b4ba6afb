//! Each kernel's launch: the only unsafe code in the crate.
//!
//! The kernels do no bounds checks. Every `unsafe` block here rests on the same three facts:
//!
//! - A [`View`](super::View) lies within its buffer, and a kernel reads it only at coordinates within
//!   its shape. Vectors are used only where [`Operand::form`] found the last one whole, and an index
//!   becomes a code only once it has been compared with the table's length.
//! - Blocks, codes and gradients were allocated for the chains, steps and size that they are
//!   launched with, and a kernel's spare cubes and units leave before they write.
//! - A buffer that a launch both reads and writes is one argument of it. Arrays that a form or a
//!   flag leaves unused are never touched.

mod codes;
mod dot;
mod folds;
mod gradients;
mod logs;
mod teams;
mod tensor;
mod trellis;

use cubecl::ir::{AddressType, ElemType, StorageType};
use cubecl::prelude::*;
use cubecl::server::Handle;

pub(super) use dot::{Buffers, Multiply, Rescale};
pub(super) use folds::{Ends, Pass, States};
pub(super) use gradients::{Load, Shares, Store, Sum, Terms};
pub(super) use logs::{Adjoints, Close, Leaves, Path};
pub(super) use teams::{Biases, Gradients};

use super::Engine;
use super::blocks::Blocks;
use super::operand::{Operand, Window};
use super::view::Axes;
use crate::Scalar;
use crate::kernels::slots::SlotsLaunch;
use crate::kernels::source::{Form, SourceLaunch};
use crate::kernels::walk::{BatchLaunch, StridedLaunch};
use crate::tuning::FLAT_UNITS;

fn storage(scalar: Scalar) -> StorageType {
    ElemType::from(scalar).into()
}

/// All of a buffer, as items of `item_bytes` each.
fn array<R: Runtime>(handle: &Handle, item_bytes: usize) -> ArrayArg<R> {
    let len = handle.size_in_used() as usize / item_bytes;
    // SAFETY: the length is the buffer's own.
    unsafe { ArrayArg::from_raw_parts(handle.clone(), len) }
}

/// 32-bit offsets, unless a buffer, given with the size of its items, is too long for them.
fn addressing<'a>(buffers: impl IntoIterator<Item = (&'a Handle, usize)>) -> AddressType {
    let long = |(handle, item): (&Handle, usize)| handle.size_in_used() / item as u64 >= 1 << 31;
    if buffers.into_iter().any(long) { AddressType::U64 } else { AddressType::U32 }
}

impl<T: Copy + Into<ElemType>> Window<T> {
    fn buffer(&self) -> (&Handle, usize) {
        (&self.view.handle, self.view.elem.into().size())
    }
}

impl Blocks {
    fn buffer(&self) -> (&Handle, usize) {
        (&self.buffers.values, self.buffers.scalar.bytes())
    }

    /// The widest vector that divides a row.
    fn width(&self) -> usize {
        1 << self.size.trailing_zeros().min(2)
    }
}

fn batch<R: Runtime>(axes: &Axes, first: usize) -> BatchLaunch<R> {
    let (mut sizes, mut strides) = (SequenceArg::new(), SequenceArg::new());
    for &(size, stride) in &axes.0 {
        sizes.push(size);
        strides.push(stride);
    }
    BatchLaunch::new(first, sizes, strides)
}

fn strided<S: Float, R: Runtime>(window: &Window<Scalar>) -> StridedLaunch<S, R> {
    let Window { view, first_chain, offset, step, .. } = window;
    let values = array(&view.handle, view.elem.bytes());
    StridedLaunch::new(
        values,
        batch(&window.batch, *first_chain),
        *offset,
        *step,
        view.axis(2).1,
        view.axis(1).1,
    )
}

fn optional_codes<R: Runtime>(codes: Option<&Handle>) -> ComptimeOptionArgs<Array<u32>, R> {
    codes.map(|codes| array(codes, 4)).into()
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
        let Window { view, batch: axes, first_chain, offset, step } = &factors.values;
        let imaginary = factors.imaginary.as_ref();
        SourceLaunch::new(
            array(&view.handle, width * view.elem.bytes()),
            imaginary.map(|(view, _)| array(&view.handle, width * view.elem.bytes())).into(),
            self.optional(&factors.exponents, 8),
            self.optional(&factors.codes, 4),
            factors.weights.as_ref().map(strided).into(),
            batch(axes, *first_chain),
            *offset,
            *step,
            view.axis(2).1,
            view.axis(1).1,
            form,
        )
    }

    fn slots<O: Float, M: Size>(&self, blocks: &Blocks) -> SlotsLaunch<O, M, R> {
        SlotsLaunch::new(
            array(&blocks.buffers.values, blocks.width() * blocks.buffers.scalar.bytes()),
            self.optional(&blocks.buffers.exponents, 8),
            blocks.first,
            blocks.per_chain,
            blocks.stride,
            blocks.content,
            blocks.rows,
            blocks.size,
        )
    }

    fn optional_slots<O: Float, M: Size>(
        &self,
        blocks: Option<&Blocks>,
    ) -> ComptimeOptionArgs<crate::kernels::slots::Slots<O, M>, R> {
        blocks.map(|blocks| self.slots(blocks)).into()
    }
}
