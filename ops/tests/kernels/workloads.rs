//! Everyday calls under the default tuning: the kernels that they compile, and the memory that they use.
//!
//! Lengths and batch sizes are run-time values. cubecl reads its log settings once, so the kernels are
//! counted in a child process, which runs only that test.

use std::time::Duration;
use std::{env, fs, thread};

use burn_chain_ops::{Chains, Factors, Options, Semiring, View, Yield, first_out_of_range, run};
use cubecl::ir::{ElemType, IntKind};
use cubecl::prelude::*;

use crate::rig::{Rig, SLACK, Spec, yielding};
use crate::{Test, run_child};

/// A child finds the log's path in this variable.
const CHILD: &str = "BURN_CHAIN_KERNEL_LOG";
/// This is half as many as the lengths that are tried. Building words takes most of them.
const FEW: usize = 12;

/// It makes some calls on so many chains of such a length.
type Workload<R> = fn(&Rig<R>, usize, usize);

pub fn tests<R: Runtime>(runtime: &str) -> Vec<Test<R>> {
    // Each comes with the kernels that other lengths and batches may add to those of its first call.
    let workloads: [(&str, Workload<R>, usize); 7] = [
        ("training", training, 0),
        ("an_odd_size", |rig, count, length| drop(rig.run(&stack(rig, count, length, 3))), FEW),
        ("a_tiled_fold", |rig, count, length| drop(rig.run(&stack(rig, count, length, 10))), FEW),
        ("a_table", table, FEW),
        ("a_recurrence", recurrence, FEW),
        ("a_crf", crf, FEW),
        ("a_complex_stack", complex, FEW),
    ];
    let mut tests = vec![Test::new("scratch::the_meter_counts_what_is_held", meter_counts)];
    for (workload, call, more) in workloads {
        let name = format!("compilations::new_lengths_of_{workload}_add_at_most_{more}");
        let own = format!("{runtime}::{name}");
        let file = format!("burn-chain-{}-{runtime}-{workload}.log", std::process::id());
        tests.push(Test::new(name, move |rig| match env::var(CHILD) {
            Ok(log) => count_kernels(&rig, &log, call, more),
            Err(_) => {
                let log = env::temp_dir().join(file);
                run_child(&own, |child| child.env(CHILD, &log).env("CUBECL_DEBUG_LOG", &log));
                let _ = fs::remove_file(log);
            }
        }));
        let name = format!("scratch::the_bound_is_close_for_{workload}");
        tests.push(Test::new(name, move |rig| call(&Rig { slack: Some(SLACK), ..rig }, 4, 20_000)));
    }
    tests
}

/// A product's scratch and its result stop counting when they are dropped, and not before.
fn meter_counts<R: Runtime>(rig: Rig<R>) {
    let ((gpu, meter), chains) = (rig.metered(), Chains::new(stack(&rig, 2, 5000, 2)));
    let product = || run(&gpu, &rig.tuning, &chains).unwrap().values;
    let (result, peak) = (product().size_in_used(), meter.peak());
    let held = product();
    assert!(peak > result && meter.peak() == peak, "{meter:?}");
    drop((product(), held));
    assert_eq!(meter.peak(), peak + result);
}

fn stack<R: Runtime>(rig: &Rig<R>, count: usize, length: usize, size: usize) -> Spec {
    rig.stack(&vec![1.0; count * length * size * size], count, size)
}

/// It takes the prefixes and the product of 2×2 factors, and the product's gradient.
fn training<R: Runtime>(rig: &Rig<R>, count: usize, length: usize) {
    let spec = stack(rig, count, length, 2);
    rig.run(&yielding(spec.clone(), Yield::Every));
    rig.run(&spec);
    rig.gradients(&spec, rig.ones(&[count, 2, 2]));
}

fn table<R: Runtime>(rig: &Rig<R>, count: usize, length: usize) {
    let indices = rig.integers(&vec![1; count * length], &[count, length]);
    let factors = Factors::Table { table: rig.ones(&[2, 2, 2]), indices };
    rig.run(&Spec::of(factors, Options::new(&[count], length, 2)));
}

fn recurrence<R: Runtime>(rig: &Rig<R>, count: usize, length: usize) {
    let (start, bias) = (Some(rig.ones(&[count, 2])), Some(rig.ones(&[count, length, 2])));
    rig.run(&yielding(Spec { start, bias, ..stack(rig, count, length, 2) }, Yield::Every));
}

/// It takes the total of a Markov chain in log space, and its gradients.
fn crf<R: Runtime>(rig: &Rig<R>, count: usize, length: usize) {
    let (transition, weights) = (rig.ones(&[2, 2]), rig.ones(&[count, length, 2]));
    let options = Options { semiring: Semiring::Log, ..Options::new(&[count], length, 2) };
    let mut spec = Spec::of(Factors::Markov { transition, weights, symbols: None }, options);
    (spec.start, spec.end) = (Some(rig.ones(&[2])), Some(rig.ones(&[2])));
    rig.run(&spec);
    rig.gradients(&spec, rig.ones(&[count, 1]));
}

fn complex<R: Runtime>(rig: &Rig<R>, count: usize, length: usize) {
    let [re, im] = [(); 2].map(|()| rig.ones(&[count, length, 1, 1]));
    rig.run(&Spec::of(Factors::Complex { re, im }, Options::new(&[count], length, 2)));
}

/// The kernels compiled so far. The log is written in the background, so this compiles a marker,
/// the search through `rank` axes that do not merge, and waits for it to appear.
fn logged<R: Runtime>(rig: &Rig<R>, log: &str, rank: usize) -> usize {
    let strides: Vec<_> = (0..rank).map(|axis| 1 << axis).collect();
    let zeros =
        View::new(rig.upload(&[0.0; 4]), &vec![2; rank], &strides, ElemType::Int(IntKind::I32));
    first_out_of_range(&rig.gpu, &zeros, 1).unwrap();
    for _ in 0..6000 {
        let text = fs::read_to_string(log).unwrap_or_default();
        let names: Vec<_> = text.lines().filter(|line| line.starts_with("name: ")).collect();
        if names.iter().filter(|name| name.contains("FindOutOfRange")).count() == rank {
            return names.len() - rank;
        }
        thread::sleep(Duration::from_millis(10));
    }
    panic!("the log never showed the marker");
}

fn count_kernels<R: Runtime>(rig: &Rig<R>, log: &str, call: Workload<R>, more: usize) {
    call(rig, 2, 5000);
    let first = logged(rig, log, 1);
    let batches = [(1, 1), (1, 2), (3, 7), (1, 33), (5, 100), (64, 129), (1000, 3), (1, 70_001)];
    for (count, length) in batches {
        (0..3).for_each(|extra| call(rig, count + extra * (count / 2), length + extra * 37));
    }
    let added = logged(rig, log, 2) - first;
    assert!(first > 0 && added <= more, "{added} kernels beyond the first {first}");
}
