//! Every view of a `Scaled`, on values that are known exactly.

use std::f64::consts::LN_2;

use crate::prelude::*;

tests![
    mantissa_and_exponents_go_by_row(sized(FAMILIES)),
    to_tensor_is_the_value(sized(FAMILIES)),
    to_tensor_saturates_with_the_right_sign,
    logs_hold_exponents_past_32_bits,
    common_scale_gives_one_exponent_per_matrix(sized(FAMILIES)),
    common_scale_keeps_the_value(sized(FAMILIES)),
    common_scale_drops_a_row_that_is_out_of_reach,
    logarithms_are_right(sized(FAMILIES), [View::LogAbs, View::LogSum, View::LogNorm]),
];

/// The centre and the spread of the exponents of some factors.
type Scales = (i64, i64);
/// Some factors, and their product.
type Known = (Vec<Matrix>, ScaledMatrix);
type Pair = [ScaledMatrix; 2];

/// Two chains of four diagonal factors and a dense one, and their products. Each row's exponent is
/// within 4·`spread` of 4·`centre`. Row 1 of the first product is zero, and row 0 of the second
/// sums to zero.
fn known_chains(size: usize, (centre, spread): Scales, side: Side) -> [Known; 2] {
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
        (factors, ScaledMatrix::new(&dense, &totals))
    })
}

/// Calls `check` with the scaled products of [`known_chains`] on each side.
fn on_each_side(driver: &Driver, size: usize, scales: Scales, check: impl Fn(Scaled, &Pair, Side)) {
    for side in SIDES {
        let [(first, one), (second, two)] = known_chains(size, scales, side);
        let chain = Chain::new(driver.batch(&[first, second])).side(side);
        check(chain.scaled_product(3).unwrap(), &[one, two], side);
    }
}

const IN_RANGE: Scales = (0, 10);
const SPREAD_OUT: Scales = (0, 120);
const ALL_TINY: Scales = (-100, 10);

fn mantissa_and_exponents_go_by_row(driver: &Driver, size: usize) {
    on_each_side(driver, size, SPREAD_OUT, |scaled, expected, side| {
        assert_eq!(scaled.view(View::Mantissa).shape, [2, size, size]);
        for (got, expected) in scaled.matrices(side).iter().zip(expected) {
            assert_scaled(got, expected, &(size, side));
        }
    });
}

#[track_caller]
fn assert_values(got: &[Matrix], expected: &Pair, side: Side) {
    assert_all_exact(got, &expected.each_ref().map(|matrix| matrix.value().on(side)), &side);
}

fn to_tensor_is_the_value(driver: &Driver, size: usize) {
    on_each_side(driver, size, IN_RANGE, |scaled, expected, side| {
        assert_values(&scaled.view(View::Tensor).matrices(), expected, side);
    });
}

fn to_tensor_saturates_with_the_right_sign(driver: &Driver) {
    let factors = vec![Matrix::diagonal(&[two_to(100), -two_to(100), two_to(-100)]); 3];
    let scaled = driver.chain(&factors, Side::Right).scaled_product(2).unwrap();
    let expected = Matrix::diagonal(&[f64::INFINITY, f64::NEG_INFINITY, 0.0]);
    assert_exact(&scaled.view(View::Tensor).matrices()[0], &expected, &"2^±300");
}

/// `log_abs` goes entry by entry, and the other two logarithms go by row.
#[track_caller]
fn assert_logs(scaled: Scaled, view: View, expected: &Pair, side: Side) {
    let (size, got) = (expected[0].mantissa.size, scaled.view(view).read());
    let got = if side == Side::Left { got.transposed() } else { got };
    assert_eq!(got.shape, [2, size, view.width(size)]);
    let mut logs = Vec::new();
    for matrix in expected {
        for (row, &exponent) in matrix.mantissa.entries.chunks(size).zip(&matrix.exponents) {
            let values = match view {
                View::LogSum => vec![row.iter().sum()],
                View::LogNorm => vec![reference::dot(row, row).sqrt()],
                _ => row.to_vec(),
            };
            logs.extend(values.iter().map(|value| value.abs().ln() + exponent as f64 * LN_2));
        }
    }
    // These sums of small integers are exact, so a row's d roundings are ample.
    let relative = bound::linear(1, size, DType::F32);
    for (at, (&got, log)) in got.values.iter().zip(logs).enumerate() {
        assert_near(got, log, bound::logarithm(log, relative, DType::F32), &(size, side, at));
    }
}

fn logarithms_are_right(driver: &Driver, size: usize, view: View) {
    on_each_side(driver, size, SPREAD_OUT, |scaled, expected, side| {
        assert_logs(scaled, view, expected, side)
    });
}

fn logs_hold_exponents_past_32_bits(driver: &Driver) {
    let factor = Matrix::diagonal(&[two_to(100), two_to(-100)]);
    let square = |power: Partial, _| power.then(&power).unwrap();
    let scaled = driver.to_scaled(&(0..40).fold(driver.partial(&[factor], Side::Right), square));

    let exponent = 100_i64 << 40;
    assert_eq!(scaled.exponents(), [exponent + 1, 1 - exponent]);
    let log = exponent as f64 * LN_2;
    let tolerance = bound::logarithm(log, 0.0, DType::F32);
    for logs in VIEWS[2..].iter().map(|&view| scaled.view(view).values()) {
        assert_near(logs[0], log, tolerance, &"the large row");
        assert_near(logs[logs.len() - 1], -log, tolerance, &"the small row");
    }
    assert_eq!(scaled.view(View::Tensor).values(), [f64::INFINITY, 0.0, 0.0, 0.0]);
    assert_eq!(scaled.common_scale().exponents(), [exponent + 1; 2]);
}

/// The same value under the largest exponent of a row that is not zero.
fn under_one_exponent(matrix: &ScaledMatrix) -> ScaledMatrix {
    let size = matrix.mantissa.size;
    let rows = (0..size).filter(|&row| matrix.mantissa.row(row).iter().any(|&entry| entry != 0.0));
    let exponents = vec![rows.map(|row| matrix.exponents[row]).max().unwrap(); size];
    ScaledMatrix { mantissa: matrix.unshifted(&exponents), exponents }
}

/// All exponents are far below a zero row's 0, which must not count.
fn common_scale_gives_one_exponent_per_matrix(driver: &Driver, size: usize) {
    on_each_side(driver, size, ALL_TINY, |scaled, expected, side| {
        for (got, expected) in scaled.common_scale().matrices(side).iter().zip(expected) {
            assert_scaled(got, &under_one_exponent(expected), &(expected.mantissa.size, side));
        }
    });
}

/// Rows lie up to 2^80 apart, so the squares of a small row's mantissa underflow in f32.
fn common_scale_keeps_the_value(driver: &Driver, size: usize) {
    on_each_side(driver, size, IN_RANGE, |scaled, expected, side| {
        assert_values(&scaled.common_scale().view(View::Tensor).matrices(), expected, side);
    });
    on_each_side(driver, size, ALL_TINY, |scaled, expected, side| {
        assert_logs(scaled.common_scale(), View::LogNorm, expected, side);
    });
}

fn common_scale_drops_a_row_that_is_out_of_reach(driver: &Driver) {
    let factors = vec![Matrix::diagonal(&[two_to(-60), two_to(60)]); 10];
    let scaled = driver.chain(&factors, Side::Right).scaled_product(2).unwrap().common_scale();
    let expected =
        ScaledMatrix { mantissa: Matrix::diagonal(&[0.0, 0.5]), exponents: vec![601; 2] };
    assert_scaled(&scaled.matrices(Side::Right)[0], &expected, &"rows 2^1200 apart");
}
