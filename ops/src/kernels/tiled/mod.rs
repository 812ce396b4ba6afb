//! The fold of larger factors, `Y ← Y·M + B`, as a tiled GEMM for each step. A cube keeps a panel
//! of the rows of `Y` in shared memory, `M` streams past it in K-tiles, and each unit sums one tile
//! of the product in registers. Rows never mix, so the panels of one state go to different cubes.

mod checks;
mod columns;
mod config;
mod cost;
mod fold;
pub mod k_tile;
#[allow(unsafe_code)]
mod launch;
mod panel;
mod row_owner;
pub mod search;
mod slices;
mod tile;

pub use columns::Columns;
pub use config::{KTileShape, TiledParams, TiledShape};
pub use k_tile::KTile;
pub use launch::{fold, fold_gradients, redo};
pub use tile::Tile;
