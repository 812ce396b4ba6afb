//! A planner that is told of more memory than there is, and asks for a terabyte of words.

use burn_chain_ops::{Factors, Options};
use cubecl::prelude::*;
use rand::prelude::*;

use crate::exact::Monomial;
use crate::rig::{Rig, Spec};
use crate::{Needs, Test};

pub fn tests<R: Runtime>() -> Vec<Test<R>> {
    // Words of over an eighth of the largest buffer get one of their exact size.
    let test = |(name, buffer_bytes): (&str, u64)| {
        let name = format!("no_room::a_product_does_without_{name}_words");
        Test::new(name, move |rig| does_without(rig, buffer_bytes)).needing(Needs::F64)
    };
    [("pooled", 1 << 50), ("exact", 1 << 42)].map(test).into()
}

fn does_without<R: Runtime>(mut rig: Rig<R>, buffer_bytes: u64) {
    let (tuning, size, length) = (&mut rig.tuning, 16, 61);
    (tuning.fewest_words, tuning.most_words, tuning.word_cost) = (1 << 30, 1 << 30, 0);
    (tuning.word_bytes, rig.gpu.limits.buffer_bytes) = (1 << 40, buffer_bytes);
    let rng = &mut StdRng::seed_from_u64(1);
    let entries = Monomial::many(rng, 2, size, 2);
    let indices: Vec<i32> = (0..length).map(|_| rng.random_range(0..2)).collect();
    let wanted = Monomial::product(indices.iter().map(|&at| &entries[at as usize]));
    let table = rig.floats(&Monomial::dense(&entries), &[2, size, size]);
    let factors = Factors::Table { table, indices: rig.integers(&indices, &[length]) };
    let spec = Spec::of(factors, Options::new(&[], length, size));
    rig.assert_plans(&spec, "word 30,");
    assert!(rig.scaled(&spec) == Monomial::scaled(&[wanted]));

    // Were allocations still persistent, each new size would reserve memory of its own.
    let reserved_after = |kibibytes: usize| {
        drop(rig.gpu.client.empty(kibibytes << 10));
        rig.gpu.client.memory_usage().unwrap().bytes_reserved
    };
    assert_eq!(reserved_after(9), reserved_after(10));
}
