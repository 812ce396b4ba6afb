//! The order of a run: all that compiles or tunes goes side by side, and then each method is timed
//! with the machine to itself.

use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard};
use std::thread;
use std::time::Instant;

use burn::backend::{Cuda, Flex, Wgpu};
use rayon::prelude::*;

use crate::cold::{self, ColdCall};
use crate::devices::{BackendName, BareCuda, BareWgpu};
use crate::inputs::Case;
use crate::methods::{Method, methods};
use crate::peers::Peers;
use crate::reference::Reference;
use crate::results::Results;
use crate::subject::{Subject, device};
use crate::timing::{Pass, contained};
use crate::workload::Workload;
use crate::{Arguments, Result, rivals};

/// A backend with its type erased.
pub struct Runner {
    backend: BackendName,
    methods: fn(&Workload, BackendName) -> Vec<(&'static str, Method)>,
    /// Hands the pools' pages back to the device, and takes any error that a method left queued.
    release: fn() -> Result<()>,
    pub cold_call: fn(&Case, &str) -> Result<()>,
    /// The workloads and methods whose rehearsal went well.
    rehearsed: Mutex<HashSet<(String, &'static str)>>,
}

impl Runner {
    pub fn new(backend: BackendName) -> Self {
        match backend {
            BackendName::Cuda => Self::of::<BareCuda, Cuda>(backend),
            BackendName::Wgpu => Self::of::<BareWgpu, Wgpu>(backend),
            BackendName::Cpu => Self::of::<Flex, Flex>(backend),
        }
    }

    fn of<B: Subject, Fused: Subject>(backend: BackendName) -> Self {
        let release = || {
            // `Fusion` holds on to a dropped tensor until its queue is drained.
            let drained = Fused::sync(&device::<Fused>());
            B::memory_cleanup(&device::<B>());
            Ok(B::sync(&device::<B>()).and(drained)?)
        };
        let rehearsed = Mutex::default();
        Self {
            backend,
            methods: methods::<B, Fused>,
            release,
            cold_call: cold::call::<B>,
            rehearsed,
        }
    }

    fn rehearsed(&self) -> MutexGuard<'_, HashSet<(String, &'static str)>> {
        self.rehearsed.lock().expect("nothing panics while it holds the lock")
    }

    fn wanted(&self, arguments: &Arguments, case: &Case) -> Vec<(&'static str, Method)> {
        let mut methods = (self.methods)(&case.workload, self.backend);
        methods.retain(|(name, _)| arguments.wants_method(&case.workload, name));
        methods
    }

    fn rehearse(&self, arguments: &Arguments, cases: &[Case]) {
        for case in cases {
            for (name, method) in self.wanted(arguments, case) {
                // A failure comes again when the method is timed, and is reported then.
                if contained(|| method(case, Pass::Rehearsal)).is_ok() {
                    self.rehearsed().insert((case.workload.name.clone(), name));
                }
                // The others that are compiling need the device's memory too.
                let _ = contained(self.release);
            }
        }
    }

    fn time(&self, arguments: &Arguments, cases: &[(Case, Reference)], results: &mut Results) {
        let release = |results: &mut Results| {
            if let Err(error) = contained(self.release) {
                results.note(format!("{} was left with an error: {error}", self.backend));
            }
        };
        for (case, reference) in cases {
            for (name, method) in self.wanted(arguments, case) {
                let is_tuned = self.rehearsed().contains(&(case.workload.name.clone(), name));
                let is_baseline = is_tuned && name.starts_with("burn-");
                let pass = if is_baseline { Pass::Baseline } else { Pass::Timed };
                let outcome = contained(|| method(case, pass(reference)));
                let Some(outcome) = outcome.transpose() else { continue };
                let has_failed = outcome.is_err();
                results.add(&case.workload, Some(self.backend), name, outcome);
                if has_failed {
                    release(results);
                }
            }
        }
        release(results);
    }

    fn time_cold(&self, arguments: &Arguments, cases: &[(Case, Reference)], results: &mut Results) {
        let backend = self.backend;
        let mut calls = Vec::new();
        for (Case { workload, .. }, reference) in cases {
            let methods = cold::methods(workload, backend).iter();
            calls.extend(
                methods.filter(|name| arguments.wants_method(workload, name)).map(|name| {
                    (workload, reference, name, ColdCall::start(backend, workload, name))
                }),
            );
        }
        let settled: Vec<_> = (calls.into_iter())
            .map(|(workload, reference, name, call)| {
                (workload, reference, name, call.and_then(ColdCall::settle))
            })
            .collect();
        for (workload, reference, name, call) in settled {
            results.add(workload, Some(backend), name, call.and_then(|call| call.time(reference)));
        }
    }
}

/// Measures `workloads` on backends that are all GPUs or all not, and in the peers.
pub fn run(
    arguments: &Arguments,
    runners: &[Runner],
    for_gpu: bool,
    workloads: Vec<Workload>,
    results: &mut Results,
) {
    let start = Instant::now();
    let progress = |step: String| eprintln!("{:5.0} s  {step}", start.elapsed().as_secs_f64());

    let peers = start_peers(arguments, if for_gpu { "cuda" } else { "cpu" }, &workloads);
    let cases: Vec<_> = workloads.into_par_iter().with_max_len(1).map(Case::new).collect();
    progress("made the inputs".into());
    let references: Vec<_> = thread::scope(|scope| {
        for runner in runners {
            scope.spawn(|| {
                runner.rehearse(arguments, &cases);
                progress(format!("compiled for {}", runner.backend));
            });
        }
        let references = cases.par_iter().with_max_len(1).map(Reference::new).collect();
        progress("found the f64 answers".into());
        references
    });
    let cases: Vec<_> = cases.into_iter().zip(references).collect();
    let peers = peers.and_then(|peers| peers.settle(&cases, results));

    // From here on, the host and the device do nothing but what is being timed.
    progress("began timing".into());
    match peers {
        Ok(peers) => peers.time(&cases, results),
        Err(error) => results.note(format!("The peers did not run: {error}")),
    }
    progress("timed the peers".into());
    for runner in runners {
        runner.time(arguments, &cases, results);
        runner.time_cold(arguments, &cases, results);
        progress(format!("timed {}", runner.backend));
    }
}

fn start_peers(arguments: &Arguments, device: &str, workloads: &[Workload]) -> Result<Peers> {
    let tasks = workloads.iter().flat_map(|workload| {
        rivals::methods(workload, device).into_iter().map(move |method| (workload, method))
    });
    let wanted: Vec<_> =
        tasks.filter(|(workload, method)| arguments.wants_method(workload, method)).collect();
    Peers::start(&arguments.python, device, &wanted)
}
