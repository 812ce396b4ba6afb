//! Finds the localisation length of a disordered strip: Anderson's model, at the centre of its band.
//!
//! A transfer matrix carries the wave's amplitudes on two neighbouring slices to the next two. The Lyapunov
//! exponents of their product come in opposite pairs, and the least positive one is the rate at which the widest
//! state decays. A plain product keeps only the largest, so this takes a factored one.
//!
//! ```sh
//! cargo run --release --example strip
//! ```

mod support;

use std::process::ExitCode;

use burn::tensor::{Tensor, TensorData};
use burn_chain::{Chain, ChainBackend};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use support::{Example, Result};

/// Each site's energy is uniform over a range this wide, in units of the hopping.
const DISORDER: f32 = 5.0;
const SLICES: usize = 100_000;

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
fn exponents<B: ChainBackend>(width: usize, slices: usize) -> Result<Vec<f64>> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    let entries = (0..slices).flat_map(|_| transfer_matrix(width, &mut rng)).collect();
    let data = TensorData::new(entries, [slices, 2 * width, 2 * width]);
    let chain = Chain::new(Tensor::<B, 3>::from_data(data, &B::Device::default()));
    let logs = chain.side(burn_chain::Side::Left).factored::<2>()?.log_singular_values();
    Ok(logs.iter().map(|log| log / slices as f64).collect())
}

#[derive(Default)]
struct Strip;

impl Example for Strip {
    fn run<B: ChainBackend>(&self, name: &str) -> Result<()> {
        println!("{name}: {SLICES} slices, with disorder {DISORDER}");
        for width in [1, 2, 4, 8] {
            let length = 1.0 / exponents::<B>(width, SLICES)?[width - 1];
            println!("  width {width}: localisation length {length:.2}");
        }
        Ok(())
    }
}

fn main() -> ExitCode {
    support::run_on_named_backends::<Strip>()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// On a line, the length is about 105 over the square of the disorder.
    #[test]
    fn the_exponents_pair_up_and_a_wider_strip_localises_less() {
        let [line, strip] =
            [1, 3].map(|width| exponents::<burn::backend::Flex>(width, 5000).unwrap());
        assert!((1.0 / line[0] - 105.0 / 25.0).abs() < 0.5, "{line:?}");
        assert!(
            strip.iter().zip(strip.iter().rev()).all(|(x, y)| (x + y).abs() < 1e-8),
            "{strip:?}"
        );
        assert!(0.0 < strip[2] && strip[2] < line[0], "{strip:?}");
    }
}
