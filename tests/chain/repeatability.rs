//! The same input gives the same bits. The factors are dense, so any other bracketing would show.

use crate::prelude::*;

tests![
    of_a_stack(sized(FAMILIES)),
    of_indices(sized(FAMILIES)),
    of_a_long_table([3], WORDS),
    of_pushed([Source::Stack, Source::Table], [3], [20_001]),
    of_pushed([Source::Stack, Source::Table], [17], [301]),
    of_pushed([Source::Stack, Source::Table], [129], [7]),
    of_pushed([Source::Table], [3], WORDS),
    of_pushed([Source::Table], [3], [(40_000_001, Need::Gpu)]),
    of_pushed([Source::Table], [100], [(9_000_001, Need::Gpu)]),
    of_blocks_of_factors_whatever_the_pushes(SEVERAL_BLOCKS),
];

/// Computes a chain three times, with other work between to leave NaN in freed scratch memory.
fn check_chain(driver: &Driver, size: usize, chain: Chain) {
    let first = scaled_product(chain.clone(), Side::Right);
    assert!(!first.mantissa.has_nan(), "size {size}");
    for _ in 0..2 {
        let nan =
            driver.repeated(Matrix::filled(size, f64::NAN), affordable_length(size), DType::F32);
        assert!(product(Chain::new(nan)).has_nan());
        let again = scaled_product(chain.clone(), Side::Right);
        assert_same_bits(&again.mantissa.entries, &first.mantissa.entries, &size);
        assert_eq!(again.exponents, first.exponents, "size {size}");
    }
}

fn of_a_stack(driver: &Driver, size: usize) {
    let factors = Random::new(150).positive(size, affordable_length(size), DType::F32);
    check_chain(driver, size, driver.chain(&factors, Side::Right));
}

/// A table of four, and indices into it. A product of orthogonal factors forgets no rounding; the
/// largest are positive instead, being few and slow to make.
fn dense_table(size: usize, length: usize) -> (Vec<Matrix>, Vec<u32>) {
    let mut random = Random::new(151);
    let draw = if size > 100 { Random::positive } else { Random::orthogonal };
    (draw(&mut random, size, 4, DType::F32), random.indices(4, length))
}

fn of_indices(driver: &Driver, size: usize) {
    of_a_long_table(driver, size, affordable_length(size));
}

fn of_a_long_table(driver: &Driver, size: usize, length: usize) {
    let (table, indices) = dense_table(size, length);
    check_chain(driver, size, driver.indexed(&table, &indices, Side::Right));
}

/// Pushes one chain whole and in pieces of three sizes, and once asks for the product as it goes.
fn of_pushed(driver: &Driver, source: Source, size: usize, length: usize) {
    let (table, indices) = dense_table(size, length);
    let streamed = |push: usize, peek: bool| {
        let mut stream = match source {
            Source::Stack => driver.stream(size, Side::Right),
            _ => driver.indexed_stream(&table, Side::Right),
        };
        for piece in indices.chunks(push) {
            match source {
                Source::Stack => stream.push(driver.stack(&gather(&table, piece))).unwrap(),
                _ => stream.push_indices(piece).unwrap(),
            }
            if peek {
                stream.partial().unwrap();
            }
        }
        stream.partial().unwrap()
    };
    let whole = streamed(length, false);
    assert_eq!(whole.factors(), length as u64);
    assert!(!ScaledMatrix::of(&whole).mantissa.has_nan());
    for (push, peek) in [(length / 50 + 1, false), (length - 1, false), (length / 3 + 1, true)] {
        assert_same_partial(&streamed(push, peek), &whole, &(push, peek));
    }
}

fn of_blocks_of_factors_whatever_the_pushes(driver: &Driver, length: usize) {
    let (table, indices) = dense_table(3, 50_001);
    let factors = gather(&table, &indices);
    let [whole, split] = [50_001, 30_000].map(|push| {
        let pieces: Vec<_> = factors.chunks(push).map(|piece| driver.stack(piece)).collect();
        let mut stream = driver.stream(3, Side::Right);
        for piece in pieces.iter().cycle().take(length / 50_000 * pieces.len()) {
            stream.push(piece.clone()).unwrap();
        }
        stream.partial().unwrap()
    });
    assert!(!ScaledMatrix::of(&whole).mantissa.has_nan());
    assert_same_partial(&split, &whole, &"two pushes for one");
}
