//! One generic function on three backends, with ordinary burn ops before and after the chain.
//!
//! ```sh
//! cargo run --release --example backends
//! cargo run --release --example backends --features cuda,wgpu -- flex wgpu cuda
//! ```

pub(crate) mod support;

use std::process::ExitCode;

use burn::tensor::{Int, Tensor};
use burn_chain::{ChainBackend, ChainExt};

use support::{Example, Result};

const STEPS: usize = 1000;

/// Turns through each row of angles in order, and gives the total in degrees: `[batch, n]` to
/// `[batch]`.
fn total_turn<B: ChainBackend>(degrees: Tensor<B, 2>) -> Tensor<B, 1> {
    let [batch, n] = degrees.dims();
    let radians = degrees.deg2rad();
    let (sin, cos) = (radians.clone().sin(), radians.cos());
    let entries: Tensor<B, 3> = Tensor::stack(vec![cos.clone(), sin.clone(), -sin, cos], 2);
    let rotations = entries.reshape([batch, n, 2, 2]);

    let rotation: Tensor<B, 3> = rotations.chain_product();

    let entry = |column| rotation.clone().narrow(1, 0, 1).narrow(2, column, 1).reshape([batch]);
    entry(1).atan2(entry(0)).rad2deg()
}

#[derive(Default)]
pub(crate) struct Backends;

impl Example for Backends {
    fn run<B: ChainBackend>(&self, name: &str) -> Result<()> {
        // Three chains of equal small steps, which add up to 30°, 60° and 90°.
        let totals = Tensor::<B, 1, Int>::arange(1..4, &B::Device::default()).float() * 30.0;
        let steps = (totals / STEPS as f32).reshape([3, 1]).expand([3, STEPS]);
        let turns: Vec<f32> = total_turn(steps).into_data().iter().collect();
        println!("{name}: {STEPS} small rotations make {turns:.2?} degrees");
        Ok(())
    }
}

fn main() -> ExitCode {
    support::run_on_named_backends::<Backends>()
}
