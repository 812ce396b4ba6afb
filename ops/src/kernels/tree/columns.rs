//! Checks a level's joins for [`cancellation`] by column, which a dominant column hides from the rows.

use super::pairs::{ROW_UNITS, ROWS};
use crate::kernels::common::alarm::column_tally;
use crate::kernels::common::cancellation::{NOTHING, Scores, column_allowance, level};
use crate::kernels::common::prelude::*;

/// This unit's column among those of so many `pairs`: the pair, the column, and whether it exists. A cube takes
/// [`ROW_UNITS`] columns, and spare units repeat the last, so that they reach every barrier.
#[cube]
fn my_column(pairs: usize, #[comptime] size: usize) -> (usize, usize, bool) {
    let across = comptime!(size.div_ceil(ROW_UNITS));
    let (pair, column) = (CUBE_POS / across, CUBE_POS % across * ROW_UNITS + UNIT_POS_X as usize);
    (min(pair, pairs - 1), min(column, size - 1), pair < pairs && column < size)
}

/// The largest of the magnitudes that the units of a column offer.
#[cube]
fn largest_in_column<F: Float>(mine: F) -> F {
    let mut offers = SharedMemory::<F>::new(comptime!(ROW_UNITS * ROWS));
    offers[UNIT_POS as usize] = mine;
    // Publishes the offers.
    sync_cube();
    let mut largest = mine;
    #[unroll]
    for unit in 0..ROWS {
        largest = max(largest, offers[unit * ROW_UNITS + UNIT_POS_X as usize]);
    }
    largest
}

/// Writes the largest magnitude in each column of each of the `lefts`.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn column_peaks<F: Float>(
    lefts: &Array<F>,
    peaks: &mut Array<F>,
    pairs: usize,
    #[comptime] size: usize,
    #[define(F)] _type: StorageType,
) {
    let (pair, column, exists) = my_column(pairs, size);
    let pitch = comptime!(size.next_multiple_of(4));
    let mut peak = F::new(0.0);
    for batch in 0..comptime!(size.div_ceil(ROWS * BATCH)) {
        #[unroll]
        for nth in 0..BATCH {
            peak =
                max(peak, F::abs(lefts[(pair * size + row_of(batch, nth, size)) * pitch + column]));
        }
    }
    let peak = largest_in_column::<F>(peak);
    if exists && UNIT_POS_Y == 0 {
        peaks[pair * size + column] = peak;
    }
}

/// Compares each column of each pair's product with its largest term, given the left-hand factor's `peaks`.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn inspect_columns<F: Float, S: Float>(
    source: &Source<S, Const<1>>,
    multipliers: &Array<F>,
    peaks: &Array<F>,
    products: &StateArray<F, Const<1>>,
    runs: &RunLayout,
    alarm: &mut Alarm,
    #[define(F, S)] _types: [StorageType; 2],
) {
    let size = comptime!(products.size);
    let (pair, column, exists) = my_column(runs.chains * runs.count, size);
    let (chain, run) = (pair / runs.count, pair % runs.count);
    let factor = source.locate(runs, chain, source.origin(chain), 2 * run + 1);
    let mut term = F::new(0.0);
    let mut result = F::new(0.0);
    for batch in 0..comptime!(size.div_ceil(ROWS * BATCH)) {
        #[unroll]
        for nth in 0..BATCH {
            let k = row_of(batch, nth, size);
            let entry =
                times::<F>(source.entry::<F>(&factor, k, column), multipliers[pair * size + k]);
            term = max(term, F::abs(entry) * peaks[pair * size + k]);
            // A column that is not finite has not cancelled, and `max` would drop a NaN.
            let sum = products.get_one::<F>(products.first_row(chain, run) + k, column);
            result = max(result, select(is_finite::<F>(sum), F::abs(sum), F::max_value()));
        }
    }
    let (term, result) = (largest_in_column::<F>(term), largest_in_column::<F>(result));
    if exists && UNIT_POS_Y == 0 {
        let mut scores = Scores::new(1usize, comptime!(column_allowance(size)));
        scores.add_column::<F>(
            0usize,
            (level::<F>(term), level::<F>(result), NOTHING.runtime()),
            alarm,
        );
        scores.report(0usize, column_tally(0usize, column, size), (chain, run), alarm);
    }
}

/// The rows that a unit reads at once.
const BATCH: usize = 8;

/// The `nth` row of this unit's `batch`, or the last row if there is none.
#[cube]
fn row_of(batch: usize, #[comptime] nth: usize, #[comptime] size: usize) -> usize {
    min((batch * BATCH + nth) * ROWS + UNIT_POS_Y as usize, size - 1)
}
