//! Large Markov chains of logarithms, whose positions are spread over strips.

use burn_chain_ops::{self as ops, Chains, Grads, Options, Semiring, Yield};
use cubecl::prelude::*;
use rand::prelude::*;

use crate::Test;
use crate::reference::{Case, Source};
use crate::rig::{Rig, yielding};

const NEVER: f64 = f64::NEG_INFINITY;

/// A test fixes these, the size, whether the factors are transposed, and the teams in a cube.
type Setting = (Semiring, Yield, usize, bool, usize);

pub fn tests<R: Runtime>() -> Vec<Test<R>> {
    use {Semiring::*, Yield::*};
    let settings = [
        (Log, Marginals, 68, false, 1),
        (Log, Last, 132, false, 2),
        (Log, Every, 37, true, 2),
        (MaxPlus, Path, 37, false, 2),
    ];
    let test = |setting @ (semiring, result, ..): Setting| {
        let name = format!("strips::{semiring:?}_{result:?}_matches_the_loop");
        Test::new(name, move |rig| matches_the_loop(rig, setting))
    };
    let others = [
        Test::new("strips::far_entries_and_nans_are_seen", far_entries_and_nans_are_seen),
        Test::new(
            "strips::a_long_chain_matches_a_cube_for_each",
            a_long_chain_matches_a_cube_for_each,
        ),
    ];
    settings.map(test).into_iter().chain(others).collect()
}

/// Leaves a serial scan, on a device that has room for three chains in so many `teams`.
fn force<R: Runtime>(rig: &mut Rig<R>, size: usize, teams: usize) {
    rig.tuning.cube_spare = usize::from(u16::MAX) << 16;
    rig.gpu.limits.processors = Some(3usize.div_ceil(teams) * size.div_ceil(32));
    (rig.gpu.limits.units, rig.tuning.forced.spread) = (64, true);
    (rig.tuning.hmm.long_steps, rig.tuning.hmm.spare_runs) = (0, 0);
}

/// Three chains, of which the last two are shorter. A tenth of the scores are −∞, and the others add up exactly.
fn random_case(rng: &mut StdRng, setting: Setting, length: usize, reach: i32) -> Case {
    let (semiring, result, size, transposed, _) = setting;
    let mut score = |_| match rng.random_range(-(1 << 10)..=1 << 10) {
        _ if rng.random_bool(0.1) => NEVER,
        steps => f64::from(steps * reach) / 1024.0,
    };
    let ends = if result == Yield::Every { 0 } else { size };
    let [matrices, weights, start, end]: [Vec<f64>; 4] =
        [size * size, 3 * length * size, 3 * size, ends]
            .map(|count| (0..count).map(&mut score).collect());
    let mut floats = Grads { matrices, weights, start, end, ..Default::default() };
    // The diagonal gives the pivot. With scores to 24, a few columns then have an exponential that is too large.
    floats.matrices.iter_mut().step_by(size + 1).for_each(|entry| *entry = 1.75);
    let (lengths, reversed) =
        ([length, length - 1, length / 2].map(|n| n as i32).into(), transposed);
    let options =
        Options { semiring, result, transposed, reversed, ..Options::new(&[3, 1], length, size) };
    Case { source: Source::Markov, options, floats, exponents: vec![], indices: vec![], lengths }
}

fn matches_the_loop<R: Runtime>(mut rig: Rig<R>, setting: Setting) {
    let ((semiring, result, size, _, teams), rng) = (setting, &mut StdRng::seed_from_u64(0));
    force(&mut rig, size, teams);
    // Scores within 4 of zero suit the real product, those within 256 do not, and those between mix the two.
    for (length, reach) in [(1, 4), (4, 4), (3, 24), (3, 256)] {
        let case = random_case(rng, setting, length, reach);
        let spec = case.upload(&rig);
        rig.assert_plans(&spec, &format!("in strips of {teams} teams"));
        let seen = if result == Yield::Marginals { Yield::Last } else { result };
        let shape = yielding(spec.clone(), seen).shapes().values;
        let upstream: Vec<_> =
            (0..shape.iter().product()).map(|at: usize| (1 + at % 3) as f64).collect();
        let solution = case.solve(&upstream);
        // Log space may err by a few n·u times the largest score, and max-plus is exact.
        let drift = 4.0 * (length + 2) as f64 * f64::from(reach) * f64::from(f32::EPSILON);
        let drift = if semiring == Semiring::Log { drift } else { 0.0 };
        let check = |got: Option<_>, wanted: &[f64], error: &dyn Fn(f64) -> f64| {
            let got = got.map_or(Vec::new(), |got| rig.download(got));
            assert_eq!(got.len(), wanted.len());
            for (at, (&got, &wanted)) in got.iter().zip(wanted).enumerate() {
                let close = got == wanted || (got - wanted).abs() <= error(wanted);
                assert!(close, "{length} scores to {reach}: {at} is {got}, not {wanted}");
            }
        };

        let out = rig.run(&spec);
        check(Some(out.values), &solution.values, &|_| drift);
        if let Some(path) = out.path {
            assert_eq!(rig.download_integers(path), solution.path);
        }
        if result != Yield::Marginals {
            let found = rig.gradients(&spec, rig.floats(&upstream, &shape));
            for (got, wanted) in found.zip(solution.gradients) {
                check(got, &wanted, &|wanted| drift * (wanted + 1e-9));
            }
        }
    }
}

/// Where cubes wait for each other, there are far more than the device holds at once.
fn a_long_chain_matches_a_cube_for_each<R: Runtime>(mut rig: Rig<R>) {
    let length = if rig.gpu.limits.cubes_may_wait { 2000 } else { 20 };
    let setting @ (_, _, size, _, teams) = (Semiring::Log, Yield::Marginals, 68, false, 1);
    force(&mut rig, size, teams);
    let spec = random_case(&mut StdRng::seed_from_u64(0), setting, length, 4).upload(&rig);
    rig.assert_plans(&spec, "in strips");
    let got = rig.values(&spec);
    assert_eq!(got, rig.values(&spec));
    rig.tuning.forced.spread = false;
    rig.assert_plans(&spec, "slices");
    let close = got.iter().zip(rig.values(&spec)).all(|(got, wanted)| (got - wanted).abs() < 1e-5);
    assert!(close && got.iter().sum::<f64>() > length as f64);
}

/// Each state keeps to itself, and only the last may end.
fn far_entries_and_nans_are_seen<R: Runtime>(mut rig: Rig<R>) {
    let (size, rng) = (37, &mut StdRng::seed_from_u64(0));
    force(&mut rig, size, 2);
    let last = |at: usize, own: f64, others: f64| if at % size == size - 1 { own } else { others };
    for (score, is_far) in [(1e4, true), (20.0, true), (-1e4, false)] {
        let mut case = random_case(rng, (Semiring::MaxPlus, Yield::Path, size, false, 2), 8, 4);
        let Grads { matrices, weights, start, end, .. } = &mut case.floats;
        *matrices =
            (0..size * size).map(|at| if at % (size + 1) == 0 { 0.0 } else { NEVER }).collect();
        *weights = (0..weights.len()).map(|at| last(at, 0.01, score)).collect();
        *end = (0..size).map(|at| last(at, 0.0, NEVER)).collect();
        start.fill(0.0);
        weights[9 * size] = f64::NAN;
        let (spec, (gpu, meter)) = (case.upload(&rig), rig.metered());
        rig.assert_plans(&spec, "in strips");
        let got = rig.download(ops::run(&gpu, &rig.tuning, &Chains::new(spec)).unwrap().values);
        assert_eq!(meter.reasons() != 0, is_far, "with scores of {score}");
        let close = (got[0] - 0.08).abs() < 1e-6 && (got[2] - 0.04).abs() < 1e-6;
        assert!(close && got[1].is_nan(), "{got:?} with scores of {score}");
    }
}
