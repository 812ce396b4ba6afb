//! Every result and its gradients by both parts, for every shape, layout and type of the arguments.

use super::draw::*;
use super::reference::*;
use crate::driver::*;

driven![
    match_the_loop,
    with_no_lengths_or_no_batch,
    with_shared_arguments,
    of_no_factors_or_one,
    of_no_chains,
    of_one_factor_that_serves_every_step,
    of_transposed_views,
    of_a_long_chain_are_exact,
    of_size(1),
    of_size(3),
    of_size(5),
    of_size(16),
    of_size(70),
    of_chains_that_load_both_parts_at_once,
    in_type(DType::F64),
    in_type(DType::F16),
    have_gradients_by_either_part_alone,
    keep_a_nan_in_its_chain,
    are_nan_for_an_unchecked_length,
    are_repeatable,
];

fn match_the_loop(driver: &Driver) {
    for spec in affordable(driver.host, 8) {
        check(driver, &padded(spec));
    }
}

fn with_no_lengths_or_no_batch(driver: &Driver) {
    for spec in affordable(driver.host, 1).into_iter().step_by(3) {
        check(driver, &draw(Spec { lengths: None, ..spec }));
        if !spec.ask.is_scaled() && !driver.host.is_software_gpu() {
            check(driver, &padded(Spec { batch: &[], lengths: Some(&[1]), ..spec }));
        }
    }
}

/// The factors serve the whole batch, and then all else does.
fn with_shared_arguments(driver: &Driver) {
    for spec in affordable(driver.host, 2).into_iter().filter(|spec| !spec.ask.is_scaled()) {
        for axes in [[&[][..], &[5], &[5], &[5]], [&[5], &[], &[1], &[1]]] {
            check(driver, &draw(Spec { axes: Some(axes), ..spec }));
        }
    }
}

fn of_no_factors_or_one(driver: &Driver) {
    for spec in
        affordable(driver.host, 2).into_iter().step_by(if driver.host.is_cpu() { 3 } else { 1 })
    {
        for length in [0, 1] {
            check(driver, &draw(Spec { length, ..spec }));
        }
    }
}

fn of_no_chains(driver: &Driver) {
    for spec in few() {
        let batch = &[2, 0][2 - spec.batch.len()..];
        check(driver, &draw(Spec { batch, lengths: None, ..spec }));
    }
}

fn of_one_factor_that_serves_every_step(driver: &Driver) {
    let specs = affordable(driver.host, 8).into_iter().filter(|spec| spec.ask == Ask::Affine);
    for spec in specs {
        check(driver, &draw(Spec { repeats: true, ..spec }));
    }
}

/// The two parts need not have the same strides.
fn of_transposed_views(driver: &Driver) {
    for (at, spec) in affordable(driver.host, 2).into_iter().enumerate() {
        let mut case = padded(spec);
        let part = if at % 2 == 0 { imaginary(&mut case) } else { &mut case };
        part.feed = Feed::Transposed;
        check(driver, &case);
    }
}

/// Long enough to be cut into runs.
fn of_a_long_chain_are_exact(driver: &Driver) {
    let length = if driver.host.is_slow_dispatch() { 67 } else { 1027 };
    let specs = few().into_iter().filter(|spec| !spec.ask.is_scaled());
    for spec in specs.take(if driver.host.is_powerful() { usize::MAX } else { 2 }) {
        let spec = Spec { length, batch: &[2], lengths: Some(&[2]), fill: Fill::Integers, ..spec };
        check(driver, &padded(spec));
    }
}

/// Dense factors, whose bounds are tight only while they are few, and then exact ones. A software
/// GPU tries one size that takes a cube.
fn of_size(driver: &Driver, size: usize) -> Outcome {
    let host = driver.host;
    if size > 5 || (host.is_software_gpu() && size != 5) {
        host.needs_power()?;
    }
    let most =
        if host.is_powerful() { usize::MAX } else { 2 - usize::from(host.is_software_gpu()) };
    for spec in few().into_iter().take(most).filter(|spec| !spec.ask.is_scaled()) {
        let spec = Spec { size, length: 3, batch: &[2], lengths: Some(&[2]), ..spec };
        check(driver, &padded(spec));
        check(driver, &padded(Spec { length: 9, fill: Fill::Integers, ..spec }));
    }
    Ok(())
}

/// That takes a side that is a multiple of four, and no lengths.
fn of_chains_that_load_both_parts_at_once(driver: &Driver) -> Outcome {
    driver.host.needs_power()?;
    for side in [Side::Left, Side::Right] {
        let spec = Spec { size: 12, length: 9, ..spec(Source::Stack, Ask::Product, side) };
        check(driver, &padded(Spec { batch: &[2], lengths: None, fill: Fill::Integers, ..spec }));
    }
    Ok(())
}

fn in_type(driver: &Driver, dtype: DType) -> Outcome {
    driver.needs_type(dtype)?;
    for spec in few().into_iter().take(if driver.host.is_software_gpu() { 1 } else { 3 }) {
        check(driver, &padded(Spec { dtype, ..spec }));
    }
    Ok(())
}

fn have_gradients_by_either_part_alone(driver: &Driver) {
    for spec in few().into_iter().take(2) {
        for tracked in [false, true] {
            let mut case = Case { tracked: [tracked; 5], ..draw(spec) };
            imaginary(&mut case).tracked = [!tracked; 5];
            check(driver, &case);
        }
    }
}

/// The result of each `spoilt` chain holds NaN, and the others are those of `clean`.
#[track_caller]
fn assert_only_spoilt(driver: &Driver, clean: &Case, case: &Case, spoilt: &[usize]) {
    let parts = if case.ask.view().is_log() { 1 } else { 2 };
    let (expected, got) = (Expected::new(clean), driver.answer(case));
    for (expected, got) in expected.values.iter().zip(halves(&got)).take(parts) {
        expected.assert_spoilt(&got.values, spoilt, "the result", case);
    }
}

/// It is in the imaginary part alone, of the middle factor of chain 1.
fn keep_a_nan_in_its_chain(driver: &Driver) {
    for spec in affordable(driver.host, 3) {
        let (clean, mut case) = (draw(spec), draw(spec));
        let number =
            case.indices.as_ref().map_or(5 + 2, |indices| 4 + indices.values[5 + 2] as usize);
        imaginary(&mut case).float_mut(FACTORS).values[number * 4 + 1] = f64::NAN;
        assert_only_spoilt(driver, &clean, &case, &[1]);
    }
}

fn are_nan_for_an_unchecked_length(driver: &Driver) {
    for spec in affordable(driver.host, 3) {
        let clean = Case { checked: false, ..draw(spec) };
        let lengths = Some(Array::ints(&[5], &[3, 6, -1, 1, 4]));
        assert_only_spoilt(driver, &clean, &Case { lengths, ..clean.clone() }, &[1, 2]);
    }
}

/// Every chain adds to the gradient of one stack or table.
fn are_repeatable(driver: &Driver) {
    for spec in few().into_iter().take(2) {
        let case = draw(Spec { length: 19, axes: Some([&[], &[5], &[5], &[5]]), ..spec });
        let [first, again] = [Checkpointing::None, Checkpointing::Balanced]
            .map(|checkpointing| driver.train(&Case { checkpointing, ..case.clone() }).bits());
        assert!(!first.iter().any(|&bits| f64::from_bits(bits).is_nan()), "{case:?}: NaN");
        assert!(first == again, "{case:?}: the bits differ");
    }
}
