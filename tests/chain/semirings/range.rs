//! Scores far below their neighbours neither vanish nor cost the others their precision.

use super::draw::*;
use crate::prelude::*;

tests![
    a_path_that_must_take_a_mask,
    a_left_to_right_model(SEMIRINGS),
    total_f64_is_not_rounded,
    a_finite_mask(SEMIRINGS, QUICK_AND_ALL, [5]),
    a_finite_mask(SEMIRINGS, [Quick], short_and_long(19, 259)),
];

/// A finite mask stands where −∞ was. An entry that only masked paths reach is then about as low as
/// the mask, and the loss leaves it out.
fn a_finite_mask(driver: &Driver, algebra: Algebra, breadth: Breadth, length: usize) {
    for spec in specs(breadth, algebra) {
        let mut case = Scores::FINE.draw(algebra, Spec { length, ..spec });
        let values = Expected::new(&case).values.expected.values;
        for (upstream, value) in case.upstream.values.iter_mut().zip(values) {
            *upstream *= f64::from(value > NEVER);
        }
        for mask in [-1e9, f32::MIN.into()] {
            let masked = |array: &Option<Array>| Some(array.as_ref()?.map(|x| x.max(mask)));
            let floats = case.floats.iter().map(masked).collect();
            driver.check(&Case { floats, ..case.clone() });
        }
    }
}

/// Only state 1 can be second, and every way into it is masked. Which way is taken is lost in the
/// mask's rounding, but exactly one is.
fn a_path_that_must_take_a_mask(driver: &Driver) {
    for mask in [-1e4, -1e7, -1e9] {
        let spec = Spec { length: 2, batch: &[1], ..spec(Log, Source::Markov, Ask::Total) };
        let mut case = Scores { holes: 0.0, ..Scores::FINE }.draw(Log, spec).with_lengths(&[2]);
        case.float_mut(FACTORS).values = [0.5, mask, -0.25].repeat(3);
        case.float_mut(WEIGHTS).values[3..].copy_from_slice(&[NEVER, 0.0, NEVER]);
        case.upstream.values.fill(1.0);
        let moves = driver.train(&case).gradient(FACTORS).iter().sum();
        assert_near(moves, 1.0, bound::scores(2, 4.0, DType::F32), &case);
    }
}

/// States only advance. For 100 steps the last is 40 nats a step better than the first, which falls
/// 4,000 behind; then for 100 steps only the first fits, so the paths that count never left it.
fn a_left_to_right_model(driver: &Driver, algebra: Algebra) {
    let transition = [-0.125, -2.0, NEVER, NEVER, -0.25, -1.5, NEVER, NEVER, 0.0];
    for &ask in [inferences(algebra), &[Ask::Prefixes]].concat().iter() {
        let spec = Spec { length: 220, batch: &[1], ..spec(algebra, Source::Markov, ask) };
        let scores = Scores { grain: 1.0 / 64.0, holes: 0.0, ties: true, ..Scores::FINE };
        let mut case = scores.draw(algebra, spec).with_lengths(&[220]);
        case.float_mut(FACTORS).values = transition.into();
        let phases = [[-40.0, -40.0, 0.0].repeat(100), [0.0, -80.0, -80.0].repeat(100)].concat();
        case.float_mut(WEIGHTS).values[..600].copy_from_slice(&phases);
        // Only `best_path` has a rule for ties.
        if (algebra, ask) == (MaxPlus, Ask::Prefixes) {
            driver.check_values(&case);
        } else {
            driver.check(&case);
        }
    }
}

/// Each weight is a whole number, and only one state is ever possible, so nothing need round.
fn total_f64_is_not_rounded(driver: &Driver) {
    for weight in [1e6, -3e9] {
        let spec = Spec { length: 301, batch: &[1], ..spec(Log, Source::Markov, Ask::TotalF64) };
        let mut case = Scores::FINE.draw(Log, spec).with_lengths(&[301]);
        case.float_mut(FACTORS).values.fill(0.0);
        case.float_mut(WEIGHTS).values = [NEVER, weight, NEVER].repeat(301);
        case.float_mut(START).values.fill(0.25);
        case.float_mut(END).values.fill(0.125);
        let tolerance = bound::scores(301, 1.0, DType::F32);
        assert_near(driver.run(&case).values[0], 301.0 * weight + 0.375, tolerance, &case);
    }
}
