//! The unrolled loops against the general step, which is the only one that reads half precision.

use burn::tensor::{DType, TensorData};
use burn_chain_ops::{ChainSpec, Factors, Grads, Options, Scale, Upstream, Yield};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::real::RealState;
use super::state::{Sink, State};
use super::walk::Walk;
use super::{backward, forward};
use crate::cpu::Strided;
use crate::types::host::Float;

type Call = (ChainSpec<TensorData>, TensorData);

/// Numbers that bf16 holds. A `wild` array has some that are zero, tiny or huge.
fn floats(random: &mut StdRng, shape: &[usize], wild: bool) -> TensorData {
    let mut entry = |_| {
        let scales = [0.0, 1e-30, 1e-12, 1e12, 1e30];
        let scale = scales.get(random.random_range(0..300)).filter(|_| wild).unwrap_or(&1.0);
        random.random_range(-1.0f32..1.0) * scale
    };
    let entries = (0..shape.iter().product()).map(&mut entry).collect();
    TensorData::new(entries, shape).convert_dtype(DType::BF16)
}

/// One chain with every choice drawn, and the gradient by its result.
fn draw(random: &mut StdRng, size: usize, length: usize) -> Call {
    let [wild, transposed, reversed, is_scan, has_start, has_bias, masked] =
        std::array::from_fn(|_| random.random_bool(0.5));
    let mut integers = |end: i32| {
        TensorData::new((0..length).map(|_| random.random_range(0..end)).collect(), [length])
    };
    let (indices, mask) = (integers(3), masked.then(|| integers(2)));
    let factors = match random.random_range(0..4) {
        0 => Factors::Table { table: floats(random, &[3, size, size], wild), indices },
        1 => Factors::Markov {
            transition: floats(random, &[size, size], wild),
            weights: floats(random, &[length, size], wild),
            symbols: None,
        },
        _ => Factors::Stack(floats(random, &[length, size, size], wild)),
    };
    let result = if is_scan { Yield::Every } else { Yield::Last };
    let options = Options { transposed, reversed, result, ..Options::new(&[], length, size) };
    let start = has_start.then(|| floats(random, &[size], wild));
    let bias = (has_start && has_bias).then(|| floats(random, &[length, size], wild));
    let spec = ChainSpec { mask, start, bias, ..ChainSpec::of(factors, options) };
    let shape = spec.as_ref().map(Strided::dense, Strided::dense).shapes().values;
    (spec, floats(random, &shape, wild))
}

/// The result and every gradient, computed in `T` from arguments that are stored as `dtype`.
fn numbers<T: Float>((spec, upstream): &Call, dtype: DType) -> Vec<String> {
    let stored = spec.clone().map(|floats| floats.convert_dtype(dtype), |integers| integers);
    let (spec, values) = (
        stored.as_ref().map(Strided::dense, Strided::dense),
        upstream.clone().convert_dtype(dtype),
    );
    let upstream = Upstream { values: Strided::dense(&values), scale: Scale::Plain };
    let gradients = backward::run::<T>(&spec, &upstream, Grads::default().map(|()| true)).unwrap();
    let arrays = gradients.into_iter().flatten().chain([forward::run::<T>(&spec).values]);
    // As text, NaN equals itself and the two zeros differ.
    arrays.map(|array| format!("{:?}", array.iter::<f64>().collect::<Vec<_>>())).collect()
}

#[test]
fn give_the_bits_of_the_general_step() {
    let random = &mut StdRng::seed_from_u64(1);
    for size in [1, 2, 3, 4, 5, 8, 9, 16] {
        for round in 0..60 {
            let call = draw(random, size, [1, 2, 7, 40][round % 4]);
            let case = format!("size {size}, round {round}: {:?}", call.0.options);
            assert!(
                numbers::<f32>(&call, DType::F32) == numbers::<f32>(&call, DType::BF16),
                "{case}"
            );
            assert!(
                numbers::<f64>(&call, DType::F64) == numbers::<f64>(&call, DType::BF16),
                "{case}"
            );
        }
    }
}

/// These have several runs, and several blocks in their replay.
#[test]
fn give_them_on_long_chains_too() {
    let random = &mut StdRng::seed_from_u64(2);
    for round in 0..8 {
        let call = draw(random, 4, 17_001);
        assert!(numbers::<f32>(&call, DType::F32) == numbers::<f32>(&call, DType::BF16), "{round}");
    }
}

/// Recurrences that keep their exponent for many steps, and then jump. Some share their factors or have only one.
#[test]
fn give_them_on_steady_vectors() {
    let random = &mut StdRng::seed_from_u64(4);
    for round in 0..240 {
        let size = [1, 2, 3, 8][round % 4];
        let length = if round < 2 { 70_001 } else { 300 };
        let [wild, transposed, reversed, is_scan, has_bias, is_shared] =
            std::array::from_fn(|_| random.random_bool(0.5));
        let count = if random.random_bool(0.25) { 1 } else { length };
        let stack = floats(random, &[if is_shared { 1 } else { 2 }, count, size, size], wild);
        let result = if is_scan { Yield::Every } else { Yield::Last };
        let options = Options { transposed, reversed, result, ..Options::new(&[2], length, size) };
        let start = Some(floats(random, &[2, size], false));
        let bias = has_bias.then(|| floats(random, &[2, length, size], wild));
        let spec = ChainSpec { start, bias, ..ChainSpec::of(Factors::Stack(stack), options) };
        let shape = spec.as_ref().map(Strided::dense, Strided::dense).shapes().values;
        let call = (spec, floats(random, &shape, wild));
        assert!(numbers::<f32>(&call, DType::F32) == numbers::<f32>(&call, DType::BF16), "{round}");
        assert!(numbers::<f64>(&call, DType::F64) == numbers::<f64>(&call, DType::BF16), "{round}");
    }
}

#[test]
fn take_every_ordinary_step_and_stop_before_another() {
    let mut factors = [[0.0f32, 2.0, -2.0, 0.0]; 300];
    factors[200] = [1.0, 1e-30, 0.0, 1.0];
    for (dtype, expected) in [(DType::F32, 200), (DType::BF16, 0)] {
        let stack = TensorData::new(factors.concat(), [300, 2, 2]).convert_dtype(dtype);
        let spec = ChainSpec::of(Factors::Stack(Strided::dense(&stack)), Options::new(&[], 300, 2));
        let walk = Walk::new(&spec, 0);
        let mut state: RealState<f32> = walk.initial();
        assert_eq!(state.unrolled(&walk, 0..300, Sink::Nothing), expected);
    }
}

/// `[[re, im], [−im, re]]` for each factor.
fn real_form([re, im]: [&TensorData; 2], half: usize) -> TensorData {
    let [re, im] = [re, im].map(|part| part.iter::<f32>().collect::<Vec<_>>());
    let entry = |at: usize| {
        let (factor, row, column) =
            (at / (4 * half * half), at / (2 * half) % (2 * half), at % (2 * half));
        let own = (factor * half + row % half) * half + column % half;
        [[re[own], im[own]], [-im[own], re[own]]][row / half][column / half]
    };
    let shape = [re.len() / (half * half), 2 * half, 2 * half];
    TensorData::new((0..4 * re.len()).map(entry).collect(), shape)
}

#[test]
fn read_complex_factors_as_their_real_form() {
    let random = &mut StdRng::seed_from_u64(3);
    for (half, length) in [(1, 5), (2, 9), (2, 9001), (3, 9), (8, 9), (9, 9)] {
        for choice in 0..8 {
            let [has_start, is_scan, reversed] = [1, 2, 4].map(|bit| choice & bit > 0);
            let [re, im] = [(); 2].map(|()| floats(random, &[length, half, half], choice > 4));
            let start = has_start.then(|| floats(random, &[2 * half], false));
            let result = if is_scan { Yield::Every } else { Yield::Last };
            let options = Options { reversed, result, ..Options::new(&[], length, 2 * half) };
            let run = |factors, dtype| {
                let spec =
                    ChainSpec { start: start.clone(), ..ChainSpec::of(factors, options.clone()) };
                let spec = spec.map(|floats| floats.convert_dtype(dtype), |integers| integers);
                let values =
                    forward::run::<f32>(&spec.as_ref().map(Strided::dense, Strided::dense));
                values.values.iter::<f32>().collect::<Vec<_>>()
            };
            let mut expected = run(Factors::Stack(real_form([&re, &im], half)), DType::F32);
            if !has_start {
                expected = expected.chunks(2 * half * half).step_by(2).flatten().copied().collect();
            }
            for dtype in [DType::F32, DType::BF16] {
                let found = run(Factors::Complex { re: re.clone(), im: im.clone() }, dtype);
                assert!(format!("{found:?}") == format!("{expected:?}"), "{options:?}, {dtype:?}");
            }
        }
    }
}
