//! Lengths and batch sizes are run-time values. cubecl reads its log settings once, so the kernels
//! are counted in a child process, which runs only this test.

use std::process::Command;
use std::time::Duration;
use std::{env, fs, thread};

use burn_chain_ops::{Chains, Engine, Job, Scalar, Semiring, View, Yield};
use cubecl::ir::{ElemType, IntKind};
use cubecl::prelude::*;

use crate::Test;
use crate::support::{indices, upload};

/// Set in the child, to the log's path.
const CHILD: &str = "BURN_CHAIN_KERNEL_LOG";
/// Half as many as the lengths that are tried. Building words takes most of them.
const FEW: usize = 12;

/// Makes some calls on so many chains of such a length.
type Exercise<R> = fn(&Engine<R>, usize, usize);

pub fn tests<R: Runtime>(runtime: &str) -> Vec<Test<R>> {
    // With the kernels that other lengths and batches may add to those of the first call.
    let cases: [(&str, Exercise<R>, usize); 7] = [
        ("nothing", training, 0),
        ("a_few_at_an_odd_side", product::<R, 3>, FEW),
        ("a_few_for_cubes", product::<R, 10>, FEW),
        ("a_few_for_a_table", table, FEW),
        ("a_few_for_a_recurrence", recurrence, FEW),
        ("a_few_for_a_crf", crf, FEW),
        ("a_few_for_complex_factors", complex, FEW),
    ];
    let listed = cases.map(|(case, exercise, more)| -> Test<R> {
        let name = format!("compilations::new_lengths_and_batches_compile_{case}");
        let whole_name = format!("{runtime}::{name}");
        let test = move |engine| match env::var(CHILD) {
            Ok(log) => count_kernels(&engine, &log, exercise, more),
            Err(_) => run_child(&whole_name),
        };
        (name, Box::new(test))
    });
    listed.into()
}

fn run_child(name: &str) {
    let file = format!("burn-chain-{}-{}.log", std::process::id(), name.replace("::", "-"));
    let log = env::temp_dir().join(file);
    let mut child = Command::new(env::current_exe().unwrap());
    let output = child
        .args(["--exact", name])
        .env(CHILD, &log)
        .env("CUBECL_DEBUG_LOG", &log)
        .output()
        .unwrap();
    let _ = fs::remove_file(log);
    let said = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && said.contains("1 passed"), "{said}");
}

fn ones<R: Runtime>(engine: &Engine<R>, shape: &[usize]) -> View<Scalar> {
    View::dense(upload(engine, &vec![1.0; shape.iter().product()], Scalar::F32), shape, Scalar::F32)
}

/// The product and the prefixes of 2×2 factors, and the product's gradient.
fn training<R: Runtime>(engine: &Engine<R>, count: usize, length: usize) {
    let chains = Chains::new(ones(engine, &[count, length, 2, 2]), None, &[count]);
    engine.run(&Job::new(chains.clone(), Yield::Every)).unwrap();
    let job = Job::new(chains, Yield::Last);
    engine.run(&job).unwrap();
    engine.gradients(&job, ones(engine, &[count, 2, 2]), None, [true; 6]).unwrap();
}

fn product<R: Runtime, const D: usize>(engine: &Engine<R>, count: usize, length: usize) {
    let chains = Chains::new(ones(engine, &[count, length, D, D]), None, &[count]);
    engine.run(&Job::new(chains, Yield::Last)).unwrap();
}

fn table<R: Runtime>(engine: &Engine<R>, count: usize, length: usize) {
    let indices = indices(engine, &vec![1; count * length], &[count, length]);
    let chains = Chains::new(ones(engine, &[2, 2, 2]), Some(indices), &[count]);
    engine.run(&Job::new(chains, Yield::Last)).unwrap();
}

fn recurrence<R: Runtime>(engine: &Engine<R>, count: usize, length: usize) {
    let chains = Chains::new(ones(engine, &[count, length, 2, 2]), None, &[count]);
    let (start, bias) = (ones(engine, &[count, 2]), ones(engine, &[count, length, 2]));
    engine.run(&Job::vectors(chains, start, Some(bias), Yield::Every)).unwrap();
}

/// The total of a Markov chain in log space, and its gradients.
fn crf<R: Runtime>(engine: &Engine<R>, count: usize, length: usize) {
    let chains = Chains::markov(ones(engine, &[2, 2]), ones(engine, &[count, length, 2]), &[count]);
    let edge = ones(engine, &[2]);
    let job = Job::vectors(chains.in_semiring(Semiring::Log), edge.clone(), None, Yield::Last);
    let job = job.ending(edge);
    engine.run(&job).unwrap();
    engine.gradients(&job, ones(engine, &[count, 1]), None, [true; 6]).unwrap();
}

fn complex<R: Runtime>(engine: &Engine<R>, count: usize, length: usize) {
    let part = || ones(engine, &[count, length, 1, 1]);
    engine.run(&Job::new(Chains::complex(part(), part(), &[count]), Yield::Last)).unwrap();
}

/// The kernels compiled so far. The log is written in the background, so this compiles a marker,
/// the search through `rank` axes that do not merge, and waits for it to appear.
fn logged<R: Runtime>(engine: &Engine<R>, log: &str, rank: usize) -> usize {
    let shape = vec![2; rank];
    let strides: Vec<_> = (0..rank).map(|axis| 1 << axis).collect();
    let handle = engine.client().create_from_slice(i32::as_bytes(&[0; 4]));
    engine
        .first_stray(&View::new(handle, &shape, &strides, ElemType::Int(IntKind::I32)), 1)
        .unwrap();
    for _ in 0..6000 {
        let text = fs::read_to_string(log).unwrap_or_default();
        let names: Vec<_> = text.lines().filter(|line| line.starts_with("name: ")).collect();
        if names.iter().filter(|name| name.contains("FindStray")).count() == rank {
            return names.len() - rank;
        }
        thread::sleep(Duration::from_millis(10));
    }
    panic!("the log never showed the marker");
}

fn count_kernels<R: Runtime>(engine: &Engine<R>, log: &str, exercise: Exercise<R>, more: usize) {
    exercise(engine, 2, 5000);
    let first = logged(engine, log, 1);
    for (count, length) in
        [(1, 1), (1, 2), (3, 7), (1, 33), (5, 100), (64, 129), (1000, 3), (1, 70_001)]
    {
        for extra in 0..3 {
            exercise(engine, count + extra * (count / 2), length + extra * 37);
        }
    }
    assert!(first > 0);
    let added = logged(engine, log, 2) - first;
    assert!(added <= more, "{added} kernels beyond the first {first}");
}
