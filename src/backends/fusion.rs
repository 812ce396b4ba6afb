//! `Fusion`: the product is queued as a custom op, and runs when its result is needed.

use core::marker::PhantomData;

use burn::tensor::ops::{FloatTensor, IntTensor};
use burn::tensor::{DType, Shape, TensorData};
use burn_chain_ops::Limits;
use burn_fusion::stream::{Operation, OperationStreams};
use burn_fusion::{Fusion, FusionBackend, FusionHandle};
use burn_ir::{CustomOpIr, HandleContainer, OperationIr, TensorIr};

use crate::error::Result;
use crate::extension::{Feeder, Options, Outcome, Request};
use crate::{ChainBackend, Side};

impl<B: FusionBackend + ChainBackend> ChainBackend for Fusion<B> {
    fn chain_supports(device: &B::Device, dtype: DType) -> bool {
        B::chain_supports(device, dtype)
    }

    fn chain_limits(device: &B::Device) -> Option<Limits> {
        B::chain_limits(device)
    }

    fn chain_product(request: Request<Self>) -> Result<Outcome<Self>> {
        let ([values, exponents], dtype) = (request.shapes(), request.dtype());
        let Request { factors, indices, options } = request;
        let client = factors.client.clone();
        let output = |shape: Vec<usize>, dtype| {
            TensorIr::uninit(client.create_empty_handle(), Shape::from(shape), dtype)
        };
        let mut outputs = vec![output(values, dtype)];
        outputs.extend(options.scaled.then(|| output(exponents, DType::I32)));

        let streams = OperationStreams::with_inputs([&factors].into_iter().chain(&indices));
        let inputs: Vec<_> =
            [factors].into_iter().chain(indices).map(|input| input.into_ir()).collect();
        let ir = CustomOpIr::new("chain_product", &inputs, &outputs);
        let operation = Product::<B> { ir: ir.clone(), options, backend: PhantomData };
        let mut results = client.register(streams, OperationIr::Custom(ir), operation).into_iter();
        Ok(Outcome {
            values: results.next().expect("the values are an output"),
            exponents: results.next(),
        })
    }

    fn chain_first_stray(indices: IntTensor<Self>, entries: usize) -> Result<Option<Vec<usize>>> {
        B::chain_first_stray(indices.client.clone().resolve_tensor_int::<B>(indices), entries)
    }

    fn chain_feeder(table: FloatTensor<Self>, side: Side) -> Box<dyn Feeder> {
        B::chain_feeder(table.client.clone().resolve_tensor_float::<B>(table), side)
    }
}

#[derive(Debug)]
struct Product<B> {
    ir: CustomOpIr,
    options: Options,
    backend: PhantomData<B>,
}

impl<B: FusionBackend + ChainBackend> Operation<B::FusionRuntime> for Product<B> {
    fn execute(&self, handles: &mut HandleContainer<FusionHandle<B::FusionRuntime>>) {
        let factors = handles.get_float_tensor::<B>(&self.ir.inputs[0]);
        let indices = self.ir.inputs.get(1).map(|ir| handles.get_int_tensor::<B>(ir));
        let device = B::float_device(&factors);
        let (values, exponents) = (&self.ir.outputs[0], self.ir.outputs.get(1));
        let request = Request { factors, indices, options: self.options.clone() };
        let outcome = B::chain_product(request).unwrap_or_else(|error| {
            log::error!("chain_product: {error}; its result is NaN");
            // One uploaded value, repeated: this needs no kernel and next to no memory.
            let nan = |ir: &TensorIr| TensorData::from([f32::NAN]).convert_dtype(ir.dtype);
            let zero = || B::int_from_data(TensorData::from([0i32]), &device);
            Outcome {
                values: B::float_expand(
                    B::float_from_data(nan(values), &device),
                    values.shape.clone(),
                ),
                exponents: exponents.map(|ir| B::int_expand(zero(), ir.shape.clone())),
            }
        });
        handles.register_float_tensor::<B>(&values.id, outcome.values);
        if let (Some(ir), Some(exponents)) = (exponents, outcome.exponents) {
            handles.register_int_tensor::<B>(&ir.id, exponents);
        }
    }
}
