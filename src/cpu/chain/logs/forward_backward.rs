//! The forward-backward algorithm, as the backward pass of one chain of logarithms.
//!
//! Each entry of a state is a logsumexp, whose derivative by each of its terms is that term's
//! softmax weight. So the adjoint of an entry goes back to its terms in those proportions. The
//! weights add up to 1, so the adjoint needs no scale, and none reaches an entry of −∞. Starting
//! from a total, the adjoint of a state is its marginals. In max-plus the best term has all the
//! weight, so the adjoint marks the best path, and the pass is Viterbi's traceback.

use burn_chain_ops::{Grads, Upstream, Yield};

use super::LogState;
use super::product::{Multiplier, transpose};
use crate::cpu::Strided;
use crate::cpu::chain::HostSpec;
use crate::cpu::chain::gradient::{Contribution, Contributions};
use crate::cpu::chain::replay::Replay;
use crate::cpu::chain::state::State;
use crate::cpu::chain::walk::{Direction, Stage, Walk};
use crate::cpu::repairs::Repairs;
use crate::types::host::Float;

struct ForwardBackward<'a, T: Float> {
    walk: Walk<'a, f64>,
    /// The gradient by the replay's state.
    adjoint: Vec<f64>,
    replay: Replay<LogState<T>>,
    multiplier: Multiplier,
    fresh: Vec<f64>,
    terms: Vec<f64>,
    transposed: Vec<f64>,
}

impl<'a, T: Float> ForwardBackward<'a, T> {
    /// Runs the forward pass, which leaves the last state and an adjoint of zero.
    fn new(spec: &'a HostSpec<'a>, chain: usize) -> Self {
        let mut walk = Walk::new(spec, chain);
        let adjoint = vec![0.0; spec.rows() * spec.options.size];
        Self {
            replay: Replay::new(&mut walk),
            multiplier: Multiplier::new(&spec.options),
            fresh: adjoint.clone(),
            terms: Vec::new(),
            transposed: Vec::new(),
            walk,
            adjoint,
        }
    }

    /// Starts from an adjoint of 1 on the last state's product with the end, and returns that
    /// product as a whole number and the rest.
    fn start_at_end(&mut self) -> (f64, f64) {
        let (state, semiring) = (&self.replay.state, self.walk.options.semiring);
        let end = self.walk.end();
        state.terms_with(end).softmax(semiring, |at, weight| self.adjoint[at] = weight);
        state.total(end)
    }

    /// Goes back across the last step that remains, and adds its terms to the contributions.
    fn step_back(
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
                    weights.add(position, &self.terms);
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
    let mut pass = ForwardBackward::<T>::new(spec, chain);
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

/// Writes the marginals over zeros.
pub fn marginals<T: Float>(spec: &HostSpec, chain: usize, out: &mut [T]) -> Repairs {
    let mut pass = ForwardBackward::<T>::new(spec, chain);
    let (size, steps) = (pass.walk.options.size, pass.walk.steps);
    if pass.start_at_end().1.is_nan() {
        let nans = if pass.walk.valid { steps * size } else { out.len() };
        out[..nans].fill(T::nan());
        return Repairs::default();
    }
    for step in (0..steps).rev() {
        let position = pass.walk.position(step);
        let out = &mut out[position * size..];
        out.iter_mut().zip(&pass.adjoint).for_each(|(out, &x)| *out = T::from_elem(x));
        pass.step_back(position, None, None);
    }
    pass.replay.state.repairs()
}

/// Writes the best score, and over zeros the best path by Viterbi's traceback, if there is one.
pub fn path<T: Float>(spec: &HostSpec, chain: usize, score: &mut T, out: &mut [i32]) -> Repairs {
    let mut pass = ForwardBackward::<T>::new(spec, chain);
    let (whole, rest) = pass.start_at_end();
    *score = T::from_elem(whole + rest);
    if !rest.is_finite() {
        return Repairs::default();
    }
    let state =
        |pass: &ForwardBackward<T>| pass.adjoint.iter().position(|&x| x != 0.0).unwrap_or(0) as i32;
    let (steps, last) = (pass.walk.steps, state(&pass));
    for step in (0..steps).rev() {
        let position = pass.walk.position(step);
        out[1 + position] = state(&pass);
        pass.step_back(position, None, None);
    }
    let first = state(&pass);
    out[0] = first;
    out[1 + steps..].fill(if pass.walk.options.reversed { first } else { last });
    pass.replay.state.repairs()
}
