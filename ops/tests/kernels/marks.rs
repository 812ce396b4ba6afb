//! The quick kernels mark the chains that they may have got wrong, and leave everyday ones alone.

use std::f64::consts::PI;

use burn_chain_ops::{self as ops, Chains, Factors, Options, Scalar, Scale, Upstream, Yield};
use cubecl::prelude::*;
use rand::prelude::*;

use crate::rig::Family::{self, Block, Tiled, Tree, Unit};
use crate::rig::{Rig, Spec, yielding};
use crate::{Needs, Test};

const RANGE: u32 = 1;
const CANCELLATION: u32 = 2;

/// A matrix and its inverse.
const ILL_CONDITIONED_PAIR: [[f64; 4]; 2] =
    [[40_001.0, 200.0, 200.0, 1.0], [1.0, -200.0, -200.0, 40_001.0]];

/// A square matrix, row by row.
type Matrix = Vec<f64>;
/// It makes a random factor of some size.
type Draw = fn(&mut StdRng, usize) -> Matrix;

/// The result that a step of training differentiates.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Job {
    Product,
    /// A product of factors near the identity.
    Residual,
    States,
    Affine,
}

pub fn tests<R: Runtime>() -> Vec<Test<R>> {
    let mut tests = Vec::new();
    for (family, size) in [(Unit, 6), (Block, 4), (Tiled, 15), (Tree, 9)] {
        let mut add = |what: &str, needs, test: fn(&Rig<R>, usize)| {
            let run = move |rig| test(&only(rig, family), size);
            tests.push(Test::new(format!("marks::{family:?}_{what}"), run).needing(needs));
        };
        add("products_that_lose_range", Needs::Nothing, products_lose_range);
        add("products_that_cancel", Needs::Nothing, products_cancel);
        add("everyday_products_have_none", Needs::Nothing, everyday_products);
        add("peaked_hmms_have_none_if_dense", Needs::Nothing, peaked_hmms);
        add("words_hand_theirs_on", Needs::F64, words);
        if family != Tree {
            add("vectors_and_biases", Needs::Nothing, vectors);
            add("one_fold_that_cancels", Needs::Nothing, one_fold_cancels);
        }
        let run =
            move |rig| products_lose_range(&Rig { scalar: Scalar::F64, ..only(rig, family) }, size);
        tests.push(Test::new(format!("marks::{family:?}_in_f64"), run).needing(Needs::F64));
    }
    let steps = [
        (Job::Product, [4, 128, 1024]),
        (Job::Product, [21, 16, 1024]),
        (Job::Residual, [4, 64, 512]),
        (Job::Residual, [8, 32, 512]),
        (Job::States, [2, 512, 512]),
        (Job::States, [5, 256, 512]),
        (Job::States, [16, 64, 1024]),
        (Job::Affine, [1, 2048, 512]),
        (Job::Affine, [2, 8, 40_000]),
        (Job::Affine, [3, 1024, 512]),
        (Job::Affine, [5, 256, 1024]),
        (Job::Affine, [16, 64, 1024]),
    ];
    for (job, shape) in steps {
        let name = format!("marks::training_has_none_{job:?}_{}", shape[0]);
        tests.push(Test::new(name, move |rig| training_steps(rig, job, shape)));
    }
    tests.push(Test::new("marks::terms_that_overflow_on_the_way_to_a_sum", overflowing_terms));
    let large = |rig| one_large_fold_cancels(&rig);
    tests.push(Test::new("marks::one_large_fold_that_cancels", large));
    let zeros = |rig| a_join_cancels_to_zeros(&only(rig, Block), 4);
    tests.push(Test::new("marks::a_join_that_cancels_to_zeros", zeros));
    tests.push(Test::new("marks::a_lone_stretch_is_repaired", lone_stretches).needing(Needs::F64));
    tests.push(Test::new("marks::the_words_of_a_run_cancel", words_cancel).needing(Needs::F64));
    tests.push(Test::new("marks::identities_do_not_outvote_a_stretch", outvoted_stretch));
    tests.push(Test::new("marks::a_state_that_dies_under_no_bias_is_right", dying_state));
    tests.push(Test::new("marks::a_wide_row_that_the_loop_holds_is_kept", held_wide_row));
    tests.push(Test::new("marks::viswanaths_chain_has_none", viswanath).needing(Needs::F64));
    tests.push(Test::new("marks::a_repair_keeps_an_absorbed_term", absorbed).needing(Needs::F64));
    tests.push(Test::new("marks::gradients_beyond_their_scales", gradients));
    tests
}

/// The reasons for which a call marks any chain. With an `upstream`, the call is a backward pass.
fn reasons<R: Runtime>(rig: &Rig<R>, spec: &Spec, upstream: Option<ops::View<Scalar>>) -> u32 {
    let ((gpu, meter), chains) = (rig.metered(), Chains::new(spec.clone()));
    if let Some(values) = upstream {
        let (upstream, wanted) =
            (Upstream { values, scale: Scale::Plain }, spec.floats().map(|_| true));
        ops::gradients(&gpu, &rig.tuning, &chains, upstream, wanted).unwrap();
    } else {
        ops::run(&gpu, &rig.tuning, &chains).unwrap();
    }
    meter.reasons()
}

/// Leaves the planner one family, with its usual runs.
fn only<R: Runtime>(mut rig: Rig<R>, family: Family) -> Rig<R> {
    match family {
        Unit => rig.tuning.block.chunks = 1,
        Block => {}
        Tiled => (rig.tuning.unit.largest_size, rig.tuning.scan_launches) = (0, 0),
        Tree => (rig.tuning.unit.largest_size, rig.tuning.tiled.largest_size) = (0, 0),
    }
    rig
}

fn product<R: Runtime>(rig: &Rig<R>, factors: &[Matrix]) -> u32 {
    let size = factors[0].len().isqrt();
    reasons(rig, &yielding(rig.stack(&factors.concat(), 1, size), Yield::Scaled), None)
}

fn matrix(size: usize, mut entry: impl FnMut(usize, usize) -> f64) -> Matrix {
    (0..size * size).map(|at| entry(at / size, at % size)).collect()
}

/// The identity of a `size`, with a `block` in its last rows and columns.
fn ending_in(block: &[f64], size: usize) -> Matrix {
    let (order, first) = (block.len().isqrt(), size - block.len().isqrt());
    matrix(size, |i, j| match i.min(j) >= first {
        true => block[(i - first) * order + j - first],
        false => f64::from(i == j),
    })
}

/// The companion matrix of a second-order filter with these poles.
fn filter(radius: f64, angle: f64) -> [f64; 4] {
    [2.0 * radius * angle.cos(), 1.0, -radius * radius, 0.0]
}

fn normal(rng: &mut StdRng) -> f64 {
    (-2.0 * (1.0 - rng.random::<f64>()).ln()).sqrt() * (2.0 * PI * rng.random::<f64>()).cos()
}

/// A product of two random reflections.
fn orthogonal(rng: &mut StdRng, size: usize) -> Matrix {
    let [u, v] = [(); 2].map(|()| {
        let all: Vec<_> = (0..size).map(|_| normal(rng)).collect();
        let half = (all.iter().map(|x| x * x).sum::<f64>() / 2.0).sqrt();
        all.iter().map(|x| x / half).collect::<Vec<_>>()
    });
    let dot: f64 = u.iter().zip(&v).map(|(x, y)| x * y).sum();
    matrix(size, |i, j| f64::from(i == j) - u[i] * u[j] - v[i] * v[j] + dot * u[i] * v[j])
}

/// Gaussian rows, each less its parts along those before it.
fn dense_orthogonal(rng: &mut StdRng, size: usize) -> Matrix {
    let dot = |x: &[f64], y: &[f64]| x.iter().zip(y).map(|(x, y)| x * y).sum::<f64>();
    let mut rows = Matrix::new();
    for _ in 0..size {
        let mut row: Vec<_> = (0..size).map(|_| normal(rng)).collect();
        for earlier in rows.chunks(size) {
            let part = dot(&row, earlier);
            row.iter_mut().zip(earlier).for_each(|(x, y)| *x -= part * y);
        }
        let length = dot(&row, &row).sqrt();
        rows.extend(row.iter().map(|x| x / length));
    }
    rows
}

fn products_lose_range<R: Runtime>(rig: &Rig<R>, size: usize) {
    // The same cases reach as far into f64's range.
    let wide = if rig.scalar == Scalar::F64 { 8 } else { 1 };
    let two = |power: i32| 2f64.powi(power * wide);
    let identity = ending_in(&[], size);
    let cases: [(&[[f64; 4]], u32); 7] = [
        (&[[two(80), two(-80), 0.0, 1.0]], RANGE),
        (&[[two(20), two(-20), 0.0, 1.0]], 0),
        (&[[1.0, 1.0, 0.0, 1.0], [two(60), 0.0, 0.0, two(-120)]], RANGE),
        // The faint entry is representable, and its product with the second factor is not.
        (&[[1.0, two(-100), 0.0, 1.0], [1.0, 0.0, 0.0, two(-100)]], RANGE),
        (&[[two(-100), 0.0, 0.0, two(10)], [two(40), 0.0, 0.0, two(-90)]], 0),
        (&[[1.0, 1.0, 0.0, 1.0], [f64::INFINITY, 0.0, 0.0, 1.0]], 0),
        (&[[1.0, 1.0, 0.0, 1.0], [f64::NAN, 0.0, 0.0, 1.0]], 0),
    ];
    for (blocks, wanted) in cases {
        for at in [0, 7, 254, 255, 298] {
            let mut factors = vec![identity.clone(); 300];
            factors
                .splice(at..at + blocks.len(), blocks.iter().map(|block| ending_in(block, size)));
            assert_eq!(product(rig, &factors), wanted, "{blocks:?} at {at}");
        }
    }
    // No step and no run loses the corner, and only aligning their products does.
    let mut factors = vec![ending_in(&[1.0, 1.0, 0.0, 1.0], size)];
    factors.extend(vec![identity; 255]);
    factors.extend(vec![ending_in(&[two(1), 0.0, 0.0, two(-1)], size); 128]);
    assert_eq!(product(rig, &factors), RANGE);
}

fn products_cancel<R: Runtime>(rig: &Rig<R>, size: usize) {
    let steady = vec![ending_in(&filter(0.99, 0.01), size); 1024];
    assert_eq!(product(rig, &steady), CANCELLATION);
    let moving = |step: usize| ending_in(&filter(0.995, 0.01 + 1e-5 * step as f64), size);
    assert_eq!(product(rig, &(0..1024).map(moving).collect::<Vec<_>>()), CANCELLATION);

    let rng = &mut StdRng::seed_from_u64(1);
    let mut pairs = vec![ending_in(&[], size)];
    for _ in 0..200 {
        let [x, y] = [(); 2].map(|()| rng.random_range(-10.0..10.0));
        pairs.push(ending_in(&[1.0 + x * y, x, y, 1.0], size));
        pairs.push(ending_in(&[1.0, -x, -y, 1.0 + x * y], size));
    }
    assert_eq!(product(rig, &pairs), CANCELLATION);
    // The products of one repeated pair are all near the identity, so no join shows it.
    for at in 0..2 {
        let mut repeated = vec![ending_in(&[], size); at];
        repeated.extend(pairs[1..3].iter().cycle().take(600).cloned());
        assert_eq!(product(rig, &repeated), CANCELLATION, "at offset {at}");
    }

    // A first column that every row feeds hides the filter from the rows' norms.
    if rig.tuning.tiled.largest_size > 0 {
        let mut hidden = ending_in(&filter(1.0, 0.01), size);
        (1..size).for_each(|row| hidden[row * size] = 1e6);
        assert_eq!(product(rig, &vec![hidden; 1024]), CANCELLATION);
    }
}

/// Two neighbours multiply to the identity, so no join cancels. Factors of uneven scales swing as they do:
/// in one fold, or in so many that the list overflows.
fn one_fold_cancels<R: Runtime>(rig: &Rig<R>, size: usize) {
    let scaled = |by: f64| matrix(size, |i, j| by * f64::from(i == j));
    for (length, swinging) in [(2000, 0), (2000, 2), (40_000, 40_000)] {
        let mut factors = vec![scaled(1.0); length];
        for (at, factor) in factors[..swinging].iter_mut().enumerate() {
            *factor = scaled([1024.0, 1.0 / 1024.0][at % 2]);
        }
        assert_eq!(product(rig, &factors), 0, "{swinging} swing");
        factors.splice(1202..1204, ILL_CONDITIONED_PAIR.map(|block| ending_in(&block, size)));
        assert_eq!(product(rig, &factors), CANCELLATION, "{swinging} swing");
    }
}

/// No window samples factors of this size, and their rows are not listed one by one.
fn one_large_fold_cancels<R: Runtime>(rig: &Rig<R>) {
    let mut factors = vec![ending_in(&[], 65); 40];
    factors.splice(21..23, ILL_CONDITIONED_PAIR.map(|block| ending_in(&block, 65)));
    assert_eq!(product(rig, &factors), CANCELLATION);
}

/// The factors grow evenly, and the mean starts a fold, so no row swings. The chain has so many joins that any
/// other loss would pass as chance.
fn a_join_cancels_to_zeros<R: Runtime>(rig: &Rig<R>, size: usize) {
    let mut factors = vec![ending_in(&[], size); 1 << 18];
    factors[992..1024].fill(ending_in(&[2.0, -1.0, -1.0, 2.0], size));
    factors[1024] = ending_in(&[0.5; 4], size);
    assert_eq!(product(rig, &factors) & CANCELLATION, CANCELLATION);
}

/// A few steps of a fourth-order filter, or of a nearly defective factor, lie among identities. They swing no
/// row, and their joins lose no more than those of a random chain of that length may.
fn lone_stretches<R: Runtime>(mut rig: Rig<R>) {
    (rig.gpu.limits.processors, rig.gpu.limits.budget) = (Some(132), None);
    let fourth_order = |radius: f64| {
        let [a, b] = [0.3, 0.6].map(|angle| filter(radius, angle));
        let feedback = [a[0] + b[0], 2.0 * a[2] - a[0] * b[0], (a[0] + b[0]) * a[2], -a[2] * a[2]];
        matrix(4, |i, j| if i == 0 { feedback[j] } else { f64::from(i == j + 1) })
    };
    let defective = [
        [0.901_905_2, 3.453_36, -0.729_662_06, -1.110_764_5],
        [-0.173_091_19, 0.196_694_64, 2.935_06, -1.660_812_6],
        [-0.628_751_3, -1.626_487_4, -1.229_883_9, 0.299_336_7],
        [1.681_893_3, 0.692_228_6, 1.133_130_1, 4.091_284],
    ];
    let cases =
        [(fourth_order(0.9), 10_103), (fourth_order(0.999), 381), (defective.concat(), 30_132)];
    for (factor, at) in cases {
        let factor: Matrix = factor.iter().map(|&entry| f64::from(entry as f32)).collect();
        let mut factors = vec![ending_in(&[], 4); 1 << 15];
        factors[at..at + 24].fill(factor.clone());
        let times = |left: Matrix, _| {
            matrix(4, |i, j| (0..4).map(|k| left[4 * i + k] * factor[4 * k + j]).sum())
        };
        let wanted = (0..24).fold(ending_in(&[], 4), times);
        let found = rig.values(&rig.stack(&factors.concat(), 1, 4));
        let peak = wanted.iter().fold(0.0, |peak, entry| entry.abs().max(peak));
        let is_right = found.iter().zip(&wanted).all(|(x, y)| (x - y).abs() <= 1e-6 * peak);
        assert!(is_right, "at {at}: {found:?} for {wanted:?}");
    }
}

/// Asserts that each state of a scan is as near the truth as is promised, measured by the largest of them once
/// their `decay` is taken out. The `factors` are rounded to f32 first.
fn assert_states<R: Runtime>(
    rig: &Rig<R>,
    factors: &[Matrix],
    start: &[f64],
    decay: f64,
    biased: bool,
) {
    let (size, length, rounded) = (start.len(), factors.len(), |x: f64| f64::from(x as f32));
    let values: Vec<_> = factors.concat().into_iter().map(rounded).collect();
    let looped = |round: &dyn Fn(f64) -> f64| -> Vec<f64> {
        let mut state: Vec<_> = start.iter().copied().map(rounded).collect();
        let step = |factor: &[f64]| {
            let add = |sum: f64, j, k: usize| round(sum + round(state[k] * factor[k * size + j]));
            state = (0..size).map(|j| (0..size).fold(0.0, |sum, k| add(sum, j, k))).collect();
            state.clone()
        };
        values.chunks(size * size).flat_map(step).collect()
    };
    let exact = looped(&|x| x);
    let distance = |states: &[f64]| {
        let gap = |at: usize| (states[at] - exact[at]).abs() / decay.powi((at / size) as i32);
        (0..exact.len()).map(gap).fold(0.0, f64::max)
    };
    let spec = Spec {
        start: Some(rig.floats(start, &[size])),
        bias: biased.then(|| rig.floats(&vec![0.0; length * size], &[1, length, size])),
        ..yielding(rig.stack(&values, 1, size), Yield::Every)
    };
    let peak = distance(&vec![0.0; exact.len()]);
    let allowed =
        (length * size) as f64 / 2f64.powi(24) * peak + 20.0 * distance(&looped(&rounded));
    let error = distance(&rig.values(&spec));
    assert!(error <= allowed, "{error:e} is over {allowed:e} in {}", rig.plan(&spec));
}

fn outvoted_stretch<R: Runtime>(rig: Rig<R>) {
    let mut factors = vec![ending_in(&[], 4); 600];
    factors[200..270].fill(ending_in(&filter(1.0, 0.01), 4));
    assert_states(&rig, &factors, &[1.0, 1.0, 0.056, 0.056], 1.0, false);
}

/// No entry of the partial products reaches 1, but a bias of zero never renews the state.
fn dying_state<R: Runtime>(rig: Rig<R>) {
    assert_states(&rig, &vec![filter(0.7, 0.03).to_vec(); 117], &[1.0, 0.0], 0.7, true);
}

/// Each step shrinks a row of ones by 0.7, and grows any difference within a pair of its entries by 1.5.
fn held_wide_row<R: Runtime>(rig: Rig<R>) {
    for size in [16, 64] {
        let factor = matrix(size, |i, j| [1.1, -0.4].get(i ^ j).copied().unwrap_or(0.0));
        assert_states(&rig, &vec![factor; 150], &vec![1.0; size], 0.7, false);
    }
}

fn everyday_products<R: Runtime>(rig: &Rig<R>, size: usize) {
    let rng = &mut StdRng::seed_from_u64(2);
    let kinds: [(&str, Draw); 5] = [
        ("orthogonal", orthogonal),
        ("positive", |rng, size| matrix(size, |_, _| rng.random())),
        ("Gaussian", |rng, size| matrix(size, |_, _| normal(rng))),
        ("permutation", |rng, size| {
            let mut order: Vec<_> = (0..size).collect();
            order.shuffle(rng);
            matrix(size, |i, j| f64::from(order[i] == j))
        }),
        ("rigid", |rng, size| {
            let (turn, last) = (orthogonal(rng, size - 1), size - 1);
            matrix(size, |i, j| match (i == last, j == last) {
                (true, _) => f64::from(j == last),
                (false, true) => normal(rng),
                (false, false) => turn[i * last + j],
            })
        }),
    ];
    for (kind, factor) in kinds {
        let factors: Vec<_> = (0..2000).map(|_| factor(rng, size)).collect();
        assert_eq!(product(rig, &factors), 0, "{kind}");
    }
}

fn peaked_hmms<R: Runtime>(rig: &Rig<R>, size: usize) {
    let (rng, length) = (&mut StdRng::seed_from_u64(3), 300);
    let weights: Vec<_> = (0..length * size).map(|_| 1e-32f64.powf(rng.random())).collect();
    let weights = rig.floats(&weights, &[length, size]);
    for (dense, wanted) in [(true, 0), (false, RANGE)] {
        let transition =
            matrix(size, |i, j| f64::from(dense || i <= j) * rng.random_range(0.1..1.0));
        let transition = rig.floats(&transition, &[size, size]);
        let factors = Factors::Markov { transition, weights: weights.clone(), symbols: None };
        let spec = Spec::of(factors, Options::new(&[], length, size));
        assert_eq!(reasons(rig, &yielding(spec, Yield::Scaled), None), wanted);
    }
}

/// The products of `count` chains that take the first of two entries at every step.
fn of_table<R: Runtime>(rig: &Rig<R>, table: [Matrix; 2], count: usize, length: usize) -> u32 {
    let size = table[0].len().isqrt();
    let mut rig = Rig { gpu: rig.gpu.clone(), ..*rig };
    (rig.tuning.fewest_words, rig.tuning.most_words, rig.tuning.word_cost) = (256, 256, 0);
    let indices = rig.integers(&vec![0; count * length], &[count, length]);
    let factors = Factors::Table { table: rig.floats(&table.concat(), &[2, size, size]), indices };
    let spec = yielding(Spec::of(factors, Options::new(&[count], length, size)), Yield::Scaled);
    rig.assert_plans(&spec, "word 8");
    reasons(&rig, &spec, None)
}

fn words<R: Runtime>(rig: &Rig<R>, size: usize) {
    // These fit f64, in which words are built, and eight of the second do not fit f32.
    for (decay, wanted) in [(0.5, 0), (1e-6, RANGE)] {
        let table = [ending_in(&[], size), ending_in(&[decay, 1.0, 0.0, 1.0], size)];
        assert_eq!(of_table(rig, table, 1, 2048), wanted, "{decay}");
    }
    // Zero rows have no terms to cancel.
    for block in [[0.0, 1.0, 0.0, 0.0], [0.01, 0.99, 0.0, 0.0]] {
        let mut fed = ending_in(&block, size);
        (fed[0], fed[size - 1], fed[size - 2]) = (1.0, 100.0, 1.0);
        assert_eq!(of_table(rig, [fed.clone(), fed], 1, 16) & CANCELLATION, 0);
    }
    let idle = matrix(size, |i, j| f64::from(i == 0) * if j == 0 { 1.0 } else { 100.0 });
    assert_eq!(of_table(rig, [idle.clone(), idle], 1, 2048), 0);
}

/// Each chain is one run, so only the pass over the words has any joins.
fn words_cancel<R: Runtime>(rig: Rig<R>) {
    for (family, size) in [(Unit, 6), (Tiled, 15)] {
        let mut rig = only(Rig { gpu: rig.gpu.clone(), ..rig }, family);
        (rig.tuning.unit.shortest_run, rig.tuning.tiled.shortest_run) = (64, 64);
        for (angle, wanted) in [(0.01, CANCELLATION), (1.5, 0)] {
            let factor = ending_in(&filter(1.0, angle), size);
            assert_eq!(of_table(&rig, [factor.clone(), factor], 1, 512), wanted, "{family:?}");
        }
    }
}

/// Its words are integers, whose products often have exact zeros. It is as long as a stream's block.
fn viswanath<R: Runtime>(mut rig: Rig<R>) {
    rig.gpu.limits.f64_cost = 2;
    let (rng, length) = (&mut StdRng::seed_from_u64(4), 1 << 22);
    let table = rig.floats(&[0., 1., 1., 1., 0., 1., 1., -1.], &[2, 2, 2]);
    let indices: Vec<_> = (0..length).map(|_| rng.random_range(0..2)).collect();
    let factors = Factors::Table { table, indices: rig.integers(&indices, &[length]) };
    let spec = yielding(Spec::of(factors, Options::new(&[], length, 2)), Yield::Scaled);
    rig.assert_plans(&spec, "word 10");
    assert_eq!(reasons(&rig, &spec, None), 0);
}

/// In a run's product a tiny term is lost beside a 1, at once or by degrees, and that 1 then cancels exactly. The true
/// state has no such 1.
fn absorbed<R: Runtime>(mut rig: Rig<R>) {
    (rig.tuning.forced.repair, rig.tuning.extended.loop_steps) = (true, 2);
    let [tiny, small] = [-60, -20].map(|power| 2f64.powi(power));
    let at_once = [[1.0, tiny, 1.0, 0.0], [1.0, 1.0, 0.0, 1.0]];
    let average = [1.0, 1.0 - small, 0.0, small];
    for stretch in [&at_once[..], &[[1.0, 1.0 + small, 1.0, 1.0], average, average]] {
        let mut factors = vec![[1.0, 0.0, 0.0, 1.0]; 64];
        let stretch = [stretch, &[[0.0, -1.0, 0.0, 1.0]]].concat();
        factors.splice(9..9 + stretch.len(), stretch);
        let start = Some(rig.floats(&[1.0, -1.0], &[2]));
        assert_eq!(rig.values(&Spec { start, ..rig.stack(&factors.concat(), 1, 2) }), [0.0, tiny]);
    }
}

fn vectors<R: Runtime>(rig: &Rig<R>, size: usize) {
    let length = 1000;
    let scan = |factor: Matrix, start: &[f64], bias: &dyn Fn(usize, usize) -> f64| {
        let biases: Vec<_> = (0..length * size).map(|at| bias(at / size, at % size)).collect();
        let (start, bias) = (rig.floats(start, &[size]), rig.floats(&biases, &[length, size]));
        let stack = rig.stack(&factor.repeat(length), 1, size);
        let spec = Spec { start: Some(start), bias: Some(bias), ..stack };
        reasons(rig, &yielding(spec, Yield::Every), None)
    };
    let (zeros, ones) = (vec![0.0; size], vec![1.0; size]);
    let (identity, first) = (ending_in(&[], size), size - 2);

    let lowpass = ending_in(&filter(0.995, 0.005), size);
    assert_eq!(scan(lowpass, &zeros, &|_, j| f64::from(j == first)), CANCELLATION);
    // The bias holds the state at a fixed point that repels.
    assert_eq!(
        scan(ending_in(&[1.5], size), &ones, &|_, j| -0.5 * f64::from(j > first)) & CANCELLATION,
        CANCELLATION
    );
    // Sums of signs keep passing through zero.
    let sign =
        |step: usize, j: usize| if (step * step / 7 + j).is_multiple_of(2) { 1.0 } else { -1.0 };
    assert_eq!(scan(identity.clone(), &zeros, &sign), 0);

    // What has decayed is no loss beside a bias, and is one without it.
    let decaying = ending_in(&[0.01, 0.0, 0.0, 0.99], size);
    assert_eq!(scan(decaying.clone(), &ones, &|_, _| 1.0), 0);
    assert_eq!(scan(decaying, &ones, &|_, j| f64::from(j != first)), RANGE);
    assert_eq!(scan(ending_in(&[2.0, 0.0, 0.0, 0.5], size), &zeros, &|_, _| 1.0), RANGE);
    let late = |step: usize, j: usize| 1e30 * f64::from(step == 500 && j == 0);
    assert_eq!(scan(identity, &vec![1e-30; size], &late), RANGE);

    // The start is an eigenvector that the product's rounding loses.
    let stack =
        rig.stack(&ending_in(&[1.0625, -0.0625, -0.0625, 1.0625], size).repeat(300), 1, size);
    let spec = Spec { start: Some(rig.floats(&ones, &[size])), ..stack };
    assert_eq!(reasons(rig, &spec, None), CANCELLATION);
}

/// A state and its adjoint are so large that only the product of their faint entries is finite.
fn gradients<R: Runtime>(mut rig: Rig<R>) {
    (rig.tuning.staged.fewest_chains, rig.tuning.staged.fewest_steps) = (0, 0);
    for (size, length, has_start) in [(2, 300, true), (16, 6, false)] {
        for (power, wanted) in [(50, 0), (100, RANGE)] {
            let graded = |j: usize| 2f64.powi(if j == 0 { 0 } else { -100 });
            let mut factors = vec![ending_in(&[], size); length];
            for at in [0, 1, 2, length - 2, length - 1] {
                factors[at] = matrix(size, |i, j| f64::from(i == j) * 2f64.powi(power * 3 / 5));
            }
            // Every row is dense, so that no step is marked.
            factors[0] = matrix(size, |_, j| 2f64.powi(power * 3 / 5) * graded(j));
            let start = has_start.then(|| rig.ones(&[size]));
            let spec = Spec { start, ..rig.stack(&factors.concat(), 1, size) };
            let plan = rig.backward_plan(&spec).to_string();
            assert!(plan.contains("contracted in"), "{plan}");
            if has_start {
                // The staged scan needs no mark to get this right.
                let upstream = rig.floats(&[graded(0), graded(1)], &[1, size]);
                let found = rig.download(rig.gradients(&spec, upstream).matrices.unwrap());
                let (far, faint) = (2f64.powi(3 * power + 1), graded(1));
                let right = [far, far * faint, far * faint, far * faint * faint];
                assert_eq!(found[400..404], right.map(|x| f64::from(x as f32)), "{power}");
            } else {
                let upstream = rig.ones(&[1, size, size]);
                assert_eq!(reasons(&rig, &spec, Some(upstream)), wanted, "{size} {power}");
            }
        }
    }
}

/// One marked chain makes a training step repair them all, so chance must mark hardly any. The upstream gradient is
/// a row times a column, as that of most losses is.
fn training_steps<R: Runtime>(mut rig: Rig<R>, job: Job, [size, count, length]: [usize; 3]) {
    (rig.gpu.limits.processors, rig.gpu.limits.budget) = (Some(132), None);
    rig.tuning.forget.most_lanes = 0;
    let rng = &mut StdRng::seed_from_u64(1);
    let factor = |_| {
        let turn = dense_orthogonal(rng, size);
        matrix(size, |i, j| match job {
            Job::Affine => 0.9 * turn[i * size + j],
            Job::Residual => f64::from(i == j) + 0.1 * turn[i * size + j],
            Job::Product | Job::States => turn[i * size + j],
        })
    };
    let table: Vec<_> = (0..100).flat_map(factor).collect();
    let table = rig.floats(&table, &[100, size, size]);
    for call in 0..2 {
        let indices: Vec<_> = (0..count * length).map(|_| rng.random_range(0..100)).collect();
        let indices = rig.integers(&indices, &[count, length]);
        let mut rows = |shape: &[usize]| {
            let entries = (0..shape.iter().product()).map(|_: usize| rng.random_range(-1.0..1.0));
            entries.collect::<Vec<_>>()
        };
        let factors = Factors::Table { table: table.clone(), indices };
        let mut spec = Spec::of(factors, Options::new(&[count], length, size));
        let upstream = if matches!(job, Job::Product | Job::Residual) {
            let (down, across) = (rows(&[count, size]), rows(&[count, size]));
            let entry = |at: usize| down[at / size] * across[at / size / size * size + at % size];
            let entries: Vec<_> = (0..count * size * size).map(entry).collect();
            rig.floats(&entries, &[count, size, size])
        } else {
            let mut floats = |shape: &[usize]| rig.floats(&rows(shape), shape);
            spec.start = Some(floats(&[count, size]));
            spec.bias = (job == Job::Affine).then(|| floats(&[count, length, size]));
            spec.options.result = Yield::Every;
            floats(&[count, length, size])
        };
        assert_eq!(
            reasons(&rig, &spec, Some(upstream)),
            0,
            "call {call}: {}",
            rig.backward_plan(&spec)
        );
    }
}

/// Three chains share one factor. Their terms of its gradient are 2^130, −2^130 and 2^120.
fn overflowing_terms<R: Runtime>(rig: Rig<R>) {
    let factors =
        Factors::Table { table: rig.ones(&[1, 1, 1]), indices: rig.integers(&[0; 3], &[3, 1]) };
    let start = Some(rig.floats(&[2f64.powi(70), -(2f64.powi(70)), 2f64.powi(60)], &[3, 1]));
    let spec = Spec { start, ..Spec::of(factors, Options::new(&[3], 1, 1)) };
    let gradients = rig.gradients(&spec, rig.floats(&[2f64.powi(60); 3], &[3, 1]));
    assert_eq!(rig.download(gradients.matrices.unwrap()), [2f64.powi(120)]);
}
