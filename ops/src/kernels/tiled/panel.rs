//! What all the units of the tiled fold do with their tiles between two steps.

use super::checks::note_faint;
use super::{Columns, Tile};
use crate::kernels::common::prelude::*;

/// The row owners pass on four arrays of `height` integers: the shift of each row, the shift of its
/// bias, the shift that it is written out with, and the one that it retries a step with.
pub const OWN: usize = 0;
pub const BIAS: usize = 1;
pub const OUT: usize = 2;
pub const AGAIN: usize = 3;

/// Tells the row owners the 1-norm, or the largest magnitude, of this unit's part of each of its rows.
#[cube]
pub fn report<F: Float>(tile: &Tile<F>, reports: &mut SharedMemory<F>, #[comptime] sum: bool) {
    let shape = comptime!(tile.shape);
    if tile.active {
        let corner = near(tile.column_group * comptime!(shape.height()) + tile.row(0usize));
        #[unroll]
        for i in 0..shape.rows {
            let at = corner + comptime!(shape.row_offset(i));
            reports[at] = if comptime!(sum) { tile.norm(i) } else { tile.peak(i) };
        }
    }
}

/// Puts the tile's rows on target.
#[cube]
pub fn rescale<F: Float>(tile: &mut Tile<F>, shifts: &SharedMemory<i32>) {
    let shape = comptime!(tile.shape);
    if tile.active {
        #[unroll]
        for i in 0..shape.rows {
            let scale = power::<F>(shifts[comptime!(OWN * shape.height()) + tile.row(i)]);
            tile.scale(i, scale);
        }
    }
}

/// Adds rows `first ..` of the bias at `base_row` to the tile's, leaving the sums on target.
/// Returns whether a row is lost. A sum of 1 or more makes up for whatever the step lost in its place.
#[cube]
pub fn add_bias<F: Float, M: Size>(
    tile: &mut Tile<F>,
    gauges: &SharedMemory<F>,
    shifts: &mut SharedMemory<i32>,
    biases: &StateArray<F, M>,
    base_row: usize,
    first: usize,
) -> bool {
    let shape = comptime!(tile.shape);
    let mut lost = false;
    #[unroll]
    for i in 0..shape.rows {
        let row = tile.row(i);
        if tile.active && first + row < comptime!(biases.rows) {
            let own = shifts[comptime!(OWN * shape.height()) + row];
            let theirs = shifts[comptime!(BIAS * shape.height()) + row];
            let gauge = gauges[row];
            let mut key = u32::MAX.runtime();
            #[unroll]
            for j in 0..shape.vec4s {
                let (old, bias) =
                    (tile.get(i, j), biases.get::<F>(base_row + first + row, tile.vec4(j)));
                let moved = shifted_vec4::<F>(old, own, 2usize);
                let sum = moved + shifted_vec4::<F>(bias, theirs, 2usize);
                tile.set(i, j, sum);
                #[unroll]
                for lane in 0..4usize {
                    let inside = tile.has_column(comptime!(4 * j + lane), comptime!(biases.size));
                    if inside && F::abs(sum[lane]) < F::new(1.0) {
                        let underflowed = gauge < F::new(0.0) && underflow::is_tiny::<F>(old[lane]);
                        let own =
                            underflow::sum_key::<F>(old[lane], bias[lane], moved[lane], sum[lane]);
                        key = min(key, select(underflowed, 0u32, own));
                    }
                }
            }
            if gauge != F::new(0.0) && underflow::is_faint::<F>(key, 0i32) {
                lost = lost || underflow::is_lost::<F>(key, 0i32);
                note_faint(shifts, row, comptime!(shape.height()));
            }
        }
    }
    lost
}

/// Multiplies each column by two to the power of how far the next factor's row exponent is from its
/// `first`. They are all near it.
#[cube]
pub fn apply_ratios<F: Float>(
    tile: &mut Tile<F>,
    scales: &SharedMemory<Exponent>,
    shifts: &mut SharedMemory<i32>,
    first: Exponent,
    #[comptime] size: usize,
) {
    let shape = comptime!(tile.shape);
    #[unroll]
    for j in 0..shape.vec4s {
        let mut ratios = Vec4::<F>::empty();
        #[unroll]
        for lane in 0..4usize {
            ratios[lane] =
                exponent_ratio::<F>(scales[min(tile.vec4(j) * 4 + lane, size - 1)], first);
        }
        #[unroll]
        for i in 0..shape.rows {
            let value = tile.get(i, j) * ratios;
            tile.set(i, j, value);
        }
    }
    #[unroll]
    for i in 0..shape.rows {
        if tile.active && underflow::is_faint::<F>(tile.key(i), 0i32) {
            note_faint(shifts, tile.row(i), comptime!(shape.height()));
        }
    }
}

/// Stores the tile's rows in the panel.
#[cube]
pub fn store_panel<F: Float, K: Size>(tile: &Tile<F>, panel: &mut Columns<F, K>) {
    let (shape, pitch) = (comptime!(tile.shape), comptime!(panel.pitch));
    if tile.active {
        let corner = near(tile.vec4(0usize) * 4 * pitch + tile.row_group);
        #[unroll]
        for own in 0..4 * shape.vec4s {
            #[unroll]
            for n in 0..shape.rows / shape.vector_width {
                let mut vector = Vector::<F, K>::empty();
                #[unroll]
                for lane in 0..shape.vector_width {
                    vector[lane] = tile.entry(comptime!(n * shape.vector_width + lane), own);
                }
                let column = comptime!(shape.vec4_offset(own / 4) * 4 + own % 4);
                panel.vectors[corner + comptime!(column * pitch + n * shape.row_groups)] = vector;
            }
        }
    }
}

/// Writes the tile's rows, times `nan_mask` and their `OUT` shifts, from `base_row + first` on.
#[cube]
pub fn store<F: Float, O: Float, M: Size>(
    tile: &Tile<F>,
    shifts: &SharedMemory<i32>,
    slots: &mut StateArray<O, M>,
    base_row: usize,
    first: usize,
    nan_mask: F,
) {
    let shape = comptime!(tile.shape);
    #[unroll]
    for i in 0..shape.rows {
        let row = tile.row(i);
        if tile.active && first + row < comptime!(slots.rows) {
            let shift = shifts[comptime!(OUT * shape.height()) + row];
            #[unroll]
            for j in 0..shape.vec4s {
                let value = tile.get(i, j) * Vec4::<F>::new(nan_mask);
                slots.put::<F>(base_row + first + row, tile.vec4(j), value, shift);
            }
        }
    }
}

/// Whether a row would be lost as `O`s, with the `OUT` shift that normalises it.
#[cube]
pub fn is_lost_in<F: Float, O: Float>(
    tile: &Tile<F>,
    shifts: &SharedMemory<i32>,
    rows: usize,
) -> bool {
    let (shape, wide, narrow) = (comptime!(tile.shape), bias::<F>(), bias::<O>());
    let mut lost = false;
    if comptime!(narrow < wide) {
        #[unroll]
        for i in 0..shape.rows {
            if tile.active && tile.row(i) < rows {
                let shift = shifts[comptime!(OUT * shape.height()) + tile.row(i)];
                lost = lost || underflow::is_lost_in::<F, O>(tile.key(i), shift);
            }
        }
    }
    lost
}

/// Reads the tile's part of the state at `at`, which is one panel.
#[cube]
pub fn reload<F: Float, P: Float, M: Size>(tile: &mut Tile<F>, from: &StateArray<P, M>, at: usize) {
    let shape = comptime!(tile.shape);
    #[unroll]
    for i in 0..shape.rows {
        let row = at + min(tile.row(i), comptime!(from.rows - 1));
        #[unroll]
        for j in 0..shape.vec4s {
            let value = from.get::<F>(row, tile.vec4(j));
            tile.set(i, j, value);
        }
    }
}

/// Replaces the `forward` state `Y`, at `base_row`, with a factor's gradient, `Yᵀ·A` or its
/// transpose, where the tiles hold all of the `adjoint` `A`. The `OUT` shifts are the sums of the
/// two's exponents. A factor that is not `used` gets zero. Every unit of the cube must call it.
/// Returns whether an entry was lost.
#[cube]
pub fn contract<F: Float, K: Size, P: Float, M: Size>(
    forward: &Tile<F>,
    adjoint: &Tile<F>,
    shifts: &SharedMemory<i32>,
    slots: &mut StateArray<P, M>,
    base_row: usize,
    used: bool,
    #[comptime] transposed: bool,
) -> bool {
    let shape = comptime!(adjoint.shape);
    let size = comptime!(slots.size);
    let (width, edge) = (comptime!(shape.width()), comptime!(shape.longer_edge()));
    // `TiledShape::contraction_bytes` adds these up.
    let mut left = Columns::<F, K>::new(comptime!(shape.height()), edge);
    let mut right = SharedMemory::<Vec4<F>>::new(comptime!(shape.height() * width));
    let mut lost = false;
    if adjoint.active {
        #[unroll]
        for i in 0..shape.rows {
            let row = adjoint.row(i);
            let exponent = shifts[comptime!(OUT * shape.height()) + row];
            let (scale, other) = product_scales::<F>(exponent);
            if used && row < size && underflow::exceeds_scales::<F>(exponent) {
                lost = lost || underflow::stays_finite::<F>(min(forward.key(i), adjoint.key(i)));
            }
            #[unroll]
            for j in 0..shape.vec4s {
                let vec4 = adjoint.vec4(j);
                let mut state = Vec4::<F>::new(F::new(0.0));
                let mut back = Vec4::<F>::new(F::new(0.0));
                if row < size {
                    state = forward.get(i, j) * Vec4::<F>::new(scale);
                    back = adjoint.get(i, j) * Vec4::<F>::new(other);
                }
                let (rows, columns) =
                    if comptime!(transposed) { (back, state) } else { (state, back) };
                right[row * width + vec4] = columns;
                #[unroll]
                for n in 0..4 / shape.vector_width {
                    let mut vector = Vector::<F, K>::empty();
                    #[unroll]
                    for lane in 0..shape.vector_width {
                        vector[lane] = rows[n * shape.vector_width + lane];
                    }
                    left.vectors[near((row * edge + vec4 * 4) / shape.vector_width) + n] = vector;
                }
            }
        }
    }
    // Publishes both operands. The barriers of the next step end their reads.
    sync_cube();
    let mut gradient = Tile::<F>::new(shape);
    gradient.clear();
    if gradient.active {
        if used {
            for index in 0..comptime!(size.div_ceil(shape.k_tile)) {
                let depth = index * shape.k_tile;
                gradient.accumulate::<K>(&left, depth, &right, depth * width);
            }
        }
        // A unit overwrites only the entries that it read.
        #[unroll]
        for i in 0..shape.rows {
            if gradient.row(i) < size {
                #[unroll]
                for j in 0..shape.vec4s {
                    let row = base_row + gradient.row(i);
                    slots.write::<F>(row, gradient.vec4(j), gradient.get(i, j));
                }
            }
        }
    }
    lost
}
