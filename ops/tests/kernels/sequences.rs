//! Symbols, masks and filtering, on a chain so short that its answers are written out.

use burn_chain_ops::{
    ABSENT, Chains, Factors, Grads, KEPT, OPENING, Options, Scale, Semiring, Upstream, Yield,
    gradients, run,
};
use cubecl::prelude::*;

use crate::Test;
use crate::rig::{Rig, Spec, yielding};

pub fn tests<R: Runtime>() -> Vec<Test<R>> {
    vec![Test::new("sequences::a_masked_hmm", a_masked_hmm)]
}

/// Two states swap at each move. The chain takes symbol 0, moves, takes 1, moves, and takes 0.
fn a_masked_hmm<R: Runtime>(rig: Rig<R>) {
    let logs = |values: &[f64], shape| {
        rig.floats(&values.iter().map(|x| x.ln()).collect::<Vec<_>>(), shape)
    };
    let factors = Factors::Markov {
        transition: logs(&[0.0, 1.0, 1.0, 0.0], &[2, 2]),
        weights: logs(&[1.0, 3.0, 2.0, 1.0], &[2, 2]),
        symbols: Some(rig.integers(&[9, 0, 1, -1, 0], &[5])),
    };
    let options = Options { semiring: Semiring::Log, continuing: true, ..Options::new(&[], 5, 2) };
    let mask = rig.integers(&[ABSENT, OPENING, KEPT, ABSENT, KEPT].map(|role| role as i32), &[5]);
    let spec =
        Spec { mask: Some(mask), start: Some(logs(&[1.0; 2], &[2])), ..Spec::of(factors, options) };
    let assert_shares = |handle, wanted: &[f64]| {
        let got = rig.download(handle);
        let close = got.iter().zip(wanted).all(|(x, y)| (x - y).abs() < 1e-5);
        assert!(close && got.len() == wanted.len(), "{got:?}, expected {wanted:?}");
    };

    let filtered = Chains::new(yielding(spec.clone(), Yield::Filtered));
    let states = [[1.0, 1.0], [1.0, 3.0], [6.0, 1.0], [6.0, 1.0], [1.0, 18.0]];
    let wanted = states.map(|[x, y]| [x / (x + y), y / (x + y)]).concat();
    assert_shares(run(&rig.gpu, &rig.tuning, &filtered).unwrap().values, &wanted);

    // Each emission's gradient is the number of times that it is expected to be used.
    let total = Chains::new(Spec { end: spec.start.clone(), ..spec });
    let upstream = Upstream { values: rig.floats(&[1.0], &[1]), scale: Scale::Plain };
    let wanted = Grads { weights: true, ..Default::default() };
    let counts = gradients(&rig.gpu, &rig.tuning, &total, upstream, wanted).unwrap().weights;
    assert_shares(counts.unwrap(), &[2.0, 36.0, 18.0, 1.0].map(|count| count / 19.0));
}
