//! The fold that keeps every direction, on chains whose singular values are known.

use burn_chain_ops::{Chains, Factors, Options, Scalar, Strata, Twins, stratify};
use cubecl::prelude::*;
use rand::prelude::*;

use crate::rig::{Rig, Spec};
use crate::{Needs, Test};

pub fn tests<R: Runtime>() -> Vec<Test<R>> {
    let known = |size: usize| {
        Test::new(format!("stratify::keeps_every_direction_at_size_{size:02}"), move |rig| {
            keeps_every_direction(rig, size)
        })
    };
    let tests = [2, 11, 35].map(known).into_iter();
    let tests = tests.chain([Test::new("stratify::gives_up_on_what_it_cannot_take", gives_up)]);
    tests.map(|test| test.needing(Needs::F64)).collect()
}

fn product(left: &[f64], right: &[f64], size: usize) -> Vec<f64> {
    let entry = |at: usize| {
        (0..size).map(|k| left[at / size * size + k] * right[k * size + at % size]).sum()
    };
    (0..size * size).map(entry).collect()
}

/// A random reflection, which is its own inverse.
fn reflection(rng: &mut StdRng, size: usize) -> Vec<f64> {
    let normal: Vec<f64> = (0..size).map(|_| rng.random_range(-1.0..1.0)).collect();
    let gain = 2.0 / normal.iter().map(|x| x * x).sum::<f64>();
    (0..size * size)
        .map(|at| f64::from(at / size == at % size) - gain * normal[at / size] * normal[at % size])
        .collect()
}

fn fold<R: Runtime>(rig: &Rig<R>, spec: Spec) -> Vec<Option<Twins>> {
    stratify(&rig.gpu, &rig.tuning, &Chains::new(spec)).unwrap()
}

/// Factor `i` is `H_i·S·H_(i+1)`, so a run's singular values are powers of the diagonal `S`, and its right
/// singular vectors are the rows of its last `H`.
fn keeps_every_direction<R: Runtime>(mut rig: Rig<R>, size: usize) {
    rig.scalar = Scalar::F64;
    // Each run then takes many launches.
    rig.gpu.limits.loops = 12 * (size + 2).pow(2);
    let (rng, length) = (&mut StdRng::seed_from_u64(size as u64), 600);
    let rate = |row: usize| 1.0 - 3.0 * row as f64 / size as f64;
    let stretch: Vec<_> = (0..size * size)
        .map(|at| f64::from(at / size == at % size) * rate(at / size).exp2())
        .collect();
    let frames: Vec<_> = (0..=2 * length).map(|_| reflection(rng, size)).collect();
    let factors = frames
        .windows(2)
        .flat_map(|pair| product(&product(&pair[0], &stretch, size), &pair[1], size));
    let chains = fold(&rig, rig.stack(&factors.collect::<Vec<_>>(), 2, size));

    for (chain, [own, twin]) in chains.into_iter().map(Option::unwrap).enumerate() {
        assert!(own.len() == 3 && own != twin);
        for (run, Strata { mixer, scales, basis }) in
            own.iter().enumerate().chain(twin.iter().enumerate())
        {
            let [first, last] =
                [run, run + 1].map(|run| &frames[chain * length + run * length / 3]);
            // In those frames `T` and `Q` are triangular, but for the order of the scales.
            let (left, right) = (product(first, mixer, size), product(basis, last, size));
            let mut order: Vec<_> = (0..size).collect();
            order.sort_by_key(|&at| -scales[at].1);
            for (row, at) in order.into_iter().enumerate() {
                let value = left[row * size + at] * scales[at].0 * right[at * size + row];
                let error = value.log2() + scales[at].1 as f64 - rate(row) * (length / 3) as f64;
                assert!(error.abs() < 1e-8, "value {row} of run {run} is off by {error} bits");
            }
        }
    }
}

fn gives_up<R: Runtime>(mut rig: Rig<R>) {
    rig.scalar = Scalar::F64;
    let faint = 2f64.powi(-36);
    let table = [
        [2.0, 1.0, 1.0, 1.0],
        [1.0, 0.0, 1.0, 0.0],
        [f64::NAN; 4],
        [1e300; 4],
        [1.0, 0.0, 0.0, faint],
    ];
    // Each chain has one factor of its own kind, and the last has an index out of range.
    let indices: Vec<_> = (0..6).flat_map(|kind| [0, 0, 0, kind, 0, 0]).collect();
    let table = rig.floats(table.as_flattened(), &[5, 2, 2]);
    let factors = Factors::Table { table, indices: rig.integers(&indices, &[6, 6]) };
    let spec = Spec::of(factors, Options::new(&[6], 6, 2));
    let served: Vec<_> = fold(&rig, spec.clone()).iter().map(Option::is_some).collect();
    assert_eq!(served, [true, false, false, false, false, false]);
    rig.gpu.limits.f64 = false;
    assert!(fold(&rig, spec).iter().all(Option::is_none));
}
