//! The fold of small factors. A unit keeps whole rows in its registers and shares nothing, and it
//! prefetches several factors at a time, so that memory sets the pace.

mod config;
mod fold;
#[allow(unsafe_code)]
mod launch;
pub mod prefetch;
pub mod rows;

pub use config::{LOOPS_PER_STEP, UnitParams, UnitShape};
pub use launch::fold;
