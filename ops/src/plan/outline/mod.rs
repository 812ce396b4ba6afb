//! A job's plan as a user reads it, and the scratch that it takes.

use std::fmt;

use super::{Family, Fold, Plan, ScanPlan, words};
use crate::{Error, Limits, Problem, Tuning};

/// Room for the stand-ins for arguments that a kernel does not touch.
const STAND_IN_BYTES: u128 = 1 << 10;

/// The plans that a job follows.
#[derive(Debug, Clone, PartialEq, Eq)]
#[allow(clippy::large_enum_variant, reason = "one lives on the stack for the length of a call")]
pub enum Route {
    Product(Plan),
    /// The product, and then one step that carries the start through it.
    ProductFirst(Plan, ScanPlan),
    Scan(ScanPlan),
}

/// How a job is computed. It displays as one line.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Outline {
    /// The kernels, the length of a run and that of a word.
    method: String,
    /// The runs of one chain in its first segment.
    runs: usize,
    segments: usize,
    groups: usize,
    /// The most device memory that is in use at once, beyond the arguments and the result.
    pub scratch_bytes: u64,
}

impl Outline {
    /// Describes `route`, for states that take in a bias if `biased`.
    pub(crate) fn new(
        route: &Route,
        problem: &Problem,
        biased: bool,
        limits: &Limits,
        tuning: &Tuning,
    ) -> Result<Self, Error> {
        let product = |plan: &Plan, method: String, waiting: u128| {
            let (words, rest) = (problem.length / plan.word, problem.length % plan.word);
            let steps = plan.segment.min(words);
            let [table, building] = word_bytes(plan, problem, limits, tuning)?;
            Ok(Self {
                method,
                runs: steps.div_ceil(plan.runs.length(plan.group, steps, true)),
                segments: words.div_ceil(plan.segment) + rest.div_ceil(plan.segment),
                groups: problem.chains.div_ceil(plan.group),
                scratch_bytes: total(
                    waiting + table + building.max(product_bytes(plan, problem, tuning)),
                ),
            })
        };
        match route {
            Route::Product(plan) => product(plan, format!("product by {plan}"), 0),
            Route::ProductFirst(plan, scan) => {
                let waiting =
                    problem.chains as u128 * rows_bytes(problem, problem.size + scan.rows);
                product(plan, format!("start times the product by {plan}"), waiting)
            }
            Route::Scan(plan) => {
                let steps = plan.segment.min(problem.length);
                let run = plan.run_length(plan.group, steps, true);
                let order =
                    if run < steps || plan.team.is_some() { "parallel" } else { "sequential" };
                let fold = plan.team.map_or(plan.carry[0], Fold::Team);
                Ok(Self {
                    method: format!("{order} scan by {fold}, run {run}, word 1"),
                    runs: steps.div_ceil(run),
                    segments: problem.length.div_ceil(plan.segment),
                    groups: problem.chains.div_ceil(plan.group),
                    scratch_bytes: total(scan_bytes(plan, problem, biased)),
                })
            }
        }
    }
}

impl fmt::Display for Outline {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { method, runs, segments, groups, scratch_bytes } = self;
        write!(formatter, "{method}, runs {runs}, segments {segments}, groups {groups}")?;
        write!(formatter, ", scratch {scratch_bytes} bytes")
    }
}

fn total(bytes: u128) -> u64 {
    (bytes + STAND_IN_BYTES).try_into().unwrap_or(u64::MAX)
}

/// Scaled rows: their values and their exponents.
fn rows_bytes(problem: &Problem, rows: usize) -> u128 {
    rows as u128 * (problem.size * problem.scalar.bytes() + 8) as u128
}

fn code_bytes(problem: &Problem, steps: usize) -> u128 {
    if problem.coded { 4 * steps as u128 } else { 0 }
}

/// The sizes of the pieces of `whole`, when they are at most `most`.
fn pieces(whole: usize, most: usize) -> impl Iterator<Item = usize> {
    [most.min(whole), whole % most].into_iter().filter(|&piece| piece > 0)
}

/// The most that any group takes in any segment, given what each of its chains takes. A last,
/// smaller group or segment is cut more finely, and so may take the most.
fn peak(
    [chains, group]: [usize; 2],
    segments: impl Iterator<Item = usize>,
    each: impl Fn(usize, usize) -> u128,
) -> u128 {
    let cases = segments.flat_map(|steps| pieces(chains, group).map(move |count| (count, steps)));
    cases.map(|(count, steps)| count as u128 * each(count, steps)).max().unwrap_or(0)
}

fn product_bytes(plan: &Plan, problem: &Problem, tuning: &Tuning) -> u128 {
    let (words, rest) = (problem.length / plan.word, problem.length % plan.word);
    let matrix = rows_bytes(problem, problem.size);
    // The product so far waits in one pair of slots while the next pair is made.
    let pairs = if words > plan.segment || rest > 0 { 4 * matrix } else { 0 };
    // Beside the first pass's partial products there are at most as many again: the second pass's,
    // and a tree's copies of its left factors, whose rows are whole quads and have a multiplier.
    // Tensor cores keep each run's rows besides.
    let copy = match plan.family {
        Family::Fold(..) => matrix,
        Family::Tensor(shape, _) => {
            matrix + (shape.strips() * (16 * shape.scratch_quads() + 4 * shape.planes)) as u128
        }
        Family::Tree(_) => matrix + (4 * problem.size * problem.scalar.bytes()) as u128,
    };
    // Tensor cores have a gauge for each step at most, and may have the table split in advance.
    let (gauge, images) = match plan.family {
        Family::Tensor(shape, _) => {
            let entries = problem.table.map_or(0, |table| table.entries.pow(plan.word as u32));
            (8, (entries as u128 * shape.image_bytes() as u128).min(tuning.word_bytes.into()))
        }
        _ => (0, 0),
    };
    let segments = pieces(words, plan.segment).chain(pieces(rest, plan.segment));
    peak([problem.chains, plan.group], segments, |chains, steps| {
        let runs = steps.div_ceil(plan.runs.length(chains, steps, true));
        code_bytes(problem, steps) + gauge * steps as u128 + runs as u128 * (matrix + copy) + pairs
    }) + images
}

/// The table of words, and what building it takes besides.
fn word_bytes(
    plan: &Plan,
    problem: &Problem,
    limits: &Limits,
    tuning: &Tuning,
) -> Result<[u128; 2], Error> {
    let Some(table) = problem.table.filter(|_| plan.word > 1) else { return Ok([0; 2]) };
    let (spelled, building) = words::building(problem, plan.word, limits, tuning)?;
    let digits = code_bytes(problem, spelled.chains / table.count * plan.word);
    let values = spelled.chains as u128 * rows_bytes(problem, problem.size);
    Ok([values, digits + product_bytes(&building, &spelled, tuning)])
}

fn scan_bytes(plan: &ScanPlan, problem: &Problem, biased: bool) -> u128 {
    let (matrix, state) = (rows_bytes(problem, problem.size), rows_bytes(problem, plan.rows));
    let bias = if biased && plan.team.is_none() { state } else { 0 };
    peak([problem.chains, plan.group], pieces(problem.length, plan.segment), |chains, steps| {
        let mut bytes = code_bytes(problem, steps) + 2 * state + steps as u128 * bias;
        // Each level keeps its runs' products, offsets and starts while the next is swept.
        let mut runs = steps.div_ceil(plan.run_length(chains, steps, true));
        while runs > 1 {
            bytes += runs as u128 * (matrix + bias + state);
            runs = runs.div_ceil(plan.run_length(chains, runs, false));
        }
        bytes
    })
}

#[cfg(test)]
mod tests;
