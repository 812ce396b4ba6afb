//! Chains of hundreds and thousands of steps, which are cut into runs and computed in parallel.

use super::draw::*;
use super::reference::check;
use crate::driver::*;

driven![
    of_thousands_of_steps(Log),
    of_thousands_of_steps(MaxPlus),
    end_on_either_side_of_a_run(Log),
    end_on_either_side_of_a_run(MaxPlus),
    break_ties_as_the_loop_does(Source::Stack),
    break_ties_as_the_loop_does(Source::Table),
    break_ties_as_the_loop_does(Source::Markov),
];

fn long(length: usize, spec: Spec) -> Spec {
    Spec { length, batch: &[2], lengths: Some(&[2]), ..spec }
}

fn of_thousands_of_steps(driver: &Driver, semiring: Semiring) {
    for spec in few(semiring) {
        check(driver, &Scores::FINE.padded(semiring, long(2051, spec)));
    }
    for (&ask, reversed) in inferences(semiring).iter().zip([true, false, true]) {
        for source in [Source::Stack, Source::Table] {
            let spec = Spec { reversed, ..spec(semiring, source, ask) };
            check(driver, &Scores::FINE.padded(semiring, long(1027, spec)));
        }
    }
}

/// In log space, a Markov chain of up to 512 factors is not cut.
fn end_on_either_side_of_a_run(driver: &Driver, semiring: Semiring) {
    let ends = [7, 8, 9, 31, 32, 33, 63, 64, 65, 255, 256, 257, 513];
    for (&ask, reversed) in inferences(semiring).iter().flat_map(|ask| [(ask, false), (ask, true)])
    {
        let spec =
            Spec { reversed, length: 513, batch: &[13], ..spec(semiring, Source::Markov, ask) };
        let case = Scores::WHOLE.draw(semiring, spec);
        check(driver, &spoil_padding(Case { lengths: Some(Array::ints(&[13], &ends)), ..case }));
    }
}

/// With no reach, every possible path ties with every other.
fn break_ties_as_the_loop_does(driver: &Driver, source: Source) {
    let length = if driver.host.is_slow_dispatch() { 131 } else { 1027 };
    for reversed in [false, true] {
        for (reach, holes) in [(1.0, 0.2), (0.0, 0.4)] {
            let spec = Spec { reversed, ..spec(MaxPlus, source, Ask::BestPath) };
            check(
                driver,
                &Scores { reach, holes, ..Scores::WHOLE }.padded(MaxPlus, long(length, spec)),
            );
        }
    }
}
