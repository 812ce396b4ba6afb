//! Powers of a matrix by repeated squaring, with an exponent for each entry.
//!
//! The bits of `n` are read from the top. Each squares the power so far, and a set bit then multiplies
//! it by the matrix. A square can cancel far more than any step of a loop does, and later squares
//! amplify what it lost. So a second power is taken, whose operands are all shaken by a unit in the last
//! place, and the distance between the two stands for the error of the first. This is the stochastic
//! arithmetic of Vignes and La Porte. If they are too far apart in f64, both are taken again in pairs of f64.

mod derivative;
pub mod device;
mod operand;
mod pairs;

use super::cancellation::{blocks, worst_line};
use super::draws::Draws;
use super::extended::Extended;
use super::number::Number;
pub use derivative::Derivative;
use operand::{Operand, Precision};

/// The most that a power may err, relative to the largest entry in a row or a column, whatever `n`.
const LOOSEST: f64 = 1.0 / 1024.0;
/// The roundings of f64 that each term of each factor is allowed.
const ROUNDINGS: f64 = 8.0;
/// The size from which a power takes far longer than waking another core.
const PARALLEL_SIZE: usize = 16;

/// A power in f64, and its shaken twin.
pub type Twins = [Extended<f64>; 2];

/// A power, and what it took.
pub struct Power {
    pub entries: Extended<f64>,
    /// Whether it needed pairs of f64.
    pub widened: bool,
    /// Whether exponents outgrew their type. Those far from zero are then wrong, but the entries still
    /// overflow and underflow as they should.
    pub saturated: bool,
}

/// `matrix^n` for `n ≥ 1`, as a result whose own rounding is `unit`. None if squaring cannot give it, or
/// if it is `tracked`, its gradient. A device may have made the `first` try.
pub fn power(
    matrix: &Extended<f64>,
    mut first: Option<Twins>,
    n: u64,
    unit: f64,
    tracked: bool,
) -> Option<Power> {
    let tolerance = tolerance(matrix.size, n, unit);
    // With no cancellation, a rounding at most doubles at each squaring.
    let is_safe = matrix.mantissas.iter().all(|&x| x >= 0.0) && drift(matrix.size, n) <= tolerance;
    let found = [Precision::Single, Precision::Pairs].into_iter().find_map(|precision| {
        if let Some([entries, twin]) = first.take() {
            let passes = is_safe || agree(&entries, &twin, tolerance);
            return passes.then_some(Power { entries, widened: false, saturated: false });
        }
        let twin = || (!is_safe).then(|| raise(matrix, n, precision, true));
        let (found, twin) = side_by_side(matrix, || raise(matrix, n, precision, false), twin);
        twin.is_none_or(|twin| agree(&found.entries, &twin.entries, tolerance)).then_some(found)
    })?;
    // A backward pass cannot refuse. Where it would have no digits to spare, a trial loss goes first.
    let has_gradient = || {
        let mut draws = Draws::default();
        let trial = matrix.mantissas.iter().map(|_| Number::new(draws.draw(), 0));
        let trial = Derivative::new(matrix, &Extended::from_numbers(trial, matrix.size));
        let [plain, shaken] = [false, true].map(|shaken| trial.find(n, Precision::Pairs, shaken));
        agree(&plain, &shaken, tolerance)
    };
    (!(tracked && found.widened) || has_gradient()).then_some(found)
}

fn raise(matrix: &Extended<f64>, n: u64, precision: Precision, shaken: bool) -> Power {
    let (base, mut noise) = (Operand::new(matrix, precision), shaken.then(Draws::default));
    let mut multiply = |early: &Operand, later: &Operand| match &mut noise {
        Some(draws) => early.shaken(draws).times(&later.shaken(draws)),
        None => early.times(later),
    };
    let (mut power, mut saturated) = (base.clone(), false);
    for bit in (0..n.ilog2()).rev() {
        power = multiply(&power, &power);
        if n >> bit & 1 == 1 {
            power = multiply(&power, &base);
        }
        saturated |= power.keep_in_reach();
    }
    Power { entries: power.rounded(), widened: precision == Precision::Pairs, saturated }
}

/// Finds a result and its twin, on two cores if the `matrix` is large enough to repay that.
fn side_by_side<A: Send, B: Send>(
    matrix: &Extended<f64>,
    own: impl FnOnce() -> A + Send,
    twin: impl FnOnce() -> B + Send,
) -> (A, B) {
    if matrix.size < PARALLEL_SIZE { (own(), twin()) } else { rayon::join(own, twin) }
}

/// What the roundings of `n` factors in f64 may add up to.
fn drift(size: usize, n: u64) -> f64 {
    ROUNDINGS * size as f64 * n as f64 * f64::EPSILON / 2.0
}

fn tolerance(size: usize, n: u64, unit: f64) -> f64 {
    drift(size, n).max(unit).min(LOOSEST)
}

/// Whether two matrices differ by at most `tolerance` in every row, column and diagonal block.
fn agree(found: &Extended<f64>, shaken: &Extended<f64>, tolerance: f64) -> bool {
    let (size, allowance) = (found.size, Number::new(tolerance, 0));
    let excess = |row, column| {
        let at = row * size + column;
        (found.at(at) - shaken.at(at)) / allowance
    };
    worst_line(found, &blocks(found), excess) <= 0.0
}
