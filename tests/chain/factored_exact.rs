//! Factored products that f64 alone gets wrong, against exact arithmetic.

use num_bigint::BigInt;
use num_traits::{Signed, ToPrimitive, Zero};

use crate::factored::{self, assert_all_near};
use crate::hard::filters::inverse_pair;
use crate::harness::listing::Argument;
use crate::prelude::*;

tests![
    of_triangular_powers(CUTS),
    of_chains_and_their_rounded_inverses(CUTS),
    of_block_triangular_chains(CUTS),
    of_singular_factors(CUTS),
    of_a_markov_chain_with_weights_far_apart(SIDES),
    stay_exact_when_their_factors_are_let_go,
    of_long_chains_are_mended_by_the_plain_product([(17_000, Need::FastDispatch)]),
    of_long_chains_keep_an_inverse_that_the_plain_product_loses([(34_000, Need::FastDispatch)]),
];

/// Whether a chain is taken whole, or as two halves that are then joined.
#[derive(Debug, Clone, Copy)]
enum Cut {
    Whole,
    Halves,
}

argument!(Cut => |_| Need::Nothing);

const CUTS: [Cut; 2] = [Cut::Whole, Cut::Halves];
const TOLERANCE: f64 = 1e-6;

/// A matrix that is worth `entries / 2^shift`.
#[derive(Clone)]
struct Exact {
    entries: Vec<BigInt>,
    shift: usize,
    size: usize,
}

impl Exact {
    fn of(matrix: &Matrix) -> Self {
        let is_whole =
            |&shift: &i64| matrix.entries.iter().all(|x| (x * two_to(shift)).fract() == 0.0);
        let shift = (0..).find(is_whole).unwrap();
        let whole = |x: &f64| num_traits::FromPrimitive::from_f64(x * two_to(shift)).unwrap();
        Self {
            entries: matrix.entries.iter().map(whole).collect(),
            shift: shift as usize,
            size: matrix.size,
        }
    }

    fn product(factors: &[Matrix]) -> Self {
        factors.iter().map(Self::of).reduce(|early, later| early.times(&later)).unwrap()
    }

    fn with(&self, shift: usize, entry: impl Fn(usize, usize) -> BigInt) -> Self {
        let entries = (0..self.entries.len()).map(|at| entry(at / self.size, at % self.size));
        Self { entries: entries.collect(), shift, size: self.size }
    }

    fn at(&self, row: usize, column: usize) -> &BigInt {
        &self.entries[row * self.size + column]
    }

    fn times(&self, later: &Self) -> Self {
        self.with(self.shift + later.shift, |row, column| {
            (0..self.size).map(|at| self.at(row, at) * later.at(at, column)).sum()
        })
    }

    /// The sums of the entries' principal minors of each size from 1, and their adjugate, by Faddeev and LeVerrier.
    fn minors(&self) -> (Vec<BigInt>, Self) {
        let (mut sums, mut adjugate) = (Vec::new(), Self::of(&Matrix::identity(self.size)));
        for order in 1..=self.size {
            let moved = self.times(&adjugate);
            let sum = (0..self.size).map(|at| moved.at(at, at)).sum::<BigInt>() / order;
            if order < self.size {
                adjugate = self
                    .with(0, |row, column| &sum * u8::from(row == column) - moved.at(row, column));
            }
            sums.push(sum);
        }
        (sums, adjugate)
    }
}

/// The sign and the logarithm of `x / 2^shift`.
fn sign_and_log(x: &BigInt, shift: usize) -> [f64; 2] {
    let spare = x.bits().saturating_sub(64);
    let log = (x.abs() >> spare).to_f64().unwrap().ln() + (spare as f64 - shift as f64) * 2f64.ln();
    [x.signum().to_f64().unwrap(), log]
}

/// The principal minors of `P·Pᵀ` of size k sum to the products of k squared singular values.
fn assert_exact(got: &Factored, product: &Exact) {
    let (size, shift, logs) = (product.size, product.shift, got.log_singular_values());
    let gram = product.times(&product.with(shift, |row, column| product.at(column, row).clone()));
    for (order, sum) in (1..).zip(gram.minors().0) {
        let choices = (0..1u32 << size).filter(|choice| choice.count_ones() as usize == order);
        let term = |choice: u32| {
            (0..size).filter(|at| choice >> at & 1 == 1).map(|at| 2.0 * logs[at]).sum()
        };
        let top = 2.0 * logs[..order].iter().sum::<f64>();
        let rest: f64 = choices.map(term).map(|log: f64| (log - top).exp()).sum();
        let found = if top == NEVER { top } else { top + rest.ln() };
        assert_all_near(&[found], &sign_and_log(&sum, 2 * order * shift)[1..], TOLERANCE);
    }
    let determinant = sign_and_log(&product.minors().0[size - 1], size * shift);
    assert_all_near(&got.determinants()[0], &determinant, TOLERANCE);

    let one = |row, column| BigInt::from(u8::from(row == column)) << shift;
    let (sums, adjugate) =
        product.with(shift, |row, column| product.at(row, column) + one(row, column)).minors();
    let expected = sign_and_log(&sums[size - 1], size * shift);
    assert_all_near(&got.determinants_of_one_plus()[0], &expected, TOLERANCE);
    for (got, entry) in got.inverse_one_plus().values().into_iter().zip(&adjugate.entries) {
        if sums[size - 1].is_zero() {
            assert_eq!(got, f64::INFINITY);
        } else {
            let [sign, log] = sign_and_log(entry, (size - 1) * shift);
            let entry = round(sign * expected[0] * (log - expected[1]).exp(), DType::F32);
            assert_near(got, entry, TOLERANCE * entry.abs().max(1.0), &"an entry of the inverse");
        }
    }
}

fn factored(driver: &Driver, factors: &[Matrix], cut: Cut) -> Factored {
    let of = |part: &[Matrix]| factored::factored(driver, part, DType::F32);
    let (early, later) = factors.split_at(factors.len() / 2);
    match cut {
        Cut::Whole => of(factors),
        Cut::Halves => of(early).then(&of(later)).unwrap(),
    }
}

/// Checks some chains of sides 2 to 5, whose entries are rounded to f32.
fn check(driver: &Driver, cut: Cut, seed: u64, draw: impl Fn(&mut Random, usize) -> Vec<Matrix>) {
    let mut random = Random::new(seed);
    for size in (2..=5).cycle().take(12) {
        let factors: Vec<_> =
            draw(&mut random, size).iter().map(|x| x.rounded(DType::F32)).collect();
        assert_exact(&factored(driver, &factors, cut), &Exact::product(&factors));
    }
}

/// The second half inverts the first's diagonal, and so shrinks what that stretched.
fn triangular_powers(random: &mut Random, size: usize) -> Vec<Matrix> {
    let shifts = random.shifts(2, size);
    let mut half = |sign: i64| {
        let factor = Matrix::from_fn(size, |row, column| match row == column {
            true => two_to(sign * shifts[row]),
            false => f64::from(row < column) * random.pick(&[-2.0, -1.0, 0.0, 1.0, 2.0]),
        });
        vec![factor; 24]
    };
    [half(1), half(-1)].concat()
}

fn of_triangular_powers(driver: &Driver, cut: Cut) {
    check(driver, cut, 1901, triangular_powers);
}

fn of_chains_and_their_rounded_inverses(driver: &Driver, cut: Cut) {
    check(driver, cut, 1902, |random, size| {
        let pairs: Vec<_> = (0..16).map(|_| inverse_pair(random, size, 100.0)).collect();
        let back = pairs.iter().rev().map(|[_, inverse]| inverse.clone());
        pairs.iter().map(|[factor, _]| factor.clone()).chain(back).collect()
    });
}

/// The odd states lead to no even one, and the two kinds grow in turn.
fn of_block_triangular_chains(driver: &Driver, cut: Cut) {
    check(driver, cut, 1903, |random, size| {
        let mut factor = |growth: f64| {
            Matrix::from_fn(size, |row, column| {
                (2.0 * random.unit() - 1.0)
                    * [[growth, 1.0], [0.0, 1.0 / growth]][row % 2][column % 2]
            })
        };
        (0..48).map(|step| factor(if step < 24 { 0.25 } else { 4.0 })).collect()
    });
}

/// Many of these products are singular with no line of zeros, and so is `I + P` of the last.
fn of_singular_factors(driver: &Driver, cut: Cut) {
    check(driver, cut, 1904, |random, size| {
        (0..4).map(|_| Matrix::from_fn(size, |_, _| random.pick(&[-1.0, 0.0, 1.0]))).collect()
    });
    let factors = [Matrix::new([[2.0, 1.0], [1.0, 1.0]]), Matrix::new([[-1.0, 4.0], [1.0, -1.0]])];
    assert_exact(&factored(driver, &factors, cut), &Exact::product(&factors));
}

/// The first factor has no transition.
fn of_a_markov_chain_with_weights_far_apart(driver: &Driver, side: Side) {
    let mut random = Random::new(1905);
    let transition = Matrix::new([[1.0, 2.0, 0.0], [0.0, 1.0, -1.0], [3.0, 0.0, 1.0]]);
    let weights: Vec<_> = random.shifts(30, 3 * 6).into_iter().map(two_to).collect();
    let step = |(at, row): (usize, &[f64])| match at {
        0 => Matrix::diagonal(row),
        _ => reference::product(&[transition.clone(), Matrix::diagonal(row)], Side::Right),
    };
    let mut factors: Vec<_> = weights.chunks(3).enumerate().map(step).collect();
    if side == Side::Left {
        factors.reverse();
    }
    let chain =
        Chain::markov(driver.shaped(&[transition], &[3, 3]), driver.floats(weights, &[6, 3]));
    assert_exact(&chain.side(side).factored(0).unwrap(), &Exact::product(&factors));
}

/// Each call's factors count for some memory, so a product of enough calls keeps none. The cat map's inverse undoes it.
fn stay_exact_when_their_factors_are_let_go(driver: &Driver) {
    let mut identity = factored(driver, &[Matrix::identity(2)], Cut::Whole);
    for _ in 0..12 {
        identity = identity.then(&identity).unwrap();
    }
    let halves =
        [[[2.0, 1.0], [1.0, 1.0]], [[1.0, -1.0], [-1.0, 2.0]]].map(|x| vec![Matrix::new(x); 100]);
    let factors = halves.concat();
    let whole = factored(driver, &factors, Cut::Whole).then(&identity).unwrap();
    assert_exact(&whole, &Exact::product(&factors));

    let [early, later] = halves.each_ref().map(|half| factored(driver, half, Cut::Whole));
    let early = identity.then(&early).unwrap();
    assert_refused(early.then(&later), is!(Cancellation), &["`Chain::factored_from`"]);
}

/// The second half undoes the first's growth. The whole is [[1, 4/3], [0, 1]], to within 4^-length.
fn of_long_chains_are_mended_by_the_plain_product(driver: &Driver, length: usize) {
    let halves =
        [[0.5, 2.0], [2.0, 0.5]].map(|[a, b]| vec![Matrix::new([[a, 1.0], [0.0, b]]); length]);
    let whole = Exact::of(&Matrix::new([[1.0, 4.0 / 3.0], [0.0, 1.0]]));
    for cut in CUTS {
        assert_exact(&factored(driver, &halves.concat(), cut), &whole);
    }
}

/// One block is a power of the cat map, which gives the inverse a projector. The other is 1.
fn of_long_chains_keep_an_inverse_that_the_plain_product_loses(driver: &Driver, length: usize) {
    let step = Matrix::new([[2.0, 1.0, 0.0], [1.0, 1.0, 0.0], [0.0, 0.0, 1.0]]);
    let green = factored(driver, &vec![step; length], Cut::Whole).inverse_one_plus().values();
    let root = 5f64.sqrt();
    let expected =
        [0.5 - 0.5 / root, -1.0 / root, 0.0, -1.0 / root, 0.5 + 0.5 / root, 0.0, 0.0, 0.0, 0.5];
    assert_all_near(&green, &expected, TOLERANCE);
}
