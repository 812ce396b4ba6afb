//! Dense 100×100 matrices whose product is known at any length.
//!
//! The maps x → ax + b mod 101 permute the 101 coordinates of a vector. On the 100-dimensional
//! space of vectors that sum to zero they are orthogonal matrices, dense in a random basis, and
//! they multiply as the maps compose: in constant time, with no rounding. Two different maps are
//! about 1.41 apart in relative Frobenius norm, so one factor out of place shows.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

const PRIME: usize = 101;
/// The rows, and the columns, of each matrix.
pub const SIZE: usize = PRIME - 1;
/// The number of matrices in the table.
pub const TABLE_LEN: usize = 100;

/// How many maps are composed between reductions mod 101, which are the slow step.
/// The coefficients stay under 101^(1 + 8) < 2^64.
const UNREDUCED: usize = 8;

type Vector = [f64; PRIME];

/// x → ax + b mod 101.
#[derive(Clone, Copy)]
struct Map {
    a: u64,
    b: u64,
}

/// A table of 100 distinct maps, and the exact product of those tracked so far.
pub struct Mod101 {
    /// `SIZE` orthonormal vectors that each sum to zero. A regular basis would give matrices with
    /// few distinct entries, whose rounding errors add up instead of cancelling.
    basis: Vec<Vector>,
    maps: Vec<Map>,
    tracked: Map,
}

impl Mod101 {
    /// Draws the maps and the basis. With nothing tracked yet, the product is the identity.
    pub fn new(seed: u64) -> Self {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let maps = rand::seq::index::sample(&mut rng, (PRIME - 1) * PRIME, TABLE_LEN)
            .iter()
            .map(|code| Map { a: (1 + code / PRIME) as u64, b: (code % PRIME) as u64 })
            .collect();
        Self { basis: sum_zero_basis(&mut rng), maps, tracked: Map { a: 1, b: 0 } }
    }

    /// The matrices, `TABLE_LEN`×`SIZE`×`SIZE` in row-major order.
    pub fn table(&self) -> Vec<f64> {
        self.maps.iter().flat_map(|&map| self.matrix(map)).collect()
    }

    /// Multiplies the known product on the right by these entries of the table, in order.
    ///
    /// # Panics
    ///
    /// If an index is `TABLE_LEN` or more.
    pub fn track(&mut self, indices: &[u8]) {
        let maps = self.maps.as_slice();
        let Map { mut a, mut b } = self.tracked;
        for block in indices.chunks(UNREDUCED) {
            for &index in block {
                let next = maps[index as usize];
                a *= next.a;
                b = next.a * b + next.b;
            }
            a %= PRIME as u64;
            b %= PRIME as u64;
        }
        self.tracked = Map { a, b };
    }

    /// The relative Frobenius error of a row-major matrix against M1·M2·…·Mn of all tracked
    /// indices. A NaN gives infinity, which fails a comparison written either way round.
    ///
    /// # Panics
    ///
    /// If `product` is not `SIZE`×`SIZE`.
    pub fn error(&self, product: &[f64]) -> f64 {
        assert_eq!(product.len(), SIZE * SIZE, "expected a {SIZE}×{SIZE} product");
        let exact = self.matrix(self.tracked);
        let squares: f64 = product.iter().zip(exact).map(|(x, y)| (x - y).powi(2)).sum();
        // An orthogonal matrix's squared norm is its size.
        if squares.is_nan() { f64::INFINITY } else { (squares / SIZE as f64).sqrt() }
    }

    /// Q·P·Qᵀ, where Q's rows are the basis and P has its ones at (x, map(x)). Multiplying by it
    /// on the right therefore applies `map` after the earlier ones.
    fn matrix(&self, map: Map) -> Vec<f64> {
        let image: [usize; PRIME] =
            std::array::from_fn(|x| (map.a as usize * x + map.b as usize) % PRIME);
        let columns: Vec<Vector> = self.basis.iter().map(|q| image.map(|y| q[y])).collect();
        self.basis.iter().flat_map(|row| columns.iter().map(|column| dot(row, column))).collect()
    }
}

/// The largest [`Mod101::error`] allowed of an f32 product of this many factors.
///
/// Most of it is the rounding of the table to f32: a random walk, and a drift because the same
/// entries recur. An empty chain is allowed as much as one factor, since the f64 answer that it is
/// compared with is rounded too.
pub fn tolerance(factors: u64) -> f64 {
    let n = factors.max(1) as f64;
    4e-7 * n.sqrt() + 2e-10 * n
}

/// Gram–Schmidt on random vectors, starting from the constant one, which is then dropped.
fn sum_zero_basis(rng: &mut Xoshiro256PlusPlus) -> Vec<Vector> {
    let mut basis = vec![[(PRIME as f64).sqrt().recip(); PRIME]];
    while basis.len() < PRIME {
        let mut vector: Vector = std::array::from_fn(|_| rng.random_range(-1.0..1.0));
        // The second sweep removes what cancellation left of the first.
        for earlier in basis.iter().chain(&basis) {
            let overlap = dot(&vector, earlier);
            for (x, y) in vector.iter_mut().zip(earlier) {
                *x -= overlap * y;
            }
        }
        let norm = dot(&vector, &vector).sqrt();
        basis.push(vector.map(|x| x / norm));
    }
    basis.split_off(1)
}

/// A table takes a million of these. Unoptimised, a plain `while` runs several times faster than
/// an iterator.
fn dot(x: &Vector, y: &Vector) -> f64 {
    let (mut sum, mut i) = (0.0, 0);
    while i < PRIME {
        sum += x[i] * y[i];
        i += 1;
    }
    sum
}
