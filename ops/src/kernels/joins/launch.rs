//! Launches the kernels of the joins, and reads their verdicts.

use super::compare::compare_runs;
use super::hand_on::{GUESS, KEEP, TAKE, hand_on_rows};
use super::{Order, Ratio, RowKind, Verdict};
use crate::kernels::common::prelude::*;
use crate::spec::{exponent, unpack};

/// Compares every join of a pass, and waits for the verdicts. Each chain's first slot of `ends` meets its first of
/// `starts`, and so on. A gap may be so many `roundings`.
pub fn compare<R: Runtime>(
    input: &Input<R>,
    kind: RowKind,
    [ends, starts]: [&States; 2],
    roundings: u32,
) -> Result<Vec<Verdict>, Error> {
    let &Input { gpu, pass, factors } = input;
    assert!([ends, starts].iter().all(|all| all.rows == 1 && all.content == SCALED));
    let (reach, size, scalar) = ([pass.chains, pass.runs() - 1], ends.size, pass.scalar);
    let joins = reach[0] * reach[1];
    let (pivots, shifts) = (gpu.floats(2 * joins, scalar), gpu.empty(8 * joins));
    let excess = gpu.upload(&vec![0i32; joins]);
    gpu.spend(joins, Step::new([1, size], scalar, Semiring::Real), 2 * size);
    // SAFETY: Spare units leave at once. Each other reads its join's two slots, which `args` has checked, and a
    // factor of the pass. It writes only its join's part of the three buffers above.
    unsafe {
        launch!(compare_runs(
            args::flat(gpu, joins * size, factors.items().chain([ends.items()])),
            args::source(gpu, factors, factors.by_entry()),
            args::states(gpu, ends, reach),
            args::states(gpu, starts, reach),
            args::runs(pass, None),
            array(&pivots, scalar.bytes()),
            array(&shifts, 8),
            array(&excess, 4),
            roundings,
            kind,
            [scalar, factors.scalar()].map(args::storage),
        ));
    }
    let [pivots, shifts, excess] = gpu.read_launched([pivots, shifts, excess])?;
    let verdict = |((&[above, below], shift), excess): ((&[f64; 2], _), u32)| {
        let whole = exponent::join(shift).unwrap_or(0);
        // The division is left to the host, which has f64.
        let ratio = match kind {
            RowKind::Affine => kind.one(),
            RowKind::Logs => Ratio { whole, rest: above - below },
            RowKind::Real | RowKind::Gradients => Ratio { whole, rest: above / below },
        };
        Verdict { excess, ratio }
    };
    let pivots = scalar.widen(&pivots);
    Ok(pivots.as_chunks().0.iter().zip(unpack(&shifts)).zip(unpack(&excess)).map(verdict).collect())
}

/// Carries out the `orders`, of which each of so many `chains` has an equal part, one for each of its first slots.
pub fn hand_on<R: Runtime>(
    gpu: &Gpu<R>,
    kind: RowKind,
    [from, to]: [&States; 2],
    (orders, chains): (&[Order], usize),
) {
    assert!(from.rows == 1 && to.rows == 1 && from.content == SCALED && from.size == to.size);
    let (slots, scalar) = (orders.len() / chains, from.buffer.scalar);
    let parts = |order: &Order| match *order {
        Order::Keep => (KEEP, kind.one()),
        Order::Guess => (GUESS, kind.one()),
        Order::Take(ratio) => (TAKE, ratio),
    };
    let (numbers, ratios): (Vec<_>, Vec<_>) = orders.iter().map(parts).unzip();
    let wholes: Vec<_> = ratios.iter().map(|ratio| exponent::split(Some(ratio.whole))).collect();
    let rests = gpu.upload_floats(ratios.iter().map(|ratio| ratio.rest), scalar);
    // SAFETY: Spare units leave at once. Each other reads its slot's order, and touches one entry of that slot of
    // both states, which `args` has checked.
    unsafe {
        launch!(hand_on_rows(
            args::flat(gpu, chains * slots * to.size, [from.items(), to.items()]),
            args::states(gpu, from, [chains, slots]),
            args::states(gpu, to, [chains, slots]),
            array(&gpu.upload(&numbers), 4),
            array(&gpu.upload(&wholes), 8),
            array(&rests, scalar.bytes()),
            chains,
            slots,
            kind,
            [scalar, to.buffer.scalar].map(args::storage),
        ));
    }
}

/// Copies the first slot of each of so many `chains`.
pub fn copy<R: Runtime>(gpu: &Gpu<R>, kind: RowKind, states: [&States; 2], chains: usize) {
    hand_on(gpu, kind, states, (&vec![Order::Take(kind.one()); chains], chains));
}
