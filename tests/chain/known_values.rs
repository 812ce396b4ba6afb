//! Answers that are known without multiplying the matrices.

use std::f64::consts::E;

use crate::support::mod101::{self, Mod101};
use crate::support::*;

tests![
    viswanaths_constant,
    the_partition_function_of_an_ising_ring,
    the_reflectance_of_a_quarter_wave_mirror,
    a_dense_chain_mod_101,
    a_dense_stream_mod_101,
    a_long_dense_chain_mod_101,
    a_long_dense_stream_mod_101,
];

fn viswanaths_constant<B: ChainBackend>(rig: &Rig<B>) {
    let table = [1.0, -1.0].map(|sign| Matrix::new([[0.0, 1.0], [1.0, sign]]));
    let signs = Random::new(20).indices(2, rig.words_length());
    let scaled = rig.indexed(&table, &signs, Side::Right).scaled_product::<2>().unwrap();
    let steps = signs.len() as f64;
    let growth = (values(scaled.log_norm())[0] / steps).exp();
    assert_near(growth, 1.131_988_24, bound::FEW / steps.sqrt(), &"the growth per step");
}

fn the_partition_function_of_an_ising_ring<B: ChainBackend>(rig: &Rig<B>) {
    let transfer = Matrix::new([[E, 1.0 / E], [1.0 / E, E]]);
    let ring = product(Chain::new(rig.repeated(transfer, 10, DType::F32)));
    // Storing each factor in f32 rounds it once.
    let relative = bound::linear(10, 2, DType::F32) + 10.0 * bound::roundoff(DType::F32);
    let expected = 83_521.990_6;
    assert_near(ring.at(0, 0) + ring.at(1, 1), expected, relative * expected, &"the trace");
}

/// A quarter-wave layer's matrix [[0, i/n], [in, 0]] is similar to a real one, and a stack of pairs
/// is diagonal in both forms.
fn the_reflectance_of_a_quarter_wave_mirror<B: ChainBackend>(rig: &Rig<B>) {
    let layers = [2.5, 1.5].map(|index| Matrix::new([[0.0, 1.0 / index], [-index, 0.0]]));
    let mirror = product(rig.indexed(&layers, &[0, 1].repeat(7), Side::Right));
    let admittance = 1.5 * mirror.at(1, 1) / mirror.at(0, 0);
    let reflectance = ((1.0 - admittance) / (1.0 + admittance)).powi(2);
    assert_near(reflectance, 0.997_912_47, bound::linear(14, 2, DType::F32), &"the reflectance");
}

/// A random chain over the 100 dense matrices, with its known answer.
struct Dense {
    group: Mod101,
    table: Vec<Matrix>,
    indices: Vec<u32>,
    bytes: Vec<u8>,
}

impl Dense {
    /// The table is mirrored for `side`.
    fn new(length: usize, side: Side) -> Self {
        let mut group = Mod101::new(21);
        let table = mirrored(&Matrix::split(100, &group.table()), side);
        let indices = Random::new(22).indices(100, length);
        let bytes: Vec<_> = indices.iter().map(|&index| index as u8).collect();
        group.track(&bytes);
        Self { group, table, indices, bytes }
    }

    #[track_caller]
    fn assert_answer(&self, got: &Matrix) {
        let error = self.group.error(&got.entries);
        let tolerance = mod101::tolerance(self.indices.len() as u64);
        assert!(error <= tolerance, "the error is {error:e}, expected at most {tolerance:e}");
    }
}

fn check_dense_chain<B: ChainBackend>(rig: &Rig<B>, length: usize, side: Side) {
    let dense = Dense::new(length, side);
    dense.assert_answer(&product(rig.indexed(&dense.table, &dense.indices, side)).on(side));
}

fn check_dense_stream<B: ChainBackend>(rig: &Rig<B>, length: usize, side: Side) {
    let dense = Dense::new(length, side);
    let mut stream = rig.indexed_stream(&dense.table, side);
    for piece in dense.bytes.chunks(length / 7) {
        stream.push_indices(piece).unwrap();
    }
    let partial = stream.partial().unwrap();
    assert_eq!(partial.factors(), length as u64);
    dense.assert_answer(&Wide::of(&partial).value());
}

fn a_dense_chain_mod_101<B: ChainBackend>(rig: &Rig<B>) {
    check_dense_chain(rig, 201, Side::Right);
}

fn a_dense_stream_mod_101<B: ChainBackend>(rig: &Rig<B>) {
    check_dense_stream(rig, 201, Side::Right);
}

/// Long enough for the table of pairs.
fn a_long_dense_chain_mod_101<B: ChainBackend>(rig: &Rig<B>) -> Outcome {
    rig.needs_gpu()?;
    for side in SIDES {
        check_dense_chain(rig, 3_000_001, side);
    }
    Ok(())
}

/// Long enough for the table of pairs, and for several of the stream's blocks.
fn a_long_dense_stream_mod_101<B: ChainBackend>(rig: &Rig<B>) -> Outcome {
    rig.needs_gpu()?;
    for side in SIDES {
        check_dense_stream(rig, 9_000_001, side);
    }
    Ok(())
}
