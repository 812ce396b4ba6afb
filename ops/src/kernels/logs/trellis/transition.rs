//! A unit's column of the transition, and the state that it meets.

use cubecl::prelude::*;

use crate::kernels::Quad;
use crate::kernels::logs::numbers::{exp, exp_share, finite_or_zero, never, trimmed};
use crate::kernels::source::{Factor, Source};
use crate::plan::TrellisShape;
use crate::tuning::PLANE;

/// Whether this unit has a state. The others fill the cube's last plane.
#[cube]
pub fn has_state(#[comptime] size: usize) -> bool {
    let mut has = true;
    if comptime!(!size.is_multiple_of(PLANE)) {
        has = (UNIT_POS as usize) < size;
    }
    has
}

/// One value from each unit of the cube.
#[derive(CubeType)]
pub struct Board<F: Float> {
    values: SharedMemory<F>,
    #[cube(comptime)]
    quads: usize,
}

#[cube]
impl<F: Float> Board<F> {
    pub fn new(#[comptime] shape: TrellisShape) -> Board<F> {
        let values = SharedMemory::new_aligned(comptime!(shape.units()), 16usize);
        Board::<F> { values, quads: comptime!(shape.quads()) }
    }

    /// Others may read it after a barrier.
    pub fn post(&mut self, value: F) {
        self.values[UNIT_POS as usize] = value;
    }

    pub fn quad(&self, quad: usize) -> Quad<F> {
        let mut value = Quad::<F>::empty();
        #[unroll]
        for lane in 0..4usize {
            value[lane] = self.values[quad * 4 + lane];
        }
        value
    }

    pub fn dot(&self, line: &Array<Quad<F>>) -> F {
        let mut sums = self.quad(0usize) * line[0];
        #[unroll]
        for quad in 1..comptime!(self.quads) {
            sums = fma(self.quad(quad), line[quad], sums);
        }
        total::<F>(sums)
    }

    pub fn sum(&self) -> F {
        let mut sums = self.quad(0usize);
        #[unroll]
        for quad in 1..comptime!(self.quads) {
            sums += self.quad(quad);
        }
        total::<F>(sums)
    }

    pub fn largest(&self) -> F {
        let mut peaks = self.quad(0usize);
        #[unroll]
        for quad in 1..comptime!(self.quads) {
            peaks = max(peaks, self.quad(quad));
        }
        largest::<F>(peaks)
    }
}

#[cube]
pub fn total<F: Float>(x: Quad<F>) -> F {
    (x[0] + x[1]) + (x[2] + x[3])
}

#[cube]
fn largest<F: Float>(x: Quad<F>) -> F {
    max(max(x[0], x[1]), max(x[2], x[3]))
}

/// A quad of this unit's column of the transition, or else of its row, with −∞ outside it.
#[cube]
pub fn line_quad<F: Float, S: Float, N: Size>(
    source: &Source<S, N>,
    factor: &Factor,
    quad: usize,
    #[comptime] column: bool,
) -> Quad<F> {
    let size = comptime!(source.form.size);
    let own = min(UNIT_POS as usize, size - 1);
    let mut value = Quad::<F>::empty();
    #[unroll]
    for lane in 0..4usize {
        let other = min(quad * 4 + lane, size - 1);
        let (row, across) = if comptime!(column) { (other, own) } else { (own, other) };
        value[lane] = source.scalar::<F>(factor.base + row * source.row + across * source.column);
    }
    trimmed::<F>(value, quad, has_state(size), size)
}

#[derive(CubeType)]
pub struct Transition<F: Float> {
    pub factor: Factor,
    /// The exponentials of the column less its level.
    column: Array<Quad<F>>,
    /// The column's largest entry, or zero if that is not finite.
    pub level: F,
    /// Whether the column is all −∞.
    pub barred: bool,
    /// The state, and its exponentials.
    logs: Board<F>,
    weights: Board<F>,
}

#[cube]
impl<F: Float> Transition<F> {
    pub fn new<S: Float, N: Size>(
        source: &Source<S, N>,
        chain: usize,
        #[comptime] shape: TrellisShape,
    ) -> Transition<F> {
        let factor = Factor { base: source.origin(chain), code: 0u32 };
        let mut column = Array::<Quad<F>>::new(comptime!(shape.quads()));
        let mut peaks = Quad::<F>::new(never::<F>());
        #[unroll]
        for quad in 0..comptime!(shape.quads()) {
            column[quad] = line_quad::<F, S, N>(source, &factor, quad, true);
            peaks = max(peaks, column[quad]);
        }
        let peak = largest::<F>(peaks);
        let levels = finite_or_zero::<F>(Quad::<F>::new(peak));
        #[unroll]
        for quad in 0..comptime!(shape.quads()) {
            column[quad] = exp::<F>(column[quad] - levels);
        }
        Transition::<F> {
            factor,
            column,
            level: levels[0],
            barred: peak == never::<F>(),
            logs: Board::<F>::new(shape),
            weights: Board::<F>::new(shape),
        }
    }

    /// Shares this unit's entry of the state, and returns its exponential. A barrier must follow.
    pub fn share(&mut self, entry: F) -> F {
        let weight = exp::<F>(Quad::<F>::new(entry))[0];
        self.logs.post(entry);
        self.weights.post(weight);
        weight
    }

    /// The sum of the exponentials of this unit's terms less its level, by a real product.
    pub fn real_sum(&self) -> F {
        self.weights.dot(&self.column)
    }

    /// The largest of those terms, or zero if that is not finite, and the same sum from that level.
    pub fn exact_sum<S: Float, N: Size>(&self, source: &Source<S, N>) -> (F, F) {
        let quads = comptime!(self.logs.quads);
        let mut peaks = Quad::<F>::new(never::<F>());
        for quad in 0..quads {
            let line = line_quad::<F, S, N>(source, &self.factor, quad, true);
            peaks = max(peaks, self.logs.quad(quad) + line);
        }
        let levels = finite_or_zero::<F>(Quad::<F>::new(largest::<F>(peaks)));
        let mut sums = Quad::<F>::new(F::new(0.0));
        for quad in 0..quads {
            let line = line_quad::<F, S, N>(source, &self.factor, quad, true);
            sums += exp_share::<F>(self.logs.quad(quad) + line - levels);
        }
        (levels[0], total::<F>(sums))
    }
}
