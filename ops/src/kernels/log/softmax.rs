//! The gradients of one step in log space, which are sums of softmax weights.
//!
//! An entry's ratio is its gradient over the sum of `exp(term − pivot)` for its terms. The gradient
//! by the term `y[r][i] + M[i][j]` is then the ratio of entry `[r][j]` times `exp(term − pivot)`.
//! After a safe real product, one pivot serves all the entries, and the sums here are real products
//! too. After an exact one, each entry has its own, which is stored over the panel's `exps`.

use super::numbers::{exp_weight, lane_of, trimmed};
use super::{LogMap, Panel, factor_vec4, slices};
use crate::kernels::common::prelude::*;

/// Sums over `j`, which gives the gradient by the tile before the step.
#[cube]
pub fn state_gradient<F: Float, S: Float, N: Size>(
    panel: &Panel<F>,
    map: &LogMap,
    ratios: &SharedMemory<Vec4<F>>,
    source: &Source<S, N>,
    factor: &Factor,
    exact: bool,
    grad: &mut Vec4s<F>,
) {
    let (tile, size) = (comptime!(map.shape.tile), comptime!(map.shape.size));
    let lanes = comptime!(size.min(4));
    let mut sums = zeros::<F>(tile);
    if exact {
        for j in 0..size {
            let mut entries = Vec4::<F>::new(F::new(0.0));
            #[unroll]
            for k in 0..lanes {
                entries[k] = source.entry::<F>(factor, min(map.vec4 * 4 + k, size - 1), j);
            }
            let column = trimmed::<F>(entries, map.vec4, true, size);
            #[unroll]
            for i in 0..tile {
                let ratio = Vec4::<F>::new(lane_of::<F>(ratios[map.at(i, j / 4)], j));
                let pivot = Vec4::<F>::new(lane_of::<F>(panel.exps[map.at(i, j / 4)], j));
                sums[i] = fma(ratio, exp_weight::<F>(panel.values[i] + column - pivot), sums[i]);
            }
        }
    } else if comptime!(map.shape.slices > 1) {
        sums[0] = slices::sum::<F>(&panel.parts, map) * panel.exps[map.vec4];
    } else {
        let mut lines = Vec4s::<F>::new(lanes);
        for band in 0..comptime!(map.shape.vec4s()) {
            #[unroll]
            for k in 0..lanes {
                lines[k] = panel.operand::<S, N>(map, source, factor, map.vec4, k, band);
            }
            #[unroll]
            for i in 0..tile {
                let ratio = ratios[map.at(i, band)];
                #[unroll]
                for j in 0..lanes {
                    let mut column = Vec4::<F>::new(F::new(0.0));
                    #[unroll]
                    for k in 0..lanes {
                        column[k] = lines[k][j];
                    }
                    sums[i] = fma(Vec4::<F>::new(ratio[j]), column, sums[i]);
                }
            }
        }
        #[unroll]
        for i in 0..tile {
            sums[i] *= panel.exps[map.at(i, map.vec4)];
        }
    }
    #[unroll]
    for i in 0..tile {
        grad[i] = sums[i];
    }
}

/// Sums over `r`, which gives a tile of the factor's gradient. The panel is a whole matrix.
#[cube]
pub fn factor_gradient<F: Float, S: Float, N: Size>(
    panel: &Panel<F>,
    map: &LogMap,
    ratios: &SharedMemory<Vec4<F>>,
    source: &Source<S, N>,
    factor: &Factor,
    exact: bool,
    out: &mut Vec4s<F>,
) {
    let (tile, size) = (comptime!(map.shape.tile), comptime!(map.shape.size));
    let pitch = comptime!(map.shape.state_pitch());
    if exact {
        let mut lines = Vec4s::<F>::new(tile);
        #[unroll]
        for i in 0..tile {
            lines[i] = factor_vec4::<F, S, N>(source, factor, map.first_row + i, map.vec4);
        }
        for row in 0..size {
            let left = map.offset(row, map.group, pitch);
            let right = map.offset(row, map.vec4, pitch);
            let (before, ratio, pivot) = (panel.logs[left], ratios[right], panel.exps[right]);
            #[unroll]
            for i in 0..tile {
                let term = Vec4::<F>::new(before[i]) + lines[i];
                out[i] = fma(ratio, exp_weight::<F>(term - pivot), out[i]);
            }
        }
    } else {
        for row in 0..size {
            let before = panel.exps[map.offset(row, map.group, pitch)];
            let ratio = ratios[map.offset(row, map.vec4, pitch)];
            #[unroll]
            for i in 0..tile {
                out[i] = fma(Vec4::<F>::new(before[i]), ratio, out[i]);
            }
        }
        #[unroll]
        for i in 0..tile {
            out[i] *= panel.operand::<S, N>(map, source, factor, map.group, i, map.vec4);
        }
    }
}

/// Writes a tile of a factor's gradient, or of its transpose.
#[cube]
pub fn put<F: Float, M: Size>(
    map: &LogMap,
    slots: &mut StateArray<F, M>,
    slot: usize,
    out: &Vec4s<F>,
    #[comptime] transposed: bool,
) {
    let (tile, size) = (comptime!(map.shape.tile), comptime!(map.shape.size));
    if transposed {
        #[unroll]
        for lane in 0..tile {
            let mut column = Vec4::<F>::new(F::new(0.0));
            #[unroll]
            for i in 0..tile {
                column[i] = out[i][lane];
            }
            if map.vec4 * 4 + lane < size {
                let row = slots.first_row(map.chain, slot) + map.vec4 * 4 + lane;
                slots.write::<F>(row, map.group, column);
            }
        }
    } else {
        map.put::<F, M>(slots, slot, out);
    }
}

/// What [`reduce`](crate::kernels::reduce) needs of logarithms, besides the states and the ratios.
#[derive(CubeLaunch, CubeType)]
pub struct SoftmaxTerms<F: Float, S: Float, N: Size, M: Size> {
    /// The factors as they are stored.
    pub source: Source<S, N>,
    pub runs: RunLayout,
    /// For each entry after each step: its normaliser, or in max-plus its back-pointer.
    pub normalisers: StateArray<F, M>,
    #[cube(comptime)]
    pub pointers: bool,
    /// Whether the scan took the factors' transposes.
    #[cube(comptime)]
    pub transposed: bool,
}

#[cube]
impl<F: Float, S: Float, N: Size, M: Size> SoftmaxTerms<F, S, N, M> {
    /// Adds a step's weights to `height` rows of a vec4 of its factor's gradient. The rows of the
    /// gradient go with the entries of `left`, and its columns with those of `right`.
    pub fn add(
        &self,
        left: &StateArray<F, M>,
        right: &StateArray<F, M>,
        at: (usize, usize),
        corner: (usize, usize),
        sums: &mut Vec4s<F>,
        #[comptime] height: usize,
    ) {
        let (chain, step) = at;
        let (first_row, vec4) = corner;
        let (size, transposed) = (comptime!(left.size), comptime!(self.transposed));
        let mut lines = Vec4s::<F>::new(height);
        if comptime!(!self.pointers) {
            let factor = self.source.locate(&self.runs, chain, self.source.origin(chain), step);
            #[unroll]
            for i in 0..height {
                lines[i] = factor_vec4::<F, S, N>(&self.source, &factor, first_row + i, vec4);
            }
        }
        for row in 0..comptime!(left.rows) {
            let column = left.get::<F>(left.first_row(chain, step) + row, first_row / 4);
            let line = right.get::<F>(right.first_row(chain, step) + row, vec4);
            let after = select(transposed, first_row / 4, vec4);
            let stored = self.normalisers.first_row(chain, step) + row;
            let normalisers = self.normalisers.get::<F>(stored, after);
            #[unroll]
            for i in 0..height {
                let entry = Vec4::<F>::new(lane_of::<F>(column, first_row + i));
                let own = Vec4::<F>::new(lane_of::<F>(normalisers, first_row + i));
                let (before, ratio, normaliser) =
                    if transposed { (line, entry, own) } else { (entry, line, normalisers) };
                let mut weight = Vec4::<F>::new(F::new(0.0));
                if comptime!(self.pointers) {
                    #[unroll]
                    for lane in 0..comptime!(size.min(4)) {
                        let from = select(transposed, vec4 * 4 + lane, first_row + i);
                        weight[lane] = F::cast_from(normaliser[lane] == F::cast_from(from));
                    }
                } else {
                    // Rounding may leave a term above its normaliser.
                    weight = exp_weight::<F>(min(before + lines[i] - normaliser, weight));
                }
                sums[i] = fma(ratio, weight, sums[i]);
            }
        }
    }
}
