//! Takes many rows through a table's factors together, so that a step is a matrix product.
//!
//! One row through a `d × d` factor uses each entry once, and so waits for memory. Here each row is a
//! *lane* that follows its own run of a chain. For each step the lanes are [sorted](sort) by their next
//! symbol, and a cube multiplies a tile of lanes that share one by that entry of the table. Neighbours
//! change at every step, so the lanes live in device memory, and a [`step`] is a launch.
//!
//! Atomics decide where in its symbol's tiles a lane lands. No bit depends on that, because a lane's
//! sums take their terms in one order, and its scale comes from its own entries alone.

mod config;
mod joins;
mod lanes;
#[allow(unsafe_code)]
mod launch;
#[allow(unsafe_code)]
mod launch_lanes;
mod sort;
mod step;
mod table;
mod tile;

pub use config::{GroupedShape, MOST_SYMBOLS};
pub use joins::Verdict;
pub use lanes::{Lanes, Move, Multiple, RunGrid};
pub use launch::{Schedule, prepare, sort, step};
pub use launch_lanes::{compare, copy, finish, gather, start};
pub use table::Table;
