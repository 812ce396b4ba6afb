//! What holds of the plan of any problem, on any device.

use rand::prelude::*;

use super::{H100, context, product};
use crate::Scalar::{F32, F64};
use crate::Semiring::{Log, MaxPlus, Real};
use crate::algo::apply::ApplyPlan;
use crate::algo::common::{Context, Fold, Segment};
use crate::algo::product::{Reducer, candidates};
use crate::algo::scan::{ScanMethod, ScanPlan};
use crate::device::Marks;
use crate::kernels::common::mark_array::joined_pitch;
use crate::kernels::spread;
use crate::kernels::unit::LOOPS_PER_STEP;
use crate::spec::SourceKind::{self, Complex, Markov, Scaled, Stack};
use crate::spec::Table;
use crate::spec::{Request, Yield};
use crate::{ForwardPlan, Limits, Problem};

/// A number of up to `bits` bits, with short ones as likely as long ones.
fn up_to(rng: &mut StdRng, bits: u32) -> usize {
    let bits = rng.random_range(0..=bits);
    rng.random_range(1..=1usize << bits)
}

fn pick<T: Copy>(rng: &mut StdRng, among: &[T]) -> T {
    *among.choose(rng).unwrap()
}

/// Checks problems whose size, chains and steps have up to so many bits, each on a device of its own.
pub fn for_any(bits: [u32; 3], count: usize, check: impl Fn(Context, &mut StdRng)) {
    let rng = &mut StdRng::seed_from_u64(1);
    for _ in 0..count {
        let [size, chains, steps] = bits.map(|bits| up_to(rng, bits));
        let (entries, count) = (up_to(rng, 7), up_to(rng, 12).min(chains));
        let table = SourceKind::Table(Table { entries, count });
        let semiring = if size > 512 { Real } else { pick(rng, &[Real, Real, Log, MaxPlus]) };
        let only_real = if semiring == Real { 2 - size % 2 } else { 0 };
        let source = pick(rng, &[Stack, table, table, Markov, Scaled, Complex][..4 + only_real]);
        let (scalar, fast, ragged) = (pick(rng, &[F32, F64]), rng.random(), rng.random_bool(0.3));
        let shared = source == Markov || (source == table && count == 1);
        let problem =
            Problem { size, chains, steps, scalar, semiring, source, shared, ragged, fast };
        let known = pick(rng, &[H100, Limits::PORTABLE]);
        let other = Limits {
            shared_bytes: rng.random_range(16..=228) << 10,
            units: 256 << rng.random_range(0..3),
            processors: rng.random_bool(0.5).then_some(up_to(rng, 8)),
            ..known
        };
        check(context(&problem, &pick(rng, &[known, other])), rng);
    }
}

/// Checks the shared memory and the units of every launch of a product, and of its scans.
fn assert_fits(context @ Context { problem, limits, .. }: Context) {
    let (size, bytes) = (problem.size, problem.scalar.bytes());
    let within = |shared: usize, units: usize| {
        assert!(shared <= limits.shared_bytes && units <= limits.units, "{problem:?} {limits:?}");
    };
    let fits = |fold| match fold {
        Fold::Unit(_) => {}
        Fold::Tiled(shape) => {
            within(shape.fold_bytes(size, bytes), shape.units);
            assert!(4 * shape.width() >= size);
        }
        Fold::Log(shape) => within(shape.shared_bytes(bytes), shape.units()),
    };
    for rows in [1, size >> usize::from(problem.source == Complex)] {
        Fold::carrying(context, rows).unwrap().into_iter().for_each(fits);
        match ScanPlan::new(context, rows, true).unwrap().method {
            ScanMethod::Block(shape) => within(shape.scan_bytes(bytes), shape.chunks),
            ScanMethod::Staged(shape) => within(shape.shared_bytes(bytes), shape.units()),
            ScanMethod::Hmm(shape) => within(shape.shared_bytes(bytes), shape.units()),
            ScanMethod::Spread(shape) => within(shape.shared_bytes(), shape.units()),
            ScanMethod::Serial(_) | ScanMethod::ReduceThenScan(_) => {}
            ScanMethod::Extended(_) => panic!("only a repair is extended"),
        }
    }
    let plan = product(problem, limits);
    for kernel in candidates(&plan, limits).into_iter().chain(plan.reducers) {
        match kernel {
            Reducer::Fold(fold) => fits(fold),
            Reducer::Block(shape) => {
                within(shape.reduce_bytes(bytes), shape.chunks * shape.panels())
            }
            Reducer::Mma { shape, fallback, .. } => {
                assert!(limits.tensor_cores && problem.fast && problem.semiring == Real);
                within(shape.shared_bytes(), shape.units());
                fits(Fold::Tiled(fallback));
            }
            Reducer::Tree(shape) => within(shape.gemm_bytes(bytes), shape.units),
        }
    }
}

#[test]
fn any_problem_fits_any_device_and_every_size_fits_the_smallest() {
    for_any([9, 12, 22], 1000, |context, _| assert_fits(context));
    for problem in (1..=1024).flat_map(|d| [F32, F64].map(|scalar| Problem::new(d, 1, 10, scalar)))
    {
        assert_fits(context(&problem, &Limits::PORTABLE));
        let [kernel, _] = product(&problem, &Limits::PORTABLE).reducers;
        assert!(problem.size > 128 || matches!(kernel, Reducer::Fold(_) | Reducer::Block(_)));
    }
}

#[test]
fn any_run_ends_within_the_loop_budget() {
    for_any([9, 12, 22], 1000, |Context { problem, limits, .. }, rng| {
        let limits = &Limits { loops: Limits::PORTABLE.loops, ..*limits };
        let (plan, size) = (product(problem, limits), problem.size);
        for (at, kernel) in plan.reducers.into_iter().enumerate() {
            let run = plan.runs.pass(plan.group, plan.segment.min(problem.steps), at == 0).run;
            let loops = match kernel {
                Reducer::Fold(fold) => run * fold.loops_per_step(size),
                Reducer::Block(shape) => run.div_ceil(shape.chunks) * LOOPS_PER_STEP,
                Reducer::Mma { fallback, .. } => run * Fold::Tiled(fallback).loops_per_step(size),
                Reducer::Tree(_) => 0,
            };
            assert!(loops <= limits.loops, "{kernel}, run {run}: {problem:?} {limits:?}");
        }
        for rows in [1, problem.folded_rows()] {
            let scan = ScanPlan::guessing(context(problem, limits), rows, rng.random()).unwrap();
            let guessed = scan.guess.zip(scan.fold());
            let guessed =
                guessed.map_or(0, |(guess, fold)| guess.length * fold.loops_per_step(size));
            let run = scan.pass(scan.group, scan.piece.min(problem.steps)).run;
            let carrying = scan.fold().map_or(0, |fold| run * fold.loops_per_step(size));
            let loops = match scan.method {
                ScanMethod::Serial(_) => carrying,
                ScanMethod::ReduceThenScan(by) => {
                    carrying.max(run * by.reducers[0].loops_per_step(size))
                }
                ScanMethod::Block(shape) => run.div_ceil(shape.chunks) * LOOPS_PER_STEP,
                ScanMethod::Spread(_) => run * spread::LOOPS_PER_STEP,
                ScanMethod::Staged(_) => run * crate::kernels::staged::LOOPS_PER_STEP,
                ScanMethod::Hmm(shape) => run * shape.loops_per_step(),
                ScanMethod::Extended(_) => panic!("only a repair is extended"),
            };
            assert!(loops.max(guessed) <= limits.loops, "{scan}: {problem:?} {limits:?}");

            // A repair may take every step of a segment in one cube.
            if let Ok(repair) = ScanPlan::extended(context(problem, limits), rows, rng.random()) {
                let ScanMethod::Extended(by) = repair.method else { panic!("{repair}") };
                assert!(repair.segment * by.shape.loops_per_step() <= limits.loops, "{problem:?}");
            }
        }
    });
}

#[test]
fn segments_and_runs_use_every_factor_once_in_order_within_the_scratch() {
    for_any([9, 12, 22], 1000, |context @ Context { problem, limits, tuning }, rng| {
        let (plan, scratch) = (product(problem, limits), tuning.scratch_budget(limits) as u128);
        let assert_runs = |group: usize, steps: usize, run: usize| {
            let partials = (group * steps.div_ceil(run)) as u128 * problem.matrix_bytes();
            assert!(run >= 2 && run.is_multiple_of(2) && partials <= scratch, "{problem:?}");
        };
        let end = plan.segments().fold(0, |next, Segment { start, steps, word }| {
            assert_eq!(start, next, "{problem:?}");
            let run = plan.runs.pass(plan.group, steps, true).run;
            assert_runs(plan.group, steps, run);
            if let Reducer::Block(shape) = plan.reducers[0] {
                assert!(run.is_multiple_of(2 * shape.chunks), "{problem:?}");
            }
            start + steps * word
        });
        assert_eq!(end, problem.steps, "{problem:?}");

        let (rows, keeps) = (pick(rng, &[1, problem.folded_rows(), problem.size]), rng.random());
        let scan = ScanPlan::guessing(context, rows, keeps).unwrap();
        let end = scan.segments().fold(0, |next, segment @ Segment { start, steps, word }| {
            assert_eq!((start, word), (next, 1), "{problem:?}");
            assert!((1..=scan.segment).contains(&steps), "{problem:?}");
            assert_eq!(scan.mirror(segment).start, problem.steps - start - steps, "{problem:?}");
            start + steps
        });
        assert_eq!(end, problem.steps, "{problem:?}");
        let [whole, steps] = [scan.segment, scan.piece].map(|most| most.min(problem.steps));
        let (run, kept) = (scan.pass(scan.group, steps).run, (scan.group * whole * rows) as u128);
        assert!(!keeps || kept * problem.row_bytes() <= scratch, "{problem:?}");
        let is_cut = scan.fold().is_some_and(|fold| !fold.is_sliced() || run < steps)
            && scan.guess.is_none();
        assert!(!is_cut || run <= tuning.longest_run, "{problem:?}");
        if run < steps {
            assert_runs(scan.group, steps, run);
        }
    });
}

/// The bounds are those that `ChainPlan::scratch_bytes` promises, with no words and with them.
#[test]
fn scratch_is_bounded_at_any_length_and_batch() {
    for_any([10, 28, 34], 6000, |context @ Context { problem, limits, .. }, rng| {
        let (rows, biased) = pick(rng, &[(problem.size, false), (1, false), (1, true)]);
        let request = Request {
            rows,
            has_start: rows == 1,
            has_bias: biased,
            has_end: false,
            result: Yield::Every,
        };
        let assert_bounded = |plan: ForwardPlan, gibibytes: u64| {
            let plan = plan.with_repair(context, request);
            let marks = Marks::bytes(problem.chains, joined_pitch(problem.size));
            let bound = marks + u128::from(gibibytes << 30);
            assert!(u128::from(plan.scratch_bytes()) <= bound, "{problem:?}: {plan}");
        };
        let (plan, scan) =
            (product(problem, limits), ScanPlan::guessing(context, rows, biased).unwrap());
        let bound = if plan.word() > 1 { 5 } else { 3 };
        assert_bounded(ForwardPlan::Product(plan), bound);
        assert_bounded(ForwardPlan::Scan(scan, biased), 3);
        if matches!(scan.method, ScanMethod::ReduceThenScan(_)) && scan.group == problem.chains {
            assert_bounded(ForwardPlan::Apply(ApplyPlan::new(context, rows).unwrap()), bound);
        }
    });
}
