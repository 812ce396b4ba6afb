//! Times the kernels alone under chosen launch shapes: the evidence for each family's constants.
//!
//! ```sh
//! cargo bench -p burn-chain-ops --features cuda,wgpu --bench shapes -- cuda d=64 d=64,shape=4x4x16x4x16
//! ```
//!
//! After the runtime, each argument is one trial, as comma-separated settings:
//!
//! | Setting | Meaning |
//! |---|---|
//! | `d` | the size of a factor |
//! | `n` | the length; by default about 1 GB of factors |
//! | `b` | the chains in the batch |
//! | `k` | draw the factors from a table of this many |
//! | `complex=1`, `markov=1` | take complex factors; take a transition and weights |
//! | `log=1`, `total=1` | multiply in log space; do so from a start to an end. The error is not checked |
//! | `pitch` | the row stride of the stack |
//! | `left=1` | transpose the factors |
//! | `shape` | rows × vec4s × row groups × column groups × K-tile (× unroll × buffers), rows × depth for the unit fold, or planes × tiles × depth for tensor cores |
//! | `lead` | the most stages that are on their way to tensor cores |
//! | `later` | the tiled fold's shape for partial products |
//! | `fast=1`, `f64=1` | use tensor cores; multiply in f64, with no backward pass |
//! | `chunks`, `chunk_bytes` | the chunks of a block reduce or scan, and the bytes of factors in each |
//! | `warm` | the milliseconds to run before timing |
//! | `prefixes=1`, `backward=1` | yield every prefix; follow each run with its backward pass |
//! | `affine=1` | yield the states of a recurrence with a bias, whose error is not checked |
//! | `spare` | the room for runs that makes a scan parallel in time |
//! | `hmm`, `plane_groups` | 1 for the HMM kernels at any length, 0 for none where time can be parallel; their most plane groups |
//! | `fold` | the largest size that the tiled fold takes |
//! | `resident`, `run`, `radix`, `scan` | what fills a multiprocessor; the longest run, the shortest, and a scan's shortest |

mod inputs;
mod timing;

use std::collections::HashMap;

use burn_chain_ops::{Gpu, MmaShape, Scalar, Semiring, TiledShape, Tuning, UnitShape};
use cubecl::prelude::*;

use inputs::{Input, Source, Spec};
use timing::{Goal, Work};

fn tiled_shape(numbers: &[usize], scalar: Scalar) -> TiledShape {
    let &[rows, vec4s, down, across, k_tile, ref rest @ ..] = numbers else {
        panic!("a shape has two or three numbers, or five to seven")
    };
    let shape = TiledShape::new([rows, vec4s], [down, across], k_tile);
    let unroll = rest.first().copied().unwrap_or(shape.unroll);
    TiledShape { unroll, buffers: rest.get(1).copied().unwrap_or(shape.buffers), ..shape }
        .for_bytes(scalar.bytes())
}

#[allow(dead_code, reason = "unused when no runtime's feature is on")]
fn run<R: Runtime>(trials: &[String]) {
    let gpu = Gpu::new(R::client(&Default::default()));
    let mut prepared: Option<(Input, Spec, Option<Vec<f64>>)> = None;
    for trial in trials {
        let settings: HashMap<_, _> =
            trial.split(',').filter_map(|pair| pair.split_once('=')).collect();
        let numbers = |key: &str| {
            settings.get(key).map(|text| {
                text.split('x').map(|n| n.parse().expect("a number")).collect::<Vec<usize>>()
            })
        };
        let number = |key: &str| numbers(key).map(|all| all[0]);
        let is_set = |key: &str| number(key) == Some(1);
        let size = number("d").expect("each trial sets d");
        let length = number("n").unwrap_or(((1 << 28) / (size * size)).next_power_of_two());
        let input = Input {
            size,
            length,
            chains: number("b").unwrap_or(1),
            source: match number("k") {
                Some(entries) => Source::Table(entries),
                None if is_set("complex") => Source::Complex,
                None if is_set("markov") => Source::Markov,
                None => Source::Stack,
            },
            pitch: number("pitch").unwrap_or(size),
            left: is_set("left"),
            scalar: if is_set("f64") { Scalar::F64 } else { Scalar::F32 },
        };
        prepared.take_if(|(last, ..)| *last != input);
        let (_, spec, row) = prepared.get_or_insert_with(|| {
            let (spec, row) = input.prepare(&gpu.client);
            (input, spec, row)
        });

        let mut tuning = Tuning::default();
        match numbers("shape").as_deref() {
            Some(&[rows, depth]) => {
                (tuning.forced.unit, tuning.unit.largest_size) =
                    (Some(UnitShape { size, rows, depth, copies: 1 }), size)
            }
            Some(&[planes, tiles, depth]) => {
                tuning.forced.mma = Some(MmaShape::new(size, planes, tiles, depth));
            }
            Some(numbers) => {
                (tuning.forced.tiled, tuning.unit.largest_size) =
                    (Some(tiled_shape(numbers, input.scalar)), 0)
            }
            None => {}
        }
        tuning.forced.later = numbers("later").map(|numbers| tiled_shape(&numbers, input.scalar));
        tuning.block.chunks = number("chunks").unwrap_or(tuning.block.chunks);
        tuning.block.chunk_bytes = number("chunk_bytes").unwrap_or(tuning.block.chunk_bytes);
        if is_set("fast") {
            (tuning.mma.least_stack_size, tuning.mma.least_table_size) = (0, 0);
        }
        tuning.mma.lead = number("lead").unwrap_or(tuning.mma.lead);
        tuning.tiled.largest_size = number("fold").unwrap_or(tuning.tiled.largest_size);
        tuning.forced.resident_cubes = number("resident");
        tuning.unit.resident = number("resident").unwrap_or(tuning.unit.resident);
        tuning.longest_run = number("run").unwrap_or(tuning.longest_run);
        tuning.unit.shortest_run = number("radix").unwrap_or(tuning.unit.shortest_run);
        tuning.tiled.shortest_run = number("radix").unwrap_or(tuning.tiled.shortest_run);
        tuning.scan_run = number("scan").unwrap_or(tuning.scan_run);
        tuning.unit_spare = number("spare").unwrap_or(tuning.unit_spare);
        tuning.cube_spare = number("spare").unwrap_or(tuning.cube_spare);
        tuning.forced.hmm_groups = number("plane_groups");
        match number("hmm") {
            Some(0) => (tuning.hmm.long_steps, tuning.hmm.spare_runs) = (0, 0),
            Some(_) => tuning.hmm.long_steps = usize::MAX,
            None => {}
        }
        let goals =
            [("prefixes", Goal::Prefixes), ("affine", Goal::Affine), ("total", Goal::Total)];
        let work = Work {
            scalar: input.scalar,
            goal: goals.into_iter().find(|(key, _)| is_set(key)).map_or(Goal::Product, |set| set.1),
            backward: is_set("backward"),
            warm_up: number("warm").unwrap_or(0) as f64,
        };
        let real = !is_set("log") && !is_set("total");
        let semiring = if real { Semiring::Real } else { Semiring::Log };
        let mut spec = spec.clone();
        (spec.options.fast, spec.options.semiring) = (is_set("fast"), semiring);
        match work.measure(&gpu, &tuning, spec, row.as_deref().filter(|_| real)) {
            Ok(figures) => println!("{trial:52} {figures}"),
            Err(error) => println!("{trial:52} failed: {error}"),
        }
    }
}

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    match arguments.first().map(String::as_str) {
        #[cfg(feature = "cuda")]
        Some("cuda") => run::<cubecl::cuda::CudaRuntime>(&arguments[1..]),
        #[cfg(feature = "wgpu")]
        Some("wgpu") => run::<cubecl::wgpu::WgpuRuntime>(&arguments[1..]),
        _ => eprintln!("Name a runtime whose feature is on (cuda or wgpu), then the trials."),
    }
}
