//! A list's product and gradients by a plain f64 loop, from left to right.
//!
//! As for chains, an error is bounded by that of the same list without its signs.

use crate::driver::*;
use crate::support::reference::add_multiple;

pub struct Expected {
    pub values: Bounded,
    pub exponents: Vec<i64>,
    pub gradients: Vec<Option<Bounded>>,
}

impl Expected {
    pub fn new(list: &List) -> Self {
        let (factors, dtype) = (&list.factors, list.factors[0].dtype);
        let unsigned: Vec<_> = factors.iter().map(|factor| factor.map(f64::abs)).collect();
        let (columns, view) =
            (factors[factors.len() - 1].axis(1), list.view.unwrap_or(View::Tensor));
        let (product, sizes) = (forward(factors), forward(&unsigned));

        let (mut entries, mut pulled, mut exponents) = (Vec::new(), Vec::new(), Vec::new());
        let upstream = list.upstream.values.chunks(view.width(columns));
        for ((row, sizes), upstream) in
            product.chunks(columns).zip(sizes.chunks(columns)).zip(upstream)
        {
            let exponent = Row::exponent(row);
            let row = Row::new(row, sizes, exponent);
            entries.extend((0..upstream.len()).map(|at| view.value(&row, at)));
            pulled.extend((0..columns).map(|at| view.gradient(&row, upstream, at)));
            exponents.extend(list.view.map(|_| exponent));
        }

        // The terms of all the sums, forwards or backwards, and two for a view.
        let sides = factors.iter().map(|factor| factor.axis(2)).sum::<usize>() + columns + 2;
        let arrays = || factors.iter().chain([&list.upstream]);
        let integral = view == View::Tensor
            && arrays().all(|array| array.values.iter().all(|value| value.fract() == 0.0));
        let error = |size: f64, relative: f64| {
            if integral && size * bound::roundoff(dtype) <= 1.0 { 0.0 } else { size * relative }
        };
        let relative = bound::linear(1, sides, dtype);
        let errors = entries.iter().map(|&(value, size)| match view.is_log() {
            true => bound::logarithm(value, size * relative, dtype),
            false => error(size, relative),
        });
        let values = entries.iter().map(|entry| entry.0).collect();
        let expected = Array::new(&result_shape(factors, list.view), values, dtype);
        let values = Bounded { expected, errors: errors.collect() };

        let (upstream, sizes): (Vec<_>, Vec<_>) = pulled.into_iter().unzip();
        let [mut slopes, mut sizes] = [backward(factors, &upstream), backward(&unsigned, &sizes)];
        if let Some([first, second]) = list.twins {
            for sums in [&mut slopes, &mut sizes] {
                let other = sums[second].clone();
                add_multiple(&mut sums[first], 1.0, &other);
                sums[second] = sums[first].clone();
            }
        }
        let relative = bound::gradient(0, sides, batch(factors).iter().product(), dtype);
        let gradient = |at: usize| Bounded {
            expected: Array::new(&factors[at].shape, slopes[at].clone(), dtype),
            errors: sizes[at].iter().map(|&size| error(size, relative)).collect(),
        };
        let gradients =
            (0..factors.len()).map(|at| list.tracked[at].then(|| gradient(at))).collect();
        Self { values, exponents, gradients }
    }

    #[track_caller]
    fn assert_holds(&self, got: &ListAnswer, list: &List) {
        self.values.assert_holds(&got.values, "the result", list);
        assert_eq!(got.exponents, self.exponents, "{list:?}: the exponents");
        for (at, (got, expected)) in got.gradients.iter().zip(&self.gradients).enumerate() {
            let what = format!("the gradient of factor {at}");
            assert_eq!(got.is_some(), expected.is_some(), "{list:?}: whether there is {what}");
            if let (Some(got), Some(expected)) = (got, expected) {
                expected.assert_holds(got, &what, list);
            }
        }
    }
}

#[track_caller]
pub fn multiplied(driver: &Driver, list: &List) -> ListAnswer {
    driver.multiply(list).unwrap_or_else(|error| panic!("{list:?}: {error}"))
}

#[track_caller]
pub fn trained(driver: &Driver, list: &List) -> ListAnswer {
    driver.train_list(list).unwrap_or_else(|error| panic!("{list:?}: {error}"))
}

#[track_caller]
pub fn check_values(driver: &Driver, list: &List) {
    Expected::new(list).assert_holds(&multiplied(driver, list), list);
}

/// Checks the result, with autodiff and without, and every gradient.
#[track_caller]
pub fn check(driver: &Driver, list: &List) {
    let expected = Expected::new(list);
    expected.assert_holds(&multiplied(driver, list), list);
    expected.assert_holds(&trained(driver, list), list);
}

pub fn result_shape(factors: &[Array], view: Option<View>) -> Vec<usize> {
    let (rows, columns) = (factors[0].axis(2), factors[factors.len() - 1].axis(1));
    [batch(factors), vec![rows, view.map_or(columns, |view| view.width(columns))]].concat()
}

fn batch(factors: &[Array]) -> Vec<usize> {
    let length =
        |axis: usize| factors.iter().map(|factor| factor.shape[axis]).find(|&len| len != 1);
    (0..factors[0].shape.len() - 2).map(|axis| length(axis).unwrap_or(1)).collect()
}

fn forward(factors: &[Array]) -> Vec<f64> {
    let batch = batch(factors);
    let product = |item| prefixes(factors, &batch, item).pop().expect("a list has a factor");
    (0..batch.iter().product()).flat_map(product).collect()
}

/// The gradient of each factor, given that of what [`forward`] returns.
fn backward(factors: &[Array], upstream: &[f64]) -> Vec<Vec<f64>> {
    let (batch, rows) = (batch(factors), factors[0].axis(2));
    let mut sums: Vec<_> = factors.iter().map(|factor| vec![0.0; factor.values.len()]).collect();
    let share = upstream.len() / batch.iter().product::<usize>();
    for (item, upstream) in upstream.chunks(share).enumerate() {
        let (prefixes, mut adjoint) = (prefixes(factors, &batch, item), upstream.to_vec());
        for at in (1..factors.len()).rev() {
            let (block, terms) = (factors[at].block(2, &batch, item), factors[at].axis(2));
            let gradient = times(&turned(&prefixes[at - 1], rows), &adjoint, rows);
            add_multiple(&mut sums[at][block.clone()], 1.0, &gradient);
            let back = turned(&factors[at].values[block], terms);
            adjoint = times(&adjoint, &back, factors[at].axis(1));
        }
        add_multiple(&mut sums[0][factors[0].block(2, &batch, item)], 1.0, &adjoint);
    }
    sums
}

/// For one item of the batch, the product up to each factor.
fn prefixes(factors: &[Array], batch: &[usize], item: usize) -> Vec<Vec<f64>> {
    let mut prefixes: Vec<Vec<f64>> = Vec::new();
    for factor in factors {
        let own = &factor.values[factor.block(2, batch, item)];
        let next = prefixes.last().map_or(own.to_vec(), |last| times(last, own, factor.axis(2)));
        prefixes.push(next);
    }
    prefixes
}

/// `left · right`, where `right` has `terms` rows.
fn times(left: &[f64], right: &[f64], terms: usize) -> Vec<f64> {
    let columns = right.len() / terms;
    let mut product = vec![0.0; left.len() / terms * columns];
    for (at, &weight) in left.iter().enumerate() {
        let row = &right[at % terms * columns..][..columns];
        add_multiple(&mut product[at / terms * columns..][..columns], weight, row);
    }
    product
}

fn turned(matrix: &[f64], rows: usize) -> Vec<f64> {
    Array::new(&[rows, matrix.len() / rows], matrix.to_vec(), DType::F64).transposed().values
}
