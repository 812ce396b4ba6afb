//! A list that has no product gets an error that says why, with autodiff too.

use super::draw::Shapes;
use super::reference::check;
use crate::driver::*;

driven![
    an_empty_list,
    shapes_that_do_not_meet,
    batch_axes_that_do_not_broadcast,
    too_few_axes,
    mixed_types,
];

fn of_shapes(shapes: &[&[usize]]) -> List {
    let factors = shapes.iter().map(|shape| Array::filled(shape, 1.0, DType::F32)).collect();
    let list = Shapes::new(&[2, 3]).draw();
    List { factors, tracked: vec![true; shapes.len()], feed: Feed::Direct, ..list }
}

/// The driver scales only lists of rank 4.
#[track_caller]
fn check_refusal(driver: &Driver, list: &List, fits: fn(&ChainError) -> bool, phrases: &[&str]) {
    let scales = list.factors.iter().all(|factor| factor.shape.len() == 4);
    for view in [None, scales.then_some(View::Mantissa)] {
        let list = List { view, ..list.clone() };
        assert_error(driver.multiply(&list).err(), fits, phrases);
        assert_error(driver.train_list(&list).err(), fits, phrases);
    }
}

fn an_empty_list(driver: &Driver) {
    let fits = |error: &_| matches!(error, ChainError::NoFactors);
    check_refusal(driver, &of_shapes(&[]), fits, &["`factors` is empty"]);
}

fn shapes_that_do_not_meet(driver: &Driver) {
    let fits = |error: &_| matches!(error, ChainError::FactorShapes { .. });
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
        check_refusal(driver, &of_shapes(shapes), fits, &[phrase, "columns"]);
    }
    check(driver, &Shapes::new(&[2, 3, 4]).draw());
}

/// The two that clash need not be neighbours.
fn batch_axes_that_do_not_broadcast(driver: &Driver) {
    let list = of_shapes(&[&[1, 1, 2, 3], &[1, 2, 3, 3], &[5, 1, 3, 3], &[5, 3, 3, 4]]);
    let phrase = "`factors[1]` has shape [1, 2, 3, 3] and `factors[3]` has shape [5, 3, 3, 4]";
    let fits = |error: &_| matches!(error, ChainError::FactorShapes { .. });
    check_refusal(driver, &list, fits, &[phrase, "batch axes"]);
}

fn too_few_axes(driver: &Driver) {
    let fits = |error: &_| matches!(error, ChainError::Rank { .. });
    check_refusal(driver, &of_shapes(&[&[3], &[3]]), fits, &["`factors` has rank 1", "at least 2"]);
}

fn mixed_types(driver: &Driver) -> Outcome {
    let dtype = if driver.needs_type(DType::F64).is_ok() { DType::F64 } else { DType::F16 };
    driver.needs_type(dtype)?;
    let mut list = of_shapes(&[&[1, 1, 2, 3], &[1, 1, 3, 4]]);
    list.factors[1].dtype = dtype;
    let fits = |error: &_| matches!(error, ChainError::MixedTypes { .. });
    check_refusal(driver, &list, fits, &[&format!("has type {}", dtype.name()), "expected f32"]);
    Ok(())
}
