//! A few cases for each other family of kernels, and for each other type.

use super::draw::*;
use super::reference::{check, check_values};
use crate::driver::*;

driven![
    of_one_state_or_two,
    of_tiles(Log, 20),
    of_tiles(MaxPlus, 20),
    of_tiles(Log, 70),
    of_tiles(MaxPlus, 70),
    on_a_gpu(32),
    on_a_gpu(64),
    on_a_gpu(150),
    in_type(DType::F64),
    in_type(DType::F16),
    in_f64_on_a_gpu(Log),
    in_f64_on_a_gpu(MaxPlus),
];

fn sized(size: usize, length: usize, spec: Spec) -> Spec {
    Spec { size, length, batch: &[2], lengths: Some(&[2]), ..spec }
}

/// The GPUs meet two states in `cases`.
fn of_one_state_or_two(driver: &Driver) -> Outcome {
    needs(driver.host.is_cpu(), "would compile many kernels")?;
    for (semiring, size) in
        SEMIRINGS.into_iter().flat_map(|semiring| [(semiring, 1), (semiring, 2)])
    {
        for spec in few(semiring) {
            check(driver, &Scores::FINE.padded(semiring, Spec { size, ..spec }));
        }
    }
    Ok(())
}

/// A CRF and a product. Scores that lie close may take a faster path, which wide ones must not.
fn check_size(driver: &Driver, semiring: Semiring, size: usize, length: usize) {
    let (specs, dense) = (few(semiring), Scores { holes: 0.0, ..Scores::FINE });
    let other = if semiring == Log { Scores::WIDE } else { Scores::WHOLE };
    for scores in [dense, other] {
        check(driver, &scores.padded(semiring, sized(size, length, specs[0])));
        let product = scores.padded(semiring, sized(size, (60 / size).max(2) + 1, specs[1]));
        if scores.ties {
            check_values(driver, &product)
        } else {
            check(driver, &product)
        }
        if semiring == Log {
            let marginals = spec(Log, Source::Markov, Ask::Marginals);
            check_values(driver, &scores.padded(Log, sized(size, length, marginals)));
        }
    }
}

fn of_tiles(driver: &Driver, semiring: Semiring, size: usize) -> Outcome {
    needs(size <= 20 || !driver.host.is_slow_dispatch(), "needs --release on Dispatch")?;
    let length = if size > 20 || driver.host.is_slow_dispatch() { 9 } else { 131 };
    check_size(driver, semiring, size, length);
    Ok(())
}

fn on_a_gpu(driver: &Driver, size: usize) -> Outcome {
    needs(driver.host.gpu, "needs a real GPU and BURN_CHAIN_GPU=1")?;
    for semiring in SEMIRINGS {
        check_size(driver, semiring, size, if size > 64 { 19 } else { 259 });
    }
    Ok(())
}

/// The bounds in f64 are far too tight for an `exp` or a `log` in f32.
fn in_type(driver: &Driver, dtype: DType) -> Outcome {
    driver.needs_type(dtype)?;
    for semiring in SEMIRINGS {
        for spec in
            few(semiring).into_iter().take(if driver.host.is_cpu() { usize::MAX } else { 1 })
        {
            check(driver, &Scores::FINE.padded(semiring, Spec { dtype, ..spec }));
        }
    }
    Ok(())
}

/// The sources that `in_type` leaves out there. Each driver compiles 64-bit arithmetic its own way.
fn in_f64_on_a_gpu(driver: &Driver, semiring: Semiring) -> Outcome {
    needs(driver.host.gpu, "needs a real GPU and BURN_CHAIN_GPU=1")?;
    driver.needs_type(DType::F64)?;
    for &spec in &few(semiring)[1..3] {
        check(driver, &Scores::FINE.padded(semiring, Spec { dtype: DType::F64, ..spec }));
    }
    Ok(())
}
