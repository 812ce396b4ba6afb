//! The fold of small factors, `Y ← Y·M + B`, with the rows of `Y` in registers. A step is so little
//! arithmetic that memory sets the pace, so a unit prefetches several factors at a time.

mod biases;
mod config;
mod fold;
mod joins;
#[allow(unsafe_code)]
mod launch;
mod prefetch;
mod rows;
mod step;

pub use config::{LOOPS_PER_STEP, UnitParams, UnitShape};
pub use joins::{Join, UnitScores};
pub use launch::fold;
pub use prefetch::Prefetch;
pub use rows::{FOR_GOOD, UnitRows};
