//! Every result and its gradients, for every shape and layout of the arguments.

use super::draw::*;
use crate::prelude::*;

tests![
    match_enumeration(SEMIRINGS, QUICK_AND_ALL),
    with_no_lengths(SEMIRINGS, QUICK_AND_ALL),
    with_shared_arguments(SEMIRINGS),
    with_other_batch_axes(SEMIRINGS, QUICK_AND_ALL),
    of_no_factors_or_one(SEMIRINGS, QUICK_AND_ALL),
    of_no_chains(SEMIRINGS),
    of_strided_arguments(SEMIRINGS, QUICK_AND_ALL),
    are_repeatable(SEMIRINGS, short_and_long(19, 301)),
];

/// Where each spec costs a GPU new kernels, the quick trial takes only the first.
fn costly(breadth: Breadth, algebra: Algebra) -> Vec<Spec> {
    if breadth == Quick { few(algebra)[..1].to_vec() } else { all(algebra) }
}

fn match_enumeration(driver: &Driver, algebra: Algebra, breadth: Breadth) {
    for spec in specs(breadth, algebra).into_iter().filter(|spec| !spec.ask.has_end()) {
        let case = Scores::WHOLE.padded(algebra, Spec { length: 4, ..spec });
        Expected::enumerated(&case).assert_result(&driver.answer(&case));
    }
}

fn with_no_lengths(driver: &Driver, algebra: Algebra, breadth: Breadth) {
    for spec in costly(breadth, algebra) {
        driver.check(&Scores::FINE.draw(algebra, Spec { batch: &[2], lengths: None, ..spec }));
    }
}

/// In turn the factors, the steps, the start and the end serve the whole batch; then, as in a CRF,
/// all but the steps do; and then only the lengths tell the chains apart.
fn with_shared_arguments(driver: &Driver, algebra: Algebra) {
    let (one, own): (&[usize], &[usize]) = (&[1], &[5]);
    let turns = [
        [&[], own, own, own],
        [own, one, own, own],
        [own, own, one, own],
        [own, own, own, one],
        [&[], own, &[], &[]],
        [one, &[], &[], &[]],
    ];
    for spec in few(algebra) {
        for axes in turns {
            driver.check(&Scores::FINE.draw(algebra, Spec { axes: Some(axes), ..spec }));
        }
    }
}

/// None, and two that no argument has both of.
fn with_other_batch_axes(driver: &Driver, algebra: Algebra, breadth: Breadth) {
    for spec in costly(breadth, algebra).into_iter().step_by(3) {
        let single = Spec { batch: &[], lengths: Some(&[1]), ..spec };
        driver.check(&Scores::FINE.padded(algebra, single));
        let axes = Some([&[2, 1][..], &[3], &[2, 1], &[3]]);
        let spec = Spec { batch: &[2, 3], lengths: Some(&[1, 3]), axes, ..spec };
        driver.check(&Scores::FINE.draw(algebra, spec));
    }
}

fn of_no_factors_or_one(driver: &Driver, algebra: Algebra, breadth: Breadth) {
    for spec in specs(breadth, algebra) {
        for (length, lengths) in [(0, None), (0, spec.lengths), (1, spec.lengths)] {
            driver.check(&Scores::FINE.draw(algebra, Spec { length, lengths, ..spec }));
        }
    }
}

fn of_no_chains(driver: &Driver, algebra: Algebra) {
    for spec in all(algebra).into_iter().step_by(3) {
        for (batch, lengths) in [(&[0][..], Some(&[0][..])), (&[2, 0], None)] {
            driver.check(&Scores::FINE.draw(algebra, Spec { batch, lengths, ..spec }));
        }
    }
}

fn of_strided_arguments(driver: &Driver, algebra: Algebra, breadth: Breadth) {
    for spec in specs(breadth, algebra) {
        driver.check(&Case { feeds: [Feed::Transposed; 2], ..Scores::FINE.padded(algebra, spec) });
    }
}

/// Sums of tenths round, and nearly tie. Every chain adds to one table or transition.
fn are_repeatable(driver: &Driver, algebra: Algebra, length: usize) {
    for spec in few(algebra) {
        let spec = Spec { length, axes: Some([&[], &[5], &[], &[]]), ..spec };
        driver.check_repeatable(&Scores { grain: 0.1, ..Scores::WHOLE }.draw(algebra, spec));
    }
}
