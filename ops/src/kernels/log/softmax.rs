//! Sums of the shares that a step's terms have in the gradient by the state after it.
//!
//! The term `y[r][i] + M[i][j]` has the rate of entry `[r][j]`, times its exponential less that
//! entry's level. After a safe real product, one level serves all, and the sums are real products
//! too. After an exact one, each entry has its own, in the place of the panel's `weights`.

use cubecl::prelude::*;

use super::factors::factor_vec4;
use super::numbers::{exp_share, lane_of, trimmed};
use super::panel::Panel;
use super::unit_map::{Seat, zeros};
use crate::kernels::common::{Factor, Runs, Source, StateArray, Vec4};

/// Sums over `j`, which gives the gradient by the tile before the step.
#[cube]
pub fn retreat<F: Float, S: Float, N: Size>(
    panel: &Panel<F>,
    seat: &Seat,
    rates: &SharedMemory<Vec4<F>>,
    source: &Source<S, N>,
    factor: &Factor,
    exact: bool,
    flow: &mut Array<Vec4<F>>,
) {
    let (tile, size) = (comptime!(seat.shape.tile), comptime!(seat.shape.size));
    let lanes = comptime!(size.min(4));
    let mut sums = zeros::<F>(tile);
    if exact {
        for j in 0..size {
            let mut entries = Vec4::<F>::new(F::new(0.0));
            #[unroll]
            for k in 0..lanes {
                entries[k] = source.entry::<F>(factor, min(seat.vec4 * 4 + k, size - 1), j);
            }
            let column = trimmed::<F>(entries, seat.vec4, true, size);
            #[unroll]
            for i in 0..tile {
                let rate = Vec4::<F>::new(lane_of::<F>(rates[seat.at(i, j / 4)], j));
                let level = Vec4::<F>::new(lane_of::<F>(panel.weights[seat.at(i, j / 4)], j));
                sums[i] = fma(rate, exp_share::<F>(panel.values[i] + column - level), sums[i]);
            }
        }
    } else {
        let mut lines = Array::<Vec4<F>>::new(lanes);
        for band in 0..comptime!(seat.shape.vec4s()) {
            #[unroll]
            for k in 0..lanes {
                lines[k] = panel.operand::<S, N>(seat, source, factor, seat.vec4, k, band);
            }
            #[unroll]
            for i in 0..tile {
                let rate = rates[seat.at(i, band)];
                #[unroll]
                for j in 0..lanes {
                    let mut column = Vec4::<F>::new(F::new(0.0));
                    #[unroll]
                    for k in 0..lanes {
                        column[k] = lines[k][j];
                    }
                    sums[i] = fma(Vec4::<F>::new(rate[j]), column, sums[i]);
                }
            }
        }
        #[unroll]
        for i in 0..tile {
            sums[i] *= panel.weights[seat.at(i, seat.vec4)];
        }
    }
    #[unroll]
    for i in 0..tile {
        flow[i] = sums[i];
    }
}

/// Sums over `r`, which gives a tile of the factor's gradient. The panel is a whole matrix.
#[cube]
pub fn contract<F: Float, S: Float, N: Size>(
    panel: &Panel<F>,
    seat: &Seat,
    rates: &SharedMemory<Vec4<F>>,
    source: &Source<S, N>,
    factor: &Factor,
    exact: bool,
    cells: &mut Array<Vec4<F>>,
) {
    let (tile, size) = (comptime!(seat.shape.tile), comptime!(seat.shape.size));
    let pitch = comptime!(seat.shape.state_pitch());
    if exact {
        let mut lines = Array::<Vec4<F>>::new(tile);
        #[unroll]
        for i in 0..tile {
            lines[i] = factor_vec4::<F, S, N>(source, factor, seat.first_row + i, seat.vec4);
        }
        for row in 0..size {
            let (left, right) =
                (seat.place(row, seat.group, pitch), seat.place(row, seat.vec4, pitch));
            let (before, rate, level) = (panel.logs[left], rates[right], panel.weights[right]);
            #[unroll]
            for i in 0..tile {
                let term = Vec4::<F>::new(before[i]) + lines[i];
                cells[i] = fma(rate, exp_share::<F>(term - level), cells[i]);
            }
        }
    } else {
        for row in 0..size {
            let before = panel.weights[seat.place(row, seat.group, pitch)];
            let rate = rates[seat.place(row, seat.vec4, pitch)];
            #[unroll]
            for i in 0..tile {
                cells[i] = fma(Vec4::<F>::new(before[i]), rate, cells[i]);
            }
        }
        #[unroll]
        for i in 0..tile {
            cells[i] *= panel.operand::<S, N>(seat, source, factor, seat.group, i, seat.vec4);
        }
    }
}

/// Writes a tile of a factor's gradient, or of its transpose.
#[cube]
pub fn put<F: Float, M: Size>(
    seat: &Seat,
    slots: &mut StateArray<F, M>,
    slot: usize,
    cells: &Array<Vec4<F>>,
    #[comptime] transposed: bool,
) {
    let (tile, size) = (comptime!(seat.shape.tile), comptime!(seat.shape.size));
    if transposed {
        #[unroll]
        for lane in 0..tile {
            let mut column = Vec4::<F>::new(F::new(0.0));
            #[unroll]
            for i in 0..tile {
                column[i] = cells[i][lane];
            }
            if seat.vec4 * 4 + lane < size {
                let row = slots.first_row(seat.chain, slot) + seat.vec4 * 4 + lane;
                slots.write::<F>(row, seat.group, column);
            }
        }
    } else {
        seat.put::<F, M>(slots, slot, cells);
    }
}

/// What [`contraction`](crate::kernels::contraction) needs of logarithms, beside the states and the
/// rates.
#[derive(CubeLaunch, CubeType)]
pub struct Terms<F: Float, S: Float, N: Size, M: Size> {
    /// The factors as they are stored.
    pub source: Source<S, N>,
    pub runs: Runs,
    /// For each entry after each step: its level, or in max-plus its pointer.
    pub levels: StateArray<F, M>,
    #[cube(comptime)]
    pub pointers: bool,
    /// Whether the walk takes the factors' transposes.
    #[cube(comptime)]
    pub transposed: bool,
}

#[cube]
impl<F: Float, S: Float, N: Size, M: Size> Terms<F, S, N, M> {
    /// Adds a step's shares to `height` rows of a vec4 of its factor's gradient. The rows of the
    /// gradient go with the entries of `left`, and its columns with those of `right`.
    pub fn add(
        &self,
        left: &StateArray<F, M>,
        right: &StateArray<F, M>,
        place: (usize, usize),
        corner: (usize, usize),
        sums: &mut Array<Vec4<F>>,
        #[comptime] height: usize,
    ) {
        let (chain, step) = place;
        let (first_row, vec4) = corner;
        let (size, transposed) = (comptime!(left.size), comptime!(self.transposed));
        let mut lines = Array::<Vec4<F>>::new(height);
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
            let levels = self.levels.get::<F>(self.levels.first_row(chain, step) + row, after);
            #[unroll]
            for i in 0..height {
                let entry = Vec4::<F>::new(lane_of::<F>(column, first_row + i));
                let own = Vec4::<F>::new(lane_of::<F>(levels, first_row + i));
                let (before, rate, level) =
                    if transposed { (line, entry, own) } else { (entry, line, levels) };
                let mut share = Vec4::<F>::new(F::new(0.0));
                if comptime!(self.pointers) {
                    #[unroll]
                    for lane in 0..comptime!(size.min(4)) {
                        let from = select(transposed, vec4 * 4 + lane, first_row + i);
                        share[lane] = F::cast_from(level[lane] == F::cast_from(from));
                    }
                } else {
                    // Rounding may leave a term above its level.
                    share = exp_share::<F>(min(before + lines[i] - level, share));
                }
                sums[i] = fma(rate, share, sums[i]);
            }
        }
    }
}
