//! A repair changes no other chain, moves no NaN, and gives the same bits each time.

use super::check_all;
use super::draw::{Call, LOG_APPLY};
use super::families::Family::{self, *};
use super::far::Leader;
use crate::prelude::*;
use crate::semirings::draw::{SEMIRINGS, few};

tests![
    a_hard_chain_leaves_its_neighbours_right(CAUSES),
    a_shared_argument_sums_hard_and_ordinary_chains(CAUSES.map(|x| (x, Need::FastCompiler))),
    a_nan_stays_in_its_chain(CAUSES),
    repairs_repeat_their_bits(CAUSES),
    far_logarithms_repeat_their_bits(SEMIRINGS),
];

/// One family that cancels, and one that leaves the range.
const CAUSES: [Family; 2] = [InversePairs, Triangular];

fn calls() -> [Call; 3] {
    [
        Call::new(Source::Stack, Ask::Product, Side::Right),
        Call::new(Source::Stack, Ask::Affine, Side::Left),
        Call::new(Source::Markov, LOG_APPLY, Side::Right),
    ]
    .map(|call| Call { chains: 3, ..call })
}

fn a_hard_chain_leaves_its_neighbours_right(driver: &Driver, family: Family) {
    let case = |(at, call): (usize, Call)| {
        let mut families = [Ordinary; 3];
        families[at] = family;
        (families, call.draw_each(&families))
    };
    check_all(driver, calls().into_iter().enumerate().map(case));
}

/// The chains share their start.
fn a_shared_argument_sums_hard_and_ordinary_chains(driver: &Driver, family: Family) {
    let case = |mut call: Call| {
        call.spec.axes = Some([&[1, 3], &[1, 3], &[1, 1], &[1, 3]]);
        (family, call.draw_each(&[Ordinary, family]))
    };
    check_all(driver, calls().into_iter().skip(1).map(case));
}

/// The NaN is in a hard chain, between another hard one and an ordinary one.
fn a_nan_stays_in_its_chain(driver: &Driver, family: Family) {
    for call in calls() {
        let clean = call.draw_each(&[family, family, Ordinary]);
        let mut case = clean.clone();
        let spoilt = case.float_mut(if clean.source == Source::Markov { WEIGHTS } else { FACTORS });
        let middle = spoilt.values.len() / 2;
        spoilt.values[middle] = f64::NAN;

        let Some(got) = driver.unless_refused(&case, driver.try_train(&case)) else { continue };
        let yardstick = Yardstick::of(&clean);
        yardstick.parts[0].assert_spoilt(&got.values, &[1], "the result", &case);
        for (argument, bounds) in yardstick.gradients.iter().enumerate() {
            let Some(bounds) = bounds else { continue };
            let got = got.gradients[argument].as_ref().expect("a gradient");
            bounds.assert_holds_but_for(got, &[1], &format!("gradient {argument}"), &case);
        }
    }
}

#[track_caller]
fn check_repeats(driver: &Driver, case: &Case) {
    let run = || driver.unless_refused(case, driver.try_train(case)).map(Answer::into_numbers);
    match (run(), run()) {
        (Some(first), Some(again)) => {
            assert!(first.iter().any(|value| value.is_normal()), "{case:?}");
            assert_same_bits(&again, &first, case);
        }
        (first, again) => assert_eq!(first, again, "{case:?}: only one run was refused"),
    }
}

fn repairs_repeat_their_bits(driver: &Driver, family: Family) {
    let table = Call::new(Source::Table, Ask::Prefixes, Side::Right);
    for call in calls().into_iter().chain([table]) {
        check_repeats(driver, &call.draw_each(&[family, Ordinary]));
    }
}

fn far_logarithms_repeat_their_bits(driver: &Driver, algebra: Algebra) {
    for &spec in &few(algebra)[..2] {
        check_repeats(driver, &Leader::Sink.draw(algebra, Spec { length: 131, ..spec }));
    }
}
