//! A list that has no product gets an error that says why, with autodiff too.

use super::draw::*;
use crate::prelude::*;

tests![
    an_empty_list,
    shapes_that_do_not_meet,
    batch_axes_that_do_not_broadcast,
    too_few_axes,
    mixed_types([DType::F64, DType::F16]),
    factors_on_two_devices,
    a_result_or_a_copy_too_large_for_the_device,
];

/// Lists of ones. The driver scales only those of rank 4.
#[track_caller]
fn check_refusal(driver: &Driver, shapes: &[&[usize]], fits: Fits, phrases: &[&str]) {
    let factors = || shapes.iter().map(|shape| Array::filled(shape, 1.0, DType::F32)).collect();
    for view in [None, shapes.iter().all(|shape| shape.len() == 4).then_some(View::Mantissa)] {
        driver.check_refusal(&of_factors(factors(), view), fits, phrases);
    }
}

fn an_empty_list(driver: &Driver) {
    check_refusal(driver, &[], is!(NoFactors), &["`factors` is empty"]);
}

fn shapes_that_do_not_meet(driver: &Driver) {
    let turns: [(&[&[usize]], _); 4] = [
        (
            &[&[2, 3], &[3, 4], &[5, 6], &[6, 2]],
            "`factors[1]` has shape [3, 4] and `factors[2]` has shape [5, 6]",
        ),
        // Equal shapes that are not square.
        (&[&[2, 3], &[2, 3]], "`factors[0]` has shape [2, 3] and `factors[1]` has shape [2, 3]"),
        // Only batch axes broadcast.
        (&[&[1, 2, 4, 1], &[1, 2, 3, 4]], "[1, 2, 4, 1] and `factors[1]` has shape [1, 2, 3, 4]"),
        (&[&[2, 0], &[3, 2]], "`factors[0]` has shape [2, 0] and `factors[1]` has shape [3, 2]"),
    ];
    for (shapes, phrase) in turns {
        check_refusal(driver, shapes, is!(FactorShapes), &[phrase, "columns"]);
    }
    driver.check(&Shapes::new(&[2, 3, 4]).draw());
}

/// The two that clash need not be neighbours.
fn batch_axes_that_do_not_broadcast(driver: &Driver) {
    let shapes: &[&[_]] = &[&[1, 1, 2, 3], &[1, 2, 3, 3], &[5, 1, 3, 3], &[5, 3, 3, 4]];
    let phrase = "`factors[1]` has shape [1, 2, 3, 3] and `factors[3]` has shape [5, 3, 3, 4]";
    check_refusal(driver, shapes, is!(FactorShapes), &[phrase, "batch axes"]);
}

fn too_few_axes(driver: &Driver) {
    check_refusal(driver, &[&[3], &[3]], is!(Rank), &["`factors` has rank 1", "at least 2"]);
}

fn mixed_types(driver: &Driver, dtype: DType) {
    let factors =
        [Array::filled(&[1, 1, 2, 3], 1.0, DType::F32), Array::filled(&[1, 1, 3, 4], 1.0, dtype)];
    let phrases = [&format!("has type {}", dtype.name()), "expected f32"];
    for view in [None, Some(View::Mantissa)] {
        driver.check_refusal(&of_factors(factors.to_vec(), view), is!(MixedTypes), &phrases);
    }
}

fn factors_on_two_devices(driver: &Driver) {
    let factors = [driver, &driver.elsewhere()].map(|on| on.shaped(&abc()[..1], &[2, 2]));
    assert_refused(driver.multi_dot(factors.into(), false), is!(DeviceMismatch), &["`factors`"]);
}

/// Each would take 256 TiB or more.
fn a_result_or_a_copy_too_large_for_the_device(driver: &Driver) {
    driver.needs(Need::Views);
    let ones = |shape: [usize; 2]| driver.op(driver.floats(vec![1.0], &[1, 1]), Op::Expand(&shape));
    let outer = driver.multi_dot(vec![ones([1 << 23, 1]), ones([1, 1 << 23])], false);
    assert_refused(outer, is!(TooLarge), &["the result is too large"]);
    let copied = driver.multi_dot(vec![ones([1, 1 << 23]), ones([1 << 23, 1 << 23])], false);
    assert_refused(copied, is!(TooLarge), &["the copy of a factor is too large"]);
}
