//! Turns the host's descriptions into kernels' arguments, and checks their sizes on the way.
//!
//! The kernels do no bounds checks, so each launch's safety rests on these facts:
//!
//! - A [`View`] lies within its buffer, and vectors are used only where an [`Access`] found the last
//!   one whole.
//! - A code names a stored matrix only once its index has been compared with the table's length.
//! - [`states`] and [`codes`] panic unless a buffer holds every slot that the launch reaches.
//! - A buffer that a launch both reads and writes is one argument of it. A stand-in is never touched.
//!
//! Two things are left to the caller, and are not checked. An [`Operand`], with its codes, and any
//! other [`Window`] must have the launch's chains and steps. States whose exponents a kernel uses
//! without asking for their content, such as biases, must be [`SCALED`].

use cubecl::ir::{AddressType, ElemType, StorageType};

use super::bias_array::BiasArrayLaunch;
use super::indexing::{BatchLaunch, PositionsLaunch, RunLayoutLaunch, StridedLaunch};
use super::mark_array::MarkArrayLaunch;
use super::marked::MarkedLaunch;
use super::prelude::*;
use super::scales::ScaleArrayLaunch;
use super::source::SourceLaunch;
use super::state_array::StateArrayLaunch;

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
fn or_stand_in<R: Runtime>(gpu: &Gpu<R>, handle: &Option<Handle>, bytes: usize) -> ArrayArg<R> {
    array(&handle.clone().unwrap_or_else(|| gpu.empty(16)), bytes)
}

/// What every launch starts with: the client, the grid, and the width of the kernel's offsets.
pub type Grid<'a, R> = (&'a ComputeClient<R>, CubeCount, CubeDim, AddressType);

/// At least `count` cubes of `units` units. Offsets are 32-bit, unless one of the `buffers`, each
/// given with the size of its items, is too long for them.
pub fn cubes<'a, 'b, R: Runtime>(
    gpu: &'a Gpu<R>,
    [count, units]: [usize; 2],
    buffers: impl IntoIterator<Item = (&'b Handle, usize)>,
) -> Grid<'a, R> {
    let long = |(handle, item): (&Handle, usize)| handle.size_in_used() / item as u64 >= 1 << 31;
    let address = if buffers.into_iter().any(long) { AddressType::U64 } else { AddressType::U32 };
    (&gpu.client, gpu.grid(count), CubeDim::new_1d(units as u32), address)
}

/// The [`cubes`] for at least `units` units that share nothing.
pub fn flat<'a, 'b, R: Runtime>(
    gpu: &'a Gpu<R>,
    units: usize,
    buffers: impl IntoIterator<Item = (&'b Handle, usize)>,
) -> Grid<'a, R> {
    cubes(gpu, [units.div_ceil(FLAT_UNITS), FLAT_UNITS], buffers)
}

/// `launch!(kernel(grid, arguments..))` launches a kernel on a [`Grid`], with no bounds checks.
macro_rules! launch {
    ($($kernel:ident)::+($grid:expr, $($argument:expr),+ $(,)?)) => {{
        let (client, cubes, units, address) = $grid;
        $($kernel)::+::launch_unchecked(client, cubes, units, address, $($argument),+)
    }};
}
pub(crate) use launch;

pub fn batch<R: Runtime>(axes: &Axes, first: usize) -> BatchLaunch<R> {
    let (sizes, strides) = axes.0.iter().copied().unzip();
    BatchLaunch::new(first, SequenceArg { values: sizes }, SequenceArg { values: strides })
}

pub fn strided<S: Float, R: Runtime>(window: &Window<Scalar>) -> StridedLaunch<S, R> {
    let Window { view, first_chain, offset, step, .. } = window;
    let values = array(&view.handle, view.elem.bytes());
    let batch = batch(&window.batch, *first_chain);
    StridedLaunch::new(values, batch, *offset, *step, view.axis(2).1, view.axis(1).1)
}

pub fn biases<B: Float, R: Runtime>(biases: &BiasRows) -> BiasArrayLaunch<B, R> {
    let &BiasRows { ref rows, steps_per_factor, filled, ragged, .. } = biases;
    let scales = biases.scales.as_ref().map(|all| scales(all, rows.first_chain));
    BiasArrayLaunch::new(strided(rows), scales, steps_per_factor, filled, ragged.into())
}

/// The scales of the chains from the `first` on.
pub fn scales<R: Runtime>(scales: &Scales, first: usize) -> ScaleArrayLaunch<R> {
    let &Scales { ref exponents, ref axes, strides: [pitch, row, column], from, inverse } = scales;
    let (offset, step) = (from.0 * pitch, from.1 * pitch as isize);
    ScaleArrayLaunch::new(
        array(exponents, 8),
        batch(axes, first),
        offset,
        step,
        row,
        column,
        inverse.into(),
    )
}

pub fn runs<R: Runtime>(pass: Pass, moment: Option<Moment>) -> RunLayoutLaunch<R> {
    let moment = moment.unwrap_or(Moment::BeforeStep) as usize;
    RunLayoutLaunch::new(pass.chains, pass.steps, pass.run, pass.runs(), moment)
}

pub fn positions<R: Runtime>(at: Positions) -> PositionsLaunch<R> {
    PositionsLaunch::new(at.chains, at.steps, at.count, at.steps_per_factor)
}

/// The marks of a launch's `chains` chains, which it may add to.
pub fn marks<R: Runtime>(marks: &Marks, chains: usize) -> MarkArrayLaunch<R> {
    let list = marks.list().unwrap_or(0);
    MarkArrayLaunch::new(cells(marks, chains), marks.first, marks.pitch, list)
}

/// The marks of a launch's `chains` chains, which it only reads.
pub fn marked<R: Runtime>(marks: &Marks, chains: usize) -> MarkedLaunch<R> {
    MarkedLaunch::new(cells(marks, chains), marks.first, marks.pitch, marks.together.into())
}

fn cells<R: Runtime>(marks: &Marks, chains: usize) -> ArrayArg<R> {
    let bytes = Marks::bytes(marks.first + chains, marks.pitch);
    assert!(u128::from(marks.cells.size_in_used()) >= bytes);
    array(&marks.cells, 4)
}

/// Any codes, of which the launch reads `steps` for each of `chains`.
pub fn codes<R: Runtime>(
    codes: Option<&Handle>,
    [chains, steps]: [usize; 2],
) -> OptionalArg<Array<u32>, R> {
    assert!(codes.is_none_or(|codes| codes.size_in_used() >= (4 * chains * steps) as u64));
    codes.map(|codes| array(codes, 4))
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
        factors.imaginary.as_ref().map(|(view, _)| array(&view.handle, vector_bytes)),
        or_stand_in(gpu, &factors.exponents, 8),
        or_stand_in(gpu, &factors.codes, 4),
        factors.weights().map(strided),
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
    let exponents = or_stand_in(gpu, &buffer.exponents, 8);
    StateArrayLaunch::new(values, exponents, first, per_chain, stride, content, rows, size)
}

/// [`states`] for a kernel that is compiled with them or without.
pub fn optional<O: Float, M: Size, R: Runtime>(
    gpu: &Gpu<R>,
    given: Option<&States>,
    reach: [usize; 2],
) -> OptionalArg<StateArray<O, M>, R> {
    given.map(|given| states(gpu, given, reach))
}

/// The `given` states, or else ones with no buffer that read as `content`, so that one compiled
/// kernel serves both cases.
pub fn states_or<O: Float, M: Size, R: Runtime>(
    gpu: &Gpu<R>,
    (given, reach): (Option<&States>, [usize; 2]),
    content: u32,
    shape: [usize; 2],
) -> StateArrayLaunch<O, M, R> {
    match given {
        Some(given) => states(gpu, given, reach),
        None => states(gpu, &States::constant(gpu, content, shape), reach),
    }
}
