//! Every family of kernels, and every float type.

use crate::driver::listing::{Test, path};
use crate::driver::*;

driven![
    of_tiles,
    of_large_factors,
    of_huge_factors,
    in_type(DType::F64),
    in_type(DType::F16),
    in_type(DType::BF16),
    of_every_family_in_type(DType::F64),
    of_every_family_in_type(DType::F16),
    of_every_family_in_type(DType::BF16),
    are_accumulated_in_f32(DType::F16),
    are_accumulated_in_f32(DType::BF16),
];

/// A test for each size and source.
pub fn crosses() -> Vec<Test> {
    let mut tests = Vec::new();
    for (turn, size) in [1, 2, 4, 8, 16, 33, 64, 100, 130].into_iter().enumerate() {
        for (offset, source) in SOURCES.into_iter().enumerate() {
            let side = SIDES[(turn + offset) % 2];
            tests.push(Test {
                path: path(concat!(module_path!(), "::every_result"), &[&size, &source]),
                run: Box::new(move |driver| every_result(driver, size, source, side)),
            });
        }
    }
    tests
}

/// Checks two chains of a length that the f64 loop affords, of which one may be cut short.
fn check(driver: &Driver, specs: &[Spec], size: usize, dtype: DType) {
    let length = (20_000 / size.pow(3)).clamp(3, 21);
    for (at, &spec) in specs.iter().enumerate() {
        let lengths = (at % 3 != 0).then_some(spec.batch);
        let spec = Spec { size, length, dtype, lengths, reversed: at % 3 == 1, ..spec };
        driver.check(&spoil_padding(spec.draw()));
    }
}

/// A GPU keeps to one side, which halves its kernels. Suffixes share theirs with the other side's
/// prefixes.
fn every_result(driver: &Driver, size: usize, source: Source, side: Side) -> Outcome {
    needs(!driver.host.is_software_gpu(), "compiles too many kernels for a software GPU")?;
    if size > 33 {
        driver.host.needs_power()?;
    }
    let mut specs = cross(&[source], &results());
    specs.retain(|spec| !driver.host.gpu || (spec.side == side) != (spec.ask == Ask::Suffixes));
    check(driver, &specs, size, DType::F32);
    Ok(())
}

fn of_tiles(driver: &Driver) {
    check(driver, &cover(), 10, DType::F32);
}

fn of_large_factors(driver: &Driver) {
    check(driver, &cover()[..5], 130, DType::F32);
}

fn of_huge_factors(driver: &Driver) -> Outcome {
    driver.host.needs_power()?;
    for spec in &cover()[..3] {
        let spec = Spec { size: 1024, length: 3, table_len: 2, batch: &[1, 1], ..*spec };
        if spec.ask.has_start() {
            driver.check(&spec.draw());
        } else {
            // The loop affords products only of permutations, and so no gradient.
            driver.check_values(&Spec { fill: Fill::Integers, ..spec }.draw());
        }
    }
    Ok(())
}

/// Where that is cheap, every source with every result.
fn in_type(driver: &Driver, dtype: DType) -> Outcome {
    driver.needs_type(dtype)?;
    let specs = if driver.host.is_cpu() && !driver.host.is_slow_dispatch() {
        alternating(&SOURCES, &[&PLAIN[..], &views()].concat())
    } else {
        cover()[..3].to_vec()
    };
    check(driver, &specs, 3, dtype);
    Ok(())
}

fn of_every_family_in_type(driver: &Driver, dtype: DType) -> Outcome {
    driver.needs_type(dtype)?;
    driver.host.needs_power()?;
    for size in [10, 130] {
        check(driver, &cover()[..2], size, dtype);
    }
    Ok(())
}

/// The states and their gradients are sums of 4/u equal terms, which a half type would stop adding.
fn are_accumulated_in_f32(driver: &Driver, dtype: DType) -> Outcome {
    driver.needs_type(dtype)?;
    let length = (4.0 / bound::roundoff(dtype)) as usize;
    let mut case = Spec { length, dtype, repeats: true, batch: &[], ..cover()[0] }.draw();
    case.float_mut(FACTORS).values = Matrix::identity(3).entries;
    // Small enough that the factor's gradient stays within f16's range.
    case.float_mut(BIAS).values.fill(two_to(-12));
    case.upstream.values.fill(two_to(-12));
    driver.check(&case);
    Ok(())
}
