//! A stream's blocks of indices, on the host.

use burn::tensor::DType;

use super::running::Running;
use super::walk::Walk;
use super::{Arguments, Resident, Strided, fold};
use crate::error::Result;
use crate::extension::Feeder;
use crate::host::Rows;
use crate::request::{Options, Semiring, Yield};
use crate::{Precision, Side};

pub struct HostFeeder<P> {
    table: P,
    side: Side,
    last: Option<Rows<f64>>,
}

impl<P> HostFeeder<P> {
    pub fn new(table: P, side: Side) -> Self {
        Self { table, side, last: None }
    }
}

impl<P: Resident> Feeder for HostFeeder<P> {
    fn block_work(&self) -> u64 {
        1 << 34
    }

    fn feed(&mut self, indices: &[u32], precision: Precision) -> Result<Option<Rows<f64>>> {
        let (factors, length) = (self.table.strided(), indices.len());
        let options = Options {
            semiring: Semiring::Real,
            batch: Vec::new(),
            length,
            size: factors.axis(1).0,
            transposed: self.side == Side::Left,
            reversed: false,
            precision,
            result: Yield::Scaled,
        };
        let arguments = Arguments {
            factors,
            indices: Some(Strided::dense(bytemuck::cast_slice(indices), DType::U32, &[length])),
            weights: None,
            lengths: None,
            start: None,
            bias: None,
            end: None,
            options: &options,
        };
        let product = if arguments.factors.dtype == DType::F64 {
            fold::product::<Running<f64>>(&Walk::new(&arguments, 0))
        } else {
            let Rows { values, exponents } =
                fold::product::<Running<f32>>(&Walk::new(&arguments, 0));
            Rows { values: values.into_iter().map(f64::from).collect(), exponents }
        };
        Ok(self.last.replace(product))
    }

    fn finish(&mut self) -> Result<Option<Rows<f64>>> {
        Ok(self.last.take())
    }
}
