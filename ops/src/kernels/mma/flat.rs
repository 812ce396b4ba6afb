//! Tests whether a table is *flat*: dense, signed, and of one scale within each matrix.
//!
//! A split's error goes by the norms of a row and of a column, where a plain sum's goes by its own terms. If every row and
//! every column of each matrix has terms of both signs nearly throughout, the two are alike. Such a table has no blocks, no
//! grading and no positive part, whose small entries the plain loop would keep and the split would not.

use crate::kernels::common::prelude::*;

/// An entry is slight if it is under this share of its line's mean magnitude, and one in so many of a line's may be.
const SLIGHT: f32 = 1.0 / 64.0;
const SPARSENESS: usize = 8;
/// The most that a line's sum may be, as a share of the sum of its magnitudes.
const ONE_SIDED: f32 = 7.0 / 8.0;
/// The most by which the means of a matrix's lines may differ.
const UNEVENNESS: f32 = 4.0;

/// Writes the mean magnitude of each row and then each column of so many `matrices`, a line to a unit. It writes zero for a
/// line that is not dense and signed.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn measure_lines<S: Float>(
    table: &Strided<S>,
    means: &mut Array<f32>,
    matrices: usize,
    size: usize,
    #[define(S)] _type: StorageType,
) {
    let (matrix, line) = (ABSOLUTE_POS / (2 * size), ABSOLUTE_POS % (2 * size));
    if matrix >= matrices {
        terminate!();
    }
    let across = select(line < size, table.row, table.column);
    let stride = select(line < size, table.column, table.row);
    let first = table.start(0usize, matrix) + line % size * across;
    let mut sum = 0.0f32;
    let mut magnitudes = 0.0f32;
    for at in 0..size {
        let entry = f32::cast_from(table.values[first + at * stride]);
        sum += entry;
        magnitudes += f32::abs(entry);
    }
    let mean = magnitudes / f32::cast_from(size);
    let mut slight = 0usize;
    for at in 0..size {
        let entry = f32::cast_from(table.values[first + at * stride]);
        slight += usize::cast_from(f32::abs(entry) < SLIGHT * mean);
    }
    let suits = SPARSENESS * slight <= size && f32::abs(sum) <= ONE_SIDED * magnitudes;
    means[ABSOLUTE_POS] = select(suits, mean, 0.0f32);
}

/// Whether the `means` of one matrix's lines show it to be flat, and at a scale that tensor cores take.
pub fn is_even(means: &[f32]) -> bool {
    let most = means.iter().copied().fold(0.0, f32::max);
    most.log2().abs() < (super::measure::REACH / 2 - 8) as f32
        && means.iter().all(|&mean| UNEVENNESS * mean >= most)
}
