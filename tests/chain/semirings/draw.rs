//! Which cases to try, and the scores that fill them.

use super::reference::has_ties;
use crate::driver::*;

pub use crate::driver::Semiring::{Log, MaxPlus};

pub const SEMIRINGS: [Semiring; 2] = [Log, MaxPlus];

pub const NEVER: f64 = f64::NEG_INFINITY;

const COMMON: [Ask; 5] = [Ask::Product, Ask::Prefixes, Ask::Suffixes, Ask::Apply, Ask::States];

/// The results that take an end. The first is differentiable.
pub fn inferences(semiring: Semiring) -> &'static [Ask] {
    if semiring == Log { &[Ask::Total, Ask::TotalF64, Ask::Marginals] } else { &[Ask::BestPath] }
}

/// Five chains of five factors, with lengths 3, 5, 0, 1 and 4. Each source of a semiring keeps to
/// one side's kernels, which for suffixes are the other side's.
pub fn spec(semiring: Semiring, source: Source, ask: Ask) -> Spec {
    let left = source == if semiring == Log { Source::Table } else { Source::Stack };
    let side = SIDES[usize::from(left != (ask == Ask::Suffixes))];
    Spec { batch: &[5], lengths: Some(&[5]), ..Spec::new(source, ask, side) }
}

/// Every source, every result and both sides, in few kernels. The first three hold every source.
pub fn few(semiring: Semiring) -> Vec<Spec> {
    let (first, others) = inferences(semiring).split_first().expect("a result");
    let pairs = [
        (Source::Markov, *first),
        (Source::Stack, Ask::Product),
        (Source::Table, Ask::States),
        (Source::Stack, Ask::Apply),
        (Source::Table, Ask::Suffixes),
        (Source::Markov, Ask::Prefixes),
    ];
    let pairs = pairs.into_iter().chain(others.iter().map(|&ask| (Source::Markov, ask)));
    let turn = |(at, (source, ask))| Spec { reversed: at % 3 == 2, ..spec(semiring, source, ask) };
    pairs.enumerate().map(turn).collect()
}

/// Each source with each result, on both sides and in both directions.
pub fn all(semiring: Semiring) -> Vec<Spec> {
    let specs = cross(&SOURCES, &[&COMMON, inferences(semiring)].concat());
    let turn = |Spec { source, ask, side, .. }| {
        [false, true].map(|reversed| Spec { side, reversed, ..spec(semiring, source, ask) })
    };
    specs.into_iter().flat_map(turn).collect()
}

/// [`all`] where that is cheap, and otherwise [`few`].
pub fn affordable(host: Host, semiring: Semiring) -> Vec<Spec> {
    if host.is_cpu() && !host.is_slow_dispatch() { all(semiring) } else { few(semiring) }
}

/// Multiples of `grain` from `-reach` to `reach`. Where the grain is a power of two, sums are exact.
#[derive(Clone, Copy)]
pub struct Scores {
    pub grain: f64,
    pub reach: f64,
    /// The share of the entries that are −∞.
    pub holes: f64,
    /// To stay in the last state is always possible.
    pub spine: bool,
    /// In max-plus, best paths may tie although no rule says which one a gradient follows.
    pub ties: bool,
}

impl Scores {
    pub const FINE: Self =
        Self { grain: 1.0 / 32768.0, reach: 4.0, holes: 0.2, spine: true, ties: false };

    /// Most best paths tie.
    pub const WHOLE: Self = Self { grain: 1.0, reach: 1.0, ties: true, ..Self::FINE };

    /// Many results are −∞.
    pub const SPARSE: Self = Self { holes: 0.45, spine: false, ..Self::FINE };

    /// Within one factor, most entries underflow beside the largest.
    pub const WIDE: Self = Self { grain: 1.0 / 64.0, reach: 512.0, ..Self::FINE };

    pub fn draw(self, semiring: Semiring, spec: Spec) -> Case {
        let random = &mut Random::new(spec.seed());
        let mut case = Case { semiring, ..spec.draw() };
        for _ in 0..20 {
            self.fill(&mut case, random);
            if self.ties || semiring == Log || spec.ask == Ask::BestPath || !has_ties(&case) {
                return case;
            }
        }
        panic!("{case:?}: every draw has ties");
    }

    /// With NaN and stray indices past each length.
    pub fn padded(self, semiring: Semiring, spec: Spec) -> Case {
        spoil_padding(self.draw(semiring, spec))
    }

    fn fill(self, case: &mut Case, random: &mut Random) {
        let size = case.size();
        for (argument, array) in case.floats.iter_mut().enumerate() {
            let Some(array) = array else { continue };
            let period = if argument == FACTORS { size * size } else { size };
            let steps = random.shifts((self.reach / self.grain) as i64, array.values.len());
            for (at, (value, steps)) in array.values.iter_mut().zip(steps).enumerate() {
                let kept = self.spine && at % period == period - 1;
                let hole = !kept && random.unit() < self.holes;
                *value = if hole { NEVER } else { round(steps as f64 * self.grain, array.dtype) };
            }
        }
        // Quarters add up exactly. Following a few hundred paths leaves a chance of meeting no tie.
        let count = case.upstream.values.len();
        let density = if case.semiring == MaxPlus { 300.0 / count as f64 } else { 1.0 };
        for (value, quarters) in case.upstream.values.iter_mut().zip(random.shifts(7, count)) {
            *value = if random.unit() < density { (quarters | 1) as f64 / 4.0 } else { 0.0 };
        }
    }
}
