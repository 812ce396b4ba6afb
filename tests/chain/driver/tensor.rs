//! A tensor of any backend, rank and type.

use std::any::Any;
use std::sync::Arc;

use burn::tensor::ops::{FloatTensor, IntTensor};
use burn::tensor::{Int, TensorData, TensorMetadata, TensorPrimitive, try_read_sync};
use burn_chain::ChainBackend;

use crate::prelude::*;

#[derive(Clone)]
pub struct Tensor {
    pub shape: Vec<usize>,
    pub dtype: DType,
    /// The backend's float or integer primitive.
    primitive: Arc<dyn Any + Send + Sync>,
    read: fn(Self) -> Array,
    /// Starts a chain on this tensor's backend, from factors and their indices or weights.
    pub(super) chain: fn(Self, Option<Self>) -> Chain,
}

impl Tensor {
    pub fn read(self) -> Array {
        (self.read)(self)
    }

    pub fn values(self) -> Vec<f64> {
        self.read().values
    }

    /// The square matrices in the last two axes.
    pub fn matrices(self) -> Vec<Matrix> {
        let array = self.read();
        assert_eq!(array.axis(2), array.axis(1), "expected square matrices");
        Matrix::split(array.axis(1), &array.values)
    }

    pub(super) fn rank(&self) -> usize {
        self.shape.len()
    }

    pub(super) fn new<B: ChainBackend>(primitive: impl TensorMetadata + 'static) -> Self {
        let (shape, dtype) = (primitive.shape().to_vec(), primitive.dtype());
        let (read, chain) = (read::<B>, super::real::start::<B>);
        Self { shape, dtype, primitive: Arc::new(primitive), read, chain }
    }

    pub(super) fn of<B: ChainBackend, const D: usize>(tensor: burn::Tensor<B, D>) -> Self {
        Self::new::<B>(tensor.into_primitive().tensor())
    }

    /// The primitive is moved out if no clone of the tensor is left, so a backend may reuse it.
    pub(super) fn take<T: TensorMetadata + 'static>(self) -> T {
        Arc::unwrap_or_clone(self.primitive.downcast().expect("a tensor of this backend"))
    }

    pub(super) fn float<B: ChainBackend, const D: usize>(self) -> burn::Tensor<B, D> {
        assert_eq!(self.rank(), D);
        burn::Tensor::from_primitive(TensorPrimitive::Float(self.take()))
    }

    pub(super) fn float_of_any_rank<B: ChainBackend>(self) -> burn::Tensor<B, 1> {
        burn::Tensor::from_primitive(TensorPrimitive::Float(self.take()))
    }

    pub(super) fn int<B: ChainBackend, const D: usize>(self) -> burn::Tensor<B, D, Int> {
        assert_eq!(self.rank(), D);
        burn::Tensor::from_primitive(self.take())
    }
}

pub fn upload<B: ChainBackend>(device: &B::Device, array: &Array) -> Tensor {
    let (shape, dtype) = (array.shape.clone().into(), array.dtype);
    match (dtype.is_float(), array.values.is_empty()) {
        (true, true) => Tensor::new::<B>(B::float_empty(shape, device, dtype.into())),
        (true, false) => Tensor::new::<B>(B::float_from_data(data(array), device)),
        (false, true) => Tensor::new::<B>(B::int_empty(shape, device, dtype.into())),
        (false, false) => Tensor::new::<B>(B::int_from_data(data(array), device)),
    }
}

fn data(array: &Array) -> TensorData {
    TensorData::new(array.values.clone(), array.shape.clone()).convert_dtype(array.dtype)
}

fn read<B: ChainBackend>(tensor: Tensor) -> Array {
    let (shape, dtype) = (tensor.shape.clone(), tensor.dtype);
    if shape.contains(&0) {
        return Array::new(&shape, Vec::new(), dtype);
    }
    let data = if dtype.is_float() {
        let primitive: FloatTensor<B> = tensor.take();
        let device = B::float_device(&primitive);
        let data = try_read_sync(B::float_into_data(primitive));
        // On wgpu only a sync reports a kernel that failed to compile or launch.
        B::sync(&device).unwrap();
        data
    } else {
        try_read_sync(B::int_into_data(tensor.take::<IntTensor<B>>()))
    };
    Array::new(&shape, to_f64(data.expect("a synchronous read").unwrap(), dtype), dtype)
}

fn to_f64(data: TensorData, dtype: DType) -> Vec<f64> {
    assert_eq!(data.dtype, dtype, "the type that was stored");
    data.convert_dtype(DType::F64).to_vec().unwrap()
}
