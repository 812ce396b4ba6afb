//! The staged scan at the ends of the range. Every number is a small whole one times a power of two, so nothing rounds
//! but a sum of terms that are far apart. `scans.rs` has its sources, lengths and segments.

use burn_chain_ops::{self as ops, Chains, Factors, Grads, Options, Scalar, Yield};
use cubecl::prelude::*;
use rand::prelude::*;

use crate::exact::Monomial;
use crate::reference::{Case, Source};
use crate::rig::{Rig, Spec};
use crate::{Needs, Test};

const LENGTH: usize = 301;
/// The powers of two that a chain's factors have, each for some steps, again and again.
const COURSES: [&[(i32, usize)]; 8] = [
    &[(0, 1)],
    &[(-2, 150), (2, 150)],
    &[(2, 150), (-2, 150)],
    &[(-100, 3), (100, 3)],
    &[(0, 5), (120, 2), (-120, 2)],
    &[(-9, 20), (9, 20)],
    &[(-1, 1)],
    &[(1, 1)],
];
/// The power of two of a chain's biases, and how far apart those that are not zero are.
const BIASES: [(i32, usize); 5] = [(0, usize::MAX), (0, 1), (-110, 1), (100, 1), (-40, 67)];

pub fn tests<R: Runtime>() -> Vec<Test<R>> {
    let in_f64 = |rig| keep_their_range(Rig { scalar: Scalar::F64, ..rig }, 2);
    vec![
        Test::new("staged::numbers_keep_their_range", |rig| keep_their_range(rig, 1)),
        Test::new("staged::vectors_keep_their_range", |rig| keep_their_range(rig, 3)),
        Test::new("staged::vectors_in_f64_keep_their_range", in_f64).needing(Needs::F64),
        Test::new("staged::a_bad_index_or_a_nan_stays_in_its_chain", stays_in_its_chain),
        Test::new("staged::an_entry_that_falls_far_behind_is_repaired", is_repaired),
        Test::new("staged::a_row_that_the_loop_holds_is_kept", is_held),
    ]
}

fn force<R: Runtime>(rig: &mut Rig<R>) {
    (rig.tuning.staged.fewest_chains, rig.tuning.staged.fewest_steps) = (0, 0);
}

/// Takes every course with every kind of bias, and again with a start of zero and a factor of zero half-way.
fn keep_their_range<R: Runtime>(mut rig: Rig<R>, size: usize) {
    force(&mut rig);
    let (rng, power) = (&mut StdRng::seed_from_u64(1), |power: i32| 2f64.powi(power));
    for (start, upstream_apart) in [(1.0, 1), (0.0, 1), (3.0, LENGTH)] {
        let mut floats = Grads { start: vec![start; size], ..Grads::<Vec<f64>>::default() };
        for (course, (scale, apart)) in
            COURSES.iter().flat_map(|all| BIASES.map(|bias| (all, bias)))
        {
            let powers = course.iter().flat_map(|&(power, steps)| vec![power; steps]).cycle();
            for (step, own) in powers.take(LENGTH).enumerate() {
                let own = if start == 0.0 && step == LENGTH / 2 { 0.0 } else { power(own) };
                let factor = Monomial::dense(&Monomial::many(rng, 1, size, 0));
                floats.matrices.extend(factor.iter().map(|entry| entry.abs() * own));
                let bias = if (step + 1) % apart == 0 { power(scale) } else { 0.0 };
                floats.bias.extend((0..size).map(|_| bias * f64::from(rng.random_range(1..4))));
            }
        }
        let chains = COURSES.len() * BIASES.len();
        let options = Options { result: Yield::Every, ..Options::new(&[1, chains], LENGTH, size) };
        let (exponents, indices, lengths) = Default::default();
        let case = Case { source: Source::Stack, options, floats, exponents, indices, lengths };
        let counts = |at: usize| f64::from((at / size + 1).is_multiple_of(upstream_apart));
        let upstream: Vec<_> = (0..chains * LENGTH * size).map(counts).collect();
        let (spec, wanted) = (case.upload(&rig), case.solve(&upstream));
        rig.assert_plans(&spec, "staged");

        // No chain may need a repair, which would hide the scan's own results.
        let (gpu, meter) = rig.metered();
        let values = ops::run(&gpu, &rig.tuning, &Chains::new(spec.clone())).unwrap().values;
        assert_close(&rig, &rig.download(values), &wanted.values);
        let upstream = rig.floats(&upstream, &spec.shapes().values);
        let upstream = ops::Upstream { values: upstream, scale: ops::Scale::Plain };
        let all = spec.floats().map(|_| true);
        let got = ops::gradients(&gpu, &rig.tuning, &Chains::new(spec), upstream, all).unwrap();
        assert_close(&rig, &rig.download(got.matrices.unwrap()), &wanted.gradients.matrices);
        assert_close(&rig, &rig.download(got.bias.unwrap()), &wanted.gradients.bias);
        assert_eq!(meter.reasons(), 0);
    }
}

/// All terms are positive, so each entry errs by at most a rounding a step, in its state and in its adjoint.
fn assert_close<R: Runtime>(rig: &Rig<R>, got: &[f64], wanted: &[f64]) {
    let [least, most, epsilon] = match rig.scalar {
        Scalar::F64 => [f64::MIN_POSITIVE, f64::MAX, f64::EPSILON],
        _ => [f32::MIN_POSITIVE, f32::MAX, f32::EPSILON].map(f64::from),
    };
    assert_eq!(got.len(), wanted.len());
    for (at, (got, wanted)) in got.iter().zip(wanted).enumerate() {
        let error = (got.clamp(-most, most) - wanted.min(most)).abs();
        let allowed = least + LENGTH as f64 * epsilon * wanted.min(most);
        assert!(error <= allowed, "entry {at} is {got:e}, not {wanted:e}");
    }
}

fn stays_in_its_chain<R: Runtime>(mut rig: Rig<R>) {
    force(&mut rig);
    let (chains, length, harmed) = (5, 70, 37);
    let mut indices = vec![0; chains * length];
    (indices[length + harmed], indices[3 * length + harmed]) = (2, 1);
    let table = rig.floats(&[0.0, 1.0, 1.0, 0.0, f64::NAN, f64::NAN, 0.0, 0.0], &[2, 2, 2]);
    let factors = Factors::Table { table, indices: rig.integers(&indices, &[chains, length]) };
    let options = Options { result: Yield::Every, ..Options::new(&[chains], length, 2) };
    let spec = Spec { start: Some(rig.ones(&[2])), ..Spec::of(factors, options) };
    rig.assert_plans(&spec, "staged");
    for (at, value) in rig.values(&spec).into_iter().enumerate() {
        let is_harmed = at / 2 / length % 2 == 1 && at / 2 % length >= harmed;
        assert!(if is_harmed { value.is_nan() } else { value == 1.0 }, "entry {at} is {value}");
    }
}

/// The second entry falls to 2^-300 of the first, and comes back.
fn is_repaired<R: Runtime>(mut rig: Rig<R>) {
    force(&mut rig);
    let diagonal = |step| [1.0, 0.0, 0.0, if step < 100 { 0.125 } else { 8.0 }];
    let stack = rig.stack(&(0..200).flat_map(diagonal).collect::<Vec<_>>(), 1, 2);
    let spec = Spec { start: Some(rig.floats(&[1.0, 3.0], &[2])), ..stack };
    rig.assert_plans(&spec, "staged");
    assert_eq!(rig.values(&spec), [1.0, 3.0]);
}

/// Each step shrinks (1, 1) by 0.7 and grows (1, −1) by 1.5, so any difference between the entries would take over.
fn is_held<R: Runtime>(mut rig: Rig<R>) {
    force(&mut rig);
    let (length, [same, other]) = (150, [1.1f32, -0.4].map(f64::from));
    let stack = rig.stack(&[same, other, other, same].repeat(length), 1, 2);
    let spec = Spec { start: Some(rig.ones(&[2])), ..stack };
    rig.assert_plans(&spec, "staged");
    let wanted = (same + other).powi(length as i32);
    for value in rig.values(&spec) {
        assert!((value / wanted - 1.0).abs() < 1e-4, "{value:e} is not {wanted:e}");
    }
}
