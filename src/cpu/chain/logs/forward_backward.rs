//! The backward pass of one chain of logarithms.
//!
//! The gradient by an entry of a state flows back to the terms that the entry summed, each in its
//! share. The shares add up to 1, so the flow needs no scale, and none reaches an entry of −∞. From
//! a total, the flow through a state is its marginals, or in max-plus the best path's one entry.

use super::product::{Multiplier, transpose};
use super::{Logs, sum};
use crate::host::float::Float;
use crate::host::op::Arguments;
use crate::host::op::adjoint::Upstream;
use crate::host::op::gradient::Share;
use crate::host::op::replay::Replay;
use crate::host::op::state::State;
use crate::host::op::walk::{Direction, Stage, Walk};
use crate::request::{Floats, Yield};

pub struct Flow<'a> {
    pub walk: Walk<'a, f64>,
    /// The gradient by the replay's state.
    pub rows: Vec<f64>,
    replay: Replay<Logs>,
    multiplier: Multiplier,
    fresh: Vec<f64>,
    terms: Vec<f64>,
    turned: Vec<f64>,
}

impl<'a> Flow<'a> {
    /// No flow, at the last state.
    pub fn new(arguments: &'a Arguments<'a>, chain: usize) -> Self {
        let mut walk = Walk::new(arguments, chain);
        let rows = vec![0.0; arguments.rows() * arguments.options.size];
        Self {
            replay: Replay::new(&mut walk),
            multiplier: Multiplier::new(arguments.options),
            fresh: rows.clone(),
            terms: Vec::new(),
            turned: Vec::new(),
            walk,
            rows,
        }
    }

    /// Starts a flow of 1 from the last state's product with the end, and returns that product as a
    /// whole number and the rest.
    pub fn open(&mut self) -> (f64, f64) {
        let (state, semiring) = (&self.replay.state, self.walk.options.semiring);
        let end = self.walk.end();
        sum::share_out(semiring, state.terms(end), |at, share| self.rows[at] = share);
        state.total(end, semiring)
    }

    /// Goes back across the last step that remains, and gives its terms to the shares.
    pub fn retreat<T: Float>(
        &mut self,
        position: usize,
        mut factors: Option<&mut Share<T>>,
        mut weights: Option<&mut Share<T>>,
    ) {
        let size = self.walk.options.size;
        for &stage in self.walk.stages(position).iter().rev() {
            self.replay.undo(&mut self.walk);
            match (stage, &mut weights) {
                (Stage::Matrix, _) => self.cross_matrix(position, factors.as_deref_mut()),
                (Stage::Weights, Some(weights)) => {
                    let column = |at: usize| self.rows[at..].iter().step_by(size).sum::<f64>();
                    self.terms.clear();
                    self.terms.extend((0..size).map(column));
                    weights.add(position, &self.terms);
                }
                (Stage::Weights, None) => (),
            }
        }
    }

    fn cross_matrix<T: Float>(&mut self, position: usize, factors: Option<&mut Share<T>>) {
        let (options, share) = (self.walk.options, factors.zip(self.walk.entry(position)));
        let terms = share.is_some().then(|| {
            self.terms.resize(options.size.pow(2), 0.0);
            &mut self.terms[..]
        });
        let factor = self.walk.factor(position, Direction::Forward);
        let operands = (&self.replay.state.rows.values[..], factor);
        self.multiplier.backward(operands, &self.rows, (&mut self.fresh, terms));
        std::mem::swap(&mut self.rows, &mut self.fresh);

        let Some((factors, entry)) = share else { return };
        if options.transposed {
            transpose(&mut self.turned, &self.terms, options.size);
            std::mem::swap(&mut self.terms, &mut self.turned);
        }
        factors.add(entry, &self.terms);
    }
}

/// Gives one chain's terms to each share. A result of −∞ passes on nothing of its upstream.
pub fn differentiate<T: Float>(
    arguments: &Arguments,
    upstream: &Upstream,
    chain: usize,
    [factors, weights, start, _, end, _]: &mut Floats<Option<Share<T>>>,
) {
    let options = arguments.options;
    let mut flow = Flow::new(arguments, chain);
    if !flow.walk.valid {
        // No factor was read, and the state was NaN from the first.
        for share in [start, end].into_iter().flatten() {
            share.add(0, &vec![f64::NAN; options.size]);
        }
        return;
    }
    let lane = upstream.lane(options, chain);
    let (mut addends, mut results) = (flow.rows.clone(), vec![T::zero(); flow.rows.len()]);
    let mut receive = |flow: &mut Flow, item| {
        lane.read(item, &mut addends);
        flow.replay.state.write(&mut results);
        let live = flow.rows.iter_mut().zip(&addends).zip(&results);
        live.filter(|(_, result)| **result != T::neg_infinity()).for_each(|((x, y), _)| *x += y);
    };

    // Past the length, the results repeat the last state, or the first if the walk is reversed.
    let every = options.result == Yield::Every;
    let unused = flow.walk.steps..options.length;
    if arguments.end.is_some() {
        let (whole, rest) = flow.open();
        let mut adjoint = [0.0];
        if T::from_elem(whole + rest) != T::neg_infinity() {
            lane.read(0, &mut adjoint);
        }
        flow.rows.iter_mut().for_each(|x| *x *= adjoint[0]);
        end.iter_mut().for_each(|end| end.add(0, &flow.rows));
    } else if !every {
        receive(&mut flow, 0);
    } else if !options.reversed {
        unused.clone().for_each(|position| receive(&mut flow, position));
    }
    for step in (0..flow.walk.steps).rev() {
        let position = flow.walk.position(step);
        if every {
            receive(&mut flow, position);
        }
        flow.retreat(position, factors.as_mut(), weights.as_mut());
    }
    if let Some(start) = start {
        if every && options.reversed {
            unused.for_each(|position| receive(&mut flow, position));
        }
        start.add(0, &flow.rows);
    }
}
