//! Sums the terms of a gradient in a fixed order and in blocks, in bounded scratch.

use std::ops::Range;

use cubecl::prelude::*;
use cubecl::server::Handle;

use super::blocks::Blocks;
use super::kernels::{Shares, Sum, Terms};
use super::operand::Operand;
use super::{Chains, Engine, Product, View};
use crate::kernels::sums::RADIX;
use crate::tuning::LOOP_BUDGET;
use crate::{Scalar, Segment, Semiring};

/// What a segment of a group's backward pass found, by forward step.
pub(super) struct Trace {
    pub segment: Segment,
    /// The state before each step, if any gradient needs it.
    pub states: Option<Blocks>,
    /// The gradient of the state after each step.
    pub adjoints: Blocks,
    pub codes: Option<Handle>,
    /// For logarithms: the factors, and the level or the pointer of each entry after each step.
    pub shares: Option<(Operand, Blocks)>,
}

/// How chains share their stored factors, given that those that do are neighbours.
#[derive(Debug, Clone, Copy)]
pub(super) struct Sharing {
    /// The chains that share one stack or table, its owner's.
    pub members: usize,
    /// Whether several steps of a chain may share one matrix.
    pub table: bool,
}

impl Sharing {
    pub fn of(chains: &Chains) -> Self {
        let shared = chains.batch.iter().zip(&chains.factors.shape).filter(|(_, own)| **own == 1);
        let table = !chains.is_stack() || chains.factors.axis(3).0 < chains.length;
        Self { members: shared.map(|(len, _)| len).product(), table }
    }

    /// Groups of at most `most` chains, each made of whole owners or of part of one.
    pub fn groups(self, chains: usize, most: usize) -> impl Iterator<Item = Range<usize>> {
        let span = (most / self.members).max(1) * self.members;
        (0..chains).step_by(span).flat_map(move |first| {
            let end = chains.min(first + span);
            (first..end).step_by(most).map(move |start| start..end.min(start + most))
        })
    }
}

impl<R: Runtime> Engine<R> {
    /// Adds a trace's terms to the gradient of the stored factors. A table's starts as zero; a
    /// stack's is overwritten by its owner's first member.
    pub(super) fn add_gradient(
        &self,
        chains: &Chains,
        group: &Range<usize>,
        trace: &Trace,
        gradient: &Handle,
    ) {
        let (sharing, steps) = (Sharing::of(chains), trace.segment.steps);
        let (size, scalar, entries) =
            (chains.size(), trace.adjoints.buffers.scalar, chains.factors.axis(3).0);
        let members = sharing.members.min(group.len());
        let (owners, first_owner) = (group.len() / members, group.start / sharing.members);
        let states = trace.states.as_ref().expect("the factors' gradient needs the states");
        let operands =
            if chains.transposed { [&trace.adjoints, states] } else { [states, &trace.adjoints] };
        let shares = trace.shares.as_ref().map(|(factors, levels)| {
            let (mut factors, transposed) = (factors.clone(), chains.transposed);
            if transposed {
                factors.values.view = factors.values.view.transposed();
            }
            Shares { factors, levels, pointers: chains.semiring == Semiring::MaxPlus, transposed }
        });
        let factors = (trace.codes.as_ref(), shares.as_ref());

        // The cells that this segment reaches in each owner, and which of them step 0 has.
        let visits = chains.visits(trace.segment);
        let (lowest, cells, first, stride, terms) = match sharing.table {
            true => (0, entries, 0, isize::from(entries > 1), members * steps),
            false => (
                visits.lowest,
                visits.count,
                visits.first - visits.lowest,
                visits.direction,
                members,
            ),
        };
        let blocks_in = |values: &Handle, per_chain: usize| {
            Blocks::new(
                Product { values: values.clone(), scalar, exponents: None },
                per_chain,
                [size; 2],
            )
        };
        // Longer blocks for a larger table, so that clearing and summing their cells stays in proportion.
        let block_len = self.tuning.block_terms.max(if sharing.table { entries / 32 } else { 0 });
        let block_len = block_len.min(LOOP_BUDGET / (states.rows + 2));
        let (area, scratch) =
            (size * size, self.tuning.scratch_bytes.min(self.limits.buffer_bytes) as usize);
        let most_blocks = (scratch / (owners * cells * area * scalar.bytes())).max(1);

        for first_term in (0..terms).step_by(most_blocks * block_len) {
            let blocks = most_blocks.min((terms - first_term).div_ceil(block_len));
            let add =
                sharing.table || first_term > 0 || !group.start.is_multiple_of(sharing.members);
            let terms = Terms {
                owners,
                members,
                steps,
                first: first_term,
                blocks,
                block_len,
                table: sharing.table,
                add,
            };
            if blocks == 1 {
                let cells = blocks_in(gradient, entries)
                    .chains_from(first_owner)
                    .walk(lowest + first, stride);
                self.contract(operands, factors, terms, &cells);
                continue;
            }
            let partial = self.allocate(owners * blocks * cells, area, scalar, false).values;
            if sharing.table {
                self.clear(&partial, scalar);
            }
            let apart = blocks_in(&partial, cells).walk(first, stride);
            self.contract(operands, factors, Terms { add: sharing.table, ..terms }, &apart);
            let (offset, pitch) = ((first_owner * entries + lowest) * area, entries * area);
            self.sum_into(
                partial,
                Sum { outer: owners, len: blocks, inner: cells * area, offset, pitch, add, scalar },
                gradient,
            );
        }
    }

    /// Sums a dense tensor over the axes where `shape` has 1.
    pub(super) fn sum_to(&self, tensor: View<Scalar>, shape: &[usize]) -> Handle {
        let View { mut handle, shape: mut whole, elem: scalar, .. } = tensor;
        for axis in 0..shape.len() {
            if whole[axis] != shape[axis] {
                let (outer, inner) =
                    (whole[..axis].iter().product(), whole[axis + 1..].iter().product());
                let out = self.allocate(outer, inner, scalar, false).values;
                self.sum_into(
                    handle,
                    Sum {
                        outer,
                        len: whole[axis],
                        inner,
                        offset: 0,
                        pitch: inner,
                        add: false,
                        scalar,
                    },
                    &out,
                );
                (handle, whole[axis]) = (out, 1);
            }
        }
        handle
    }

    /// Sums an axis of any length, in as many passes as it takes.
    pub(super) fn sum_into(&self, mut terms: Handle, mut sum: Sum, out: &Handle) {
        while sum.len > RADIX {
            let parts = sum.len.div_ceil(RADIX);
            let partial = self.allocate(sum.outer * parts, sum.inner, sum.scalar, false).values;
            self.sum_axis(&terms, Sum { offset: 0, pitch: sum.inner, add: false, ..sum }, &partial);
            (terms, sum.len) = (partial, parts);
        }
        self.sum_axis(&terms, sum, out);
    }
}
