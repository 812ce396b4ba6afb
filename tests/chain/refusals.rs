//! Bad input to a chain gets an error that names the cause, and the device works afterwards.
//!
//! Indices out of range are in [`indices`](crate::indices).

use crate::prelude::*;

tests![
    factors_with_too_few_axes,
    a_table_with_too_few_axes,
    a_result_of_the_wrong_rank,
    matrices_that_are_not_square,
    matrices_with_no_rows,
    batch_axes_that_do_not_broadcast,
    an_empty_table,
    tensors_on_two_devices,
    a_type_that_the_device_lacks,
    a_result_too_large_for_the_device,
    a_result_whose_size_overflows,
];

/// Asserts that both results of a chain, at a rank, are refused alike.
#[track_caller]
fn check(driver: &Driver, rank: usize, chain: Chain, fits: Fits, phrases: &[&str]) {
    assert_refused(chain.clone().product(rank), fits, phrases);
    assert_refused(chain.clone().side(Side::Left).unchecked().product(rank), fits, phrases);
    assert_refused(chain.scaled_product(rank), fits, phrases);
    driver.assert_still_works();
}

fn factors_with_too_few_axes(driver: &Driver) {
    let matrix = Chain::new(driver.shaped(&abc()[..1], &[2, 2]));
    check(driver, 2, matrix, is!(Rank), &["`factors`", "rank 2", "at least 3"]);
    let vector = Chain::new(driver.shaped(&abc()[..1], &[4]));
    check(driver, 2, vector, is!(Rank), &["`factors`", "rank 1", "at least 3"]);
}

fn a_table_with_too_few_axes(driver: &Driver) {
    let chain = Chain::indexed(driver.shaped(&abc()[..1], &[2, 2]), driver.list(&[0]));
    check(driver, 2, chain, is!(Rank), &["`table`", "rank 2", "at least 3"]);
}

fn a_result_of_the_wrong_rank(driver: &Driver) {
    let single = driver.chain(&abc(), Side::Right);
    check(driver, 3, single, is!(ResultRank), &["with rank 3", "expected rank 2", "[2, 2]"]);
    let batch = Chain::indexed(driver.stack(&abc()), driver.indices(&[0; 10], &[5, 2]));
    check(driver, 2, batch, is!(ResultRank), &["with rank 2", "expected rank 3", "[5, 2, 2]"]);
}

fn matrices_that_are_not_square(driver: &Driver) {
    let wide = driver.floats(vec![1.0; 24], &[4, 2, 3]);
    check(driver, 2, Chain::new(wide), is!(NotSquare), &["`factors`", "2×3", "square"]);
    let tall = driver.floats(vec![1.0; 24], &[4, 3, 2]);
    let chain = Chain::indexed(tall, driver.list(&[0]));
    check(driver, 2, chain, is!(NotSquare), &["`table`", "3×2", "square"]);
}

fn matrices_with_no_rows(driver: &Driver) {
    let chain = Chain::new(driver.shaped(&[], &[4, 0, 0]));
    check(driver, 2, chain, is!(NotSquare), &["`factors`", "0×0", "1 or more"]);
}

fn batch_axes_that_do_not_broadcast(driver: &Driver) {
    let chain =
        Chain::indexed(driver.shaped(&abc(), &[3, 1, 2, 2]), driver.indices(&[0; 10], &[2, 5]));
    check(driver, 3, chain, is!(Broadcast), &["`table` [3]", "`indices` [2]"]);
}

fn an_empty_table(driver: &Driver) {
    for indices in [&[0, 0][..], &[]] {
        let table = driver.shaped(&[], &[0, 2, 2]);
        let chain = Chain::indexed(table, driver.list(indices));
        check(driver, 2, chain, is!(EmptyTable), &["`table`", "empty"]);
    }
}

fn tensors_on_two_devices(driver: &Driver) {
    let other = driver.elsewhere();
    let chain = Chain::indexed(driver.stack(&abc()), other.list(&[0, 1]));
    let (found, expected) = (other.name(), driver.name());
    check(driver, 2, chain, is!(DeviceMismatch), &["`indices`", &found, &expected]);
}

fn a_type_that_the_device_lacks(driver: &Driver) {
    let dtype = driver.missing_type();
    let matrices = driver.stack_as(&abc(), dtype);
    check(
        driver,
        2,
        Chain::new(matrices.clone()),
        is!(UnsupportedType),
        &["`factors`", dtype.name()],
    );
    let chain = Chain::indexed(matrices, driver.list(&[0]));
    check(driver, 2, chain, is!(UnsupportedType), &["`table`", dtype.name()]);
}

/// 2^44 chains that share their factors: 256 TiB of products.
fn a_result_too_large_for_the_device(driver: &Driver) {
    driver.needs(Need::Views);
    let shape = Op::Expand(&[1 << 22, 1 << 22, 3, 2, 2]);
    let factors = driver.op(driver.shaped(&abc(), &[1, 1, 3, 2, 2]), shape);
    check(driver, 4, Chain::new(factors), is!(TooLarge), &["too large", "bytes"]);
}

/// 2^31 tables against 2^31 lists of indices: 2^64 entries, which wraps to none.
fn a_result_whose_size_overflows(driver: &Driver) {
    driver.needs(Need::Views);
    let shape = Op::Expand(&[1 << 31, 1, 3, 2, 2]);
    let tables = driver.op(driver.shaped(&abc(), &[1, 1, 3, 2, 2]), shape);
    let indices = driver.op(driver.indices(&[0], &[1, 1]), Op::Expand(&[1 << 31, 1]));
    check(driver, 4, Chain::indexed(tables, indices), is!(TooLarge), &["too large", "bytes"]);
}
