//! `Fusion`: the whole list is one custom op, and so is its backward pass.

use core::marker::PhantomData;
use std::sync::Arc;

use burn::tensor::ops::FloatTensor;
use burn::tensor::{DType, Shape};
use burn_chain_ops::dot::Bracketing;
use burn_fusion::stream::{Operation, OperationStreams};
use burn_fusion::{Fusion, FusionBackend, FusionHandle};
use burn_ir::{CustomOpIr, HandleContainer, OperationIr, TensorIr};

use crate::ChainBackend;
use crate::backends::fusion::poison;
use crate::error::Result;
use crate::multi_dot::Dot;
use crate::request::Outcome;

pub fn run<B: FusionBackend + ChainBackend>(dot: Dot<Fusion<B>>) -> Outcome<Fusion<B>> {
    let (values, integers) = dot.shapes();
    let mut outputs = vec![(values.into(), dot.dtype())];
    outputs.extend(integers.map(|shape| (shape.into(), DType::I32)));
    let mut results = queue(dot, None, outputs);
    Outcome { values: results.next().expect("the values are an output"), integers: results.next() }
}

pub fn gradients<B: FusionBackend + ChainBackend>(
    dot: Dot<Fusion<B>>,
    upstream: Outcome<Fusion<B>>,
    wanted: &[bool],
) -> Result<Vec<Option<FloatTensor<Fusion<B>>>>> {
    let factors = dot.factors.iter().zip(wanted).filter(|(_, wanted)| **wanted);
    let outputs = factors.map(|(factor, _)| (factor.shape.clone(), factor.dtype)).collect();
    let mut results = queue(dot, Some((upstream, wanted.to_vec())), outputs);
    Ok(wanted.iter().map(|&wanted| if wanted { results.next() } else { None }).collect())
}

/// Queues the product, or its `backward` pass, and returns its outputs, of the given shapes and types.
fn queue<B: FusionBackend + ChainBackend>(
    Dot { factors: mut tensors, bracketing, scaled }: Dot<Fusion<B>>,
    backward: Option<(Outcome<Fusion<B>>, Vec<bool>)>,
    outputs: Vec<(Shape, DType)>,
) -> std::vec::IntoIter<FloatTensor<Fusion<B>>> {
    let client = tensors[0].client.clone();
    let wanted = backward.map(|(upstream, wanted)| {
        tensors.extend([upstream.values].into_iter().chain(upstream.integers));
        wanted
    });
    let streams = OperationStreams::with_inputs(&tensors);
    let inputs: Vec<_> = tensors.into_iter().map(|tensor| tensor.into_ir()).collect();
    let output = |(shape, dtype)| TensorIr::uninit(client.create_empty_handle(), shape, dtype);
    let outputs: Vec<_> = outputs.into_iter().map(output).collect();

    let name = if wanted.is_some() { "multi_dot_backward" } else { "multi_dot" };
    let ir = OperationIr::Custom(CustomOpIr::new(name, &inputs, &outputs));
    let queued = Queued { inputs, outputs, bracketing, scaled, wanted, backend: PhantomData::<B> };
    client.register(streams, ir, queued).into_iter()
}

#[derive(Debug)]
struct Queued<B> {
    /// The factors; and in a backward pass, the gradient and any exponents.
    inputs: Vec<TensorIr>,
    outputs: Vec<TensorIr>,
    bracketing: Arc<Bracketing>,
    scaled: bool,
    /// Only in a backward pass.
    wanted: Option<Vec<bool>>,
    backend: PhantomData<B>,
}

impl<B: FusionBackend + ChainBackend> Operation<B::FusionRuntime> for Queued<B> {
    fn execute(&self, handles: &mut HandleContainer<FusionHandle<B::FusionRuntime>>) {
        // Fetched in the order that they were given up, since one tensor may be several factors.
        let floats = self.inputs.iter().filter(|ir| ir.dtype.is_float());
        let mut factors: Vec<_> = floats.map(|ir| handles.get_float_tensor::<B>(ir)).collect();
        let integers = self.inputs.get(factors.len()).map(|ir| handles.get_int_tensor::<B>(ir));
        let gradient = factors.pop_if(|_| self.wanted.is_some());
        let device = B::float_device(&factors[0]);
        let dot = Dot::<B> { factors, bracketing: self.bracketing.clone(), scaled: self.scaled };

        let results = match gradient.zip(self.wanted.as_ref()) {
            None => B::chain_dot(dot).map(|outcome| (vec![outcome.values], outcome.integers)),
            Some((values, wanted)) => {
                let differentiate = B::CHAIN_DOT_GRADIENTS.expect("only then is this queued");
                differentiate(dot, Outcome { values, integers }, wanted)
                    .map(|gradients| (gradients.into_iter().flatten().collect(), None))
            }
        };
        let (floats, int) = results.unwrap_or_else(|error| {
            log::error!("a result of multi_dot is NaN, because {error}");
            poison::<B>(&self.outputs, &device)
        });
        for (ir, float) in self.outputs.iter().zip(floats) {
            handles.register_float_tensor::<B>(&ir.id, float);
        }
        if let (Some(ir), Some(int)) = (self.outputs.last(), int) {
            handles.register_int_tensor::<B>(&ir.id, int);
        }
    }
}
