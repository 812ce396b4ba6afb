//! A few chains of thousands of steps, which are cut into runs and computed in parallel.

use crate::prelude::*;

tests![
    are_exact_on_integers(SOURCES),
    are_accurate_on_dense_factors,
    end_on_either_side_of_a_run,
    of_size([10], [(515, Need::Nothing), (LENGTH, Need::Power)]),
    of_size([130], [(67, Need::Power)]),
];

const LENGTH: usize = 2051;

fn are_exact_on_integers(driver: &Driver, source: Source) {
    for (at, spec) in alternating(&[source], &results()).into_iter().enumerate() {
        let spec = Spec { length: LENGTH, fill: Fill::Integers, lengths: Some(spec.batch), ..spec };
        driver.check(&spoil_padding(Spec { reversed: at % 3 == 2, ..spec }.draw()));
    }
}

fn are_accurate_on_dense_factors(driver: &Driver) {
    for spec in cover() {
        driver.check(&Spec { length: LENGTH, ..spec }.draw());
    }
}

fn end_on_either_side_of_a_run(driver: &Driver) {
    let ends = [7, 8, 9, 31, 32, 33, 63, 64, 65, 255, 256, 257];
    for (at, spec) in cover().into_iter().enumerate() {
        let spec = Spec { reversed: at % 2 == 1, fill: Fill::Integers, ..spec };
        let case = Spec { length: 257, batch: &[4, 3], ..spec }.draw();
        driver.check(&spoil_padding(Case { lengths: Some(Array::ints(&[4, 3], &ends)), ..case }));
        for length in [63, 64, 65] {
            driver.check(&Spec { length, ..spec }.draw());
        }
    }
}

fn of_size(driver: &Driver, size: usize, length: usize) {
    for (at, &spec) in cover()[..4].iter().enumerate() {
        let spec = Spec { size, length, fill: Fill::Integers, lengths: Some(spec.batch), ..spec };
        driver.check(&spoil_padding(Spec { reversed: at % 2 == 1, ..spec }.draw()));
    }
}
