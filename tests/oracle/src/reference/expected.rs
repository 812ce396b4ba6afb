//! What a case should give, with the greatest error of each value.

use num_complex::Complex64;

use super::recurrence::{Arithmetic, Solution, Tie, solve};
use super::view::Row;
use super::wide::Wide;
use super::{Semiring, add_multiple, enumeration, tolerance};
use crate::prelude::*;

pub struct Expected<'a> {
    pub values: Bounded,
    /// The imaginary part of a complex result. A logarithm has none.
    pub imaginary: Option<Bounded>,
    /// For a best path: each chain's state before any factor, and after each.
    pub paths: Vec<Vec<usize>>,
    case: &'a Case,
    arithmetic: Arithmetic,
    /// The real chain that has the sizes of the case's entries, unless those are their own sizes.
    unsigned: Option<Case>,
    /// The loop's values, those of `unsigned`, and the exponent of each row of the values.
    states: Vec<Wide>,
    sizes: Vec<Wide>,
    exponents: Vec<i64>,
}

impl<'a> Expected<'a> {
    pub fn new(case: &'a Case) -> Self {
        Self::in_arithmetic(case, Arithmetic::F64)
    }

    /// In any arithmetic but f64, an entry's size is its own, so the bounds allow no cancellation.
    pub fn in_arithmetic(case: &'a Case, arithmetic: Arithmetic) -> Self {
        Self::of(case, arithmetic, solve(case, arithmetic, None, Tie::Lowest))
    }

    pub fn enumerated(case: &'a Case) -> Self {
        Self::of(case, Arithmetic::F64, enumeration::solve(case))
    }

    fn of(case: &'a Case, arithmetic: Arithmetic, solution: Solution) -> Self {
        let Solution { values: states, paths, .. } = solution;
        let unsigned = if arithmetic == Arithmetic::F64 { unsigned(case) } else { None };
        let sizes = match &unsigned {
            Some(unsigned) => solve(unsigned, arithmetic, None, Tie::Lowest).values,
            None => states.iter().map(|state| state.size()).collect(),
        };
        let rows = if case.common_scale && !case.ask.has_start() { case.size() } else { 1 };
        let mut exponents = Vec::new();
        for block in states.chunks(rows * case.size()).filter(|_| case.ask.is_scaled()) {
            let largest = block.iter().filter_map(|entry| entry.power()).max();
            exponents.extend(vec![largest.unwrap_or(0); rows]);
        }

        let (entries, error) =
            (look(case, &states, &sizes, &exponents), tolerance::of_values(case, arithmetic));
        let part = |part: fn(&Complex64) -> f64| {
            let values = entries.iter().map(|(value, _)| part(value)).collect();
            let errors = entries.iter().map(|(value, size)| error(value.re, *size)).collect();
            Bounded {
                expected: Array::new(&case.result_shape(), values, case.result_type()),
                errors,
            }
        };
        let is_complex = case.algebra == Algebra::Complex && !case.ask.view().is_log();
        let (values, imaginary) = (part(|z| z.re), is_complex.then(|| part(|z| z.im)));
        Self { values, imaginary, paths, case, arithmetic, unsigned, states, sizes, exponents }
    }

    /// Asserts all of an answer but its gradients.
    #[track_caller]
    pub fn assert_result(&self, got: &Answer) {
        let case = self.case;
        self.values.assert_holds(&got.values, "the result", case);
        assert_eq!(got.imaginary.is_some(), self.imaginary.is_some(), "{case:?}: is it complex?");
        if let (Some(got), Some(expected)) = (&got.imaginary, &self.imaginary) {
            expected.assert_holds(got, "the imaginary part", case);
        }
        // Among the very many rows of a real batch, one may round across a power of two.
        if case.algebra == Algebra::Complex || case.source == Source::List {
            assert_eq!(got.exponents, self.exponents, "{case:?}: the exponents");
        }
        for (chain, (got, expected)) in got.paths(case).iter().zip(&self.paths).enumerate() {
            let wrong = (0..got.len()).find(|&at| got[at] != expected[at]);
            assert_eq!(wrong, None, "{case:?}: chain {chain} leaves its best path at a step");
        }
    }

    /// The gradients, by the loop run backwards. An empty argument or result gives none.
    pub fn gradients(&self) -> Vec<Option<Bounded>> {
        let case = self.case;
        if case.upstream.values.is_empty() {
            return case.floats.iter().map(|_| None).collect();
        }
        let pull_back = |case: &Case, upstream: &[Wide]| {
            let mut sums = solve(case, self.arithmetic, Some(upstream), Tie::Lowest).gradients;
            if let Some([first, second]) = case.twins {
                let other = sums[second].clone();
                add_multiple(&mut sums[first], Wide::ONE, &other);
                sums[second] = sums[first].clone();
            }
            sums
        };
        let (upstream, upstream_sizes) = self.upstream();
        let values = pull_back(case, &upstream);
        let sizes = match &self.unsigned {
            Some(unsigned) => pull_back(unsigned, &upstream_sizes),
            None if case.has_scores() => pull_back(case, &upstream_sizes),
            None => values.clone(),
        };
        let errors = tolerance::of_gradients(case, self.arithmetic);
        let gradient = |argument: usize| {
            let array = case.floats[argument].as_ref().filter(|array| !array.values.is_empty())?;
            // A complex gradient serves both parts of its argument.
            let (own, part) = (argument % values.len(), argument / values.len());
            let parts = values[own].iter().map(|z| [z.over(0).re, z.over(0).im][part]);
            let sizes: Vec<_> = sizes[own].iter().map(|size| size.size().over(0).re).collect();
            let expected = Array::new(&array.shape, parts.collect(), array.dtype);
            Some(Bounded { expected, errors: errors(own, &sizes) })
        };
        (0..case.floats.len()).map(|at| case.tracked[at].then(|| gradient(at))?).collect()
    }

    /// The gradients of a real case by finite differences, whose noise is added to their errors.
    pub fn differences(&self) -> Vec<Option<Bounded>> {
        let (case, step) = (self.case, two_to(-20));
        let entries = look(case, &self.states, &self.sizes, &self.exponents);
        let terms = entries.iter().zip(&case.upstream.values).filter(|((z, _), _)| z.is_finite());
        let size: f64 = terms.map(|((z, size), weight)| weight.abs() * (size + z.norm())).sum();
        let noise = size * tolerance::relative(case, DType::F64) / step;
        let mut gradients = self.gradients();
        for (argument, gradient) in gradients.iter_mut().enumerate() {
            if let Some(Bounded { expected, errors }) = gradient {
                expected.values = self.slopes(argument, step);
                errors.iter_mut().for_each(|error| *error += noise);
            }
        }
        gradients
    }

    /// Central differences of the loss, over the finite values, by each entry of an argument.
    pub fn slopes(&self, argument: usize, step: f64) -> Vec<f64> {
        let (mut moved, upstream) = (self.case.clone(), weights(self.case));
        let mut loss = |at: usize, step: f64| -> f64 {
            let value = self.case.float(argument).values[at];
            moved.float_mut(argument).values[at] = value + step;
            let states = solve(&moved, self.arithmetic, None, Tie::Lowest).values;
            moved.float_mut(argument).values[at] = value;
            let terms = look(&moved, &states, &states, &self.exponents).into_iter().zip(&upstream);
            let finite = terms.zip(&self.values.expected.values).filter(|(_, x)| x.is_finite());
            finite.map(|(((z, _), weight), _)| z.re * weight.re + z.im * weight.im).sum()
        };
        let slope = |at| (loss(at, step) - loss(at, -step)) / (2.0 * step);
        (0..self.case.float(argument).values.len()).map(slope).collect()
    }

    /// The gradient of the loop's values, and its sizes.
    fn upstream(&self) -> (Vec<Wide>, Vec<Wide>) {
        let (view, size) = (self.case.ask.view(), self.case.size());
        let upstream = self.case.orient(weights(self.case));
        if self.case.ask == Ask::Filtered {
            let rows = self.states.chunks(size).map(probabilities).zip(upstream.chunks(size));
            let through = |(shares, weights): (Vec<f64>, &[Complex64])| {
                let terms = || shares.iter().zip(weights).map(|(share, weight)| share * weight.re);
                let (mean, size) = (terms().sum::<f64>(), terms().map(f64::abs).sum::<f64>());
                let both = |(term, share): (f64, &f64)| {
                    (Wide::real(term - share * mean), Wide::real(term.abs() + share * size))
                };
                terms().zip(&shares).map(both).collect::<Vec<_>>()
            };
            return rows.flat_map(through).unzip();
        }
        if !self.case.ask.is_scaled() {
            return upstream.iter().map(|&z| (Wide::new(z, 0), Wide::real(z.l1_norm()))).unzip();
        }
        let rows = rows(size, &self.states, &self.sizes, &self.exponents);
        let pairs = rows.zip(upstream.chunks(view.width(size)));
        pairs.flat_map(|(row, own)| (0..size).map(move |at| row.gradient(view, own, at))).unzip()
    }
}

/// The softmax of a row of logarithms, or zeros if all are −∞.
fn probabilities(row: &[Wide]) -> Vec<f64> {
    let logs = || row.iter().map(|log| log.over(0).re);
    let peak = logs().fold(NEVER, f64::max);
    let sum: f64 = logs().map(|log| (log - peak).exp()).sum();
    logs().map(|log| if log == NEVER { 0.0 } else { (log - peak).exp() / sum }).collect()
}

/// The weight of each value in the loss.
fn weights(case: &Case) -> Vec<Complex64> {
    let im = |at: usize| case.imaginary_upstream.as_ref().map_or(0.0, |im| im.values[at]);
    case.upstream.values.iter().enumerate().map(|(at, &re)| Complex64::new(re, im(at))).collect()
}

fn unsigned(case: &Case) -> Option<Case> {
    let mut values = case.floats.iter().flatten().chain([&case.upstream]).flat_map(|x| &x.values);
    if case.has_scores() || (case.algebra == Algebra::Real && !values.any(|value| *value < 0.0)) {
        return None;
    }
    let sizes = |argument: usize| {
        let mut sizes = case.floats[argument].as_ref()?.map(f64::abs);
        if let Some(imaginary) = case.imaginary(argument) {
            add_multiple(&mut sizes.values, 1.0, &imaginary.map(f64::abs).values);
        }
        Some(sizes)
    };
    let count = if case.algebra == Algebra::Complex { IMAGINARY } else { case.floats.len() };
    Some(Case { algebra: Algebra::Real, floats: (0..count).map(sizes).collect(), ..case.clone() })
}

fn rows<'a>(
    size: usize,
    states: &'a [Wide],
    sizes: &'a [Wide],
    exponents: &'a [i64],
) -> impl Iterator<Item = Row<'a>> {
    let rows = states.chunks(size).zip(sizes.chunks(size)).zip(exponents);
    rows.map(|((values, sizes), &exponent)| Row { values, sizes, exponent })
}

/// The values of the result that the loop's `states` make, each with its size.
fn look(case: &Case, states: &[Wide], sizes: &[Wide], exponents: &[i64]) -> Vec<(Complex64, f64)> {
    let (view, size) = (case.ask.view(), case.size());
    let mut entries = Vec::new();
    if case.ask == Ask::Filtered {
        entries
            .extend(states.chunks(size).flat_map(probabilities).map(|share| (share.into(), share)));
    } else if !case.ask.is_scaled() {
        entries.extend(states.iter().zip(sizes).map(|(z, size)| (z.over(0), size.over(0).re)));
    }
    for row in rows(size, states, sizes, exponents) {
        entries.extend((0..view.width(size)).map(|at| row.value(view, at)));
    }
    case.orient(entries)
}
