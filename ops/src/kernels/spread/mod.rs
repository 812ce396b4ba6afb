//! The plain loop of a vector through large real factors, with each step spread over many cubes.
//!
//! A *task* is one strip of the columns of one step of one chain, and each has a cube. The cube first reads its
//! [`strip`] of the factor, which depends on no state, so the reads of many steps are in flight at once. It then takes the
//! last step's product from the [`board`](super::common::board), multiplies, and posts its own entries there for the next step.
//!
//! Every cube of a step scales the vector for itself, and all get the same bits. A step cannot be done again, so
//! where the tiled fold would retry an overflow, this one marks its chain.

mod config;
#[allow(unsafe_code)]
mod launch;
mod step;
mod strip;

pub use super::common::board::LOOPS_PER_STEP;
pub use config::SpreadShape;
pub use launch::scan;
