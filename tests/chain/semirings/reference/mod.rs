//! What a case should give, and how far from it an answer may be.

pub mod enumeration;
mod lattice;
mod recursion;

pub use lattice::Lattice;

use super::draw::{Log, MaxPlus};
use crate::driver::*;
use recursion::{Recursion, Tie};

/// A finite score of this magnitude or more stands for −∞.
const MASK: f64 = 1e8;

/// One chain's result, with matrices held as the walk holds them, and the states of its best path.
pub struct Solution {
    values: Vec<f64>,
    path: Vec<usize>,
}

pub struct Expected {
    pub values: Bounded,
    /// For a best path: each chain's state before any step, and after each.
    pub paths: Vec<Vec<usize>>,
}

impl Expected {
    pub fn looped(case: &Case) -> Self {
        Self::new(case, |lattice| Recursion::new(lattice).solve())
    }

    pub fn enumerated(case: &Case) -> Self {
        Self::new(case, enumeration::solve)
    }

    fn new(case: &Case, solve: fn(&Lattice) -> Solution) -> Self {
        let (mut values, mut paths) = (Vec::new(), Vec::new());
        for chain in 0..case.chains() {
            let solution = solve(&Lattice::new(case, chain));
            values.extend(solution.values);
            paths.extend((case.ask == Ask::BestPath).then_some(solution.path));
        }
        let dtype = if case.ask == Ask::TotalF64 { DType::F64 } else { case.dtype() };
        let (drift, ulp) = (drift(case), 2.0 * bound::roundoff(dtype));
        let error = |&value: &f64| match value.abs() {
            size if case.ask == Ask::Marginals => share_error(size, 2.0 * drift + ulp, dtype),
            size if size >= MASK => bound::scores(case.length(), size, case.dtype()),
            // The scores that are drawn add up exactly.
            _ if case.semiring == MaxPlus && round(value, dtype) == value => 0.0,
            size => drift + ulp * size,
        };
        let expected = orient(case, Array::new(&case.result_shape(), values, dtype));
        let errors = expected.values.iter().map(error).collect();
        Self { values: Bounded { expected, errors }, paths }
    }

    #[track_caller]
    pub fn assert_holds(&self, got: &Answer, case: &Case) {
        self.values.assert_holds(&got.values, "the result", case);
        for (chain, (got, expected)) in paths(got, case).iter().zip(&self.paths).enumerate() {
            if let Some(at) = (0..got.len()).find(|&at| got[at] != expected[at]) {
                let (got, expected) = (got[at], expected[at]);
                panic!("{case:?}: after {at} steps chain {chain} is in {got}, expected {expected}");
            }
        }
    }
}

/// Checks the result, with autodiff and without, and every gradient.
#[track_caller]
pub fn check(driver: &Driver, case: &Case) {
    let (expected, trained) = (Expected::looped(case), driver.train(case));
    expected.assert_holds(&driver.answer(case), case);
    expected.assert_holds(&trained, case);
    assert_answer(&trained, &expected.values, &gradients(case), case);
}

#[track_caller]
pub fn check_values(driver: &Driver, case: &Case) {
    Expected::looped(case).assert_holds(&driver.answer(case), case);
}

/// An answer's best paths, if it has any, in the order of the walk.
#[track_caller]
pub fn paths(got: &Answer, case: &Case) -> Vec<Vec<usize>> {
    if case.ask != Ask::BestPath {
        return Vec::new();
    }
    let (length, size) = (case.length(), case.size() as f64);
    let [first, path] = &got.integers[..] else { panic!("{case:?}: no path") };
    for (array, width) in [(first, 1), (path, length)] {
        assert_eq!(array.shape, [&case.batch[..], &[width]].concat(), "{case:?}");
        let stray = array.values.iter().find(|&&state| !(0.0..size).contains(&state));
        assert_eq!(stray, None, "{case:?}: a state out of range");
    }
    let states = |chain: usize| {
        let steps = (0..length).map(|step| path.values[chain * length + case.position(step)]);
        [first.values[chain]].into_iter().chain(steps).map(|state| state as usize).collect()
    };
    (0..case.chains()).map(states).collect()
}

/// The gradients, by the loop run backwards. An empty argument or result gives none.
pub fn gradients(case: &Case) -> Floats<Option<Bounded>> {
    let (upstream, dtype) = (&case.upstream, case.dtype());
    let [values, sizes] =
        pull_back(case, [(upstream, Tie::Lowest), (&upstream.map(f64::abs), Tie::Lowest)]);
    let drift = drift(case);
    std::array::from_fn(|argument| {
        let array = case.floats[argument].as_ref()?;
        if !case.tracked[argument] || array.values.is_empty() || upstream.values.is_empty() {
            return None;
        }
        let summed = bound::linear(case.length() + case.sharers(argument), 1, dtype);
        let error = |&size: &f64| match case.semiring {
            Log => share_error(size, 2.0 * drift + summed, dtype),
            // Quarters that the type holds add up exactly, in any order.
            _ if 4.0 * size * bound::roundoff(dtype) <= 1.0 => 0.0,
            _ => size * summed,
        };
        Some(Bounded {
            expected: Array::new(&array.shape, values[argument].clone(), dtype),
            errors: sizes[argument].iter().map(error).collect(),
        })
    })
}

/// Whether a max-plus gradient depends on which of several best paths it follows.
pub fn has_ties(case: &Case) -> bool {
    let upstream = &case.upstream.map(f64::abs);
    let [lowest, highest] = pull_back(case, [(upstream, Tie::Lowest), (upstream, Tie::Highest)]);
    lowest != highest
}

pub fn zero_gradients(case: &Case) -> Floats<Vec<f64>> {
    let zeros = |array: &Array| vec![0.0; array.values.len()];
    case.floats.each_ref().map(|array| array.as_ref().map_or(Vec::new(), zeros))
}

/// From the walk's order of entries to the result's, or back.
pub fn orient(case: &Case, array: Array) -> Array {
    if case.is_transposed() && !case.ask.has_start() { array.transposed() } else { array }
}

/// How far a logarithm may be off before it is rounded. A sum of d terms has entries of its own.
pub fn drift(case: &Case) -> f64 {
    let sizes =
        case.floats.iter().flatten().flat_map(|array| &array.values).map(|value| value.abs());
    let largest = sizes.filter(|&size| size < MASK).fold(2.0 + (case.size() as f64).ln(), f64::max);
    bound::scores(case.length(), largest, case.dtype())
}

/// The error of a sum of probabilities. A tiny one may underflow, but an impossible one is zero.
fn share_error(size: f64, relative: f64, dtype: DType) -> f64 {
    if size == 0.0 { 0.0 } else { size * relative + bound::linear(1, 1, dtype).powi(2) }
}

fn pull_back(case: &Case, passes: [(&Array, Tie); 2]) -> [Floats<Vec<f64>>; 2] {
    let passes = passes.map(|(upstream, tie)| (orient(case, upstream.clone()).values, tie));
    let mut sums = [zero_gradients(case), zero_gradients(case)];
    for chain in (0..case.chains()).filter(|_| case.ask.has_gradients()) {
        let lattice = Lattice::new(case, chain);
        let recursion = Recursion::new(&lattice);
        for ((upstream, tie), sums) in passes.iter().zip(&mut sums) {
            let share = upstream.len() / case.chains();
            recursion.backward(&upstream[chain * share..][..share], *tie, Some(sums));
        }
    }
    sums
}
