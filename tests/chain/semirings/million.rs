//! An HMM over a million steps in f32, where a running total alone would be thousands of nats off.

use std::sync::LazyLock;

use super::draw::*;
use super::reference::{Expected, Lattice, paths};
use crate::driver::*;

driven![the_total, the_marginals, the_best_path];

const LENGTH: usize = 1_000_000;

/// Three sticky states, which emit four symbols. The text is in stretches that suit each in turn.
fn model(semiring: Semiring, ask: Ask) -> Case {
    static WEIGHTS_OF_TEXT: LazyLock<Vec<f64>> = LazyLock::new(|| {
        let emissions = [[0.4, 0.2, 0.2], [0.2, 0.4, 0.2], [0.2, 0.2, 0.4], [0.2, 0.2, 0.2]];
        let logs = emissions.map(|symbol| symbol.map(log));
        let draws = Random::new(5).indices(5, LENGTH).into_iter().enumerate();
        let symbols = draws.map(|(at, draw)| if draw == 4 { at / 317 % 3 } else { draw as usize });
        symbols.map(|symbol| logs[symbol]).collect::<Vec<_>>().into_flattened()
    });
    let spec = Spec { batch: &[1], lengths: Some(&[1]), ..spec(semiring, Source::Markov, ask) };
    let mut case = Case { semiring, ..spec.draw() }.under(Checkpointing::None);
    let transition = [0.99, 0.007, 0.003, 0.002, 0.995, 0.003, 0.01, 0.01, 0.98];
    case.float_mut(FACTORS).values = transition.map(log).into();
    case.float_mut(START).values = [0.5, 0.3, 0.2].map(log).into();
    case.float_mut(END).values.fill(0.0);
    case.floats[WEIGHTS] = Some(Array::new(&[1, LENGTH, 3], WEIGHTS_OF_TEXT.clone(), DType::F32));
    Case { lengths: Some(Array::ints(&[1], &[LENGTH as i32])), ..case }
}

fn log(probability: f64) -> f64 {
    round(probability.ln(), DType::F32)
}

/// The loop's result, which takes seconds and so is kept for every backend.
fn looped(semiring: Semiring, ask: Ask) -> Vec<f64> {
    Expected::looped(&model(semiring, ask)).values.expected.values
}

fn the_total(driver: &Driver) {
    static TOTAL: LazyLock<f64> = LazyLock::new(|| looped(Log, Ask::TotalF64)[0]);
    assert_near(driver.run(&model(Log, Ask::TotalF64)).values[0], *TOTAL, 0.1, &"the total");
}

fn the_marginals(driver: &Driver) {
    static MARGINALS: LazyLock<Vec<f64>> = LazyLock::new(|| looped(Log, Ask::Marginals));
    let got = driver.run(&model(Log, Ask::Marginals));
    assert_eq!(got.shape, [1, LENGTH, 3]);
    for (at, (&got, &expected)) in got.values.iter().zip(&*MARGINALS).enumerate() {
        assert_near(got, expected, 1e-4, &at);
    }
}

fn the_best_path(driver: &Driver) {
    // `apply` gives the same score, the end being zero, and spares the loop a traceback.
    static BEST: LazyLock<f64> = LazyLock::new(|| {
        let case = Case { ask: Ask::Apply, ..model(MaxPlus, Ask::BestPath) };
        Expected::looped(&case).values.expected.values.into_iter().fold(NEVER, f64::max)
    });
    let case = model(MaxPlus, Ask::BestPath);
    let got = driver.answer(&case);
    let score = Lattice::new(&case, 0).score(&paths(&got, &case)[0]);
    assert_near(score, *BEST, 0.1, &"the score of the path");
    let ulp = 2.0 * bound::roundoff(DType::F32) * BEST.abs();
    assert_near(got.values.values[0], *BEST, 0.1 + ulp, &"the returned score");
}
