//! Seeded factors and indices.

use burn::tensor::DType;
use burn_chain::Side;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use super::Matrix;
use crate::reference;

pub struct Random(Xoshiro256PlusPlus);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(seed))
    }

    /// Seeded by a hash of some choices.
    pub fn of(choices: &dyn std::fmt::Debug) -> Self {
        let hash = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        Self::new(format!("{choices:?}").bytes().fold(0, hash))
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.0.random_range(0..choices.len())]
    }

    /// A table of four signed permutations, and indices into it.
    pub fn table(&mut self, size: usize, length: usize) -> (Vec<Matrix>, Vec<u32>) {
        (self.permutations(size, 4), self.indices(4, length))
    }

    pub fn indices(&mut self, table_len: usize, count: usize) -> Vec<u32> {
        let scale = |bits: u32| ((u64::from(bits) * table_len as u64) >> 32) as u32;
        (0..count).map(|_| scale(self.0.random())).collect()
    }

    /// Integers from `-most` to `most`.
    pub fn shifts(&mut self, most: i64, count: usize) -> Vec<i64> {
        (0..count).map(|_| self.0.random_range(-most..=most)).collect()
    }

    /// A dense matrix of integers from -8 to 8.
    pub fn integers(&mut self, size: usize) -> Matrix {
        Matrix::from_fn(size, |_, _| (self.unit() * 17.0).floor() - 8.0)
    }

    /// Signed permutation matrices, which multiply with no rounding. Where they can, the first two
    /// do not commute.
    pub fn permutations(&mut self, size: usize, count: usize) -> Vec<Matrix> {
        let mut factors: Vec<_> = (0..count).map(|_| self.permutation(size)).collect();
        let commute = |pair: &[Matrix]| {
            reference::product(pair, Side::Right) == reference::product(pair, Side::Left)
        };
        while size > 1 && count > 1 && commute(&factors[..2]) {
            factors[0] = self.permutation(size);
            factors[1] = self.permutation(size);
        }
        factors
    }

    /// Positive matrices as `dtype` stores them. Their rows sum to about 1, which keeps a long
    /// product in range, but not to exactly 1, which would let it forget its early factors.
    pub fn positive(&mut self, size: usize, count: usize, dtype: DType) -> Vec<Matrix> {
        (0..count).map(|_| self.nearly_stochastic(size).rounded(dtype)).collect()
    }

    /// Independent dense orthogonal matrices as `dtype` stores them.
    pub fn orthogonal(&mut self, size: usize, count: usize, dtype: DType) -> Vec<Matrix> {
        (0..count).map(|_| self.gram_schmidt(size).rounded(dtype)).collect()
    }

    /// From 0 up to 1.
    pub fn unit(&mut self) -> f64 {
        self.0.random()
    }

    fn permutation(&mut self, size: usize) -> Matrix {
        let mut columns: Vec<_> = (0..size).collect();
        columns.shuffle(&mut self.0);
        let mut matrix = Matrix::filled(size, 0.0);
        for (row, column) in columns.into_iter().enumerate() {
            matrix.set(row, column, if self.0.random() { 1.0 } else { -1.0 });
        }
        matrix
    }

    fn nearly_stochastic(&mut self, size: usize) -> Matrix {
        let mut matrix = Matrix::from_fn(size, |_, _| 0.05 + self.unit().powi(3));
        for row in matrix.entries.chunks_mut(size) {
            let scale = (0.9 + 0.2 * self.unit()) / row.iter().sum::<f64>();
            row.iter_mut().for_each(|entry| *entry *= scale);
        }
        matrix
    }

    fn gram_schmidt(&mut self, size: usize) -> Matrix {
        let mut entries: Vec<f64> = Vec::with_capacity(size * size);
        for _ in 0..size {
            let mut row: Vec<_> = (0..size).map(|_| self.unit() - 0.5).collect();
            for earlier in entries.chunks(size) {
                let overlap = reference::dot(&row, earlier);
                reference::add_multiple(&mut row, -overlap, earlier);
            }
            let norm = reference::dot(&row, &row).sqrt();
            entries.extend(row.iter().map(|entry| entry / norm));
        }
        Matrix { size, entries }
    }
}
