//! The backward pass of one real chain.
//!
//! The adjoint `a` is the gradient by the state, and is scaled as the state is. Where a stage made
//! `y·F` of `y`, it gives `F` the gradient `yᵀ·a`, and goes on as `a·Fᵀ`. Nothing is divided.

use burn_chain_ops::exponent;

use super::Arguments;
use super::contraction::Contraction;
use super::gradient::Share;
use super::replay::Replay;
use super::running::Running;
use super::state::State;
use super::strided::{Lane, Strided};
use super::walk::{Direction, Stage, Walk};
use crate::host::float::Float;
use crate::host::matmul::for_size;
use crate::request::{Floats, Options, Yield};

/// The gradient by an outcome's values, and the outcome's exponents.
pub struct Upstream<'a> {
    pub values: Strided<'a>,
    pub exponents: Option<Strided<'a>>,
}

impl Upstream<'_> {
    /// One chain's part of the gradient: an item for each position, or else just one.
    pub fn lane(&self, options: &Options, chain: usize) -> Lane<'_> {
        self.values.lane(self.values.shape.len() - options.batch.len(), &options.batch, chain)
    }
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

    // The gradients of a start and a bias do not depend on the states.
    let wants_states = factors.is_some() || weights.is_some();
    let mut replay = wants_states.then(|| Replay::<Running<T>>::new(&mut walk));

    // Past the length, the results repeat the last state, or the first if the walk is reversed.
    let unused = walk.steps..options.length;
    if !options.reversed {
        adjoint.receive(unused.clone());
    }
    for step in (0..walk.steps).rev() {
        let position = walk.position(step);
        adjoint.receive([position]);
        let after = &mut adjoint.rows;
        if let Some(bias) = bias {
            bias.add(position, contraction.row(after));
        }
        for &stage in walk.stages(position).iter().rev() {
            if let Some(replay) = &mut replay {
                replay.undo(&mut walk);
                let state = &replay.state;
                match (stage, factors.as_mut(), weights.as_mut()) {
                    (Stage::Matrix, Some(factors), _) => {
                        let (left, right) =
                            if options.transposed { (&*after, state) } else { (state, &*after) };
                        if let Some(entry) = walk.entry(position) {
                            factors.add(entry, contraction.matrix(left, right));
                        }
                    }
                    (Stage::Weights, _, Some(weights)) => {
                        weights.add(position, contraction.diagonal(state, after));
                    }
                    _ => (),
                }
            }
            walk.cross(after, position, stage, Direction::Backward);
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
        let lane = upstream.lane(options, chain);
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
