//! Sums the terms of the stored matrices' gradient, in a fixed order and in bounded scratch.
//!
//! A matrix gets a term from every step that uses it. One accumulator for them all would lose the
//! later ones, so they are summed in parts, and the parts are summed in turn. A table's terms are first
//! sorted, unless it is so small that each part can have a copy of it.

use cubecl::prelude::*;
use cubecl::server::Handle;

use crate::algo::common::{Chains, Group, SegmentAdjoints, Tuning};
use crate::algo::scan::{Scan, ScanMethod, ScanPlan};
use crate::device::{EXTENDED, RowBuffer, States};
use crate::kernels::extended::{self, Terms};
use crate::kernels::reduce::{self, Products, ReduceParams, Softmax, Sum, TermParts};
use crate::spec::{Factors, Limits, Scalar, Semiring, count};

/// How steps share the stored matrices, given that chains with the same source are neighbours.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Sharing {
    /// The chains that share one source: a stack, a table or a transition.
    pub sharers: usize,
    /// The matrices in one source.
    pub entries: usize,
    /// Whether a step's matrix is not simply that of its position, so that several may have the same.
    pub table: bool,
}

impl Sharing {
    pub fn of(chains: &Chains) -> Self {
        let (matrices, entries) = (chains.factors.matrices(), chains.factors.matrices().axis(3).0);
        let shared = chains.options.batch.iter().zip(&matrices.shape).filter(|(_, own)| **own == 1);

        Self {
            sharers: shared.map(|(len, _)| len).product(),
            entries,
            table: !chains.is_stack() || entries < chains.options.length,
        }
    }

    /// Whether each step of each chain has a matrix of its own.
    pub fn is_none(&self) -> bool {
        !self.table && self.sharers == 1
    }
}

/// How the terms are cut into parts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TermSums {
    pub sharing: Sharing,
    params: ReduceParams,
    budget: usize,
}

impl TermSums {
    pub fn new(sharing: Sharing, limits: &Limits, tuning: &Tuning) -> Self {
        Self { sharing, params: tuning.reduce, budget: tuning.scratch_budget(limits) }
    }

    /// The matrices of a source that a segment of `steps` reaches, and the terms that each may get.
    fn reach(&self, sharers: usize, steps: usize) -> (usize, usize) {
        if self.sharing.table { (self.sharing.entries, sharers * steps) } else { (steps, sharers) }
    }

    /// The type of the parts' sums if they are extended, where one part of every source has so many `entries`.
    /// A real repair's are wherever they fit, since a part may be out of range while the whole is not.
    fn extended(&self, scan: &ScanPlan, entries: u128) -> Option<Scalar> {
        let ScanMethod::Extended(method) = scan.method else { return None };
        (method.shape.is_real() && 16 * entries <= self.budget as u128).then_some(method.shape.wide)
    }

    /// The type of the parts' ends and the bytes of one part's, if the terms are sorted. A repair's are extended.
    fn ends(&self, scan: &ScanPlan) -> Option<(Scalar, usize)> {
        let (problem, Sharing { entries, table, .. }) = (&scan.problem, self.sharing);
        let (scalar, exponent) = match scan.method {
            ScanMethod::Extended(method) => (method.shape.wide, 8),
            _ => (problem.scalar, 0),
        };
        let bytes = 2 * problem.size.pow(2) * (scalar.bytes() + exponent);
        let sharers = self.sharing.sharers.min(scan.group);
        let sorts = table
            && self.params.sorts(entries, [scan.rows, problem.size])
            && sharers * scan.segment.min(problem.steps) > self.params.part_len(scan.rows)
            && scan.group / sharers <= self.budget / bytes;
        sorts.then_some((scalar, bytes))
    }

    pub fn sorts(&self, scan: &ScanPlan) -> bool {
        self.ends(scan).is_some()
    }

    /// A bound on the parts' sums, on the sums of those, and on two orders of any sorted terms.
    pub fn scratch_bytes(&self, scan: &ScanPlan) -> u128 {
        let (problem, sharers) = (&scan.problem, self.sharing.sharers.min(scan.group));
        let (reached, terms) = self.reach(sharers, scan.segment.min(problem.steps));
        let (sources, parts) =
            (scan.group / sharers, terms.div_ceil(self.params.part_len(scan.rows)));
        if let Some((_, bytes)) = self.ends(scan) {
            return count(&[sources, parts, bytes]).min(self.budget as u128) * 9 / 8
                + count(&[8, sources, terms]);
        }
        let entries = count(&[sources, reached, problem.size, problem.size]);
        // A smaller group or segment may have extended parts where this one has not.
        let wide = self.extended(scan, 0);
        if parts > 1 || (self.sharing.table && wide.is_some()) {
            let bytes = wide.map_or(problem.scalar.bytes(), |wide| wide.bytes() + 8);
            (entries * (parts * bytes) as u128).min(self.budget as u128) * 9 / 8
        } else {
            0
        }
    }

    /// Adds a segment's terms to the `gradient`. A table's starts as zero, and a stack's is
    /// overwritten by the first chain that shares it.
    pub fn add<R: Runtime>(
        &self,
        Scan { group, plan, .. }: &Scan<R>,
        found: &SegmentAdjoints,
        gradient: &Handle,
    ) {
        let &Group { gpu, chains, .. } = group;
        let (Sharing { entries, table, .. }, transposed) =
            (self.sharing, chains.options.transposed);
        let (adjoints, states) =
            (&found.adjoints, found.states.as_ref().expect("the terms need the states"));
        let max_plus = chains.options.semiring == Semiring::MaxPlus;
        let softmax = found.softmax.as_ref().map(|(factors, entries)| {
            let mut factors = factors.clone();
            if transposed {
                factors.values.view = factors.values.view.transposed();
            }
            Softmax { factors, entries, max_plus, transposed }
        });
        let (left, right) = if transposed { (adjoints, states) } else { (states, adjoints) };

        let (size, scalar, steps) = (states.size, chains.problem().scalar, found.segment.steps);
        let sharers = self.sharing.sharers.min(group.len);
        let (sources, first_source) = (group.len / sharers, group.first / self.sharing.sharers);
        let scaled = match &chains.factors {
            Factors::Scaled { exponents, .. } => Some((&exponents.handle, first_source)),
            _ => None,
        };
        let (codes, softmax) = (found.codes.as_ref(), softmax.as_ref());
        let tiled = states.rows > 1 && size >= self.params.tiled_size;
        let products = Products { left, right, softmax, scaled, tiled };
        let logs = found.softmax.as_ref();
        let careful = Terms { states, adjoints, logs, max_plus, scaled, transposed };
        let repair = (adjoints.content == EXTENDED).then_some(group.marks);
        let contract = |terms, out: (&States, Option<&States>)| match repair {
            Some(marks) => extended::contract(gpu, marks, careful, terms, out),
            None => reduce::contract(gpu, &group.own_marks(), products, terms, out),
        };
        // The lowest matrix that the segment reaches, which of those from there step 0 has, and the
        // stride.
        let (first, direction) = chains.first_position(found.segment);
        let lowest = chains.lowest_position(found.segment);
        let (lowest, slot, stride) = match table {
            true => (0, 0, isize::from(entries > 1)),
            false => (lowest, first - lowest, direction),
        };
        let whole = States::new(RowBuffer::plain(gradient, scalar), entries, [size; 2])
            .chains_from(first_source);
        let ((reached, terms), part_len) =
            (self.reach(sharers, steps), self.params.part_len(states.rows));
        let (area, ends) = (size * size, self.ends(plan));
        let wide = self.extended(plan, count(&[sources, reached, area]));
        let copy_bytes = reached * area * wide.map_or(scalar.bytes(), |wide| wide.bytes() + 8);
        let most_parts =
            (self.budget / (sources * ends.map_or(copy_bytes, |(_, bytes)| bytes))).max(1);
        let order = ends.map(|_| {
            reduce::sort(gpu, repair, codes.expect("a table has codes"), [sources, terms])
        });

        for first in (0..terms).step_by(most_parts * part_len) {
            let parts = most_parts.min((terms - first).div_ceil(part_len));
            let add = table || first > 0 || !group.first.is_multiple_of(self.sharing.sharers);
            let terms = TermParts {
                codes,
                order: order.as_ref(),
                sources,
                sharers,
                steps,
                first,
                parts,
                part_len,
                entries: table.then_some(entries),
                add,
            };
            if let Some((scalar, _)) = ends {
                let ends = terms.ends(gpu, size, scalar, repair.is_some());
                contract(terms, (&whole, Some(&ends)));
                extended::sum_ends(gpu, repair, (terms, ends), &whole);
                continue;
            }
            // A table's matrix takes its terms in several goes, even within one part.
            if parts == 1 && (!table || wide.is_none()) {
                contract(terms, (&whole.slots_from(lowest + slot, stride), None));
                continue;
            }
            let sums = match wide {
                Some(wide) => States::extended(gpu, [sources * parts, reached], [size; 2], wide),
                None => States::plain(gpu, [sources * parts, reached], [size; 2], scalar),
            };
            if table {
                reduce::clear(gpu, repair, &sums.buffer.values, sums.buffer.scalar);
            }
            contract(TermParts { add: table, ..terms }, (&sums.slots_from(slot, stride), None));
            if wide.is_some() {
                let out = (&whole.slots_from(lowest, 1), add);
                extended::sum_parts(gpu, group.marks, (sums, [sources, parts]), out);
                continue;
            }
            let (offset, pitch) = ((first_source * entries + lowest) * area, entries * area);
            let sum = Sum { shape: [sources, parts, reached * area], offset, pitch, add, scalar };
            reduce::sum_if(gpu, repair, sums.buffer.values, sum, gradient);
        }
    }
}
