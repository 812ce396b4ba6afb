//! Lengths, shapes and types that do not suit get an error that names them, with autodiff too.

use crate::prelude::*;

tests![
    a_length_out_of_range,
    a_length_that_would_wrap_into_range,
    a_bad_index_within_a_length,
    batch_axes_that_do_not_broadcast,
    lengths_that_lack_an_axis,
    lengths_are_told_the_shapes_that_suit,
    axes_that_do_not_suit_the_factors,
    too_few_axes,
    a_result_of_the_wrong_rank,
    mixed_types([DType::F64, DType::F16]),
];

fn spec(source: Source, ask: Ask) -> Spec {
    Spec { batch: &[2, 3], lengths: Some(&[2, 3]), ..Spec::new(source, ask, Side::Right) }
}

/// A case that has every float argument.
fn full() -> Case {
    spec(Source::Markov, Ask::Affine).draw()
}

fn a_length_out_of_range(driver: &Driver) {
    for (at, Spec { source, ask, .. }) in alternating(&SOURCES, &results()).into_iter().enumerate()
    {
        let (mut case, length) = (spec(source, ask).draw(), [-1, 6, i32::MIN, i32::MAX, 7][at % 5]);
        case.lengths.as_mut().unwrap().values[4..].fill(length.into());
        let phrases = ["`lengths`", &format!("holds {length} "), "[1, 1]", "0 to 5"];
        driver.check_refusal(&case, is!(LengthOutOfRange), &phrases);
    }
    let mut empty = Spec { length: 0, ..spec(Source::Stack, Ask::Product) }.draw();
    empty.lengths.as_mut().unwrap().values[2] = 1.0;
    driver.check_refusal(&empty, is!(LengthOutOfRange), &["holds 1 ", "[0, 2]", "0 to 0"]);
    driver.check(&full());
}

fn a_length_that_would_wrap_into_range(driver: &Driver) {
    driver.needs(Need::Type(DType::I64));
    let mut case = full();
    case.lengths = Some(Array::filled(&[1], two_to(32) + 2.0, DType::I64));
    driver.check_refusal(&case, is!(LengthOutOfRange), &["holds 4294967298 ", "[0]"]);
    let got = driver.run(&Case { checked: false, ..case });
    assert!(got.values.iter().all(|value| value.is_nan()), "unchecked: {:?}", got.values);
}

/// The position is one in the indices, although the lengths add a batch axis.
fn a_bad_index_within_a_length(driver: &Driver) {
    let mut case =
        Spec { axes: Some([&[], &[3], &[], &[]]), ..spec(Source::Table, Ask::Prefixes) }.draw();
    case.lengths = Some(Array::ints(&[2, 3], &[1, 2, 3, 1, 4, 3]));
    let indices = &mut case.indices.as_mut().unwrap().values;
    (indices[1], indices[5 + 3]) = (-7.0, 9.0);
    let phrases = ["`indices`", "holds 9 ", "position [1, 3]", "0 to 3"];
    driver.check_refusal(&case, is!(IndexOutOfRange), &phrases);
}

fn batch_axes_that_do_not_broadcast(driver: &Driver) {
    let cases = [
        (full().reshaped(WEIGHTS, &[4, 5, 3]), "`weights` [4]"),
        (full().reshaped(START, &[3, 3, 3]), "`start` [3, 3]"),
        (full().reshaped(BIAS, &[3, 2, 5, 3]), "`bias` [3, 2]"),
        (Case { lengths: Some(Array::ints(&[1, 2], &[1, 1])), ..full() }, "`lengths` [1, 2]"),
    ];
    for (case, phrase) in cases {
        driver.check_refusal(&case, is!(Broadcast), &["`transition` [2, 3]", phrase]);
    }
}

/// Both axes have the size of the lengths, so either could be meant.
fn lengths_that_lack_an_axis(driver: &Driver) {
    let phrases = ["`lengths` has shape [2], expected [2, 1] or [1, 2],"];
    let square = |spec| Spec { size: 1, length: 3, batch: &[2, 2], lengths: Some(&[2]), ..spec };
    for spec in alternating(&SOURCES, &results()).into_iter().map(square) {
        driver.check_refusal(&spec.draw(), is!(Shape), &phrases);
    }
    let stack = |ask| square(spec(Source::Stack, ask));
    for ask in [Ask::Total, Ask::TotalF64, Ask::Marginals, Ask::BestPath] {
        driver.check_refusal(&Case { algebra: Log, ..stack(ask).draw() }, is!(Shape), &phrases);
    }
    driver.check_refusal(&crate::complex::draw::draw(stack(Ask::Product)), is!(Shape), &phrases);
    let chain = Chain::new(driver.floats(vec![2.0; 12], &[2, 2, 3, 1, 1]));
    let planned = chain.clone().lengths(driver.list(&[1, 3])).plan(Ask::Product, &[]);
    assert_refused(planned, is!(Shape), &phrases);

    let got = chain.lengths(driver.indices(&[1, 3], &[2, 1])).product(4).unwrap();
    assert_eq!(got.values(), [2.0, 2.0, 8.0, 8.0]);
}

/// The batch is [2, 3], and only the start has both of its axes.
fn lengths_are_told_the_shapes_that_suit(driver: &Driver) {
    let axes = Some([&[3][..], &[], &[2, 3], &[]]);
    let case = Spec { axes, ..spec(Source::Stack, Ask::Apply) }.draw();
    for (count, expected) in [(2, "[2, 1], with"), (3, "[1, 3], with"), (4, "[2, 3] like")] {
        let phrase = format!("`lengths` has shape [{count}], expected {expected}");
        driver.check_refusal(&case.clone().with_lengths(&vec![1; count]), is!(Shape), &[&phrase]);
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
        let phrases = [&format!("`{}` has shape {shape:?}", NAMES[argument]), expected];
        driver.check_refusal(&full().reshaped(argument, shape), is!(Shape), &phrases);
    }
    let oblong = full().reshaped(FACTORS, &[2, 3]);
    driver.check_refusal(&oblong, is!(NotSquare), &["`transition`", "2×3"]);
}

fn too_few_axes(driver: &Driver) {
    for (argument, name) in [(FACTORS, "`transition`"), (WEIGHTS, "`weights`"), (BIAS, "`bias`")] {
        let case = full().reshaped(argument, &[3]);
        driver.check_refusal(&case, is!(Rank), &[name, "rank 1", "at least 2"]);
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
        driver.check_refusal(&case, is!(ResultRank), &[shape]);
    }
}

fn mixed_types(driver: &Driver, dtype: DType) {
    for argument in [WEIGHTS, START, BIAS] {
        let mut case = full().under(Checkpointing::None);
        case.float_mut(argument).dtype = dtype;
        let found = format!("`{}` has type {}", NAMES[argument], dtype.name());
        driver.check_refusal(&case, is!(MixedTypes), &[&found, "expected f32"]);
    }
}
