//! The promises of `burn-chain`, tested through its public interface on every backend.
//!
//! A test is a function generic over the backend, named in the `tests!` list at the top of its
//! file. It runs as `<backend>::<file>::<test>`.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `BURN_CHAIN_BACKENDS` | Which of `flex`, `wgpu` and `cuda` run; `flex,wgpu` by default. |
//! | `BURN_CHAIN_GPU=1` | The device is a real GPU, so the heavy tests run too. |
//! | `BURN_CHAIN_SHARD=i/n` | Run every n-th test, from the i-th; i counts from 0. |
//!
//! A chosen backend whose device is missing fails. A test that does not apply is ignored, with the
//! reason.
//!
//! Each new size, type, layout and source of factors compiles kernels, which takes a second or two
//! on a software GPU. Reuse the sizes in [`support`], and keep clear of burn's `matmul` and
//! reductions, which autotune for far longer.

#[macro_use]
mod support;

mod accuracy;
mod batches;
mod cases;
mod checker;
mod extension;
mod harness;
mod indices;
mod known_values;
mod layouts;
mod nan;
mod order;
mod partial;
mod range;
mod refusals;
mod repeatability;
mod scaled;
mod stream;
mod stream_refusals;
mod types;

use std::process::ExitCode;

use burn_chain::ChainBackend;
use harness::{Suite, Test};

fn tests<B: ChainBackend>() -> Vec<Test<B>> {
    let files = [
        accuracy::tests(),
        batches::tests(),
        cases::tests(),
        extension::tests(),
        indices::tests(),
        known_values::tests(),
        layouts::tests(),
        nan::tests(),
        order::tests(),
        partial::tests(),
        range::tests(),
        refusals::tests(),
        repeatability::tests(),
        scaled::tests(),
        stream::tests(),
        stream_refusals::tests(),
        types::tests(),
    ];
    files.into_iter().flatten().collect()
}

fn main() -> ExitCode {
    let mut suite = Suite::from_environment();
    suite.add_host_tests(checker::TESTS);

    #[cfg(feature = "flex")]
    suite.add::<burn::backend::Flex>("flex", "flex", tests(), || None);

    #[cfg(feature = "wgpu")]
    {
        use cubecl::wgpu::{WgpuDevice, WgpuRuntime};
        type Bare = burn_cubecl::CubeBackend<WgpuRuntime, f32, i32, u32>;

        // To burn, the default adapter under its own name is another device.
        fn second() -> Option<WgpuDevice> {
            use WgpuDevice::{Cpu, DiscreteGpu, IntegratedGpu, VirtualGpu};
            use burn::tensor::backend::{Backend, Device};
            [DiscreteGpu(0), IntegratedGpu(0), VirtualGpu(0), Cpu]
                .into_iter()
                .find(|device| Bare::device_count(device.to_id().type_id) > 0)
        }
        suite.add::<burn::backend::Wgpu>("wgpu", "wgpu", tests(), second);
        suite.add::<Bare>("wgpu", "wgpu_bare", tests(), second);
    }

    #[cfg(feature = "cuda")]
    {
        use cubecl::cuda::{CudaDevice, CudaRuntime};
        type Bare = burn_cubecl::CubeBackend<CudaRuntime, f32, i32, u8>;

        fn second() -> Option<CudaDevice> {
            use burn::tensor::backend::Backend;
            (Bare::device_count(0) > 1).then(|| CudaDevice::new(1))
        }
        suite.add::<burn::backend::Cuda>("cuda", "cuda", tests(), second);
        suite.add::<Bare>("cuda", "cuda_bare", tests(), second);
    }

    suite.run()
}
