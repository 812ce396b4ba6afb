//! A stream gives the product of everything pushed to it, in order.

use crate::prelude::*;

tests![
    starts_at_identity(sized(FAMILIES), SIDES),
    multiplies_pushed_factors(sized(FAMILIES), SIDES),
    joins_several_blocks_of_factors(SEVERAL_BLOCKS),
    mixes_indices_and_factors([3, 17], SIDES),
    takes_indices_of_any_integer_type,
    ignores_an_empty_push,
    takes_its_type_from_the_first_push,
    keeps_each_row_in_range(SIDES),
    multiplies_pushed_indices(sized(FAMILIES), SIDES),
    of_indices([3], WORDS, SIDES),
    of_indices([3], [((1 << 23) + 5, Need::Speed)], [Side::Left])
];

/// Ranges of uneven lengths that cover `0..length`.
fn pieces(length: usize) -> Vec<std::ops::Range<usize>> {
    let cuts = [0, 1, length / 3 + 1, length - 2, length];
    cuts.windows(2).map(|pair| pair[0]..pair[1]).collect()
}

fn starts_at_identity(driver: &Driver, size: usize, side: Side) {
    let table = [Matrix::filled(size, 7.0)];
    for mut stream in [driver.stream(size, side), driver.indexed_stream(&table, side)] {
        let partial = stream.partial().unwrap();
        assert_eq!((partial.size(), partial.side()), (size, side));
        assert_partial(&partial, &Matrix::identity(size), 0, &(size, side));
    }
    let mut stream = driver.new_stream(2).unwrap();
    assert_eq!(stream.partial().unwrap().side(), Side::Right, "the default side");
}

fn multiplies_pushed_factors(driver: &Driver, size: usize, side: Side) {
    let factors = Random::new(130).permutations(size, affordable_length(size));
    let mut stream = driver.stream(size, side);
    for piece in pieces(factors.len()) {
        let end = piece.end;
        stream.push(driver.stack(&factors[piece])).unwrap();
        let expected = reference::product(&factors[..end], side);
        assert_partial(&stream.partial().unwrap(), &expected, end, &(size, side, end));
    }
}

fn multiplies_pushed_indices(driver: &Driver, size: usize, side: Side) {
    of_indices(driver, size, affordable_length(size), side);
}

/// A block holds at most 2^22 indices, so the longest chain here fills several.
fn of_indices(driver: &Driver, size: usize, length: usize, side: Side) {
    let (table, indices) = Random::new(131).table(size, length);
    let mut stream = driver.indexed_stream(&table, side);
    let mut expected = Matrix::identity(size);
    for piece in pieces(length) {
        let (end, piece) = (piece.end, &indices[piece]);
        stream.push_indices(piece).unwrap();
        let later = reference::permutation_product(&table, piece, side);
        expected = reference::product(&[expected, later], side);
        assert_partial(&stream.partial().unwrap(), &expected, end, &(size, side, end));
    }
}

fn joins_several_blocks_of_factors(driver: &Driver, length: usize) {
    let factors = Random::new(135).permutations(3, 50_001);
    let (piece, pushes) = (driver.stack(&factors), length / 50_000 + 1);
    let mut stream = driver.stream(3, Side::Left);
    for _ in 0..pushes {
        stream.push(piece.clone()).unwrap();
    }
    let once = reference::product(&factors, Side::Left);
    let expected = reference::product(&vec![once; pushes], Side::Left);
    assert_partial(&stream.partial().unwrap(), &expected, pushes * factors.len(), &pushes);
}

fn mixes_indices_and_factors(driver: &Driver, size: usize, side: Side) {
    let all = Random::new(132).permutations(size, 6);
    let mut stream = driver.indexed_stream(&all[..3], side);
    stream.push_indices(&[0_u8, 1, 2]).unwrap();
    stream.push(driver.stack(&all[3..5])).unwrap();
    stream.push_indices(&[1_u8, 0]).unwrap();
    stream.push(driver.stack(&all[5..])).unwrap();
    let expected = reference::indexed_product(&all, &[0, 1, 2, 3, 4, 1, 0, 5], side);
    assert_partial(&stream.partial().unwrap(), &expected, 8, &(size, side));
}

fn takes_indices_of_any_integer_type(driver: &Driver) {
    let mut stream = driver.indexed_stream(&abc(), Side::Right);
    stream.push_indices(&[0_u8, 1, 2]).unwrap();
    stream.push_indices(&[0_i8, 1, 2]).unwrap();
    stream.push_indices(&[0_u16, 1, 2]).unwrap();
    stream.push_indices(&[0_i16, 1, 2]).unwrap();
    stream.push_indices(&[0_u32, 1, 2]).unwrap();
    stream.push_indices(&[0_i32, 1, 2]).unwrap();
    stream.push_indices(&[0_u64, 1, 2]).unwrap();
    stream.push_indices(&[0_i64, 1, 2]).unwrap();
    stream.push_indices(&[0_usize, 1, 2]).unwrap();
    stream.push_indices(&[0_isize, 1, 2]).unwrap();
    // The entries stay below 2^24, so f32 holds them exactly.
    let expected = reference::indexed_product(&abc(), &[0, 1, 2].repeat(10), Side::Right);
    assert_partial(&stream.partial().unwrap(), &expected, 30, &"ten types");
}

fn ignores_an_empty_push(driver: &Driver) {
    let mut stream = driver.indexed_stream(&abc(), Side::Right);
    for index in 0..3_u8 {
        stream.push_indices::<u8>(&[]).unwrap();
        stream.push(driver.shaped(&[], &[0, 2, 2])).unwrap();
        stream.push_indices(&[index]).unwrap();
    }
    let expected = reference::product(&abc(), Side::Right);
    assert_partial(&stream.partial().unwrap(), &expected, 3, &"A, B, C");
}

fn takes_its_type_from_the_first_push(driver: &Driver) {
    driver.needs(Need::Type(DType::F64));
    let factors = Random::new(133).positive(3, 101, DType::F64);
    let mut stream = driver.stream(3, Side::Right);
    // Asking for the product so far does not settle the type.
    assert_eq!(stream.partial().unwrap().factors(), 0);
    for piece in pieces(101) {
        stream.push(driver.stack_as(&factors[piece], DType::F64)).unwrap();
    }
    let got = ScaledMatrix::of(&stream.partial().unwrap()).value();
    let expected = reference::product(&factors, Side::Right);
    assert_entries(&got, &expected, bound::linear(101, 3, DType::F64), &"f64");
}

fn keeps_each_row_in_range(driver: &Driver, side: Side) {
    let dense = Random::new(134).integers(3);
    let scales = Matrix::diagonal(&[two_to(100), 1.0, two_to(-100)]);
    let mut stream = driver.indexed_stream(&[scales.clone(), dense.on(side)], side);
    stream.push_indices(&[0_u8; 1000]).unwrap();
    stream.push(driver.repeated(scales.clone(), 1000, DType::F32)).unwrap();
    stream.push_indices(&[1_u8]).unwrap();
    let expected = ScaledMatrix::new(&dense, &[200_000, 0, -200_000]);
    assert_scaled(&ScaledMatrix::of(&stream.partial().unwrap()), &expected, &side);
}
