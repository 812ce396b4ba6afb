//! Every result and its gradients by both parts, for every shape, layout and type of the arguments.

use super::draw::*;
use crate::prelude::*;

tests![
    match_the_loop(QUICK_AND_ALL),
    with_no_lengths_or_no_batch(BREADTHS),
    with_shared_arguments(BREADTHS),
    of_no_factors_or_one(BREADTHS),
    of_no_chains,
    of_one_factor_that_serves_every_step(QUICK_AND_ALL),
    of_transposed_views(BREADTHS),
    of_a_long_chain_are_exact(short_and_long(67, 1027), [2]),
    of_size([5], [1]),
    of_size([1, 3, 5], [(2, Need::FastCompiler)]),
    of_size([1, 3, 5, 16, 70], [(6, Need::Power)]),
    of_chains_that_load_both_parts_at_once(SIDES),
    in_type([DType::F64, DType::F16], [(1, Need::Nothing), (3, Need::FastCompiler)]),
    have_gradients_by_either_part_alone,
    keep_a_nan_in_its_chain(BREADTHS),
    are_nan_for_an_unchecked_length(BREADTHS),
    are_repeatable,
    of_a_long_chain_are_exact([1027], [(6, Need::Power)])
];

fn match_the_loop(driver: &Driver, breadth: Breadth) {
    for spec in specs(breadth, 8) {
        driver.check(&padded(spec));
    }
}

fn with_no_lengths_or_no_batch(driver: &Driver, breadth: Breadth) {
    for spec in specs(breadth, 1).into_iter().step_by(3) {
        driver.check(&draw(Spec { lengths: None, ..spec }));
        if !spec.ask.is_scaled() && breadth != Quick {
            driver.check(&padded(Spec { batch: &[], lengths: Some(&[1]), ..spec }));
        }
    }
}

/// The factors serve the whole batch, and then all else does.
fn with_shared_arguments(driver: &Driver, breadth: Breadth) {
    for spec in specs(breadth, 2).into_iter().filter(|spec| !spec.ask.is_scaled()) {
        for axes in [[&[][..], &[5], &[5], &[5]], [&[5], &[], &[1], &[1]]] {
            driver.check(&draw(Spec { axes: Some(axes), ..spec }));
        }
    }
}

fn of_no_factors_or_one(driver: &Driver, breadth: Breadth) {
    for spec in specs(breadth, 2).into_iter().step_by(if breadth == Exhaustive { 3 } else { 1 }) {
        for length in [0, 1] {
            driver.check(&draw(Spec { length, ..spec }));
        }
    }
}

fn of_no_chains(driver: &Driver) {
    for spec in few() {
        let batch = &[2, 0][2 - spec.batch.len()..];
        driver.check(&draw(Spec { batch, lengths: None, ..spec }));
    }
}

fn of_one_factor_that_serves_every_step(driver: &Driver, breadth: Breadth) {
    for spec in specs(breadth, 8).into_iter().filter(|spec| spec.ask == Ask::Affine) {
        driver.check(&draw(Spec { repeats: true, ..spec }));
    }
}

/// The two parts need not have the same strides.
fn of_transposed_views(driver: &Driver, breadth: Breadth) {
    for (at, spec) in specs(breadth, 2).into_iter().enumerate() {
        let mut case = padded(spec);
        case.feeds[1 - at % 2] = Feed::Transposed;
        driver.check(&case);
    }
}

/// Long enough to be cut into runs.
fn of_a_long_chain_are_exact(driver: &Driver, length: usize, results: usize) {
    for spec in few().into_iter().filter(|spec| !spec.ask.is_scaled()).take(results) {
        driver.check(&padded(Spec { length, fill: Fill::Integers, ..spec.ragged(&[2]) }));
    }
}

/// Dense factors, whose bounds are tight only while they are few, and then exact ones, for the
/// first `results` of the plain results.
fn of_size(driver: &Driver, size: usize, results: usize) {
    for spec in few().into_iter().filter(|spec| !spec.ask.is_scaled()).take(results) {
        let spec = Spec { size, length: 3, ..spec.ragged(&[2]) };
        driver.check(&padded(spec));
        driver.check(&padded(Spec { length: 9, fill: Fill::Integers, ..spec }));
    }
}

/// That takes a size that is a multiple of four, and no lengths.
fn of_chains_that_load_both_parts_at_once(driver: &Driver, side: Side) {
    driver.needs(Need::Power);
    let spec = Spec { size: 12, length: 9, ..spec(Source::Stack, Ask::Product, side) };
    driver.check(&padded(Spec { batch: &[2], lengths: None, fill: Fill::Integers, ..spec }));
}

fn in_type(driver: &Driver, dtype: DType, results: usize) {
    for spec in few().into_iter().take(results) {
        driver.check(&padded(Spec { dtype, ..spec }));
    }
}

fn have_gradients_by_either_part_alone(driver: &Driver) {
    for spec in few().into_iter().take(2) {
        for tracked in [false, true] {
            driver.check(&draw(spec).tracking(|argument| (argument < IMAGINARY) == tracked));
        }
    }
}

/// It is in the imaginary part alone, of the middle factor of chain 1.
fn keep_a_nan_in_its_chain(driver: &Driver, breadth: Breadth) {
    for spec in specs(breadth, 3) {
        let (clean, mut case) = (draw(spec), draw(spec));
        let number =
            case.indices.as_ref().map_or(5 + 2, |indices| 4 + indices.values[5 + 2] as usize);
        case.float_mut(IMAGINARY + FACTORS).values[number * 4 + 1] = f64::NAN;
        driver.check_spoilt(&clean, &case, &[1]);
    }
}

fn are_nan_for_an_unchecked_length(driver: &Driver, breadth: Breadth) {
    for spec in specs(breadth, 3) {
        let clean = Case { checked: false, ..draw(spec) };
        let lengths = Some(Array::ints(spec.batch, &[3, 6, -1, 1, 4]));
        driver.check_spoilt(&clean, &Case { lengths, ..clean.clone() }, &[1, 2]);
    }
}

/// Every chain adds to the gradient of one stack or table.
fn are_repeatable(driver: &Driver) {
    for spec in few().into_iter().take(2) {
        let spec = Spec { length: 19, axes: Some([&[], &[5], &[5], &[5]]), ..spec };
        driver.check_repeatable(&draw(spec));
    }
}
