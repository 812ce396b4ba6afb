//! Stamps a [`Receipt`](crate::device::Receipt).

use crate::kernels::common::prelude::*;

/// Adds a stamp to the `earlier` ones. The first writes the `serial` number too.
#[cube(launch_unchecked)]
pub fn stamp(cells: &mut Array<u32>, serial: u32, earlier: u32) {
    if earlier == 0 {
        cells[0] = serial;
        cells[1] = 1u32;
    } else {
        cells[1] += 1u32;
    }
}
