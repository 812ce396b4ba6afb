//! An imaginary part that is not like its real part gets an error that names it, and the other
//! checks speak of the complex shapes.

use super::draw::*;
use super::reference::check;
use crate::driver::*;

driven![
    parts_of_two_shapes,
    parts_of_two_types,
    axes_that_do_not_suit,
    a_length_or_an_index_out_of_range,
];

const PARTS: [(Source, usize, &str); 4] = [
    (Source::Stack, FACTORS, "`factors.im`"),
    (Source::Table, FACTORS, "`table.im`"),
    (Source::Stack, START, "`start.im`"),
    (Source::Table, BIAS, "`bias.im`"),
];

/// A case that has every float argument.
fn full(source: Source) -> Case {
    draw(spec(source, Ask::Affine, Side::Right)).under(Checkpointing::None)
}

fn reshaped(mut case: Case, argument: usize, shape: &[usize]) -> Case {
    case.floats[argument] = Some(Array::filled(shape, 1.0, DType::F32));
    imaginary(&mut case).floats[argument] = case.floats[argument].clone();
    case
}

/// The parts do not broadcast against each other.
fn parts_of_two_shapes(driver: &Driver) {
    let fits = |error: &_| matches!(error, ChainError::Shape { .. });
    for (source, argument, name) in PARTS {
        let mut case = full(source);
        let real = case.float(argument).shape.clone();
        let shape = [&[1], &real[1..]].concat();
        imaginary(&mut case).floats[argument] = Some(Array::filled(&shape, 1.0, DType::F32));
        let phrase = format!("{name} has shape {shape:?}, expected {real:?}");
        driver.check_refusal(&case, fits, &[&phrase]);
    }
    check(driver, &draw(few()[0]));
}

fn parts_of_two_types(driver: &Driver) -> Outcome {
    let dtype = if driver.needs_type(DType::F64).is_ok() { DType::F64 } else { DType::F16 };
    driver.needs_type(dtype)?;
    let fits = |error: &_| matches!(error, ChainError::MixedTypes { .. });
    for (source, argument, name) in PARTS {
        let mut case = full(source);
        imaginary(&mut case).float_mut(argument).dtype = dtype;
        let phrase = format!("{name} has type {}, expected f32", dtype.name());
        driver.check_refusal(&case, fits, &[&phrase]);
    }
    Ok(())
}

fn axes_that_do_not_suit(driver: &Driver) {
    let case = full(Source::Stack);
    let fits = |error: &_| matches!(error, ChainError::NotSquare { .. });
    driver.check_refusal(&reshaped(case.clone(), FACTORS, &[5, 5, 2, 3]), fits, &["2×3"]);
    let fits = |error: &_| matches!(error, ChainError::Shape { .. });
    driver.check_refusal(&reshaped(case.clone(), START, &[5, 4]), fits, &["[5, 4]", "[..b, 2]"]);
    let fits = |error: &_| matches!(error, ChainError::Broadcast { .. });
    driver.check_refusal(&reshaped(case.clone(), BIAS, &[3, 5, 2]), fits, &["`bias` [3]"]);
    let fits = |error: &_| matches!(error, ChainError::ResultRank { .. });
    driver.check_refusal(&reshaped(case, FACTORS, &[3, 5, 5, 2, 2]), fits, &["[3, 5, 5, 2]"]);
}

fn a_length_or_an_index_out_of_range(driver: &Driver) {
    let mut case = full(Source::Table);
    case.indices.as_mut().unwrap().values[7] = 4.0;
    let fits = |error: &_| matches!(error, ChainError::IndexOutOfRange { .. });
    driver.check_refusal(&case, fits, &["holds 4 ", "[1, 2]"]);
    case.lengths.as_mut().unwrap().values[3] = 6.0;
    let fits = |error: &_| matches!(error, ChainError::LengthOutOfRange { .. });
    driver.check_refusal(&case, fits, &["holds 6 ", "[3]"]);
}
