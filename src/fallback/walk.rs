//! A state's way through a whole chain, a segment of positions at a time.
//!
//! A segment takes a pairwise (odd-even) scan. Neighbouring steps are composed in pairs, and the
//! half as many pairs are scanned in the same way. The state inside each pair then follows from the
//! state before it in one more product.

use burn::tensor::backend::Backend;
use burn::tensor::{DType, Tensor};

use super::source::Source;
use super::state::TensorRows;
use super::{CHAINS, ENTRIES, POSITIONS, ROWS, SCRATCH};
use crate::types::tensor::halve;

impl<B: Backend> Source<B> {
    /// The last state, times the end if there is one.
    pub fn last<S: TensorRows<Backend = B>>(&self) -> S {
        let walk = |state: S, segment| self.steps(segment).walk(&state, false);
        let state = self.segments().fold(self.start(), walk);
        self.end().map_or_else(|| state.clone(), |end| state.times(&end))
    }

    /// Shows `watch` each segment's steps, the state before them and the states after each. Returns
    /// the last state.
    pub fn scan<S: TensorRows<Backend = B>>(&self, mut watch: impl FnMut(&Steps<S>, &S, S)) -> S {
        self.segments().fold(self.start(), |state, segment| {
            let steps = self.steps(segment);
            let states = steps.walk(&state, true);
            let last = states.last();
            watch(&steps, &state, states);
            last
        })
    }

    /// The plain state after the step at each position.
    pub fn every<S: TensorRows<Backend = B>>(&self, dtype: DType) -> Tensor<B, 5> {
        let mut pieces = Vec::new();
        self.scan(|steps, _, states: S| {
            let mut values = states.plain();
            if steps.bias.is_some() {
                // An affine state is the sum of two rows: see `Source::bias`.
                values = halve(values, ROWS, 0, |a, b| a + b);
            }
            pieces.push(values.cast(dtype));
        });
        self.in_order(Tensor::cat(pieces, POSITIONS))
    }
}

/// The maps `y → y·matrix + bias` at neighbouring positions, in the order of their steps.
pub struct Steps<S> {
    pub matrix: S,
    pub bias: Option<S>,
}

impl<S: TensorRows> Steps<S> {
    /// The state after the last step, or after `every` one.
    fn walk(&self, state: &S, every: bool) -> S {
        let dims = self.matrix.dims();
        let len = dims[POSITIONS];
        if len == 1 {
            return self.push(state);
        }
        // Pairing steps costs d³ each, which pays only while a step alone is too small to be worth
        // an op. Larger ones are taken in turn, so that a vector costs d² a step. Halves keep the
        // backward pass from filling a gradient as large as the segment for each.
        if len > SCRATCH / dims[CHAINS] / dims[ENTRIES].saturating_pow(3) {
            let half = len.next_power_of_two() / 2;
            let early = self.narrow(0, half).walk(state, every);
            return self.narrow(half, len - half).after(early, every);
        }

        let [firsts, seconds] = [0, 1].map(|which| self.map(|rows| rows.of_pairs(which)));
        let mut states = firsts.then(&seconds).walk(state, every);
        if every {
            let before = states.delayed(state);
            states = S::interleave(firsts.push(&before), states);
        }
        if len % 2 == 1 { self.narrow(len - 1, 1).after(states, every) } else { states }
    }

    /// Walks on from the last of some states.
    fn after(&self, early: S, every: bool) -> S {
        let late = self.walk(&early.last(), every);
        if every { S::cat(&[early, late], POSITIONS) } else { late }
    }

    /// Applies each step to the state at its position.
    fn push(&self, states: &S) -> S {
        let states = states.times(&self.matrix).settled();
        match &self.bias {
            Some(bias) => states.plus(bias.clone()),
            None => states,
        }
    }

    /// Each step and the one at its position in `later`, as one.
    fn then(&self, later: &Self) -> Self {
        let bias = self.bias.as_ref().map(|bias| later.push(bias));
        Self { matrix: self.matrix.times(&later.matrix), bias }
    }

    fn narrow(&self, first: usize, len: usize) -> Self {
        self.map(|rows| rows.narrow(first, len))
    }

    fn map(&self, arrange: impl Fn(&S) -> S) -> Self {
        Self { matrix: arrange(&self.matrix), bias: self.bias.as_ref().map(arrange) }
    }
}
