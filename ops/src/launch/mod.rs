//! Allocates what a plan needs and launches its kernels.

mod arena;
mod autotune;
mod backward;
mod blocks;
mod chains;
mod contraction;
mod dot;
mod feeder;
mod flow;
mod gradient;
mod inference;
mod job;
#[allow(unsafe_code)]
mod kernels;
mod operand;
mod product;
mod routes;
mod scan;
mod strays;
mod view;
mod words;

use cubecl::ir::features::{MmaConfig, Plane};
use cubecl::ir::{ElemType, FloatKind, StorageType, UIntKind};
use cubecl::prelude::*;

pub use blocks::Product;
pub use chains::Chains;
pub use feeder::Feeder;
pub use job::Job;
pub use view::View;

use crate::tuning::LOOP_BUDGET;
use crate::{Error, Limits, Scalar, Tuning, Yield};

/// Runs jobs on one device.
pub struct Engine<R: Runtime> {
    client: ComputeClient<R>,
    /// What the planner is told of the device. Tests lower it to stand in for smaller devices.
    pub limits: Limits,
    /// The planner's constants.
    pub tuning: Tuning,
}

impl<R: Runtime> Engine<R> {
    /// An engine with the device's own limits and the default tuning.
    pub fn new(client: ComputeClient<R>) -> Self {
        let properties = client.properties();
        let hardware = &properties.hardware;
        let (x, y, z) = hardware.max_cube_count;
        let has = |elem: ElemType| properties.supports_type(StorageType::from(elem));
        // cubecl 0.10 leaves f64 off CUDA's list for the sake of its own matmul; the compiler and
        // every CUDA card have it. Scaling reads an f64's bits, which takes u64.
        let f64 = (has(Scalar::F64.into()) || R::name(&client) == "cuda")
            && has(ElemType::UInt(UIntKind::U64));
        let [half, single] = [Scalar::F16, Scalar::F32].map(|scalar| ElemType::from(scalar).into());
        let tiles = MmaConfig { a_type: half, b_type: half, cd_type: single, m: 16, n: 8, k: 16 };
        let tensor_cores = properties.features.matmul.mma.contains(&tiles)
            && properties.features.matmul.ldmatrix.contains(&half);
        let limits = Limits {
            shared_bytes: hardware.max_shared_memory_size,
            units: hardware.max_units_per_cube.min(hardware.max_cube_dim.0) as usize,
            grid: [x, y, z],
            buffer_bytes: properties.memory.max_page_size,
            processors: hardware.num_streaming_multiprocessors.map(|count| count as usize),
            // cubecl turns plane operations off on software adapters, and only those have a budget.
            loops: if properties.features.plane.contains(Plane::Ops) {
                usize::MAX
            } else {
                LOOP_BUDGET
            },
            f64,
            tensor_cores,
        };
        Self { client, limits, tuning: Tuning::default() }
    }

    /// The device's client.
    pub fn client(&self) -> &ComputeClient<R> {
        &self.client
    }

    /// Whether kernels on this device can read `elem`.
    pub fn supports(&self, elem: ElemType) -> bool {
        match elem {
            ElemType::Float(FloatKind::F64) => self.limits.f64,
            _ => self.client.properties().supports_type(StorageType::from(elem)),
        }
    }

    /// Runs `launches`, and reports any that failed, without waiting for their kernels.
    ///
    /// Left alone, cubecl logs and drops a panic on its server thread, and wgpu's reads ignore a
    /// kernel that did not compile: either would leave stale memory as the result. On the server
    /// thread itself a panic comes back to us, and a flush returns the queued errors.
    fn checked<T: Send + 'static>(
        &self,
        launches: impl FnOnce() -> Result<T, Error> + Send,
    ) -> Result<T, Error> {
        let outcome = self.client.exclusive(|| {
            let result = launches();
            self.client.flush().map_err(Error::device).and(result)
        });
        outcome.unwrap_or_else(|_| {
            // Errors queued before the panic are part of this failure, not of the next call.
            let _ = self.client.flush();
            Err(Error::device(
                "an allocation or a kernel's compilation panicked; see standard error",
            ))
        })
    }
}

impl Error {
    fn device(reason: impl ToString) -> Self {
        Self::Device(reason.to_string())
    }
}

impl From<Scalar> for ElemType {
    fn from(scalar: Scalar) -> Self {
        Self::Float(match scalar {
            Scalar::F16 => FloatKind::F16,
            Scalar::BF16 => FloatKind::BF16,
            Scalar::F32 => FloatKind::F32,
            Scalar::F64 => FloatKind::F64,
        })
    }
}
