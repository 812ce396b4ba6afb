//! Inputs that broke other libraries, or that break the obvious implementations.

use crate::support::*;

tests![
    left_and_right_are_not_swapped,
    order_holds_across_the_edge_of_a_block,
    order_holds_across_the_edge_of_a_block_of_tiles,
    odd_sizes_in_f32,
    odd_sizes_in_f64,
    no_silent_tf32,
    no_silent_tf32_in_large_factors,
    positions_pass_32_bits,
    batches_pass_the_grid_limit,
    batches_of_tiles_pass_the_grid_limit,
    overflow_does_not_turn_into_nan,
    one_scale_per_matrix_would_give_zero,
    exponents_pass_32_bits,
    extreme_factors_meet,
];

/// AB on the right, BA on the left.
fn a_then_b(side: Side) -> Matrix {
    match side {
        Side::Right => Matrix::new([[2.0, 1.0], [1.0, 1.0]]),
        Side::Left => Matrix::new([[1.0, 1.0], [1.0, 2.0]]),
    }
}

/// pypose #339.
fn left_and_right_are_not_swapped<B: ChainBackend>(rig: &Rig<B>) {
    let right = Matrix::new([[2.0, 2.0], [1.0, 2.0]]);
    let left = Matrix::new([[1.0, 1.0], [2.0, 4.0]]);
    assert_exact(&product(Chain::new(rig.stack(&abc()))), &right, &"the default side");
    for (side, expected) in [(Side::Right, right), (Side::Left, left)] {
        assert_exact(&product(rig.chain(&abc(), side)), &expected, &("stack", side));
        assert_exact(&product(rig.indexed(&abc(), &[0, 1, 2], side)), &expected, &("table", side));
        assert_partial(&rig.partial(&abc(), side), &expected, 3, &("stream", side));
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

fn check_every_edge<B: ChainBackend>(rig: &Rig<B>, size: usize, length: usize) {
    let (table, indices) = a_and_b_everywhere(size, length);
    let factors: Vec<_> = indices.iter().map(|&index| table[index as usize].clone()).collect();
    let stack = Chain::new(rig.shaped(&factors, [length - 1, length, size, size]));
    let indexed = Chain::indexed(rig.stack(&table), rig.indices(&indices, [length - 1, length]));
    for side in SIDES {
        let expected = vec![a_then_b(side).embedded(size); length - 1];
        for (source, chain) in [("stack", stack.clone()), ("table", indexed.clone())] {
            assert_all_exact(&products(chain.side(side)), &expected, &(source, length, side));
        }
    }
}

/// triton #2359.
fn order_holds_across_the_edge_of_a_block<B: ChainBackend>(rig: &Rig<B>) {
    for length in [63, 64, 65, 128, 129] {
        check_every_edge(rig, 2, length);
    }
}

fn order_holds_across_the_edge_of_a_block_of_tiles<B: ChainBackend>(rig: &Rig<B>) {
    check_every_edge(rig, 17, 33);
}

/// Sizes that are no multiple of a block.
fn check_odd_sizes<B: ChainBackend>(rig: &Rig<B>, dtype: DType) {
    for size in [15, 17, 33, 100, 101] {
        let factors = Random::new(10).positive(size, 3, dtype);
        let got = product(Chain::new(rig.stack_as(&factors, dtype)));
        let expected = reference::product(&factors, Side::Right);
        assert_entries(&got, &expected, bound::linear(3, size, dtype), &size);
    }
}

fn odd_sizes_in_f32<B: ChainBackend>(rig: &Rig<B>) {
    check_odd_sizes(rig, DType::F32);
}

fn odd_sizes_in_f64<B: ChainBackend>(rig: &Rig<B>) -> Outcome {
    rig.needs_type(DType::F64)?;
    check_odd_sizes(rig, DType::F64);
    Ok(())
}

/// pytorch #61890. TF32 rounds 1 + 2^-12 to 1, and the product to identity.
fn check_no_tf32<B: ChainBackend>(rig: &Rig<B>, size: usize) {
    let factor = Matrix::diagonal(&vec![1.0 + two_to(-12); size]);
    let got = product(Chain::new(rig.repeated(factor, 4096, DType::F32)));
    let expected = Matrix::diagonal(&vec![2.71795; size]);
    assert_entries(&got, &expected, bound::linear(4096, size, DType::F32), &size);
}

fn no_silent_tf32<B: ChainBackend>(rig: &Rig<B>) {
    check_no_tf32(rig, 16);
}

fn no_silent_tf32_in_large_factors<B: ChainBackend>(rig: &Rig<B>) -> Outcome {
    rig.needs_gpu()?;
    check_no_tf32(rig, 100);
    check_no_tf32(rig, 256);
    Ok(())
}

/// cupy #9841.
fn positions_pass_32_bits<B: ChainBackend>(rig: &Rig<B>) -> Outcome {
    rig.needs_gpu()?;
    let [a, ..] = abc();
    let mut stream = rig.indexed_stream(&[Matrix::identity(2), a], Side::Right);
    let mut piece = vec![0_u8; 1 << 26];
    for count in 0..64 {
        piece[1] = u8::from(count == 0);
        stream.push_indices(&piece).unwrap();
    }
    stream.push_indices(&[1_u8]).unwrap();
    let expected = Matrix::new([[1.0, 2.0], [0.0, 1.0]]);
    assert_partial(&stream.partial().unwrap(), &expected, (1 << 32) + 1, &"2^32 + 1 factors");
    Ok(())
}

fn check_many_chains<B: ChainBackend>(rig: &Rig<B>, size: usize, chains: usize, side: Side) {
    let [a, b, _] = abc();
    let pair = rig.batch(&[vec![a.embedded(size), b.embedded(size)]]);
    let factors: Tensor<B, 4> = pair.expand(Shape::new([chains, 2, size, size]));
    let got = values(Chain::new(factors).side(side).product::<3>().unwrap());
    let expected = a_then_b(side).embedded(size).entries.repeat(chains);
    assert_eq!(first_outside(&got, &expected, 0.0), None, "{chains} chains, {side:?}");
}

/// burn #1865.
fn batches_pass_the_grid_limit<B: ChainBackend>(rig: &Rig<B>) {
    for chains in [65_535, 65_536, 250_000] {
        check_many_chains(rig, 2, chains, Side::Right);
    }
    check_many_chains(rig, 2, 65_536, Side::Left);
}

fn batches_of_tiles_pass_the_grid_limit<B: ChainBackend>(rig: &Rig<B>) -> Outcome {
    rig.needs_gpu()?;
    check_many_chains(rig, 17, 65_537, Side::Right);
    Ok(())
}

/// tmm_fast #11.
fn overflow_does_not_turn_into_nan<B: ChainBackend>(rig: &Rig<B>) {
    let factors = vec![Matrix::diagonal(&[two_to(60), two_to(-60)]); 10];
    for side in SIDES {
        let got = scaled_product(rig.chain(&factors, side), side);
        assert_wide(&got, &Wide::new(&Matrix::identity(2), &[600, -600]), &side);
        let saturated = Matrix::diagonal(&[f64::INFINITY, 0.0]);
        assert_exact(&product(rig.chain(&factors, side)), &saturated, &side);
    }
}

fn one_scale_per_matrix_would_give_zero<B: ChainBackend>(rig: &Rig<B>) {
    let mut factors = vec![Matrix::diagonal(&[0.9, 0.1]); 200];
    factors.resize(400, Matrix::diagonal(&[0.1, 0.9]));
    let expected = 200.0 * (f64::from(0.9_f32) * f64::from(0.1_f32)).ln();
    assert_eq!(format!("{expected:.3}"), "-481.589");

    let tolerance = bound::logarithm(expected, bound::linear(400, 2, DType::F32), DType::F32);
    for side in SIDES {
        let logs = values(rig.chain(&factors, side).scaled_product::<2>().unwrap().log_abs());
        assert_near(logs[0], expected, tolerance, &side);
        assert_near(logs[3], expected, tolerance, &side);
        assert_eq!(logs[1..3], [f64::NEG_INFINITY; 2]);
    }
}

fn exponents_pass_32_bits<B: ChainBackend>(rig: &Rig<B>) -> Outcome {
    rig.needs_speed()?;
    let factors = rig.repeated(Matrix::new([[two_to(100)]]), 1 << 26, DType::F32);
    let got = scaled_product(Chain::new(factors), Side::Right);
    assert_wide(&got, &Wide::new(&Matrix::identity(1), &[6_710_886_400]), &"2^26 × 2^100");
    Ok(())
}

fn extreme_factors_meet<B: ChainBackend>(rig: &Rig<B>) {
    let factors = [Matrix::filled(4, 7.5e-31), Matrix::filled(4, 3e38)];
    // Storing each factor in f32 rounds it once.
    let tolerance = bound::linear(2, 4, DType::F32) + 2.0 * bound::roundoff(DType::F32);
    for factors in [factors.to_vec(), factors.into_iter().rev().collect()] {
        for side in SIDES {
            let got = product(rig.chain(&factors, side));
            assert_entries(&got, &Matrix::filled(4, 9e8), tolerance, &side);
        }
    }
}
