//! The measurements: a line for each as it arrives, and a Markdown table at the end.

use crate::Result;
use crate::devices::BackendName;
use crate::timing::Measurement;
use crate::workload::Workload;

const OURS: &str = "ours-";
const BURN: &str = "burn-";

const LEGEND: &str = "\
Each cell is the median time in milliseconds, then the worst relative error of the timed runs
against an f64 loop. WRONG marks an error past u·(√(nd) + n/(kd)), for a table of k; a wrong rival
still counts towards the best time. `ours-padded` is the stack as burn lays it out, and is empty
where that is dense already. `ours-stream` runs from host indices to an answer on the host.

`train` is a batch of products and `affine` a batch of `affine_states`, each multiplied by fixed
weights and then differentiated. Their losses and gradients are checked whole on a sample of the
chains, within twice that error; `prefixes` is checked at a sample of positions. For `prefixes` and
`affine`, `jax-matmul` and `jax-broadcast` are `associative_scan`, and `jax-loop` is `lax.scan`.
`torch-tree` parts each level by indexing, and `torch-unbind` by `unbind`.

Memory is the peak on the device beyond the inputs, gradients included, as a multiple of the inputs.
PyTorch's is `max_memory_allocated`. Ours is an upper bound: what cubecl reserves for one run when
it allocates exact sizes and releases nothing.";

struct Entry {
    workload: String,
    workload_len: usize,
    batch: usize,
    /// `None` for a Python peer, which is compared with every backend.
    backend: Option<BackendName>,
    method: String,
    /// `None` if the method failed.
    measurement: Option<Measurement>,
}

impl Entry {
    /// The time for the whole chain, scaled up if only a prefix was run.
    fn milliseconds(&self) -> Option<f64> {
        let measured = self.measurement.as_ref()?;
        Some(1e3 * measured.seconds * self.workload_len as f64 / measured.len as f64)
    }

    fn cell(&self) -> String {
        let (Some(measured), Some(time)) = (&self.measurement, self.milliseconds()) else {
            return "failed".into();
        };
        let decimals = (2.0 - time.log10().floor()).clamp(0.0, 4.0) as usize;
        let mut cell = format!("{time:.decimals$} ({:.1e})", measured.error);
        if !measured.is_right() {
            cell += " WRONG";
        }
        if let Some(memory) = measured.memory {
            cell += &format!(", memory {memory:.2}×");
        }
        if measured.len < self.workload_len {
            cell += &format!(", scaled from the first {}", measured.len);
        }
        cell
    }
}

/// Everything measured so far.
#[derive(Default)]
pub struct Results {
    notes: Vec<String>,
    entries: Vec<Entry>,
}

impl Results {
    /// Prints a fact about the run, such as a device or a version, and keeps it for the table.
    pub fn note(&mut self, note: String) {
        println!("{note}");
        self.notes.push(note);
    }

    /// Prints an outcome and keeps it for the table.
    pub fn add(
        &mut self,
        workload: &Workload,
        backend: Option<BackendName>,
        method: &str,
        outcome: Result<Measurement>,
    ) {
        let detail = match &outcome {
            Ok(measured) => format!(
                "{:.3} M factors/s, error bound {:.1e}",
                (workload.batch * measured.len) as f64 / measured.seconds / 1e6,
                measured.bound
            ),
            Err(error) => error.to_string(),
        };
        let entry = Entry {
            workload: workload.name.clone(),
            workload_len: workload.len,
            batch: workload.batch,
            backend,
            method: method.into(),
            measurement: outcome.ok(),
        };
        let place = backend.map_or("python".into(), |backend| backend.to_string());
        println!("{:<22} {place:<6} {method:<13} ms: {:<18} {detail}", workload.name, entry.cell());
        self.entries.push(entry);
    }

    /// Whether every method of ours ran and was within its bound.
    pub fn ours_are_right(&self) -> bool {
        let mut ours = self.entries.iter().filter(|entry| entry.method.starts_with(OURS));
        ours.all(|entry| entry.measurement.as_ref().is_some_and(Measurement::is_right))
    }

    /// The table, with a row for each workload and backend, and its notes.
    pub fn markdown(&self) -> String {
        let mut methods = distinct(self.entries.iter().map(|entry| entry.method.as_str()));
        methods.sort_by_key(|method| !method.starts_with(OURS));
        let mut text = format!(
            "| Workload | Chains | n | Backend | {} | Speed-up over PyTorch, JAX and CUB | over burn |\n",
            methods.join(" | ")
        );
        text += &format!("|---|--:|--:|---|{}\n", "--:|".repeat(methods.len() + 2));

        let rows = self.entries.iter().filter_map(|entry| {
            Some((entry.workload.as_str(), entry.batch, entry.workload_len, entry.backend?))
        });
        for (workload, batch, len, backend) in distinct(rows) {
            let in_row = |entry: &&Entry| {
                entry.workload == workload && entry.backend.is_none_or(|its| its == backend)
            };
            let row: Vec<&Entry> = self.entries.iter().filter(in_row).collect();
            let cell = |method: &&str| {
                let entry = row.iter().find(|entry| entry.method == *method);
                entry.map(|entry| entry.cell()).unwrap_or_default()
            };
            text += &format!(
                "| {workload} | {batch} | 2^{} | {backend} | {} | {} | {} |\n",
                len.ilog2(),
                methods.iter().map(cell).collect::<Vec<_>>().join(" | "),
                speed_ups(&row, |entry| entry.backend.is_none()),
                speed_ups(&row, |entry| entry.method.starts_with(BURN)),
            );
        }
        format!("{text}\n{LEGEND}\n\n- {}", self.notes.join("\n- "))
    }
}

/// Each right method of ours against the fastest rival, as in `dense 5.10×, padded 2.60×`.
fn speed_ups(row: &[&Entry], is_rival: impl Fn(&Entry) -> bool) -> String {
    let rivals = row.iter().filter(|entry| is_rival(entry));
    let best = rivals.filter_map(|entry| entry.milliseconds()).reduce(f64::min);
    let ratios = row.iter().filter_map(|entry| {
        let name = entry.method.strip_prefix(OURS)?;
        let ratio = best? / entry.milliseconds()?;
        entry.measurement.as_ref()?.is_right().then(|| format!("{name} {ratio:.2}×"))
    });
    ratios.collect::<Vec<_>>().join(", ")
}

/// The different items, in the order of their first appearance.
pub fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut seen = Vec::new();
    for item in items {
        if !seen.contains(&item) {
            seen.push(item);
        }
    }
    seen
}
