//! Marks a list whose products may have lost an entry to the range of a row.
//!
//! Terms underflow only if an operand has a *faint* entry, far below its row's largest. Even then
//! each term loses less than the smallest normal number times the largest left-hand entry, which
//! counts only in a *slight* sum, far below its row's largest term. A list is marked once it has shown
//! both signs. So neither the zeros of a triangular matrix nor the tails of a softmax mark it alone.

use crate::device::marks::RANGE;
use crate::kernels::common::prelude::*;

/// The cells of a list's marks: its reasons, and the signs that it has shown.
pub const CELLS: usize = 2;
const FAINT: u32 = 1;
const SLIGHT: u32 = 2;

/// The exponent that leaves `x × 2^exponent` in `[0.5, 1)`. An `x` that is not finite counts as
/// 0.5, so that it does not flush its neighbours.
#[cube]
pub fn size<F: Float>(x: F, exponent: Exponent) -> Exponent {
    let bias = bias::<F>();
    let finite = magnitude::<F>(x) <= bias;
    let size = exponents::offset(exponent, select(finite, excess::<F>(F::abs(x)), 0i32));
    exponents::pick(finite && x == F::new(0.0), exponents::empty(), size)
}

/// The sign, if any, of an entry `x` of some `size` in a row whose largest has `max_exp`. In f32 the
/// product of two entries that are not faint is at least 2^-94, so its rounding error is normal too.
#[cube]
pub fn of_operand<F: Float>(x: F, size: Exponent, max_exp: Exponent) -> u32 {
    let (bias, target) = (bias::<F>(), target_exponent::<F>());
    let counts = magnitude::<F>(x) <= bias && !exponents::is_empty(size);
    select(counts && exponents::gap(size, max_exp) < comptime!(-5 * target / 4), FAINT, 0u32)
}

/// The sign, if any, of a sum whose row's largest term was on target. In f32 a term loses at most
/// 2^-64, which is within the rounding of any sum that is not slight.
#[cube]
pub fn of_sum<F: Float>(sum: F) -> u32 {
    let target = target_exponent::<F>();
    select(magnitude::<F>(sum) < comptime!(-target / 2), SLIGHT, 0u32)
}

/// Records some `signs`. Whichever unit completes the pair marks the list, so order does not matter.
#[cube]
pub fn report(marks: &mut MarkArray, signs: u32) {
    if signs != 0 {
        let cell = marks.own(0usize) + 1;
        // Many units may have the same news, and a load is far quicker than their writes.
        if marks.cells[cell].load() & signs != signs {
            let shown = marks.cells[cell].fetch_or(signs) | signs;
            marks.raise(0usize, select(shown == comptime!(FAINT | SLIGHT), RANGE, 0u32));
        }
    }
}
