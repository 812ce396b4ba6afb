//! The totals, marginals and best paths of marked chains, as [`log`](crate::kernels::log) defines them.

use super::backward::put_plain;
use super::logs::{self, Pivot};
use super::{Entries, get, real};
use crate::kernels::common::prelude::*;
use crate::kernels::log::Path;

/// Term `k` of a chain's last state times its end, and its offset.
#[cube]
fn term<W: Float, S: Float>(
    last: &Entries<W>,
    end: &Strided<S>,
    chain: usize,
    k: usize,
) -> (W, Exponent) {
    let (rest, offset) = get::<W>(last, last.first_row(chain, 0usize), k);
    (rest + W::cast_from(end.values[end.start(chain, 0usize) + k * end.column]), offset)
}

/// Multiplies each marked chain's `last` state by its `end`, a chain to a unit. Writes that to
/// `totals`, and its gradient by the state, times `upstream`, to `seeds`. Either may have no buffer.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn extended_total<W: Float, S: Float, O: Float>(
    marks: &Marked,
    last: &StateArray<W, Const<1>>,
    end: &Strided<S>,
    upstream: &Optional<Strided<S>>,
    totals: &mut StateArray<O, Const<1>>,
    seeds: &mut StateArray<W, Const<1>>,
    chains: usize,
    #[comptime] max_plus: bool,
    #[define(W, S, O)] _types: [StorageType; 3],
) {
    let (chain, size) = (ABSOLUTE_POS, comptime!(last.size));
    if chain >= chains {
        terminate!();
    }
    if !marks.is_raised(chain) {
        terminate!();
    }
    let mut pivot = Pivot::<W>::new();
    for k in 0..size {
        let (rest, offset) = term::<W, S>(last, end, chain, k);
        pivot.meet(rest, offset, k);
    }
    let mut weights = W::new(0.0);
    for k in 0..size {
        let (rest, offset) = term::<W, S>(last, end, chain, k);
        weights += pivot.weight(rest, offset, k, max_plus);
    }
    let mass = pivot.mass(weights);

    if totals.content != ZERO {
        let (rest, offset) = pivot.sum(mass, max_plus);
        let kept = exponents::pick(totals.content == SCALED, exponents::zero(), offset);
        let row = totals.first_row(chain, 0usize);
        totals.write_one::<W>(row, 0usize, logs::plain::<W>(rest, kept));
        totals.set_exponent(row, offset);
    }
    if seeds.content != ZERO {
        let mut grad = W::new(1.0);
        #[comptime]
        if let Optional::Some(upstream) = upstream {
            grad = W::cast_from(upstream.values[upstream.start(chain, 0usize)]);
        }
        let ratio = select(pivot.is_possible(), grad / mass, W::new(0.0));
        let row = seeds.first_row(chain, 0usize);
        for k in 0..size {
            let (rest, offset) = term::<W, S>(last, end, chain, k);
            put_plain::<W>(seeds, row, k, ratio * pivot.weight(rest, offset, k, max_plus));
        }
    }
}

/// The true value of an entry of the adjoint after a position.
#[cube]
fn adjoint<W: Float>(adjoints: &Entries<W>, at: &Positions, job: usize, column: usize) -> W {
    let step = (job % at.count + 1) * at.steps_per_factor - 1;
    let (mantissa, exponent) = get::<W>(adjoints, adjoints.first_row(job / at.count, step), column);
    real::plain::<W>(mantissa, exponent)
}

/// Writes the adjoint after each position of each marked chain, scaled to add up to 1, a position to a
/// unit. A position past its chain's length gives zeros.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn extended_marginals<W: Float, O: Float>(
    marks: &Marked,
    adjoints: &StateArray<W, Const<1>>,
    codes: &Optional<Array<u32>>,
    out: &mut StateArray<O, Const<1>>,
    at: &Positions,
    #[define(W, O)] _types: [StorageType; 2],
) {
    if ABSOLUTE_POS >= at.chains * at.count {
        terminate!();
    }
    let (chain, position) = (ABSOLUTE_POS / at.count, ABSOLUTE_POS % at.count);
    if marks.is_raised(chain) {
        let used = at.is_used(codes, chain, position * at.steps_per_factor);
        let mut sum = W::new(0.0);
        for column in 0..comptime!(adjoints.size) {
            sum += adjoint::<W>(adjoints, at, ABSOLUTE_POS, column);
        }
        let (divisor, row) =
            (select(sum == W::new(0.0), W::new(1.0), sum), out.first_row(chain, position));
        for column in 0..comptime!(adjoints.size) {
            let marginal = adjoint::<W>(adjoints, at, ABSOLUTE_POS, column) / divisor;
            out.write_one::<W>(row, column, select(used, marginal, W::new(0.0)));
        }
    }
}

/// Writes the state whose adjoint is positive after each position of each marked chain, or else 0, a
/// position to a unit.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn extended_traceback<W: Float>(
    marks: &Marked,
    adjoints: &StateArray<W, Const<1>>,
    path: &mut Path,
    at: &Positions,
    #[define(W)] _type: StorageType,
) {
    if ABSOLUTE_POS >= at.chains * at.count {
        terminate!();
    }
    let (chain, position) = (ABSOLUTE_POS / at.count, ABSOLUTE_POS % at.count);
    if marks.is_raised(chain) {
        let mut state = 0usize;
        for column in 0..comptime!(adjoints.size) {
            let on_path = adjoint::<W>(adjoints, at, ABSOLUTE_POS, column) > W::new(0.0);
            state = select(on_path, column, state);
        }
        path.states[path.first + chain * path.pitch + along(position, path.direction)] =
            state as i32;
    }
}
