//! How much one launch may do, and what its steps cost.
//!
//! A card that may drive a display has a watchdog, which resets it if one submission takes a second or
//! two. A launch's time is bound by its multiply-adds if it fills the card, and by the longest walk of
//! any one unit if it does not, so a budget limits both. It follows from the device's properties and
//! never from a clock, since it decides the bracketing.

use super::{Scalar, Semiring};

/// The multiply-adds that one multiprocessor of a CUDA card does in about a twentieth of a second.
const PROCESSOR_WORK: u64 = 1 << 32;
/// The multiply-adds that take as long as reading one entry of a factor.
const READ_COST: u64 = 16;
/// The fewest entries that a step counts as. A smaller one's time goes on its scaling.
const LEAST_AREA: u64 = 16;
/// The multiply-adds that take as long as one term with an exponent of its own.
const EXTENDED_COST: u64 = 32;

/// The most that one launch may do, and all the launches of one submission together.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Budget {
    /// Multiply-adds in f32.
    pub work: u64,
    /// How many of those one in f64 counts as.
    pub f64_weight: u64,
    /// Loop iterations of one unit, each of which may wait for memory.
    pub loops: usize,
}

impl Budget {
    /// For a card of unknown speed: about a fifth of a second of an integrated GPU. The cards whose
    /// f64 is slowest are far quicker than that in f32, so the weight need not be their whole ratio.
    pub const MODEST: Self = Self { work: 1 << 35, f64_weight: 8, loops: 1 << 20 };

    /// For a card of so many multiprocessors, whose f64 is `f64_cost` times slower than its f32.
    pub(crate) fn of_card(processors: usize, f64_cost: usize) -> Self {
        let work = processors as u64 * PROCESSOR_WORK;
        Self { work, f64_weight: f64_cost as u64, ..Self::MODEST }
    }

    /// The multiply-adds in f32 that take as long as a step.
    fn cost(&self, Step { rows, area, scalar, semiring, extended }: Step) -> u64 {
        let precision = if scalar == Scalar::F64 { self.f64_weight } else { 1 };
        let term = match semiring {
            Semiring::Real => precision,
            Semiring::MaxPlus => 2 * precision,
            // At worst each term takes an exponential.
            Semiring::Log => 8 * precision,
        };
        let term = if extended { (2 * term).max(EXTENDED_COST) } else { term };
        (rows as u64 * term).max(READ_COST).saturating_mul(area.max(LEAST_AREA))
    }

    /// How many such steps it allows.
    pub(crate) fn steps(&self, step: Step) -> usize {
        (self.work / self.cost(step)).try_into().unwrap_or(usize::MAX)
    }

    /// The share of it that a launch of `count` steps takes, in which a unit makes up to `loops`
    /// iterations.
    pub(crate) fn share(&self, count: usize, step: Step, loops: usize) -> f64 {
        let work = count as f64 * self.cost(step) as f64;
        (work / self.work as f64).max(loops as f64 / self.loops as f64)
    }
}

/// The multiplication of some rows by a matrix.
#[derive(Debug, Clone, Copy)]
pub struct Step {
    pub rows: usize,
    /// The entries of the matrix.
    pub area: u64,
    pub scalar: Scalar,
    pub semiring: Semiring,
    /// Whether each entry has an exponent of its own.
    pub extended: bool,
}

impl Step {
    /// Real `[rows, terms]` by `[terms, columns]`, with an exponent for each row.
    pub fn real([rows, terms, columns]: [usize; 3], scalar: Scalar) -> Self {
        let area = terms as u64 * columns as u64;
        Self { rows, area, scalar, semiring: Semiring::Real, extended: false }
    }

    /// `rows` rows by a factor of a `size`.
    pub fn new([rows, size]: [usize; 2], scalar: Scalar, semiring: Semiring) -> Self {
        Self { semiring, ..Self::real([rows, size, size], scalar) }
    }

    /// Makes this a step of a repair, which has an exponent for each entry.
    pub fn extended(self) -> Self {
        Self { extended: true, ..self }
    }
}
