//! The measurements: a line for each as it arrives, and a JSON file that is always up to date.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use serde::Serialize;
use serde_json::{Value, json};

use crate::Result;
use crate::devices::BackendName;
use crate::timing::Measurement;
use crate::workload::Workload;

const OURS: &str = "ours-";

/// A method that ran, with its time scaled up to the whole workload.
pub struct Timing {
    workload: String,
    backend: Option<BackendName>,
    pub method: String,
    pub seconds: f64,
    pub is_right: bool,
}

/// Everything measured so far, in the form that `scripts/report` reads.
#[derive(Default, Serialize)]
pub struct Results {
    /// What each backend and library ran on, and its version.
    setup: BTreeMap<String, String>,
    notes: Vec<String>,
    entries: Vec<Value>,
    #[serde(skip)]
    timings: Vec<Timing>,
    #[serde(skip)]
    file: Option<PathBuf>,
    #[serde(skip)]
    any_of_ours_is_wrong: bool,
}

impl Results {
    /// Fails at once if `file` cannot be written.
    pub fn new(file: Option<PathBuf>) -> Result<Self> {
        let results = Self { file, ..Self::default() };
        results.save()?;
        Ok(results)
    }

    /// Records a device or a version.
    pub fn describe(&mut self, part: impl ToString, description: String) {
        println!("{}: {description}", part.to_string());
        self.setup.insert(part.to_string(), description);
        self.keep();
    }

    /// Records something that went wrong outside any one method.
    pub fn note(&mut self, note: String) {
        println!("{note}");
        self.notes.push(note);
        self.keep();
    }

    /// Records an outcome. A Python peer has no backend, and is compared with every one.
    pub fn add(
        &mut self,
        workload: &Workload,
        backend: Option<BackendName>,
        method: &str,
        outcome: Result<Measurement>,
    ) {
        let place = backend.map_or("python".into(), |backend| backend.to_string());
        let figures = match &outcome {
            Ok(measured) => figures(workload, measured),
            Err(error) => format!("failed: {error}"),
        };
        println!("{:<40} {place:<6} {method:<17} {figures}", workload.name);

        let is_right = outcome.as_ref().is_ok_and(Measurement::is_right);
        self.any_of_ours_is_wrong |= method.starts_with(OURS) && !is_right;
        self.timings.extend(outcome.as_ref().ok().map(|measured| Timing {
            workload: workload.name.clone(),
            backend,
            method: method.into(),
            seconds: measured.seconds * workload.len as f64 / measured.len as f64,
            is_right,
        }));
        self.entries.push(json!({
            "workload": workload,
            "place": place,
            "method": method,
            "is_right": is_right,
            "measurement": outcome.as_ref().ok(),
            "failure": outcome.as_ref().err().map(ToString::to_string),
        }));
        self.keep();
    }

    /// The fastest method for a workload on a backend, or among the Python peers.
    pub fn best(&self, workload: &str, backend: Option<BackendName>) -> Option<&Timing> {
        let own =
            self.timings.iter().filter(|its| its.workload == workload && its.backend == backend);
        own.min_by(|a, b| a.seconds.total_cmp(&b.seconds))
    }

    /// Fails unless every method of ours ran and was within its bound, and all is saved.
    pub fn finish(self) -> Result<()> {
        self.save()?;
        if self.any_of_ours_is_wrong {
            return Err("a method of burn-chain failed, or was past its error bound".into());
        }
        Ok(())
    }

    /// A failure to save is no reason to stop measuring.
    fn keep(&self) {
        if let Err(error) = self.save() {
            eprintln!("{error}");
        }
    }

    /// Replaces the file in one step, so that a run that is killed leaves a whole one.
    fn save(&self) -> Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        let draft = file.with_extension("draft");
        fs::write(&draft, serde_json::to_vec(self)?)
            .and_then(|()| fs::rename(&draft, file))
            .map_err(|error| format!("{} could not be written: {error}", file.display()).into())
    }
}

fn figures(workload: &Workload, measured: &Measurement) -> String {
    let &Measurement { seconds, error, bound, len, .. } = measured;
    let rate = (workload.batch * len) as f64 / seconds / 1e6;
    let mut text =
        format!("{:9.3} ms {rate:10.3} M/s  error {error:.1e} of {bound:.1e}", 1e3 * seconds);
    if !measured.is_right() {
        text += " WRONG";
    }
    if let Some(drift) = measured.drift {
        text += &format!("  drift {drift:+.0e}");
    }
    if let Some(bytes) = measured.extra_bytes {
        text += &format!("  {} MiB", bytes >> 20);
    }
    if len < workload.len {
        text += &format!("  on the first {len}");
    }
    text
}
