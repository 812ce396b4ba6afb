//! A grid of bounded size for items that share nothing, through which each unit loops.
//!
//! An H100 starts under two cubes in a nanosecond. That is slower than its memory if each unit moves only one value,
//! and a million cubes that leave at once take most of a millisecond.

use super::args::Grid;
use super::prelude::*;

/// The cubes for each multiprocessor. They are a few times what it holds, so that the last ones end nearly together.
const CUBES: usize = 48;

/// The grid for so many `items`. A device that limits a unit's loops gets a unit for each.
pub fn grid<'a, 'b, R: Runtime>(
    gpu: &'a Gpu<R>,
    items: usize,
    buffers: impl IntoIterator<Item = (&'b Handle, usize)>,
) -> Grid<'a, R> {
    let most = gpu.limits.processors() * CUBES * FLAT_UNITS;
    args::flat(gpu, if gpu.limits.loops < usize::MAX { items } else { items.min(most) }, buffers)
}

/// The distance between a unit's items, of which the first is at `ABSOLUTE_POS`.
#[cube]
pub fn stride() -> usize {
    CUBE_COUNT * CUBE_DIM as usize
}
