//! Lets a second launch redo the runs that a quick kernel could not get right, with no read-back:
//! its cubes leave at once unless their run is flagged.

use super::prelude::*;

/// `per_run` flags for each run, any of which asks for the run to be done again.
#[derive(CubeLaunch, CubeType)]
pub struct RedoMask {
    pub flags: Array<u32>,
    pub per_run: usize,
}

#[cube]
impl RedoMask {
    pub fn has(&self, run: usize) -> bool {
        let mut any = 0u32;
        for flag in 0..self.per_run {
            any |= self.flags[run * self.per_run + flag];
        }
        any != 0
    }
}
