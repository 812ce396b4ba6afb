//! The trellis kernels, with runs and levels shrunk so that small inputs cross their boundaries.

use burn_chain_ops::{self as ops, ABSENT, Chains, Factors, Grads, KEPT, OPENING, Options};
use burn_chain_ops::{Scalar, Semiring, Yield};
use cubecl::prelude::*;
use rand::prelude::*;

use crate::reference::{Case, Source};
use crate::rig::{Rig, Spec, yielding};
use crate::{Needs, Test};

const NEVER: f64 = f64::NEG_INFINITY;
const RESULTS: [(Semiring, Yield); 4] = [
    (Semiring::Log, Yield::Marginals),
    (Semiring::Log, Yield::Last),
    (Semiring::MaxPlus, Yield::Path),
    (Semiring::MaxPlus, Yield::Last),
];

/// The chains, their length, the fewest positions in a run, and the largest score. Scores within 4 of zero suit the
/// real product, those within 256 do not, and with 0 every path ties.
type Shape = (usize, usize, usize, i32);

/// One run of less and of more than a tile, several levels with a short last run, and runs in more than one cube.
const SHAPES: [Shape; 7] = [
    (1, 1, 99, 4),
    (3, 17, 99, 256),
    (131, 5, 99, 4),
    (1, 161, 1, 4),
    (2, 96, 1, 0),
    (3, 47, 1, 256),
    (45, 35, 1, 4),
];

pub fn tests<R: Runtime>() -> Vec<Test<R>> {
    use {Scalar::*, Semiring::*};
    let settings = [
        (Log, 1, F32),
        (Log, 3, F32),
        (Log, 10, F32),
        (Log, 6, F64),
        (MaxPlus, 3, F32),
        (MaxPlus, 17, F32),
    ];
    let test = |(semiring, size, scalar)| {
        let name = format!("small_logs::{semiring:?}_{size}_{scalar:?}_matches_the_loop");
        let needs = if scalar == F64 { Needs::F64 } else { Needs::Nothing };
        Test::new(name, move |rig| matches_the_loop(Rig { scalar, ..rig }, semiring, size))
            .needing(needs)
    };
    let others = [
        Test::new("small_logs::symbols_and_masks_match_a_scan", symbols_and_masks_match_a_scan),
        Test::new("small_logs::a_nan_spoils_only_its_chain", a_nan_spoils_only_its_chain),
        Test::new("small_logs::far_entries_are_marked", far_entries_are_marked),
        Test::new("small_logs::a_long_chain_does_not_drift", a_long_chain_does_not_drift),
    ];
    settings.map(test).into_iter().chain(others).collect()
}

fn force<R: Runtime>(rig: &mut Rig<R>, shortest_run: usize) {
    let params = &mut rig.tuning.trellis;
    (params.fewest_positions, params.unrivalled_size) = (0, usize::MAX);
    (params.shortest_run, params.level_run) = (shortest_run, 2);
}

/// A tenth of the scores are −∞. The others add up exactly.
fn random_case(rng: &mut StdRng, options: (Semiring, Yield), size: usize, shape: Shape) -> Case {
    let ((semiring, result), (chains, length, _, reach)) = (options, shape);
    let mut score = |_| match rng.random_range(-(1 << 10)..=1 << 10) {
        _ if size > 1 && rng.random_bool(0.1) => NEVER,
        steps => f64::from(steps * reach) / 1024.0,
    };
    let [matrices, weights, start, end] =
        [size * size, chains * length * size, chains * size, size]
            .map(|count| (0..count).map(&mut score).collect());
    let floats = Grads { matrices, weights, start, end, ..Default::default() };
    let lengths =
        (0..chains).map(|_| rng.random_range(0..=3 * length).min(length) as i32).collect();
    let options = Options { semiring, result, ..Options::new(&[chains, 1], length, size) };
    Case { source: Source::Markov, options, floats, exponents: vec![], indices: vec![], lengths }
}

fn assert_close(got: &[f64], wanted: &[f64], error: impl Fn(f64) -> f64, what: &str) {
    assert_eq!(got.len(), wanted.len(), "{what}");
    for (at, (&got, &wanted)) in got.iter().zip(wanted).enumerate() {
        let same = got == wanted || (got.is_nan() && wanted.is_nan());
        assert!(
            same || (got - wanted).abs() <= error(wanted),
            "{what} {at} is {got}, not {wanted}"
        );
    }
}

fn matches_the_loop<R: Runtime>(mut rig: Rig<R>, semiring: Semiring, size: usize) {
    let rng = &mut StdRng::seed_from_u64(size as u64);
    let unit = if rig.scalar == Scalar::F64 { f64::EPSILON } else { f32::EPSILON.into() };
    for shape @ (chains, length, shortest_run, reach) in SHAPES {
        force(&mut rig, shortest_run);
        for options @ (_, result) in RESULTS.into_iter().filter(|both| both.0 == semiring) {
            let case = random_case(rng, options, size, shape);
            let (spec, label) = (case.upload(&rig), format!("{result:?} of {shape:?}:"));
            rig.assert_plans(&spec, "by trellis");
            assert_eq!(rig.plan(&spec).to_string().contains("runs 1,"), shortest_run > 1);
            let upstream: Vec<_> = (0..chains).map(|chain| (1 + chain % 3) as f64).collect();
            let (solution, out) = (case.solve(&upstream), rig.run(&spec));
            // Log space may err by a few n·u times the largest score, and max-plus is exact.
            let drift = 4.0 * (length + 2) as f64 * f64::from(reach.max(1)) * unit;
            let drift = if semiring == Semiring::Log { drift } else { 0.0 };
            assert_close(&rig.download(out.values), &solution.values, |_| drift, &label);
            if let Some(path) = out.path {
                assert_eq!(rig.download_integers(path), solution.path, "{label}");
                // A scan finds the score's gradient, so it also finds a path that may have one.
                let options = Options { tracked: true, ..spec.options.clone() };
                rig.assert_plans(&Spec { options, ..spec.clone() }, "Viterbi's traceback");
            }
            if options == (Semiring::Log, Yield::Last) && size <= 8 {
                assert!(rig.backward_plan(&spec).to_string().contains("by trellis"));
                let found = rig.gradients(&spec, rig.floats(&upstream, &spec.shapes().values));
                for (got, wanted) in found.zip(solution.gradients) {
                    let got = got.map_or(Vec::new(), |got| rig.download(got));
                    assert_close(&got, &wanted, |wanted| drift * (wanted + 1e-9), &label);
                }
            }
        }
    }
}

/// The last chain has a symbol out of range, and so has each position that is absent.
fn symbols_and_masks_match_a_scan<R: Runtime>(mut rig: Rig<R>) {
    let (rng, shape @ (chains, length, ..)) = (&mut StdRng::seed_from_u64(0), (3, 70, 1, 4));
    for (options, continuing) in RESULTS.into_iter().zip([true, false, false, true]) {
        let mut spec = random_case(rng, options, 3, shape).upload(&rig);
        let role = |_| [ABSENT, OPENING, KEPT, KEPT][rng.random_range(0..4)] as i32;
        let mut roles: Vec<_> = (0..chains * length).map(role).collect();
        let symbol = |&role: &i32| if role == ABSENT as i32 { -1 } else { rng.random_range(0..4) };
        let mut symbols: Vec<_> = roles.iter().map(symbol).collect();
        (roles[2 * length + 9], symbols[2 * length + 9]) = (KEPT as i32, 4);
        let table: Vec<_> = (0..12).map(|_| f64::from(rng.random_range(-99..0)) / 16.0).collect();
        let Factors::Markov { weights, symbols: given, .. } = &mut spec.factors else { panic!() };
        *weights = rig.padded(&table, &[4, 3]);
        *given = Some(rig.integers(&symbols, &[chains, 1, length]));
        (spec.mask, spec.lengths) = (Some(rig.integers(&roles, &[chains, 1, length])), None);
        spec.options.continuing = continuing;

        force(&mut rig, 1);
        rig.assert_plans(&spec, "by trellis");
        let got = rig.run(&spec);
        rig.tuning.trellis.fewest_positions = usize::MAX;
        let wanted = rig.run(&spec);
        let [values, wanted_values] = [got.values, wanted.values].map(|all| rig.download(all));
        assert!(values[0].is_finite() && values.iter().any(|value| value.is_nan()));
        assert_close(&values, &wanted_values, |_| 1e-4, &format!("{options:?}"));
        let [path, wanted] = [got.path, wanted.path].map(|all| Some(rig.download_integers(all?)));
        assert_eq!(path, wanted);
    }
}

fn a_nan_spoils_only_its_chain<R: Runtime>(mut rig: Rig<R>) {
    let rng = &mut StdRng::seed_from_u64(0);
    for (options, shortest_run) in
        [1, 3].into_iter().flat_map(|at| [(RESULTS[at], 1), (RESULTS[at], 99)])
    {
        force(&mut rig, shortest_run);
        let mut case = random_case(rng, options, 3, (5, 40, shortest_run, 4));
        // The first chain's NaN is past its length, and only the last never takes the transition.
        case.lengths = vec![20, 40, 40, 40, 1];
        for at in [3 * 20, 3 * 57 + 1] {
            case.floats.weights[at] = f64::NAN;
        }
        case.floats.start[8] = f64::NAN;
        let spoilt = |case: &Case| rig.values(&case.upload(&rig)).into_iter().map(f64::is_nan);
        assert!(spoilt(&case).eq([false, true, true, false, false]), "{options:?}");
        case.floats.matrices[5] = f64::NAN;
        assert!(spoilt(&case).eq([true, true, true, true, false]), "{options:?}");
    }
}

/// The last state keeps apart from the others, and only it may end.
fn far_entries_are_marked<R: Runtime>(mut rig: Rig<R>) {
    let rng = &mut StdRng::seed_from_u64(0);
    for (options, shortest_run) in
        [1, 3].into_iter().flat_map(|at| [(RESULTS[at], 1), (RESULTS[at], 99)])
    {
        force(&mut rig, shortest_run);
        for (score, is_far) in [(1e4, true), (20.0, true), (-1e4, false)] {
            let mut case = random_case(rng, options, 3, (1, 64, shortest_run, 4));
            let Grads { matrices, weights, start, end, .. } = &mut case.floats;
            *matrices = vec![-1.0, -1.0, NEVER, -1.0, -1.0, NEVER, NEVER, NEVER, 0.0];
            (*weights, *start) = ([score, score, 0.01].repeat(64), vec![0.0; 3]);
            (*end, case.lengths) = (vec![NEVER, NEVER, 0.0], vec![64]);
            let (spec, (gpu, meter)) = (case.upload(&rig), rig.metered());
            rig.assert_plans(&spec, "by trellis");
            let out = ops::run(&gpu, &rig.tuning, &Chains::new(spec)).unwrap();
            assert_eq!(meter.reasons() != 0, is_far, "{options:?} with scores of {score}");
            assert_close(&rig.download(out.values), &[0.64], |_| 2e-5, "the total");
        }
    }
}

/// The model is sticky, and its weights are odds, so that the total stays small and its own rounding hides nothing.
fn a_long_chain_does_not_drift<R: Runtime>(rig: Rig<R>) {
    let (rng, length) = (&mut StdRng::seed_from_u64(0), rig.tuning.trellis.fewest_positions);
    let log = |probability: f64| f64::from(probability.ln() as f32);
    let mut case = random_case(rng, RESULTS[0], 3, (1, length, 1, 4));
    let Grads { matrices, weights, start, end, .. } = &mut case.floats;
    *matrices = (0..9).map(|at| log(if at % 4 == 0 { 0.98 } else { 0.01 })).collect();
    weights.fill_with(|| log(rng.random_range(0.5..1.5)));
    (*start, *end, case.lengths) = (vec![0.0; 3], vec![0.0; 3], vec![length as i32]);
    let spec: Spec = case.upload(&rig);
    for (result, tolerance) in [(Yield::Marginals, 1e-5), (Yield::Last, 1e-7 * length as f64)] {
        let spec = yielding(spec.clone(), result);
        rig.assert_plans(&spec, "by trellis");
        case.options.result = result;
        assert_close(&rig.values(&spec), &case.solve(&[1.0]).values, |_| tolerance, "value");
    }
}
