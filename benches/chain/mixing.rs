//! Tables of factors whose chains forget their start, and a vector's way through them in f64.
//!
//! A loop over a billion factors would take an hour. So a long chain repeats a random stretch of
//! [`PERIOD`] indices. Once the start is forgotten, each repeat only multiplies the vector by one
//! number, which the loop finds from the second. No method that is timed gains by the repeats.

use rand::{Rng, RngExt};

use crate::hard::normal;
use crate::inputs::Case;
use crate::recurrence::multiply;

/// A prime, so that runs of one length do not meet the same symbols at the same time.
pub const PERIOD: usize = 1_000_003;

/// A matrix of entries between 0 and 1.
pub fn positive(size: usize, rng: &mut impl Rng) -> Vec<f64> {
    (0..size * size).map(|_| rng.random()).collect()
}

/// A positive matrix whose rows sum to 1.
pub fn stochastic(size: usize, rng: &mut impl Rng) -> Vec<f64> {
    let mut matrix = positive(size, rng);
    for row in matrix.chunks_mut(size) {
        let sum: f64 = row.iter().sum();
        row.iter_mut().for_each(|entry| *entry /= sum);
    }
    matrix
}

/// A transition that stays with probability `stay`, and otherwise moves by a stochastic matrix.
pub fn sticky(size: usize, stay: f64, rng: &mut impl Rng) -> Vec<f64> {
    let moves = stochastic(size, rng).into_iter().enumerate();
    moves.map(|(at, entry)| (1.0 - stay) * entry + stay * f64::from(at % (size + 1) == 0)).collect()
}

/// An HMM's factor for each of its `symbols`: a transition that stays with probability 0.99, times
/// each state's chance of that symbol.
pub fn hmm(size: usize, symbols: usize, rng: &mut impl Rng) -> Vec<f64> {
    let transition = sticky(size, 0.99, rng);
    let mut table = Vec::new();
    for _ in 0..symbols {
        // Chances with an exponential distribution sum to about 1 over the symbols.
        let chance = |_| -(1.0 - rng.random::<f64>()).ln() / symbols as f64;
        let chances: Vec<_> = (0..size).map(chance).collect();
        table.extend(transition.iter().zip(chances.iter().cycle()).map(|(x, y)| x * y));
    }
    table
}

/// The logarithm of each state's chance of each symbol, `[symbols, size]`.
pub fn log_emissions(size: usize, symbols: usize, rng: &mut impl Rng) -> Vec<f32> {
    let scores: Vec<_> = (0..symbols * size).map(|_| normal(rng)).collect();
    let sum = |state| scores.iter().skip(state).step_by(size).map(|score| score.exp()).sum();
    let sums: Vec<f64> = (0..size).map(sum).collect();
    scores.iter().zip(sums.iter().cycle()).map(|(score, sum)| (score - sum.ln()) as f32).collect()
}

/// The `logs` of a chain of `len` factors that repeat with this `period`, from those of two short ones.
pub fn extrapolated(
    len: usize,
    period: usize,
    logs: impl Fn(usize) -> Vec<f64> + Sync,
) -> Vec<f64> {
    let (repeats, rest) = (len / period, len % period);
    if repeats < 3 {
        return logs(len);
    }
    let (once, twice) = rayon::join(|| logs(period + rest), || logs(2 * period + rest));
    once.iter().zip(twice).map(|(x, y)| x + (repeats - 1) as f64 * (y - x)).collect()
}

/// A row as its direction and the logarithm of its length.
#[derive(Clone)]
pub struct Polar {
    pub unit: Vec<f64>,
    pub log: f64,
}

impl Polar {
    /// `row` times e^`log`.
    pub fn new(row: Vec<f64>, log: f64) -> Self {
        let mut polar = Self { unit: row, log };
        polar.normalise();
        polar
    }

    fn normalise(&mut self) {
        let length = self.unit.iter().map(|x| x * x).sum::<f64>().sqrt();
        self.unit.iter_mut().for_each(|entry| *entry /= length);
        self.log += length.ln();
    }

    /// The row after the first `len` factors of a chain.
    pub fn through(mut self, Case { workload, inputs }: &Case, chain: usize, len: usize) -> Self {
        let factors = |count| inputs.factors(workload, chain).take(count);
        let repeats = len / PERIOD;
        if repeats < 3 {
            return self.times(factors(len));
        }
        self = self.times(factors(PERIOD));
        let again = Self { log: 0.0, ..self.clone() }.times(factors(PERIOD));
        let cosine: f64 = self.unit.iter().zip(&again.unit).map(|(x, y)| x * y).sum();
        assert!(cosine.abs() > 1.0 - 1e-12, "{} does not forget its start", workload.name);
        // A repeat may flip the sign, and then every second one flips it back.
        let unit = if repeats.is_multiple_of(2) { again.unit } else { self.unit };
        Self { unit, log: self.log + (repeats - 1) as f64 * again.log }.times(factors(len % PERIOD))
    }

    fn times<'a>(mut self, factors: impl Iterator<Item = &'a [f32]>) -> Self {
        let mut next = self.unit.clone();
        for factor in factors {
            multiply(&self.unit, factor, &mut next);
            std::mem::swap(&mut self.unit, &mut next);
            self.normalise();
        }
        self
    }
}
