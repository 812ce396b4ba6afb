//! A table's chains on the host, their last states by a plain f64 loop, and calls that are held to those.

use burn_chain_ops::{Chains, Factors, Guesses, Options, Scalar, Yield, exponent, run};
use cubecl::prelude::*;
use rand::prelude::*;

use crate::rig::{Rig, Spec};

/// Rows, each with its exponent.
pub type Rows = Vec<(Vec<f64>, i64)>;

#[derive(Clone)]
pub struct Chain {
    pub table: Vec<f64>,
    pub indices: Vec<i32>,
    /// One for all the chains. Without it the result is their products.
    pub start: Option<Vec<f64>>,
    pub options: Options,
    /// Whether the factors are gathered into a stack.
    pub stacked: bool,
}

/// What a call gave, and how.
pub struct Outcome {
    pub rows: Rows,
    pub guesses: Option<Guesses>,
    /// Why it was repaired, if it was.
    pub reasons: u32,
}

/// A table of f32s whose `entry` is given its symbol, row and column, and a random number near 1.
pub fn table([symbols, size]: [usize; 2], entry: impl Fn([usize; 3], f64) -> f64) -> Vec<f64> {
    let mut rng = StdRng::seed_from_u64(size as u64);
    let place = |at: usize| [at / (size * size), at / size % size, at % size];
    let value = |at| f64::from(entry(place(at), rng.random_range(0.5..1.5)) as f32);
    (0..symbols * size * size).map(value).collect()
}

impl Chain {
    /// The products of so many chains of random indices.
    pub fn new(table: Vec<f64>, size: usize, [chains, length]: [usize; 2]) -> Self {
        let (mut rng, symbols) = (StdRng::seed_from_u64(7), table.len() / (size * size));
        let indices = (0..chains * length).map(|_| rng.random_range(0..symbols as i32)).collect();
        let options = Options { result: Yield::Scaled, ..Options::new(&[chains], length, size) };
        Self { table, indices, start: None, options, stacked: false }
    }

    /// The same chains, with a start whose entries all differ.
    pub fn started(self) -> Self {
        Self { start: Some((1..=self.options.size).map(|at| at as f64).collect()), ..self }
    }

    pub fn upload<R: Runtime>(&self, rig: &Rig<R>) -> Spec {
        let Options { length, size, .. } = self.options;
        let table = rig.padded(&self.table, &[self.table.len() / (size * size), size, size]);
        let indices = rig.integers(&self.indices, &[self.options.chains(), length]);
        let start = self.start.as_ref().map(|start| rig.floats(start, &[size]));
        let mut factors = Factors::Table { table, indices };
        if self.stacked {
            let matrix = |&index: &i32| &self.table[index as usize * size * size..][..size * size];
            let stack: Vec<_> = self.indices.iter().flat_map(matrix).copied().collect();
            factors =
                Factors::Stack(rig.padded(&stack, &[self.options.chains(), length, size, size]));
        }
        Spec { start, ..Spec::of(factors, self.options.clone()) }
    }

    /// Makes the call, and holds its memory and its submissions to their bounds.
    pub fn call<R: Runtime>(&self, rig: &Rig<R>) -> Outcome {
        let (spec, (gpu, meter)) = (self.upload(rig), rig.metered());
        let out = run(&gpu, &rig.tuning, &Chains::new(spec.clone())).unwrap();
        let (floats, ints) = out.clone().into_lists();
        rig.assert_bounds(rig.plan(&spec), meter.peak(), floats.iter().chain(&ints));
        assert!(meter.budgets()[1] <= 1.0, "{:?}", meter.budgets());
        let values = rig.download(out.values);
        let stored = out.exponents.map(|pairs| rig.download_integers(pairs)).unwrap_or_default();
        let exponents = stored.as_chunks().0.iter().map(|&pair| exponent::join(pair).unwrap_or(0));
        let rows = values.chunks(self.options.size).map(<[f64]>::to_vec);
        let rows = rows.zip(exponents.chain(std::iter::repeat(0))).collect();
        Outcome { rows, guesses: meter.guesses(), reasons: meter.reasons() }
    }

    /// The rows of each chain's last state.
    pub fn expected(&self) -> Rows {
        let Options { length, size, transposed, reversed, .. } = self.options;
        let unit = |row| (0..size).map(|at| f64::from(at == row)).collect();
        let starts =
            self.start.clone().map_or_else(|| (0..size).map(unit).collect(), |row| vec![row]);
        let [down, across] = if transposed { [1, size] } else { [size, 1] };
        let step = |(row, exponent): (Vec<f64>, i64), index: i32| {
            let matrix = &self.table[index as usize * size * size..];
            let sum = |j| (0..size).map(|i| row[i] * matrix[i * down + j * across]).sum();
            let next: Vec<f64> = (0..size).map(sum).collect();
            let (_, shift) = libm::frexp(next.iter().map(|x| x.abs()).sum());
            (next.iter().map(|&x| libm::scalbn(x, -shift)).collect(), exponent + i64::from(shift))
        };
        let mut rows = Vec::new();
        for indices in self.indices.chunks(length) {
            let index = |at: usize| indices[if reversed { length - 1 - at } else { at }];
            rows.extend(
                starts.iter().map(|row| (0..length).map(index).fold((row.clone(), 0), step)),
            );
        }
        rows
    }

    /// The largest error of some rows, in units of the promised n·d·u: of each entry if the table has no
    /// signs, and else of the row's norm. What is not a number counts as infinite.
    pub fn error(&self, rows: &Rows, scalar: Scalar) -> f64 {
        let (expected, signed) = (self.expected(), self.table.iter().any(|&x| x < 0.0));
        assert_eq!(rows.len(), expected.len());
        // In f64 the loop errs as much as the kernels may.
        let unit = if scalar == Scalar::F64 { f64::EPSILON } else { f64::from(f32::EPSILON) / 2.0 };
        let mut worst = 0.0f64;
        for ((got, own), (wanted, exponent)) in rows.iter().zip(expected) {
            for (&got, want) in got.iter().zip(wanted) {
                let gap = (libm::scalbn(got, (own - exponent) as i32) - want).abs();
                let error = if gap == 0.0 { 0.0 } else { gap / if signed { 1.0 } else { want } };
                worst = worst.max(if error.is_nan() { f64::INFINITY } else { error });
            }
        }
        worst / (unit * (self.options.length * self.options.size) as f64)
    }

    /// Makes the call, and checks its result.
    pub fn check<R: Runtime>(&self, rig: &Rig<R>) -> Outcome {
        let outcome = self.call(rig);
        let error = self.error(&outcome.rows, rig.scalar);
        assert!(error <= 1.0, "{error} times the bound, by the {}", rig.plan(&self.upload(rig)));
        outcome
    }
}
