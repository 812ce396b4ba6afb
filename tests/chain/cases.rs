//! Inputs that broke other libraries, or that break the obvious implementations.

use crate::prelude::*;

tests![
    left_and_right_are_not_swapped,
    positions_pass_32_bits,
    overflow_does_not_turn_into_nan(SIDES),
    one_scale_per_matrix_would_give_zero,
    exponents_pass_32_bits,
    extreme_factors_meet,
    odd_sizes([DType::F32, DType::F64], [15, 17, 33, 100, 101]),
    no_silent_tf32([(16, Need::Nothing), (100, Need::Gpu), (256, Need::Gpu)]),
    order_holds_across_the_edge_of_a_block([2], [63, 64, 65, 128, 129]),
    order_holds_across_the_edge_of_a_block([(17, Need::FastDispatch)], [33]),
    batches_pass_the_grid_limit([2], [65_535, 65_536, 250_000], [Side::Right]),
    batches_pass_the_grid_limit([2], [65_536], [Side::Left]),
    batches_pass_the_grid_limit([(17, Need::Gpu)], [65_537], [Side::Right]),
];

/// AB on the right, BA on the left.
fn a_then_b(side: Side) -> Matrix {
    match side {
        Side::Right => Matrix::new([[2.0, 1.0], [1.0, 1.0]]),
        Side::Left => Matrix::new([[1.0, 1.0], [1.0, 2.0]]),
    }
}

/// pypose #339.
fn left_and_right_are_not_swapped(driver: &Driver) {
    let right = Matrix::new([[2.0, 2.0], [1.0, 2.0]]);
    let left = Matrix::new([[1.0, 1.0], [2.0, 4.0]]);
    assert_exact(&product(Chain::new(driver.stack(&abc()))), &right, &"the default side");
    for (side, expected) in [(Side::Right, right), (Side::Left, left)] {
        assert_exact(&product(driver.chain(&abc(), side)), &expected, &("stack", side));
        let got = product(driver.indexed(&abc(), &[0, 1, 2], side));
        assert_exact(&got, &expected, &("table", side));
        assert_partial(&driver.partial(&abc(), side), &expected, 3, &("stream", side));
    }
}

/// The table {I, A, B}, and for every i the indices of a chain with A at i and B at i + 1.
fn a_and_b_everywhere(size: usize, length: usize) -> (Vec<Matrix>, Vec<u32>) {
    let [a, b, _] = abc();
    let mut indices = vec![0; (length - 1) * length];
    for (at, chain) in indices.chunks_mut(length).enumerate() {
        chain[at..at + 2].copy_from_slice(&[1, 2]);
    }
    (vec![Matrix::identity(size), a.embedded(size), b.embedded(size)], indices)
}

/// triton #2359.
fn order_holds_across_the_edge_of_a_block(driver: &Driver, size: usize, length: usize) {
    let (table, indices) = a_and_b_everywhere(size, length);
    let factors = gather(&table, &indices);
    let stack = Chain::new(driver.shaped(&factors, &[length - 1, length, size, size]));
    let indexed =
        Chain::indexed(driver.stack(&table), driver.indices(&indices, &[length - 1, length]));
    for side in SIDES {
        let expected = vec![a_then_b(side).embedded(size); length - 1];
        for (source, chain) in [("stack", stack.clone()), ("table", indexed.clone())] {
            assert_all_exact(&products(chain.side(side)), &expected, &(source, length, side));
        }
    }
}

/// Sizes that are no multiple of a block.
fn odd_sizes(driver: &Driver, dtype: DType, size: usize) {
    let factors = Random::new(10).positive(size, 3, dtype);
    let got = product(Chain::new(driver.stack_as(&factors, dtype)));
    let expected = reference::product(&factors, Side::Right);
    assert_entries(&got, &expected, bound::linear(3, size, dtype), &size);
}

/// pytorch #61890. TF32 rounds 1 + 2^-12 to 1, and the product to identity.
fn no_silent_tf32(driver: &Driver, size: usize) {
    let factor = Matrix::diagonal(&vec![1.0 + two_to(-12); size]);
    let got = product(driver.stepwise(factor, 4096, DType::F32));
    let expected = Matrix::diagonal(&vec![2.71795; size]);
    assert_entries(&got, &expected, bound::linear(4096, size, DType::F32), &size);
}

/// cupy #9841.
fn positions_pass_32_bits(driver: &Driver) {
    driver.needs(Need::Gpu);
    let [a, ..] = abc();
    let mut stream = driver.indexed_stream(&[Matrix::identity(2), a], Side::Right);
    let mut piece = vec![0_u8; 1 << 26];
    for count in 0..64 {
        piece[1] = u8::from(count == 0);
        stream.push_indices(&piece).unwrap();
    }
    stream.push_indices(&[1_u8]).unwrap();
    let expected = Matrix::new([[1.0, 2.0], [0.0, 1.0]]);
    assert_partial(&stream.partial().unwrap(), &expected, (1 << 32) + 1, &"2^32 + 1 factors");
}

/// burn #1865.
fn batches_pass_the_grid_limit(driver: &Driver, size: usize, chains: usize, side: Side) {
    let [a, b, _] = abc();
    let pair = driver.batch(&[vec![a.embedded(size), b.embedded(size)]]);
    let factors = driver.op(pair, Op::Expand(&[chains, 2, size, size]));
    let got = Chain::new(factors).side(side).product(3).unwrap().values();
    let expected = a_then_b(side).embedded(size).entries.repeat(chains);
    assert_eq!(first_outside(&got, &expected, 0.0), None, "{chains} chains, {side:?}");
}

/// tmm_fast #11.
fn overflow_does_not_turn_into_nan(driver: &Driver, side: Side) {
    let factors = vec![Matrix::diagonal(&[two_to(60), two_to(-60)]); 10];
    let got = scaled_product(driver.chain(&factors, side), side);
    assert_scaled(&got, &ScaledMatrix::new(&Matrix::identity(2), &[600, -600]), &side);
    let saturated = Matrix::diagonal(&[f64::INFINITY, 0.0]);
    assert_exact(&product(driver.chain(&factors, side)), &saturated, &side);
}

fn one_scale_per_matrix_would_give_zero(driver: &Driver) {
    let mut factors = vec![Matrix::diagonal(&[0.9, 0.1]); 200];
    factors.resize(400, Matrix::diagonal(&[0.1, 0.9]));
    let expected = 200.0 * (f64::from(0.9_f32) * f64::from(0.1_f32)).ln();
    assert_eq!(format!("{expected:.3}"), "-481.589");

    let tolerance = bound::logarithm(expected, bound::linear(400, 2, DType::F32), DType::F32);
    for side in SIDES {
        let logs =
            driver.chain(&factors, side).scaled_product(2).unwrap().view(View::LogAbs).values();
        assert_near(logs[0], expected, tolerance, &side);
        assert_near(logs[3], expected, tolerance, &side);
        assert_eq!(logs[1..3], [f64::NEG_INFINITY; 2]);
    }
}

fn exponents_pass_32_bits(driver: &Driver) {
    driver.needs(Need::Speed);
    let chain = driver.stepwise(Matrix::new([[two_to(100)]]), 1 << 26, DType::F32);
    let got = scaled_product(chain, Side::Right);
    let expected = ScaledMatrix::new(&Matrix::identity(1), &[6_710_886_400]);
    assert_scaled(&got, &expected, &"2^26 × 2^100");
}

fn extreme_factors_meet(driver: &Driver) {
    let factors = [Matrix::filled(4, 7.5e-31), Matrix::filled(4, 3e38)];
    // Storing each factor in f32 rounds it once.
    let tolerance = bound::linear(2, 4, DType::F32) + 2.0 * bound::roundoff(DType::F32);
    for factors in [factors.to_vec(), factors.into_iter().rev().collect()] {
        for side in SIDES {
            let got = product(driver.chain(&factors, side));
            assert_entries(&got, &Matrix::filled(4, 9e8), tolerance, &side);
        }
    }
}
