//! Watches the scale of a partial product's rows for a sign that their steps cancelled.
//!
//! A fold from the identity may cancel where the true state does not, and a join need not show it: a few
//! inverse pairs multiply to the identity. But rescaling has already found each row's *height*, the
//! exponent of its norm, and a row whose terms cancel falls. So a row is suspect if it *swings*, in either
//! of two ways: its steps' rises differ widely, or its peak is far above both its start and its end.
//!
//! Factors of uneven scales do the same with no harm. So a swing only puts the row on a list, and a
//! [probe](crate::kernels::probe) measures its error.

use super::prelude::*;

/// More than any rise.
const UNSEEN: i32 = 1 << 20;

impl SourceLayout {
    /// Whether folds from the identity watch for swings. They do not where each step is measured as a join.
    pub fn swings(&self) -> bool {
        !self.scaled && self.size > 1
    }
}

/// The heights of some rows of the identity, on their way through a fold.
#[derive(CubeType)]
pub struct Swings {
    heights: Array<i32>,
    peaks: Array<i32>,
    /// What diagonals have added to the heights. They cannot cancel, so that is left out.
    floors: Array<i32>,
    least_rises: Array<i32>,
    most_rises: Array<i32>,
}

#[cube]
impl Swings {
    pub fn new(#[comptime] rows: usize) -> Swings {
        let mut swings = Swings {
            heights: Array::new(rows),
            peaks: Array::new(rows),
            floors: Array::new(rows),
            least_rises: Array::new(rows),
            most_rises: Array::new(rows),
        };
        #[unroll]
        for i in 0..rows {
            swings.heights[i] = 0i32;
            swings.peaks[i] = 0i32;
            swings.floors[i] = 0i32;
            swings.least_rises[i] = UNSEEN;
            swings.most_rises[i] = -UNSEEN;
        }
        swings
    }

    /// Takes in the `height` of row `i` after a step, whose factor is `stored` or else a diagonal.
    pub fn add(&mut self, #[comptime] i: usize, height: i32, stored: bool) {
        let rise = height - self.heights[i];
        self.heights[i] = height;
        self.floors[i] += select(stored, 0i32, rise);
        self.peaks[i] = max(self.peaks[i], height - self.floors[i]);
        self.least_rises[i] = min(self.least_rises[i], select(stored, rise, UNSEEN));
        self.most_rises[i] = max(self.most_rises[i], select(stored, rise, -UNSEEN));
    }

    /// Lists row `i` if it has swung too far. It is that `row` of a chain's fold from step `start`.
    pub fn report(
        &self,
        #[comptime] i: usize,
        row: usize,
        chain_start: (usize, usize),
        alarm: &mut Alarm,
    ) {
        let (chain, start) = chain_start;
        let fall = self.peaks[i] - max(self.heights[i] - self.floors[i], 0i32);
        if max(fall, self.most_rises[i] - self.least_rises[i]) > alarm.swing {
            alarm.marks.enlist(chain, start, row);
        }
    }
}
