//! Products that keep every direction: their spectra, determinants and Green's functions.

use crate::hard::filters::{inverse_pair, orthogonal};
use crate::prelude::*;

tests![
    of_the_cat_map,
    of_henons_map([(20_000, Need::FastDispatch), (40_000, Need::Gpu)]),
    of_gaussian_factors([(10_000, Need::FastDispatch), (40_000, Need::Gpu)]),
    of_a_left_to_right_model([(36_000, Need::FastDispatch)]),
    of_free_fermions([DType::F32, DType::F64]),
    of_graded_factors_have_their_exact_singular_values([DType::F64]),
    agree_with_short_products(SOURCES),
    give_minus_infinity_for_a_line_of_zeros,
    of_extreme_factors_have_no_nan([DType::F64]),
    join_in_order(SIDES),
    repair_a_join_that_cancels,
    keep_zeros_and_tiny_entries_that_a_result_hangs_on(SIDES),
    of_triangular_chains_in_any_order_of_states([DType::F32, DType::F64]),
    of_triangular_powers_have_their_exact_singular_values,
    undo_a_grading_beyond_the_range([DType::F64]),
    of_long_triangular_chains_keep_their_determinant([(2100, Need::FastDispatch)]),
];

pub fn factored(driver: &Driver, factors: &[Matrix], dtype: DType) -> Factored {
    Chain::new(driver.stack_as(factors, dtype)).factored(0).unwrap()
}

#[track_caller]
pub fn assert_all_near(got: &[f64], expected: &[f64], absolute: f64) {
    let all = got.iter().zip(expected).all(|(&got, &expected)| near(got, expected, absolute));
    assert!(all && got.len() == expected.len(), "{got:?}, expected {expected:?} ± {absolute:e}");
}

fn of_the_cat_map(driver: &Driver) {
    let product = factored(driver, &vec![Matrix::new([[2.0, 1.0], [1.0, 1.0]]); 100], DType::F32);
    assert_all_near(&product.log_singular_values(), &[96.242_365, -96.242_365], 1e-6);
    assert_all_near(&product.determinants()[0], &[1.0, 0.0], 1e-6);
}

/// The Lyapunov exponents by a loop of Gram and Schmidt's method.
fn exponents_by_a_loop(factors: &[Matrix]) -> Vec<f64> {
    let size = factors[0].size;
    let (mut basis, mut sums) = (Matrix::identity(size).entries, vec![0.0; size]);
    for factor in factors {
        basis = reference::multiply(&basis, &factor.entries, size);
        for (at, sum) in sums.iter_mut().enumerate() {
            let (earlier, rest) = basis.split_at_mut(at * size);
            let row = &mut rest[..size];
            for unit in earlier.chunks(size) {
                reference::add_multiple(row, -reference::dot(row, unit), unit);
            }
            let length = reference::dot(row, row).sqrt();
            row.iter_mut().for_each(|x| *x /= length);
            *sum += length.ln() / factors.len() as f64;
        }
    }
    sums.sort_by(|x, y| y.total_cmp(x));
    sums
}

/// The exponents of a chain in f32, which must be those of the loop to within a few over its length.
fn exponents(driver: &Driver, factors: &[Matrix]) -> Vec<f64> {
    let (product, length) = (factored(driver, factors, DType::F32), factors.len() as f64);
    let found: Vec<_> = product.log_singular_values().iter().map(|log| log / length).collect();
    assert_all_near(&found, &exponents_by_a_loop(factors), 2.0 * bound::FEW / length);
    found
}

fn of_henons_map(driver: &Driver, length: usize) {
    let orbit =
        std::iter::successors(Some((0.1, 0.1)), |&(x, y)| Some((1.0 - 1.4 * x * x + y, 0.3 * x)));
    let jacobian =
        |(x, _): (f64, f64)| Matrix::new([[-2.8 * x, 0.3], [1.0, 0.0]]).rounded(DType::F32);
    let found = exponents(driver, &orbit.skip(100).take(length).map(jacobian).collect::<Vec<_>>());
    assert_all_near(&found, &[0.4192, -1.6232], 1.0 / (length as f64).sqrt());
    assert_near(found[0] + found[1], 0.3f64.ln(), 1e-7, &"their sum");
}

/// Newman's exponents are ½(ln 2 + ψ((d − i + 1) / 2)).
fn of_gaussian_factors(driver: &Driver, length: usize) {
    let mut random = Random::new(192);
    let mut gaussian = |_, _| {
        (-2.0 * (1.0 - random.unit()).ln()).sqrt() * (std::f64::consts::TAU * random.unit()).cos()
    };
    let factors: Vec<_> =
        (0..length).map(|_| Matrix::from_fn(4, &mut gaussian).rounded(DType::F32)).collect();
    let expected = [0.55797, 0.36482, 0.05797, -0.63518];
    assert_all_near(&exponents(driver, &factors), &expected, bound::FEW / (length as f64).sqrt());
}

/// Each state is the likeliest for a third of the chain. The two others tie, so an entry of the basis becomes tiny and then
/// comes back, some runs later.
fn of_a_left_to_right_model(driver: &Driver, length: usize) {
    let mut random = Random::new(14);
    let transition = Matrix::new([[0.99, 0.01, 0.0], [0.0, 0.99, 0.01], [0.0, 0.0, 1.0]]);
    let factor = |step: usize| {
        let weights = [0, 1, 2]
            .map(|state| if state == 3 * step / length { 3.0 } else { 0.5 + random.unit() });
        Matrix::from_fn(3, |from, to| transition.at(from, to) * weights[to]).rounded(DType::F32)
    };
    exponents(driver, &(0..length).map(factor).collect::<Vec<_>>());
}

/// A periodic lattice of 4×4 sites with hopping 1, in 400 steps of 0.1.
fn of_free_fermions(driver: &Driver, dtype: DType) {
    let (cosh, sinh) = (0.1f64.cosh(), 0.1f64.sinh());
    let ring = |from: usize, to: usize| {
        [cosh * cosh, cosh * sinh, sinh * sinh, cosh * sinh][(4 + to - from) % 4]
    };
    let step = Matrix::from_fn(16, |from, to| ring(from / 4, to / 4) * ring(from % 4, to % 4));
    let product = factored(driver, &vec![step; 400], dtype);
    let (green, tolerance) =
        (product.inverse_one_plus().read(), if dtype == DType::F64 { 1e-6 } else { 1e-3 });
    assert_eq!((&green.shape[..], green.dtype), (&[16, 16][..], dtype));
    assert_all_near(&green.values[..2], &[0.5, -3.0 / 16.0], tolerance);
    assert_all_near(&product.determinants_of_one_plus()[0], &[1.0, 484.158_883], tolerance);
}

/// The largest singular value is the product's norm, the least is one over that of the inverses' product, and
/// the determinant gives the third.
fn of_graded_factors_have_their_exact_singular_values(driver: &Driver, dtype: DType) {
    let (mut random, mut factors, mut inverses) = (Random::new(193), Vec::new(), Vec::new());
    for shifts in [[-60, 0, 45], [30, -70, 0], [0, 0, 0], [50, 20, -40]] {
        let [dense, inverse] = inverse_pair(&mut random, 3, 30.0);
        factors
            .push(Matrix::from_fn(3, |row, column| dense.at(row, column) * two_to(shifts[column])));
        inverses.insert(
            0,
            Matrix::from_fn(3, |row, column| inverse.at(row, column) * two_to(-shifts[row])),
        );
    }
    let log_norm = |factors: &[Matrix]| {
        let entries = reference::product(factors, Side::Right).entries;
        reference::dot(&entries, &entries).ln() / 2.0
    };
    let (largest, least) = (log_norm(&factors), -log_norm(&inverses));
    let expected = [largest, -25.0 * 2f64.ln() - largest - least, least];
    assert_all_near(&factored(driver, &factors, dtype).log_singular_values(), &expected, 1e-9);
}

fn determinant(matrix: &Matrix) -> [f64; 2] {
    let diagonal = |first: usize, step: usize| -> f64 {
        (0..3).map(|row| matrix.at(row, (first + step * row) % 3)).product()
    };
    let value: f64 = (0..3).map(|first| diagonal(first, 1) - diagonal(first, 2)).sum();
    [value.signum(), value.abs().ln()]
}

/// Ragged, masked and reversed chains, on both sides. So short a product loses nothing in f64.
fn agree_with_short_products(driver: &Driver, source: Source) {
    for (at, side) in SIDES.into_iter().enumerate() {
        let spec =
            Spec { fill: Fill::Signed, ..Spec::new(source, Ask::Product, side).ragged(&[5]) };
        let symbols = source == Source::Markov && at == 0;
        let case =
            spoil_padding(Spec { reversed: at == 0, masked: at == 1, symbols, ..spec }.draw());
        let got = driver.build(&case).factored(1).unwrap();
        let (logs, inverses) = (got.log_singular_values(), got.inverse_one_plus().matrices());
        for (chain, plain) in
            Matrix::split(3, &Expected::new(&case).values.expected.values).iter().enumerate()
        {
            let one_plus =
                Matrix::from_fn(3, |row, column| plain.at(row, column) + f64::from(row == column));
            assert_all_near(&got.determinants()[chain], &determinant(plain), 1e-6);
            assert_all_near(&got.determinants_of_one_plus()[chain], &determinant(&one_plus), 1e-6);
            let squares: f64 = logs[3 * chain..][..3].iter().map(|log| (2.0 * log).exp()).sum();
            assert_near(squares / reference::dot(&plain.entries, &plain.entries), 1.0, 1e-6, &case);
            let identity = reference::product(&[one_plus, inverses[chain].clone()], Side::Right);
            assert_norm(&identity, &Matrix::identity(3), 1e-5, &case);
        }
    }
}

fn give_minus_infinity_for_a_line_of_zeros(driver: &Driver) {
    for side in SIDES {
        let mut factors = Random::new(194).orthogonal(4, 30, DType::F32);
        let holed =
            Matrix::from_fn(4, |row, column| factors[11].at(row, column) * f64::from(row != 1));
        factors[11] = holed.on(side);
        let product = factored(driver, &factors, DType::F32);
        assert_all_near(&product.log_singular_values(), &[0.0, 0.0, 0.0, NEVER], 1e-5);
        assert_eq!(product.determinants(), [[0.0, NEVER]]);
    }
    let nothing = factored(driver, &[Matrix::identity(2), Matrix::filled(2, 0.0)], DType::F32);
    assert_eq!(nothing.log_singular_values(), [NEVER; 2]);
    assert_eq!(nothing.inverse_one_plus().values(), Matrix::identity(2).entries);
    let spoilt =
        factored(driver, &[Matrix::identity(2), Matrix::diagonal(&[1.0, f64::NAN])], DType::F32);
    assert!(
        spoilt.log_singular_values().iter().chain(&spoilt.determinants()[0]).all(|x| x.is_nan())
    );
}

/// Triangular factors, whose determinant is known, with entries at both ends of the range.
fn of_extreme_factors_have_no_nan(driver: &Driver, dtype: DType) {
    let mut random = Random::new(195);
    let mut factor = |_| {
        let shifts = random.shifts(1020, 9);
        Matrix::from_fn(3, |row, column| {
            f64::from(row <= column) * two_to(shifts[3 * row + column])
        })
    };
    let product = factored(driver, &(0..40).map(&mut factor).collect::<Vec<_>>(), dtype);
    let lists = [product.log_singular_values(), product.determinants_of_one_plus().concat()];
    assert!(!lists.concat().iter().chain(&product.inverse_one_plus().values()).any(|x| x.is_nan()));

    let grades =
        [[1020, 0, -1020], [-1020, 3, 1000]].map(|shifts| Matrix::diagonal(&shifts.map(two_to)));
    let turn = orthogonal(&mut random, 3);
    let product =
        factored(driver, &[turn.clone(), grades[0].clone(), turn, grades[1].clone()], dtype);
    assert_near(product.determinants()[0][1], -17.0 * 2f64.ln(), 1e-9, &"the determinant");
}

fn join_in_order(driver: &Driver, side: Side) {
    let factors = Random::new(196).positive(3, 60, DType::F32);
    let of = |factors: &[Matrix], side| driver.chain(factors, side).factored(0).unwrap();
    let (whole, head) = (of(&factors, side), of(&factors[..23], side));
    let joined = head.then(&of(&factors[23..], side)).unwrap();
    assert_all_near(&joined.log_singular_values(), &whole.log_singular_values(), 1e-5);
    assert_all_near(&joined.inverse_one_plus().values(), &whole.inverse_one_plus().values(), 1e-5);
    let other = SIDES[usize::from(side == Side::Right)];
    assert_refused(head.then(&of(&factors, other)), is!(SideMismatch), &["`later`"]);
    assert_refused(head.then(&of(&abc(), side)), is!(SizeMismatch), &["`later`", "2×2"]);
}

/// The second half undoes the first's growth. The whole is [[1, 4/3], [0, 1]], to within 4^-600.
fn repair_a_join_that_cancels(driver: &Driver) {
    let halves =
        [[0.5, 2.0], [2.0, 0.5]].map(|[a, b]| vec![Matrix::new([[a, 1.0], [0.0, b]]); 600]);
    let largest = (2.0f64 / 3.0).asinh();
    let whole = factored(driver, &halves.concat(), DType::F32);
    assert_all_near(&whole.log_singular_values(), &[largest, -largest], 1e-6);
    let [first, second] = halves.map(|half| factored(driver, &half, DType::F32));
    let joined = first.then(&second).unwrap();
    assert_all_near(&joined.log_singular_values(), &[largest, -largest], 1e-6);

    let [cat, inverse] = [[[2.0, 1.0], [1.0, 1.0]], [[1.0, -1.0], [-1.0, 2.0]]]
        .map(|entries| factored(driver, &vec![Matrix::new(entries); 100], DType::F32));
    assert_all_near(&cat.then(&inverse).unwrap().log_singular_values(), &[0.0, 0.0], 1e-9);
}

/// No entry is negative, so the plain product has every digit, and its determinant is 1.
fn keep_zeros_and_tiny_entries_that_a_result_hangs_on(driver: &Driver, side: Side) {
    for (corner, first) in [0.0, two_to(-100)].into_iter().flat_map(|x| [(x, 2.0), (x, 0.5)]) {
        let half = |a: f64| vec![Matrix::new([[a, 1.0], [corner, 1.0 / a]]); 30];
        let factors = [half(first), half(1.0 / first)].concat();
        let [a, b, c, d] = reference::product(&factors, side).entries[..] else { unreachable!() };
        let product = driver.chain(&factors, side).factored(0).unwrap();
        let determinant = 2.0 + a + d;
        assert_all_near(&product.determinants_of_one_plus()[0], &[1.0, determinant.ln()], 1e-9);
        let green = [1.0 + d, -b, -c, 1.0 + a].map(|x| x / determinant);
        let green = Matrix { size: 2, entries: green.to_vec() };
        assert_norm(&product.inverse_one_plus().matrices()[0], &green, 1e-6, &factors[0]);
        let largest = (((a + d).hypot(b - c) + (a - d).hypot(b + c)) / 2.0).ln();
        assert_all_near(&product.log_singular_values(), &[largest, -largest], 1e-9);
    }
}

/// The second half undoes the first's diagonal, and leaves huge entries off it. One state may die on the way.
fn of_triangular_chains_in_any_order_of_states(driver: &Driver, dtype: DType) {
    let (mut random, rank) = (Random::new(198), [2, 0, 4, 1, 3]);
    for dies in [false, true] {
        let mut factor = |step: usize| {
            Matrix::from_fn(5, |row, column| match rank[row] - rank[column] {
                0 if dies && (step, row) == (7, 3) => 0.0,
                0 => two_to((2 - rank[row]) * if step < 40 { 1 } else { -1 }),
                ..0 => round(random.unit(), DType::F32),
                _ => 0.0,
            })
        };
        let product = factored(driver, &(0..80).map(&mut factor).collect::<Vec<_>>(), dtype);
        let expected = if dies { 16f64 } else { 32.0 }.ln();
        assert_all_near(&product.determinants_of_one_plus()[0], &[1.0, expected], 1e-9);
        let diagonal: Vec<_> = product.inverse_one_plus().values().into_iter().step_by(6).collect();
        assert_all_near(&diagonal, &[0.5, 0.5, 0.5, if dies { 1.0 } else { 0.5 }, 0.5], 1e-6);
    }
}

/// A^n·B^n, against arithmetic of 900 bits. The plain product's singular values are wrong in a way that shaking it does
/// not show: in the first chain a rounding takes a true value's place, and in the second the decomposition errs.
fn of_triangular_powers_have_their_exact_singular_values(driver: &Driver) {
    let first = [
        Matrix::new([
            [0.25, -2.0, -1.0, -2.0],
            [0.0, 0.25, -1.0, 2.0],
            [0.0, 0.0, 4.0, 1.0],
            [0.0, 0.0, 0.0, 0.5],
        ]),
        Matrix::new([
            [0.5, 0.0, -1.0, 1.0],
            [0.0, 0.5, -1.0, -1.0],
            [0.0, 0.0, 4.0, -1.0],
            [0.0, 0.0, 0.0, 0.5],
        ]),
    ];
    let second = [
        Matrix::new([
            [0.25, 1.0, -1.0, 2.0, 2.0],
            [0.0, 4.0, 1.0, 1.0, 1.0],
            [0.0, 0.0, 0.5, -2.0, -1.0],
            [0.0, 0.0, 0.0, 0.25, -2.0],
            [0.0, 0.0, 0.0, 0.0, 4.0],
        ]),
        Matrix::new([
            [4.0, 2.0, -2.0, 1.0, -2.0],
            [0.0, 4.0, 2.0, -2.0, 0.0],
            [0.0, 0.0, 0.5, 2.0, -1.0],
            [0.0, 0.0, 0.0, 0.25, -2.0],
            [0.0, 0.0, 0.0, 0.0, 4.0],
        ]),
    ];
    for (pair, power, expected) in [
        (first, 12, &[33.351_826_116, -12.301_757_232, -22.687_400_613, -31.633_732_939][..]),
        (
            second,
            8,
            &[22.707_755_054, 21.989_578_620, 0.197_003_514, -9.040_941_429, -24.763_040_872],
        ),
    ] {
        let factors = pair.map(|factor| vec![factor; power]).concat();
        assert_all_near(
            &factored(driver, &factors, DType::F32).log_singular_values(),
            expected,
            1e-6,
        );
    }
}

/// One column falls 2^1200 behind the other, and comes back.
fn undo_a_grading_beyond_the_range(driver: &Driver, dtype: DType) {
    let [up, down] = [600, -600].map(|shift| Matrix::diagonal(&[two_to(shift), two_to(-shift)]));
    let dense = Matrix::new([[2.0, 1.0], [1.0, 1.0]]);
    let whole = factored(driver, &[dense.clone(), up.clone(), down.clone()], dtype);
    let around = factored(driver, &[down.clone(), up.clone(), dense, down, up], dtype);
    for product in [whole, around] {
        let largest = 1.5f64.acosh();
        assert_all_near(&product.log_singular_values(), &[largest, -largest], 1e-9);
        assert_all_near(&product.inverse_one_plus().values(), &[0.4, -0.2, -0.2, 0.6], 1e-9);
    }
}

fn of_long_triangular_chains_keep_their_determinant(driver: &Driver, length: usize) {
    let mut random = Random::new(197);
    let mut entry =
        |row, column| f64::from(row >= column) * round(4.0 * random.unit() - 2.0, DType::F32);
    let factors: Vec<_> = (0..length).map(|_| Matrix::from_fn(3, &mut entry)).collect();
    let diagonals = factors.iter().flat_map(|factor| factor.entries.iter().step_by(4));
    let expected: f64 = diagonals.map(|x| x.abs().ln()).sum();
    assert_near(
        factored(driver, &factors, DType::F32).determinants()[0][1],
        expected,
        1e-5,
        &length,
    );
}
