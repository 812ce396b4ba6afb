//! How far a value or a gradient may be from the reference.
//!
//! The promise for non-negative chains holds entry by entry. Signs only cancel, so on any chain it
//! bounds the error by that of the same chain without its signs, whose entries are called sizes
//! here. Each part of a complex product is a real sum of 2d terms, with `|re| + |im|` as an entry's
//! size.

use super::Arithmetic;
use crate::prelude::*;

/// A finite score of this magnitude or more stands for −∞.
const MASK: f64 = 1e8;
/// Where the plain loop's error is measured, a score of this magnitude or more is left to that. It
/// must not loosen the bounds of the entries that never meet it.
const FAR: f64 = 100.0;

/// The number of steps and the terms in the sums of each, which for a list are counted as one step.
fn extent(case: &Case) -> (usize, usize) {
    match (case.source, case.algebra) {
        (Source::List, _) => {
            let rows = case.floats.iter().flatten().map(|factor| factor.axis(2));
            (0, rows.sum::<usize>() + case.size())
        }
        (_, Algebra::Complex) => (case.length(), 2 * case.size()),
        _ => (case.length(), case.size()),
    }
}

/// n·d·u, where a step may also take a weight and a bias, and a view is one more step.
pub fn relative(case: &Case, dtype: DType) -> f64 {
    let (length, terms) = extent(case);
    bound::linear(length + 1, terms + 2, dtype)
}

/// The greatest size of a sum that is exact in any order, because all its terms are integers.
fn exact_up_to(case: &Case) -> f64 {
    let mut values = case.floats.iter().flatten().chain(case.upstreams()).flat_map(|x| &x.values);
    let rounds = case.ask.view() != View::Tensor || values.any(|value| value.fract().abs() > 0.0);
    if rounds { 0.0 } else { 1.0 / bound::roundoff(case.dtype()) }
}

/// The error of each value of the result, as a function of the value and its size.
pub fn of_values(case: &Case, arithmetic: Arithmetic) -> impl Fn(f64, f64) -> f64 {
    let (dtype, exact, drift) = (case.result_type(), exact_up_to(case), drift_in(case, arithmetic));
    let accumulator = if dtype == DType::F64 { dtype } else { DType::F32 };
    let [plain, unrounded] = [dtype, accumulator].map(|dtype| relative(case, dtype));
    let ulp = 2.0 * bound::roundoff(dtype);
    move |value, size| match case.algebra {
        _ if case.ask.view().is_log() => bound::logarithm(value, size * unrounded, dtype),
        Algebra::Real | Algebra::Complex if size <= exact => 0.0,
        Algebra::Real | Algebra::Complex => size * plain,
        _ if matches!(case.ask, Ask::Marginals | Ask::Filtered) => {
            of_probability(value, 2.0 * drift + ulp, dtype)
        }
        _ if value.abs() >= MASK => bound::scores(case.length(), value.abs(), case.dtype()),
        // The scores that are drawn add up exactly, but for those of hard chains.
        MaxPlus if arithmetic == Arithmetic::F64 && round(value, dtype) == value => 0.0,
        _ => drift + ulp * value.abs(),
    }
}

/// The error of each entry of a gradient, as a function of the argument and the entry's size.
pub fn of_gradients(case: &Case, arithmetic: Arithmetic) -> impl Fn(usize, &[f64]) -> Vec<f64> {
    let (dtype, exact, drift) = (case.dtype(), exact_up_to(case), drift_in(case, arithmetic));
    let (length, terms) = extent(case);
    move |argument, sizes| {
        let sharers = case.sharers(argument);
        let relative = bound::gradient(length, terms, sharers, dtype);
        let summed = bound::linear(length + sharers, 1, dtype);
        let error = |&size: &f64| match case.algebra {
            Log => of_probability(size, 2.0 * drift + summed, dtype),
            // Quarters that the type holds add up exactly, in any order.
            MaxPlus if 4.0 * size * bound::roundoff(dtype) <= 1.0 => 0.0,
            MaxPlus => size * summed,
            _ if size <= exact => 0.0,
            _ => size * relative,
        };
        sizes.iter().map(error).collect()
    }
}

/// How far a logarithm may be off before it is rounded. A sum of d terms has entries of its own.
pub fn drift(case: &Case) -> f64 {
    drift_in(case, Arithmetic::F64)
}

fn drift_in(case: &Case, arithmetic: Arithmetic) -> f64 {
    let limit = if arithmetic == Arithmetic::F64 { MASK } else { FAR };
    let scores = case.floats.iter().flatten().filter(|_| case.has_scores());
    let sizes = scores.flat_map(|array| &array.values).map(|value| value.abs());
    let largest =
        sizes.filter(|&size| size < limit).fold(2.0 + (case.size() as f64).ln(), f64::max);
    bound::scores(case.length(), largest, case.dtype())
}

/// The error of a sum of probabilities. A tiny one may underflow, but an impossible one is zero.
fn of_probability(size: f64, relative: f64, dtype: DType) -> f64 {
    if size == 0.0 { 0.0 } else { size * relative + bound::linear(1, 1, dtype).powi(2) }
}
