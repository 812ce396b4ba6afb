//! Makes the start of each run: a guess, or a multiple of the end before it.

use super::RowKind;
use crate::kernels::common::guess::guess_entry;
use crate::kernels::common::prelude::*;
use crate::kernels::log::numbers::plus_offset;

/// The numbers of the [orders](super::Order).
pub const KEEP: i32 = 0;
pub const GUESS: i32 = 1;
pub const TAKE: i32 = 2;

/// Takes one entry of so many `slots` of each of the `chains` to a unit, from its slot of `from` to that of `to`.
/// Each slot has an order's number, and a ratio's `wholes` and `rests`.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn hand_on_rows<F: Float, O: Float>(
    from: &StateArray<F, Const<1>>,
    to: &mut StateArray<O, Const<1>>,
    orders: &Array<i32>,
    wholes: &Array<Exponent>,
    rests: &Array<F>,
    chains: usize,
    slots: usize,
    #[comptime] kind: RowKind,
    #[define(F, O)] _types: [StorageType; 2],
) {
    let (size, logs) = (comptime!(from.size), comptime!(kind == RowKind::Logs));
    let (job, column) = (ABSOLUTE_POS / size, ABSOLUTE_POS % size);
    if job >= chains * slots {
        terminate!();
    }
    let (chain, slot, order) = (job / slots, job % slots, orders[job]);
    let (old, new) = (from.first_row(chain, slot), to.first_row(chain, slot));
    if order != KEEP {
        let mut value = F::new(0.0);
        if comptime!(kind == RowKind::Real) {
            value = F::cast_from(guess_entry(column));
        } else if comptime!(kind == RowKind::Gradients) {
            value = F::new(1.0);
        }
        let mut exponent = exponents::zero();
        if order == TAKE {
            let entry = from.get_one::<F>(old, column);
            value = if logs { entry + rests[job] } else { times::<F>(entry, rests[job]) };
            exponent = exponents::add(from.exponent(old), wholes[job]);
        }
        if logs {
            let offset = exponents::or_zero(exponent);
            let kept = exponents::pick(to.content == PLAIN, offset, exponents::zero());
            value = plus_offset::<F>(Vec4::<F>::new(value), kept)[0];
        } else {
            value = shifted::<F>(value, to.output_shift(exponent), 3usize);
        }
        to.write_one::<F>(new, column, value);
        if column == 0 {
            to.set_exponent(new, exponent);
        }
    }
}
