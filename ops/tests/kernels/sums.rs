//! The sums that make the gradients of tables and emissions, the adjoints' mirrored runs, and the copies of wide rows. Real
//! inputs are signed permutations and small integers, so nothing rounds.

use burn_chain_ops::{Factors, Grads, Options, Scalar, Semiring, View, Yield};
use cubecl::prelude::*;
use rand::prelude::*;

use crate::exact::Monomial;
use crate::reference::{Case, Source};
use crate::rig::{Family, Rig, Spec, yielding};
use crate::{Needs, Test};

const ROUNDS: &str = "in rounds";
const SORTED: &str = "over sorted terms";

pub fn tests<R: Runtime>() -> Vec<Test<R>> {
    let in_f64 = |rig| tables(Rig { scalar: Scalar::F64, ..rig }, 3, ROUNDS);
    vec![
        Test::new("sums::rounds_of_size_1", |rig| tables(rig, 1, ROUNDS)),
        Test::new("sums::rounds_of_size_4", |rig| tables(rig, 4, ROUNDS)),
        Test::new("sums::rounds_in_f64", in_f64).needing(Needs::F64),
        Test::new("sums::sorted_terms", |rig| tables(rig, 1, SORTED)),
        Test::new("sums::outer_products", outer_products),
        Test::new("sums::mirrored_runs", mirrored_runs),
        Test::new("sums::complex_mirrored_runs", complex_mirrored_runs).needing(Needs::Time),
        Test::new("sums::bounded_grids", bounded_grids),
        Test::new("sums::emissions_of_one_state", |rig| emissions(&rig, 1, &[1, 600, 1_100_000])),
        Test::new("sums::emissions_in_strips", |rig| emissions(&rig, 17, &[70])),
        Test::new("sums::a_large_alphabet_is_not_copied_for_every_few_terms", large_alphabet),
        Test::new("sums::a_repair_keeps_a_sum_that_overflows_on_the_way", overflowing_sums),
        Test::new("sums::wide_rows_are_loaded_whole", wide_rows),
    ]
}

/// Half of them are among the first three and the last, and the others are anywhere.
fn indices(rng: &mut StdRng, count: usize, entries: usize) -> Vec<i32> {
    let mut index = || match rng.random_range(0..8) {
        common @ 0..3 => common % entries,
        3 => entries - 1,
        _ => rng.random_range(0..entries),
    };
    (0..count).map(|_| index() as i32).collect()
}

/// Checks every gradient of some recurrences of unequal lengths through sources of so many `entries`, and returns the plan.
fn check<R: Runtime>(
    rig: &Rig<R>,
    source: Source,
    [entries, size]: [usize; 2],
    batch: [usize; 2],
    length: usize,
) -> String {
    let (rng, chains) = (&mut StdRng::seed_from_u64(entries as u64), batch[0] * batch[1]);
    let [start, bias, upstream] = [batch[0], chains * length, chains * length]
        .map(|rows| (0..rows * size).map(|_| f64::from(rng.random_range(-3..=3))).collect());
    let matrices = Monomial::dense(&Monomial::many(rng, batch[1] * entries, size, 0));
    let case = Case {
        source,
        options: Options { result: Yield::Every, ..Options::new(&batch, length, size) },
        floats: Grads { matrices, start, bias, ..Default::default() },
        exponents: Vec::new(),
        indices: indices(rng, chains * length, entries),
        lengths: (0..chains).map(|_| rng.random_range(0..4 * length).min(length) as i32).collect(),
    };
    let spec = case.upload(rig);
    let got = rig.gradients(&spec, rig.floats(&upstream, &spec.shapes().values));
    for (got, wanted) in got.zip(case.solve(&upstream).gradients) {
        let got = got.map_or(Vec::new(), |got| rig.download(got));
        assert!(got == wanted, "{batch:?} chains of {length} through {entries} entries");
    }
    rig.backward_plan(&spec).to_string()
}

/// The terms end on each side of a round, a part and a tile, and the codes on each side of a digit.
fn tables<R: Runtime>(mut rig: Rig<R>, size: usize, method: &str) {
    if method == SORTED {
        rig.tuning.reduce.round_size = 0;
    }
    let shapes =
        [([13, 1], 5), ([16, 2], 8), ([43, 1], 3), ([128, 1], 8), ([205, 2], 5), ([700, 1], 7)];
    let largest = if method == SORTED { 16_384 } else { 8192 };
    let entries = [2, 32, 33, 127, 128, 1025, largest];
    for (entries, (batch, length)) in
        entries.into_iter().flat_map(|len| shapes.map(|shape| (len, shape)))
    {
        if size == 1 || entries < 127 {
            let plan = check(&rig, Source::Table, [entries, size], batch, length);
            assert!(plan.contains(method), "{plan}");
        }
    }
    // With little scratch, the parts take several goes.
    rig.tuning.scratch_bytes = 1 << 16;
    rig.tuning.reduce.part_terms = 2;
    assert!(check(&rig, Source::Table, [256, size], [700, 2], 7).contains(method));
}

/// A team's vectors are of one value or of two, and its last turn is whole or not.
fn outer_products<R: Runtime>(rig: Rig<R>) {
    for size in [5, 10] {
        let plan = check(&rig, Source::Stack, [9, size], [1, 15], 9);
        assert!(plan.contains("stored and contracted"), "{plan}");
    }
}

/// The adjoints take the states' partial products, in runs of four with a short one of each length.
fn mirrored_runs<R: Runtime>(mut rig: Rig<R>) {
    rig.shrink(Family::Tiled, 10);
    (rig.tuning.scan_run, rig.tuning.cube_spare, rig.tuning.scratch_bytes) = (4, 0, 1 << 20);
    for length in 12..=17 {
        let plan = check(&rig, Source::Stack, [length, 10], [1, 2], length);
        assert!(plan.contains("reduce-then-scan by tiled") && plan.contains("run 4,"), "{plan}");
    }

    // The first factor's rows are 2^160 apart, so the rows of its run's transpose cannot hold both.
    let identity: Vec<_> = (0..100).map(|at| f64::from(at % 11 == 0)).collect();
    let (large, small) = (2f64.powi(80), 2f64.powi(-80));
    let mut factors = [vec![0.0; 100], identity.repeat(15)].concat();
    (factors[0], factors[10]) = (large, small);
    let start = Some(rig.floats(&identity[..10], &[10]));
    let spec = Spec { start, ..rig.stack(&factors, 1, 10) };
    // Once the adjoint has come back through that run, it is the gradient by the start.
    let by_start = rig.gradients(&spec, rig.ones(&[1, 10])).start.unwrap();
    assert_eq!(rig.download(by_start)[..2], [large, small]);
}

/// The transpose of a real form is that of the conjugate's transpose. The gradients must be those of a serial scan.
fn complex_mirrored_runs<R: Runtime>(mut rig: Rig<R>) {
    let (length, size, rng) = (14, 5, &mut StdRng::seed_from_u64(0));
    rig.shrink(Family::Tiled, 2 * size);
    (rig.tuning.scan_run, rig.tuning.scratch_bytes) = (4, 1 << 20);
    let [re, im] = [(); 2].map(|()| {
        rig.floats(&Monomial::dense(&Monomial::many(rng, length, size, 0)), &[length, size, size])
    });
    let spec = Spec::of(Factors::Complex { re, im }, Options::new(&[], length, 2 * size));
    let [mirrored, serial] =
        [(0, "reduce-then-scan"), (1 << 30, "serial scan")].map(|(spare, method)| {
            rig.tuning.cube_spare = spare;
            assert!(rig.backward_plan(&spec).to_string().contains(method));
            let got = rig.gradients(&spec, rig.ones(&spec.shapes().values));
            [got.matrices, got.imaginary].map(|part| rig.download(part.unwrap()))
        });
    assert_eq!(mirrored, serial);
}

/// One multiprocessor has 6,144 units, so each takes several codes, rows and sums.
fn bounded_grids<R: Runtime>(mut rig: Rig<R>) {
    (rig.gpu.limits.processors, rig.gpu.limits.loops) = (Some(1), usize::MAX);
    rig.tuning.reduce.part_terms = 2;
    for repair in [false, true] {
        rig.tuning.forced.repair = repair;
        check(&rig, Source::Table, [7000, 1], [300, 1], 45);
    }
}

/// The gradient by emissions must be that by the same chain's weights, summed by symbol.
fn emissions<R: Runtime>(rig: &Rig<R>, size: usize, alphabets: &[usize]) {
    let rng = &mut StdRng::seed_from_u64(size as u64);
    for (&alphabet, chains) in alphabets.iter().flat_map(|len| [(len, 1), (len, 230)]) {
        let (length, mut scores) =
            (5, |len| (0..len).map(|_| rng.random::<f64>()).collect::<Vec<_>>());
        let (transition, table) =
            (rig.floats(&scores(size * size), &[size; 2]), scores(alphabet * size));
        let upstream = rig.floats(&scores(2 * chains), &[2, chains, 1]);
        let symbols = indices(rng, 2 * chains * length, alphabet);
        let gradient = |weights, symbols| {
            let factors = Factors::Markov { transition: transition.clone(), weights, symbols };
            let options =
                Options { semiring: Semiring::Log, ..Options::new(&[2, chains], length, size) };
            let [start, end] = [(); 2].map(|()| Some(rig.ones(&[size])));
            let spec = Spec { start, end, ..Spec::of(factors, options) };
            rig.download(rig.gradients(&spec, upstream.clone()).weights.unwrap())
        };
        let rows = symbols.iter().flat_map(|&symbol| &table[symbol as usize * size..][..size]);
        let weights = rig.floats(&rows.copied().collect::<Vec<_>>(), &[2, chains, length, size]);
        // Each half of the batch has its own copy of the emissions.
        let mut wanted = vec![0.0; 2 * alphabet * size];
        for (at, term) in gradient(weights, None).into_iter().enumerate() {
            let row = at / size / (chains * length) * alphabet + symbols[at / size] as usize;
            wanted[row * size + at % size] += term;
        }
        let tables = rig.floats(&table.repeat(2), &[2, 1, alphabet, size]);
        let got = gradient(tables, Some(rig.integers(&symbols, &[2, chains, length])));
        let close =
            got.iter().zip(&wanted).all(|(got, wanted)| (got - wanted).abs() <= 1e-5 * wanted);
        assert!(close && got.len() == wanted.len(), "{chains} chains of {alphabet} symbols");
    }
}

/// Each part of the positions has its own copy of the emissions, so a card's parts must grow with the alphabet.
fn large_alphabet<R: Runtime>(mut rig: Rig<R>) {
    (rig.gpu.limits.loops, rig.gpu.limits.budget) = (usize::MAX, None);
    let (chains, length, size) = (1 << 12, 1 << 10, 2);
    let scratch = |alphabet: usize| {
        let symbols = Some(rig.integers(&vec![0; chains * length], &[chains, length]));
        let (transition, weights) = (rig.ones(&[size; 2]), rig.ones(&[alphabet, size]));
        let options = Options { semiring: Semiring::Log, ..Options::new(&[chains], length, size) };
        let [start, end] = [(); 2].map(|()| Some(rig.ones(&[size])));
        let factors = Factors::Markov { transition, weights, symbols };
        rig.backward_plan(&Spec { start, end, ..Spec::of(factors, options) }).scratch_bytes()
    };
    assert!(scratch(1 << 20) < scratch(1 << 14) + (4 * 4 * size * chains * length) as u64);
}

/// Chains of ones start at ±2^70, and their last states have the gradient 2^60. So a chain's terms are out of range, and so is
/// any sum of the first groups or segments. All but those of the last chain cancel.
fn overflowing_sums<R: Runtime>(mut rig: Rig<R>) {
    let (half, length) = (20, 9);
    let (chains, power) = (2 * half + 1, |exponent| 2f64.powi(exponent));
    let starts = [vec![power(70); half], vec![-power(70); half], vec![power(60)]].concat();
    let table = |entries: usize| Factors::Table {
        table: rig.ones(&[entries, 1, 1]),
        indices: rig
            .integers(&(0..length).map(|at| (at % entries) as i32).collect::<Vec<_>>(), &[length]),
    };
    let sources =
        [(table(1), 1), (table(3), 3), (Factors::Stack(rig.ones(&[length, 1, 1])), length)];
    (rig.tuning.reduce.part_terms, rig.tuning.longest_run) = (2, 4);
    for ((factors, entries), room) in
        sources.iter().flat_map(|source| [(source, 160), (source, 1 << 10)])
    {
        rig.tuning.scratch_bytes = room;
        let start = Some(rig.floats(&starts, &[chains, 1]));
        let spec = Spec { start, ..Spec::of(factors.clone(), Options::new(&[chains], length, 1)) };
        let gradients = rig.gradients(&spec, rig.floats(&vec![power(60); chains], &[chains, 1]));
        let wanted = vec![(length / entries) as f64 * power(120); *entries];
        assert_eq!(rig.download(gradients.matrices.unwrap()), wanted, "with {room} bytes");
    }
}

/// Starts go through an identity. Each has its peak in another column, where a row that missed it would overflow. In the
/// second round the other entries are too small to share its exponent, so the chains must be marked.
fn wide_rows<R: Runtime>(rig: Rig<R>) {
    let size = 37;
    for small in [-10, -60] {
        let diagonal = |on: f64, off: f64| {
            (0..size * size)
                .map(|at| if at % (size + 1) == 0 { on } else { off })
                .collect::<Vec<_>>()
        };
        let starts = diagonal(-(2f64.powi(100)), 3.0 * 2f64.powi(small));
        let factors = Factors::Stack(rig.floats(&diagonal(1.0, 0.0), &[1, size, size]));
        // The starts are symmetric, so their transpose is the same rows.
        let transposed = View::new(rig.upload(&starts), &[size; 2], &[1, size], rig.scalar);
        for start in [rig.padded(&starts, &[size; 2]), transposed] {
            let spec = Spec {
                start: Some(start),
                ..Spec::of(factors.clone(), Options::new(&[size], 1, size))
            };
            assert!(rig.values(&yielding(spec, Yield::Every)) == starts, "beside 2^{small}");
        }
    }
}
