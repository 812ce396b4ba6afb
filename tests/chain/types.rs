//! f64 is computed in f64. The half types are accumulated in f32 and returned as they came.

use crate::prelude::*;

tests![
    f64_words_keep_their_precision(WORDS),
    are_rounded_once(OTHER_TYPES, sized(FAMILIES), [Side::Right]),
    are_rounded_once(OTHER_TYPES, [3], [Side::Left]),
    are_accumulated_in_f32([DType::F16, DType::BF16], [3, 17]),
    reach_every_result(OTHER_TYPES)
];

fn are_rounded_once(driver: &Driver, dtype: DType, size: usize, side: Side) {
    let length = affordable_length(size).min(101);
    let factors = Random::new(70).positive(size, length, dtype);
    let got = Chain::new(driver.stack_as(&factors, dtype)).side(side).product(2).unwrap();
    assert_eq!(got.dtype, dtype);
    let expected = reference::product(&factors, side);
    let tolerance = bound::linear(length, size, dtype);
    assert_entries(&got.matrices()[0], &expected, tolerance, &(size, side));
}

/// The indices are one block over and over, so that the reference is a few squarings.
fn f64_words_keep_their_precision(driver: &Driver, length: usize) {
    driver.needs(Need::Type(DType::F64));
    let mut random = Random::new(71);
    let (table, block) = (random.orthogonal(3, 4, DType::F64), random.indices(4, 1025));
    let squarings = (length / 1024).ilog2();
    let expected =
        reference::squared(reference::indexed_product(&table, &block, Side::Right), squarings);

    let indices = block.repeat(1 << squarings);
    let chain = Chain::indexed(driver.stack_as(&table, DType::F64), driver.list(&indices));
    assert_norm(&product(chain), &expected, bound::linear(indices.len(), 3, DType::F64), &"words");
}

/// Powers of the number just above 1, whose low bits a half type would drop at every step.
fn are_accumulated_in_f32(driver: &Driver, dtype: DType, size: usize) {
    let ulp = 2.0 * bound::roundoff(dtype);
    let length = (4.0 / ulp) as usize;
    let factor = Matrix::diagonal(&vec![1.0 + ulp; size]);
    let expected = Matrix::diagonal(&vec![(1.0 + ulp).powf(length as f64); size]);
    let got = product(driver.stepwise(factor, length, dtype));
    assert_entries(&got, &expected, bound::linear(length, size, dtype), &size);
}

/// A table, a scaled result and a stream, with a product of 2^200 times a permutation.
fn reach_every_result(driver: &Driver, dtype: DType) {
    let (plain, indices) = Random::new(72).table(3, 20);
    let table: Vec<_> = plain.iter().map(|matrix| matrix.map(|entry| entry * 1024.0)).collect();
    let table = driver.stack_as(&table, dtype);
    let permutation = reference::permutation_product(&plain, &indices, Side::Right);
    let expected = ScaledMatrix::new(&permutation, &[200; 3]);

    let chain = Chain::indexed(table.clone(), driver.list(&indices));
    let scaled = chain.scaled_product(2).unwrap();
    assert_scaled(&scaled.matrices(Side::Right)[0], &expected, &"scaled");
    for view in VIEWS {
        assert_eq!(scaled.view(view).dtype, dtype);
    }
    let (logs, log) = (scaled.view(View::LogNorm), two_to(200).ln());
    for got in logs.values() {
        assert_near(got, log, bound::logarithm(log, 0.0, dtype), &"log_norm");
    }

    let mut stream = driver.table_stream(table).unwrap();
    stream.push_indices(&indices).unwrap();
    assert_scaled(&ScaledMatrix::of(&stream.partial().unwrap()), &expected, &"stream");
}
