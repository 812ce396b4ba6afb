//! The probability of each state, given the factors so far.

use super::{check, hmm};
use crate::prelude::*;
use crate::semirings::draw::Scores;

tests![
    matches_the_loop(QUICK_AND_ALL, [DType::F32]),
    matches_the_loop([(Quick, Need::ManyCalls)], [DType::F64, DType::F16]),
    keeps_its_digits_on_a_long_chain([(20_000, Need::Nothing), (10_000_000, Need::Power)]),
    keeps_its_digits_beside_a_far_entry([(2000, Need::ManyCalls)]),
];

fn matches_the_loop(driver: &Driver, breadth: Breadth, dtype: DType) {
    let specs = cross(&SOURCES, &[Ask::Filtered]).into_iter().rev().enumerate();
    for (at, spec) in
        specs.skip(usize::from(breadth == Quick)).take(if breadth == Quick { 1 } else { 6 })
    {
        let spec = Spec { dtype, reversed: at % 3 == 2, masked: at % 2 == 0, ..spec.ragged(&[5]) };
        check(driver, &Scores::FINE.padded(Log, spec));
        check(driver, &Scores::SPARSE.padded(Log, spec));
    }
}

/// Asserts that an HMM's filtered probabilities are within 1e-4 of those of a loop in f64.
fn check_against_a_normalised_loop(driver: &Driver, case: &Case) {
    let (size, got) = (case.size(), driver.run(case).values);
    let [transition, emissions] = [FACTORS, WEIGHTS].map(|at| case.float(at).map(f64::exp).values);
    let mut belief = vec![1.0; size];
    let symbols = &case.indices.as_ref().unwrap().values;
    for (step, (&symbol, got)) in symbols.iter().zip(got.chunks(size)).enumerate() {
        if step > 0 {
            belief = reference::multiply(&belief, &transition, size);
        }
        let weights = &emissions[symbol as usize * size..];
        belief.iter_mut().zip(weights).for_each(|(x, weight)| *x *= weight);
        let sum: f64 = belief.iter().sum();
        belief.iter_mut().for_each(|x| *x /= sum);
        assert!(
            got.iter().zip(&belief).all(|(&x, &y)| near(x, y, 1e-4)),
            "{step}: {got:?}, {belief:?}"
        );
    }
    assert_eq!(got.len(), symbols.len() * size);
}

fn keeps_its_digits_on_a_long_chain(driver: &Driver, length: usize) {
    let transition = Matrix::new([[0.9, 0.06, 0.04], [0.1, 0.8, 0.1], [0.02, 0.03, 0.95]]);
    let emissions = [0.7, 0.2, 0.1, 0.2, 0.5, 0.3, 0.1, 0.3, 0.6].map(|x| x * 1e-3);
    let symbols = Random::new(190).indices(3, length);
    check_against_a_normalised_loop(driver, &hmm(Ask::Filtered, &transition, &emissions, &symbols));
}

/// Two states gain 20 a step, while the third stays near zero, so that the chain is repaired.
fn keeps_its_digits_beside_a_far_entry(driver: &Driver, length: usize) {
    let transition = Matrix::new([[0.9, 0.1, 0.0], [0.3, 0.7, 0.0], [0.0, 0.0, 1.0]]);
    let gain = 20f64.exp();
    let emissions = [0.7 * gain, 0.2 * gain, 1.0, 0.3 * gain, 0.8 * gain, 1.0];
    let symbols = Random::new(191).indices(2, length);
    check_against_a_normalised_loop(driver, &hmm(Ask::Filtered, &transition, &emissions, &symbols));
}
