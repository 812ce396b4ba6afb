//! The HMM kernels over a long chain, in which a few steps send their blocks to the fallback.

use burn_chain_ops::{Grads, Options, Semiring, Yield};
use cubecl::prelude::*;
use rand::prelude::*;

use crate::Test;
use crate::reference::{Case, Source};
use crate::rig::Rig;

const STATES: usize = 5;
const LENGTH: usize = 1 << 15;

pub fn tests<R: Runtime>() -> Vec<Test<R>> {
    vec![Test::new("long_hmm::does_not_drift", does_not_drift)]
}

fn log(probability: f64) -> f64 {
    f64::from(probability.ln() as f32)
}

/// The states are sticky, and the first cannot reach the last. The weights are odds, so that the total
/// stays small, and its own rounding hides nothing.
fn model(result: Yield) -> Case {
    let moving = |(from, to)| match (from, to) {
        (0, 4) => f64::NEG_INFINITY,
        _ => log(if from == to { 0.98 } else { 0.005 }),
    };
    let matrices = (0..STATES * STATES).map(|at| moving((at / STATES, at % STATES))).collect();
    let (rng, mut weights) = (&mut StdRng::seed_from_u64(0), Vec::new());
    for position in 0..LENGTH {
        let symbol = rng.random_range(0..=STATES);
        let symbol = if symbol == STATES { position / 317 % STATES } else { symbol };
        weights.extend((0..STATES).map(|state| match position % 4001 {
            // Only the first state is possible, so the last is not after the next transition.
            1000 if state > 0 => f64::NEG_INFINITY,
            // This whole part is too large to add up with the others, and its opposite follows.
            2000 => -1e6 + state as f64,
            2100 => 1e6,
            _ => log(if state == symbol { 5.0 / 3.0 } else { 5.0 / 6.0 }),
        }));
    }
    let (start, end) = (vec![log(0.2); STATES], vec![0.0; STATES]);
    let floats = Grads { matrices, weights, start, end, ..Default::default() };
    let options =
        Options { semiring: Semiring::Log, result, ..Options::new(&[1, 1], LENGTH, STATES) };
    let (source, lengths) = (Source::Markov, vec![LENGTH as i32]);
    Case { source, options, floats, exponents: Vec::new(), indices: Vec::new(), lengths }
}

fn does_not_drift<R: Runtime>(mut rig: Rig<R>) {
    (rig.tuning.hmm.long_steps, rig.tuning.forced.hmm_groups) = (usize::MAX, Some(4));
    // The total may be 0.1 out at a million steps.
    for (result, tolerance) in [(Yield::Last, 1e-7 * LENGTH as f64), (Yield::Marginals, 1e-5)] {
        let case = model(result);
        let spec = case.upload(&rig);
        rig.assert_plans(&spec, "hmm 4x32");
        let (got, wanted) = (rig.values(&spec), case.solve(&[1.0]).values);
        assert_eq!(got.len(), wanted.len());
        for (at, (got, wanted)) in got.into_iter().zip(wanted).enumerate() {
            assert!((got - wanted).abs() <= tolerance, "{result:?} {at} is {got}, not {wanted}");
        }
    }
}
