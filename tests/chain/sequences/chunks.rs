//! Scaled results at each position, and chains that go on from a scaled state.

use super::check;
use crate::prelude::*;

tests![
    scaled_scans_match_the_loop(QUICK_AND_ALL, [3], [DType::F32]),
    scaled_scans_match_the_loop([Quick], [(6, Need::Time), (20, Need::Time)], [DType::F32]),
    scaled_scans_match_the_loop([Quick], [(3, Need::ManyCalls)], [DType::F64, DType::F16]),
    scaled_scans_keep_entries_far_apart([(Ask::ScaledStates(View::LogAbs), Need::ManyCalls)]),
    scaled_scans_keep_entries_far_apart([(Ask::ScaledPrefixes(View::LogAbs), Need::ManyCalls)]),
    two_chunks_equal_the_whole([Source::Markov], [DType::F32]),
    two_chunks_equal_the_whole([(Source::Stack, Need::ManyCalls)], [DType::F32, DType::F64]),
    two_chunks_pass_a_gradient_through_a_zero([(Side::Right, Need::ManyCalls)]),
    two_chunks_keep_entries_far_apart([(Ask::ScaledApply(View::LogAbs), Need::ManyCalls)]),
];

fn scaled_scans_match_the_loop(driver: &Driver, breadth: Breadth, size: usize, dtype: DType) {
    let mut specs =
        cross(&SOURCES, &[VIEWS.map(Ask::ScaledStates), VIEWS.map(Ask::ScaledPrefixes)].concat());
    if breadth == Quick {
        specs = vec![
            Spec::new(Source::Markov, Ask::ScaledStates(View::LogSum), Side::Right),
            Spec::new(Source::Stack, Ask::ScaledPrefixes(View::Mantissa), Side::Left),
        ];
    }
    for (at, spec) in specs.into_iter().enumerate() {
        let length = if breadth == Quick && dtype.size() > 2 { 70 } else { 5 };
        let spec = Spec { size, length, dtype, reversed: at % 3 == 1, ..spec.ragged(&[3]) };
        check(driver, &spoil_padding(spec.draw()));
    }
}

/// The first state falls to 2^-800 of the second, and then comes back.
fn falling_and_rising(ask: Ask) -> Case {
    let factor = |first: f64| Matrix::new([[first, 0.5], [0.0, 1.0 / first]]);
    let factors = [vec![factor(two_to(-10)); 40], vec![factor(two_to(10)); 40]].concat();
    let mut case =
        Spec { size: 2, length: 80, batch: &[1], ..Spec::new(Source::Stack, ask, Side::Right) }
            .draw();
    case.float_mut(FACTORS).values = flatten(&factors);
    case
}

fn scaled_scans_keep_entries_far_apart(driver: &Driver, ask: Ask) {
    check(driver, &falling_and_rising(ask));
}

fn two_chunks_equal_the_whole(driver: &Driver, source: Source, dtype: DType) {
    let spec = Spec::new(source, Ask::ScaledApply(View::LogSum), Side::Right);
    check(driver, &Case { cut: Some(4), ..Spec { length: 9, dtype, ..spec }.draw() });
}

/// At the cut the second entry is zero, and the first is far outside the range of f32.
fn two_chunks_pass_a_gradient_through_a_zero(driver: &Driver, side: Side) {
    for gain in [two_to(-40), two_to(40)] {
        let spec = Spec::new(Source::Stack, Ask::ScaledApply(View::LogSum), side);
        let mut case = Spec { size: 2, length: 6, batch: &[1], ..spec }.draw();
        let factors =
            [vec![Matrix::diagonal(&[gain; 2]); 5], vec![Matrix::filled(2, 1.0)]].concat();
        case.float_mut(FACTORS).values = flatten(&factors);
        case.float_mut(START).values = vec![1.0, 0.0];
        check(driver, &Case { cut: Some(5), ..case });
    }
}

fn two_chunks_keep_entries_far_apart(driver: &Driver, ask: Ask) {
    check(driver, &Case { cut: Some(40), ..falling_and_rising(ask) });
}
