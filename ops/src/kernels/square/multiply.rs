//! One product of each matrix's power so far, by itself or by the matrix.

use crate::kernels::common::prelude::*;

/// A power and its twin.
pub const COPIES: usize = 2;
/// A cube sums a tile of this side, from as many terms at a time, and each unit sums 2×2 of it.
pub const TILE: usize = 32;
pub const UNITS: usize = TILE * TILE / 4;
pub const SHARED_BYTES: usize = 2 * TILE * TILE * 8 + 64;
/// A product's two *extremes* are this plus the greatest exponent of its entries, and this less the least but zero's. So
/// both start as zero and only rise.
pub const BASE: i32 = 2048;

/// A draw of 32 bits times this power of two is within two units of an f64's last place.
const SHAKE: i32 = -82;

/// Which product this is, and of what.
#[derive(CubeLaunch, CubeType)]
pub struct Turn {
    pub matrices: usize,
    pub size: usize,
    /// The products before this one, and all of them.
    pub done: usize,
    pub count: usize,
    /// Nonzero if the right-hand operand is the power so far, and not the matrix.
    pub squares: u32,
}

/// `x`, moved by about a unit in its last place, in a way that follows from `seed`.
#[cube]
fn shaken(x: f64, seed: u32) -> f64 {
    let mixed = (seed ^ (seed >> 15)) * GOLDEN;
    let draw = i32::reinterpret((mixed ^ (mixed >> 13)) * GOLDEN);
    fma(x * f64::cast_from(draw), power::<f64>(SHAKE), x)
}

/// Writes both copies of each of the `products`, and its `extremes`. The entries of the `bases` are under 1. The `powers` so
/// far are brought near 1 on the way in, by the extremes of the last product. The first has only the bases to go by.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn multiply_powers(
    bases: &Array<f64>,
    powers: &Array<f64>,
    products: &mut Array<f64>,
    extremes: &mut Array<Atomic<u32>>,
    turn: &Turn,
    first_cube: usize,
) {
    let (size, cube, unit) = (turn.size, first_cube + CUBE_POS, near(UNIT_POS as usize));
    let across = (size - 1) / TILE + 1;
    let copy = cube / (across * across);
    if copy >= turn.matrices * COPIES {
        terminate!();
    }
    let (top, side) = (cube / across % across * TILE, cube % across * TILE);
    let (own, base) = (copy * size * size, copy / COPIES * size * size);
    let cell = 2 * (copy / COPIES * turn.count + turn.done);
    // The two extremes of this cube's entries, and the greatest of the last product.
    let found = SharedMemory::<Atomic<u32>>::new(3usize);
    if unit < 3 {
        let mut start = 0u32;
        if unit == 2 && turn.done > 0 {
            start = extremes[cell - 2].load();
        }
        found[unit].store(start);
    }
    // Publishes those.
    sync_cube();
    let scale = power::<f64>(representable::<f64>(BASE - i32::cast_from(found[2].load())));

    let mut tiles = SharedMemory::<f64>::new(comptime!(2 * TILE * TILE));
    let (row, column) = (unit / comptime!(TILE / 2), unit % comptime!(TILE / 2));
    let mut sums = Array::<f64>::new(4usize);
    #[unroll]
    for at in 0..4usize {
        sums[at] = f64::new(0.0);
    }
    for depth in range_stepped(0usize, size, TILE) {
        let mut staged = Array::<f64>::new(8usize);
        #[unroll]
        for n in 0..8usize {
            let (operand, at) = (comptime!(n / 4), comptime!(n % 4 * UNITS) + unit);
            let i = select(operand == 0, top, depth) + at / TILE;
            let j = select(operand == 0, depth, side) + at % TILE;
            let entry = min(i, size - 1) * size + min(j, size - 1);
            let is_power = turn.done > 0 && (operand == 0 || turn.squares != 0);
            let mut value = bases[base + entry];
            if is_power {
                value = powers[own + entry] * scale;
            }
            let seed = (entry * 2 + operand) as u32 * GOLDEN + turn.done as u32;
            value = select(copy.is_multiple_of(COPIES), value, shaken(value, seed));
            staged[n] = select(i < size && j < size, value, f64::new(0.0));
        }
        // Ends every read of the last tiles.
        sync_cube();
        #[unroll]
        for n in 0..8usize {
            tiles[n * UNITS + unit] = staged[n];
        }
        // Publishes the tiles.
        sync_cube();
        #[unroll]
        for k in 0..TILE {
            #[unroll]
            for at in 0..4usize {
                let left = tiles[(row + comptime!(at / 2 * TILE / 2)) * TILE + k];
                let right = tiles[comptime!((TILE + k) * TILE + at % 2 * TILE / 2) + column];
                sums[at] = fma(left, right, sums[at]);
            }
        }
    }

    let mut greatest = 0u32;
    let mut least = 0u32;
    #[unroll]
    for at in 0..4usize {
        let i = top + row + comptime!(at / 2 * TILE / 2);
        let j = side + column + comptime!(at % 2 * TILE / 2);
        if i < size && j < size {
            products[own + i * size + j] = sums[at];
        }
        if sums[at] != f64::new(0.0) {
            greatest = max(greatest, u32::cast_from(BASE + magnitude::<f64>(sums[at])));
            least = max(least, u32::cast_from(BASE - magnitude::<f64>(sums[at])));
        }
    }
    found[0].fetch_max(greatest);
    found[1].fetch_max(least);
    // Publishes the cube's extremes.
    sync_cube();
    if unit < 2 {
        extremes[cell + unit].fetch_max(found[unit].load());
    }
}
