//! Checks a level's products for [`underflow`] and, if they are joins, for [`cancellation`] by row.

use super::pairs::{ROW_UNITS, ROWS, my_row};
use crate::kernels::common::cancellation::{BIT, NOTHING, Scores, level, loss, target_level};
use crate::kernels::common::prelude::*;

/// The highest of the levels that the units of a row offer.
#[cube]
fn highest_in_row(mine: i32) -> i32 {
    let mut offers = SharedMemory::<i32>::new(comptime!(ROW_UNITS * ROWS));
    offers[UNIT_POS as usize] = mine;
    // Publishes the offers.
    sync_cube();
    let mut highest = mine;
    #[unroll]
    for unit in 0..ROW_UNITS {
        highest = max(highest, offers[UNIT_POS_Y as usize * ROW_UNITS + unit]);
    }
    highest
}

/// Checks each row of each pair's product, given its row of `lefts` and whether that was `faint`.
/// A row that was not is read only if the products are `joins`.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn inspect<F: Float, M: Size>(
    lefts: &Vec4s<F>,
    faint: &Array<u32>,
    products: &StateArray<F, M>,
    runs: &RunLayout,
    alarm: &mut Alarm,
    #[comptime] joins: bool,
    #[define(F)] _type: StorageType,
) {
    let size = comptime!(products.size);
    let (vec4s, target) = (comptime!(size.div_ceil(4)), target_level::<F>());
    let (pair, row, exists) = my_row(runs.chains * runs.count, size);
    let (chain, run) = (pair / runs.count, pair % runs.count);
    let was_faint = faint[pair * size + row] != 0;

    let mut mine = NOTHING.runtime();
    let mut tiny = false;
    if joins || was_faint {
        for vec4 in range_stepped(UNIT_POS_X as usize, vec4s, ROW_UNITS) {
            let value = products.get::<F>(products.first_row(chain, run) + row, vec4);
            #[unroll]
            for lane in 0..4usize {
                mine = max(mine, level::<F>(value[lane]));
                tiny = tiny || (vec4 * 4 + lane < size && underflow::is_tiny::<F>(value[lane]));
            }
        }
    }
    let result = highest_in_row(mine);
    let bias = bias::<F>();
    alarm.lost(chain, was_faint && tiny && result < comptime!((2 * bias + 1) * BIT));

    if joins {
        // The largest of the left row's entries is on target, unless they are all zero. The largest
        // in each of the right-hand factor's rows is about 1. A result above both lost nothing.
        let mut term = target.runtime();
        if result < target + BIT {
            term = NOTHING;
            for vec4 in range_stepped(UNIT_POS_X as usize, vec4s, ROW_UNITS) {
                let peak = vec4_peak::<F>(lefts[(pair * size + row) * vec4s + vec4]);
                term = max(term, level::<F>(peak));
            }
        }
        let loss = loss::<F>(highest_in_row(term), result);
        if exists && UNIT_POS_X == 0 {
            let mut scores = Scores::new(1usize, 0i32);
            scores.add_row(0usize, loss, alarm);
            scores.report(0usize, row, (chain, run), alarm);
        }
    }
}
