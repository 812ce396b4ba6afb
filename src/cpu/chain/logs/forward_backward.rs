//! The forward-backward algorithm, as the backward pass of one chain of logarithms.
//!
//! Each entry of a state is a logsumexp, whose derivative by each of its terms is that term's
//! softmax weight. So the adjoint of an entry goes back to its terms in those proportions. The
//! weights add up to 1, so the adjoint needs no scale, and none reaches an entry of −∞. Starting
//! from a total, the adjoint of a state is its marginals. In max-plus the best term has all the
//! weight, so the adjoint marks the best path, and the pass is Viterbi's traceback.

use std::ops::Range;

use burn_chain_ops::{Grads, Upstream, Yield};

use super::LogState;
use super::product::{Multiplier, transpose};
use super::rows::OffsetRows;
use crate::cpu::Strided;
use crate::cpu::chain::HostSpec;
use crate::cpu::chain::gradient::{Contribution, Contributions};
use crate::cpu::chain::replay::Replay;
use crate::cpu::chain::state::State;
use crate::cpu::chain::walk::{Direction, Stage, Walk};
use crate::cpu::repairs::Repairs;
use crate::types::host::Float;

pub struct ForwardBackward<'a, T: Float> {
    pub walk: Walk<'a, f64>,
    /// The gradient by the replay's state.
    pub adjoint: Vec<f64>,
    pub replay: Replay<LogState<T>>,
    multiplier: Multiplier,
    fresh: Vec<f64>,
    terms: Vec<f64>,
    transposed: Vec<f64>,
}

impl<'a, T: Float> ForwardBackward<'a, T> {
    /// Runs the forward pass, which leaves the last state and an adjoint of zero.
    pub fn new(walk: Walk<'a, f64>) -> Self {
        let (steps, mut pass) = (0..walk.steps, Self::idle(walk));
        pass.replay.take(&mut pass.walk, steps);
        pass
    }

    /// A pass that has taken no step.
    pub fn idle(walk: Walk<'a, f64>) -> Self {
        let state: LogState<T> = walk.initial();
        let adjoint = vec![0.0; state.entries()];
        Self {
            replay: Replay::idle(state),
            multiplier: Multiplier::new(walk.options),
            fresh: adjoint.clone(),
            terms: Vec::new(),
            transposed: Vec::new(),
            walk,
            adjoint,
        }
    }

    /// Runs the forward pass through some steps, from the state before them. It keeps the
    /// exponentials of the matrices that it has met.
    pub fn restart(&mut self, start: &OffsetRows, steps: Range<usize>) {
        self.replay.state.rows = start.clone();
        self.replay.take(&mut self.walk, steps);
    }

    /// [`start_at`](Self::start_at) the chain's own end.
    pub fn start_at_end(&mut self) -> (f64, f64) {
        let end = self.walk.end().to_vec();
        self.start_at(&end)
    }

    /// Starts from an adjoint of 1 on the last state's product with a column, and returns that
    /// product as a whole number and the rest.
    pub fn start_at(&mut self, end: &[f64]) -> (f64, f64) {
        let (state, semiring) = (&self.replay.state, self.walk.options.semiring);
        self.adjoint.fill(0.0);
        state.terms_with(end).softmax(semiring, |at, weight| self.adjoint[at] = weight);
        state.total(end)
    }

    /// Goes back across the last step that remains, and adds its terms to the contributions.
    pub fn step_back(
        &mut self,
        position: usize,
        mut matrices: Option<&mut Contribution<T>>,
        mut weights: Option<&mut Contribution<T>>,
    ) {
        let size = self.walk.options.size;
        for &stage in self.walk.stages(position).iter().rev() {
            self.replay.undo(&mut self.walk);
            match (stage, &mut weights) {
                (Stage::Matrix, _) => self.cross_matrix(position, matrices.as_deref_mut()),
                (Stage::Weights, Some(weights)) => {
                    let column = |at: usize| self.adjoint[at..].iter().step_by(size).sum::<f64>();
                    self.terms.clear();
                    self.terms.extend((0..size).map(column));
                    if let Some(row) = self.walk.weight_row(position) {
                        weights.add(row, &self.terms);
                    }
                }
                (Stage::Weights, None) => (),
            }
        }
    }

    fn cross_matrix(&mut self, position: usize, matrices: Option<&mut Contribution<T>>) {
        let (options, wanted) = (self.walk.options, matrices.zip(self.walk.entry(position)));
        let terms = wanted.is_some().then(|| {
            self.terms.resize(options.size.pow(2), 0.0);
            &mut self.terms[..]
        });
        let factor = self.walk.factor(position, Direction::Forward);
        let operands = (&self.replay.state.rows, factor);
        self.multiplier.backward(operands, &self.adjoint, (&mut self.fresh, terms));
        std::mem::swap(&mut self.adjoint, &mut self.fresh);

        let Some((matrices, entry)) = wanted else { return };
        if options.transposed {
            transpose(&mut self.transposed, &self.terms, options.size);
            std::mem::swap(&mut self.terms, &mut self.transposed);
        }
        matrices.add(entry, &self.terms);
    }
}

/// Adds one chain's terms to its contribution to each gradient. A result of −∞ passes on nothing of
/// its upstream gradient.
pub fn differentiate<T: Float>(
    spec: &HostSpec,
    upstream: &Upstream<Strided>,
    chain: usize,
    Grads { matrices, weights, start, end, .. }: &mut Contributions<T>,
) -> Repairs {
    let options = &spec.options;
    let mut pass = ForwardBackward::<T>::new(Walk::new(spec, chain));
    let repairs = pass.replay.state.repairs();
    if !pass.walk.valid {
        // No factor was read, and the state was NaN from the first.
        for wanted in [start, end].into_iter().flatten() {
            wanted.add(0, &vec![f64::NAN; options.size]);
        }
        return repairs;
    }
    let incoming = upstream.values.of_chain(&options.batch, chain);
    let (mut addends, mut results) = (pass.adjoint.clone(), vec![T::zero(); pass.adjoint.len()]);
    let mut receive = |pass: &mut ForwardBackward<T>, item| {
        incoming.read(item, &mut addends);
        pass.replay.state.write(&mut results);
        let live = pass.adjoint.iter_mut().zip(&addends).zip(&results);
        live.filter(|(_, result)| **result != T::neg_infinity()).for_each(|((x, y), _)| *x += y);
    };

    // Past the length, the results repeat the last state, or the first if the walk is reversed.
    let every = options.result == Yield::Every;
    let unused = pass.walk.steps..options.length;
    if spec.end.is_some() {
        let (whole, rest) = pass.start_at_end();
        let mut by_total = [0.0];
        if T::from_elem(whole + rest) != T::neg_infinity() {
            incoming.read(0, &mut by_total);
        }
        pass.adjoint.iter_mut().for_each(|x| *x *= by_total[0]);
        end.iter_mut().for_each(|end| end.add(0, &pass.adjoint));
    } else if !every {
        receive(&mut pass, 0);
    } else if !options.reversed {
        unused.clone().for_each(|position| receive(&mut pass, position));
    }
    for step in (0..pass.walk.steps).rev() {
        let position = pass.walk.position(step);
        if every {
            receive(&mut pass, position);
        }
        pass.step_back(position, matrices.as_mut(), weights.as_mut());
    }
    if let Some(start) = start {
        if every && options.reversed {
            unused.for_each(|position| receive(&mut pass, position));
        }
        start.add(0, &pass.adjoint);
    }
    repairs
}
