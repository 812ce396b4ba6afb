//! The quick kernels mark the chains that they may have got wrong, and leave everyday ones alone.

mod factors;
mod training;
mod values;

use burn_chain_ops::{self as ops, Chains, Factors, Options, Scalar, Scale, Upstream, Yield};
use cubecl::prelude::*;
use rand::prelude::*;

use self::factors::{ILL_CONDITIONED_PAIR, Matrix, ending_in, filter, matrix, normal, orthogonal};
use crate::rig::Family::{self, Block, Tiled, Tree, Unit};
use crate::rig::{Rig, Spec, yielding};
use crate::{Needs, Test};

const RANGE: u32 = 1;
const CANCELLATION: u32 = 2;

/// It makes a random factor of some size.
type Draw = fn(&mut StdRng, usize) -> Matrix;

pub fn tests<R: Runtime>() -> Vec<Test<R>> {
    let mut tests = values::tests();
    tests.extend(training::tests());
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
    let large = |rig| one_large_fold_cancels(&rig);
    tests.push(Test::new("marks::one_large_fold_that_cancels", large));
    let zeros = |rig| a_join_cancels_to_zeros(&only(rig, Block), 4);
    tests.push(Test::new("marks::a_join_that_cancels_to_zeros", zeros));
    tests.push(Test::new("marks::the_words_of_a_run_cancel", words_cancel).needing(Needs::F64));
    tests.push(Test::new("marks::viswanaths_chain_has_none", viswanath).needing(Needs::F64));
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
