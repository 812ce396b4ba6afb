//! The op behind `matrix_power`. A power takes few products, so the host directs and checks them.
//! It takes them too, unless they are large and the device has f64.

use core::hash::Hash;
use core::ops::Range;

use burn::tensor::ops::FloatTensor;
use burn::tensor::{DType, Shape, TensorData, TensorMetadata};
use burn_chain_ops::{Outputs, Scale, exponent};
use rayon::prelude::*;

use super::{
    ChainBackend, Op, Results, Tensors, product_dtype, product_outputs, product_saved_ints,
    read_exponents,
};
use crate::types::host::number::Number;
use crate::types::host::power::{self, Derivative, Twins};
use crate::types::host::{Extended, scaled};
use crate::types::tensor::read_floats;
use crate::types::{ChainError, REPAIR_LOG, Result, roundoff};

/// The most factors, and the most multiply-adds, of a chain that stands in for a power.
const LONGEST_CHAIN: u64 = 1 << 28;
const CHAIN_WORK: u64 = 1 << 44;
/// The most entries in such a chain's factors, where ordinary ops must write them all out.
const ORDINARY_ENTRIES: u64 = 1 << 24;

/// A power of each of some square matrices, which have passed every check and are not empty.
#[derive(Debug, Clone)]
pub struct PowerOp {
    /// `[..b, d, d]`.
    pub shape: Vec<usize>,
    /// At least 1.
    pub n: u64,
    /// Whether the result has exponents.
    pub scaled: bool,
    /// Whether a gradient may be asked for.
    pub tracked: bool,
}

impl PowerOp {
    /// The refusal of a backend that differentiates only ordinary ops.
    #[cfg(any(feature = "autodiff", feature = "dispatch"))]
    pub const NO_ORDINARY_OPS: ChainError = ChainError::Unrepairable {
        cause: "a power this large needs squaring, whose products may cancel",
    };

    /// Whether a chain may stand in where squaring gave this error.
    pub fn affords_chain(&self, error: &ChainError) -> bool {
        match error {
            ChainError::IllConditioned { most, .. } => self.n <= *most,
            ChainError::Unrepairable { .. } => self.n <= ORDINARY_ENTRIES / self.entries(),
            _ => false,
        }
    }

    /// Waits for the matrices, and raises them to the power.
    pub fn on_the_host<B: ChainBackend>(&self, matrices: FloatTensor<B>) -> Result<Results<B>> {
        let (device, dtype) = (B::float_device(&matrices), matrices.dtype());
        let matrices = self.read::<B>(matrices, |_| 0)?;
        let tries = self.first_tries::<B>(&device, matrices.iter(), self.size())?;
        let raise =
            |(matrix, first)| power::power(matrix, first, self.n, roundoff(dtype), self.tracked);
        let powers: Option<Vec<_>> = matrices.par_iter().zip(tries).map(raise).collect();
        let Some(powers) = powers else {
            log::info!(target: REPAIR_LOG, "squaring cannot give the power {}", self.n);
            let most = LONGEST_CHAIN.min(CHAIN_WORK / self.entries() / self.size() as u64);
            return Err(ChainError::IllConditioned { n: self.n, most });
        };
        let widened = powers.iter().filter(|power| power.widened).count();
        if widened > 0 {
            log::info!(target: REPAIR_LOG, "widened {widened} of {} powers", powers.len());
        }

        let entries = powers.iter().flat_map(|power| power.entries.numbers());
        let entries = Extended::from_numbers(entries, self.size());
        // The other half of the stored range is room for any chain that goes on from the power.
        let is_stored = |&found: &i64| found.unsigned_abs() < exponent::LIMIT.unsigned_abs() / 2;
        let in_range =
            powers.iter().all(|power| !power.saturated) && entries.exponents.iter().all(is_stored);
        let (shape, dtype) = (self.shape.clone(), product_dtype(dtype, self.scaled));
        let outputs = match (self.scaled, in_range) {
            (false, _) => Outputs::plain(TensorData::new(entries.plain().collect(), shape)),
            (true, false) => return Err(ChainError::Overflow { what: "exponent" }),
            (true, true) => scaled::rounded_outputs(entries, shape, dtype),
        };
        Ok(outputs.map(
            |floats| B::float_from_data(floats.convert_dtype(dtype), &device),
            |ints| B::int_from_data(ints, &device),
        ))
    }

    /// What the device makes of the powers of some `matrices` of a `size`.
    fn first_tries<'a, B: ChainBackend>(
        &self,
        device: &B::Device,
        matrices: impl Iterator<Item = &'a Extended<f64>>,
        size: usize,
    ) -> Result<Vec<Option<Twins>>> {
        power::device::twins(matrices, self.n, |bases| B::chain_square(device, bases, size, self.n))
    }

    fn size(&self) -> usize {
        self.shape[self.shape.len() - 1]
    }

    /// The entries in all the matrices.
    fn entries(&self) -> u64 {
        self.shape.iter().product::<usize>() as u64
    }

    /// Reads back some matrices, whose entry at each offset is to have an `exponent`.
    fn read<B: ChainBackend>(
        &self,
        matrices: FloatTensor<B>,
        exponent: impl Fn(usize) -> i64,
    ) -> Result<Vec<Extended<f64>>> {
        let (device, size) = (B::float_device(&matrices), self.size());
        let data = read_floats::<B>(matrices)?;
        B::chain_take_failure(&device)?;
        let numbers = data.iter::<f64>().enumerate().map(|(at, x)| Number::new(x, exponent(at)));
        let matrix = |numbers: &[_]| Extended::from_numbers(numbers.iter().copied(), size);
        Ok(numbers.collect::<Vec<_>>().chunks(size * size).map(matrix).collect())
    }
}

impl Op for PowerOp {
    const NAME: &str = "matrix_power";

    fn settings(&self) -> impl Hash {
        self.scaled
    }

    fn outputs(&self, dtype: DType) -> Vec<(Shape, DType)> {
        let shape = self.shape.clone();
        let shapes =
            if self.scaled { Outputs::scaled_shapes(shape) } else { Outputs::plain(shape) };
        product_outputs(shapes, product_dtype(dtype, self.scaled))
    }

    fn forward<B: ChainBackend>(&self, mut inputs: Tensors<B>) -> Result<Tensors<B>> {
        B::chain_power(self, inputs.floats.remove(0)).map(Tensors::of_results)
    }

    fn saved_ints(&self, output: usize) -> Option<Range<usize>> {
        Some(product_saved_ints(self.scaled, output))
    }

    fn backward<B: ChainBackend>(
        &self,
        mut inputs: Tensors<B>,
        output: usize,
        upstream: Tensors<B>,
        _: &[bool],
    ) -> Result<Vec<FloatTensor<B>>> {
        let (matrices, upstream) = (inputs.floats.remove(0), upstream.into_upstream(output));
        let (device, dtype) = (B::float_device(&matrices), matrices.dtype());
        let (stored, sharers) = match upstream.scale {
            Scale::Plain => (Vec::new(), 1),
            Scale::Rows(stored) => (read_exponents::<B>(stored)?, self.size()),
            Scale::Entries(stored) => (read_exponents::<B>(stored)?, 1),
        };
        // A gradient by mantissas has their exponents against it.
        let pair = |at: usize| stored.as_chunks().0.get(at / sharers).copied();
        let against = |at| -pair(at).and_then(exponent::join).unwrap_or(0);
        let upstream = self.read::<B>(upstream.values, against)?;
        let matrices = self.read::<B>(matrices, |_| 0)?;
        let pairs = matrices.par_iter().zip(&upstream);
        let all: Vec<_> =
            pairs.map(|(matrix, upstream)| Derivative::new(matrix, upstream)).collect();
        let tries =
            self.first_tries::<B>(&device, all.iter().map(|own| &own.blocks), 2 * self.size())?;
        let gradient = |(own, first): (&Derivative, _)| {
            own.gradient(first, self.n, roundoff(dtype)).plain().collect::<Vec<_>>()
        };
        let entries = all.par_iter().zip(tries).flat_map_iter(gradient).collect();
        let data = TensorData::new(entries, self.shape.clone()).convert_dtype(dtype);
        Ok(vec![B::float_from_data(data, &device)])
    }
}
