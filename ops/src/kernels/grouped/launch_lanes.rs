//! Launches the kernels that start, copy, compare and finish lanes.

use core::f64::consts::LN_2;

use super::joins::{compare_lanes, team};
use super::launch::{lane_array, run_grid};
use super::moves::{MultiplesLaunch, copy_lanes, finish_lanes, start_lanes};
use super::scales::take_logarithms;
use super::{Lanes, Move, Multiple, RunGrid, Verdict};
use crate::kernels::common::prelude::*;
use crate::spec::{exponent, unpack};

fn items(lanes: &Lanes) -> (&Handle, usize) {
    (&lanes.values, 4 * lanes.scalar.bytes())
}

/// The lanes of a `grid`, with each chain's first ones in its state in `starts`, which may hold `logs`.
pub fn start<R: Runtime>(
    gpu: &Gpu<R>,
    starts: &States,
    grid: RunGrid,
    (scalar, logs): (Scalar, bool),
    marks: &Marks,
) -> Lanes {
    assert_eq!(starts.rows, grid.rows);
    let lanes = Lanes::new(gpu, [grid.lanes(), starts.size], scalar);
    // SAFETY: Each unit of one of the grid's chains writes one of the lanes allocated above. It reads
    // one row of its chain's slot, which `args` has checked.
    unsafe {
        launch!(start_lanes(
            args::flat(gpu, lanes.count, [items(&lanes)]),
            starts.width(),
            args::states(gpu, starts, [grid.chains, 1]),
            lane_array(&lanes),
            args::marks(marks, grid.chains),
            run_grid(grid),
            logs,
            args::storage(scalar),
        ));
    }
    lanes
}

/// A copy of some lanes, or of their entries' `magnitudes`.
pub fn copy<R: Runtime>(gpu: &Gpu<R>, from: &Lanes, magnitudes: bool) -> Lanes {
    let to = from.like(gpu, from.count);
    launch_copy(gpu, [from, &to], (None, from.count), magnitudes);
    to
}

/// Copies some lanes of one buffer to different places in another.
pub fn gather<R: Runtime>(gpu: &Gpu<R>, [from, to]: [&Lanes; 2], moves: &[Move]) {
    assert!(moves.iter().all(|step| step.from < from.count && step.to < to.count));
    if !moves.is_empty() {
        let list = moves.iter().map(|step| [step.from, step.to, step.run].map(|n| n as u32));
        let list = gpu.upload(&list.collect::<Vec<_>>());
        launch_copy(gpu, [from, to], (Some(&list), moves.len()), false);
    }
}

fn launch_copy<R: Runtime>(
    gpu: &Gpu<R>,
    [from, to]: [&Lanes; 2],
    (moves, count): (Option<&Handle>, usize),
    magnitudes: bool,
) {
    assert_eq!((from.size, from.scalar), (to.size, to.scalar));
    let width = from.size.div_ceil(4);
    // SAFETY: Spare units leave at once. The others copy between lanes that the callers have checked.
    unsafe {
        launch!(copy_lanes(
            args::flat(gpu, count * width, [from, to].map(items)),
            lane_array(from),
            lane_array(to),
            moves.map(|moves| array(moves, 4)),
            count,
            width,
            u32::from(magnitudes),
            args::storage(from.scalar),
        ));
    }
}

/// Checks some `pairs` of a lane of `ends` and one of `starts`, and waits for the verdicts. Each gap may
/// be so many `roundings` of its entry of `units`.
pub fn compare<R: Runtime>(
    gpu: &Gpu<R>,
    [ends, units, starts]: [&Lanes; 3],
    pairs: &[[u32; 2]],
    roundings: u32,
) -> Result<Vec<Verdict>, Error> {
    let inside =
        |&[end, start]: &[u32; 2]| ends.count > end as usize && starts.count > start as usize;
    assert!(pairs.iter().all(inside) && units.count == ends.count);
    let (count, scalar) = (pairs.len(), ends.scalar);
    let (pivots, notes) = (gpu.floats(2 * count, scalar), gpu.empty(16 * count));
    // SAFETY: Each team reads the lanes of one of the pairs, which are checked above. Those below `count` write
    // their own pivots and note.
    unsafe {
        launch!(compare_lanes(
            args::flat(gpu, count * team(ends.size), [ends, starts].map(items)),
            lane_array(ends),
            lane_array(units),
            lane_array(starts),
            array(&gpu.upload(pairs), 4),
            array(&pivots, scalar.bytes()),
            array(&notes, 16),
            count,
            roundings,
            ends.size,
            args::storage(scalar),
        ));
    }
    let [pivots, notes] = gpu.read_launched([pivots, notes])?;
    let (pivots, notes) = (scalar.widen(&pivots), unpack::<[i32; 4]>(&notes));
    Ok(pivots
        .as_chunks()
        .0
        .iter()
        .zip(notes)
        .map(|(&both, note)| Verdict::new(both, note))
        .collect())
}

/// Writes the last state of so many `chains`. Each row is its multiple of a lane, or if there are no
/// `multiples`, its own lane. The marks that the lanes have `met` are added to the call's.
pub fn finish<R: Runtime>(
    gpu: &Gpu<R>,
    (lanes, multiples): (&Lanes, Option<&[Multiple]>),
    [met, marks]: [&Marks; 2],
    (out, chains): (&States, usize),
) {
    let (rows, scalar) = (chains * out.rows, lanes.scalar);
    assert!(rows <= lanes.count && out.size == lanes.size);
    let multiples = multiples.map(|all| {
        assert!(all.len() == rows && all.iter().all(|multiple| multiple.lane < lanes.count));
        let tag = |multiple: &Multiple| {
            let [high, low] = exponent::split(Some(multiple.exponent));
            [high, low, 0, multiple.lane as i32]
        };
        let mantissas = gpu.upload_floats(all.iter().map(|multiple| multiple.mantissa), scalar);
        let tags = gpu.upload(&all.iter().map(tag).collect::<Vec<_>>());
        MultiplesLaunch::new(array(&mantissas, scalar.bytes()), array(&tags, 16))
    });
    // SAFETY: Each unit of one of the chains writes one row of its slot, which `args` has checked, from
    // a lane that is checked above.
    unsafe {
        launch!(finish_lanes(
            args::flat(gpu, rows, [items(lanes), out.items()]),
            out.width(),
            lane_array(lanes),
            multiples,
            args::states(gpu, out, [chains, 1]),
            args::marked(met, chains),
            args::marks(marks, chains),
            chains,
            [scalar, out.buffer.scalar].map(args::storage),
        ));
    }
}

/// Writes the logarithms of a real vector of each of so many `chains`. It waits for their exponents, since
/// multiplying those by ln 2 takes f64.
pub fn finish_logs<R: Runtime>(
    gpu: &Gpu<R>,
    real: &States,
    (out, chains): (&States, usize),
) -> Result<(), Error> {
    assert!(real.rows == 1 && out.rows == 1 && real.first == 0 && real.per_chain == 1);
    let (scalar, width) = (real.buffer.scalar, real.size.div_ceil(4));
    let [stored] =
        gpu.read_launched([real.buffer.exponents.clone().expect("the rows are scaled")])?;
    let power = |pair| exponent::join(pair).unwrap_or(0) as f64 * LN_2;
    let logs: Vec<_> = unpack(&stored).into_iter().map(power).collect();
    let offsets: Vec<_> =
        logs.iter().map(|log| exponent::split(Some(log.round() as i64))).collect();
    let fractions = gpu.upload_floats(logs.iter().map(|log| log - log.round()), scalar);
    // SAFETY: Each unit of one of the chains reads and writes a part of its slot, which `args` has
    // checked. So each chain has an exponent, and an offset and a fraction made of that.
    unsafe {
        launch!(take_logarithms(
            args::flat(gpu, chains * width, [real.items(), out.items()]),
            out.width(),
            args::states(gpu, real, [chains, 1]),
            array(&gpu.upload(&offsets), 8),
            array(&fractions, scalar.bytes()),
            args::states(gpu, out, [chains, 1]),
            chains,
            [scalar, out.buffer.scalar].map(args::storage),
        ));
    }
    Ok(())
}
