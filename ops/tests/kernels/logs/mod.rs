//! Log space and max-plus, with runs, segments, groups and strips shrunk so that small inputs cross
//! their boundaries.

mod long;
mod reference;

use burn_chain_ops::{Engine, Fold, Scalar, ScanPlan, Semiring, Yield};
use cubecl::prelude::*;
use rand::prelude::*;

use crate::Test;
use crate::plans::{Kind, shrink};
use crate::reference::{Case, Source};
use crate::support::download;
use crate::upload::{floats, on_device};
use reference::{NEVER, solve};

/// What a state is, and whether the last is multiplied by an end.
#[derive(Debug, Clone, Copy, PartialEq)]
enum State {
    Matrix,
    Vector,
    Ended,
}

/// How a state lies on the chip.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Layout {
    Whole,
    Strips,
    Unstaged,
    /// With so many crews.
    Trellis(usize),
}

type Setting = (Semiring, usize, Layout, Source, State, Yield, bool);

pub fn tests<R: Runtime>() -> Vec<Test<R>> {
    use {Layout::*, Semiring::*, Source::*, State::*, Yield::*};
    let settings = [
        (Log, 3, Whole, Markov, Ended, Marginals, false),
        (Log, 3, Whole, Table, Matrix, Every, true),
        (Log, 6, Whole, Stack, Matrix, Last, true),
        (Log, 6, Whole, Markov, Ended, Last, true),
        (Log, 9, Strips, Markov, Matrix, Every, false),
        (Log, 13, Unstaged, Stack, Vector, Every, false),
        (Log, 5, Trellis(1), Markov, Ended, Marginals, true),
        (Log, 5, Trellis(4), Markov, Ended, Last, false),
        (Log, 7, Trellis(2), Markov, Vector, Every, true),
        (Log, 35, Trellis(2), Markov, Vector, Every, false),
        (MaxPlus, 3, Whole, Markov, Ended, Path, false),
        (MaxPlus, 9, Strips, Stack, Matrix, Every, true),
    ];
    let test = |setting @ (semiring, size, layout, source, state, result, _): Setting| -> Test<R> {
        let name = format!("logs::{semiring:?}_{size}_{layout:?}_{source:?}_{state:?}_{result:?}");
        let test = move |engine| matches_the_loop(engine, setting);
        let name = name.replace(['(', ')'], "").to_lowercase();
        (format!("{name}_matches_the_loop"), Box::new(test))
    };
    let long = Box::new(long::a_long_trellis_does_not_drift);
    let mut tests: Vec<_> = settings.map(test).into();
    tests.push(("logs::a_long_trellis_does_not_drift".into(), long));
    tests
}

fn matches_the_loop<R: Runtime>(mut engine: Engine<R>, setting: Setting) {
    let (semiring, size, layout, _, state, result, _) = setting;
    shrink(&mut engine, Kind::Cube, size, Scalar::F32);
    let matrix = engine.tuning.scratch_bytes / 6;
    (engine.tuning.scan_run, engine.tuning.block_terms) = (2, 2);
    (engine.tuning.trellis_steps, engine.tuning.trellis_spare) = (0, 0);
    if let Layout::Trellis(crews) = layout {
        (engine.tuning.trellis_steps, engine.tuning.trellis_crews) = (usize::MAX, Some(crews));
    }
    engine.limits.shared_bytes = match layout {
        Layout::Whole => engine.limits.shared_bytes,
        Layout::Trellis(_) => 20 << 10,
        Layout::Strips => 2400,
        Layout::Unstaged => 1300,
    };
    let rng = &mut StdRng::seed_from_u64(size as u64);
    // Scores within 4 of zero suit the real product, and those within 256 do not.
    let shapes =
        [([1, 1], 1, 4), ([1, 1], 37, 4), ([1, 2], 19, 256), ([3, 1], 9, 4), ([5, 2], 6, 256)];
    for (batch, length, reach) in shapes {
        for (room, parallel, reversed) in [(6, true, false), (6, false, true), (200, true, true)] {
            engine.tuning.scratch_bytes = room * matrix;
            engine.tuning.trellis_run = 2 * room as usize + 2;
            engine.tuning.cube_spare = if parallel { 0 } else { usize::from(u16::MAX) << 16 };
            let case = random_case(rng, setting, (batch, length, reach), reversed);
            let end = scores(rng, if state == State::Ended { size } else { 0 }, reach);
            let (chains, mut job) = on_device(&engine, &case, semiring);
            if state == State::Ended {
                job = job.ending(floats(&engine, &end, &[size]));
            }
            let rows = if state == State::Matrix { size } else { 1 };
            let plan = ScanPlan::new(&chains.problem(), rows, true, &engine.limits, &engine.tuning);
            let planned = match plan.unwrap().carry[0] {
                Fold::Trellis(shape) => Layout::Trellis(shape.crews),
                Fold::Log(shape) if !shape.staged => Layout::Unstaged,
                Fold::Log(shape) if shape.strips() > 1 => Layout::Strips,
                Fold::Log(_) => Layout::Whole,
                fold => panic!("a real fold: {fold}"),
            };
            assert_eq!(planned, layout);

            let steps = (result == Yield::Every).then_some(length);
            let rows = (state == State::Matrix).then_some(size);
            let width = if state == State::Ended { 1 } else { size };
            let shape: Vec<_> = batch.into_iter().chain(steps).chain(rows).chain([width]).collect();
            let upstream: Vec<_> =
                (0..shape.iter().product()).map(|_| f64::from(rng.random_range(1..=3))).collect();
            let solution = solve(&case, semiring, &end, &upstream);
            let label = format!("{batch:?} chains of {length}, room {room}, parallel {parallel}");
            // A few n·u times the largest entry. Max-plus adds these scores exactly.
            let drift = 4.0 * (length + 2) as f64 * f64::from(reach) * f64::from(f32::EPSILON);
            let drift = if semiring == Semiring::Log { drift } else { 0.0 };
            let check = |got, wanted: &[f64], error: &dyn Fn(f64) -> f64, what: &str| {
                let got = download(&engine, got, Scalar::F32);
                assert_eq!(got.len(), wanted.len(), "{label}: {what}");
                for (at, (&got, &wanted)) in got.iter().zip(wanted).enumerate() {
                    let close = got == wanted || (got - wanted).abs() <= error(wanted);
                    assert!(close, "{label}: {what} {at} is {got}, not {wanted}");
                }
            };

            let product = engine.run(&job).unwrap();
            check(product.values, &solution.values, &|_| drift, "value");
            if result == Yield::Path {
                let path = engine.client().read_one(product.exponents.unwrap()).unwrap();
                assert_eq!(i32::from_bytes(&path), solution.path, "{label}");
            }
            if result != Yield::Marginals {
                let upstream = floats(&engine, &upstream, &shape);
                let got = engine.gradients(&job, upstream, None, [true; 6]).unwrap();
                for (at, (got, wanted)) in got.into_iter().zip(&solution.gradients).enumerate() {
                    assert_eq!(got.is_none(), wanted.is_empty());
                    let error = |wanted: f64| drift * (wanted + 1e-9);
                    got.into_iter()
                        .for_each(|got| check(got, wanted, &error, &format!("by {at},")));
                }
            }
        }
    }
}

/// A tenth are −∞. The others are so finely spaced that few paths tie, and still add up exactly.
fn scores(rng: &mut StdRng, count: usize, reach: i32) -> Vec<f64> {
    let mut score =
        || f64::from(rng.random_range(-(1 << 15)..=1 << 15) * reach) / f64::from(1 << 15);
    let scores: Vec<_> = (0..count).map(|_| score()).collect();
    scores.into_iter().map(|score| if rng.random_bool(0.1) { NEVER } else { score }).collect()
}

fn random_case(
    rng: &mut StdRng,
    (_, size, _, source, state, result, transposed): Setting,
    (batch, length, reach): ([usize; 2], usize, i32),
    reversed: bool,
) -> Case {
    let chains = batch[0] * batch[1];
    let stored = match source {
        Source::Stack => length,
        Source::Table => 3,
        Source::Repeated | Source::Markov => 1,
    };
    let weights = if source == Source::Markov { chains * length * size } else { 0 };
    let starts = if state == State::Matrix { 0 } else { batch[0] * size };
    let floats = [batch[1] * stored * size * size, weights, starts, 0];
    let floats = floats.map(|count| scores(rng, count, reach));
    let indices = (0..chains * length).map(|_| rng.random_range(0..3)).collect();
    let lengths = (0..chains).map(|_| rng.random_range(0..=3 * length).min(length) as i32);
    let lengths = Some(lengths.collect());
    Case { source, batch, length, size, transposed, reversed, result, floats, indices, lengths }
}
