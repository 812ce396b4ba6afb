//! Reads the entries of a stored matrix from a buffer of vectors.

use super::prelude::*;

/// The offset of an entry, given its row-major number and the matrix's size and strides.
pub fn entry_offset(size: usize, strides: Option<(usize, usize)>, entry: usize) -> usize {
    let (down, across) = strides.expect("vectors come with strides");
    entry / size * down + entry % size * across
}

/// Lane `at`, modulo the width. Indexing a vector at run time would move it out of the registers.
#[cube]
pub fn lane_at<S: Float, N: Size>(vector: Vector<S, N>, at: usize) -> S {
    let width = N::value();
    let mut value = vector[0];
    #[unroll]
    for lane in 1..width {
        value = select(at % width == lane, vector[lane], value);
    }
    value
}

/// The scalar at any offset.
#[cube]
pub fn scalar<F: Float, S: Float, N: Size>(values: &Array<Vector<S, N>>, at: usize) -> F {
    let width = N::value();
    if comptime!(width == 1) {
        F::cast_from(values[at])
    } else {
        F::cast_from(lane_at::<S, N>(values[at / width], at))
    }
}

/// Reads a whole matrix into `out`, row-major from `at`. `layout` is where it starts, and its row
/// and column strides. With vectors, those must also be known as `strides`.
#[cube]
pub fn square<F: Float, S: Float, N: Size>(
    values: &Array<Vector<S, N>>,
    layout: (usize, usize, usize),
    out: &mut Array<F>,
    #[comptime] at: usize,
    #[comptime] size: usize,
    #[comptime] strides: Option<(usize, usize)>,
) {
    let (base, row, column) = layout;
    let width = N::value();
    if comptime!(width == 1) {
        #[unroll]
        for entry in 0..size * size {
            let offset = entry / size * row + entry % size * column;
            out[at + entry] = scalar::<F, S, N>(values, base + offset);
        }
    } else {
        // Each vector is named once; read lane by lane, it would compile to scalar loads.
        let vectors = comptime!(entry_offset(size, strides, size * size - 1) / width + 1);
        #[unroll]
        for index in 0..vectors {
            if comptime!(
                (0..size * size).any(|entry| entry_offset(size, strides, entry) / width == index)
            ) {
                let vector = values[base / width + index];
                #[unroll]
                for entry in 0..size * size {
                    let offset = comptime!(entry_offset(size, strides, entry));
                    if comptime!(offset / width == index) {
                        out[at + entry] = F::cast_from(vector[comptime!(offset % width)]);
                    }
                }
            }
        }
    }
}
