//! The kernel that takes each run's form on through blocks of its factors.

use super::config::{COPIES, QrShape};
use super::gram_schmidt::Row;
use crate::kernels::common::prelude::*;

/// What is kept of a run between launches: the steps done, the next block's length, and its excess.
pub const PROGRESS: usize = 3;
/// The bits of f64 that a block may cost.
const SPARE: i32 = 20;
/// The most bits that a lone factor may cost. A run gives up at one that costs more.
const MOST_LOST: i32 = 48;
/// It also gives up at a factor whose squared norm is further than so many bits from 1.
const FURTHEST: i32 = 900;
/// A twin's entries are shaken by up to two to this power, times the bound on its block's norm.
const SHAKE: i32 = -49;

/// What one launch may do.
#[derive(CubeLaunch, CubeType)]
pub struct Turn {
    /// Nonzero if the runs have not begun.
    pub begins: u32,
    /// The loop iterations of a unit, which are enough for the `longest` block.
    pub loops: usize,
    pub longest: usize,
}

/// Takes whole blocks of each copy of each run, until it ends or the turn does. A lone factor cannot be made shorter, so
/// if it costs over the spare bits, what it errs by is added to the run's excess, in units of what a block may.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn qr_fold<F: Float, S: Float>(
    source: &Source<S, Const<1>>,
    runs: &RunLayout,
    forms: &mut Array<F>,
    progress: &mut Array<F>,
    turn: &Turn,
    #[comptime] shape: QrShape,
    #[define(F, S)] _types: [StorageType; 2],
) {
    if CUBE_POS >= runs.chains * COPIES * runs.count {
        terminate!();
    }
    let (chain, copy) = (CUBE_POS / runs.count / COPIES, CUBE_POS / runs.count % COPIES);
    let first = CUBE_POS % runs.count * runs.length;
    let steps = min(runs.length, runs.steps - first);
    let (origin, base, own) =
        (source.origin(chain), CUBE_POS * comptime!(shape.form_len()), CUBE_POS * PROGRESS);
    let mut row = Row::<F>::new(shape);
    let mut done = 0usize;
    let mut length = 1usize;
    let mut excess = F::new(0.0);
    if turn.begins == 0 {
        done = usize::cast_from(progress[own]);
        length = usize::cast_from(progress[own + 1]);
        excess = progress[own + 2];
    } else {
        row.store(forms, base);
    }

    let (step_loops, block_loops) = (comptime!(shape.step_loops()), comptime!(shape.block_loops()));
    let mut loops = turn.loops;
    while done < steps && length * step_loops + block_loops <= loops {
        let taken = min(length, steps - done);
        loops -= taken * step_loops + block_loops;
        row.load(forms, base);
        let mut bound = F::new(1.0);
        let mut sound = true;
        for step in first + done..first + done + taken {
            let factor = source.locate(runs, chain, origin, step);
            let (next, is_sound) = multiply::<F, S>(&mut row, source, &factor, bound);
            bound = next;
            sound = sound && is_sound;
        }
        if copy > 0 {
            shake::<F>(&mut row, first + done, bound);
        }
        let least = row.orthogonalise();
        let lost = max(magnitude::<F>(bound / least) + 1, 1i32);
        if !sound || (taken == 1 && lost > MOST_LOST) {
            done = steps;
            excess = F::new(1e30);
        } else if lost <= SPARE || taken == 1 {
            row.store(forms, base);
            done += taken;
            excess += select(lost > SPARE, power::<F>(lost - SPARE), F::new(0.0));
        }
        let affordable = taken * comptime!(3 * SPARE as usize) / (4 * lost as usize);
        length = clamp(affordable, 1usize, min(turn.longest, 2 * taken));
    }
    // If any of these has changed, a barrier has ended the reads of them.
    if UNIT_POS == 0 {
        progress[own] = F::cast_from(done);
        progress[own + 1] = F::cast_from(length);
        progress[own + 2] = excess;
    }
}

/// Multiplies a row by a factor, and takes out the power of two that keeps the `bound` on its block's norm between
/// 1 and 2. Returns that bound, and whether the factor is one that the fold can take.
#[cube]
fn multiply<F: Float, S: Float>(
    row: &mut Row<F>,
    source: &Source<S, Const<1>>,
    factor: &Factor,
    bound: F,
) -> (F, bool) {
    let (shape, unrolls) = (comptime!(row.shape), comptime!(row.shape.unrolls()));
    let (size, columns) = (comptime!(shape.size), comptime!(shape.columns()));
    let mut next = Array::<F>::new(comptime!(size.next_multiple_of(columns)));
    let mut square = F::new(0.0);
    #[unroll(unrolls)]
    for band in 0..comptime!(size.div_ceil(columns)) {
        let mut sums = Array::<F>::new(columns);
        #[unroll]
        for nth in 0..columns {
            sums[nth] = F::new(0.0);
        }
        #[unroll(unrolls)]
        for k in 0..size {
            let mut squares = F::new(0.0);
            #[unroll]
            for nth in 0..columns {
                let column = band * columns + nth;
                let entry = source.entry::<F>(factor, k, min(column, size - 1));
                sums[nth] = fma(row.basis[k], entry, sums[nth]);
                squares = fma(select(column < size, entry, F::new(0.0)), entry, squares);
            }
            square += squares;
        }
        #[unroll]
        for nth in 0..columns {
            next[band * columns + nth] = sums[nth];
        }
    }
    let sound = !factor.bad() && i32::abs(magnitude::<F>(square)) <= FURTHEST;
    let grown = select(sound, bound * F::sqrt(square), F::new(1.0));
    let by = magnitude::<F>(grown);
    #[unroll(unrolls)]
    for k in 0..size {
        row.basis[k] = select(sound, next[k] * power::<F>(-by), F::new(0.0));
    }
    row.exponent += F::cast_from(by);
    (grown * power::<F>(-by), sound)
}

/// Adds noise to each entry of a row, which differs for each `step`.
#[cube]
fn shake<F: Float>(row: &mut Row<F>, step: usize, bound: F) {
    let unrolls = comptime!(row.shape.unrolls());
    let mut bits = (step as u32 * CUBE_DIM + UNIT_POS + 1) * GOLDEN;
    #[unroll(unrolls)]
    for k in 0..comptime!(row.shape.size) {
        bits = (bits ^ (bits >> 15)) * GOLDEN;
        let share = F::cast_from(bits >> 16) * F::new(1.0 / 32768.0) - F::new(1.0);
        row.basis[k] += share * bound * power::<F>(SHAKE);
    }
}
