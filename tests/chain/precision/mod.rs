//! `Precision::Fast`. Every test but the first holds with tensor cores and without.
//!
//! Only CUDA has kernels of its own for it, so only there are all the sizes tried.

mod range;

use burn_chain::Precision::{Fast, Full};

use crate::prelude::*;

tests![
    is_full_without_tensor_cores(sized([17, 100, 129])),
    is_full_for_small_factors,
    serves_scans_and_gradients(LAYOUTS, [Source::Stack, Source::Table]),
    is_exact_at_size_1000,
    is_exact_from_every_source(LAYOUTS),
    is_exact_in_f16(LAYOUTS),
    is_exact_with_words([33, 129].map(cuda)),
    is_accurate_in_norm(TILES),
    does_not_drift([32, 100, 256].map(cuda)),
    repeats_its_bits_at_any_push_sizes(LAYOUTS),
    is_exact_on_permutations(TILES, [Side::Right]),
    is_exact_on_permutations([ELSEWHERE, cuda(101), cuda(256)], [Side::Left]),
];

/// The size for backends without tensor cores, whose kernels other tests compile too.
const ELSEWHERE: (usize, Need) = (17, Need::NoTensorCores);

/// Sizes on and beside the multiples of the tensor cores' tiles.
const TILES: [(usize, Need); 7] =
    [ELSEWHERE, cuda(64), cuda(100), cuda(101), cuda(128), cuda(129), cuda(256)];

/// One size whose rows stay in registers and one whose do not.
const LAYOUTS: [(usize, Need); 3] = [ELSEWHERE, cuda(64), cuda(256)];

const fn cuda(size: usize) -> (usize, Need) {
    (size, Need::TensorCores)
}

fn fast(driver: &Driver, factors: &[Matrix], side: Side) -> Chain {
    on_tensor_cores(driver, driver.chain(factors, side))
}

/// `chain` in `Fast`, which on CUDA alone must have another plan than `Full`.
fn on_tensor_cores(driver: &Driver, chain: Chain) -> Chain {
    let (full, chain) = (chain.plan(Ask::Product, &[]), chain.precision(Fast));
    let plan = chain.plan(Ask::Product, &[]).unwrap();
    assert_eq!(plan != full.unwrap(), driver.host.runtime == "cuda", "{plan}");
    chain
}

fn is_full_without_tensor_cores(driver: &Driver, size: usize) {
    driver.needs(Need::NoTensorCores);
    let factors = Random::new(120).positive(size, 5, DType::F32);
    let chain = driver.chain(&factors, Side::Right);
    let [full, fast] = [Full, Fast].map(|precision| chain.clone().precision(precision));
    assert_eq!(fast.plan(Ask::Product, &[]), full.plan(Ask::Product, &[]));
    assert_same_bits(&product(fast).entries, &product(full).entries, &size);
}

fn is_full_for_small_factors(driver: &Driver) {
    let small = driver.chain(&Random::new(121).positive(3, 41, DType::F32), Side::Right);
    let [full, fast] = [Full, Fast].map(|precision| product(small.clone().precision(precision)));
    assert_same_bits(&fast.entries, &full.entries, &"3×3");
}

/// The chains are so long that their runs' products are found first, which is the part that tensor cores take.
fn serves_scans_and_gradients(driver: &Driver, size: usize, source: Source) {
    let spec = Spec::new(source, Ask::Prefixes, Side::Right);
    let full = Spec { size, length: 40, batch: &[1, 1], ..spec }.draw();
    let fast = Case { precision: Fast, ..full.clone() };
    driver.check(&fast);
    let [full, fast] = [full, fast].map(|case| driver.run(&case).values);
    assert_eq!(full != fast, driver.host.runtime == "cuda");
}

fn is_exact_on_permutations(driver: &Driver, size: usize, side: Side) {
    let factors = Random::new(122).permutations(size, 37);
    for length in [1, 2, 3, 37] {
        let expected = reference::product(&factors[..length], side);
        assert_exact(&product(fast(driver, &factors[..length], side)), &expected, &length);
    }
}

fn is_exact_at_size_1000(driver: &Driver) {
    driver.needs(Need::Gpu);
    driver.needs(Need::TensorCores);
    let factors = Random::new(122).permutations(1000, 5);
    let expected = reference::product(&factors, Side::Right);
    assert_exact(&product(fast(driver, &factors, Side::Right)), &expected, &"permutations");

    // Every entry is a sum of 1000 products of small integers, and so exact.
    let mut random = Random::new(123);
    let factors = [random.integers(1000), random.integers(1000)];
    let got = product(fast(driver, &factors, Side::Right));
    for row in [0, 511, 512, 999] {
        assert!(got.row(row) == reference::push_rows(factors[0].row(row), &factors[1]), "{row}");
    }
}

fn is_exact_from_every_source(driver: &Driver, size: usize) {
    let mut random = Random::new(124);
    let (table, indices) = (random.permutations(size, 4), random.indices(4, 41));
    let prefix = |length| reference::indexed_product(&table, &indices[..length], Side::Right);
    let indexed = on_tensor_cores(driver, driver.indexed(&table, &indices, Side::Right));
    assert_exact(&product(indexed.clone()), &prefix(41), &(size, "table"));

    let start = random.integers(size).row(0).to_vec();
    let vectors = vec![driver.floats(start.clone(), &[size])];
    let got = indexed.clone().result(Ask::Apply, 0, vectors).unwrap();
    assert_eq!(got.values(), reference::push_rows(&start, &prefix(41)), "{size}, apply");

    let lengths = [41, 0, 1, 18];
    let got = products(indexed.lengths(driver.list(&lengths)));
    assert_all_exact(&got, &lengths.map(|length| prefix(length as usize)), &(size, "ragged"));

    let signs: Vec<_> =
        random.indices(2, 9 * size).iter().map(|&bit| 2.0 * f64::from(bit) - 1.0).collect();
    let steps = signs.chunks(size).flat_map(|row| [table[0].clone(), Matrix::diagonal(row)]);
    let expected = reference::product(&steps.skip(1).collect::<Vec<_>>(), Side::Right);
    let weights = driver.floats(signs, &[9, size]);
    let markov = Chain::markov(driver.shaped(&table[..1], &[size, size]), weights);
    assert_exact(&product(markov.precision(Fast)), &expected, &(size, "Markov"));
}

fn is_exact_in_f16(driver: &Driver, size: usize) {
    driver.needs(Need::Type(DType::F16));
    let factors = Random::new(125).permutations(size, 11);
    let got = product(Chain::new(driver.stack_as(&factors, DType::F16)).precision(Fast));
    assert_exact(&got, &reference::product(&factors, Side::Right), &size);
}

fn is_exact_with_words(driver: &Driver, size: usize) {
    driver.needs(Need::Gpu);
    let mut random = Random::new(126);
    let (table, indices) = (random.permutations(size, 32), random.indices(32, (1 << 16) + 1));
    let chain = on_tensor_cores(driver, driver.indexed(&table, &indices, Side::Right));
    let expected = reference::permutation_product(&table, &indices, Side::Right);
    assert_exact(&product(chain), &expected, &size);
}

fn is_accurate_in_norm(driver: &Driver, size: usize) {
    let length = affordable_length(size).min(41);
    let factors = Random::new(127).orthogonal(size, length, DType::F32);
    let expected = reference::product(&factors, Side::Right);
    let tolerance = bound::FEW * bound::random_walk(length, size, DType::F32);
    assert_norm(&product(fast(driver, &factors, Side::Right)), &expected, tolerance, &size);
}

/// Tensor cores round toward zero, which left alone shrinks every row a little at every step.
fn does_not_drift(driver: &Driver, size: usize) {
    driver.needs(Need::Gpu);
    let (mut random, length) = (Random::new(128), 1 << 14);
    // Too short for words, so each factor is a step.
    let (table, indices) = (random.orthogonal(size, 16, DType::F32), random.indices(16, length));
    let chain = on_tensor_cores(driver, driver.indexed(&table, &indices, Side::Right));
    // Rounding to f32 changed each factor's own norm, which is no drift of ours.
    let growth = |matrix: &Matrix| {
        (reference::dot(&matrix.entries, &matrix.entries) / size as f64).ln() / 2.0
    };
    let own: Vec<_> = table.iter().map(growth).collect();
    let expected: f64 = indices.iter().map(|&index| own[index as usize]).sum();
    // `Full` would take the whole chain to tensor cores too.
    let head = on_tensor_cores(driver, driver.indexed(&table, &indices[..512], Side::Right));
    let (fast, full) = (product(head.clone()), product(head.precision(Full)));
    assert!(fast.entries != full.entries, "{size}: every run was done again as in `Full`");
    let drift = (growth(&product(chain)) - expected) / length as f64;
    assert_near(drift, 0.0, 1e-8, &size);
}

fn repeats_its_bits_at_any_push_sizes(driver: &Driver, size: usize) {
    let mut random = Random::new(129);
    let (table, indices) = (random.positive(size, 4, DType::F32), random.indices(4, 23));
    let factors = gather(&table, &indices);
    let whole = || scaled_product(fast(driver, &factors, Side::Right), Side::Right);
    assert_scaled(&whole(), &whole(), &size);

    let streamed = |push: usize| {
        let mut by_index = driver.indexed_stream(&table, Side::Right).precision(Fast);
        let mut by_factor = driver.stream(size, Side::Right).precision(Fast);
        for (indices, factors) in indices.chunks(push).zip(factors.chunks(push)) {
            by_index.push_indices(indices).unwrap();
            by_factor.push(driver.stack(factors)).unwrap();
        }
        [by_index, by_factor].map(|mut stream| stream.partial().unwrap())
    };
    let once = streamed(23);
    for (got, expected) in streamed(5).iter().zip(&once) {
        assert_same_partial(got, expected, &size);
    }

    // One block is one call, so a stream that dropped the precision would differ from it.
    let indexed = driver.indexed(&table, &indices, Side::Right).precision(Fast);
    assert_scaled(&ScaledMatrix::of(&once[0]), &scaled_product(indexed, Side::Right), &size);
    assert_scaled(&ScaledMatrix::of(&once[1]), &whole(), &size);
}
