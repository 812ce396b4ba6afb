//! Cuts DNA into AT-rich and GC-rich segments with a two-state HMM, and gives its likelihood.
//!
//! Each argument that is not a backend is a FASTA file. With none, a sequence is made up.
//!
//! ```sh
//! cargo run --release --example genome
//! cargo run --release --example genome --features cuda,wgpu -- phage.fa wgpu cuda
//! ```

pub(crate) mod support;

use std::process::ExitCode;

use burn::tensor::{Tensor, TensorData};
use burn_chain::{Chain, ChainBackend};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use support::{BACKENDS, Example, Result};

const STATES: [&str; 2] = ["AT-rich", "GC-rich"];
const START: [f64; 2] = [0.5, 0.5];
const TRANSITION: [[f64; 2]; 2] = [[0.999, 0.001], [0.001, 0.999]];
/// The chance in each state of A, C, G and T, and then of missing data, which favours neither.
const EMISSION: [[f64; 2]; 5] = [[0.3, 0.2], [0.2, 0.3], [0.2, 0.3], [0.3, 0.2], [1.0, 1.0]];
const MISSING: u8 = 4;

struct Record {
    name: String,
    /// Rows of [`EMISSION`].
    bases: Vec<u8>,
}

fn parse_fasta(text: &[u8]) -> Result<Vec<Record>> {
    let mut records: Vec<Record> = Vec::new();
    for (number, line) in (1u64..).zip(text.split(|&byte| byte == b'\n')) {
        match (line.trim_ascii(), records.last_mut()) {
            ([] | [b';', ..], _) => {}
            ([b'>', name @ ..], _) => {
                records.push(Record { name: String::from_utf8_lossy(name).into(), bases: vec![] });
            }
            (_, None) => return Err(format!("line {number} is not a FASTA header, `>NAME`").into()),
            (letters, Some(record)) => {
                for &letter in letters.iter().filter(|letter| !letter.is_ascii_whitespace()) {
                    let refusal =
                        || format!("line {number}: `{}` is no base", letter.escape_ascii());
                    record.bases.push(base(letter).ok_or_else(refusal)?);
                }
            }
        }
    }
    match records.iter().find(|record| record.bases.is_empty()) {
        Some(record) => Err(format!("the record `{}` has no bases", record.name).into()),
        None if records.is_empty() => Err("there are no records".into()),
        None => Ok(records),
    }
}

fn base(letter: u8) -> Option<u8> {
    match letter.to_ascii_uppercase() {
        b'A' => Some(0),
        b'C' => Some(1),
        b'G' => Some(2),
        b'T' | b'U' => Some(3),
        ambiguous => b"NRYSWKMBDHV".contains(&ambiguous).then_some(MISSING),
    }
}

fn made_up() -> Record {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    let draw = |at: usize| {
        let state = at / 5000 % 2;
        let is_gc = rng.random_bool(EMISSION[1][state] + EMISSION[2][state]);
        (if is_gc { [1, 2] } else { [0, 3] })[rng.random_range(0..2)]
    };
    let name = "made up, with a change of state every 5000 bases".into();
    Record { name, bases: (0..30_000).map(draw).collect() }
}

fn log_emission(base: u8) -> [f64; 2] {
    EMISSION[usize::from(base)].map(f64::ln)
}

/// The log-likelihood, and the likeliest state at each base.
fn infer<B: ChainBackend>(bases: &[u8]) -> Result<(f64, Vec<usize>)> {
    // An emission's rounding to f32 would recur at every base. So what the two states have in
    // common is summed here in f64, and the chain gets only the rest.
    let (mut common, mut emissions) = (0.0, Vec::new());
    for [first, second] in bases.iter().copied().map(log_emission) {
        let mean = (first + second) / 2.0;
        common += mean;
        emissions.extend([first - mean, second - mean].map(|rest| rest as f32));
    }

    let device = B::Device::default();
    let transition = Tensor::<B, 2>::from_data(TRANSITION.map(|row| row.map(f64::ln)), &device);
    let emissions =
        Tensor::<B, 2>::from_data(TensorData::new(emissions, [bases.len(), 2]), &device);
    let start = Tensor::<B, 1>::from_data(START.map(f64::ln), &device);
    let end = Tensor::<B, 1>::zeros([2], &device);

    let chain = Chain::markov(transition, emissions);
    let total = chain.clone().log_space().total_f64(start.clone(), end.clone())?[0];
    let path = chain.max_plus().best_path(start, end)?.path.try_into_data()?;
    Ok((common + total, path.iter::<i32>().map(|state| state as usize).collect()))
}

/// The logarithm of a path's probability. `BestPath::score` is this too, but rounded to f32.
fn score(bases: &[u8], path: &[usize]) -> f64 {
    let moves = path.windows(2).map(|pair| TRANSITION[pair[0]][pair[1]].ln());
    let emissions = bases.iter().zip(path).map(|(&base, &state)| log_emission(base)[state]);
    START[path[0]].ln() + moves.chain(emissions).sum::<f64>()
}

#[derive(Default)]
pub(crate) struct Genome(Vec<Record>);

impl Example for Genome {
    fn new(arguments: &mut Vec<String>) -> Result<Self> {
        let mut records = Vec::new();
        for file in arguments.extract_if(.., |argument| !BACKENDS.contains(&argument.as_str())) {
            let read = || parse_fasta(&std::fs::read(&file)?);
            records.extend(read().map_err(|error| format!("{file}: {error}"))?);
        }
        Ok(Self(if records.is_empty() { vec![made_up()] } else { records }))
    }

    fn run<B: ChainBackend>(&self, backend: &str) -> Result<()> {
        for Record { name, bases } in &self.0 {
            let (likelihood, path) = infer::<B>(bases)?;
            let missing = bases.iter().filter(|&&base| base == MISSING).count();
            println!("{backend}: {name}");
            println!("  {} bases, {missing} of them missing", bases.len());
            println!("  log-likelihood    {likelihood:.4}");
            println!("  best path's score {:.4}", score(bases, &path));
            let mut done = 0;
            for segment in path.chunk_by(|a, b| a == b) {
                println!(
                    "  {:>9} to {:>9}  {}",
                    done + 1,
                    done + segment.len(),
                    STATES[segment[0]]
                );
                done += segment.len();
            }
        }
        Ok(())
    }
}

fn main() -> ExitCode {
    support::run_on_named_backends::<Genome>()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_case_line_width_and_line_ending_give_the_same_bases() {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
        for _ in 0..100 {
            let bases: Vec<u8> =
                (0..rng.random_range(1..200)).map(|_| rng.random_range(0..=MISSING)).collect();
            let ending = ["\n", "\r\n", "\r\n\r\n"][rng.random_range(0..3)];
            let mut text = String::from(">name");
            for line in bases.chunks(rng.random_range(1..80)) {
                text += ending;
                text.extend(line.iter().map(|&base| {
                    char::from([b"ACGTN", b"acgtn"][rng.random_range(0..2)][usize::from(base)])
                }));
            }
            let records = parse_fasta([&text[..]; 2].join(ending).as_bytes()).unwrap();
            assert_eq!(records.len(), 2);
            assert!(records.iter().all(|record| record.name == "name" && record.bases == bases));
        }
    }

    #[test]
    fn what_is_not_fasta_is_refused_by_line() {
        for (text, said) in [
            ("", "no records"),
            ("ACGT", "line 1 is not a FASTA header"),
            (">a\nAC\nA?", "line 3: `?` is no base"),
            (">a\n>b\nAC", "`a` has no bases"),
        ] {
            let error = parse_fasta(text.as_bytes()).err().unwrap().to_string();
            assert!(error.contains(said), "{error}");
        }
    }
}
