//! A vector's steps through large factors, shared among cubes or among slices. `scans.rs` has their segments, groups and narrow strips.

use burn_chain_ops::{
    self as ops, CANCELLATION, Chains, Factors, Grads, Limits, Options, RANGE, Yield,
};
use cubecl::prelude::*;
use rand::prelude::*;

use crate::Test;
use crate::exact::Monomial;
use crate::reference::{Case, Source};
use crate::rig::{Rig, Spec, yielding};

/// Two strips, of which the second has one column.
const SIZE: usize = 33;

pub fn tests<R: Runtime>() -> Vec<Test<R>> {
    let spread = |name: &str, test: fn(Rig<R>)| {
        Test::new(format!("spread::{name}"), move |mut rig: Rig<R>| {
            rig.tuning.forced.spread = true;
            test(rig)
        })
    };
    vec![
        spread("dense_factors_match_the_loop", |rig| dense(rig, 130, "5 strips in 16 slices")),
        spread("a_long_chain_is_exact_with_or_without_waiting", long_chain),
        spread("a_nan_or_a_bad_index_spoils_only_its_chain", nan),
        spread("only_a_chain_that_leaves_the_range_is_marked", range),
        Test::new("spread::slices_sweep_down_the_columns", |mut rig: Rig<R>| {
            // Three slices along the rows, and sixteen down the columns, in five sweeps.
            (rig.gpu.limits.units, rig.tuning.cube_spare) = (64, 1 << 20);
            dense(rig, 70, "in 3 slices")
        }),
        Test::new("spread::slices_find_a_column_that_cancels_in_a_join", column_cancels),
    ]
}

/// Two chains of a table of two, or of a stack, with a start each.
fn case(source: Source, matrices: Vec<f64>, start: Vec<f64>, length: usize) -> Case {
    let options =
        Options { result: Yield::Every, ..Options::new(&[2, 1], length, start.len() / 2) };
    let indices = (0..2 * length).map(|at| (at.count_ones() % 2) as i32).collect();
    let floats = Grads { matrices, start, ..Grads::default() };
    Case { source, options, floats, exponents: vec![], indices, lengths: vec![] }
}

fn uniform(rng: &mut StdRng, count: usize, reach: f64) -> Vec<f64> {
    (0..count).map(|_| f64::from((rng.random_range(-1.0..1.0) * reach) as f32)).collect()
}

/// The reasons for which a call marks any chain.
fn reasons<R: Runtime>(rig: &Rig<R>, spec: &Spec) -> u32 {
    let (gpu, meter) = rig.metered();
    ops::run(&gpu, &rig.tuning, &Chains::new(spec.clone())).unwrap();
    meter.reasons()
}

fn states(case: &Case) -> Vec<f64> {
    case.solve(&vec![0.0; case.options.length * case.floats.start.len()]).values
}

/// Each row errs by no more than a rounding of its largest entry for each of its `steps`' terms.
#[track_caller]
fn assert_near(got: &[f64], wanted: &[f64], [steps, size]: [usize; 2]) {
    assert_eq!(got.len(), wanted.len());
    for (at, (got, wanted)) in got.chunks(size).zip(wanted.chunks(size)).enumerate() {
        let peak = wanted.iter().fold(0.0, |peak, x| x.abs().max(peak));
        let bound = (steps * size) as f64 * peak * f64::from(f32::EPSILON) / 2.0;
        let is_near = got.iter().zip(wanted).all(|(x, y)| (x - y).abs() <= bound);
        assert!(is_near, "row {at} is {got:?}, not {wanted:?}");
    }
}

/// The states read padded rows, and the adjoints read down their columns.
fn dense<R: Runtime>(rig: Rig<R>, size: usize, plan: &str) {
    let (rng, length) = (&mut StdRng::seed_from_u64(1), 3);
    let matrices = uniform(rng, length * size * size, (3.0 / size as f64).sqrt());
    let mut case = case(Source::Stack, matrices, uniform(rng, 2 * size, 1.0), length);
    let shape = [2, 1, length, size];
    let upstream = uniform(rng, shape.iter().product(), 1.0);
    case.floats.bias = uniform(rng, upstream.len(), 1.0);
    let stack = rig.padded(&case.floats.matrices, &[1, length, size, size]);
    let spec = Spec { factors: Factors::Stack(stack), ..case.upload(&rig) };
    rig.assert_plans(&spec, plan);
    assert_eq!(reasons(&rig, &spec), 0);

    let solution = case.solve(&upstream);
    assert_near(&rig.values(&spec), &solution.values, [length, size]);
    let gradients = rig.gradients(&spec, rig.floats(&upstream, &shape));
    let wanted = solution.gradients;
    for (got, wanted) in [(gradients.start, wanted.start), (gradients.bias, wanted.bias)] {
        assert_near(&rig.download(got.unwrap()), &wanted, [length, size]);
    }
}

/// On a card there are far more cubes than it holds at once.
fn long_chain<R: Runtime>(mut rig: Rig<R>) {
    let (rng, own) = (&mut StdRng::seed_from_u64(2), rig.gpu.limits);
    let length = if own.cubes_may_wait { 3000 } else { 40 };
    let matrices = Monomial::dense(&Monomial::many(rng, 2, SIZE, 0));
    let case = case(Source::Table, matrices, uniform(rng, 2 * SIZE, 1.0), length);
    let (spec, wanted) = (case.upload(&rig), states(&case));
    for limits in [own, Limits { cubes_may_wait: false, ..own }] {
        rig.gpu.limits = limits;
        rig.assert_plans(&spec, "spread scan");
        assert!(rig.values(&spec) == wanted, "{limits:?}");
    }
}

/// One NaN has the very bits that stand for a word that has not been posted.
fn nan<R: Runtime>(rig: Rig<R>) {
    let (rng, length) = (&mut StdRng::seed_from_u64(3), 4);
    let matrices = Monomial::dense(&Monomial::many(rng, 3, SIZE, 0));
    let mut case = case(Source::Table, matrices, uniform(rng, 2 * SIZE, 1.0), length);
    let wanted = states(&case);
    case.floats.matrices[2 * SIZE * SIZE + 5] = f64::from(f32::from_bits(0x7fff_ffff));
    for index in [2, 3] {
        case.indices[1] = index;
        let spec = case.upload(&rig);
        let got = rig.values(&spec);
        assert_eq!(got[..SIZE], wanted[..SIZE]);
        assert!(got[SIZE..2 * SIZE].iter().any(|x| x.is_nan()), "{got:?}");
        assert!(got[2 * SIZE..length * SIZE].iter().all(|x| x.is_nan()), "{got:?}");
        assert_eq!(got[length * SIZE..], wanted[length * SIZE..]);
        assert_eq!(reasons(&rig, &spec), 0);
    }
}

fn range<R: Runtime>(rig: Rig<R>) {
    let rng = &mut StdRng::seed_from_u64(4);
    let check = |case: &Case, wanted: u32| {
        let (spec, length) = (yielding(case.upload(&rig), Yield::Last), case.options.length);
        rig.assert_plans(&spec, "spread scan");
        assert_eq!(reasons(&rig, &spec), wanted);
        let states = states(case);
        let last = states.chunks(length * SIZE).flat_map(|all| &all[(length - 1) * SIZE..]);
        [rig.values(&spec), last.copied().collect()]
    };
    // One chain starts as a unit vector, and the other as zero.
    let sparse: Vec<_> = (0..2 * SIZE).map(|at| f64::from(at == 7)).collect();
    let scales = [
        (&[1e10, 1e10, 1e10, 1e10, 1e-10, 1e-10, 1e-10, 1e-10][..], 0),
        (&[1e-30, 1e10, 1e10, 1e10], 0),
        (&[1.0, 0.0, 1.0], 0),
        (&[1e-30, 1e30], RANGE),
    ];
    for (scales, reasons) in scales {
        let matrices = scales.iter().flat_map(|&scale| uniform(rng, SIZE * SIZE, scale)).collect();
        let [got, wanted] =
            check(&case(Source::Stack, matrices, sparse.clone(), scales.len()), reasons);
        assert_near(&got, &wanted, [scales.len(), SIZE]);
    }
    // The last entry falls behind by these powers of two, and comes back. In the third case it is faint, and one
    // more step flushes it.
    for (powers, reasons) in
        [([-40, -40, 40, 40], 0), ([-60, -70, 30, 30], RANGE), ([-110, -110, 40, 40], RANGE)]
    {
        let entry = |power: i32, at: usize| match at == SIZE * SIZE - 1 {
            true => 2f64.powi(power),
            false => f64::from(at.is_multiple_of(SIZE + 1)),
        };
        let diagonal = |power| (0..SIZE * SIZE).map(move |at| entry(power, at));
        let matrices = powers.into_iter().flat_map(diagonal).collect();
        let start = vec![2f64.powi(60); 2 * SIZE];
        let [got, wanted] = check(&case(Source::Stack, matrices, start, powers.len()), reasons);
        assert_eq!(got, wanted);
    }
}

/// The two terms are in different slices, and so far below the other entries that the row's norm shows nothing.
fn column_cancels<R: Runtime>(mut rig: Rig<R>) {
    rig.tuning.scan_launches = 0;
    let (length, [one, other, column]) = (200, [9, 30, SIZE - 1]);
    let mut start = uniform(&mut StdRng::seed_from_u64(5), SIZE, 1.0);
    (start[one], start[other], start[column]) = (2f64.powi(-12), 2f64.powi(-12), 0.0);
    for (sign, wanted) in [(1.0, 0), (-1.0, CANCELLATION)] {
        let identity = (0..SIZE * SIZE).map(|at| f64::from(at.is_multiple_of(SIZE + 1)));
        let mut matrices = identity.collect::<Vec<_>>().repeat(length);
        let factor = &mut matrices[length / 2 * SIZE * SIZE..];
        factor[one * SIZE + column] = 1.0;
        factor[other * SIZE + column] = sign * (1.0 - 2f64.powi(-22));
        let spec =
            Spec { start: Some(rig.floats(&start, &[SIZE])), ..rig.stack(&matrices, 1, SIZE) };
        let spec = yielding(spec, Yield::Every);
        rig.assert_plans(&spec, "reduce-then-scan");
        assert_eq!(reasons(&rig, &spec), wanted);
    }
}
