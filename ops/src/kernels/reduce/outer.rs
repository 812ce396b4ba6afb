//! The gradient of a stack that a single vector goes through: each matrix is one outer product.
//!
//! There is nothing to sum, so what counts is that the writes are coalesced, at odd sizes too. A *team* of neighbouring units
//! takes a matrix, and deals out its vectors in turn.

use super::terms::is_stored;
use crate::device::marks::RANGE;
use crate::kernels::common::prelude::*;

/// The units that share a matrix of so many `vectors`. Each has a few, which pay for finding the matrix, unless the
/// pieces that the team writes at once would then be short.
pub fn team(vectors: usize) -> usize {
    vectors.div_ceil((vectors / 12).clamp(1, 8))
}

/// Writes `leftᵀ·right` for each of `[chains, steps]` slots, or zeros if its code names no matrix. It marks a chain whose
/// term is out of its reach.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn outer_products<F: Float, M: Size>(
    marks: &mut MarkArray,
    left: &StateArray<F, Const<1>>,
    right: &StateArray<F, M>,
    codes: &Optional<Array<u32>>,
    out: &mut StateArray<F, M>,
    chains: usize,
    steps: usize,
    #[define(F)] _type: StorageType,
) {
    let (size, width) = (comptime!(out.size), M::value());
    let (columns, vectors) = (comptime!(size / width), comptime!(size * size / width));
    let team = comptime!(team(vectors));
    let (job, member) = (ABSOLUTE_POS / team, ABSOLUTE_POS % team);
    if job >= chains * steps {
        terminate!();
    }
    let (chain, step) = (job / steps, job % steps);
    let mut used = true;
    #[comptime]
    if let Optional::Some(codes) = codes {
        used = is_stored(codes[job] as usize);
    }
    let (left_row, right_row) = (left.first_row(chain, step), right.first_row(chain, step));
    let both = exponents::add(left.exponents[left_row], right.exponents[right_row]);

    // All the reads come before any write, so that they overlap.
    let share = comptime!(vectors.div_ceil(team));
    let mut entries = Array::<F>::new(share);
    let mut lines = Array::<Vector<F, M>>::new(share);
    #[unroll]
    for nth in 0..share {
        let at = min(nth * team + member, vectors - 1);
        entries[nth] = left.get_one::<F>(left_row, at / columns);
        lines[nth] = right.values[right_row * columns + at % columns];
    }
    let (exponent, first) = (exponents::narrow(both), out.first_row(chain, step) * columns);
    let (scale, other) = product_scales::<F>(exponent);
    let mut least = u32::MAX.runtime();
    #[unroll]
    for nth in 0..share {
        let (entry, line) = (times::<F>(entries[nth], scale), lines[nth]);
        least = min(least, underflow::key::<F>(entries[nth]));
        let mut product = Vector::<F, M>::new(F::new(0.0));
        #[unroll]
        for lane in 0..width {
            least = min(least, underflow::key::<F>(line[lane]));
            let term = fma(entry, times::<F>(line[lane], other), F::new(0.0));
            product[lane] = select(used, term, F::new(0.0));
        }
        if nth * team + member < vectors {
            out.values[first + nth * team + member] = product;
        }
    }
    let lost = underflow::exceeds_scales::<F>(exponent) && underflow::stays_finite::<F>(least);
    marks.raise(chain, select(used && lost, RANGE, 0u32));
}
