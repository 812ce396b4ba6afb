//! A caller can see through the `log` crate that a chain was repaired, and why.

use super::draw::{Call, LOG_APPLY};
use super::families::Family;
use super::far::Leader;
use super::written::stack;
use crate::prelude::*;
use crate::semirings::draw::{SEMIRINGS, Scores, few};

tests![
    only_hard_chains_log_a_repair([(DType::F32, Need::Alone)]),
    a_positive_stream_from_ones_is_not_repaired([(64, Need::Alone)]),
    most_random_chains_are_not_repaired([((2, Need::Time), Need::Alone)]),
];

/// Asserts one line that names the cause, for a call with no gradients.
#[track_caller]
fn assert_logs(driver: &Driver, case: &Case, cause: &str) {
    let lines = repairs_during(|| drop(driver.answer(case)));
    assert!(matches!(&lines[..], [line] if line.contains(cause)), "{case:?}: {lines:?}");
}

/// It is one trial, since each such trial waits for all others to end.
fn only_hard_chains_log_a_repair(driver: &Driver, dtype: DType) {
    skip_unless(driver.host.backend != "dispatch_autodiff", "its audit makes calls of its own");
    let product = Call::new(Source::Stack, Ask::Product, Side::Right).sized(10, 1001, dtype).lone();
    let likelihood = Call::new(Source::Markov, LOG_APPLY, Side::Right);
    assert_logs(driver, &product.draw(Family::InversePairs), "cancellation");
    assert_logs(driver, &likelihood.draw(Family::Triangular), "range");
    let total = Spec { length: 131, ..few(Log)[0] };
    // A CPU may hold its logarithms so that there is nothing to repair.
    if !driver.host.is_cpu() {
        assert_logs(driver, &Leader::Sink.draw(Log, total), "far");
    }

    let affine = Call::new(Source::Stack, Ask::Affine, Side::Left);
    let orthogonal = [product, likelihood, affine].map(|call| call.draw(Family::Ordinary));
    let positive = cover().map(|spec| Spec { length: 201, ..spec });
    let positive = positive[..4].iter().map(|spec| spec.draw());
    let scores = Scores { ties: true, ..Scores::FINE };
    let scored =
        SEMIRINGS.map(|algebra| scores.draw(algebra, Spec { length: 131, ..few(algebra)[0] }));
    for case in orthogonal.into_iter().chain(positive).chain(scored) {
        let lines = repairs_during(|| drop(driver.train(&case)));
        assert!(lines.is_empty(), "{case:?}: {lines:?}");
    }
}

/// From size 48 a join's loss is only bounded, and the bound is above zero though nothing cancels.
fn a_positive_stream_from_ones_is_not_repaired(driver: &Driver, size: usize) {
    let random = &mut Random::new(154);
    let entries: Vec<_> = (0..2 * size * size).map(|_| random.unit()).collect();
    let ones = driver.partial(&[Matrix::filled(size, 1.0)], Side::Right);
    let stream = driver.indexed_stream(&Matrix::split(size, &entries), Side::Right);
    let mut stream = stream.resume(&ones).unwrap();
    let lines = repairs_during(|| {
        stream.push_indices(&[0_u8, 1, 1].repeat(4)).unwrap();
        stream.partial().unwrap();
    });
    assert!(lines.is_empty(), "{lines:?}");
}

/// A random chain cancels by chance, as the plain loop does.
fn most_random_chains_are_not_repaired(driver: &Driver, least: usize) {
    skip_unless(!driver.host.is_cpu(), "a CPU's repair costs little");
    let random = &mut Random::new(153);
    for (size, length) in
        [0, 1, 2, 6, 14].into_iter().flat_map(|x| [200, 2000].map(|n| (least + x, n)))
    {
        let mut is_repaired = || {
            let bell = |_| (0..4).map(|_| random.unit() - 0.5).sum::<f64>();
            let entries: Vec<_> = (0..length * size * size).map(bell).collect();
            let case = stack(Ask::Product, &Matrix::split(size, &entries));
            !repairs_during(|| drop(driver.answer(&case))).is_empty()
        };
        let repaired = (0..100).filter(|_| is_repaired()).count();
        assert!(repaired <= if size <= 4 { 25 } else { 15 }, "{repaired}% at {size}, n = {length}");
    }
}
