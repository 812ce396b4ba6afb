//! The fold on tensor cores. Each plane keeps sixteen rows, and each factor streams past them
//! through shared memory, [`split`] on the way.
//!
//! It takes only tame runs. Where a factor is not finite, or a row or an entry is too faint for the
//! split, it says so, and the cube fold does that run again.

pub mod cores;
pub mod fold;
pub mod fragments;
pub mod gauge;
pub mod presplit;
pub mod split;
pub mod staging;
