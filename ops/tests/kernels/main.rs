//! Every kernel family under forced plans and odd layouts, with each call's memory held to its plan's bound.
//!
//! `BURN_CHAIN_BACKENDS` names the runtimes to use, `flex,wgpu` by default. The tests of any other, and
//! those that need what the device lacks, are reported as ignored. `BURN_CHAIN_SHARD=i/n` keeps the i-th
//! of n shares of the tests that the filters leave; i counts from 0.

#![cfg_attr(not(any(feature = "wgpu", feature = "cuda")), allow(dead_code, unused_mut))]

mod autotune;
mod budget;
mod complex;
mod dot_range;
mod exact;
mod failures;
mod far;
#[cfg(feature = "wgpu")]
mod foreign;
mod forget;
mod layouts;
mod long_hmm;
mod marks;
mod mma;
mod multi_dot;
mod no_room;
mod powers;
mod products;
mod reference;
mod rig;
mod scans;
mod sequences;
mod shard;
mod small_logs;
mod spread;
mod staged;
mod stratify;
mod strips;
mod sums;
mod workloads;

use std::env;
use std::process::Command;

use cubecl::prelude::*;
use libtest_mimic::{Arguments, Completion, Trial};

use rig::Rig;

/// The starts of the names of the tests that a software adapter leaves to a card, unless
/// `BURN_CHAIN_LONG=1`. Each takes about ten seconds or more there, and a quicker test or the `foreign`
/// runtime reaches its family.
const HEAVY: &[&str] = &[
    "budget::holds_for_vectors",
    "compilations::new_lengths_of_a_complex",
    "compilations::new_lengths_of_a_crf",
    "compilations::new_lengths_of_a_recurrence",
    "compilations::new_lengths_of_a_table",
    "compilations::new_lengths_of_a_tiled_fold",
    "compilations::new_lengths_of_an_odd",
    "complex::tiled_12",
    "forget::",
    "marks::a_join_that_cancels",
    "marks::one_large_fold",
    "marks::tiled_in_f64",
    "marks::tiled_one_fold",
    "marks::tree_in_f64",
    "marks::unit_one_fold",
    "products::block_takes_scaled",
    "products::size_10",
    "products::size_15_f64",
    "products::size_33_f64",
    "products::tree_68",
    "products::tree_takes_scaled",
    "scans::log_hmm_1_",
    "scans::log_hmm_2_",
    "scans::log_panels_9_markov",
    "scans::log_sorted",
    "scans::log_unstaged",
    "scans::log_whole_6",
    "scans::maxplus_panels",
    "scans::real_by_block_2_markov",
    "scans::real_by_block_2_scaled",
    "scans::real_by_block_2_stack",
    "scans::real_by_block_3",
    "scans::real_by_tiled_6_markov",
    "scans::real_by_tiled_6_scaled",
    "scans::real_by_tiled_6_stack_matrix_every",
    "scans::real_by_tree_6",
    "scans::real_by_unit_2_markov",
    "scans::real_by_unit_2_repeated",
    "scans::real_by_unit_2_stack",
    "scans::real_by_unit_2_table",
    "scans::real_sorted_false",
    "scans::real_staged_2",
    "scans::real_staged_4",
    "scans::real_staged_9",
    "scans::real_tiles",
    "scratch::the_bound_is_close_for_an_odd",
    "sequences::",
    "small_logs::log_10",
    "small_logs::log_6",
    "small_logs::maxplus_17",
    "strips::a_long",
];

/// What a test needs.
#[derive(Clone, Copy)]
enum Needs {
    Nothing,
    F64,
    TensorCores,
    /// `BURN_CHAIN_LONG=1`, on any device.
    Time,
}

/// A test, which is given the device's own limits and the default tuning.
struct Test<R: Runtime> {
    name: String,
    needs: Needs,
    run: Box<dyn FnOnce(Rig<R>) + Send>,
}

impl<R: Runtime> Test<R> {
    fn new(name: impl AsRef<str>, run: impl FnOnce(Rig<R>) + Send + 'static) -> Self {
        Self { name: name.as_ref().to_lowercase(), needs: Needs::Nothing, run: Box::new(run) }
    }

    fn needing(self, needs: Needs) -> Self {
        Self { needs, ..self }
    }
}

fn is_long() -> bool {
    env::var("BURN_CHAIN_LONG").is_ok_and(|value| value == "1")
}

/// Runs one test in a child process, which `prepare` sets up.
fn run_child(name: &str, prepare: impl FnOnce(&mut Command) -> &mut Command) {
    let mut child = Command::new(env::current_exe().unwrap());
    let output = prepare(child.args(["--exact", name]).env_remove("BURN_CHAIN_SHARD")).output();
    let output = output.unwrap();
    let said = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && said.contains("1 passed"), "{output:?}");
}

fn tests<R: Runtime>(runtime: &'static str) -> Vec<Test<R>> {
    let tests = [
        products::tests::<R>(),
        scans::tests(),
        sequences::tests(),
        staged::tests(),
        small_logs::tests(),
        spread::tests(),
        sums::tests(),
        long_hmm::tests(),
        strips::tests(),
        far::tests(),
        forget::tests(),
        stratify::tests(),
        powers::tests(),
        complex::tests(),
        multi_dot::tests(),
        dot_range::tests(),
        layouts::tests(),
        failures::tests(),
        budget::tests(),
        no_room::tests(),
        marks::tests(),
        workloads::tests(runtime),
        mma::tests(),
        autotune::tests(runtime),
    ];
    tests.into_iter().flatten().collect()
}

/// The tests as trials of `runtime`, which run if it is chosen.
fn trials<R: Runtime>(runtime: &'static str, tests: Vec<Test<R>>) -> impl Iterator<Item = Trial> {
    let chosen = env::var("BURN_CHAIN_BACKENDS").unwrap_or_else(|_| "flex,wgpu".to_owned());
    let ignored = !chosen.split(',').any(|name| name.trim() == runtime);
    tests.into_iter().map(move |Test { name, needs, run }| {
        let heavy =
            runtime != "foreign" && !is_long() && HEAVY.iter().any(|start| name.starts_with(start));
        let run = move || {
            let client = R::client(&Default::default());
            let rig = Rig::new(client.clone());
            match needs {
                Needs::F64 if !rig.gpu.limits.f64 => return Ok(Completion::ignored_with("no f64")),
                Needs::TensorCores if runtime != "cuda" => {
                    return Ok(Completion::ignored_with("only CUDA has tensor cores"));
                }
                Needs::Time if !is_long() => {
                    return Ok(Completion::ignored_with("needs BURN_CHAIN_LONG=1"));
                }
                // Only a software adapter has a budget of loops.
                _ if heavy && rig.gpu.limits.loops < usize::MAX => {
                    return Ok(Completion::ignored_with("needs a real GPU, or BURN_CHAIN_LONG=1"));
                }
                _ => run(rig),
            }
            cubecl::future::block_on(client.sync())?;
            Ok(Completion::Completed)
        };
        Trial::ignorable_test(format!("{runtime}::{name}"), run).with_ignored_flag(ignored)
    })
}

fn main() {
    let mut all = Vec::new();
    #[cfg(feature = "wgpu")]
    {
        all.extend(trials("wgpu", tests::<cubecl::wgpu::WgpuRuntime>("wgpu")));
        all.extend(trials("foreign", foreign::tests(tests("foreign"))));
    }
    #[cfg(feature = "cuda")]
    if const { option_env!("BURN_CHAIN_NO_CUDA").is_none() } {
        all.extend(trials("cuda", tests::<cubecl::cuda::CudaRuntime>("cuda")));
    }
    let arguments = Arguments::from_args();
    all.retain(|trial| !arguments.is_filtered_out(trial));
    libtest_mimic::run(&arguments, shard::of(all)).exit();
}
