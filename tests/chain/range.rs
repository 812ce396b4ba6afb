//! A row's overall scale never overflows or underflows.
//!
//! Most factors here are ordinary ones times powers of two, so the expected product is the
//! ordinary one times a known power of two.

use crate::prelude::*;

tests![
    a_product_far_above_and_below_its_type(sized(FAMILIES), [DType::F32, DType::F64]),
    a_product_that_comes_back_into_range,
    factors_of_wildly_different_scales(sized(FAMILIES)),
    each_row_has_its_own_scale(sized(FAMILIES), SIDES),
    a_zero_row_does_not_set_the_scale(sized(FAMILIES), SIDES),
    a_zero_factor_gives_zero(sized(FAMILIES)),
    the_ends_of_the_range_are_reached_exactly(sized(FAMILIES)),
    words_carry_their_own_exponents(WORDS),
];

fn length_for(size: usize) -> usize {
    affordable_length(size).min(301)
}

/// Positive factors, each times its own power of two, and their product without those powers.
fn shifted(size: usize, shifts: &[i64], dtype: DType) -> (Vec<Matrix>, Matrix) {
    let plain = Random::new(50).positive(size, shifts.len(), dtype);
    let scales = shifts.iter().map(|&shift| two_to(shift));
    let factors = plain.iter().zip(scales).map(|(factor, scale)| factor.map(|x| x * scale));
    (factors.collect(), reference::product(&plain, Side::Right))
}

fn check_shifted(driver: &Driver, size: usize, shifts: &[i64], dtype: DType) {
    let ((factors, expected), total) = (shifted(size, shifts, dtype), shifts.iter().sum());
    let got = scaled_product(Chain::new(driver.stack_as(&factors, dtype)), Side::Right);
    let tolerance = bound::linear(shifts.len(), size, dtype);
    assert_entries(&got.unshifted(&vec![total; size]), &expected, tolerance, &(size, total));
}

fn a_product_far_above_and_below_its_type(driver: &Driver, size: usize, dtype: DType) {
    for shift in if dtype == DType::F32 { [126, -110] } else { [1022, -1000] } {
        check_shifted(driver, size, &vec![shift; length_for(size)], dtype);
    }
}

/// Eight factors of 2^-20 underflow f32, so rescaling only now and then gives zero.
fn a_product_that_comes_back_into_range(driver: &Driver) {
    for (size, half, shift) in [(3, 64, -20), (3, 64, 20), (17, 64, -20), (129, 3, -100)] {
        let shifts = [vec![shift; half], vec![-shift; half]].concat();
        let (factors, expected) = shifted(size, &shifts, DType::F32);
        let got = product(driver.chain(&factors, Side::Right));
        assert_entries(&got, &expected, bound::linear(2 * half, size, DType::F32), &(size, shift));
    }
}

fn factors_of_wildly_different_scales(driver: &Driver, size: usize) {
    check_shifted(driver, size, &Random::new(51).shifts(110, length_for(size)), DType::F32);
}

fn each_row_has_its_own_scale(driver: &Driver, size: usize, side: Side) {
    let (mut random, count) = (Random::new(52), length_for(size));
    let shifts = random.shifts(120, size);
    let scales: Vec<_> = shifts.iter().map(|&shift| two_to(shift)).collect();
    let dense = random.integers(size);
    let mut factors = vec![Matrix::diagonal(&scales); count];
    factors.push(dense.clone());

    let totals: Vec<_> = shifts.iter().map(|shift| shift * count as i64).collect();
    let got = scaled_product(driver.chain(&mirrored(&factors, side), side), side);
    assert_scaled(&got, &ScaledMatrix::new(&dense, &totals), &(size, side));
}

/// Row 0 of the later factors' product is zero, with exponent 0, and the other rows are tiny. The
/// first factor's rows meet both kinds.
fn a_zero_row_does_not_set_the_scale(driver: &Driver, size: usize, side: Side) {
    let count = length_for(size);
    let mut shrink = Matrix::diagonal(&vec![two_to(-100); size]);
    shrink.set(0, 0, 0.0);
    let mut factors = vec![Matrix::filled(size, 1.0)];
    factors.resize(1 + count, shrink);

    let ones = Matrix::from_fn(size, |_, column| f64::from(column > 0));
    let expected = ScaledMatrix::new(&ones, &vec![-100 * count as i64; size]);
    let got = scaled_product(driver.chain(&factors, side), side);
    assert_scaled(&got, &expected, &(size, side));
}

fn a_zero_factor_gives_zero(driver: &Driver, size: usize) {
    let (zero, count) = (Matrix::filled(size, 0.0), length_for(size));
    for at in [0, count / 2, count - 1] {
        let mut factors = vec![Matrix::filled(size, two_to(120)); count];
        factors[at] = zero.clone();
        let chain = driver.chain(&factors, Side::Right);
        assert_exact(&product(chain.clone()), &zero, &(size, at));
        let got = scaled_product(chain, Side::Right);
        assert_scaled(&got, &ScaledMatrix::plain(&zero), &(size, at));
    }
}

fn the_ends_of_the_range_are_reached_exactly(driver: &Driver, size: usize) {
    let ends = [f32::MAX, f32::MIN_POSITIVE, f32::MIN].map(f64::from);
    let extreme = Matrix::diagonal(&ends).embedded(size);
    let factors = [Matrix::identity(size), extreme.clone(), Matrix::identity(size)];
    assert_exact(&product(driver.chain(&factors, Side::Right)), &extreme, &size);
}

/// Most words of these factors are out of f32's range.
fn words_carry_their_own_exponents(driver: &Driver, length: usize) {
    let (plain, indices) = Random::new(53).table(3, length);
    let shifts = [127, 120, -126, 3];
    let table: Vec<_> =
        plain.iter().zip(shifts).map(|(matrix, shift)| matrix.map(|x| x * two_to(shift))).collect();
    let total = indices.iter().map(|&index| shifts[index as usize]).sum();

    let expected = reference::permutation_product(&plain, &indices, Side::Right);
    let got = scaled_product(driver.indexed(&table, &indices, Side::Right), Side::Right);
    assert_scaled(&got, &ScaledMatrix::new(&expected, &[total; 3]), &"words");
}
