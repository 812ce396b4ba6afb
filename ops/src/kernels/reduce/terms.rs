//! Walks through the terms of a gradient, for the quick contraction and for a repair's.
//!
//! A source is one stack or table, and the chains that share it, its sharers, are neighbours. A stack has a
//! sequence of terms for each step, with one for each sharer, and all go to that step's slot. A table has one
//! sequence, of every step of every sharer, and each term goes to the slot that its code names.
//!
//! If a table's terms are [sorted](super::order), those of one matrix are neighbours. A matrix whose terms all lie
//! inside a part then goes straight to the gradient. The first and the last matrix of a part may have terms in
//! other parts too, so their sums are kept apart, as the part's two *ends*. The ends are again a sorted list of
//! terms, and are summed in the same way until one part has them all.

use crate::kernels::common::prelude::*;

/// The terms that a launch sums: `parts` parts of each sequence.
#[derive(CubeLaunch, CubeType)]
pub struct TermRange {
    /// The code of each term, in the `order` if there is one.
    pub codes: Optional<Array<u32>>,
    /// The numbers of each source's terms, sorted by their codes.
    pub order: Optional<Array<u32>>,
    pub sources: usize,
    pub sharers: usize,
    pub steps: usize,
    /// The first term of each sequence that this launch takes.
    pub first: usize,
    pub parts: usize,
    pub part_len: usize,
    /// Nonzero to add to the slots; zero to overwrite them, in a stack.
    pub add: u32,
    #[cube(comptime)]
    pub table: bool,
}

/// Neighbouring terms of one sequence.
#[derive(CubeType)]
pub struct Part {
    pub source: usize,
    /// Its number among the parts of all the sources.
    pub number: usize,
    pub first: usize,
    pub end: usize,
    /// The slot that it starts with. In a stack that is its step.
    pub head: usize,
}

#[cube]
impl TermRange {
    /// The sequences of a source, and the terms that each has from one sharer.
    fn sequences(&self) -> (usize, usize) {
        if comptime!(self.table) {
            (1usize.runtime(), self.steps)
        } else {
            (self.steps, 1usize.runtime())
        }
    }

    /// The parts of all the sequences.
    pub fn jobs(&self) -> usize {
        let (sequences, _) = self.sequences();
        self.sources * self.parts * sequences
    }

    /// The end of the terms that the launch takes of each sequence.
    pub fn end(&self) -> usize {
        let (_, per_sharer) = self.sequences();
        min(self.first + self.parts * self.part_len, self.sharers * per_sharer)
    }

    pub fn part(&self, job: usize) -> Part {
        let (sequences, _) = self.sequences();
        let number = job / sequences;
        let (source, first) =
            (number / self.parts, self.first + number % self.parts * self.part_len);
        let mut head = job % sequences;
        if comptime!(self.order.is_some()) {
            let (_, _, code) = self.term(source, 0usize, first);
            head = code;
        }
        Part { source, number, first, end: min(first + self.part_len, self.end()), head }
    }

    /// The chain, the step and the code of the term at a `place` in its sequence, given its part's `head`. A code
    /// that names no stored matrix is given as [`DIAGONAL`].
    pub fn term(&self, source: usize, head: usize, place: usize) -> (usize, usize, usize) {
        let (_, per_sharer) = self.sequences();
        let listed = source * self.sharers * self.steps + place;
        let mut term = place;
        #[comptime]
        if let Optional::Some(order) = &self.order {
            term = order[listed] as usize;
        }
        let chain = source * self.sharers + term / per_sharer;
        let step = if comptime!(self.table) { term % per_sharer } else { head };
        let mut code = 0u32;
        #[comptime]
        if let Optional::Some(codes) = &self.codes {
            let at = if comptime!(self.table) { listed } else { chain * self.steps + step };
            code = min(codes[at], DIAGONAL);
        }
        (chain, step, code as usize)
    }

    /// Whether a term with this `code` ends the sum of a `slot`, and starts its own.
    pub fn leaves(&self, slot: usize, code: usize) -> bool {
        comptime!(self.table)
            && code != slot
            && (comptime!(self.order.is_some()) || is_stored(code))
    }
}

/// Whether a term with this code adds anything.
#[cube]
pub fn is_stored(code: usize) -> bool {
    code < comptime!(DIAGONAL as usize)
}
