//! Reads a caller's indices, of any integer type and strides. Folds see only `u32` codes.

use cubecl::prelude::*;

use super::source::{Batch, Runs};

/// The code of a word with a bad index in it.
const BAD: u32 = u32::MAX;

/// An index as a `u32`, and whether it is in `0..entries`. A table has at most 2^31 entries.
#[cube]
fn checked<I: Int>(index: I, entries: u32) -> (u32, bool) {
    let code = u32::cast_from(index);
    (code, code < entries && I::cast_from(code) == index)
}

/// Writes `[chains, steps]` codes. A step is a word of `runs.length` indices, first digit first.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn spell<I: Int>(
    indices: &Array<I>,
    codes: &mut Array<u32>,
    batch: &Batch,
    runs: &Runs,
    offset: usize,
    stride: usize,
    entries: u32,
    #[define(I)] _type: StorageType,
) {
    if ABSOLUTE_POS >= runs.chains * runs.count {
        terminate!();
    }
    let first = ABSOLUTE_POS % runs.count * runs.length;
    let origin = offset + batch.offset(ABSOLUTE_POS / runs.count);
    let mut code = 0u32;
    let mut good = true;
    for letter in 0..runs.length {
        let (digit, inside) = checked::<I>(indices[origin + (first + letter) * stride], entries);
        code = code * entries + digit;
        good = good && inside;
    }
    codes[ABSOLUTE_POS] = select(good, code, BAD);
}

/// Lowers `found` to the least position in `0..count` whose index is out of range.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn find_stray<I: Int>(
    indices: &Array<I>,
    found: &mut Array<Atomic<u32>>,
    positions: &Batch,
    count: usize,
    entries: u32,
    #[comptime] share: usize,
    #[define(I)] _type: StorageType,
) {
    let mut least = BAD.runtime();
    #[unroll]
    for n in 0..share {
        let wanted = (CUBE_POS * share + n) * CUBE_DIM as usize + UNIT_POS as usize;
        let position = min(wanted, count - 1);
        let (_, inside) = checked::<I>(indices[positions.offset(position)], entries);
        least = min(least, select(inside, BAD, position as u32));
    }
    if least != BAD {
        found[0].fetch_min(least);
    }
}
