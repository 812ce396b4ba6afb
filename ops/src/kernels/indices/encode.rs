//! Turns a caller's indices, lengths and mask, of any integer type and strides, into a code for each step.

use crate::kernels::common::prelude::*;
use crate::spec::{ABSENT, OPENING};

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
    /// How many share one of the `values`, the first in its lowest bits.
    #[cube(comptime)]
    pub packing: usize,
}

#[cube]
impl<I: Int> Integers<I> {
    /// An integer as a `u32`, and whether it is in range.
    pub fn get(&self, chain: usize, step: usize) -> (u32, bool) {
        let at = self.offset + self.batch.offset(chain) + along(step, self.step);
        let packing = comptime!(self.packing);
        let mut value = self.values[at / packing];
        if comptime!(packing > 1) {
            let bits = comptime!(32 / packing as u32);
            let moved = u32::cast_from(value) >> ((at % packing) as u32 * bits);
            value = I::cast_from(moved % comptime!(1u32 << bits));
        }
        checked::<I>(value, self.end)
    }
}

/// The positions that a launch encodes.
#[derive(CubeLaunch, CubeType)]
pub struct Encoding {
    pub chains: usize,
    /// The steps in a chain.
    pub steps: usize,
    /// The indices in one step. They are the digits of a word, and the earliest is the highest.
    pub word: usize,
    /// The lowest position, saturated at 2^31.
    pub low: u32,
    /// Nonzero if the steps take the positions from the highest down.
    pub backwards: u32,
    /// Nonzero if position 0 of a Markov chain has a transition.
    pub continuing: u32,
    /// 1 if a factor's first step is a diagonal, 2 if its second is, and 0 if it has none.
    pub diagonal: u32,
}

/// Writes `[chains, steps]` codes. They count positions from the lowest, except in a `scaled`
/// stack, whose codes count from 0 as a table's do. A Markov chain's `indices` are its symbols.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn encode<I: Int, L: Int>(
    indices: &Optional<Integers<I>>,
    lengths: &Optional<Integers<L>>,
    mask: &Optional<Integers<i32>>,
    codes: &mut Array<u32>,
    encoding: &Encoding,
    #[comptime] scaled: bool,
    #[define(I, L)] _types: [StorageType; 2],
) {
    for item in range_stepped(ABSOLUTE_POS, encoding.chains * encoding.steps, looped::stride()) {
        let (chain, step) = (item / encoding.steps, item % encoding.steps);
        let halve = u32::cast_from(encoding.diagonal > 0);
        let nth = step as u32 >> halve;
        let position =
            select(encoding.backwards == 0, nth, (encoding.steps as u32 >> halve) - 1 - nth);

        let mut opens = encoding.low + position == 0 && encoding.continuing == 0;
        let mut absent = false;
        #[comptime]
        if let Optional::Some(mask) = mask {
            let (role, _) = mask.get(chain, nth as usize);
            opens = opens || role == OPENING;
            absent = role == ABSENT;
        }

        let mut code = position;
        let mut good = true;
        #[comptime]
        if let Optional::Some(indices) = indices {
            code = 0u32;
            for symbol in 0..encoding.word {
                let (digit, inside) = indices.get(chain, nth as usize * encoding.word + symbol);
                code = code * indices.end + digit;
                good = good && inside;
            }
        }
        let is_diagonal = step as u32 % 2 + 1 == encoding.diagonal;
        if comptime!(scaled) {
            code += encoding.low + select(is_diagonal, DIAGONAL, 0u32);
        } else if encoding.diagonal > 0 {
            code = select(is_diagonal, DIAGONAL + code, select(opens, OMITTED, 0u32));
        }
        code = select(absent, UNUSED, select(good, code, BAD));
        #[comptime]
        if let Optional::Some(lengths) = lengths {
            let (length, inside) = lengths.get(chain, 0usize);
            code = select(inside, select(encoding.low + position < length, code, UNUSED), BAD);
        }
        codes[item] = code;
    }
}

/// Copies `count` words to `whole`, from word `first` of it on.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn place(piece: &Array<u32>, whole: &mut Array<u32>, first: usize, count: usize) {
    if ABSOLUTE_POS < count {
        whole[first + ABSOLUTE_POS] = piece[ABSOLUTE_POS];
    }
}

/// Lowers `found` to the least position in `0..count` whose index is out of range.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn find_out_of_range<I: Int>(
    indices: &Array<I>,
    found: &mut Array<Atomic<u32>>,
    positions: &Batch,
    count: usize,
    entries: u32,
    #[comptime] per_unit: usize,
    #[define(I)] _type: StorageType,
) {
    let mut least = BAD.runtime();
    #[unroll]
    for n in 0..per_unit {
        let wanted = (CUBE_POS * per_unit + n) * CUBE_DIM as usize + UNIT_POS as usize;
        let position = min(wanted, count - 1);
        let (_, inside) = checked::<I>(indices[positions.offset(position)], entries);
        least = min(least, select(inside, BAD, position as u32));
    }
    if least != BAD {
        found[0].fetch_min(least);
    }
}
