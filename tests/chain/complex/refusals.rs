//! An imaginary part that is not like its real part gets an error that names it, and the other
//! checks speak of the complex shapes.

use super::draw::*;
use crate::prelude::*;

tests![
    parts_of_two_shapes,
    parts_of_two_types([DType::F64, DType::F16]),
    axes_that_do_not_suit,
    parts_on_two_devices,
    a_real_form_too_large_for_the_device,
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

fn reshaped(argument: usize, shape: &[usize]) -> Case {
    full(Source::Stack).reshaped(argument, shape).reshaped(IMAGINARY + argument, shape)
}

/// The parts do not broadcast against each other.
fn parts_of_two_shapes(driver: &Driver) {
    for (source, argument, name) in PARTS {
        let case = full(source);
        let real = case.float(argument).shape.clone();
        let shape = [&[1], &real[1..]].concat();
        let phrase = format!("{name} has shape {shape:?}, expected {real:?}");
        driver.check_refusal(&case.reshaped(IMAGINARY + argument, &shape), is!(Shape), &[&phrase]);
    }
    driver.check(&draw(few()[0]));
}

fn parts_of_two_types(driver: &Driver, dtype: DType) {
    for (source, argument, name) in PARTS {
        let mut case = full(source);
        case.float_mut(IMAGINARY + argument).dtype = dtype;
        let phrase = format!("{name} has type {}, expected f32", dtype.name());
        driver.check_refusal(&case, is!(MixedTypes), &[&phrase]);
    }
}

fn axes_that_do_not_suit(driver: &Driver) {
    driver.check_refusal(&reshaped(FACTORS, &[5, 5, 2, 3]), is!(NotSquare), &["2×3"]);
    driver.check_refusal(&reshaped(START, &[5, 4]), is!(Shape), &["[5, 4]", "[..b, 2]"]);
    driver.check_refusal(&reshaped(BIAS, &[3, 5, 2]), is!(Broadcast), &["`bias` [3]"]);
    let deeper = Case { lengths: None, ..reshaped(FACTORS, &[3, 5, 5, 2, 2]) };
    driver.check_refusal(&deeper, is!(ResultRank), &["[3, 5, 5, 2]"]);
}

fn parts_on_two_devices(driver: &Driver) {
    let chain =
        driver.complex_chain([driver.stack(&abc()), driver.elsewhere().stack(&abc())], None);
    assert_refused(chain.product(2), is!(DeviceMismatch), &["`factors.im`"]);
}

/// It would take 256 TiB.
fn a_real_form_too_large_for_the_device(driver: &Driver) {
    driver.needs(Need::Views);
    let part = driver.repeated(Matrix::identity(1 << 8), 1 << 28, DType::F32);
    let chain = driver.complex_chain([part.clone(), part], Some(driver.list(&[0])));
    assert_refused(chain.product(2), is!(TooLarge), &["real form of the factors"]);
}

fn a_length_or_an_index_out_of_range(driver: &Driver) {
    driver.check_out_of_range(full(Source::Table));
}
