//! Every result and its gradients, for every shape and layout of the arguments.

use super::draw::*;
use super::reference::{Expected, check};
use crate::driver::*;

driven![
    match_enumeration(Log),
    match_enumeration(MaxPlus),
    with_no_lengths(Log),
    with_no_lengths(MaxPlus),
    with_shared_arguments(Log),
    with_shared_arguments(MaxPlus),
    with_other_batch_axes(Log),
    with_other_batch_axes(MaxPlus),
    of_no_factors_or_one(Log),
    of_no_factors_or_one(MaxPlus),
    of_no_chains(Log),
    of_no_chains(MaxPlus),
    of_strided_arguments(Log),
    of_strided_arguments(MaxPlus),
    are_repeatable(Log),
    are_repeatable(MaxPlus),
];

/// Where each spec costs a GPU new kernels, it tries only the first.
fn costly(host: Host, semiring: Semiring) -> Vec<Spec> {
    affordable(host, semiring)
        .into_iter()
        .take(if host.is_cpu() { usize::MAX } else { 1 })
        .collect()
}

fn match_enumeration(driver: &Driver, semiring: Semiring) {
    for spec in affordable(driver.host, semiring).into_iter().filter(|spec| !spec.ask.has_end()) {
        let case = Scores::WHOLE.padded(semiring, Spec { length: 4, ..spec });
        Expected::enumerated(&case).assert_holds(&driver.answer(&case), &case);
    }
}

fn with_no_lengths(driver: &Driver, semiring: Semiring) {
    for spec in costly(driver.host, semiring) {
        check(driver, &Scores::FINE.draw(semiring, Spec { batch: &[2], lengths: None, ..spec }));
    }
}

/// In turn the factors, the steps, the start and the end serve the whole batch; then, as in a CRF,
/// all but the steps do; and then only the lengths tell the chains apart.
fn with_shared_arguments(driver: &Driver, semiring: Semiring) {
    let (one, own): (&[usize], &[usize]) = (&[1], &[5]);
    let turns = [
        [&[], own, own, own],
        [own, one, own, own],
        [own, own, one, own],
        [own, own, own, one],
        [&[], own, &[], &[]],
        [one, &[], &[], &[]],
    ];
    for spec in few(semiring) {
        for axes in turns {
            check(driver, &Scores::FINE.draw(semiring, Spec { axes: Some(axes), ..spec }));
        }
    }
}

/// None, and two that no argument has both of.
fn with_other_batch_axes(driver: &Driver, semiring: Semiring) {
    for spec in costly(driver.host, semiring).into_iter().step_by(3) {
        check(
            driver,
            &Scores::FINE.padded(semiring, Spec { batch: &[], lengths: Some(&[1]), ..spec }),
        );
        let axes = Some([&[2, 1][..], &[3], &[2, 1], &[3]]);
        let spec = Spec { batch: &[2, 3], lengths: Some(&[3]), axes, ..spec };
        check(driver, &Scores::FINE.draw(semiring, spec));
    }
}

fn of_no_factors_or_one(driver: &Driver, semiring: Semiring) {
    for spec in affordable(driver.host, semiring) {
        for (length, lengths) in [(0, None), (0, spec.lengths), (1, spec.lengths)] {
            check(driver, &Scores::FINE.draw(semiring, Spec { length, lengths, ..spec }));
        }
    }
}

fn of_no_chains(driver: &Driver, semiring: Semiring) {
    for spec in all(semiring).into_iter().step_by(3) {
        for (batch, lengths) in [(&[0][..], Some(&[0][..])), (&[2, 0], None)] {
            check(driver, &Scores::FINE.draw(semiring, Spec { batch, lengths, ..spec }));
        }
    }
}

fn of_strided_arguments(driver: &Driver, semiring: Semiring) {
    for spec in affordable(driver.host, semiring) {
        check(driver, &Case { feed: Feed::Transposed, ..Scores::FINE.padded(semiring, spec) });
    }
}

/// Sums of tenths round, and nearly tie. Every chain adds to one table or transition.
fn are_repeatable(driver: &Driver, semiring: Semiring) {
    let length = if driver.host.is_slow_dispatch() { 19 } else { 301 };
    for spec in few(semiring) {
        let spec = Spec { length, axes: Some([&[], &[5], &[], &[]]), ..spec };
        let case = Scores { grain: 0.1, ..Scores::WHOLE }.draw(semiring, spec);
        let [first, again] = [Checkpointing::None, Checkpointing::Balanced]
            .map(|checkpointing| driver.train(&Case { checkpointing, ..case.clone() }).bits());
        assert!(!first.iter().any(|&bits| f64::from_bits(bits).is_nan()), "{case:?}: NaN");
        assert!(first == again, "{case:?}: the bits differ");
    }
}
