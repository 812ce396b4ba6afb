//! Factors with any strides. Whatever lies between their entries is NaN.

use crate::prelude::*;

tests![
    transposed(sized(LAYOUT_SIZES)),
    with_the_factor_axis_innermost(sized(LAYOUT_SIZES)),
    with_padded_rows(sized(LAYOUT_SIZES)),
    with_rows_padded_to_a_vector(sized(LAYOUT_SIZES)),
    with_padded_columns(sized(LAYOUT_SIZES)),
    sliced_from_a_longer_stack(sized(LAYOUT_SIZES)),
    sliced_from_larger_matrices(sized(LAYOUT_SIZES)),
    flipped(sized(LAYOUT_SIZES)),
    with_broadcast_rows_or_columns(sized(LAYOUT_SIZES)),
    a_strided_table([3, 17], [101]),
    a_strided_push(sized(FAMILIES)),
    batch_axes_in_another_order(sized(LAYOUT_SIZES)),
    a_strided_table([3], WORDS),
    a_strided_table([129], [5]),
];

/// A size from each family of kernels. The first two allow vector loads, given the strides.
const LAYOUT_SIZES: [usize; 3] = [4, 16, 129];
const LENGTH: usize = 5;

/// `view` makes a tensor of the factors that has unusual strides.
fn check(size: usize, view: impl Fn(&[Matrix]) -> Tensor) {
    let factors = Random::new(80).permutations(size, LENGTH);
    let chain = Chain::new(view(&factors));
    for side in SIDES {
        let expected = reference::product(&factors, side);
        assert_exact(&product(chain.clone().side(side)), &expected, &(size, side));
    }
}

/// Factors that are stored transposed by `store`, and read through a transposing view.
fn turned(driver: &Driver, factors: &[Matrix], store: impl Fn(&[Matrix]) -> Tensor) -> Tensor {
    driver.op(store(&mirrored(factors, Side::Left)), Op::Swap(1, 2))
}

/// `len` values: entry (r, c) of factor i at `start + [i, r, c]·strides`, and NaN elsewhere.
fn scatter(factors: &[Matrix], len: usize, start: usize, strides: [usize; 3]) -> Vec<f64> {
    let mut values = vec![f64::NAN; len];
    for (index, factor) in factors.iter().enumerate() {
        for (at, &entry) in factor.entries.iter().enumerate() {
            let (row, column) = (at / factor.size, at % factor.size);
            values[start + index * strides[0] + row * strides[1] + column * strides[2]] = entry;
        }
    }
    values
}

/// `gap` values after each row and `tail` more after each factor. Built with `unfold`, which is
/// always a view, where `slice` copies on a GPU unless its ends are aligned.
fn padded(driver: &Driver, factors: &[Matrix], gap: usize, tail: usize) -> Tensor {
    let (count, size) = (factors.len(), factors[0].size);
    let (pitch, span) = (size + gap, size * (size + gap) + tail);
    let values = scatter(factors, count * span, 0, [span, pitch, 1]);
    driver.op(driver.floats(values, &[count, span]), Op::Unfold(1, size, pitch))
}

fn transposed(driver: &Driver, size: usize) {
    check(size, |factors| turned(driver, factors, |stored| driver.stack(stored)));
}

fn with_the_factor_axis_innermost(driver: &Driver, size: usize) {
    check(size, |factors| {
        let count = factors.len();
        let values = scatter(factors, count * size * size, 0, [1, count, size * count]);
        driver.op(driver.floats(values, &[size, size, count]), Op::Swap(0, 2))
    });
}

fn with_padded_rows(driver: &Driver, size: usize) {
    check(size, |factors| padded(driver, factors, 1, 3));
}

/// As CUDA pads them. Then the rows are aligned but the factors are not.
fn with_rows_padded_to_a_vector(driver: &Driver, size: usize) {
    check(size, |factors| padded(driver, factors, 4 - size % 4, 0));
    check(size, |factors| padded(driver, factors, 4 - size % 4, 1));
}

fn with_padded_columns(driver: &Driver, size: usize) {
    check(size, |factors| turned(driver, factors, |all| padded(driver, all, 3, 0)));
}

/// For the small sizes, both cuts are aligned, so a GPU keeps the buffer and adds an offset.
fn sliced_from_a_longer_stack(driver: &Driver, size: usize) {
    check(size, |factors| {
        let guard = vec![Matrix::filled(size, f64::NAN); 8];
        let whole = driver.stack(&[&guard, factors, &guard].concat());
        driver.op(whole, Op::Slice(&[8..8 + factors.len(), 0..size, 0..size]))
    });
}

fn sliced_from_larger_matrices(driver: &Driver, size: usize) {
    check(size, |factors| {
        let (count, outer) = (factors.len(), size + 3);
        let values = scatter(factors, count * outer * outer, outer + 2, [outer * outer, outer, 1]);
        let whole = driver.floats(values, &[count, outer, outer]);
        driver.op(whole, Op::Slice(&[0..count, 1..1 + size, 2..2 + size]))
    });
}

/// Flex flips with negative strides.
fn flipped(driver: &Driver, size: usize) {
    check(size, |factors| {
        let backwards = flatten(factors).into_iter().rev().collect();
        driver.op(driver.floats(backwards, &[factors.len(), size, size]), Op::Flip(&[0, 1, 2]))
    });
}

fn with_broadcast_rows_or_columns(driver: &Driver, size: usize) {
    let rows = Random::new(81).positive(size, 1, DType::F32).remove(0);
    let factors: Vec<_> =
        (0..3).map(|at| Matrix::from_fn(size, |_, column| rows.at(at, column))).collect();
    let expected = reference::product(&factors, Side::Right);
    let tolerance = bound::linear(3, size, DType::F32);

    let stored = driver.floats(rows.entries[..3 * size].to_vec(), &[3, 1, size]);
    let view = driver.op(stored, Op::Expand(&[3, size, size]));
    assert_entries(&product(Chain::new(view.clone())), &expected, tolerance, &("rows", size));

    let reversed = reference::product(&factors, Side::Left).transposed();
    let got = product(Chain::new(driver.op(view, Op::Swap(1, 2))));
    assert_entries(&got, &reversed, tolerance, &("columns", size));
}

fn a_strided_table(driver: &Driver, size: usize, length: usize) {
    let (table, indices) = Random::new(82).table(size, length);
    let expected = reference::permutation_product(&table, &indices, Side::Right);
    let view = turned(driver, &table, |stored| padded(driver, stored, 1, 2));

    let chain = Chain::indexed(view.clone(), driver.list(&indices));
    assert_exact(&product(chain), &expected, &(size, length));
    let mut stream = driver.table_stream(view).unwrap();
    stream.push_indices(&indices).unwrap();
    assert_partial(&stream.partial().unwrap(), &expected, length, &(size, length));
}

fn a_strided_push(driver: &Driver, size: usize) {
    let factors = Random::new(83).permutations(size, 7);
    let mut stream = driver.stream(size, Side::Right);
    stream.push(padded(driver, &factors[..3], 1, 2)).unwrap();
    stream.push(turned(driver, &factors[3..], |stored| driver.stack(stored))).unwrap();
    let expected = reference::product(&factors, Side::Right);
    assert_partial(&stream.partial().unwrap(), &expected, 7, &size);
}

/// Stored as [n, 3, 2, d, d] and read as [2, 3, n, d, d], so no two axes merge.
fn batch_axes_in_another_order(driver: &Driver, size: usize) {
    let stored = Random::new(84).permutations(size, 18);
    let expected = [0, 2, 4, 1, 3, 5].map(|first| {
        reference::indexed_product(&stored, &[first, first + 6, first + 12], Side::Right)
    });
    let view = driver.op(driver.shaped(&stored, &[3, 3, 2, size, size]), Op::Swap(0, 2));
    assert_all_exact(&Chain::new(view).product(4).unwrap().matrices(), &expected, &size);
}
