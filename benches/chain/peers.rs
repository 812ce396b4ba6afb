//! Runs PyTorch, CUB, JAX, NumPy and hmmlearn through `benches/peers/main.py`, and checks what they return.
//!
//! Each library has a Python process of its own, which loads and compiles while the inputs are
//! being made, and then waits for its turn. The inputs go to a temporary folder as raw files in
//! this machine's byte order, beside a `job.json` that describes them. A process answers with one
//! line of JSON for each method.

use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead, BufReader, Lines, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use rayon::prelude::*;
use serde::Deserialize;
use serde_json::json;

use crate::files::{TemporaryFolder, read_doubles};
use crate::inputs::{Case, Inputs};
use crate::picks::Picks;
use crate::reference::Reference;
use crate::results::Results;
use crate::timing::{Measurement, POLICY};
use crate::workload::Workload;
use crate::{Result, rivals};

/// Embedded, so that the built benchmark can be copied to another machine alone.
const SOURCES: [(&str, &str); 12] = [
    ("main.py", include_str!("../peers/main.py")),
    ("job.py", include_str!("../peers/job.py")),
    ("programs.py", include_str!("../peers/programs.py")),
    ("trees.py", include_str!("../peers/trees.py")),
    ("with_torch.py", include_str!("../peers/with_torch.py")),
    ("torch_runs.py", include_str!("../peers/torch_runs.py")),
    ("with_cub.py", include_str!("../peers/with_cub.py")),
    ("with_jax.py", include_str!("../peers/with_jax.py")),
    ("jax_loops.py", include_str!("../peers/jax_loops.py")),
    ("with_numpy.py", include_str!("../peers/with_numpy.py")),
    ("with_hmmlearn.py", include_str!("../peers/with_hmmlearn.py")),
    ("scan.cu", include_str!("../peers/scan.cu")),
];
/// A method's name starts with its library's.
const LIBRARIES: [&str; 5] = ["torch", "cub", "jax", "numpy", "hmmlearn"];

/// The processes that have not had their turn yet.
pub struct Peers {
    // Declared first, so that they end before their folder goes.
    processes: Vec<Process>,
    folder: TemporaryFolder,
    /// The name of each workload that some process needs, with the length that it is cut to.
    needed: BTreeSet<(String, usize)>,
    /// Those that are cut short, with their answers.
    prefixes: Vec<(Case, Reference)>,
}

impl Peers {
    /// Starts each library that has a method among `tasks`, without waiting for it.
    pub fn start(python: &Path, device: &str, tasks: &[(&Workload, &str)]) -> Result<Self> {
        let folder = TemporaryFolder::new()?;
        for (name, text) in SOURCES {
            fs::write(folder.0.join(name), text)?;
        }
        let cut = |&(workload, method)| {
            (Workload::prefix(workload, rivals::longest(workload, method)), method)
        };
        let tasks: Vec<_> = tasks.iter().map(cut).collect();
        let listed = tasks.iter().map(|task| json!({ "workload": task.0, "method": task.1 }));
        let job = json!({ "device": device, "policy": POLICY, "tasks": Vec::from_iter(listed) });
        fs::write(folder.0.join("job.json"), job.to_string())?;

        let is_needed = |library: &&str| tasks.iter().any(|task| task.1.starts_with(library));
        let start = |library| Process::start(python, &folder.0, library);
        let processes =
            LIBRARIES.into_iter().filter(is_needed).map(start).collect::<Result<_>>()?;
        let needed = tasks.into_iter().map(|(workload, _)| (workload.name, workload.len)).collect();
        Ok(Self { processes, folder, needed, prefixes: Vec::new() })
    }

    /// Hands over the inputs, and returns once every process is idle.
    pub fn settle(mut self, cases: &[(Case, Reference)], results: &mut Results) -> Result<Self> {
        let mut prefixes = Vec::new();
        for (name, len) in &self.needed {
            let (case, _) = find(cases, name, None)?;
            let prefix = (*len < case.workload.len).then(|| case.prefix(*len));
            write_inputs(&self.folder.0, prefix.as_ref().unwrap_or(case))?;
            prefixes.extend(prefix);
        }
        let references: Vec<_> = prefixes.par_iter().with_max_len(1).map(Reference::new).collect();
        self.prefixes = prefixes.into_iter().zip(references).collect();
        self.processes.retain_mut(|process| process.listen([cases, &self.prefixes], results));
        Ok(self)
    }

    /// Gives each process its turn, which lasts until it ends.
    pub fn time(mut self, cases: &[(Case, Reference)], results: &mut Results) {
        for mut process in self.processes.drain(..) {
            if let Some(Err(error)) = process.child.stdin.take().map(|mut input| writeln!(input)) {
                results.note(format!("{} did not take its turn: {error}", process.library));
            }
            process.listen([cases, &self.prefixes], results);
        }
    }
}

/// The case of this name, and of this length if one is given.
fn find<'a>(
    cases: &'a [(Case, Reference)],
    name: &str,
    len: Option<usize>,
) -> Result<&'a (Case, Reference)> {
    let fits = |its: &Workload| its.name == name && len.is_none_or(|len| len == its.len);
    let case = cases.iter().find(|(case, _)| fits(&case.workload));
    Ok(case.ok_or_else(|| format!("Python reported on an unknown workload, {name}"))?)
}

fn write_inputs(folder: &Path, Case { workload, inputs }: &Case) -> Result<()> {
    let Inputs { table, imaginary, start, bias, weights, emissions, tags, pairs, .. } = inputs;
    let path = |input| folder.join(format!("{}.{}.{input}", workload.name, workload.len));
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
    fs::write(path("indices"), &inputs.indices)?;
    fs::write(path("high_bytes"), &inputs.high_bytes)?;
    Ok(fs::write(path("picks"), serde_json::to_vec(&Picks::all(workload))?)?)
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Line {
    /// `samples` names a file that holds the `distinct` samples of the timed runs, in f64.
    Measured {
        workload: String,
        method: String,
        seconds: Vec<f64>,
        samples: PathBuf,
        distinct: usize,
        extra_bytes: Option<u64>,
        /// How many factors of each chain it took.
        length: usize,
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
    /// `cases` has the whole ones, then those that are cut short.
    fn listen(&mut self, cases: [&[(Case, Reference)]; 2], results: &mut Results) -> bool {
        self.record(cases, results).unwrap_or_else(|error| {
            results.note(format!("{} did not finish: {error}", self.library));
            false
        })
    }

    fn record(
        &mut self,
        [cases, prefixes]: [&[(Case, Reference)]; 2],
        results: &mut Results,
    ) -> Result<bool> {
        for line in &mut self.output {
            let line = line?;
            match serde_json::from_str(&line) {
                Ok(Line::Measured {
                    workload,
                    method,
                    seconds,
                    samples,
                    distinct,
                    extra_bytes,
                    length,
                }) => {
                    let whole @ (case, _) = find(cases, &workload, None)?;
                    let (_, reference) = find(prefixes, &workload, Some(length)).unwrap_or(whole);
                    let outcome = check(reference, seconds, &samples, distinct);
                    let outcome = outcome.map(|timed| Measurement { extra_bytes, ..timed });
                    results.add(&case.workload, None, &method, outcome);
                }
                Ok(Line::Failed { workload, method, failure }) => {
                    let (case, _) = find(cases, &workload, None)?;
                    results.add(&case.workload, None, &method, Err(failure.into()));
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
    count: usize,
) -> Result<Measurement> {
    let entries = read_doubles(samples)?;
    if entries.is_empty() || !entries.len().is_multiple_of(count) {
        return Err("it did not return whole samples".into());
    }
    let samples: Vec<_> = entries.chunks(entries.len() / count).map(<[f64]>::to_vec).collect();
    let timed = Measurement::new(seconds, &samples, reference);
    Ok(Measurement { bound: timed.bound + reference.rival_slack, ..timed })
}
