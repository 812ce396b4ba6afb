//! Launches the passes over small Markov chains.

use cubecl::ir::{ElemType, UIntKind};

use super::TrellisShape;
use super::backward::{trellis_backward, trellis_trace};
use super::forward::{PointersLaunch, trellis_forward};
use super::tile::{MOVING, SequencesLaunch};
use crate::kernels::common::prelude::*;
use crate::kernels::indices::{integers, stored_type};

/// Whole chains, whose steps in the `pass` are their positions. Each window starts at position 0, and has the pass's
/// chains, positions and type. Integers come with the least that is out of range.
pub struct Trellis<'a, R: Runtime> {
    pub gpu: &'a Gpu<R>,
    pub pass: Pass,
    pub marks: &'a Marks,
    pub transition: Window<Scalar>,
    pub weights: Window<Scalar>,
    pub symbols: Option<(Window<ElemType>, usize)>,
    pub lengths: Option<(Window<ElemType>, usize)>,
    pub mask: Option<(Window<ElemType>, usize)>,
    /// Whether position 0 has a transition.
    pub continuing: bool,
}

/// What a pass forward leaves for the one back.
#[derive(Clone, Copy, Default)]
pub struct Leaves<'a> {
    /// The state before each position, in dense rows.
    pub states: Option<&'a Handle>,
    /// Each position's back-pointers, packed, and each run's.
    pub pointers: Option<(&'a Handle, &'a States)>,
}

impl<R: Runtime> Trellis<'_, R> {
    /// Takes each run from its slot of `starts`, and writes each chain's last state to `ends`. Without starts,
    /// it writes each run's product there.
    pub fn forward(
        &self,
        shape: TrellisShape,
        starts: Option<&States>,
        ends: &States,
        Leaves { states, pointers }: Leaves,
    ) {
        let (gpu, pass) = (self.gpu, self.pass);
        assert!(ends.rows == shape.rows && ends.content == SCALED);
        assert!(starts.is_none_or(|starts| starts.content == SCALED && shape.rows == 1));
        let reach = if starts.is_some() { [pass.chains, 1] } else { pass.by_run() };
        let left = states.into_iter().chain(pointers.map(|(packed, _)| packed));
        let pointers = pointers.map(|(packed, composed)| {
            let composed = args::states(gpu, composed, pass.by_run());
            PointersLaunch::new(self.packed(shape, packed), composed)
        });
        // SAFETY: A spare unit reads the first position of a run that exists, and writes nothing. The others touch only
        // their chain's marks, their run's slots and pointers, and the positions of their cube's runs, which have been
        // checked. A symbol picks a row only if it is in range.
        unsafe {
            launch!(trellis_forward(
                self.grid(shape, left.chain([&ends.buffer.values])),
                ends.width(),
                args::strided(&self.transition),
                self.sequences(),
                args::optional(gpu, starts, pass.by_run()),
                args::states(gpu, ends, reach),
                states.map(|states| self.rows(shape, states)),
                pointers,
                args::marks(self.marks, pass.chains),
                args::runs(pass, None),
                shape,
                self.types(),
            ));
        }
    }

    /// Carries the gradient back from each run's slot of `ends`, and turns the state before each position in `rows`
    /// into the marginals after it. With `gradients`, it leaves the gradient by each position's weights there instead, and
    /// writes each run's by the transition and each chain's by its start.
    pub fn backward(
        &self,
        shape: TrellisShape,
        ends: &States,
        rows: &Handle,
        gradients: Option<[&States; 2]>,
    ) {
        let (gpu, pass) = (self.gpu, self.pass);
        assert!(shape.rows == 1 && (gradients.is_none() || shape.unrolls()));
        let [moves, starts] = [0, 1].map(|nth| gradients.map(|both| both[nth]));
        let buffers = moves.map(|moves| &moves.buffer.values).into_iter().chain([rows]);
        // SAFETY: A spare unit reads the first position of a run that exists, and writes nothing. The others touch only
        // their run's slots and the positions of their cube's runs, which have been checked.
        unsafe {
            launch!(trellis_backward(
                self.grid(shape, buffers),
                ends.width(),
                args::strided(&self.transition),
                self.sequences(),
                args::states(gpu, ends, pass.by_run()),
                self.rows(shape, rows),
                args::optional(gpu, moves, pass.by_run()),
                args::optional(gpu, starts, [pass.chains, 1]),
                args::runs(pass, None),
                shape,
                self.types(),
            ));
        }
    }

    /// Follows the `packed` pointers back from each run's slot of `ends`, and writes each chain's first state
    /// and the one after each position to `path`.
    pub fn trace(&self, shape: TrellisShape, packed: &Handle, ends: &States, path: &Handle) {
        let pass = self.pass;
        assert!(path.size_in_used() >= (4 * pass.chains * (pass.steps + 1)) as u64);
        // SAFETY: A unit reads the slot and the pointers of a run that exists, and writes only the positions of its cube's
        // runs. All three buffers have been checked.
        unsafe {
            launch!(trellis_trace(
                self.grid(shape, [packed, path]),
                ends.width(),
                self.packed(shape, packed),
                args::states(self.gpu, ends, pass.by_run()),
                array(path, 4),
                args::runs(pass, None),
                shape,
                args::storage(pass.scalar),
            ));
        }
    }

    /// Makes room for a launch that also takes some `buffers`, and gives its grid.
    fn grid<'b>(
        &'b self,
        shape: TrellisShape,
        buffers: impl IntoIterator<Item = &'b Handle>,
    ) -> args::Grid<'b, R> {
        let Pass { chains, steps, run, scalar } = self.pass;
        let step = Step::new([shape.rows, shape.size], scalar, shape.semiring);
        self.gpu.spend(chains * steps, step, run * shape.loops_per_step());
        let floats = [&self.transition, &self.weights].map(|window| window.view.items());
        let integers = [&self.symbols, &self.lengths, &self.mask].into_iter().flatten();
        let all = integers.map(|(window, _)| window.view.items()).chain(floats);
        let cubes = (chains * self.pass.runs()).div_ceil(shape.runs);
        let all = all.chain(buffers.into_iter().map(|buffer| (buffer, 4)));
        args::cubes(self.gpu, [cubes, shape.units()], all)
    }

    fn sequences<F: Float, I: Int, L: Int>(&self) -> SequencesLaunch<F, I, L, R> {
        SequencesLaunch::new(
            args::strided(&self.weights),
            self.symbols.as_ref().map(integers),
            self.lengths.as_ref().map(integers),
            self.mask.as_ref().map(integers),
            if self.continuing { MOVING } else { OMITTED },
        )
    }

    /// The types of the floats, the symbols and the lengths.
    fn types(&self) -> [StorageType; 3] {
        let unused = ElemType::UInt(UIntKind::U32);
        let [symbols, lengths] = [&self.symbols, &self.lengths]
            .map(|all| all.as_ref().map_or(unused, |(all, _)| stored_type(&all.view)).into());
        [args::storage(self.pass.scalar), symbols, lengths]
    }

    /// A buffer that must have a row for each position.
    fn rows(&self, shape: TrellisShape, rows: &Handle) -> ArrayArg<R> {
        let Pass { chains, steps, scalar, .. } = self.pass;
        assert!(rows.size_in_used() >= (chains * steps * shape.size * scalar.bytes()) as u64);
        array(rows, scalar.bytes())
    }

    /// A buffer that must have room for the pointers of whole runs.
    fn packed(&self, shape: TrellisShape, packed: &Handle) -> ArrayArg<R> {
        assert!(u128::from(packed.size_in_used()) >= shape.pointer_bytes(self.pass));
        array(packed, 4)
    }
}
