//! Times burn-chain beside burn's own `matmul`, PyTorch and JAX, on the same inputs in one run,
//! and checks every timed result against an f64 loop.
//!
//! ```sh
//! cargo bench --features cli --bench chain -- --backend cuda,wgpu
//! cargo bench --features cli --bench chain -- --only table,stack-16x16 --skip burn,jax
//! ```

#[path = "../../src/bin/burn-chain/devices.rs"]
mod devices;
mod methods;
mod peers;
mod reference;
mod results;
mod timing;
mod workload;

use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;

use burn::backend::Flex;
use clap::Parser;
use rayon::prelude::*;

use crate::devices::{BackendName, BareCuda, BareWgpu, Device};
use crate::methods::{Subject, methods};
use crate::reference::Case;
use crate::results::{Results, distinct};
use crate::workload::Workload;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Times burn-chain beside burn's own matmul, PyTorch and JAX, and checks every result.
#[derive(Parser)]
#[command(name = "chain")]
struct Arguments {
    /// The backends to time [default: the best present]
    #[arg(long, value_delimiter = ',')]
    backend: Vec<BackendName>,

    /// Only workloads whose names contain one of these. They run from table-100x100 and stack-2x2
    /// to stack-1000x1000; without a GPU they are shorter, and start with "small-"
    #[arg(long, value_delimiter = ',', value_name = "SUBSTRINGS")]
    only: Vec<String>,

    /// Leave out methods whose names contain one of these: ours-indexed, ours-stream, ours-dense,
    /// ours-padded, burn-loop, burn-tree, torch-tree, jax-matmul, jax-broadcast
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
        let cases = cases(arguments, for_gpu)?;
        for device in devices.iter().filter(|device| device.is_gpu == for_gpu) {
            let time = match device.backend {
                BackendName::Cuda => time_backend::<BareCuda>,
                BackendName::Wgpu => time_backend::<BareWgpu>,
                BackendName::Cpu => time_backend::<Flex>,
            };
            time(arguments, device.backend, &cases, &mut results);
        }
        time_peers(arguments, if for_gpu { "cuda" } else { "cpu" }, &cases, &mut results);
    }

    println!("\n{}", results.markdown());
    if !results.ours_are_right() {
        return Err("a method of burn-chain failed, or was past its error bound".into());
    }
    Ok(())
}

/// Makes all the inputs and answers first, so that the host is idle while anything is timed.
fn cases(arguments: &Arguments, for_gpu: bool) -> Result<Vec<Case>> {
    let (wanted, others): (Vec<_>, Vec<_>) =
        Workload::all(for_gpu).partition(|workload| arguments.wants_workload(workload));
    if wanted.is_empty() {
        let names: Vec<_> = others.into_iter().map(|workload| workload.name).collect();
        return Err(format!("--only matches none of {}", names.join(", ")).into());
    }
    eprintln!("Making the inputs and their f64 answers");
    Ok(wanted.into_par_iter().map(Case::new).collect())
}

fn time_backend<B: Subject>(
    arguments: &Arguments,
    backend: BackendName,
    cases: &[Case],
    results: &mut Results,
) {
    for case in cases {
        for (name, method) in methods::<B>(case.workload.source) {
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

fn time_peers(arguments: &Arguments, device: &str, cases: &[Case], results: &mut Results) {
    let wanted: Vec<_> =
        peers::METHODS.into_iter().filter(|method| arguments.wants_method(method)).collect();
    if !wanted.is_empty()
        && let Err(error) = peers::run(&arguments.python, device, &wanted, cases, results)
    {
        results.note(format!("PyTorch and JAX did not finish on {device}: {error}"));
    }
}
