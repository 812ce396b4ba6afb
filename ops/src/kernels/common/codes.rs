//! A code is a `u32` that names one step's factor, so that folds never read a caller's integers.
//!
//! A code below [`DIAGONAL`] names a stored matrix: a table's entry, a word, or a position in a stack.

/// This plus a position names that position's diagonal matrix: of weights, or of powers of two.
pub const DIAGONAL: u32 = 1 << 31;
/// The identity, in place of the transition that a Markov chain's factor 0 lacks.
pub const OMITTED: u32 = u32::MAX - 2;
/// The identity, past a chain's length.
pub const UNUSED: u32 = u32::MAX - 1;
/// An index or a length was out of range.
pub const BAD: u32 = u32::MAX;
