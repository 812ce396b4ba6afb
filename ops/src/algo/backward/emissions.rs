//! The gradient by an HMM's emissions: that by the weights at each position, summed by symbol in a fixed order.

use cubecl::ir::ElemType;
use cubecl::prelude::*;
use cubecl::server::Handle;

use crate::algo::common::{Chains, Group};
use crate::device::View;
use crate::kernels::indices::{self, SymbolSums};
use crate::kernels::reduce::{self, ReduceParams, Sum};
use crate::spec::{Error, Factors, Limits, Scalar, count};

/// The sums by symbol of some chains that have symbols.
pub struct Emissions<'a> {
    emissions: &'a View<Scalar>,
    symbols: &'a View<ElemType>,
    /// The batch, with 1 for each last axis along which the emissions do not vary.
    tables: Vec<usize>,
    sums: SymbolSums,
}

impl<'a> Emissions<'a> {
    pub fn of(chains: &'a Chains, limits: &Limits) -> Option<Self> {
        let Factors::Markov { weights: emissions, symbols: Some(symbols), .. } = &chains.factors
        else {
            return None;
        };
        let (batch, length) = (&chains.options.batch, chains.options.length);
        let own = emissions.shape[..batch.len()].iter().rposition(|&len| len > 1);
        let (varied, shared) = batch.split_at(own.map_or(0, |axis| axis + 1));
        let sums = SymbolSums {
            tables: varied.iter().product(),
            terms: shared.iter().product::<usize>() * length,
            part_len: ReduceParams::default()
                .rounds_len(emissions.axis(3).0, limits.launch_loops()),
        };
        Some(Self { emissions, symbols, tables: [varied, &vec![1; shared.len()]].concat(), sums })
    }

    /// A bound on the values in the parts' sums, and in the sums of those.
    pub fn scratch_values(&self) -> u128 {
        3 * count(&self.parts_shape())
    }

    /// Sums dense `rows`, one for each position of each chain. The result is dense, in the emissions' shape.
    pub fn sum<R: Runtime>(&self, all: &Group<R>, rows: &View<Scalar>) -> Result<Handle, Error> {
        let (gpu, scalar, shape) = (all.gpu, rows.elem, self.parts_shape());
        let parts = gpu.empty(gpu.limits.array("gradient", &shape, scalar.bytes())?);
        reduce::clear(gpu, None, &parts, scalar);
        let symbols = (all.window(self.symbols, (0, 1)), self.emissions.axis(3).0);
        indices::sum_by_symbol(gpu, (rows, &symbols), self.sums, &parts);
        let whole = gpu.floats(shape[0] * shape[2], scalar);
        reduce::sum(gpu, parts, Sum::dense(shape, scalar), &whole);
        let whole_shape = [&self.tables, &self.emissions.shape[self.tables.len()..]].concat();
        Ok(reduce::sum_to(gpu, View::dense(whole, &whole_shape, scalar), &self.emissions.shape))
    }

    fn parts_shape(&self) -> [usize; 3] {
        [self.sums.tables, self.sums.parts(), self.emissions.axis(3).0 * self.emissions.axis(1).0]
    }
}
