//! The exponentials of a transition that every chain shares, and that is too large for shared memory.
//!
//! An exponential takes some twenty operations, and its term only one. So they are found once for a launch, and not
//! at every step. The copy is `[2, 4 × vec4s, vec4s]` vec4s: the matrix with zeros round it, and then its transpose.

use super::numbers::{exp, neg_inf};
use super::panel::{GUESSES, guess, pivot_of};
use crate::kernels::common::prelude::*;

/// Writes one vec4 of the copy to a unit.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn exponentiate<F: Float, S: Float>(
    source: &Source<S, Const<1>>,
    out: &mut Vec4s<F>,
    #[define(F, S)] _types: [StorageType; 2],
) {
    let size = comptime!(source.layout.size);
    let vec4s = comptime!(size.div_ceil(4));
    let (line, vec4) = (ABSOLUTE_POS / vec4s, ABSOLUTE_POS % vec4s);
    if line >= 8 * vec4s {
        terminate!();
    }
    let transition = Factor { base: source.origin(0usize), code: 0u32 };
    let mut guesses = Array::<F>::new(GUESSES);
    guess::<F, S, Const<1>>(source, &transition, &mut guesses);
    let (own, transposed) = (line % (4 * vec4s), line >= 4 * vec4s);
    let mut logs = Vec4::<F>::new(neg_inf::<F>());
    #[unroll]
    for lane in 0..4usize {
        let other = 4 * vec4 + lane;
        if own < size && other < size {
            let (row, column) = (select(transposed, other, own), select(transposed, own, other));
            logs[lane] = source.entry::<F>(&transition, row, column);
        }
    }
    out[ABSOLUTE_POS] = exp::<F>(logs - Vec4::<F>::new(pivot_of::<F>(&guesses)));
}
