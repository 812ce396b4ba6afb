//! The gradients of stored factors, from the states before their steps and the adjoints after.
//!
//! The chains that share a stack or table are neighbours: an owner's members. A unit sums one block
//! of an owner's terms, in order, into cells that no other unit touches, so there are no atomics.

use cubecl::prelude::*;

use crate::kernels::common::scaling::product_scales;
use crate::kernels::common::{DIAGONAL, StateArray, Vec4, exponents};
use crate::kernels::log::softmax;

/// The terms of a launch. In a stack, each step is a lane of its own, with the members as its terms
/// and the step as its cell. In a table there is one lane, with every step of every member as a
/// term, and the codes as the cells.
#[derive(CubeLaunch, CubeType)]
pub struct Terms {
    pub owners: usize,
    pub members: usize,
    pub steps: usize,
    /// The first term of each lane that this launch takes.
    pub first: usize,
    pub blocks: usize,
    pub block_len: usize,
    /// Nonzero to add to the cells; zero to overwrite them, in a stack.
    pub add: u32,
}

#[cube]
fn flush<F: Float, M: Size>(
    sums: &mut Array<Vec4<F>>,
    cells: &mut StateArray<F, M>,
    top_row: usize,
    corner: (usize, usize),
    add: bool,
    #[comptime] height: usize,
) {
    let (first, vec4) = corner;
    #[unroll]
    for i in 0..height {
        if first + i < comptime!(cells.size) {
            let mut sum = sums[i];
            if add {
                sum += cells.get::<F>(top_row + first + i, vec4);
            }
            cells.write::<F>(top_row + first + i, vec4, sum);
        }
        sums[i] = Vec4::<F>::new(F::new(0.0));
    }
}

/// Adds one step's `leftᵀ·right` to `height` rows of a vec4.
#[cube]
fn add_products<F: Float, M: Size>(
    left: &StateArray<F, M>,
    right: &StateArray<F, M>,
    place: (usize, usize),
    corner: (usize, usize),
    sums: &mut Array<Vec4<F>>,
    #[comptime] height: usize,
) {
    let (chain, step) = place;
    let (first_row, right_vec4) = corner;
    let (left_row, right_row) = (left.first_row(chain, step), right.first_row(chain, step));
    for row in 0..comptime!(left.rows) {
        let exponent =
            exponents::add(left.exponents[left_row + row], right.exponents[right_row + row]);
        let (scale, other) = product_scales::<F>(exponents::narrow(exponent));
        let column = left.get::<F>(left_row + row, first_row / 4) * Vec4::<F>::new(scale);
        let line = right.get::<F>(right_row + row, right_vec4) * Vec4::<F>::new(other);
        #[unroll]
        for i in 0..height {
            let mut entry = column[i];
            #[unroll]
            for lane in height..4 {
                entry = select(first_row % 4 == lane, column[lane], entry);
            }
            sums[i] = fma(Vec4::<F>::new(entry), line, sums[i]);
        }
    }
}

/// Sums `leftᵀ·right` over each block's terms, or with `logs` their shares, `height` rows of a vec4 to
/// a unit: 1 or 4. A block of an owner counts as a chain of `cells`. Steps whose codes name no stored
/// matrix add nothing.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn contract<F: Float, S: Float, N: Size, M: Size>(
    left: &StateArray<F, M>,
    right: &StateArray<F, M>,
    codes: &ComptimeOption<Array<u32>>,
    logs: &ComptimeOption<softmax::Terms<F, S, N, M>>,
    cells: &mut StateArray<F, M>,
    terms: &Terms,
    #[comptime] table: bool,
    #[comptime] height: usize,
    #[define(F, S)] _types: [StorageType; 2],
) {
    let vec4s = comptime!(cells.size.div_ceil(4));
    let bands = comptime!(cells.size.div_ceil(height));
    let (lanes, per_member) = if comptime!(table) {
        (1usize.runtime(), terms.steps)
    } else {
        (terms.steps, 1usize.runtime())
    };
    let job = ABSOLUTE_POS / (bands * vec4s);
    if job >= terms.owners * terms.blocks * lanes {
        terminate!();
    }
    let (first_row, right_vec4) = (ABSOLUTE_POS / vec4s % bands * height, ABSOLUTE_POS % vec4s);
    let (holder, lane) = (job / lanes, job % lanes);
    let first = terms.first + holder % terms.blocks * terms.block_len;

    let mut sums = Array::<Vec4<F>>::new(height);
    #[unroll]
    for i in 0..height {
        sums[i] = Vec4::<F>::new(F::new(0.0));
    }
    let mut cell = lane;
    for term in first..min(first + terms.block_len, terms.members * per_member) {
        let chain = holder / terms.blocks * terms.members + term / per_member;
        let step = lane + term % per_member;
        let mut code = 0u32;
        #[comptime]
        if let ComptimeOption::Some(codes) = codes {
            code = codes[chain * terms.steps + step];
        }
        if code < DIAGONAL {
            if comptime!(table) {
                if code as usize != cell {
                    let top_row = cells.first_row(holder, cell);
                    flush::<F, M>(&mut sums, cells, top_row, (first_row, right_vec4), true, height);
                    cell = code as usize;
                }
            }
            let corner = (first_row, right_vec4);
            #[comptime]
            if let ComptimeOption::Some(logs) = logs {
                logs.add(left, right, (chain, step), corner, &mut sums, height);
            } else {
                add_products::<F, M>(left, right, (chain, step), corner, &mut sums, height);
            }
        }
    }
    let top_row = cells.first_row(holder, cell);
    flush::<F, M>(&mut sums, cells, top_row, (first_row, right_vec4), terms.add != 0, height);
}
