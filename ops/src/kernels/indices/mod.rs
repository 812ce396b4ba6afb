//! The kernels that read a caller's integers, and those that help to build a table of words.
//!
//! A word is the product of `w` neighbouring entries of a table of `k`. With all `k^w` words
//! multiplied out in advance, a step takes `w` indices: the method of Four Russians.

mod encode;
#[allow(unsafe_code)]
mod launch;
mod scatter;
mod words;

pub use encode::Integers;
pub use launch::{
    Encode, SymbolSums, encode, even_out, first_out_of_range, inherit_marks, integers, list_words,
    place, stored_type, sum_by_symbol,
};
pub use words::Evenness;
