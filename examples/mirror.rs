//! Finds the reflectance spectrum of a thin-film mirror, then widens its band by gradient.
//!
//! Each layer carries the electric and magnetic fields across itself by a complex 2×2 matrix, so
//! the mirror is a chain for each wavelength. The light falls straight on it, and none is absorbed.
//!
//! ```sh
//! cargo run --release --example mirror
//! cargo run --release --example mirror --features cuda,wgpu -- wgpu cuda
//! ```

pub(crate) mod support;

use std::f64::consts::TAU;
use std::process::ExitCode;

use burn::backend::Autodiff;
use burn::module::{AutodiffModule, Param};
use burn::optim::{AdamConfig, GradientsParams, Optimizer};
use burn::prelude::*;
use burn_chain::{AutodiffChainBackend, ChainBackend, Complex, ComplexChain, Side};

use support::{Example, Result};

/// Refractive indices: of the substrate, and of each pair of layers, the lower first. Air's is 1.
const SUBSTRATE: f64 = 1.5;
const PAIR: [f64; 2] = [1.5, 2.5];
const LAYERS: usize = 14;
/// The wavelength at which each layer starts a quarter of a wave thick. Lengths are in nanometres.
const CENTRE: f64 = 550.0;
/// The reflectance there: ((y - 1) / (y + 1))², for y = 1.5·(2.5 / 1.5)^14.
const KNOWN: f64 = 0.997_912_47;
/// The wavelengths that the improved mirror should reflect.
const BAND: [u16; 2] = [450, 700];

const STEPS: usize = if cfg!(test) { 10 } else { 200 };
const LEARNING_RATE: f64 = 1.0;

/// The layers, from the substrate up. Each tensor is `[1, layers]`.
#[derive(Module, Debug)]
struct Coating<B: Backend> {
    thicknesses: Param<Tensor<B, 2>>,
    indices: Tensor<B, 2>,
}

impl<B: ChainBackend> Coating<B> {
    fn quarter_wave(device: &B::Device) -> Self {
        let indices: [f64; LAYERS] = std::array::from_fn(|layer| PAIR[layer % 2]);
        let thicknesses = Tensor::from_data([indices.map(|index| CENTRE / 4.0 / index)], device);
        let indices = Tensor::from_data([indices], device);
        Self { thicknesses: Param::from_tensor(thicknesses), indices }
    }

    /// The share of the light that passes at each wavelength: `[wavelengths, 1]`.
    fn transmittance(&self, wavelengths: &[f64]) -> Result<Tensor<B, 2>> {
        let (count, device) = (wavelengths.len(), self.indices.device());
        let wavenumbers = wavelengths.iter().map(|wavelength| TAU / wavelength).collect();
        let wavenumbers = Tensor::from_data(TensorData::new(wavenumbers, [count, 1]), &device);
        let index = || self.indices.clone();
        let phases = wavenumbers * (self.thicknesses.val() * index());

        // Each layer is [[cos, i·sin / index], [i·sin·index, cos]].
        let (zero, cos, sin) = (phases.zeros_like(), phases.clone().cos(), phases.sin());
        let matrices = |entries| Tensor::stack::<3>(entries, 2).reshape([count, LAYERS, 2, 2]);
        let re = matrices(vec![cos.clone(), zero.clone(), zero.clone(), cos]);
        let im = matrices(vec![zero.clone(), sin.clone() / index(), sin * index(), zero]);

        // The fields are a column, which each layer multiplies from the left.
        let below = Tensor::<B, 2>::from_data([[1.0, SUBSTRATE]], &device);
        let below = Complex { im: below.zeros_like(), re: below };
        let above = ComplexChain::new(Complex { re, im }).side(Side::Left).apply(below)?;

        // In air, the incoming wave is the mean of the two fields.
        let [re, im] = [above.re, above.im]
            .map(|fields| (fields.clone().narrow(1, 0, 1) + fields.narrow(1, 1, 1)) / 2.0);
        let incoming = re.square() + im.square();
        Ok(incoming.full_like(SUBSTRATE) / incoming)
    }

    /// Subtracts on the host, since an f32 so near 1 would keep few of the digits that matter.
    fn reflectance(&self, wavelengths: &[f64]) -> Result<Vec<f64>> {
        let passed = self.transmittance(wavelengths)?.try_into_data()?;
        Ok(passed.iter::<f64>().map(|share| 1.0 - share).collect())
    }
}

fn wavelengths([first, last]: [u16; 2], step: usize) -> Vec<f64> {
    (first..=last).step_by(step).map(f64::from).collect()
}

/// Lowers the squared transmittance, summed over the band.
fn improve<B: AutodiffChainBackend>(mut coating: Coating<B>, band: &[f64]) -> Result<Coating<B>> {
    let mut optimiser = AdamConfig::new().init();
    for _ in 0..STEPS {
        // `backward` differentiates the sum of a tensor's entries.
        let gradients = coating.transmittance(band)?.square().backward();
        let gradients = GradientsParams::from_grads(gradients, &coating);
        coating = optimiser.step(LEARNING_RATE, coating, gradients);
    }
    Ok(coating)
}

#[derive(Default)]
pub(crate) struct Mirror;

impl Example for Mirror {
    fn run<B: ChainBackend>(&self, name: &str) -> Result<()> {
        let device = B::Device::default();
        let plain = Coating::<B>::quarter_wave(&device);
        println!("{name}: {} quarter-wave pairs for {CENTRE} nm", LAYERS / 2);
        println!("  reflectance {:.8}", plain.reflectance(&[CENTRE])?[0]);
        println!("  known value {KNOWN:.8}");

        let band = wavelengths(BAND, 2);
        let improved = improve(Coating::<Autodiff<B>>::quarter_wave(&device), &band)?.valid();

        let shown = wavelengths([400, 750], 25);
        let (before, after) = (plain.reflectance(&shown)?, improved.reflectance(&shown)?);
        println!("   nm  quarter-wave  improved");
        for ((wavelength, before), after) in shown.iter().zip(before).zip(after) {
            println!("  {wavelength}  {before:12.4}  {after:8.4}");
        }
        let thicknesses: Vec<f32> = improved.thicknesses.val().try_into_data()?.iter().collect();
        println!("  improved thicknesses, from the substrate up: {thicknesses:.0?} nm");

        let mean = |shares: Vec<f64>| shares.iter().sum::<f64>() / shares.len() as f64;
        let (before, after) = (mean(plain.reflectance(&band)?), mean(improved.reflectance(&band)?));
        let [first, last] = BAND;
        println!("  mean reflectance from {first} to {last} nm: {before:.4}, improved {after:.4}");
        if after > before { Ok(()) } else { Err("the mirror did not improve".into()) }
    }
}

fn main() -> ExitCode {
    support::run_on_named_backends::<Mirror>()
}
