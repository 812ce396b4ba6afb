//! One step of every lane. A cube gathers a tile of lanes into shared memory, multiplies it by their
//! symbol's matrix, puts each lane on target, and scatters them back to where they were.

use super::GroupedShape;
use super::lanes::{FAINT, LaneArray, RUN, Tag, exponent_of, tag};
use super::rescale::{rescale, review};
use super::sort::COUNT_BITS;
use super::table::TableArray;
use super::tile::Sums;
use super::weights::WeightArray;
use crate::device::marks::RANGE;
use crate::kernels::common::prelude::*;

/// The [sorted](super::sort) lanes, and which of their tiles are one step's.
#[derive(CubeLaunch, CubeType)]
pub struct Tiles {
    pub order: Array<u32>,
    pub headers: Array<u32>,
    pub first: usize,
    pub count: usize,
}

#[cube]
impl Tiles {
    /// The step's `nth` tile: its number among all, its symbol, and its count of lanes, which is 0 past the last tile.
    fn get(&self, nth: usize) -> (usize, usize, usize) {
        let tile = self.first + min(nth, self.count - 1);
        let header = select(nth < self.count, self.headers[tile], 0u32);
        (tile, (header >> COUNT_BITS) as usize, (header % comptime!(1u32 << COUNT_BITS)) as usize)
    }
}

/// The exponent that was taken out of a `symbol`'s matrix and of a `lane`'s weights.
#[cube]
fn taken_out<F: Float>(
    table: &TableArray<F>,
    weights: &Optional<WeightArray<F>>,
    symbol: usize,
    lane: usize,
) -> i32 {
    let mut exponent = table.exponent(symbol);
    #[comptime]
    if let Optional::Some(weights) = weights {
        exponent += weights.exponents[weights.first + lane];
    }
    exponent
}

/// Reads this unit's share of K-tile `index` of the matrix at `matrix`, in the strip from vec4 `first` on. Past the
/// matrix's end it reads anything.
#[cube]
fn fetch<F: Float>(
    table: &TableArray<F>,
    matrix: usize,
    index: usize,
    first: usize,
    fetched: &mut Vec4s<F>,
    #[comptime] shape: GroupedShape,
) {
    let (units, staged) = (comptime!(shape.units()), comptime!(shape.staged()));
    let last = comptime!(4 * shape.width().pow(2) - 1);
    #[unroll]
    for turn in 0..comptime!(staged.div_ceil(units)) {
        let at = UNIT_POS as usize + turn * units;
        if comptime!((turn + 1) * units <= staged) || at < staged {
            let mut place = index * staged + at;
            if comptime!(shape.is_spread()) {
                place =
                    place / shape.strip * comptime!(shape.width()) + first + place % shape.strip;
            }
            fetched[turn] = table.values[matrix + min(place, last)];
        }
    }
}

/// Takes one tile to a cube, or one strip of it. Each chain has so many `runs`, and is marked if one of its lanes is
/// lost. A spread step only writes its sums to `spread`, which has a row for each lane.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn grouped_step<F: Float>(
    lanes: &mut LaneArray<F>,
    spread: &mut Optional<Vec4s<F>>,
    table: &TableArray<F>,
    weights: &Optional<WeightArray<F>>,
    tiles: &Tiles,
    marks: &mut MarkArray,
    runs: usize,
    #[comptime] shape: GroupedShape,
    #[define(F)] _type: StorageType,
) {
    let strips = comptime!(shape.strips());
    let first_column = CUBE_POS % strips * shape.strip;
    let (tile, symbol, count) = tiles.get(CUBE_POS / strips);
    if count == 0 {
        terminate!();
    }
    let (width, pitch) = (comptime!(shape.width()), comptime!(shape.pitch()));
    let (height, units) = (comptime!(shape.height()), comptime!(shape.units()));
    let (depth, staged) = (comptime!(shape.depth), comptime!(shape.staged()));
    let (unit, matrix) = (near(UNIT_POS as usize), (table.first + symbol) * 4 * width * width);

    // `GroupedShape::shared_bytes` adds these up.
    let mut panel = SharedMemory::<Vec4<F>>::new(height * pitch);
    let mut stage = SharedMemory::<Vec4<F>>::new(comptime!(shape.stage_len()));
    let mut tags = SharedMemory::<Tag>::new(height);
    let mut scales = SharedMemory::<F>::new(height);
    let mut members = SharedMemory::<u32>::new(height);

    let mut fetched = zeros::<F>(comptime!(staged.div_ceil(units)));
    fetch::<F>(table, matrix, 0usize, first_column, &mut fetched, shape);
    if unit < height {
        // A tile that is not full repeats its last lane, and writes it only once.
        members[unit] = tiles.order[tile * height + min(unit, count - 1)];
    }
    // Publishes the members.
    sync_cube();
    let own = lanes.tags[members[min(unit, height - 1)] as usize];
    // The units go down the tile so many whole lanes at a time, each keeping to its own columns.
    let (sweep, span) = (comptime!((units / width).max(1)), comptime!(width.min(units)));
    let (first_row, first_vec4) = (unit / span, unit % span);
    #[unroll]
    for piece in 0..comptime!(width.div_ceil(span)) {
        let vec4 = min(first_vec4 + piece * span, width - 1);
        let mut gathered = Sequence::<Vec4<F>>::new();
        #[unroll]
        for turn in 0..comptime!(height.div_ceil(sweep)) {
            let lane = members[min(first_row + turn * sweep, height - 1)] as usize;
            gathered.push(lanes.values[lane * width + vec4]);
        }
        #[unroll]
        for turn in 0..comptime!(height.div_ceil(sweep)) {
            let row = first_row + turn * sweep;
            if first_row < sweep && row < height && first_vec4 + piece * span < width {
                panel[row * pitch + vec4] = gathered[turn];
            }
        }
    }
    if unit < height {
        tags[unit] = own;
    }

    let mut sums = Sums::<F>::new(first_column, shape);
    let k_tiles = comptime!(width.div_ceil(depth));
    for index in 0..k_tiles {
        #[unroll]
        for turn in 0..comptime!(staged.div_ceil(units)) {
            if comptime!((turn + 1) * units <= staged) || unit + turn * units < staged {
                stage[unit + turn * units] = fetched[turn];
            }
        }
        if index + 1 < k_tiles {
            fetch::<F>(table, matrix, index + 1, first_column, &mut fetched, shape);
        }
        // Publishes the stage, and before the first K-tile the panel.
        sync_cube();
        if sums.active {
            if comptime!(shape.parts > 1) {
                for turn in 0..comptime!(depth.div_ceil(shape.parts)) {
                    let at = turn * shape.parts + sums.part;
                    let is_whole =
                        comptime!(width.is_multiple_of(depth) && depth.is_multiple_of(shape.parts));
                    if is_whole || at < min(width - index * depth, depth) {
                        sums.add(&panel, index * depth + at, &stage, at);
                    }
                }
            } else if comptime!(width.is_multiple_of(depth)) {
                for at in 0..depth {
                    sums.add(&panel, index * depth + at, &stage, at);
                }
            } else {
                for at in 0..min(width - index * depth, depth) {
                    sums.add(&panel, index * depth + at, &stage, at);
                }
            }
        }
        // Ends every read of the stage, and after the last K-tile of the panel.
        sync_cube();
    }
    if comptime!(shape.parts > 1) {
        sums.merge(&mut stage);
    }
    #[comptime]
    if let Optional::Some(weights) = weights {
        if sums.active {
            sums.weigh(weights, &members, &tags, marks, runs);
        }
    }
    #[comptime]
    match spread {
        Optional::Some(spread) => sums.scatter(spread, &members, count),
        Optional::None => sums.store(&mut panel),
    }
    if comptime!(!shape.is_spread()) {
        let lane = members[min(unit, height - 1)] as usize;
        let moved = taken_out::<F>(table, weights, symbol, lane);
        // Publishes the sums.
        sync_cube();

        if unit < count {
            let before = tags[unit];
            let (_, shift, faint, lost) =
                review::<F>(&panel, unit * pitch, before[FAINT] != 0, comptime!(shape.size));
            scales[unit] = power::<F>(shift);
            let exponent = exponents::offset(exponent_of(before), moved - shift);
            lanes.tags[lane] = tag(exponent, i32::cast_from(faint), before[RUN]);
            if lost || table.is_lost(symbol) {
                marks.raise(usize::cast_from(before[RUN]) / runs, RANGE);
            }
        }
        // Publishes the scales.
        sync_cube();
        #[unroll]
        for piece in 0..comptime!(width.div_ceil(span)) {
            let vec4 = first_vec4 + piece * span;
            #[unroll]
            for turn in 0..comptime!(height.div_ceil(sweep)) {
                let row = first_row + turn * sweep;
                if first_row < sweep && row < count && vec4 < width {
                    lanes.values[members[row] as usize * width + vec4] =
                        panel[row * pitch + vec4] * Vec4::<F>::new(scales[row]);
                }
            }
        }
    }
}

/// Ends a spread step, with a cube for each place in each tile of that `height`.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn grouped_rescale<F: Float>(
    lanes: &mut LaneArray<F>,
    sums: &Vec4s<F>,
    table: &TableArray<F>,
    weights: &Optional<WeightArray<F>>,
    tiles: &Tiles,
    marks: &mut MarkArray,
    runs: usize,
    #[comptime] size: usize,
    #[comptime] height: usize,
    #[define(F)] _type: StorageType,
) {
    let (tile, symbol, count) = tiles.get(CUBE_POS / height);
    if CUBE_POS % height >= count {
        terminate!();
    }
    let lane = tiles.order[tile * height + CUBE_POS % height] as usize;
    let moved = taken_out::<F>(table, weights, symbol, lane);
    let (run, is_lost, _) = rescale::<F>(lanes, sums, lane, moved, size);
    if UNIT_POS == 0 && (is_lost || table.is_lost(symbol)) {
        marks.raise(run / runs, RANGE);
    }
}
