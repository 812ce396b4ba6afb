//! Times the kernels alone under chosen launch shapes: the evidence for `tuning.rs`.
//!
//! ```sh
//! cargo bench -p burn-chain-ops --features cuda,wgpu --bench shapes -- cuda d=64 d=64,shape=4x4x16x4x16
//! ```
//!
//! After the runtime, each argument is one trial, as comma-separated settings:
//!
//! | Setting | Meaning |
//! |---|---|
//! | `d` | the side of a factor |
//! | `n` | the length; by default about 1 GB of factors |
//! | `b` | the chains in the batch |
//! | `k` | draw the factors from a table of this many |
//! | `complex=1`, `markov=1` | take complex factors; take a transition and weights |
//! | `log=1`, `total=1` | multiply in log space; do so from a start to an end. The error is not checked |
//! | `pitch` | the row stride of the stack |
//! | `left=1` | transpose the factors |
//! | `shape` | rows × quads × row groups × column groups × slab (× stretch × buffers), rows × depth for the unit fold, or planes × tiles × depth for tensor cores |
//! | `later` | the cube fold's shape for partial products |
//! | `fast=1`, `f64=1` | use tensor cores; multiply in f64, with no backward pass |
//! | `team`, `member` | the members of a team, and the bytes that each folds |
//! | `warm` | the milliseconds to run before timing |
//! | `prefixes=1`, `backward=1` | yield every prefix; follow each run with its backward pass |
//! | `affine=1` | yield the states of a recurrence with a bias, whose error is not checked |
//! | `spare` | the room for runs that makes a scan parallel in time |
//! | `trellis`, `crews` | 1 for a trellis at any length, 0 for none where time can be parallel; its most crews |
//! | `fold` | the largest side that the cube fold takes |
//! | `resident`, `run`, `radix`, `scan` | what fills a multiprocessor; the longest run, the shortest, and a scan's shortest |

mod inputs;
mod timing;

use std::collections::HashMap;

use burn_chain_ops::{Chains, CubeShape, Engine, Scalar, Semiring, TensorShape, UnitShape};
use cubecl::prelude::*;

use inputs::{Input, Source};
use timing::{Goal, Work};

fn cube_shape(numbers: &[usize], scalar: Scalar) -> CubeShape {
    let &[rows, quads, down, across, slab, ref rest @ ..] = numbers else {
        panic!("a shape has two or three numbers, or five to seven")
    };
    let shape = CubeShape::new([rows, quads], [down, across], slab);
    let stretch = rest.first().copied().unwrap_or(shape.stretch);
    CubeShape { stretch, buffers: rest.get(1).copied().unwrap_or(shape.buffers), ..shape }
        .for_bytes(scalar.bytes())
}

#[allow(dead_code, reason = "unused when no runtime's feature is on")]
fn run<R: Runtime>(trials: &[String]) {
    let client = R::client(&Default::default());
    let mut prepared: Option<(Input, Chains, Option<Vec<f64>>)> = None;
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
        let (_, chains, row) = prepared.get_or_insert_with(|| {
            let (chains, row) = input.prepare(&client);
            (input, chains, row)
        });

        let mut engine = Engine::new(client.clone());
        let tuning = &mut engine.tuning;
        match numbers("shape").as_deref() {
            Some(&[rows, depth]) => {
                (tuning.unit_shape, tuning.unit_size) =
                    (Some(UnitShape { size, rows, depth, copies: 1, team: 1 }), size)
            }
            Some(&[planes, tiles, depth]) => {
                tuning.tensor_shape = Some(TensorShape::new(size, planes, tiles, depth));
            }
            Some(numbers) => {
                (tuning.cube_shape, tuning.unit_size) = (Some(cube_shape(numbers, input.scalar)), 0)
            }
            None => {}
        }
        tuning.later_shape = numbers("later").map(|numbers| cube_shape(&numbers, input.scalar));
        tuning.team = number("team").unwrap_or(tuning.team);
        tuning.member_bytes = number("member").unwrap_or(tuning.member_bytes);
        if is_set("fast") {
            tuning.tensor_sizes = [0; 2];
        }
        tuning.cube_size = number("fold").unwrap_or(tuning.cube_size);
        tuning.resident_cubes = number("resident");
        tuning.resident_units = number("resident").unwrap_or(tuning.resident_units);
        tuning.longest_run = number("run").unwrap_or(tuning.longest_run);
        tuning.unit_run = number("radix").unwrap_or(tuning.unit_run);
        tuning.cube_run = number("radix").unwrap_or(tuning.cube_run);
        tuning.scan_run = number("scan").unwrap_or(tuning.scan_run);
        tuning.unit_spare = number("spare").unwrap_or(tuning.unit_spare);
        tuning.cube_spare = number("spare").unwrap_or(tuning.cube_spare);
        tuning.trellis_crews = number("crews");
        match number("trellis") {
            Some(0) => (tuning.trellis_steps, tuning.trellis_spare) = (0, 0),
            Some(_) => tuning.trellis_steps = usize::MAX,
            None => {}
        }
        let goals =
            [("prefixes", Goal::Prefixes), ("affine", Goal::Affine), ("total", Goal::Total)];
        let work = Work {
            side: size,
            goal: goals.into_iter().find(|(key, _)| is_set(key)).map_or(Goal::Product, |set| set.1),
            backward: is_set("backward"),
            warm_up: number("warm").unwrap_or(0) as f64,
        };
        let real = !is_set("log") && !is_set("total");
        let semiring = if real { Semiring::Real } else { Semiring::Log };
        let chains = chains.clone().fast(is_set("fast")).in_semiring(semiring);
        match work.measure(&engine, chains, row.as_deref().filter(|_| real)) {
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
