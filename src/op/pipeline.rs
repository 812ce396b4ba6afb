//! A stream's blocks of indices, each as a request of its own.

use burn::tensor::ops::FloatTensor;
use burn::tensor::{DType, TensorData, TensorMetadata};

use crate::error::Result;
use crate::extension::Feeder;
use crate::host::Rows;
use crate::request::{Options, Request, Semiring, Yield};
use crate::{ChainBackend, Precision, Scaled, Side};

pub struct ComposedFeeder<B: ChainBackend> {
    table: FloatTensor<B>,
    side: Side,
    running: Option<Scaled<B, 2>>,
}

impl<B: ChainBackend> ComposedFeeder<B> {
    pub fn new(table: FloatTensor<B>, side: Side) -> Self {
        // A stream has no gradients, so its blocks must not build a graph.
        let table = B::float_set_require_grad(B::float_detach(table), false);
        Self { table, side, running: None }
    }
}

impl<B: ChainBackend> Feeder for ComposedFeeder<B> {
    fn block_work(&self) -> u64 {
        1 << 28
    }

    fn feed(&mut self, indices: &[u32], precision: Precision) -> Result<Option<Rows<f64>>> {
        let data = TensorData::from(indices).convert_dtype(DType::I32);
        let outcome = super::run::<B>(Request {
            factors: self.table.clone(),
            indices: Some(B::int_from_data(data, &B::float_device(&self.table))),
            weights: None,
            lengths: None,
            start: None,
            bias: None,
            end: None,
            imaginary: None,
            options: Options {
                semiring: Semiring::Real,
                batch: Vec::new(),
                length: indices.len(),
                size: self.table.shape()[2],
                transposed: self.side == Side::Left,
                reversed: false,
                precision,
                result: Yield::Scaled,
            },
        });
        let started = Scaled::of(outcome, Some(self.side), self.table.dtype());
        self.running.replace(started).map(Scaled::read).transpose()
    }

    fn finish(&mut self) -> Result<Option<Rows<f64>>> {
        self.running.take().map(Scaled::read).transpose()
    }
}
