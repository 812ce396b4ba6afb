//! The same input gives the same bits. The factors are dense, so any other bracketing would show.

use crate::support::*;

tests![
    of_a_stack,
    of_indices,
    of_words,
    of_pushed_factors_whatever_the_pushes,
    of_blocks_of_factors_whatever_the_pushes,
    of_pushed_indices_whatever_the_pushes,
    of_streamed_words_whatever_the_pushes,
    of_a_long_stream_whatever_the_pushes,
];

/// Computes a chain three times, with other work between to leave NaN in freed scratch memory.
fn check_chain<B: ChainBackend>(rig: &Rig<B>, size: usize, chain: Chain<B>) {
    let first = scaled_product(chain.clone(), Side::Right);
    assert!(!first.mantissa.has_nan(), "size {size}");
    for _ in 0..2 {
        let nan = Matrix::filled(size, f64::NAN);
        assert!(
            product(Chain::new(rig.repeated(nan, affordable_length(size), DType::F32))).has_nan()
        );
        let again = scaled_product(chain.clone(), Side::Right);
        assert_same_bits(&again.mantissa.entries, &first.mantissa.entries, &size);
        assert_eq!(again.exponents, first.exponents, "size {size}");
    }
}

fn of_a_stack<B: ChainBackend>(rig: &Rig<B>) {
    for size in rig.host.sizes(&FAMILIES) {
        let factors = Random::new(150).positive(size, affordable_length(size), DType::F32);
        check_chain(rig, size, rig.chain(&factors, Side::Right));
    }
}

/// A table of four, and indices into it. A product of orthogonal factors forgets no rounding; the
/// largest are positive instead, being few and slow to make.
fn dense_table(size: usize, length: usize) -> (Vec<Matrix>, Vec<u32>) {
    let mut random = Random::new(151);
    let draw = if size > 100 { Random::positive } else { Random::orthogonal };
    (draw(&mut random, size, 4, DType::F32), random.indices(4, length))
}

fn of_indices<B: ChainBackend>(rig: &Rig<B>) {
    for size in rig.host.sizes(&FAMILIES) {
        let (table, indices) = dense_table(size, affordable_length(size));
        check_chain(rig, size, rig.indexed(&table, &indices, Side::Right));
    }
}

fn of_words<B: ChainBackend>(rig: &Rig<B>) {
    let (table, indices) = dense_table(3, rig.words_length());
    check_chain(rig, 3, rig.indexed(&table, &indices, Side::Right));
}

/// Pairs of a push size and whether to ask for the product after each push. The first is one push.
fn schedules(length: usize) -> [(usize, bool); 4] {
    [(length, false), (length / 50 + 1, false), (length - 1, false), (length / 3 + 1, true)]
}

#[track_caller]
fn assert_all_same(partials: &[Partial], length: usize) {
    assert_eq!(partials[0].factors(), length as u64);
    assert!(!Wide::of(&partials[0]).mantissa.has_nan());
    for (partial, schedule) in partials.iter().zip(schedules(length)).skip(1) {
        assert_same_partial(partial, &partials[0], &(partial.size(), schedule));
    }
}

fn of_pushed_factors_whatever_the_pushes<B: ChainBackend>(rig: &Rig<B>) {
    for (size, length) in [(3, 20_001), (17, 301), (129, 7)] {
        let (table, indices) = dense_table(size, length);
        let factors: Vec<_> = indices.iter().map(|&index| table[index as usize].clone()).collect();
        let partials = schedules(length).map(|(push, peek)| {
            let mut stream = rig.stream(size, Side::Right);
            for piece in factors.chunks(push) {
                stream.push(rig.stack(piece)).unwrap();
                if peek {
                    stream.partial().unwrap();
                }
            }
            stream.partial().unwrap()
        });
        assert_all_same(&partials, length);
    }
}

fn of_blocks_of_factors_whatever_the_pushes<B: ChainBackend>(rig: &Rig<B>) -> Outcome {
    rig.needs_speed()?;
    let (table, indices) = dense_table(3, 50_001);
    let factors: Vec<_> = indices.iter().map(|&index| table[index as usize].clone()).collect();
    let [whole, split] = [50_001, 30_000].map(|push| {
        let pieces: Vec<_> = factors.chunks(push).map(|piece| rig.stack(piece)).collect();
        let mut stream = rig.stream(3, Side::Right);
        for piece in pieces.iter().cycle().take(rig.several_blocks() / 50_000 * pieces.len()) {
            stream.push(piece.clone()).unwrap();
        }
        stream.partial().unwrap()
    });
    assert!(!Wide::of(&whole).mantissa.has_nan());
    assert_same_partial(&split, &whole, &"two pushes for one");
    Ok(())
}

fn check_pushed_indices<B: ChainBackend>(rig: &Rig<B>, size: usize, length: usize) {
    let (table, indices) = dense_table(size, length);
    let partials = schedules(length).map(|(push, peek)| {
        let mut stream = rig.indexed_stream(&table, Side::Right);
        for piece in indices.chunks(push) {
            stream.push_indices(piece).unwrap();
            if peek {
                stream.partial().unwrap();
            }
        }
        stream.partial().unwrap()
    });
    assert_all_same(&partials, length);
}

fn of_pushed_indices_whatever_the_pushes<B: ChainBackend>(rig: &Rig<B>) {
    for (size, length) in [(3, 20_001), (17, 301), (129, 7)] {
        check_pushed_indices(rig, size, length);
    }
}

fn of_streamed_words_whatever_the_pushes<B: ChainBackend>(rig: &Rig<B>) {
    check_pushed_indices(rig, 3, rig.words_length());
}

/// Long enough for several of the stream's blocks.
fn of_a_long_stream_whatever_the_pushes<B: ChainBackend>(rig: &Rig<B>) -> Outcome {
    rig.needs_gpu()?;
    check_pushed_indices(rig, 3, 40_000_001);
    check_pushed_indices(rig, 100, 9_000_001);
    Ok(())
}
