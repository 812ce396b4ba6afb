//! Chains on which the loop makes no error, because its state never leaves a direction that the others outgrow.
//! They do so slowly, so no join cancels much.

use super::filters::block_diagonal;
use super::written::*;
use crate::prelude::*;
use crate::stream_start::{carrying, values};

tests![
    a_start_of_ones([(2, Need::FastDispatch), (16, Need::FastDispatch), (40, Need::Time)], [7]),
    a_start_of_ones([(2, Need::Speed)], [11]),
    the_adjoint_of_a_sum([(2, Need::FastDispatch), (16, Need::Time)]),
    a_factor_of_ones([(2, Need::FastDispatch), (16, Need::FastDispatch)], [0, 101]),
    a_factor_of_ones([(40, Need::Time)], [0]),
    two_blocks_after_ones([(16, Need::FastDispatch)]),
    a_mode_that_decays([(2000, Need::FastDispatch)]),
    a_bias_from_rest([(2, Need::FastDispatch), (16, Need::Time)]),
    a_bias_from_a_constant_state([(3, Need::FastDispatch)]),
    a_loan_whose_interest_is_paid([
        (1, Need::FastDispatch),
        (2, Need::FastDispatch),
        (16, Need::Time)
    ]),
    a_block_beside_another_state([(3, Need::FastDispatch)]),
    steps_among_identities([(12, Need::FastDispatch)]),
    an_uneven_direction([(5, Need::FastDispatch), (16, Need::FastDispatch)]),
    a_stream_that_is_resumed([(100, Need::FastDispatch)]),
];

/// I + 2^-`bits`·L, for the Laplacian L of a ring. It keeps a row of ones, and stretches every other direction.
fn sharpening(size: usize, bits: usize) -> Matrix {
    let neighbours =
        |row: usize, column| [1, size - 1].map(|by| f64::from((row + by) % size == column));
    Matrix::from_fn(size, |row, column| {
        let laplacian =
            2.0 * f64::from(row == column) - neighbours(row, column).iter().sum::<f64>();
        f64::from(row == column) + laplacian / f64::from(1 << bits)
    })
}

/// So many of those that the other directions gain about 44 bits.
fn sharpenings(size: usize, bits: usize) -> Vec<Matrix> {
    vec![sharpening(size, bits); (1 << bits) * 31 / 4]
}

fn ones(size: usize) -> Matrix {
    Matrix::from_fn(size, |_, _| 1.0)
}

/// Asserts that the last `count` values of a result are all 1.
#[track_caller]
fn check_ones(driver: &Driver, case: &Case, count: usize) {
    check_ending(driver, case, &vec![1.0; count], bound::linear(case.length(), 2, DType::F32));
}

fn a_start_of_ones(driver: &Driver, size: usize, bits: usize) {
    let factors = sharpenings(size, bits);
    check_ones(driver, &stack(Ask::Apply, &factors), size);
    check_ones(driver, &stack(Ask::States, &factors), factors.len() * size);
}

fn the_adjoint_of_a_sum(driver: &Driver, size: usize) {
    let case = stack(Ask::Apply, &sharpenings(size, 7)).tracking(|at| at == START);
    check_and(driver, &case, |got| {
        let tolerance = bound::linear(case.length(), size, DType::F32);
        assert_eq!(first_outside(got.gradient(START), &vec![1.0; size], tolerance), None);
    });
}

/// Some identities come before it. The longer chains are those that the CPU cuts into several runs.
fn a_factor_of_ones(driver: &Driver, size: usize, identities: usize) {
    let head = [vec![Matrix::identity(size); identities], vec![ones(size)]].concat();
    let factors = [head, sharpenings(size, if size == 2 { 6 } else { 8 })].concat();
    for ask in [Ask::Product, Ask::Prefixes] {
        check_ones(driver, &stack(ask, &factors), size * size);
    }
}

fn two_blocks_after_ones(driver: &Driver, size: usize) {
    let twice = |block: &Matrix| block_diagonal(&[block.clone(), block.clone()]);
    let blocks = [vec![ones(size / 2)], sharpenings(size / 2, 8)].concat();
    let case = stack(Ask::Product, &blocks.iter().map(twice).collect::<Vec<_>>());
    check_ending(
        driver,
        &case,
        &twice(&ones(size / 2)).entries,
        bound::linear(blocks.len(), size, DType::F32),
    );
}

/// The loop's two sums round alike, so (1, −1) never gains any of the stationary (1, 1).
fn a_mode_that_decays(driver: &Driver, length: usize) {
    let factors = vec![Matrix::new([[0.99, 0.01], [0.01, 0.99]]); length];
    let size = (f64::from(0.99_f32) - f64::from(0.01_f32)).powi(length as i32);
    for ask in [Ask::Apply, Ask::States] {
        let case = from_start(stack(ask, &factors), &[1.0, -1.0]);
        check_ending(driver, &case, &[size, -size], bound::linear(length, 2, DType::F32));
    }
}

/// Asserts the last state of a vector's chain.
#[track_caller]
fn check_last(driver: &Driver, case: &Case, expected: &[f64]) {
    check_ending(driver, case, expected, bound::linear(case.length(), expected.len(), DType::F32));
}

fn a_bias_from_rest(driver: &Driver, size: usize) {
    let case = from_start(stack(Ask::Affine, &sharpenings(size, 7)), &vec![0.0; size]);
    check_last(driver, &case, &vec![case.length() as f64; size]);
}

/// The last state stays at 1, and adds 1/128 to each of the others.
fn a_bias_from_a_constant_state(driver: &Driver, size: usize) {
    let mut factor = sharpening(size - 1, 7).embedded(size);
    (0..size)
        .for_each(|at| factor.set(size - 1, at, if at + 1 == size { 1.0 } else { 1.0 / 128.0 }));
    let with_constant = |others: f64| [vec![others; size - 1], vec![1.0]].concat();
    let case = from_start(stack(Ask::States, &vec![factor; 992]), &with_constant(0.0));
    check_last(driver, &case, &with_constant(7.75));
}

fn a_loan_whose_interest_is_paid(driver: &Driver, size: usize) {
    let (interest, debt) = (Matrix::diagonal(&vec![1.0 + 1.0 / 128.0; size]), vec![1000.0; size]);
    let mut case = from_start(stack(Ask::Affine, &vec![interest; 4000]), &debt);
    case.float_mut(BIAS).values.fill(-1000.0 / 128.0);
    check_last(driver, &case, &debt);
}

fn a_block_beside_another_state(driver: &Driver, size: usize) {
    let beside = |block: &Matrix| block_diagonal(&[block.clone(), Matrix::diagonal(&[0.98])]);
    let factors: Vec<_> = sharpenings(size - 1, 7).iter().map(beside).collect();
    let with_last = |last: f64| [vec![1.0; size - 1], vec![last]].concat();
    let last = 0.375 * f64::from(0.98_f32).powi(factors.len() as i32);
    check_last(
        driver,
        &from_start(stack(Ask::States, &factors), &with_last(0.375)),
        &with_last(last),
    );
}

fn steps_among_identities(driver: &Driver, period: usize) {
    let factor = |step| if step % period == 0 { sharpening(2, 4) } else { Matrix::identity(2) };
    check_last(driver, &stack(Ask::States, &(0..2000).map(factor).collect::<Vec<_>>()), &[1.0; 2]);
}

/// The row (1, `ratio`) is a start, and then each row of a first factor.
fn an_uneven_direction(driver: &Driver, ratio: usize) {
    let (row, step) = ([1.0, ratio as f64], 1.0 / 2048.0);
    let factor = Matrix::new([[1.0 + row[1] * step, -row[1] * step], [-step, 1.0 + step]]);
    let mut factors = vec![factor; 64_000 / (ratio + 1)];
    check_last(driver, &from_start(stack(Ask::States, &factors), &row), &row);
    factors[0] = Matrix::new([row; 2]);
    check_last(driver, &stack(Ask::Product, &factors), &row);
}

fn a_stream_that_is_resumed(driver: &Driver, cut: usize) {
    let (table, ones) = ([sharpening(2, 7)], [1.0; 2]);
    let mut stream = carrying(driver, &ones, &table, Side::Right);
    stream.push_indices(&vec![0_u8; cut]).unwrap();
    let mut stream =
        driver.indexed_stream(&table, Side::Right).resume(&stream.partial().unwrap()).unwrap();
    stream.push_indices(&[0_u8; 666]).unwrap();
    assert_eq!(values(&stream.partial().unwrap()), ones);
}
