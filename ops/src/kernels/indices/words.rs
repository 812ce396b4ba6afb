//! What building a table of words needs besides the fold.

use crate::kernels::common::prelude::*;
use crate::spec::exponent::HALF;

/// Rows of a word share an exponent if theirs are no further apart than this.
const SPREAD: i32 = 32;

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

/// Gives all the rows of a word one exponent where that loses nothing, so that a fold need not
/// shift its rows entry by entry before each step. One word to a cube.
#[cube(launch_unchecked)]
pub fn even_out<F: Float>(
    values: &mut Array<F>,
    exponents: &mut Array<Exponent>,
    words: usize,
    size: usize,
    #[define(F)] _type: StorageType,
) {
    if CUBE_POS >= words {
        terminate!();
    }
    let first = CUBE_POS * size;
    // A word's exponents are small. A zero row's is not, and has no say.
    let mut least = HALF.runtime();
    let mut most = comptime!(-HALF).runtime();
    for row in 0..size {
        let exponent = exponents[first + row];
        if !exponents::is_empty(exponent) {
            least = min(least, exponents::narrow(exponent));
            most = max(most, exponents::narrow(exponent));
        }
    }
    let even = least <= most && most - SPREAD <= least;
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
            exponents[first + row] = exponents::offset(exponents::zero(), least);
        }
    }
}
