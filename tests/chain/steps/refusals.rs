//! Lengths, shapes and types that do not suit get an error that names them, with autodiff too.

use crate::driver::*;

driven![
    a_length_out_of_range,
    a_length_that_would_wrap_into_range,
    a_bad_index_within_a_length,
    batch_axes_that_do_not_broadcast,
    axes_that_do_not_suit_the_factors,
    too_few_axes,
    a_result_of_the_wrong_rank,
    mixed_types,
];

fn spec(source: Source, ask: Ask) -> Spec {
    Spec { batch: &[2, 3], lengths: Some(&[2, 3]), ..Spec::new(source, ask, Side::Right) }
}

/// A case that has every float argument.
fn full() -> Case {
    spec(Source::Markov, Ask::Affine).draw()
}

fn reshaped(argument: usize, shape: &[usize]) -> Case {
    let mut case = full();
    case.floats[argument] = Some(Array::filled(shape, 1.0, DType::F32));
    case
}

fn a_length_out_of_range(driver: &Driver) {
    let fits = |error: &_| matches!(error, ChainError::LengthOutOfRange { .. });
    for (at, Spec { source, ask, .. }) in alternating(&SOURCES, &results()).into_iter().enumerate()
    {
        let (mut case, length) = (spec(source, ask).draw(), [-1, 6, i32::MIN, i32::MAX, 7][at % 5]);
        case.lengths.as_mut().unwrap().values[4..].fill(length.into());
        driver.check_refusal(
            &case,
            fits,
            &["`lengths`", &format!("holds {length} "), "[1, 1]", "0 to 5"],
        );
    }
    let mut empty = Spec { length: 0, ..spec(Source::Stack, Ask::Product) }.draw();
    empty.lengths.as_mut().unwrap().values[2] = 1.0;
    driver.check_refusal(&empty, fits, &["holds 1 ", "[0, 2]", "0 to 0"]);
    driver.check(&full());
}

fn a_length_that_would_wrap_into_range(driver: &Driver) -> Outcome {
    driver.needs_type(DType::I64)?;
    let mut case = full();
    case.lengths = Some(Array::filled(&[1], two_to(32) + 2.0, DType::I64));
    let fits = |error: &_| matches!(error, ChainError::LengthOutOfRange { .. });
    driver.check_refusal(&case, fits, &["holds 4294967298 ", "[0]"]);
    let got = driver.run(&Case { checked: false, ..case });
    assert!(got.values.iter().all(|value| value.is_nan()), "unchecked: {:?}", got.values);
    Ok(())
}

/// The position is one in the indices, although the lengths add a batch axis.
fn a_bad_index_within_a_length(driver: &Driver) {
    let mut case =
        Spec { axes: Some([&[], &[3], &[], &[]]), ..spec(Source::Table, Ask::Prefixes) }.draw();
    case.lengths = Some(Array::ints(&[2, 3], &[1, 2, 3, 1, 4, 3]));
    let indices = &mut case.indices.as_mut().unwrap().values;
    (indices[1], indices[5 + 3]) = (-7.0, 9.0);
    let fits = |error: &_| matches!(error, ChainError::IndexOutOfRange { .. });
    driver.check_refusal(&case, fits, &["`indices`", "holds 9 ", "position [1, 3]", "0 to 3"]);
}

fn batch_axes_that_do_not_broadcast(driver: &Driver) {
    let cases = [
        (reshaped(WEIGHTS, &[4, 5, 3]), "`weights` [4]"),
        (reshaped(START, &[3, 3, 3]), "`start` [3, 3]"),
        (reshaped(BIAS, &[3, 2, 5, 3]), "`bias` [3, 2]"),
        (Case { lengths: Some(Array::ints(&[2], &[1, 1])), ..full() }, "`lengths` [2]"),
    ];
    for (case, phrase) in cases {
        let fits = |error: &_| matches!(error, ChainError::Broadcast { .. });
        driver.check_refusal(&case, fits, &["`transition` [2, 3]", phrase]);
    }
}

fn axes_that_do_not_suit_the_factors(driver: &Driver) {
    let cases: [(_, &[_], _); 6] = [
        (WEIGHTS, &[5, 2], "[..b, n, 3]"),
        (START, &[4], "[..b, 3]"),
        (START, &[2, 3, 1], "[..b, 3]"),
        (BIAS, &[2, 3, 5, 2], "[..b, 5, 3]"),
        (BIAS, &[2, 3, 4, 3], "[..b, 5, 3]"),
        (BIAS, &[2, 3, 1, 3], "[..b, 5, 3]"),
    ];
    for (argument, shape, expected) in cases {
        let fits = |error: &_| matches!(error, ChainError::Shape { .. });
        let phrases = [&format!("`{}` has shape {shape:?}", NAMES[argument]), expected];
        driver.check_refusal(&reshaped(argument, shape), fits, &phrases);
    }
    let fits = |error: &_| matches!(error, ChainError::NotSquare { .. });
    driver.check_refusal(&reshaped(FACTORS, &[2, 3]), fits, &["`transition`", "2×3"]);
}

fn too_few_axes(driver: &Driver) {
    for (argument, name) in [(FACTORS, "`transition`"), (WEIGHTS, "`weights`"), (BIAS, "`bias`")] {
        let fits = |error: &_| matches!(error, ChainError::Rank { .. });
        driver.check_refusal(&reshaped(argument, &[3]), fits, &[name, "rank 1", "at least 2"]);
    }
}

/// One batch axis is asked for, and the factors have two.
fn a_result_of_the_wrong_rank(driver: &Driver) {
    let results = [
        (Ask::Prefixes, "[2, 3, 5, 3, 3]"),
        (Ask::Suffixes, "[2, 3, 5, 3, 3]"),
        (Ask::Apply, "[2, 3, 3]"),
        (Ask::States, "[2, 3, 5, 3]"),
        (Ask::Affine, "[2, 3, 5, 3]"),
    ];
    for (ask, shape) in results {
        let axes = Some([&[2, 3][..], &[], &[3], &[3]]);
        let case = Spec { batch: &[3], axes, ..spec(Source::Stack, ask) }.draw();
        let fits = |error: &_| matches!(error, ChainError::ResultRank { .. });
        driver.check_refusal(&case, fits, &[shape]);
    }
}

fn mixed_types(driver: &Driver) -> Outcome {
    let dtype = if driver.needs_type(DType::F64).is_ok() { DType::F64 } else { DType::F16 };
    driver.needs_type(dtype)?;
    for argument in [WEIGHTS, START, BIAS] {
        let mut case = full().under(Checkpointing::None);
        case.float_mut(argument).dtype = dtype;
        let fits = |error: &_| matches!(error, ChainError::MixedTypes { .. });
        let found = format!("`{}` has type {}", NAMES[argument], dtype.name());
        driver.check_refusal(&case, fits, &[&found, "expected f32"]);
    }
    Ok(())
}
