//! Steps of training on everyday factors have no marks.

use burn_chain_ops::{Factors, Options, Yield};
use cubecl::prelude::*;
use rand::prelude::*;

use super::factors::{dense_orthogonal, matrix};
use super::reasons;
use crate::Test;
use crate::rig::{Rig, Spec};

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
    let test = |(job, shape): (Job, [usize; 3])| {
        let name = format!("marks::training_has_none_{job:?}_{}", shape[0]);
        Test::new(name, move |rig| training_steps(rig, job, shape))
    };
    steps.into_iter().map(test).collect()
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
