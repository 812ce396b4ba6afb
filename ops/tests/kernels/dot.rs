//! Products of different shapes when scratch holds only a few of the batch's items. The entries are
//! small whole numbers, so nothing rounds.

use burn_chain_ops::dot::Bracketing;
use burn_chain_ops::{Engine, Scalar};
use cubecl::prelude::*;
use rand::prelude::*;

use crate::Test;
use crate::support::download;
use crate::upload::padded;

const ITEMS: usize = 5;

pub fn tests<R: Runtime>() -> Vec<Test<R>> {
    let test = |(name, sides): (&str, [usize; 3])| -> Test<R> {
        let name = format!("dot::{name}_are_exact_in_groups");
        (name, Box::new(move |engine| is_exact_in_groups(engine, sides)))
    };
    [("short_sums", [3, 5, 2]), ("sums_in_parts", [3, 70, 2]), ("tiles", [20, 24, 21])]
        .map(test)
        .into()
}

/// The products of `ITEMS` pairs of matrices, given each one's entry by item, row and column.
fn products(
    [rows, terms, columns]: [usize; 3],
    left: impl Fn(usize, usize, usize) -> f64,
    right: impl Fn(usize, usize, usize) -> f64,
) -> Vec<f64> {
    let entry = |at: usize| {
        let (item, row, column) = (at / columns / rows, at / columns % rows, at % columns);
        (0..terms).map(|term| left(item, row, term) * right(item, term, column)).sum()
    };
    (0..ITEMS * rows * columns).map(entry).collect()
}

fn is_exact_in_groups<R: Runtime>(mut engine: Engine<R>, [rows, terms, columns]: [usize; 3]) {
    let mut rng = StdRng::seed_from_u64(terms as u64);
    let shapes = [[rows, terms], [terms, columns], [rows, columns]].map(|[r, c]| vec![ITEMS, r, c]);
    let values: [Vec<f64>; 3] = shapes.each_ref().map(|shape| {
        (0..shape.iter().product()).map(|_| f64::from(rng.random_range(-8..=8))).collect()
    });
    let entry = |matrix: usize, item: usize, row: usize, column: usize| {
        values[matrix][(item * shapes[matrix][1] + row) * shapes[matrix][2] + column]
    };
    let product =
        products([rows, terms, columns], |n, r, c| entry(0, n, r, c), |n, r, c| entry(1, n, r, c));
    let gradients = [
        products([rows, columns, terms], |n, r, c| entry(2, n, r, c), |n, r, c| entry(1, n, c, r)),
        products([terms, rows, columns], |n, r, c| entry(0, n, c, r), |n, r, c| entry(2, n, r, c)),
    ];

    let [left, right, upstream] = [0, 1, 2].map(|at| padded(&engine, &values[at], &shapes[at]));
    let (bracketing, factors) = (Bracketing::new(&shapes[..2]), [left, right]);
    for group in [1, 2] {
        engine.tuning.scratch_bytes = (group * rows * terms * size_of::<f32>()) as u64;
        let got = engine.dot(&bracketing, &factors, false).unwrap().values;
        assert_eq!(download(&engine, got, Scalar::F32), product, "groups of {group}");

        let got = engine.dot_gradients(&bracketing, &factors, (upstream.clone(), None), &[true; 2]);
        let got = got.unwrap().into_iter().map(|got| download(&engine, got.unwrap(), Scalar::F32));
        assert_eq!(got.collect::<Vec<_>>(), gradients, "groups of {group}");
    }
}
