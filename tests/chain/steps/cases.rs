//! Inputs that broke the scans and gradients of other libraries, with their answers written out.

use crate::prelude::*;

tests![
    left_and_right_are_not_swapped,
    order_holds_across_the_edge_of_a_block,
    suffixes_keep_the_order_of_their_factors,
    a_reverse_scan_of_odd_length,
    the_gradient_does_not_divide_by_an_input,
    one_length_changes_no_other_answer,
    no_silent_tf32([(10, Need::Nothing), (16, Need::FastCompiler)]),
    overflow_does_not_turn_into_nan,
];

/// These chains of one length, and a loss that is the sum of the result's entries.
fn stack(ask: Ask, side: Side, chains: &[Vec<Matrix>]) -> Case {
    let (size, length) = (chains[0][0].size, chains[0].len());
    let spec = Spec { size, length, batch: &[1, 1], ..Spec::new(Source::Stack, ask, side) };
    let mut case = Case { batch: vec![1, chains.len()], ..spec.draw() };
    let shape = [1, chains.len(), length, size, size];
    case.floats[FACTORS] = Some(Array::new(&shape, flatten(&chains.concat()), DType::F32));
    case.upstream = Array::filled(&case.result_shape(), 1.0, DType::F32);
    case
}

#[track_caller]
fn assert_matrices(got: &Array, expected: &[[[f64; 2]; 2]], case: &Case) {
    let expected: Vec<_> = expected.iter().map(|&rows| Matrix::new(rows)).collect();
    assert_all_exact(&Matrix::split(2, &got.values), &expected, case);
}

const ZERO: [[f64; 2]; 2] = [[0.0; 2]; 2];
const IDENTITY: [[f64; 2]; 2] = [[1.0, 0.0], [0.0, 1.0]];
const A: [[f64; 2]; 2] = [[1.0, 1.0], [0.0, 1.0]];
const AB: [[f64; 2]; 2] = [[2.0, 1.0], [1.0, 1.0]];
const ABC: [[f64; 2]; 2] = [[2.0, 2.0], [1.0, 2.0]];

/// pypose #339.
fn left_and_right_are_not_swapped(driver: &Driver) {
    let left = [A, [[1.0, 1.0], [1.0, 2.0]], [[1.0, 1.0], [2.0, 4.0]]];
    for (side, expected) in [(Side::Right, [A, AB, ABC]), (Side::Left, left)] {
        let case = stack(Ask::Prefixes, side, &[abc().to_vec()]);
        assert_matrices(&driver.run(&case), &expected, &case);
    }
}

/// triton #2359: identities, with A at i and B at i + 1.
fn order_holds_across_the_edge_of_a_block(driver: &Driver) {
    let [a, b, _] = abc();
    for length in [63, 64, 65, 128, 129] {
        let (mut chains, mut expected) = (Vec::new(), Vec::new());
        for at in 0..length - 1 {
            let mut chain = vec![Matrix::identity(2); length];
            (chain[at], chain[at + 1]) = (a.clone(), b.clone());
            chains.push(chain);
            expected.extend([vec![IDENTITY; at], vec![A], vec![AB; length - at - 1]].concat());
        }
        let case = stack(Ask::Prefixes, Side::Right, &chains);
        assert_matrices(&driver.run(&case), &expected, &case);
    }
}

/// jax #29313.
fn suffixes_keep_the_order_of_their_factors(driver: &Driver) {
    let case = stack(Ask::Suffixes, Side::Right, &[abc().to_vec()]);
    let expected = [ABC, [[1.0, 0.0], [1.0, 2.0]], [[1.0, 0.0], [0.0, 2.0]]];
    assert_matrices(&driver.run(&case), &expected, &case);
}

/// pytorch #137943.
fn a_reverse_scan_of_odd_length(driver: &Driver) {
    let shear = |corner| [[1.0, corner], [0.0, 1.0]];
    let chain: Vec<_> = (1..=9).map(|corner| Matrix::new(shear(corner.into()))).collect();
    let case = stack(Ask::Suffixes, Side::Right, &vec![chain; 3]);
    let expected = [45.0, 44.0, 42.0, 39.0, 35.0, 30.0, 24.0, 17.0, 9.0].map(shear);
    assert_matrices(&driver.run(&case), &expected.repeat(3), &case);
}

/// burn #3864.
fn the_gradient_does_not_divide_by_an_input(driver: &Driver) {
    let [a, b, _] = abc();
    let case = stack(Ask::Product, Side::Right, &[vec![a, Matrix::new(ZERO), b]]);
    let got = driver.train(&case).gradients[FACTORS].take().expect("a gradient");
    assert_matrices(&got, &[ZERO, [[1.0, 2.0], [2.0, 4.0]], ZERO], &case);
}

/// pytorch-struct #110.
fn one_length_changes_no_other_answer(driver: &Driver) {
    let ([a, b, _], lengths) = (abc(), [4, 3, 1, 0]);
    let chains = lengths.map(|length| {
        let mut chain = vec![a.clone(), b.clone(), a.clone(), b.clone()];
        chain[length as usize..].fill(Matrix::filled(2, f64::NAN));
        chain
    });
    let mut case = stack(Ask::Product, Side::Right, &chains);
    case.lengths = Some(Array::ints(&[1, 4], &lengths));
    let got = driver.train(&case);
    let expected = [[[5.0, 3.0], [3.0, 2.0]], [[2.0, 3.0], [1.0, 2.0]], A, IDENTITY];
    assert_matrices(&got.values, &expected, &case);
    for (chain, length) in got.gradient(FACTORS).chunks(16).zip(lengths) {
        assert!(chain[4 * length as usize..].iter().all(|&value| value == 0.0), "{chain:?}");
    }
    driver.check(&case);
}

/// pytorch #61890. TF32 rounds 1 + 2^-12 to 1, and then no state grows.
fn no_silent_tf32(driver: &Driver, size: usize) {
    let mut case = Spec { size, length: 4096, repeats: true, batch: &[], ..cover()[0] }.draw();
    case.float_mut(FACTORS).values = Matrix::diagonal(&vec![1.0 + two_to(-12); size]).entries;
    case.float_mut(START).values.fill(1.0);
    case.float_mut(BIAS).values.fill(0.0);
    let (got, tolerance) = (driver.run(&case).values, bound::linear(4096, size, DType::F32));
    assert_eq!(first_outside(&got[4095 * size..], &vec![2.71795; size], tolerance), None);
}

/// tmm_fast #11. Each row keeps its own scale in every prefix.
fn overflow_does_not_turn_into_nan(driver: &Driver) {
    let mut chain = vec![Matrix::diagonal(&[two_to(60), two_to(-60)]); 10];
    chain.resize(20, Matrix::diagonal(&[two_to(-60), two_to(60)]));
    let case = stack(Ask::Prefixes, Side::Right, &[chain]);
    let expected = (1..=20_i64).map(|count| {
        let [high, low] =
            [60, -60].map(|shift| round(two_to(shift * count.min(20 - count)), DType::F32));
        [[high, 0.0], [0.0, low]]
    });
    assert_matrices(&driver.run(&case), &expected.collect::<Vec<_>>(), &case);
}
