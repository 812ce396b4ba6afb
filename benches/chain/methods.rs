//! Which methods run on a burn backend, and those of ours that only some kinds of rows have.

use burn_chain::Precision::{Fast, Full};
use burn_chain::{Chain, ChainStream, ComplexChain, Partial, Precision};

use crate::devices::BackendName;
use crate::inputs::Case;
use crate::job::{Output, Source};
use crate::kind::Kind;
use crate::subject::{
    Indexed, Subject, complex_stack, dense_stack, on_device, product, read, read_scaled, stack,
    table, with_memory,
};
use crate::timing::{Measurement, Pass};
use crate::workload::{BILLION, Workload};
use crate::{Result, general, matmul, plain, vectors};

/// Below this size a stack is bound by memory, and tensor cores have nothing to give.
const SMALLEST_FAST: usize = 64;
/// Up to this size a stack of a million factors fits wgpu's 2 GiB bindings. Past it they come from a
/// table.
const LARGEST_BOUND: usize = 16;
/// Up to this size such a stack fits a buffer on CUDA.
const LARGEST_STACKED: usize = 32;
/// A longer stream has blocks of no other size, so this many factors compile all its kernels.
const REHEARSED_STREAM: usize = 1 << 28;

/// Makes its inputs, then measures itself on a case. `None` means that it does not apply there.
pub type Method = fn(&Case, Pass) -> Result<Option<Measurement>>;

/// The methods for a workload on a backend, by name. `Fused` is that backend as users have it.
pub fn methods<B: Subject, Fused: Subject>(
    workload: &Workload,
    backend: BackendName,
) -> Vec<(&'static str, Method)> {
    use Kind::*;
    let is = |kinds: &[Kind]| kinds.contains(&workload.kind);
    // Elsewhere `Fast` is `Full`.
    let fast = backend == BackendName::Cuda && workload.size >= SMALLEST_FAST;
    // On CUDA burn's tree uses TF32 and takes ten seconds to tune for each size: one row shows it.
    let tree = backend != BackendName::Cuda || is(&[Table]);
    let million = is(&[Orthogonal, Triangular, Companion]);
    let largest = if backend == BackendName::Wgpu { LARGEST_BOUND } else { LARGEST_STACKED };

    // A billion symbols take 4 GB, which is more than wgpu can bind.
    let fits = backend != BackendName::Wgpu || workload.len < BILLION[0];
    let is_general = is(&[Stack, Odd, Batch, Train, Prefixes, Affine, Log, Crf, Apply, Lookup])
        || is(&[Total, Marginals, Path, Other, Long]) && fits;
    let general_name = match (workload.job.source, workload.job.output) {
        (Source::Stack, _) => "ours-dense",
        (Source::Table, _) => "ours-indexed",
        (Source::Markov | Source::Hmm, _) => "ours-markov",
        (Source::List, Output::Power) => "ours-power",
        (Source::List, _) => "ours-dot",
    };

    let mut methods = Vec::new();
    let mut offer = |applies: bool, name, method: Method| {
        methods.extend(applies.then_some((name, method)));
    };
    offer(is(&[Table, Double, Longer, Words]), "ours-indexed", |c, p| indexed::<B>(c, p, Full));
    offer(is(&[Table, Longer]) && fast, "ours-indexed-fast", |c, p| indexed::<B>(c, p, Fast));
    offer(is(&[Table]), "ours-stream", |c, p| streamed::<B>(c, p, Full));
    offer(is(&[Table]) && fast, "ours-stream-fast", |c, p| streamed::<B>(c, p, Fast));
    offer(is(&[Words]) && backend != BackendName::Cpu, "ours-no-words", without_words::<B>);
    offer(is_general, general_name, |c, p| general::measure::<B>(c, p, Full));
    offer(is(&[Stack]) && fast, "ours-dense-fast", |c, p| general::measure::<B>(c, p, Fast));
    let fused = is(&[Random]) || is(&[Other]) && backend != BackendName::Cpu;
    offer(fused, "ours-fused", |c, p| general::measure::<Fused>(c, p, Full));
    offer(is(&[Stack, Odd]) && backend == BackendName::Cuda, "ours-padded", padded::<B>);
    offer(is(&[Complex]), "ours-dense", complex::<B>);
    let is_stream = is(&[Viswanath]) || workload.kind.is_billion();
    offer(is_stream, "ours-stream", |c, p| streamed::<B>(c, p, Full));
    offer(is(&[Likelihood]), "ours-indexed", vectors::likelihood::<B>);
    offer(is(&[Likelihood]), "ours-stream", vectors::streamed_likelihood::<B>);
    offer(is(&[Gaussian]) || million && workload.size <= largest, "ours-dense", scaled_dense::<B>);
    offer(million && workload.size > LARGEST_BOUND, "ours-indexed", scaled_indexed::<B>);
    if workload.faces_a_loop() {
        offer(true, "plain-loop", plain::measure);
        return methods;
    }
    offer(is(&[Table]), "burn-loop", matmul::one_by_one::<B>);
    offer(is(&[Table, Double, Words]) && tree, "burn-tree", matmul::gathering_tree::<B>);
    offer(is(&[Stack, Odd, Batch]) && tree, "burn-tree", matmul::stack_tree::<B>);
    methods
}

/// From indices on the device, with the read-back that checks them.
fn indexed<B: Subject>(
    case: &Case,
    pass: Pass,
    precision: Precision,
) -> Result<Option<Measurement>> {
    let inputs = Indexed::<B>::new(case);
    let word = B::word(&inputs, precision)?;
    let multiply = || Ok(inputs.chain().precision(precision).product::<2>()?);
    let timed = with_memory::<B, _>(pass, multiply, read)?;
    Ok(timed.map(|timed| Measurement { word, ..timed.at(precision) }))
}

fn without_words<B: Subject>(case: &Case, pass: Pass) -> Result<Option<Measurement>> {
    let inputs = Indexed::<B>::new(case);
    product(pass, || B::product_without_words(&inputs))
}

/// From indices on the host to the answer on the host, in a new stream each time.
fn streamed<B: Subject>(
    case: &Case,
    pass: Pass,
    precision: Precision,
) -> Result<Option<Measurement>> {
    let table = table::<B>(case);
    let indices = match pass {
        Pass::Rehearsal => &case.inputs.indices[..case.workload.len.min(REHEARSED_STREAM)],
        _ => &case.inputs.indices,
    };
    let run = || {
        let mut stream = ChainStream::indexed(table.clone())?.precision(precision);
        stream.push_indices(indices)?;
        Ok(stream.partial()?)
    };
    let device = table.device();
    let sample = |partial: Partial| match case.workload.kind {
        kind if kind.is_billion() => vectors::read_polar::<B>(case, &partial),
        kind if kind.is_scaled() => read_scaled(case, partial.to_scaled::<B>(&device)),
        _ => read(partial.to_scaled::<B>(&device).to_tensor()),
    };
    let timed = pass.measure(|| Ok(B::sync(&device)?), run, sample)?;
    Ok(timed.map(|timed| timed.at(precision)))
}

fn scaled_dense<B: Subject>(case: &Case, pass: Pass) -> Result<Option<Measurement>> {
    let stack = dense_stack::<B>(case)?;
    let multiply = || Ok(Chain::new(stack.clone()).scaled_product::<2>()?);
    on_device::<B, _>(pass, multiply, |product| read_scaled(case, product))
}

fn scaled_indexed<B: Subject>(case: &Case, pass: Pass) -> Result<Option<Measurement>> {
    let inputs = Indexed::<B>::new(case);
    let multiply = || Ok(inputs.chain().scaled_product::<2>()?);
    on_device::<B, _>(pass, multiply, |product| read_scaled(case, product))
}

fn padded<B: Subject>(case: &Case, pass: Pass) -> Result<Option<Measurement>> {
    let stack = stack::<B>(case);
    let padded_bytes @ Some(_) = B::padded_bytes(&stack) else { return Ok(None) };
    let timed = product(pass, || Ok(Chain::new(stack.clone()).product::<2>()?))?;
    Ok(timed.map(|timed| Measurement { padded_bytes, ..timed }))
}

fn complex<B: Subject>(case: &Case, pass: Pass) -> Result<Option<Measurement>> {
    let stack = complex_stack::<B>(case)?;
    let multiply = || Ok(ComplexChain::new(stack.clone()).product::<2>()?);
    on_device::<B, _>(pass, multiply, |product| Ok([read(product.re)?, read(product.im)?].concat()))
}
