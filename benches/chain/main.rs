//! Times burn-chain beside burn's own `matmul`, PyTorch, JAX and CUB, on the same inputs in one
//! run, and checks every timed result against an f64 loop.
//!
//! ```sh
//! cargo bench --features cli --bench chain -- --backend cuda,wgpu
//! cargo bench --features cli --bench chain -- --only table,stack-16x16 --skip burn,jax
//! cargo bench --features cli --bench chain -- --only train,prefixes,affine
//! ```

#[path = "../../src/bin/burn-chain/devices.rs"]
mod devices;
mod inputs;
mod methods;
mod peers;
mod recurrence;
mod reference;
mod results;
mod subject;
mod timing;
mod training;
mod workload;

use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;

use burn::backend::Flex;
use clap::Parser;
use rayon::prelude::*;

use crate::devices::{BackendName, BareCuda, BareWgpu, Device};
use crate::methods::methods;
use crate::peers::Peers;
use crate::reference::Case;
use crate::results::{Results, distinct};
use crate::subject::Subject;
use crate::workload::Workload;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Times burn-chain beside burn's own matmul, PyTorch, JAX and CUB, and checks every result.
#[derive(Parser)]
#[command(name = "chain")]
struct Arguments {
    /// The backends to time [default: the best present]
    #[arg(long, value_delimiter = ',')]
    backend: Vec<BackendName>,

    /// Only workloads whose names contain one of these: table-100x100, stack-2x2 to
    /// stack-1000x1000, train-16x16, prefixes-2x2 to prefixes-64x64, affine-4x4. Without a GPU they
    /// are shorter, and start with "small-"
    #[arg(long, value_delimiter = ',', value_name = "SUBSTRINGS")]
    only: Vec<String>,

    /// Leave out methods whose names contain one of these: ours-indexed, ours-stream, ours-dense,
    /// ours-padded, burn-loop, burn-tree, torch-tree, torch-unbind, cub-scan, jax-matmul,
    /// jax-broadcast, jax-loop
    #[arg(long, value_delimiter = ',', value_name = "METHODS")]
    skip: Vec<String>,

    /// The interpreter that has NumPy, PyTorch and JAX
    #[arg(long, default_value = "python3")]
    python: PathBuf,

    /// Passed by `cargo bench`
    #[arg(long = "bench", hide = true)]
    _bench: bool,
}

impl Arguments {
    fn wants_workload(&self, workload: &Workload) -> bool {
        self.only.is_empty() || self.only.iter().any(|part| workload.name.contains(part))
    }

    fn wants_method(&self, method: &str) -> bool {
        !self.skip.iter().any(|part| method.contains(part))
    }
}

fn main() -> ExitCode {
    match run(&Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: &Arguments) -> Result<()> {
    let mut devices = Vec::new();
    for &backend in distinct(&arguments.backend) {
        devices.push(Device::open(backend)?);
    }
    if devices.is_empty() {
        devices.push(Device::best(|reason| eprintln!("note: {reason}")));
    }

    let mut results = Results::default();
    results.note(format!(
        "burn-chain {}, in f32. cuda and wgpu are burn's bare CubeBackend, without Fusion; cpu is Flex",
        env!("CARGO_PKG_VERSION")
    ));
    for device in &devices {
        results.note(format!("{}: {}", device.backend, device.name));
    }
    for for_gpu in distinct(devices.iter().map(|device| device.is_gpu)) {
        let workloads = workloads(arguments, for_gpu)?;
        let peers = start_peers(arguments, if for_gpu { "cuda" } else { "cpu" }, &workloads);
        eprintln!("Making the inputs and their f64 answers, while the peers compile");
        let cases: Vec<_> = workloads.into_par_iter().map(Case::new).collect();
        // From here on, the host and the device do nothing but what is being timed.
        let peers = peers.and_then(|peers| peers.settle(&cases, &mut results));

        for device in devices.iter().filter(|device| device.is_gpu == for_gpu) {
            let time = match device.backend {
                BackendName::Cuda => time_backend::<BareCuda>,
                BackendName::Wgpu => time_backend::<BareWgpu>,
                BackendName::Cpu => time_backend::<Flex>,
            };
            time(arguments, device.backend, &cases, &mut results);
        }
        match peers {
            Ok(peers) => peers.time(&cases, &mut results),
            Err(error) => results.note(format!("PyTorch, JAX and CUB did not run: {error}")),
        }
    }

    println!("\n{}", results.markdown());
    if !results.ours_are_right() {
        return Err("a method of burn-chain failed, or was past its error bound".into());
    }
    Ok(())
}

fn workloads(arguments: &Arguments, for_gpu: bool) -> Result<Vec<Workload>> {
    let (wanted, others): (Vec<_>, Vec<_>) =
        Workload::all(for_gpu).into_iter().partition(|workload| arguments.wants_workload(workload));
    if wanted.is_empty() {
        let names: Vec<_> = others.into_iter().map(|workload| workload.name).collect();
        return Err(format!("--only matches none of {}", names.join(", ")).into());
    }
    Ok(wanted)
}

fn time_backend<B: Subject>(
    arguments: &Arguments,
    backend: BackendName,
    cases: &[Case],
    results: &mut Results,
) {
    for case in cases {
        for (name, method) in methods::<B>(case.workload.kind) {
            if arguments.wants_method(name)
                && let Some(outcome) = timing::contained(|| method(case)).transpose()
            {
                results.add(&case.workload, Some(backend), name, outcome);
            }
        }
    }
    // Hands the pools' pages back to the device, for the next backend and the peers.
    let device = B::Device::default();
    B::memory_cleanup(&device);
    if let Err(error) = B::sync(&device) {
        results.note(format!("{backend} was left with an error: {error}"));
    }
}

fn start_peers(arguments: &Arguments, device: &str, workloads: &[Workload]) -> Result<Peers> {
    let tasks = workloads.iter().flat_map(|workload| {
        peers::methods(workload, device).iter().map(move |&method| (workload, method))
    });
    let wanted: Vec<_> = tasks.filter(|(_, method)| arguments.wants_method(method)).collect();
    Peers::start(&arguments.python, device, &wanted)
}
