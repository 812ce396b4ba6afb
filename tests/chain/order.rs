//! The factors' order is kept. Signed permutations multiply with no rounding, so every comparison
//! is exact.

use crate::support::*;

tests![
    at_every_size,
    at_every_size_on_the_left,
    at_size_1024,
    at_every_length_of_a_stack,
    at_every_length_of_indices,
    in_a_long_stack,
    in_a_long_chain_of_tiles,
    through_words,
    through_words_in_a_batch,
    no_factors_give_identity,
];

/// Both sides of the powers of two at which runs and blocks end, as far as `size` affords.
fn lengths(size: usize) -> Vec<usize> {
    let edges = [2, 4, 8, 16, 64, 256, 1024, 4096].into_iter().flat_map(|at| at - 1..=at + 1);
    let mut lengths: Vec<_> = edges.filter(|length| length * size * size <= 150_000).collect();
    lengths.dedup();
    lengths
}

/// Permutations and then a dense matrix, which leaves no entry of the product unchecked.
fn ending_dense(size: usize, length: usize) -> Vec<Matrix> {
    let mut random = Random::new(30);
    let mut factors = random.permutations(size, length - 1);
    factors.push(random.integers(size));
    factors
}

fn check_stack<B: ChainBackend>(rig: &Rig<B>, factors: &[Matrix], side: Side) {
    let expected = reference::product(factors, side);
    let case = (expected.size, factors.len(), side);
    assert_exact(&product(rig.chain(factors, side)), &expected, &case);
}

fn check_indexed<B: ChainBackend>(rig: &Rig<B>, size: usize, length: usize, side: Side) {
    let mut random = Random::new(length as u64);
    let (table, indices) = (random.permutations(size, 4), random.indices(4, length));
    let expected = reference::permutation_product(&table, &indices, side);
    assert_exact(&product(rig.indexed(&table, &indices, side)), &expected, &(size, length, side));
}

fn at_every_size<B: ChainBackend>(rig: &Rig<B>) {
    for size in rig.host.sizes(&SIZES) {
        check_stack(rig, &ending_dense(size, 11), Side::Right);
    }
}

fn at_every_size_on_the_left<B: ChainBackend>(rig: &Rig<B>) {
    for size in rig.host.sizes(&SIZES) {
        check_stack(rig, &ending_dense(size, 11), Side::Left);
    }
}

fn at_size_1024<B: ChainBackend>(rig: &Rig<B>) {
    check_stack(rig, &ending_dense(1024, 3), Side::Right);
}

fn at_every_length_of_a_stack<B: ChainBackend>(rig: &Rig<B>) {
    for size in rig.host.sizes(&FAMILIES) {
        let lengths = lengths(size);
        let factors = Random::new(31).permutations(size, lengths[lengths.len() - 1]);
        for length in lengths {
            for side in SIDES {
                check_stack(rig, &factors[..length], side);
            }
        }
    }
}

fn at_every_length_of_indices<B: ChainBackend>(rig: &Rig<B>) {
    for size in rig.host.sizes(&FAMILIES) {
        for length in lengths(size) {
            for side in SIDES {
                check_indexed(rig, size, length, side);
            }
        }
    }
}

/// Longer than the 65,535 iterations after which lavapipe silently ends a loop.
fn in_a_long_stack<B: ChainBackend>(rig: &Rig<B>) {
    let mut random = Random::new(32);
    let (table, indices) = (random.permutations(4, 50), random.indices(50, 70_001));
    let factors: Vec<_> = indices.iter().map(|&index| table[index as usize].clone()).collect();
    let chain = Chain::new(rig.stack(&factors));
    for side in SIDES {
        let expected = reference::permutation_product(&table, &indices, side);
        assert_exact(&product(chain.clone().side(side)), &expected, &side);
    }
}

fn in_a_long_chain_of_tiles<B: ChainBackend>(rig: &Rig<B>) {
    check_indexed(rig, 17, 10_001, Side::Right);
}

fn through_words<B: ChainBackend>(rig: &Rig<B>) {
    for side in SIDES {
        check_indexed(rig, 3, rig.words_length(), side);
    }
}

/// Each chain has its own table, and so its own words.
fn through_words_in_a_batch<B: ChainBackend>(rig: &Rig<B>) {
    let mut random = Random::new(33);
    let tables = [random.permutations(3, 4), random.permutations(3, 4)];
    let indices = random.indices(4, rig.words_length());
    let chain = Chain::indexed(rig.batch(&tables), rig.indices(&indices, [indices.len()]));
    let expected =
        tables.map(|table| reference::permutation_product(&table, &indices, Side::Right));
    assert_all_exact(&products(chain), &expected, &"two tables");
}

fn no_factors_give_identity<B: ChainBackend>(rig: &Rig<B>) {
    for size in rig.host.sizes(&FAMILIES) {
        let identity = Matrix::identity(size);
        let stack = Chain::new(rig.shaped(&[], [0, size, size]));
        let indexed = rig.indexed(&[Matrix::filled(size, 7.0)], &[], Side::Right);
        for (source, chain) in [("stack", stack), ("table", indexed)] {
            assert_exact(&product(chain.clone()), &identity, &(source, size));
            let scaled = scaled_product(chain, Side::Left);
            assert_wide(&scaled, &Wide::plain(&identity), &(source, size));
        }
        let batch = products(Chain::new(rig.shaped(&[], [2, 0, size, size])));
        assert_all_exact(&batch, &vec![identity; 2], &size);
    }
}
