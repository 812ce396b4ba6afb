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
    of_indices([3], [((1 << 23) + 5, Need::Speed)], [Side::Left]),
    keeps_a_faint_entry([(120, Need::Nothing), (100_000, Need::Speed)], SIDES),
    resumes_where_only_a_blocks_own_product_errs([0, 300], SIDES),
    resumes_a_faint_entry(SIDES),
    resumes_at_any_scale,
    goes_on_through_a_filter_as_the_loop_does(SIDES),
    is_exact_where_the_loop_is([1, 7, 40], SIDES),
    repairs_half_precision_in_full([DType::F16]),
    repairs_blocks_whatever_the_pushes([((1 << 23) + 5, Need::Speed)]),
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

/// A, then diag(2, ½) and its inverse. On the left, their transposes.
fn fading(side: Side) -> Vec<Matrix> {
    let [up, down] = [[2.0, 0.5], [0.5, 2.0]].map(|entries| Matrix::diagonal(&entries));
    mirrored(&[abc()[0].clone(), up, down], side)
}

fn keeps_a_faint_entry(driver: &Driver, each: usize, side: Side) {
    let (table, indices) = (fading(side), [vec![0], vec![1; each], vec![2; each]].concat());
    // The factors from the cut on are pushed whole, and make a block of their own.
    for cut in [0, 1 + each, indices.len()] {
        let mut stream = driver.indexed_stream(&table, side);
        stream.push_indices(&indices[..cut]).unwrap();
        let rest = gather(&table, &indices[cut..]);
        stream.push(driver.shaped(&rest, &[rest.len(), 2, 2])).unwrap();
        assert_partial(&stream.partial().unwrap(), &table[0], indices.len(), &(cut, side));
    }
}

/// Every row of the state is fixed by each factor. The block's product grows in the other direction until its last
/// factor, the mean, cancels that, so it loses most of its digits though its join loses nothing.
fn resumes_where_only_a_blocks_own_product_errs(driver: &Driver, identities: usize, side: Side) {
    let growing = Matrix::new([[2.125, -1.125], [-1.125, 2.125]]);
    let table = [
        Matrix::identity(2),
        Matrix::filled(2, 0.5),
        growing,
        Matrix::new([[65.5, -64.5], [-64.5, 65.5]]),
    ];
    let saved = driver.partial(&table[1..2], side);
    let stretch = if identities == 0 { vec![3; 6] } else { vec![2; 12] };
    let indices = [vec![0_u32; identities], stretch, vec![1]].concat();
    for whole in [false, true] {
        let mut stream = driver.indexed_stream(&table, side).resume(&saved).unwrap();
        match whole {
            true => stream.push(driver.stack(&gather(&table, &indices))).unwrap(),
            false => stream.push_indices(&indices).unwrap(),
        }
        assert_eq!(stream.partial().unwrap().entries(), saved.entries(), "{whole}");
    }
}

fn resumes_a_faint_entry(driver: &Driver, side: Side) {
    let table = fading(side);
    let saved = driver.partial(&gather(&table, &[vec![0], vec![1; 600]].concat()), side);
    let mut stream = driver.indexed_stream(&table, side).resume(&saved).unwrap();
    assert_eq!(stream.partial().unwrap(), saved);
    stream.push_indices(&[2_u8; 600]).unwrap();
    assert_partial(&stream.partial().unwrap(), &table[0], 1201, &side);
}

/// The state's exponents are past a device's, and one of its entries is faint, as it cancels.
fn resumes_at_any_scale(driver: &Driver) {
    let partial = |factors: &[Matrix]| driver.partial(factors, Side::Right);
    let square = |power: Partial, _| power.then(&power).unwrap();
    let huge = (0..53).fold(partial(&[Matrix::diagonal(&[two_to(100); 3])]), square);
    let faint = partial(&vec![Matrix::diagonal(&[1.0, 1.0, two_to(-100)]); 20]);
    let saved = huge.then(&partial(&[Matrix::filled(3, 1.0)])).unwrap().then(&faint).unwrap();

    let mut stream = driver.stream(3, Side::Right).resume(&saved).unwrap();
    let keeps_ones = Matrix::new([[2.0, -1.0], [-1.0, 2.0]]).embedded(3);
    stream.push(driver.stack(&vec![keeps_ones; 40])).unwrap();
    assert_eq!(stream.partial().unwrap().entries(), saved.entries());
}

/// The companion matrix of (1 − 15z/16)^4, which f32 holds exactly.
pub fn narrow_filter() -> Matrix {
    let pole = 15.0 / 16.0_f64;
    let first = [4.0 * pole, -6.0 * pole.powi(2), 4.0 * pole.powi(3), -pole.powi(4)];
    Matrix::new([first, [1.0, 0.0, 0.0, 0.0], [0.0, 1.0, 0.0, 0.0], [0.0, 0.0, 1.0, 0.0]])
}

fn goes_on_through_a_filter_as_the_loop_does(driver: &Driver, side: Side) {
    // On either side a state meets the transpose, which is the order that cancels most.
    let table = [narrow_filter().transposed().on(side)];
    let expected = reference::product(&vec![table[0].clone(); 160], side).on(side);
    let step = |rows: Matrix, _| {
        let factor = table[0].on(side);
        Matrix::from_fn(4, |row, column| {
            let term = |at| rows.at(row, at) as f32 * factor.at(at, column) as f32;
            (0..4).map(term).sum::<f32>().into()
        })
    };
    let looped = (0..160).fold(Matrix::identity(4), step);
    let norm = |entries: &[f64]| reference::dot(entries, entries).sqrt();
    let mut errors = looped.entries;
    reference::add_multiple(&mut errors, -1.0, &expected.entries);
    let allowed = 20.0 * norm(&errors) / norm(&expected.entries);

    let mut stream = driver.indexed_stream(&table, side);
    for _ in 0..2 {
        stream.push_indices(&[0_u8; 40]).unwrap();
        stream.push(driver.repeated(table[0].clone(), 40, DType::F32)).unwrap();
        stream = driver.indexed_stream(&table, side).resume(&stream.partial().unwrap()).unwrap();
    }
    assert!(allowed < 0.5, "the loop itself is lost: {allowed}");
    assert_norm(&ScaledMatrix::of(&stream.partial().unwrap()).value(), &expected, allowed, &side);
}

/// A matrix of condition 16,000, and its inverse. f32 multiplies them with no rounding.
fn inverse_pair() -> [Matrix; 2] {
    [Matrix::new([[64.0, 63.0], [65.0, 64.0]]), Matrix::new([[64.0, -63.0], [-65.0, 64.0]])]
}

/// Each first factor is a block of its own, which cancels against the `count` that follow.
fn is_exact_where_the_loop_is(driver: &Driver, count: usize, side: Side) {
    let [a, inverse] = inverse_pair();
    let ones = Matrix::filled(2, 1.0);
    for (first, later) in [
        (&a, [inverse, a.clone()]),
        (&ones, [(); 2].map(|()| Matrix::new([[2.0, -1.0], [-1.0, 2.0]]))),
        (&ones, [(); 2].map(|()| Matrix::new([[1.0, 3.0], [-1.0, -3.0]]))),
    ] {
        let table = mirrored(&[std::slice::from_ref(first), &later[..]].concat(), side);
        let indices: Vec<_> =
            [0].into_iter().chain([1, 2].into_iter().cycle().take(count)).collect();
        let mut stream = driver.indexed_stream(&table, side);
        stream.push(driver.stack(&table[..1])).unwrap();
        stream.push_indices(&indices[1..]).unwrap();
        let expected = reference::indexed_product(&table, &indices, side);
        assert_partial(&stream.partial().unwrap(), &expected, 1 + count, &(later, side));
    }
}

/// The state has more digits than the factors' type.
fn repairs_half_precision_in_full(driver: &Driver, dtype: DType) {
    let first = Matrix::filled(2, 1.0 + two_to(-20));
    let saved = driver.partial(std::slice::from_ref(&first), Side::Right);
    let mut stream = driver.stream(2, Side::Right).resume(&saved).unwrap();
    stream.push(driver.repeated(Matrix::new([[2.0, -1.0], [-1.0, 2.0]]), 40, dtype)).unwrap();
    assert_partial(&stream.partial().unwrap(), &first, 41, &dtype);
}

/// After the identity, every block ends between a matrix and its inverse. The length is odd.
fn repairs_blocks_whatever_the_pushes(driver: &Driver, length: usize) {
    let table = [&[Matrix::identity(2)], &inverse_pair()[..]].concat();
    let indices: Vec<u8> = [0].into_iter().chain([1, 2].into_iter().cycle()).take(length).collect();
    for push in [length, length / 3 + 1] {
        let mut stream = driver.indexed_stream(&table, Side::Right);
        for piece in indices.chunks(push) {
            stream.push_indices(piece).unwrap();
            stream.partial().unwrap();
        }
        assert_partial(&stream.partial().unwrap(), &table[0], length, &push);
    }
}
