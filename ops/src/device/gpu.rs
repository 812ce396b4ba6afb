//! A device: its limits, its memory and its grid.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use cubecl::ir::features::{MmaConfig, Plane};
use cubecl::ir::{ElemType, FloatKind, StorageType, UIntKind};
use cubecl::prelude::*;
use cubecl::server::Handle;

use super::submission::Submission;
use super::{Meter, Receipt};
use crate::spec::{Budget, LOOP_BUDGET, Limits, Scalar};

/// The units in a cube of the kernels whose units share nothing.
pub const FLAT_UNITS: usize = 128;

/// A processor's vectors hold half as many f64s as f32s.
const SOFTWARE_F64_COST: usize = 2;

/// What a driver says of a card.
#[derive(Clone, Copy)]
pub(super) struct Card {
    /// Whether a kernel has a time-out.
    pub watched: bool,
    pub f64_cost: usize,
}

/// Only CUDA's driver is asked.
fn card(runtime: &str, processors: Option<usize>) -> Option<Card> {
    match (runtime, processors) {
        #[cfg(feature = "cuda")]
        ("cuda", Some(processors)) => super::cuda::card(processors),
        _ => None,
    }
}

/// Stands for the panic by which cubecl refuses an allocation, whose message the panic hook has heard.
pub struct NoRoom;

/// One device.
#[derive(Clone)]
pub struct Gpu<R: Runtime> {
    /// The device's client.
    pub client: ComputeClient<R>,
    /// What the planner is told of the device. Tests lower it to stand in for smaller devices.
    pub limits: Limits,
    /// What counts the allocations, if anything does.
    pub meter: Option<Arc<Meter>>,
    /// What has been launched since the last flush.
    pub submission: Arc<Submission>,
    /// What each submission stamps, if the work is a block of a stream.
    pub receipt: Option<Arc<Receipt>>,
}

impl<R: Runtime> Gpu<R> {
    /// The client's device, with its own limits.
    pub fn new(client: ComputeClient<R>) -> Self {
        let properties = client.properties();
        let hardware = &properties.hardware;
        let (x, y, z) = hardware.max_cube_count;
        let has = |elem: ElemType| properties.supports_type(StorageType::from(elem));
        // cubecl 0.10 leaves f64 off the lists of CUDA and ROCm for the sake of its own matmul; their
        // compilers and all their cards have it. Scaling reads an f64's bits, which takes u64.
        let f64 = (has(Scalar::F64.into()) || matches!(R::name(&client), "cuda" | "hip"))
            && has(ElemType::UInt(UIntKind::U64));
        let [half, single] = [Scalar::F16, Scalar::F32].map(|scalar| ElemType::from(scalar).into());
        let tiles = MmaConfig { a_type: half, b_type: half, cd_type: single, m: 16, n: 8, k: 16 };
        let tensor_cores = properties.features.matmul.mma.contains(&tiles)
            && properties.features.matmul.ldmatrix.contains(&half);
        // cubecl turns plane operations off on software adapters.
        let software = !properties.features.plane.contains(Plane::Ops);
        let processors = hardware.num_streaming_multiprocessors.map(|count| count as usize);
        let (budget, f64_cost) = match card(R::name(&client), processors).zip(processors) {
            Some((Card { watched, f64_cost }, processors)) => {
                (watched.then(|| Budget::of_card(processors, f64_cost)), f64_cost)
            }
            None if software => (Limits::PORTABLE.budget, SOFTWARE_F64_COST),
            None => (Limits::PORTABLE.budget, Limits::PORTABLE.f64_cost),
        };
        let limits = Limits {
            shared_bytes: hardware.max_shared_memory_size,
            units: hardware.max_units_per_cube.min(hardware.max_cube_dim.0) as usize,
            grid: [x, y, z],
            // Sizes are counted in `usize`, which may have 32 bits.
            buffer_bytes: properties.memory.max_page_size.min(isize::MAX as u64),
            processors,
            loops: if software { LOOP_BUDGET } else { usize::MAX },
            budget,
            f64,
            f64_cost,
            tensor_cores,
            cubes_may_wait: R::name(&client) == "cuda",
        };
        Self { client, limits, meter: None, submission: Arc::default(), receipt: None }
    }

    /// Whether kernels on this device can read `elem`.
    pub fn supports(&self, elem: ElemType) -> bool {
        match elem {
            ElemType::Float(FloatKind::F64) => self.limits.f64,
            _ => self.client.properties().supports_type(StorageType::from(elem)),
        }
    }

    /// A new buffer, which holds anything. If the device has none, this unwinds with [`NoRoom`].
    pub(crate) fn empty(&self, bytes: usize) -> Handle {
        let buffer = catch_unwind(AssertUnwindSafe(|| self.client.empty(bytes)));
        let buffer = buffer.unwrap_or_else(|_| resume_unwind(Box::new(NoRoom)));
        self.meter.iter().for_each(|meter| meter.record(&buffer));
        buffer
    }

    /// A new buffer that holds a copy of some values.
    pub(crate) fn upload<T: bytemuck::Pod>(&self, values: &[T]) -> Handle {
        let buffer = self.client.create_from_slice(bytemuck::cast_slice(values));
        self.meter.iter().for_each(|meter| meter.record(&buffer));
        buffer
    }

    /// A new buffer that holds some values, rounded to a type that products are computed in.
    pub(crate) fn upload_floats(
        &self,
        values: impl Iterator<Item = f64>,
        scalar: Scalar,
    ) -> Handle {
        match scalar {
            Scalar::F64 => self.upload(&values.collect::<Vec<_>>()),
            _ => self.upload(&values.map(|x| x as f32).collect::<Vec<_>>()),
        }
    }

    /// A new buffer with room for `len` values.
    pub(crate) fn floats(&self, len: usize, scalar: Scalar) -> Handle {
        self.empty(len * scalar.bytes())
    }

    /// At least `cubes` cubes, spread over the grid's axes.
    pub(crate) fn grid(&self, cubes: usize) -> CubeCount {
        let [x, y, _] = self.limits.grid.map(|limit| limit as usize);
        let z = cubes.div_ceil(x.saturating_mul(y));
        let y = cubes.div_ceil(x * z);
        CubeCount::Static(cubes.div_ceil(y * z) as u32, y as u32, z as u32)
    }

    /// At least `units` units that share nothing.
    pub(crate) fn flat(&self, units: usize) -> (CubeCount, CubeDim) {
        (self.grid(units.div_ceil(FLAT_UNITS)), CubeDim::new_1d(FLAT_UNITS as u32))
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
