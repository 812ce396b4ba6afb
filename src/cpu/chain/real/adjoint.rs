//! The backward pass of one real chain, by the reverse-mode adjoint method.
//!
//! The adjoint `a` is the gradient by the state, and is scaled as the state is. Where a stage made
//! `y·M` of `y`, it gives `M` the gradient `yᵀ·a`, and goes on as `a·Mᵀ`. Nothing is divided, so a
//! singular factor does no harm. The states `y` come from a [`Replay`].

use burn_chain_ops::{Grads, Options, Scale, Upstream};

use super::RealState;
use super::factor_gradient::FactorGradient;
use super::small::run_unrolled;
use super::unrolled_adjoint::Backward;
use crate::cpu::chain::HostSpec;
use crate::cpu::chain::gradient::Contributions;
use crate::cpu::chain::replay::Replay;
use crate::cpu::chain::state::State;
use crate::cpu::chain::walk::{Direction, Stage, Walk};
use crate::cpu::repairs::Repairs;
use crate::cpu::strided::{Sequence, Strided};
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
    let mut steps = 0..walk.steps;
    // The unrolled loop reads no gradient by a scaled result.
    let incoming = adjoint.is_scan.then_some(adjoint.incoming);
    let is_ordinary = matches!(upstream.scale, Scale::Plain) || !adjoint.is_scan;
    while !steps.is_empty() {
        if is_ordinary && walk.is_plain(walk.position(steps.end - 1)) {
            let tape = replay.as_mut().map(|replay| replay.tape(&mut walk));
            let unrolled = Backward {
                walk: &walk,
                steps: steps.end,
                incoming,
                matrices: matrices.as_mut().zip(tape),
                bias: bias.as_mut(),
                adjoint: &mut adjoint.rows,
            };
            steps.end -= run_unrolled([spec.rows(), options.size], unrolled);
        }
        let Some(step) = steps.next_back() else { break };
        let position = walk.position(step);
        adjoint.receive([position]);
        let after = &mut adjoint.rows;
        if let Some(bias) = bias.as_mut().filter(|_| walk.keeps(position)) {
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
                        if let Some(row) = walk.weight_row(position) {
                            weights.add(row, terms.diagonal(state, after));
                        }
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
        if let Some(exponents) = walk.start_exponents() {
            adjoint.rows.scale(exponents);
        }
        start.add(0, terms.row(&adjoint.rows));
    }
    adjoint.rows.repairs() | replay.map(|replay| replay.state.repairs()).unwrap_or_default()
}

struct Adjoint<'a, T> {
    rows: RealState<T>,
    upstream: &'a Upstream<Strided<'a>>,
    /// The chain's share of that, and the number of its first state among the results.
    incoming: Sequence<'a>,
    first: usize,
    /// Whether every state is a result.
    is_scan: bool,
    /// Room for the gradient by one result.
    values: Vec<T>,
    size: usize,
}

impl<'a, T: Float> Adjoint<'a, T> {
    /// The adjoint after the last step.
    fn new(spec: &HostSpec, upstream: &'a Upstream<Strided<'a>>, chain: usize) -> Self {
        let &Options { ref batch, length, size, result, .. } = &spec.options;
        let (values, is_scan) = (vec![T::zero(); spec.rows() * size], result.is_scan());
        let mut adjoint = Self {
            rows: RealState::of(values.clone(), &spec.options),
            upstream,
            incoming: upstream.values.of_chain(batch, chain),
            first: if is_scan { chain * length } else { chain },
            is_scan,
            values,
            size,
        };
        if !is_scan {
            adjoint.rows = RealState::resume(&adjoint.read(0), &spec.options);
        }
        adjoint
    }

    /// The gradient by the true values of one result. A mantissa is its true value times `2^-exponent`.
    fn read(&mut self, position: usize) -> Extended<T> {
        self.incoming.read(position, &mut self.values);
        let first = (self.first + position) * self.values.len();
        let exponent = |at: usize| match &self.upstream.scale {
            Scale::Plain => 0,
            Scale::Rows(stored) => stored.exponent(at / self.size),
            Scale::Entries(stored) => stored.exponent(at),
        };
        let numbers = (first..).zip(&self.values).map(|(at, &x)| Number::new(x, -exponent(at)));
        Extended::from_numbers(numbers, self.size)
    }

    /// Adds the upstream gradients of the results at some positions, if there are such results.
    fn receive(&mut self, positions: impl IntoIterator<Item = usize>) {
        let is_scan = self.is_scan;
        for position in positions.into_iter().take_while(|_| is_scan) {
            if let Scale::Plain = self.upstream.scale {
                self.incoming.read(position, &mut self.values);
                self.rows.add(&self.values);
            } else {
                let addends = self.read(position);
                self.rows.add_extended(&addends);
            }
        }
    }
}
