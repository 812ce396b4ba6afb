//! Every cubecl backend: hands its tensors to the kernels as they are.

use burn::tensor::ops::{FloatTensor, IntTensor};
use burn::tensor::{DType, Shape};
use burn_chain_ops::{Chains, Engine, Limits, Scalar, Scale, View};
use burn_cubecl::tensor::CubeTensor;
use burn_cubecl::{BoolElement, CubeBackend, CubeRuntime, FloatElement, IntElement};
use cubecl::bytes::Bytes;
use cubecl::ir::ElemType;

use crate::error::Result;
use crate::extension::{Feeder, Outcome, Request, scalar};
use crate::host::Rows;
use crate::{ChainBackend, Side};

impl<R: CubeRuntime, F: FloatElement, I: IntElement, BT: BoolElement> ChainBackend
    for CubeBackend<R, F, I, BT>
{
    fn chain_supports(device: &R::Device, dtype: DType) -> bool {
        let elem = if dtype.is_float() { scalar(dtype).into() } else { dtype.into() };
        Engine::new(R::client(device)).supports(elem)
    }

    fn chain_limits(device: &R::Device) -> Option<Limits> {
        Some(Engine::new(R::client(device)).limits)
    }

    fn chain_product(request: Request<Self>) -> Result<Outcome<Self>> {
        let ([values_shape, exponents_shape], dtype) = (request.shapes(), request.dtype());
        let Request { factors, indices, options } = request;
        let chains = Chains::new(
            matrices(&factors, options.side),
            indices.as_ref().map(integers),
            &options.batch,
        );
        let scale = if options.scaled { Scale::ByRow } else { Scale::Plain };
        let product = Engine::new(factors.client.clone()).product(&chains, scale)?;
        let tensor = |handle, shape: Vec<usize>, dtype| {
            let (client, device) = (factors.client.clone(), factors.device.clone());
            CubeTensor::new_contiguous(client, device, Shape::from(shape), handle, dtype)
        };
        Ok(Outcome {
            values: tensor(product.values, values_shape, dtype),
            exponents: product.exponents.map(|handle| tensor(handle, exponents_shape, DType::I32)),
        })
    }

    fn chain_first_stray(indices: IntTensor<Self>, entries: usize) -> Result<Option<Vec<usize>>> {
        Ok(Engine::new(indices.client.clone()).first_stray(&integers(&indices), entries)?)
    }

    fn chain_feeder(table: FloatTensor<Self>, side: Side) -> Box<dyn Feeder> {
        let engine = Engine::new(table.client.clone());
        let blocks = burn_chain_ops::Feeder::new(engine, matrices(&table, side));
        Box::new(DeviceFeeder { blocks, scalar: scalar(table.dtype).accumulator() })
    }
}

fn matrices<R: CubeRuntime>(tensor: &CubeTensor<R>, side: Side) -> View<Scalar> {
    let view = View::new(
        tensor.handle.clone(),
        tensor.meta.shape(),
        tensor.meta.strides(),
        scalar(tensor.dtype),
    );
    match side {
        Side::Right => view,
        Side::Left => view.transposed(),
    }
}

fn integers<R: CubeRuntime>(tensor: &CubeTensor<R>) -> View<ElemType> {
    View::new(
        tensor.handle.clone(),
        tensor.meta.shape(),
        tensor.meta.strides(),
        tensor.dtype.into(),
    )
}

struct DeviceFeeder<R: CubeRuntime> {
    blocks: burn_chain_ops::Feeder<R>,
    scalar: Scalar,
}

impl<R: CubeRuntime> DeviceFeeder<R> {
    fn decode(&self, [values, exponents]: [Bytes; 2]) -> Rows<f64> {
        let values = match self.scalar {
            Scalar::F64 => bytemuck::pod_collect_to_vec(&values),
            _ => {
                bytemuck::pod_collect_to_vec::<_, f32>(&values).into_iter().map(f64::from).collect()
            }
        };
        Rows::from_stored(values, &bytemuck::pod_collect_to_vec(&exponents))
    }
}

impl<R: CubeRuntime> Feeder for DeviceFeeder<R> {
    fn block_work(&self) -> u64 {
        1 << 42
    }

    fn feed(&mut self, indices: &[u32]) -> Result<Option<Rows<f64>>> {
        Ok(self.blocks.feed(indices)?.map(|read| self.decode(read)))
    }

    fn finish(&mut self) -> Result<Option<Rows<f64>>> {
        Ok(self.blocks.finish()?.map(|read| self.decode(read)))
    }
}
