//! The kernels. None uses float atomics, no cube ever waits on another, and only those for tensor
//! cores use plane operations.
//!
//! There is one primitive, the fold: push rows through a run of neighbouring factors. [`source`]
//! says where the factors come from, [`slots`] where rows come from and go to, and [`scaling`] keeps
//! them in range on the way. [`unit_fold`] and [`cube_fold`] are its general shapes. A [`team`] joins
//! the units of a cube on a long run of small factors, and [`tensor`] uses tensor cores. [`tree`]
//! serves products whose rows do not stay on the chip. A gradient is the same fold backwards,
//! followed by [`contraction`]. [`logs`] is the shape for log space and max-plus.

// cubecl evaluates both sides of `&&`, so a nested `if` is not the same as a collapsed one.
#![allow(clippy::collapsible_if)]

pub mod ahead;
pub mod codes;
pub mod columns;
pub mod complex;
pub mod contraction;
pub mod cube_fold;
pub mod dot;
pub mod keeper;
pub mod logs;
pub mod rows;
pub mod scaling;
pub mod slab;
pub mod slots;
pub mod source;
pub mod stored;
pub mod strip;
pub mod sums;
pub mod team;
pub mod tensor;
pub mod tile;
pub mod transfer;
pub mod tree;
pub mod unit_fold;
pub mod walk;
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

/// `count × stride`, to add to an offset. A negative stride wraps round to the right sum.
#[cube]
pub fn along(count: usize, stride: isize) -> usize {
    count * usize::cast_from(stride)
}
