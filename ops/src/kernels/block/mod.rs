//! Cube-wide reduce and scan of a long run of small factors, as CUB's BlockReduce and BlockScan are.
//! Each unit folds a chunk of neighbouring steps, and the chunks meet in a tree in shared memory.

mod config;
mod gradients;
#[allow(unsafe_code)]
mod launch;
mod reduce;
mod scan;
mod shared_rows;

pub use config::{BlockParams, BlockShape};
pub use launch::{FusedGradients, reduce, scan, scan_gradients};
