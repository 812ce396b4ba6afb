//! A NaN, or a stray integer that is not checked, spoils its own chain and no other.

use super::draw::*;
use super::reference::{Expected, gradients, paths};
use crate::driver::*;

driven![
    stays_in_its_chain(Log),
    stays_in_its_chain(MaxPlus),
    survives_a_long_chain(Log),
    survives_a_long_chain(MaxPlus),
    an_infinity_is_not_lost,
    comes_of_an_unchecked_length(Log),
    comes_of_an_unchecked_length(MaxPlus),
    comes_of_an_unchecked_index(Log),
    comes_of_an_unchecked_index(MaxPlus),
];

/// The `spoilt` chains hold NaN. The others have the values, paths and gradients of `clean`.
#[track_caller]
fn assert_only_spoilt(driver: &Driver, clean: &Case, case: &Case, spoilt: &[usize]) {
    let (expected, got) = (Expected::looped(clean), driver.train(case));
    expected.values.assert_spoilt(&got.values, spoilt, "the result", case);
    for (chain, path) in paths(&got, case).iter().enumerate() {
        assert!(
            spoilt.contains(&chain) || *path == expected.paths[chain],
            "{case:?}: path {chain}"
        );
    }
    for (argument, expected) in gradients(clean).iter().enumerate() {
        if let Some(expected) = expected {
            let got = got.gradients[argument].as_ref().expect("a gradient");
            expected.assert_holds_but_for(got, spoilt, NAMES[argument], case);
        }
    }
}

fn spoil(case: &mut Case, chain: usize, position: usize, entry: usize) {
    *entry_of(case, chain, position, entry) = f64::NAN;
}

/// One entry of a chain's factor.
fn entry_of(case: &mut Case, chain: usize, position: usize, entry: usize) -> &mut f64 {
    let step = chain * case.length() + position;
    let (argument, at) = match (case.source(), &case.indices) {
        (_, Some(indices)) => (FACTORS, (chain * 4 + indices.values[step] as usize) * 9 + entry),
        (Source::Stack, _) => (FACTORS, step * 9 + entry),
        _ if entry.is_multiple_of(2) => (WEIGHTS, step * 3 + entry % 3),
        _ => (FACTORS, chain * 9 + entry),
    };
    &mut case.float_mut(argument).values[at]
}

/// `max` drops a NaN that comes first or one that comes last, and so may a test for −∞.
fn stays_in_its_chain(driver: &Driver, semiring: Semiring) {
    for (at, spec) in affordable(driver.host, semiring).into_iter().enumerate() {
        for scores in [Scores::FINE, Scores::SPARSE] {
            let clean = scores.draw(semiring, spec);
            let mut case = clean.clone();
            spoil(&mut case, 0, 2, at % 9);
            spoil(&mut case, 1, 1, (at + 3) % 9);
            spoil(&mut case, 3, 0, [0, 4, 8][at % 3]);
            assert_only_spoilt(driver, &clean, &case, &[0, 1, 3]);
        }
    }
}

fn survives_a_long_chain(driver: &Driver, semiring: Semiring) {
    let length = if driver.host.is_slow_dispatch() { 37 } else { 515 };
    for (at, spec) in few(semiring).into_iter().enumerate() {
        let clean =
            Scores::FINE.draw(semiring, Spec { length, batch: &[2], lengths: Some(&[2]), ..spec });
        let mut case = clean.clone();
        spoil(&mut case, 1, [length / 2, 1, length - 1][at % 3], at);
        assert_only_spoilt(driver, &clean, &case, &[1]);
    }
}

/// +∞ may become NaN, but never an ordinary value such as −∞.
fn an_infinity_is_not_lost(driver: &Driver) {
    for spec in few(Log) {
        for (position, entry) in [(1, 0), (1, 1), (2, 4), (2, 5)] {
            let mut case = Scores { holes: 0.0, ..Scores::FINE }.draw(Log, spec);
            *entry_of(&mut case, 0, position, entry) = f64::INFINITY;
            let got = driver.run(&case);
            let own = &got.values[..got.values.len() / got.shape[0]];
            assert!(own.iter().any(|x| x.is_nan() || *x == f64::INFINITY), "{case:?}: {own:?}");
        }
    }
}

fn comes_of_an_unchecked_length(driver: &Driver, semiring: Semiring) {
    for spec in affordable(driver.host, semiring) {
        let clean = Case { checked: false, ..Scores::FINE.draw(semiring, spec) };
        let lengths = Some(Array::ints(&[5], &[3, 6, -1, 1, i32::MAX]));
        assert_only_spoilt(driver, &clean, &Case { lengths, ..clean.clone() }, &[1, 2, 4]);
    }
}

fn comes_of_an_unchecked_index(driver: &Driver, semiring: Semiring) {
    let inferred = inferences(semiring).iter().map(|&ask| spec(semiring, Source::Table, ask));
    let specs = affordable(driver.host, semiring).into_iter().chain(inferred);
    for spec in specs.filter(|spec| spec.source == Source::Table) {
        let clean = Case { checked: false, ..Scores::FINE.draw(semiring, spec) };
        let mut case = clean.clone();
        // Chain 2 has length 0, so its index is not used.
        for (chain, index) in [(0, 4.0), (1, -1.0), (2, 4.0)] {
            case.indices.as_mut().unwrap().values[chain * spec.length + 2] = index;
        }
        assert_only_spoilt(driver, &clean, &case, &[0, 1]);
    }
}
