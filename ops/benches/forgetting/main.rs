//! Times the runs that start from a guess, with their indices on the device, under chosen constants.
//!
//! ```sh
//! cargo bench -p burn-chain-ops --features cuda,wgpu --bench forgetting -- cuda n=24,check=1 n=28,shape=2x5x32x5
//! ```
//!
//! After the runtime, each argument is one trial, as comma-separated settings:
//!
//! | Setting | Meaning |
//! |---|---|
//! | `table` | `positive`, which is the default, `sticky`, `gaussian` or `orthogonal` |
//! | `d`, `k` | the size of a factor and the matrices in the table, both 100 by default |
//! | `n`, `b` | the length, or if it is under 40, its logarithm to base 2; the chains in the batch |
//! | `vector=1` | carry a vector, in place of the product |
//! | `hmm=1` | take the total of a Markov chain in log space, in place of a table's product |
//! | `stream=1` | take the indices from the host through a pipeline, whose products are not joined or checked |
//! | `shape` | rows × vec4s × row groups × depth |
//! | `lanes` | the most lanes that take a step at once |
//! | `lead`, `run` | the steps in a lead and in a run, with no pilot |
//! | `check=1` | also time the other route, and compare the results |
//! | `times` | the calls that are timed, after one that is not unless it is a stream; 1 by default |
//!
//! Each line ends with a hash of the result's first entries, which no shape may change.

mod stream;
mod tables;

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Instant;

use burn_chain_ops::{ChainSpec, Chains, Factors, ForcedRuns, Gpu, GroupedShape, Meter, Options};
use burn_chain_ops::{Pipeline, Plan, Scalar, Semiring, Tuning, View, Yield, exponent};
use cubecl::bytes::Bytes;
use cubecl::ir::{ElemType, UIntKind};
use cubecl::prelude::*;

/// The entries of a result that go into its hash.
const HASHED: usize = 1 << 14;

/// The bits of a result's normalised rows, and their exponents.
type Rows = (Vec<u32>, Vec<i64>);

fn call<R: Runtime>(gpu: &Gpu<R>, tuning: &Tuning, chains: &Chains) -> Rows {
    let out = burn_chain_ops::run(gpu, tuning, chains).expect("the call succeeds");
    let read = |handle| gpu.client.read_one(handle).expect("the read succeeds");
    let (values, pairs) = (read(out.values), read(out.exponents.expect("the result is scaled")));
    let exponents = i32::from_bytes(&pairs).as_chunks().0.iter().map(|&pair| exponent::join(pair));
    (u32::from_bytes(&values).to_vec(), exponents.map(Option::unwrap_or_default).collect())
}

/// The least time of so many calls, in milliseconds.
fn time<R: Runtime>(gpu: &Gpu<R>, tuning: &Tuning, chains: &Chains, times: usize) -> f64 {
    let once = |_| {
        let began = Instant::now();
        call(gpu, tuning, chains);
        1e3 * began.elapsed().as_secs_f64()
    };
    (0..times).map(once).fold(f64::INFINITY, f64::min)
}

/// The largest difference between two results' entries, relative to their row's largest unless they
/// are `logs`.
fn difference((own, own_exponents): &Rows, (other, exponents): &Rows, logs: bool) -> f64 {
    let (size, value) = (own.len() / exponents.len(), |bits| f64::from(f32::from_bits(bits)));
    let gap = |at: usize| {
        let shift = (own_exponents[at / size] - exponents[at / size]) as f64;
        let moved = if logs { value(own[at]) + shift } else { value(own[at]) * shift.exp2() };
        (moved - value(other[at])).abs()
    };
    (0..own.len()).map(gap).max_by(f64::total_cmp).unwrap_or(0.0)
}

#[allow(dead_code, reason = "unused when no runtime's feature is on")]
fn run<R: Runtime>(trials: &[String]) {
    let gpu = Gpu::new(R::client(&Default::default()));
    let (mut tables, mut lists, mut on_host) = (HashMap::new(), HashMap::new(), HashMap::new());
    let upload = |values: Vec<f32>, shape: &[usize]| {
        View::dense(gpu.client.create(Bytes::from_elems(values)), shape, Scalar::F32)
    };
    for trial in trials {
        let settings: HashMap<_, _> =
            trial.split(',').filter_map(|pair| pair.split_once('=')).collect();
        let parse = |text: &str| text.parse::<usize>().expect("a number");
        let number = |key: &str| settings.get(key).copied().map(parse);
        let size = number("d").unwrap_or(100);
        let entries = number("k").unwrap_or(if number("hmm") == Some(1) { 1 } else { 100 });
        let (length, count) = (
            number("n").map(|n| if n < 40 { 1 << n } else { n }).expect("each trial sets n"),
            number("b").unwrap_or(1),
        );
        let name = settings.get("table").copied().unwrap_or("positive");
        let table = tables
            .entry((name, entries, size))
            .or_insert_with(|| upload(tables::table(name, entries, size), &[entries, size, size]));
        let mut tuning = Tuning::default();
        tuning.forced.grouped = settings.get("shape").map(|shape| {
            let numbers: Vec<_> = shape.split('x').map(parse).collect();
            let [rows, vec4s, row_groups, depth] = numbers[..] else { panic!("four numbers") };
            GroupedShape::new(size, [rows, vec4s], row_groups, depth)
        });
        tuning.forget.most_lanes = number("lanes").unwrap_or(tuning.forget.most_lanes);
        let runs = |(lead, length)| ForcedRuns { lead, length, patience: 1 << 16, checked: true };
        tuning.forced.runs = number("lead").zip(number("run")).map(runs);

        let (meter, times) = (Arc::new(Meter::default()), number("times").unwrap_or(1));
        if number("stream") == Some(1) {
            let list = on_host
                .entry((length, entries))
                .or_insert_with(|| tables::indices(length, entries));
            let gpu = Gpu { meter: Some(meter.clone()), ..gpu.clone() };
            for _ in 0..times {
                let pipeline = Pipeline::tuned(gpu.clone(), table.clone(), false, tuning);
                let (took, slowest, blocks) = stream::feed(pipeline, list);
                print!("{trial:48} {took:9.2} ms  {} MiB  {blocks} blocks", meter.peak() >> 20);
                println!("  slowest {slowest:.0} ms  {:?}", meter.guesses());
            }
            continue;
        }
        let list = lists.entry((count * length, entries)).or_insert_with(|| {
            gpu.client.create(Bytes::from_elems(tables::indices(count * length, entries)))
        });
        let indices = View::dense(list.clone(), &[count, length], ElemType::UInt(UIntKind::U8));
        let options = Options { result: Yield::Scaled, ..Options::new(&[count], length, size) };
        let mut spec = ChainSpec::of(Factors::Table { table: table.clone(), indices }, options);
        spec.start = (number("vector") == Some(1)).then(|| upload(vec![1.0; size], &[size]));
        if number("hmm") == Some(1) {
            let [transition, weights] = tables::hmm(size, count * length);
            let (transition, weights) =
                (upload(transition, &[size, size]), upload(weights, &[count, length, size]));
            [spec.start, spec.end] = [(); 2].map(|()| Some(upload(vec![0.0; size], &[size])));
            (spec.factors, spec.options.semiring) =
                (Factors::Markov { transition, weights, symbols: None }, Semiring::Log);
        }
        let chains = Chains::new(spec);

        let rows = call(&Gpu { meter: Some(meter.clone()), ..gpu.clone() }, &tuning, &chains);
        let (took, mut hasher) = (time(&gpu, &tuning, &chains, times), DefaultHasher::new());
        (&rows.0[..rows.0.len().min(HASHED)], rows.1[0]).hash(&mut hasher);
        let plan = Plan::forward(&chains, &gpu.limits, &tuning).expect("it has run").to_string();
        let (route, mebibytes) = (plan.split(',').next().unwrap_or_default(), meter.peak() >> 20);
        print!("{trial:48} {took:9.2} ms  {mebibytes} MiB  {route}  {:?}", meter.guesses());
        println!("  marks {}  {:08x}", meter.reasons(), hasher.finish() as u32);
        if number("check") == Some(1) {
            (tuning.forced.runs, tuning.forget.most_lanes) = (None, 0);
            let gap = difference(&rows, &call(&gpu, &tuning, &chains), number("hmm") == Some(1));
            let took = time(&gpu, &tuning, &chains, times);
            println!("{:48} {took:9.2} ms  differs by {gap:.1e}", "  the other route");
        }
    }
}

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    match arguments.first().map(String::as_str) {
        #[cfg(feature = "cuda")]
        Some("cuda") => run::<cubecl::cuda::CudaRuntime>(&arguments[1..]),
        #[cfg(feature = "wgpu")]
        Some("wgpu") => run::<cubecl::wgpu::WgpuRuntime>(&arguments[1..]),
        _ => eprintln!("Name a runtime whose feature is on (cuda or wgpu), then the trials."),
    }
}
