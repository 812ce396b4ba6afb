//! What each chain of logarithms yields.

use burn_chain_ops::exponent;

use super::Logs;
use super::flow::Flow;
use crate::host::float::Float;
use crate::host::op::Arguments;
use crate::host::op::forward::{every, last};
use crate::host::op::state::State;
use crate::host::op::walk::Walk;
use crate::request::Yield;

/// A whole number that is this large does not go in a stored exponent, but stays in the value.
const UNSTORED: f64 = (1u64 << 56) as f64;

/// Writes one chain's values, and its integers if it has any.
pub fn run<T: Float>(arguments: &Arguments, chain: usize, out: &mut [T], integers: &mut [i32]) {
    let options = arguments.options;
    let state = || Logs::resume(last::<Logs>(arguments, chain), options);
    let total = || state().total(Walk::new(arguments, chain).end(), options.semiring);
    match options.result {
        Yield::Every => every::<Logs, T>(arguments, chain, out),
        Yield::Last if arguments.end.is_none() => state().write(out),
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
        Yield::Marginals => marginals(Flow::new(arguments, chain), out),
        Yield::Path => out[0] = T::from_elem(path(Flow::new(arguments, chain), integers)),
    }
}

/// Writes the marginals over zeros.
fn marginals<T: Float>(mut flow: Flow, out: &mut [T]) {
    let (size, steps) = (flow.walk.options.size, flow.walk.steps);
    if flow.open().1.is_nan() {
        let spoilt = if flow.walk.valid { steps * size } else { out.len() };
        return out[..spoilt].fill(T::nan());
    }
    for step in (0..steps).rev() {
        let position = flow.walk.position(step);
        let out = &mut out[position * size..];
        out.iter_mut().zip(&flow.rows).for_each(|(out, &x)| *out = T::from_elem(x));
        flow.retreat::<f64>(position, None, None);
    }
}

/// Writes the best path over zeros, if there is one, and returns its score.
fn path(mut flow: Flow, out: &mut [i32]) -> f64 {
    let (whole, rest) = flow.open();
    if !rest.is_finite() {
        return rest;
    }
    let state = |flow: &Flow| flow.rows.iter().position(|&x| x != 0.0).unwrap_or(0) as i32;
    let (steps, last) = (flow.walk.steps, state(&flow));
    for step in (0..steps).rev() {
        let position = flow.walk.position(step);
        out[1 + position] = state(&flow);
        flow.retreat::<f64>(position, None, None);
    }
    let first = state(&flow);
    out[0] = first;
    out[1 + steps..].fill(if flow.walk.options.reversed { first } else { last });
    whole + rest
}
