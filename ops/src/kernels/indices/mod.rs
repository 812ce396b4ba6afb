//! The kernels that read a caller's integers, and those that help to build a table of words.

mod encode;
#[allow(unsafe_code)]
mod launch;
mod words;

pub use launch::{Encode, encode, even_out, first_out_of_range, list_words};
