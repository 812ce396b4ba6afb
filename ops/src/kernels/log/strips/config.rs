//! The launch shape that spreads a transition over strips.

use crate::kernels::common::PLANE;
use crate::spec::{Limits, Problem, Semiring, SourceKind};

/// The vec4s across a strip.
pub const WIDTH: usize = 8;
/// The units that each find the largest of some of a row's peaks.
pub const GATHERERS: usize = 16;
/// The rows that the backward pass hands on for each chain, which is more than the forward one does.
pub const HANDED_ROWS: usize = 3;
/// The bytes of a transition that one cube takes as long over as a launch, in log space and in max-plus.
const LEAST_BYTES: [usize; 2] = [512 << 10, 256 << 10];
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
}

impl StripShape {
    /// The shape, if strips suit a vector through the problem's chains. It has the fewest teams that leave each
    /// multiprocessor about one cube, or else the most that fit.
    pub(crate) fn choose(problem: &Problem, limits: &Limits) -> Option<Self> {
        let (semiring, size, bytes) = (problem.semiring, problem.size, problem.scalar.bytes());
        let is_large =
            size * size * bytes >= LEAST_BYTES[usize::from(semiring == Semiring::MaxPlus)];
        let units = 1 << limits.units.min(UNITS).ilog2();
        let shape = |teams: usize| Self { semiring, size, teams, slices: units / teams / WIDTH };
        let fits = |shape: &Self| {
            shape.team_units() >= PLANE && shape.shared_bytes(bytes) <= limits.shared_bytes
        };
        let mut shapes = (0..=TEAMS.ilog2()).map(|power| shape(1 << power)).filter(fits);
        let fills = |shape: &Self| shape.cubes(problem.chains) <= 3 * limits.processors() / 2;
        let suits = problem.source == SourceKind::Markov && problem.shared && is_large;
        shapes.clone().find(fills).or(shapes.next_back()).filter(|_| suits)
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

    /// The cubes of a launch over so many `chains`.
    pub fn cubes(&self, chains: usize) -> usize {
        chains.div_ceil(self.teams) * self.strips()
    }

    /// The shared memory of the backward pass, which takes the most, with room for alignment.
    fn shared_bytes(&self, bytes: usize) -> usize {
        4 * bytes * (self.teams * (3 * self.vec4s() + GATHERERS) + 2 * self.units()) + 256
    }

    /// The scratch of one chain: the rows that a launch is handed, and those that it hands on.
    pub(crate) fn scratch_bytes(&self, bytes: usize) -> usize {
        2 * HANDED_ROWS * 4 * self.vec4s() * bytes
    }

    /// The most loop iterations that a unit makes in a launch.
    pub(crate) fn loops(&self) -> usize {
        4 * self.size
    }
}
