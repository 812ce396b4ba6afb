//! `Flex`: the host's fold, reading the tensors where they lie.

use burn::backend::Flex;
use burn::backend::flex::{FlexDevice, FlexTensor};
use burn::tensor::{DType, TensorData, TensorMetadata};
use burn_chain_ops::Limits;

use crate::error::Result;
use crate::extension::{Feeder, Outcome, Request};
use crate::host::{self, HostFeeder, Strided};
use crate::{ChainBackend, Side};

impl ChainBackend for Flex {
    fn chain_supports(_: &FlexDevice, dtype: DType) -> bool {
        dtype.is_float() || dtype.is_int() || dtype.is_uint()
    }

    fn chain_limits(_: &FlexDevice) -> Option<Limits> {
        None
    }

    fn chain_product(request: Request<Self>) -> Result<Outcome<Self>> {
        let ([values_shape, exponents_shape], dtype) = (request.shapes(), request.dtype());
        let Request { factors, indices, options } = request;
        let indices = indices.as_ref().map(strided);
        let chains = host::Chains::new(strided(&factors), indices, &options.batch, options.side);
        let (values, exponents) = chains.products(options.scaled, values_shape);
        Ok(Outcome {
            values: FlexTensor::from_data(values.convert_dtype(dtype)),
            exponents: exponents
                .map(|stored| FlexTensor::from_data(TensorData::new(stored, exponents_shape))),
        })
    }

    fn chain_first_stray(indices: FlexTensor, entries: usize) -> Result<Option<Vec<usize>>> {
        Ok(strided(&indices).first_stray(entries))
    }

    fn chain_feeder(table: FlexTensor, side: Side) -> Box<dyn Feeder> {
        Box::new(HostFeeder::new(table.into_data(), side))
    }
}

fn strided(tensor: &FlexTensor) -> Strided<'_> {
    let layout = tensor.layout();
    Strided {
        bytes: tensor.bytes(),
        dtype: tensor.dtype(),
        shape: tensor.shape().to_vec(),
        strides: layout.strides().to_vec(),
        offset: layout.start_offset(),
    }
}
