//! A linear-chain CRF as a burn module, trained to tag padded sentences of a made-up language.
//!
//! The tags mostly go round in a cycle, and many words say nothing of their own tag. So a tagger
//! does well only if it learns the transitions too.
//!
//! ```sh
//! cargo run --release --example crf
//! cargo run --release --example crf --features cuda,wgpu -- wgpu cuda
//! ```

pub(crate) mod support;

use std::process::ExitCode;

use burn::backend::Autodiff;
use burn::module::{AutodiffModule, Initializer, Param};
use burn::nn::{Embedding, EmbeddingConfig};
use burn::optim::{AdamConfig, GradientsParams, Optimizer};
use burn::prelude::*;
use burn_chain::{AutodiffChainBackend, Chain, ChainBackend};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, RngExt, SeedableRng};

use support::{Example, Result};

const TAGS: usize = 5;
/// A word's own tag is its number modulo [`TAGS`].
const WORDS: usize = 40;
const LONGEST: usize = 24;
const BATCH: usize = 64;
const HELD_OUT: usize = 512;
const STEPS: usize = if cfg!(test) { 20 } else { 100 };
const LEARNING_RATE: f64 = 0.05;

#[derive(Config, Debug)]
struct CrfConfig {
    tags: usize,
    #[config(default = "Initializer::Zeros")]
    initializer: Initializer,
}

impl CrfConfig {
    fn init<B: Backend>(&self, device: &B::Device) -> Crf<B> {
        let scores = |rows| self.initializer.init([rows, self.tags], device);
        Crf { transition: scores(self.tags), start: scores(1), end: scores(1) }
    }
}

/// Its methods take emission scores `[batch, n, tags]` and lengths `[batch]`. What lies past a
/// sentence's length is padding, and has no effect.
#[derive(Module, Debug)]
struct Crf<B: Backend> {
    /// `[from, to]`.
    transition: Param<Tensor<B, 2>>,
    /// `[1, tags]`: the scores of a sentence's first tag, and of its last.
    start: Param<Tensor<B, 2>>,
    end: Param<Tensor<B, 2>>,
}

impl<B: ChainBackend> Crf<B> {
    /// Each sentence's negative log-likelihood, `[batch, 1]`, for the right tags `[batch, n]`.
    fn loss(
        &self,
        emissions: Tensor<B, 3>,
        tags: Tensor<B, 2, Int>,
        lengths: Tensor<B, 1, Int>,
    ) -> Result<Tensor<B, 2>> {
        let total = |emissions| {
            let chain = self.chain(emissions, lengths.clone()).log_space();
            chain.total(self.start.val(), self.end.val())
        };
        // The right path's score is the total once every other tag is ruled out.
        let shape = emissions.dims();
        let every = Tensor::<B, 1, Int>::arange(0..shape[2] as i64, &tags.device());
        let is_wrong = tags.unsqueeze_dim::<3>(2).expand(shape).not_equal(every.expand(shape));
        Ok(total(emissions.clone())? - total(emissions.mask_fill(is_wrong, f32::NEG_INFINITY))?)
    }

    /// The likeliest tags, `[batch, n]`. A sentence's last tag repeats through its padding.
    fn decode(
        &self,
        emissions: Tensor<B, 3>,
        lengths: Tensor<B, 1, Int>,
    ) -> Result<Tensor<B, 2, Int>> {
        let chain = self.chain(emissions, lengths).max_plus();
        Ok(chain.best_path(self.start.val(), self.end.val())?.path)
    }

    fn chain(&self, emissions: Tensor<B, 3>, lengths: Tensor<B, 1, Int>) -> Chain<B> {
        Chain::markov(self.transition.val(), emissions).lengths(lengths)
    }
}

#[derive(Module, Debug)]
struct Tagger<B: Backend> {
    /// Stands for any network that scores each tag at each word.
    emissions: Embedding<B>,
    crf: Crf<B>,
}

/// The words and the tags are `[batch, LONGEST]`, padded with zeros.
#[derive(Default)]
struct Sentences {
    words: Vec<usize>,
    tags: Vec<usize>,
    lengths: Vec<usize>,
}

impl Sentences {
    fn random(batch: usize, rng: &mut impl Rng) -> Self {
        let mut all = Self::default();
        for count in 1..=batch {
            let (length, mut tag) = (rng.random_range(1..=LONGEST), 0);
            for _ in 0..length {
                let word = rng.random_range(0..WORDS);
                all.words.push(if rng.random_bool(0.6) { word - word % TAGS + tag } else { word });
                all.tags.push(tag);
                tag =
                    if rng.random_bool(0.9) { (tag + 1) % TAGS } else { rng.random_range(0..TAGS) };
            }
            all.words.resize(count * LONGEST, 0);
            all.tags.resize(count * LONGEST, 0);
            all.lengths.push(length);
        }
        all
    }

    /// The share of the words, padding aside, whose tag `guess` gives from their position.
    fn accuracy(&self, guess: impl Fn(usize) -> usize) -> f64 {
        let used = (0..self.tags.len()).filter(|at| at % LONGEST < self.lengths[at / LONGEST]);
        let right = used.filter(|&at| guess(at) == self.tags[at]);
        right.count() as f64 / self.lengths.iter().sum::<usize>() as f64
    }
}

fn upload<B: Backend, const D: usize>(numbers: &[usize], shape: [usize; D]) -> Tensor<B, D, Int> {
    let numbers = numbers.iter().map(|&number| number as i32).collect();
    Tensor::from_data(TensorData::new(numbers, shape), &B::Device::default())
}

fn train<B: AutodiffChainBackend>(rng: &mut impl Rng) -> Result<Tagger<B>> {
    let device = B::Device::default();
    let emissions = EmbeddingConfig::new(WORDS, TAGS).with_initializer(Initializer::Zeros);
    let crf = CrfConfig::new(TAGS).init::<B>(&device);
    let mut model = Tagger { emissions: emissions.init(&device), crf };
    let mut optimiser = AdamConfig::new().init();
    for step in 1..=STEPS {
        let Sentences { words, tags, lengths } = Sentences::random(BATCH, rng);
        let emissions = model.emissions.forward(upload(&words, [BATCH, LONGEST]));
        let tags = upload(&tags, [BATCH, LONGEST]);
        let losses = model.crf.loss(emissions, tags, upload(&lengths, [BATCH]))?;

        // `backward` differentiates the sum of a tensor's entries.
        let gradients = GradientsParams::from_grads(losses.backward(), &model);
        model = optimiser.step(LEARNING_RATE, model, gradients);

        if step == 1 || step % 20 == 0 {
            let sum: f64 = losses.try_into_data()?.iter::<f64>().sum();
            let mean = sum / lengths.iter().sum::<usize>() as f64;
            println!("  step {step:>3}: loss {mean:.3} for each word");
        }
    }
    Ok(model)
}

#[derive(Default)]
pub(crate) struct Tagging;

impl Example for Tagging {
    fn run<B: ChainBackend>(&self, name: &str) -> Result<()> {
        println!("{name}: training on sentences of 1 to {LONGEST} words");
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
        let model = train::<Autodiff<B>>(&mut rng)?.valid();

        let new = Sentences::random(HELD_OUT, &mut rng);
        let emissions = model.emissions.forward(upload(&new.words, [HELD_OUT, LONGEST]));
        let decoded = model.crf.decode(emissions, upload(&new.lengths, [HELD_OUT]))?;
        let decoded: Vec<i32> = decoded.try_into_data()?.iter().collect();

        let accuracy = 100.0 * new.accuracy(|at| decoded[at] as usize);
        let by_word = 100.0 * new.accuracy(|at| new.words[at] % TAGS);
        println!("  held-out accuracy {accuracy:.1}%; each word's own tag gives {by_word:.1}%");
        if accuracy <= by_word {
            return Err("the transitions did not help".into());
        }
        Ok(())
    }
}

fn main() -> ExitCode {
    support::run_on_named_backends::<Tagging>()
}
