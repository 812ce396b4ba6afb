//! The careful arithmetic that repairs marked chains. Every entry has an exponent of its own, or in
//! log space an offset, and is computed in f64 where the device has it. So no entry is lost beside a
//! larger one, and a step errs no more than the plain loop's.
//!
//! A term costs some twenty operations, against one in the quick families. Each launch therefore takes
//! the [`Marks`](crate::device::Marks), and does nothing for a chain that is not marked. That also
//! lets a call launch its repair without waiting to learn whether it needs one.

mod anchored;
mod backward;
mod config;
mod contraction;
mod convert;
mod decode;
mod ends;
mod fold;
mod jump;
#[allow(unsafe_code)]
mod launch;
#[allow(unsafe_code)]
mod launch_results;
#[allow(unsafe_code)]
mod launch_terms;
mod logs;
pub mod real;
mod row;

pub use config::{ExtendedParams, ExtendedShape};
pub use launch::{Jumps, Tapes, backward, fold, load, walk};
pub use launch_results::{marginals, split_entries, store_rows, totals, traceback};
pub use launch_terms::{Terms, contract, sum_ends, sum_parts};

use crate::kernels::common::prelude::*;

/// States whose entries are read and written one at a time.
type Entries<F> = StateArray<F, Const<1>>;

/// An entry of a row of [`EXTENDED`] states, and its exponent.
#[cube]
fn get<F: Float>(states: &Entries<F>, row: usize, column: usize) -> (F, Exponent) {
    (states.get_one::<F>(row, column), states.exponents[row * comptime!(states.size) + column])
}

/// Writes an entry of a row of [`EXTENDED`] states, and its exponent.
#[cube]
fn put<F: Float>(states: &mut Entries<F>, row: usize, column: usize, value: F, exponent: Exponent) {
    states.write_one::<F>(row, column, value);
    states.exponents[row * comptime!(states.size) + column] = exponent;
}
