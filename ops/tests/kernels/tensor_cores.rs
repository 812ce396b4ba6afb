//! The fold on tensor cores, and its handing of runs back to the cube fold. Only CUDA has them.

use burn_chain_ops::{Chains, Engine, Family, Scalar, View};
use cubecl::prelude::*;
use rand::prelude::*;

use crate::Test;
use crate::plans::{plan, product};
use crate::support::{Monomial, assert_close, indices, plain, positive, scaled, upload};

pub fn tests<R: Runtime>(runtime: &str) -> Vec<Test<R>> {
    let mut tests: Vec<Test<R>> = Vec::new();
    for size in [17, 100, 128, 137].into_iter().filter(|_| runtime == "cuda") {
        let test = move |mut engine: Engine<R>| {
            (engine.tuning.tensor_sizes, engine.tuning.longest_run) = ([0; 2], 6);
            (engine.tuning.processors, engine.limits.processors) = (2, None);
            engine.limits.grid = [3, 2, 65_535];
            order_and_scale_are_exact(&engine, size);
            tame_runs_are_its_own_and_others_are_not(&engine, size);
            small_rows_keep_their_digits(&engine, size);
        };
        tests.push((format!("tensor_cores::size_{size}_is_right"), Box::new(test)));
    }
    tests
}

fn stack<R: Runtime>(engine: &Engine<R>, values: &[f64], count: usize, size: usize) -> Chains {
    let shape = [count, values.len() / (count * size * size), size, size];
    let view = View::dense(upload(engine, values, Scalar::F32), &shape, Scalar::F32);
    let chains = Chains::new(view, None, &[count]).fast(true);
    assert!(matches!(plan(engine, &chains).family, Family::Tensor(..)));
    chains
}

fn order_and_scale_are_exact<R: Runtime>(engine: &Engine<R>, size: usize) {
    let mut rng = StdRng::seed_from_u64(size as u64);
    for (count, length) in [(1, 1), (1, 2), (1, 3), (1, 5), (1, 6), (1, 7), (1, 25), (3, 9)] {
        for spread in [0, 2, 20, 126] {
            let factors: Vec<_> =
                (0..count * length).map(|_| Monomial::random(&mut rng, size, spread)).collect();
            let values: Vec<_> = factors.iter().flat_map(Monomial::dense).collect();
            let wanted: Vec<_> =
                factors.chunks(length).map(|chain| product(chain.iter())).collect();
            let got = scaled(engine, &stack(engine, &values, count, size));
            assert!(got == Monomial::scaled(&wanted), "{count} of {length}, spread {spread}");
        }
    }

    let table: Vec<_> = (0..3).map(|_| Monomial::random(&mut rng, size, 1)).collect();
    let values: Vec<_> = table.iter().flat_map(Monomial::dense).collect();
    let view = View::dense(upload(engine, &values, Scalar::F32), &[3, size, size], Scalar::F32);
    let letters: Vec<i32> = (0..2 * 15).map(|_| rng.random_range(0..3)).collect();
    let chains = Chains::new(view, Some(indices(engine, &letters, &[2, 15])), &[2]);
    let chains = chains.with_lengths(indices(engine, &[15, 4], &[2])).fast(true);
    let wanted = [&letters[..15], &letters[15..19]]
        .map(|letters| product(letters.iter().map(|&at| &table[at as usize])));
    let got = scaled(engine, &chains);
    assert!(got == Monomial::scaled(&wanted), "a table with lengths");
}

/// Tensor cores round otherwise than the cube fold does, which tells whose result a run's is.
fn tame_runs_are_its_own_and_others_are_not<R: Runtime>(engine: &Engine<R>, size: usize) {
    let area = size * size;
    let mut values = positive(size as u64, 4 * 4, size);
    // The second chain's last column ends 2^-60 below the others, the third has a NaN, and the
    // fourth has a tiny entry that makes no difference.
    for row in values[7 * area..8 * area].chunks_mut(size) {
        row[size - 1] *= libm::scalbn(1.0, -60);
    }
    values[10 * area + 5] = f64::NAN;
    values[13 * area + 5] = libm::scalbn(1.0, -60);
    let chains = stack(engine, &values, 4, size);
    let (fast, full) = (plain(engine, &chains), plain(engine, &chains.fast(false)));

    let [fast, full] = [&fast, &full].map(|all| all.chunks(area).collect::<Vec<_>>());
    for tame in [0, 3] {
        assert!(fast[tame] != full[tame]);
        let tolerance = (4 * size) as f64 * libm::scalbn(1.0, -24);
        assert!(fast[tame].iter().zip(full[tame]).all(|(x, y)| (x - y).abs() <= tolerance * y));
    }
    assert!(fast[1] == full[1]);
    assert!(fast[2].iter().any(|x| x.is_nan()));
}

/// One scale serves a whole factor, so rows far below it are the cube fold's.
fn small_rows_keep_their_digits<R: Runtime>(engine: &Engine<R>, size: usize) {
    let entry = |at: usize| match (at / size, at % size) {
        (0, 0) => 100.0,
        (0, _) | (_, 0) => 0.0,
        _ => f64::from(1.0 / (size - 1) as f32),
    };
    let blocks: Vec<_> = (0..size * size).map(entry).collect();
    // The squares of this first row underflow.
    let mut faint = vec![1.0; 2 * size * size];
    faint[..size].fill(f64::from(1.3f32) * libm::scalbn(1.0, -88));
    for values in [blocks.repeat(2), faint] {
        let got = plain(engine, &stack(engine, &values, 1, size));
        assert_close(&got, values.chunks(size * size), Scalar::F32);
    }
}
