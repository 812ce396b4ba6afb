//! Real chains, whose rows carry power-of-two exponents.

mod adjoint;
mod factor_gradient;
mod state;

use super::HostSpec;
use super::forward::{every, last};
use crate::types::host::{Float, narrow};
pub use adjoint::differentiate;
use burn_chain_ops::Yield;
use state::RealState;

/// Writes one chain's values, and its stored exponents if it is scaled.
pub fn run<T: Float>(spec: &HostSpec, chain: usize, out: &mut [T], halves: &mut [i32]) {
    match spec.options.result {
        Yield::Every => every::<RealState<T>, T>(spec, chain, out),
        Yield::Last => {
            let state = last::<RealState<T>>(spec, chain);
            for (out, (row, exponent)) in out.chunks_exact_mut(state.size()).zip(state.iter()) {
                let shift = narrow(exponent);
                out.iter_mut().zip(row).for_each(|(out, x)| *out = x.shifted(shift));
            }
        }
        Yield::Scaled => {
            let state = last::<RealState<T>>(spec, chain);
            out.copy_from_slice(&state.values);
            halves.iter_mut().zip(state.stored_exponents()).for_each(|(out, half)| *out = half);
        }
        Yield::Marginals | Yield::Path => unreachable!("real chains have neither"),
    }
}
