//! A square matrix on the host.

use burn::tensor::DType;
use burn_chain::Side;
use half::{bf16, f16};

#[derive(Clone, Debug, PartialEq)]
pub struct Matrix {
    pub size: usize,
    /// Row-major.
    pub entries: Vec<f64>,
}

impl Matrix {
    pub fn new<const N: usize>(rows: [[f64; N]; N]) -> Self {
        Self { size: N, entries: rows.concat() }
    }

    pub fn from_fn(size: usize, mut entry: impl FnMut(usize, usize) -> f64) -> Self {
        Self { size, entries: (0..size * size).map(|at| entry(at / size, at % size)).collect() }
    }

    /// Cuts row-major values into matrices.
    pub fn split(size: usize, values: &[f64]) -> Vec<Self> {
        values.chunks(size * size).map(|entries| Self { size, entries: entries.to_vec() }).collect()
    }

    pub fn filled(size: usize, value: f64) -> Self {
        Self { size, entries: vec![value; size * size] }
    }

    pub fn diagonal(values: &[f64]) -> Self {
        let mut matrix = Self::filled(values.len(), 0.0);
        for (row, &value) in values.iter().enumerate() {
            matrix.set(row, row, value);
        }
        matrix
    }

    pub fn identity(size: usize) -> Self {
        Self::diagonal(&vec![1.0; size])
    }

    pub fn at(&self, row: usize, column: usize) -> f64 {
        self.entries[row * self.size + column]
    }

    pub fn set(&mut self, row: usize, column: usize, value: f64) {
        self.entries[row * self.size + column] = value;
    }

    pub fn row(&self, row: usize) -> &[f64] {
        &self.entries[row * self.size..][..self.size]
    }

    pub fn map(&self, change: impl Fn(f64) -> f64) -> Self {
        Self { size: self.size, entries: self.entries.iter().map(|&entry| change(entry)).collect() }
    }

    pub fn transposed(&self) -> Self {
        Self::from_fn(self.size, |row, column| self.at(column, row))
    }

    /// Transposed for [`Side::Left`], which is the transpose of everything.
    pub fn on(&self, side: Side) -> Self {
        if side == Side::Left { self.transposed() } else { self.clone() }
    }

    /// The top left corner of a larger identity.
    pub fn embedded(&self, size: usize) -> Self {
        let identity = Self::identity(size);
        Self::from_fn(size, |row, column| {
            let source = if row.max(column) < self.size { self } else { &identity };
            source.at(row, column)
        })
    }

    /// The values that a tensor of this type stores.
    pub fn rounded(&self, dtype: DType) -> Self {
        self.map(|entry| round(entry, dtype))
    }

    pub fn has_nan(&self) -> bool {
        self.entries.iter().any(|entry| entry.is_nan())
    }
}

/// Three small matrices, no two of which commute.
pub fn abc() -> [Matrix; 3] {
    [
        Matrix::new([[1.0, 1.0], [0.0, 1.0]]),
        Matrix::new([[1.0, 0.0], [1.0, 1.0]]),
        Matrix::diagonal(&[1.0, 2.0]),
    ]
}

/// The factors whose product on `side` is the product of these on the right, [`Matrix::on`] `side`.
pub fn mirrored(factors: &[Matrix], side: Side) -> Vec<Matrix> {
    factors.iter().map(|factor| factor.on(side)).collect()
}

/// The factors that some indices pick from a table.
pub fn gather(table: &[Matrix], indices: &[u32]) -> Vec<Matrix> {
    indices.iter().map(|&index| table[index as usize].clone()).collect()
}

pub fn widen(indices: &[u32]) -> Vec<f64> {
    indices.iter().map(|&index| index.into()).collect()
}

/// Every entry of every matrix, row-major.
pub fn flatten(matrices: &[Matrix]) -> Vec<f64> {
    matrices.iter().map(|matrix| &matrix.entries[..]).collect::<Vec<_>>().concat()
}

/// The value that a tensor of this type stores.
pub fn round(value: f64, dtype: DType) -> f64 {
    match dtype {
        DType::F64 => value,
        DType::F32 => f64::from(value as f32),
        DType::F16 => f16::from_f64(value).to_f64(),
        DType::BF16 => bf16::from_f64(value).to_f64(),
        other => panic!("{other:?} is not a float type"),
    }
}

/// 2^exponent, exactly.
pub fn two_to(exponent: i64) -> f64 {
    libm::ldexp(1.0, exponent.clamp(-5000, 5000) as i32)
}
