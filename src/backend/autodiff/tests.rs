//! What the public tests do not reach: scaled factors as an input, and one `Autodiff` inside another.

use burn::backend::{Autodiff, Flex};
use burn::tensor::{DType, Int, Tensor, TensorData};
use burn_chain_ops::{ChainSpec, Factors, Options, Yield, exponent};

use crate::ChainExt;
use crate::fallback::Ordinary;
use crate::op::{ChainBackend, ChainOp};
use crate::types::tensor::float;

type Ad = Autodiff<Flex>;

/// Three 2×2 factors, of which the second has a zero row. Their products are exact in f32.
const MANTISSAS: [f64; 12] = [0.5, -0.25, 0.75, 0.5, 0.0, 0.0, -0.5, 0.75, 0.25, 0.5, 0.5, -0.75];
const EXPONENTS: [Option<i64>; 6] = [Some(300), Some(302), None, Some(-299), Some(1), Some(-2)];

/// The state after each position in f64, by a plain loop from the row `start` or the identity.
fn plain_loop(mantissas: &[f64], start: &[f64], length: usize, options: &Options) -> Vec<Vec<f64>> {
    let (mut state, mut states) = (start.to_vec(), vec![Vec::new(); 3]);
    for position in if options.reversed { [2, 1, 0] } else { [0, 1, 2] } {
        let entry = |i: usize, j: usize| {
            let (i, j) = if options.transposed { (j, i) } else { (i, j) };
            let shift = EXPONENTS[2 * position + i].unwrap_or(0) as i32;
            libm::scalbn(mantissas[4 * position + 2 * i + j], shift)
        };
        let times = |row: &[f64]| [0, 1].map(|j| row[0] * entry(0, j) + row[1] * entry(1, j));
        if position < length {
            state = state.chunks(2).flat_map(times).collect();
        }
        states[position] = state.clone();
    }
    if options.result == Yield::Every { states } else { vec![state] }
}

/// Compares one call's results and its gradient with those of the plain loop.
fn check_scaled_factors(options: &Options, vector: bool, length: usize) {
    let device = Default::default();
    let mantissas = Tensor::<Ad, 3>::from(TensorData::new(MANTISSAS.to_vec(), [3, 2, 2]));
    let mantissas = mantissas.require_grad();
    let stored = TensorData::new(EXPONENTS.map(exponent::split).concat(), [3, 2, 2]);
    let exponents = Tensor::<Ad, 3, Int>::from_data(stored, (&device, DType::I32)).into_primitive();
    let start: &[f64] = if vector { &[1.0, 2.0] } else { &[1.0, 0.0, 0.0, 1.0] };
    let tracked = mantissas.clone().into_primitive().tensor();
    let spec = ChainSpec {
        lengths: Some(Tensor::<Ad, 1, Int>::from([length as i32]).into_primitive()),
        start: vector.then(|| Tensor::<Ad, 1>::from(start).into_primitive().tensor()),
        ..ChainSpec::of(Factors::Scaled { mantissas: tracked, exponents }, options.clone())
    };
    assert!(ChainOp::run_with::<Ad>(spec.clone(), |op, inputs| op.ordinary(inputs)).is_err());
    let results = Ad::chain_run(spec).unwrap();
    let stored =
        results.exponents.map(|pairs| Tensor::<Ad, 1, Int>::from_primitive(pairs).into_data());
    let stored: Vec<i32> = stored.map_or(vec![0; 12], |pairs| pairs.iter().collect());
    let shift = |at: usize| exponent::join(stored.as_chunks().0[at / 2]).unwrap_or(0) as i32;
    let expected = |mantissas: &[f64]| {
        let values = plain_loop(mantissas, start, length, options).concat().into_iter();
        values.enumerate().map(|(at, x)| libm::scalbn(x, -shift(at))).collect::<Vec<_>>()
    };
    let case = format!("{options:?}, vector {vector}, length {length}");
    let assert_rounds_to = |found: TensorData, expected: Vec<f64>| {
        let expected: Vec<_> = expected.into_iter().map(|x| x as f32).collect();
        assert_eq!(found.to_vec::<f32>().unwrap(), expected, "{case}");
    };
    let values = float::<Ad, 1>(results.values);
    assert_rounds_to(values.to_data(), expected(&MANTISSAS));

    // The sum of the results is linear in each factor, plus the states that come before it.
    let slope = |at: usize| {
        let [one, zero] = [1.0, 0.0].map(|x| {
            let mut changed = MANTISSAS;
            changed[at / 4 * 4..][..4].fill(0.0);
            changed[at] = x;
            expected(&changed)
        });
        one.iter().zip(zero).map(|(one, zero)| one - zero).sum()
    };
    let gradient = mantissas.grad(&values.backward()).unwrap();
    assert_rounds_to(gradient.into_data(), (0..12).map(slope).collect());
}

#[test]
fn scaled_factors_agree_with_a_plain_loop() {
    for result in [Yield::Last, Yield::Scaled, Yield::Every] {
        for case in 0..8 {
            let [transposed, reversed, vector] = [1, 2, 4].map(|bit| case & bit != 0);
            let options = Options { transposed, reversed, result, ..Options::new(&[], 3, 2) };
            (0..=3).for_each(|length| check_scaled_factors(&options, vector, length));
        }
    }
}

/// The cube of `x` has the derivatives 3x² and 6x.
#[test]
fn nested_autodiff_gives_second_derivatives() {
    let inner = Tensor::<Ad, 3>::from([[[2.0]]]).require_grad();
    let outer = Tensor::<Autodiff<Ad>, 3>::from_inner(inner.clone()).require_grad();
    let cube = outer.clone().expand([3, 1, 1]).chain_product::<2>();
    let first = outer.grad(&cube.backward()).unwrap();
    let second = inner.grad(&first.backward()).unwrap();
    assert_eq!([first.into_scalar(), second.into_scalar()], [12.0, 12.0]);
}
