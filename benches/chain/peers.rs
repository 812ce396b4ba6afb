//! Runs PyTorch and JAX through `benches/peers.py`, and checks what they return.
//!
//! The inputs go to a temporary folder as raw files in this machine's byte order, beside a
//! `job.json` that describes them. The script answers with one line of JSON for each method.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, process};

use serde::Deserialize;
use serde_json::json;

use crate::Result;
use crate::reference::Case;
use crate::results::Results;
use crate::timing::{Measurement, POLICY};

/// Embedded, so that the built benchmark can be copied to another machine alone.
const SCRIPT: &str = include_str!("../peers.py");
pub const METHODS: [&str; 3] = ["torch-tree", "jax-matmul", "jax-broadcast"];

#[derive(Deserialize)]
#[serde(untagged)]
enum Line {
    /// `products` names a file that holds one matrix for each entry of `seconds`.
    Measured {
        workload: String,
        method: String,
        seconds: Vec<f64>,
        products: PathBuf,
    },
    Failed {
        workload: String,
        method: String,
        failure: String,
    },
    Note {
        note: String,
    },
}

/// Times `methods` on every case in one Python process. `device` is `cuda` or `cpu`.
pub fn run(
    python: &Path,
    device: &str,
    methods: &[&str],
    cases: &[Case],
    results: &mut Results,
) -> Result<()> {
    let folder = TemporaryFolder::new()?;
    write_job(&folder.0, device, methods, cases)?;
    let script = folder.0.join("peers.py");
    fs::write(&script, SCRIPT)?;

    let mut child = Command::new(python)
        .args([&script, &folder.0])
        .stdout(Stdio::piped())
        .spawn()
        .map_err(|error| format!("{} did not start: {error}", python.display()))?;
    let output = BufReader::new(child.stdout.take().ok_or("Python has no standard output")?);
    let recorded = output.lines().try_for_each(|line| record(&line?, cases, results));
    let status = child.wait()?;
    recorded?;
    if status.success() { Ok(()) } else { Err(format!("Python ended with {status}").into()) }
}

fn write_job(folder: &Path, device: &str, methods: &[&str], cases: &[Case]) -> Result<()> {
    let mut workloads = Vec::new();
    for Case { workload, table, indices, .. } in cases {
        let name = &workload.name;
        fs::write(folder.join(format!("{name}.table")), bytemuck::cast_slice::<f32, u8>(table))?;
        fs::write(folder.join(format!("{name}.indices")), indices)?;
        workloads.push(json!({ "name": name, "source": workload.source, "size": workload.size }));
    }
    let job =
        json!({ "device": device, "methods": methods, "policy": POLICY, "workloads": workloads });
    Ok(fs::write(folder.join("job.json"), job.to_string())?)
}

fn record(line: &str, cases: &[Case], results: &mut Results) -> Result<()> {
    let find = |name: String| {
        let case = cases.iter().find(|case| case.workload.name == name);
        case.ok_or_else(|| format!("Python reported on an unknown workload, {name}"))
    };
    match serde_json::from_str(line) {
        Ok(Line::Measured { workload, method, seconds, products }) => {
            let case = find(workload)?;
            results.add(&case.workload, None, &method, check(case, seconds, &products));
        }
        Ok(Line::Failed { workload, method, failure }) => {
            results.add(&find(workload)?.workload, None, &method, Err(failure.into()));
        }
        Ok(Line::Note { note }) => results.note(note),
        // A library that prints for itself.
        Err(_) => eprintln!("{line}"),
    }
    Ok(())
}

fn check(case: &Case, seconds: Vec<f64>, products: &Path) -> Result<Measurement> {
    let bytes = fs::read(products)?;
    let entries: Vec<f32> = bytes.as_chunks().0.iter().copied().map(f32::from_ne_bytes).collect();
    let area = case.workload.size.pow(2);
    if seconds.is_empty() || entries.len() != seconds.len() * area {
        return Err("it did not return one product for each timed run".into());
    }
    let runs = seconds.into_iter().zip(entries.chunks(area).map(<[f32]>::to_vec));
    Ok(Measurement::new(runs.collect(), &case.whole))
}

/// A new folder, removed when dropped.
struct TemporaryFolder(PathBuf);

impl TemporaryFolder {
    fn new() -> Result<Self> {
        let name = format!("burn-chain-bench-{}-{:08x}", process::id(), rand::random::<u32>());
        let path = env::temp_dir().join(name);
        fs::create_dir(&path)?;
        Ok(Self(path))
    }
}

impl Drop for TemporaryFolder {
    fn drop(&mut self) {
        if let Err(error) = fs::remove_dir_all(&self.0) {
            eprintln!("{} was left behind: {error}", self.0.display());
        }
    }
}
