//! A `ChainStream` on whichever device the flags ask for, so that nothing else is generic.

use burn::backend::Flex;
use burn::tensor::{DType, Tensor, TensorData};
use burn_chain::{ChainBackend, ChainError, ChainStream, Partial};
use cubecl::Runtime;
use cubecl::cuda::{CudaDevice, CudaRuntime};
use cubecl::wgpu::{AutoGraphicsApi, GraphicsApi, WgpuDevice, WgpuRuntime};

use super::input::Piece;
use super::options::Options;
use crate::Result;
use crate::devices::{BackendName, BareCuda, BareWgpu, Device, adapters, cuda_card};

pub trait Stream {
    fn resume(self: Box<Self>, from: &Partial) -> Result<Box<dyn Stream>>;
    fn push(&mut self, piece: Piece) -> Result<()>;
    fn partial(&mut self) -> Result<Partial>;
}

/// The device that this process computes on.
pub enum Card {
    Cuda(CudaDevice),
    Wgpu(WgpuDevice),
    Cpu,
}

impl Card {
    /// The card for one of the processes on this machine, and its name. They take a backend's cards
    /// in turn.
    pub fn choose(default: &Device, local_rank: usize) -> Result<(Self, String)> {
        Ok(match default.backend {
            BackendName::Cuda => {
                let (card, name) = cuda_card(local_rank)?;
                (Self::Cuda(card), name)
            }
            BackendName::Wgpu => match other_adapter(local_rank) {
                Some((index, name)) => (Self::Wgpu(WgpuDevice::DiscreteGpu(index)), name),
                None => (Self::Wgpu(WgpuDevice::default()), default.name.clone()),
            },
            BackendName::Cpu => (Self::Cpu, default.name.clone()),
        })
    }

    /// The bytes in its largest buffer.
    pub fn buffer_bytes(&self) -> u64 {
        match self {
            Self::Cuda(device) => CudaRuntime::client(device).properties().memory.max_page_size,
            Self::Wgpu(device) => WgpuRuntime::client(device).properties().memory.max_page_size,
            Self::Cpu => u64::MAX,
        }
    }

    /// A stream of matrices with `size` rows, which takes indices if it has a table.
    pub fn stream(
        self,
        size: usize,
        table: Option<TensorData>,
        options: &Options,
    ) -> Result<Box<dyn Stream>> {
        match self {
            Self::Cuda(device) => On::<BareCuda>::open(device, size, table, options),
            Self::Wgpu(device) => On::<BareWgpu>::open(device, size, table, options),
            Self::Cpu => On::<Flex>::open(Default::default(), size, table, options),
        }
    }
}

/// The number and name of a process's discrete adapter, unless that is the first, the default.
fn other_adapter(local_rank: usize) -> Option<(usize, String)> {
    if local_rank == 0 {
        return None;
    }
    let (api, mut cards) = (AutoGraphicsApi::backend(), adapters());
    cards.retain(|card| card.device_type == wgpu::DeviceType::DiscreteGpu);
    let index = local_rank.checked_rem(cards.len()).filter(|&index| index > 0)?;
    Some((index, format!("{} ({api:?}, card {index})", cards[index].name)))
}

struct On<B: ChainBackend> {
    stream: ChainStream<B>,
    device: B::Device,
}

impl<B: ChainBackend> On<B> {
    fn open(
        device: B::Device,
        size: usize,
        table: Option<TensorData>,
        options: &Options,
    ) -> Result<Box<dyn Stream>> {
        let stream = match table {
            Some(table) => ChainStream::indexed(upload::<B>(table, &device)),
            None => ChainStream::new(size, &device),
        };
        let stream = stream.map_err(advised)?.side(options.side.into());
        Ok(Box::new(Self { stream: stream.precision(options.precision.into()), device }))
    }
}

impl<B: ChainBackend> Stream for On<B> {
    fn resume(self: Box<Self>, from: &Partial) -> Result<Box<dyn Stream>> {
        let Self { stream, device } = *self;
        Ok(Box::new(Self { stream: stream.resume(from)?, device }))
    }

    fn push(&mut self, piece: Piece) -> Result<()> {
        let pushed = match piece {
            Piece::Indices(indices) => self.stream.push_indices(&indices),
            Piece::Factors(factors) => self.stream.push(upload(factors, &self.device)),
        };
        Ok(pushed.map_err(advised)?)
    }

    fn partial(&mut self) -> Result<Partial> {
        Ok(self.stream.partial()?)
    }
}

/// Goes up flat, because CUDA would pad a matrix's rows and copy them one by one.
pub fn upload<B: ChainBackend>(mut matrices: TensorData, device: &B::Device) -> Tensor<B, 3> {
    let (shape, dtype) = (matrices.shape.dims::<3>(), matrices.dtype);
    matrices.shape = [matrices.num_elements()].into();
    Tensor::<B, 1>::from_data(matrices, (device, dtype)).reshape(shape)
}

fn advised(error: ChainError) -> String {
    match error {
        ChainError::UnsupportedType { dtype: DType::F64, .. } => {
            format!("{error}; pass --dtype f32, or --backend cpu")
        }
        _ => error.to_string(),
    }
}
