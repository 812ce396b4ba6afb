//! Markov chains, stacks, and log space.

use std::ops::Range;

use burn_chain_ops::{
    Budget, Chains, Factors, ForcedRuns, Grads, GroupedShape, Guesses, Options, RANGE, Scalar,
    Semiring, run,
};
use cubecl::prelude::*;
use rand::prelude::*;

use super::{RUNS, force};
use crate::reference::{Case, Source};
use crate::rig::{Rig, Spec};
use crate::{Needs, Test};

pub const CHAINS: usize = 2;
const LENGTH: usize = 47;

pub fn tests<R: Runtime>() -> Vec<Test<R>> {
    let mut tests = vec![
        Test::new("forget::spread_steps_take_weights", spread),
        Test::new("forget::small_lanes_equal_grouped_ones", small_lanes),
        Test::new("forget::a_sticky_small_chain_is_repaired", sticky),
    ];
    let mut by_both_kernels = |name: &str, test: fn(Rig<R>)| {
        // A Markov chain of size 6 takes grouped steps only if they are forced.
        let grouped = move |mut rig: Rig<R>| {
            rig.tuning.forced.grouped = Some(GroupedShape::new(6, [2, 1], 4, 1));
            test(rig);
        };
        tests.push(Test::new(format!("forget::{name}"), test));
        tests.push(Test::new(format!("forget::{name}_by_grouped_steps"), grouped));
    };
    by_both_kernels("markov_products", products);
    by_both_kernels("symbols_of_a_later_chunk", symbols);
    by_both_kernels("markov_weights_of_any_size", extreme_weights);
    by_both_kernels("logs_that_never_forget", never_forget);
    by_both_kernels("logs_out_of_reach_fall_back", out_of_reach);
    let kinds = [
        (Semiring::Real, Source::Markov),
        (Semiring::Real, Source::Stack),
        (Semiring::Log, Source::Markov),
        (Semiring::Log, Source::Table),
    ];
    for (semiring, source) in kinds {
        for (size, scalar) in [
            (6, Scalar::F32),
            (44, Scalar::F32),
            (50, Scalar::F32),
            (7, Scalar::F64),
            (25, Scalar::F64),
        ] {
            let name = format!("forget::{semiring:?}_{source:?}_{size}_{scalar:?}");
            let test =
                move |rig| every_way(Rig { scalar, ..rig }, draw(semiring, source, [size, LENGTH]));
            let needs = if scalar == Scalar::F64 { Needs::F64 } else { Needs::Nothing };
            tests.push(Test::new(name, test).needing(needs));
        }
    }
    tests
}

/// Vectors through positive factors that keep them near 1, or through the logarithms of such factors.
pub fn draw(semiring: Semiring, source: Source, [size, length]: [usize; 2]) -> Case {
    let mut rng = StdRng::seed_from_u64(size as u64);
    let mut floats = |count: usize, scale: f32| -> Vec<f64> {
        let stored = |x: f32| f64::from(if semiring == Semiring::Real { x } else { x.ln() });
        (0..count).map(|_| stored(scale * rng.random_range(0.2..1.8))).collect()
    };
    let (entries, weights) = match source {
        Source::Table => (3, 0),
        Source::Markov => (1, CHAINS * length),
        _ => (length, 0),
    };
    let floats = Grads {
        matrices: floats(entries * size * size, 1.0 / size as f32),
        weights: floats(weights * size, 1.0),
        start: floats(CHAINS * size, 1.0),
        ..Default::default()
    };
    let indices = (0..CHAINS * length).map(|_| rng.random_range(0..3)).collect();
    let options = Options { semiring, ..Options::new(&[CHAINS, 1], length, size) };
    Case { source, options, floats, exponents: vec![], indices, lengths: vec![] }
}

/// The largest error of a call in units of what is promised, its grouped runs, and why it was repaired.
fn call<R: Runtime>(rig: &Rig<R>, case: &Case) -> (f64, Option<Guesses>, u32) {
    let (spec, (gpu, meter)) = (case.upload(rig), rig.metered());
    let out = run(&gpu, &rig.tuning, &Chains::new(spec.clone())).unwrap().values;
    rig.assert_bounds(rig.plan(&spec), meter.peak(), [&out].into_iter());
    let got = rig.download(out);
    let unit = if rig.scalar == Scalar::F64 { f64::EPSILON } else { f64::from(f32::EPSILON) / 2.0 };
    let Grads { matrices, weights, start, .. } = &case.floats;
    let finite = matrices.iter().chain(weights).chain(start).filter(|x| x.is_finite());
    let largest = finite.fold(1.0, |largest, x| x.abs().max(largest));
    let error = |(&got, want): (&f64, f64)| {
        let bound = match case.options.semiring {
            Semiring::Real => (LENGTH * case.options.size) as f64 * want.abs(),
            _ => 2.0 * want.abs() + 2.0 * LENGTH as f64 * largest,
        };
        let error = if got == want { 0.0 } else { (got - want).abs() / (unit * bound) };
        if error.is_nan() { f64::INFINITY } else { error }
    };
    let wanted = case.solve(&vec![1.0; got.len()]).values;
    assert_eq!(wanted.len(), got.len());
    (got.iter().zip(wanted).map(error).fold(0.0, f64::max), meter.guesses(), meter.reasons())
}

/// Checks a call's result, and returns the rest.
fn check<R: Runtime>(rig: &Rig<R>, case: &Case) -> (Option<Guesses>, u32) {
    let (error, guesses, reasons) = call(rig, case);
    assert!(error <= 1.0, "{error} times the bound: {:?}", case.options);
    (guesses, reasons)
}

/// From either side and either end, as whole chains and as runs whose joins need repair.
fn every_way<R: Runtime>(mut rig: Rig<R>, mut case: Case) {
    for (transposed, reversed) in [(false, false), (true, false), (false, true), (true, true)] {
        (case.options.transposed, case.options.reversed) = (transposed, reversed);
        force(&mut rig, ForcedRuns { lead: 2, ..RUNS });
        assert!(check(&rig, &case).0.unwrap().repaired > 0);
        force(&mut rig, ForcedRuns { length: 2 * LENGTH, ..RUNS });
        assert_eq!(check(&rig, &case).0.unwrap().runs, CHAINS);
    }
    if case.options.semiring == Semiring::Log {
        force(&mut rig, RUNS);
        case.floats.end = case.floats.start[..case.options.size].to_vec();
        assert!(check(&rig, &case).0.unwrap().runs > CHAINS);
    }
}

fn spread<R: Runtime>(mut rig: Rig<R>) {
    let shape = GroupedShape::new(27, [2, 2], 2, 3);
    for shape in [shape.spread(3), shape.spread(3).in_parts(2), shape.in_parts(5)] {
        rig.tuning.forced.grouped = Some(shape);
        every_way(
            Rig { gpu: rig.gpu.clone(), ..rig },
            draw(Semiring::Log, Source::Markov, [27, LENGTH]),
        );
    }
}

/// The lanes fill several cubes, and a small budget cuts their steps into several launches.
fn small_lanes<R: Runtime>(mut rig: Rig<R>) {
    force(&mut rig, ForcedRuns { lead: 3, length: 6, ..RUNS });
    for (semiring, size) in [(Semiring::Real, 1), (Semiring::Real, 13), (Semiring::Log, 13)] {
        let spec = draw(semiring, Source::Markov, [size, 700]).upload(&rig);
        (rig.tuning.forced.grouped, rig.gpu.limits.budget) =
            (Some(GroupedShape::new(size, [1, 1], 4, 1)), None);
        rig.assert_plans(&spec, "by grouped");
        let grouped = rig.values(&spec);
        rig.tuning.forced.grouped = None;
        for budget in [None, Some(Budget { work: 1 << 22, ..Budget::MODEST })] {
            rig.gpu.limits.budget = budget;
            rig.assert_plans(&spec, "by a unit to a lane");
            assert_eq!(rig.values(&spec), grouped, "{semiring:?} of size {size}");
        }
    }
}

/// Every join fails at first, and the default plan's allowance is less than a whole round of repairs.
fn sticky<R: Runtime>(mut rig: Rig<R>) {
    rig.gpu.limits.processors = Some(132);
    let mut case = draw(Semiring::Log, Source::Markov, [33, 150_000]);
    for (at, entry) in case.floats.matrices.iter_mut().enumerate() {
        *entry = f64::from((0.15 * entry.exp() + 0.85 * f64::from(at % 34 == 0)).ln() as f32);
    }
    let (spec, (gpu, meter)) = (case.upload(&rig), rig.metered());
    rig.assert_plans(&spec, "by a unit to a lane");
    run(&gpu, &rig.tuning, &Chains::new(spec)).unwrap();
    let guesses = meter.guesses().expect("the runs meet");
    assert!(guesses.repaired > guesses.runs / 2, "{guesses:?}");
}

fn products<R: Runtime>(mut rig: Rig<R>) {
    force(&mut rig, RUNS);
    let mut case = draw(Semiring::Real, Source::Markov, [6, LENGTH]);
    case.floats.start.clear();
    assert_eq!(check(&rig, &case).0.unwrap().repaired, 0);
}

/// Symbols that name each position's own weights change nothing. A later chunk, from the state that the first
/// left, equals the whole.
fn symbols<R: Runtime>(mut rig: Rig<R>) {
    force(&mut rig, RUNS);
    for transposed in [false, true] {
        let mut case = draw(Semiring::Log, Source::Markov, [6, LENGTH]);
        case.options.transposed = transposed;
        let (whole, wanted) = (case.upload(&rig), case.solve(&[1.0; CHAINS * 6]).values);
        let Factors::Markov { transition, weights, .. } = &whole.factors else { unreachable!() };
        let chunk = |positions: Range<usize>, start: &[f64]| {
            let (length, continuing) = (positions.len(), positions.start > 0);
            let symbols =
                Some(rig.integers(&positions.map(|at| at as i32).collect::<Vec<_>>(), &[length]));
            let factors = Factors::Markov {
                transition: transition.clone(),
                weights: weights.clone(),
                symbols,
            };
            let mut spec =
                Spec::of(factors, Options { length, continuing, ..whole.options.clone() });
            spec.start = Some(rig.floats(start, &[CHAINS, 1, 6]));
            let (gpu, meter) = rig.metered();
            let out = run(&gpu, &rig.tuning, &Chains::new(spec)).unwrap().values;
            assert!(meter.guesses().is_some());
            rig.download(out)
        };
        let got = chunk(20..LENGTH, &chunk(0..20, &case.floats.start));
        assert!(got.iter().zip(&wanted).all(|(x, y)| (x - y).abs() < 1e-5), "{got:?}, {wanted:?}");
    }
}

/// Whole rows of weights may be of any size and sign. One that is uneven past all reach is repaired.
fn extreme_weights<R: Runtime>(mut rig: Rig<R>) {
    force(&mut rig, RUNS);
    let mut case = draw(Semiring::Real, Source::Markov, [6, LENGTH]);
    for (at, weight) in case.floats.weights.iter_mut().enumerate() {
        *weight *= [-(2f64.powi(120)), 2f64.powi(-120)][at / 6 % LENGTH % 2];
        *weight *= if at / 6 % LENGTH == LENGTH - 1 { 2f64.powi(-120) } else { 1.0 };
    }
    let (guesses, reasons) = check(&rig, &case);
    assert!(guesses.unwrap().repaired == 0 && reasons == 0);
    case.floats.weights[6 * 20] = 2f64.powi(-120);
    assert_eq!(check(&rig, &case).1 & RANGE, RANGE);
}

/// Forbidden transitions keep two blocks apart, and one state is impossible at the end.
fn never_forget<R: Runtime>(mut rig: Rig<R>) {
    let mut case = draw(Semiring::Log, Source::Markov, [6, LENGTH]);
    let apart = case.floats.matrices.iter_mut().enumerate().filter(|(at, _)| at / 18 != at % 6 / 3);
    apart.for_each(|(_, entry)| *entry = f64::NEG_INFINITY);
    case.floats.weights[6 * LENGTH - 1] = f64::NEG_INFINITY;
    force(&mut rig, RUNS);
    assert!(check(&rig, &case).0.unwrap().repaired > 0);
    force(&mut rig, ForcedRuns { checked: false, ..RUNS });
    assert!(call(&rig, &case).0 > 100.0);
}

/// A finite logarithm with no exponential, in each argument, sends the call to its other route.
fn out_of_reach<R: Runtime>(mut rig: Rig<R>) {
    force(&mut rig, RUNS);
    for (argument, far) in [(0, -200.0), (1, -200.0), (2, -200.0), (1, 1e6)] {
        let mut case = draw(Semiring::Log, Source::Markov, [6, LENGTH]);
        let Grads { matrices, weights, start, .. } = &mut case.floats;
        [matrices, weights, start][argument][7] = far;
        assert_eq!(check(&rig, &case).0, None, "{far} in argument {argument}");
    }
}
