//! Scans and gradients, with runs, segments, groups and blocks shrunk so that small inputs cross
//! their boundaries. The inputs are signed permutations and small integers, so nothing rounds.

use burn_chain_ops::{Engine, Scalar, ScanPlan, Semiring, UnitShape, Yield};
use cubecl::prelude::*;
use rand::prelude::*;

use crate::Test;
use crate::plans::{Kind, shrink};
use crate::reference::{Case, Source};
use crate::support::{Monomial, download};
use crate::upload::{floats, on_device};

/// What a state is, and whether a bias joins it.
#[derive(Debug, Clone, Copy, PartialEq)]
enum State {
    Matrix,
    Vector,
    Affine,
}

/// What a test fixes, which is all that decides its kernels.
#[derive(Debug, Clone, Copy)]
struct Setting {
    kind: Kind,
    size: usize,
    source: Source,
    state: State,
    result: Yield,
    transposed: bool,
    ragged: bool,
}

pub fn tests<R: Runtime>() -> Vec<Test<R>> {
    use {Kind::*, Source::*, State::*, Yield::*};
    let settings = [
        (Unit, 2, Stack, Matrix, Every, false, false),
        (Unit, 2, Table, Affine, Every, true, true),
        (Unit, 2, Markov, Affine, Every, false, true),
        (Unit, 2, Markov, Vector, Last, true, true),
        (Unit, 2, Repeated, Affine, Every, false, true),
        (Team, 3, Stack, Affine, Every, false, false),
        (Team, 2, Stack, Affine, Every, true, true),
        (Team, 2, Markov, Affine, Every, true, true),
        (Team, 2, Table, Vector, Last, false, true),
        (Cube, 6, Stack, Matrix, Last, false, false),
        (Cube, 6, Stack, Matrix, Every, true, true),
        (Cube, 6, Markov, Affine, Every, true, true),
        (Tree, 6, Table, Matrix, Every, false, false),
        (Tree, 6, Stack, Vector, Last, false, false),
    ];
    let test = |(kind, size, source, state, result, transposed, ragged)| -> Test<R> {
        let setting = Setting { kind, size, source, state, result, transposed, ragged };
        let name = format!(
            "scans::{kind:?}_{size}_{source:?}_{state:?}_{result:?}_is_exact_with_its_gradients"
        );
        (name.to_lowercase(), Box::new(move |engine| is_exact(engine, setting)))
    };
    settings.map(test).into()
}

fn is_exact<R: Runtime>(mut engine: Engine<R>, setting: Setting) {
    shrink(&mut engine, setting.kind, setting.size, Scalar::F32);
    let matrix = engine.tuning.scratch_bytes / 6;
    (engine.tuning.scan_run, engine.tuning.block_terms) = (2, 2);
    let mut rng = StdRng::seed_from_u64(setting.size as u64);
    let mut lengths = vec![1, 2, 3, 4, 5, 8, 9, 17, 37];
    let mut batches = vec![([1, 3], 9), ([3, 1], 9), ([5, 2], 13), ([70, 1], 2)];
    if matches!(setting.kind, Kind::Team) {
        // A round is 32 steps, or 64 where four factors make whole vectors.
        let (size, depth) = (setting.size, 2 + setting.size % 2 * 2);
        engine.tuning.unit_shape = Some(UnitShape { size, rows: size, depth, copies: 1, team: 1 });
        engine.tuning.team_rounds = 100;
        lengths = vec![16, 31, 32, 33, 41, 64, 65, 150];
        batches = vec![([1, 3], 36), ([3, 1], 36), ([5, 2], 20)];
    }
    let lengths = lengths.into_iter().map(|length| ([1, 1], length));
    for (batch, length) in lengths.chain(batches) {
        for (room, parallel, reversed) in [(6, true, false), (6, false, true), (200, true, true)] {
            engine.tuning.scratch_bytes = room * matrix;
            let spare = if parallel { 0 } else { usize::from(u16::MAX) << 16 };
            (engine.tuning.unit_spare, engine.tuning.cube_spare) = (spare, spare);
            let case = random_case(&mut rng, setting, batch, length, reversed);
            let (chains, job) = on_device(&engine, &case, Semiring::Real);
            if batch == [1, 1] && length > 2 {
                let plan =
                    ScanPlan::new(&chains.problem(), 1, false, &engine.limits, &engine.tuning);
                let ScanPlan { team, parallel: cut, .. } = plan.unwrap();
                match setting.kind {
                    Kind::Team => assert!(team.is_some()),
                    _ => assert_eq!((team, cut), (None, parallel)),
                }
            }

            let steps = (case.result == Yield::Every).then_some(length);
            let rows = (setting.state == State::Matrix).then_some(case.size);
            let shape: Vec<_> =
                batch.into_iter().chain(steps).chain(rows).chain([case.size]).collect();
            let upstream = integers(&mut rng, shape.iter().product());
            let (results, gradients) = case.solve(&upstream);
            let label = format!("{batch:?} chains of {length}, room {room}, parallel {parallel}");
            assert_eq!(
                download(&engine, engine.run(&job).unwrap().values, Scalar::F32),
                results,
                "{label}"
            );

            let got = engine
                .gradients(&job, floats(&engine, &upstream, &shape), None, [true; 6])
                .unwrap();
            let got = got.map(|handle| {
                handle.map_or(Vec::new(), |handle| download(&engine, handle, Scalar::F32))
            });
            assert_eq!(got[..4], gradients, "{label}");
        }
    }
}

fn integers(rng: &mut StdRng, count: usize) -> Vec<f64> {
    (0..count).map(|_| f64::from(rng.random_range(-3..=3))).collect()
}

fn random_case(
    rng: &mut StdRng,
    setting: Setting,
    batch: [usize; 2],
    length: usize,
    reversed: bool,
) -> Case {
    let Setting { size, source, state, result, transposed, .. } = setting;
    let (chains, rows) = (batch[0] * batch[1], batch[0] * batch[1] * length * size);
    let stored = match source {
        Source::Stack => length,
        Source::Table => 3,
        Source::Repeated | Source::Markov => 1,
    };
    let factors =
        (0..batch[1] * stored).flat_map(|_| Monomial::random(rng, size, 0).dense()).collect();
    let signs = if source == Source::Markov { rows } else { 0 };
    let weights = (0..signs).map(|_| if rng.random() { 1.0 } else { -1.0 }).collect();
    let starts = integers(rng, if state == State::Matrix { 0 } else { batch[0] * size });
    let biases = integers(rng, if state == State::Affine { rows } else { 0 });
    let indices = (0..chains * length).map(|_| rng.random_range(0..3)).collect();
    let lengths = setting.ragged.then(|| {
        (0..chains).map(|_| rng.random_range(0..=2 * length).min(length) as i32).collect()
    });
    Case {
        source,
        batch,
        length,
        size,
        transposed,
        reversed,
        result,
        floats: [factors, weights, starts, biases],
        indices,
        lengths,
    }
}
