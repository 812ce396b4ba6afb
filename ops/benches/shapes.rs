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
//! | `fold` | the largest side that the cube fold takes |
//! | `resident`, `run`, `radix`, `scan` | what fills a multiprocessor; the longest run, the shortest, and a scan's shortest |

use std::collections::HashMap;
use std::fs::File;
use std::time::Instant;

use burn_chain_ops::{
    Chains, CubeShape, Engine, Job, Plan, Scalar, TensorShape, UnitShape, View, Yield,
};
use cubecl::bytes::Bytes;
use cubecl::ir::{ElemType, UIntKind};
use cubecl::prelude::*;
use rand::prelude::*;

/// The settings that decide the input.
#[derive(Debug, Clone, Copy, PartialEq)]
struct Input {
    size: usize,
    length: usize,
    chains: usize,
    table: Option<usize>,
    pitch: usize,
    left: bool,
    scalar: Scalar,
}

/// What a trial times.
struct Work {
    result: Yield,
    affine: bool,
    backward: bool,
    warm_up: f64,
}

/// Dense orthogonal matrices: reflections in random planes.
fn reflections(rng: &mut StdRng, count: usize, Input { size, pitch, .. }: Input) -> Vec<Vec<f32>> {
    let mut reflection = || {
        let normal: Vec<f64> = (0..size).map(|_| rng.random_range(-1.0..1.0)).collect();
        let scale = 2.0 / normal.iter().map(|x| x * x).sum::<f64>();
        let entry = |(i, j)| {
            if j < size { f64::from(i == j) - scale * normal[i] * normal[j] } else { f64::NAN }
        };
        (0..size * pitch).map(|at| entry((at / pitch, at % pitch)) as f32).collect()
    };
    (0..count).map(|_| reflection()).collect()
}

/// The chains, and the first row of the first product by an f64 loop.
fn prepare<R: Runtime>(client: &ComputeClient<R>, input: Input) -> (Chains, Vec<f64>) {
    let Input { size, length, chains, pitch, .. } = input;
    let mut rng = StdRng::seed_from_u64(0);
    let table = reflections(&mut rng, input.table.unwrap_or(64), input);
    let letters: Vec<u32> =
        (0..chains * length).map(|_| rng.random_range(0..table.len() as u32)).collect();

    let mut row: Vec<f64> = (0..size).map(|at| f64::from(at == 0)).collect();
    let mut next = row.clone();
    for &letter in &letters[..length] {
        next.fill(0.0);
        for (x, line) in row.iter().zip(table[letter as usize].chunks(pitch)) {
            next.iter_mut().zip(line).for_each(|(sum, &y)| *sum += x * f64::from(y));
        }
        std::mem::swap(&mut row, &mut next);
    }

    let view = |values: Vec<f32>, tables: usize, count: usize| {
        let strides = [count * size * pitch, size * pitch, pitch, 1];
        let handle = client.create(match input.scalar {
            Scalar::F64 => Bytes::from_elems(values.into_iter().map(f64::from).collect()),
            _ => Bytes::from_elems(values),
        });
        View::new(handle, &[tables, count, size, size], &strides, input.scalar)
    };
    let (factors, indices) = if input.table.is_some() {
        let handle = client.create_from_slice(u32::as_bytes(&letters));
        let indices = View::dense(handle, &[chains, length], ElemType::UInt(UIntKind::U32));
        (view(table.concat(), 1, table.len()), Some(indices))
    } else {
        let stack: Vec<_> = letters.iter().map(|&letter| &table[letter as usize][..]).collect();
        (view(stack.concat(), chains, length), None)
    };
    let chains = Chains::new(factors, indices, &[chains]);
    // A reflection is symmetric, so this changes the reads and not the answer.
    (if input.left { chains.transposed() } else { chains }, row)
}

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
    let mut prepared: Option<(Input, Chains, Vec<f64>)> = None;
    for trial in trials {
        let settings: HashMap<_, _> =
            trial.split(',').filter_map(|pair| pair.split_once('=')).collect();
        let numbers = |key: &str| {
            settings.get(key).map(|text| {
                text.split('x').map(|n| n.parse().expect("a number")).collect::<Vec<usize>>()
            })
        };
        let number = |key: &str| numbers(key).map(|all| all[0]);
        let size = number("d").expect("each trial sets d");
        let length = number("n").unwrap_or(((1 << 28) / (size * size)).next_power_of_two());
        let input = Input {
            size,
            length,
            chains: number("b").unwrap_or(1),
            table: number("k"),
            pitch: number("pitch").unwrap_or(size),
            left: number("left") == Some(1),
            scalar: if number("f64") == Some(1) { Scalar::F64 } else { Scalar::F32 },
        };
        prepared.take_if(|(last, ..)| *last != input);
        let (_, chains, row) = prepared.get_or_insert_with(|| {
            let (chains, row) = prepare(&client, input);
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
        if number("fast") == Some(1) {
            tuning.tensor_sizes = [0; 2];
        }
        let chains = &chains.clone().fast(number("fast") == Some(1));
        tuning.cube_size = number("fold").unwrap_or(tuning.cube_size);
        tuning.resident_cubes = number("resident");
        tuning.resident_units = number("resident").unwrap_or(tuning.resident_units);
        tuning.longest_run = number("run").unwrap_or(tuning.longest_run);
        tuning.unit_run = number("radix").unwrap_or(tuning.unit_run);
        tuning.cube_run = number("radix").unwrap_or(tuning.cube_run);
        tuning.scan_run = number("scan").unwrap_or(tuning.scan_run);
        tuning.unit_spare = number("spare").unwrap_or(tuning.unit_spare);
        let work = Work {
            affine: number("affine") == Some(1),
            result: if number("prefixes") == Some(1) { Yield::Every } else { Yield::Last },
            backward: number("backward") == Some(1),
            warm_up: number("warm").unwrap_or(0) as f64,
        };
        match measure(&engine, chains, row, work) {
            Ok(figures) => println!("{trial:52} {figures}"),
            Err(error) => println!("{trial:52} failed: {error}"),
        }
    }
}

fn measure<R: Runtime>(
    engine: &Engine<R>,
    chains: &Chains,
    row: &[f64],
    work: Work,
) -> Result<String, Box<dyn std::error::Error>> {
    let problem = chains.problem();
    let states = (work.affine || work.result == Yield::Every).then_some(problem.length);
    let rows = (!work.affine).then_some(problem.size);
    let shape: Vec<_> =
        [problem.chains].into_iter().chain(states).chain(rows).chain([problem.size]).collect();
    let ones = |shape: &[usize]| {
        let values = vec![1.0; shape.iter().product()];
        View::dense(engine.client().create_from_slice(f32::as_bytes(&values)), shape, Scalar::F32)
    };
    let job = match work.affine {
        true => {
            Job::vectors(chains.clone(), ones(&[problem.size]), Some(ones(&shape)), Yield::Every)
        }
        false => Job::new(chains.clone(), work.result),
    };
    let mut result = None;
    let mut time = || -> Result<f64, Box<dyn std::error::Error>> {
        // This wakes cubecl's device thread, which may have gone to sleep during the last run.
        cubecl::future::block_on(engine.client().sync())?;
        let start = Instant::now();
        let values = result.insert(engine.run(&job)?).values.clone();
        if work.backward {
            engine.gradients(&job, View::dense(values, &shape, Scalar::F32), None, [true; 6])?;
        }
        cubecl::future::block_on(engine.client().sync())?;
        Ok(start.elapsed().as_secs_f64() * 1e3)
    };
    let cold = time()?;
    // Several processes may compile side by side, but they take turns to be timed.
    let turn = File::create(std::env::temp_dir().join("burn-chain-shapes.lock"))?;
    turn.lock()?;
    // An idle GPU takes a while to raise its clock.
    let mut warming = 0.0;
    while warming < work.warm_up {
        warming += time()?;
    }
    let mut times = (0..7).map(|_| time()).collect::<Result<Vec<_>, _>>()?;
    drop(turn);
    times.sort_by(f64::total_cmp);
    let figures = format!("{:8.3} ms  cold {cold:5.0}", times[times.len() / 2]);
    if work.affine {
        return Ok(figures);
    }
    let values = result.expect("there were runs").values;
    // The first chain's product is its last state.
    let matrix = (problem.scalar.bytes() * problem.size * problem.size) as u64;
    let before = states.map_or(0, |states| states as u64 - 1) * matrix;
    let after = values.size_in_used() - before - matrix;
    let bytes = engine.client().read_one(values.offset_start(before).offset_end(after))?;
    let got = match problem.scalar {
        Scalar::F64 => f64::from_bytes(&bytes).to_vec(),
        _ => f32::from_bytes(&bytes).iter().map(|&entry| entry.into()).collect(),
    };
    let squares = row.iter().zip(got).map(|(want, got)| (got - want).powi(2));
    let error = (squares.sum::<f64>() / row.iter().map(|x| x * x).sum::<f64>()).sqrt();
    let plan = Plan::new(&problem, &engine.limits, &engine.tuning)?;
    Ok(format!("{figures}  error {error:.0e}  {plan}"))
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
