//! Sums the terms of the stored matrices' gradient, in a fixed order and in bounded scratch.
//!
//! A matrix gets a term from every step that uses it. One accumulator for them all would lose the
//! later ones, so they are summed in parts, and the parts are summed in turn. A cube takes a part of a table
//! of small matrices in rounds, into a copy of the table. The terms of other tables are first sorted.

use cubecl::prelude::*;

use crate::algo::common::{Chains, Group, SegmentAdjoints, Tuning};
use crate::algo::scan::{Scan, ScanMethod, ScanPlan};
use crate::device::{EXTENDED, RowBuffer, States, View};
use crate::kernels::extended::{self, Terms};
use crate::kernels::reduce::{self, Products, ReduceParams, Softmax, Sum, TermParts};
use crate::spec::{Error, Factors, LOOP_BUDGET, Limits, Scalar, Semiring, count};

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

/// How the terms of one matrix are brought together.
#[derive(Clone, Copy)]
enum Method {
    /// A unit takes them as they come.
    InTurn,
    /// A cube takes them in rounds.
    Rounds,
    /// They are sorted. A part's ends are of this `scalar`, and take so many `bytes`.
    Sorted { scalar: Scalar, bytes: usize },
}

/// How the terms are cut into parts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TermSums {
    pub sharing: Sharing,
    params: ReduceParams,
    budget: usize,
    shared_bytes: usize,
}

impl TermSums {
    pub fn new(sharing: Sharing, limits: &Limits, tuning: &Tuning) -> Self {
        let (budget, shared_bytes) = (tuning.scratch_budget(limits), limits.shared_bytes);
        Self { sharing, params: tuning.reduce, budget, shared_bytes }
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

    /// The type of a whole group's gradients until their last term, and their entries, if they are extended. A repair's are
    /// wherever they fit, since the sum so far may be out of range too.
    fn total(&self, scan: &ScanPlan) -> Option<(Scalar, u128)> {
        let (sources, size) =
            (scan.group / self.sharing.sharers.min(scan.group), scan.problem.size);
        let entries = count(&[sources, self.sharing.entries, size, size]);
        self.extended(scan, entries).filter(|_| !self.sharing.is_none()).zip(Some(entries))
    }

    /// The method, and the terms in one of its parts. A repair has no rounds, and its ends are extended.
    fn method(&self, scan: &ScanPlan) -> (Method, usize) {
        let (problem, Sharing { entries, table, .. }) = (&scan.problem, self.sharing);
        let (scalar, exponent) = match scan.method {
            ScanMethod::Extended(method) => (method.shape.wide, 8),
            _ => (problem.scalar, 0),
        };
        let bytes = 2 * problem.size.pow(2) * (scalar.bytes() + exponent);
        let (sharers, part_len) =
            (self.sharing.sharers.min(scan.group), self.params.part_len(scan.rows));
        let many = table && sharers * scan.segment.min(problem.steps) > part_len;
        let small = self.params.takes_rounds([entries, problem.size], scalar, self.shared_bytes);
        if many && small && exponent == 0 {
            (Method::Rounds, self.params.rounds_len(entries, LOOP_BUDGET))
        } else if many && entries > 1 && scan.group / sharers <= self.budget / bytes {
            (Method::Sorted { scalar, bytes }, part_len)
        } else {
            (Method::InTurn, part_len)
        }
    }

    /// What a plan's text says of the method.
    pub fn describe(&self, scan: &ScanPlan) -> &'static str {
        match self.method(scan).0 {
            Method::InTurn => "",
            Method::Rounds => " in rounds",
            Method::Sorted { .. } => " over sorted terms",
        }
    }

    /// A bound on the parts' sums, on the sums of those, on any sort, and on any extended gradients.
    pub fn scratch_bytes(&self, scan: &ScanPlan) -> u128 {
        let (problem, sharers) = (&scan.problem, self.sharing.sharers.min(scan.group));
        let (reached, terms) = self.reach(sharers, scan.segment.min(problem.steps));
        let (sources, (method, part_len)) = (scan.group / sharers, self.method(scan));
        let parts = terms.div_ceil(part_len);
        let total = self.total(scan).map_or(0, |(wide, len)| len * (wide.bytes() + 8) as u128);
        if let Method::Sorted { bytes, .. } = method {
            let ends = count(&[sources, parts, bytes]).min(self.budget as u128) * 9 / 8;
            return total + ends + reduce::sort_bytes(&self.params, [sources, terms]);
        }
        let entries = count(&[sources, reached, problem.size, problem.size]);
        // A smaller group or segment may have extended parts where this one has not.
        let wide = self.extended(scan, 0);
        if parts > 1 || (self.sharing.table && wide.is_some()) {
            let bytes = wide.map_or(problem.scalar.bytes(), |wide| wide.bytes() + 8);
            total + (entries * (parts * bytes) as u128).min(self.budget as u128) * 9 / 8
        } else {
            total
        }
    }

    /// Has `add_terms` add every term of some whole `sources` to the states that it is given, which have a chain for each
    /// source, and leaves the sums in their `gradient`.
    pub fn sum<R: Runtime>(
        &self,
        (sources, scan): (&Group<R>, &ScanPlan),
        gradient: &View<Scalar>,
        add_terms: impl FnOnce(&States) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (&Group { gpu, marks, first, len, .. }, shape) = (sources, [scan.problem.size; 2]);
        let Sharing { sharers, entries, .. } = self.sharing;
        let plain = States::new(RowBuffer::plain(&gradient.handle, gradient.elem), entries, shape)
            .chains_from(first / sharers);
        let Some((wide, _)) = self.total(scan) else { return add_terms(&plain) };
        let total = States::extended(gpu, [len / sharers, entries], shape, wide);
        if self.sharing.table {
            reduce::clear(gpu, Some(marks), &total.buffer.values, wide);
        }
        add_terms(&total)?;
        extended::sum_parts(gpu, marks, (total, [len / sharers, 1]), (&plain, false));
        Ok(())
    }

    /// Whether a gradient must be zero before any [`sum`](Self::sum).
    pub fn needs_zeros(&self, scan: &ScanPlan) -> bool {
        self.sharing.table && self.total(scan).is_none()
    }

    /// Adds a segment's terms to the `whole` gradients of its group's sources. A table's starts as zero, and a stack's is
    /// overwritten by the first chain that shares it.
    pub fn add<R: Runtime>(
        &self,
        Scan { group, plan, .. }: &Scan<R>,
        found: &SegmentAdjoints,
        whole: &States,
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
        let ((method, part_len), own_marks) = (self.method(plan), &group.own_marks());
        let contract = |terms, out: (&States, Option<&States>)| match (repair, method) {
            (Some(marks), _) => extended::contract(gpu, marks, careful, terms, out),
            (_, Method::Rounds) => reduce::contract_rounds(gpu, own_marks, products, terms, out.0),
            _ => reduce::contract(gpu, own_marks, products, terms, out),
        };
        // The lowest matrix that the segment reaches, which of those from there step 0 has, and the
        // stride.
        let (first, direction) = chains.first_position(found.segment);
        let lowest = chains.lowest_position(found.segment);
        let (lowest, slot, stride) = match table {
            true => (0, 0, isize::from(entries > 1)),
            false => (lowest, first - lowest, direction),
        };
        let ((reached, terms), area) = (self.reach(sharers, steps), size * size);
        let wide = self.extended(plan, count(&[sources, reached, area]));
        let copy_bytes = reached * area * wide.map_or(scalar.bytes(), |wide| wide.bytes() + 8);
        let (part_bytes, sorted) = match method {
            Method::Sorted { bytes, .. } => {
                let codes = (codes.expect("a table has codes"), entries);
                (bytes, Some(reduce::sort(gpu, (&self.params, repair), codes, [sources, terms])))
            }
            _ => (copy_bytes, None),
        };
        let most_parts = (self.budget / (sources * part_bytes)).max(1);

        for first in (0..terms).step_by(most_parts * part_len) {
            let parts = most_parts.min((terms - first).div_ceil(part_len));
            let add = table || first > 0 || !group.first.is_multiple_of(self.sharing.sharers);
            let terms = TermParts {
                codes: sorted.as_ref().map(|sorted| &sorted.codes).or(codes),
                order: sorted.as_ref().map(|sorted| &sorted.order),
                sources,
                sharers,
                steps,
                first,
                parts,
                part_len,
                entries: table.then_some(entries),
                add,
            };
            if let Method::Sorted { scalar, .. } = method {
                let ends = terms.ends(gpu, size, scalar, repair.is_some());
                contract(terms, (whole, Some(&ends)));
                extended::sum_ends(gpu, repair, (terms, ends), whole);
                continue;
            }
            // A table's matrix takes its terms in several goes, even within one part.
            if parts == 1 && (!table || wide.is_none() || whole.content == EXTENDED) {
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
            let (offset, pitch) = ((whole.first + lowest) * area, entries * area);
            let sum = Sum { shape: [sources, parts, reached * area], offset, pitch, add, scalar };
            reduce::sum_if(gpu, repair, sums.buffer.values, sum, &whole.buffer.values);
        }
    }
}
