//! Scores far below their neighbours neither vanish nor cost the others their precision.

use super::draw::*;
use super::reference::{Expected, check, check_values};
use crate::driver::*;

driven![
    a_mask_of_minus_a_billion(Log),
    a_mask_of_minus_a_billion(MaxPlus),
    a_mask_of_the_least_f32(Log),
    a_mask_of_the_least_f32(MaxPlus),
    a_path_that_must_take_a_mask,
    a_left_to_right_model(Log),
    a_left_to_right_model(MaxPlus),
    total_f64_is_not_rounded,
];

/// A finite mask stands where −∞ was. An entry that only masked paths reach is then about as low as
/// the mask, and the loss leaves it out.
fn check_mask(driver: &Driver, semiring: Semiring, mask: f64) {
    let long = if driver.host.is_slow_dispatch() { 19 } else { 259 };
    let long = few(semiring).into_iter().map(|spec| Spec { length: long, ..spec });
    for spec in affordable(driver.host, semiring).into_iter().chain(long) {
        let mut case = Scores::FINE.draw(semiring, spec);
        let values = Expected::looped(&case).values.expected.values;
        for (upstream, value) in case.upstream.values.iter_mut().zip(values) {
            *upstream *= f64::from(value > NEVER);
        }
        for array in case.floats.iter_mut().flatten() {
            array.values.iter_mut().for_each(|value| *value = value.max(mask));
        }
        check(driver, &case);
    }
}

fn a_mask_of_minus_a_billion(driver: &Driver, semiring: Semiring) {
    check_mask(driver, semiring, -1e9);
}

fn a_mask_of_the_least_f32(driver: &Driver, semiring: Semiring) {
    check_mask(driver, semiring, f32::MIN.into());
}

/// Only state 1 can be second, and every way into it is masked. Which way is taken is lost in the
/// mask's rounding, but exactly one is.
fn a_path_that_must_take_a_mask(driver: &Driver) {
    for mask in [-1e4, -1e7, -1e9] {
        let spec = Spec { length: 2, batch: &[1], ..spec(Log, Source::Markov, Ask::Total) };
        let mut case = Scores { holes: 0.0, ..Scores::FINE }.draw(Log, spec);
        case.lengths = Some(Array::ints(&[1], &[2]));
        case.float_mut(FACTORS).values = [0.5, mask, -0.25].repeat(3);
        case.float_mut(WEIGHTS).values[3..].copy_from_slice(&[NEVER, 0.0, NEVER]);
        case.upstream.values.fill(1.0);
        let Answer { gradients: [by_transition, ..], .. } = driver.train(&case);
        let moves = by_transition.expect("a gradient").values.iter().sum();
        assert_near(moves, 1.0, bound::scores(2, 4.0, DType::F32), &case);
    }
}

/// States only advance. For 100 steps the last is 40 nats a step better than the first, which falls
/// 4,000 behind; then for 100 steps only the first fits, so the paths that count never left it.
fn a_left_to_right_model(driver: &Driver, semiring: Semiring) {
    let transition = [-0.125, -2.0, NEVER, NEVER, -0.25, -1.5, NEVER, NEVER, 0.0];
    for &ask in [inferences(semiring), &[Ask::Prefixes]].concat().iter() {
        let spec = Spec { length: 220, batch: &[1], ..spec(semiring, Source::Markov, ask) };
        let scores = Scores { grain: 1.0 / 64.0, holes: 0.0, ties: true, ..Scores::FINE };
        let mut case = scores.draw(semiring, spec);
        case.lengths = Some(Array::ints(&[1], &[220]));
        case.float_mut(FACTORS).values = transition.into();
        let phases = [[-40.0, -40.0, 0.0].repeat(100), [0.0, -80.0, -80.0].repeat(100)].concat();
        case.float_mut(WEIGHTS).values[..600].copy_from_slice(&phases);
        // Only `best_path` has a rule for ties.
        if (semiring, ask) == (MaxPlus, Ask::Prefixes) {
            check_values(driver, &case);
        } else {
            check(driver, &case);
        }
    }
}

/// Each weight is a whole number, and only one state is ever possible, so nothing need round.
fn total_f64_is_not_rounded(driver: &Driver) {
    for weight in [1e6, -3e9] {
        let spec = Spec { length: 301, batch: &[1], ..spec(Log, Source::Markov, Ask::TotalF64) };
        let mut case = Scores::FINE.draw(Log, spec);
        case.lengths = Some(Array::ints(&[1], &[301]));
        case.float_mut(FACTORS).values.fill(0.0);
        case.float_mut(WEIGHTS).values = [NEVER, weight, NEVER].repeat(301);
        case.float_mut(START).values.fill(0.25);
        case.float_mut(END).values.fill(0.125);
        let tolerance = bound::scores(301, 1.0, DType::F32);
        assert_near(driver.run(&case).values[0], 301.0 * weight + 0.375, tolerance, &case);
    }
}
