//! What each chain of logarithms yields.

use burn_chain_ops::{Yield, exponent};

use super::LogState;
use super::forward_backward::ForwardBackward;
use crate::cpu::chain::HostSpec;
use crate::cpu::chain::forward::{every, last};
use crate::cpu::chain::state::State;
use crate::cpu::chain::walk::Walk;
use crate::types::host::Float;

/// A whole number that is this large does not go in a stored exponent, but stays in the value.
const UNSTORED: f64 = (1u64 << 56) as f64;

/// Writes one chain's values, and its integers if it has any.
pub fn run<T: Float>(spec: &HostSpec, chain: usize, out: &mut [T], integers: &mut [i32]) {
    let options = &spec.options;
    let state = || LogState::resume(last::<LogState>(spec, chain), options);
    let total = || state().total(Walk::new(spec, chain).end(), options.semiring);
    match options.result {
        Yield::Every => every::<LogState, T>(spec, chain, out),
        Yield::Last if spec.end.is_none() => state().write(out),
        Yield::Last => {
            let (whole, rest) = total();
            out[0] = T::from_elem(whole + rest);
        }
        Yield::Scaled => {
            let (whole, rest) = total();
            let (whole, rest) =
                if whole.abs() < UNSTORED { (whole, rest) } else { (0.0, whole + rest) };
            out[0] = T::from_elem(rest);
            integers.copy_from_slice(&exponent::split(Some(whole as i64)));
        }
        Yield::Marginals => marginals(ForwardBackward::new(spec, chain), out),
        Yield::Path => out[0] = T::from_elem(path(ForwardBackward::new(spec, chain), integers)),
    }
}

/// Writes the marginals over zeros.
fn marginals<T: Float>(mut pass: ForwardBackward, out: &mut [T]) {
    let (size, steps) = (pass.walk.options.size, pass.walk.steps);
    if pass.start_at_end().1.is_nan() {
        let nans = if pass.walk.valid { steps * size } else { out.len() };
        return out[..nans].fill(T::nan());
    }
    for step in (0..steps).rev() {
        let position = pass.walk.position(step);
        let out = &mut out[position * size..];
        out.iter_mut().zip(&pass.adjoint).for_each(|(out, &x)| *out = T::from_elem(x));
        pass.step_back::<f64>(position, None, None);
    }
}

/// Writes the best path over zeros by Viterbi's traceback, if there is one, and returns its score.
fn path(mut pass: ForwardBackward, out: &mut [i32]) -> f64 {
    let (whole, rest) = pass.start_at_end();
    if !rest.is_finite() {
        return rest;
    }
    let state =
        |pass: &ForwardBackward| pass.adjoint.iter().position(|&x| x != 0.0).unwrap_or(0) as i32;
    let (steps, last) = (pass.walk.steps, state(&pass));
    for step in (0..steps).rev() {
        let position = pass.walk.position(step);
        out[1 + position] = state(&pass);
        pass.step_back::<f64>(position, None, None);
    }
    let first = state(&pass);
    out[0] = first;
    out[1 + steps..].fill(if pass.walk.options.reversed { first } else { last });
    whole + rest
}
