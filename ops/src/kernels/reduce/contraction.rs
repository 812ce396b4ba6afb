//! The gradient of a stored factor is the sum of `yᵀ·a` over the steps that use it, where `y` is
//! the state before a step and `a` the adjoint after it. This kernel takes those sums.
//!
//! A source is one stack or table, and the chains that share it, its sharers, are neighbours. A
//! unit sums one part of a source's terms, in order, into entries that no other unit touches, so
//! there are no atomics.

use crate::device::marks::RANGE;
use crate::kernels::common::prelude::*;
use crate::kernels::log::softmax;

/// The terms that a launch sums: `parts` parts of each sequence. A stack has a sequence for each
/// step, with a term for each sharer, and all go to that step's slot. A table has one sequence, of
/// every step of every sharer, and each term goes to the slot that its code names.
#[derive(CubeLaunch, CubeType)]
pub struct TermRange {
    pub sources: usize,
    pub sharers: usize,
    pub steps: usize,
    /// The first term of each sequence that this launch takes.
    pub first: usize,
    pub parts: usize,
    pub part_len: usize,
    /// Nonzero to add to the slots; zero to overwrite them, in a stack.
    pub add: u32,
}

#[cube]
impl TermRange {
    /// The sequences of a source, and the terms that each has from one sharer.
    pub fn sequences(&self, #[comptime] table: bool) -> (usize, usize) {
        if comptime!(table) {
            (1usize.runtime(), self.steps)
        } else {
            (self.steps, 1usize.runtime())
        }
    }
}

/// Writes or adds `sums` to the tile at `corner` of the slot at `base_row`, and clears them.
#[cube]
fn flush<F: Float, M: Size>(
    sums: &mut Vec4s<F>,
    out: &mut StateArray<F, M>,
    base_row: usize,
    corner: (usize, usize),
    add: bool,
    #[comptime] height: usize,
) {
    let (first, vec4) = corner;
    #[unroll]
    for i in 0..height {
        if first + i < comptime!(out.size) {
            let mut sum = sums[i];
            if add {
                sum += out.get::<F>(base_row + first + i, vec4);
            }
            out.write::<F>(base_row + first + i, vec4, sum);
        }
        sums[i] = Vec4::<F>::new(F::new(0.0));
    }
}

/// Adds one step's `leftᵀ·right` to `height` rows of a vec4. Returns whether an entry was lost.
#[cube]
fn add_products<F: Float, M: Size>(
    left: &StateArray<F, M>,
    right: &StateArray<F, M>,
    at: (usize, usize),
    corner: (usize, usize),
    sums: &mut Vec4s<F>,
    #[comptime] height: usize,
) -> bool {
    let (chain, step) = at;
    let (first_row, right_vec4) = corner;
    let (left_row, right_row) = (left.first_row(chain, step), right.first_row(chain, step));
    let mut lost = false;
    for row in 0..comptime!(left.rows) {
        let both = exponents::add(left.exponents[left_row + row], right.exponents[right_row + row]);
        let exponent = exponents::narrow(both);
        let (scale, other) = product_scales::<F>(exponent);
        let mut column = left.get::<F>(left_row + row, first_row / 4);
        let mut line = right.get::<F>(right_row + row, right_vec4);
        lost = lost || underflow::loses_product::<F>(column, line, exponent);
        column = times_vec4::<F>(column, scale);
        line = times_vec4::<F>(line, other);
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
    lost
}

/// The exponents of the rows of scaled stacks, from the launch's `first` source on.
#[derive(CubeLaunch, CubeType)]
pub struct RowExponents {
    pub values: Array<Exponent>,
    pub first: usize,
    /// The matrices in one stack.
    pub entries: usize,
}

/// Adds one step's term to four rows of the gradient by mantissas, whose exponents start at `base`.
/// `left` is taken from the other step of the factor, which is beyond the diagonal of exponents.
/// That diagonal would turn a row that is marked as zero into zeros, though it has a gradient.
/// Returns whether an entry was lost.
#[cube]
fn add_scaled_products<F: Float, M: Size>(
    left: &StateArray<F, M>,
    right: &StateArray<F, M>,
    stored: &Array<Exponent>,
    base: usize,
    at: (usize, usize),
    corner: (usize, usize),
    sums: &mut Vec4s<F>,
) -> bool {
    let (chain, step) = at;
    let (first_row, right_vec4) = corner;
    let (left_row, right_row) = (left.first_row(chain, step ^ 1), right.first_row(chain, step));
    let mut lost = false;
    for row in 0..comptime!(left.rows) {
        let both = exponents::add(left.exponents[left_row + row], right.exponents[right_row + row]);
        let column = left.get::<F>(left_row + row, first_row / 4);
        let line = right.get::<F>(right_row + row, right_vec4);
        #[unroll]
        for i in 0..4usize {
            let own =
                exponents::or_zero(stored[base + min(first_row + i, comptime!(left.size - 1))]);
            let exponent = exponents::narrow(exponents::add(both, own));
            let (scale, other) = product_scales::<F>(exponent);
            lost = lost || underflow::loses_product::<F>(column, line, exponent);
            let entry = Vec4::<F>::new(times::<F>(column[i], scale));
            sums[i] = fma(entry, times_vec4::<F>(line, other), sums[i]);
        }
    }
    lost
}

/// Sums `leftᵀ·right` over each part's terms, or with `logs` their softmax weights. A unit takes a
/// vec4 of `height` rows, 1 or 4. Each part of each source is one chain of `out`. Steps whose codes
/// name no stored matrix add nothing. It marks a chain whose term is out of its reach.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn contract<F: Float, S: Float, N: Size, M: Size>(
    marks: &mut MarkArray,
    left: &StateArray<F, M>,
    right: &StateArray<F, M>,
    codes: &Optional<Array<u32>>,
    logs: &Optional<softmax::SoftmaxTerms<F, S, N, M>>,
    scaled: &Optional<RowExponents>,
    out: &mut StateArray<F, M>,
    terms: &TermRange,
    #[comptime] table: bool,
    #[comptime] height: usize,
    #[define(F, S)] _types: [StorageType; 2],
) {
    let vec4s = comptime!(out.size.div_ceil(4));
    let bands = comptime!(out.size.div_ceil(height));
    let (sequences, per_sharer) = terms.sequences(table);
    let job = ABSOLUTE_POS / (bands * vec4s);
    if job >= terms.sources * terms.parts * sequences {
        terminate!();
    }
    let corner = (ABSOLUTE_POS / vec4s % bands * height, ABSOLUTE_POS % vec4s);
    let (out_chain, sequence) = (job / sequences, job % sequences);
    let first = terms.first + out_chain % terms.parts * terms.part_len;

    let mut sums = zeros::<F>(height);
    let mut slot = sequence;
    for term in first..min(first + terms.part_len, terms.sharers * per_sharer) {
        let chain = out_chain / terms.parts * terms.sharers + term / per_sharer;
        let step = sequence + term % per_sharer;
        let mut code = 0u32;
        #[comptime]
        if let Optional::Some(codes) = codes {
            code = codes[chain * terms.steps + step];
        }
        if code < DIAGONAL {
            let at = (chain, step);
            if comptime!(table) {
                if code as usize != slot {
                    let base_row = out.first_row(out_chain, slot);
                    flush::<F, M>(&mut sums, out, base_row, corner, true, height);
                    slot = code as usize;
                }
            }
            #[comptime]
            if let Optional::Some(logs) = logs {
                logs.add(left, right, at, corner, &mut sums, height);
            } else {
                #[comptime]
                if let Optional::Some(scaled) = scaled {
                    let matrix = (scaled.first + out_chain / terms.parts) * scaled.entries + slot;
                    let (stored, base) = (&scaled.values, matrix * comptime!(out.size));
                    let lost = add_scaled_products::<F, M>(
                        left, right, stored, base, at, corner, &mut sums,
                    );
                    marks.raise(chain, select(lost, RANGE, 0u32));
                } else {
                    let lost = add_products::<F, M>(left, right, at, corner, &mut sums, height);
                    marks.raise(chain, select(lost, RANGE, 0u32));
                }
            }
        }
    }
    let base_row = out.first_row(out_chain, slot);
    flush::<F, M>(&mut sums, out, base_row, corner, terms.add != 0, height);
}
