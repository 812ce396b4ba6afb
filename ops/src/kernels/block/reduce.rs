//! The product of a long run of small factors: each member of a team folds a few neighbours, so that
//! a cube reads one stretch of memory, and the members' products then meet in a pairwise tree.

use cubecl::prelude::*;

use super::BlockShape;
use super::shared_rows::SharedRows;
use crate::kernels::common::scaling::poison;
use crate::kernels::common::{Runs, Source, StateArray, near};
use crate::kernels::unit::prefetch::Prefetch;
use crate::kernels::unit::rows::Rows;

/// Writes each run's product to its slot of `ends`, one run to a cube. A run's length is a multiple
/// of the team, and neighbouring units share a member, some rows each.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn block_reduce<F: Float, S: Float, O: Float, N: Size, M: Size>(
    source: &Source<S, N>,
    ends: &mut StateArray<O, M>,
    runs: &Runs,
    #[comptime] shape: BlockShape,
    #[define(F, S, O)] _types: [StorageType; 3],
) {
    let (size, panels) = (shape.size, comptime!(shape.panels()));
    // An odd pitch spreads the members over the banks.
    let pitch = comptime!(size | 1);
    if CUBE_POS >= runs.chains * runs.count {
        terminate!();
    }
    let (chain, run) = (CUBE_POS / runs.count, CUBE_POS % runs.count);
    let origin = source.origin(chain);
    let unit_shape = comptime!(shape.unit(shape.rows));
    let unit = near(UNIT_POS as usize);
    let (member, first) = (unit / panels, unit % panels * shape.rows);
    let (share, steps) =
        (runs.length / shape.chunks, min(runs.length, runs.steps - run * runs.length));
    let start = run * runs.length + member * share;
    let end = min(start + share, runs.steps);

    let mut shelf = SharedRows::<F>::new(shape.chunks * pitch, size);
    if start < end {
        let mut rows = Rows::<F>::new(first, unit_shape);
        let whole = comptime!(panels == 1 && !source.layout.scaled);
        if !whole {
            rows.load_factor::<S, N>(source, &source.locate(runs, chain, origin, start));
        }
        let mut bad = false;
        let mut batch = start;
        while batch < end {
            let factors =
                Prefetch::<F>::read::<S, N>(source, runs, (chain, origin), batch, end, unit_shape);
            #[unroll]
            for ahead in 0..shape.depth {
                bad = bad || factors.strays[ahead];
                if (ahead > 0 || batch > start) && batch + ahead < end {
                    factors.multiply(&mut rows, ahead);
                } else if comptime!(whole && ahead == 0) {
                    factors.start(&mut rows);
                }
            }
            batch += shape.depth;
        }
        #[unroll]
        for i in 0..shape.rows {
            if first + i < size {
                shelf.put(member * pitch + first + i, &rows, i, poison::<F>(bad), true);
            }
        }
    }

    // A pair's product replaces its earlier matrix, each row of which only one unit reads.
    let mut row = Rows::<F>::new(unit, comptime!(shape.unit(1)));
    let members = (steps - 1) / share + 1;
    let units = comptime!(shape.chunks * panels);
    let mut level = 0usize;
    while (1usize << level) < members {
        // Publishes the last level.
        sync_cube();
        let span = 1usize << level;
        let pairs = (members + span - 1) >> (level + 1);
        for task in range_stepped(unit, pairs * size, units) {
            let earlier = (task / size) << (level + 1);
            shelf.take(earlier * pitch + task % size, &mut row);
            shelf.multiply((earlier + span) * pitch, &mut row);
            shelf.put(earlier * pitch + task % size, &row, 0usize, F::new(1.0), true);
        }
        level += 1;
    }
    // Publishes the product.
    sync_cube();
    if unit < size {
        shelf.take(unit, &mut row);
        let top_row = ends.first_row(chain, run);
        row.store::<O, M>(ends, top_row, false, true);
    }
}
