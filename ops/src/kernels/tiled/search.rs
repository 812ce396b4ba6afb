//! Searches the tiled fold's shapes for the one that a model of the card says is quickest.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, PoisonError};

use super::TiledShape;
use super::cost::measured_shape;
use crate::kernels::common::{PLANE, TILE_UNITS};
use crate::spec::Limits;

/// The instructions that a scheduler could issue while a K-tile comes from the device's memory.
const K_TILE_WAIT: usize = 1000;
/// The fewest rows in a panel of a factor above 128×128. The tree is faster than thinner ones.
const LEAST_PANEL: usize = 24;

/// The most units of a vector's slices, and the bytes of the K-tile's column that each keeps in registers.
const SLICED_UNITS: usize = 512;
const LINE_BYTES: usize = 32;

/// The size, the rows, the bytes in a value, and a cube's shared memory and units.
type Key = [usize; 5];

/// The shape with the most throughput, and the one with the least latency.
type Best = [Option<TiledShape>; 2];

/// A search takes longer than a small product, so each is made once.
static FOUND: LazyLock<Mutex<HashMap<Key, Best>>> = LazyLock::new(Mutex::default);

/// The shape that does the most work on `rows` rows in a given time, and the one whose steps on
/// whole matrices end soonest.
pub fn fold_shapes(size: usize, rows: usize, bytes: usize, limits: &Limits) -> Best {
    let mut found = FOUND.lock().unwrap_or_else(PoisonError::into_inner);
    let key = [size, rows, bytes, limits.shared_bytes, limits.units];
    *found.entry(key).or_insert_with(|| {
        let fits = |shape: &TiledShape| {
            shape.units <= limits.units && shape.fold_bytes(size, bytes) <= limits.shared_bytes
        };
        let measured = measured_shape([rows, size], bytes, limits).map(|(shape, _)| shape);
        let modelled = || by_throughput(size, rows, bytes, limits).next();
        [measured.filter(fits).or_else(modelled), soonest(size, bytes, limits)]
    })
}

/// The best shape with each tile, from the quickest.
pub fn by_throughput(
    size: usize,
    rows: usize,
    bytes: usize,
    limits: &Limits,
) -> impl Iterator<Item = TiledShape> {
    let tiles: &[_] = match bytes {
        4 if size > 100 => &[[8, 4], [8, 2], [4, 2], [4, 3], [4, 4], [4, 5]],
        4 => &[[8, 2], [2, 1], [4, 1], [4, 2], [4, 3], [4, 4], [4, 5]],
        _ => &[[4, 1], [4, 2], [4, 3], [4, 4], [4, 5]],
    };
    // A multiprocessor's four schedulers each want two planes, and wait for the one with the most.
    let cost = |shape: &TiledShape| {
        let planes = shape.resident(size, bytes, limits) * shape.units / PLANE;
        let turns = planes.div_ceil(4).max(2);
        let step =
            (turns * shape.plane_cost(size, bytes)).max(size.div_ceil(shape.k_tile) * K_TILE_WAIT);
        1000 * rows.div_ceil(shape.height()) * step / shape.resident(size, bytes, limits)
    };
    // Each panel reads the whole factor, which thin panels of a large one cannot do fast enough.
    let tall = |shape: &TiledShape| size <= 128 || shape.height() >= LEAST_PANEL;
    let best = |&tile| fitting([rows, size], bytes, limits, tile, 16).filter(tall).min_by_key(cost);
    let mut shapes: Vec<_> = tiles.iter().filter_map(best).collect();
    shapes.sort_by_key(cost);
    shapes.into_iter()
}

/// The shape with the least latency, for late passes that have too few runs to fill the device.
fn soonest(size: usize, bytes: usize, limits: &Limits) -> Option<TiledShape> {
    // A multiprocessor issues for four planes at once, and a late pass has some tens of runs.
    let time = |shape: &TiledShape| {
        let per_plane = shape.plane_cost(size, bytes);
        let own = per_plane * shape.units.div_ceil(4 * PLANE);
        let all_panels = size.div_ceil(shape.height()) * shape.units / PLANE * per_plane;
        own + size.div_ceil(shape.k_tile) * K_TILE_WAIT / 2 + all_panels / 16
    };
    let shapes = |tile| fitting([size; 2], bytes, limits, tile, 32);
    [[2, 1], [4, 1], [4, 2]].into_iter().flat_map(shapes).min_by_key(time)
}

/// Every shape with a tile that fits the device, and holds a K-tile in so many registers a unit.
fn fitting(
    [rows, size]: [usize; 2],
    bytes: usize,
    limits: &Limits,
    tile: [usize; 2],
    registers: usize,
) -> impl Iterator<Item = TiledShape> {
    let column_groups = size.div_ceil(4 * tile[1]);
    let mut heights: Vec<_> = (1..=rows).map(|panels| rows.div_ceil(panels * tile[0])).collect();
    heights.dedup();
    let units = limits.units.min(TILE_UNITS);
    let shapes = heights.into_iter().flat_map(move |row_groups| {
        (1..=size.min(2 * registers))
            .map(move |k_tile| TiledShape::new(tile, [row_groups, column_groups], k_tile))
            .flat_map(move |shape| {
                [2, 1].map(|buffers| TiledShape { buffers, ..shape.for_bytes(bytes) })
            })
    });
    shapes.filter(move |shape| {
        // The last K-tile may overhang the factor, but not the panel.
        size.next_multiple_of(shape.k_tile) <= 4 * shape.width()
            && shape.k_tile_shape().per_unit() * bytes <= registers
            && shape.units <= units
            && shape.fold_bytes(size, bytes) <= limits.shared_bytes
    })
}

/// The shape that reads factors where they lie, for vectors and for sizes that no other fold takes.
/// If not even one row fits the device, the shape for one row.
pub fn direct(size: usize, rows: usize, bytes: usize, limits: &Limits) -> TiledShape {
    let units = limits.units.min(TILE_UNITS);
    let vec4s = size.div_ceil(4 * units);
    // A deep K-tile keeps many reads in flight. The last may overhang the factor, so the panel is widened to hold it.
    let groups = |k_tile: usize| size.next_multiple_of(k_tile).div_ceil(4 * vec4s);
    let shape = |height: usize| {
        let fits = |&k_tile: &usize| {
            k_tile * height * vec4s <= 32 && k_tile <= size && groups(k_tile) <= units
        };
        let k_tile = [16, 12, 8].into_iter().find(fits).unwrap_or(4);
        let shape = TiledShape::new([height, vec4s], [1, groups(k_tile)], k_tile).for_bytes(bytes);
        TiledShape { staged: false, unroll: k_tile, ..shape }
    };
    let mut taller =
        [8, 4, 2].into_iter().filter(|&height| height <= rows && height * vec4s <= 16).map(shape);
    taller.find(|shape| shape.fold_bytes(size, bytes) <= limits.shared_bytes).unwrap_or(shape(1))
}

/// The shape in which slices share the step of so many `rows`, if the device has room for two or more.
pub fn sliced([rows, size]: [usize; 2], bytes: usize, limits: &Limits) -> Option<TiledShape> {
    let (width, deepest) = (size.div_ceil(4), LINE_BYTES / bytes);
    let wanted = (width * size.div_ceil(deepest)).next_multiple_of(PLANE);
    let most = (wanted.min(SLICED_UNITS).min(limits.units) / width).max(1);
    let k_tile = size.div_ceil(most).min(deepest);
    let slices = most.min(size.div_ceil(k_tile));
    let units = (slices * width).next_multiple_of(PLANE);
    let tiles = TiledShape::new([rows, 1], [1, width], k_tile).for_bytes(bytes);
    let shape = TiledShape { staged: false, slices, units, ..tiles };
    (slices > 1 && shape.fold_bytes(size, bytes) <= limits.shared_bytes).then_some(shape)
}

/// The shape that takes the place of another where the factors' entries lie down their columns. A unit of each slice
/// then reads side by side, so where slices are too few to read whole sectors, it has more of them, if they fit.
pub fn down_columns(shape: TiledShape, size: usize, bytes: usize, limits: &Limits) -> TiledShape {
    let may_gain = shape.slices > 1 && shape.slices * shape.k_tile < size;
    let gains = |more: &TiledShape| {
        (may_gain && 2 * more.slices >= 3 * shape.slices)
            && more.fold_bytes(size, bytes) <= limits.shared_bytes
    };
    [16, 8].map(|slices| TiledShape { slices, ..shape }).into_iter().find(gains).unwrap_or(shape)
}
