//! Launches the kernels that turn extended states and adjoints into results and gradients. Each
//! mirrors the quick launch of the same name, and writes only for chains that are marked.

use super::contraction::extended_rows;
use super::{convert, decode};
use crate::kernels::common::prelude::*;
use crate::kernels::log::{PathSlots, Totals};

/// Writes a row of true values for each position, from step `phase` of its factor: the sum of the rows
/// of its adjoint, each multiplied entry by entry with its row of any `states`, or else with any `scales`.
pub fn store_rows<R: Runtime>(
    gpu: &Gpu<R>,
    marks: &Marks,
    (at, phase): (Positions, usize),
    (adjoints, states): (&States, Option<&States>),
    (codes, scales): (Option<&Handle>, Option<&Scales>),
    out: &Window<Scalar>,
) {
    assert!(marks.together && phase < at.steps_per_factor && out.view.axis(1).0 == adjoints.size);
    assert!(states.into_iter().chain([adjoints]).all(|all| all.content == EXTENDED));
    // SAFETY: Each item reads one step's slots and code, which `args` has checked, and writes one entry
    // of its position's row, which is dense.
    unsafe {
        launch!(extended_rows(
            looped::grid(gpu, at.chains * at.count * adjoints.size, [out.view.items()]),
            args::marked(marks, at.chains),
            args::states(gpu, adjoints, at.by_step()),
            args::optional(gpu, states, at.by_step()),
            args::codes(codes, at.by_step()),
            scales.map(|scales| args::scales(scales, out.first_chain)),
            args::strided(out),
            args::positions(at),
            phase,
            [adjoints.buffer.scalar, out.view.elem].map(args::storage),
        ));
    }
}

/// Completes the scaled results of `chains` chains from their scaled `rows`, or for a marked chain from
/// its extended `entries`. All three forms are dense. Rows that a scan emitted are not yet `normalised`, and take a
/// second launch.
pub fn split_entries<R: Runtime>(
    gpu: &Gpu<R>,
    (marks, chains): (&Marks, usize),
    [rows, entries]: [&States; 2],
    (plain, normalised): (&Handle, bool),
) {
    let slots = rows.per_chain;
    let (len, scalar) = (chains * slots * rows.rows * rows.size, rows.buffer.scalar);
    assert!(
        [rows.content, entries.content] == [SCALED, EXTENDED] && entries.buffer.scalar == scalar
    );
    assert!([rows, entries].iter().all(|all| (all.first, all.per_chain) == (0, slots)));
    assert!(plain.size_in_used() >= (len * scalar.bytes()) as u64);
    for from_entries in 0..=u32::from(!normalised) {
        // SAFETY: Each unit below `len` touches one row of each form, and those have been checked to hold
        // every chain. It reads only the form that no unit of its chain writes.
        unsafe {
            launch!(convert::split_entries(
                args::flat(gpu, len, [rows.items()]),
                args::marked(marks, chains),
                args::states(gpu, rows, [chains, slots]),
                args::states(gpu, entries, [chains, slots]),
                array(plain, scalar.bytes()),
                chains,
                from_entries,
                args::storage(scalar),
            ));
        }
    }
}

/// Multiplies the `last` state of each of `chains` by its `end`.
pub fn totals<R: Runtime>(
    gpu: &Gpu<R>,
    marks: &Marks,
    (semiring, chains): (Semiring, usize),
    (last, end): (&States, &Window<Scalar>),
    Totals { values, gradients, upstream }: Totals,
) {
    assert!(upstream.iter().all(|upstream| upstream.view.elem == end.view.elem));
    assert!(gradients.into_iter().chain([last]).all(|all| all.content == EXTENDED));
    let (wide, reach) = (last.buffer.scalar, [chains, 1]);
    let total = values.map_or(wide, |values| values.buffer.scalar);
    let windows = upstream.iter().chain([end]).map(|window| window.view.items());
    // SAFETY: Each unit reads one chain's end and upstream gradient, and touches only its slot 0 of the
    // states that have a buffer. Spare units leave at once.
    unsafe {
        launch!(decode::extended_total(
            args::flat(gpu, chains, windows.chain([last.items()])),
            args::marked(marks, chains),
            args::states(gpu, last, reach),
            args::strided(end),
            upstream.as_ref().map(args::strided),
            args::states_or(gpu, (values, reach), ZERO, [1, 1]),
            args::states_or(gpu, (gradients, reach), ZERO, [1, last.size]),
            chains,
            semiring == Semiring::MaxPlus,
            [wide, end.view.elem, total].map(args::storage),
        ));
    }
}

/// Writes the total's gradient by the state after each position, scaled to add up to 1.
pub fn marginals<R: Runtime>(
    gpu: &Gpu<R>,
    (marks, at): (&Marks, Positions),
    adjoints: &States,
    codes: Option<&Handle>,
    out: &States,
) {
    assert_eq!(adjoints.content, EXTENDED);
    // SAFETY: Each unit reads one step's slot and code and writes one position's slot, which `args` has
    // checked. Spare units leave at once.
    unsafe {
        launch!(decode::extended_marginals(
            args::flat(gpu, at.chains * at.count, [out.items()]),
            args::marked(marks, at.chains),
            args::states(gpu, adjoints, at.by_step()),
            args::codes(codes, at.by_step()),
            args::states(gpu, out, [at.chains, at.count]),
            args::positions(at),
            [adjoints.buffer.scalar, out.buffer.scalar].map(args::storage),
        ));
    }
}

/// Writes the state that the best path is in after each position: the one with a nonzero adjoint.
pub fn traceback<R: Runtime>(
    gpu: &Gpu<R>,
    (marks, at): (&Marks, Positions),
    adjoints: &States,
    slots: PathSlots,
) {
    assert_eq!(adjoints.content, EXTENDED);
    // SAFETY: Each unit reads one step's slot and writes one integer of the path, which `slots` has
    // checked. Spare units leave at once.
    unsafe {
        launch!(decode::extended_traceback(
            args::flat(gpu, at.chains * at.count, [(slots.path, 4)]),
            args::marked(marks, at.chains),
            args::states(gpu, adjoints, at.by_step()),
            slots.argument(at),
            args::positions(at),
            args::storage(adjoints.buffer.scalar),
        ));
    }
}
