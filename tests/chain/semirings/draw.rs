//! Which cases to try, and the scores that fill them.

use crate::prelude::*;

pub const SEMIRINGS: [Algebra; 2] = [Log, MaxPlus];

const COMMON: [Ask; 5] = [Ask::Product, Ask::Prefixes, Ask::Suffixes, Ask::Apply, Ask::States];

/// The results that take an end. The first is differentiable.
pub fn inferences(algebra: Algebra) -> &'static [Ask] {
    if algebra == Log { &[Ask::Total, Ask::TotalF64, Ask::Marginals] } else { &[Ask::BestPath] }
}

/// Five chains of five factors, with lengths 3, 5, 0, 1 and 4. Each source of an algebra keeps to
/// one side's kernels, which for suffixes are the other side's.
pub fn spec(algebra: Algebra, source: Source, ask: Ask) -> Spec {
    let left = source == if algebra == Log { Source::Table } else { Source::Stack };
    let side = SIDES[usize::from(left != (ask == Ask::Suffixes))];
    Spec { batch: &[5], lengths: Some(&[5]), ..Spec::new(source, ask, side) }
}

/// Every source, every result and both sides, in few kernels. The first three hold every source.
pub fn few(algebra: Algebra) -> Vec<Spec> {
    let (first, others) = inferences(algebra).split_first().expect("a result");
    let pairs = [
        (Source::Markov, *first),
        (Source::Stack, Ask::Product),
        (Source::Table, Ask::States),
        (Source::Stack, Ask::Apply),
        (Source::Table, Ask::Suffixes),
        (Source::Markov, Ask::Prefixes),
    ];
    let pairs = pairs.into_iter().chain(others.iter().map(|&ask| (Source::Markov, ask)));
    let turn = |(at, (source, ask))| Spec { reversed: at % 3 == 2, ..spec(algebra, source, ask) };
    pairs.enumerate().map(turn).collect()
}

/// Each source with each result, on both sides and in both directions.
pub fn all(algebra: Algebra) -> Vec<Spec> {
    let specs = cross(&SOURCES, &[&COMMON, inferences(algebra)].concat());
    let turn = |Spec { source, ask, side, .. }| {
        [false, true].map(|reversed| Spec { side, reversed, ..spec(algebra, source, ask) })
    };
    specs.into_iter().flat_map(turn).collect()
}

/// The specs that a trial of some breadth tries.
pub fn specs(breadth: Breadth, algebra: Algebra) -> Vec<Spec> {
    if breadth == Exhaustive { all(algebra) } else { few(algebra) }
}

/// Multiples of `grain` from `-reach` to `reach`. Where the grain is a power of two, sums are
/// exact.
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

    pub fn draw(self, algebra: Algebra, spec: Spec) -> Case {
        let random = &mut Random::of(&spec);
        let mut case = Case { algebra, ..spec.draw() };
        for _ in 0..20 {
            self.fill(&mut case, random);
            if self.ties
                || algebra == Log
                || spec.ask == Ask::BestPath
                || !reference::has_ties(&case)
            {
                return case;
            }
        }
        panic!("{case:?}: every draw has ties");
    }

    /// With NaN and out-of-range indices past each length.
    pub fn padded(self, algebra: Algebra, spec: Spec) -> Case {
        spoil_padding(self.draw(algebra, spec))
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
        let density = if case.algebra == MaxPlus { 300.0 / count as f64 } else { 1.0 };
        for (value, quarters) in case.upstream.values.iter_mut().zip(random.shifts(7, count)) {
            *value = if random.unit() < density { (quarters | 1) as f64 / 4.0 } else { 0.0 };
        }
    }
}
