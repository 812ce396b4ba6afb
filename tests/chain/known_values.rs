//! Answers that are known without multiplying the matrices.

use std::f64::consts::E;

use crate::prelude::*;
use crate::support::mod101::Mod101;

tests![
    viswanaths_constant(WORDS),
    the_partition_function_of_an_ising_ring,
    the_reflectance_of_a_quarter_wave_mirror,
    a_dense_chain_mod_101([201], [Side::Right]),
    a_dense_chain_mod_101([(3_000_001, Need::Gpu)], SIDES),
    a_dense_stream_mod_101([201], [Side::Right]),
    a_dense_stream_mod_101([(9_000_001, Need::Gpu)], SIDES),
];

fn viswanaths_constant(driver: &Driver, length: usize) {
    let table = [1.0, -1.0].map(|sign| Matrix::new([[0.0, 1.0], [1.0, sign]]));
    let signs = Random::new(20).indices(2, length);
    let scaled = driver.indexed(&table, &signs, Side::Right).scaled_product(2).unwrap();
    let steps = signs.len() as f64;
    let growth = (scaled.view(View::LogNorm).values()[0] / steps).exp();
    assert_near(growth, 1.131_988_24, bound::FEW / steps.sqrt(), &"the growth per step");
}

fn the_partition_function_of_an_ising_ring(driver: &Driver) {
    let transfer = Matrix::new([[E, 1.0 / E], [1.0 / E, E]]);
    let ring = product(Chain::new(driver.repeated(transfer, 10, DType::F32)));
    // Storing each factor in f32 rounds it once.
    let relative = bound::linear(10, 2, DType::F32) + 10.0 * bound::roundoff(DType::F32);
    let expected = 83_521.990_6;
    assert_near(ring.at(0, 0) + ring.at(1, 1), expected, relative * expected, &"the trace");
}

/// A quarter-wave layer's matrix [[0, i/n], [in, 0]] is similar to a real one, and a stack of pairs
/// is diagonal in both forms.
fn the_reflectance_of_a_quarter_wave_mirror(driver: &Driver) {
    let layers = [2.5, 1.5].map(|index| Matrix::new([[0.0, 1.0 / index], [-index, 0.0]]));
    let mirror = product(driver.indexed(&layers, &[0, 1].repeat(7), Side::Right));
    let admittance = 1.5 * mirror.at(1, 1) / mirror.at(0, 0);
    let reflectance = ((1.0 - admittance) / (1.0 + admittance)).powi(2);
    assert_near(reflectance, 0.997_912_47, bound::linear(14, 2, DType::F32), &"the reflectance");
}

/// A random chain over the 100 dense matrices of [`Mod101`]. `multiply` is given the table,
/// mirrored for `side`, and the indices.
fn check_dense(length: usize, side: Side, multiply: impl Fn(&[Matrix], &[u32]) -> Matrix) {
    let mut group = Mod101::new(21);
    let table = mirrored(&Matrix::split(100, &group.table()), side);
    let indices = Random::new(22).indices(100, length);
    group.track(&bytes(&indices));
    let error = group.error(&multiply(&table, &indices).entries);
    let tolerance = mod101::tolerance(length as u64);
    assert!(error <= tolerance, "the error is {error:e}, expected at most {tolerance:e}");
}

fn bytes(indices: &[u32]) -> Vec<u8> {
    indices.iter().map(|&index| index as u8).collect()
}

/// The long one is long enough for the table of pairs.
fn a_dense_chain_mod_101(driver: &Driver, length: usize, side: Side) {
    check_dense(length, side, |table, indices| {
        product(driver.indexed(table, indices, side)).on(side)
    });
}

/// The long one also fills several of the stream's blocks.
fn a_dense_stream_mod_101(driver: &Driver, length: usize, side: Side) {
    check_dense(length, side, |table, indices| {
        let mut stream = driver.indexed_stream(table, side);
        for piece in bytes(indices).chunks(length / 7) {
            stream.push_indices(piece).unwrap();
        }
        let partial = stream.partial().unwrap();
        assert_eq!(partial.factors(), length as u64);
        ScaledMatrix::of(&partial).value()
    });
}
