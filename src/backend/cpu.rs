//! `NdArray`: the host's op. A tensor is read where it lies, unless it is a slice with gaps, whose
//! memory `ndarray` does not lend as a whole.

use burn::backend::NdArray;
use burn::backend::ndarray::{
    FloatNdArrayElement, IntNdArrayElement, NdArrayDevice, NdArrayTensor, QuantElement, SharedArray,
};
use burn::tensor::backend::Backend;
use burn::tensor::{DType, TensorData, TensorMetadata};
use burn_chain_ops::Limits;

use crate::error::Result;
use crate::extension::{Feeder, Gradients};
use crate::host::{self, HostFeeder, Resident, Strided};
use crate::multi_dot::{Dot, DotGradients};
use crate::plan::Method;
use crate::request::{Outcome, Request};
use crate::{ChainBackend, ChainPlan, Side};

impl<E: FloatNdArrayElement, I: IntNdArrayElement, Q: QuantElement> ChainBackend
    for NdArray<E, I, Q>
where
    NdArrayTensor: From<SharedArray<E>> + From<SharedArray<I>>,
{
    const CHAIN_GRADIENTS: Option<Gradients<Self>> = Some(|request, upstream, wanted| {
        let (values, integers) = (gapless(upstream.values), upstream.integers.map(gapless));
        let request = request.map::<Self>(gapless, gapless);
        host::gradients(request, Outcome { values, integers }, wanted)
    });

    fn chain_supports(device: &NdArrayDevice, dtype: DType) -> bool {
        (dtype.is_float() || dtype.is_int() || dtype.is_uint())
            && Self::supports_dtype(device, dtype)
    }

    fn chain_limits(_: &NdArrayDevice) -> Option<Limits> {
        None
    }

    fn chain_run(request: Request<Self>) -> Result<Outcome<Self>> {
        Ok(host::run(&request.map::<Self>(gapless, gapless)))
    }

    fn chain_plan(_: Request<Self>) -> Result<ChainPlan> {
        Ok(ChainPlan(Method::Host))
    }

    fn chain_first_stray(integers: NdArrayTensor, end: usize) -> Result<Option<Vec<usize>>> {
        Ok(gapless(integers).strided().first_stray(end))
    }

    fn chain_feeder(table: NdArrayTensor, side: Side) -> Box<dyn Feeder> {
        Box::new(HostFeeder::new(gapless(table), side))
    }

    const CHAIN_DOT_GRADIENTS: Option<DotGradients<Self>> = Some(|dot, upstream, wanted| {
        let (values, integers) = (gapless(upstream.values), upstream.integers.map(gapless));
        host::dot::gradients(dot.map::<Self>(gapless), Outcome { values, integers }, wanted)
    });

    fn chain_dot(dot: Dot<Self>) -> Result<Outcome<Self>> {
        host::dot::run(dot.map(gapless))
    }
}

/// Evaluates `$body` with a view of a tensor, whatever its element type.
macro_rules! with_view {
    ($tensor:expr, |$view:ident| $body:expr) => {
        with_view!($tensor, $view, $body, F64 F32 I64 I32 I16 I8 U64 U32 U16 U8 Bool)
    };
    ($tensor:expr, $view:ident, $body:expr, $($variant:ident)*) => {
        match $tensor {
            $(NdArrayTensor::$variant(storage) => {
                let $view = storage.view();
                $body
            })*
        }
    };
}

/// The tensor, or a copy of it if its entries do not fill one stretch of memory.
fn gapless(tensor: NdArrayTensor) -> NdArrayTensor {
    let copy = with_view!(&tensor, |view| {
        view.to_slice_memory_order().is_none().then(|| view.to_owned().into_shared().into())
    });
    copy.unwrap_or(tensor)
}

impl Resident for NdArrayTensor {
    fn strided(&self) -> Strided<'_> {
        let dtype = self.dtype();
        with_view!(self, |view| {
            let memory = view.to_slice_memory_order().expect("the tensor was made gapless");
            Strided {
                bytes: bytemuck::cast_slice(memory),
                dtype,
                shape: view.shape().to_vec(),
                strides: view.strides().to_vec(),
                // With a negative stride, the first entry is not the lowest in memory.
                offset: (view.as_ptr().addr() - memory.as_ptr().addr()) / dtype.size(),
            }
        })
    }

    fn of(data: TensorData) -> Self {
        Self::from_data(data)
    }
}
