//! `burn-chain demo`: streams random chains over tables whose products are known.

mod known;
mod mixing;
mod mod101;
mod report;
mod sizing;

use std::io::{self, Write};
use std::slice;
use std::time::{Duration, Instant};

use burn::backend::Flex;
use burn::tensor::{Tensor, TensorData};
use burn_chain::{ChainBackend, ChainStream, Partial, Precision};
use clap::ValueEnum;
use cubecl::Runtime;
use cubecl::cuda::CudaRuntime;
use cubecl::wgpu::WgpuRuntime;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};

pub use known::ChainName;

use crate::devices::{BackendName, BareCuda, BareWgpu, Device};
use crate::kernel_cache::KernelCache;
use crate::{PrecisionName, Result, progress, spelling};
use known::Known;
use mod101::{SIZE, TABLE_LEN};
use report::{Memory, Report};

const INDEX_SEED: u64 = 102;
const PUSH_LEN: u64 = 1 << 18;
/// A sample is a round trip to the device's thread.
const SAMPLE_EVERY: Duration = Duration::from_millis(100);

/// Reads how much memory a device holds, where its backend keeps count.
type MemoryProbe<D> = fn(&D) -> Result<Option<Memory>>;

/// Runs one chain, or else each in turn, and prints its report. A product past the tolerance is an
/// error.
pub fn run(
    chain: Option<ChainName>,
    backend: Option<BackendName>,
    length: Option<u64>,
    precision: PrecisionName,
) -> Result<()> {
    let kernels = KernelCache::start(backend, 0, ("demo", spelling(precision)));
    let (device, choice) = match backend {
        Some(backend) => (Device::open(backend)?, ""),
        None => (Device::best(0, |reason| eprintln!("note: {reason}")), " (the best present)"),
    };
    let mut out = io::stdout();
    writeln!(out, "device     {}", device.name)?;
    writeln!(out, "backend    {}{choice}", device.backend)?;
    writeln!(out, "precision  {}", spelling(precision))?;

    let precision = precision.into();
    for &name in chain.as_ref().map_or(ChainName::value_variants(), slice::from_ref) {
        let (known, name) = (Known::new(name), spelling(name));
        writeln!(
            out,
            "\nchain      {name}: {SIZE}×{SIZE} f32 matrices, drawn from a table of {TABLE_LEN}"
        )?;
        let report = match device.backend {
            BackendName::Cuda => {
                measure::<BareCuda>(known, length, precision, pooled_memory::<CudaRuntime>)
            }
            BackendName::Wgpu => {
                measure::<BareWgpu>(known, length, precision, pooled_memory::<WgpuRuntime>)
            }
            BackendName::Cpu => measure::<Flex>(known, length, precision, |_| Ok(None)),
        }?;
        write!(out, "{report}")?;
        writeln!(out, "result     {}", report.verdict()?)?;
    }
    kernels.into_iter().for_each(KernelCache::save);
    Ok(())
}

fn measure<B: ChainBackend>(
    mut known: Known,
    length: Option<u64>,
    precision: Precision,
    probe: MemoryProbe<B::Device>,
) -> Result<Report> {
    let device = B::Device::default();
    let entries = TensorData::new(known.table(), [TABLE_LEN, SIZE, SIZE]).convert::<f32>();
    let table = Tensor::<B, 3>::from_data(entries, &device);

    let plan = ChainStream::indexed(table.clone())?.precision(precision).plan()?;
    writeln!(io::stdout(), "plan       each whole block: {plan}")?;

    let length = match length {
        Some(length) => length,
        None => sizing::length(|trial| {
            stream(&table, trial, precision, |_| Ok(())).map(|(_, time)| time)
        })?,
    };

    let progress = progress::bar(Some(length))?;
    let mut memory = None;
    let mut next_sample = Instant::now();
    let (partial, elapsed) = stream(&table, length, precision, |pushed| {
        progress.inc(pushed);
        if Instant::now() >= next_sample {
            memory = probe(&device)?.map(|now| memory.map_or(now, |peak| now.max(peak)));
            next_sample = Instant::now() + SAMPLE_EVERY;
        }
        Ok(())
    })?;

    // The check may take as long as a card does, so it draws the indices again, off the clock.
    draw_pushes(length, |indices| {
        known.track(indices);
        Ok(())
    })?;
    let (error, tolerance) = (known.error(&partial), known.tolerance(length, precision));
    Ok(Report { factors: length, elapsed, error, tolerance, memory })
}

/// Multiplies `length` random entries of the table in a new stream. The time covers everything
/// from host indices to the answer on the host: drawing them, `after_push` and compiling kernels.
fn stream<B: ChainBackend>(
    table: &Tensor<B, 3>,
    length: u64,
    precision: Precision,
    mut after_push: impl FnMut(u64) -> Result<()>,
) -> Result<(Partial, Duration)> {
    let start = Instant::now();
    let mut stream = ChainStream::indexed(table.clone())?.precision(precision);
    draw_pushes(length, |indices| {
        stream.push_indices(indices)?;
        after_push(indices.len() as u64)
    })?;
    let partial = stream.partial()?;
    Ok((partial, start.elapsed()))
}

/// Hands over `length` random indices, a push at a time. They are the same in every call.
fn draw_pushes(length: u64, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(INDEX_SEED);
    let mut buffer = vec![0; length.min(PUSH_LEN) as usize];
    (0..length).step_by(PUSH_LEN as usize).try_for_each(|drawn| {
        let indices = &mut buffer[..(length - drawn).min(PUSH_LEN) as usize];
        draw(indices, &mut rng);
        take(indices)
    })
}

/// Four indices from each 64 random bits, so that the host stays well ahead of any device.
fn draw(indices: &mut [u8], rng: &mut Xoshiro256PlusPlus) {
    for four in indices.chunks_mut(4) {
        let mut bits = rng.next_u64();
        for index in four {
            *index = (((bits & 0xffff) * TABLE_LEN as u64) >> 16) as u8;
            bits >>= 16;
        }
    }
}

fn pooled_memory<R: Runtime>(device: &R::Device) -> Result<Option<Memory>> {
    let usage = R::client(device).memory_usage()?;
    Ok(Some(Memory { in_use: usage.bytes_in_use, reserved: usage.bytes_reserved }))
}
