//! Scans whose runs start from a guess: every state, marginals, best paths and gradients.

use burn_chain_ops::{Budget, Chains, ForcedRuns, Guesses, Scale, Semiring, Upstream, Yield};
use burn_chain_ops::{Grads, gradients, run};
use cubecl::prelude::*;

use super::sources::{CHAINS, draw};
use super::{RUNS, force};
use crate::Test;
use crate::reference::{Case, Source};
use crate::rig::{Rig, yielding};

const SIZE: usize = 10;
const LENGTH: usize = 47;

pub fn tests<R: Runtime>() -> Vec<Test<R>> {
    use Yield::{Every, Last, Marginals, Path};
    use {Semiring::*, Source::*};
    let mut tests = vec![
        Test::new("forget::scans::signed_recurrences", recurrences),
        Test::new("forget::scans::a_faint_block_needs_the_check", faint_block),
        Test::new("forget::scans::logs_in_two_blocks_need_the_check", two_blocks),
        Test::new("forget::scans::only_the_gradient_remembers", gradient_remembers),
        Test::new("forget::scans::a_short_budget_cuts_only_the_other_route", short_budget),
        Test::new("forget::scans::the_gaps_choose", gaps_choose),
        Test::new("forget::scans::ties_go_to_the_lowest_state", ties),
        Test::new("forget::scans::a_path_in_slices", |rig| {
            every_way(rig, of_size(MaxPlus, Markov, Path, [70, LENGTH]))
        }),
    ];
    for (semiring, source, result) in [
        (Real, Stack, Every),
        (Real, Stack, Last),
        (Real, Markov, Every),
        (Log, Markov, Marginals),
        (Log, Stack, Last),
        (Log, Table, Every),
        (MaxPlus, Markov, Path),
    ] {
        let name = format!("forget::scans::{semiring:?}_{source:?}_{result:?}");
        tests
            .push(Test::new(name, move |rig| every_way(rig, of(semiring, source, result, LENGTH))));
    }
    tests
}

fn of(semiring: Semiring, source: Source, result: Yield, length: usize) -> Case {
    of_size(semiring, source, result, [SIZE, length])
}

fn of_size(semiring: Semiring, source: Source, result: Yield, [size, length]: [usize; 2]) -> Case {
    let mut case = draw(semiring, source, [size, length]);
    case.options.result = result;
    if semiring != Semiring::Real && result != Yield::Every {
        case.floats.end = case.floats.start[..size].to_vec();
    }
    case
}

/// Leaves the planner no scan that keeps a small vector on the chip.
fn with_folds<R: Runtime>(mut rig: Rig<R>) -> Rig<R> {
    (rig.tuning.hmm.long_steps, rig.tuning.hmm.spare_runs) = (0, 0);
    rig
}

/// What a call and its backward pass gave.
struct Outcome {
    /// The largest error of any result or gradient, in units of what is promised.
    error: f64,
    guesses: [Option<Guesses>; 2],
}

fn call<R: Runtime>(rig: &Rig<R>, case: &Case) -> Outcome {
    let (spec, result, length) = (case.upload(rig), case.options.result, case.options.length);
    let seen = if result == Yield::Marginals { Yield::Last } else { result };
    let shape = yielding(spec.clone(), seen).shapes().values;
    let upstream: Vec<_> =
        (0..shape.iter().product()).map(|at: usize| (at % 3 + 1) as f64).collect();
    let solution = case.solve(&upstream);
    let is_signed = case.options.semiring == Semiring::Real && !case.floats.bias.is_empty();
    let error = |got, wanted: &[f64], is_log: bool| {
        let (got, peak) = (rig.download(got), wanted.iter().fold(0.0, |peak, x| x.abs().max(peak)));
        assert_eq!(got.len(), wanted.len());
        let unit = (length * SIZE) as f64 * f64::from(f32::EPSILON) / 2.0;
        let one = |(&got, &want): (&f64, &f64)| {
            let scale = if is_log {
                1.0
            } else if is_signed {
                peak
            } else {
                want.abs()
            };
            // The type cannot hold what is below its range.
            let underflows = got.abs().max(want.abs()) < f32::MIN_POSITIVE.into();
            let error =
                if got == want || underflows { 0.0 } else { (got - want).abs() / (unit * scale) };
            if error.is_nan() { f64::INFINITY } else { error }
        };
        got.iter().zip(wanted).map(one).fold(0.0, f64::max)
    };

    let ((gpu, meter), chains) = (rig.metered(), Chains::new(spec.clone()));
    let out = run(&gpu, &rig.tuning, &chains).unwrap();
    let (floats, ints) = out.clone().into_lists();
    rig.assert_bounds(rig.plan(&spec), meter.peak(), floats.iter().chain(&ints));
    let is_log = case.options.semiring != Semiring::Real && result != Yield::Marginals;
    let mut outcome = Outcome {
        error: error(out.values, &solution.values, is_log),
        guesses: [meter.guesses(); 2],
    };
    if out.path.is_some_and(|path| rig.download_integers(path) != solution.path) {
        outcome.error = f64::INFINITY;
    }
    if result != Yield::Marginals {
        let (gpu, meter) = rig.metered();
        let upstream = Upstream { values: rig.floats(&upstream, &shape), scale: Scale::Plain };
        let wanted = spec.floats().map(|float| float.is_some());
        let found = gradients(&gpu, &rig.tuning, &chains, upstream, wanted).unwrap();
        let handles: Vec<_> = found.clone().into_iter().flatten().collect();
        rig.assert_bounds(rig.backward_plan(&spec), meter.peak(), handles.iter());
        for (got, wanted) in found.zip(solution.gradients) {
            outcome.error = got.map_or(0.0, |got| error(got, &wanted, false)).max(outcome.error);
        }
        outcome.guesses[1] = meter.guesses();
    }
    outcome
}

#[track_caller]
fn check<R: Runtime>(rig: &Rig<R>, case: &Case) -> [Option<Guesses>; 2] {
    let Outcome { error, guesses } = call(rig, case);
    assert!(error <= 1.0, "{error} times the bound, by the {}", rig.plan(&case.upload(rig)));
    guesses
}

/// From either end, in runs that meet at once, in runs that take more rounds, and in several segments.
fn every_way<R: Runtime>(rig: Rig<R>, mut case: Case) {
    let mut rig = with_folds(rig);
    let guesses_back =
        case.options.semiring != Semiring::Log || case.options.result != Yield::Every;
    for reversed in [false, true] {
        case.options.reversed = reversed;
        for length in [20, 2] {
            force(&mut rig, ForcedRuns { length, lead: length, ..RUNS });
            let [forward, backward] = check(&rig, &case);
            assert_eq!(backward.is_some(), guesses_back);
            assert!(length > 2 || forward.unwrap().repaired > 0);
            assert!(forward.unwrap().runs > CHAINS);
        }
    }
    rig.tuning.scratch_bytes = (4 * case.options.size * CHAINS * 36) as u64;
    (rig.tuning.longest_run, rig.tuning.cube_spare) = (16, usize::from(u16::MAX) << 8);
    force(&mut rig, RUNS);
    assert!(check(&rig, &case)[0].is_some());
}

/// The factors shrink a vector, and have both signs.
fn recurrences<R: Runtime>(mut rig: Rig<R>) {
    let mut case = of(Semiring::Real, Source::Table, Yield::Every, 200);
    let Grads { matrices, bias, .. } = &mut case.floats;
    matrices.iter_mut().for_each(|entry| *entry = f64::from((*entry * 3.0 - 0.3) as f32));
    *bias = (0..CHAINS * 200 * SIZE).map(|at| (at * at % 17) as f64 - 8.0).collect();
    force(&mut rig, ForcedRuns { length: 16, patience: 48, ..RUNS });
    assert!(check(&rig, &case).iter().all(Option::is_some));
}

/// Keeps the two halves of the states apart.
fn separate(case: &mut Case, zero: f64) {
    let entries = case.floats.matrices.iter_mut().enumerate();
    let apart = entries.filter(|(at, _)| at / SIZE % SIZE / 5 != at % SIZE / 5);
    apart.for_each(|(_, entry)| *entry = zero);
}

/// It is right after many rounds and by the other route, and wrong with no check.
fn needs_the_check<R: Runtime>(mut rig: Rig<R>, case: &Case) {
    force(&mut rig, RUNS);
    assert!(check(&rig, case)[0].unwrap().repaired > 0);
    force(&mut rig, ForcedRuns { patience: 0, ..RUNS });
    assert_eq!(check(&rig, case), [None; 2]);
    force(&mut rig, ForcedRuns { checked: false, ..RUNS });
    assert!(call(&rig, case).error > 100.0);
}

/// In norm every run agrees with the one before, since the second block fades.
fn faint_block<R: Runtime>(rig: Rig<R>) {
    let mut case = of(Semiring::Real, Source::Stack, Yield::Every, LENGTH);
    separate(&mut case, 0.0);
    let entries = case.floats.matrices.iter_mut().enumerate();
    entries.for_each(|(at, entry)| *entry *= if at % SIZE < 5 { 4.0 } else { 0.5 });
    needs_the_check(rig, &case);
}

fn two_blocks<R: Runtime>(rig: Rig<R>) {
    let mut case = of(Semiring::Log, Source::Markov, Yield::Marginals, LENGTH);
    separate(&mut case, f64::NEG_INFINITY);
    needs_the_check(with_folds(rig), &case);
}

/// A cycle through the states, which never forgets.
fn cycle(case: &mut Case) {
    let entries = case.floats.matrices.iter_mut().enumerate();
    entries.for_each(|(at, entry)| *entry = f64::from((at / SIZE + 1) % SIZE == at % SIZE).ln());
}

/// The guess happens to be the true state throughout, so only the backward pass's runs fail to meet.
fn gradient_remembers<R: Runtime>(rig: Rig<R>) {
    let (mut rig, mut case) =
        (with_folds(rig), of(Semiring::Log, Source::Markov, Yield::Marginals, LENGTH));
    cycle(&mut case);
    case.floats.weights.fill(0.0);
    case.floats.start.fill(0.0);
    force(&mut rig, ForcedRuns { patience: 0, ..RUNS });
    assert_eq!(check(&rig, &case)[0].unwrap().repaired, 0);
}

/// A launch has time for all of a vector's steps, or for half of them. It has none for as many of whole matrices, or for
/// one unit to take them all.
fn short_budget<R: Runtime>(rig: Rig<R>) {
    use {Semiring::*, Source::*, Yield::*};
    let mut rig = with_folds(rig);
    for (semiring, source, result, [work, loops], runs) in [
        (Log, Markov, Marginals, [1_920_000, 1 << 20], 20),
        (Log, Markov, Last, [960_000, 1 << 20], 10),
        (MaxPlus, Markov, Path, [1_920_000, 1 << 13], 20),
        (Real, Markov, Every, [1 << 30, 1 << 12], 20),
        (Real, Stack, Every, [1 << 30, 1 << 12], 10),
    ] {
        rig.gpu.limits.budget = Some(Budget { work, loops: loops as usize, ..Budget::MODEST });
        if loops < 1 << 20 {
            rig.tuning.cube_spare = 1 << 20;
        }
        let mut case = of(semiring, source, result, 300);
        for reversed in [false, true] {
            case.options.reversed = reversed;
            force(&mut rig, ForcedRuns { length: 30, lead: 30, ..RUNS });
            let plan = rig.backward_plan(&yielding(case.upload(&rig), Last)).to_string();
            assert!(!plan.contains("segments 1,"), "{plan}");
            assert_eq!(check(&rig, &case)[1].unwrap().runs, runs * CHAINS, "{plan}");
            force(&mut rig, ForcedRuns { length: 2, lead: 2, patience: 0, ..RUNS });
            assert_eq!(check(&rig, &case)[1], None);
            let (gpu, meter) = rig.metered();
            run(&gpu, &rig.tuning, &Chains::new(case.upload(&rig))).unwrap();
            assert!(meter.budgets()[1] <= 1.0, "{plan}");
        }
    }
}

/// With nothing forced, a chain that forgets slowly gets more rounds, and one that never does is given up.
fn gaps_choose<R: Runtime>(rig: Rig<R>) {
    let (mut rig, mut case) =
        (with_folds(rig), of(Semiring::Log, Source::Markov, Yield::Marginals, 2000));
    (rig.tuning.forget.launch_cost, rig.tuning.cube_spare) = (1, usize::from(u16::MAX) << 8);
    (rig.gpu.limits.processors, rig.gpu.limits.loops) = (Some(64), usize::MAX);
    rig.assert_plans(&case.upload(&rig), "unless runs of 64 from a guess meet");
    assert_eq!(check(&rig, &case)[0].unwrap().repaired, 0);
    (0..SIZE).for_each(|state| case.floats.matrices[state * (SIZE + 1)] = 1.5);
    assert!(check(&rig, &case)[0].unwrap().repaired > 0);
    cycle(&mut case);
    assert_eq!(check(&rig, &case)[0], None);
}

/// Scores are small multiples of a half, so many paths tie exactly.
fn ties<R: Runtime>(mut rig: Rig<R>) {
    let mut case = of(Semiring::MaxPlus, Source::Markov, Yield::Path, LENGTH);
    let floats = case.floats.as_mut().into_iter().flatten();
    floats.for_each(|score| *score = (*score * 2.0).round() / 2.0);
    force(&mut rig, RUNS);
    assert!(check(&rig, &case).iter().all(Option::is_some));
}
