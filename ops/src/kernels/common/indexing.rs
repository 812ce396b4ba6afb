//! How a launch finds its chains, runs and steps.

use super::prelude::*;

/// Maps a chain's number to an offset, over any batch axes, innermost first.
#[derive(CubeLaunch, CubeType)]
pub struct Batch {
    /// The number, in the whole batch, of the launch's chain 0.
    pub first: usize,
    pub sizes: Sequence<usize>,
    pub strides: Sequence<usize>,
}

#[cube]
impl Batch {
    pub fn offset(&self, chain: usize) -> usize {
        let inner = comptime!(self.sizes.len() - 1);
        let mut remaining = self.first + chain;
        let mut offset = 0usize;
        #[unroll]
        for axis in 0..inner {
            offset += remaining % self.sizes[axis] * self.strides[axis];
            remaining /= self.sizes[axis];
        }
        offset + remaining * self.strides[inner]
    }
}

/// How a pass cuts each chain into runs.
#[derive(CubeLaunch, CubeType)]
pub struct RunLayout {
    pub chains: usize,
    /// The steps in a chain.
    pub steps: usize,
    /// The steps in every run but the last.
    pub length: usize,
    /// The runs in a chain.
    pub count: usize,
    /// The [`Moment`] at which a fold that emits states takes each, as its number.
    /// That of [`Moment::BeforeStep`] is 0.
    pub moment: usize,
}

#[cube]
impl RunLayout {
    /// The slot of the state that comes before `step`, and whether the run `start..end` writes it.
    pub fn state_slot(&self, step: usize, start: usize, end: usize) -> (usize, bool) {
        let halve = self.moment / 2;
        let after = step > start && (step & halve) == 0;
        (
            select(self.moment == 0, step, (step - 1) >> halve),
            select(self.moment == 0, step < end, after),
        )
    }
}

/// Lets a second launch redo the runs that a quick kernel could not get right, with no read-back:
/// its cubes leave at once unless one of their run's `per_run` flags is set.
#[derive(CubeLaunch, CubeType)]
pub struct RedoMask {
    pub flags: Array<u32>,
    pub per_run: usize,
}

#[cube]
impl RedoMask {
    pub fn has(&self, run: usize) -> bool {
        let mut any = 0u32;
        for flag in 0..self.per_run {
            any |= self.flags[run * self.per_run + flag];
        }
        any != 0
    }
}

/// Some whole factors of each chain, for the kernels that take every position by itself.
#[derive(Debug, Clone, Copy, CubeLaunch, CubeType)]
pub struct Positions {
    pub chains: usize,
    /// The steps in a chain, which are `count × steps_per_factor`.
    pub steps: usize,
    pub count: usize,
    pub steps_per_factor: usize,
}

impl Positions {
    pub fn new(chains: usize, steps: usize, steps_per_factor: usize) -> Self {
        Self { chains, steps, count: steps / steps_per_factor, steps_per_factor }
    }

    /// The chains, and the slots of each, of states that have one for each step.
    pub fn by_step(&self) -> [usize; 2] {
        [self.chains, self.steps]
    }
}

#[cube]
impl Positions {
    /// Whether a chain takes a `step`, as it takes all if there are no `codes`.
    pub fn is_used(&self, codes: &Optional<Array<u32>>, chain: usize, step: usize) -> bool {
        let mut used = true;
        #[comptime]
        if let Optional::Some(codes) = codes {
            used = codes[chain * self.steps + step] != UNUSED;
        }
        used
    }
}

/// `[..b, steps, rows, size]` scalars, at any strides.
#[derive(CubeLaunch, CubeType)]
pub struct Strided<S: Float> {
    pub values: Array<S>,
    pub batch: Batch,
    pub offset: usize,
    pub step: isize,
    pub row: usize,
    pub column: usize,
}

#[cube]
impl<S: Float> Strided<S> {
    /// Where a step of a chain starts.
    pub fn start(&self, chain: usize, step: usize) -> usize {
        self.offset + self.batch.offset(chain) + along(step, self.step)
    }
}

/// A vec4 of the row at `start`, or zeros if it is not `wanted`.
#[cube]
pub fn read<F: Float, S: Float>(
    tensor: &Strided<S>,
    start: usize,
    vec4: usize,
    wanted: bool,
    #[comptime] size: usize,
) -> Vec4<F> {
    let mut value = Vec4::<F>::new(F::new(0.0));
    #[unroll]
    for lane in 0..comptime!(size.min(4)) {
        if wanted && vec4 * 4 + lane < size {
            value[lane] = F::cast_from(tensor.values[start + (vec4 * 4 + lane) * tensor.column]);
        }
    }
    value
}
