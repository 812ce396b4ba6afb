//! The tables and the indices that a trial multiplies.

use rand::prelude::*;

/// Indices repeat with this period. It is prime, so no two runs of a chain are alike.
const PERIOD: usize = 1_000_003;

/// So many random indices below `entries`.
pub fn indices(count: usize, entries: usize) -> Vec<u8> {
    let mut rng = StdRng::seed_from_u64(1);
    let period: Vec<u8> = (0..PERIOD).map(|_| rng.random_range(0..entries) as u8).collect();
    let mut all = period.repeat(count.div_ceil(PERIOD));
    all.truncate(count);
    all
}

/// The logarithms of an HMM: of a transition that stays with probability 0.9 and otherwise jumps at
/// random, and of so many rows of emissions, which are standard normal.
pub fn hmm(size: usize, rows: usize) -> [Vec<f32>; 2] {
    let jumps = table("positive", 1, size);
    let entry =
        |(at, jump): (usize, &f32)| (0.9 * f32::from(at % (size + 1) == 0) + 0.1 * jump).ln();
    let normals: Vec<_> = table("gaussian", 100_003, 1);
    let mut emissions = normals.repeat((rows * size).div_ceil(normals.len()));
    emissions.truncate(rows * size);
    [jumps.iter().enumerate().map(entry).collect(), emissions]
}

/// So many `entries` of a `size`, of the kind that has this `name`.
pub fn table(name: &str, entries: usize, size: usize) -> Vec<f32> {
    let mut rng = StdRng::seed_from_u64(0);
    let mut uniform =
        |count: usize| (0..count).map(|_| 1.0 - rng.random::<f64>()).collect::<Vec<_>>();
    let (all, area) = (entries * size * size, size * size);
    let values: Vec<f64> = match name {
        "positive" => uniform(all).iter().map(|x| 2.0 * x / size as f64).collect(),
        "gaussian" => {
            let normal = |(radius, turn): (f64, f64)| {
                (-2.0 * radius.ln() / size as f64).sqrt() * (std::f64::consts::TAU * turn).cos()
            };
            uniform(all).into_iter().zip(uniform(all)).map(normal).collect()
        }
        // An HMM that stays in its state with probability 0.99, times each symbol's emissions.
        "sticky" => {
            let mut distributions = |len: usize| -> Vec<f64> {
                let weights: Vec<_> = uniform(size * len).iter().map(|x| -x.ln()).collect();
                let shares = |row: &[f64]| {
                    let sum: f64 = row.iter().sum();
                    row.iter().map(|x| x / sum).collect::<Vec<_>>()
                };
                weights.chunks(len).flat_map(shares).collect()
            };
            let (jumps, emissions) = (distributions(size), distributions(entries));
            let entry = |at: usize| {
                let (i, j) = (at / size % size, at % size);
                (0.99 * f64::from(i == j) + 0.01 * jumps[at % area])
                    * emissions[j * entries + at / area]
            };
            (0..all).map(entry).collect()
        }
        // Reflections in random planes.
        "orthogonal" => {
            let reflection = |normal: &[f64]| {
                let normal: Vec<_> = normal.iter().map(|x| x - 0.5).collect();
                let scale = 2.0 / normal.iter().map(|x| x * x).sum::<f64>();
                let entry =
                    move |(i, j): (usize, usize)| f64::from(i == j) - scale * normal[i] * normal[j];
                (0..area).map(move |at| (at / size, at % size)).map(entry)
            };
            uniform(entries * size).chunks(size).flat_map(reflection).collect()
        }
        _ => panic!("a table is positive, sticky, gaussian or orthogonal"),
    };
    values.into_iter().map(|x| x as f32).collect()
}
