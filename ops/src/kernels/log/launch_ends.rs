//! Launches the kernels at either end of a chain of logarithms, and those that read off its results.

use cubecl::prelude::*;
use cubecl::server::Handle;

use super::ends::{self, PathLaunch};
use super::launch::states_or;
use crate::device::{Gpu, States, Window, ZERO};
use crate::kernels::common::{Positions, args};
use crate::spec::{Scalar, Semiring};

/// Copies each chain's start to its slot 0.
pub fn initialise<R: Runtime>(gpu: &Gpu<R>, start: &Window<Scalar>, chains: usize, out: &States) {
    let (cubes, units) = gpu.flat(chains * out.rows * out.size.div_ceil(4));
    // SAFETY: Each unit copies up to four entries of one chain's row, and spare units do nothing.
    unsafe {
        ends::open::launch_unchecked::<R>(
            &gpu.client,
            cubes,
            units,
            args::addressing([start.view.items(), out.items()]),
            out.width(),
            args::strided(start),
            args::states(gpu, out, [chains, 1]),
            chains,
            [out.buffer.scalar, start.view.elem].map(args::storage),
        );
    }
}

/// What becomes of the product of each chain's last state with its end.
#[derive(Default)]
pub struct Totals<'a> {
    /// Where the product goes.
    pub values: Option<&'a States>,
    /// Where its gradient by the state goes.
    pub gradients: Option<&'a States>,
    /// What that gradient is multiplied by, if not 1.
    pub upstream: Option<Window<Scalar>>,
}

/// Multiplies the `last` state of each of `chains` by its `end`.
pub fn totals<R: Runtime>(
    gpu: &Gpu<R>,
    (semiring, chains): (Semiring, usize),
    last: &States,
    end: &Window<Scalar>,
    Totals { values, gradients, upstream }: Totals,
) {
    assert!(upstream.iter().all(|upstream| upstream.view.elem == end.view.elem));
    let (scalar, (cubes, units), reach) = (last.buffer.scalar, gpu.flat(chains), [chains, 1]);
    let total = values.map_or(scalar, |values| values.buffer.scalar);
    let windows = upstream.iter().chain([end]).map(|window| window.view.items());
    // SAFETY: Each unit takes one chain's row and its slot 0, and spare units leave at once.
    unsafe {
        ends::close::launch_unchecked::<R>(
            &gpu.client,
            cubes,
            units,
            args::addressing(windows.chain([last.items()])),
            last.width(),
            args::states(gpu, last, reach),
            args::strided(end),
            upstream.as_ref().map(args::strided).into(),
            states_or(gpu, (values, reach), ZERO, [1, 1]),
            states_or(gpu, (gradients, reach), ZERO, [1, last.size]),
            chains,
            semiring == Semiring::MaxPlus,
            [scalar, end.view.elem, total].map(args::storage),
        );
    }
}

/// Writes the total's gradient by the state after each position, scaled to add up to 1.
pub fn marginals<R: Runtime>(
    gpu: &Gpu<R>,
    at: Positions,
    adjoints: &States,
    codes: Option<&Handle>,
    out: &States,
) {
    let (cubes, units) = gpu.flat(at.chains * at.count());
    // SAFETY: Each unit reads one step's slot and code and writes one position's slot, which `args` has
    // checked. Spare units leave at once.
    unsafe {
        ends::marginals::launch_unchecked::<R>(
            &gpu.client,
            cubes,
            units,
            args::addressing([out.items()]),
            adjoints.width(),
            args::states(gpu, adjoints, at.by_step()),
            args::codes(codes, at.by_step()),
            args::states(gpu, out, [at.chains, at.count()]),
            args::span(at),
            [adjoints.buffer.scalar, out.buffer.scalar].map(args::storage),
        );
    }
}

/// Position `p` of chain `c` goes to the `i32` at `first + c × pitch + p × direction` in `path`.
pub struct PathSlots<'a> {
    pub path: &'a Handle,
    pub first: usize,
    pub pitch: usize,
    pub direction: isize,
}

/// Writes the state that the best path is in after each position: the one with a nonzero adjoint.
pub fn traceback<R: Runtime>(gpu: &Gpu<R>, at: Positions, adjoints: &States, slots: PathSlots) {
    let PathSlots { path, first, pitch, direction } = slots;
    let last = first.strict_add_signed((at.count() as isize - 1) * direction);
    assert!(4 * (first.max(last) + (at.chains - 1) * pitch) < path.size_in_used() as usize);
    let (cubes, units) = gpu.flat(at.chains * at.count());
    // SAFETY: Each unit reads one step's slot and writes one integer, and the first and the last of
    // those are within the path. Spare units leave at once.
    unsafe {
        ends::trace::launch_unchecked::<R>(
            &gpu.client,
            cubes,
            units,
            args::addressing([(path, 4)]),
            adjoints.width(),
            args::states(gpu, adjoints, at.by_step()),
            PathLaunch::new(args::array(path, 4), first, pitch, direction),
            args::span(at),
            args::storage(adjoints.buffer.scalar),
        );
    }
}
