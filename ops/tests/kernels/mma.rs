//! The fold on tensor cores, and its handing of runs back to the tiled fold.

use burn_chain_ops::{Factors, Options};
use cubecl::prelude::*;
use rand::prelude::*;

use crate::exact::{Monomial, assert_close, positive};
use crate::rig::{Rig, SLACK, Spec};
use crate::{Needs, Test};

pub fn tests<R: Runtime>() -> Vec<Test<R>> {
    let test = |size| {
        Test::new(format!("mma::size_{size}_is_right"), move |mut rig: Rig<R>| {
            (rig.tuning.mma.least_stack_size, rig.tuning.mma.least_table_size) = (0, 0);
            rig.tuning.longest_run = 6;
            (rig.gpu.limits.processors, rig.gpu.limits.grid) = (Some(2), [3, 2, 65_535]);
            order_and_scale_are_exact(&rig, size);
            keeps_only_the_runs_that_are_in_range(&rig, size);
            small_rows_keep_their_digits(&rig, size);
            long_runs_go_round_the_ring(rig, size);
        })
    };
    let close = Test::new("scratch::the_bound_is_close_for_tensor_cores", bound_is_close);
    let tests = [17, 100, 128, 137]
        .map(test)
        .into_iter()
        .chain([
            close,
            Test::new("mma::only_a_flat_table_is_split_in_full", |rig| flat_factors(rig, 64, true)),
        ])
        .chain([Test::new("mma::only_a_flat_stack_is_split_in_full", |rig| {
            flat_factors(rig, 259, false)
        })]);
    tests.map(|test| test.needing(Needs::TensorCores)).collect()
}

/// The table is used so often that it is split in advance.
fn bound_is_close<R: Runtime>(mut rig: Rig<R>) {
    rig.slack = Some(SLACK);
    let (table, indices) = (rig.ones(&[100; 3]), rig.integers(&[1; 20_000], &[20_000]));
    let spec = Spec::of(Factors::Table { table, indices }, Options::new(&[], 20_000, 100));
    rig.run(&fast(&rig, spec));
}

/// Tensor cores round otherwise than the tiled fold does, which tells which of them took a product.
fn flat_factors<R: Runtime>(mut rig: Rig<R>, size: usize, is_table: bool) {
    let rng = &mut StdRng::seed_from_u64(18);
    let signed: Vec<_> = (0..3 * size * size).map(|_| rng.random_range(-0.2..0.2)).collect();
    let indices = rig.integers(&(0..40).map(|_| rng.random_range(0..3)).collect::<Vec<_>>(), &[40]);
    type Change = fn(usize, usize, f64) -> f64;
    // Each but the first spoils only the last matrix.
    let cases: [(&str, Change); 10] = [
        ("flat", |_, _, x| x),
        ("positive", |_, _, x| x.abs()),
        ("weakly coupled", |i, j, x| if (i < 4) == (j < 4) { x } else { 1e-6 * x }),
        ("triangular", |i, j, x| x * f64::from(i <= j)),
        ("a faint row", |i, _, x| if i == 5 { x / 16.0 } else { x }),
        ("a faint column", |_, j, x| if j == 5 { x / 16.0 } else { x }),
        ("a positive row", |i, _, x| if i == 63 { x.abs() } else { x }),
        ("a sparse column", |i, j, x| if j == 63 && i % 4 == 0 { 0.0 } else { x }),
        ("two magnitudes", |_, _, x| 0.1010_f64.copysign(x) + 0.0003),
        ("tiny", |_, _, x| 1e-20 * x),
    ];
    for (name, change) in cases {
        let entry = |(at, &x): (usize, &f64)| {
            if at < 2 * size * size { x } else { change(at / size % size, at % size, x) }
        };
        let values: Vec<_> = signed.iter().enumerate().map(entry).collect();
        let table = rig.floats(&values, &[3, size, size]);
        let factors = Factors::Table { table, indices: indices.clone() };
        let spec = match is_table {
            true => Spec::of(factors, Options::new(&[], 40, size)),
            // Only the last factor of the last chain is spoilt.
            false => rig.stack(&[&values[..size * size].repeat(5), &values[..]].concat(), 2, size),
        };
        let [tested, tiled] = [0, u64::MAX].map(|work| {
            rig.tuning.mma.flat_work = work;
            rig.scaled(&spec)
        });
        let wanted = if name == "flat" { rig.scaled(&fast(&rig, spec)) } else { tiled.clone() };
        assert!(tested == wanted && (tested == tiled) == (name != "flat"), "{name}");
    }
}

fn fast<R: Runtime>(rig: &Rig<R>, mut spec: Spec) -> Spec {
    spec.options.fast = true;
    rig.assert_plans(&spec, "product by mma");
    spec
}

fn order_and_scale_are_exact<R: Runtime>(rig: &Rig<R>, size: usize) {
    let rng = &mut StdRng::seed_from_u64(size as u64);
    for (count, length) in [(1, 1), (1, 2), (1, 3), (1, 5), (1, 6), (1, 7), (1, 25), (3, 9)] {
        for spread in [0, 2, 20, 126] {
            let factors = Monomial::many(rng, count * length, size, spread);
            let got = rig.scaled(&fast(rig, rig.stack(&Monomial::dense(&factors), count, size)));
            assert!(got == Monomial::products(&factors, length), "{count} of {length}, {spread}");
        }
    }

    let entries = Monomial::many(rng, 3, size, 1);
    let table = rig.floats(&Monomial::dense(&entries), &[3, size, size]);
    let indices: Vec<i32> = (0..2 * 15).map(|_| rng.random_range(0..3)).collect();
    let wanted = [&indices[..15], &indices[15..19]]
        .map(|indices| Monomial::product(indices.iter().map(|&at| &entries[at as usize])));
    let factors = Factors::Table { table, indices: rig.integers(&indices, &[2, 15]) };
    let mut spec = Spec::of(factors, Options::new(&[2], 15, size));
    spec.lengths = Some(rig.integers(&[15, 4], &[2]));
    assert!(rig.scaled(&fast(rig, spec)) == Monomial::scaled(&wanted), "a table with lengths");
}

/// With any lead, and whether or not the factors have room to be split in advance, the bits are the same.
fn long_runs_go_round_the_ring<R: Runtime>(mut rig: Rig<R>, size: usize) {
    let rng = &mut StdRng::seed_from_u64(size as u64);
    rig.tuning.longest_run = 40;
    let entries: Vec<_> = (0..3 * size * size).map(|_| rng.random_range(-1.0..1.0)).collect();
    let indices: Vec<_> = (0..2 * 75).map(|_| rng.random_range(0..3)).collect();
    let (table, indices) =
        (rig.floats(&entries, &[3, size, size]), rig.integers(&indices, &[2, 75]));
    let spec =
        fast(&rig, Spec::of(Factors::Table { table, indices }, Options::new(&[2], 75, size)));
    let by_ring = [1, 2, 3].map(|lead| {
        rig.tuning.mma.lead = lead;
        rig.scaled(&spec)
    });
    rig.tuning.word_bytes = 0;
    let unsplit = rig.scaled(&spec);
    assert!(by_ring.iter().all(|product| *product == unsplit));
}

/// Tensor cores round otherwise than the tiled fold does, which tells whose result a run's is.
fn keeps_only_the_runs_that_are_in_range<R: Runtime>(rig: &Rig<R>, size: usize) {
    let (area, mut values) = (size * size, positive(size as u64, 4 * 4, size));
    // The second chain's last column ends 2^-60 below the others, the third has a NaN, and the
    // fourth has a tiny entry that makes no difference.
    for row in values[7 * area..8 * area].chunks_mut(size) {
        row[size - 1] *= libm::scalbn(1.0, -60);
    }
    values[10 * area + 5] = f64::NAN;
    values[13 * area + 5] = libm::scalbn(1.0, -60);
    let spec = rig.stack(&values, 4, size);
    let both = [fast(rig, spec.clone()), spec].map(|spec| rig.values(&spec));

    let [fast, full] = both.each_ref().map(|all| all.chunks(area).collect::<Vec<_>>());
    for kept in [0, 3] {
        assert!(fast[kept] != full[kept]);
        let tolerance = (4 * size) as f64 * libm::scalbn(1.0, -24);
        assert!(fast[kept].iter().zip(full[kept]).all(|(x, y)| (x - y).abs() <= tolerance * y));
    }
    assert!(fast[1] == full[1]);
    assert!(fast[2].iter().any(|x| x.is_nan()));
}

/// One scale serves a whole factor, so rows far below it are the tiled fold's.
fn small_rows_keep_their_digits<R: Runtime>(rig: &Rig<R>, size: usize) {
    let entry = |at: usize| match (at / size, at % size) {
        (0, 0) => 100.0,
        (0, _) | (_, 0) => 0.0,
        _ => f64::from(1.0 / (size - 1) as f32),
    };
    let blocks: Vec<_> = (0..size * size).map(entry).collect();
    // The squares of this first row underflow.
    let mut tiny = vec![1.0; 2 * size * size];
    tiny[..size].fill(f64::from(1.3f32) * libm::scalbn(1.0, -88));
    for values in [blocks.repeat(2), tiny] {
        assert_close(&rig.values(&fast(rig, rig.stack(&values, 1, size))), &values, rig.scalar);
    }
}
