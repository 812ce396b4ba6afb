//! Bad input to a chain gets an error that names the cause, and the device works afterwards.
//!
//! Indices out of range are in [`indices`](crate::indices).

use crate::support::*;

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

/// Asserts that both results of a chain, at rank `D`, are refused alike.
#[track_caller]
fn check<B: ChainBackend, const D: usize>(
    rig: &Rig<B>,
    chain: Chain<B>,
    fits: fn(&ChainError) -> bool,
    phrases: &[&str],
) {
    assert_error(chain.clone().product::<D>().err(), fits, phrases);
    assert_error(chain.clone().side(Side::Left).unchecked().product::<D>().err(), fits, phrases);
    assert_error(chain.scaled_product::<D>().err(), fits, phrases);
    rig.assert_still_works();
}

fn factors_with_too_few_axes<B: ChainBackend>(rig: &Rig<B>) {
    let fits = |error: &_| matches!(error, ChainError::Rank { .. });
    let matrix = Chain::new(rig.shaped(&abc()[..1], [2, 2]));
    check::<B, 2>(rig, matrix, fits, &["`factors`", "rank 2", "at least 3"]);
    let vector = Chain::new(rig.shaped(&abc()[..1], [4]));
    check::<B, 2>(rig, vector, fits, &["`factors`", "rank 1", "at least 3"]);
}

fn a_table_with_too_few_axes<B: ChainBackend>(rig: &Rig<B>) {
    let chain = Chain::indexed(rig.shaped(&abc()[..1], [2, 2]), rig.indices(&[0], [1]));
    let fits = |error: &_| matches!(error, ChainError::Rank { .. });
    check::<B, 2>(rig, chain, fits, &["`table`", "rank 2", "at least 3"]);
}

fn a_result_of_the_wrong_rank<B: ChainBackend>(rig: &Rig<B>) {
    let fits = |error: &_| matches!(error, ChainError::ResultRank { .. });
    let single = rig.chain(&abc(), Side::Right);
    check::<B, 3>(rig, single, fits, &["with rank 3", "expected rank 2", "[2, 2]"]);
    let batch = Chain::indexed(rig.stack(&abc()), rig.indices(&[0; 10], [5, 2]));
    check::<B, 2>(rig, batch, fits, &["with rank 2", "expected rank 3", "[5, 2, 2]"]);
}

fn matrices_that_are_not_square<B: ChainBackend>(rig: &Rig<B>) {
    let fits = |error: &_| matches!(error, ChainError::NotSquare { .. });
    let wide = rig.floats(vec![1.0; 24], [4, 2, 3], DType::F32);
    check::<B, 2>(rig, Chain::new(wide), fits, &["`factors`", "2×3", "square"]);
    let tall = rig.floats(vec![1.0; 24], [4, 3, 2], DType::F32);
    let chain = Chain::indexed(tall, rig.indices(&[0], [1]));
    check::<B, 2>(rig, chain, fits, &["`table`", "3×2", "square"]);
}

fn matrices_with_no_rows<B: ChainBackend>(rig: &Rig<B>) {
    let chain = Chain::new(rig.shaped(&[], [4, 0, 0]));
    let fits = |error: &_| matches!(error, ChainError::NotSquare { .. });
    check::<B, 2>(rig, chain, fits, &["`factors`", "0×0", "1 or more"]);
}

fn batch_axes_that_do_not_broadcast<B: ChainBackend>(rig: &Rig<B>) {
    let chain = Chain::indexed(rig.shaped(&abc(), [3, 1, 2, 2]), rig.indices(&[0; 10], [2, 5]));
    let fits = |error: &_| matches!(error, ChainError::Broadcast { .. });
    check::<B, 3>(rig, chain, fits, &["`table` [3]", "`indices` [2]"]);
}

fn an_empty_table<B: ChainBackend>(rig: &Rig<B>) {
    for indices in [&[0, 0][..], &[]] {
        let chain =
            Chain::indexed(rig.shaped(&[], [0, 2, 2]), rig.indices(indices, [indices.len()]));
        let fits = |error: &_| matches!(error, ChainError::EmptyTable);
        check::<B, 2>(rig, chain, fits, &["`table`", "empty"]);
    }
}

fn tensors_on_two_devices<B: ChainBackend>(rig: &Rig<B>) -> Outcome {
    let other = rig.elsewhere()?;
    let chain = Chain::indexed(rig.stack(&abc()), other.indices(&[0, 1], [2]));
    let fits = |error: &_| matches!(error, ChainError::DeviceMismatch { .. });
    let (found, expected) = (format!("{:?}", other.device), format!("{:?}", rig.device));
    check::<B, 2>(rig, chain, fits, &["`indices`", &found, &expected]);
    Ok(())
}

fn a_type_that_the_device_lacks<B: ChainBackend>(rig: &Rig<B>) -> Outcome {
    let dtype = rig.missing_type()?;
    let matrices = rig.stack_as(&abc(), dtype);
    let fits = |error: &_| matches!(error, ChainError::UnsupportedType { .. });
    check::<B, 2>(rig, Chain::new(matrices.clone()), fits, &["`factors`", dtype.name()]);
    let chain = Chain::indexed(matrices, rig.indices(&[0], [1]));
    check::<B, 2>(rig, chain, fits, &["`table`", dtype.name()]);
    Ok(())
}

/// 2^44 chains that share their factors: 256 TiB of products.
fn a_result_too_large_for_the_device<B: ChainBackend>(rig: &Rig<B>) -> Outcome {
    rig.needs_views()?;
    let shape = Shape::new([1 << 22, 1 << 22, 3, 2, 2]);
    let factors: Tensor<B, 5> = rig.shaped(&abc(), [1, 1, 3, 2, 2]).expand(shape);
    let fits = |error: &_| matches!(error, ChainError::TooLarge { .. });
    check::<B, 4>(rig, Chain::new(factors), fits, &["too large", "bytes"]);
    Ok(())
}

/// 2^31 tables against 2^31 lists of indices: 2^64 entries, which wraps to none.
fn a_result_whose_size_overflows<B: ChainBackend>(rig: &Rig<B>) -> Outcome {
    rig.needs_views()?;
    let shape = Shape::new([1 << 31, 1, 3, 2, 2]);
    let tables: Tensor<B, 5> = rig.shaped(&abc(), [1, 1, 3, 2, 2]).expand(shape);
    let indices: Tensor<B, 2, Int> = rig.indices(&[0], [1, 1]).expand(Shape::new([1 << 31, 1]));
    let fits = |error: &_| matches!(error, ChainError::TooLarge { .. });
    check::<B, 4>(rig, Chain::indexed(tables, indices), fits, &["too large", "bytes"]);
    Ok(())
}
