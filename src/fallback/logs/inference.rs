//! Marginals and best paths, from the normalised states of a scan.

use burn::tensor::backend::Backend;
use burn::tensor::{Int, Tensor};

use super::rows::Logs;
use super::sum::{dead, sealed, shares, slope};
use crate::composed::batch::fill;
use crate::composed::source::Source;
use crate::composed::state::State;
use crate::composed::{ENTRIES, POSITIONS, ROWS};
use crate::request::Request;
use crate::scaled::halving::halve;

/// The probability of each state after the visit to each position.
pub fn marginals<B: Backend>(request: Request<B>) -> Tensor<B, 5> {
    let request = untracked(request);
    // The same chain from its other end. Its state before a visit sums what follows that position.
    let mut mirror = Request { start: request.end.clone(), end: None, ..request.clone() };
    mirror.options.reversed ^= true;
    mirror.options.transposed ^= true;
    let (source, mirror) = (Source::new(request), Source::new(mirror));

    let (mut heads, mut tails) = (Vec::new(), Vec::new());
    source.scan(|_, _, states: Logs<B>| heads.push(states.values));
    mirror.scan(|_, state, states: Logs<B>| tails.push(states.delayed(state).values));
    let terms = source.joined(heads) + mirror.joined(tails);
    let idle = source.idle(0..terms.dims()[POSITIONS]);
    fill(fill(shares(terms, ENTRIES), idle.as_ref(), 0.0), source.stray().as_ref(), f64::NAN)
}

/// The best score, and the first state followed by the state after the visit to each position.
pub fn path<B: Backend>(request: Request<B>) -> (Tensor<B, 5>, Tensor<B, 5, Int>) {
    let source = Source::new(untracked(request.clone()));
    let mut pointers = Vec::new();
    let last = source.scan(|steps, state, states: Logs<B>| {
        pointers.push(states.delayed(state).choices(&steps.matrix));
    });
    let end = source.end().expect("a path has an end");
    let total = last.times(&end);
    let impossible = dead(&total.values);

    let mut pieces = vec![last.choices(&end)];
    for pointers in pointers.into_iter().rev() {
        let after = pieces[pieces.len() - 1].clone().narrow(POSITIONS, 0, 1);
        pieces.push(trace(pointers, after));
    }
    pieces.reverse();
    let states = Tensor::cat(pieces, POSITIONS);
    let states = states.clone().mask_fill(impossible.expand(states.shape()), 0);

    let mut score = total.plain();
    if B::ad_enabled(&score.device()) {
        score = sealed(score + along(&Source::new(request), &states));
    }
    let later = states.clone().narrow(POSITIONS, 1, states.dims()[POSITIONS] - 1);
    (score, Tensor::cat(vec![states.narrow(POSITIONS, 0, 1), source.in_order(later)], POSITIONS))
}

/// The state before each of some steps, from the one after them all. Each step has a pointer from
/// every state after it to the best before it.
fn trace<B: Backend>(
    mut pointers: Tensor<B, 5, Int>,
    after: Tensor<B, 5, Int>,
) -> Tensor<B, 5, Int> {
    let [chains, len, ..] = pointers.dims();
    // Each round doubles the steps that a pointer spans, as far as the last.
    for span in (0..len.next_power_of_two().ilog2()).map(|round| 1 << round) {
        let part = |first, len| pointers.clone().narrow(POSITIONS, first, len);
        let longer = part(0, len - span).gather(ENTRIES, part(span, len - span));
        pointers = Tensor::cat(vec![longer, part(len - span, span)], POSITIONS);
    }
    pointers.gather(ENTRIES, after.expand([chains, len, 1, 1, 1]))
}

/// A zero for each chain, with a gradient of 1 at each entry on a path of states, in visiting order.
fn along<B: Backend>(source: &Source<B>, states: &Tensor<B, 5, Int>) -> Tensor<B, 5> {
    let at = |first, len| states.clone().narrow(POSITIONS, first, len);
    let mut picked = vec![source.start::<Logs<B>>().values.gather(ENTRIES, at(0, 1))];
    let mut taken = 0;
    for positions in source.chunks() {
        let matrices = source.steps::<Logs<B>>(positions).matrix.values;
        let [chains, len, size, ..] = matrices.dims();
        let entries = at(taken, len) * size as i64 + at(taken + 1, len);
        picked.push(matrices.reshape([chains, len, 1, 1, size * size]).gather(ENTRIES, entries));
        taken += len;
    }
    picked.extend(source.end().map(|end: Logs<B>| end.values.gather(ROWS, at(taken, 1))));
    halve(slope(Tensor::cat(picked, POSITIONS)), POSITIONS, 0, |a, b| a + b)
}

/// The same request, out of autodiff's graph.
fn untracked<B: Backend>(request: Request<B>) -> Request<B> {
    request.map(|floats| B::float_set_require_grad(B::float_detach(floats), false), |ints| ints)
}
