//! Fits an HMM to the throws of a casino that now and then swaps its fair die for a loaded one.
//!
//! This is the EM algorithm of Baum and Welch. The gradient of the log-likelihood by the logarithm of a parameter
//! is the expected number of times that the parameter is used. So one backward pass is the E step, and the M
//! step divides each count by its total.
//!
//! ```sh
//! cargo run --release --example em
//! cargo run --release --example em --features cuda,wgpu -- wgpu cuda
//! ```

pub(crate) mod support;

use std::process::ExitCode;

use burn::backend::Autodiff;
use burn::tensor::{Int, Tensor, TensorData};
use burn_chain::{Chain, ChainBackend};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use support::{Example, Result};

/// The chance of a swap after a throw of the fair die, and of the loaded one.
const SWAP: [f64; 2] = [0.05, 0.1];
/// The loaded die's chance of a six.
const SIX: f64 = 0.7;
const THROWS: usize = if cfg!(test) { 3000 } else { 100_000 };
const ROUNDS: usize = if cfg!(test) { 25 } else { 60 };
/// The rounds between two lines of output.
const SHOWN_EVERY: usize = if cfg!(test) { 1 } else { 10 };

/// Faces from 0 to 5.
fn throws(count: usize) -> Vec<i32> {
    let (mut rng, mut loaded) = (Xoshiro256PlusPlus::seed_from_u64(0), false);
    let throw = |_| {
        loaded ^= rng.random_bool(SWAP[usize::from(loaded)]);
        if rng.random_bool(if loaded { SIX } else { 1.0 / 6.0 }) {
            5
        } else {
            rng.random_range(0..5)
        }
    };
    (0..count).map(throw).collect()
}

struct Model<B: ChainBackend> {
    /// `[from, to]`.
    transition: Tensor<B, 2>,
    /// `[face, die]`.
    emissions: Tensor<B, 2>,
}

impl<B: ChainBackend> Model<B> {
    /// A guess in which the second die favours sixes a little.
    fn guess(device: &B::Device) -> Self {
        let mut emissions = [[1.0 / 6.0, 0.14]; 6];
        emissions[5][1] = 0.3;
        let transition = Tensor::from_data([[0.8, 0.2], [0.2, 0.8]], device);
        Self { transition, emissions: Tensor::from_data(emissions, device) }
    }

    /// One round of EM, and the log-likelihood before it.
    fn improved(self, faces: &[i32]) -> Result<(Self, f32)> {
        let device = self.transition.device();
        let [transition, emissions] = [self.transition, self.emissions]
            .map(|chances| Tensor::<Autodiff<B>, 2>::from_inner(chances.log()).require_grad());
        let faces = Tensor::<_, 1, Int>::from_data(TensorData::from(faces), &device);
        let (start, end) = (Tensor::full([2], 0.5f32.ln(), &device), Tensor::zeros([2], &device));
        let chain = Chain::hmm(transition.clone(), emissions.clone(), faces).log_space();
        let total = chain.total::<1>(start, end)?;

        let counts = total.backward();
        let shares = |logs: Tensor<Autodiff<B>, 2>, axis| {
            logs.grad(&counts).map(|own| own.clone() / own.sum_dim(axis)).ok_or("no gradient")
        };
        let model = Self { transition: shares(transition, 1)?, emissions: shares(emissions, 0)? };
        Ok((model, total.into_data().iter::<f32>().sum()))
    }

    /// The two chances of a swap, and the second die's chance of a six.
    fn summary(&self) -> [f64; 3] {
        let [transition, emissions]: [Vec<f64>; 2] =
            [&self.transition, &self.emissions].map(|chances| chances.to_data().iter().collect());
        [transition[1], transition[2], emissions[11]]
    }
}

#[derive(Default)]
pub(crate) struct Casino;

impl Example for Casino {
    fn run<B: ChainBackend>(&self, name: &str) -> Result<()> {
        let (faces, mut model) = (throws(THROWS), Model::<B>::guess(&B::Device::default()));
        println!("{name}: {} throws, with swaps {SWAP:?} and sixes {SIX}", faces.len());
        for round in 1..=ROUNDS {
            let likelihood;
            (model, likelihood) = model.improved(&faces)?;
            if round.is_multiple_of(SHOWN_EVERY) {
                println!(
                    "  round {round}: log-likelihood {likelihood:.1}, then {:.3?}",
                    model.summary()
                );
            }
        }
        Ok(())
    }
}

fn main() -> ExitCode {
    support::run_on_named_backends::<Casino>()
}
