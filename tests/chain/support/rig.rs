//! The device under test, and the ways on and off it.

use burn::tensor::{DType, Int, Shape, Tensor, TensorData};
use burn_chain::{Chain, ChainBackend, ChainStream, Partial, Side};

use super::{Host, Matrix, Outcome, Skip, Wide, abc, assert_exact, flatten, needs};

#[derive(Clone)]
pub struct Rig<B: ChainBackend> {
    pub device: B::Device,
    pub second_device: fn() -> Option<B::Device>,
    pub host: Host,
}

impl<B: ChainBackend> Rig<B> {
    pub fn needs_gpu(&self) -> Outcome {
        needs(self.host.gpu, "needs a real GPU and BURN_CHAIN_GPU=1")
    }

    /// For chains of many millions of factors.
    pub fn needs_speed(&self) -> Outcome {
        needs(!self.host.is_slow(), "needs --release on the CPU")
    }

    /// For tensors that are expanded far past the size of memory.
    pub fn needs_views(&self) -> Outcome {
        needs(self.host.runtime != "ndarray", "NdArray copies what it expands")
    }

    /// A length at which the kernels multiply a table of four small matrices out into words, with
    /// a tail that fills no word. The CPU has no words, so there it need only be long.
    pub fn words_length(&self) -> usize {
        if self.host.is_slow() { (1 << 15) + 3 } else { (1 << 20) + 3 }
    }

    /// How many 3×3 factors fill more than two of a stream's blocks. A software GPU has small
    /// buffers, and so small blocks.
    pub fn several_blocks(&self) -> usize {
        if self.host.is_software_gpu() { 2_000_000 } else { 16_000_000 }
    }

    pub fn needs_type(&self, dtype: DType) -> Outcome {
        needs(self.has(dtype), &format!("the device lacks {}", dtype.name()))
    }

    pub fn has(&self, dtype: DType) -> bool {
        // cubecl leaves f64 off CUDA's list, although it works there.
        B::supports_dtype(&self.device, dtype) || (self.host.runtime, dtype) == ("cuda", DType::F64)
    }

    /// A float type that the device cannot even store.
    pub fn missing_type(&self) -> Result<DType, Skip> {
        needs(
            self.host.runtime != "ndarray",
            "NdArray cannot make a tensor of a type that it lacks",
        )?;
        let missing = |dtype: &DType| B::dtype_usage(&self.device, *dtype).is_empty();
        let found = [DType::BF16, DType::F16].into_iter().find(missing);
        found.ok_or_else(|| Skip("the device has both half types".into()))
    }

    /// The same backend on another device.
    pub fn elsewhere(&self) -> Result<Self, Skip> {
        let device = (self.second_device)().ok_or_else(|| Skip("needs two devices".into()))?;
        Ok(Self { device, ..*self })
    }

    pub fn floats<const D: usize>(
        &self,
        values: Vec<f64>,
        shape: [usize; D],
        dtype: DType,
    ) -> Tensor<B, D> {
        if values.is_empty() {
            return Tensor::empty(shape, (&self.device, dtype));
        }
        Tensor::from_data(TensorData::new(values, shape), (&self.device, dtype))
    }

    pub fn ints<const D: usize>(
        &self,
        values: Vec<i64>,
        shape: [usize; D],
        dtype: DType,
    ) -> Tensor<B, D, Int> {
        if values.is_empty() {
            return Tensor::empty(shape, (&self.device, dtype));
        }
        Tensor::from_data(TensorData::new(values, shape), (&self.device, dtype))
    }

    pub fn indices<const D: usize>(&self, values: &[u32], shape: [usize; D]) -> Tensor<B, D, Int> {
        self.ints(widen(values), shape, DType::I32)
    }

    /// Matrices in f32, in any shape.
    pub fn shaped<const D: usize>(&self, matrices: &[Matrix], shape: [usize; D]) -> Tensor<B, D> {
        self.floats(flatten(matrices), shape, DType::F32)
    }

    pub fn stack(&self, factors: &[Matrix]) -> Tensor<B, 3> {
        self.stack_as(factors, DType::F32)
    }

    pub fn stack_as(&self, factors: &[Matrix], dtype: DType) -> Tensor<B, 3> {
        let size = factors[0].size;
        self.floats(flatten(factors), [factors.len(), size, size], dtype)
    }

    /// Chains of one length, in f32.
    pub fn batch(&self, chains: &[Vec<Matrix>]) -> Tensor<B, 4> {
        let size = chains[0][0].size;
        self.shaped(&chains.concat(), [chains.len(), chains[0].len(), size, size])
    }

    /// Copies of one factor that take the memory of one.
    pub fn repeated(&self, factor: Matrix, count: usize, dtype: DType) -> Tensor<B, 3> {
        let shape = Shape::new([count, factor.size, factor.size]);
        self.stack_as(&[factor], dtype).expand(shape)
    }

    pub fn chain(&self, factors: &[Matrix], side: Side) -> Chain<B> {
        Chain::new(self.stack(factors)).side(side)
    }

    pub fn indexed(&self, table: &[Matrix], indices: &[u32], side: Side) -> Chain<B> {
        Chain::indexed(self.stack(table), self.indices(indices, [indices.len()])).side(side)
    }

    pub fn stream(&self, size: usize, side: Side) -> ChainStream<B> {
        ChainStream::new(size, &self.device).unwrap().side(side)
    }

    pub fn indexed_stream(&self, table: &[Matrix], side: Side) -> ChainStream<B> {
        ChainStream::indexed(self.stack(table)).unwrap().side(side)
    }

    /// The product of one push to a new stream.
    pub fn partial(&self, factors: &[Matrix], side: Side) -> Partial {
        let mut stream = self.stream(factors[0].size, side);
        stream.push(self.stack(factors)).unwrap();
        stream.partial().unwrap()
    }

    #[track_caller]
    pub fn assert_still_works(&self) {
        let expected = Matrix::new([[2.0, 2.0], [1.0, 2.0]]);
        assert_exact(&product(self.chain(&abc(), Side::Right)), &expected, &"after a refusal");
    }
}

pub fn widen(indices: &[u32]) -> Vec<i64> {
    indices.iter().map(|&index| index.into()).collect()
}

pub fn to_f64(data: TensorData) -> Vec<f64> {
    data.convert_dtype(DType::F64).to_vec().unwrap()
}

pub fn values<B: ChainBackend, const D: usize>(tensor: Tensor<B, D>) -> Vec<f64> {
    to_f64(tensor.into_data())
}

/// The square matrices in a tensor's last two axes.
pub fn matrices<B: ChainBackend, const D: usize>(tensor: Tensor<B, D>) -> Vec<Matrix> {
    let dims = tensor.dims();
    assert_eq!(dims[D - 2], dims[D - 1], "expected square matrices");
    Matrix::split(dims[D - 1], &values(tensor))
}

/// The product of a chain with no batch axis.
#[track_caller]
pub fn product<B: ChainBackend>(chain: Chain<B>) -> Matrix {
    matrices(chain.product::<2>().unwrap()).remove(0)
}

/// The products of a chain with one batch axis.
#[track_caller]
pub fn products<B: ChainBackend>(chain: Chain<B>) -> Vec<Matrix> {
    matrices(chain.product::<3>().unwrap())
}

/// The scaled product on `side` of a chain with no batch axis.
#[track_caller]
pub fn scaled_product<B: ChainBackend>(chain: Chain<B>, side: Side) -> Wide {
    Wide::read(&chain.side(side).scaled_product::<2>().unwrap(), side).remove(0)
}
