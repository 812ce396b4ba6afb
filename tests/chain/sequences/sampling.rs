//! Paths drawn from the posterior.

use std::collections::BTreeMap;

use super::hmm;
use crate::prelude::*;
use crate::semirings::draw::Scores;

tests![
    follow_the_posterior_of_whole_paths(SOURCES),
    repeat_with_their_seed,
    of_an_impossible_chain_are_zeros
];

const COUNT: usize = 2000;

/// The paths of a case that asks for a total.
fn sampled(driver: &Driver, case: &Case, count: usize, seed: u64) -> Vec<f64> {
    let paths = driver.run(&Case { ask: Ask::Samples(count, seed), ..case.clone() });
    assert_eq!(paths.shape, [&case.batch[..], &[count, case.length()]].concat());
    paths.values
}

fn follow_the_posterior_of_whole_paths(driver: &Driver, source: Source) {
    for (at, side) in SIDES.into_iter().enumerate() {
        let (symbols, masked) = (source == Source::Markov && at == 0, at == 1);
        let spec = Spec::new(source, Ask::Total, side).ragged(&[4]);
        let spec = Spec { length: 4, reversed: masked, masked, symbols, ..spec };
        let case = Scores { reach: 1.0, ..Scores::FINE }.padded(Log, spec);
        let drawn = sampled(driver, &case, COUNT, 5);
        for (chain, drawn) in drawn.chunks(COUNT * 4).enumerate() {
            // The state before any factor is not returned, so it is summed over.
            let mut weights = BTreeMap::<Vec<usize>, f64>::new();
            for (states, score) in
                reference::enumeration::paths(&reference::Lattice::new(&case, chain), 4)
            {
                let path = (0..4).map(|position| states[1 + case.position(position)]).collect();
                *weights.entry(path).or_default() += score.exp();
            }
            let mut counts = BTreeMap::<Vec<usize>, f64>::new();
            for path in drawn.chunks(4) {
                *counts.entry(path.iter().map(|&state| state as usize).collect()).or_default() +=
                    1.0;
            }
            assert!(
                counts.keys().all(|path| weights.contains_key(path)),
                "{case:?}: a forbidden path"
            );
            let total: f64 = weights.values().sum();
            for (path, weight) in &weights {
                let (expected, count) =
                    (COUNT as f64 * weight / total, counts.get(path).unwrap_or(&0.0));
                assert_near(*count, expected, 4.5 * expected.sqrt() + 3.0, &(chain, path, &case));
            }
        }
    }
}

fn repeat_with_their_seed(driver: &Driver) {
    let case = hmm(Ask::Total, &Matrix::new([[0.6, 0.4], [0.3, 0.7]]), &[0.5, 0.4], &[0; 50]);
    let [first, again, other] = [1, 1, 2].map(|seed| sampled(driver, &case, 3, seed));
    assert!(first == again && first != other && first[..50] != first[50..100]);
}

fn of_an_impossible_chain_are_zeros(driver: &Driver) {
    let case = hmm(Ask::Total, &Matrix::identity(2), &[0.0, 1.0, 1.0, 0.0], &[0, 1]);
    assert_eq!(sampled(driver, &case, 2, 0), [0.0; 4]);
}
