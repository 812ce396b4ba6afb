//! Spreads each position of a large Markov chain over many cubes.
//!
//! One multiprocessor is slow to read a large transition. So a cube has only a *strip* of its columns, at one position, and
//! reads that once for a few chains. Each of those has a *team* of the cube's units, in [slices](super::slices).
//!
//! A cube posts its strip of each row on the [board](crate::kernels::common::board) unfinished, and each cube of the next
//! *round* finishes the whole row for itself. A round is named by the step of its transition, which at one end of the pass
//! is past the last.

mod backward;
mod config;
mod forward;
#[allow(unsafe_code)]
mod launch;
mod team;

pub use config::StripShape;
pub use launch::{backward, fold};
use team::Team;
