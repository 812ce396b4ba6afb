//! Factors of different shapes.
//!
//! Sizes and strides are run-time arguments of the kernels, so only a new type or a list of equal
//! squares compiles any.

mod bracketing;
pub mod draw;
mod range;
mod refusals;
mod results;
