//! Takes one chain's row through a tile, in bursts of a few steps.
//!
//! A burst is first tried in plain arithmetic, at the exponent that the row starts with. That loses nothing if no entry
//! on the way is [faint](crate::kernels::common::underflow), since then no term underflows, and if the last state is
//! finite, since what overflows stays infinite or NaN. Any other burst is taken again by the unit fold's careful steps.
//! The row is brought back on target between bursts, so it may grow or decay for ever.

use super::tiles::{Records, Rows};
use crate::kernels::common::prelude::*;
use crate::kernels::unit::{FOR_GOOD, UnitRows};

/// The bits by which a row may be off target at the start of a burst.
const SLACK: i32 = 8;

/// Takes `row` through `steps` records from a `first` slot on. That slot of `states` gets the row as it comes, and the
/// next get it after each step. The last burst may go on into records of the identity.
#[cube]
pub fn walk<F: Float, K: Size>(
    row: &mut UnitRows<F>,
    records: &Records<F, K>,
    states: &mut Rows<F>,
    first: usize,
    steps: usize,
) {
    let (shape, target) = (comptime!(records.shape), target_exponent::<F>());
    states.put(first, &row.entries, 0usize, row.exponent(0usize));
    for done in range_stepped(0usize, steps, shape.burst) {
        let slot = near(first + done);
        let values = records.get(slot, shape.burst);
        if i32::abs(magnitude::<F>(row.norm(0usize)) - target) > SLACK {
            settle::<F>(row);
        }
        if !try_burst::<F>(row, &values, states, slot, comptime!(records.adding), shape.burst) {
            settle::<F>(row);
            for at in slot..slot + min(steps - done, shape.burst) {
                let record = records.get(at, 1usize);
                row.step(&record, 0usize);
                if comptime!(records.adding) {
                    add_bias::<F>(row, &record);
                }
                states.put(at + 1, &row.entries, 0usize, row.exponent(0usize));
            }
        }
    }
}

/// Puts a finite row on target. A row of zeros takes the exponent that suits a bias near 1.
#[cube]
pub fn settle<F: Float>(row: &mut UnitRows<F>) {
    let (size, target) = (comptime!(row.shape.size), target_exponent::<F>());
    let mut entries = Array::<F>::new(size);
    let mut exponent = Array::<Exponent>::new(1usize);
    let mut is_zero = true;
    let mut finite = true;
    #[unroll]
    for column in 0..size {
        entries[column] = row.entries[column];
        is_zero = is_zero && entries[column] == F::new(0.0);
        finite = finite && is_finite::<F>(entries[column]);
    }
    exponent[0] = row.exponent(0usize);
    if is_zero {
        row.exponents[0] = exponents::zero();
        row.drift[0] = comptime!(-target).runtime();
    } else if finite {
        row.restart(&entries, &exponent);
    }
}

/// Takes a burst through some records' `values`, unless that may lose an entry. Returns whether it did.
#[cube]
fn try_burst<F: Float>(
    row: &mut UnitRows<F>,
    values: &Array<F>,
    states: &mut Rows<F>,
    slot: usize,
    #[comptime] adding: bool,
    #[comptime] burst: usize,
) -> bool {
    let (size, bias) = (comptime!(row.shape.size), bias::<F>());
    let (len, exponent) = (comptime!(size * (size + usize::from(adding))), row.exponent(0usize));
    // These two powers bring a bias to the row's scale.
    let lift = -exponents::narrow(exponent);
    let part = representable::<F>(lift);
    let (scale, other) = (power::<F>(part), power::<F>(representable::<F>(lift - part)));

    let mut path = Array::<F>::new(comptime!((burst + 1) * size));
    let mut least = u32::MAX.runtime();
    #[unroll]
    for column in 0..size {
        path[column] = row.entries[column];
        least = min(least, underflow::key::<F>(path[column]));
    }
    #[unroll]
    for nth in 0..burst {
        #[unroll]
        for column in 0..size {
            let mut sum = path[nth * size] * values[nth * len + column];
            #[unroll]
            for k in 1..size {
                sum = fma(path[nth * size + k], values[nth * len + k * size + column], sum);
            }
            if adding {
                sum = fma(times::<F>(values[nth * len + size * size + column], scale), other, sum);
            }
            path[(nth + 1) * size + column] = fence::<F>(sum);
            least = min(least, underflow::key::<F>(path[(nth + 1) * size + column]));
        }
        states.put(slot + comptime!(nth + 1), &path, comptime!(nth + 1), exponent);
    }

    let mut norm = F::new(0.0);
    #[unroll]
    for column in 0..size {
        norm += F::abs(path[burst * size + column]);
    }
    let mut fine = is_finite::<F>(norm) && !underflow::is_faint::<F>(least, 0i32);
    if adding {
        // A bias that is scaled down may underflow, which counts only where it is all of its sum. One that
        // the two powers cannot lift far enough must be zero.
        if lift < 0 || lift > comptime!(2 * (bias - 1)) {
            #[unroll]
            for at in 0..comptime!(burst * size) {
                let term = values[comptime!(at / size * len + size * size + at % size)];
                let absorbed = lift < 0 && path[size + at] != F::new(0.0);
                fine = fine && (term == F::new(0.0) || absorbed);
            }
        }
    }
    // A row that is no longer finite has nothing left to lose.
    let taken = fine || !is_finite::<F>(row.norm(0usize));
    #[unroll]
    for column in 0..size {
        row.entries[column] = select(taken, path[burst * size + column], path[column]);
    }
    taken
}

/// Adds the bias of a `record` to a row, at whatever distance in scale.
#[cube]
fn add_bias<F: Float>(row: &mut UnitRows<F>, record: &Array<F>) {
    let (size, target) = (comptime!(row.shape.size), target_exponent::<F>());
    let mut peak = F::new(0.0);
    #[unroll]
    for column in 0..size {
        peak = max(peak, F::abs(record[size * size + column]));
    }
    let (over, least) = (excess::<F>(peak), peak * power::<F>(comptime!(-2 * target).runtime()));
    let mut vec4s = zeros::<F>(comptime!(size.div_ceil(4)));
    let mut lost = false;
    #[unroll]
    for column in 0..size {
        let entry = record[size * size + column];
        let mut vec4 = vec4s[comptime!(column / 4)];
        vec4[comptime!(column % 4)] = shifted::<F>(entry, -over, 2usize);
        vec4s[comptime!(column / 4)] = vec4;
        lost = lost || (F::abs(entry) < least && entry != F::new(0.0));
    }
    let mut exponent = Array::<Exponent>::new(1usize);
    let own = exponents::offset(exponents::zero(), over);
    exponent[0] = exponents::pick(peak == F::new(0.0), exponents::empty(), own);
    row.add(&vec4s, &exponent, 0usize);
    row.lost |= select(lost && is_finite::<F>(peak), FOR_GOOD, 0u32);
}
