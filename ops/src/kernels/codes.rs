//! Turns a caller's indices and lengths, of any integer type and strides, into one `u32` code for
//! each step. Folds see only those.
//!
//! A code below [`DIAGONAL`] names a stored matrix: a table's entry, a word, or a place in a stack.

use cubecl::prelude::*;

use super::along;
use super::walk::{Batch, Runs};

/// This plus a position names the diagonal matrix of that position's weights.
pub const DIAGONAL: u32 = 1 << 31;
/// The identity, in place of the transition that a Markov chain's factor 0 lacks.
pub const OMITTED: u32 = u32::MAX - 2;
/// The identity, past a chain's length.
pub const UNUSED: u32 = u32::MAX - 1;
/// An index or a length was out of range.
pub const BAD: u32 = u32::MAX;

/// An index as a `u32`, and whether it is in `0..entries`. A table has at most 2^31 entries.
#[cube]
fn checked<I: Int>(index: I, entries: u32) -> (u32, bool) {
    let code = u32::cast_from(index);
    (code, code < entries && I::cast_from(code) == index && index >= I::from_int(0))
}

/// A caller's integers, which must be below `end`.
#[derive(CubeLaunch, CubeType)]
pub struct Integers<I: Int> {
    pub values: Array<I>,
    pub batch: Batch,
    pub offset: usize,
    pub step: isize,
    pub end: u32,
}

#[cube]
impl<I: Int> Integers<I> {
    fn get(&self, chain: usize, step: usize) -> (u32, bool) {
        checked::<I>(
            self.values[self.offset + self.batch.offset(chain) + along(step, self.step)],
            self.end,
        )
    }
}

/// The stretch of positions that a launch spells.
#[derive(CubeLaunch, CubeType)]
pub struct Stretch {
    /// The lowest of them, saturated at 2^31. Codes count from it.
    pub low: u32,
    /// Nonzero if they are visited from the highest down.
    pub backwards: u32,
    /// For a Markov chain, whose positions take two steps each: which of the two is the diagonal,
    /// plus one. Otherwise 0.
    pub diagonal: u32,
}

/// Writes `[chains, steps]` codes. With indices, a step is a word of `runs.length` of them, in the
/// order of their visits, the first as the leading digit.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn spell<I: Int, L: Int>(
    indices: &ComptimeOption<Integers<I>>,
    lengths: &ComptimeOption<Integers<L>>,
    codes: &mut Array<u32>,
    runs: &Runs,
    stretch: &Stretch,
    #[define(I, L)] _types: [StorageType; 2],
) {
    if ABSOLUTE_POS >= runs.chains * runs.steps {
        terminate!();
    }
    let (chain, step) = (ABSOLUTE_POS / runs.steps, ABSOLUTE_POS % runs.steps);
    let halve = u32::cast_from(stretch.diagonal > 0);
    let visit = step as u32 >> halve;
    let place = select(stretch.backwards == 0, visit, (runs.steps as u32 >> halve) - 1 - visit);

    let mut code = place;
    if stretch.diagonal > 0 {
        let transition = select(stretch.low + place == 0, OMITTED, 0u32);
        code = select(step as u32 % 2 + 1 == stretch.diagonal, DIAGONAL + place, transition);
    }
    #[comptime]
    if let ComptimeOption::Some(indices) = indices {
        let mut good = true;
        code = 0u32;
        for letter in 0..runs.length {
            let (digit, inside) = indices.get(chain, step * runs.length + letter);
            code = code * indices.end + digit;
            good = good && inside;
        }
        code = select(good, code, BAD);
    }
    #[comptime]
    if let ComptimeOption::Some(lengths) = lengths {
        let (length, inside) = lengths.get(chain, 0usize);
        code = select(inside, select(stretch.low + place < length, code, UNUSED), BAD);
    }
    codes[ABSOLUTE_POS] = code;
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
