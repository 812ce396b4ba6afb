//! Strided inputs with NaN in every gap, and outputs with guards on both sides.

use burn_chain_ops::{Chains, Factors, Options, Outputs, View, run_into};
use cubecl::ir::{ElemType, IntKind};
use cubecl::prelude::*;

use crate::Test;
use crate::exact::{assert_close, positive};
use crate::rig::{Family, Rig, Spec};

const CHAINS: usize = 2;
const LENGTH: usize = 4;
/// Each guard has so many f32s, which is a multiple of every device's alignment.
const GUARD: usize = 256;

pub fn tests<R: Runtime>() -> Vec<Test<R>> {
    let test = |(family, size): (Family, usize)| {
        let name = format!("layouts::{family:?}_{size}_reads_and_writes_only_its_own");
        Test::new(name, move |rig| stays_in_bounds(rig, family, size))
    };
    let complex = |size: usize| {
        let name = format!("layouts::complex_{size}_reads_padded_rows");
        Test::new(name, move |rig| complex_parts_may_be_padded(&rig, size))
    };
    let real = [(Family::Unit, 3), (Family::Tiled, 10), (Family::Tree, 10)].map(test);
    let stray = Test::new("layouts::a_stray_index_is_found_where_it_is", finds_a_stray);
    real.into_iter().chain([3, 7].map(complex)).chain([stray]).collect()
}

/// The view skips every third value, so the first 9 is in a gap.
fn finds_a_stray<R: Runtime>(rig: Rig<R>) {
    let stored = rig.gpu.client.create_from_slice(i32::as_bytes(&[0, 1, 9, 9, 2, 9]));
    let view = View::new(stored, &[2, 2], &[3, 1], ElemType::Int(IntKind::I32));
    let first = |end| burn_chain_ops::first_out_of_range(&rig.gpu, &view, end).unwrap();
    assert_eq!([first(3), first(10)], [Some(vec![1, 0]), None]);
}

fn complex_parts_may_be_padded<R: Runtime>(rig: &Rig<R>, size: usize) {
    let parts = [1, 2].map(|seed| positive(seed, CHAINS * LENGTH, size));
    let [dense, spaced] = [Rig::floats, Rig::padded].map(|put| {
        let [re, im] = parts.each_ref().map(|part| put(rig, part, &[CHAINS, LENGTH, size, size]));
        rig.values(&Spec::of(
            Factors::Complex { re, im },
            Options::new(&[CHAINS], LENGTH, 2 * size),
        ))
    });
    assert!(dense.iter().all(|entry| entry.is_normal()));
    assert_eq!(spaced, dense);
}

fn stays_in_bounds<R: Runtime>(mut rig: Rig<R>, family: Family, size: usize) {
    rig.shrink(family, size);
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
            let index = [at / area / LENGTH, at / area % LENGTH, at / size % size, at % size];
            buffer[index.iter().zip(strides).map(|(a, b)| a * b).sum::<usize>()] = value;
        }
        let stack =
            View::new(rig.upload(&buffer), &[CHAINS, LENGTH, size, size], &strides, rig.scalar);
        let spec = Spec::of(Factors::Stack(stack), Options::new(&[CHAINS], LENGTH, size));

        let guarded = rig.upload(&vec![-7.0; GUARD + CHAINS * area + GUARD]);
        let inside = guarded.clone().offset_start(4 * GUARD as u64);
        let out = Outputs::plain(inside);
        run_into(&rig.gpu, &rig.tuning, &Chains::new(spec), &out).unwrap();

        let all = rig.download(guarded);
        let (before, rest) = all.split_at(GUARD);
        let (result, after) = rest.split_at(CHAINS * area);
        assert!(before.iter().chain(after).all(|&x| x == -7.0), "{name}: a guard was written");
        for (got, factors) in result.chunks(area).zip(values.chunks(LENGTH * area)) {
            assert_close(got, factors, rig.scalar);
        }
        results.push(result.to_vec());
    }
    assert!(results.iter().all(|result| *result == results[0]), "the layout changed the bits");
}
