//! The launch shape that spreads a transition over strips.

use crate::kernels::common::PLANE;
use crate::kernels::common::board::slot_words;
use crate::spec::{Limits, Problem, Scalar, Semiring, SourceKind};

/// The vec4s across a strip.
pub const WIDTH: usize = 8;
/// The units that each find the largest of some of a row's peaks.
pub const GATHERERS: usize = 16;
/// The rows that the backward pass posts for each chain in a round, where the forward one posts one.
pub const HANDED_ROWS: usize = 3;
/// One cube reads a smaller transition about as soon as many hand a row on.
const LEAST_SIZE: usize = 416;
/// About the largest board of a forward pass.
const BOARD_BYTES: usize = 64 << 20;
/// The most units in a cube, and the most teams.
const UNITS: usize = 512;
const TEAMS: usize = 8;

/// A cube has a team for each of a few chains, and a team has a unit for each vec4 of the strip in each slice.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct StripShape {
    pub semiring: Semiring,
    /// The states.
    pub size: usize,
    pub teams: usize,
    pub slices: usize,
    /// Whether one launch takes every round, with cubes that wait for each other. If not, each round is a launch.
    pub waits: bool,
}

impl StripShape {
    /// The shape, if strips suit a vector through the problem's chains, or are `forced`. It has the fewest teams that leave each
    /// multiprocessor at most one cube of a round, or else the most that fit.
    pub(crate) fn choose(problem: &Problem, limits: &Limits, forced: bool) -> Option<Self> {
        let (&Problem { semiring, size, chains, .. }, waits) = (problem, limits.cubes_may_wait);
        let serves =
            problem.source == SourceKind::Markov && problem.shared && problem.scalar == Scalar::F32;
        // A launch for each round takes too long, and a cube for each of many chains keeps the device busy.
        let pays = waits && size >= LEAST_SIZE && 2 * chains <= limits.processors();
        let units = 1 << limits.units.min(UNITS).ilog2();
        let shape =
            |teams: usize| Self { semiring, size, teams, slices: units / teams / WIDTH, waits };
        let fits = |shape: &Self| {
            shape.team_units() >= PLANE && shape.shared_bytes() <= limits.shared_bytes
        };
        let fills = |shape: &Self| shape.cubes(chains) <= limits.processors();
        (serves && (pays || forced)).then_some(())?;
        let mut shapes = (0..=TEAMS.ilog2()).map(|power| shape(1 << power)).filter(fits);
        shapes.clone().find(fills).or(shapes.next_back())
    }

    /// The vec4s in a row.
    pub fn vec4s(&self) -> usize {
        self.size.div_ceil(4)
    }

    /// The strips that cover a row.
    pub fn strips(&self) -> usize {
        self.vec4s().div_ceil(WIDTH)
    }

    pub fn team_units(&self) -> usize {
        self.slices * WIDTH
    }

    /// The units in the cube.
    pub fn units(&self) -> usize {
        self.teams * self.team_units()
    }

    /// The vec4s of a row that each unit of a team takes.
    pub fn turns(&self) -> usize {
        self.vec4s().div_ceil(self.team_units())
    }

    /// The cubes of a round over so many `chains`.
    pub fn cubes(&self, chains: usize) -> usize {
        chains.div_ceil(self.teams) * self.strips()
    }

    /// The shared memory of the backward pass, which takes the most, with room for alignment.
    fn shared_bytes(&self) -> usize {
        16 * (self.teams * (3 * self.vec4s() + GATHERERS + 1) + 2 * self.units()) + 256
    }

    /// The forward pass's board, for so many `chains` of so many `steps`.
    pub(crate) fn board_bytes(&self, chains: usize, steps: usize) -> usize {
        (steps / 2 + 1) * chains * 4 * slot_words(self.vec4s())
    }

    /// The most steps of so many `chains` in a pass, which is even.
    pub(crate) fn longest(&self, chains: usize) -> usize {
        2 * (BOARD_BYTES / self.board_bytes(chains, 0)).max(1)
    }

    /// The most loop iterations that a unit makes, besides its waits.
    pub(crate) fn loops(&self) -> usize {
        4 * self.size
    }
}
