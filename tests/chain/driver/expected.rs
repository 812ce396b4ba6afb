//! What a case should give, and how far from it an answer may be.
//!
//! The promise for non-negative chains holds entry by entry. Signs only cancel, so on any chain it
//! bounds the error by that of the same chain without its signs.

use super::view::{Conditioned, Row};
use super::{Array, Bounded, Case, Floats, View, walk};
use crate::support::reference::add_multiple;
use crate::support::{DType, bound, two_to};

pub struct Reference<'a> {
    case: &'a Case,
    /// The case without its signs, if it has any.
    unsigned: Option<Case>,
    /// The loop's states, and those of `unsigned`.
    states: Vec<f64>,
    sizes: Vec<f64>,
    /// Whether every term is an integer.
    integral: bool,
}

impl<'a> Reference<'a> {
    pub fn new(case: &'a Case) -> Self {
        let any = |test: fn(&f64) -> bool| {
            case.floats
                .iter()
                .flatten()
                .chain([&case.upstream])
                .any(|array| array.values.iter().any(test))
        };
        let unsigned = any(|value| *value < 0.0).then(|| {
            let floats = case.floats.each_ref().map(|array| Some(array.as_ref()?.map(f64::abs)));
            Case { floats, ..case.clone() }
        });
        let states = walk::forward(case);
        let sizes = unsigned.as_ref().map_or_else(|| states.clone(), walk::forward);
        let integral = case.ask.view() == View::Tensor && !any(|value| value.fract().abs() > 0.0);
        Self { case, unsigned, states, sizes, integral }
    }

    pub fn values(&self) -> Bounded {
        let (case, dtype) = (self.case, self.case.dtype());
        let (values, sizes) = self.look(&self.states);
        let error = |(&value, &size): (&f64, &f64)| {
            if case.ask.view().is_log() {
                let accumulator = if dtype == DType::F64 { dtype } else { DType::F32 };
                bound::logarithm(value, size * self.relative(accumulator), dtype)
            } else {
                self.error(size, self.relative(dtype))
            }
        };
        let errors = values.iter().zip(&sizes).map(error).collect();
        Bounded { expected: Array::new(&case.result_shape(), values, dtype), errors }
    }

    /// The gradients, by the loop run backwards. An empty argument or result gives none.
    pub fn gradients(&self) -> Floats<Option<Bounded>> {
        let case = self.case;
        let (upstream, sizes) = self.pull_back();
        let mut values = walk::backward(case, &upstream);
        let mut sizes = match &self.unsigned {
            Some(unsigned) => walk::backward(unsigned, &sizes),
            None => values.clone(),
        };
        if let Some([first, second]) = case.twins {
            for sums in [&mut values, &mut sizes] {
                let other = sums[second].clone();
                add_multiple(&mut sums[first], 1.0, &other);
                sums[second] = sums[first].clone();
            }
        }
        std::array::from_fn(|argument| {
            let array = case.floats[argument].as_ref()?;
            if !case.tracked[argument] || array.values.is_empty() || upstream.is_empty() {
                return None;
            }
            let sharers = case.sharers(argument);
            let relative = bound::gradient(case.length(), case.size(), sharers, array.dtype);
            let errors = sizes[argument].iter().map(|&size| self.error(size, relative)).collect();
            Some(Bounded {
                expected: Array::new(&array.shape, values[argument].clone(), array.dtype),
                errors,
            })
        })
    }

    /// The gradients, by central differences of the forward loop.
    pub fn differences(&self) -> Floats<Option<Bounded>> {
        let (step, upstream) = (two_to(-20), &self.case.upstream.values);
        let (values, sizes) = self.look(&self.states);
        let finite = || (0..values.len()).filter(|&at| values[at].is_finite());
        let loss = |case: &Case| -> f64 {
            let (values, _) = self.look(&walk::forward(case));
            finite().map(|at| upstream[at] * values[at]).sum()
        };
        let size: f64 =
            finite().map(|at| upstream[at].abs() * (sizes[at] + values[at].abs())).sum();
        let noise = size * self.relative(DType::F64) / step;

        let (mut gradients, mut moved) = (self.gradients(), self.case.clone());
        for (argument, gradient) in gradients.iter_mut().enumerate() {
            let Some(gradient) = gradient else { continue };
            for (at, &value) in self.case.float(argument).values.iter().enumerate() {
                let [above, below] = [step, -step].map(|step| {
                    moved.float_mut(argument).values[at] = value + step;
                    loss(&moved)
                });
                moved.float_mut(argument).values[at] = value;
                gradient.expected.values[at] = (above - below) / (2.0 * step);
                gradient.errors[at] += noise;
            }
        }
        gradients
    }

    /// n·d·u, where a step may also take a weight and a bias, and a view is one more step.
    fn relative(&self, dtype: DType) -> f64 {
        bound::linear(self.case.length() + 1, self.case.size() + 2, dtype)
    }

    /// Integers that the type holds add up exactly, in any order.
    fn error(&self, size: f64, relative: f64) -> f64 {
        let exact = self.integral && size * bound::roundoff(self.case.dtype()) <= 1.0;
        if exact { 0.0 } else { size * relative }
    }

    /// The rows of `states`, at the exponents of the case's own.
    fn rows(&self, states: &[f64]) -> Vec<Row> {
        let size = self.case.size();
        let rows = states.chunks(size).zip(self.sizes.chunks(size)).zip(self.states.chunks(size));
        rows.map(|((values, sizes), own)| Row::new(values, sizes, Row::exponent(own))).collect()
    }

    /// The result that `states` make, and its sizes.
    fn look(&self, states: &[f64]) -> (Vec<f64>, Vec<f64>) {
        let view = self.case.ask.view();
        if !self.case.ask.is_scaled() {
            return (self.orient(states), self.orient(&self.sizes));
        }
        let width = view.width(self.case.size());
        let entries = |row: Row| (0..width).map(move |at| view.value(&row, at));
        let (values, sizes): (Vec<_>, Vec<_>) =
            self.rows(states).into_iter().flat_map(entries).unzip();
        (self.orient(&values), self.orient(&sizes))
    }

    /// The gradient of the states, and its sizes.
    fn pull_back(&self) -> (Vec<f64>, Vec<f64>) {
        let (view, size) = (self.case.ask.view(), self.case.size());
        let upstream = self.orient(&self.case.upstream.values);
        if !self.case.ask.is_scaled() {
            let sizes = upstream.iter().map(|value| value.abs()).collect();
            return (upstream, sizes);
        }
        let mut entries: Vec<Conditioned> = Vec::new();
        for (row, upstream) in self.rows(&self.states).iter().zip(upstream.chunks(view.width(size)))
        {
            entries.extend((0..size).map(|at| view.gradient(row, upstream, at)));
        }
        entries.into_iter().unzip()
    }

    /// From the loop's order of entries to the result's, or back.
    fn orient(&self, values: &[f64]) -> Vec<f64> {
        let (ask, size) = (self.case.ask, self.case.size());
        if ask.has_start() || ask.view().width(size) == 1 || !self.case.is_transposed() {
            return values.to_vec();
        }
        let shape = [values.len() / (size * size), size, size];
        Array::new(&shape, values.to_vec(), DType::F64).transposed().values
    }
}
