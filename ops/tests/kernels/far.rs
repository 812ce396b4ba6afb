//! Which chains of logarithms are marked for an entry far behind its row's offset, by every kernel
//! that carries a vector, and that such an entry is as good as a plain loop's.

use burn_chain_ops::{self as ops, Chains, Grads, Options, Semiring, Yield};
use cubecl::prelude::*;
use rand::prelude::*;

use crate::Test;
use crate::reference::{Case, Source};
use crate::rig::Rig;

const STATES: usize = 5;
const LENGTH: usize = 64;
const TRIALS: usize = 30;
const NEVER: f64 = f64::NEG_INFINITY;

/// How a vector gets through the chain.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Route {
    Serial,
    Products,
    Hmm,
}

type Setting = (Semiring, Source, Route);

/// A Markov chain whose last state differs from the rest. Pairs are for the rest, and then for it.
#[derive(Debug, Clone)]
struct Model {
    start: [f64; 2],
    transition: [[f64; 2]; 2],
    weights: Vec<[f64; 2]>,
}

/// No state reaches the last, or is reached from it.
const APART: [[f64; 2]; 2] = [[-1.375, NEVER], [NEVER, 0.0]];
/// The last state reaches the rest, and is not reached from them.
const LEAKING: [[f64; 2]; 2] = [[-1.375, NEVER], [-1.375, 0.0]];
const MIXED: [[f64; 2]; 2] = [[-1.625; 2]; 2];

pub fn tests<R: Runtime>() -> Vec<Test<R>> {
    use {Route::*, Semiring::*, Source::*};
    let settings = [
        (Log, Markov, Serial),
        (Log, Markov, Products),
        (Log, Markov, Hmm),
        (MaxPlus, Stack, Serial),
        (MaxPlus, Stack, Products),
    ];
    let test = |setting @ (semiring, _, route): Setting| {
        Test::new(format!("far::{semiring:?}_{route:?}_marks_what_it_loses"), move |mut rig| {
            force(&mut rig, route);
            marks_losses(&rig, setting);
            spares_ordinary_chains(&rig, setting);
            keeps_up(&rig, setting);
        })
    };
    settings.map(test).into()
}

fn force<R: Runtime>(rig: &mut Rig<R>, route: Route) {
    let tuning = &mut rig.tuning;
    tuning.cube_spare = if route == Route::Products { 0 } else { usize::from(u16::MAX) << 16 };
    (tuning.scan_run, tuning.hmm.spare_runs) = (2, 0);
    tuning.hmm.long_steps = if route == Route::Hmm { usize::MAX } else { 0 };
}

impl Model {
    fn new(transition: [[f64; 2]; 2], weights: impl FnMut(usize) -> [f64; 2]) -> Self {
        Self { start: [0.0; 2], transition, weights: (0..LENGTH).map(weights).collect() }
    }

    fn starting(self, start: [f64; 2]) -> Self {
        Self { start, ..self }
    }

    fn case(&self, (semiring, source, _): Setting) -> Case {
        let kind = |state: usize| usize::from(state % STATES == STATES - 1);
        let row = |pair: &[f64; 2]| (0..STATES).map(|state| pair[kind(state)]).collect::<Vec<_>>();
        let mut matrices: Vec<_> =
            (0..STATES).flat_map(|state| row(&self.transition[kind(state)])).collect();
        let mut weights: Vec<_> = self.weights.iter().flat_map(row).collect();
        if source == Source::Stack {
            let factor = |weights: &[f64]| -> Vec<_> {
                matrices.iter().zip(weights.iter().cycle()).map(|(x, y)| x + y).collect()
            };
            matrices = std::mem::take(&mut weights).chunks(STATES).flat_map(factor).collect();
        }
        let floats = Grads { matrices, weights, start: row(&self.start), ..Default::default() };
        let floats = floats.map(|all| all.into_iter().map(|x| f64::from(x as f32)).collect());
        let options = Options { semiring, ..Options::new(&[1, 1], LENGTH, STATES) };
        Case { source, options, floats, exponents: vec![], indices: vec![], lengths: vec![] }
    }
}

/// The last state, and whether the chain was marked.
fn run<R: Runtime>(rig: &Rig<R>, case: &Case, route: Route) -> (Vec<f64>, bool) {
    let (spec, (gpu, meter)) = (case.upload(rig), rig.metered());
    let plan = rig.plan(&spec).to_string();
    assert_eq!(plan.contains("hmm"), route == Route::Hmm, "{plan}");
    assert_eq!(plan.starts_with("serial scan by log"), route == Route::Serial, "{plan}");
    let out = ops::run(&gpu, &rig.tuning, &Chains::new(spec)).unwrap();
    (rig.download(out.values), meter.reasons() != 0)
}

fn marks_losses<R: Runtime>(rig: &Rig<R>, setting @ (.., route): Setting) {
    let (got, _) = run(rig, &Model::new(APART, |_| [1e4, 0.01]).case(setting), route);
    assert!((got[STATES - 1] - 0.64).abs() < 1e-5, "{got:?}");

    let after = |first: &[f64]| {
        let first = first.to_vec();
        move |at: usize| [first.get(at).copied().unwrap_or(0.01); 2]
    };
    let mut models = vec![
        ("drifts", Model::new(APART, |_| [20.0, 0.01])),
        ("comes back", Model::new(LEAKING, |at| [if at < 32 { 50.0 } else { -50.0 }, 0.01])),
        ("starts behind", Model::new(MIXED, |_| [0.0; 2]).starting([1e4, 0.01])),
        ("ends behind", Model::new(MIXED, |at| [if at == 63 { 1e4 } else { 0.0 }, 0.01])),
        ("outgrows an offset", Model::new(MIXED, after(&[1e12, -1e12]))),
        ("falls too far", Model::new(MIXED, after(&[4e10, 4e10, 4e10, 4e10, -16e10]))),
    ];
    if route == Route::Products {
        let model = Model::new(APART, |_| [1e9, 0.3]).starting([NEVER, 0.0]);
        models.push(("is aligned to a row that it does not use", model));
    }
    for (name, model) in models {
        assert!(run(rig, &model.case(setting), route).1, "a chain that {name} is not marked");
    }
}

fn spares_ordinary_chains<R: Runtime>(rig: &Rig<R>, setting @ (.., route): Setting) {
    let rng = &mut StdRng::seed_from_u64(0);
    let mut models = vec![
        Model::new(MIXED, |_| [(); 2].map(|()| rng.random_range(-50.0..50.0))),
        Model::new(APART, |_| [-0.01, -1e4]),
        Model::new([[-1.5, -3.0], [NEVER, 0.0]], |at| [-300.0 * at as f64, -0.01]),
        Model::new(MIXED, |at| [1e4 + at as f64, 1e4]),
        Model::new(MIXED, |at| [if at == 9 { f64::NAN } else { 50.0 }, 50.0]),
        Model::new(MIXED, |at| [if at == 9 { f64::INFINITY } else { 50.0 }, 50.0]),
    ];
    // The offset passes the size of the first two masks, where a masked entry's true value is zero.
    for mask in [-1e3, -1e4, -1e9, -1e30, NEVER] {
        let score = if mask == -1e3 { 30.1 } else { 300.1 };
        let unreachable = [[0.0, mask], [0.0, mask]];
        models.push(Model::new(unreachable, |_| [score; 2]).starting([mask, 0.0]));
        models.push(Model::new(MIXED, |_| [score, mask]));
    }
    for model in models {
        assert!(!run(rig, &model.case(setting), route).1, "{model:?} is marked");
    }
}

/// What a plain loop's last state errs by, in roundoffs, given every true state. Each step passes on
/// the errors of an entry's terms by their weights, and adds the size of what it rounds.
fn loop_errors(model: &Model, states: &[f64]) -> [f64; 2] {
    let (mut before, mut errors) = (model.start, model.start.map(f64::abs));
    for (at, state) in states.chunks(STATES).enumerate() {
        let after = [state[0], state[STATES - 1]];
        let transition = if at == 0 { APART } else { model.transition };
        errors = [0, 1].map(|j| {
            let terms = [0, 1].map(|i| before[i] + transition[i][j]);
            let peak = terms[0].max(terms[1]);
            let share = 1.0 / (1.0 + (terms[1] - terms[0]).exp());
            share * errors[0] + (1.0 - share) * errors[1] + peak.abs() + after[j].abs() + 8.0
        });
        before = after;
    }
    errors
}

/// Scores of any size, in three phases, so that entries fall behind and catch up.
fn keeps_up<R: Runtime>(rig: &Rig<R>, setting @ (.., route): Setting) {
    let (rng, mut unmarked) = (&mut StdRng::seed_from_u64(0), 0);
    for trial in 0..TRIALS {
        let mut score = |decades: f64| {
            // Most chains with large positive scores are marked, so every other has none.
            let highest = if trial % 2 == 0 { 1.0 } else { 0.0 };
            rng.random_range(-1.0..highest) * 10_f64.powf(rng.random_range(-2.0..decades))
        };
        let (start, phases) =
            ([score(6.0), score(6.0)], [(); 3].map(|()| [score(6.0), score(1.0)]));
        let mut transition = [APART, LEAKING, LEAKING][trial % 3];
        if trial % 3 == 2 {
            transition[0][1] = -score(7.0).abs();
        }
        let model = Model::new(transition, |at| phases[at / 22]).starting(start);
        let mut case = model.case(setting);
        let (got, marked) = run(rig, &case, route);
        case.options.result = Yield::Every;
        let states = case.solve(&[0.0; LENGTH * STATES]).values;
        for (state, error) in [0, STATES - 1].into_iter().zip(loop_errors(&model, &states)) {
            let (got, wanted) = (got[state], states[(LENGTH - 1) * STATES + state]);
            let close = (got - wanted).abs() <= error * f64::from(f32::EPSILON);
            assert!(close, "{got} is not {wanted}, from {start:?} by {transition:?}, {phases:?}");
        }
        unmarked += usize::from(!marked);
    }
    assert!(unmarked >= TRIALS / 4, "only {unmarked} chains were not marked");
}
