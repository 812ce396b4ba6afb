//! Indices of any type and strides, and indices out of range.

use burn::tensor::DType::{I8, I16, I32, I64, U8, U16, U32, U64};

use crate::prelude::*;

tests![
    of_every_type_that_the_device_has([I8, U8, I16, U16, I32, U32, I64, U64]),
    with_any_strides([3, 17]),
    into_tables_of_any_length([1, 2, 256, 257, 65_536, 65_537]),
    past_the_table_are_refused,
    below_zero_are_refused,
    are_not_cut_to_32_bits,
    unchecked_give_the_same_product(sized(FAMILIES), SIDES),
    unchecked_and_out_of_range_give_nan(sized(FAMILIES)),
    unchecked_and_out_of_range_give_nan_in_a_word(WORDS),
];

fn of_every_type_that_the_device_has(driver: &Driver, dtype: DType) {
    assert!(driver.has(I32));
    let mut random = Random::new(100);
    let (table, indices) = (random.permutations(3, 100), random.indices(100, 67));
    let expected = reference::permutation_product(&table, &indices, Side::Right);
    let chain = Chain::indexed(driver.stack(&table), driver.tensor(widen(&indices), &[67], dtype));
    assert_exact(&product(chain), &expected, &dtype);
}

fn with_any_strides(driver: &Driver, size: usize) {
    let table = Random::new(101).permutations(size, 3);
    let check = |indices: Tensor, lists: [[u32; 3]; 2], layout: &str| {
        let expected = lists.map(|list| reference::indexed_product(&table, &list, Side::Right));
        let got = products(Chain::indexed(driver.stack(&table), indices));
        assert_all_exact(&got, &expected, &(layout, size));
    };
    let lists = [[0, 1, 2], [1, 1, 0]];
    check(
        driver.op(driver.indices(&[0, 1, 1, 1, 2, 0], &[3, 2]), Op::Swap(0, 1)),
        lists,
        "transposed",
    );
    // What lies in the gap is out of range, but no part of the tensor.
    let padded = driver.list(&[0, 1, 2, 99, 1, 1, 0]);
    check(driver.op(padded, Op::Unfold(0, 3, 4)), lists, "padded");
    let broadcast = driver.op(driver.indices(&[2, 1], &[2, 1]), Op::Expand(&[2, 3]));
    check(broadcast, [[2; 3], [1; 3]], "broadcast");
}

/// Both sides of the lengths at which an index outgrows 8 and 16 bits.
fn into_tables_of_any_length(driver: &Driver, table_len: usize) {
    let mut random = Random::new(102);
    // The table's period is a prime, so an index with its top bits cut off picks another matrix.
    let period = random.permutations(3, 13);
    let mut table: Vec<_> = period.iter().cycle().take(table_len).cloned().collect();
    table[table_len - 1] = random.integers(3);
    let mut indices = random.indices(table_len - 1, 4);
    indices.push(table_len as u32 - 1);
    let expected = reference::indexed_product(&table, &indices, Side::Right);

    let tensor = driver.stack(&table);
    let chain = Chain::indexed(tensor.clone(), driver.list(&indices));
    assert_exact(&product(chain), &expected, &table_len);
    let mut stream = driver.table_stream(tensor).unwrap();
    stream.push_indices(&indices).unwrap();
    assert_partial(&stream.partial().unwrap(), &expected, 5, &table_len);
}

/// Two chains of four over A, B and C, with `bad` at position [1, 2].
fn with_bad_index(driver: &Driver, bad: i64, dtype: DType) -> Chain {
    let indices = [0, 1, 2, 0, 1, 2, bad, 0].map(|index| index as f64);
    Chain::indexed(driver.stack(&abc()), driver.tensor(indices.into(), &[2, 4], dtype))
}

fn check_refused(driver: &Driver, bad: i64, dtype: DType) {
    let chain = with_bad_index(driver, bad, dtype);
    let phrases = ["`indices`", &format!("holds {bad} "), "position [1, 2]", "0 to 2"];
    assert_refused(chain.clone().product(3), is!(IndexOutOfRange), &phrases);
    assert_refused(chain.scaled_product(3), is!(IndexOutOfRange), &phrases);
    driver.assert_still_works();
}

fn past_the_table_are_refused(driver: &Driver) {
    check_refused(driver, 3, I32);
    check_refused(driver, u32::MAX.into(), U32);

    let mut long = vec![0; 100_001];
    long[100_000] = 3;
    let result = driver.indexed(&abc(), &long, Side::Right).product(2);
    assert_refused(result, is!(IndexOutOfRange, index: 3), &["position [100000]"]);
}

fn below_zero_are_refused(driver: &Driver) {
    check_refused(driver, -1, I32);
    check_refused(driver, i32::MIN.into(), I32);
}

fn are_not_cut_to_32_bits(driver: &Driver) {
    driver.needs(Need::Type(I64));
    for bad in [1 << 32, 1 - (1 << 32), i64::MIN] {
        check_refused(driver, bad, I64);
        let got = products(with_bad_index(driver, bad, I64).unchecked());
        assert_all_nan(&got[1], &bad);
    }
}

fn unchecked_give_the_same_product(driver: &Driver, size: usize, side: Side) {
    let (table, indices) = Random::new(103).table(size, 7);
    let got = product(driver.indexed(&table, &indices, side).unchecked());
    let expected = reference::permutation_product(&table, &indices, side);
    assert_exact(&got, &expected, &(size, side));
}

#[track_caller]
fn assert_all_nan(got: &Matrix, case: &dyn std::fmt::Debug) {
    assert!(got.entries.iter().all(|entry| entry.is_nan()), "{case:?}: expected only NaN");
}

/// A good chain, and after it a copy for each pair of a position and a bad index to put there.
fn check_unchecked(driver: &Driver, size: usize, length: usize, bad: &[(usize, i64)]) {
    let (table, good) = Random::new(104).table(size, length);
    let mut indices = widen(&good).repeat(1 + bad.len());
    for (chain, &(position, index)) in indices.chunks_mut(length).skip(1).zip(bad) {
        chain[position] = index as f64;
    }
    let indices = driver.tensor(indices, &[1 + bad.len(), length], I32);
    let got = products(Chain::indexed(driver.stack(&table), indices).unchecked());

    assert_exact(&got[0], &reference::permutation_product(&table, &good, Side::Right), &size);
    for (chain, bad) in bad.iter().enumerate() {
        assert_all_nan(&got[1 + chain], &(size, bad));
    }
}

fn unchecked_and_out_of_range_give_nan(driver: &Driver, size: usize) {
    let length = affordable_length(size);
    check_unchecked(driver, size, length, &[(0, 4), (2, -1), (length - 1, i32::MAX.into())]);
    check_unchecked(driver, size, 1, &[(0, 4)]);
}

/// A digit that is too large must not carry over into another valid word.
fn unchecked_and_out_of_range_give_nan_in_a_word(driver: &Driver, length: usize) {
    check_unchecked(driver, 3, length, &[(1001, 4)]);
}
