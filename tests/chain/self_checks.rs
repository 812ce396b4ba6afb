//! The reference is right, and the comparisons notice a wrong answer.

use crate::complex::draw as complex;
use crate::multi_dot::draw::Shapes;
use crate::prelude::*;
use crate::semirings::draw::{self as scores, SEMIRINGS, Scores};

self_checks![
    the_plain_products_agree,
    steps_are_the_products_that_they_name,
    the_loop_matches_enumeration,
    the_algebras_agree_with_real_chains,
    wide_numbers_pass_the_range_of_f64,
    the_backward_loop_matches_differences,
    long_chains_of_integers_allow_no_error,
    notices_swapped_and_dropped_factors,
    notices_nan_and_infinity,
    notices_another_case,
];

fn every_real_spec() -> Vec<Spec> {
    cross(&SOURCES, &[&PLAIN[..], &views()].concat())
}

fn the_plain_products_agree() {
    let (right, left) = ([[2.0, 2.0], [1.0, 2.0]], [[1.0, 1.0], [2.0, 4.0]]);
    assert_eq!(SIDES.map(|side| reference::product(&abc(), side)), [right, left].map(Matrix::new));
    let (table, indices) = Random::new(3).table(8, 40);
    for side in SIDES {
        let quick = reference::permutation_product(&table, &indices, side);
        assert_exact(&quick, &reference::indexed_product(&table, &indices, side), &side);
    }
}

/// The factor at a position of a case with no batch, multiplied out.
fn factor(case: &Case, at: usize) -> Matrix {
    let stored = Matrix::split(3, &case.float(FACTORS).values);
    match (&case.indices, &case.floats[WEIGHTS]) {
        _ if at >= case.used(0) => Matrix::identity(3),
        (Some(indices), _) => stored[indices.values[at] as usize].clone(),
        (_, Some(weights)) => {
            let pair = [stored[0].clone(), Matrix::diagonal(&weights.values[3 * at..][..3])];
            reference::product(&pair[usize::from(at == 0)..], Side::Right)
        }
        _ => stored[at].clone(),
    }
}

fn steps_are_the_products_that_they_name() {
    for spec in cross(&SOURCES, &[Ask::Prefixes, Ask::Suffixes, Ask::States]) {
        for reversed in [false, true] {
            let case = Spec { reversed, batch: &[], lengths: Some(&[1]), ..spec }.draw();
            let order = (0..5).map(|at| if reversed { 4 - at } else { at });
            let walked: Vec<_> = order.clone().map(|at| factor(&case, at)).collect();
            let step = |at: usize| {
                let part = if spec.ask == Ask::Suffixes { &walked[at..] } else { &walked[..=at] };
                let product = reference::product(part, spec.side);
                match &case.floats[START] {
                    Some(start) => reference::push_rows(&start.values, &product.on(spec.side)),
                    None => product.entries,
                }
            };
            let named =
                Array::new(&case.result_shape(), order.flat_map(step).collect(), DType::F32);
            Expected::new(&case).values.assert_holds(&named, "the definition", &case);
        }
    }
}

fn the_loop_matches_enumeration() {
    for algebra in SEMIRINGS {
        for spec in scores::all(algebra) {
            for scores in [Scores::WHOLE, Scores::SPARSE] {
                let case = scores.padded(algebra, Spec { length: 4, dtype: DType::F64, ..spec });
                let (looped, listed) = (Expected::new(&case), Expected::enumerated(&case));
                listed.values.assert_holds(&looped.values.expected, "the loop", &case);
                assert_eq!(looped.paths, listed.paths, "{case:?}");
            }
        }
    }
}

fn the_algebras_agree_with_real_chains() {
    for spec in scores::all(Log).into_iter().filter(|spec| !spec.ask.has_end()) {
        let case = Scores::FINE.draw(Log, spec);
        let floats = case.floats.iter().map(|array| Some(array.as_ref()?.map(f64::exp))).collect();
        let real = Case { algebra: Algebra::Real, floats, ..case.clone() };
        let logs = Expected::new(&real).values.expected.map(f64::ln);
        Expected::new(&case).values.assert_holds(&logs, "the real chain's logarithm", &case);
    }
    for spec in complex::all().into_iter().map(|spec| Spec { dtype: DType::F64, ..spec }) {
        let mut case = complex::draw(spec);
        case.floats[IMAGINARY..].iter_mut().flatten().for_each(|array| array.values.fill(0.0));
        let got = Expected::new(&case).values.expected;
        Expected::new(&spec.draw()).values.assert_holds(&got, "the complex loop", &case);
    }
}

/// Within one row the entries move 2^6000 apart, and come back.
fn wide_numbers_pass_the_range_of_f64() {
    let spec = Spec::new(Source::Stack, Ask::Apply, Side::Right);
    let mut case = Spec { size: 2, length: 60, batch: &[], ..spec }.draw();
    let apart = |shift: i64| [two_to(shift), 0.0, 0.0, two_to(-shift)].repeat(30);
    case.float_mut(FACTORS).values = [apart(100), apart(-100)].concat();
    assert_eq!(Expected::new(&case).values.expected.values, case.float(START).values);
}

/// Asserts that the loop's gradients are within `step · (1 + relative · |gradient|)` of
/// differences.
fn assert_slopes(case: &Case, step: f64, relative: f64) {
    let expected = Expected::new(case);
    for (argument, looped) in expected.gradients().into_iter().enumerate() {
        let Some(looped) = looped else { continue };
        for (&got, slope) in looped.expected.values.iter().zip(expected.slopes(argument, step)) {
            assert_near(got, slope, step * (1.0 + relative * got.abs()), &(argument, case));
        }
    }
}

fn the_backward_loop_matches_differences() {
    let repeated = cross(&SOURCES, &[Ask::Affine]).into_iter().map(|x| Spec { repeats: true, ..x });
    for (at, spec) in every_real_spec().into_iter().chain(repeated).enumerate() {
        let spec = Spec { axes: Some([&[2], &[2, 1], &[], &[2]]), ..spec.ragged(&[2, 2]) };
        let case = Spec { reversed: at % 3 == 0, fill: Fill::Signed, ..spec }.draw();
        let expected = Expected::new(&case);
        let [looped, differences] = [expected.gradients(), expected.differences()];
        for (looped, differences) in looped.iter().flatten().zip(differences.iter().flatten()) {
            differences.assert_holds(&looped.expected, "the backward loop", &case);
        }
    }
    // Five is prime to the four combinations of side and direction.
    for algebra in SEMIRINGS {
        for spec in scores::all(algebra).into_iter().filter(|x| x.ask.has_gradients()).step_by(5) {
            let spec = Spec { length: 4, axes: Some([&[], &[2], &[], &[2]]), ..spec.ragged(&[2]) };
            // The step is less than the scores' grain, so no best path changes.
            assert_slopes(&Scores::FINE.draw(algebra, spec), two_to(-20), 0.0);
        }
    }
    for spec in complex::all().into_iter().step_by(5) {
        let batch = &[1, 1][..spec.batch.len()];
        let case = complex::draw(Spec { length: 3, table_len: 2, batch, lengths: None, ..spec });
        assert_slopes(&case, two_to(-22), 1.0);
    }
    for view in VIEWS {
        let shapes = Shapes { fill: Fill::Positive, ..Shapes::scaled(&[2, 3, 4, 2], view) };
        let list = Shapes { batches: &[[2, 1], [1, 1], [1, 3]], ..shapes }.draw();
        assert_slopes(&list, two_to(-20), 0.0);
    }
}

/// With cancellation, any other bound would be wider than the gradients themselves.
fn long_chains_of_integers_allow_no_error() {
    for spec in alternating(&SOURCES, &[Ask::Prefixes, Ask::Affine]) {
        let case = Spec { length: 2051, fill: Fill::Integers, ..spec }.draw();
        for gradient in Expected::new(&case).gradients().iter().flatten() {
            assert!(gradient.errors.iter().all(|&error| error == 0.0), "{case:?}");
            assert!(gradient.expected.values.iter().any(|&value| value != 0.0), "{case:?}");
        }
    }
}

fn notices_swapped_and_dropped_factors() {
    for size in [2, 3, 17] {
        let length = affordable_length(size);
        let mut factors = Random::new(1).orthogonal(size, length, DType::F32);
        let right = reference::product(&factors, Side::Right);
        // Rotations of the plane commute, so take a pair that does not.
        let differ = |pair: &[Matrix]| {
            let [one, other] = SIDES.map(|side| reference::product(pair, side));
            !within_norm(&one, &other, 0.5)
        };
        let at = factors.windows(2).position(differ).unwrap();
        factors.swap(at, at + 1);
        let wrong = reference::product(&factors, Side::Right);

        let bound = bound::linear(length, size, DType::F32);
        assert!(within_norm(&right.rounded(DType::F32), &right, bound));
        assert!(!within_norm(&wrong, &right, bound));
        assert!(first_outside(&wrong.entries, &right.entries, bound).is_some());
    }
    let mut factors = Random::new(2).positive(3, 1001, DType::F32);
    let right = reference::product(&factors, Side::Right).entries;
    factors.remove(500);
    let wrong = reference::product(&factors, Side::Right).entries;
    assert!(first_outside(&wrong, &right, bound::linear(1001, 3, DType::F32)).is_some());
}

fn notices_nan_and_infinity() {
    let right = Matrix::identity(2);
    for (bad, at) in (0..4).flat_map(|at| [(f64::NAN, at), (f64::INFINITY, at)]) {
        let mut wrong = right.clone();
        wrong.entries[at] = bad;
        assert_eq!(first_outside(&wrong.entries, &right.entries, 1.0), Some(at));
        assert_eq!(first_outside(&right.entries, &wrong.entries, 1.0), Some(at));
        assert!(!within_norm(&wrong, &right, 1.0));
    }
}

/// Asserts that the bounds on a case's result and gradients allow rounding, but neither NaN nor the
/// answers of another case.
fn assert_noticed(case: &Case, other: &Case) {
    let [right, wrong] = [case, other].map(|case| {
        let expected = Expected::new(case);
        expected.gradients().into_iter().chain([Some(expected.values), expected.imaginary])
    });
    for (at, pair) in right.zip(wrong).enumerate() {
        let (Some(right), Some(wrong)) = pair else { continue };
        let mut got = right.expected.map(|value| round(value, right.expected.dtype)).values;
        assert_eq!(right.first_outside(&got), None, "{case:?}");
        let may_agree = match case.algebra {
            // These gradients only mark states, which the best paths of both cases may share.
            MaxPlus => [WEIGHTS, START, END].contains(&at),
            // Conjugated factors may change only the imaginary parts of the gradient and the result.
            Algebra::Complex => ![IMAGINARY + FACTORS, case.floats.len() + 1].contains(&at),
            _ => false,
        };
        let agrees = may_agree && right.expected.values == wrong.expected.values;
        let noticed = right.first_outside(&wrong.expected.values).is_some();
        assert_eq!(noticed, !agrees, "{case:?}: answer {at}");
        got[0] = f64::NAN;
        assert_eq!(right.first_outside(&got), Some(0), "{case:?}");
    }
}

/// The other case has the other direction, conjugated factors, or two factors swapped.
fn notices_another_case() {
    let real = |spec| Spec { fill: Fill::Signed, table_len: 50, ..spec }.draw();
    let scored =
        |algebra| scores::few(algebra).into_iter().map(move |x| Scores::FINE.draw(algebra, x));
    for case in every_real_spec().into_iter().map(real).chain(scored(Log)).chain(scored(MaxPlus)) {
        assert_noticed(&case, &Case { reversed: !case.reversed, ..case.clone() });
    }
    for spec in complex::few() {
        let (case, mut other) = (complex::draw(spec), complex::draw(spec));
        other.floats[IMAGINARY] = Some(case.float(IMAGINARY).map(|value| -value));
        assert_noticed(&case, &other);
    }
    let list = Shapes::new(&[2, 3, 3, 3, 4]).draw();
    let mut swapped = list.clone();
    swapped.floats.swap(1, 2);
    assert_noticed(&list, &swapped);
}
