//! Spreads each position of a large Markov chain over the device, in a launch of its own.
//!
//! One multiprocessor takes longer to read a large transition than a launch takes. So a cube has only a *strip* of its
//! columns, and reads that once for a few chains. Each of those has a *team* of the cube's units, in [slices](super::slices).
//!
//! A launch cannot wait for its other cubes, so it hands its rows on unfinished, and each cube of the next one finishes
//! them for itself. A launch is named by the step of its transition, which at one end of the pass is past the last.

mod backward;
mod config;
mod forward;
#[allow(unsafe_code)]
mod launch;
mod team;

pub use config::StripShape;
pub use launch::{backward, fold};
use team::Team;
