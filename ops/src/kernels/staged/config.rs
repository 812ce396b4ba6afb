//! The launch shape of the staged scan, and its constants. They come from a model of an H100's latencies.

use std::fmt;

use crate::device::FLAT_UNITS;
use crate::kernels::common::{PLANE, Pass};
use crate::kernels::unit::UnitShape;
use crate::spec::{Limits, Problem, Semiring, SourceKind};

/// The most loop iterations that a unit makes for one step.
pub const LOOPS_PER_STEP: usize = 8;
/// The fewest movers of a chain. So many `f32`s fill a sector of memory.
const FEWEST_MOVERS: usize = 8;
/// The most cubes that one multiprocessor holds at once.
const RESIDENT_CUBES: usize = 4;
/// For each size from 1 on, the steps of a tile that a mover takes, and those of a burst. Either keeps some tens of
/// values in registers. Larger sizes have one of each.
const STEPS: [[usize; 2]; 6] = [[8, 16], [4, 8], [2, 4], [2, 4], [1, 2], [1, 2]];
/// The largest size whose record fits a unit's registers.
const LARGEST_SIZE: usize = 12;
/// The largest size at which the movers keep up with writing gradients, and the twins' tiles fit.
const CONTRACTED_SIZE: usize = 8;
/// Above this size, staging a factor that is in the cache anyway takes longer than its step.
const CHEAP_SIZE: usize = 4;

/// Which chains take the staged scan.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct StagedParams {
    /// The fewest chains for each multiprocessor. Fewer end sooner parallel in time.
    pub fewest_chains: usize,
    /// The chains for each multiprocessor from which a table or a Markov chain of a larger size is left to the folds,
    /// since so many hide each other's waits for the cache.
    pub crowd: usize,
    /// The fewest steps. A shorter chain leaves most of a tile empty.
    pub fewest_steps: usize,
}

impl Default for StagedParams {
    fn default() -> Self {
        Self { fewest_chains: 3, crowd: 64, fewest_steps: 32 }
    }
}

/// How a cube stages its chains' steps.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct StagedShape {
    /// The size of a factor.
    pub size: usize,
    /// The movers in a cube. A plane of walkers follows them.
    pub movers: usize,
    /// The steps of a tile that one mover takes.
    pub depth: usize,
    /// The steps that a walker takes between two checks of its range. It divides a tile.
    pub burst: usize,
}

impl StagedShape {
    /// The shape with the largest tiles that fits the device, if the scan suits these chains' vectors.
    pub fn choose(problem: &Problem, limits: &Limits, params: &StagedParams) -> Option<Self> {
        let &Problem { size, chains, steps, source, .. } = problem;
        let ([depth, burst], share) =
            (*STEPS.get(size - 1).unwrap_or(&[1, 1]), chains / limits.processors());
        let cached = matches!(source, SourceKind::Table(_) | SourceKind::Markov);
        let suits = problem.semiring == Semiring::Real
            && (source != SourceKind::Scaled && size <= LARGEST_SIZE)
            && (share >= params.fewest_chains && steps >= params.fewest_steps)
            && !(cached && size > CHEAP_SIZE && share >= params.crowd);
        let shape = |power: u32| {
            let (movers, depth) =
                (FLAT_UNITS.min(1 << power), (1usize << power).div_ceil(FLAT_UNITS));
            Self { size, movers, depth, burst: burst.min(FEWEST_MOVERS * depth) }
        };
        let fits = |shape: &Self| {
            shape.shared_bytes(problem.scalar.bytes()) <= limits.shared_bytes
                && shape.units() <= limits.units
        };
        // A multiprocessor should hold a few cubes, so large records come in half as many.
        let most = (FLAT_UNITS * depth) >> usize::from(size > CONTRACTED_SIZE);
        (PLANE.ilog2()..=most.ilog2()).rev().map(shape).find(fits).filter(|_| suits)
    }

    /// Whether a scan of adjoints can write gradients.
    pub fn contracts(&self) -> bool {
        self.size <= CONTRACTED_SIZE
    }

    pub fn units(&self) -> usize {
        self.movers + PLANE
    }

    /// The movers of each chain of a launch: as many as its steps can use, while all the cubes run at once.
    pub fn team(&self, Pass { chains, steps, scalar, .. }: Pass, limits: &Limits) -> usize {
        let resident =
            (limits.shared_bytes / self.shared_bytes(scalar.bytes())).min(RESIDENT_CUBES);
        let room = limits.processors() * resident * self.movers / chains;
        1 << room.min(steps / self.depth).clamp(FEWEST_MOVERS, PLANE).ilog2()
    }

    /// The shape of the row that a walker holds.
    pub fn unit(&self) -> UnitShape {
        UnitShape { size: self.size, rows: 1, depth: 1, copies: 1 }
    }

    /// The slots of a tile. Each chain has one more than its steps, which also puts the walkers on different banks.
    pub fn slots(&self) -> usize {
        self.movers * self.depth + self.movers / FEWEST_MOVERS
    }

    /// The values in a step's record: its factor, row-major, and then its bias if the scan is `adding`.
    pub fn record(&self, adding: bool) -> usize {
        self.size * (self.size + usize::from(adding))
    }

    /// The width of the vectors that hold a record.
    pub fn width(&self, adding: bool) -> usize {
        self.record(adding).min(4)
    }

    /// The vectors from one record to the next. An odd number spreads them over the banks.
    pub fn pitch(&self, adding: bool) -> usize {
        let vectors = self.record(adding).div_ceil(self.width(adding));
        vectors | usize::from(vectors > 2)
    }

    /// The most shared memory: two tiles of records and of states for the walkers and two for any twins, with room to
    /// align them.
    pub fn shared_bytes(&self, bytes: usize) -> usize {
        let values = self.pitch(true) * self.width(true) + (self.size | 1);
        (2 << usize::from(self.contracts())) * self.slots() * (values * bytes + 8) + 128
    }
}

impl fmt::Display for StagedShape {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "staged {}x{}x{}", self.movers, self.depth, self.burst)
    }
}
