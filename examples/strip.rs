//! Finds the localisation length of a disordered strip: Anderson's model, at the centre of its band.
//!
//! A transfer matrix carries the wave's amplitudes on two neighbouring slices to the next two. The Lyapunov
//! exponents of their product come in opposite pairs, and the least positive one is the rate at which the widest
//! state decays. A plain product keeps only the largest, so this takes a factored one.
//!
//! ```sh
//! cargo run --release --example strip
//! ```

pub(crate) mod support;

use std::process::ExitCode;

use burn::tensor::{Tensor, TensorData};
use burn_chain::{Chain, ChainBackend};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use support::{Example, Result};

/// Each site's energy is uniform over a range this wide, in units of the hopping.
const DISORDER: f32 = 5.0;
const SLICES: usize = if cfg!(test) { 5000 } else { 100_000 };
const WIDTHS: &[usize] = if cfg!(test) { &[1, 3] } else { &[1, 2, 4, 8] };

/// `[[-H, -I], [I, 0]]`, where `H` has a slice's random energies and a hopping of 1 between neighbours.
fn transfer_matrix(width: usize, rng: &mut Xoshiro256PlusPlus) -> Vec<f32> {
    let entry = |at: usize| match (at / (2 * width), at % (2 * width)) {
        (row, column) if row >= width => f32::from(column + width == row),
        (row, column) if column >= width => -f32::from(row + width == column),
        (row, column) if row == column => DISORDER * (rng.random::<f32>() - 0.5),
        (row, column) => -f32::from(row.abs_diff(column) == 1),
    };
    (0..4 * width * width).map(entry).collect()
}

/// The exponents of a strip, from the largest.
fn exponents<B: ChainBackend>(width: usize) -> Result<Vec<f64>> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    let entries = (0..SLICES).flat_map(|_| transfer_matrix(width, &mut rng)).collect();
    let data = TensorData::new(entries, [SLICES, 2 * width, 2 * width]);
    let chain = Chain::new(Tensor::<B, 3>::from_data(data, &B::Device::default()));
    let logs = chain.side(burn_chain::Side::Left).factored::<2>()?.log_singular_values();
    Ok(logs.iter().map(|log| log / SLICES as f64).collect())
}

#[derive(Default)]
pub(crate) struct Strip;

impl Example for Strip {
    fn run<B: ChainBackend>(&self, name: &str) -> Result<()> {
        println!("{name}: {SLICES} slices, with disorder {DISORDER}");
        for &width in WIDTHS {
            let all = exponents::<B>(width)?;
            let length = 1.0 / all[width - 1];
            let gaps = all.iter().zip(all.iter().rev()).map(|(x, y)| (x + y).abs());
            let gap = gaps.max_by(f64::total_cmp).unwrap_or_default();
            println!(
                "  width {width}: localisation length {length:.2}; pairs cancel to within {gap:.1e}"
            );
        }
        Ok(())
    }
}

fn main() -> ExitCode {
    support::run_on_named_backends::<Strip>()
}
