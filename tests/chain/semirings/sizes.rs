//! A few cases for each other family of kernels, and for each other type.

use super::draw::*;
use crate::prelude::*;

tests![
    of_one_state_or_two(SEMIRINGS, [1, 2]),
    of_tiles(SEMIRINGS, [20], short_and_long(9, 131)),
    of_tiles(SEMIRINGS, sized([70]), [9]),
    of_tiles(SEMIRINGS, [32, 64], [(259, Need::Gpu)]),
    of_tiles(SEMIRINGS, [150], [(19, Need::Gpu)]),
    in_type(SEMIRINGS, [DType::F64], BREADTHS),
    in_type(SEMIRINGS, [DType::F16], QUICK_AND_ALL),
];

/// The GPUs meet two states in `cases`.
fn of_one_state_or_two(driver: &Driver, algebra: Algebra, size: usize) {
    skip_unless(driver.host.is_cpu(), "would compile many kernels");
    for spec in few(algebra) {
        driver.check(&Scores::FINE.padded(algebra, Spec { size, ..spec }));
    }
}

/// A CRF and a product. Scores that lie close may take a faster path, which wide ones must not.
fn of_tiles(driver: &Driver, algebra: Algebra, size: usize, length: usize) {
    let sized = |length, spec: Spec| Spec { size, length, ..spec.ragged(&[2]) };
    let (specs, dense) = (few(algebra), Scores { holes: 0.0, ..Scores::FINE });
    let other = if algebra == Log { Scores::WIDE } else { Scores::WHOLE };
    for scores in [dense, other] {
        driver.check(&scores.padded(algebra, sized(length, specs[0])));
        let product = scores.padded(algebra, sized((60 / size).max(2) + 1, specs[1]));
        let check = if scores.ties { Driver::check_values } else { Driver::check };
        check(driver, &product);
        if algebra == Log {
            let marginals = spec(Log, Source::Markov, Ask::Marginals);
            driver.check_values(&scores.padded(Log, sized(length, marginals)));
        }
    }
}

/// The bounds in f64 are far too tight for an `exp` or a `log` in f32.
fn in_type(driver: &Driver, algebra: Algebra, dtype: DType, breadth: Breadth) {
    // The first three hold every source. Each GPU's driver compiles f64 arithmetic its own way.
    for spec in few(algebra).into_iter().take([1, 3, usize::MAX][breadth as usize]) {
        driver.check(&Scores::FINE.padded(algebra, Spec { dtype, ..spec }));
    }
}
