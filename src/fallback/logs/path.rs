//! Best paths by Viterbi's algorithm. They follow back-pointers, which are composed by pointer doubling.

use burn::tensor::backend::Backend;
use burn::tensor::{Int, Tensor};
use burn_chain_ops::Outputs;

use super::rows::LogRows;
use super::sum::{impossible, sealed, slope};
use crate::fallback::source::Source;
use crate::fallback::state::TensorRows;
use crate::fallback::{ENTRIES, POSITIONS, ROWS, Unshaped};
use crate::op::Spec;
use crate::types::tensor::{halve, untracked};

/// The best score, and the first state followed by the state after the step at each position.
pub fn path<B: Backend>(spec: Spec<B>) -> Unshaped<B> {
    let source = Source::<B>::new(spec.clone().map(untracked::<B>, |ints| ints));
    let mut pointers = Vec::new();
    let last = source.scan(|steps, state, states: LogRows<B>| {
        pointers.push(states.delayed(state).choices(&steps.matrix));
    });
    let end = source.end().expect("a path has an end");
    let total = last.times(&end);
    let no_path = impossible(&total.values);

    let mut pieces = vec![last.choices(&end)];
    for pointers in pointers.into_iter().rev() {
        let after = pieces[pieces.len() - 1].clone().narrow(POSITIONS, 0, 1);
        pieces.push(traceback(pointers, after));
    }
    pieces.reverse();
    let states = Tensor::cat(pieces, POSITIONS);
    let states = states.clone().mask_fill(no_path.expand(states.shape()), 0);

    let score = sealed(total.plain() + along(&Source::new(spec), &states));
    let later = states.clone().narrow(POSITIONS, 1, states.dims()[POSITIONS] - 1);
    let path = Tensor::cat(vec![states.narrow(POSITIONS, 0, 1), source.in_order(later)], POSITIONS);
    Outputs { path: Some(path), ..Outputs::plain(score) }
}

/// The state before each of some steps, from the one after them all. Each step has a pointer from
/// every state after it to the best before it.
fn traceback<B: Backend>(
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

/// A zero for each chain, with a gradient of 1 at each entry on a path of states, in the order of
/// the steps.
fn along<B: Backend>(source: &Source<B>, states: &Tensor<B, 5, Int>) -> Tensor<B, 5> {
    let at = |first, len| states.clone().narrow(POSITIONS, first, len);
    let mut picked = vec![source.start::<LogRows<B>>().values.gather(ENTRIES, at(0, 1))];
    let mut taken = 0;
    for positions in source.segments() {
        let matrices = source.steps::<LogRows<B>>(positions).matrix.values;
        let [chains, len, size, ..] = matrices.dims();
        let entries = at(taken, len) * size as i64 + at(taken + 1, len);
        picked.push(matrices.reshape([chains, len, 1, 1, size * size]).gather(ENTRIES, entries));
        taken += len;
    }
    picked.extend(source.end().map(|end: LogRows<B>| end.values.gather(ROWS, at(taken, 1))));
    halve(slope(Tensor::cat(picked, POSITIONS)), POSITIONS, 0, |a, b| a + b)
}
