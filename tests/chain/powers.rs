//! `matrix_power`, and the chains that are taken as powers.

use crate::hard::check_and;
use crate::hard::filters::butter;
use crate::prelude::*;

tests![
    match_the_loop([0, 1, 6], [DType::F32]),
    match_the_loop([(4001, Need::Cpu)], [DType::F32, DType::F64, DType::F16, DType::BF16]),
    of_a_filter_are_as_good_as_the_loop(
        [(1000, Need::FastDispatch), (4001, Need::Cpu)],
        [DType::F64]
    ),
    of_integers_are_exact_at_any_length,
    of_a_rotation_keep_their_angle([DType::F32, DType::F64]),
    have_the_gradient_of_a_billion_factors,
    of_large_matrices_match_their_blocks([DType::F32, DType::F64]),
    keep_entries_far_apart,
    overflow_and_underflow_at_the_greatest_n,
    keep_nan_to_its_own_matrix,
    serve_a_table_of_one_and_a_broadcast_stack(SIDES),
    refuse_what_they_cannot_give([DType::F64]),
    of_an_empty_batch_are_empty,
];

const BILLION: u64 = 1_000_000_000;

/// The `n`th power of each matrix, with a loss that is the sum of the result's entries.
fn power(ask: Ask, matrices: &[Matrix], n: u64, dtype: DType) -> Case {
    let (batch, size) = ([1, matrices.len()], matrices[0].size);
    let stack = Array::new(&[1, batch[1], 1, size, size], flatten(matrices), dtype);
    let floats = vec![Some(stack.map(|value| round(value, dtype))), None, None, None, None];
    let case = Case { power: Some(n), ..Case::new(Source::Stack, ask, &batch, floats) };
    Case { upstream: Array::filled(&case.result_shape(), 1.0, dtype), ..case }
}

fn raised(driver: &Driver, matrix: &Matrix, n: u64, dtype: DType) -> Matrix {
    let values = driver.run(&power(Ask::Product, std::slice::from_ref(matrix), n, dtype)).values;
    Matrix::split(matrix.size, &values).remove(0)
}

/// The CPU squares for the long one, and the others are chains.
fn match_the_loop(driver: &Driver, n: usize, dtype: DType) {
    for ask in [Ask::Product, Ask::ScaledProduct(View::LogAbs), Ask::ScaledProduct(View::LogNorm)] {
        let spec =
            Spec { length: n, repeats: true, dtype, ..Spec::new(Source::Stack, ask, Side::Right) };
        driver.check(&Case { power: Some(n as u64), ..spec.draw() });
    }
}

/// Plain squaring gives −1e73 for the first entry of the thousandth power.
fn of_a_filter_are_as_good_as_the_loop(driver: &Driver, n: usize, dtype: DType) {
    let untracked = power(Ask::Product, &[butter(8, 0.02)], n as u64, dtype).tracking(|_| false);
    check_and(driver, &untracked, |got| {
        assert!(n != 1000 || near(got.values.values[0], 24.66, 0.25), "{}", got.values.values[0]);
    });
    let milder = [butter(4, 0.002), butter(4, 0.5)];
    check_and(driver, &power(Ask::Product, &milder, n as u64, dtype), drop);
}

fn of_integers_are_exact_at_any_length(driver: &Driver) {
    let quarter_turn = Matrix::new([[0.0, 1.0], [-1.0, 0.0]]);
    let got = raised(driver, &quarter_turn, u64::MAX, DType::F32);
    assert_exact(&got, &quarter_turn.transposed(), &"a quarter turn");

    // This is the identity plus a nilpotent matrix, and its squares cancel 40 bits.
    let (defective, n) = (Matrix::new([[2.0, 1.0], [-1.0, 0.0]]), two_to(40));
    let expected = Matrix::new([[n + 1.0, n], [-n, 1.0 - n]]).rounded(DType::F32);
    assert_exact(&raised(driver, &defective, 1 << 40, DType::F32), &expected, &"a Jordan block");

    let nilpotent = Matrix::new([[1.0, 1.0], [-1.0, -1.0]]);
    let got = raised(driver, &nilpotent, BILLION, DType::F32);
    assert_exact(&got, &Matrix::filled(2, 0.0), &"a nilpotent matrix");
}

/// 1 + i·2^-20 has an angle and a modulus that f64 gives to its last bit.
fn of_a_rotation_keep_their_angle(driver: &Driver, dtype: DType) {
    let (slope, n) = (two_to(-20), BILLION as f64);
    let modulus = (n / 2.0 * (slope * slope).ln_1p()).exp();
    let (sin, cos) = (n * slope.atan()).sin_cos();
    let expected = Matrix::new([[cos, sin], [-sin, cos]]).map(|entry| entry * modulus);
    let got = raised(driver, &Matrix::new([[1.0, slope], [-slope, 1.0]]), BILLION, dtype);
    let tolerance = bound::linear(BILLION as usize, 2, DType::F64) + bound::roundoff(dtype);
    assert_norm(&got, &expected, tolerance, &dtype);
}

/// The matrix is its own square, so all but the first and the last of the gradient's terms are alike.
fn have_the_gradient_of_a_billion_factors(driver: &Driver) {
    let matrix = Matrix::new([[0.75, 0.25], [0.75, 0.25]]);
    let mut case = power(Ask::Product, std::slice::from_ref(&matrix), BILLION, DType::F32);
    let upstream = Matrix::new([[1.0, 2.0], [4.0, 8.0]]);
    case.upstream.values.clone_from(&upstream.entries);
    let parts = [matrix.transposed(), upstream, matrix.transposed()];
    let [first, last, middle] =
        [&parts[1..], &parts[..2], &parts].map(|parts| reference::product(parts, Side::Right));
    let expected = Matrix::from_fn(2, |i, j| {
        first.at(i, j) + last.at(i, j) + (BILLION - 2) as f64 * middle.at(i, j)
    });
    for checkpointing in STRATEGIES {
        let case = case.clone().under(checkpointing);
        let Some(got) = driver.unless_refused(&case, driver.try_train(&case)) else { continue };
        let got = Matrix::split(2, got.gradient(FACTORS)).remove(0);
        assert_entries(&got, &expected, bound::roundoff(DType::F32), &checkpointing);
    }
}

/// A GPU with f64 squares matrices of this size itself, and leaves to the host those that cancel or whose entries drift apart.
/// Each is a small matrix in every diagonal block of a shuffled basis, so its power and its gradient are that one's.
fn of_large_matrices_match_their_blocks(driver: &Driver, dtype: DType) {
    let (size, n, slope) = (38, 1_000_000_123, two_to(-20));
    let blocks = [
        Matrix::new([[1.0, slope], [-slope, 1.0]]),
        Matrix::new([[0.5, 1.0], [0.0, 1.0]]),
        Matrix::new([[2.0, 1.0], [-1.0, 0.0]]),
        Matrix::new([[0.75, 0.25], [0.5, 0.5]]),
    ];
    let spread = |block: &Matrix| {
        let entry = |i: usize, j: usize| if i / 2 == j / 2 { block.at(i % 2, j % 2) } else { 0.0 };
        Matrix::from_fn(size, |i, j| entry(i * 7 % size, j * 7 % size))
    };
    let tolerance = 8.0 * bound::linear(n as usize, 2, DType::F64) + 2.0 * bound::roundoff(dtype);
    let got = driver.run(&power(Ask::Product, &blocks.each_ref().map(spread), n, dtype)).values;
    for (got, block) in Matrix::split(size, &got).iter().zip(&blocks) {
        assert_norm(got, &spread(&raised(driver, block, n, dtype)), tolerance, block);
    }

    let (turn, upstream) = (&blocks[0], Matrix::new([[1.0, 2.0], [4.0, -8.0]]));
    let gradient = |matrix: Matrix, upstream: Matrix| {
        let mut case = power(Ask::Product, std::slice::from_ref(&matrix), n, dtype);
        case.upstream.values = upstream.entries;
        let got = driver.unless_refused(&case, driver.try_train(&case))?;
        Some(Matrix::split(matrix.size, got.gradient(FACTORS)).remove(0))
    };
    let both = gradient(spread(turn), spread(&upstream)).zip(gradient(turn.clone(), upstream));
    if let Some((large, small)) = both {
        assert_norm(&large, &spread(&small), tolerance, &"the gradient");
    }
}

/// The corner is 2^-n beside entries of about 2^n, and its logarithm has the slope n / ½.
fn keep_entries_far_apart(driver: &Driver) {
    let matrix = Matrix::new([[0.5, 1.0], [0.0, 2.0]]);
    let mut case = power(Ask::ScaledProduct(View::LogAbs), &[matrix], BILLION, DType::F32);
    case.upstream.values = vec![1.0, 0.0, 0.0, 0.0];
    let (n, got) = (BILLION as f64, driver.answer(&case));
    assert_eq!(got.exponents, [BILLION as i64, BILLION as i64 + 1]);
    let log = n * 2f64.ln();
    let tolerance = bound::logarithm(log, 0.0, DType::F32);
    assert_near(got.values.values[0], -log, tolerance, &"the corner");
    if let Some(got) = driver.unless_refused(&case, driver.try_train(&case)) {
        assert_eq!(got.gradient(FACTORS), [2.0 * n, 0.0, f64::INFINITY, 0.0]);
    }
}

/// The exponents pass 64 bits on the way.
fn overflow_and_underflow_at_the_greatest_n(driver: &Driver) {
    let huge = f64::INFINITY;
    let pairs = [
        ([[0.5, 0.5], [0.0, 1.0]], [[0.0, 1.0], [0.0, 1.0]]),
        ([[-4.0, 1.0], [0.0, 1.0]], [[-huge, huge], [0.0, 1.0]]),
        ([[3.0, -5.0], [0.0, 0.25]], [[huge, -huge], [0.0, 0.0]]),
        ([[2.0, -1.0], [-1.0, 3.0]], [[huge, -huge], [-huge, huge]]),
    ];
    for (matrix, expected) in pairs.map(|(matrix, power)| (Matrix::new(matrix), Matrix::new(power)))
    {
        assert_exact(&raised(driver, &matrix, u64::MAX, DType::F32), &expected, &matrix);
        for n in [3 << 55, u64::MAX] {
            let ask = Ask::ScaledProduct(View::Mantissa);
            let scaled = power(ask, std::slice::from_ref(&matrix), n, DType::F32);
            assert_refused(driver.try_run(&scaled), is!(Overflow), &["exponent"]);
        }
    }
}

fn keep_nan_to_its_own_matrix(driver: &Driver) {
    let matrices = [f64::NAN, -1.0].map(|corner| Matrix::diagonal(&[corner, 1.0]));
    for n in [BILLION, u64::MAX - 1] {
        let got = driver.run(&power(Ask::Product, &matrices, n, DType::F32)).values;
        assert!(got[0].is_nan() && got[4..] == Matrix::identity(2).entries, "{n}: {got:?}");
    }
}

/// So many steps would take minutes.
fn serve_a_table_of_one_and_a_broadcast_stack(driver: &Driver, side: Side) {
    driver.needs(Need::Views);
    skip_unless(driver.host.runtime != "dispatch", "Dispatch writes out what it expands");
    let (shear, n) = (Matrix::new([[1.0, 1.0], [0.0, 1.0]]), 1 << 24);
    let indices = driver.op(driver.list(&[0]), Op::Expand(&[n]));
    let table = Chain::indexed(driver.stack(std::slice::from_ref(&shear)), indices);
    let stack = Chain::new(driver.repeated(shear, n << 6, DType::F32));
    for (chain, n) in [(table.clone(), n), (stack, n << 6)] {
        let expected = Matrix::new([[1.0, n as f64], [0.0, 1.0]]);
        let plan = chain.plan(Ask::Product, &[]).unwrap().to_string();
        assert!(plan.contains("squaring"), "{plan}");
        assert_exact(&product(chain.clone().side(side)), &expected, &n);
        assert_exact(&scaled_product(chain, side).value().on(side), &expected, &n);
    }
    // An index that is out of range must still give NaN.
    let plan = table.unchecked().plan(Ask::Product, &[]).unwrap().to_string();
    assert!(!plan.contains("squaring"), "{plan}");
}

fn refuse_what_they_cannot_give(driver: &Driver, dtype: DType) {
    let case = power(Ask::Product, &[butter(12, 0.02)], BILLION, dtype);
    assert_refused(driver.try_run(&case), is!(IllConditioned), &["1000000000", "268435456"]);
    // This power is exact, but its gradient's squares cancel by over a hundred bits.
    let defective = power(Ask::Product, &[Matrix::new([[2.0, 1.0], [-1.0, 0.0]])], 1 << 40, dtype);
    let refused: Fits = |error| {
        matches!(error, ChainError::IllConditioned { .. } | ChainError::Unrepairable { .. })
    };
    assert_refused(driver.try_train(&defective), refused, &[]);
    let oblong = case.reshaped(FACTORS, &[1, 1, 1, 2, 3]);
    driver.check_refusal(&oblong, is!(NotSquare), &["`m`", "2×3"]);
    driver.assert_still_works();
}

fn of_an_empty_batch_are_empty(driver: &Driver) {
    let case =
        power(Ask::Product, &abc(), u64::MAX, DType::F32).reshaped(FACTORS, &[1, 0, 1, 2, 2]);
    assert_eq!(driver.run(&case).shape, [1, 0, 2, 2]);
}
