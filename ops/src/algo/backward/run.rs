//! Runs a backward pass's plan: arranges the chains, allocates the gradients and finishes them.

use cubecl::prelude::*;
use cubecl::server::Handle;

use super::emissions::Emissions;
use super::plan::BackwardMethod;
use super::{BackwardPlan, adjoint, in_place, log};
use crate::algo::common::{Group, SegmentAdjoints, Upstream};
use crate::algo::forward_backward::Leave;
use crate::algo::repair::Repair;
use crate::algo::scan::{Role, Scan, ScanMethod};
use crate::device::{Axes, EXTENDED, Marks, RowBuffer, States, View, Window};
use crate::kernels::common::{Positions, Scales};
use crate::kernels::{convert, extended, reduce};
use crate::spec::{Error, Factors, Grads, Problem, Scalar, Scale, Semiring};

/// Each chain has rows of its own, and complex factors have the gradient by their real forms.
type Gradients = Grads<Option<View<Scalar>>>;

impl BackwardPlan {
    /// Gives each `wanted` gradient dense, in its argument's shape and in the type that it is
    /// computed in.
    pub(crate) fn run<R: Runtime>(
        &self,
        all: &Group<R>,
        repair: &Repair<Self>,
        upstream: Upstream,
        wanted: Grads<bool>,
    ) -> Result<Grads<Option<Handle>>, Error> {
        let &Group { gpu, chains, .. } = all;
        let (batch, Problem { size, scalar, .. }) = (&chains.options.batch, self.scan.problem);
        let arguments = chains.floats().zip(wanted).map(|(view, wanted)| view.filter(|_| wanted));
        let allocate = |shape: Vec<usize>| {
            let bytes = gpu.limits.array("gradient", &shape, scalar.bytes())?;
            Ok::<_, Error>(View::dense(gpu.empty(bytes), &shape, scalar))
        };
        let real_forms =
            |view: &View<_>| allocate([&view.shape[..=batch.len()], &[size; 2]].concat());
        let rows = |view: &View<_>| allocate([batch, &view.shape[batch.len()..]].concat());
        let by_position = |_| allocate([&batch[..], &[chains.options.length, 1, size]].concat());
        let gradients = Grads {
            matrices: arguments.matrices.or(arguments.imaginary).map(real_forms).transpose()?,
            imaginary: None,
            weights: arguments.weights.map(by_position).transpose()?,
            start: arguments.start.map(rows).transpose()?,
            bias: arguments.bias.map(rows).transpose()?,
            end: arguments.end.map(rows).transpose()?,
        };
        if !repair.forced {
            self.differentiate(all, upstream.clone(), &gradients)?;
            let is_sum =
                self.scan.problem.semiring == Semiring::Real && !self.sums.sharing.is_none();
            if let Some(sums) = gradients.matrices.as_ref().filter(|_| is_sum) {
                reduce::mark_overflow(gpu, all.marks, sums);
            }
        }
        if let Some(plan) = repair.needed(all)? {
            plan.differentiate(all, upstream, &gradients)?;
        }

        let matrices = gradients.matrices.clone();
        let by_symbol = Emissions::of(chains, &gpu.limits).zip(gradients.weights.as_ref());
        let emissions = by_symbol.map(|(sums, rows)| sums.sum(all, rows)).transpose()?;
        let weights = gradients.weights.filter(|_| emissions.is_none());
        let finished = Grads { matrices: None, weights, ..gradients }.zip(arguments);
        let finished =
            finished.map(|(rows, argument)| Some(reduce::sum_to(gpu, rows?, &argument?.shape)));
        let finished = Grads { weights: emissions.or(finished.weights), ..finished };
        Ok(match (matrices, &chains.factors) {
            (Some(whole), Factors::Complex { .. }) => {
                let [re, im] = convert::take_apart(gpu, &whole, chains.options.transposed);
                Grads {
                    matrices: arguments.matrices.map(|_| re),
                    imaginary: arguments.imaginary.map(|_| im),
                    ..finished
                }
            }
            (matrices, _) => Grads { matrices: matrices.map(|view| view.handle), ..finished },
        })
    }

    fn differentiate<R: Runtime>(
        &self,
        all: &Group<R>,
        upstream: Upstream,
        gradients: &Gradients,
    ) -> Result<(), Error> {
        let (&Group { gpu, chains, .. }, Upstream { mut values, scale }) = (all, upstream);
        let (batch, problem, rows) = (&chains.options.batch, &self.scan.problem, self.scan.rows);
        assert_eq!(values.shape, chains.shapes().values);
        if chains.start.is_some() {
            values = values.widened(1);
        }
        if !chains.options.result.is_scan() {
            values = values.widened(2);
        }
        if let Some(trellis) = &self.trellis {
            trellis.gradients(all, &values, gradients);
            return Ok(());
        }

        // Chains that share their matrices become neighbours.
        let mut order: Vec<_> = (0..batch.len()).collect();
        order.sort_by_key(|&axis| chains.factors.matrices().shape[axis] == 1);
        let scales = |exponents: Handle, [row, column]: [usize; 2]| {
            let (positions, state) = (values.axis(3).0, rows * row);
            assert!(exponents.size_in_used() >= (problem.chains * positions * state * 8) as u64);
            let later = |axis: usize| batch[axis + 1..].iter().product::<usize>();
            let axes =
                Axes::new(order.iter().rev().map(|&at| (batch[at], later(at) * positions * state)));
            let pitch = if positions > 1 { state } else { 0 };
            Scales { exponents, axes, strides: [pitch, row, column], from: (0, 1), inverse: true }
        };
        let scales = match scale {
            Scale::Plain => None,
            Scale::Rows(exponents) => Some(scales(exponents, [1, 0])),
            Scale::Entries(exponents) => Some(scales(exponents, [problem.size, 1])),
        };
        let (sorted, upstream) = (chains.reordered(&order), values.reordered(&order));
        let (transposes, role) = (sorted.adjoint(&upstream), Role::Adjoints(scales.as_ref()));
        let gradients = &gradients.clone().map(|view| view.map(|view| view.reordered(&order)));
        let marks = &Marks { parallel: rows > 1, ..all.marks.clone() };
        let backward = |Group { first, len, .. }: Group<R>, sums: Option<&States>| Backward {
            plan: self,
            forward: Scan::forward(Group { chains: &sorted, first, len, ..*all }, &self.scan),
            adjoint: Scan {
                group: Group { chains: &transposes, marks, first, len, ..*all },
                plan: &self.scan,
                role,
            },
            upstream: &upstream,
            gradients,
            sums: sums.cloned(),
        };
        let (sharers, matrices) = (self.sums.sharing.sharers, gradients.matrices.as_ref());
        if let Some(gradient) = matrices.filter(|_| self.sums.needs_zeros(&self.scan)) {
            let repairing = matches!(self.scan.method, ScanMethod::Extended(_));
            reduce::clear(gpu, repairing.then_some(all.marks), &gradient.handle, problem.scalar);
        }
        // A group is all the sharers of some sources, or some of one's. In place, the scans make
        // their own.
        let in_place = matches!(self.method, BackwardMethod::InPlace(_));
        let most = if in_place { all.len } else { self.scan.group };
        all.split((most / sharers).max(1) * sharers).try_for_each(|sources| {
            let run = |sums: Option<&States>| {
                sources.split(most).try_for_each(|group| backward(group, sums).run())
            };
            let Some(gradient) = matrices else { return run(None) };
            self.sums.sum((&sources, &self.scan), gradient, |sums| run(Some(sums)))
        })
    }
}

/// The backward pass over a group of chains that have been arranged for it.
pub struct Backward<'a, R: Runtime> {
    plan: &'a BackwardPlan,
    pub forward: Scan<'a, R>,
    pub adjoint: Scan<'a, R>,
    /// `[..b, n or 1, rows, d or 1]`.
    pub upstream: &'a View<Scalar>,
    pub gradients: &'a Gradients,
    /// Where the terms of these chains' stored matrices are summed, if their gradient is wanted.
    sums: Option<States>,
}

impl<R: Runtime> Backward<'_, R> {
    fn run(&self) -> Result<(), Error> {
        let by_start = match self.plan.method {
            BackwardMethod::InPlace(shape) => return in_place::run(self, shape),
            BackwardMethod::Adjoint => adjoint::stored(self),
            BackwardMethod::Fused(shape) => adjoint::fused(self, shape),
            BackwardMethod::LogInPlace => log::run(self, Leave::Gradient(&self.stack())),
            BackwardMethod::Log if self.gradients.matrices.is_some() => {
                log::run(self, Leave::Terms)
            }
            BackwardMethod::Log => log::run(self, Leave::Nothing),
        }?;
        self.store(&by_start, &self.gradients.start);
        Ok(())
    }

    /// The gradient of a stack that no two chains share, with a slot for each position.
    pub fn stack(&self) -> States {
        let gradient = self.gradients.matrices.as_ref().expect("the stack's gradient is wanted");
        States::new(
            RowBuffer::plain(&gradient.handle, gradient.elem),
            gradient.axis(3).0,
            [gradient.axis(1).0; 2],
        )
    }

    /// Writes one row of each chain of a group to a gradient, if that is wanted.
    pub fn store(&self, rows: &States, gradient: &Option<View<Scalar>>) {
        let (Some(gradient), group) = (gradient, &self.forward.group) else { return };
        let (at, out) = (Positions::new(group.len, 1, 1), group.window(gradient, (0, 1)));
        // Only a real start has scales, and then there is no end.
        let scales = group.chains.start_scales();
        self.store_rows((at, 0), (rows, None), (None, scales.as_ref()), &out);
    }

    /// Writes a row for each position from one step of its factor: the sum of the adjoint's rows, each
    /// multiplied entry by entry with its row of any states.
    fn store_rows(
        &self,
        at: (Positions, usize),
        rows: (&States, Option<&States>),
        codes_and_scales: (Option<&Handle>, Option<&Scales>),
        out: &Window<Scalar>,
    ) {
        let group = &self.forward.group;
        let store =
            if rows.0.content == EXTENDED { extended::store_rows } else { convert::store_rows };
        store(group.gpu, &group.own_marks(), at, rows, codes_and_scales, out);
    }

    /// Turns a segment's states and adjoints into the gradients by its factors, weights and biases.
    pub fn contract(&self, found: &SegmentAdjoints) {
        let (group @ Group { chains, .. }, Grads { weights, bias, .. }) =
            (&self.forward.group, self.gradients);
        if let Some(sums) = &self.sums {
            self.plan.sums.add(&self.forward, found, sums);
        }
        let (positions, first) =
            (group.positions(found.segment), chains.first_position(found.segment));
        // A logarithm of a weight is added, so its gradient takes nothing from the state.
        let states = found.states.as_ref().filter(|_| chains.options.semiring == Semiring::Real);
        let parts = [
            (weights, chains.diagonal_step(), states),
            (bias, Some(positions.steps_per_factor - 1), None),
        ];
        for (gradient, step, states) in parts {
            let Some((gradient, step)) = gradient.as_ref().zip(step) else { continue };
            let out = group.window(gradient, first);
            self.store_rows(
                (positions, step),
                (&found.adjoints, states),
                (found.codes.as_ref(), None),
                &out,
            );
        }
    }
}
