//! Chains for the command to multiply, and their products by the reference loop of `tests/chain`.

use burn_chain::{Partial, Side};
pub use rand::rngs::Xoshiro256PlusPlus as Random;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use super::{Folder, npy};
use burn_chain_oracle::reference::{identity, multiply};

const TABLE_LEN: usize = 7;

#[derive(Clone)]
pub struct Chain {
    pub size: usize,
    /// Each row-major.
    pub table: Vec<Vec<f64>>,
    pub indices: Vec<usize>,
    /// The error allowed in an entry of the product.
    tolerance: f64,
}

impl Chain {
    /// Signed permutations, which multiply with no rounding.
    pub fn exact(seed: u64, size: usize, length: usize) -> Self {
        let mut rng = Random::seed_from_u64(seed);
        let mut table = vec![vec![0.0; size * size]; TABLE_LEN];
        for matrix in &mut table {
            let mut columns: Vec<_> = (0..size).collect();
            columns.shuffle(&mut rng);
            for (row, column) in columns.into_iter().enumerate() {
                matrix[row * size + column] = if rng.random() { 1.0 } else { -1.0 };
            }
        }
        let indices = (0..length).map(|_| rng.random_range(0..TABLE_LEN)).collect();
        Self { size, table, indices, tolerance: 0.0 }
    }

    /// Dense reflections, to be multiplied in f64.
    pub fn dense(seed: u64, size: usize, length: usize) -> Self {
        let mut rng = Random::seed_from_u64(!seed);
        let reflection = |_| {
            let normal: Vec<f64> = (0..size).map(|_| rng.random_range(-1.0..1.0)).collect();
            let norm: f64 = normal.iter().map(|x| x * x).sum();
            let entry = |i: usize, j: usize| f64::from(i == j) - 2.0 * normal[i] * normal[j] / norm;
            (0..size * size).map(|at| entry(at / size, at % size)).collect()
        };
        let table = (0..TABLE_LEN).map(reflection).collect();
        let tolerance = (length * size) as f64 * f64::EPSILON;
        Self { table, tolerance, ..Self::exact(seed, size, length) }
    }

    /// A thousand of the companion matrix of the Butterworth filter of order 8 and cutoff 0.02, to be
    /// multiplied in f64.
    pub fn narrow_filter() -> Self {
        let mut factor = vec![
            7.677940205392836,
            -25.79721952817123,
            49.541225637787534,
            -59.47613197003971,
            45.70873447791669,
            -21.9601201321161,
            6.030172235244318,
            -0.7246009262216515,
        ];
        factor.extend(&identity::<f64>(8)[..56]);
        Self { size: 8, table: vec![factor], indices: vec![0; 1000], tolerance: f64::EPSILON }
    }

    /// A shear, `each` of diag(2, ½) and then as many of its inverse, whose product is the shear.
    pub fn fading_corner(each: usize) -> Self {
        let table = [[1.0, 1.0, 0.0, 1.0], [2.0, 0.0, 0.0, 0.5], [0.5, 0.0, 0.0, 2.0]];
        let indices = [vec![0], vec![1; each], vec![2; each]].concat();
        Self { size: 2, table: table.map(Vec::from).into(), indices, tolerance: 0.0 }
    }

    pub fn part(&self, range: std::ops::Range<usize>) -> Self {
        Self { indices: self.indices[range].to_vec(), ..self.clone() }
    }

    pub fn numbers(&self) -> Vec<f64> {
        self.indices.iter().map(|&index| index as f64).collect()
    }

    pub fn text(&self) -> String {
        self.indices.iter().flat_map(|&index| [char::from(b'0' + index as u8), '\n']).collect()
    }

    pub fn factors(&self) -> Vec<f64> {
        self.indices.iter().flat_map(|&index| self.table[index].clone()).collect()
    }

    fn descr(&self) -> &str {
        if self.tolerance == 0.0 { "<f4" } else { "<f8" }
    }

    /// Writes the table to `t.npy`, and the indices to `i.npy`.
    pub fn save(&self, folder: &Folder) {
        let shape = [self.table.len(), self.size, self.size];
        folder.write("t.npy", npy::array(self.descr(), &shape, &self.table.concat()));
        folder.write("i.npy", npy::array("|u1", &[self.indices.len()], &self.numbers()));
    }

    /// The chain, and a new folder in which it is saved.
    pub fn in_folder(self) -> (Folder, Self) {
        let folder = Folder::new();
        self.save(&folder);
        (folder, self)
    }

    /// Writes the factors to `f.npy`.
    pub fn save_factors(&self, folder: &Folder) {
        let shape = [self.indices.len(), self.size, self.size];
        folder.write("f.npy", npy::array(self.descr(), &shape, &self.factors()));
    }

    pub fn product(&self, side: Side) -> Vec<f64> {
        let factors = self.indices.iter().map(|&index| &self.table[index]);
        factors.fold(identity(self.size), |product, factor| match side {
            Side::Right => multiply(&product, factor, self.size),
            Side::Left => multiply(factor, &product, self.size),
        })
    }

    /// Writes the start (1, 2, …) to `v.npy`.
    pub fn save_start(&self, folder: &Folder) {
        let start: Vec<_> = (1..=self.size).map(|entry| entry as f64).collect();
        folder.write("v.npy", npy::array("<f8", &[self.size], &start));
    }

    /// Where the factors take that start.
    pub fn carried(&self, side: Side) -> Vec<f64> {
        let (product, size) = (self.product(side), self.size);
        let at = |from, to| if side == Side::Right { from * size + to } else { to * size + from };
        let entry = |to| (0..size).map(|from| (from + 1) as f64 * product[at(from, to)]).sum();
        (0..size).map(entry).collect()
    }

    #[track_caller]
    pub fn assert_is(&self, got: &Partial, side: Side) {
        assert_eq!((got.factors(), got.side()), (self.indices.len() as u64, side));
        let (got, expected) = (plain(got), self.product(side));
        assert_eq!(got.len(), expected.len());
        let close = got.iter().zip(&expected).all(|(x, y)| (x - y).abs() <= self.tolerance);
        assert!(close, "got {got:?}, expected {expected:?}");
    }
}

/// The entries of a product, row-major.
pub fn plain(product: &Partial) -> Vec<f64> {
    let (size, lines) = (product.size(), product.exponents().len());
    let line = |at: usize| if product.side() == Side::Right { at / size } else { at % lines };
    let entries = product.mantissa().iter().enumerate();
    entries.map(|(at, x)| x * (product.exponents()[line(at)] as f64).exp2()).collect()
}
