//! A long chain in log space, as the real chain of its exponentials.
//!
//! A log step exponentiates its row and takes logarithms of the sums, which costs more than the
//! product does. Real states have no limit of range, so a chain whose entries all have exponentials
//! can stay real from its start to its end. Each entry then errs in proportion to itself, which is
//! an absolute error in its logarithm, wherever that lies.

use std::f64::consts::LN_2;

use burn_chain_ops::Semiring;

use super::LogState;
use super::pair::Pair;
use super::rows::OffsetRows;
use crate::cpu::chain::forget::{self, Guess};
use crate::cpu::chain::real::RealState;
use crate::cpu::chain::state::State;
use crate::cpu::chain::walk::Walk;
use crate::types::host::Float;
use crate::types::host::number::Number;

/// The largest magnitude of a finite entry. Its exponential is within a real step's headroom.
const REACH: f64 = 300.0;
/// What `ln 2` exceeds [`LN_2`] by.
const LN_2_LOW: f64 = 2.319_046_813_846_299_6e-17;

/// A chain's last state, if it is quicker to find this way.
pub fn last<T: Float>(walk: &Walk<f64>) -> Option<LogState<T>> {
    let (options, size) = (walk.options, walk.options.size);
    // Scores of size 1 only add up, and a stack's exponentials would be used only once.
    let suits = options.semiring == Semiring::Log && size > 1 && forget::is_long(walk);
    let moderate = |x: f64| x.abs() <= REACH || !x.is_finite();
    walk.recurring().filter(|&matrices| suits && matrices <= walk.steps && walk.all(moderate))?;

    let (state, _) = RealState::quick_last(&walk.exponentials())?;
    let pairs: Vec<_> = state.product().numbers().map(logarithm).collect();
    let mut rows = OffsetRows { values: vec![0.0; pairs.len()], offsets: Vec::new(), size };
    rows.set::<T>(&pairs);
    Some(LogState::resume(&rows, options))
}

fn logarithm(Number { mantissa, exponent }: Number<f64>) -> Pair {
    let exponent = exponent as f64;
    let high = exponent * LN_2;
    let low = exponent.mul_add(LN_2, -high) + exponent * LN_2_LOW;
    Pair::sum(high, low) + mantissa.ln().into()
}
