//! Every kernel family under forced plans and odd layouts. `BURN_CHAIN_BACKENDS` names the runtimes
//! to use, `flex,wgpu` by default; the tests of any other are reported as ignored.

mod autotune;
mod compilations;
mod complex;
mod dot;
mod failures;
mod layouts;
mod logs;
mod plans;
mod reference;
mod scans;
mod support;
mod tensor_cores;
mod upload;

use burn_chain_ops::Engine;
use cubecl::prelude::*;
use libtest_mimic::{Arguments, Trial};

/// A test, given an engine with the device's own limits.
type Test<R> = (String, Box<dyn FnOnce(Engine<R>) + Send>);

#[allow(dead_code, reason = "unused when no runtime's feature is on")]
fn trials<R: Runtime>(runtime: &str) -> impl Iterator<Item = Trial> {
    let chosen = std::env::var("BURN_CHAIN_BACKENDS").unwrap_or_else(|_| "flex,wgpu".to_owned());
    let ignored = !chosen.split(',').any(|name| name.trim() == runtime);
    let tests = [
        plans::tests::<R>(),
        scans::tests(),
        logs::tests(),
        complex::tests(),
        dot::tests(),
        layouts::tests(),
        failures::tests(),
        compilations::tests(runtime),
        tensor_cores::tests(runtime),
        autotune::tests(runtime),
    ];
    tests.into_iter().flatten().map(move |(name, test)| {
        let run = move || {
            let client = R::client(&Default::default());
            test(Engine::new(client.clone()));
            Ok(cubecl::future::block_on(client.sync())?)
        };
        Trial::test(format!("{runtime}::{name}"), run).with_ignored_flag(ignored)
    })
}

fn main() {
    #[allow(unused_mut, reason = "unchanged when no runtime's feature is on")]
    let mut all = Vec::new();
    #[cfg(feature = "wgpu")]
    all.extend(trials::<cubecl::wgpu::WgpuRuntime>("wgpu"));
    #[cfg(feature = "cuda")]
    all.extend(trials::<cubecl::cuda::CudaRuntime>("cuda"));
    libtest_mimic::run(&Arguments::from_args(), all).exit();
}
