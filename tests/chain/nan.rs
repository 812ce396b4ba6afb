//! A NaN in a used factor puts NaN in that chain's result, and in no other chain's.

use crate::prelude::*;

tests![
    stays_in_its_chain(sized(FAMILIES), SIDES),
    survives_a_zero_factor(sized(FAMILIES)),
    reaches_every_view_of_a_scaled_result,
    counts_only_where_a_table_entry_is_used(sized(FAMILIES)),
    counts_only_where_a_word_is_used(WORDS),
    reaches_a_partial,
];

/// Exactly the chains with no expected product hold a NaN.
#[track_caller]
fn assert_nan_or_exact(got: &[Matrix], expected: &[Option<Matrix>], case: &dyn std::fmt::Debug) {
    assert_eq!(got.len(), expected.len(), "{case:?}: the number of chains");
    for (chain, (got, expected)) in got.iter().zip(expected).enumerate() {
        match expected {
            Some(expected) => assert_exact(got, expected, &(case, chain)),
            None => assert!(got.has_nan(), "{case:?}: chain {chain} lost its NaN"),
        }
    }
}

/// Five chains, with a NaN in the first, a middle and the last factor of three of them.
fn spoilt_chains(size: usize, side: Side) -> (Vec<Vec<Matrix>>, Vec<Option<Matrix>>) {
    let (mut random, length) = (Random::new(60), affordable_length(size).min(101));
    let places = [Some((0, 0)), None, Some((length / 2, 1)), None, Some((length - 1, size - 1))];
    let chains = places.into_iter().map(|place| {
        let mut factors = random.permutations(size, length);
        let expected = place.is_none().then(|| reference::product(&factors, side));
        if let Some((factor, row)) = place {
            factors[factor].set(row, size - 1, f64::NAN);
        }
        (factors, expected)
    });
    chains.unzip()
}

fn stays_in_its_chain(driver: &Driver, size: usize, side: Side) {
    let (chains, expected) = spoilt_chains(size, side);
    let got = products(Chain::new(driver.batch(&chains)).side(side));
    assert_nan_or_exact(&got, &expected, &(size, side));
}

/// A row that is all zero must not be skipped, nor a NaN lost in the `max` that finds its scale.
fn survives_a_zero_factor(driver: &Driver, size: usize) {
    let mut lone_nan = Matrix::filled(size, 0.0);
    lone_nan.set(1, 2, f64::NAN);
    let chains = [0, 2, 4].map(|at| {
        let mut factors = vec![Matrix::filled(size, 0.0); 5];
        factors[at] = lone_nan.clone();
        factors
    });
    assert_nan_or_exact(&products(Chain::new(driver.batch(&chains))), &[None, None, None], &size);
}

fn reaches_every_view_of_a_scaled_result(driver: &Driver) {
    let (chains, expected) = spoilt_chains(3, Side::Right);
    let scaled = Chain::new(driver.batch(&chains)).scaled_product(3).unwrap();
    let mut views = VIEWS.map(|view| scaled.view(view).values()).to_vec();
    views.push(scaled.common_scale().view(View::Mantissa).values());
    let spoilt: Vec<_> = expected.iter().map(Option::is_none).collect();
    for (view, values) in views.iter().enumerate() {
        let chains = values.chunks(values.len() / spoilt.len());
        let got: Vec<_> = chains.map(|chain| chain.iter().any(|value| value.is_nan())).collect();
        assert_eq!(got, spoilt, "view {view}: which chains hold a NaN");
    }
}

/// Entry 0 of the table holds a NaN, and only the second chain uses it, once.
fn check_table(driver: &Driver, size: usize, length: usize) {
    let mut random = Random::new(61);
    let mut table = random.permutations(size, 4);
    let clean: Vec<_> = random.indices(3, length).iter().map(|index| index + 1).collect();
    let expected = reference::permutation_product(&table, &clean, Side::Right);
    table[0].set(1, 0, f64::NAN);
    let mut indices = clean.repeat(2);
    indices[length + length / 2] = 0;

    let got =
        products(Chain::indexed(driver.stack(&table), driver.indices(&indices, &[2, length])));
    assert_nan_or_exact(&got, &[Some(expected), None], &size);
}

fn counts_only_where_a_table_entry_is_used(driver: &Driver, size: usize) {
    check_table(driver, size, affordable_length(size));
}

fn counts_only_where_a_word_is_used(driver: &Driver, length: usize) {
    check_table(driver, 3, length);
}

fn reaches_a_partial(driver: &Driver) {
    let (chains, _) = spoilt_chains(3, Side::Right);
    let spoilt = driver.partial(&chains[2], Side::Right);
    let zero = driver.partial(&[Matrix::filled(3, 0.0)], Side::Right);
    let joined = [zero.then(&spoilt).unwrap(), spoilt.then(&zero).unwrap()];
    for partial in joined.iter().chain([&spoilt]) {
        assert!(ScaledMatrix::of(partial).mantissa.has_nan(), "{partial:?}");
    }
}
