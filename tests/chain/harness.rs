//! Turns the generic tests into one trial for each backend, as the environment asks.

use std::env;
use std::process::ExitCode;

use burn_chain::ChainBackend;
use libtest_mimic::{Arguments, Completion, Trial};

use crate::support::{Host, Outcome, Rig, Skip};

/// Each runtime, and whether its cargo feature is on.
const RUNTIMES: [(&str, bool); 5] = [
    ("flex", cfg!(feature = "flex")),
    ("ndarray", cfg!(feature = "ndarray")),
    ("dispatch", cfg!(all(feature = "dispatch", feature = "flex"))),
    ("wgpu", cfg!(feature = "wgpu")),
    ("cuda", cfg!(feature = "cuda")),
];

pub struct Test<B: ChainBackend> {
    /// The function's path, from the crate's name on.
    pub path: &'static str,
    pub run: fn(&Rig<B>) -> Outcome,
}

/// A test that has been given its backend, and its path.
pub type Bound = (String, Box<dyn FnOnce() -> Outcome + Send>);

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
        let list = asked.as_deref().unwrap_or("flex,ndarray,dispatch,wgpu");
        let chosen: Vec<_> = list.split(',').map(|name| name.trim().to_owned()).collect();
        let mut trials: Vec<_> =
            chosen.iter().filter_map(|name| unbuilt(name, asked.is_some())).collect();
        if !cfg!(feature = "autodiff") {
            let report = || Ok(Completion::ignored_with("needs `--features autodiff`"));
            trials.push(Trial::ignorable_test("steps::are_built", report));
        }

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

    pub fn rig<B: ChainBackend>(
        &self,
        runtime: &'static str,
        device: B::Device,
        second_device: fn() -> Option<B::Device>,
    ) -> Rig<B> {
        let gpu = self.gpu && matches!(runtime, "wgpu" | "cuda");
        Rig { device, second_device, host: Host { runtime, gpu } }
    }

    /// Adds a backend's generic tests.
    pub fn add<B: ChainBackend>(&mut self, backend: &str, rig: &Rig<B>, tests: Vec<Test<B>>) {
        let bind = |Test { path, run }| -> Bound {
            let rig = rig.clone();
            (path.to_owned(), Box::new(move || run_on(&rig, run)))
        };
        self.add_bound(backend, rig.host, tests.into_iter().map(bind).collect());
    }

    /// A test falls in the same shard on every backend, so that a bare backend and its fused twin
    /// compile their kernels once.
    pub fn add_bound(&mut self, backend: &str, host: Host, tests: Vec<Bound>) {
        let chosen = self.chosen.iter().any(|name| name == host.runtime);
        for (path, run) in tests.into_iter().skip(self.shard).step_by(self.shards) {
            let (_, name) = path.split_once("::").expect("a path starts with the crate's name");
            let affordable = host.affords(name);
            let trial = Trial::ignorable_test(format!("{backend}::{name}"), move || {
                Ok(match affordable.and_then(|()| run()) {
                    Ok(()) => Completion::Completed,
                    Err(Skip(reason)) => Completion::ignored_with(reason),
                })
            });
            self.trials.push(trial.with_ignored_flag(!chosen));
        }
    }

    /// Runs a test on every backend before the next. lavapipe keeps only its latest kernels, so a
    /// bare backend that ran long after its fused twin would compile them all again.
    pub fn run(mut self) -> ExitCode {
        let without_backend = |trial: &Trial| Some(trial.name().split_once("::")?.1.to_owned());
        self.trials.sort_by_cached_key(without_backend);
        libtest_mimic::run(&Arguments::from_args(), self.trials).exit_code()
    }
}

fn run_on<B: ChainBackend>(rig: &Rig<B>, test: fn(&Rig<B>) -> Outcome) -> Outcome {
    let outcome = test(rig);
    // On wgpu only a sync reports a kernel that failed to compile or launch. It also fails a test
    // that would otherwise be skipped on a device that is not there.
    B::sync(&rig.device).unwrap();
    outcome
}

/// The trial that stands in for a chosen runtime whose feature is off. It fails if the runtime was
/// asked for by name.
fn unbuilt(name: &str, asked: bool) -> Option<Trial> {
    let Some(&(_, built)) = RUNTIMES.iter().find(|(runtime, _)| *runtime == name) else {
        panic!(
            "BURN_CHAIN_BACKENDS names `{name}`, expected flex, ndarray, dispatch, wgpu or cuda"
        );
    };
    let also = if name == "dispatch" { ",flex" } else { "" };
    let reason = format!("needs `--features {name}{also}`");
    let report =
        move || if asked { Err(reason.into()) } else { Ok(Completion::ignored_with(reason)) };
    (!built).then(|| Trial::ignorable_test(format!("{name}::is_built"), report))
}

fn parse_shard(text: &str) -> Option<(usize, usize)> {
    let (shard, shards) = text.split_once('/')?;
    let (shard, shards) = (shard.parse().ok()?, shards.parse().ok()?);
    (shard < shards).then_some((shard, shards))
}
