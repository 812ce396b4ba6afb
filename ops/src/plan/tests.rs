use rand::prelude::*;

use super::*;
use crate::{Scalar, Semiring, Table};

const H100: Limits = Limits {
    shared_bytes: 227 << 10,
    units: 1024,
    grid: [i32::MAX as u32, 65_535, 65_535],
    buffer_bytes: 20 << 30,
    processors: Some(132),
    loops: usize::MAX,
    f64: true,
    tensor_cores: true,
};

fn problem(size: usize, length: usize, entries: Option<usize>) -> Problem {
    let table = entries.map(|entries| Table { entries, count: 1 });
    Problem { coded: table.is_some(), table, ..Problem::new(size, 1, length, Scalar::F32) }
}

fn plan(problem: &Problem, limits: &Limits) -> Plan {
    Plan::new(problem, limits, &Tuning::default()).unwrap()
}

/// Checks the shared memory and the units of every launch of a product, and of its scans.
fn assert_fits(problem: &Problem, limits: &Limits) {
    let (size, bytes) = (problem.size, problem.scalar.bytes());
    let within = |shared: usize, units: usize| {
        assert!(shared <= limits.shared_bytes && units <= limits.units, "{problem:?} {limits:?}");
    };
    let fits = |fold| match fold {
        Fold::Unit(_) => {}
        Fold::Team(shape) => within(shape.team_bytes(bytes), shape.team * shape.strips()),
        Fold::Cube(shape) => {
            within(shape.fold_bytes(size, bytes), shape.units);
            assert!(4 * shape.width() >= size);
        }
        Fold::Log(shape) => within(shape.shared_bytes(bytes), shape.units()),
        Fold::Trellis(shape) => within(shape.shared_bytes(bytes), shape.units()),
    };
    for rows in [1, size >> usize::from(problem.complex)] {
        let scan = ScanPlan::new(problem, rows, true, limits, &Tuning::default()).unwrap();
        [scan.carry, scan.writers, scan.partials].into_iter().flatten().for_each(fits);
        scan.team.into_iter().for_each(|shape| within(shape.scan_bytes(bytes), shape.team));
    }
    let plan = plan(problem, limits);
    rivals(&plan, problem, limits).into_iter().for_each(fits);
    match plan.family {
        Family::Fold(folds) => folds.into_iter().for_each(fits),
        Family::Tensor(shape, fold) => {
            assert!(limits.tensor_cores && problem.fast);
            within(shape.shared_bytes(), shape.units());
            fits(fold);
        }
        Family::Tree(shape) => within(shape.block_bytes(bytes), shape.units),
    }
}

#[test]
fn every_size_fits_the_smallest_device() {
    for scalar in [Scalar::F32, Scalar::F64] {
        for size in 1..=1024 {
            let problem = Problem { scalar, ..problem(size, 10, None) };
            assert_fits(&problem, &Limits::PORTABLE);
            let family = plan(&problem, &Limits::PORTABLE).family;
            assert!(size > 128 || matches!(family, Family::Fold(_)));
        }
    }
}

/// A problem of any kind, and a device of any kind.
fn any_problem(rng: &mut StdRng) -> (Problem, Limits) {
    let (size, chains, length) = (up_to(rng, 9), up_to(rng, 12), up_to(rng, 22));
    let semirings = [Semiring::Real, Semiring::Real, Semiring::Log, Semiring::MaxPlus];
    let problem = Problem {
        semiring: *semirings.choose(rng).unwrap(),
        fast: rng.random(),
        coded: rng.random(),
        markov: rng.random(),
        ..Problem::new(size, chains, length, if rng.random() { Scalar::F32 } else { Scalar::F64 })
    };
    let complex = problem.semiring == Semiring::Real && size % 2 == 0 && rng.random();
    let limits = Limits {
        shared_bytes: rng.random_range(16..=228) << 10,
        units: 256 << rng.random_range(0..3),
        processors: rng.random_bool(0.5).then_some(up_to(rng, 8)),
        ..if rng.random() { H100 } else { Limits::PORTABLE }
    };
    (Problem { complex, fast: problem.fast && !complex, ..problem }, limits)
}

#[test]
fn any_problem_fits_any_device() {
    let mut rng = StdRng::seed_from_u64(2);
    for _ in 0..500 {
        let (problem, limits) = any_problem(&mut rng);
        assert_fits(&problem, &limits);
    }
}

#[test]
fn any_run_ends_within_the_loop_budget() {
    let mut rng = StdRng::seed_from_u64(3);
    for _ in 0..500 {
        let (problem, limits) = any_problem(&mut rng);
        let limits = Limits { loops: Limits::PORTABLE.loops, ..limits };
        let ends = |fold: Fold, run: usize| {
            let members = if let Fold::Team(shape) = fold { shape.team } else { 1 };
            let loops = run.div_ceil(members) * fold.loops_per_step(problem.size);
            assert!(loops <= limits.loops, "{fold}, run {run}: {problem:?} {limits:?}");
        };

        let plan = plan(&problem, &limits);
        let folds = match plan.family {
            Family::Fold(folds) => folds.to_vec(),
            Family::Tensor(_, fold) => vec![fold; 2],
            Family::Tree(_) => Vec::new(),
        };
        for (pass, fold) in folds.into_iter().enumerate() {
            let run = plan.runs.length(plan.group, plan.segment.min(problem.length), pass == 0);
            ends(fold, run);
        }

        for rows in [1, problem.folded_rows()] {
            let scan = ScanPlan::new(&problem, rows, rng.random(), &limits, &Tuning::default());
            let scan = scan.unwrap();
            let run = scan.run_length(scan.group, scan.segment.min(problem.length), true);
            match scan.team {
                Some(shape) => ends(Fold::Team(shape), run),
                None => [scan.carry[0], scan.writers[0]].into_iter().for_each(|f| ends(f, run)),
            }
            if scan.parallel {
                ends(scan.partials[0], run);
            }
        }
    }
}

#[test]
fn any_scan_visits_every_factor_once_in_order_from_either_end() {
    let mut rng = StdRng::seed_from_u64(4);
    for _ in 0..300 {
        let (problem, limits) = any_problem(&mut rng);
        let rows = if rng.random() { 1 } else { problem.folded_rows() };
        let scan = ScanPlan::new(&problem, rows, rng.random(), &limits, &Tuning::default());
        let scan = scan.unwrap();
        let mut done = 0;
        for segment in scan.segments() {
            assert_eq!((segment.start, segment.word), (done, 1), "{problem:?}");
            assert!((1..=scan.segment).contains(&segment.steps), "{problem:?}");
            done += segment.steps;
            assert_eq!(scan.mirror(segment).start, problem.length - done, "{problem:?}");
        }
        assert_eq!(done, problem.length, "{problem:?}");
    }
}

/// A number of up to `bits` bits, with short ones as likely as long ones.
fn up_to(rng: &mut StdRng, bits: u32) -> usize {
    let bits = rng.random_range(0..=bits);
    rng.random_range(1..=1usize << bits)
}

#[test]
fn segments_and_runs_use_every_factor_once_within_the_scratch() {
    let mut rng = StdRng::seed_from_u64(1);
    for _ in 0..300 {
        let [size, chains, length, entries] = [9, 7, 22, 7].map(|bits| up_to(&mut rng, bits));
        let problem = Problem {
            chains,
            fast: rng.random(),
            ..problem(size, length, rng.random_bool(0.5).then_some(entries))
        };
        let limits = if rng.random() { H100 } else { Limits::PORTABLE };
        let plan = plan(&problem, &limits);
        let scratch = u128::from(Tuning::default().scratch_bytes.min(limits.buffer_bytes));

        let mut next = 0;
        for segment in plan.segments() {
            assert_eq!(segment.start, next, "{problem:?}");
            next += segment.steps * segment.word;
            let run = plan.runs.length(plan.group, segment.steps, true);
            assert!(run >= 2 && run.is_multiple_of(2), "{problem:?}");
            let partials = (plan.group * segment.steps.div_ceil(run)) as u128;
            assert!(partials * problem.matrix_bytes() <= scratch, "{problem:?}");
            if let Family::Fold([Fold::Team(shape), _]) = plan.family {
                assert!(run.is_multiple_of(2 * shape.team), "{problem:?}");
            }
        }
        assert_eq!(next, length, "{problem:?}");

        let rows = if rng.random() { 1 } else { size };
        let scan = ScanPlan::new(&problem, rows, true, &limits, &Tuning::default()).unwrap();
        assert_eq!(scan.segments().map(|segment| segment.steps).sum::<usize>(), length);
        let steps = scan.segment.min(length);
        let run = scan.run_length(scan.group, steps, true);
        let state = problem.matrix_bytes() / size as u128 * rows as u128;
        assert!((scan.group * steps) as u128 * state <= scratch, "{problem:?}");
        assert!(scan.team.is_some() || run <= Tuning::default().longest_run, "{problem:?}");
        if run < steps {
            let partials = (scan.group * steps.div_ceil(run)) as u128;
            assert!(
                run.is_multiple_of(2) && partials * problem.matrix_bytes() <= scratch,
                "{problem:?}"
            );
        }
    }
}

#[test]
fn words_are_used_where_they_pay_and_fit() {
    let word =
        |size, length, entries, limits| plan(&problem(size, length, Some(entries)), &limits).word;
    assert_eq!(word(100, 1 << 22, 100, H100), 2);
    assert_eq!(word(16, 1 << 28, 4, H100), 8);
    assert_eq!(word(100, 1000, 100, H100), 1, "too short to pay");
    assert_eq!(word(200, 1 << 30, 100, H100), 1, "over the budget");
    assert_eq!(word(2, 1 << 30, 1, H100), 1, "too few words");
    assert_eq!(word(2, 1 << 30, 4, Limits::PORTABLE), 1, "no f64");
}

#[test]
fn a_trellis_takes_all_but_a_few_long_chains() {
    let is_trellis = |chains, length| {
        let real = Problem::new(32, chains, length, Scalar::F32);
        let problem = Problem { markov: true, semiring: Semiring::Log, ..real };
        let scan = ScanPlan::new(&problem, 1, true, &H100, &Tuning::default()).unwrap();
        matches!(scan.carry[0], Fold::Trellis(_))
    };
    assert!(is_trellis(8, 512) && is_trellis(64, 512) && is_trellis(64, 4096));
    assert!(!is_trellis(8, 1024) && !is_trellis(32, 4096));
}

#[test]
fn a_size_past_the_largest_buffer_is_refused() {
    let (problem, what) = (problem(8192, 2, None), "scratch for two partial products");
    let refusal = Error::TooLarge { what, bytes: 512 << 20, limit: 128 << 20 };
    assert_eq!(Plan::new(&problem, &Limits::PORTABLE, &Tuning::default()), Err(refusal));
}
