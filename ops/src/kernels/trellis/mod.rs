//! A vector of logarithms through Markov chains of few states that share one transition, with a unit for each row.
//!
//! The arithmetic is that of [`log`](super::log), but a unit keeps its whole [`row`] in registers, and takes a
//! position's [`transition`] and weights in one step. It reads the caller's symbols, lengths and mask, and so needs no codes.
//!
//! Each unit follows a run of its own, so neighbouring units are far apart in memory. A cube therefore moves a
//! [`tile`] of a few positions of all its runs at once, in which neighbouring units take neighbouring values.

mod backward;
mod config;
mod forward;
#[allow(unsafe_code)]
mod launch;
mod row;
mod tile;
mod transition;
mod unit_map;

pub use config::{TrellisParams, TrellisShape};
pub use launch::{Leaves, Trellis};
use row::Row;
use tile::{Sequences, Tile};
use transition::Transition;
use unit_map::TrellisMap;
