//! Calls on a device with a short budget and little memory: what is launched stays within the budget, and
//! the results are right. Real inputs are signed permutations and small integers, so nothing rounds.

use burn_chain_ops::multi_dot::{self, Bracketing};
use burn_chain_ops::{self as ops, Budget, Chains, Error, Factors, Grads, Meter, Options, Scale};
use burn_chain_ops::{Block, Indices, Pipeline, Semiring, TiledShape, Upstream, Yield};
use cubecl::prelude::*;
use rand::prelude::*;

use crate::exact::Monomial;
use crate::reference::{Case, Source};
use crate::rig::{Family, Rig, Spec, yielding};
use crate::{Needs, Test};

/// The semiring, the source, the result, whether there is a start, and the size, chains and length.
type Call = (Semiring, Source, Yield, bool, [usize; 3]);

pub fn tests<R: Runtime>() -> Vec<Test<R>> {
    use {Semiring::*, Source::*, Yield::*};
    // Each has words that its plan must have, and a budget of so many bits of work and of loops.
    let calls: [(&str, Call, &str, [u32; 2]); 9] = [
        ("a_long_product", (Real, Stack, Last, false, [2, 1, 3000]), "by block", [17, 12]),
        ("a_batch", (Real, Stack, Last, false, [10, 9, 30]), "by tiled", [17, 14]),
        ("prefixes", (Real, Table, Every, false, [2, 2, 700]), "reduce-then-scan", [17, 12]),
        ("vectors", (Real, Stack, Every, true, [2, 5, 300]), "scan by block", [16, 12]),
        ("a_crf", (Log, Markov, Last, true, [3, 9, 40]), "by hmm", [15, 12]),
        ("a_parser", (Log, Stack, Last, false, [3, 5, 30]), "product by log", [14, 12]),
        ("a_tagger", (MaxPlus, Markov, Last, true, [3, 9, 40]), "serial scan", [15, 12]),
        ("a_wide_repair", (Real, Stack, Every, false, [2, 9, 30]), "", [15, 12]),
        ("a_long_repair", (Real, Stack, Every, false, [2, 1, 200]), "", [30, 8]),
    ];
    let test = |(name, call, plan, [work, loops]): (&'static str, Call, &'static str, [u32; 2])| {
        Test::new(format!("budget::holds_for_{name}"), move |mut rig| {
            let limits = &mut rig.gpu.limits;
            (limits.buffer_bytes, limits.f64) = (1 << 18, false);
            limits.budget = Some(Budget { work: 1 << work, loops: 1 << loops, ..Budget::MODEST });
            (rig.tuning.forced.repair, rig.tuning.extended.loop_steps) = (plan.is_empty(), 2);
            if plan == "serial scan" {
                rig.tuning.cube_spare = 1 << 20;
            }
            matches_the_loop(&rig, call, plan);
        })
    };
    let others = [
        Test::new("budget::holds_for_words", words).needing(Needs::F64),
        Test::new("budget::holds_for_a_tree", tree),
        Test::new("budget::holds_for_complex_products", complex),
        Test::new("budget::holds_for_multi_dot", dot),
        Test::new("budget::holds_for_a_block_of_a_stream", block),
        Test::new("budget::full_blocks_share_the_cost_of_words", shared_words).needing(Needs::F64),
        Test::new("budget::a_failure_outlasts_the_flush_after_it", failure),
    ];
    calls.map(test).into_iter().chain(others).collect()
}

fn allow<R: Runtime>(rig: &mut Rig<R>, work: u64) {
    rig.gpu.limits.budget = Some(Budget { work, ..Budget::MODEST });
}

#[track_caller]
fn assert_cut(meter: &Meter) {
    let [spent, fullest] = meter.budgets();
    assert!(spent > 2.0 && fullest <= 1.0, "{spent} budgets, and {fullest} in one submission");
}

fn assert_run_is_cut<R: Runtime>(rig: &Rig<R>, spec: &Spec) {
    let (gpu, meter) = rig.metered();
    ops::run(&gpu, &rig.tuning, &Chains::new(spec.clone())).unwrap();
    assert_cut(&meter);
}

fn integers(rng: &mut StdRng, count: usize) -> Vec<f64> {
    (0..count).map(|_| f64::from(rng.random_range(1..=4))).collect()
}

fn matches_the_loop<R: Runtime>(rig: &Rig<R>, call: Call, plan: &str) {
    let (semiring, source, result, has_start, [size, chains, length]) = call;
    let (rng, real) = (&mut StdRng::seed_from_u64(1), semiring == Semiring::Real);
    let (stored, weights) = match source {
        Source::Stack => (chains * length, 0),
        Source::Table => (chains * 3, 0),
        _ => (chains, chains * length * size),
    };
    // Scores are so finely spaced that few paths tie, and still add up exactly.
    let mut scores = |count| -> Vec<f64> {
        (0..count).map(|_| f64::from(rng.random_range(-4096..=4096)) / 1024.0).collect()
    };
    let mut floats = Grads::<Vec<f64>>::default();
    let [start, end] = [has_start, has_start && !real].map(|has| size * usize::from(has));
    [floats.matrices, floats.weights, floats.start, floats.end] =
        [stored * size * size, weights, start, end].map(&mut scores);
    if real {
        floats.matrices = Monomial::dense(&Monomial::many(rng, stored, size, 0));
    }
    let indices = (0..chains * length).map(|_| rng.random_range(0..3)).collect();
    let options = Options { semiring, result, ..Options::new(&[1, chains], length, size) };
    let case = Case { source, options, floats, exponents: vec![], indices, lengths: vec![] };
    let spec = case.upload(rig);
    rig.assert_plans(&spec, plan);

    let shape = spec.shapes().values;
    let upstream = integers(rng, shape.iter().product());
    let (solution, values) = (case.solve(&upstream), rig.floats(&upstream, &shape));
    // Log space may err by a few n·u times the largest score. The other semirings are exact.
    let drift = 16.0 * (length + 2) as f64 * f64::from(f32::EPSILON);
    let drift = if semiring == Semiring::Log { drift } else { 0.0 };
    let check = |got: Vec<f64>, wanted: &[f64], error: &dyn Fn(f64) -> f64| {
        assert_eq!(got.len(), wanted.len());
        for (got, &wanted) in got.into_iter().zip(wanted) {
            assert!((got - wanted).abs() <= error(wanted), "{got}, and not {wanted}");
        }
    };
    check(rig.values(&spec), &solution.values, &|_| drift);
    for (got, wanted) in rig.gradients(&spec, values.clone()).zip(solution.gradients) {
        let got = got.map_or(Vec::new(), |got| rig.download(got));
        check(got, &wanted, &|wanted| drift * (wanted.abs() + 1e-9));
    }

    assert_run_is_cut(rig, &spec);
    let ((gpu, meter), wanted) = (rig.metered(), spec.floats().map(|_| true));
    let upstream = Upstream { values, scale: Scale::Plain };
    ops::gradients(&gpu, &rig.tuning, &Chains::new(spec), upstream, wanted).unwrap();
    assert_cut(&meter);
}

/// The words take several launches to build, and the chain several more.
fn words<R: Runtime>(mut rig: Rig<R>) {
    allow(&mut rig, 1 << 14);
    (rig.tuning.fewest_words, rig.tuning.most_words, rig.tuning.word_cost) = (81, 81, 0);
    let (rng, length) = (&mut StdRng::seed_from_u64(2), 803);
    let entries = Monomial::many(rng, 3, 2, 2);
    let indices: Vec<i32> = (0..length).map(|_| rng.random_range(0..3)).collect();
    let wanted = Monomial::product(indices.iter().map(|&at| &entries[at as usize]));
    let table = rig.floats(&Monomial::dense(&entries), &[3, 2, 2]);
    let factors = Factors::Table { table, indices: rig.integers(&indices, &[length]) };
    let spec = Spec::of(factors, Options::new(&[], length, 2));
    rig.assert_plans(&spec, "word 4,");
    assert!(rig.scaled(&spec) == Monomial::scaled(&[wanted]));
    assert_run_is_cut(&rig, &spec);
}

/// One product has four cube tiles, and a launch has time for three.
fn tree<R: Runtime>(mut rig: Rig<R>) {
    let (size, length) = (68, 9);
    rig.shrink(Family::Tree, size);
    rig.tuning.forced.tiled = Some(TiledShape::new([4, 2], [16, 8], 8));
    allow(&mut rig, 3 * 64 * 64 * size as u64);
    let factors = Monomial::many(&mut StdRng::seed_from_u64(3), 2 * length, size, 3);
    let spec = rig.stack(&Monomial::dense(&factors), 2, size);
    assert!(rig.scaled(&spec) == Monomial::products(&factors, length));
    assert_run_is_cut(&rig, &spec);
}

/// The upper half of each product is taken from it in a step of its own, a few chains at a time.
fn complex<R: Runtime>(mut rig: Rig<R>) {
    let (chains, length) = (50, 3);
    allow(&mut rig, 1 << 12);
    let rng = &mut StdRng::seed_from_u64(4);
    let parts = [(); 2].map(|()| integers(rng, chains * length));
    let product = |chain: usize| {
        let factors = (chain * length..(chain + 1) * length).map(|at| (parts[0][at], parts[1][at]));
        factors.fold([1.0, 0.0], |[x, y], (re, im)| [x * re - y * im, x * im + y * re])
    };
    let [re, im] = parts.each_ref().map(|part| rig.floats(part, &[chains, length, 1, 1]));
    let spec = Spec::of(Factors::Complex { re, im }, Options::new(&[chains], length, 2));
    rig.assert_plans(&spec, "start times the product");
    assert_eq!(rig.values(&spec), (0..chains).flat_map(product).collect::<Vec<_>>());
    assert_run_is_cut(&rig, &yielding(spec, Yield::Last));
}

/// The product has six cube tiles, and a launch has time for four. The careful product is launched
/// too, since a device with no limit on loops does not wait for the marks.
fn dot<R: Runtime>(mut rig: Rig<R>) {
    let [rows, terms, columns] = [70, 24, 130];
    allow(&mut rig, 4 * 64 * 64 * terms as u64);
    (rig.gpu.limits.loops, rig.tuning.extended.small_product) = (usize::MAX, 0);
    let (rng, shapes) = (&mut StdRng::seed_from_u64(5), [vec![rows, terms], vec![terms, columns]]);
    let [left, right] = shapes.each_ref().map(|shape| integers(rng, shape[0] * shape[1]));
    let entry = |at: usize| -> f64 {
        (0..terms).map(|k| left[at / columns * terms + k] * right[k * columns + at % columns]).sum()
    };
    let factors = [rig.floats(&left, &shapes[0]), rig.floats(&right, &shapes[1])];
    let (gpu, meter) = rig.metered();
    let out = multi_dot::product(&gpu, &rig.tuning, &Bracketing::new(&shapes), &factors, false);
    assert_eq!(
        rig.download(out.unwrap().values),
        (0..rows * columns).map(entry).collect::<Vec<_>>()
    );
    assert_cut(&meter);
}

/// Each of the block's submissions stamps its receipt, which is checked as the product is read.
fn block<R: Runtime>(mut rig: Rig<R>) {
    allow(&mut rig, 1 << 14);
    let factors = Monomial::many(&mut StdRng::seed_from_u64(6), 700, 2, 0);
    let spec = yielding(rig.stack(&Monomial::dense(&factors), 1, 2), Yield::Scaled);
    let (gpu, meter) = rig.metered();
    let mantissas = Block::start(&gpu, Chains::new(spec)).unwrap().wait().unwrap().mantissas;
    let signs = |values: Vec<f64>| values.iter().map(|x| x.partial_cmp(&0.0)).collect::<Vec<_>>();
    assert_eq!(signs(mantissas), signs(Monomial::dense(&[Monomial::product(factors.iter())])));
    assert_cut(&meter);
}

/// Where f64 is slow, one such block would not pay for words. With them a later block does less work.
fn shared_words<R: Runtime>(mut rig: Rig<R>) {
    rig.gpu.limits.f64_cost = 64;
    rig.gpu.limits.budget = Some(Budget { loops: usize::MAX, ..Budget::MODEST });
    let second_block = |full: bool| {
        let (gpu, meter) = rig.metered();
        let table = rig.floats(&[1., 0., 0., 1., 0., 1., 1., 0.], &[2, 2, 2]);
        let mut pipeline = Pipeline::new(gpu, table, false);
        let [first, both] = [(); 2].map(|()| {
            pipeline.start(&Indices::U32(vec![1; 1 << 16]), full, false).unwrap();
            let product = pipeline.wait().unwrap().unwrap().mantissas;
            assert!(product.iter().map(|&x| x > 0.0).eq([true, false, false, true]));
            meter.budgets()[0]
        });
        both - first
    };
    let [tail, full] = [false, true].map(second_block);
    assert!(full < tail / 4.0, "{full} budgets, against {tail}");
}

/// Only the first pass has more units than a cube may, and it takes the whole budget.
fn failure<R: Runtime>(mut rig: Rig<R>) {
    allow(&mut rig, 16 << 12);
    rig.tuning.forced.tiled =
        Some(TiledShape { units: 2048, ..TiledShape::new([4, 1], [4, 4], 16) });
    rig.tuning.forced.later = Some(TiledShape::new([4, 1], [4, 4], 16));
    let chains = Chains::new(rig.stack(&[1.0; 16 << 8], 1, 16));
    let outcome = ops::run(&rig.gpu, &rig.tuning, &chains);
    assert!(matches!(&outcome, Err(Error::Device(why)) if why.contains("2048")), "{outcome:?}");
}
