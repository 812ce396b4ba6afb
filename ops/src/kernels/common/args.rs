//! Turns the host's descriptions into kernels' arguments, and checks their sizes on the way.
//!
//! The kernels do no bounds checks, so each launch's safety rests on what is established here:
//!
//! - A [`View`](crate::device::View) lies within its buffer, and vectors are used only where an
//!   [`Access`] found the last one whole.
//! - A code names a stored matrix only once its index has been compared with the table's length.
//! - [`states`] and [`codes`] panic unless a buffer holds every slot that the launch reaches.
//! - A buffer that a launch both reads and writes is one argument of it. A stand-in is never touched.

use cubecl::ir::{AddressType, ElemType, StorageType};
use cubecl::prelude::*;
use cubecl::server::Handle;

use super::indexing::{BatchLaunch, RunsLaunch, SpanLaunch, StridedLaunch};
use super::source::SourceLaunch;
use super::state_array::StateArrayLaunch;
use super::{Access, Moment, Operand, Pass, Positions, StateArray};
use crate::device::{Axes, Gpu, States, Window};
use crate::spec::Scalar;

pub fn storage(scalar: Scalar) -> StorageType {
    ElemType::from(scalar).into()
}

/// All of a buffer, as items of `item_bytes` each.
pub fn array<R: Runtime>(handle: &Handle, item_bytes: usize) -> ArrayArg<R> {
    let len = handle.size_in_used() as usize / item_bytes;
    // SAFETY: The length is the buffer's own.
    unsafe { ArrayArg::from_raw_parts(handle.clone(), len) }
}

/// A buffer, or a stand-in for an argument that the kernel does not touch.
fn array_or_stand_in<R: Runtime>(
    gpu: &Gpu<R>,
    handle: &Option<Handle>,
    bytes: usize,
) -> ArrayArg<R> {
    array(&handle.clone().unwrap_or_else(|| gpu.empty(16)), bytes)
}

/// 32-bit offsets, unless a buffer, given with the size of its items, is too long for them.
pub fn addressing<'a>(buffers: impl IntoIterator<Item = (&'a Handle, usize)>) -> AddressType {
    let long = |(handle, item): (&Handle, usize)| handle.size_in_used() / item as u64 >= 1 << 31;
    if buffers.into_iter().any(long) { AddressType::U64 } else { AddressType::U32 }
}

pub fn batch<R: Runtime>(axes: &Axes, first: usize) -> BatchLaunch<R> {
    let (mut sizes, mut strides) = (SequenceArg::new(), SequenceArg::new());
    for &(size, stride) in &axes.0 {
        sizes.push(size);
        strides.push(stride);
    }
    BatchLaunch::new(first, sizes, strides)
}

pub fn strided<S: Float, R: Runtime>(window: &Window<Scalar>) -> StridedLaunch<S, R> {
    let Window { view, first_chain, offset, step, .. } = window;
    let (values, batch) =
        (array(&view.handle, view.elem.bytes()), batch(&window.batch, *first_chain));
    StridedLaunch::new(values, batch, *offset, *step, view.axis(2).1, view.axis(1).1)
}

pub fn runs<R: Runtime>(pass: Pass, moment: Option<Moment>) -> RunsLaunch<R> {
    let moment = moment.unwrap_or(Moment::BeforeStep) as usize;
    RunsLaunch::new(pass.chains, pass.steps, pass.run, pass.runs(), moment)
}

pub fn span<R: Runtime>(at: Positions) -> SpanLaunch<R> {
    SpanLaunch::new(at.chains, at.steps, at.count(), at.steps_per_factor)
}

/// Any codes, of which the launch reads `steps` for each of `chains`.
pub fn codes<R: Runtime>(
    codes: Option<&Handle>,
    [chains, steps]: [usize; 2],
) -> ComptimeOptionArgs<Array<u32>, R> {
    assert!(codes.is_none_or(|codes| codes.size_in_used() >= (4 * chains * steps) as u64));
    codes.map(|codes| array(codes, 4)).into()
}

pub fn source<S: Float, N: Size, R: Runtime>(
    gpu: &Gpu<R>,
    factors: &Operand,
    Access { width, layout }: Access,
) -> SourceLaunch<S, N, R> {
    let Window { view, batch: axes, first_chain, offset, step } = &factors.values;
    let vector_bytes = width * view.elem.bytes();
    SourceLaunch::new(
        array(&view.handle, vector_bytes),
        factors.imaginary.as_ref().map(|(view, _)| array(&view.handle, vector_bytes)).into(),
        array_or_stand_in(gpu, &factors.exponents, 8),
        array_or_stand_in(gpu, &factors.codes, 4),
        factors.weights().map(strided).into(),
        batch(axes, *first_chain),
        *offset,
        *step,
        view.axis(2).1,
        view.axis(1).1,
        layout,
    )
}

/// States, of which the launch reaches so many chains and so many slots of each.
pub fn states<O: Float, M: Size, R: Runtime>(
    gpu: &Gpu<R>,
    states: &States,
    reach: [usize; 2],
) -> StateArrayLaunch<O, M, R> {
    assert!(states.hold(reach), "a launch reaches {reach:?} of {states:?}");
    let &States { ref buffer, rows, size, first, per_chain, stride, content } = states;
    let values = array(&buffer.values, states.width() * buffer.scalar.bytes());
    let exponents = array_or_stand_in(gpu, &buffer.exponents, 8);
    StateArrayLaunch::new(values, exponents, first, per_chain, stride, content, rows, size)
}

/// [`states`] for a kernel that is compiled with them or without.
pub fn optional<O: Float, M: Size, R: Runtime>(
    gpu: &Gpu<R>,
    given: Option<&States>,
    reach: [usize; 2],
) -> ComptimeOptionArgs<StateArray<O, M>, R> {
    given.map(|given| states(gpu, given, reach)).into()
}
