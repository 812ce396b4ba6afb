//! The backward pass of one chain.
//!
//! The adjoint `a` is the gradient by the state, and is scaled as the state is. Where a stage made
//! `y·F` of `y`, it gives `F` the gradient `yᵀ·a`, and goes on as `a·Fᵀ`. Nothing is divided. The
//! states are computed again, a block of steps at a time, from a checkpoint before each block.

use burn_chain_ops::exponent;

use super::Arguments;
use super::contraction::Contraction;
use super::gradient::Share;
use super::running::Running;
use super::strided::{Lane, Strided};
use super::walk::{Direction, Stage, Walk};
use crate::host::float::Float;
use crate::host::matmul::for_size;
use crate::request::{Floats, Yield};

/// A block has `√n` steps, or more while their states have no more entries than this.
const BLOCK_ENTRIES: usize = 1 << 16;

/// The gradient by an outcome's values, and the outcome's exponents.
pub struct Upstream<'a> {
    pub values: Strided<'a>,
    pub exponents: Option<Strided<'a>>,
}

/// Gives one chain's terms to each share.
pub fn differentiate<T: Float>(
    arguments: &Arguments,
    upstream: &Upstream,
    chain: usize,
    [factors, weights, start, bias, ..]: &mut Floats<Option<Share<T>>>,
) {
    let options = arguments.options;
    let mut walk = Walk::<T>::new(arguments, chain);
    if !walk.valid {
        // No factor was read, and the state was NaN from the first.
        if let Some(start) = start {
            start.add(0, &vec![f64::NAN; options.size]);
        }
        return;
    }
    let mut adjoint = Adjoint::new(arguments, upstream, chain);
    let mut contraction = Contraction::new(arguments.rows(), options.size);
    let mut state = walk.initial();
    let block = walk.steps.isqrt().max(BLOCK_ENTRIES / state.values.len()).max(1);
    let blocks = (0..walk.steps).step_by(block);

    // The gradients of a start and a bias do not depend on the states.
    let replay = factors.is_some() || weights.is_some();
    let (mut checkpoints, mut tape) = (Stack::default(), Stack::default());
    for first in blocks.clone().filter(|_| replay) {
        walk.traverse(&mut state, first.saturating_sub(block)..first);
        checkpoints.push(&state);
    }

    // Past the length, the results repeat the last state, or the first if the walk is reversed.
    let unused = walk.steps..options.length;
    if !options.reversed {
        adjoint.receive(unused.clone());
    }
    for first in blocks.rev() {
        let steps = first..walk.steps.min(first + block);
        if replay {
            checkpoints.pop(&mut state);
            steps.clone().for_each(|step| walk.advance(&mut state, step, |state| tape.push(state)));
        }
        for step in steps.rev() {
            let position = walk.position(step);
            adjoint.receive([position]);
            let after = &mut adjoint.rows;
            if let Some(bias) = bias {
                bias.add(position, contraction.row(after));
            }
            for &stage in walk.stages(position).iter().rev() {
                if replay {
                    tape.pop(&mut state);
                }
                match (stage, factors.as_mut(), weights.as_mut()) {
                    (Stage::Matrix, Some(factors), _) => {
                        let (left, right) =
                            if options.transposed { (&*after, &state) } else { (&state, &*after) };
                        if let Some(entry) = walk.entry(position) {
                            factors.add(entry, contraction.matrix(left, right));
                        }
                    }
                    (Stage::Weights, _, Some(weights)) => {
                        weights.add(position, contraction.diagonal(&state, after));
                    }
                    _ => (),
                }
                walk.cross(after, position, stage, Direction::Backward);
            }
        }
    }
    if let Some(start) = start {
        if options.reversed {
            adjoint.receive(unused);
        }
        start.add(0, contraction.row(&adjoint.rows));
    }
}

struct Adjoint<'a, T> {
    rows: Running<T>,
    /// The upstream gradient of each position, if every state is a result, and room for one.
    inflow: Option<(Lane<'a>, Vec<T>)>,
}

impl<'a, T: Float> Adjoint<'a, T> {
    /// The adjoint after the last visit.
    fn new(arguments: &Arguments, upstream: &'a Upstream<'a>, chain: usize) -> Self {
        let (options, rows) = (arguments.options, arguments.rows());
        let axes = upstream.values.shape.len() - options.batch.len();
        let lane = upstream.values.lane(axes, &options.batch, chain);
        let mut values = vec![T::zero(); rows * options.size];
        let inflow = (options.result == Yield::Every).then(|| (lane, values.clone()));
        if inflow.is_none() {
            lane.read(0, &mut values);
        }
        // A mantissa is its row times `2^-exponent`.
        let exponent = |row| {
            let stored = upstream.exponents.as_ref()?;
            let pair = stored.lane(1, &stored.shape[..stored.shape.len() - 1], chain * rows + row);
            exponent::join([0, 1].map(|half| pair.integer(half) as i32))
        };
        let exponents = (0..rows).map(|row| -exponent(row).unwrap_or(0)).collect();
        Self { rows: Running::new(values, exponents, for_size(options.size)), inflow }
    }

    /// Adds the upstream gradients of the results at some positions, if there are such results.
    fn receive(&mut self, positions: impl IntoIterator<Item = usize>) {
        let Some((lane, addends)) = &mut self.inflow else { return };
        for position in positions {
            lane.read(position, addends);
            self.rows.add(addends);
        }
    }
}

/// Copies of a state, last in, first out.
#[derive(Default)]
struct Stack<T> {
    values: Vec<T>,
    exponents: Vec<i64>,
}

impl<T: Float> Stack<T> {
    fn push(&mut self, state: &Running<T>) {
        self.values.extend_from_slice(&state.values);
        self.exponents.extend_from_slice(&state.exponents);
    }

    fn pop(&mut self, state: &mut Running<T>) {
        move_tail(&mut self.values, &mut state.values);
        move_tail(&mut self.exponents, &mut state.exponents);
    }
}

fn move_tail<E: Copy>(stack: &mut Vec<E>, out: &mut [E]) {
    let rest = stack.len() - out.len();
    out.copy_from_slice(&stack[rest..]);
    stack.truncate(rest);
}
