//! `Flex`: the host's op, reading the tensors where they lie.

use burn::backend::Flex;
use burn::backend::flex::{FlexDevice, FlexTensor};
use burn::tensor::{DType, TensorData, TensorMetadata};
use burn_chain_ops::Limits;

use crate::error::Result;
use crate::extension::{Feeder, Gradients};
use crate::host::{self, HostFeeder, Resident, Strided};
use crate::multi_dot::{Dot, DotGradients};
use crate::plan::Method;
use crate::request::{Outcome, Request};
use crate::{ChainBackend, ChainPlan, Side};

impl ChainBackend for Flex {
    const CHAIN_GRADIENTS: Option<Gradients<Self>> = Some(host::gradients);

    fn chain_supports(_: &FlexDevice, dtype: DType) -> bool {
        dtype.is_float() || dtype.is_int() || dtype.is_uint()
    }

    fn chain_limits(_: &FlexDevice) -> Option<Limits> {
        None
    }

    fn chain_run(request: Request<Self>) -> Result<Outcome<Self>> {
        Ok(host::run(&request))
    }

    fn chain_plan(_: Request<Self>) -> Result<ChainPlan> {
        Ok(ChainPlan(Method::Host))
    }

    fn chain_first_stray(integers: FlexTensor, end: usize) -> Result<Option<Vec<usize>>> {
        Ok(integers.strided().first_stray(end))
    }

    fn chain_feeder(table: FlexTensor, side: Side) -> Box<dyn Feeder> {
        Box::new(HostFeeder::new(table, side))
    }

    const CHAIN_DOT_GRADIENTS: Option<DotGradients<Self>> = Some(host::dot::gradients);

    fn chain_dot(dot: Dot<Self>) -> Result<Outcome<Self>> {
        host::dot::run(dot)
    }
}

impl Resident for FlexTensor {
    fn strided(&self) -> Strided<'_> {
        let layout = self.layout();
        Strided {
            bytes: self.bytes(),
            dtype: self.dtype(),
            shape: self.shape().to_vec(),
            strides: layout.strides().to_vec(),
            offset: layout.start_offset(),
        }
    }

    fn of(data: TensorData) -> Self {
        Self::from_data(data)
    }
}
