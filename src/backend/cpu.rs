//! `Flex` and `NdArray`: the ops of [`crate::cpu`], reading the tensors where they lie.

use burn::tensor::ops::{FloatTensor, IntTensor};
use burn::tensor::{DType, TensorData, TensorMetadata};
use burn_chain_ops::Grads;

use crate::cpu::{self, HostTensor, Strided};
use crate::op::{ChainBackend, DotOp, Results, Spec, Upstream};
use crate::types::{ChainPlan, Method, Result};

/// The items of [`ChainBackend`] for a backend whose tensors are [`HostTensor`]s. A blanket impl
/// would put that private trait in rustdoc, and in the error for a backend that has no impl.
macro_rules! on_the_cpu {
    () => {
        type ChainInner = Self;

        const CHAIN_COMPLEX: bool = true;
        const CHAIN_BLOCK_WORK: u64 = 1 << 34;

        fn chain_run(spec: Spec<Self>) -> Result<Results<Self>> {
            Ok(cpu::chain::run(spec))
        }

        fn chain_gradients(
            spec: Spec<Self>,
            upstream: Upstream<Self>,
            wanted: Grads<bool>,
        ) -> Result<Grads<Option<FloatTensor<Self>>>> {
            cpu::chain::gradients(spec, upstream, wanted)
        }

        fn chain_plan(_: Spec<Self>) -> Result<ChainPlan> {
            Ok(ChainPlan(Method::Cpu))
        }

        fn chain_first_out_of_range(
            ints: IntTensor<Self>,
            end: usize,
        ) -> Result<Option<Vec<usize>>> {
            Ok(ints.readable().strided().first_out_of_range(end))
        }

        fn chain_repeats(tensor: &FloatTensor<Self>, axis: usize) -> bool {
            tensor.repeats(axis)
        }

        fn chain_dot(op: &DotOp, factors: Vec<FloatTensor<Self>>) -> Result<Results<Self>> {
            cpu::dot::run(op, factors)
        }

        fn chain_dot_gradients(
            op: &DotOp,
            factors: Vec<FloatTensor<Self>>,
            upstream: Upstream<Self>,
            wanted: &[bool],
        ) -> Result<Vec<FloatTensor<Self>>> {
            cpu::dot::gradients(op, factors, upstream, wanted)
        }
    };
}

fn is_number(dtype: DType) -> bool {
    dtype.is_float() || dtype.is_int() || dtype.is_uint()
}

#[cfg(feature = "flex")]
mod flex {
    use burn::backend::Flex;
    use burn::backend::flex::{FlexDevice, FlexTensor};

    use super::*;

    impl ChainBackend for Flex {
        on_the_cpu!();

        fn chain_supports(_: &FlexDevice, dtype: DType) -> bool {
            is_number(dtype)
        }
    }

    impl HostTensor for FlexTensor {
        fn repeats(&self, axis: usize) -> bool {
            self.layout().strides()[axis] == 0
        }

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
}

#[cfg(feature = "ndarray")]
mod ndarray {
    use burn::backend::NdArray;
    use burn::backend::ndarray::{
        FloatNdArrayElement, IntNdArrayElement, NdArrayDevice, NdArrayTensor, QuantElement,
        SharedArray,
    };
    use burn::tensor::backend::Backend;

    use super::*;

    impl<E: FloatNdArrayElement, I: IntNdArrayElement, Q: QuantElement> ChainBackend
        for NdArray<E, I, Q>
    where
        NdArrayTensor: From<SharedArray<E>> + From<SharedArray<I>>,
    {
        on_the_cpu!();

        fn chain_supports(device: &NdArrayDevice, dtype: DType) -> bool {
            is_number(dtype) && Self::supports_dtype(device, dtype)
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

    impl HostTensor for NdArrayTensor {
        /// `ndarray` does not lend the memory of a slice with gaps, so such a slice is copied.
        fn readable(self) -> Self {
            let copy = with_view!(&self, |view| {
                view.to_slice_memory_order().is_none().then(|| view.to_owned().into_shared().into())
            });
            copy.unwrap_or(self)
        }

        fn repeats(&self, axis: usize) -> bool {
            with_view!(self, |view| view.strides()[axis] == 0)
        }

        fn strided(&self) -> Strided<'_> {
            let dtype = self.dtype();
            with_view!(self, |view| {
                let memory = view.to_slice_memory_order().expect("the tensor was made readable");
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
}
