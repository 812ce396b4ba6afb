//! Indices of any type and strides, and indices out of range.

use crate::support::*;

tests![
    of_every_type_that_the_device_has,
    with_any_strides,
    into_tables_of_any_length,
    past_the_table_are_refused,
    below_zero_are_refused,
    are_not_cut_to_32_bits,
    unchecked_give_the_same_product,
    unchecked_and_out_of_range_give_nan,
    unchecked_and_out_of_range_give_nan_in_a_word,
];

fn of_every_type_that_the_device_has<B: ChainBackend>(rig: &Rig<B>) {
    use DType::{I8, I16, I32, I64, U8, U16, U32, U64};
    assert!(rig.has(I32));
    let mut random = Random::new(100);
    let (table, indices) = (random.permutations(3, 100), random.indices(100, 67));
    let expected = reference::permutation_product(&table, &indices, Side::Right);
    for dtype in [I8, U8, I16, U16, I32, U32, I64, U64].into_iter().filter(|&any| rig.has(any)) {
        let chain = Chain::indexed(rig.stack(&table), rig.ints(widen(&indices), [67], dtype));
        assert_exact(&product(chain), &expected, &dtype);
    }
}

fn with_any_strides<B: ChainBackend>(rig: &Rig<B>) {
    for size in [3, 17] {
        let table = Random::new(101).permutations(size, 3);
        let check = |indices: Tensor<B, 2, Int>, lists: [[u32; 3]; 2], layout: &str| {
            let expected = lists.map(|list| reference::indexed_product(&table, &list, Side::Right));
            let got = products(Chain::indexed(rig.stack(&table), indices));
            assert_all_exact(&got, &expected, &(layout, size));
        };
        let lists = [[0, 1, 2], [1, 1, 0]];
        check(rig.indices(&[0, 1, 1, 1, 2, 0], [3, 2]).swap_dims(0, 1), lists, "transposed");
        // What lies in the gap is out of range, but no part of the tensor.
        check(rig.indices(&[0, 1, 2, 99, 1, 1, 0], [7]).unfold(0, 3, 4), lists, "padded");
        let broadcast = rig.indices(&[2, 1], [2, 1]).expand(Shape::new([2, 3]));
        check(broadcast, [[2; 3], [1; 3]], "broadcast");
    }
}

/// Both sides of the lengths at which an index outgrows 8 and 16 bits.
fn into_tables_of_any_length<B: ChainBackend>(rig: &Rig<B>) {
    for table_len in [1, 2, 256, 257, 65_536, 65_537] {
        let mut random = Random::new(102);
        // The table's period is a prime, so an index with its top bits cut off picks another matrix.
        let period = random.permutations(3, 13);
        let mut table: Vec<_> = period.iter().cycle().take(table_len).cloned().collect();
        table[table_len - 1] = random.integers(3);
        let mut indices = random.indices(table_len - 1, 4);
        indices.push(table_len as u32 - 1);
        let expected = reference::indexed_product(&table, &indices, Side::Right);

        let tensor = rig.stack(&table);
        let chain = Chain::indexed(tensor.clone(), rig.indices(&indices, [5]));
        assert_exact(&product(chain), &expected, &table_len);
        let mut stream = ChainStream::indexed(tensor).unwrap();
        stream.push_indices(&indices).unwrap();
        assert_partial(&stream.partial().unwrap(), &expected, 5, &table_len);
    }
}

/// Two chains of four over A, B and C, with `bad` at position [1, 2].
fn with_bad_index<B: ChainBackend>(rig: &Rig<B>, bad: i64, dtype: DType) -> Chain<B> {
    Chain::indexed(rig.stack(&abc()), rig.ints(vec![0, 1, 2, 0, 1, 2, bad, 0], [2, 4], dtype))
}

fn check_refused<B: ChainBackend>(rig: &Rig<B>, bad: i64, dtype: DType) {
    let chain = with_bad_index(rig, bad, dtype);
    let phrases = ["`indices`", &format!("holds {bad} "), "position [1, 2]", "0 to 2"];
    assert_refused!(chain.clone().product::<3>(), ChainError::IndexOutOfRange { .. }, phrases);
    assert_refused!(chain.scaled_product::<3>(), ChainError::IndexOutOfRange { .. }, phrases);
    rig.assert_still_works();
}

fn past_the_table_are_refused<B: ChainBackend>(rig: &Rig<B>) {
    check_refused(rig, 3, DType::I32);
    check_refused(rig, u32::MAX.into(), DType::U32);

    let mut long = vec![0; 100_001];
    long[100_000] = 3;
    let result = rig.indexed(&abc(), &long, Side::Right).product::<2>();
    assert_refused!(result, ChainError::IndexOutOfRange { index: 3, .. }, ["position [100000]"]);
}

fn below_zero_are_refused<B: ChainBackend>(rig: &Rig<B>) {
    check_refused(rig, -1, DType::I32);
    check_refused(rig, i32::MIN.into(), DType::I32);
}

fn are_not_cut_to_32_bits<B: ChainBackend>(rig: &Rig<B>) -> Outcome {
    rig.needs_type(DType::I64)?;
    for bad in [1 << 32, 1 - (1 << 32), i64::MIN] {
        check_refused(rig, bad, DType::I64);
        let got = products(with_bad_index(rig, bad, DType::I64).unchecked());
        assert_all_nan(&got[1], &bad);
    }
    Ok(())
}

fn unchecked_give_the_same_product<B: ChainBackend>(rig: &Rig<B>) {
    for size in rig.host.sizes(&FAMILIES) {
        let mut random = Random::new(103);
        let (table, indices) = (random.permutations(size, 4), random.indices(4, 7));
        for side in SIDES {
            let got = product(rig.indexed(&table, &indices, side).unchecked());
            let expected = reference::permutation_product(&table, &indices, side);
            assert_exact(&got, &expected, &(size, side));
        }
    }
}

#[track_caller]
fn assert_all_nan(got: &Matrix, case: &dyn std::fmt::Debug) {
    assert!(got.entries.iter().all(|entry| entry.is_nan()), "{case:?}: expected only NaN");
}

/// A good chain, and after it a copy for each pair of a position and a bad index to put there.
fn check_unchecked<B: ChainBackend>(
    rig: &Rig<B>,
    size: usize,
    length: usize,
    bad: &[(usize, i64)],
) {
    let mut random = Random::new(104);
    let (table, good) = (random.permutations(size, 4), random.indices(4, length));
    let mut indices = widen(&good).repeat(1 + bad.len());
    for (chain, &(position, index)) in indices.chunks_mut(length).skip(1).zip(bad) {
        chain[position] = index;
    }
    let indices = rig.ints(indices, [1 + bad.len(), length], DType::I32);
    let got = products(Chain::indexed(rig.stack(&table), indices).unchecked());

    assert_exact(&got[0], &reference::permutation_product(&table, &good, Side::Right), &size);
    for (chain, bad) in bad.iter().enumerate() {
        assert_all_nan(&got[1 + chain], &(size, bad));
    }
}

fn unchecked_and_out_of_range_give_nan<B: ChainBackend>(rig: &Rig<B>) {
    for size in rig.host.sizes(&FAMILIES) {
        let length = affordable_length(size);
        check_unchecked(rig, size, length, &[(0, 4), (2, -1), (length - 1, i32::MAX.into())]);
        check_unchecked(rig, size, 1, &[(0, 4)]);
    }
}

/// A digit that is too large must not carry over into another valid word.
fn unchecked_and_out_of_range_give_nan_in_a_word<B: ChainBackend>(rig: &Rig<B>) {
    check_unchecked(rig, 3, rig.words_length(), &[(1001, 4)]);
}
