//! What a device can do.

use super::{Budget, Error, Problem, Step, count};

/// The loop iterations that one unit may make in one launch on a software adapter. lavapipe silently
/// leaves every loop after 65,535.
pub const LOOP_BUDGET: usize = 60_000;
/// The multiprocessors assumed of a device that does not say. An H100 has 132.
const ASSUMED_PROCESSORS: usize = 128;

/// What a device can do. The planner sees this, and never the device's name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Limits {
    /// The shared memory that one cube may use.
    pub shared_bytes: usize,
    /// The units in the largest cube.
    pub units: usize,
    /// The cubes along each axis of the largest grid.
    pub grid: [u32; 3],
    /// The size of the largest buffer.
    pub buffer_bytes: u64,
    /// The multiprocessors, if the device says.
    pub processors: Option<usize>,
    /// The loop iterations that one unit may make in one launch.
    pub loops: usize,
    /// The most that one launch may do, unless the device is known to have no watchdog.
    pub budget: Option<Budget>,
    /// Whether kernels may compute in f64.
    pub f64: bool,
    /// The multiply-adds in f32 that take as long as one in f64.
    pub f64_cost: usize,
    /// Whether planes of 32 units multiply 16×16 by 16×8 tiles of f16 into f32, in CUDA's layout.
    pub tensor_cores: bool,
    /// Whether a cube that has started goes on to its end while others wait for it.
    pub cubes_may_wait: bool,
}

impl Limits {
    /// The least that WebGPU promises.
    pub const PORTABLE: Self = Self {
        shared_bytes: 16 << 10,
        units: 256,
        grid: [65_535; 3],
        buffer_bytes: 128 << 20,
        processors: None,
        loops: LOOP_BUDGET,
        budget: Some(Budget::MODEST),
        f64: false,
        f64_cost: 64,
        tensor_cores: false,
        cubes_may_wait: false,
    };

    /// The multiprocessors to plan for.
    pub(crate) fn processors(&self) -> usize {
        self.processors.unwrap_or(ASSUMED_PROCESSORS)
    }

    /// How many such steps one launch may take.
    pub(crate) fn launch_steps(&self, step: Step) -> usize {
        self.budget.map_or(usize::MAX, |budget| budget.steps(step))
    }

    /// The loop iterations to plan for one unit in one launch: what it may make, and has time for.
    pub(crate) fn launch_loops(&self) -> usize {
        self.budget.map_or(self.loops, |budget| budget.loops.min(self.loops))
    }

    /// The largest buffer for which cubecl's pool does not take a page as large as any buffer can be.
    /// On CUDA such a page is a quarter of the card.
    pub(crate) fn pooled_bytes(&self) -> u64 {
        self.buffer_bytes.div_ceil(8)
    }

    /// Refuses a problem whose least scratch does not fit in one buffer.
    pub fn admit(&self, problem: &Problem) -> Result<(), Error> {
        let bytes = problem.padded().matrix_bytes().saturating_mul(2);
        self.hold("scratch for two partial products", bytes)
    }

    /// The bytes of an array of `shape` whose items take `item` bytes, if they fit in one buffer.
    pub fn array(&self, what: &'static str, shape: &[usize], item: usize) -> Result<usize, Error> {
        let bytes = count(shape).saturating_mul(item as u128);
        self.hold(what, bytes).map(|()| bytes as usize)
    }

    /// Refuses `bytes` that do not fit in one buffer.
    pub fn hold(&self, what: &'static str, bytes: u128) -> Result<(), Error> {
        if bytes > u128::from(self.buffer_bytes) {
            return Err(Error::TooLarge { what, bytes, limit: self.buffer_bytes });
        }
        Ok(())
    }
}
