//! The fold on tensor cores, by an Ozaki split: each f32 becomes a high and a low f16, and three
//! products of those stand for one of f32s. Each plane keeps sixteen rows, and each factor streams
//! past them through shared memory. It is [`split`] on the way, or else in advance, and then comes by a [`ring`].
//!
//! It takes only runs that stay in range. Where a factor is not finite, or a row or an entry is too
//! small for the split, it flags the run, and the tiled fold does that run again. So it marks no
//! chain itself: what it keeps is far from any loss of range, and a word that cancels is flagged. It leaves rows that
//! [swing](super::common::swings) to a probe, as the other folds do.

mod config;
mod flat;
mod fold;
mod fragments;
#[allow(unsafe_code)]
mod launch;
mod measure;
mod presplit;
mod ring;
mod split;
mod staging;

pub use config::{MmaParams, MmaShape};
pub use flat::LARGEST_FLAT;
pub use launch::{Presplit, fold, is_flat};
