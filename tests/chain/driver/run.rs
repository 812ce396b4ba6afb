//! Runs a case through the public interface, with autodiff or without.

use burn_chain::Precision;

use super::chain::{Query, Returned, Setting};
use super::device::{Calls, Tape};
use crate::prelude::*;

impl Driver {
    pub fn try_run(&self, case: &Case) -> Result<Answer> {
        answer(&*self.device, None, case)
    }

    pub fn try_train(&self, case: &Case) -> Result<Answer> {
        let tape = self.tape(case.checkpointing);
        answer(tape, Some(tape), case)
    }

    /// The chain of a case, whose result is still to be asked for.
    pub fn build(&self, case: &Case) -> Chain {
        let mut floats: Vec<_> =
            case.floats.iter().map(|array| Some(self.upload(array.as_ref()?))).collect();
        build(&*self.device, case, &mut floats)
    }

    /// The result, with no gradients taken.
    #[track_caller]
    pub fn answer(&self, case: &Case) -> Answer {
        self.try_run(case).unwrap_or_else(|error| panic!("{case:?}: {error}"))
    }

    /// The values of the result alone.
    #[track_caller]
    pub fn run(&self, case: &Case) -> Array {
        self.answer(case).values
    }

    /// The result under autodiff, and the gradients.
    #[track_caller]
    pub fn train(&self, case: &Case) -> Answer {
        self.try_train(case).unwrap_or_else(|error| panic!("{case:?}: {error}"))
    }
}

fn answer(calls: &dyn Calls, tape: Option<&dyn Tape>, case: &Case) -> Result<Answer> {
    let leaf = |(at, array): (usize, &Option<Array>)| {
        let leaf = calls.upload(&case.feed(at).apply(array.as_ref()?));
        Some(if let Some(tape) = tape.filter(|_| case.tracked[at]) {
            tape.track(leaf)
        } else {
            leaf
        })
    };
    let mut leaves: Vec<_> = case.floats.iter().enumerate().map(leaf).collect();
    if let Some([first, second]) = case.twins {
        leaves[second] = leaves[first].clone();
    }
    let fed = |at: usize| Some(calls.feed(leaves[at].clone()?, case.feed(at)));

    let (mut exponents, mut states) = (Vec::new(), Vec::new());
    let parts = match call(calls, case, (0..leaves.len()).map(fed).collect())? {
        Returned::Parts(parts) => parts,
        Returned::Scaled(scaled) => {
            let scaled = if case.common_scale { scaled.common_scale() } else { scaled };
            let parts = scaled.parts(case.ask.view());
            exponents = scaled.exponents();
            parts
        }
        Returned::Totals(totals) => {
            let values = Array::new(&[totals.len()], totals, DType::F64);
            let gradients = vec![None; leaves.len()];
            return Ok(Answer { values, imaginary: None, gradients, exponents, states });
        }
        Returned::Path(score, path) => {
            states = path;
            vec![score]
        }
    };

    let mut gradients = vec![None; leaves.len()];
    if let Some(tape) = tape.filter(|_| !case.upstream.values.is_empty()) {
        let pairs = parts.iter().zip(case.upstreams());
        let pairs = pairs.map(|(part, upstream)| [part.clone(), calls.upload(upstream)]);
        for (at, gradient) in tape.gradients(pairs.collect(), &leaves).into_iter().enumerate() {
            gradients[at] = gradient.map(|gradient| case.feed(at).apply(&gradient));
        }
    }
    let mut parts = parts.into_iter().map(Tensor::read);
    let values = parts.next().expect("a result");
    Ok(Answer { values, imaginary: parts.next(), gradients, exponents, states })
}

fn call(calls: &dyn Calls, case: &Case, mut floats: Vec<Option<Tensor>>) -> Result<Returned> {
    if case.source == Source::List {
        return calls.multi_dot(floats.into_iter().flatten().collect(), case.ask.is_scaled());
    }
    if let Some(n) = case.power {
        return calls.matrix_power(
            floats.swap_remove(FACTORS).expect("a matrix"),
            n,
            case.ask.is_scaled(),
        );
    }
    let chain = build(calls, case, &mut floats);
    let vectors = [START, IMAGINARY + START, BIAS, IMAGINARY + BIAS, END];
    let vectors = vectors.into_iter().filter_map(|at| floats.get_mut(at)?.take()).collect();
    let query = Query { algebra: case.algebra, ask: case.ask, axes: case.batch.len(), vectors };
    let Some(cut) = case.cut else { return chain.0.ask(query) };

    // Masks make the two chunks, so that both take the same tensors.
    let chunk = |later: bool| {
        let kept: Vec<_> = (0..case.length()).map(|at| i32::from((at >= cut) == later)).collect();
        let chunk =
            chain.clone().0.set(Setting::Mask(calls.upload(&Array::ints(&[kept.len()], &kept))));
        if later && case.source == Source::Markov {
            chunk.0.set(Setting::Continuing)
        } else {
            chunk
        }
    };
    let Returned::Scaled(first) = chunk(false).0.ask(query)? else {
        panic!("a cut takes a scaled result")
    };
    chunk(true).0.apply_from(first).map(Returned::Scaled)
}

/// The chain of a case, with all its options. It takes the `floats` of its source.
fn build(calls: &dyn Calls, case: &Case, floats: &mut [Option<Tensor>]) -> Chain {
    let mut take = |at: usize| floats.get_mut(at)?.take();
    let factors = take(FACTORS).expect("every case has factors");
    let indices = case.indices.as_ref().map(|indices| calls.upload(indices));
    let chain = match (take(IMAGINARY + FACTORS), take(WEIGHTS), indices) {
        (Some(imaginary), _, indices) => calls.complex_chain([factors, imaginary], indices),
        (None, Some(emissions), Some(symbols)) => calls.hmm(factors, emissions, symbols),
        (None, weights, indices) => (factors.chain)(factors, indices.or(weights)),
    };
    let settings = [
        case.lengths.as_ref().map(|lengths| Setting::Lengths(calls.upload(lengths))),
        case.mask.as_ref().map(|mask| Setting::Mask(calls.upload(mask))),
        case.continuing.then_some(Setting::Continuing),
        case.reversed.then_some(Setting::Reversed),
        (!case.checked).then_some(Setting::Unchecked),
        Some(Setting::Side(case.side)),
        (case.precision != Precision::Full).then_some(Setting::Precision(case.precision)),
    ];
    settings.into_iter().flatten().fold(chain, |chain, setting| chain.0.set(setting))
}
