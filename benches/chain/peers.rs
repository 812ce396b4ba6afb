//! Runs PyTorch, CUB, JAX and NumPy through `benches/peers/main.py`, and checks what they return.
//!
//! Each library has a Python process of its own, which loads and compiles while the inputs are
//! being made, and then waits for its turn. The inputs go to a temporary folder as raw files in
//! this machine's byte order, beside a `job.json` that describes them. A process answers with one
//! line of JSON for each method.

use std::fs;
use std::io::{BufRead, BufReader, Lines, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde::Deserialize;
use serde_json::json;

use crate::Result;
use crate::files::{TemporaryFolder, read_doubles};
use crate::inputs::{Case, Inputs};
use crate::reference::Reference;
use crate::results::Results;
use crate::timing::{Measurement, POLICY};
use crate::workload::{Kind, Workload};

/// Embedded, so that the built benchmark can be copied to another machine alone.
const SOURCES: [(&str, &str); 11] = [
    ("main.py", include_str!("../peers/main.py")),
    ("job.py", include_str!("../peers/job.py")),
    ("trees.py", include_str!("../peers/trees.py")),
    ("with_torch.py", include_str!("../peers/with_torch.py")),
    ("torch_training.py", include_str!("../peers/torch_training.py")),
    ("torch_runs.py", include_str!("../peers/torch_runs.py")),
    ("with_cub.py", include_str!("../peers/with_cub.py")),
    ("with_jax.py", include_str!("../peers/with_jax.py")),
    ("jax_vectors.py", include_str!("../peers/jax_vectors.py")),
    ("with_numpy.py", include_str!("../peers/with_numpy.py")),
    ("scan.cu", include_str!("../peers/scan.cu")),
];
/// A method's name starts with its library's.
const LIBRARIES: [&str; 4] = ["torch", "cub", "jax", "numpy"];
/// Up to this size a broadcast product beats a matmul on a GPU, and past it a matmul wins.
const LARGEST_BROADCAST: usize = 16;
/// Past this size PyTorch's forms of a Markov chain keep tens of gigabytes.
const LARGEST_TORCH_MARKOV: usize = 32;

/// The methods that suit a workload on `device`, which is `cuda` or `cpu`.
pub fn methods(workload: &Workload, device: &str) -> &'static [&'static str] {
    match (workload.kind, workload.size) {
        (Kind::Table | Kind::Likelihood, _) if workload.faces_a_loop() => &["numpy-loop"],
        _ if workload.faces_a_loop() => &[],
        (Kind::Table, _) => &["torch-tree", "torch-wide", "torch-pairs", "jax-matmul"],
        (Kind::Double, _) => &["torch-tree", "torch-wide"],
        (Kind::Tenfold | Kind::Words | Kind::Odd | Kind::Viswanath | Kind::Gaussian, _) => &[],
        (Kind::Likelihood, _) => &[],
        (
            Kind::Orthogonal | Kind::Triangular | Kind::Companion | Kind::Sticky | Kind::Signed,
            _,
        ) => &[],
        // XLA would take minutes to tune a matmul for every level, only for it to lose.
        (Kind::Stack | Kind::Batch, ..=LARGEST_BROADCAST) | (Kind::Complex, 2)
            if device == "cuda" =>
        {
            &["torch-tree", "jax-broadcast"]
        }
        (Kind::Stack | Kind::Batch | Kind::Complex, ..=LARGEST_BROADCAST) => {
            &["torch-tree", "jax-matmul", "jax-broadcast"]
        }
        (Kind::Stack | Kind::Batch | Kind::Complex, _) => &["torch-tree", "jax-matmul"],
        (Kind::Train | Kind::Log, _) => &["torch-tree", "torch-unbind"],
        (Kind::Crf, ..=LARGEST_TORCH_MARKOV) => &["torch-loop", "torch-unbind", "jax-loop"],
        // One long chain leaves a loop nothing to do side by side.
        (Kind::Lookup, _) | (Kind::Total | Kind::Marginals, ..=LARGEST_TORCH_MARKOV)
            if workload.batch == 1 =>
        {
            &["torch-tree", "jax-loop"]
        }
        (Kind::Crf | Kind::Lookup | Kind::Total | Kind::Marginals | Kind::Path, _) => &["jax-loop"],
        (Kind::Apply, _) => &["torch-tree", "jax-loop"],
        (Kind::Positive, _) => &["torch-runs"],
        // These scans have some fifty products each, and XLA would tune a matmul for every one.
        (Kind::Prefixes, 2 | 4) if device == "cuda" => &["cub-scan", "jax-broadcast"],
        (Kind::Prefixes, 2 | 4) => &["jax-matmul", "jax-broadcast"],
        (Kind::Prefixes, _) => &["jax-matmul"],
        (Kind::Affine, _) => &["jax-broadcast", "jax-loop"],
    }
}

/// The processes that have not had their turn yet.
pub struct Peers {
    // Declared first, so that they end before their folder goes.
    processes: Vec<Process>,
    folder: TemporaryFolder,
    /// The names of the workloads that some process needs.
    workloads: Vec<String>,
}

impl Peers {
    /// Starts each library that has a method among `tasks`, without waiting for it.
    pub fn start(python: &Path, device: &str, tasks: &[(&Workload, &str)]) -> Result<Self> {
        let folder = TemporaryFolder::new()?;
        for (name, text) in SOURCES {
            fs::write(folder.0.join(name), text)?;
        }
        let listed = tasks.iter().map(|task| json!({ "workload": task.0, "method": task.1 }));
        let job = json!({ "device": device, "policy": POLICY, "tasks": Vec::from_iter(listed) });
        fs::write(folder.0.join("job.json"), job.to_string())?;

        let is_needed = |library: &&str| tasks.iter().any(|task| task.1.starts_with(library));
        let start = |library| Process::start(python, &folder.0, library);
        let processes =
            LIBRARIES.into_iter().filter(is_needed).map(start).collect::<Result<_>>()?;
        let workloads = tasks.iter().map(|task| task.0.name.clone()).collect();
        Ok(Self { processes, folder, workloads })
    }

    /// Hands over the inputs, and returns once every process is idle.
    pub fn settle(mut self, cases: &[(Case, Reference)], results: &mut Results) -> Result<Self> {
        for (case, _) in
            cases.iter().filter(|(case, _)| self.workloads.contains(&case.workload.name))
        {
            write_inputs(&self.folder.0, case)?;
        }
        self.processes.retain_mut(|process| process.listen(cases, results));
        Ok(self)
    }

    /// Gives each process its turn, which lasts until it ends.
    pub fn time(mut self, cases: &[(Case, Reference)], results: &mut Results) {
        for mut process in self.processes.drain(..) {
            if let Some(Err(error)) = process.child.stdin.take().map(|mut input| writeln!(input)) {
                results.note(format!("{} did not take its turn: {error}", process.library));
            }
            process.listen(cases, results);
        }
    }
}

fn write_inputs(folder: &Path, case: &Case) -> Result<()> {
    let Inputs { table, imaginary, indices, start, bias, weights, emissions, tags, pairs } =
        &case.inputs;
    let path = |input| folder.join(format!("{}.{input}", case.workload.name));
    for (input, floats) in [
        ("table", table),
        ("imaginary", imaginary),
        ("start", start),
        ("bias", bias),
        ("weights", weights),
        ("emissions", emissions),
        ("tags", tags),
        ("pairs", pairs),
    ] {
        fs::write(path(input), bytemuck::cast_slice::<f32, u8>(floats))?;
    }
    Ok(fs::write(path("indices"), indices)?)
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Line {
    /// `samples` names a file that holds one sample, in f64, for each entry of `seconds`.
    Measured {
        workload: String,
        method: String,
        seconds: Vec<f64>,
        samples: PathBuf,
        extra_bytes: Option<u64>,
        /// How many factors of each chain it took, if not all.
        length: Option<usize>,
    },
    Failed {
        workload: String,
        method: String,
        failure: String,
    },
    Loaded {
        description: String,
    },
    Note {
        note: String,
    },
    Ready {
        ready_seconds: f64,
    },
}

/// One library's Python process, which is stopped when dropped.
struct Process {
    library: &'static str,
    child: Child,
    output: Lines<BufReader<ChildStdout>>,
}

impl Process {
    fn start(python: &Path, folder: &Path, library: &'static str) -> Result<Self> {
        let mut child = Command::new(python)
            .args([&folder.join("main.py"), folder, Path::new(library)])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .map_err(|error| format!("{} did not start: {error}", python.display()))?;
        let output = child.stdout.take().ok_or("Python has no standard output")?;
        Ok(Self { library, child, output: BufReader::new(output).lines() })
    }

    /// Records what the process says until it waits for its turn, which gives true, or ends.
    fn listen(&mut self, cases: &[(Case, Reference)], results: &mut Results) -> bool {
        self.record(cases, results).unwrap_or_else(|error| {
            results.note(format!("{} did not finish: {error}", self.library));
            false
        })
    }

    fn record(&mut self, cases: &[(Case, Reference)], results: &mut Results) -> Result<bool> {
        let find = |name: String| {
            let case = cases.iter().find(|(case, _)| case.workload.name == name);
            case.ok_or_else(|| format!("Python reported on an unknown workload, {name}"))
        };
        for line in &mut self.output {
            let line = line?;
            match serde_json::from_str(&line) {
                Ok(Line::Measured { workload, method, seconds, samples, extra_bytes, length }) => {
                    let (case, whole) = find(workload)?;
                    let shorter = length.filter(|&length| length < whole.len);
                    let prefix = shorter.map(|length| Reference::prefix(case, length));
                    let reference = prefix.as_ref().unwrap_or(whole);
                    let outcome = check(reference, seconds, &samples, extra_bytes);
                    results.add(&case.workload, None, &method, outcome);
                }
                Ok(Line::Failed { workload, method, failure }) => {
                    results.add(&find(workload)?.0.workload, None, &method, Err(failure.into()));
                }
                Ok(Line::Loaded { description }) => results.describe(self.library, description),
                Ok(Line::Note { note }) => results.note(note),
                Ok(Line::Ready { ready_seconds }) => {
                    eprintln!("{} loaded and compiled in {ready_seconds:.1} s", self.library);
                    return Ok(true);
                }
                // A library that prints for itself.
                Err(_) => eprintln!("{line}"),
            }
        }
        let status = self.child.wait()?;
        if status.success() { Ok(false) } else { Err(format!("Python ended with {status}").into()) }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Err(error) = self.child.kill().and_then(|()| self.child.wait()) {
            eprintln!("the process for {} was left running: {error}", self.library);
        }
    }
}

fn check(
    reference: &Reference,
    seconds: Vec<f64>,
    samples: &Path,
    extra_bytes: Option<u64>,
) -> Result<Measurement> {
    let entries = read_doubles(samples)?;
    if entries.is_empty() || !entries.len().is_multiple_of(seconds.len()) {
        return Err("it did not return one sample for each timed run".into());
    }
    let samples = entries.chunks(entries.len() / seconds.len()).map(<[f64]>::to_vec);
    let timed = Measurement::new(seconds.into_iter().zip(samples).collect(), reference);
    Ok(Measurement { extra_bytes, ..timed })
}
