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

/// The most that is kept of a rise, and of a distance between two heights. They fit 16 bits.
const MOST: i32 = 1 << 14;

impl SourceLayout {
    /// Whether folds from the identity watch for swings. They do not where each step is measured as a join.
    pub fn swings(&self) -> bool {
        !self.scaled && self.size > 1
    }
}

/// What is kept of the heights of a row of the identity, on its way through a fold.
#[derive(CubeType)]
pub struct Swing {
    /// How far its peak is above its start, and above its last height.
    peak: i32,
    fall: i32,
    least_rise: i32,
    most_rise: i32,
}

#[cube]
impl Swing {
    pub fn new() -> Swing {
        let mut swing = Swing { peak: 0i32, fall: 0i32, least_rise: 0i32, most_rise: 0i32 };
        swing.least_rise = MOST;
        swing.most_rise = -MOST;
        swing
    }

    /// Takes in the `rise` of a step, if its factor is `stored`. A diagonal cannot cancel.
    pub fn add(&mut self, rise: i32, stored: bool) {
        if stored {
            let fall = self.fall - rise;
            self.peak -= min(fall, 0i32);
            self.fall = max(fall, 0i32);
            self.least_rise = min(self.least_rise, rise);
            self.most_rise = max(self.most_rise, rise);
        }
    }

    /// Two words that hold it, for a fold that has no registers to spare.
    pub fn packed(&self) -> (i32, i32) {
        let heights = (min(self.peak, MOST) << 16) | min(self.fall, MOST);
        (heights, (self.least_rise << 16) | (self.most_rise + MOST))
    }

    pub fn unpacked(heights: i32, rises: i32) -> Swing {
        let mut swing = Swing::new();
        swing.peak = heights >> 16;
        swing.fall = heights & 0xffff;
        swing.least_rise = rises >> 16;
        swing.most_rise = (rises & 0xffff) - MOST;
        swing
    }

    pub fn is_too_wide(&self, alarm: &Alarm) -> bool {
        max(min(self.peak, self.fall), self.most_rise - self.least_rise) > alarm.swing
    }

    /// Lists the row if it has swung too far. It is that `row` of a chain's fold from step `start`.
    pub fn report(&self, row: usize, chain_start: (usize, usize), alarm: &mut Alarm) {
        let (chain, start) = chain_start;
        if self.is_too_wide(alarm) {
            alarm.marks.enlist(chain, start, row);
        }
    }
}

/// The swings of the rows that one unit holds, with their last heights.
#[derive(CubeType)]
pub struct Swings {
    rows: Sequence<Swing>,
    heights: Array<i32>,
}

#[cube]
impl Swings {
    pub fn new(#[comptime] count: usize) -> Swings {
        let mut rows = Sequence::<Swing>::new();
        let mut heights = Array::<i32>::new(count);
        #[unroll]
        for i in 0..count {
            rows.push(Swing::new());
            heights[i] = 0i32;
        }
        Swings { rows, heights }
    }

    /// Takes in the `height` of row `i` after a step, whose factor is `stored` or else a diagonal.
    pub fn add(&mut self, #[comptime] i: usize, height: i32, stored: bool) {
        self.rows.index_mut(i).add(height - self.heights[i], stored);
        self.heights[i] = height;
    }

    /// Reports on row `i`, as [`Swing::report`] does.
    pub fn report(
        &self,
        #[comptime] i: usize,
        row: usize,
        chain_start: (usize, usize),
        alarm: &mut Alarm,
    ) {
        self.rows.index(i).report(row, chain_start, alarm);
    }
}
