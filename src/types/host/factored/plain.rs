//! The plain product, with an exponent for each entry, for chains that are too long to take again.
//!
//! Rotations spread each rounding over every entry. That is harmless unless a result hangs on entries that are zero or
//! tiny, as with triangular factors, and there the plain product is right. A shadow of it, whose entries are shaken
//! at every step, shows how far to believe it.

use super::block::Block;
use super::eliminate::stratify;
use super::one_plus;
use super::record::{MOST_WORK, balls, precisions};
use super::stratified::{Stratified, gap, product};
use crate::types::host::draws::Draws;
use crate::types::host::extended::Extended;
use crate::types::host::number::Number;

/// The most by which an entry of the shadow is shaken, as a share of itself.
const SHAKE: f64 = 64.0 * f64::EPSILON;
/// A result that the shadow moves by this share of itself is mere rounding.
const MOST_DOUBT: f64 = 0.25;
/// One shadow may agree with such a result by chance, about once in 250 times. So this many must agree.
const SHADOWS: usize = 4;
/// Entries within this ratio of 1 can be multiplied in f64 with no fear of its range.
const SAFE: f64 = 1e150;

/// The product so far is `early · late × 2^exponent`. Each is a pair: the matrix, and its shadow.
#[derive(Debug, Clone)]
pub struct Plain {
    early: [Extended<f64>; 2],
    /// The latest blocks, which are multiplied in f64 for as long as their entries are safe.
    late: Option<[Vec<f64>; 2]>,
    exponent: i64,
    draws: Draws,
}

impl Plain {
    pub fn identity(size: usize) -> Self {
        Self::of([(); 2].map(|()| Extended::identity(size)))
    }

    /// A matrix, and its shadow.
    pub fn of(early: [Extended<f64>; 2]) -> Self {
        Self { early, late: None, exponent: 0, draws: Draws::default() }
    }

    pub fn cross(&mut self, block: &Block) {
        let is_safe = |entries: &[f64]| {
            let is_safe = |x: f64| (x == 0.0) | ((x > 1.0 / SAFE) & (x < SAFE));
            entries.iter().fold(true, |all, x| all & is_safe(x.abs()))
        };
        if self.late.as_ref().is_some_and(|[late, _]| !(is_safe(late) && is_safe(&block.rows))) {
            self.catch_up();
        }
        let mut late = match &self.late {
            Some(pair) => pair.each_ref().map(|late| product(late, &block.rows)),
            None => [block.rows.clone(), block.rows.clone()],
        };
        late[1].iter_mut().for_each(|x| *x *= 1.0 + SHAKE * self.draws.draw());
        (self.late, self.exponent) = (Some(late), self.exponent + block.exponent);
    }

    pub fn cross_factor(&mut self, factor: &Extended<f64>) {
        self.catch_up();
        self.take([factor; 2]);
    }

    pub fn then(&self, later: &Self) -> Self {
        let mut joined = self.clone().caught_up();
        joined.take(later.clone().caught_up().early.each_ref());
        joined
    }

    /// Takes the late blocks into the early product.
    fn catch_up(&mut self) {
        let (size, exponent) = (self.early[0].size, core::mem::take(&mut self.exponent));
        if let Some(late) = self.late.take() {
            self.take(late.map(|late| Extended::from_plain(&late, exponent, size)).each_ref());
        }
    }

    fn take(&mut self, [later, shadow]: [&Extended<f64>; 2]) {
        let shadow = shaken(self.early[1].product(shadow), &mut self.draws);
        self.early = [self.early[0].product(later), shadow];
    }

    fn caught_up(mut self) -> Self {
        self.catch_up();
        self
    }

    /// The whole product, and its shadows: the one that came with it, and then that shaken again and again.
    fn whole(&self) -> (Extended<f64>, impl Iterator<Item = Extended<f64>>) {
        let Self { early: [product, shadow], mut draws, .. } = self.clone().caught_up();
        let again = move |shadow: &Extended<f64>| Some(shaken(shadow.clone(), &mut draws));
        (product, core::iter::successors(Some(shadow), again).take(SHADOWS))
    }

    /// The stratified form, if no singular value may have lost more than so many `bits`.
    pub fn stratified(&self, bits: u32) -> Option<Stratified> {
        let tolerance = SHAKE * f64::from(1 << bits);
        let (product, mut shadows) = self.whole();
        let (form, rest) = decomposed(&product);
        let values = form.singular_values();
        let agrees = |shadow: Extended<f64>| {
            let shaken = singular_values(&shadow);
            shaken.len() == values.len()
                && values.iter().zip(shaken).all(|(&x, y)| gap(x, y) <= tolerance)
        };
        (rest.mantissa == 0.0 && shadows.all(agrees)).then_some(form)
    }

    /// Mends another form's singular values. A value that is mere rounding can push true ones down the list, so
    /// each is as doubtful as any before it.
    pub fn mend_singular_values(&self, mut values: Vec<Number<f64>>) -> Vec<Number<f64>> {
        self.mend(&mut values, singular_values, usize::MAX);
        values.sort_by(|x, y| y.log_abs().total_cmp(&x.log_abs()));
        values
    }

    /// Mends another form's [results of `I + P`](Stratified::one_plus). Where the determinant is mere rounding, a
    /// wrong inverse can be steady, so each entry is as doubtful as the determinant.
    pub fn mend_one_plus(&self, mut results: Vec<Number<f64>>) -> Vec<Number<f64>> {
        self.mend(&mut results, one_plus::of_plain, 1);
        results
    }

    /// Replaces each of some `results` that lies further from the plain product's than any shadow's does. The
    /// doubt of each of the `leading` ones passes to all that follow it.
    fn mend(
        &self,
        results: &mut [Number<f64>],
        results_of: fn(&Extended<f64>) -> Vec<Number<f64>>,
        leading: usize,
    ) {
        let (product, shadows) = self.whole();
        let own = results_of(&product);
        let gaps = own.iter().zip(&*results).map(|(&x, &y)| gap(x, y));
        let mut allowed: Vec<_> = gaps.map(|gap| gap.min(MOST_DOUBT)).collect();
        for shadow in shadows {
            if allowed.iter().all(|&most| most == 0.0) {
                return;
            }
            let (shaken, mut inherited) = (results_of(&shadow), SHAKE);
            for (at, most) in allowed.iter_mut().enumerate() {
                let doubt =
                    shaken.get(at).map_or(f64::INFINITY, |&x| gap(own[at], x)).max(inherited);
                inherited = if at < leading { doubt } else { inherited };
                *most = if doubt < *most { *most } else { 0.0 };
            }
        }
        let winners = results.iter_mut().zip(own).zip(allowed).filter(|&(_, most)| most > 0.0);
        winners.for_each(|((result, own), _)| *result = own);
    }
}

fn shaken(mut matrix: Extended<f64>, draws: &mut Draws) -> Extended<f64> {
    for (mantissa, exponent) in matrix.mantissas.iter_mut().zip(&mut matrix.exponents) {
        let entry = Number::new(*mantissa * (1.0 + SHAKE * draws.draw()), *exponent);
        (*mantissa, *exponent) = (entry.mantissa, entry.exponent);
    }
    matrix
}

/// [Stratifies](stratify) as much of a matrix as a little work allows.
fn decomposed(matrix: &Extended<f64>) -> (Stratified, Number<f64>) {
    let mut higher = precisions(matrix.size, 0, 256, MOST_WORK / 16.0);
    let mut found = stratify(balls(matrix, 192));
    while let Some(bits) = higher.next().filter(|_| found.1.mantissa != 0.0) {
        found = stratify(balls(matrix, bits));
    }
    found
}

/// The leading singular values: those that lie far above whatever could not be decomposed.
fn singular_values(matrix: &Extended<f64>) -> Vec<Number<f64>> {
    let (form, rest) = decomposed(matrix);
    let floor = (rest / Number::new(SHAKE, 0)).size();
    form.singular_values().into_iter().take_while(|value| value.size() >= floor).collect()
}
