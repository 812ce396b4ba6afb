//! Builds a table of words: itself a batch of short chains, multiplied in f64 and rounded once.

use cubecl::ir::{ElemType, UIntKind};
use cubecl::prelude::*;
use cubecl::server::Handle;

use super::{Chains, Engine, Scale, View};
use crate::{Error, Family, Plan, Problem, Scalar};

/// Every product of `length` entries of a table, numbered with the first as the leading digit.
pub(super) struct Words {
    pub length: usize,
    /// `[..b, k^length, d, d]`.
    pub values: View<Scalar>,
    pub exponents: Handle,
}

impl<R: Runtime> Engine<R> {
    pub(super) fn build_words(&self, chains: &Chains, length: usize) -> Result<Words, Error> {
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

        // The plan is for one f64 scratch buffer's worth of words; only the rounded table is whole.
        let problem = Problem { scalar: Scalar::F64, ..spelled.problem() };
        let fitting = (u128::from(self.limits.buffer_bytes) / problem.matrix_bytes()) as usize;
        let part = Problem { chains: problem.chains.min(fitting).max(1), ..problem };
        let tuning =
            crate::Tuning { word_bytes: 0, unit_shape: None, cube_shape: None, ..self.tuning };
        let plan = Plan::new(&part, &self.limits, &tuning)?;

        let product = self.allocate(problem.chains, size, scalar, Scale::ByRow);
        self.run(&spelled, &problem, &plan, &product, &mut None)?;
        let values = View::dense(product.values, &[&batch[..], &[size, size]].concat(), scalar);
        let words = Words { length, values, exponents: product.exponents.expect("scaled by row") };
        if !matches!(plan.family, Family::Tree(_)) {
            self.even_out(&words, problem.chains);
        }
        Ok(words)
    }
}
