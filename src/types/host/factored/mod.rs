//! A product that keeps every direction.
//!
//! Its results come from the [stratified](Stratified) form, in f64. A short chain checks each against a shaken
//! [twin], and if they differ it is [taken again](Record) in as much precision as that result needs. Where
//! that is too much work, and in a long chain, the [plain] product mends what it can.

mod ball;
mod block;
mod decompose;
mod device;
mod eliminate;
mod one_plus;
mod plain;
mod record;
mod residue;
mod run;
mod singular;
mod stratified;
mod twin;

use std::sync::OnceLock;

use super::number::Number;
use ball::Ball;
pub use block::Block;
use record::{MOST_WORK, precisions};
pub use record::{Piece, Record};
pub use run::Run;
use stratified::{Stratified, gap};

/// The most bits of f64 that a join may cost a singular value.
pub const MOST_LOST: u32 = 26;
/// The most steps of a short chain.
pub const SHORT: usize = 1 << 15;
/// The most memory that the record of a batch may keep in use.
const MOST_BYTES: usize = 64 << 20;
/// How far the twin may be from a result that is believed, as a share of it. Roundings add up along a chain, so
/// this is multiplied by its length in units of `STRETCH`, if that is more than one.
const TOLERANCE: f64 = 1.0 / (1 << 25) as f64;
const STRETCH: f64 = 128.0;

#[derive(Debug, Clone)]
pub struct Product {
    run: Run,
    steps: usize,
    /// All the factors, unless they are too many to keep.
    record: Option<Record>,
    /// Each of these is found when it is first needed. The first two come from the record.
    singly: OnceLock<Run>,
    precise: OnceLock<Option<Stratified>>,
    determinant: OnceLock<Number<f64>>,
    singular_values: OnceLock<Vec<Number<f64>>>,
    one_plus: OnceLock<Vec<Number<f64>>>,
}

impl Product {
    pub fn identity(size: usize) -> Self {
        Self::new(Run::identity(size, true), 0, Some(Record::default()))
    }

    fn new(mut run: Run, steps: usize, record: Option<Record>) -> Self {
        run.twin.take_if(|_| steps > SHORT);
        let record = record.filter(|_| run.has_twin() && run.is_defined());
        let (singly, precise, determinant, singular_values, one_plus) = Default::default();
        Self { run, steps, record, singly, precise, determinant, singular_values, one_plus }
    }

    /// Lets go of a record that keeps too much memory in use, after finding every result that may need it.
    fn lightened(mut self) -> Self {
        if self.record.as_ref().is_some_and(|record| record.bytes > MOST_BYTES) {
            self.determinant();
            self.singular_values();
            self.one_plus();
            self.record = None;
        }
        self
    }

    /// Goes on through the `steps` of a `record`. `fold` takes a run through them.
    pub fn extended(&self, record: &Record, steps: usize, fold: impl FnOnce(Run) -> Run) -> Self {
        let (mut run, steps) = (self.run.clone(), self.steps.saturating_add(steps));
        run.twin.take_if(|_| steps > SHORT);
        Self::new(fold(run), steps, self.record.as_ref().map(|own| own.then(record))).lightened()
    }

    /// `self · later`, unless that loses more than [`MOST_LOST`] bits that neither the records nor the plain product
    /// can restore. Then it gives the bits.
    pub fn joined(&self, later: &Self) -> Result<Self, u32> {
        let (run, lost) = self.run.joined(&later.run);
        let record = self.record.as_ref().zip(later.record.as_ref()).map(|(x, y)| x.then(y));
        let mut product = Self::new(run, self.steps.saturating_add(later.steps), record);
        if lost > MOST_LOST {
            let plain = || product.run.plain.stratified(MOST_LOST);
            product.run.stratified = product.precise().cloned().or_else(plain).ok_or(lost)?;
        }
        Ok(product.lightened())
    }

    pub fn determinant(&self) -> Number<f64> {
        *cached(&self.determinant, || {
            let checked = self.checked(Stratified::determinant, |&x, &y| gap(x, y));
            checked.unwrap_or_else(|own| self.precise().map_or(own, Stratified::determinant))
        })
    }

    /// The singular values, from the largest.
    pub fn singular_values(&self) -> &Vec<Number<f64>> {
        let gaps =
            |x: &Vec<_>, y: &Vec<_>| x.iter().zip(y).map(|(&x, &y)| gap(x, y)).fold(0.0, f64::max);
        cached(&self.singular_values, || {
            self.checked(Stratified::singular_values, gaps).unwrap_or_else(|own| {
                let precise = self.precise().map(Stratified::singular_values);
                precise.unwrap_or_else(|| self.run.plain.mend_singular_values(own))
            })
        })
    }

    /// The determinant of `I + P`, and its inverse, row-major. If there is none, every entry of that is infinite.
    pub fn one_plus(&self) -> (Number<f64>, Vec<f64>) {
        let results = cached(&self.one_plus, || {
            let gaps = |(x, is_clear): &(Vec<_>, bool), (y, _): &(Vec<_>, bool)| {
                if *is_clear { one_plus::gap_between(x, y) } else { f64::INFINITY }
            };
            self.checked(Stratified::one_plus, gaps).map(|(results, _)| results).unwrap_or_else(
                |(own, _)| {
                    let precise = self.take_again(eliminate::one_plus);
                    precise.unwrap_or_else(|| self.run.plain.mend_one_plus(own))
                },
            )
        });
        (results[0], results[1..].iter().map(|x| x.over(0)).collect())
    }

    /// A result in f64 that a twin confirms: the run's own, or else that of the chain taken [singly](Record::singly).
    /// Failing both, the error is the run's own. A result of NaN needs no confirming.
    fn checked<T>(
        &self,
        result: impl Fn(&Stratified) -> T,
        gap: impl Fn(&T, &T) -> f64,
    ) -> Result<T, T> {
        let check = |run: &Run| {
            let found = result(&run.stratified);
            let agrees = |twin| gap(&found, &result(twin)) <= tolerance(self.steps);
            if !run.is_defined() || run.twin_form().is_some_and(agrees) {
                Ok(found)
            } else {
                Err(found)
            }
        };
        check(&self.run).or_else(|own| {
            let size = self.run.stratified.size();
            let singly =
                self.record.as_ref().map(|record| cached(&self.singly, || record.singly(size)));
            singly.and_then(|run| check(run).ok()).ok_or(own)
        })
    }

    fn precise(&self) -> Option<&Stratified> {
        let whole = |matrix| {
            let (form, rest) = eliminate::stratify(matrix);
            (rest.mantissa == 0.0).then_some(form)
        };
        cached(&self.precise, || self.take_again(whole)).as_ref()
    }

    /// Multiplies the recorded factors in more and more precision, until that settles a `result`.
    fn take_again<T>(&self, result: impl Fn(Vec<Ball>) -> Option<T>) -> Option<T> {
        let (record, form) = (self.record.as_ref()?, &self.run.stratified);
        // The radii grow as the product of the factors' magnitudes does, which in a dense chain is √d a step faster.
        let guess = form.spread() + (self.steps * form.size().ilog2() as usize / 2) as i64;
        precisions(form.size(), self.steps, guess, MOST_WORK)
            .find_map(|bits| result(record.product(form.size(), bits)))
    }
}

fn tolerance(steps: usize) -> f64 {
    TOLERANCE * (steps as f64 / STRETCH).max(1.0)
}

/// The value in a `cell`, which is found with no lock held: a thread that waits for other cores takes on other
/// work meanwhile, and that may ask for the same value.
fn cached<T>(cell: &OnceLock<T>, find: impl FnOnce() -> T) -> &T {
    cell.get().unwrap_or_else(|| {
        let found = find();
        cell.get_or_init(|| found)
    })
}
