//! What a call gave.

use crate::prelude::*;

pub struct Answer {
    pub values: Array,
    /// The imaginary part of a complex result.
    pub imaginary: Option<Array>,
    /// The gradient of each float argument that got one.
    pub gradients: Vec<Option<Array>>,
    /// The exponents of a scaled result.
    pub exponents: Vec<i64>,
    /// A best path's `first` and `path`.
    pub states: Vec<Array>,
}

impl Answer {
    /// Each chain's best path, if there is one, as its state before any step and after each.
    #[track_caller]
    pub fn paths(&self, case: &Case) -> Vec<Vec<usize>> {
        if case.ask != Ask::BestPath {
            return Vec::new();
        }
        let (length, size) = (case.length(), case.size() as f64);
        let [first, path] = &self.states[..] else { panic!("{case:?}: no path") };
        for (array, width) in [(first, 1), (path, length)] {
            assert_eq!(array.shape, [&case.batch[..], &[width]].concat(), "{case:?}");
            let outside = array.values.iter().find(|&&state| !(0.0..size).contains(&state));
            assert_eq!(outside, None, "{case:?}: a state out of range");
        }
        let states = |chain: usize| {
            let steps = (0..length).map(|step| path.values[chain * length + case.position(step)]);
            [first.values[chain]].into_iter().chain(steps).map(|state| state as usize).collect()
        };
        (0..case.chains()).map(states).collect()
    }

    /// Every number that it holds.
    pub fn into_numbers(self) -> Vec<f64> {
        let arrays = self.gradients.into_iter().chain([Some(self.values), self.imaginary]);
        let values = arrays.flatten().chain(self.states).flat_map(|array| array.values);
        values.chain(self.exponents.into_iter().map(|exponent| exponent as f64)).collect()
    }

    /// The values of one argument's gradient.
    #[track_caller]
    pub fn gradient(&self, argument: usize) -> &[f64] {
        &self.gradients[argument].as_ref().expect("a gradient").values
    }
}
