//! The fold of larger factors, as a tiled matrix product for each step. A cube keeps a panel of rows in
//! shared memory, each factor streams past it in K-tiles, and each unit sums one tile in registers.

pub mod columns;
mod config;
mod cost;
mod fold;
pub mod k_tile;
#[allow(unsafe_code)]
mod launch;
mod panel;
mod row_owner;
pub mod search;
pub mod tile;

pub use config::{KTileShape, TiledParams, TiledShape};
pub use launch::{fold, fold_gradients, redo};
