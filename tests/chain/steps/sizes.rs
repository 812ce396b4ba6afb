//! Every family of kernels, and every float type.

use crate::prelude::*;

tests![
    of_size([10], [DType::F32], [7]),
    of_size(sized([130]), [DType::F32], [5]),
    of_size([10, 130], OTHER_TYPES, [(2, Need::Power)]),
    of_huge_factors,
    in_type(OTHER_TYPES, QUICK_AND_ALL),
    are_accumulated_in_f32([DType::F16, DType::BF16]),
    every_result(EVERY_SIZE, SOURCES, [Broad, Exhaustive]),
];

/// Checks two chains of a length that the f64 loop affords, of which one may be cut short.
fn check(driver: &Driver, specs: &[Spec], size: usize, dtype: DType) {
    let length = (20_000 / size.pow(3)).clamp(3, 21);
    for (at, &spec) in specs.iter().enumerate() {
        let lengths = (at % 3 != 0).then_some(spec.batch);
        let spec = Spec { size, length, dtype, lengths, reversed: at % 3 == 1, ..spec };
        driver.check(&spoil_padding(spec.draw()));
    }
}

const EVERY_SIZE: [usize; 9] = [1, 2, 4, 8, 16, 33, 64, 100, 130];

/// The broad trial keeps to one side, which halves a GPU's kernels, and the exhaustive one takes
/// the other side. Suffixes share their kernels with the other side's prefixes.
fn every_result(driver: &Driver, size: usize, source: Source, breadth: Breadth) {
    driver.needs(if size > 33 { Need::Power } else { Need::Nothing });
    let turn = EVERY_SIZE.partition_point(|&other| other < size) + source as usize;
    let side = SIDES[(turn + usize::from(breadth == Exhaustive)) % 2];
    let mut specs = cross(&[source], &results());
    specs.retain(|spec| (spec.side == side) != (spec.ask == Ask::Suffixes));
    check(driver, &specs, size, DType::F32);
}

/// Checks the first `results` specs of [`cover`].
fn of_size(driver: &Driver, size: usize, dtype: DType, results: usize) {
    check(driver, &cover()[..results], size, dtype);
}

fn of_huge_factors(driver: &Driver) {
    driver.needs(Need::Power);
    for spec in &cover()[..3] {
        let spec = Spec { size: 1024, length: 3, table_len: 2, batch: &[1, 1], ..*spec };
        if spec.ask.has_start() {
            driver.check(&spec.draw());
        } else {
            // The loop affords products only of permutations, and so no gradient.
            driver.check_values(&Spec { fill: Fill::Integers, ..spec }.draw());
        }
    }
}

fn in_type(driver: &Driver, dtype: DType, breadth: Breadth) {
    let specs = if breadth == Exhaustive {
        alternating(&SOURCES, &[&PLAIN[..], &views()].concat())
    } else {
        cover()[..3].to_vec()
    };
    check(driver, &specs, 3, dtype);
}

/// The states and their gradients are sums of 4/u equal terms, which a half type would stop adding.
fn are_accumulated_in_f32(driver: &Driver, dtype: DType) {
    let length = (4.0 / bound::roundoff(dtype)) as usize;
    let mut case = Spec { length, dtype, repeats: true, batch: &[], ..cover()[0] }.draw();
    case.float_mut(FACTORS).values = Matrix::identity(3).entries;
    // Small enough that the factor's gradient stays within f16's range.
    case.float_mut(BIAS).values.fill(two_to(-12));
    case.upstream.values.fill(two_to(-12));
    driver.check(&case);
}
