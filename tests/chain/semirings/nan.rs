//! A NaN, or an out-of-range integer that is not checked, spoils its own chain and no other.

use super::draw::*;
use crate::prelude::*;

tests![
    stays_in_its_chain(SEMIRINGS, QUICK_AND_ALL),
    survives_a_long_chain(SEMIRINGS, short_and_long(37, 515)),
    an_infinity_is_not_lost,
    comes_of_an_unchecked_length(SEMIRINGS, QUICK_AND_ALL),
    comes_of_an_unchecked_index(SEMIRINGS, QUICK_AND_ALL),
];

fn spoil(case: &mut Case, chain: usize, position: usize, entry: usize) {
    *entry_of(case, chain, position, entry) = f64::NAN;
}

/// One entry of a chain's factor.
fn entry_of(case: &mut Case, chain: usize, position: usize, entry: usize) -> &mut f64 {
    let step = chain * case.length() + position;
    let (argument, at) = match (case.source, &case.indices) {
        (_, Some(indices)) => (FACTORS, (chain * 4 + indices.values[step] as usize) * 9 + entry),
        (Source::Stack, _) => (FACTORS, step * 9 + entry),
        _ if entry.is_multiple_of(2) => (WEIGHTS, step * 3 + entry % 3),
        _ => (FACTORS, chain * 9 + entry),
    };
    &mut case.float_mut(argument).values[at]
}

/// `max` drops a NaN that comes first or one that comes last, and so may a test for −∞.
fn stays_in_its_chain(driver: &Driver, algebra: Algebra, breadth: Breadth) {
    for (at, spec) in specs(breadth, algebra).into_iter().enumerate() {
        for scores in [Scores::FINE, Scores::SPARSE] {
            let clean = scores.draw(algebra, spec);
            let mut case = clean.clone();
            spoil(&mut case, 0, 2, at % 9);
            spoil(&mut case, 1, 1, (at + 3) % 9);
            spoil(&mut case, 3, 0, [0, 4, 8][at % 3]);
            driver.check_spoilt(&clean, &case, &[0, 1, 3]);
        }
    }
}

fn survives_a_long_chain(driver: &Driver, algebra: Algebra, length: usize) {
    for (at, spec) in few(algebra).into_iter().enumerate() {
        let clean = Scores::FINE.draw(algebra, Spec { length, ..spec.ragged(&[2]) });
        let mut case = clean.clone();
        spoil(&mut case, 1, [length / 2, 1, length - 1][at % 3], at);
        driver.check_spoilt(&clean, &case, &[1]);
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

fn comes_of_an_unchecked_length(driver: &Driver, algebra: Algebra, breadth: Breadth) {
    for spec in specs(breadth, algebra) {
        let clean = Case { checked: false, ..Scores::FINE.draw(algebra, spec) };
        let case = clean.clone().with_lengths(&[3, 6, -1, 1, i32::MAX]);
        driver.check_spoilt(&clean, &case, &[1, 2, 4]);
    }
}

fn comes_of_an_unchecked_index(driver: &Driver, algebra: Algebra, breadth: Breadth) {
    let inferred = inferences(algebra).iter().map(|&ask| spec(algebra, Source::Table, ask));
    let specs = specs(breadth, algebra).into_iter().chain(inferred);
    for spec in specs.filter(|spec| spec.source == Source::Table) {
        let clean = Case { checked: false, ..Scores::FINE.draw(algebra, spec) };
        let mut case = clean.clone();
        // Chain 2 has length 0, so its index is not used.
        for (chain, index) in [(0, 4.0), (1, -1.0), (2, 4.0)] {
            case.indices.as_mut().unwrap().values[chain * spec.length + 2] = index;
        }
        driver.check_spoilt(&clean, &case, &[0, 1]);
    }
}
