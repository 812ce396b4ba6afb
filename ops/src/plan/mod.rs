//! From a problem to the passes that compute it. The plan fixes the bracketing, and is a pure
//! function of the problem, the device's limits and the tuning.
//!
//! A batch is taken in groups of chains, and each chain in segments, so that scratch is bounded. A
//! segment is cut into runs that fill the device; one pass folds each run into a partial product,
//! and further passes fold those until one is left.

mod choice;
pub(crate) mod dot;
mod logs;
mod outline;
mod runs;
mod scan;
mod search;
mod shape;
mod tensor;
#[cfg(test)]
mod tests;
mod trellis;
pub(crate) mod words;

use std::fmt;

pub(crate) use choice::rivals;
pub use logs::LogShape;
pub use outline::Outline;
pub(crate) use outline::Route;
pub use runs::Runs;
pub use scan::ScanPlan;
pub(crate) use shape::SlabShape;
pub use shape::{CubeShape, Fold, UnitShape};
pub use tensor::TensorShape;
pub use trellis::TrellisShape;

use crate::{Error, Limits, Problem, Semiring, Tuning};

/// Who holds the running product.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Family {
    /// A fold: one shape for the factors, and one for the partial products.
    Fold([Fold; 2]),
    /// Tensor cores take the factors. The fold, whose steps end soon, takes the runs that those
    /// spoil and the partial products.
    Tensor(TensorShape, Fold),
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
    /// How a pass cuts a segment.
    pub runs: Runs,
    length: usize,
}

/// `steps` words from position `start` on, in segments of at most `longest`.
fn cut(
    start: usize,
    steps: usize,
    word: usize,
    longest: usize,
) -> impl DoubleEndedIterator<Item = Segment> {
    (0..steps).step_by(longest).map(move |done| Segment {
        start: start + done * word,
        steps: longest.min(steps - done),
        word,
    })
}

impl Plan {
    /// Plans `problem`, which has at least one chain and one factor.
    pub fn new(problem: &Problem, limits: &Limits, tuning: &Tuning) -> Result<Self, Error> {
        limits.admit(problem)?;
        let word = words::length(problem, limits, tuning);
        let family = match problem.semiring {
            Semiring::Real => choice::family(problem, problem.length / word, limits, tuning),
            _ => Family::Fold([Fold::Log(LogShape::choose(problem, problem.size, limits)?); 2]),
        };
        let runs = match family {
            Family::Fold(folds) => Runs::new(problem, folds, &folds, limits, tuning),
            Family::Tensor(shape, fold) => Runs::new(problem, [fold; 2], &[fold], limits, tuning)
                .on_tensor_cores(shape, limits, tuning),
            Family::Tree(_) => Runs::pairs(problem, limits, tuning),
        };
        let group = problem.chains.min(runs.room / 2);
        let segment = runs.segment(problem, group);
        Ok(Self { family, word, group, segment, runs, length: problem.length })
    }

    /// The segments of a chain, in order. Factors that do not fill a word come last, one by one.
    pub fn segments(&self) -> impl Iterator<Item = Segment> + use<> {
        let (words, rest) = (self.length / self.word, self.length % self.word);
        cut(0, words, self.word, self.segment).chain(cut(words * self.word, rest, 1, self.segment))
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.family {
            Family::Fold([first, _]) => write!(formatter, "{first}")?,
            Family::Tensor(shape, _) => write!(formatter, "{shape}")?,
            Family::Tree(shape) => write!(formatter, "tree {shape}")?,
        }
        let steps = self.segment.min(self.length / self.word);
        write!(formatter, ", run {}, word {}", self.runs.length(self.group, steps, true), self.word)
    }
}
