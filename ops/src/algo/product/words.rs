//! Words: the Method of Four Russians, for chains.
//!
//! A table of k matrices has only k^w products of w of them. Where a chain is far longer than that,
//! each such word is multiplied out once, and the chain then takes w factors in one step. The words
//! are themselves a batch of short chains, multiplied in f64 and rounded once. A device with no f64
//! gets none, because words built in f32 repeat their error.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use cubecl::prelude::*;
use cubecl::server::Handle;

use super::ProductPlan;
use super::reducer::Reducer;
use crate::algo::common::{Chains, Context, Fold, Forced, Group, Segment, Tuning};
use crate::device::{Gpu, Marks, RowBuffer, View};
use crate::kernels::common::Operand;
use crate::kernels::indices::{self, Evenness};
use crate::kernels::{mma, reduce};
use crate::spec::{ChainSpec, Error, Factors, Options, Problem, Scalar};

/// The joins of so many runs of a chain show any steady cancellation that those of its words hid.
const MANY_RUNS: usize = 16;
/// The [cost of f64](crate::Limits::f64_cost) up to which it does not set the pace of building words.
const FAST_F64: usize = 4;

/// The product that builds the words of the cheapest length, if any beat single factors. Their
/// length is even for the same reason that a run's is.
pub fn plan(Context { problem, limits, tuning }: Context) -> Result<Option<ProductPlan>, Error> {
    let Some(table) = problem.word_table().filter(|_| limits.f64) else { return Ok(None) };
    let folding = |word: usize| {
        problem.chains as u128 * (problem.steps / word + problem.steps % word) as u128
    };
    // A chain in f64 is slowed as much as its words are.
    let f64_cost = if problem.scalar == Scalar::F64 { 1 } else { limits.f64_cost };
    let step_cost = tuning.word_cost * f64_cost.max(FAST_F64) / FAST_F64;
    let candidates = (2..=32).step_by(2).filter_map(|word: usize| {
        let words = table.entries.checked_pow(word as u32)?;
        let built = words as u128 * table.count as u128;
        let fits = (tuning.fewest_words..=tuning.most_words).contains(&words)
            && built * problem.matrix_bytes() <= tuning.word_budget(limits) as u128
            && words as u128 * word as u128 * 4 <= u128::from(limits.buffer_bytes);
        fits.then(|| (folding(word) + built * (word * step_cost) as u128, word, built as usize))
    });
    let Some((_, steps, chains)) = candidates.min().filter(|&(cost, ..)| cost < folding(1)) else {
        return Ok(None);
    };
    let words = Problem { chains, steps, scalar: Scalar::F64, fast: false, ..*problem };
    // A forced shape is for the chain's own type.
    let forced = Forced { unit: None, tiled: None, later: None, ..tuning.forced };
    let tuning = &Tuning { forced, ..*tuning };
    limits.admit(&words)?;
    ProductPlan::with_words(Context { problem: &words, limits, tuning }, None).map(Some)
}

/// Every product of `length` entries of a table, numbered with the first as the leading digit.
pub struct Words {
    length: usize,
    /// `[..b, k^length, d, d]`.
    values: View<Scalar>,
    exponents: Handle,
    /// One set for all the words.
    marks: Marks,
    /// Room of the exact size for their split form, if they last and tensor cores take them.
    split_room: Option<Handle>,
}

/// The steps of one segment of a group: factors, or words from the `table`.
pub fn operand<R: Runtime>(group: &Group<R>, table: Option<&Words>, segment: Segment) -> Operand {
    let factors = group.operand(segment);
    let Some(Words { values, exponents, split_room, .. }) = table.filter(|_| segment.word > 1)
    else {
        return factors;
    };
    let (values, marks) =
        (group.window(values, (0, 1)), factors.marks.joining(group.chains.options.length));
    Operand {
        values,
        exponents: Some(exponents.clone()),
        split_room: split_room.clone(),
        marks,
        ..factors
    }
}

/// How the words of a product are evened out, if they are. Only the tiled fold and tensor cores
/// gain much by it, and the tree scales each row for itself.
fn evenness(product: &ProductPlan) -> Option<Evenness> {
    let steps = product.segment.min(product.problem.steps / product.word());
    let runs = product.runs.pass(product.group, steps, true).runs();
    match product.reducers[0] {
        Reducer::Tree(_) => None,
        Reducer::Mma { .. } => Some(Evenness::Whole),
        Reducer::Fold(Fold::Tiled(_)) if runs >= MANY_RUNS => Some(Evenness::Wide),
        _ => Some(Evenness::Close),
    }
}

/// The words that earlier calls built from one table.
#[derive(Default)]
pub struct WordCache {
    words: Option<Words>,
    lasting: bool,
    /// Whether the words have buffers of their exact size.
    exact: bool,
    /// Whether the device has had no memory for them.
    given_up: bool,
    /// Whether the table is flat, once a call has asked.
    flat: Option<bool>,
}

impl WordCache {
    /// A cache that will serve many calls. Its words get a buffer of their exact size, and not a
    /// slice of one of the pool's far larger pages. Any other's do if they would take its largest.
    pub fn lasting() -> Self {
        Self { lasting: true, ..Self::default() }
    }

    /// Drops the words. A buffer of an exact size serves no other tensor until the pool lets it go.
    pub fn release<R: Runtime>(&mut self, gpu: &Gpu<R>) {
        if self.words.take().is_some() && self.exact {
            gpu.client.memory_cleanup();
        }
    }

    /// Whether tensor cores keep full precision on the factors of a `batch`. It waits for the device, but only once for a table.
    pub(super) fn is_flat<R: Runtime>(&mut self, batch: &Group<R>) -> Result<bool, Error> {
        let stored = batch.window(batch.chains.factors.matrices(), (0, 1));
        if batch.chains.is_stack() {
            return mma::is_flat(batch.gpu, &stored, batch.len);
        }
        let flat = self.flat.map_or_else(|| mma::is_flat(batch.gpu, &stored, 1), Ok)?;
        Ok(*self.flat.insert(flat))
    }

    pub(super) fn has_room(&self) -> bool {
        !self.given_up
    }

    /// Does without words from now on, and returns to the device whatever was taken for them.
    pub(super) fn give_up<R: Runtime>(&mut self, gpu: &Gpu<R>) {
        (self.words, self.given_up) = (None, true);
        gpu.client.memory_cleanup();
    }

    /// The words of a `product`, which `plan` builds from the table of a `batch`. If any of them is
    /// marked, so are all the chains.
    pub(super) fn get<R: Runtime>(
        &mut self,
        batch: &Group<R>,
        product: &ProductPlan,
        plan: &ProductPlan,
    ) -> Result<&Words, Error> {
        let words = match self.words.take_if(|words| words.length == plan.problem.steps) {
            Some(words) => words,
            None => {
                // The old table goes before the new one comes, to stay within the budget.
                self.release(batch.gpu);
                let words = self.build(batch, plan, evenness(product))?;
                Words {
                    split_room: self.split_room(batch.gpu, product, plan.problem.chains)?,
                    ..words
                }
            }
        };
        indices::inherit_marks(batch.gpu, &words.marks, batch.marks);
        Ok(self.words.insert(words))
    }

    /// Room for so many `words`.
    fn allocate<R: Runtime>(&mut self, gpu: &Gpu<R>, words: &Problem) -> Result<RowBuffer, Error> {
        let &Problem { chains, size, scalar, .. } = words;
        let allocate = || RowBuffer::scaled(gpu, [chains * size, size], scalar);
        let bytes = chains as u128 * words.matrix_bytes();
        self.exact = self.lasting || bytes > gpu.limits.pooled_bytes().into();
        if !self.exact {
            return Ok(allocate());
        }
        exactly(gpu, allocate)
    }

    /// Room in which a `product` splits so many `words` in each call, unless the pool is to find that.
    fn split_room<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        product: &ProductPlan,
        words: usize,
    ) -> Result<Option<Handle>, Error> {
        let Reducer::Mma { shape, presplit, .. } = product.reducers[0] else { return Ok(None) };
        let bytes = words * shape.presplit_bytes();
        let is_wanted = self.lasting && bytes <= presplit.bytes;
        is_wanted.then(|| exactly(gpu, || gpu.empty(bytes))).transpose()
    }

    fn build<R: Runtime>(
        &mut self,
        batch: &Group<R>,
        plan: &ProductPlan,
        evenness: Option<Evenness>,
    ) -> Result<Words, Error> {
        let &Group { gpu, chains, .. } = batch;
        let (Problem { size, steps: length, .. }, mut table) = (plan.problem, chains.oriented());
        let scalar = table.elem.accumulator();
        let rows = self.allocate(gpu, &Problem { scalar, ..plan.problem })?;
        let indices = indices::list_words(gpu, table.axis(3).0, length);

        // The words become the innermost batch axis, along which the table only repeats.
        let tables = chains.distinct_tables();
        table.shape.splice(..tables.len(), tables.iter().copied().chain([1]));
        table.strides.insert(tables.len(), 0);
        let batch = [&tables[..], &[indices.axis(2).0]].concat();
        let shape = [&batch[..], &[size, size]].concat();
        let options = Options::new(&batch, length, size);
        let spelled = Chains::new(ChainSpec::of(Factors::Table { table, indices }, options));

        let marks = reduce::unmarked(gpu, 1, 0, true);
        plan.run(&Group::all(gpu, &spelled, &marks), &mut Self::default(), &rows)?;
        if let Some(evenness) = evenness {
            indices::even_out(gpu, &rows, size, evenness);
        }
        let exponents = rows.exponents.expect("words are scaled");
        Ok(Words {
            length,
            values: View::dense(rows.values, &shape, scalar),
            exponents,
            marks,
            split_room: None,
        })
    }
}

/// Gives the buffers that are allocated their exact sizes.
fn exactly<R: Runtime, T: Send>(
    gpu: &Gpu<R>,
    allocate: impl FnOnce() -> T + Send,
) -> Result<T, Error> {
    // A panic that passed through cubecl would leave every later allocation persistent.
    let caught = |()| catch_unwind(AssertUnwindSafe(allocate));
    let outcome = gpu.client.memory_persistent_allocation((), caught).map_err(Error::device)?;
    Ok(outcome.unwrap_or_else(|panic| resume_unwind(panic)))
}
