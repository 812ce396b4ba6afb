//! Complex factors.
//!
//! On a GPU each size, type, source, side and kind of result compiles its own kernels. So nearly
//! every case has d = 2 and lengths, and only the CPU backends meet every combination.

pub mod draw;
mod known_values;
mod refusals;
mod results;
