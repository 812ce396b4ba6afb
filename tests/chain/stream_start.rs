//! A stream with a start carries that one vector, as the plain loop does.

use crate::prelude::*;
use crate::stream::narrow_filter;

tests![
    is_the_start_before_any_factor(SIDES),
    takes_indices_and_factors_in_order([1, 3, 17], SIDES),
    has_the_same_bits_whatever_the_pushes([17], [1001]),
    has_the_same_bits_whatever_the_pushes([3], [((1 << 23) + 5, Need::Speed)]),
    takes_several_blocks_of_indices([((1 << 23) + 5, Need::Speed)]),
    takes_several_blocks_of_factors(SEVERAL_BLOCKS),
    keeps_a_faint_entry([60, 63, 600], SIDES),
    keeps_an_entry_past_the_reach_of_a_device,
    is_exact_where_the_product_cancels([DType::F32, DType::F16], SIDES),
    goes_through_a_filter_as_the_loop_does(SIDES),
    keeps_zeros_and_nan,
];

/// A stream over a table, with a start.
pub fn carrying(driver: &Driver, start: &[f64], table: &[Matrix], side: Side) -> Stream {
    driver.indexed_stream(table, side).start(driver.floats(start.into(), &[start.len()])).unwrap()
}

/// The entries of a vector.
#[track_caller]
pub fn values(vector: &Partial) -> Vec<f64> {
    assert_eq!((vector.mantissa().len(), vector.exponents().len()), (vector.size(), 1));
    vector.entries().into_iter().map(|(mantissa, exponent)| mantissa * two_to(exponent)).collect()
}

fn counting(size: usize) -> Vec<f64> {
    (0..size).map(|at| at as f64 + 3.0).collect()
}

fn is_the_start_before_any_factor(driver: &Driver, side: Side) {
    let start = [3.0, -two_to(-140), 0.0];
    // The side may be set after the start.
    let stream = driver.new_stream(3).unwrap().start(driver.floats(start.into(), &[3]));
    let vector = stream.unwrap().side(side).partial().unwrap();
    assert_eq!((vector.factors(), vector.side(), values(&vector)), (0, side, start.into()));
    assert_eq!((vector.mantissa()[0], vector.exponents()), (0.75, &[2][..]));
}

fn takes_indices_and_factors_in_order(driver: &Driver, size: usize, side: Side) {
    let (table, indices) = Random::new(150).table(size, 90);
    let mut stream = carrying(driver, &counting(size), &table, side);
    for (piece, whole) in [(0..1, false), (1..30, false), (30..50, true), (50..90, false)] {
        let end = piece.end;
        match whole {
            true => stream.push(driver.stack(&gather(&table, &indices[piece]))).unwrap(),
            false => stream.push_indices(&indices[piece]).unwrap(),
        }
        let product = reference::indexed_product(&table, &indices[..end], side).on(side);
        let got = stream.partial().unwrap();
        assert_eq!(got.factors(), end as u64);
        assert_eq!(values(&got), reference::push_rows(&counting(size), &product), "after {end}");
    }
}

fn has_the_same_bits_whatever_the_pushes(driver: &Driver, size: usize, length: usize) {
    let mut random = Random::new(151);
    let (table, indices) = (random.positive(size, 5, DType::F32), random.indices(5, length));
    let [whole, pieces] = [length, length / 3 + 1].map(|push| {
        let mut stream = carrying(driver, &counting(size), &table, Side::Right);
        for piece in indices.chunks(push) {
            stream.push_indices(piece).unwrap();
            stream.partial().unwrap();
        }
        stream.partial().unwrap()
    });
    assert_same_partial(&pieces, &whole, &length);
}

fn takes_several_blocks_of_indices(driver: &Driver, length: usize) {
    let (table, indices) = Random::new(152).table(3, length);
    let mut stream = carrying(driver, &counting(3), &table, Side::Left);
    stream.push_indices(&indices).unwrap();
    let product = reference::permutation_product(&table, &indices, Side::Left).transposed();
    assert_eq!(values(&stream.partial().unwrap()), reference::push_rows(&counting(3), &product));
}

fn takes_several_blocks_of_factors(driver: &Driver, length: usize) {
    let factors = Random::new(153).permutations(3, 50_001);
    let (piece, once) = (driver.stack(&factors), reference::product(&factors, Side::Right));
    let (mut stream, mut expected) =
        (carrying(driver, &counting(3), &factors[..1], Side::Right), counting(3));
    for _ in 0..=length / 50_000 {
        stream.push(piece.clone()).unwrap();
        expected = reference::push_rows(&expected, &once);
    }
    assert_eq!(values(&stream.partial().unwrap()), expected);
}

/// At the turn the entries are `2·each` bits apart: within f32's range, at its edge, or past f64's.
fn keeps_a_faint_entry(driver: &Driver, each: usize, side: Side) {
    let table = [[2.0, 0.5], [0.5, 2.0]].map(|entries| Matrix::diagonal(&entries));
    let start = [1.0, 1.0 - two_to(-24)];
    let mut stream = carrying(driver, &start, &table, side);
    stream.push_indices(&vec![0_u8; each]).unwrap();
    let saved = stream.partial().unwrap();
    assert_eq!(saved.entries()[1], (start[1], -(each as i64)));

    let resumed = driver.indexed_stream(&table, side).resume(&saved).unwrap();
    let restarted = carrying(driver, &[7.0, 7.0], &table, side).resume(&saved).unwrap();
    for mut stream in [stream, resumed, restarted] {
        stream.push_indices(&vec![1_u8; each]).unwrap();
        let got = stream.partial().unwrap();
        assert_eq!((got.factors(), values(&got)), (2 * each as u64, start.into()));
    }
}

fn keeps_an_entry_past_the_reach_of_a_device(driver: &Driver) {
    let table = [Matrix::diagonal(&[1.0, two_to(-100)]), Matrix::new([[0.0, 1.0], [1.0, 0.0]])];
    let square = |power: Partial, _| power.then(&power).unwrap();
    let far = (0..53).fold(driver.partial(&table[..1], Side::Right), square);
    let start = carrying(driver, &[1.0, 3.0], &table, Side::Right).partial().unwrap();
    let mut stream =
        driver.indexed_stream(&table, Side::Right).resume(&start.then(&far).unwrap()).unwrap();
    stream.push_indices(&[1_u8]).unwrap();
    assert_eq!(stream.partial().unwrap().entries(), [(0.75, 2 - (100 << 53)), (0.5, 1)]);
}

/// Each factor leaves the start as it is, although their product is near 3^40.
fn is_exact_where_the_product_cancels(driver: &Driver, dtype: DType, side: Side) {
    let start = driver.tensor(vec![5.0; 2], &[2], dtype);
    let mut stream = driver.stream(2, side).start(start).unwrap();
    stream.push(driver.repeated(Matrix::new([[2.0, -1.0], [-1.0, 2.0]]), 40, dtype)).unwrap();
    assert_eq!(values(&stream.partial().unwrap()), [5.0; 2]);
}

fn goes_through_a_filter_as_the_loop_does(driver: &Driver, side: Side) {
    // On either side the state meets the transpose, which is the order that cancels most.
    let (factor, start) = (narrow_filter().transposed(), vec![1.0, 0.0, 0.0, 0.0]);
    let expected = (0..160).fold(start.clone(), |row, _| reference::push_rows(&row, &factor));
    let step = |row: Vec<f64>, _| {
        let term = |at: usize, column| row[at] as f32 * factor.at(at, column) as f32;
        (0..4).map(|column| (0..4).map(|at| term(at, column)).sum::<f32>().into()).collect()
    };
    let error = |mut row: Vec<f64>| {
        reference::add_multiple(&mut row, -1.0, &expected);
        (reference::dot(&row, &row) / reference::dot(&expected, &expected)).sqrt()
    };
    let allowed = 20.0 * error((0..160).fold(start.clone(), step));

    let mut stream = carrying(driver, &start, &[factor.on(side)], side);
    for _ in 0..2 {
        stream.push_indices(&[0_u8; 40]).unwrap();
        stream.push(driver.repeated(factor.on(side), 40, DType::F32)).unwrap();
    }
    let found = error(values(&stream.partial().unwrap()));
    assert!(found <= allowed && allowed < 1.0, "{found}, expected at most {allowed}");
}

fn keeps_zeros_and_nan(driver: &Driver) {
    let after = |start: [f64; 2]| {
        let mut stream = carrying(driver, &start, &abc(), Side::Right);
        stream.push_indices(&[0_u8, 1, 2]).unwrap();
        stream.partial().unwrap()
    };
    let zero = after([0.0; 2]);
    assert_eq!((values(&zero), zero.log_sum()), (vec![0.0; 2], f64::NEG_INFINITY));
    assert!(after([f64::NAN, 1.0]).log_sum().is_nan());
}
