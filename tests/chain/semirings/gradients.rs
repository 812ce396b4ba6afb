//! What is asked of gradients, and which path a max-plus one follows.

use super::draw::*;
use crate::prelude::*;
use reference::{Lattice, enumeration};

tests![
    match_the_loop(SEMIRINGS, QUICK_AND_ALL),
    do_not_pass_through_minus_infinity(SEMIRINGS),
    reach_only_the_tracked_arguments(SEMIRINGS),
    follow_one_of_the_best_paths(QUICK_AND_ALL),
    stay_on_one_path_across_runs(short_and_long(67, 1027)),
    of_a_score_follow_the_returned_path(short_and_long(67, 1027)),
];

/// Sums of these round, so that paths which should tie nearly do.
const TENTHS: Scores = Scores { grain: 0.1, reach: 0.35, ..Scores::WHOLE };

fn match_the_loop(driver: &Driver, algebra: Algebra, breadth: Breadth) {
    let totals = SOURCES.map(|source| spec(algebra, source, inferences(algebra)[0]));
    for spec in specs(breadth, algebra).into_iter().chain(totals) {
        let case = Scores::FINE.padded(algebra, spec);
        for checkpointing in STRATEGIES {
            driver.check(&case.clone().under(checkpointing));
        }
    }
}

/// The loss weighs only the entries that are −∞.
fn do_not_pass_through_minus_infinity(driver: &Driver, algebra: Algebra) {
    for spec in few(algebra).into_iter().filter(|spec| spec.ask.has_gradients()) {
        let mut case = Scores { holes: 0.6, ..Scores::SPARSE }.draw(algebra, spec);
        case.upstream = Expected::new(&case).values.expected.map(|value| f64::from(value == NEVER));
        assert!(case.upstream.values.contains(&1.0), "{case:?}: every entry is finite");
        let got = driver.train(&case).gradients;
        assert!(got[FACTORS].is_some(), "{case:?}: no gradient");
        for Array { values, .. } in got.iter().flatten() {
            assert!(values.iter().all(|&value| value == 0.0), "{case:?}: {values:?}");
        }
    }
}

fn reach_only_the_tracked_arguments(driver: &Driver, algebra: Algebra) {
    let case = Scores::FINE.draw(algebra, few(algebra)[0]).under(Checkpointing::Balanced);
    for argument in [FACTORS, WEIGHTS, START, END] {
        driver.check(&case.tracking(|other| other == argument));
    }
}

/// One chain with all its factors in use, and a loss that is one entry of its result. That is the
/// entry from the last state to the last, which is possible, after a number of steps.
fn one_entry(scores: Scores, spec: Spec, steps: usize) -> Case {
    let mut case = scores.draw(MaxPlus, spec.ragged(&[1])).with_lengths(&[spec.length as i32]);
    let (position, len) = (case.position(steps - 1), if spec.ask.has_start() { 3 } else { 9 });
    case.upstream.values.fill(0.0);
    case.upstream.values[if spec.ask.has_steps() { position * len } else { 0 } + len - 1] = 1.0;
    case
}

fn zero_gradients(case: &Case) -> Vec<Vec<f64>> {
    let zeros = |array: &Array| vec![0.0; array.values.len()];
    case.floats.iter().map(|array| array.as_ref().map_or(Vec::new(), zeros)).collect()
}

fn along(lattice: &Lattice, path: &[usize]) -> Vec<Vec<f64>> {
    let mut sums = zero_gradients(lattice.case);
    lattice.credit_path(path, 1.0, &mut sums);
    sums
}

fn flat(answer: Answer) -> Vec<Vec<f64>> {
    answer.gradients.into_iter().map(|array| array.map_or(Vec::new(), |x| x.values)).collect()
}

/// Ties must be neither split between paths nor counted twice.
fn follow_one_of_the_best_paths(driver: &Driver, breadth: Breadth) {
    for spec in specs(breadth, MaxPlus).into_iter().filter(|spec| !spec.ask.has_end()) {
        for reach in [0.0, 1.0] {
            let steps = if spec.ask.has_steps() { 4 } else { 5 };
            let case = one_entry(Scores { reach, ..Scores::WHOLE }, spec, steps);
            let (lattice, got) = (Lattice::new(&case, 0), flat(driver.train(&case)));
            let mut paths = enumeration::paths(&lattice, steps);
            paths.retain(|(path, _)| path[steps] == 2 && (spec.ask.has_start() || path[0] == 2));
            let best = paths.iter().fold(NEVER, |best, (_, score)| score.max(best));
            let found =
                paths.iter().any(|(path, score)| *score == best && along(&lattice, path) == got);
            assert!(found, "{case:?}: {got:?} is no best path's gradient");
        }
    }
}

/// A stack's gradient names its path, which is read from the end.
fn stay_on_one_path_across_runs(driver: &Driver, length: usize) {
    for (ask, reversed) in [(Ask::Product, false), (Ask::Apply, true)] {
        for scores in [Scores::WHOLE, TENTHS] {
            let spec = Spec { length, reversed, ..spec(MaxPlus, Source::Stack, ask) };
            let case = one_entry(scores, spec, length);
            let (lattice, got) = (Lattice::new(&case, 0), flat(driver.train(&case)));
            let mut path = vec![2; length + 1];
            for step in (0..length).rev() {
                let entries = got[FACTORS][case.position(step) * 9..][..9].to_vec();
                let edges = Matrix { size: 3, entries }.on(spec.side);
                let from = (0..3).find(|&from| edges.at(from, path[step + 1]) == 1.0);
                path[step] = from.unwrap_or_else(|| panic!("{case:?}: a break at step {step}"));
            }
            assert!(ask.has_start() || path[0] == 2, "{case:?}: the path of another row");
            assert!(along(&lattice, &path) == got, "{case:?}: more than one path");
            let best = Expected::new(&case).values.expected.values.pop().expect("an entry");
            assert_near(lattice.score(&path), best, reference::drift(&case), &case);
        }
    }
}

fn of_a_score_follow_the_returned_path(driver: &Driver, length: usize) {
    for (source, reversed) in SOURCES.into_iter().zip([false, true, false]) {
        let spec = Spec { length, reversed, ..spec(MaxPlus, source, Ask::BestPath) };
        let case = TENTHS.padded(MaxPlus, spec);
        let (got, best) = (driver.train(&case), Expected::new(&case).values.expected.values);
        let mut expected = zero_gradients(&case);
        for (chain, path) in got.paths(&case).iter().enumerate() {
            let lattice = Lattice::new(&case, chain);
            assert_near(lattice.score(path), best[chain], reference::drift(&case), &case);
            lattice.credit_path(path, case.upstream.values[chain], &mut expected);
        }
        assert!(flat(got) == expected, "{case:?}: the gradient is not the path's");
    }
}
