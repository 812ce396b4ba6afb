//! Builds a table of words: itself a batch of short chains, multiplied in f64 and rounded once.

use cubecl::ir::{ElemType, UIntKind};
use cubecl::prelude::*;
use cubecl::server::Handle;

use super::{Chains, Engine, View};
use crate::plan::words::building;
use crate::{Error, Family, Problem, Scalar};

/// Every product of `length` entries of a table, numbered with the first as the leading digit.
pub(super) struct Words {
    pub length: usize,
    /// `[..b, k^length, d, d]`.
    pub values: View<Scalar>,
    pub exponents: Handle,
}

/// The words that earlier calls built from one table.
#[derive(Default)]
pub(super) struct Dictionary {
    pub words: Option<Words>,
    /// They will serve many calls, so they get a buffer of their exact size, and not a slice of one
    /// of the pool's far larger pages.
    pub lasting: bool,
}

impl<R: Runtime> Engine<R> {
    /// The words of `length`, unless that is 1.
    pub(super) fn words<'a>(
        &self,
        chains: &Chains,
        length: usize,
        dictionary: &'a mut Dictionary,
    ) -> Result<Option<&'a Words>, Error> {
        if length > 1 && dictionary.words.as_ref().is_none_or(|words| words.length != length) {
            // The old table goes before the new one comes, to stay within the budget.
            if dictionary.words.take().is_some() && dictionary.lasting {
                self.client.memory_cleanup();
            }
            dictionary.words = Some(self.build_words(chains, length, dictionary.lasting)?);
        }
        Ok(dictionary.words.as_ref().filter(|_| length > 1))
    }

    fn build_words(&self, chains: &Chains, length: usize, lasting: bool) -> Result<Words, Error> {
        let Problem { size, scalar, .. } = chains.problem();
        let letters = chains.factors.axis(3).0;
        let count = letters.pow(length as u32);
        let digits = self.list_words(count, letters, length);
        let digits = View::dense(digits, &[count, length], ElemType::UInt(UIntKind::U32));

        // The words become the innermost batch axis, along which the table only repeats.
        let tables = chains.distinct_tables();
        let mut table = chains.factors.clone();
        table.shape.splice(..tables.len(), tables.iter().copied().chain([1]));
        table.strides.insert(tables.len(), 0);
        let batch = [&tables[..], &[count]].concat();
        let spelled = Chains::new(table, Some(digits), &batch);

        let (problem, plan) = building(&chains.problem(), length, &self.limits, &self.tuning)?;

        let allocate = |()| self.allocate(problem.chains * size, size, scalar, true);
        let product = match lasting {
            true => {
                self.client.memory_persistent_allocation((), allocate).map_err(Error::device)?
            }
            false => allocate(()),
        };
        self.multiply(&spelled, &problem, &plan, &product, &mut Dictionary::default())?;
        let values = View::dense(product.values, &[&batch[..], &[size, size]].concat(), scalar);
        let words = Words { length, values, exponents: product.exponents.expect("scaled by row") };
        if !matches!(plan.family, Family::Tree(_)) {
            self.even_out(&words, problem.chains);
        }
        Ok(words)
    }
}
