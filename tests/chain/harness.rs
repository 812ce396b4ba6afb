//! Turns the generic tests into one trial for each backend, as the environment asks.

use std::env;
use std::process::ExitCode;

use burn_chain::ChainBackend;
use libtest_mimic::{Arguments, Completion, Failed, Trial};

use crate::support::{Outcome, Rig, Skip};

/// Each runtime, and whether its cargo feature is on.
const RUNTIMES: [(&str, bool); 3] = [
    ("flex", cfg!(feature = "flex")),
    ("wgpu", cfg!(feature = "wgpu")),
    ("cuda", cfg!(feature = "cuda")),
];

pub struct Test<B: ChainBackend> {
    /// The function's path, from the crate's name on.
    pub path: &'static str,
    pub run: fn(&Rig<B>) -> Outcome,
}

/// What a test returns: nothing, or an [`Outcome`] if it may not apply.
pub trait IntoOutcome {
    fn into_outcome(self) -> Outcome;
}

impl IntoOutcome for () {
    fn into_outcome(self) -> Outcome {
        Ok(())
    }
}

impl IntoOutcome for Outcome {
    fn into_outcome(self) -> Outcome {
        self
    }
}

pub struct Suite {
    chosen: Vec<String>,
    gpu: bool,
    shard: usize,
    shards: usize,
    trials: Vec<Trial>,
}

impl Suite {
    pub fn from_environment() -> Self {
        let asked = env::var("BURN_CHAIN_BACKENDS").ok();
        let list = asked.as_deref().unwrap_or("flex,wgpu");
        let chosen: Vec<_> = list.split(',').map(|name| name.trim().to_owned()).collect();
        let trials = chosen.iter().filter_map(|name| unbuilt(name, asked.is_some())).collect();

        let gpu = match env::var("BURN_CHAIN_GPU").as_deref() {
            Ok("1") => true,
            Ok("0" | "") | Err(_) => false,
            Ok(other) => panic!("BURN_CHAIN_GPU is `{other}`, expected 0 or 1"),
        };
        let (shard, shards) = env::var("BURN_CHAIN_SHARD").map_or((0, 1), |text| {
            parse_shard(&text).unwrap_or_else(|| {
                panic!("BURN_CHAIN_SHARD is `{text}`, expected i/n with i from 0 to n - 1")
            })
        });
        Self { chosen, gpu, shard, shards, trials }
    }

    /// Adds tests that need no backend.
    pub fn add_host_tests(&mut self, tests: &[(&str, fn())]) {
        for &(name, run) in tests.iter().skip(self.shard).step_by(self.shards) {
            self.trials.push(Trial::test(format!("host::{name}"), move || {
                run();
                Ok(())
            }));
        }
    }

    /// Adds a backend's tests. A test falls in the same shard on every backend, so that a bare
    /// backend and its fused twin compile their kernels once.
    pub fn add<B: ChainBackend>(
        &mut self,
        runtime: &'static str,
        backend: &str,
        tests: Vec<Test<B>>,
        second_device: fn() -> Option<B::Device>,
    ) {
        let chosen = self.chosen.iter().any(|name| name == runtime);
        let gpu = self.gpu && runtime != "flex";
        for Test { path, run } in tests.into_iter().skip(self.shard).step_by(self.shards) {
            let (_, name) = path.split_once("::").expect("a path starts with the crate's name");
            let trial = Trial::ignorable_test(format!("{backend}::{name}"), move || {
                run_on(&Rig { device: Default::default(), second_device, runtime, gpu }, run)
            });
            self.trials.push(trial.with_ignored_flag(!chosen));
        }
    }

    pub fn run(self) -> ExitCode {
        libtest_mimic::run(&Arguments::from_args(), self.trials).exit_code()
    }
}

fn run_on<B: ChainBackend>(
    rig: &Rig<B>,
    test: fn(&Rig<B>) -> Outcome,
) -> Result<Completion, Failed> {
    let outcome = test(rig);
    // On wgpu only a sync reports a kernel that failed to compile or launch. It also fails a test
    // that would otherwise be skipped on a device that is not there.
    B::sync(&rig.device)?;
    Ok(match outcome {
        Ok(()) => Completion::Completed,
        Err(Skip(reason)) => Completion::ignored_with(reason),
    })
}

/// The trial that stands in for a chosen runtime whose feature is off. It fails if the runtime was
/// asked for by name.
fn unbuilt(name: &str, asked: bool) -> Option<Trial> {
    let Some(&(_, built)) = RUNTIMES.iter().find(|(runtime, _)| *runtime == name) else {
        panic!("BURN_CHAIN_BACKENDS names `{name}`, expected flex, wgpu or cuda");
    };
    let reason = format!("needs `--features {name}`");
    let report =
        move || if asked { Err(reason.into()) } else { Ok(Completion::ignored_with(reason)) };
    (!built).then(|| Trial::ignorable_test(format!("{name}::is_built"), report))
}

fn parse_shard(text: &str) -> Option<(usize, usize)> {
    let (shard, shards) = text.split_once('/')?;
    let (shard, shards) = (shard.parse().ok()?, shards.parse().ok()?);
    (shard < shards).then_some((shard, shards))
}
