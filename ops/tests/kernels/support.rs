//! Inputs whose products are known, and the transfers.

use burn_chain_ops::{Chains, Engine, Job, Product, Scalar, View, Yield, exponent};
use cubecl::ir::{ElemType, IntKind};
use cubecl::prelude::*;
use cubecl::server::Handle;
use rand::prelude::*;

pub fn upload<R: Runtime>(engine: &Engine<R>, values: &[f64], scalar: Scalar) -> Handle {
    let bytes = values.iter().flat_map(|&x| match scalar {
        Scalar::F64 => x.to_ne_bytes().to_vec(),
        _ => (x as f32).to_ne_bytes().to_vec(),
    });
    engine.client().create_from_slice(&bytes.collect::<Vec<_>>())
}

pub fn download<R: Runtime>(engine: &Engine<R>, handle: Handle, scalar: Scalar) -> Vec<f64> {
    let bytes = engine.client().read_one(handle).unwrap();
    match scalar {
        Scalar::F64 => f64::from_bytes(&bytes).to_vec(),
        _ => f32::from_bytes(&bytes).iter().map(|&x| f64::from(x)).collect(),
    }
}

pub fn indices<R: Runtime>(engine: &Engine<R>, values: &[i32], shape: &[usize]) -> View<ElemType> {
    let handle = engine.client().create_from_slice(i32::as_bytes(values));
    View::dense(handle, shape, ElemType::Int(IntKind::I32))
}

/// The mantissas and exponents of the products.
pub fn scaled<R: Runtime>(engine: &Engine<R>, chains: &Chains) -> (Vec<f64>, Vec<Option<i64>>) {
    let Product { values, scalar, exponents } =
        engine.run(&Job::new(chains.clone(), Yield::Scaled)).unwrap();
    let stored = engine.client().read_one(exponents.unwrap()).unwrap();
    let exponents = i32::from_bytes(&stored).as_chunks().0.iter().map(|&pair| exponent::join(pair));
    (download(engine, values, scalar), exponents.collect())
}

pub fn plain<R: Runtime>(engine: &Engine<R>, chains: &Chains) -> Vec<f64> {
    let product = engine.run(&Job::new(chains.clone(), Yield::Last)).unwrap();
    download(engine, product.values, product.scalar)
}

/// A permutation matrix whose entries are signed powers of two: row `i` holds `±2^exponent` in one
/// column. Such matrices multiply with no rounding, at any length and any scale.
#[derive(Clone)]
pub struct Monomial {
    /// Each row's column, whether it is negative, and its exponent.
    rows: Vec<(usize, bool, i64)>,
    size: usize,
}

impl Monomial {
    /// Exponents are within `spread` of zero.
    pub fn random(rng: &mut StdRng, size: usize, spread: i64) -> Self {
        let mut columns: Vec<_> = (0..size).collect();
        columns.shuffle(rng);
        let row = |at| (at, rng.random(), rng.random_range(-spread..=spread));
        Self { rows: columns.into_iter().map(row).collect(), size }
    }

    /// The real form `[[re, im], [-im, re]]` of one whose entries are each real or imaginary.
    pub fn complex(rng: &mut StdRng, side: usize, spread: i64) -> Self {
        let rows = Self::random(rng, side, spread).rows.into_iter();
        let (upper, lower): (Vec<_>, Vec<_>) = rows
            .map(|(at, negative, exponent)| match rng.random() {
                true => ((at, negative, exponent), (side + at, negative, exponent)),
                false => ((side + at, negative, exponent), (at, !negative, exponent)),
            })
            .unzip();
        Self { rows: [upper, lower].concat(), size: 2 * side }
    }

    pub fn upper_half(&self) -> Self {
        Self { rows: self.rows[..self.size / 2].to_vec(), size: self.size }
    }

    pub fn times(&self, later: &Self) -> Self {
        let row = |&(at, negative, exponent): &(usize, bool, i64)| {
            let next = later.rows[at];
            (next.0, negative != next.1, exponent + next.2)
        };
        Self { rows: self.rows.iter().map(row).collect(), size: self.size }
    }

    fn entries(&self, value: impl Fn(i64) -> f64) -> Vec<f64> {
        let mut entries = vec![0.0; self.rows.len() * self.size];
        for (row, &(at, negative, exponent)) in entries.chunks_mut(self.size).zip(&self.rows) {
            row[at] = if negative { -value(exponent) } else { value(exponent) };
        }
        entries
    }

    pub fn dense(&self) -> Vec<f64> {
        self.entries(|exponent| libm::scalbn(1.0, exponent as i32))
    }

    /// What [`scaled`] gives for these products.
    pub fn scaled(products: &[Self]) -> (Vec<f64>, Vec<Option<i64>>) {
        let rows = products.iter().flat_map(|product| &product.rows);
        let mantissas = products.iter().flat_map(|product| product.entries(|_| 0.5));
        (mantissas.collect(), rows.map(|row| Some(row.2 + 1)).collect())
    }
}

/// `count` matrices of positive f32s whose rows sum to about 1.
pub fn positive(seed: u64, count: usize, size: usize) -> Vec<f64> {
    let mut rng = StdRng::seed_from_u64(seed);
    let mut entry = || f64::from(rng.random_range(0.0..2.0 / size as f32));
    (0..count * size * size).map(|_| entry()).collect()
}

/// Checks the product of non-negative factors against an f64 loop, entry by entry, to n·d·u.
pub fn assert_close<'a>(
    got: &[f64],
    factors: impl ExactSizeIterator<Item = &'a [f64]>,
    scalar: Scalar,
) {
    let size = got.len().isqrt();
    // In f64 the loop errs as much as we may.
    let unit = if scalar == Scalar::F64 { f64::EPSILON } else { f64::from(f32::EPSILON) / 2.0 };
    let tolerance = (factors.len() * size) as f64 * unit;
    let rows = [0, size / 2, size - 1];
    let mut wanted = rows.map(|row| (0..size).map(|at| f64::from(at == row)).collect::<Vec<_>>());
    for factor in factors {
        for row in &mut wanted {
            *row =
                (0..size).map(|j| (0..size).map(|k| row[k] * factor[k * size + j]).sum()).collect();
        }
    }
    for (row, wanted) in rows.into_iter().zip(wanted) {
        for (got, want) in got[row * size..].iter().zip(wanted) {
            assert!((got - want).abs() <= tolerance * want, "row {row}: {got} for {want}");
        }
    }
}
