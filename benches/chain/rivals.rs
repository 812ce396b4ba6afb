//! Which of the Python peers' methods are timed on a workload, and on how much of it.

use crate::job::{Float, Output};
use crate::kind::Kind;
use crate::workload::Workload;

/// Up to this size a broadcast product beats a matmul on a GPU, and past it a matmul wins.
const LARGEST_BROADCAST: usize = 16;
/// Below this size `bmm` takes many times as long as that, so it is not worth its turn.
const SMALLEST_TORCH_TREE: usize = 8;
/// Max-plus has no matmul, and past this size its tree loses to the loop or takes seconds.
const LARGEST_MAX_PLUS: usize = 64;
/// Past this size a tree's time goes on cuBLAS in either library, and PyTorch has nothing to compile.
const LARGEST_JAX_TREE: usize = 128;
/// Past this size PyTorch's forms of the largest Markov chains keep tens of gigabytes.
const LARGEST_TORCH_MARKOV: usize = 32;

/// The methods that suit a workload on `device`, which is `cuda` or `cpu`.
pub fn methods(workload: &Workload, device: &str) -> Vec<&'static str> {
    if workload.faces_a_loop() {
        return match (workload.kind, workload.job.output) {
            (Kind::Table | Kind::Longer | Kind::Likelihood, _) => vec!["numpy-loop"],
            (Kind::Other, Output::Power) => vec!["numpy-power"],
            (Kind::Other, _) => vec!["hmmlearn-scaling"],
            _ => Vec::new(),
        };
    }
    let listed: &[_] = match (workload.kind, workload.size) {
        (Kind::Other | Kind::Long | Kind::Random, _) => return for_any_job(workload),
        (Kind::Table, _) => &["torch-tree", "torch-wide", "torch-pairs", "jax-matmul"],
        (Kind::Double, _) => &["torch-tree", "torch-wide"],
        (Kind::Longer | Kind::Words | Kind::Odd | Kind::Viswanath | Kind::Gaussian, _) => &[],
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
    };
    listed.into()
}

/// Every form that may be the fastest: a tree or an associative scan, and a loop over the steps.
fn for_any_job(&Workload { job, size, .. }: &Workload) -> Vec<&'static str> {
    let jax = if size <= LARGEST_BROADCAST { "jax-broadcast" } else { "jax-matmul" };
    let has_backward = job.gradient || job.output == Output::Marginals;
    let torch = if has_backward { "torch-unbind" } else { "torch-tree" };
    let mut trees = Vec::from_iter((size >= SMALLEST_TORCH_TREE).then_some(torch));
    trees.extend((size <= LARGEST_JAX_TREE && job.float == Float::F32).then_some(jax));
    match job.output {
        Output::Power => vec!["torch-power"],
        Output::Dot => vec!["torch-dot"],
        Output::Spectrum => vec!["jax-qr", "numpy-qr"],
        Output::Product | Output::Scaled => trees,
        Output::Prefixes | Output::States | Output::Affine => vec![jax, "jax-loop"],
        Output::Path if size <= LARGEST_MAX_PLUS => vec!["jax-broadcast", "jax-loop"],
        Output::Path => vec!["jax-loop"],
        Output::Apply | Output::Total | Output::Score | Output::Loss | Output::Marginals => {
            [trees, vec!["jax-loop"]].concat()
        }
    }
}

/// The most factors of each chain that a method is timed on. Its time goes by the length, and is scaled up.
pub fn longest(workload: &Workload, method: &str) -> usize {
    match method {
        "jax-loop" => 4096,
        "jax-qr" => 512,
        "numpy-qr" => 8192,
        // A tree takes a billion symbols in pieces, each of which fills the card.
        _ if workload.kind == Kind::Long => workload.len.min(1 << 20),
        _ => workload.len,
    }
}
