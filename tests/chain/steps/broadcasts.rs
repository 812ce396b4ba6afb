//! Batch axes broadcast on every argument, and gradients are summed across them.

use crate::prelude::*;

tests![
    on_every_argument(SOURCES),
    one_chain_serves_many_starts,
    no_batch_axis_or_one,
    an_empty_batch,
    many_short_chains,
    chains_past_the_grid_limit(SOURCES),
];

/// The axes of the factors, the indices or weights, the start and the bias; and of the lengths. The
/// first and the last are enough to make [2, 3].
const PATTERNS: [([&[usize]; 4], &[usize]); 4] = [
    ([&[], &[2, 1], &[3], &[2, 1]], &[2, 3]),
    ([&[2, 1], &[3], &[], &[3]], &[1, 3]),
    ([&[2, 3], &[], &[2, 1], &[]], &[1]),
    ([&[3], &[2, 3], &[2, 3], &[2, 3]], &[2, 1]),
];

fn on_every_argument(driver: &Driver, source: Source) {
    for (turn, (axes, lengths)) in PATTERNS.into_iter().enumerate() {
        for spec in alternating(&[source], &results()) {
            let spec = Spec { batch: &[2, 3], axes: Some(axes), lengths: Some(lengths), ..spec };
            driver.check(&Spec { side: SIDES[turn % 2], fill: Fill::Signed, ..spec }.draw());
        }
    }
}

fn one_chain_serves_many_starts(driver: &Driver) {
    let asks = [Ask::Apply, Ask::States, Ask::Affine, Ask::ScaledApply(View::LogNorm)];
    for spec in alternating(&SOURCES, &asks) {
        let spec = Spec { batch: &[2, 3], axes: Some([&[], &[], &[2, 3], &[]]), ..spec };
        driver.check_differences(&spec.draw());
    }
}

fn no_batch_axis_or_one(driver: &Driver) {
    for spec in alternating(&SOURCES, &PLAIN) {
        driver.check(&Spec { batch: &[], ..spec }.draw());
        driver.check(&spec.ragged(&[1]).draw());
    }
}

fn an_empty_batch(driver: &Driver) {
    for spec in alternating(&SOURCES, &[&PLAIN[..], &views()].concat()) {
        driver.check(&spec.ragged(&[0, 2]).draw());
    }
}

/// The chains share a table or a transition, and along one axis their starts.
fn sharing(spec: Spec, batch: &'static [usize]) -> Spec {
    let factors = if spec.source == Source::Stack { batch } else { &[] };
    Spec { batch, axes: Some([factors, batch, &batch[1..], batch]), lengths: Some(batch), ..spec }
}

fn many_short_chains(driver: &Driver) {
    for spec in cover() {
        driver.check(&sharing(Spec { length: 3, fill: Fill::Integers, ..spec }, &[41, 25]).draw());
    }
}

fn chains_past_the_grid_limit(driver: &Driver, source: Source) {
    driver.needs(Need::Power);
    let spec = cover().into_iter().find(|spec| spec.source == source).expect("every source");
    driver.check(&sharing(Spec { length: 2, ..spec }, &[3, 21_847]).draw());
}
