//! What building a table of words needs besides the fold.

use crate::device::marks::{ALL, ANY};
use crate::kernels::common::prelude::*;
use crate::spec::exponent::HALF;

/// Rows of a word share an exponent if theirs are no further apart than this.
const SPREAD: i32 = 32;

/// Which words get one exponent for all their rows. No bit of a result depends on it.
///
/// A fold finds a join's terms from the exponents, so it overlooks as many bits of cancellation as
/// the rows were apart, and would take a zero row for a term.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Evenness {
    /// Only those whose rows are within a bit of each other.
    Close,
    /// All that lose nothing by it. Their zero rows get an exponent far below the others'.
    Wide,
    /// All that lose nothing by it, zero rows too. Tensor cores take no others.
    Whole,
}

impl Evenness {
    /// How far apart the rows may be, and how far below them zero rows go, or -1 if there must be
    /// none.
    pub(super) fn bounds(self) -> [i32; 2] {
        match self {
            Self::Close => [1, -1],
            Self::Wide => [SPREAD, NEAR],
            Self::Whole => [SPREAD, 0],
        }
    }
}

/// Marks all the chains of a call for the reasons that any of its `words` was marked for.
#[cube(launch_unchecked)]
pub fn inherit_marks(words: &mut MarkArray, call: &mut MarkArray) {
    let reasons = words.cells[ANY].load();
    call.cells[ANY].fetch_or(reasons);
    call.cells[ALL].fetch_or(reasons);
}

/// Writes the `length` digits, in base `entries`, of each of the numbers `0..words`.
#[cube(launch_unchecked)]
pub fn list_words(digits: &mut Array<u32>, words: u32, entries: u32, length: u32) {
    let word = ABSOLUTE_POS as u32;
    if word < words {
        let mut remaining = word;
        for digit in 0..length {
            digits[(word * length + length - 1 - digit) as usize] = remaining % entries;
            remaining /= entries;
        }
    }
}

/// Gives all the rows of a word one exponent, within the bounds of an [`Evenness`], so that a fold
/// need not shift its rows entry by entry before each step. One word to a cube.
#[cube(launch_unchecked)]
pub fn even_out<F: Float>(
    values: &mut Array<F>,
    exponents: &mut Array<Exponent>,
    words: usize,
    size: usize,
    spread: i32,
    drop: i32,
    #[define(F)] _type: StorageType,
) {
    if CUBE_POS >= words {
        terminate!();
    }
    let first = CUBE_POS * size;
    // A word's exponents are small. A zero row's is not, and has no say.
    let mut least = HALF.runtime();
    let mut most = comptime!(-HALF).runtime();
    let mut allowed = true;
    for row in 0..size {
        let exponent = exponents[first + row];
        if exponents::is_empty(exponent) {
            allowed = drop >= 0;
        } else {
            least = min(least, exponents::narrow(exponent));
            most = max(most, exponents::narrow(exponent));
        }
    }
    let even = allowed && least <= most && most - spread <= least;
    if even {
        for at in range_stepped(UNIT_POS as usize, size * size, CUBE_DIM as usize) {
            let shift = max(exponents::narrow(exponents[first + at / size]), least) - least;
            values[first * size + at] *= power::<F>(shift);
        }
    }
    // Ends every read of the old exponents.
    sync_storage();
    if even {
        for row in range_stepped(UNIT_POS as usize, size, CUBE_DIM as usize) {
            let below = select(exponents::is_empty(exponents[first + row]), drop, 0i32);
            exponents[first + row] = exponents::offset(exponents::zero(), least - below);
        }
    }
}
