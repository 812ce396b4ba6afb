//! The reference for cases is right, and its bounds notice a wrong answer.

use crate::driver::*;

pub const TESTS: &[(&str, fn())] = &[
    (
        "steps::checker::steps_are_the_products_that_they_name",
        steps_are_the_products_that_they_name,
    ),
    (
        "steps::checker::the_backward_loop_matches_differences",
        the_backward_loop_matches_differences,
    ),
    ("steps::checker::notices_the_other_direction_and_nan", notices_the_other_direction_and_nan),
    (
        "steps::checker::long_chains_of_integers_allow_no_error",
        long_chains_of_integers_allow_no_error,
    ),
];

/// The five factors of a case with no batch, multiplied out.
fn factors(case: &Case) -> Vec<Matrix> {
    let stored = Matrix::split(3, &case.float(FACTORS).values);
    let factor = |at: usize| match (&case.indices, &case.floats[WEIGHTS]) {
        (Some(indices), _) => stored[indices.values[at] as usize].clone(),
        (_, Some(weights)) => {
            let first = if at == 0 { Matrix::identity(3) } else { stored[0].clone() };
            reference::product(
                &[first, Matrix::diagonal(&weights.values[3 * at..][..3])],
                Side::Right,
            )
        }
        _ => stored[at].clone(),
    };
    (0..5).map(factor).collect()
}

fn steps_are_the_products_that_they_name() {
    for spec in cross(&SOURCES, &[Ask::Prefixes, Ask::Suffixes, Ask::States]) {
        for reversed in [false, true] {
            let case = Spec { reversed, batch: &[], lengths: Some(&[1]), ..spec }.draw();
            let mut walked = factors(&case);
            walked[case.used(0)..].fill(Matrix::identity(3));
            if reversed {
                walked.reverse();
            }
            let step = |position: usize| {
                let at = if reversed { 4 - position } else { position };
                let part = if spec.ask == Ask::Suffixes { &walked[at..] } else { &walked[..=at] };
                let product = reference::product(part, spec.side);
                match &case.floats[START] {
                    Some(start) => reference::push_rows(&start.values, &product.on(spec.side)),
                    None => product.entries,
                }
            };
            let named: Vec<_> = (0..5).flat_map(step).collect();
            let named = Array::new(&case.result_shape(), named, DType::F32);
            Reference::new(&case).values().assert_holds(&named, "the definition", &case);
        }
    }
}

fn the_backward_loop_matches_differences() {
    let mut specs = cross(&SOURCES, &[&PLAIN[..], &views()].concat());
    specs.extend(
        cross(&SOURCES, &[Ask::Affine]).into_iter().map(|spec| Spec { repeats: true, ..spec }),
    );
    for (at, spec) in specs.into_iter().enumerate() {
        let spec = Spec {
            batch: &[2, 2],
            axes: Some([&[2], &[2, 1], &[], &[2]]),
            lengths: Some(&[2, 2]),
            ..spec
        };
        let case = Spec { reversed: at % 3 == 0, fill: Fill::Signed, ..spec }.draw();
        let reference = Reference::new(&case);
        for (looped, differences) in
            reference.gradients().iter().flatten().zip(reference.differences().iter().flatten())
        {
            differences.assert_holds(&looped.expected, "the backward loop", &case);
        }
    }
}

fn notices_the_other_direction_and_nan() {
    let answers = |case: &Case| {
        let reference = Reference::new(case);
        reference.gradients().into_iter().flatten().chain([reference.values()]).collect::<Vec<_>>()
    };
    for spec in cross(&SOURCES, &[&PLAIN[..], &views()].concat()) {
        let case = Spec { fill: Fill::Signed, table_len: 50, ..spec }.draw();
        let other = answers(&Case { reversed: true, ..case.clone() });
        for (right, wrong) in answers(&case).iter().zip(other) {
            let mut got: Vec<_> =
                right.expected.values.iter().map(|&value| round(value, DType::F32)).collect();
            assert_eq!(right.first_outside(&got), None, "{case:?}");
            assert!(right.first_outside(&wrong.expected.values).is_some(), "{case:?}");
            got[0] = f64::NAN;
            assert_eq!(right.first_outside(&got), Some(0), "{case:?}");
        }
    }
}

/// With cancellation, any other bound would be wider than the gradients themselves.
fn long_chains_of_integers_allow_no_error() {
    for spec in alternating(&SOURCES, &[Ask::Prefixes, Ask::Affine]) {
        let case = Spec { length: 2051, fill: Fill::Integers, ..spec }.draw();
        for gradient in Reference::new(&case).gradients().iter().flatten() {
            assert!(gradient.errors.iter().all(|&error| error == 0.0), "{case:?}");
            assert!(gradient.expected.values.iter().any(|&value| value != 0.0), "{case:?}");
        }
    }
}
