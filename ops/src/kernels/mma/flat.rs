//! Tests whether matrices are *flat*: dense, signed, and each of one scale.
//!
//! A split's error goes by the norms of a row and of a column, where a plain sum's goes by its own terms. If every row and
//! every column of each matrix has terms of both signs nearly throughout, the two are alike. Such a matrix has no blocks, no
//! grading and no positive part, whose small entries the plain loop would keep and the split would not. Nor has it only a
//! few magnitudes, which a split would round alike, so that their errors added up.

use super::measure::REACH;
use super::split::{GRID, NORM_EXP};
use crate::kernels::common::prelude::*;

/// The planes in a cube.
pub const PLANES: usize = 8;
/// The largest size whose columns' sums fit a unit's registers.
pub const LARGEST_FLAT: usize = 1024;
/// An entry is slight if it is under this share of its row's mean magnitude, and one in so many of a line's may be.
const SLIGHT: f32 = 1.0 / 64.0;
const SPARSENESS: f32 = 8.0;
/// The most that a line's sum may be, as a share of the sum of its magnitudes.
const ONE_SIDED: f32 = 7.0 / 8.0;
/// The most by which the magnitudes of a matrix's lines may differ.
const UNEVENNESS: f32 = 4.0;
/// Entries are put in so many classes by the bits that a split's first part drops, and one in so many may share its class with
/// a neighbour.
const CLASSES: f32 = 512.0;
const VARIETY: f32 = 256.0;
/// A class goes by the bits that lie so far under a row's norm. That leaves room for the norm to be only an estimate.
const KEPT_BITS: i32 = NORM_EXP - GRID + 2;

/// Of a line: the sum of its entries, that of their magnitudes, and the count of the slight ones.
type Sums = Vec4<f32>;

/// What a unit has seen of some lines.
#[derive(CubeType)]
struct Lines {
    suit: bool,
    /// The least and the greatest sum of magnitudes.
    least: f32,
    most: f32,
}

#[cube]
impl Lines {
    fn add(&mut self, sums: Sums, #[comptime] size: usize) {
        let is_dense = SPARSENESS * sums[2] <= comptime!(size as f32);
        self.suit = self.suit && is_dense && f32::abs(sums[0]) <= ONE_SIDED * sums[1];
        self.least = min(self.least, sums[1]);
        self.most = max(self.most, sums[1]);
    }
}

/// The class of an entry's `magnitude`, which is given in units of the first part's last bit. It is negative if a split drops
/// nothing.
#[cube]
fn class(magnitude: f32) -> i32 {
    let dropped = magnitude - f32::floor(magnitude);
    select(dropped > 0.0f32, i32::cast_from(dropped * CLASSES), -1i32)
}

/// What a unit has seen of the classes of its entries.
#[derive(CubeType)]
struct Classes {
    /// How many entries are of the class of another in their row, or of the plane's one before in their column.
    alike: f32,
    /// The classes of the plane's last row.
    above: Array<i32>,
    #[cube(comptime)]
    size: usize,
}

#[cube]
impl Classes {
    fn new(#[comptime] size: usize) -> Classes {
        let across = comptime!(size.div_ceil(PLANE));
        let mut above = Array::<i32>::new(across);
        #[unroll]
        for n in 0..across {
            above[n] = -1i32;
        }
        Classes { alike: 0.0f32, above, size }
    }

    /// Takes in the unit's `entries` of a `row`, whose magnitudes add up to `total`. The whole plane must call it.
    fn add(&mut self, entries: &Array<f32>, row: usize, total: f32) {
        let norm = magnitude::<f32>(total * comptime!((self.size as f32).sqrt().recip()));
        let bits = power::<f32>(clamp(KEPT_BITS - norm, -100, 100));
        #[unroll]
        for n in 0..comptime!(self.size.div_ceil(PLANE)) {
            let own = class(f32::abs(entries[n]) * bits);
            let beside = plane_shuffle_xor(own, ((row + n) % (PLANE - 1) + 1) as u32);
            self.alike += f32::cast_from(own >= 0 && own == beside);
            self.alike += f32::cast_from(own >= 0 && own == self.above[n]);
            self.above[n] = own;
        }
    }

    /// Whether few enough of the plane's entries are alike. Each was compared twice, and a line may be alike throughout.
    fn are_varied(&self) -> bool {
        let size = comptime!(self.size);
        plane_sum(self.alike)
            <= comptime!((2 * size * size / PLANES) as f32 * (1.0 / VARIETY + 4.0 / size as f32))
    }
}

/// Sets `spoilt` unless each of so many `chains` has so many flat `matrices`, at a scale that tensor cores take. A cube takes
/// a matrix, and its planes the rows in turn. No order of the cubes changes the outcome. A split rounds the entries if
/// `is_rounded`, as it does not those of 16 bits.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn test_flatness<S: Float>(
    stored: &Strided<S>,
    spoilt: &mut Array<Atomic<u32>>,
    chains: usize,
    matrices: usize,
    #[comptime] size: usize,
    #[comptime] is_rounded: bool,
    #[define(S)] _type: StorageType,
) {
    if CUBE_POS >= chains * matrices {
        terminate!();
    }
    let (plane, lane) = (UNIT_POS as usize / PLANE, UNIT_POS as usize % PLANE);
    let across = comptime!(size.div_ceil(PLANE));
    let origin = stored.start(CUBE_POS / matrices, CUBE_POS % matrices);
    let mut lines = Lines { suit: true, least: 1e38f32, most: 0.0f32 };
    if lane == 0 {
        lines.suit = spoilt[0].load() == 0;
    }
    let mut columns = zeros::<f32>(across);
    let mut classes = Classes::new(size);
    for row in range_stepped(plane, size.runtime(), PLANES) {
        if !plane_all(lines.suit) {
            break;
        }
        let mut entries = Array::<f32>::new(across);
        let mut sums = Sums::new(0.0f32);
        #[unroll]
        for n in 0..across {
            let column = n * PLANE + lane;
            let at = origin + row * stored.row + min(column, size - 1) * stored.column;
            entries[n] = select(column < size, f32::cast_from(stored.values[at]), 0.0f32);
            sums[0] += entries[n];
            sums[1] += f32::abs(entries[n]);
        }
        sums[1] = plane_sum(sums[1]);
        let slight = sums[1] * comptime!(SLIGHT / size as f32);
        #[unroll]
        for n in 0..across {
            let mut own = Sums::new(0.0f32);
            own[0] = entries[n];
            own[1] = f32::abs(entries[n]);
            own[2] = f32::cast_from(own[1] < slight && n * PLANE + lane < size);
            sums[2] += own[2];
            columns[n] += own;
        }
        if is_rounded {
            classes.add(&entries, row, sums[1]);
        }
        sums[0] = plane_sum(sums[0]);
        sums[2] = plane_sum(sums[2]);
        lines.add(sums, size);
    }

    let mut totals = SharedMemory::<Sums>::new(comptime!(across * PLANE));
    for turn in 0..PLANES {
        if plane == turn {
            #[unroll]
            for n in 0..across {
                if turn > 0 {
                    columns[n] += totals[n * PLANE + lane];
                }
                totals[n * PLANE + lane] = columns[n];
            }
        }
        // Publishes this plane's sums.
        sync_cube();
    }
    for column in range_stepped(UNIT_POS as usize, size.runtime(), CUBE_DIM as usize) {
        lines.add(totals[column], size);
    }
    let mut extremes = SharedMemory::<f32>::new(comptime!(2 * PLANES));
    let (least, most) = (plane_min(lines.least), plane_max(lines.most));
    if lane == 0 {
        extremes[2 * plane] = least;
        extremes[2 * plane + 1] = most;
    }
    // Publishes the extremes.
    sync_cube();
    #[unroll]
    for other in 0..PLANES {
        lines.least = min(lines.least, extremes[2 * other]);
        lines.most = max(lines.most, extremes[2 * other + 1]);
    }
    let scale = i32::abs(magnitude::<f32>(lines.most / comptime!(size as f32)));
    let is_even = UNEVENNESS * lines.least >= lines.most && scale < comptime!(REACH / 2 - 8);
    let is_varied = classes.are_varied();
    if !plane_all(lines.suit && is_even && is_varied) && lane == 0 {
        spoilt[0].store(1u32);
    }
}
