//! Inputs that broke other libraries, with their answers written out, and others of their kind.

use super::draw::*;
use crate::prelude::*;

tests![
    minus_infinity_gives_no_nan_gradient,
    a_large_total_does_not_overflow_its_gradient,
    no_entry_underflows_beside_a_larger_one,
    minus_infinity_does_not_skip_the_kernel,
    the_traceback_starts_from_the_best_state,
    others_of_their_kind(SEMIRINGS, QUICK_AND_ALL),
];

const IDENTITY: [[f64; 2]; 2] = [[0.0, NEVER], [NEVER, 0.0]];

/// One chain, its start and end if it has them, and a loss that is the sum of the result's entries.
fn stack(algebra: Algebra, ask: Ask, factors: &[[[f64; 2]; 2]], ends: &[[f64; 2]]) -> Case {
    let spec = Spec::new(Source::Stack, ask, Side::Right);
    let mut case =
        Case { algebra, ..Spec { size: 2, length: factors.len(), batch: &[1], ..spec }.draw() };
    case.float_mut(FACTORS).values = factors.concat().concat();
    for (argument, vector) in [START, END].into_iter().zip(ends) {
        case.float_mut(argument).values = vector.to_vec();
    }
    case.upstream.values.fill(1.0);
    case
}

/// Asserts a total that is given to three decimals, and returns the gradient of the factors.
#[track_caller]
fn assert_total(driver: &Driver, case: &Case, expected: f64) -> Vec<f64> {
    let got = driver.train(case);
    let tolerance =
        5e-4 + reference::drift(case) + 2.0 * bound::roundoff(DType::F32) * expected.abs();
    assert_near(got.values.values[0], expected, tolerance, case);
    driver.check(case);
    got.gradient(FACTORS).to_vec()
}

/// pytorch #49724.
fn minus_infinity_gives_no_nan_gradient(driver: &Driver) {
    let case = stack(Log, Ask::Total, &[IDENTITY; 2], &[[0.0, NEVER], [0.0, 0.0]]);
    let (got, expected) = (assert_total(driver, &case, 0.0), [1.0, 0.0, 0.0, 0.0].repeat(2));
    assert_eq!(first_outside(&got, &expected, reference::drift(&case)), None, "{got:?}");
}

/// pymc-extras #720. Totals far below zero are as hard on a gradient as those far above.
fn a_large_total_does_not_overflow_its_gradient(driver: &Driver) {
    let case = stack(Log, Ask::Total, &[[[8.0; 2]; 2]; 1000], &[[0.0; 2]; 2]);
    let got = assert_total(driver, &case, 8693.840);
    assert_eq!(first_outside(&got, &[0.25; 4000], reference::drift(&case)), None);
    for (spec, shift) in few(Log).into_iter().zip([100.0, -100.0].into_iter().cycle()) {
        let mut case = Scores::FINE.draw(Log, Spec { length: 19, ..spec });
        for array in case.floats.iter_mut().flatten() {
            array.values.iter_mut().for_each(|value| *value += shift);
        }
        driver.check(&case);
    }
}

/// Shift, exp and matmul loses the state at −200, which is half of the total.
fn no_entry_underflows_beside_a_larger_one(driver: &Driver) {
    let case = stack(Log, Ask::Total, &[IDENTITY], &[[0.0, -200.0], [-200.0, 0.0]]);
    assert_total(driver, &case, -199.307);
    // The same gap inside the factors, from where f32 starts to lose it to where f64 has.
    for gap in [-80.0, -95.0, -110.0, -200.0, -800.0, -5000.0] {
        let factors = [[[0.0, gap], [NEVER; 2]], IDENTITY, [[gap, NEVER], [0.0, NEVER]]];
        let case = stack(Log, Ask::Total, &factors, &[[0.0; 2]; 2]);
        assert_total(driver, &case, gap + std::f64::consts::LN_2);
    }
}

/// cubecl #68.
fn minus_infinity_does_not_skip_the_kernel(driver: &Driver) {
    let case = stack(MaxPlus, Ask::Product, &[[[1.0, NEVER], [NEVER, 2.0]]; 2], &[]);
    assert_eq!(driver.run(&case).values, [2.0, NEVER, NEVER, 4.0]);
}

/// keras-contrib #343. The end has its say in which state is best, at each chain's own length.
fn the_traceback_starts_from_the_best_state(driver: &Driver) {
    let factors = [[[3.0, 0.0], [0.0, 1.0]], [[0.0, -5.0], [-5.0, 5.0]]];
    let case = stack(MaxPlus, Ask::BestPath, &factors, &[[0.0; 2]; 2]);
    let got = driver.answer(&case);
    assert_eq!(got.values.values, [6.0]);
    assert_eq!(got.paths(&case), [[1, 1, 1]]);

    for (source, last) in
        SOURCES.into_iter().flat_map(|source| [0, 1, 2].map(|last| (source, last)))
    {
        let scores = Scores { holes: 0.0, ..Scores::FINE };
        let mut case = scores.draw(MaxPlus, spec(MaxPlus, source, Ask::BestPath));
        case.float_mut(END).values.iter_mut().skip(last).step_by(3).for_each(|end| *end = 64.0);
        let paths = driver.answer(&case).paths(&case);
        assert!(paths.iter().all(|path| path[5] == last), "{case:?}: {paths:?}");
        driver.check_values(&case);
    }
}

/// Drawn cases of the kinds above: scores that are mostly −∞, and log scores that lie far apart.
fn others_of_their_kind(driver: &Driver, algebra: Algebra, breadth: Breadth) {
    for spec in specs(breadth, algebra) {
        driver.check(&Scores::SPARSE.padded(algebra, spec));
        if algebra == Log {
            driver.check(&Scores::WIDE.padded(Log, spec));
        }
    }
}
