//! The row that a real run sets out from, where the true state is not known yet.
//!
//! Its entries are positive, so no factor without signs makes it zero while the true state lives. They follow no
//! pattern, so only factors that forget can bring the true state to it. A row of ones would meet any true state that
//! is nearly even, under permutations too, and the join would then erase what little they differ by.

#![allow(missing_docs, reason = "`cube` writes items of its own beside the exported function")]

use super::prelude::*;

/// The bits of a guess's entries. They are whole numbers, so that a chain of whole numbers stays exact.
pub const GUESS_BITS: i32 = 12;

/// One entry of the guess, from 2,048 to 4,095. The stride is about 2,048 over the golden ratio.
#[cube]
pub fn guess_entry(column: usize) -> usize {
    2048 + (column * 1265 + 587) % 2048
}
