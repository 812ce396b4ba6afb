//! Every view of a `Scaled`, on values that are known exactly.

use std::f64::consts::LN_2;

use burn_chain::Scaled;

use crate::support::*;

tests![
    mantissa_and_exponents_go_by_row,
    to_tensor_is_the_value,
    to_tensor_saturates_with_the_right_sign,
    log_abs_goes_entry_by_entry,
    log_sum_goes_by_row,
    log_norm_goes_by_row,
    logs_hold_exponents_past_32_bits,
    common_scale_gives_one_exponent_per_matrix,
    common_scale_keeps_the_value,
    common_scale_drops_a_row_that_is_out_of_reach,
];

/// Two chains of four diagonal factors and a dense one, and their products. Each row's exponent is
/// within 4·`spread` of 4·`centre`. Row 1 of the first product is zero, and row 0 of the second
/// sums to zero.
fn known_chains(size: usize, centre: i64, spread: i64, side: Side) -> [(Vec<Matrix>, Wide); 2] {
    let mut random = Random::new(120);
    let mut dense = [random.integers(size), random.integers(size)];
    dense[0].entries[size..2 * size].fill(0.0);
    dense[1].entries[..size].fill(0.0);
    dense[1].entries[..2].copy_from_slice(&[3.0, -3.0]);

    dense.map(|dense| {
        let shifts: Vec<_> = random.shifts(spread, size).iter().map(|by| centre + by).collect();
        let scales: Vec<_> = shifts.iter().map(|&shift| two_to(shift)).collect();
        let totals: Vec<_> = shifts.iter().map(|shift| 4 * shift).collect();
        let mut factors = vec![Matrix::diagonal(&scales); 4];
        factors.push(dense.on(side));
        (factors, Wide::new(&dense, &totals))
    })
}

/// Calls `check` with the scaled products of [`known_chains`] at each size, on each side.
fn for_each_case<B: ChainBackend>(
    rig: &Rig<B>,
    (centre, spread): (i64, i64),
    check: fn(Scaled<B, 3>, &[Wide; 2], Side),
) {
    for size in rig.host.sizes(&FAMILIES) {
        for side in SIDES {
            let [(first, one), (second, two)] = known_chains(size, centre, spread, side);
            let chain = Chain::new(rig.batch(&[first, second])).side(side);
            check(chain.scaled_product().unwrap(), &[one, two], side);
        }
    }
}

/// Pairs of a centre and a spread for [`known_chains`].
const IN_RANGE: (i64, i64) = (0, 10);
const SPREAD_OUT: (i64, i64) = (0, 120);
const ALL_TINY: (i64, i64) = (-100, 10);

fn mantissa_and_exponents_go_by_row<B: ChainBackend>(rig: &Rig<B>) {
    for_each_case(rig, SPREAD_OUT, |scaled, expected, side| {
        let size = expected[0].mantissa.size;
        assert_eq!(scaled.mantissa().dims(), [2, size, size]);
        for (got, expected) in Wide::read(&scaled, side).iter().zip(expected) {
            assert_wide(got, expected, &(size, side));
        }
    });
}

#[track_caller]
fn assert_values(got: &[Matrix], expected: &[Wide; 2], side: Side) {
    assert_all_exact(got, &expected.each_ref().map(|wide| wide.value().on(side)), &side);
}

fn to_tensor_is_the_value<B: ChainBackend>(rig: &Rig<B>) {
    for_each_case(rig, IN_RANGE, |scaled, expected, side| {
        assert_values(&matrices(scaled.to_tensor()), expected, side);
    });
}

fn to_tensor_saturates_with_the_right_sign<B: ChainBackend>(rig: &Rig<B>) {
    let factors = vec![Matrix::diagonal(&[two_to(100), -two_to(100), two_to(-100)]); 3];
    let scaled = rig.chain(&factors, Side::Right).scaled_product::<2>().unwrap();
    let expected = Matrix::diagonal(&[f64::INFINITY, f64::NEG_INFINITY, 0.0]);
    assert_exact(&matrices(scaled.to_tensor())[0], &expected, &"2^±300");
}

/// `reduce` turns a row of the mantissa into the values whose logarithms are expected.
#[track_caller]
fn assert_logs(got: &[f64], expected: &[Wide; 2], reduce: fn(&[f64]) -> Vec<f64>, side: Side) {
    let size = expected[0].mantissa.size;
    let mut logs = Vec::new();
    for wide in expected {
        for (row, &exponent) in wide.exponents.iter().enumerate() {
            let log = |value: f64| value.abs().ln() + exponent as f64 * LN_2;
            logs.extend(reduce(wide.mantissa.row(row)).into_iter().map(log));
        }
    }
    assert_eq!(got.len(), logs.len());
    // These sums of small integers are exact, so a row's d roundings are ample.
    let relative = bound::linear(1, size, DType::F32);
    for (at, (&got, log)) in got.iter().zip(logs).enumerate() {
        assert_near(got, log, bound::logarithm(log, relative, DType::F32), &(size, side, at));
    }
}

fn check_log_abs<B: ChainBackend>(scaled: Scaled<B, 3>, expected: &[Wide; 2], side: Side) {
    let got = flatten(&mirrored(&matrices(scaled.log_abs()), side));
    assert_logs(&got, expected, <[f64]>::to_vec, side);
}

fn reduced_shape(expected: &[Wide; 2], side: Side) -> [usize; 3] {
    let size = expected[0].mantissa.size;
    if side == Side::Right { [2, size, 1] } else { [2, 1, size] }
}

fn check_log_sum<B: ChainBackend>(scaled: Scaled<B, 3>, expected: &[Wide; 2], side: Side) {
    let got = scaled.log_sum();
    assert_eq!(got.dims(), reduced_shape(expected, side));
    assert_logs(&values(got), expected, |row| vec![row.iter().sum()], side);
}

fn check_log_norm<B: ChainBackend>(scaled: Scaled<B, 3>, expected: &[Wide; 2], side: Side) {
    let got = scaled.log_norm();
    assert_eq!(got.dims(), reduced_shape(expected, side));
    assert_logs(&values(got), expected, |row| vec![reference::dot(row, row).sqrt()], side);
}

fn log_abs_goes_entry_by_entry<B: ChainBackend>(rig: &Rig<B>) {
    for_each_case(rig, SPREAD_OUT, check_log_abs);
}

fn log_sum_goes_by_row<B: ChainBackend>(rig: &Rig<B>) {
    for_each_case(rig, SPREAD_OUT, check_log_sum);
}

fn log_norm_goes_by_row<B: ChainBackend>(rig: &Rig<B>) {
    for_each_case(rig, SPREAD_OUT, check_log_norm);
}

fn logs_hold_exponents_past_32_bits<B: ChainBackend>(rig: &Rig<B>) {
    let factor = Matrix::diagonal(&[two_to(100), two_to(-100)]);
    let square = |power: Partial, _| power.then(&power).unwrap();
    let scaled =
        (0..40).fold(rig.partial(&[factor], Side::Right), square).to_scaled::<B>(&rig.device);

    let exponent = 100_i64 << 40;
    assert_eq!(scaled.exponents(), [exponent + 1, 1 - exponent]);
    let log = exponent as f64 * LN_2;
    let tolerance = bound::logarithm(log, 0.0, DType::F32);
    for logs in [scaled.log_abs(), scaled.log_sum(), scaled.log_norm()].map(values) {
        assert_near(logs[0], log, tolerance, &"the large row");
        assert_near(logs[logs.len() - 1], -log, tolerance, &"the small row");
    }
    assert_eq!(values(scaled.to_tensor()), [f64::INFINITY, 0.0, 0.0, 0.0]);
    assert_eq!(scaled.common_scale().exponents(), [exponent + 1; 2]);
}

/// The same value under the largest exponent of a row that is not zero.
fn under_one_exponent(wide: &Wide) -> Wide {
    let size = wide.mantissa.size;
    let rows = (0..size).filter(|&row| wide.mantissa.row(row).iter().any(|&entry| entry != 0.0));
    let exponents = vec![rows.map(|row| wide.exponents[row]).max().unwrap(); size];
    Wide { mantissa: wide.unshifted(&exponents), exponents }
}

/// All exponents are far below a zero row's 0, which must not count.
fn common_scale_gives_one_exponent_per_matrix<B: ChainBackend>(rig: &Rig<B>) {
    for_each_case(rig, ALL_TINY, |scaled, expected, side| {
        for (got, expected) in Wide::read(&scaled.common_scale(), side).iter().zip(expected) {
            assert_wide(got, &under_one_exponent(expected), &(expected.mantissa.size, side));
        }
    });
}

/// Rows lie up to 2^80 apart, so the squares of a small row's mantissa underflow in f32.
fn common_scale_keeps_the_value<B: ChainBackend>(rig: &Rig<B>) {
    for_each_case(rig, IN_RANGE, |scaled, expected, side| {
        assert_values(&matrices(scaled.common_scale().to_tensor()), expected, side);
    });
    for_each_case(rig, ALL_TINY, |scaled, expected, side| {
        check_log_norm(scaled.common_scale(), expected, side);
    });
}

fn common_scale_drops_a_row_that_is_out_of_reach<B: ChainBackend>(rig: &Rig<B>) {
    let factors = vec![Matrix::diagonal(&[two_to(-60), two_to(60)]); 10];
    let scaled = rig.chain(&factors, Side::Right).scaled_product::<2>().unwrap().common_scale();
    let expected = Wide { mantissa: Matrix::diagonal(&[0.0, 0.5]), exponents: vec![601; 2] };
    assert_wide(&Wide::read(&scaled, Side::Right)[0], &expected, &"rows 2^1200 apart");
}
