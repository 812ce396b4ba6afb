//! A stream gives the product of everything pushed to it, in order.

use burn_chain::Index;

use crate::support::*;

tests![
    starts_at_identity,
    multiplies_pushed_factors,
    multiplies_pushed_indices,
    multiplies_through_words,
    joins_several_blocks_of_indices,
    joins_several_blocks_of_factors,
    mixes_indices_and_factors,
    takes_indices_of_any_integer_type,
    ignores_an_empty_push,
    takes_its_type_from_the_first_push,
    keeps_each_row_in_range,
];

/// Ranges of uneven lengths that cover `0..length`.
fn pieces(length: usize) -> Vec<std::ops::Range<usize>> {
    let cuts = [0, 1, length / 3 + 1, length - 2, length];
    cuts.windows(2).map(|pair| pair[0]..pair[1]).collect()
}

fn starts_at_identity<B: ChainBackend>(rig: &Rig<B>) {
    for size in rig.host.sizes(&FAMILIES) {
        for side in SIDES {
            let table = [Matrix::filled(size, 7.0)];
            for mut stream in [rig.stream(size, side), rig.indexed_stream(&table, side)] {
                let partial = stream.partial().unwrap();
                assert_eq!((partial.size(), partial.side()), (size, side));
                assert_partial(&partial, &Matrix::identity(size), 0, &(size, side));
            }
        }
    }
    let mut stream = ChainStream::<B>::new(2, &rig.device).unwrap();
    assert_eq!(stream.partial().unwrap().side(), Side::Right, "the default side");
}

fn multiplies_pushed_factors<B: ChainBackend>(rig: &Rig<B>) {
    for size in rig.host.sizes(&FAMILIES) {
        let factors = Random::new(130).permutations(size, affordable_length(size));
        for side in SIDES {
            let mut stream = rig.stream(size, side);
            for piece in pieces(factors.len()) {
                let end = piece.end;
                stream.push(rig.stack(&factors[piece])).unwrap();
                let expected = reference::product(&factors[..end], side);
                assert_partial(&stream.partial().unwrap(), &expected, end, &(size, side, end));
            }
        }
    }
}

fn check_indices<B: ChainBackend>(rig: &Rig<B>, size: usize, length: usize, side: Side) {
    let mut random = Random::new(131);
    let (table, indices) = (random.permutations(size, 4), random.indices(4, length));
    let mut stream = rig.indexed_stream(&table, side);
    let mut expected = Matrix::identity(size);
    for piece in pieces(length) {
        let (end, piece) = (piece.end, &indices[piece]);
        stream.push_indices(piece).unwrap();
        let later = reference::permutation_product(&table, piece, side);
        expected = reference::product(&[expected, later], side);
        assert_partial(&stream.partial().unwrap(), &expected, end, &(size, side, end));
    }
}

fn multiplies_pushed_indices<B: ChainBackend>(rig: &Rig<B>) {
    for size in rig.host.sizes(&FAMILIES) {
        for side in SIDES {
            check_indices(rig, size, affordable_length(size), side);
        }
    }
}

fn multiplies_through_words<B: ChainBackend>(rig: &Rig<B>) {
    for side in SIDES {
        check_indices(rig, 3, rig.words_length(), side);
    }
}

/// A block holds at most 2^22 indices.
fn joins_several_blocks_of_indices<B: ChainBackend>(rig: &Rig<B>) -> Outcome {
    rig.needs_speed()?;
    check_indices(rig, 3, (1 << 23) + 5, Side::Left);
    Ok(())
}

fn joins_several_blocks_of_factors<B: ChainBackend>(rig: &Rig<B>) -> Outcome {
    rig.needs_speed()?;
    let factors = Random::new(135).permutations(3, 50_001);
    let (piece, pushes) = (rig.stack(&factors), rig.several_blocks() / 50_000 + 1);
    let mut stream = rig.stream(3, Side::Left);
    for _ in 0..pushes {
        stream.push(piece.clone()).unwrap();
    }
    let once = reference::product(&factors, Side::Left);
    let expected = reference::product(&vec![once; pushes], Side::Left);
    assert_partial(&stream.partial().unwrap(), &expected, pushes * factors.len(), &pushes);
    Ok(())
}

fn mixes_indices_and_factors<B: ChainBackend>(rig: &Rig<B>) {
    for size in [3, 17] {
        let all = Random::new(132).permutations(size, 6);
        for side in SIDES {
            let mut stream = rig.indexed_stream(&all[..3], side);
            stream.push_indices(&[0_u8, 1, 2]).unwrap();
            stream.push(rig.stack(&all[3..5])).unwrap();
            stream.push_indices(&[1_u8, 0]).unwrap();
            stream.push(rig.stack(&all[5..])).unwrap();
            let expected = reference::indexed_product(&all, &[0, 1, 2, 3, 4, 1, 0, 5], side);
            assert_partial(&stream.partial().unwrap(), &expected, 8, &(size, side));
        }
    }
}

fn takes_indices_of_any_integer_type<B: ChainBackend>(rig: &Rig<B>) {
    fn push<B: ChainBackend, I: Index>(stream: &mut ChainStream<B>, indices: [I; 3]) {
        stream.push_indices(&indices).unwrap();
    }
    let mut stream = rig.indexed_stream(&abc(), Side::Right);
    push(&mut stream, [0_u8, 1, 2]);
    push(&mut stream, [0_i8, 1, 2]);
    push(&mut stream, [0_u16, 1, 2]);
    push(&mut stream, [0_i16, 1, 2]);
    push(&mut stream, [0_u32, 1, 2]);
    push(&mut stream, [0_i32, 1, 2]);
    push(&mut stream, [0_u64, 1, 2]);
    push(&mut stream, [0_i64, 1, 2]);
    push(&mut stream, [0_usize, 1, 2]);
    push(&mut stream, [0_isize, 1, 2]);
    // The entries stay below 2^24, so f32 holds them exactly.
    let expected = reference::indexed_product(&abc(), &[0, 1, 2].repeat(10), Side::Right);
    assert_partial(&stream.partial().unwrap(), &expected, 30, &"ten types");
}

fn ignores_an_empty_push<B: ChainBackend>(rig: &Rig<B>) {
    let mut stream = rig.indexed_stream(&abc(), Side::Right);
    for index in 0..3_u8 {
        stream.push_indices::<u8>(&[]).unwrap();
        stream.push(rig.shaped(&[], [0, 2, 2])).unwrap();
        stream.push_indices(&[index]).unwrap();
    }
    let expected = reference::product(&abc(), Side::Right);
    assert_partial(&stream.partial().unwrap(), &expected, 3, &"A, B, C");
}

fn takes_its_type_from_the_first_push<B: ChainBackend>(rig: &Rig<B>) -> Outcome {
    rig.needs_type(DType::F64)?;
    let factors = Random::new(133).positive(3, 101, DType::F64);
    let mut stream = rig.stream(3, Side::Right);
    // Asking for the product so far does not settle the type.
    assert_eq!(stream.partial().unwrap().factors(), 0);
    for piece in pieces(101) {
        stream.push(rig.stack_as(&factors[piece], DType::F64)).unwrap();
    }
    let got = Wide::of(&stream.partial().unwrap()).value();
    let expected = reference::product(&factors, Side::Right);
    assert_entries(&got, &expected, bound::linear(101, 3, DType::F64), &"f64");
    Ok(())
}

fn keeps_each_row_in_range<B: ChainBackend>(rig: &Rig<B>) {
    let dense = Random::new(134).integers(3);
    let scales = Matrix::diagonal(&[two_to(100), 1.0, two_to(-100)]);
    for side in SIDES {
        let mut stream = rig.indexed_stream(&[scales.clone(), dense.on(side)], side);
        stream.push_indices(&[0_u8; 1000]).unwrap();
        stream.push(rig.repeated(scales.clone(), 1000, DType::F32)).unwrap();
        stream.push_indices(&[1_u8]).unwrap();
        let expected = Wide::new(&dense, &[200_000, 0, -200_000]);
        assert_wide(&Wide::of(&stream.partial().unwrap()), &expected, &side);
    }
}
