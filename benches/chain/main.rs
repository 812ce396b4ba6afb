//! Times burn-chain beside burn's own `matmul`, PyTorch, JAX and CUB, on the same inputs in one
//! run, and checks every timed result against an f64 loop.
//!
//! ```sh
//! cargo bench --features cli --bench chain -- --backend cuda,wgpu --json all.json
//! cargo bench --features cli --bench chain -- --only table,stack-16x16 --skip burn,jax
//! cargo bench --features cli --bench chain -- --only log,crf,complex
//! cargo bench --features cli --bench chain -- --only apply,lookup,total,marginals,path
//! cargo bench --features cli --bench chain -- --only viswanath,gaussian,orthogonal,triangular,companion
//! cargo bench --features cli --bench chain -- --only other-,long-
//! cargo bench --features cli --bench chain -- --random 7
//! ```
//!
//! `scripts/report` merges the JSON files of such runs into tables and plots.

mod arguments;
mod bounds;
mod cold;
#[path = "../../src/bin/burn-chain/devices.rs"]
mod devices;
mod files;
mod general;
mod hard;
mod inputs;
mod job;
mod kind;
mod lists;
mod logs;
mod markov;
mod matmul;
mod methods;
mod mixing;
mod others;
mod peers;
mod picks;
mod plain;
mod probes;
mod random;
mod recurrence;
mod reference;
mod results;
mod rivals;
mod rows;
mod scaled;
mod schedule;
mod soak;
mod spectrum;
mod subject;
mod tables;
mod timing;
mod vectors;
mod words;
mod workload;

use std::error::Error;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use clap::Parser;

use crate::devices::{BackendName, Device};
use crate::inputs::Case;
use crate::results::Results;
use crate::schedule::Runner;
use crate::workload::Workload;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Times burn-chain beside burn's own matmul, PyTorch, JAX and CUB, and checks every result.
#[derive(Parser)]
#[command(name = "chain")]
struct Arguments {
    /// The backends to time [default: the best present]
    #[arg(long, value_delimiter = ',')]
    backend: Vec<BackendName>,

    /// Only workloads whose names contain one of these: table-100x100, double-100x100,
    /// longer-100x100, words-16x16, stack-2x2 to stack-1000x1000, odd-5x5 to odd-129x129,
    /// batch-16x16, train-16x16, prefixes-2x2 to prefixes-64x64, affine-4x4, log-16x16, log-64x64,
    /// crf-32x32, complex-2x2, complex-16x16, viswanath-2x2, gaussian-2x2 to gaussian-64x64, and
    /// orthogonal-, triangular- and companion-2x2 to -100x100. For chains that forget: apply-,
    /// lookup-, total-, marginals- and path- at several sizes and batches, and positive-, sticky- and
    /// signed-100x100. Those that start with "other-" are steps of training, other types, short
    /// chains, a power and lists; with "long-", spectra and an HMM's score. Without a GPU they are
    /// shorter and start with "small-", and those that start with "cpu-" are timed beside plain loops
    #[arg(long, value_delimiter = ',', value_name = "SUBSTRINGS")]
    only: Vec<String>,

    /// Leave out methods whose names contain one of these: ours-indexed, ours-stream, ours-dense
    /// and ours-cold, each also with -fast; ours-padded, ours-no-words, ours-markov, ours-power,
    /// ours-dot, ours-fused, burn-loop, burn-tree, torch-tree, torch-wide, torch-pairs, torch-unbind,
    /// torch-loop, torch-runs, torch-power, torch-dot, cub-scan, jax-matmul, jax-broadcast, jax-loop,
    /// jax-qr, numpy-loop, numpy-power, numpy-qr, hmmlearn-scaling, plain-loop. With a slash, only in
    /// some workloads: stack/jax-matmul
    #[arg(long, value_delimiter = ',', value_name = "METHODS")]
    skip: Vec<String>,

    /// In place of those workloads, draw 40 jobs from this seed, named random-00 to random-39. Run
    /// them with Fusion, and compare each with its best peer
    #[arg(long, value_name = "SEED")]
    random: Option<u64>,

    /// The interpreter that has NumPy, PyTorch and JAX, and hmmlearn for the CPU's HMMs
    #[arg(long, default_value = "python3")]
    python: PathBuf,

    /// Write the results to this file too, as they arrive
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,

    /// Time nothing: train for 10,000 steps, and fail if memory grows
    #[arg(long)]
    soak: bool,

    /// Make this one cold call, as a child of the benchmark
    #[arg(long, hide = true)]
    cold_child: Option<String>,

    /// Passed by `cargo bench`
    #[arg(long = "bench", hide = true)]
    _bench: bool,
}

impl Arguments {
    fn wants_workload(&self, workload: &Workload) -> bool {
        self.only.is_empty() || self.only.iter().any(|part| workload.name.contains(part))
    }

    fn wants_method(&self, workload: &Workload, method: &str) -> bool {
        let mut skipped = self.skip.iter().map(|part| part.split_once('/').unwrap_or(("", part)));
        !skipped.any(|(place, part)| workload.name.contains(place) && method.contains(part))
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
    for &backend in &arguments.backend {
        if devices.iter().all(|device: &Device| device.backend != backend) {
            devices.push(Device::open(backend)?);
        }
    }
    if devices.is_empty() {
        devices.push(Device::best(0, |reason| eprintln!("note: {reason}")));
    }
    if arguments.soak {
        return devices.iter().try_for_each(|device| soak::run(device.backend));
    }
    if let Some(method) = &arguments.cold_child {
        let case = Case::new(workloads(arguments, devices[0].is_gpu)?.remove(0));
        return (Runner::new(devices[0].backend).cold_call)(&case, method);
    }

    let mut results = Results::new(arguments.json.clone())?;
    results.describe("burn-chain", env!("CARGO_PKG_VERSION").into());
    for device in &devices {
        results.describe(device.backend, device.name.clone());
    }
    if let Some(version) = nvidia_driver() {
        results.describe("driver", version);
    }
    if let Some(seed) = arguments.random {
        results.describe("seed", seed.to_string());
    }
    for for_gpu in [true, false] {
        let alike = devices.iter().filter(|device| device.is_gpu == for_gpu);
        let runners: Vec<_> = alike.clone().map(|device| Runner::new(device.backend)).collect();
        if !runners.is_empty() {
            let workloads = workloads(arguments, for_gpu)?;
            schedule::run(arguments, &runners, for_gpu, workloads.clone(), &mut results);
            if arguments.random.is_some() {
                alike.for_each(|device| random::compare(&workloads, device.backend, &results));
            }
        }
    }
    results.finish()
}

fn workloads(arguments: &Arguments, for_gpu: bool) -> Result<Vec<Workload>> {
    let all = match arguments.random {
        Some(seed) => random::workloads(seed, for_gpu),
        None => rows::all(for_gpu),
    };
    let (wanted, others): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|workload| arguments.wants_workload(workload));
    if wanted.is_empty() {
        let names: Vec<_> = others.into_iter().map(|workload| workload.name).collect();
        return Err(format!("--only matches none of {}", names.join(", ")).into());
    }
    Ok(wanted)
}

/// The version of NVIDIA's driver, where there is one.
fn nvidia_driver() -> Option<String> {
    let query = ["--query-gpu=driver_version", "--format=csv,noheader"];
    let output = Command::new("nvidia-smi").args(query).output().ok()?;
    let version = String::from_utf8(output.stdout).ok()?.lines().next()?.to_owned();
    output.status.success().then_some(version)
}
