//! Trains a block-diagonal linear RNN to compose permutations of five items.
//!
//! Each token is one of the 120 permutations, and after every token the model must say where each
//! item now is. Diagonal transitions commute and permutations do not, so this takes full blocks.
//! The model sees only short sequences, and is tested on new ones that are 32 times as long.
//!
//! ```sh
//! cargo run --release --example permutation_rnn
//! cargo run --release --example permutation_rnn --features cuda,wgpu -- wgpu cuda
//! ```

pub(crate) mod support;

use std::process::ExitCode;

use burn::backend::Autodiff;
use burn::module::{AutodiffModule, Param};
use burn::nn::loss::MseLoss;
use burn::optim::{AdamConfig, GradientsParams, Optimizer};
use burn::prelude::*;
use burn_chain::{AutodiffChainBackend, Chain, ChainBackend};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, RngExt, SeedableRng};

use support::{Example, Result};

const ITEMS: usize = 5;
const PERMUTATIONS: usize = 120;

const STEPS: usize = if cfg!(test) { 150 } else { 300 };
const LEARNING_RATE: f64 = 0.02;
/// How many sequences, and of what length.
const TRAINING_SHAPE: [usize; 2] = if cfg!(test) { [128, 2] } else { [512, 8] };
const HELD_OUT_SHAPE: [usize; 2] = if cfg!(test) { [16, 32] } else { [256, 256] };
const LEAST_ACCURACY: f64 = 0.99;

#[derive(Config, Debug)]
struct BlockRnnConfig {
    /// How many different tokens there are.
    tokens: usize,
    blocks: usize,
    block_size: usize,
    /// The transitions' entries start uniform between this and its negative.
    #[config(default = 0.2)]
    initial_range: f32,
}

impl BlockRnnConfig {
    /// Draws the parameters on the host, so that every backend starts from the same ones.
    fn init<B: Backend>(&self, rng: &mut impl Rng, device: &B::Device) -> BlockRnn<B> {
        let Self { tokens, blocks, block_size: size, initial_range: range } = *self;
        let shape = [blocks, tokens, size, size];
        let entries = (0..shape.iter().product()).map(|_: usize| rng.random_range(-range..range));
        let transitions = Tensor::from_data(TensorData::new(entries.collect(), shape), device);
        let start = one_hot((0..blocks).map(|block| block % size), size);
        BlockRnn {
            transitions: Param::from_tensor(transitions),
            start: Tensor::from_data(TensorData::new(start, [blocks, size]), device),
        }
    }
}

/// The recurrence h(i) = h(i-1)·M(token i), where each token's M is block-diagonal and learned.
#[derive(Module, Debug)]
struct BlockRnn<B: Backend> {
    /// `[blocks, tokens, size, size]`.
    transitions: Param<Tensor<B, 4>>,
    /// `[blocks, size]`: a fixed unit vector for each block.
    start: Tensor<B, 2>,
}

impl<B: ChainBackend> BlockRnn<B> {
    /// The state after every token: `[batch, n]` to `[batch, blocks, n, size]`.
    fn forward(&self, tokens: Tensor<B, 2, Int>) -> Result<Tensor<B, 4>> {
        // The batch axes broadcast: the table's `[blocks]` against the tokens' `[batch, 1]`.
        let chain = Chain::indexed(self.transitions.val(), tokens.unsqueeze_dim::<3>(1));
        Ok(chain.states(self.start.clone())?)
    }
}

/// Random sequences of permutations, with the right answers.
struct Sequences {
    /// `[batch, n]`.
    tokens: TensorData,
    /// `[batch, ITEMS, n]`: where each item is after each token.
    places: Vec<usize>,
}

impl Sequences {
    fn random([batch, n]: [usize; 2], rng: &mut impl Rng) -> Self {
        let permutations: Vec<_> = (0..PERMUTATIONS).map(permutation).collect();
        let tokens: Vec<i32> =
            (0..batch * n).map(|_| rng.random_range(0..PERMUTATIONS as i32)).collect();
        let mut places = Vec::new();
        for sequence in tokens.chunks(n) {
            for item in 0..ITEMS {
                let mut place = item;
                for &token in sequence {
                    place = permutations[token as usize][place];
                    places.push(place);
                }
            }
        }
        Self { tokens: TensorData::new(tokens, [batch, n]), places }
    }
}

/// The permutation numbered `rank`, as the place to which it sends each place.
fn permutation(mut rank: usize) -> [usize; ITEMS] {
    let mut places = std::array::from_fn(|place| place);
    for count in 2..=ITEMS {
        places.swap(count - 1, rank % count);
        rank /= count;
    }
    places
}

fn one_hot(positions: impl IntoIterator<Item = usize>, size: usize) -> Vec<f32> {
    positions.into_iter().flat_map(|hot| (0..size).map(move |at| f32::from(at == hot))).collect()
}

/// Teaches block `j` to hold the place of item `j`, one-hot, after every token.
fn train<B: AutodiffChainBackend>(rng: &mut impl Rng, device: &B::Device) -> Result<BlockRnn<B>> {
    let mut model = BlockRnnConfig::new(PERMUTATIONS, ITEMS, ITEMS).init::<B>(rng, device);
    let mut optimiser = AdamConfig::new().init();
    for step in 1..=STEPS {
        let Sequences { tokens, places } = Sequences::random(TRAINING_SHAPE, rng);
        let states = model.forward(Tensor::from_data(tokens, device))?;
        let targets = TensorData::new(one_hot(places, ITEMS), states.dims());
        let losses =
            MseLoss::new().forward_no_reduction(states, Tensor::from_data(targets, device));

        // `backward` differentiates the sum of a tensor's entries.
        let gradients = GradientsParams::from_grads(losses.backward(), &model);
        model = optimiser.step(LEARNING_RATE, model, gradients);

        if step == 1 || step % 50 == 0 {
            let losses: Vec<f32> = losses.try_into_data()?.iter().collect();
            let mean = losses.iter().sum::<f32>() / losses.len() as f32;
            println!("  step {step:>3}: mean squared error {mean:.1e}");
        }
    }
    Ok(model)
}

/// The share of new sequences in which the model has every item's place right after every token.
fn accuracy<B: ChainBackend>(model: &BlockRnn<B>, rng: &mut impl Rng) -> Result<f64> {
    let [batch, n] = HELD_OUT_SHAPE;
    let Sequences { tokens, places } = Sequences::random(HELD_OUT_SHAPE, rng);
    let states = model.forward(Tensor::from_data(tokens, &model.start.device()))?;
    let states: Vec<f32> = states.try_into_data()?.iter().collect();

    let is_largest = |(scores, &place): (&[f32], &usize)| {
        (0..ITEMS).all(|other| other == place || scores[other] < scores[place])
    };
    let verdicts: Vec<bool> = states.chunks(ITEMS).zip(&places).map(is_largest).collect();
    let right = verdicts.chunks(ITEMS * n).filter(|sequence| !sequence.contains(&false));
    Ok(right.count() as f64 / batch as f64)
}

#[derive(Default)]
pub(crate) struct PermutationRnn;

impl Example for PermutationRnn {
    fn run<B: ChainBackend>(&self, name: &str) -> Result<()> {
        println!("{name}: training on sequences of {} permutations", TRAINING_SHAPE[1]);
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
        let model = train::<Autodiff<B>>(&mut rng, &B::Device::default())?;

        let accuracy = accuracy(&model.valid(), &mut rng)?;
        let [batch, n] = HELD_OUT_SHAPE;
        println!("  held-out accuracy {:.1}%, on {batch} sequences of {n}", 100.0 * accuracy);
        if accuracy < LEAST_ACCURACY {
            return Err(format!("the accuracy is below {:.0}%", 100.0 * LEAST_ACCURACY).into());
        }
        Ok(())
    }
}

fn main() -> ExitCode {
    support::run_on_named_backends::<PermutationRnn>()
}
