//! The references agree with one another, and their bounds notice a wrong answer.

use super::draw::*;
use super::reference::{Expected, gradients};
use crate::driver::*;

pub const TESTS: &[(&str, fn())] = &[
    ("semirings::checker::the_loop_matches_enumeration", the_loop_matches_enumeration),
    (
        "semirings::checker::log_space_is_the_log_of_a_real_chain",
        log_space_is_the_log_of_a_real_chain,
    ),
    (
        "semirings::checker::the_backward_loop_matches_differences",
        the_backward_loop_matches_differences,
    ),
    (
        "semirings::checker::notices_the_other_direction_and_nan",
        notices_the_other_direction_and_nan,
    ),
];

fn the_loop_matches_enumeration() {
    for semiring in SEMIRINGS {
        for spec in all(semiring) {
            for scores in [Scores::WHOLE, Scores::SPARSE] {
                let case = scores.padded(semiring, Spec { length: 4, dtype: DType::F64, ..spec });
                let (looped, listed) = (Expected::looped(&case), Expected::enumerated(&case));
                listed.values.assert_holds(&looped.values.expected, "the loop", &case);
                assert_eq!(looped.paths, listed.paths, "{case:?}");
            }
        }
    }
}

/// This ties the lattice, which both references read, to the reference for real chains.
fn log_space_is_the_log_of_a_real_chain() {
    for spec in all(Log).into_iter().filter(|spec| !spec.ask.has_end()) {
        let case = Scores::FINE.draw(Log, spec);
        let floats = case.floats.each_ref().map(|array| Some(array.as_ref()?.map(f64::exp)));
        let real = Case { semiring: Semiring::Real, floats, ..case.clone() };
        let logs = Reference::new(&real).values().expected.map(f64::ln);
        Expected::looped(&case).values.assert_holds(&logs, "the real chain's logarithm", &case);
    }
}

/// The step is less than the scores' grain, so no best path changes.
fn the_backward_loop_matches_differences() {
    let step = two_to(-20);
    let loss = |case: &Case| -> f64 {
        let values = Expected::looped(case).values.expected.values;
        let terms = values.iter().zip(&case.upstream.values).filter(|(value, _)| value.is_finite());
        terms.map(|(value, upstream)| value * upstream).sum()
    };
    for semiring in SEMIRINGS {
        let specs = all(semiring).into_iter().filter(|spec| spec.ask.has_gradients());
        // Five is prime to the four combinations of side and direction.
        for spec in specs.step_by(5) {
            let axes = Some([&[][..], &[2], &[], &[2]]);
            let spec = Spec { length: 4, batch: &[2], lengths: Some(&[2]), axes, ..spec };
            let mut case = Scores::FINE.draw(semiring, spec);
            for (argument, looped) in gradients(&case).into_iter().enumerate() {
                let Some(looped) = looped else { continue };
                for (at, &slope) in looped.expected.values.iter().enumerate() {
                    let value = case.float(argument).values[at];
                    let [above, below, _] = [step, -step, 0.0].map(|step| {
                        case.float_mut(argument).values[at] = value + step;
                        if step == 0.0 { 0.0 } else { loss(&case) }
                    });
                    assert_near(
                        slope,
                        (above - below) / (2.0 * step),
                        step,
                        &(argument, at, &case),
                    );
                }
            }
        }
    }
}

fn notices_the_other_direction_and_nan() {
    let answers = |case: &Case| {
        let values = Expected::looped(case).values;
        gradients(case).into_iter().chain([Some(values)]).collect::<Vec<_>>()
    };
    for semiring in SEMIRINGS {
        for spec in few(semiring) {
            let case = Scores::FINE.draw(semiring, spec);
            let other = answers(&Case { reversed: !case.reversed, ..case.clone() });
            for (at, pair) in answers(&case).into_iter().zip(other).enumerate() {
                let (Some(right), Some(wrong)) = pair else { continue };
                let Array { values, dtype, .. } = &right.expected;
                let mut got: Vec<_> = values.iter().map(|&value| round(value, *dtype)).collect();
                assert_eq!(right.first_outside(&got), None, "{case:?}");
                // These gradients only mark states, which both directions' best paths may share.
                let may_agree = semiring == MaxPlus && [WEIGHTS, START, END].contains(&at);
                let agrees = may_agree && *values == wrong.expected.values;
                let noticed = right.first_outside(&wrong.expected.values).is_some();
                assert_eq!(noticed, !agrees, "{case:?}: answer {at}");
                got[0] = f64::NAN;
                assert_eq!(right.first_outside(&got), Some(0), "{case:?}");
            }
        }
    }
}
