//! Only an answer need be within f32's range. Nothing on the way to it overflows or underflows.

use crate::prelude::*;

tests![
    a_product_leaves_the_range_and_comes_back,
    steps_leave_the_range_and_come_back,
    states_stay_in_range_while_runs_do_not,
    gradients_stay_in_range_while_their_terms_do_not,
    a_scaled_result_stays_out_of_range,
    a_bias_beside_a_huge_state,
    a_bias_beside_a_tiny_state,
    a_transition_and_weights_both_extreme,
    a_transition_and_weights_that_offset_each_other,
    in_every_family,
];

/// Multiplies each block of `len` values by 2 to the next of `shifts`, which repeat.
fn shift(array: &mut Array, len: usize, shifts: &[i64]) {
    for (block, &shift) in array.values.chunks_mut(len).zip(shifts.iter().cycle()) {
        let scale = two_to(shift);
        block.iter_mut().for_each(|value| *value *= scale);
    }
}

/// Chains of `rounds` times `shifts`, where factor i is multiplied by 2^`shifts[i]`.
fn shifted(spec: Spec, shifts: &[i64], rounds: usize) -> Case {
    let (size, period) = (spec.size, shifts.len());
    let mut case = Spec { length: period * rounds, table_len: period, ..spec }.draw();
    if let Some(indices) = &mut case.indices {
        indices.values = (0..indices.values.len()).map(|at| (at % period) as f64).collect();
    }
    match spec.source {
        Source::Markov => shift(case.float_mut(WEIGHTS), size, shifts),
        _ => shift(case.float_mut(FACTORS), size * size, shifts),
    }
    case
}

/// Out to 2^±200 and back.
fn there_and_back(sign: i64) -> [i64; 8] {
    [50, 50, 50, 50, -50, -50, -50, -50].map(|shift| sign * shift)
}

fn a_product_leaves_the_range_and_comes_back(driver: &Driver) {
    let asks = [Ask::Product, Ask::Apply, Ask::ScaledProduct(View::Tensor)];
    for spec in alternating(&SOURCES, &asks) {
        for (sign, rounds) in [(1, 1), (-1, 1), (1, 33)] {
            driver.check(&shifted(spec, &there_and_back(sign), rounds));
        }
    }
}

/// The steps in between are infinite or zero, and spoil no later one.
fn steps_leave_the_range_and_come_back(driver: &Driver) {
    for spec in alternating(&SOURCES, &[Ask::Prefixes, Ask::Suffixes, Ask::States]) {
        for sign in [1, -1] {
            driver.check_values(&shifted(spec, &there_and_back(sign), 9));
        }
    }
}

/// The states go from 2^-100 to 2^80 and back, so three factors multiply to 2^±180.
fn for_each_swinging_case(check: impl Fn(&Case)) {
    for spec in alternating(&SOURCES, &[Ask::States, Ask::Affine]) {
        for rounds in [1, 43] {
            let mut case = shifted(spec, &[60, 60, 60, -60, -60, -60], rounds);
            shift(case.float_mut(START), 3, &[-100]);
            shift(&mut case.upstream, 3, &[-80]);
            if let Some(bias) = &mut case.floats[BIAS] {
                shift(bias, 3, &[-40, 20, 80, 20, -40, -100]);
            }
            check(&case);
        }
    }
}

fn states_stay_in_range_while_runs_do_not(driver: &Driver) {
    for_each_swinging_case(|case| driver.check_values(case));
}

/// Some states times their gradients are 2^-180.
fn gradients_stay_in_range_while_their_terms_do_not(driver: &Driver) {
    let ordinary = driver.host.backend == "dispatch_autodiff";
    skip_unless(!ordinary, "burn's own gradients carry no exponents");
    for_each_swinging_case(|case| driver.check(case));
}

/// The product is 2^±400, and the gradients of its logarithms are ordinary.
fn a_scaled_result_stays_out_of_range(driver: &Driver) {
    let asks: Vec<_> = views().into_iter().filter(|ask| ask.view() != View::Tensor).collect();
    for (at, spec) in alternating(&SOURCES, &asks).into_iter().enumerate() {
        driver.check(&shifted(spec, &[if at % 3 == 0 { 50 } else { -50 }], 8));
    }
}

/// A start of 2^`start`, and biases of 2^`biases[i]`, which is zero below −1074.
fn affine(spec: Spec, start: i64, factors: [i64; 6], biases: [i64; 6]) -> Case {
    let mut case = shifted(spec, &factors, 1);
    shift(case.float_mut(START), spec.size, &[start]);
    shift(case.float_mut(BIAS), spec.size, &biases);
    case
}

fn a_bias_beside_a_huge_state(driver: &Driver) {
    for spec in cross(&SOURCES, &[Ask::Affine]) {
        driver.check(&affine(spec, 100, [0, 0, -100, 0, 0, 0], [0; 6]));
        // The state passes 2^200, and falls until only the bias is left.
        driver.check_values(&affine(spec, 100, [50, 50, -100, -100, -100, 0], [0; 6]));
    }
}

fn a_bias_beside_a_tiny_state(driver: &Driver) {
    const NONE: i64 = -2000;
    for spec in cross(&SOURCES, &[Ask::Affine]) {
        driver.check(&affine(spec, -100, [0, 0, 100, 0, 0, 0], [-100, -100, 0, 0, 0, 0]));
        // At 2^-220 the state meets a bias of 1, or biases of zero that must not erase it.
        let factors = [-60, -60, 0, 110, 0, 0];
        driver.check_values(&affine(spec, -100, factors, [NONE, NONE, 0, 0, 0, 0]));
        driver.check_values(&affine(spec, -100, factors, [NONE; 6]));
    }
}

fn markov(spec: Spec, transition: i64, weights: [i64; 4]) -> Case {
    let mut case = shifted(spec, &weights, 1);
    shift(case.float_mut(FACTORS), spec.size, &[transition]);
    case
}

/// Both are near 1e-30, or near 1e30, so that no factor could be multiplied out.
fn a_transition_and_weights_both_extreme(driver: &Driver) {
    let asks = [Ask::ScaledProduct(View::LogAbs), Ask::ScaledApply(View::LogSum)];
    for spec in cross(&[Source::Markov], &asks) {
        for power in [-100, 100] {
            driver.check(&markov(spec, power, [power; 4]));
        }
    }
}

fn a_transition_and_weights_that_offset_each_other(driver: &Driver) {
    for spec in alternating(&[Source::Markov], &PLAIN) {
        for power in [-100, 100] {
            driver.check(&markov(spec, -power, [0, power, power, power]));
        }
    }
}

fn in_every_family(driver: &Driver) {
    let [states, _, likelihood, product, ..] = cover();
    for size in [10, 130] {
        let sized = |spec| Spec { size, batch: &[1, 1], ..spec };
        driver.check(&shifted(sized(product), &[100, 100, -100, -100], 1));
        driver.check(&markov(sized(likelihood), -100, [-100; 4]));
        driver.check_values(&affine(sized(states), 100, [50, 50, -100, -100, -100, 0], [0; 6]));
    }
}
