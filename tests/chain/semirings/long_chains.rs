//! Chains of hundreds of steps and more, which are cut into runs and computed in parallel.

use std::sync::LazyLock;

use super::draw::*;
use crate::prelude::*;

tests![
    of_thousands_of_steps(SEMIRINGS),
    end_on_either_side_of_a_run(SEMIRINGS),
    break_ties_as_the_loop_does(SOURCES, short_and_long(131, 1027)),
    of_a_million_steps_give_the_total,
    of_a_million_steps_give_the_marginals,
    of_a_million_steps_give_the_best_path
];

fn long(length: usize, spec: Spec) -> Spec {
    Spec { length, ..spec.ragged(&[2]) }
}

fn of_thousands_of_steps(driver: &Driver, algebra: Algebra) {
    for spec in few(algebra) {
        driver.check(&Scores::FINE.padded(algebra, long(2051, spec)));
    }
    for (&ask, reversed) in inferences(algebra).iter().zip([true, false, true]) {
        for source in [Source::Stack, Source::Table] {
            let spec = Spec { reversed, ..spec(algebra, source, ask) };
            driver.check(&Scores::FINE.padded(algebra, long(1027, spec)));
        }
    }
}

/// In log space, a Markov chain of up to 512 factors is not cut.
fn end_on_either_side_of_a_run(driver: &Driver, algebra: Algebra) {
    let ends = [7, 8, 9, 31, 32, 33, 63, 64, 65, 255, 256, 257, 513];
    for (&ask, reversed) in inferences(algebra).iter().flat_map(|ask| [(ask, false), (ask, true)]) {
        let spec =
            Spec { reversed, length: 513, batch: &[13], ..spec(algebra, Source::Markov, ask) };
        let case = Scores::WHOLE.draw(algebra, spec);
        driver.check(&spoil_padding(case.with_lengths(&ends)));
    }
}

/// With no reach, every possible path ties with every other.
fn break_ties_as_the_loop_does(driver: &Driver, source: Source, length: usize) {
    for reversed in [false, true] {
        for (reach, holes) in [(1.0, 0.2), (0.0, 0.4)] {
            let spec = Spec { reversed, ..spec(MaxPlus, source, Ask::BestPath) };
            let scores = Scores { reach, holes, ..Scores::WHOLE };
            driver.check(&scores.padded(MaxPlus, long(length, spec)));
        }
    }
}

const LENGTH: usize = 1_000_000;

/// An HMM over a million steps in f32, where a running total alone would be thousands of nats off.
/// Its three sticky states emit four symbols, and the text suits each of them in turn.
fn model(algebra: Algebra, ask: Ask) -> Case {
    static WEIGHTS_OF_TEXT: LazyLock<Vec<f64>> = LazyLock::new(|| {
        let emissions = [[0.4, 0.2, 0.2], [0.2, 0.4, 0.2], [0.2, 0.2, 0.4], [0.2, 0.2, 0.2]];
        let logs = emissions.map(|symbol| symbol.map(log));
        let draws = Random::new(5).indices(5, LENGTH).into_iter().enumerate();
        let symbols = draws.map(|(at, draw)| if draw == 4 { at / 317 % 3 } else { draw as usize });
        symbols.map(|symbol| logs[symbol]).collect::<Vec<_>>().into_flattened()
    });
    let spec = Spec { batch: &[1], lengths: Some(&[1]), ..spec(algebra, Source::Markov, ask) };
    let mut case = Case { algebra, ..spec.draw() }.under(Checkpointing::None);
    let transition = [0.99, 0.007, 0.003, 0.002, 0.995, 0.003, 0.01, 0.01, 0.98];
    case.float_mut(FACTORS).values = transition.map(log).into();
    case.float_mut(START).values = [0.5, 0.3, 0.2].map(log).into();
    case.float_mut(END).values.fill(0.0);
    case.floats[WEIGHTS] = Some(Array::new(&[1, LENGTH, 3], WEIGHTS_OF_TEXT.clone(), DType::F32));
    case.with_lengths(&[LENGTH as i32])
}

fn log(probability: f64) -> f64 {
    round(probability.ln(), DType::F32)
}

/// The loop's result, which takes seconds and so is kept for every backend.
fn looped(algebra: Algebra, ask: Ask) -> Vec<f64> {
    Expected::new(&model(algebra, ask)).values.expected.values
}

fn of_a_million_steps_give_the_total(driver: &Driver) {
    static TOTAL: LazyLock<f64> = LazyLock::new(|| looped(Log, Ask::TotalF64)[0]);
    assert_near(driver.run(&model(Log, Ask::TotalF64)).values[0], *TOTAL, 0.1, &"the total");
}

fn of_a_million_steps_give_the_marginals(driver: &Driver) {
    static MARGINALS: LazyLock<Vec<f64>> = LazyLock::new(|| looped(Log, Ask::Marginals));
    let got = driver.run(&model(Log, Ask::Marginals));
    assert_eq!(got.shape, [1, LENGTH, 3]);
    for (at, (&got, &expected)) in got.values.iter().zip(&*MARGINALS).enumerate() {
        assert_near(got, expected, 1e-4, &at);
    }
}

fn of_a_million_steps_give_the_best_path(driver: &Driver) {
    // `apply` gives the same score, the end being zero, and spares the loop a traceback.
    static BEST: LazyLock<f64> = LazyLock::new(|| {
        let case = Case { ask: Ask::Apply, ..model(MaxPlus, Ask::BestPath) };
        Expected::new(&case).values.expected.values.into_iter().fold(NEVER, f64::max)
    });
    let case = model(MaxPlus, Ask::BestPath);
    let got = driver.answer(&case);
    let score = reference::Lattice::new(&case, 0).score(&got.paths(&case)[0]);
    assert_near(score, *BEST, 0.1, &"the score of the path");
    let ulp = 2.0 * bound::roundoff(DType::F32) * BEST.abs();
    assert_near(got.values.values[0], *BEST, 0.1 + ulp, &"the returned score");
}
