//! Chains that are aimed at the cuts between runs, which only this module knows.

use burn::tensor::TensorData;
use burn_chain_ops::{ChainSpec, Factors, Options, Semiring, Yield};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::forward;
use crate::cpu::Strided;
use crate::types::host::Float;

/// Four runs of 2×2 factors.
const LENGTH: usize = 20_000;

type Matrix<T> = [T; 4];

fn run<T: Float>(factors: &[Matrix<T>], semiring: Semiring, result: Yield) -> Vec<Matrix<f64>> {
    let data = TensorData::new(factors.concat(), [factors.len(), 2, 2]);
    let (shape, strides) = (data.shape.to_vec(), vec![4, 2, 1]);
    let stack = Strided { bytes: data.as_bytes(), dtype: data.dtype, shape, strides, offset: 0 };
    let options = Options { semiring, result, ..Options::new(&[], factors.len(), 2) };
    let values = forward::run::<T>(&ChainSpec::of(Factors::Stack(stack), options)).values;
    values.iter::<f64>().collect::<Vec<_>>().as_chunks().0.to_vec()
}

/// The matrices that result from a real chain whose `indices` pick its factors from a `table`.
fn run_indexed(table: &[Matrix<f32>], indices: &[i32], result: Yield) -> Vec<Matrix<f64>> {
    let options = Options { result, ..Options::new(&[], indices.len(), 2) };
    let (table, indices) =
        (TensorData::new(table.concat(), [table.len(), 2, 2]), TensorData::from(indices));
    let factors =
        Factors::Table { table: Strided::dense(&table), indices: Strided::dense(&indices) };
    let values = forward::run::<f32>(&ChainSpec::of(factors, options)).values;
    values.iter::<f64>().collect::<Vec<_>>().as_chunks().0.to_vec()
}

fn times<T: Float>(a: Matrix<T>, b: Matrix<T>) -> Matrix<T> {
    [(0, 0), (0, 1), (2, 0), (2, 1)].map(|(row, at)| a[row] * b[at] + a[row + 1] * b[at + 2])
}

/// The prefixes, by a plain loop in `T`.
fn plain_loop<T: Float>(factors: &[Matrix<f32>]) -> Vec<Matrix<f64>> {
    let mut state = [1.0, 0.0, 0.0, 1.0].map(T::from_elem);
    let step = |factor: &Matrix<f32>| {
        state = times(state, factor.map(T::from_elem));
        state.map(|x| x.elem())
    };
    factors.iter().map(step).collect()
}

/// The worst error of any row, in proportion to the row's largest entry.
fn error(got: &[Matrix<f64>], exact: &[Matrix<f64>]) -> f64 {
    let rows = got.as_flattened().chunks(2).zip(exact.as_flattened().chunks(2));
    let error = |(x, y): (&[f64], &[f64])| {
        (x[0] - y[0]).abs().max((x[1] - y[1]).abs()) / y[0].abs().max(y[1].abs())
    };
    rows.map(error).max_by(f64::total_cmp).expect("there are rows")
}

fn assert_as_good_as_the_loop(factors: &[Matrix<f32>], case: &str) {
    assert_as_good(factors, |result| run(factors, Semiring::Real, result), case);
}

fn assert_as_good(factors: &[Matrix<f32>], run: impl Fn(Yield) -> Vec<Matrix<f64>>, case: &str) {
    let exact = plain_loop::<f64>(factors);
    let looped = error(&plain_loop::<f32>(factors), &exact);
    let prefixes = error(&run(Yield::Every), &exact);
    let product = error(&run(Yield::Last), &exact[exact.len() - 1..]);
    let allowed = 20.0 * looped + factors.len() as f64 * f64::from(f32::EPSILON);
    assert!(prefixes <= allowed && product <= allowed, "{case}: {prefixes}, {product}, {allowed}");
}

fn rotation(angle: f64) -> Matrix<f64> {
    [angle.cos(), angle.sin(), -angle.sin(), angle.cos()]
}

/// A matrix of determinant 1, and its inverse.
fn inverse_pair(condition: f64, random: &mut StdRng) -> [Matrix<f32>; 2] {
    let stretch = [condition.sqrt(), 0.0, 0.0, condition.sqrt().recip()];
    let [first, last] = [(); 2].map(|()| rotation(random.random_range(0.2..1.4)));
    let [a, b, c, d] = times(times(first, stretch), last);
    [[a, b, c, d], [d, -b, -c, a]].map(|matrix| matrix.map(|x| x as f32))
}

/// Each run's product is then near the identity, so nothing cancels at its end.
#[test]
fn one_inverse_pair_that_repeats_across_the_cuts() {
    let mut random = StdRng::seed_from_u64(1);
    for condition in [30.0, 1000.0] {
        let pair = inverse_pair(condition, &mut random);
        let factors = [[1.0, 0.0, 0.0, 1.0]].into_iter().chain(pair.into_iter().cycle());
        let factors: Vec<_> = factors.take(LENGTH).collect();
        assert_as_good_as_the_loop(&factors, &format!("condition {condition}"));
    }
}

/// An undamped filter of second order. A run is a whole number of its periods, or is not.
#[test]
fn a_filter_whose_period_divides_a_run() {
    for period in [100.0, 250.0, 77.7] {
        let twice_cosine = 2.0 * (std::f64::consts::TAU / period).cos();
        let mut factors = vec![[twice_cosine as f32, 1.0, -1.0, 0.0]; LENGTH];
        factors[..20].fill([1.0, 0.0, 0.0, 1.0]);
        assert_as_good_as_the_loop(&factors, &format!("period {period}"));
    }
}

/// A table of three has words of seven at this length, so the pairs meet the words' ends at both phases.
#[test]
fn words_are_as_good_as_the_loop() {
    let mut random = StdRng::seed_from_u64(3);
    let (length, identity) = (2 * LENGTH + 3, [1.0, 0.0, 0.0, 1.0]);
    let drawn: Vec<i32> = (0..length).map(|_| random.random_range(0..3)).collect();
    let paired: Vec<_> = (0..length as i32).map(|at| if at == 0 { 2 } else { at % 2 }).collect();
    let narrow = |matrix: Matrix<f64>| matrix.map(|x| x as f32);
    let [first, second] = inverse_pair(1000.0, &mut random);
    let filter =
        |period: f64| narrow([2.0 * (std::f64::consts::TAU / period).cos(), 1.0, -1.0, 0.0]);
    let [up, down] = [30, -30].map(|power| [2f32.powi(power), 0.0, 0.0, 2f32.powi(-power)]);
    let rising: Vec<_> = (0..length as i32).map(|at| at / 4 % 2).collect();
    let swinging: Vec<_> =
        (0..length as i32).map(|at| if at % 8 < 6 { at % 2 } else { 2 }).collect();
    let cases = [
        ("rotations", [0.3, 1.1, -2.0].map(|angle| narrow(rotation(angle))), &drawn),
        ("inverse pairs", [first, second, identity], &paired),
        ("a filter", [100.0, 100.01, 99.99].map(filter), &drawn),
        ("words out of range", [up, down, identity], &swinging),
        ("runs of a scale", [[2.0, 0.0, 0.0, 0.5], [0.5, 0.0, 0.0, 2.0], identity], &rising),
    ];
    for (case, table, indices) in cases {
        let factors: Vec<_> = indices.iter().map(|&index| table[index as usize]).collect();
        assert_as_good(&factors, |result| run_indexed(&table, indices, result), case);
    }

    // Words round differently, which shows that they were used. An index out of range spoils its word.
    let (_, table, _) = cases[0];
    let factors: Vec<_> = drawn.iter().map(|&index| table[index as usize]).collect();
    assert_ne!(
        run_indexed(&table, &drawn, Yield::Last),
        run(&factors, Semiring::Real, Yield::Last)
    );
    let stray = [&drawn[..length - 100], &[3], &drawn[..99]].concat();
    assert!(run_indexed(&table, &stray, Yield::Last)[0].iter().all(|x| x.is_nan()));
}

#[test]
fn repaired_bits_do_not_depend_on_the_cores() {
    let mut random = StdRng::seed_from_u64(2);
    let pairs = (0..LENGTH / 2).flat_map(|_| inverse_pair(100.0, &mut random));
    let factors: Vec<_> = pairs.skip(1).collect();
    let [one, three] = [1, 3].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| run(&factors, Semiring::Real, Yield::Last))
    });
    assert_eq!(one, three);
}

/// The first state gains 1e20 at the end of one run, and loses it at the start of the next. The
/// second gains 1e20 for good. A loop keeps all the small scores of the first that come after.
#[test]
fn a_huge_score_that_the_next_run_takes_back() {
    let diagonal = |first, second| [first, f64::NEG_INFINITY, f64::NEG_INFINITY, second];
    let mut factors = vec![diagonal(0.25, 0.0); LENGTH];
    factors[..LENGTH / 4].fill(diagonal(0.0, 0.0));
    factors[LENGTH / 4 - 1] = diagonal(1e20, 1e20);
    factors[LENGTH / 4] = diagonal(-1e20, 0.0);
    let expected = diagonal(0.25 * (LENGTH * 3 / 4 - 1) as f64, 1e20);
    for semiring in [Semiring::Log, Semiring::MaxPlus] {
        assert_eq!(run(&factors, semiring, Yield::Last), [expected], "{semiring:?}");
    }
}
