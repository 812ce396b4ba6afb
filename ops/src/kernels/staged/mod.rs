//! The staged scan: the plain loop over small vectors, for batches of hundreds of chains or more.
//!
//! A cube takes a few chains through their steps a tile at a time. Each chain has one *walker*, a unit that takes its
//! steps in order and touches only shared memory. The cube's other units are *movers*. While one tile is walked, they
//! read the next and write the results of the last, and neighbouring movers take neighbouring steps. So global memory is
//! read and written in long stretches, and a walker never waits for it. Nothing is joined, so nothing can cancel more
//! than it does in the plain loop.
//!
//! A backward pass stores no states but a checkpoint for each tile. In the scan of the adjoints each walker has a *twin*,
//! which takes the same tile the other way from its checkpoint, and so finds the states that the gradients need.

mod config;
mod gradients;
#[allow(unsafe_code)]
mod launch;
mod mover;
mod scan;
mod seat;
mod tiles;
mod walker;

pub use config::{LOOPS_PER_STEP, StagedParams, StagedShape};
pub use launch::{FusedGradients, checkpoints, scan, scan_gradients};
