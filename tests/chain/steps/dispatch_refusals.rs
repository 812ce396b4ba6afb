//! `Dispatch`'s own autodiff refuses the chains that burn's ordinary ops get wrong, and no others.
//! Where nothing is tracked it refuses none.

use std::f64::consts::TAU;

use crate::prelude::*;

tests![
    of_partial_products_that_cancel,
    of_an_entry_that_is_lost_on_the_way,
    of_a_gradient_alone,
    of_far_logarithms([Log, MaxPlus]),
    spare_gaussian_chains([2], [1]),
    spare_gaussian_chains([(2, Need::FastDispatch), (7, Need::FastDispatch)], [12]),
    spare_a_state_that_decays_unevenly,
    spare_a_repeated_rotation,
];

/// One chain of 2×2 factors. If there is just one, it serves every step.
fn stack(driver: &Driver, ask: Ask, length: usize, factors: &[[f64; 4]]) -> Case {
    skip_unless(driver.host.backend == "dispatch_autodiff", "only this backend uses ordinary ops");
    let spec = Spec::new(Source::Stack, ask, Side::Right);
    let mut case =
        Spec { size: 2, length, repeats: factors.len() == 1, batch: &[1], ..spec }.draw();
    let values = factors.as_flattened().iter().map(|&value| round(value, DType::F32));
    case.float_mut(FACTORS).values = values.collect();
    case
}

#[track_caller]
fn check_refusal(driver: &Driver, case: &Case, cause: &str) {
    assert_refused(driver.try_train(case), is!(Unrepairable), &[cause, "`Flex`"]);
    driver.check_values(case);
}

/// The second is a low-pass filter with a double pole, where ordinary ops are off by under a tenth.
fn of_partial_products_that_cancel(driver: &Driver) {
    let mut case = stack(driver, Ask::Apply, 40, &[[2.0, -1.0, -1.0, 2.0]; 40]);
    case.float_mut(START).values.fill(1.0);
    check_refusal(driver, &case, "cancel");
    assert_eq!(driver.run(&case).values, [1.0, 1.0]);

    let mut case = stack(driver, Ask::Affine, 1024, &[[1.99, 1.0, -0.990_025, 0.0]]);
    case.float_mut(BIAS).values = [1.0, 0.0].repeat(1024);
    assert_refused(driver.try_train(&case), is!(Unrepairable), &["cancel"]);
}

/// The second entry falls to 2^-160 of the first, and comes back.
fn of_an_entry_that_is_lost_on_the_way(driver: &Driver) {
    let [up, down] = [40, -40].map(|shift| [two_to(shift), 0.0, 0.0, two_to(-shift)]);
    let case = stack(driver, Ask::Product, 6, &[[1.0; 4], [1.0; 4], up, up, down, down]);
    check_refusal(driver, &case, "range");
}

/// The start's second entry is zero, so the states lose nothing. Its gradient is about 1, but on the
/// way there it rises to 2^160 times the first entry's.
fn of_a_gradient_alone(driver: &Driver) {
    let [up, down] = [40, -80].map(|shift| [two_to(shift), 0.0, 0.0, two_to(-shift)]);
    let mut case = stack(driver, Ask::Apply, 3, &[up, up, down]);
    case.float_mut(START).values = vec![1.0, 0.0];
    check_refusal(driver, &case.tracking(|argument| argument == START), "range");
}

fn of_far_logarithms(driver: &Driver, algebra: Algebra) {
    let mut case = stack(driver, Ask::Apply, 64, &[[1e4, NEVER, NEVER, 0.01]; 64]);
    case.float_mut(START).values.fill(0.0);
    let case = Case { algebra, ..case };
    check_refusal(driver, &case, "too far behind");
    assert_near(driver.run(&case).values[1], 0.64, 1e-5, &case);
}

/// Among thousands of steps, some cancel a thousandfold, in a loop as much as in ordinary ops.
fn spare_gaussian_chains(driver: &Driver, size: usize, rounds: usize) {
    skip_unless(driver.host.backend == "dispatch_autodiff", "only this backend uses ordinary ops");
    let asks = [Ask::ScaledProduct(View::LogNorm), Ask::States];
    for turn in 0..rounds {
        let random = &mut Random::of(&(size, turn));
        for spec in alternating(&[Source::Stack], &asks) {
            let mut case = Spec { size, length: 128, batch: &[16], ..spec }.draw();
            for entry in &mut case.float_mut(FACTORS).values {
                let radius = (-2.0 * (1.0 - random.unit()).ln() / size as f64).sqrt();
                *entry = round(radius * (TAU * random.unit()).cos(), DType::F32);
            }
            assert!(driver.train(&case).gradient(FACTORS).iter().all(|entry| entry.is_finite()));
        }
    }
}

/// The rows of its partial products are 2^217 apart, but the bias keeps the states in range.
fn spare_a_state_that_decays_unevenly(driver: &Driver) {
    driver.check(&stack(driver, Ask::Affine, 256, &[[0.9, 0.0, 0.0, 0.5]]));
}

/// Its errors add up in step, and each entry passes through zero.
fn spare_a_repeated_rotation(driver: &Driver) {
    let (sin, cos) = 0.1f64.sin_cos();
    let mut case = stack(driver, Ask::Affine, 2048, &[[cos, sin, -sin, cos]]);
    case.float_mut(START).values = vec![1.0, 0.0];
    case.float_mut(BIAS).values.fill(0.0);
    let last = driver.train(&case).values.values[2 * 2047];
    assert_near(last, 204.8f64.cos(), bound::linear(2048, 2, DType::F32), &case);
}
