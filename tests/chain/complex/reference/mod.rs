//! What a case should give, and how far from it an answer may be.
//!
//! Each part of a product is a real sum of 2d terms. So it has the bound of a real chain of twice the
//! side, on the same chain with `|re| + |im|` in place of each entry.

mod number;
mod view;
mod walk;

pub use number::Number;

use crate::driver::{
    Answer, Array, Bounded, Case, DType, Driver, Floats, View, assert_answer, bound,
};
use view::Row;
use walk::Walk;

/// The real part's result and gradients, and then the imaginary part's. A logarithm is real, and
/// leaves the second result empty.
pub struct Expected {
    pub values: [Bounded; 2],
    pub gradients: [Floats<Option<Bounded>>; 2],
    /// Empty unless the result is scaled.
    exponents: Vec<f64>,
}

impl Expected {
    pub fn new(case: &Case) -> Self {
        let (parts, size, view, dtype) = (case.parts(), case.size(), case.ask.view(), case.dtype());
        let walk = Walk::new(case);
        let unsigned = walk.unsigned();
        let (states, sizes) = (walk.forward(), unsigned.forward());
        let [re, im] = [0, 1].map(|which| orient(case, parts[which].upstream.clone()).values);
        let upstream = Number::zip(&re, &im);

        let (mut entries, mut pulled, mut exponents) = (Vec::new(), Vec::new(), Vec::new());
        let span = if case.common_scale && !case.ask.has_start() { size * size } else { size };
        for (number, upstream) in upstream.chunks(view.width(size)).enumerate() {
            let first = number * size;
            let exponent = Row::exponent(&states[first / span * span..][..span]);
            let row = Row::new(&states[first..][..size], &sizes[first..][..size], exponent);
            entries.extend((0..upstream.len()).map(|at| row.value(view, at)));
            pulled.extend((0..size).map(|at| row.gradient(view, upstream, at)));
            exponents.extend(case.ask.is_scaled().then_some(exponent as f64));
        }

        let arrays =
            parts.iter().flat_map(|part| part.floats.iter().flatten().chain([&part.upstream]));
        let fractional =
            arrays.flat_map(|array| &array.values).any(|value| value.fract().abs() > 0.0);
        // Integers that the type holds add up exactly, in any order.
        let error = |size: f64, relative: f64| {
            let exact = view == View::Tensor && !fractional && size * bound::roundoff(dtype) <= 1.0;
            if exact { 0.0 } else { size * relative }
        };
        let relative = bound::linear(case.length() + 1, 2 * size + 2, dtype);
        let errors = entries.iter().map(|&(value, size)| match view.is_log() {
            true => bound::logarithm(value.re, size * relative, dtype),
            false => error(size, relative),
        });
        let oriented = |values| orient(case, Array::new(&case.result_shape(), values, dtype));
        let errors = oriented(errors.collect()).values;
        let values = [0, 1].map(|which| {
            if which == 1 && view.is_log() {
                return Bounded {
                    expected: Array::filled(&[0], 0.0, DType::F32),
                    errors: Vec::new(),
                };
            }
            let expected = oriented(entries.iter().map(|(value, _)| value.part(which)).collect());
            Bounded { expected, errors: errors.clone() }
        });

        let (pulled, sizes): (Vec<_>, Vec<_>) =
            pulled.into_iter().map(|(slope, size)| (slope, Number::new(size, 0.0))).unzip();
        let (slopes, sizes) = (walk.backward(&pulled), unsigned.backward(&sizes));
        let gradient = |which: usize, argument: usize| {
            let array = parts[which].floats[argument].as_ref()?;
            if !parts[which].tracked[argument] || array.values.is_empty() || pulled.is_empty() {
                return None;
            }
            let relative = bound::gradient(case.length(), 2 * size, case.sharers(argument), dtype);
            let values = slopes[argument].iter().map(|slope| slope.part(which)).collect();
            Some(Bounded {
                expected: Array::new(&array.shape, values, dtype),
                errors: sizes[argument].iter().map(|size| error(size.re, relative)).collect(),
            })
        };
        let gradients =
            [0, 1].map(|which| std::array::from_fn(|argument| gradient(which, argument)));
        Self { values, gradients, exponents }
    }

    #[track_caller]
    fn assert_values(&self, got: &Answer, case: &Case) {
        let names = ["the real part", "the imaginary part"];
        for ((got, expected), what) in halves(got).into_iter().zip(&self.values).zip(names) {
            expected.assert_holds(&got.values, what, case);
        }
        let exponents = got.integers.first().map_or(&[][..], |exponents| &exponents.values);
        assert_eq!(exponents, self.exponents, "{case:?}: the exponents");
    }
}

/// An answer's real part and its imaginary one.
pub fn halves(got: &Answer) -> [&Answer; 2] {
    [got, got.imaginary.as_deref().expect("the answer is complex")]
}

#[track_caller]
pub fn check_values(driver: &Driver, case: &Case) {
    Expected::new(case).assert_values(&driver.answer(case), case);
}

/// Checks the result, with autodiff and without, and every gradient.
#[track_caller]
pub fn check(driver: &Driver, case: &Case) {
    let expected = Expected::new(case);
    expected.assert_values(&driver.answer(case), case);
    for (which, got) in halves(&driver.train(case)).into_iter().enumerate() {
        assert_answer(got, &expected.values[which], &expected.gradients[which], case);
    }
}

/// From the walk's order of entries to the result's, or back.
fn orient(case: &Case, array: Array) -> Array {
    let square = !case.ask.has_start() && case.ask.view().width(case.size()) > 1;
    if square && case.is_transposed() { array.transposed() } else { array }
}
