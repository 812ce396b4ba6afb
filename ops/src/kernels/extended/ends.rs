//! Sums the ends of the parts of a table's [sorted terms](crate::kernels::reduce::terms). It is a small share of a
//! contraction's work, so this one kernel serves the quick arithmetic too.

use super::contraction::flush;
use super::get;
use super::real::{RunningSum, normalised};
use crate::kernels::common::prelude::*;
use crate::kernels::reduce::terms::{TermRange, is_stored};
use crate::kernels::reduce::{RADIX, is_wanted};

/// Sums each [`RADIX`] of a source's ends, an entry to a unit. They are those of `count` parts of `span` terms. A sum is
/// added to its matrix in `out`, unless other units may have terms of it. It is then an end in `next`.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn sum_ends<W: Float, F: Float>(
    marks: &Optional<Marked>,
    terms: &TermRange,
    ends: &StateArray<W, Const<1>>,
    next: &mut StateArray<W, Const<1>>,
    out: &mut StateArray<F, Const<1>>,
    count: usize,
    span: usize,
    #[define(W, F)] _types: [StorageType; 2],
) {
    let size = comptime!(out.size);
    let (job, groups) = (ABSOLUTE_POS / comptime!(size * size), (2 * count - 1) / RADIX + 1);
    if job >= terms.sources * groups || !is_wanted(marks) {
        terminate!();
    }
    let (row, column) = (ABSOLUTE_POS / size % size, ABSOLUTE_POS % size);
    let (source, first) = (job / groups, job % groups * RADIX);
    let head = code_of(terms, source, first, span);
    let mut slot = head;
    let mut sum = RunningSum::<W>::new();
    for end in first..min(first + RADIX, 2 * count) {
        let code = code_of(terms, source, end, span);
        if code != slot {
            if slot == head && groups > 1 {
                flush::<W, W>(&mut sum, next, (job, 0usize), (row, column), false);
            } else if is_stored(slot) {
                flush::<W, F>(&mut sum, out, (source, slot), (row, column), true);
            }
            slot = code;
        }
        let at = ends.first_row(source * count + end / 2, end % 2) + row;
        if ends.content == EXTENDED {
            let (mantissa, exponent) = get::<W>(ends, at, column);
            sum.add(mantissa, exponent);
        } else {
            let (mantissa, exponent) =
                normalised::<W>(ends.get_one::<W>(at, column), exponents::zero());
            sum.add(mantissa, exponent);
        }
    }
    if groups > 1 {
        if slot == head {
            flush::<W, W>(&mut sum, next, (job, 0usize), (row, column), false);
        }
        flush::<W, W>(&mut sum, next, (job, 1usize), (row, column), false);
    } else if is_stored(slot) {
        flush::<W, F>(&mut sum, out, (source, slot), (row, column), true);
    }
}

/// The code of an `end`, which is that of the first or the last term of its part.
#[cube]
fn code_of(terms: &TermRange, source: usize, end: usize, span: usize) -> usize {
    let place = min(terms.first + end / 2 * span + end % 2 * (span - 1), terms.end() - 1);
    let (_, _, code) = terms.term(source, 0usize, place);
    code
}
