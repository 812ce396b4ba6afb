//! Log space and max-plus.
//!
//! On a GPU each size, type, source, side and kind of result compiles its own kernels, and so do
//! the lengths and the number of batch axes. So nearly every case has d = 3, lengths and one batch
//! axis, and only the CPU backends meet every combination.

mod cases;
pub mod draw;
mod gradients;
mod inference;
mod long_chains;
mod nan;
mod range;
mod refusals;
mod results;
mod sizes;
