//! Takes many rows through a table's factors together, so that a step is a matrix product.
//!
//! One row through a `d × d` factor uses each entry once, and so waits for memory. Here each row is a
//! *lane* that follows its own run of a chain. For each step the lanes are [sorted](sort) by their next
//! symbol, and a cube multiplies a tile of lanes that share one by that entry of the table. Neighbours
//! change at every step, so the lanes live in device memory, and a [`step`](mod@step) is a launch.
//!
//! A Markov chain is a table of one transition, with [`weights`] after each step. Logarithms are taken as
//! their exponentials, as [`scales`] describes. The lanes of a [`stack`] have no factors in common, and those of a
//! [`small`] Markov chain have all, so neither are sorted.
//!
//! A few lanes would leave most of the device idle while their cubes read a large matrix. Their step is *spread*: each
//! cube takes only some of the matrix's columns, and a second launch [puts the lanes on target](rescale).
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
mod moves;
mod rescale;
mod scales;
#[allow(unsafe_code)]
mod schedule;
mod small;
mod sort;
mod stack;
mod stack_shape;
mod step;
mod table;
mod tile;
mod weights;

pub use config::{GroupedShape, MOST_SYMBOLS};
pub use joins::Verdict;
pub use lanes::{Lanes, Move, Multiple, RunGrid};
pub use launch::{prepare, step, through_small, through_stack};
pub use launch_lanes::{compare, copy, finish, finish_logs, gather, start};
pub use schedule::{Schedule, Steps};
pub use small::SmallShape;
pub use stack_shape::StackShape;
pub use table::Table;
