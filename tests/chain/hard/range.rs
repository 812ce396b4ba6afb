//! Chains in which an entry far below its row's largest comes to matter, with their right answers.

use std::f64::consts::LN_2;

use super::draw::LOG_PRODUCT;
use super::written::*;
use crate::multi_dot::draw::of_factors;
use crate::prelude::*;

tests![
    one_factor_is_its_own_product,
    the_corner_of_a_triangular_power([DType::F32, DType::F64]),
    a_corner_falls_and_comes_back([(120, Need::Nothing), (100_000, Need::Time)]),
    a_complex_corner_falls_and_comes_back([(120, Need::Nothing), (100_000, Need::Time)]),
    a_corner_of_a_list_falls_and_comes_back([(120, Need::Nothing), (100_000, Need::Power)]),
    an_imaginary_part_far_below_the_real_one,
    a_state_that_was_unlikely_decides_the_likelihood,
    a_state_that_is_never_reached_leaves_the_gradient_alone,
    the_gradient_of_a_table_that_falls_and_comes_back,
    the_gradient_of_a_table_whose_terms_overflow([8, 256, 4200], [DType::F32, DType::F64]),
    a_bias_beside_a_state_that_overflows,
    the_gradient_of_a_faint_logarithm,
    a_faint_entry_of_the_start_meets_extreme_factors,
];

/// U = diag(2, ½), then D = diag(½, 2), and A = [[1, 1], [0, 1]].
fn table() -> [Matrix; 3] {
    [Matrix::diagonal(&[2.0, 0.5]), Matrix::diagonal(&[0.5, 2.0]), abc()[0].clone()]
}

/// The indices of A, then so many of U, then as many of D.
fn there_and_back(count: usize) -> Vec<u32> {
    [vec![2], vec![0; count], vec![1; count]].concat()
}

/// Asserts a result that has nothing to round.
#[track_caller]
fn check_exact(driver: &Driver, case: &Case, expected: &[f64]) -> Option<Answer> {
    let got = driver.unless_refused(case, driver.try_run(case))?;
    assert_eq!(got.values.values, expected, "{case:?}");
    Some(got)
}

fn one_factor_is_its_own_product(driver: &Driver) {
    for row in [[1e25, 1e-25], [1e30, 1e-35]] {
        let factor = Matrix::new([row, [0.0, 1.0]]).rounded(DType::F32);
        for ask in [Ask::Product, Ask::ScaledProduct(View::Tensor)] {
            check_exact(driver, &stack(ask, std::slice::from_ref(&factor)), &factor.entries);
        }
    }
}

fn the_corner_of_a_triangular_power(driver: &Driver, dtype: DType) {
    let power = if dtype == DType::F64 { 600 } else { 120 };
    let factors = vec![Matrix::new([[0.5, 1.0], [0.0, 2.0]]); power];
    let case = chain(Ask::Product, Side::Right, &factors, &[], dtype);
    check_and(driver, &case, |got| assert_eq!(got.values.values[0], two_to(-(power as i64))));
}

fn a_corner_falls_and_comes_back(driver: &Driver, count: usize) {
    let (indices, [.., a]) = (there_and_back(count), table());
    let factors = gather(&table(), &indices);
    check_exact(driver, &stack(Ask::Product, &factors), &a.entries);
    check_exact(driver, &from_start(stack(Ask::Apply, &factors), &[1.0, 0.0]), a.row(0));
    let indexed = chain(Ask::Product, Side::Right, &table(), &indices, DType::F32);
    check_exact(driver, &indexed, &a.entries);
}

/// A real case with these imaginary parts of its factors.
fn complex(mut case: Case, imaginary: Vec<f64>) -> Case {
    let factors = Array { values: imaginary, ..case.float(FACTORS).clone() };
    case.floats.extend([Some(factors), None, None, None, None]);
    Case { algebra: Algebra::Complex, ..case }.tracking(|_| false)
}

/// The first factor is (1 + 2i)·A.
fn a_complex_corner_falls_and_comes_back(driver: &Driver, count: usize) {
    let (factors, [.., a]) = (gather(&table(), &there_and_back(count)), table());
    let (twice, rest) = (a.map(|entry| 2.0 * entry).entries, vec![0.0; 8 * count]);
    let case = complex(stack(Ask::Product, &factors), [&twice[..], &rest].concat());
    if let Some(got) = check_exact(driver, &case, &a.entries) {
        assert_eq!(got.imaginary.expect("an imaginary part").values, twice);
    }
}

fn a_corner_of_a_list_falls_and_comes_back(driver: &Driver, count: usize) {
    // A GPU's memory pool slows with the square of the number of live tensors.
    skip_unless(count < 1000 || driver.host.is_cpu(), "a GPU cannot hold so many tensors");
    let array = |factor: Matrix| Array::new(&[2, 2], factor.entries, DType::F32);
    let list = gather(&table(), &there_and_back(count)).into_iter().map(array).collect();
    check_exact(driver, &of_factors(list, None), &table()[2].entries);
}

fn an_imaginary_part_far_below_the_real_one(driver: &Driver) {
    let [re, im] = [100, -100].map(|power| Matrix::diagonal(&[two_to(power), 1.0]));
    let real = stack(Ask::Product, &[re.clone(), Matrix::identity(2)]);
    let case = complex(real, flatten(&[im.clone(), Matrix::filled(2, 0.0)]));
    if let Some(got) = check_exact(driver, &case, &re.entries) {
        assert_eq!(got.imaginary.expect("an imaginary part").values, im.entries);
    }
}

/// The log-likelihood of an HMM whose first state can only be left.
fn likelihood(start: [f64; 2], weights: Vec<f64>) -> Case {
    let transition = Matrix::new([[0.99, 0.01], [0.0, 1.0]]);
    let mut case = from_start(stack(Ask::ScaledApply(View::LogSum), &[transition]), &start);
    case.float_mut(FACTORS).shape.remove(2);
    let weights = Array::new(&[1, 1, weights.len() / 2, 2], weights, DType::F32);
    case.floats[WEIGHTS] = Some(weights.map(|weight| round(weight, DType::F32)));
    Case { source: Source::Markov, ..case }
}

fn a_state_that_was_unlikely_decides_the_likelihood(driver: &Driver) {
    let case = likelihood([1.0, 0.0], [[0.1, 0.9].repeat(100), [0.9, 0.1].repeat(200)].concat());
    check_ending(driver, &case, &[-254.334], 4e-6);
}

fn a_state_that_is_never_reached_leaves_the_gradient_alone(driver: &Driver) {
    let case = likelihood([0.0, 1.0], [0.9, 0.1].repeat(100)).tracking(|at| at == WEIGHTS);
    check_gradient(driver, &case, WEIGHTS, |got| got.to_vec(), &[0.0, 10.0].repeat(100));
}

/// Asserts some entries of a gradient, beside the yardstick.
#[track_caller]
fn check_gradient(
    driver: &Driver,
    case: &Case,
    argument: usize,
    pick: fn(&[f64]) -> Vec<f64>,
    expected: &[f64],
) {
    let relative = bound::gradient(case.length(), 2, 1, DType::F32);
    check_and(driver, case, |got| {
        let got = pick(got.gradient(argument));
        assert_eq!(first_outside(&got, expected, relative), None, "{case:?}: {got:?}");
    });
}

fn the_gradient_of_a_table_that_falls_and_comes_back(driver: &Driver) {
    let indices = &there_and_back(120)[1..];
    let case = chain(Ask::Product, Side::Right, &table()[..2], indices, DType::F32);
    let diagonals = |got: &[f64]| [0, 3, 4, 7].map(|at| got[at]).to_vec();
    let expected = [60.0, 240.0, 240.0, 60.0];
    check_gradient(driver, &case.tracking(|_| true), FACTORS, diagonals, &expected);
}

/// The first state's corner falls out of range, so the chain is repaired. Each of the two factors then takes as many
/// terms that overflow upwards as downwards.
fn the_gradient_of_a_table_whose_terms_overflow(driver: &Driver, length: usize, dtype: DType) {
    let start = two_to(if dtype == DType::F64 { 1000 } else { 100 });
    let table = [Matrix::diagonal(&[1.0, two_to(-60)]), Matrix::diagonal(&[1.0, two_to(-60)])];
    let indices: Vec<_> = (0..length as u32).map(|at| at % 2).collect();
    let mut case =
        from_start(chain(Ask::States, Side::Right, &table, &indices, dtype), &[start, 1.0]);
    // The adjoint of the first entry is −2^30 through the later half, and 2^30 through the earlier.
    case.upstream.values.fill(0.0);
    case.upstream.values[2 * (length - 1)] = -two_to(30);
    case.upstream.values[2 * (length / 2 - 1)] = two_to(31);
    let case = case.tracking(|at| at == FACTORS);
    let Some(got) = driver.unless_refused(&case, driver.try_train(&case)) else { return };
    assert_eq!([0, 4].map(|at| got.gradient(FACTORS)[at]), [0.0; 2], "{case:?}");
}

fn a_bias_beside_a_state_that_overflows(driver: &Driver) {
    let case = from_start(stack(Ask::Affine, &vec![table()[0].clone(); 400]), &[0.0; 2]);
    check_ending(driver, &case, &[f64::INFINITY, 2.0], bound::linear(2, 2, DType::F32));
}

fn the_gradient_of_a_faint_logarithm(driver: &Driver) {
    let factor = Matrix::new([[0.5, 0.5], [0.0, 1.0]]);
    let mut case = chain(LOG_PRODUCT, Side::Right, &[factor], &[0; 130], DType::F32);
    check_and(driver, &case, |got| assert_near(got.values.values[0], -130.0 * LN_2, 1e-4, &case));
    case.upstream.values[1..].fill(0.0);
    check_gradient(driver, &case.tracking(|_| true), FACTORS, |got| vec![got[0]], &[260.0]);
}

fn a_faint_entry_of_the_start_meets_extreme_factors(driver: &Driver) {
    let (factors, start) = ([[1e30, 1e-33], [1e-30, 1e33]], [1.0, two_to(-60)]);
    let case = from_start(stack(Ask::Apply, &factors.map(|x| Matrix::diagonal(&x))), &start);
    // Storing each factor in f32 rounds it once.
    check_ending(driver, &case, &start, bound::linear(2, 2, DType::F32));
}
