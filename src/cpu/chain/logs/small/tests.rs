//! The loops for few states, against the general pass. Only that takes a table, so it gets the same factors as one.

use burn::tensor::TensorData;
use burn_chain_ops::{ChainSpec, Factors, Options, Semiring, Yield};
use rand::prelude::*;

use crate::cpu::Strided;
use crate::cpu::chain::forward;
use crate::cpu::chain::walk::Walk;

const SYMBOLS: usize = 3;

/// Multiples of a quarter, so that sums are exact and paths tie. One in eight is −∞.
fn scores(random: &mut StdRng, count: usize, reach: i32) -> Vec<f64> {
    let score = |_| match random.random_ratio(1, 8) {
        true => f64::NEG_INFINITY,
        false => f64::from(random.random_range(-4 * reach..=reach)) / 4.0,
    };
    (0..count).map(score).collect()
}

/// An HMM, and the same chain as a table.
fn draw(random: &mut StdRng, options: Options, reach: i32) -> [ChainSpec<TensorData>; 2] {
    let Options { size, length, .. } = options;
    let [transition, emissions, start, end] =
        [size * size, SYMBOLS * size, size, size].map(|count| scores(random, count, reach));
    let entry = |at: usize| {
        transition[at % (size * size)] + emissions[at / (size * size) * size + at % size]
    };
    let table =
        TensorData::new((0..SYMBOLS * size * size).map(entry).collect(), [SYMBOLS, size, size]);
    let mut integers = |end: usize| {
        TensorData::new((0..length).map(|_| random.random_range(0..end as i32)).collect(), [length])
    };
    let (indices, mask) = (integers(SYMBOLS), Some(integers(2)).filter(|_| length % 2 == 0));
    let markov = Factors::Markov {
        transition: TensorData::new(transition, [size, size]),
        weights: TensorData::new(emissions, [SYMBOLS, size]),
        symbols: Some(indices.clone()),
    };
    [markov, Factors::Table { table, indices }].map(|factors| {
        let [start, end] = [&start, &end].map(|row| Some(TensorData::from(&row[..])));
        ChainSpec { start, end, mask: mask.clone(), ..ChainSpec::of(factors, options.clone()) }
    })
}

#[test]
fn agree_with_the_general_pass() {
    let (random, mut served) = (&mut StdRng::seed_from_u64(0), [[0; 2]; 2]);
    for case in 0..140 {
        let (size, reach) = (2 + case % 7, [2, 2, 20, 400][case / 7 % 4]);
        let length = if case < 8 { 2100 + case } else { random.random_range(1..40) };
        for (semiring, result) in
            [(Semiring::Log, Yield::Marginals), (Semiring::MaxPlus, Yield::Path)]
        {
            let options =
                Options { semiring, result, continuing: true, ..Options::new(&[], length, size) };
            let chains = draw(random, options, reach);
            let specs =
                chains.each_ref().map(|chain| chain.as_ref().map(Strided::dense, Strided::dense));
            let walk = Walk::new(&specs[0], 0);
            let is_served = match result {
                Yield::Path => super::path::<f64>(&walk, &mut vec![0; length + 1]).is_some(),
                _ => super::marginals(&walk, &mut vec![0.0; length * size]).is_some(),
            };
            served[usize::from(result == Yield::Path)][usize::from(is_served)] += 1;

            let [small, general] = specs.each_ref().map(forward::run::<f64>);
            assert_eq!(small.path, general.path, "case {case}");
            for (small, general) in small.values.iter::<f64>().zip(general.values.iter::<f64>()) {
                let is_close = small == general
                    || (small - general).abs() <= 1e-10 * general + f64::MIN_POSITIVE;
                assert!(is_close, "case {case}: {small} is not {general}");
            }
        }
    }
    assert!(served.iter().all(|&[given_up, taken]| given_up > 5 && taken > 50), "{served:?}");
}
