//! The factors' order is kept. Signed permutations multiply with no rounding, so every comparison
//! is exact.

use crate::prelude::*;

tests![
    at_every_size(sized(SIZES), SIDES),
    at_every_size(sized([1024]), [Side::Right]),
    at_every_length_of_a_stack(sized(FAMILIES), SIDES),
    at_every_length_of_indices(sized(FAMILIES), SIDES),
    in_a_long_stack(SIDES),
    through_words_in_a_batch(WORDS),
    no_factors_give_identity(sized(FAMILIES)),
    of_indices([(17, Need::FastDispatch)], [10_001], [Side::Right]),
    of_indices([3], WORDS, SIDES)
];

/// Both sides of the powers of two at which runs and blocks end, as far as `size` affords.
fn lengths(size: usize) -> Vec<usize> {
    let edges = [2, 4, 8, 16, 64, 256, 1024, 4096].into_iter().flat_map(|at| at - 1..=at + 1);
    let mut lengths: Vec<_> = edges.filter(|length| length * size * size <= 150_000).collect();
    lengths.dedup();
    lengths
}

/// Permutations and then a dense matrix, which leaves no entry of the product unchecked.
fn ending_dense(size: usize, length: usize) -> Vec<Matrix> {
    let mut random = Random::new(30);
    let mut factors = random.permutations(size, length - 1);
    factors.push(random.integers(size));
    factors
}

fn check_stack(driver: &Driver, factors: &[Matrix], side: Side) {
    let expected = reference::product(factors, side);
    let case = (expected.size, factors.len(), side);
    assert_exact(&product(driver.chain(factors, side)), &expected, &case);
}

fn of_indices(driver: &Driver, size: usize, length: usize, side: Side) {
    let (table, indices) = Random::new(length as u64).table(size, length);
    let expected = reference::permutation_product(&table, &indices, side);
    let got = product(driver.indexed(&table, &indices, side));
    assert_exact(&got, &expected, &(size, length, side));
}

fn at_every_size(driver: &Driver, size: usize, side: Side) {
    check_stack(driver, &ending_dense(size, if size < 1024 { 11 } else { 3 }), side);
}

fn at_every_length_of_a_stack(driver: &Driver, size: usize, side: Side) {
    let lengths = lengths(size);
    let factors = Random::new(31).permutations(size, lengths[lengths.len() - 1]);
    for length in lengths {
        check_stack(driver, &factors[..length], side);
    }
}

fn at_every_length_of_indices(driver: &Driver, size: usize, side: Side) {
    for length in lengths(size) {
        of_indices(driver, size, length, side);
    }
}

/// Longer than the 65,535 iterations after which lavapipe silently ends a loop.
fn in_a_long_stack(driver: &Driver, side: Side) {
    let mut random = Random::new(32);
    let (table, indices) = (random.permutations(4, 50), random.indices(50, 70_001));
    let expected = reference::permutation_product(&table, &indices, side);
    assert_exact(&product(driver.chain(&gather(&table, &indices), side)), &expected, &side);
}

/// Each chain has its own table, and so its own words.
fn through_words_in_a_batch(driver: &Driver, length: usize) {
    let mut random = Random::new(33);
    let tables = [random.permutations(3, 4), random.permutations(3, 4)];
    let indices = random.indices(4, length);
    let chain = Chain::indexed(driver.batch(&tables), driver.list(&indices));
    let expected =
        tables.map(|table| reference::permutation_product(&table, &indices, Side::Right));
    assert_all_exact(&products(chain), &expected, &"two tables");
}

fn no_factors_give_identity(driver: &Driver, size: usize) {
    let identity = Matrix::identity(size);
    let stack = Chain::new(driver.shaped(&[], &[0, size, size]));
    let indexed = driver.indexed(&[Matrix::filled(size, 7.0)], &[], Side::Right);
    for (source, chain) in [("stack", stack), ("table", indexed)] {
        assert_exact(&product(chain.clone()), &identity, &(source, size));
        let scaled = scaled_product(chain, Side::Left);
        assert_scaled(&scaled, &ScaledMatrix::plain(&identity), &(source, size));
    }
    let batch = products(Chain::new(driver.shaped(&[], &[2, 0, size, size])));
    assert_all_exact(&batch, &vec![identity; 2], &size);
}
