//! Launches a repair's contraction of states with adjoints, and the sums that finish it.

use super::contraction::{LogTermsLaunch, extended_contract, extended_sum};
use super::ends;
use crate::kernels::common::prelude::*;
use crate::kernels::reduce::{self, RADIX, TermParts};

/// What the terms of the stored matrices' gradient are made from.
#[derive(Clone, Copy)]
pub struct Terms<'a> {
    pub states: &'a States,
    pub adjoints: &'a States,
    /// For logarithms: the factors as the scan took them, and the [ratios](super::Tapes::ratios).
    pub logs: Option<&'a (Operand, States)>,
    pub max_plus: bool,
    /// The exponents of scaled stacks, and the number of the launch's first stack.
    pub scaled: Option<(&'a Handle, usize)>,
    /// Whether the scan took the stored matrices' transposes.
    pub transposed: bool,
}

/// Sums each part's terms as [`reduce::contract`] does. The chains are marked together or not at all.
pub fn contract<R: Runtime>(
    gpu: &Gpu<R>,
    marks: &Marks,
    all: Terms,
    parts: TermParts,
    (out, ends): (&States, Option<&States>),
) {
    let Terms { states, adjoints, logs, max_plus, scaled, transposed } = all;
    assert!(marks.together && states.content == EXTENDED && adjoints.content == EXTENDED);
    let pass = parts.pass(out.buffer.scalar);
    let semiring = reduce::semiring(logs.map(|_| max_plus));
    let step = Step::new([states.rows, out.size], states.buffer.scalar, semiring);
    gpu.spend(parts.terms(), step.extended(), 0);
    let stored = logs.map(|(factors, _)| factors);
    let buffers = stored.into_iter().flat_map(Operand::items).chain([states.items(), out.items()]);
    let buffers = buffers.chain(ends.map(States::items));
    let logs = logs.map(|(factors, ratios)| {
        let source = args::source(gpu, factors, factors.by_entry());
        let ratios = args::states(gpu, ratios, pass.by_step());
        LogTermsLaunch::new(source, args::runs(pass, None), ratios, max_plus)
    });
    // SAFETY: Each item reads the slots, codes and any factors of its own
    // terms, where a pointer is below the size. It writes one entry of each slot that those name, in
    // `out` or in its part's `ends`, which `args` has checked to have every such slot.
    unsafe {
        launch!(extended_contract(
            looped::grid(gpu, parts.jobs() * out.size * out.size, buffers),
            args::marked(marks, pass.chains),
            args::states(gpu, states, pass.by_step()),
            args::states(gpu, adjoints, pass.by_step()),
            logs,
            parts.row_exponents(scaled, out.size),
            args::states(gpu, out, parts.reach()),
            parts.kept(gpu, ends),
            parts.range(),
            u32::from(transposed),
            [states.buffer.scalar, pass.scalar, stored.map_or(pass.scalar, Operand::scalar)]
                .map(args::storage),
        ));
    }
}

/// Sums the `count` extended `parts` of each of so many `sources` into its chain of `out`, or with `add` onto
/// it, in as many passes as it takes.
pub fn sum_parts<R: Runtime>(
    gpu: &Gpu<R>,
    marks: &Marks,
    (parts, [sources, count]): (States, [usize; 2]),
    (out, add): (&States, bool),
) {
    assert!(marks.together && parts.content == EXTENDED);
    let (sums, slots, wide) = (count.div_ceil(RADIX), parts.per_chain, parts.buffer.scalar);
    let next = match sums {
        1 => out.clone(),
        _ => States::extended(gpu, [sources * sums, slots], [out.size; 2], wide),
    };
    // SAFETY: Each item reads one entry of some parts of its source, and writes that
    // entry of their sum. `args` has checked that both hold every chain and slot.
    unsafe {
        launch!(extended_sum(
            looped::grid(
                gpu,
                sources * sums * slots * out.size * out.size,
                [parts.items(), next.items()]
            ),
            args::marked(marks, 1),
            args::states(gpu, &parts, [sources * count, slots]),
            args::states(gpu, &next, [sources * sums, slots]),
            sources,
            count,
            slots,
            u32::from(add && sums == 1),
            [wide, next.buffer.scalar].map(args::storage),
        ));
    }
    drop(parts);
    if sums > 1 {
        sum_parts(gpu, marks, (next, [sources, sums]), (out, add));
    }
}

/// Adds the `ends` of the parts of some sorted `terms` to their tables in `out`, in as many passes as it takes. It does
/// nothing if there are `marks` and no chain is marked.
pub fn sum_ends<R: Runtime>(
    gpu: &Gpu<R>,
    marks: Option<&Marks>,
    (terms, mut ends): (TermParts, States),
    out: &States,
) {
    let (sources, shape, scalar) = (terms.sources, [out.size; 2], ends.buffer.scalar);
    let (mut count, mut span) = (terms.parts, terms.part_len);
    loop {
        let groups = (2 * count).div_ceil(RADIX);
        let extended = ends.content == EXTENDED;
        let next = (groups > 1)
            .then(|| TermParts { parts: groups, ..terms }.ends(gpu, out.size, scalar, extended));
        let units = sources * groups * out.size * out.size;
        // SAFETY: Spare units leave at once. Each other reads one entry of some ends of its source, and the codes of
        // terms of the launch. It writes that entry of the matrices that those name, and if there are several
        // groups, of its group's ends. `args` has checked that the buffers hold them all.
        unsafe {
            launch!(ends::sum_ends(
                args::flat(gpu, units, [ends.items(), out.items()]),
                reduce::condition(marks),
                terms.range(),
                args::states(gpu, &ends, [sources * count, 2]),
                args::states_or(gpu, (next.as_ref(), [sources * groups, 2]), ZERO, shape),
                args::states(gpu, out, terms.reach()),
                count,
                span,
                [scalar, out.buffer.scalar].map(args::storage),
            ));
        }
        let Some(next) = next else { return };
        (ends, count, span) = (next, groups, span * RADIX / 2);
    }
}
