//! Every result of every source on either side, at d = 3.

use crate::prelude::*;

tests![
    match_finite_differences(SOURCES),
    of_a_reversed_chain(SOURCES),
    of_no_factors,
    of_one_factor,
    of_one_factor_that_serves_every_step(SOURCES, [Quick]),
    of_transposed_views,
    keep_a_nan_in_its_chain,
    of_one_factor_that_serves_every_step([Source::Markov], [Broad]),
];

fn match_finite_differences(driver: &Driver, source: Source) {
    for spec in cross(&[source], &[&PLAIN[..], &views()].concat()) {
        driver.check_differences(&Spec { fill: Fill::Signed, ..spec }.draw());
    }
}

fn of_a_reversed_chain(driver: &Driver, source: Source) {
    for spec in cross(&[source], &results()) {
        driver.check(&Spec { reversed: true, fill: Fill::Signed, ..spec }.draw());
    }
}

/// The identity or the start, or no steps. A table or a transition gets a gradient of zeros.
fn of_no_factors(driver: &Driver) {
    for (at, spec) in alternating(&SOURCES, &results()).into_iter().enumerate() {
        let lengths = (at % 3 == 0).then_some(spec.batch);
        driver.check(&Spec { length: 0, lengths, ..spec }.draw());
    }
    let spec = Spec::new(Source::Stack, Ask::Affine, Side::Right);
    driver.check(&Spec { length: 0, repeats: true, ..spec }.draw());
}

fn of_one_factor(driver: &Driver) {
    for spec in alternating(&SOURCES, &results()) {
        driver.check(&Spec { length: 1, fill: Fill::Signed, ..spec }.draw());
    }
}

fn of_one_factor_that_serves_every_step(driver: &Driver, source: Source, breadth: Breadth) {
    for spec in cross(&[source], &[Ask::Affine]) {
        let short = Spec { repeats: true, fill: Fill::Signed, ..spec };
        let ragged = Spec { reversed: true, ..short.ragged(&[2, 3]) };
        let long = Spec { length: 515, fill: Fill::Integers, ..short };
        for spec in [short, ragged, long] {
            // The weights' gradient takes a reduction of burn's, which autotunes for long.
            driver.check(&spec.draw().tracking(|argument| argument != WEIGHTS || breadth == Broad));
        }
    }
}

fn of_transposed_views(driver: &Driver) {
    for spec in alternating(&SOURCES, &[Ask::Prefixes, Ask::Apply, Ask::Affine]) {
        driver.check(&Case { feeds: [Feed::Transposed; 2], ..spec.draw() });
    }
}

/// A NaN in each float argument in turn, in the middle one of three chains.
fn keep_a_nan_in_its_chain(driver: &Driver) {
    for spec in alternating(&SOURCES, &results()) {
        let clean = Spec { batch: &[1, 3], length: 21, table_len: 1, ..spec }.draw();
        let expected = Expected::new(&clean).values;
        for argument in (0..4).filter(|&argument| clean.floats[argument].is_some()) {
            let mut case = clean.clone();
            let values = &mut case.float_mut(argument).values;
            let middle = values.len() / 2;
            values[middle] = f64::NAN;
            expected.assert_spoilt(&driver.run(&case), &[1], NAMES[argument], &case);
        }
    }
}
