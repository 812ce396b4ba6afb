//! The error of an f32 product, against the exact product of the stored factors.

use std::sync::LazyLock;

use crate::prelude::*;

tests![
    each_entry_of_a_positive_chain,
    each_entry_at_size_1024,
    a_small_entry_beside_large_ones,
    random_orthogonal_factors,
    repeated_orthogonal_factors,
    orthogonal_words(WORDS),
];

/// Factors and their product, computed once for all backends.
type Solved = (Vec<Matrix>, Matrix);

fn solve(draw: fn(&mut Random, usize, usize, DType) -> Vec<Matrix>) -> [Solved; SIZES.len()] {
    SIZES.map(|size| {
        let factors = draw(&mut Random::new(40), size, affordable_length(size), DType::F32);
        let expected = reference::product(&factors, Side::Right);
        (factors, expected)
    })
}

static POSITIVE: LazyLock<[Solved; SIZES.len()]> = LazyLock::new(|| solve(Random::positive));
static ORTHOGONAL: LazyLock<[Solved; SIZES.len()]> = LazyLock::new(|| solve(Random::orthogonal));

fn check_positive(driver: &Driver, (factors, expected): &Solved, side: Side) {
    let got = product(driver.chain(&mirrored(factors, side), side)).on(side);
    let tolerance = bound::linear(factors.len(), expected.size, DType::F32);
    assert_entries(&got, expected, tolerance, &expected.size);
}

fn each_entry_of_a_positive_chain(driver: &Driver) {
    for solved in POSITIVE.iter() {
        check_positive(driver, solved, Side::Right);
        if FAMILIES.contains(&solved.1.size) {
            check_positive(driver, solved, Side::Left);
        }
    }
}

fn each_entry_at_size_1024(driver: &Driver) {
    driver.needs(Need::Gpu);
    let factors = Random::new(41).positive(1024, 3, DType::F32);
    let got = product(driver.chain(&factors, Side::Right));
    for row in [0, 511, 512, 1023] {
        let start = factors[0].row(row).to_vec();
        let expected =
            factors[1..].iter().fold(start, |row, next| reference::push_rows(&row, next));
        let wrong = first_outside(got.row(row), &expected, bound::linear(3, 1024, DType::F32));
        assert_eq!(wrong, None, "a column of row {row} is off");
    }
}

/// The bound is on each entry, not on the row's largest: here entry (r, c) has the scale
/// 2^(s_c - s_r), so a row spans up to 2^40.
fn a_small_entry_beside_large_ones(driver: &Driver) {
    for (factors, expected) in POSITIVE.iter().filter(|(_, any)| FAMILIES.contains(&any.size)) {
        let shifts = Random::new(42).shifts(20, expected.size);
        let scales: Vec<_> = shifts.into_iter().map(two_to).collect();
        let grade = |matrix: &Matrix| {
            Matrix::from_fn(matrix.size, |r, c| matrix.at(r, c) * scales[c] / scales[r])
        };
        check_positive(
            driver,
            &(factors.iter().map(grade).collect(), grade(expected)),
            Side::Right,
        );
    }
}

fn random_orthogonal_factors(driver: &Driver) {
    for (factors, expected) in ORTHOGONAL.iter() {
        let tolerance = bound::random_walk(factors.len(), expected.size, DType::F32);
        let got = product(driver.chain(factors, Side::Right));
        assert_norm(&got, expected, tolerance, &expected.size);
    }
}

fn repeated_orthogonal_factors(driver: &Driver) {
    for (size, squarings) in [(3, 14), (17, 10), (129, 3)] {
        let factor = Random::new(43).orthogonal(size, 1, DType::F32).remove(0);
        let expected = reference::squared(factor.clone(), squarings);
        let length = 1 << squarings;
        let got = product(driver.stepwise(factor, length, DType::F32));
        assert_norm(&got, &expected, bound::linear(length, size, DType::F32), &size);
    }
}

/// A table's factors repeat, so only the linear bound holds.
fn orthogonal_words(driver: &Driver, length: usize) {
    let mut random = Random::new(44);
    let (table, indices) = (random.orthogonal(3, 4, DType::F32), random.indices(4, length));
    let expected = reference::indexed_product(&table, &indices, Side::Right);
    let got = product(driver.indexed(&table, &indices, Side::Right));
    assert_norm(&got, &expected, bound::linear(length, 3, DType::F32), &"words");
}
