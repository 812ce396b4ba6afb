//! `burn-chain demo`: streams a random chain over a table whose products are known.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use burn::backend::Flex;
use burn::tensor::{Tensor, TensorData};
use burn_chain::{ChainBackend, ChainStream, Partial, Precision};
use cubecl::Runtime;
use cubecl::cuda::CudaRuntime;
use cubecl::wgpu::WgpuRuntime;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};

use crate::devices::{BackendName, BareCuda, BareWgpu, Device};
use crate::mod101::{Mod101, SIZE, TABLE_LEN};
use crate::report::{Memory, Report};
use crate::{PrecisionName, Result, progress, sizing, spelling};

const TABLE_SEED: u64 = 101;
const INDEX_SEED: u64 = 102;
const PUSH_LEN: u64 = 1 << 18;
/// A sample is a round trip to the device's thread.
const SAMPLE_EVERY: Duration = Duration::from_millis(100);

/// Reads how much memory a device holds, where its backend keeps count.
type MemoryProbe<D> = fn(&D) -> Result<Option<Memory>>;

/// Runs the demo and prints its report. A product past the tolerance is an error.
pub fn run(
    backend: Option<BackendName>,
    length: Option<u64>,
    precision: PrecisionName,
) -> Result<()> {
    let (device, choice) = match backend {
        Some(backend) => (Device::open(backend)?, ""),
        None => (Device::best(|reason| eprintln!("note: {reason}")), " (the best present)"),
    };
    let mut out = io::stdout();
    writeln!(out, "device     {}", device.name)?;
    writeln!(out, "backend    {}{choice}", device.backend)?;
    writeln!(out, "chain      {SIZE}×{SIZE} f32 matrices, drawn from a table of {TABLE_LEN}")?;
    writeln!(out, "precision  {}", spelling(precision))?;

    let precision = precision.into();
    let report = match device.backend {
        BackendName::Cuda => measure::<BareCuda>(length, precision, pooled_memory::<CudaRuntime>),
        BackendName::Wgpu => measure::<BareWgpu>(length, precision, pooled_memory::<WgpuRuntime>),
        BackendName::Cpu => measure::<Flex>(length, precision, |_| Ok(None)),
    }?;
    write!(out, "{report}")?;
    writeln!(out, "result     {}", report.verdict()?)?;
    Ok(())
}

fn measure<B: ChainBackend>(
    length: Option<u64>,
    precision: Precision,
    probe: MemoryProbe<B::Device>,
) -> Result<Report> {
    let device = B::Device::default();
    let mut known = Mod101::new(TABLE_SEED);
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
        known.track(pushed);
        progress.inc(pushed.len() as u64);
        if Instant::now() >= next_sample {
            memory = probe(&device)?.map(|now| memory.map_or(now, |peak| now.max(peak)));
            next_sample = Instant::now() + SAMPLE_EVERY;
        }
        Ok(())
    })?;
    Ok(Report { factors: length, elapsed, error: known.error(&values(&partial)), memory })
}

/// Multiplies `length` random entries of the table in a new stream. The time covers everything
/// from host indices to the answer on the host: drawing them, `after_push` and compiling kernels.
fn stream<B: ChainBackend>(
    table: &Tensor<B, 3>,
    length: u64,
    precision: Precision,
    mut after_push: impl FnMut(&[u8]) -> Result<()>,
) -> Result<(Partial, Duration)> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(INDEX_SEED);
    let mut buffer = vec![0; length.min(PUSH_LEN) as usize];

    let start = Instant::now();
    let mut stream = ChainStream::indexed(table.clone())?.precision(precision);
    for pushed in (0..length).step_by(PUSH_LEN as usize) {
        let indices = &mut buffer[..(length - pushed).min(PUSH_LEN) as usize];
        draw(indices, &mut rng);
        stream.push_indices(indices)?;
        after_push(indices)?;
    }
    let partial = stream.partial()?;
    Ok((partial, start.elapsed()))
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

/// The plain entries of a product, row by row.
fn values(partial: &Partial) -> Vec<f64> {
    let rows = partial.mantissa().chunks(partial.size()).zip(partial.exponents());
    rows.flat_map(|(row, &exponent)| row.iter().map(move |x| x * (exponent as f64).exp2()))
        .collect()
}

fn pooled_memory<R: Runtime>(device: &R::Device) -> Result<Option<Memory>> {
    let usage = R::client(device).memory_usage()?;
    Ok(Some(Memory { in_use: usage.bytes_in_use, reserved: usage.bytes_reserved }))
}
