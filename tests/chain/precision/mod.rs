//! `Precision::Fast`. Every test but the first holds with tensor cores and without.
//!
//! Only CUDA has kernels of its own for it, so only there are all the sizes tried.

pub mod range;

use burn_chain::Precision::{Fast, Full};

use crate::support::*;

tests![
    is_full_without_tensor_cores,
    is_full_for_scans_and_small_factors,
    is_exact_on_permutations,
    is_exact_at_size_1000,
    is_exact_from_every_source,
    is_exact_in_f16,
    is_exact_with_words,
    is_accurate_in_norm,
    does_not_drift,
    repeats_its_bits_at_any_push_sizes,
];

/// On and beside the multiples of the tensor cores' tiles, with rows in registers and in scratch.
fn sizes(host: Host) -> Vec<usize> {
    chosen(host, &[64, 100, 101, 128, 129, 256])
}

/// `sizes` on CUDA. Elsewhere, one whose kernels other tests compile too.
fn chosen(host: Host, sizes: &[usize]) -> Vec<usize> {
    if host.runtime == "cuda" { sizes.to_vec() } else { vec![17] }
}

/// One size whose rows stay in registers and one whose do not, for the tests that need kernels of
/// their own.
fn families(host: Host) -> Vec<usize> {
    chosen(host, &[64, 256])
}

fn needs_cuda(host: Host) -> Outcome {
    needs(host.runtime == "cuda" && host.gpu, "needs CUDA and BURN_CHAIN_GPU=1")
}

fn fast<B: ChainBackend>(rig: &Rig<B>, factors: &[Matrix], side: Side) -> Chain<B> {
    on_tensor_cores(rig, rig.chain(factors, side))
}

/// `chain` in `Fast`, which on CUDA must be planned for tensor cores.
fn on_tensor_cores<B: ChainBackend>(rig: &Rig<B>, chain: Chain<B>) -> Chain<B> {
    let chain = chain.precision(Fast);
    let plan = chain.product_plan().unwrap().to_string();
    assert_eq!(plan.contains("by tensor"), rig.host.runtime == "cuda", "{plan}");
    chain
}

fn is_full_without_tensor_cores<B: ChainBackend>(rig: &Rig<B>) -> Outcome {
    needs(rig.host.runtime != "cuda", "CUDA has tensor cores")?;
    for size in rig.host.sizes(&[17, 100, 129]) {
        let factors = Random::new(120).positive(size, 5, DType::F32);
        let chain = rig.chain(&factors, Side::Right);
        let [full, fast] = [Full, Fast].map(|precision| chain.clone().precision(precision));
        assert_eq!(fast.product_plan(), full.product_plan());
        assert_same_bits(&product(fast).entries, &product(full).entries, &size);
    }
    Ok(())
}

fn is_full_for_scans_and_small_factors<B: ChainBackend>(rig: &Rig<B>) {
    let mut random = Random::new(121);
    let small = rig.chain(&random.positive(3, 41, DType::F32), Side::Right);
    let [full, fast] = [Full, Fast].map(|precision| product(small.clone().precision(precision)));
    assert_same_bits(&fast.entries, &full.entries, &"3×3");

    let size = chosen(rig.host, &[64])[0];
    let chain = rig.chain(&random.positive(size, 5, DType::F32), Side::Right);
    let [full, fast] = [Full, Fast]
        .map(|precision| values(chain.clone().precision(precision).prefixes::<3>().unwrap()));
    assert_same_bits(&fast, &full, &"prefixes");
}

fn check_permutations<B: ChainBackend>(rig: &Rig<B>, size: usize, lengths: &[usize], side: Side) {
    let factors = Random::new(122).permutations(size, lengths[lengths.len() - 1]);
    for &length in lengths {
        let expected = reference::product(&factors[..length], side);
        let got = product(fast(rig, &factors[..length], side));
        assert_exact(&got, &expected, &(size, length, side));
    }
}

fn is_exact_on_permutations<B: ChainBackend>(rig: &Rig<B>) {
    for size in sizes(rig.host) {
        check_permutations(rig, size, &[1, 2, 3, 37], Side::Right);
    }
    for size in chosen(rig.host, &[101, 256]) {
        check_permutations(rig, size, &[2, 37], Side::Left);
    }
}

fn is_exact_at_size_1000<B: ChainBackend>(rig: &Rig<B>) -> Outcome {
    needs_cuda(rig.host)?;
    check_permutations(rig, 1000, &[5], Side::Right);

    // Every entry is a sum of 1000 products of small integers, and so exact.
    let mut random = Random::new(123);
    let factors = [random.integers(1000), random.integers(1000)];
    let got = product(fast(rig, &factors, Side::Right));
    for row in [0, 511, 512, 999] {
        assert!(got.row(row) == reference::push_rows(factors[0].row(row), &factors[1]), "{row}");
    }
    Ok(())
}

fn is_exact_from_every_source<B: ChainBackend>(rig: &Rig<B>) {
    for size in families(rig.host) {
        let mut random = Random::new(124);
        let (table, indices) = (random.permutations(size, 4), random.indices(4, 41));
        let prefix = |length| reference::indexed_product(&table, &indices[..length], Side::Right);
        let indexed = on_tensor_cores(rig, rig.indexed(&table, &indices, Side::Right));
        assert_exact(&product(indexed.clone()), &prefix(41), &(size, "table"));

        let start = random.integers(size).row(0).to_vec();
        let got = indexed.clone().apply(rig.floats(start.clone(), [size], DType::F32)).unwrap();
        assert_eq!(values(got), reference::push_rows(&start, &prefix(41)), "{size}, apply");

        let lengths = [41, 0, 1, 18];
        let got = products(indexed.lengths(rig.indices(&lengths, [4])));
        assert_all_exact(&got, &lengths.map(|length| prefix(length as usize)), &(size, "ragged"));

        let signs: Vec<_> =
            random.indices(2, 9 * size).iter().map(|&bit| 2.0 * f64::from(bit) - 1.0).collect();
        let steps = signs.chunks(size).flat_map(|row| [table[0].clone(), Matrix::diagonal(row)]);
        let expected = reference::product(&steps.skip(1).collect::<Vec<_>>(), Side::Right);
        let weights = rig.floats(signs, [9, size], DType::F32);
        let markov = Chain::markov(rig.shaped(&table[..1], [size, size]), weights);
        assert_exact(&product(markov.precision(Fast)), &expected, &(size, "Markov"));
    }
}

fn is_exact_in_f16<B: ChainBackend>(rig: &Rig<B>) -> Outcome {
    rig.needs_type(DType::F16)?;
    for size in families(rig.host) {
        let factors = Random::new(125).permutations(size, 11);
        let got = product(Chain::new(rig.stack_as(&factors, DType::F16)).precision(Fast));
        assert_exact(&got, &reference::product(&factors, Side::Right), &size);
    }
    Ok(())
}

fn is_exact_with_words<B: ChainBackend>(rig: &Rig<B>) -> Outcome {
    needs_cuda(rig.host)?;
    for size in [33, 129] {
        let mut random = Random::new(126);
        let (table, indices) = (random.permutations(size, 32), random.indices(32, (1 << 16) + 1));
        let chain = on_tensor_cores(rig, rig.indexed(&table, &indices, Side::Right));
        let plan = chain.product_plan().unwrap().to_string();
        assert!(plan.contains("word 2"), "{plan}");
        let expected = reference::permutation_product(&table, &indices, Side::Right);
        assert_exact(&product(chain), &expected, &size);
    }
    Ok(())
}

fn is_accurate_in_norm<B: ChainBackend>(rig: &Rig<B>) {
    for size in sizes(rig.host) {
        let length = affordable_length(size).min(41);
        let factors = Random::new(127).orthogonal(size, length, DType::F32);
        let expected = reference::product(&factors, Side::Right);
        let tolerance = bound::FEW * bound::random_walk(length, size, DType::F32);
        assert_norm(&product(fast(rig, &factors, Side::Right)), &expected, tolerance, &size);
    }
}

/// Tensor cores round toward zero, which left alone shrinks every row a little at every step.
fn does_not_drift<B: ChainBackend>(rig: &Rig<B>) -> Outcome {
    needs_cuda(rig.host)?;
    for size in [32, 100, 256] {
        let (mut random, length) = (Random::new(128), 1 << 14);
        // Too short for words, so each factor is a step.
        let (table, indices) =
            (random.orthogonal(size, 16, DType::F32), random.indices(16, length));
        let chain = on_tensor_cores(rig, rig.indexed(&table, &indices, Side::Right));
        // Rounding to f32 changed each factor's own norm, which is no drift of ours.
        let growth = |matrix: &Matrix| {
            (reference::dot(&matrix.entries, &matrix.entries) / size as f64).ln() / 2.0
        };
        let own: Vec<_> = table.iter().map(growth).collect();
        let expected: f64 = indices.iter().map(|&index| own[index as usize]).sum();
        let (got, full) = (product(chain.clone()), product(chain.precision(Full)));
        assert!(got.entries != full.entries, "{size}: every run was done again as in `Full`");
        let drift = (growth(&got) - expected) / length as f64;
        assert_near(drift, 0.0, 1e-8, &size);
    }
    Ok(())
}

fn repeats_its_bits_at_any_push_sizes<B: ChainBackend>(rig: &Rig<B>) {
    for size in families(rig.host) {
        let mut random = Random::new(129);
        let (table, indices) = (random.positive(size, 4, DType::F32), random.indices(4, 23));
        let factors: Vec<_> = indices.iter().map(|&index| table[index as usize].clone()).collect();
        let whole = || scaled_product(fast(rig, &factors, Side::Right), Side::Right);
        assert_wide(&whole(), &whole(), &size);

        let streamed = |push: usize| {
            let mut by_index = rig.indexed_stream(&table, Side::Right).precision(Fast);
            let mut by_factor = rig.stream(size, Side::Right).precision(Fast);
            for (indices, factors) in indices.chunks(push).zip(factors.chunks(push)) {
                by_index.push_indices(indices).unwrap();
                by_factor.push(rig.stack(factors)).unwrap();
            }
            [by_index, by_factor].map(|mut stream| stream.partial().unwrap())
        };
        let once = streamed(23);
        for (got, expected) in streamed(5).iter().zip(&once) {
            assert_same_partial(got, expected, &size);
        }

        // One block is one call, so a stream that dropped the precision would differ from it.
        let indexed = rig.indexed(&table, &indices, Side::Right).precision(Fast);
        assert_wide(&Wide::of(&once[0]), &scaled_product(indexed, Side::Right), &size);
        assert_wide(&Wide::of(&once[1]), &whole(), &size);
    }
}
