//! Strided inputs with NaN in every gap, and outputs with guards on both sides.

use burn_chain_ops::{Chains, Engine, Job, Product, Scalar, View, Yield};
use cubecl::prelude::*;

use crate::Test;
use crate::plans::{Kind, shrink};
use crate::support::{assert_close, download, plain, positive, upload};
use crate::upload::{floats, padded};

const CHAINS: usize = 2;
const LENGTH: usize = 4;
/// The f32s in each guard; a multiple of every device's alignment.
const GUARD: usize = 256;

pub fn tests<R: Runtime>() -> Vec<Test<R>> {
    let test = |(kind, size): (Kind, usize)| -> Test<R> {
        let name = format!("layouts::{kind:?}_{size}_reads_and_writes_only_its_own").to_lowercase();
        (name, Box::new(move |engine| stays_in_bounds(engine, kind, size)))
    };
    let complex = |size: usize| -> Test<R> {
        let name = format!("layouts::complex_{size}_reads_padded_rows");
        (name, Box::new(move |engine| complex_parts_may_be_padded(&engine, size)))
    };
    let real = [(Kind::Unit, 3), (Kind::Cube, 10), (Kind::Tree, 10)].map(test);
    real.into_iter().chain([3, 7].map(complex)).collect()
}

fn complex_parts_may_be_padded<R: Runtime>(engine: &Engine<R>, size: usize) {
    let parts = [1, 2].map(|seed| positive(seed, CHAINS * LENGTH, size));
    let [dense, spaced] = [floats, padded].map(|put| {
        let [re, im] =
            parts.each_ref().map(|part| put(engine, part, &[CHAINS, LENGTH, size, size]));
        plain(engine, &Chains::complex(re, im, &[CHAINS]))
    });
    assert!(dense.iter().all(|entry| entry.is_normal()));
    assert_eq!(spaced, dense);
}

fn stays_in_bounds<R: Runtime>(mut engine: Engine<R>, kind: Kind, size: usize) {
    shrink(&mut engine, kind, size, Scalar::F32);
    let values = positive(1, CHAINS * LENGTH, size);
    let (area, pitch) = (size * size, size.next_power_of_two());
    let layouts = [
        ("dense", [LENGTH * area, area, size, 1]),
        ("padded", [LENGTH * size * pitch, size * pitch, pitch, 1]),
        ("padded and transposed", [LENGTH * size * pitch, size * pitch, 1, pitch]),
        ("every other column", [LENGTH * area * 2 + 1, area * 2, size * 2, 2]),
        ("steps innermost", [LENGTH, 1, size * CHAINS * LENGTH, CHAINS * LENGTH]),
    ];
    let mut results = Vec::new();
    for (name, strides) in layouts {
        let mut buffer = vec![f64::NAN; CHAINS * LENGTH * size * pitch * 2 + 4];
        for (at, &value) in values.iter().enumerate() {
            let place = [at / area / LENGTH, at / area % LENGTH, at / size % size, at % size];
            buffer[place.iter().zip(strides).map(|(a, b)| a * b).sum::<usize>()] = value;
        }
        let handle = upload(&engine, &buffer, Scalar::F32);
        let stack = View::new(handle, &[CHAINS, LENGTH, size, size], &strides, Scalar::F32);

        let guarded = upload(&engine, &vec![-7.0; GUARD + CHAINS * area + GUARD], Scalar::F32);
        let inside = guarded.clone().offset_start(4 * GUARD as u64);
        let product = Product { values: inside, scalar: Scalar::F32, exponents: None };
        engine
            .run_into(&Job::new(Chains::new(stack, None, &[CHAINS]), Yield::Last), &product)
            .unwrap();

        let all = download(&engine, guarded, Scalar::F32);
        let (before, rest) = all.split_at(GUARD);
        let (result, after) = rest.split_at(CHAINS * area);
        assert!(before.iter().chain(after).all(|&x| x == -7.0), "{name}: a guard was written");
        for (got, factors) in result.chunks(area).zip(values.chunks(LENGTH * area)) {
            assert_close(got, factors.chunks(area), Scalar::F32);
        }
        results.push(result.to_vec());
    }
    assert!(results.iter().all(|result| *result == results[0]), "the layout changed the bits");
}
