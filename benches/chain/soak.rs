//! Trains for ten thousand steps, and fails if memory grows on the way.

use std::fs;

use burn::backend::{Autodiff, Cuda, Flex, Wgpu};
use burn::tensor::Tensor;
use burn_chain::{Chain, ChainBackend};
use cubecl::Runtime;
use cubecl::cuda::CudaRuntime;
use cubecl::wgpu::WgpuRuntime;

use crate::Result;
use crate::devices::BackendName;

const STEPS: usize = 10_000;
/// By this step every kernel is compiled and every pool has its pages.
const SETTLED: usize = 1_000;
/// The host's allocator moves by this much of its own accord. It is 470 bytes a step.
const HOST_SLACK: u64 = 4 << 20;

/// Runs on the backends as users have them, with `Fusion`, which keeps handles of its own.
pub fn run(backend: BackendName) -> Result<()> {
    let [before, after] = match backend {
        BackendName::Cuda => train::<Cuda>(pool::<CudaRuntime>),
        BackendName::Wgpu => train::<Wgpu>(pool::<WgpuRuntime>),
        BackendName::Cpu => train::<Flex>(|| Ok([0; 2])),
    }?;
    let mut has_grown = false;
    let kinds = [("in use on the device", 0), ("reserved there", 0), ("on the host", HOST_SLACK)];
    for ((kind, slack), (before, after)) in kinds.into_iter().zip(before.into_iter().zip(after)) {
        println!("{backend}, bytes {kind}: {before} at step {SETTLED}, {after} at step {STEPS}");
        has_grown |= after > before + slack;
    }
    if has_grown { Err(format!("memory grew on {backend}").into()) } else { Ok(()) }
}

fn pool<R: Runtime>() -> Result<[u64; 2]> {
    let usage = R::client(&Default::default()).memory_usage()?;
    Ok([usage.bytes_in_use, usage.bytes_reserved])
}

fn resident_bytes() -> Result<u64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
    let kibibytes = line.and_then(|line| line.split_whitespace().next());
    Ok(kibibytes.ok_or("the system does not give a resident size")?.parse::<u64>()? << 10)
}

/// Descends on a product and on a recurrence. Returns the memory held when settled and at the end.
fn train<B: ChainBackend>(pool: fn() -> Result<[u64; 2]>) -> Result<[[u64; 3]; 2]> {
    let device = B::Device::default();
    let mut factors = Tensor::<B, 4>::full([8, 64, 4, 4], 0.2, &device);
    let start = Tensor::<Autodiff<B>, 2>::ones([8, 4], &device);
    let bias = Tensor::<Autodiff<B>, 3>::ones([8, 64, 4], &device);
    let mut held = [[0; 3]; 2];
    for step in 1..=STEPS {
        let leaf = Tensor::<Autodiff<B>, 4>::from_inner(factors.clone()).require_grad();
        let chain = Chain::new(leaf.clone());
        let product: Tensor<_, 3> = chain.clone().product()?;
        let states = chain.affine_states(start.clone(), bias.clone())?;
        let losses = states + product.narrow(1, 0, 1);
        let gradient = leaf.grad(&losses.backward()).ok_or("the factors have no gradient")?;
        factors = factors - gradient * 1e-8;
        // A training loop reads its loss, so its queue stays short.
        B::sync(&device)?;
        if step == SETTLED || step == STEPS {
            let [in_use, reserved] = pool()?;
            held[usize::from(step == STEPS)] = [in_use, reserved, resident_bytes()?];
        }
    }
    Ok(held)
}
