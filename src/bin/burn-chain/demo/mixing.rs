//! Dense positive 100×100 matrices, some sums of whose product are known at any length.
//!
//! The states fall in two classes, the even and the odd. The matrices are random and of full rank,
//! but lumpable: a row's sum over a class depends only on the row's own class. Those four sums make
//! a 2×2 matrix, and the sums of a product are the product of its factors' sums. That is an identity
//! of algebra, which owes nothing to the chain's forgetting its start, and every entry is in one sum.
//!
//! The middle of a positive chain shows only in its product's scale, so the scale is compared too.
//! Leaving out a factor divides every sum by 3 or more. The 2×2 matrices do not commute, so swapping
//! two neighbours changes the sums as well, typically by a fifth.

use std::array;
use std::f64::consts::LN_2;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;

use super::mod101::{SIZE, TABLE_LEN};

/// Every entry is a multiple of this and below 16, so f32 holds the table with no rounding.
const UNIT: f64 = 1.0 / (1 << 20) as f64;
/// A row's sum over a class is from this to 16 times as much.
const LEAST_SUM: f64 = 3.0;
/// A step multiplies the sums by less than 2^7, so f64 holds the product of this many.
const UNSCALED: usize = 128;
/// The indices that are worth another core.
const GRAIN: usize = 1 << 13;

/// The sum of a row of each class, over the columns of each class.
type Sums = [[f64; 2]; 2];

/// The sums of a product, as multiples of `2^exponent`.
#[derive(Clone, Copy)]
struct Lumped {
    sums: Sums,
    exponent: i64,
}

impl Lumped {
    const IDENTITY: Self = Self { sums: [[1.0, 0.0], [0.0, 1.0]], exponent: 0 };

    /// The product of two stretches, with its first sum in `[0.5, 1)`.
    fn then(self, later: Self) -> Self {
        let sums = times(self.sums, later.sums);
        let (_, excess) = libm::frexp(sums[0][0]);
        let sums = sums.map(|row| row.map(|sum| libm::scalbn(sum, -excess)));
        Self { sums, exponent: self.exponent + later.exponent + i64::from(excess) }
    }
}

fn times([[a, b], [c, d]]: Sums, [[e, f], [g, h]]: Sums) -> Sums {
    [[a * e + b * g, a * f + b * h], [c * e + d * g, c * f + d * h]]
}

/// A table of 100 matrices, and the sums of the product of those tracked so far, in f64.
pub struct Mixing {
    table: Vec<f64>,
    sums: Vec<Sums>,
    tracked: Lumped,
}

impl Mixing {
    /// Draws the table. With nothing tracked yet, the product is the identity.
    pub fn new(seed: u64) -> Self {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut sum = || in_units(LEAST_SUM * rng.random_range(0.0..4.0_f64).exp2());
        let sums: Vec<Sums> = (0..TABLE_LEN).map(|_| [[sum(), sum()], [sum(), sum()]]).collect();
        let mut table = Vec::with_capacity(TABLE_LEN * SIZE * SIZE);
        for row in sums.iter().flat_map(|sums| sums.iter().cycle().take(SIZE)) {
            let [even, odd] = row.map(|sum| shares(sum, &mut rng));
            table.extend(even.into_iter().zip(odd).flat_map(<[f64; 2]>::from));
        }
        Self { table, sums, tracked: Lumped::IDENTITY }
    }

    /// The matrices, `TABLE_LEN`×`SIZE`×`SIZE` in row-major order.
    pub fn table(&self) -> Vec<f64> {
        self.table.clone()
    }

    /// Multiplies the known product on the right by these entries of the table, in order.
    pub fn track(&mut self, indices: &[u8]) {
        let run = |indices: &[u8]| {
            let factors = indices.iter().map(|&index| self.sums[usize::from(index)]);
            Lumped { sums: factors.fold(Lumped::IDENTITY.sums, times), exponent: 0 }
        };
        let stretch =
            |indices: &[u8]| indices.chunks(UNSCALED).map(run).fold(Lumped::IDENTITY, Lumped::then);
        let stretches: Vec<_> = indices.par_chunks(GRAIN).map(stretch).collect();
        self.tracked = stretches.into_iter().fold(self.tracked, Lumped::then);
    }

    /// The largest error in the logarithm of any row's sum over a class, for a product whose rows
    /// have these `exponents`. A NaN or a negative entry gives infinity.
    pub fn error(&self, mantissa: &[f64], exponents: &[i64]) -> f64 {
        assert_eq!((mantissa.len(), exponents.len()), (SIZE * SIZE, SIZE), "the product's shape");
        if !mantissa.iter().all(|&entry| (0.0..=1.0).contains(&entry)) {
            return f64::INFINITY;
        }
        let error = |(row, class): (usize, usize)| {
            let found: f64 = mantissa[row * SIZE..][class..SIZE].iter().step_by(2).sum();
            let known = self.tracked.sums[row % 2][class];
            let shift = (exponents[row] - self.tracked.exponent) as f64 * LN_2;
            // Half of the identity's sums are zero.
            if found == 0.0 && known == 0.0 { 0.0 } else { ((found / known).ln() + shift).abs() }
        };
        (0..SIZE).flat_map(|row| [(row, 0), (row, 1)]).map(error).fold(0.0, f64::max)
    }
}

/// The largest [`Mixing::error`] allowed of an f32 product of this many factors, in full precision.
///
/// The table is exact, so this is only the arithmetic's rounding: a random walk, and a drift because
/// the same rounded products of a few entries recur.
pub fn tolerance(factors: u64) -> f64 {
    let n = factors.max(1) as f64;
    4e-7 * n.sqrt() + 3e-11 * n
}

fn in_units(value: f64) -> f64 {
    (value / UNIT).floor() * UNIT
}

/// A random positive entry for each state of a class. They add up to exactly `sum`.
fn shares(sum: f64, rng: &mut Xoshiro256PlusPlus) -> [f64; SIZE / 2] {
    let weights: [f64; SIZE / 2] = array::from_fn(|_| rng.random_range(0.05..1.0));
    let scale = sum / weights.iter().sum::<f64>();
    let mut shares = weights.map(|weight| in_units(weight * scale));
    shares[0] += sum - shares.iter().sum::<f64>();
    shares
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The product by a plain f64 loop, which shares nothing with the tracking of sums. To save
    /// time, one row of each class stands for the others.
    fn product(known: &Mixing, indices: &[u8]) -> (Vec<f64>, Vec<i64>) {
        let row = |start: usize| {
            let (mut row, mut exponent) = (vec![0.0; SIZE], 0);
            row[start] = 1.0;
            for &index in indices {
                let factor = &known.table[usize::from(index) * SIZE * SIZE..];
                let entry = |j| (0..SIZE).map(|k| row[k] * factor[k * SIZE + j]).sum::<f64>();
                let next: Vec<_> = (0..SIZE).map(entry).collect();
                let (_, excess) = libm::frexp(next.iter().sum());
                row = next.iter().map(|&x| libm::scalbn(x, -excess)).collect();
                exponent += i64::from(excess);
            }
            (row, exponent)
        };
        let [(even, even_exponent), (odd, odd_exponent)] = [row(14), row(57)];
        ([even, odd].concat().repeat(SIZE / 2), [even_exponent, odd_exponent].repeat(SIZE / 2))
    }

    #[test]
    fn the_table_is_positive_and_exact_in_f32() {
        assert!(Mixing::new(1).table().iter().all(|&x| x > 0.0 && f64::from(x as f32) == x));
    }

    #[test]
    fn a_fault_anywhere_in_the_chain_shows() {
        let indices: Vec<u8> = (0..150_u32).map(|at| (at * 37 % 100) as u8).collect();
        let mut known = Mixing::new(1);
        known.track(&indices[..9]);
        known.track(&indices[9..]);
        let error = |indices: &[u8]| {
            let (mantissa, exponents) = product(&known, indices);
            known.error(&mantissa, &exponents)
        };
        assert!(error(&indices) < 1e-12);
        for at in [0, 75, 148] {
            let (mut swapped, mut short) = (indices.clone(), indices.clone());
            swapped.swap(at, at + 1);
            short.remove(at);
            assert!(error(&swapped) > tolerance(1_000_000), "swapped at {at}");
            assert!(error(&short) > LEAST_SUM.ln(), "left out at {at}");
        }

        let (mut mantissa, exponents) = product(&known, &indices);
        for spoilt in [mantissa[4321] * 1.01, -mantissa[4321], f64::NAN] {
            mantissa[4321] = spoilt;
            assert!(known.error(&mantissa, &exponents) > tolerance(150), "{spoilt}");
        }
    }

    #[test]
    fn the_sums_do_not_depend_on_where_the_indices_are_cut() {
        let indices: Vec<u8> = (0..3 * GRAIN + 5).map(|at| (at * at / 7 % 100) as u8).collect();
        let mut known = Mixing::new(1);
        known.track(&indices);
        let whole = std::mem::replace(&mut known.tracked, Lumped::IDENTITY);
        indices.chunks(61).for_each(|piece| known.track(piece));
        assert_eq!(known.tracked.exponent, whole.exponent);
        let mut pairs = known.tracked.sums.as_flattened().iter().zip(whole.sums.as_flattened());
        assert!(pairs.all(|(x, y)| (x / y - 1.0).abs() < 1e-11));
    }
}
