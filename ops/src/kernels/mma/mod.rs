//! The fold on tensor cores. Each plane keeps sixteen rows, and each factor streams past them
//! through shared memory, [`split`] on the way.
//!
//! It takes only tame runs. Where a factor is not finite, or a row or an entry is too faint for the
//! split, it says so, and the cube fold does that run again.

mod config;
mod cores;
mod fold;
mod fragments;
mod gauge;
#[allow(unsafe_code)]
mod launch;
mod presplit;
mod split;
mod staging;

pub use config::{MmaParams, MmaShape};
pub use launch::{Presplit, fold};
