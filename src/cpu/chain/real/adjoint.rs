//! The backward pass of one real chain, by the reverse-mode adjoint method.
//!
//! The adjoint `a` is the gradient by the state, and is scaled as the state is. Where a stage made
//! `y·M` of `y`, it gives `M` the gradient `yᵀ·a`, and goes on as `a·Mᵀ`. Nothing is divided, so a
//! singular factor does no harm. The states `y` come from a [`Replay`].

use burn_chain_ops::{Grads, Scale, Upstream, Yield};

use super::RealState;
use super::factor_gradient::FactorGradient;
use super::rows::Rows;
use crate::cpu::chain::HostSpec;
use crate::cpu::chain::gradient::Contributions;
use crate::cpu::chain::replay::Replay;
use crate::cpu::chain::state::State;
use crate::cpu::chain::walk::{Direction, Stage, Walk};
use crate::cpu::repairs::Repairs;
use crate::cpu::strided::{Sequence, Strided};
use crate::types::host::matmul::for_size;
use crate::types::host::number::Number;
use crate::types::host::{Extended, Float};

/// Adds one chain's terms to its contribution to each gradient.
pub fn differentiate<T: Float>(
    spec: &HostSpec,
    upstream: &Upstream<Strided>,
    chain: usize,
    Grads { matrices, weights, start, bias, .. }: &mut Contributions<T>,
) -> Repairs {
    let options = &spec.options;
    let mut walk = Walk::<T>::new(spec, chain);
    if !walk.valid {
        // No factor was read, and the state was NaN from the first.
        if let Some(start) = start {
            start.add(0, &vec![f64::NAN; options.size]);
        }
        return Repairs::default();
    }
    let mut adjoint = Adjoint::new(spec, upstream, chain);
    let mut terms = FactorGradient::new(spec.rows(), options.size);

    // The gradients of a start and a bias do not depend on the states.
    let wants_states = matrices.is_some() || weights.is_some();
    let mut replay = wants_states.then(|| Replay::<RealState<T>>::new(&mut walk));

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
            bias.add(position, terms.row(after));
        }
        for &stage in walk.stages(position).iter().rev() {
            if let Some(replay) = &mut replay {
                replay.undo(&mut walk);
                let state = &replay.state;
                match (stage, matrices.as_mut(), weights.as_mut()) {
                    (Stage::Matrix, Some(matrices), _) => {
                        let (left, right) =
                            if options.transposed { (&*after, state) } else { (state, &*after) };
                        if let Some(entry) = walk.entry(position) {
                            let terms = match walk.exponents(position) {
                                Some(exponents) => terms.mantissas(left, right, exponents),
                                None => terms.matrix(left, right),
                            };
                            matrices.add(entry, terms);
                        }
                    }
                    (Stage::Weights, _, Some(weights)) => {
                        weights.add(position, terms.diagonal(state, after));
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
        start.add(0, terms.row(&adjoint.rows));
    }
    adjoint.rows.repairs() | replay.map(|replay| replay.state.repairs()).unwrap_or_default()
}

struct Adjoint<'a, T> {
    rows: RealState<T>,
    /// The upstream gradient of each position, if every state is a result, and room for one.
    steps: Option<(Sequence<'a>, Vec<T>)>,
}

impl<'a, T: Float> Adjoint<'a, T> {
    /// The adjoint after the last step.
    fn new(spec: &HostSpec, upstream: &'a Upstream<Strided<'a>>, chain: usize) -> Self {
        let (options, rows) = (&spec.options, spec.rows());
        let incoming = upstream.values.of_chain(&options.batch, chain);
        let mut values = vec![T::zero(); rows * options.size];
        let steps = (options.result == Yield::Every).then(|| (incoming, values.clone()));
        if steps.is_none() {
            incoming.read(0, &mut values);
        }
        // A mantissa is its true value times `2^-exponent`.
        let (size, first) = (options.size, chain * rows);
        let by_row = |rows| RealState::new(rows, for_size(size));
        let rows = match &upstream.scale {
            Scale::Plain => by_row(Rows::new(values, size, |_| 0)),
            Scale::Rows(stored) => {
                by_row(Rows::new(values, size, |row| -stored.exponent(first + row)))
            }
            Scale::Entries(stored) => {
                let number = |(at, x)| Number::new(x, -stored.exponent(first * size + at));
                let numbers = values.into_iter().enumerate().map(number);
                RealState::resume(&Extended::from_numbers(numbers, size), options)
            }
        };
        Self { rows, steps }
    }

    /// Adds the upstream gradients of the results at some positions, if there are such results.
    fn receive(&mut self, positions: impl IntoIterator<Item = usize>) {
        let Some((incoming, addends)) = &mut self.steps else { return };
        for position in positions {
            incoming.read(position, addends);
            self.rows.add(addends);
        }
    }
}
