//! The promises of `burn-chain`, tested through its public interface on every backend.
//!
//! A test is an ordinary function of a [`driver::Driver`], which is a backend with its type erased,
//! so it is compiled once. The `tests!` list at the top of its file makes it a trial on each
//! backend, named `<backend>::<file>::<test>::<arguments>`. Most tests describe a call as a
//! `Case`, and the driver compares its result and gradients with the loop in `tests/oracle`.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `BURN_CHAIN_BACKENDS` | Which of `flex`, `ndarray`, `dispatch`, `wgpu` and `cuda` run; all but `cuda` by default. |
//! | `BURN_CHAIN_GPU=1` | The device is a real GPU, so the heavy tests run too. |
//! | `BURN_CHAIN_LONG=1` | Also run what an unoptimised build or a software GPU leaves out only to save time. |
//! | `BURN_CHAIN_SHARD=i/n` | Run the i-th of n shares of the trials that the filters leave; i counts from 0. |
//!
//! A chosen backend whose device is missing fails. A trial runs whole or is reported as ignored,
//! with the reason: a test never picks its inputs by the machine, but lists them with what each
//! needs.
//!
//! Each new size, type, layout and source of factors compiles kernels, which takes a second or two
//! on a software GPU. Reuse the oracle's sizes, and keep clear of burn's `matmul` and
//! reductions, which autotune for far longer.

#[macro_use]
mod harness;
#[macro_use]
mod support;
mod driver;

/// What every file of tests imports.
mod prelude {
    pub use burn_chain_oracle::prelude::*;

    pub use crate::driver::*;
    pub use crate::harness::*;
    pub use crate::support::*;
}

mod accuracy;
mod batches;
mod cases;
mod complex;
mod extension;
mod factored;
mod factored_exact;
mod factored_long;
// Its devices are made through wgpu itself, and lack the extensions that SPIR-V kernels need.
#[cfg(all(feature = "cli", feature = "autodiff", not(feature = "vulkan")))]
mod faults;
mod forgetting;
mod hard;
mod indices;
mod known_values;
mod layouts;
mod multi_dot;
mod nan;
mod order;
mod partial;
mod plans;
mod powers;
mod precision;
mod random_calls;
mod range;
mod refusals;
mod repeatability;
mod scaled;
mod self_checks;
mod semirings;
mod sequences;
mod steps;
mod stream;
mod stream_refusals;
mod stream_start;
mod threads;
mod types;

fn main() -> std::process::ExitCode {
    let mut suite = harness::Suite::from_environment();

    #[cfg(feature = "flex")]
    suite.add::<burn::backend::Flex>("flex", Default::default(), || None);

    #[cfg(feature = "ndarray")]
    suite.add::<burn::backend::NdArray>("ndarray", Default::default(), || None);

    #[cfg(feature = "dispatch")]
    {
        let flex = burn::DispatchDevice::Flex(Default::default());
        suite.add::<burn::Dispatch>("dispatch", flex, || None);
        #[cfg(feature = "autodiff")]
        suite.add_driver(driver::Driver::of_dispatch(suite.host("dispatch_autodiff")));
    }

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
        suite.add::<burn::backend::Wgpu>("wgpu", Default::default(), second);
        suite.add::<Bare>("wgpu_bare", Default::default(), second);
        #[cfg(all(feature = "cli", feature = "autodiff", not(feature = "vulkan")))]
        suite.add_own("wgpu", faults::TRIALS);
    }

    #[cfg(feature = "cuda")]
    if harness::HAS_CUDA {
        use cubecl::cuda::{CudaDevice, CudaRuntime};
        type Bare = burn_cubecl::CubeBackend<CudaRuntime, f32, i32, u8>;

        fn second() -> Option<CudaDevice> {
            use burn::tensor::backend::Backend;
            (Bare::device_count(0) > 1).then(|| CudaDevice::new(1))
        }
        suite.add::<burn::backend::Cuda>("cuda", Default::default(), second);
        suite.add::<Bare>("cuda_bare", Default::default(), second);
    }

    suite.run()
}
