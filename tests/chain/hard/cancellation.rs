//! Chains whose partial products cancel, with their right answers.

use num_complex::Complex64;

use super::check_all;
use super::draw::LOG_PRODUCT;
use super::filters::*;
use super::written::*;
use crate::prelude::*;

tests![
    an_impulse_through_a_fourfold_pole,
    a_low_pass_filter_settles([(1, Need::Nothing), (64, Need::FastDispatch), (4096, Need::Power)]),
    a_low_pass_filter_has_the_gradient_of_its_gain,
    a_narrow_filter_of_second_order,
    a_filter_of_sixth_order([DType::F64]),
    the_thousandth_power_of_a_filter([DType::F64], [1, 3]),
    inverse_pairs_after_an_identity([(2, Need::Nothing), (16, Need::FastDispatch)]),
    the_same_pairs_over_and_over(
        [(2, Need::FastDispatch), (8, Need::Time), (20, Need::Time), (40, Need::Time)],
        [DType::F32, DType::F64]
    ),
    powers_of_a_nearly_defective_matrix([3, 4, 5, 8, 9, 12].map(|size| (size, Need::Time))),
    a_fixed_vector_of_a_growing_matrix,
    a_filter_below_a_dominant_row,
    a_short_stretch_far_from_any_join([(2, Need::FastDispatch), (16, Need::FastDispatch)]),
    a_stretch_whose_product_cancels_to_zeros([(40, Need::FastDispatch)]),
    a_blur_that_is_undone([(2, Need::FastDispatch), (8, Need::Time), (16, Need::Time)]),
    growth_between_two_means([(3, Need::FastDispatch), (8, Need::Time), (16, Need::Time)]),
    two_inverse_pairs_at_any_offset([(2, Need::FastDispatch)]),
];

/// A filter's states from rest, as its first input stays at 1.
fn step_response(filter: &Matrix, length: usize, dtype: DType) -> Case {
    let mut case = chain(Ask::Affine, Side::Left, &vec![filter.clone(); length], &[], dtype);
    case.float_mut(START).values.fill(0.0);
    case.float_mut(BIAS).values = Matrix::identity(filter.size).row(0).repeat(length);
    case
}

/// Copies of a case of one chain. They share its factors, unless those are all that it has.
fn copies(mut case: Case, count: usize) -> Case {
    let shared = usize::from(case.ask.has_start());
    for array in case.floats.iter_mut().skip(shared).flatten() {
        (array.shape[1], array.values) = (count, array.values.repeat(count));
    }
    Case { batch: vec![1, count], ..case }
}

/// Asserts that each of so many copies of a chain meets the yardstick of one, and that one of its
/// values is within `relative` of `expected`.
#[track_caller]
fn check_copies(driver: &Driver, one: &Case, count: usize, at: usize, expected: [f64; 2]) {
    let case = copies(one.clone(), count);
    let Some(got) = driver.unless_refused(&case, driver.try_run(&case)) else { return };
    let (bounds, [expected, relative]) = (&Yardstick::of(one).parts[0], expected);
    assert_eq!(got.values.shape, case.result_shape());
    for (chain, values) in got.values.values.chunks(bounds.errors.len()).enumerate() {
        let own = Array::new(&one.result_shape(), values.into(), got.values.dtype);
        bounds.assert_holds(&own, "the result", &(chain, &case));
        assert_near(values[at], expected, relative * expected, &(chain, &case));
    }
}

/// The response to an impulse is C(t + 3, 3)·(15/16)^t, which peaks at 948.
fn an_impulse_through_a_fourfold_pole(driver: &Driver) {
    let pole = 15.0 / 16.0;
    let mut case = step_response(&companion(&[Complex64::from(pole); 4]), 1024, DType::F32);
    case.float_mut(BIAS).values[1..].fill(0.0);
    check_and(driver, &case, |got| {
        for (step, state) in got.values.values.chunks(4).enumerate() {
            let ways = ((step + 1) * (step + 2) * (step + 3) / 6) as f64;
            assert_near(state[0], ways * pole.powi(step as i32), 10.0, &step);
        }
    });
}

/// Rounding the coefficients to f32 moves the gain by a percent or two.
fn a_low_pass_filter_settles(driver: &Driver, chains: usize) {
    let case = step_response(&butter(4, 0.02), 1000, DType::F32);
    check_copies(driver, &case, chains, 999 * 4, [69_000.0, 0.03]);
}

/// Each of the four states sums an impulse to the filter's gain.
fn a_low_pass_filter_has_the_gradient_of_its_gain(driver: &Driver) {
    let case = step_response(&butter(4, 0.02), 4000, DType::F32).tracking(|at| at == BIAS);
    check_and(driver, &case, |got| {
        assert_near(got.gradient(BIAS)[0], 276_000.0, 0.03 * 276_000.0, &case);
    });
}

/// A plain loop gives 25,421. In f32 it may come to rest anywhere within 0.3% of that.
fn a_narrow_filter_of_second_order(driver: &Driver) {
    check_ending(driver, &step_response(&butter(2, 0.002), 4000, DType::F32), &[25_421.0; 2], 3e-3);
}

fn a_filter_of_sixth_order(driver: &Driver, dtype: DType) {
    check_ending(driver, &step_response(&butter(6, 0.02), 4000, dtype), &[1.831e7; 6], 5e-4);
}

/// The last bits of the coefficients move this entry in its third digit.
fn the_thousandth_power_of_a_filter(driver: &Driver, dtype: DType, chains: usize) {
    for (ask, at) in [(Ask::Product, 0), (Ask::Prefixes, 999 * 64)] {
        let case = chain(ask, Side::Left, &vec![butter(8, 0.02); 1000], &[], dtype);
        check_copies(driver, &case, chains, at, [24.66, 0.01]);
    }
}

/// The identity parts each factor from its inverse at the edge of every run of even length.
fn inverse_pairs_after_an_identity(driver: &Driver, size: usize) {
    let (random, identity) = (&mut Random::new(150), Matrix::identity(size));
    let pairs = (0..500).flat_map(|_| inverse_pair(random, size, 1000.0));
    let case =
        stack(Ask::Product, &[identity.clone()].into_iter().chain(pairs).collect::<Vec<_>>());
    let Some(got) = driver.unless_refused(&case, driver.try_run(&case)) else { return };
    for (at, &expected) in identity.entries.iter().enumerate() {
        assert_near(got.values.values[at], expected, 1e-3, &(at, &case));
    }
}

/// Every run's product is near the identity, so no join cancels. The second period nests its
/// pairs, and they still count when a long, harmless tail follows.
fn the_same_pairs_over_and_over(driver: &Driver, size: usize, dtype: DType) {
    let (random, condition) =
        (&mut Random::new(151), if dtype == DType::F64 { 1e6 } else { 300.0 });
    let [a, inverse] = inverse_pair(random, size, condition);
    let turn = orthogonal(random, size);
    let nested = vec![turn.clone(), a.clone(), inverse.clone(), turn.transposed()];
    let mut cases = Vec::new();
    for (period, offset, tail) in
        [(vec![a, inverse], 1, 0), (nested.clone(), 2, 0), (nested, 2, 6000)]
    {
        let mut factors = vec![Matrix::identity(size); offset];
        factors.extend(period.iter().cycle().take(1200).cloned());
        let turns = [(); 5].map(|()| orthogonal(random, size));
        factors.extend(random.indices(5, tail).iter().map(|&at| turns[at as usize].clone()));
        let case = |ask| (period.len(), chain(ask, Side::Right, &factors, &[], dtype));
        cases.extend([Ask::Product, Ask::States].map(case));
    }
    check_all(driver, cases);
}

/// Short products lose nothing, and each doubling of their length loses two more bits. Every run rounds alike, so
/// its errors add up. A harmless tail must not outvote them.
fn powers_of_a_nearly_defective_matrix(driver: &Driver, size: usize) {
    let random = &mut Random::new(152);
    let mut cases = Vec::new();
    for (coupling, length) in
        [0.1, 0.15, 0.3, 1.0].into_iter().flat_map(|x| [300, 600, 2000].map(|n| (x, n)))
    {
        let jordan = Matrix::from_fn(size, |row, column| match column.wrapping_sub(row) {
            0 => 1.0 - 4.0 / length as f64,
            1 if column % 3 > 0 => coupling,
            _ => 0.0,
        });
        let basis = orthogonal(random, size);
        let factor = reference::product(&[basis.clone(), jordan, basis.transposed()], Side::Right);
        for tail in [0, 4 * length] {
            let mut factors = vec![factor.clone(); length];
            factors.extend(random.orthogonal(size, tail, DType::F64));
            let case = |ask| (coupling, stack(ask, &factors).tracking(|_| false));
            cases.extend([Ask::Product, Ask::Apply, Ask::States].map(case));
        }
    }
    check_all(driver, cases);
}

/// No step of the loop rounds, while the product's entries pass 2^62.
fn a_fixed_vector_of_a_growing_matrix(driver: &Driver) {
    let factors = vec![Matrix::new([[2.0, -1.0], [-1.0, 2.0]]); 40];
    for (ask, count) in [(Ask::Apply, 2), (Ask::States, 80)] {
        let tolerance = bound::linear(40, 2, DType::F32);
        check_ending(driver, &stack(ask, &factors), &vec![1.0; count], tolerance);
    }
}

/// The first row reaches 4^256, and the others must still be as good as the loop's.
fn a_filter_below_a_dominant_row(driver: &Driver) {
    let factors = vec![below_a_row(4.0, &butter(4, 0.02)); 256];
    check_and(driver, &stack(Ask::Product, &factors), |got| {
        let (first, others) = got.values.values.split_at(5);
        assert!(first[0] == f64::INFINITY && others.iter().all(|x| x.is_finite()), "{others:?}");
    });
}

/// The state rests at A, but for a few steps in which A⁻¹ takes it to the identity and it meets some
/// inverse pairs. Those steps multiply to the identity, so no join cancels. In the second chain a
/// far larger row lies above them. In the third the state stays at the identity, and only the join with the
/// first factor multiplies the pairs' error.
fn a_short_stretch_far_from_any_join(driver: &Driver, size: usize) {
    let (random, length) = (&mut Random::new(152), if size == 2 { 12_000 } else { 300 });
    let [a, inverse] = inverse_pair(random, size, 1000.0);
    let pairs = (0..4).flat_map(|_| inverse_pair(random, size, 1000.0));
    let stretch: Vec<_> = [inverse].into_iter().chain(pairs).chain([a.clone()]).collect();
    let mut factors = vec![Matrix::identity(size); length];
    factors[0] = a;
    factors[length * 3 / 5..][..stretch.len()].clone_from_slice(&stretch);

    let mut hidden: Vec<_> =
        factors.iter().map(|x| block_diagonal(&[Matrix::identity(1), x.clone()])).collect();
    hidden[length * 3 / 5 - 1].entries[..=size].fill(1e12);
    let mut open = factors.clone();
    open[length * 3 / 5 + stretch.len() - 1] = Matrix::identity(size);
    let cases = [
        (Ask::Product, &factors),
        (Ask::Prefixes, &factors),
        (Ask::Product, &hidden),
        (Ask::Product, &open),
    ];
    check_all(driver, cases.map(|(ask, factors)| ((), stack(ask, factors))));
}

/// Every row is (½, ½) throughout, and no step of the loop rounds. A product of the growing factors
/// loses that direction, which is the only one that the mean after them keeps.
fn a_stretch_whose_product_cancels_to_zeros(driver: &Driver, count: usize) {
    let table = [Matrix::identity(2), Matrix::filled(2, 0.5), Matrix::new([[2., -1.], [-1., 2.]])];
    let mut indices = vec![0; 20_000];
    indices[0] = 1;
    for first in [7000, 12_000] {
        indices[first..first + count].fill(2);
        indices[first + count] = 1;
    }
    for ask in [Ask::Product, Ask::Prefixes] {
        check_ending(
            driver,
            &chain(ask, Side::Right, &table, &indices, DType::F32),
            &[0.5; 4],
            0.0,
        );
    }
}

/// The mean, plus a multiple of what the mean leaves out.
fn mean_and_rest(size: usize, rest: f64) -> Matrix {
    Matrix::from_fn(size, |i, j| (1.0 - rest) / size as f64 + rest * f64::from(u8::from(i == j)))
}

/// The state is centred, so the loop only shrinks it and grows it again. A product from the identity keeps the
/// mean, whose rounding errors grow with the rest, while no row's norm changes and no join cancels.
fn a_blur_that_is_undone(driver: &Driver, size: usize) {
    let case = |gap: usize| {
        let mut factors = vec![Matrix::identity(size); 2000];
        factors[3] = Matrix::from_fn(size, |i, j| f64::from(u8::from(i == j)) - 1.0 / size as f64);
        for first in (1008..1992).step_by(gap) {
            factors[first..first + 4].fill(mean_and_rest(size, 0.03));
            factors[first + 4..first + 8].fill(mean_and_rest(size, 1.0 / 0.03));
        }
        (gap, stack(Ask::Product, &factors))
    };
    check_all(driver, [1000, 64].map(case));
}

/// The growth is even, and the joins that it spans share its loss.
fn growth_between_two_means(driver: &Driver, size: usize) {
    let case = |first: usize| {
        let mut factors = Random::new(153).positive(size, 400, DType::F32);
        factors[first..first + 16].fill(mean_and_rest(size, 0.0));
        factors[first + 1..first + 15].fill(mean_and_rest(size, 5.69));
        (first, chain(LOG_PRODUCT, Side::Right, &factors, &[], DType::F32))
    };
    check_all(driver, (168..176).map(case));
}

/// Only some directions of a rounding error grow, so a probe must not miss those at any position.
fn two_inverse_pairs_at_any_offset(driver: &Driver, size: usize) {
    let pair = inverse_pair(&mut Random::new(154), size, 4000.0);
    let case = |first: usize| {
        let mut factors = vec![Matrix::identity(size); 600];
        factors.splice(first..first + 4, pair.iter().cycle().take(4).cloned());
        (first, stack(Ask::Product, &factors))
    };
    check_all(driver, (303..500).step_by(16).map(case));
}
