//! How the units of the tiled fold watch their tiles for [`underflow`] and [`cancellation`].
//!
//! After a step, each row owner leaves a *gauge* in place of its row's first report: the power of
//! two that will be 1 once the row is on target. It is negative if the row went into the step with
//! a faint entry, and zero if the row is not finite or does not exist. Where a bias is to be added,
//! its size is instead the factor that brings the old row to the result's scale.

use super::panel::{AGAIN, OWN};
use super::{Tile, TiledShape};
use crate::kernels::common::alarm::column_tally;
use crate::kernels::common::cancellation::*;
use crate::kernels::common::excuses::tempering;
use crate::kernels::common::prelude::*;

/// Tells a row's owner that it has a faint entry. To the owner that is the same as having lowered
/// the row to do a step again, so it is said in the same way. All who say it write the same value.
#[cube]
pub fn note_faint(shifts: &mut SharedMemory<i32>, row: usize, #[comptime] height: usize) {
    shifts[comptime!(AGAIN * height) + row] = -1i32;
}

/// The least magnitude in this unit's part of row `i`, zeros included, or `most` if that is less.
#[cube]
fn least<F: Float>(tile: &Tile<F>, #[comptime] i: usize, most: F, #[comptime] size: usize) -> F {
    let mut least = most;
    #[unroll]
    for own in 0..comptime!(4 * tile.shape.vec4s) {
        least = min(least, select(tile.has_column(own, size), F::abs(tile.entry(i, own)), most));
    }
    least
}

/// Checks a step's result before it is put on target. Returns whether a row is lost.
#[cube]
pub fn check_result<F: Float>(
    tile: &Tile<F>,
    gauges: &SharedMemory<F>,
    shifts: &mut SharedMemory<i32>,
    #[comptime] size: usize,
) -> bool {
    let shape = comptime!(tile.shape);
    let mut lost = false;
    if tile.active {
        let mut dense = true;
        let mut leasts = Array::<F>::new(shape.rows);
        #[unroll]
        for i in 0..shape.rows {
            let one = F::abs(gauges[tile.row(i)]);
            leasts[i] = least::<F>(tile, i, one, size);
            dense = dense && leasts[i] >= one;
        }
        if !dense {
            #[unroll]
            for i in 0..shape.rows {
                let gauge = gauges[tile.row(i)];
                if leasts[i] < F::abs(gauge) {
                    let (key, shift) = (tile.key(i), -magnitude::<F>(gauge));
                    let underflowed = gauge < F::new(0.0) && underflow::is_tiny::<F>(leasts[i]);
                    lost = lost || underflowed || underflow::is_lost::<F>(key, shift);
                    if underflow::is_faint::<F>(key, shift) {
                        note_faint(shifts, tile.row(i), comptime!(shape.height()));
                    }
                }
            }
        }
    }
    lost
}

/// The scores of a tile's columns, each over the tile's rows.
#[derive(CubeType)]
pub struct ColumnScores {
    /// The level of each column before the step.
    old: Array<i32>,
    scores: Scores,
    #[cube(comptime)]
    size: usize,
}

#[cube]
impl ColumnScores {
    pub fn new(#[comptime] shape: TiledShape, #[comptime] size: usize) -> ColumnScores {
        let scores = Scores::new(4 * shape.vec4s, comptime!(column_allowance(size)));
        ColumnScores { old: Array::new(4 * shape.vec4s), scores, size }
    }

    /// Notes the rows, which are on target, as they go into a step.
    pub fn begin<F: Float>(&mut self, tile: &Tile<F>) {
        #[unroll]
        for own in 0..comptime!(4 * tile.shape.vec4s) {
            let mut peak = F::abs(tile.entry(0usize, own));
            #[unroll]
            for i in 1..comptime!(tile.shape.rows) {
                peak = max(peak, F::abs(tile.entry(i, own)));
            }
            self.old[own] = level::<F>(peak);
        }
    }

    /// Takes in that step's result: as it stands, or with its `OWN` shifts and a bias `added`.
    pub fn add<F: Float>(
        &mut self,
        tile: &Tile<F>,
        gauges: &SharedMemory<F>,
        shifts: &SharedMemory<i32>,
        alarm: &Alarm,
        #[comptime] added: bool,
    ) {
        let shape = comptime!(tile.shape);
        let target = target_level::<F>();
        let size = comptime!(self.size);
        if tile.active {
            let mut gauge = F::new(0.0);
            let mut rises = Array::<i32>::new(shape.rows);
            let mut most_risen = NOTHING.runtime();
            let mut watched = 0u32;
            #[unroll]
            for i in 0..shape.rows {
                gauge = max(gauge, F::abs(gauges[tile.row(i)]));
                rises[i] = 0i32;
                if added {
                    rises[i] = rise(-shifts[comptime!(OWN * shape.height()) + tile.row(i)]);
                }
                most_risen = max(most_risen, rises[i]);
                watched += u32::cast_from(gauges[tile.row(i)] != F::new(0.0));
            }
            // A tile with only one of a matrix's rows is as likely to cancel by chance as a vector is.
            let is_vector = watched == 1 || alarm.parallel != 0;
            let moved = select(added, most_risen, rise(magnitude::<F>(gauge)));
            let mean = comptime!(target - size.ilog2() as i32 * BIT) + moved;
            let mut results = Array::<i32>::new(4 * shape.vec4s);
            let mut highest = NOTHING.runtime();
            let mut second = NOTHING.runtime();
            #[unroll]
            for own in 0..4 * shape.vec4s {
                let mut result = NOTHING.runtime();
                #[unroll]
                for i in 0..shape.rows {
                    result = max(result, level::<F>(tile.entry(i, own)) + rises[i]);
                }
                results[own] = result;
                second = max(second, min(highest, result));
                highest = max(highest, result);
            }
            #[unroll]
            for own in 0..4 * shape.vec4s {
                // The rows' growth may be that of one dominant column. So with no bias, a column is only taken to be
                // passing through zero if some others are about as large as its terms.
                let term = level::<F>(tile.term(own));
                let old = self.old[own] + rise(magnitude::<F>(gauge));
                let old = select(added || second + 2 * BIT >= term, old, NOTHING);
                let result = tempering(is_vector, term, results[own], mean);
                self.scores.add_column::<F>(own, (term, result, old), alarm);
            }
        }
    }

    /// Reports on the panel whose first row is `first`, of a state of `rows`, once a fold has ended.
    pub fn report<F: Float>(
        &self,
        tile: &Tile<F>,
        first: usize,
        #[comptime] rows: usize,
        chain_fold: (usize, usize),
        alarm: &mut Alarm,
    ) {
        let (size, row) = (comptime!(self.size), first + tile.row(0usize));
        #[unroll]
        for own in 0..comptime!(4 * tile.shape.vec4s) {
            if tile.active && row < rows && tile.has_column(own, size) {
                let tally = column_tally(row, tile.column(own), size);
                self.scores.report(own, tally, chain_fold, alarm);
            }
        }
    }
}
