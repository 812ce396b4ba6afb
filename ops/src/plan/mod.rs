//! From a problem to the passes that compute it. The plan fixes the bracketing, and is a pure
//! function of the problem, the device's limits and the tuning.
//!
//! A batch is taken in groups of chains, and each chain in segments, so that scratch is bounded. A
//! segment is cut into runs that fill the device; one pass folds each run into a partial product,
//! and further passes fold those until one is left.

mod shape;
#[cfg(test)]
mod tests;
mod words;

pub use shape::{CubeShape, UnitShape};

use std::fmt;

use crate::tuning::LOOP_BUDGET;
use crate::{Error, Limits, Problem, Tuning};

/// Positions within a segment are 32-bit.
const LONGEST_SEGMENT: usize = 1 << 30;

/// Who holds the running product. `first` folds the factors, and `later` the partial products.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields are described above")]
pub enum Family {
    /// Units, in their registers.
    Unit { first: UnitShape, later: UnitShape },
    /// Cubes, in shared memory.
    Cube { first: CubeShape, later: CubeShape },
    /// Nobody: each pass multiplies neighbouring pairs, in blocks of this shape.
    Tree(CubeShape),
}

/// A stretch of every chain that is reduced to one matrix before the next begins.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Segment {
    /// The position of its first factor.
    pub start: usize,
    /// Its length, in words.
    pub steps: usize,
    /// The factors in a word.
    pub word: usize,
}

/// How a product is computed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Plan {
    /// The kernels and their shapes.
    pub family: Family,
    /// The factors in a word; 1 if there is no table of words.
    pub word: usize,
    /// The most chains taken at once.
    pub group: usize,
    /// The most steps in a segment.
    pub segment: usize,
    length: usize,
    /// The runs that fill the device, in the first pass and in later ones.
    filling: [usize; 2],
    shortest_run: usize,
    longest_run: usize,
    /// The partial products that one scratch buffer holds.
    room: usize,
}

impl Plan {
    /// Plans `problem`, which has at least one chain and one factor.
    pub fn new(problem: &Problem, limits: &Limits, tuning: &Tuning) -> Result<Self, Error> {
        limits.admit(problem)?;
        let (size, bytes) = (problem.size, problem.scalar.bytes());
        let family = shape::family(size, bytes, limits, tuning);
        let processors = limits.processors.unwrap_or(tuning.processors);
        let (filling, shortest_run, longest_run) = match family {
            Family::Unit { first, later } => {
                let fill = |shape: UnitShape| processors * tuning.resident_units / shape.strips();
                ([fill(first), fill(later)], tuning.unit_run, tuning.longest_run)
            }
            Family::Cube { first, later } => {
                let fill = |shape: CubeShape| {
                    let estimate = || shape.resident(size, bytes, limits);
                    processors * tuning.resident_cubes.unwrap_or_else(estimate)
                        / size.div_ceil(shape.height())
                };
                let loops = first.loops_per_step(size).max(later.loops_per_step(size));
                let longest = tuning.longest_run.min(LOOP_BUDGET / loops / 2 * 2);
                ([fill(first), fill(later)], tuning.cube_run, longest)
            }
            Family::Tree(_) => ([1, 1], 2, 2),
        };

        let scratch = u128::from(tuning.scratch_bytes.min(limits.buffer_bytes));
        let stored = if matches!(family, Family::Tree(_)) { problem.padded() } else { *problem };
        let room = (scratch / stored.matrix_bytes()).max(2) as usize;
        let group = problem.chains.min(room / 2);
        let mut segment = (room / group).saturating_mul(longest_run).min(LONGEST_SEGMENT);
        if problem.table.is_some() {
            let codes = (scratch / 4) as usize / group;
            segment = segment.min(codes.max(2) / 2 * 2);
        }
        let word = words::length(problem, limits, tuning);
        let length = problem.length;
        Ok(Self { family, word, group, segment, length, filling, shortest_run, longest_run, room })
    }

    /// The segments of a chain, in order. Factors that do not fill a word come last, one by one.
    pub fn segments(&self) -> impl Iterator<Item = Segment> + use<> {
        let segment = self.segment;
        let cut = move |start: usize, steps: usize, word: usize| {
            (0..steps).step_by(segment).map(move |done| Segment {
                start: start + done * word,
                steps: segment.min(steps - done),
                word,
            })
        };
        let words = self.length / self.word;
        cut(0, words, self.word).chain(cut(words * self.word, self.length % self.word, 1))
    }

    /// The length of the runs in a pass over `chains` chains of `steps` steps. It is even, so that
    /// a factor and its inverse beside it meet first.
    pub fn run_length(&self, chains: usize, steps: usize, first_pass: bool) -> usize {
        let filling = self.filling[usize::from(!first_pass)].max(1);
        // Whole waves of runs, so that the last wave does not leave the device half idle.
        let waves = (chains * steps.div_ceil(self.longest_run)).div_ceil(filling);
        let runs = (waves * filling / chains).clamp(1, self.room / chains);
        steps.div_ceil(runs).max(self.shortest_run).next_multiple_of(2).min(self.longest_run)
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cube = |s: CubeShape| {
            format!("{}x{}x{}x{}x{}", s.rows, s.quads, s.row_groups, s.column_groups, s.slab)
        };
        let family = match self.family {
            Family::Unit { first, .. } => format!("unit {}x{}", first.rows, first.depth),
            Family::Cube { first, .. } => format!("cube {}", cube(first)),
            Family::Tree(shape) => format!("tree {}", cube(shape)),
        };
        let steps = self.segment.min(self.length / self.word);
        write!(
            formatter,
            "{family}, run {}, word {}",
            self.run_length(self.group, steps, true),
            self.word
        )
    }
}
