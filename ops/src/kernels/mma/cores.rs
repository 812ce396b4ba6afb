//! The three products of split operands that stand for one of f32s: high by high, which is exact,
//! and the two with a low part, which are summed apart.

use cubecl::cmma::{MatrixIdent, MmaDefinition};
use half::f16;

use super::fragments::Fragments;
use super::split::{Pair, split};
use crate::kernels::common::prelude::*;

/// Adds the terms of two tiles of the rows and the sixteen rows of the stage from `at` on.
#[cube]
pub fn multiply(
    left: &Vec4s<f32>,
    rows: &Fragments,
    stage: &SharedMemory<Vec4<f16>>,
    at: usize,
    large: &mut Vec4s<f32>,
    small: &mut Vec4s<f32>,
) {
    let shape = comptime!(rows.shape);
    let core = MmaDefinition::<f16, f16, f32>::new(16usize, 8usize, 16usize);
    let mut high = Array::<Pair<f16>>::new(4usize);
    let mut low = Array::<Pair<f16>>::new(4usize);
    // Against a low part the whole entry, rounded, serves; so the product of two low parts is kept.
    let mut whole = Array::<Pair<f16>>::new(4usize);
    #[unroll]
    for register in 0..4usize {
        let (value, half) = (left[register / 2], comptime!(register % 2));
        let (upper, lower) = split(value[2 * half], value[2 * half + 1], rows.scales[half]);
        high[register] = upper;
        low[register] = lower;
        whole[register] = upper + lower;
    }

    let unit = near(UNIT_POS as usize);
    let corner = near(at + unit % 16 * comptime!(shape.pitch()) + unit % 32 / 16 * 2 * shape.tiles);
    #[unroll]
    for tile in 0..shape.tiles {
        let line = stage.slice(corner + 2 * tile, corner + 2 * tile + 2);
        let parts = core.load_matrix::<_, Const<2>>(&line, MatrixIdent::B, 4usize, true);
        let mut upper = Array::<Pair<f16>>::new(2usize);
        let mut lower = Array::<Pair<f16>>::new(2usize);
        #[unroll]
        for register in 0..2usize {
            upper[register] = parts[register];
            lower[register] = parts[register + 2];
        }
        small[tile] = accumulate(&core, &low, &upper, small[tile]);
        large[tile] = accumulate(&core, &high, &upper, large[tile]);
        small[tile] = accumulate(&core, &whole, &lower, small[tile]);
    }
}

/// `sums + left·right`.
#[cube]
fn accumulate(
    core: &MmaDefinition<f16, f16, f32>,
    left: &Array<Pair<f16>>,
    right: &Array<Pair<f16>>,
    sums: Vec4<f32>,
) -> Vec4<f32> {
    let mut registers = Vec4s::<f32>::new(1usize);
    registers[0] = sums;
    core.execute_inplace(left, right, &mut registers);
    registers[0]
}
