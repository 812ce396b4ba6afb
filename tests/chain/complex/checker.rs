//! The reference agrees with the real one and with differences, and its bounds notice a conjugate.

use super::draw::*;
use super::reference::Expected;
use crate::driver::*;

pub const TESTS: &[(&str, fn())] = &[
    ("complex::checker::real_factors_give_the_real_result", real_factors_give_the_real_result),
    (
        "complex::checker::the_backward_loop_matches_differences",
        the_backward_loop_matches_differences,
    ),
    ("complex::checker::notices_conjugated_factors", notices_conjugated_factors),
];

fn real_factors_give_the_real_result() {
    for spec in all() {
        let mut case = draw(Spec { dtype: DType::F64, ..spec });
        imaginary(&mut case).floats.iter_mut().flatten().for_each(|array| array.values.fill(0.0));
        let [re, _] = Expected::new(&case).values;
        Reference::new(&case).values().assert_holds(&re.expected, "the complex loop", &case);
    }
}

fn the_backward_loop_matches_differences() {
    let step = two_to(-22);
    let loss = |case: &Case| -> f64 {
        let parts = Expected::new(case).values.into_iter().zip(case.parts());
        parts.map(|(part, case)| reference::dot(&part.expected.values, &case.upstream.values)).sum()
    };
    // Five is prime to the four combinations of side and direction.
    for spec in all().into_iter().step_by(5) {
        let batch = &[1, 1][..spec.batch.len()];
        let mut case = draw(Spec { length: 3, table_len: 2, batch, lengths: None, ..spec });
        for (which, gradients) in Expected::new(&case).gradients.into_iter().enumerate() {
            for (argument, looped) in gradients.into_iter().enumerate() {
                let slopes = looped.map_or(Vec::new(), |looped| looped.expected.values);
                for (at, slope) in slopes.into_iter().enumerate() {
                    let value = case.parts()[which].float(argument).values[at];
                    let [above, below, _] = [step, -step, 0.0].map(|step| {
                        let part = if which == 0 { &mut case } else { imaginary(&mut case) };
                        part.float_mut(argument).values[at] = value + step;
                        if step == 0.0 { 0.0 } else { loss(&case) }
                    });
                    let difference = (above - below) / (2.0 * step);
                    assert_near(slope, difference, step * (1.0 + slope.abs()), &(which, at, &case));
                }
            }
        }
    }
}

fn notices_conjugated_factors() {
    for spec in few() {
        let (case, mut other) = (draw(spec), draw(spec));
        imaginary(&mut other).float_mut(FACTORS).values.iter_mut().for_each(|im| *im = -*im);
        let [right, wrong] = [&case, &other].map(|case| {
            let Expected { values: [_, values], gradients: [_, [gradient, ..]], .. } =
                Expected::new(case);
            [values, gradient.expect("it is tracked")]
        });
        for (right, wrong) in right.iter().zip(wrong).filter(|(right, _)| !right.errors.is_empty())
        {
            let rounded = right.expected.map(|value| round(value, DType::F32));
            assert_eq!(right.first_outside(&rounded.values), None, "{case:?}");
            assert!(right.first_outside(&wrong.expected.values).is_some(), "{case:?}");
        }
    }
}
