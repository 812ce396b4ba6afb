//! Sums along one axis of a dense tensor, as a tree of a fixed radix with a launch for each level.

use crate::device::marks::RANGE;
use crate::kernels::common::prelude::*;

/// The terms that one unit adds.
pub const RADIX: usize = 32;

/// One pass of a [`Sum`](super::Sum): `[outer, len, inner]` to `[outer, len / RADIX rounded up, inner]`.
#[derive(CubeLaunch, CubeType)]
pub struct SumShape {
    pub outer: usize,
    pub len: usize,
    pub inner: usize,
    pub offset: usize,
    pub pitch: usize,
    pub add: u32,
}

/// Whether a launch has work: always, or if it is part of a repair, when the chains are marked.
#[cube]
pub fn is_wanted(marks: &Optional<Marked>) -> bool {
    let mut wanted = true;
    #[comptime]
    if let Optional::Some(marks) = marks {
        wanted = marks.is_raised(0usize);
    }
    wanted
}

#[cube(launch_unchecked, address_type = "dynamic")]
pub fn sum_axis<F: Float>(
    marks: &Optional<Marked>,
    terms: &Array<F>,
    out: &mut Array<F>,
    sum: &SumShape,
    #[define(F)] _type: StorageType,
) {
    let parts = (sum.len + comptime!(RADIX - 1)) / RADIX;
    let (row, column) = (ABSOLUTE_POS / sum.inner, ABSOLUTE_POS % sum.inner);
    if row >= sum.outer * parts || !is_wanted(marks) {
        terminate!();
    }
    let first = row % parts * RADIX;
    let mut total = F::new(0.0);
    for term in first..min(first + RADIX, sum.len) {
        total += terms[(row / parts * sum.len + term) * sum.inner + column];
    }
    let at = sum.offset + row * sum.pitch + column;
    if sum.add != 0 {
        total += out[at];
    }
    out[at] = total;
}

#[cube(launch_unchecked, address_type = "dynamic")]
pub fn clear<F: Float>(
    marks: &Optional<Marked>,
    out: &mut Array<F>,
    len: usize,
    #[define(F)] _type: StorageType,
) {
    if is_wanted(marks) {
        for at in range_stepped(ABSOLUTE_POS, len, looped::stride()) {
            out[at] = F::new(0.0);
        }
    }
}

/// Marks chain 0 if any of the first `len` sums is not finite.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn mark_overflow<F: Float>(
    sums: &Array<F>,
    marks: &mut MarkArray,
    len: usize,
    #[define(F)] _type: StorageType,
) {
    let mut finite = true;
    for at in range_stepped(ABSOLUTE_POS, len, looped::stride()) {
        finite = finite && is_finite::<F>(sums[at]);
    }
    marks.raise(0usize, select(finite, 0u32, RANGE));
}
