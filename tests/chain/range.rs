//! A row's overall scale never overflows or underflows.
//!
//! Most factors here are ordinary ones times powers of two, so the expected product is the
//! ordinary one times a known power of two.

use crate::support::*;

tests![
    a_product_far_above_and_below_f32,
    a_product_far_above_and_below_f64,
    a_product_that_comes_back_into_range,
    factors_of_wildly_different_scales,
    each_row_has_its_own_scale,
    a_zero_row_does_not_set_the_scale,
    a_zero_factor_gives_zero,
    the_ends_of_the_range_are_reached_exactly,
    words_carry_their_own_exponents,
];

fn length(size: usize) -> usize {
    affordable_length(size).min(301)
}

/// Positive factors, each times its own power of two.
struct Shifted {
    factors: Vec<Matrix>,
    /// The product with no shifts.
    expected: Matrix,
    /// The sum of the shifts, once for each row.
    total: Vec<i64>,
    tolerance: f64,
}

impl Shifted {
    fn new(size: usize, shifts: &[i64], dtype: DType) -> Self {
        let plain = Random::new(50).positive(size, shifts.len(), dtype);
        let shift = |(factor, &shift): (&Matrix, &i64)| {
            let scale = two_to(shift);
            factor.map(|entry| entry * scale)
        };
        Self {
            factors: plain.iter().zip(shifts).map(shift).collect(),
            expected: reference::product(&plain, Side::Right),
            total: vec![shifts.iter().sum(); size],
            tolerance: bound::linear(shifts.len(), size, dtype),
        }
    }
}

fn check_shifted<B: ChainBackend>(rig: &Rig<B>, size: usize, shifts: &[i64], dtype: DType) {
    let Shifted { factors, expected, total, tolerance } = Shifted::new(size, shifts, dtype);
    let got = scaled_product(Chain::new(rig.stack_as(&factors, dtype)), Side::Right);
    assert_entries(&got.unshifted(&total), &expected, tolerance, &(size, total[0]));
}

fn a_product_far_above_and_below_f32<B: ChainBackend>(rig: &Rig<B>) {
    for size in rig.host.sizes(&FAMILIES) {
        for shift in [126, -110] {
            check_shifted(rig, size, &vec![shift; length(size)], DType::F32);
        }
    }
}

fn a_product_far_above_and_below_f64<B: ChainBackend>(rig: &Rig<B>) -> Outcome {
    rig.needs_type(DType::F64)?;
    for size in rig.host.sizes(&FAMILIES) {
        for shift in [1022, -1000] {
            check_shifted(rig, size, &vec![shift; length(size)], DType::F64);
        }
    }
    Ok(())
}

/// Eight factors of 2^-20 underflow f32, so rescaling only now and then gives zero.
fn a_product_that_comes_back_into_range<B: ChainBackend>(rig: &Rig<B>) {
    for (size, half, shift) in [(3, 64, -20), (3, 64, 20), (17, 64, -20), (129, 3, -100)] {
        let shifts = [vec![shift; half], vec![-shift; half]].concat();
        let Shifted { factors, expected, tolerance, .. } = Shifted::new(size, &shifts, DType::F32);
        let got = product(rig.chain(&factors, Side::Right));
        assert_entries(&got, &expected, tolerance, &(size, shift));
    }
}

fn factors_of_wildly_different_scales<B: ChainBackend>(rig: &Rig<B>) {
    for size in rig.host.sizes(&FAMILIES) {
        check_shifted(rig, size, &Random::new(51).shifts(110, length(size)), DType::F32);
    }
}

fn each_row_has_its_own_scale<B: ChainBackend>(rig: &Rig<B>) {
    for size in rig.host.sizes(&FAMILIES) {
        let (mut random, count) = (Random::new(52), length(size));
        let shifts = random.shifts(120, size);
        let scales: Vec<_> = shifts.iter().map(|&shift| two_to(shift)).collect();
        let dense = random.integers(size);
        let mut factors = vec![Matrix::diagonal(&scales); count];
        factors.push(dense.clone());

        let totals: Vec<_> = shifts.iter().map(|shift| shift * count as i64).collect();
        for side in SIDES {
            let got = scaled_product(rig.chain(&mirrored(&factors, side), side), side);
            assert_wide(&got, &Wide::new(&dense, &totals), &(size, side));
        }
    }
}

/// Row 0 of the later factors' product is zero, with exponent 0, and the other rows are tiny. The
/// first factor's rows meet both kinds.
fn a_zero_row_does_not_set_the_scale<B: ChainBackend>(rig: &Rig<B>) {
    for size in rig.host.sizes(&FAMILIES) {
        let count = length(size);
        let mut shrink = Matrix::diagonal(&vec![two_to(-100); size]);
        shrink.set(0, 0, 0.0);
        let mut factors = vec![Matrix::filled(size, 1.0)];
        factors.resize(1 + count, shrink);

        let ones = Matrix::from_fn(size, |_, column| f64::from(column > 0));
        let expected = Wide::new(&ones, &vec![-100 * count as i64; size]);
        for side in SIDES {
            let got = scaled_product(rig.chain(&factors, side), side);
            assert_wide(&got, &expected, &(size, side));
        }
    }
}

fn a_zero_factor_gives_zero<B: ChainBackend>(rig: &Rig<B>) {
    for size in rig.host.sizes(&FAMILIES) {
        let (zero, count) = (Matrix::filled(size, 0.0), length(size));
        for at in [0, count / 2, count - 1] {
            let mut factors = vec![Matrix::filled(size, two_to(120)); count];
            factors[at] = zero.clone();
            let chain = rig.chain(&factors, Side::Right);
            assert_exact(&product(chain.clone()), &zero, &(size, at));
            assert_wide(&scaled_product(chain, Side::Right), &Wide::plain(&zero), &(size, at));
        }
    }
}

fn the_ends_of_the_range_are_reached_exactly<B: ChainBackend>(rig: &Rig<B>) {
    for size in rig.host.sizes(&FAMILIES) {
        let ends = [f32::MAX, f32::MIN_POSITIVE, f32::MIN].map(f64::from);
        let extreme = Matrix::diagonal(&ends).embedded(size);
        let factors = [Matrix::identity(size), extreme.clone(), Matrix::identity(size)];
        assert_exact(&product(rig.chain(&factors, Side::Right)), &extreme, &size);
    }
}

/// Most words of these factors are out of f32's range.
fn words_carry_their_own_exponents<B: ChainBackend>(rig: &Rig<B>) {
    let mut random = Random::new(53);
    let (plain, indices) = (random.permutations(3, 4), random.indices(4, rig.words_length()));
    let shifts = [127, 120, -126, 3];
    let table: Vec<_> =
        plain.iter().zip(shifts).map(|(matrix, shift)| matrix.map(|x| x * two_to(shift))).collect();
    let total = indices.iter().map(|&index| shifts[index as usize]).sum();

    let expected = reference::permutation_product(&plain, &indices, Side::Right);
    let got = scaled_product(rig.indexed(&table, &indices, Side::Right), Side::Right);
    assert_wide(&got, &Wide::new(&expected, &[total; 3]), &"words");
}
