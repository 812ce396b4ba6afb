//! The first call in a fresh process with no caches, from tensors on the device to a synced result.
//!
//! Each call has a child process of its own. The children upload their inputs side by side, say so
//! with a line on standard output, and then wait for a line on standard input to take their turns.

use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Instant;
use std::{env, fs};

use burn_chain::{Chain, Precision};

use crate::Result;
use crate::devices::BackendName;
use crate::files::{TemporaryFolder, read_doubles};
use crate::inputs::Case;
use crate::kind::Kind;
use crate::reference::Reference;
use crate::subject::{Indexed, Subject, dense_floats, device, read};
use crate::timing::Measurement;
use crate::workload::Workload;

const FULL: &str = "ours-cold";
const FAST: &str = "ours-cold-fast";
/// Where a child leaves its seconds and then its result, in its own folder.
const ANSWER: &str = "answer";
const READY: &str = "ready";
/// These turn off the caches of compiled kernels that CUDA, NVIDIA's Vulkan and Mesa keep.
const NO_CACHES: [(&str, &str); 3] = [
    ("CUDA_CACHE_DISABLE", "1"),
    ("__GL_SHADER_DISK_CACHE", "0"),
    ("MESA_SHADER_CACHE_DISABLE", "true"),
];

/// The cold calls for a workload: one for each family of kernels.
pub fn methods(workload: &Workload, backend: BackendName) -> &'static [&'static str] {
    match (workload.kind, workload.size, backend) {
        (_, _, BackendName::Cpu) => &[],
        (Kind::Table, _, BackendName::Cuda) => &[FULL, FAST],
        (Kind::Table, ..) | (Kind::Stack, 4 | 16 | 1000, _) => &[FULL],
        _ => &[],
    }
}

fn precision(method: &str) -> Precision {
    if method == FAST { Precision::Fast } else { Precision::Full }
}

/// A child process, which is stopped when dropped.
pub struct ColdCall {
    child: Child,
    precision: Precision,
    folder: TemporaryFolder,
}

impl ColdCall {
    pub fn start(backend: BackendName, workload: &Workload, method: &str) -> Result<Self> {
        // cubecl keeps its tuning under the working folder's project, or else the user's home.
        let folder = TemporaryFolder::new()?;
        let child = Command::new(env::current_exe()?)
            .args(["--backend", &backend.to_string(), "--only", &workload.name])
            .args(["--cold-child", method])
            .current_dir(&folder.0)
            .envs([("HOME", &folder.0), ("XDG_CACHE_HOME", &folder.0)])
            .envs(NO_CACHES)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        Ok(Self { child, precision: precision(method), folder })
    }

    /// Returns once the child is idle.
    pub fn settle(mut self) -> Result<Self> {
        let output = self.child.stdout.as_mut().ok_or("the child has no standard output")?;
        if BufReader::new(output).lines().map_while(io::Result::ok).any(|line| line == READY) {
            return Ok(self);
        }
        Err(format!("the child ended early, with {}", self.child.wait()?).into())
    }

    pub fn time(mut self, reference: &Reference) -> Result<Measurement> {
        writeln!(self.child.stdin.take().ok_or("the child has no standard input")?)?;
        let status = self.child.wait()?;
        if !status.success() {
            return Err(format!("the child ended with {status}").into());
        }
        let answer = read_doubles(&self.folder.0.join(ANSWER))?;
        let (seconds, sample) = answer.split_first().ok_or("the child gave no answer")?;
        Ok(Measurement::new(vec![*seconds], &[sample.to_vec()], reference).at(self.precision))
    }
}

impl Drop for ColdCall {
    fn drop(&mut self) {
        if let Err(error) = self.child.kill().and_then(|()| self.child.wait()) {
            eprintln!("a cold call's process was left running: {error}");
        }
    }
}

/// Makes the cold call, in the child process.
pub fn call<B: Subject>(case: &Case, method: &str) -> Result<()> {
    let Case { workload, inputs } = case;
    let chain = if workload.kind == Kind::Table {
        Indexed::<B>::new(case).chain()
    } else {
        // Gathered on the host, since any kernel would load the compiler before the clock starts.
        let stack = inputs.factors(workload, 0).collect::<Vec<_>>().concat();
        Chain::new(dense_floats::<B, 3>(&stack, [workload.len, workload.size, workload.size]))
    };
    B::sync(&device::<B>())?;
    println!("{READY}");
    io::stdin().lines().next().ok_or("the benchmark has ended")??;

    let start = Instant::now();
    let product = chain.precision(precision(method)).product::<2>()?;
    B::sync(&device::<B>())?;
    let answer = [vec![start.elapsed().as_secs_f64()], read(product)?].concat();
    Ok(fs::write(Path::new(ANSWER), bytemuck::cast_slice::<f64, u8>(&answer))?)
}
