//! A stream's blocks of indices, on the host.

use burn::tensor::{DType, TensorData};

use super::{Chains, Rows, Strided};
use crate::Side;
use crate::error::Result;
use crate::extension::Feeder;

pub struct HostFeeder {
    table: TensorData,
    side: Side,
    last: Option<Rows<f64>>,
}

impl HostFeeder {
    pub fn new(table: TensorData, side: Side) -> Self {
        Self { table, side, last: None }
    }
}

impl Feeder for HostFeeder {
    fn block_work(&self) -> u64 {
        1 << 34
    }

    fn feed(&mut self, indices: &[u32]) -> Result<Option<Rows<f64>>> {
        let indices = Strided::dense(bytemuck::cast_slice(indices), DType::U32, &[indices.len()]);
        let chain = Chains::new(Strided::of(&self.table), Some(indices), &[], self.side);
        let product = if self.table.dtype == DType::F64 {
            chain.product(0)
        } else {
            let Rows { values, exponents } = chain.product::<f32>(0);
            Rows { values: values.into_iter().map(f64::from).collect(), exponents }
        };
        Ok(self.last.replace(product))
    }

    fn finish(&mut self) -> Result<Option<Rows<f64>>> {
        Ok(self.last.take())
    }
}
