//! f64 is computed in f64. The half types are accumulated in f32 and returned as they came.

use crate::support::*;

tests![
    f64_is_computed_in_f64,
    f64_words_keep_their_precision,
    f16_is_rounded_once,
    bf16_is_rounded_once,
    f16_is_accumulated_in_f32,
    bf16_is_accumulated_in_f32,
    f64_reaches_every_result,
    f16_reaches_every_result,
    bf16_reaches_every_result,
];

fn check_accuracy<B: ChainBackend>(rig: &Rig<B>, dtype: DType) -> Outcome {
    rig.needs_type(dtype)?;
    for (size, side) in [(3, Side::Right), (3, Side::Left), (17, Side::Right), (129, Side::Right)] {
        if !rig.host.affords_size(size) {
            continue;
        }
        let length = affordable_length(size).min(101);
        let factors = Random::new(70).positive(size, length, dtype);
        let got = Chain::new(rig.stack_as(&factors, dtype)).side(side).product::<2>().unwrap();
        assert_eq!(got.dtype(), dtype);
        let expected = reference::product(&factors, side);
        let tolerance = bound::linear(length, size, dtype);
        assert_entries(&matrices(got)[0], &expected, tolerance, &(size, side));
    }
    Ok(())
}

fn f64_is_computed_in_f64<B: ChainBackend>(rig: &Rig<B>) -> Outcome {
    check_accuracy(rig, DType::F64)
}

fn f16_is_rounded_once<B: ChainBackend>(rig: &Rig<B>) -> Outcome {
    check_accuracy(rig, DType::F16)
}

fn bf16_is_rounded_once<B: ChainBackend>(rig: &Rig<B>) -> Outcome {
    check_accuracy(rig, DType::BF16)
}

/// The indices are one block over and over, so that the reference is a few squarings.
fn f64_words_keep_their_precision<B: ChainBackend>(rig: &Rig<B>) -> Outcome {
    rig.needs_type(DType::F64)?;
    let mut random = Random::new(71);
    let (table, block) = (random.orthogonal(3, 4, DType::F64), random.indices(4, 1025));
    let squarings = (rig.words_length() / 1024).ilog2();
    let square = |power: Matrix, _| reference::product(&[power.clone(), power], Side::Right);
    let expected =
        (0..squarings).fold(reference::indexed_product(&table, &block, Side::Right), square);

    let indices = block.repeat(1 << squarings);
    let length = indices.len();
    let chain = Chain::indexed(rig.stack_as(&table, DType::F64), rig.indices(&indices, [length]));
    assert_norm(&product(chain), &expected, bound::linear(length, 3, DType::F64), &"words");
    Ok(())
}

/// Powers of the number just above 1, whose low bits a half type would drop at every step.
fn check_accumulator<B: ChainBackend>(rig: &Rig<B>, dtype: DType) -> Outcome {
    rig.needs_type(dtype)?;
    let ulp = 2.0 * bound::roundoff(dtype);
    let length = (4.0 / ulp) as usize;
    for size in [3, 17] {
        let factor = Matrix::diagonal(&vec![1.0 + ulp; size]);
        let expected = Matrix::diagonal(&vec![(1.0 + ulp).powf(length as f64); size]);
        let got = product(Chain::new(rig.repeated(factor, length, dtype)));
        assert_entries(&got, &expected, bound::linear(length, size, dtype), &size);
    }
    Ok(())
}

fn f16_is_accumulated_in_f32<B: ChainBackend>(rig: &Rig<B>) -> Outcome {
    check_accumulator(rig, DType::F16)
}

fn bf16_is_accumulated_in_f32<B: ChainBackend>(rig: &Rig<B>) -> Outcome {
    check_accumulator(rig, DType::BF16)
}

/// A table, a scaled result and a stream, with a product of 2^200 times a permutation.
fn check_every_result<B: ChainBackend>(rig: &Rig<B>, dtype: DType) -> Outcome {
    rig.needs_type(dtype)?;
    let mut random = Random::new(72);
    let (plain, indices) = (random.permutations(3, 4), random.indices(4, 20));
    let table: Vec<_> = plain.iter().map(|matrix| matrix.map(|entry| entry * 1024.0)).collect();
    let table = rig.stack_as(&table, dtype);
    let permutation = reference::permutation_product(&plain, &indices, Side::Right);
    let expected = Wide::new(&permutation, &[200; 3]);

    let chain = Chain::indexed(table.clone(), rig.indices(&indices, [20]));
    let scaled = chain.scaled_product::<2>().unwrap();
    assert_wide(&Wide::read(&scaled, Side::Right)[0], &expected, &"scaled");
    for view in [scaled.mantissa(), scaled.to_tensor(), scaled.log_abs(), scaled.log_sum()] {
        assert_eq!(view.dtype(), dtype);
    }
    let (logs, log) = (scaled.log_norm(), two_to(200).ln());
    assert_eq!(logs.dtype(), dtype);
    for got in values(logs) {
        assert_near(got, log, bound::logarithm(log, 0.0, dtype), &"log_norm");
    }

    let mut stream = ChainStream::indexed(table).unwrap();
    stream.push_indices(&indices).unwrap();
    assert_wide(&Wide::of(&stream.partial().unwrap()), &expected, &"stream");
    Ok(())
}

fn f64_reaches_every_result<B: ChainBackend>(rig: &Rig<B>) -> Outcome {
    check_every_result(rig, DType::F64)
}

fn f16_reaches_every_result<B: ChainBackend>(rig: &Rig<B>) -> Outcome {
    check_every_result(rig, DType::F16)
}

fn bf16_reaches_every_result<B: ChainBackend>(rig: &Rig<B>) -> Outcome {
    check_every_result(rig, DType::BF16)
}
