//! Turns the listed tests into one trial for each backend, as the environment asks.

#[macro_use]
pub mod listing;
mod needs;
#[path = "../../../ops/tests/kernels/shard.rs"]
mod shard;

use std::env;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::process::ExitCode;
use std::sync::RwLock;

use burn_chain::ChainBackend;
use libtest_mimic::{Arguments, Completion, Trial};

use crate::driver::Driver;
use listing::{File, SelfCheck, Test};
pub use needs::*;

/// The command's feature brings CUDA with it. A build for a machine with no card can spare the time that its
/// trials take to compile.
pub const HAS_CUDA: bool = cfg!(feature = "cuda") && option_env!("BURN_CHAIN_NO_CUDA").is_none();

/// Each runtime, and whether it is built.
const RUNTIMES: [(&str, bool); 5] = [
    ("flex", cfg!(feature = "flex")),
    ("ndarray", cfg!(feature = "ndarray")),
    ("dispatch", cfg!(feature = "dispatch")),
    ("wgpu", cfg!(feature = "wgpu")),
    ("cuda", HAS_CUDA),
];

/// Each trial holds this for reading, or with [`Need::Alone`] for writing. It guards no data, so a
/// failed trial's poison is ignored.
static TURN: RwLock<()> = RwLock::new(());

pub struct Suite {
    chosen: Vec<String>,
    trials: Vec<Trial>,
}

impl Suite {
    /// Starts with the trials that need no backend.
    pub fn from_environment() -> Self {
        let asked = env::var("BURN_CHAIN_BACKENDS").ok();
        let list = asked.as_deref().unwrap_or("flex,ndarray,dispatch,wgpu");
        let chosen: Vec<_> = list.split(',').map(|name| name.trim().to_owned()).collect();
        let mut trials: Vec<_> =
            chosen.iter().filter_map(|name| unbuilt(name, asked.is_some())).collect();
        for &SelfCheck(name, run) in inventory::iter::<SelfCheck>() {
            trials.push(trial(format!("host::{name}"), run));
        }
        Self { chosen, trials }
    }

    pub fn host(&self, backend: &'static str) -> Host {
        let runtime = backend.split_once('_').map_or(backend, |(runtime, _)| runtime);
        let gpu = switch("BURN_CHAIN_GPU") && matches!(runtime, "wgpu" | "cuda");
        Host { backend, runtime, gpu, long: switch("BURN_CHAIN_LONG") }
    }

    /// Adds every test of a backend, whose name starts with that of its runtime.
    pub fn add<B: ChainBackend>(
        &mut self,
        backend: &'static str,
        device: B::Device,
        second_device: fn() -> Option<B::Device>,
    ) {
        self.add_driver(Driver::new::<B>(self.host(backend), device, second_device));
    }

    pub fn add_driver(&mut self, driver: Driver) {
        let chosen = self.chosen.iter().any(|name| name == driver.host.runtime);
        for Test { name, needs, run } in inventory::iter::<File>().flat_map(|file| file.0()) {
            let driver = driver.clone();
            let trial = trial(format!("{}::{name}", driver.host.backend), move || {
                // On wgpu only a sync reports a kernel that failed to compile or launch. The first
                // one fails a trial that would otherwise be ignored on a device that is not there.
                driver.sync();
                driver.host.needs_time_for(&name);
                needs.iter().for_each(|&need| driver.needs(need));
                let alone = needs.contains(&Need::Alone);
                let _turn = (alone.then(|| TURN.write()), (!alone).then(|| TURN.read()));
                run(&driver);
                driver.sync();
            });
            self.trials.push(trial.with_ignored_flag(!chosen));
        }
    }

    /// Adds trials of a runtime that make their own devices, and so take no driver. Each runs alone,
    /// since the library keeps some of what it knows of failures for the whole process.
    #[allow(dead_code, reason = "only some sets of features have any")]
    pub fn add_own(&mut self, runtime: &str, trials: &[(&str, fn())]) {
        let chosen = self.chosen.iter().any(|name| name == runtime);
        for &(name, run) in trials {
            let alone = move || {
                let _turn = TURN.write();
                run()
            };
            self.trials.push(trial(name.to_owned(), alone).with_ignored_flag(!chosen));
        }
    }

    /// Runs a test on every backend before the next. lavapipe keeps only its latest kernels, so a
    /// bare backend that ran long after its fused twin would compile them all again. A shard is a
    /// stretch of that order, since neighbouring tests share most of their kernels.
    pub fn run(mut self) -> ExitCode {
        let without_backend = |trial: &Trial| Some(trial.name().split_once("::")?.1.to_owned());
        self.trials.sort_by_cached_key(without_backend);
        let arguments = Arguments::from_args();
        self.trials.retain(|trial| !arguments.is_filtered_out(trial));
        libtest_mimic::run(&arguments, shard::of(self.trials)).exit_code()
    }
}

/// A trial that is reported as ignored if it unwinds with a [`Skip`].
fn trial(name: String, run: impl FnOnce() + Send + 'static) -> Trial {
    Trial::ignorable_test(name, || match catch_unwind(AssertUnwindSafe(run)) {
        Ok(()) => Ok(Completion::Completed),
        Err(payload) => match payload.downcast::<Skip>() {
            Ok(skip) => Ok(Completion::ignored_with(skip.0)),
            Err(panic) => resume_unwind(panic),
        },
    })
}

/// The trial that stands in for a chosen runtime whose feature is off. It fails if the runtime was
/// asked for by name.
fn unbuilt(name: &str, asked: bool) -> Option<Trial> {
    let Some(&(_, built)) = RUNTIMES.iter().find(|(runtime, _)| *runtime == name) else {
        panic!("BURN_CHAIN_BACKENDS names `{name}`, expected one of {:?}", RUNTIMES.map(|r| r.0));
    };
    let reason = format!("needs `--features {name}`");
    let report = move || if asked { panic!("{reason}") } else { skip(&reason) };
    (!built).then(|| trial(format!("{name}::is_built"), report))
}

fn switch(variable: &str) -> bool {
    match env::var(variable).as_deref() {
        Ok("1") => true,
        Ok("0" | "") | Err(_) => false,
        Ok(other) => panic!("{variable} is `{other}`, expected 0 or 1"),
    }
}
