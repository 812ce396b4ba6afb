//! The promises of `burn-chain`, tested through its public interface on every backend.
//!
//! A test is a function generic over the backend, named in the `tests!` list at the top of its
//! file. It runs as `<backend>::<file>::<test>`. The tests under `steps`, `semirings`, `complex`
//! and `multi_dot` are not generic: they describe chains as plain data, which `driver` runs and
//! differentiates.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `BURN_CHAIN_BACKENDS` | Which of `flex`, `ndarray`, `dispatch`, `wgpu` and `cuda` run; all but `cuda` by default. |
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
#[cfg(feature = "autodiff")]
#[macro_use]
mod driver;

mod accuracy;
mod batches;
mod cases;
mod checker;
#[cfg(feature = "autodiff")]
mod complex;
mod extension;
mod harness;
mod indices;
mod known_values;
mod layouts;
#[cfg(feature = "autodiff")]
mod multi_dot;
mod nan;
mod operands;
mod order;
mod partial;
mod plans;
mod precision;
mod range;
mod refusals;
mod repeatability;
mod scaled;
#[cfg(feature = "autodiff")]
mod semirings;
#[cfg(feature = "autodiff")]
mod steps;
mod stream;
mod stream_refusals;
#[cfg(feature = "autodiff")]
mod threads;
#[cfg(feature = "autodiff")]
mod training;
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
        operands::tests(),
        order::tests(),
        partial::tests(),
        plans::tests(),
        precision::tests(),
        precision::range::tests(),
        range::tests(),
        refusals::tests(),
        repeatability::tests(),
        scaled::tests(),
        stream::tests(),
        stream_refusals::tests(),
        #[cfg(feature = "autodiff")]
        threads::tests(),
        #[cfg(feature = "autodiff")]
        training::tests(),
        types::tests(),
    ];
    files.into_iter().flatten().collect()
}

#[cfg(feature = "autodiff")]
fn driven(driver: driver::Driver) -> Vec<harness::Bound> {
    let folders = [complex::tests(), multi_dot::tests(), semirings::tests(), steps::tests()];
    driver::listing::bind(driver, folders.into_iter().flatten().collect())
}

/// Adds every test of a backend.
fn add<B: ChainBackend>(
    suite: &mut Suite,
    runtime: &'static str,
    backend: &str,
    device: B::Device,
    second_device: fn() -> Option<B::Device>,
) {
    let rig = suite.rig::<B>(runtime, device, second_device);
    suite.add(backend, &rig, tests());
    #[cfg(feature = "autodiff")]
    suite.add_bound(backend, rig.host, driven(driver::Driver::new(&rig)));
}

fn main() -> ExitCode {
    let mut suite = Suite::from_environment();
    suite.add_host_tests(checker::TESTS);
    #[cfg(feature = "autodiff")]
    suite.add_host_tests(
        &[
            complex::checker::TESTS,
            multi_dot::checker::TESTS,
            semirings::checker::TESTS,
            steps::checker::TESTS,
        ]
        .concat(),
    );

    #[cfg(feature = "flex")]
    add::<burn::backend::Flex>(&mut suite, "flex", "flex", Default::default(), || None);

    #[cfg(feature = "ndarray")]
    add::<burn::backend::NdArray>(&mut suite, "ndarray", "ndarray", Default::default(), || None);

    #[cfg(all(feature = "dispatch", feature = "flex"))]
    {
        use burn::{Dispatch, DispatchDevice};
        let flex = DispatchDevice::Flex(Default::default());
        add::<Dispatch>(&mut suite, "dispatch", "dispatch", flex.clone(), || None);

        #[cfg(feature = "autodiff")]
        {
            let rig = suite.rig("dispatch", DispatchDevice::autodiff(flex), || None);
            let driver = driver::Driver::of_dispatch(&rig);
            suite.add("dispatch_autodiff", &rig, training::tests_without_a_wrapper());
            suite.add_bound("dispatch_autodiff", rig.host, driven(driver));
        }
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
        add::<burn::backend::Wgpu>(&mut suite, "wgpu", "wgpu", Default::default(), second);
        add::<Bare>(&mut suite, "wgpu", "wgpu_bare", Default::default(), second);
    }

    #[cfg(feature = "cuda")]
    {
        use cubecl::cuda::{CudaDevice, CudaRuntime};
        type Bare = burn_cubecl::CubeBackend<CudaRuntime, f32, i32, u8>;

        fn second() -> Option<CudaDevice> {
            use burn::tensor::backend::Backend;
            (Bare::device_count(0) > 1).then(|| CudaDevice::new(1))
        }
        add::<burn::backend::Cuda>(&mut suite, "cuda", "cuda", Default::default(), second);
        add::<Bare>(&mut suite, "cuda", "cuda_bare", Default::default(), second);
    }

    suite.run()
}
