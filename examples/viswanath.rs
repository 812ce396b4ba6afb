//! Estimates Viswanath's constant: the growth per step of the random Fibonacci sequence
//! x(i+1) = x(i-1) ± x(i), with each sign chosen by a fair coin.
//!
//! A step is one of two 2×2 matrices, so the sequence is a stream of indices into a table. Its
//! terms reach millions of digits, which the stream keeps as a mantissa and an exponent.
//!
//! ```sh
//! cargo run --release --example viswanath
//! cargo run --release --example viswanath --features cuda,wgpu -- wgpu cuda
//! ```

pub(crate) mod support;

use std::f64::consts::LN_2;
use std::process::ExitCode;

use burn::tensor::Tensor;
use burn_chain::{ChainBackend, ChainStream, Partial};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use support::{Example, Result};

/// The constant to the eight decimals that Viswanath published.
const PUBLISHED: f64 = 1.131_988_24;
/// The pieces' growth rates are all but independent, so their spread gives the sampling error.
const PIECES: usize = 32;
const PIECE_LEN: usize = if cfg!(test) { 1 << 11 } else { 1 << 22 };

/// The logarithm of the length of a 2×2 product's first row, which holds two successive terms.
fn log_size(product: &Partial) -> f64 {
    let row = product.mantissa();
    row[0].hypot(row[1]).ln() + product.exponents()[0] as f64 * LN_2
}

/// The mean of some samples, and its standard error.
fn mean_and_error(samples: &[f64]) -> (f64, f64) {
    let count = samples.len() as f64;
    let mean = samples.iter().sum::<f64>() / count;
    let variance = samples.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / (count - 1.0);
    (mean, (variance / count).sqrt())
}

#[derive(Default)]
pub(crate) struct Viswanath;

impl Example for Viswanath {
    fn run<B: ChainBackend>(&self, name: &str) -> Result<()> {
        let steps = [[[0., 1.], [1., 1.]], [[0., 1.], [1., -1.]]];
        let table = Tensor::<B, 3>::from_data(steps, &B::Device::default());
        let mut stream = ChainStream::indexed(table)?;

        let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
        let mut rates = Vec::new();
        let mut before = 0.0;
        for _ in 0..PIECES {
            let coins: Vec<u8> = (0..PIECE_LEN).map(|_| rng.random::<bool>().into()).collect();
            stream.push_indices(&coins)?;
            let after = log_size(&stream.partial()?);
            rates.push((after - before) / PIECE_LEN as f64);
            before = after;
        }

        let (rate, rate_error) = mean_and_error(&rates);
        let (estimate, error) = (rate.exp(), rate.exp() * rate_error);
        println!("{name}: {} steps", PIECES * PIECE_LEN);
        println!("  estimate  {estimate:.8} ± {error:.8} (one standard error)");
        let distance = (estimate - PUBLISHED).abs() / error;
        println!("  published {PUBLISHED:.8}, which is {distance:.1} standard errors away");
        Ok(())
    }
}

fn main() -> ExitCode {
    support::run_on_named_backends::<Viswanath>()
}
