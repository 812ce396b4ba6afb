//! Cube-wide reduce and scan of a long run of small factors, like CUB's BlockReduce and BlockScan.
//!
//! Matrix products are associative, so a run can be cut into chunks of neighbouring steps. Each
//! unit folds one chunk in registers, and their products meet in a pairwise tree in shared memory.

mod biases;
mod config;
#[allow(unsafe_code)]
mod launch;
mod level_scores;
mod reduce;
mod scan;
mod send;
mod shared_rows;
mod subtrees;
mod top_columns;

pub use biases::Biases;
pub use config::{BlockParams, BlockShape};
pub use launch::{reduce, scan};
use shared_rows::SharedRows;
