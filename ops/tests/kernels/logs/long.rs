//! A trellis over a long HMM, in which a few steps send their blocks the careful way.

use burn_chain_ops::{Engine, Scalar, Semiring, Yield};
use cubecl::prelude::*;
use rand::prelude::*;

use super::reference::{NEVER, solve};
use crate::reference::{Case, Source};
use crate::support::download;
use crate::upload::{floats, on_device};

const STATES: usize = 5;
const LENGTH: usize = 1 << 15;

fn log(probability: f64) -> f64 {
    f64::from(probability.ln() as f32)
}

/// Sticky states, of which the first cannot reach the last. The weights are odds, so that the total
/// stays small, and its own rounding hides nothing.
fn model(result: Yield) -> Case {
    let moving = |(from, to)| match (from, to) {
        (0, 4) => NEVER,
        _ => log(if from == to { 0.98 } else { 0.005 }),
    };
    let transition = (0..STATES * STATES).map(|at| moving((at / STATES, at % STATES))).collect();
    let rng = &mut StdRng::seed_from_u64(0);
    let mut weights = Vec::new();
    for position in 0..LENGTH {
        let symbol = rng.random_range(0..=STATES);
        let symbol = if symbol == STATES { position / 317 % STATES } else { symbol };
        weights.extend((0..STATES).map(|state| match position % 4001 {
            // Only the first state is possible, so the last is not after the next transition.
            1000 if state > 0 => NEVER,
            // A whole part too large to add up with the others, and then its opposite.
            2000 => -1e6 + state as f64,
            2100 => 1e6,
            _ => log(if state == symbol { 5.0 / 3.0 } else { 5.0 / 6.0 }),
        }));
    }
    Case {
        source: Source::Markov,
        batch: [1, 1],
        length: LENGTH,
        size: STATES,
        transposed: false,
        reversed: false,
        result,
        floats: [transition, weights, vec![log(0.2); STATES], Vec::new()],
        indices: Vec::new(),
        lengths: Some(vec![LENGTH as i32]),
    }
}

pub fn a_long_trellis_does_not_drift<R: Runtime>(mut engine: Engine<R>) {
    (engine.tuning.trellis_steps, engine.tuning.trellis_crews) = (usize::MAX, Some(4));
    let end = [0.0; STATES];
    // The total may be 0.1 out at a million steps.
    for (result, tolerance) in [(Yield::Last, 1e-7 * LENGTH as f64), (Yield::Marginals, 1e-5)] {
        let case = model(result);
        let job = on_device(&engine, &case, Semiring::Log).1;
        let job = job.ending(floats(&engine, &end, &[STATES]));
        assert!(engine.outline(&job).unwrap().to_string().contains("trellis 4x32"));
        let got = download(&engine, engine.run(&job).unwrap().values, Scalar::F32);
        let wanted = solve(&case, Semiring::Log, &end, &[1.0]).values;
        assert_eq!(got.len(), wanted.len());
        for (at, (got, wanted)) in got.into_iter().zip(wanted).enumerate() {
            assert!((got - wanted).abs() <= tolerance, "{result:?} {at} is {got}, not {wanted}");
        }
    }
}
