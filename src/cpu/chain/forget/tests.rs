//! Which route a chain takes, which only the log shows. `tests/chain/forgetting` checks the values.

use std::cell::RefCell;

use burn::tensor::TensorData;
use burn_chain_ops::{ChainSpec, Factors, Options, Semiring, Yield};
use log::{LevelFilter, Log, Metadata, Record};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::cpu::Strided;
use crate::cpu::chain::forward;

const SIZE: usize = 16;
const LENGTH: usize = 4096;
/// The table has this many positive matrices, and then as many permutations.
const KIND: usize = 3;

/// Each result that has the route: its semiring, and whether it has a start.
const CALLS: [(Semiring, Yield, bool); 8] = [
    (Semiring::Real, Yield::Scaled, true),
    (Semiring::Real, Yield::Scaled, false),
    (Semiring::Real, Yield::Every, true),
    (Semiring::Log, Yield::Scaled, true),
    (Semiring::Log, Yield::Last, false),
    (Semiring::MaxPlus, Yield::Every, true),
    (Semiring::Log, Yield::Marginals, true),
    (Semiring::MaxPlus, Yield::Path, true),
];

thread_local!(static LINES: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) });

/// Keeps each thread's lines about this route.
struct Listener;

impl Log for Listener {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("burn_chain::cpu::")
    }

    fn log(&self, record: &Record) {
        if self.enabled(record.metadata()) {
            LINES.with_borrow_mut(|lines| lines.push(record.args().to_string()));
        }
    }

    fn flush(&self) {}
}

fn strided(data: &TensorData) -> Strided<'_> {
    let shape = data.shape.to_vec();
    let strides = (1..=shape.len()).map(|axis| shape[axis..].iter().product::<usize>() as isize);
    Strided {
        bytes: data.as_bytes(),
        dtype: data.dtype,
        strides: strides.collect(),
        shape,
        offset: 0,
    }
}

/// A result's bytes, and the lines that were logged, of a chain that is positive but for some steps.
fn run(
    (semiring, result, has_start): (Semiring, Yield, bool),
    permutes: impl Fn(usize) -> bool,
    threads: usize,
) -> (Vec<u8>, Vec<String>) {
    let mut random = StdRng::seed_from_u64(1);
    let score = |x: f32| if semiring == Semiring::Real { x } else { x.ln() };
    let entry = |at: usize| match (at / (SIZE * SIZE), at / SIZE % SIZE, at % SIZE) {
        (..KIND, ..) => random.random_range(0.0..2.0) / SIZE as f32,
        (matrix, row, column) => f32::from(column == (3 * row + matrix) % SIZE),
    };
    let table = (0..2 * KIND * SIZE * SIZE).map(entry).map(score).collect();
    let table = TensorData::new(table, [2 * KIND, SIZE, SIZE]);
    let index = |step| (random.random_range(0..KIND) + usize::from(permutes(step)) * KIND) as i32;
    let indices = TensorData::new((0..LENGTH).map(index).collect(), [LENGTH]);
    let vector = TensorData::new((1..=SIZE).map(|x| score(x as f32)).collect(), [SIZE]);

    let options = Options { semiring, result, ..Options::new(&[], LENGTH, SIZE) };
    let factors = Factors::Table { table: strided(&table), indices: strided(&indices) };
    let mut spec = ChainSpec::of(factors, options);
    spec.start = has_start.then(|| strided(&vector));
    spec.end = (semiring != Semiring::Real && has_start && result != Yield::Every)
        .then(|| strided(&vector));

    // It fails only when the listener is there already.
    let _ = log::set_logger(&Listener);
    log::set_max_level(LevelFilter::Debug);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
    let outputs = pool.install(|| forward::run::<f32>(&spec));
    let parts = [Some(outputs.values), outputs.exponents, outputs.path];
    let bytes = parts.iter().flatten().flat_map(TensorData::as_bytes).copied().collect();
    (bytes, pool.broadcast(|_| LINES.take()).concat())
}

/// The first and the last number in a line.
fn runs_and_repairs(line: &str) -> (usize, usize) {
    let mut numbers = line.split(' ').filter_map(|word| word.parse().ok());
    (numbers.next().unwrap(), numbers.next_back().unwrap())
}

/// How many passes log a line: one forward, and for some results one backward.
fn passes(result: Yield) -> usize {
    1 + usize::from(matches!(result, Yield::Marginals | Yield::Path))
}

#[test]
fn a_positive_chain_takes_the_route_and_passes_its_joins() {
    for call in CALLS {
        let (_, lines) = run(call, |_| false, 1);
        assert_eq!(lines.len(), passes(call.1), "{call:?}");
        // Best paths merge by chance, and now and then take longer than a lead.
        let most = |runs| if call.0 == Semiring::MaxPlus { runs / 3 } else { 0 };
        let mut counts = lines.iter().map(|line| runs_and_repairs(line));
        assert!(counts.all(|(runs, repairs)| repairs <= most(runs)), "{call:?}: {lines:?}");
    }
}

#[test]
fn the_pilot_turns_away_a_chain_that_stops_forgetting() {
    for (call, from) in CALLS.into_iter().zip([0, LENGTH / 4].into_iter().cycle()) {
        let (_, lines) = run(call, |step| step >= from, 1);
        assert!(lines.is_empty(), "{call:?}: {lines:?}");
    }
}

#[test]
fn repaired_bits_do_not_depend_on_the_cores() {
    for call in CALLS {
        let permutes = |step| (LENGTH * 5 / 8..LENGTH * 7 / 8).contains(&step);
        let [one, three] = [1, 3].map(|threads| run(call, permutes, threads));
        assert!(one == three, "{call:?}");
        assert_eq!(one.1.len(), passes(call.1), "{call:?}");
        assert!(one.1.iter().all(|line| runs_and_repairs(line).1 > 0), "{call:?}: {:?}", one.1);
    }
}
