//! What is asked of gradients beyond their values on ordinary chains.

use crate::prelude::*;

tests![
    pass_through_singular_factors,
    pass_through_a_zero_factor,
    reach_only_the_tracked_arguments,
    of_one_tensor_used_as_two_arguments,
    of_an_unused_table_entry_are_zero,
    of_a_table_are_summed_in_blocks([(16, Need::Nothing), (20, Need::Speed), (23, Need::Gpu)]),
    are_repeatable,
];

fn asks() -> Vec<Ask> {
    let logs = [Ask::ScaledProduct(View::LogAbs), Ask::ScaledApply(View::LogNorm)];
    [&results()[..], &logs].concat()
}

/// Every matrix has a zero row and two equal columns, and every weight vector a zero.
fn pass_through_singular_factors(driver: &Driver) {
    for spec in alternating(&SOURCES, &asks()) {
        let mut case = spec.draw();
        for (at, row) in case.float_mut(FACTORS).values.chunks_mut(3).enumerate() {
            row[2] = row[1];
            if at % 3 == 0 {
                row.fill(0.0);
            }
        }
        if let Some(weights) = &mut case.floats[WEIGHTS] {
            weights.values.iter_mut().step_by(3).for_each(|weight| *weight = 0.0);
        }
        driver.check_differences(&case);
    }
}

/// Factor 2 of the first chain is zero. Its own gradient is not.
fn pass_through_a_zero_factor(driver: &Driver) {
    for spec in alternating(&SOURCES, &asks()) {
        let mut case = Spec { table_len: 5, ..spec }.draw();
        if let Some(indices) = &mut case.indices {
            indices.values[..5].copy_from_slice(&[0.0, 4.0, 2.0, 0.0, 1.0]);
        }
        match spec.source {
            Source::Markov => case.float_mut(WEIGHTS).values[6..9].fill(0.0),
            _ => case.float_mut(FACTORS).values[18..27].fill(0.0),
        }
        driver.check_differences(&case);
    }
}

/// Under balanced checkpointing the others are recomputed although they are not tracked.
fn reach_only_the_tracked_arguments(driver: &Driver) {
    for spec in alternating(&SOURCES, &[Ask::Affine]) {
        let case = spec.draw();
        for argument in (0..4).filter(|&argument| case.floats[argument].is_some()) {
            for checkpointing in STRATEGIES {
                driver.check(&case.tracking(|other| other == argument).under(checkpointing));
            }
        }
    }
}

fn of_one_tensor_used_as_two_arguments(driver: &Driver) {
    let markov =
        Spec { length: 3, batch: &[], ..Spec::new(Source::Markov, Ask::Affine, Side::Right) };
    let rows = Spec { batch: &[3], axes: Some([&[], &[], &[3], &[3]]), ..markov };
    let stack = Spec { source: Source::Stack, ask: Ask::Affine, side: Side::Left, ..rows };
    let pairs = [
        (markov, [WEIGHTS, BIAS]),
        (markov, [FACTORS, WEIGHTS]),
        (rows, [FACTORS, START]),
        (stack, [FACTORS, BIAS]),
    ];
    for (spec, twins @ [first, second]) in pairs {
        let mut case = Case { twins: Some(twins), ..spec.draw() };
        assert_eq!(case.float(first).shape, case.float(second).shape);
        case.floats[second] = case.floats[first].clone();
        for checkpointing in STRATEGIES {
            driver.check(&case.clone().under(checkpointing));
        }
    }
}

/// The entry is NaN, which must reach no other entry's gradient either.
fn of_an_unused_table_entry_are_zero(driver: &Driver) {
    for spec in alternating(&[Source::Table], &results()) {
        let mut case =
            Spec { axes: Some([&[], spec.batch, spec.batch, spec.batch]), ..spec }.draw();
        case.indices.as_mut().unwrap().values.iter_mut().for_each(|index| *index = index.max(1.0));
        case.float_mut(FACTORS).values[..9].fill(f64::NAN);
        driver.check(&case);
    }
}

/// Each repeat of the identity adds the same 0.1. One running sum of m such terms drifts by about
/// m·u/6, and √m blocks of √m terms by at most 2√m·u.
fn of_a_table_are_summed_in_blocks(driver: &Driver, log: usize) {
    let (length, term) = ((1 << log) + 3, round(0.1, DType::F32));
    let mut case =
        Spec { batch: &[], ..Spec::new(Source::Table, Ask::Product, Side::Right) }.draw();
    case.floats[FACTORS] =
        Some(Array::new(&[2, 3, 3], Matrix::identity(3).entries.repeat(2), DType::F32));
    case.upstream.values.fill(term);
    let mut indices = Array::filled(&[length], 1.0, DType::I32);
    indices.values[length / 2] = 0.0;
    case.indices = Some(indices);

    let got = driver.train(&case).gradients[FACTORS].take().expect("a gradient");
    let expected = [1, length - 1].map(|count| Matrix::filled(3, count as f64 * term));
    let tolerance = bound::FEW * bound::random_walk(length, 1, DType::F32);
    for (got, expected) in Matrix::split(3, &got.values).iter().zip(&expected) {
        assert_entries(got, expected, tolerance, &length);
    }
}

/// Many chains add to one table or transition, and to one start.
fn are_repeatable(driver: &Driver) {
    for (size, length) in [(3, 301), (10, 33)] {
        for spec in &cover()[..4] {
            let batch = &[3, 5];
            let factors: &[usize] = if spec.source == Source::Stack { &[3, 1] } else { &[] };
            let lengths = (!spec.ask.has_start()).then_some(&batch[..]);
            let axes = Some([factors, batch, &[5], &[]]);
            driver.check_repeatable(&Spec { size, length, batch, axes, lengths, ..*spec }.draw());
        }
    }
}
