//! The kernels. None uses plane operations, and no cube ever waits on another.
//!
//! There is one primitive, the fold: push rows through a run of neighbouring factors. [`source`]
//! says where the factors come from, [`sink`] where the rows go, and [`scaling`] keeps them in
//! range on the way. [`unit_fold`] and [`cube_fold`] are its two shapes; [`tree`] serves sizes whose
//! rows do not stay on the chip.

// cubecl evaluates both sides of `&&`, so a nested `if` is not the same as a collapsed one.
#![allow(clippy::collapsible_if)]

pub mod cube_fold;
pub mod indices;
pub mod keeper;
pub mod scaling;
pub mod sink;
pub mod source;
pub mod tile;
pub mod tree;
pub mod unit_fold;
pub mod wide;
pub mod words;

use cubecl::prelude::*;

/// Four neighbouring entries of a row.
pub type Quad<F> = Vector<F, Const<4>>;

/// An index into shared memory, unchanged. The mask shows the compiler that adding a constant to it
/// cannot wrap, so the constant goes into the instruction and not into two more of them.
#[cube]
pub fn near(index: usize) -> usize {
    index & 0xffff
}
