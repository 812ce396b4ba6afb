//! Chains that only seem to forget. Each is right by way of repairs and by way of the other route, and
//! wrong if the joins are not checked.

use burn_chain_ops::ForcedRuns;
use cubecl::prelude::*;

use super::chain::{Chain, table};
use super::{RUNS, force};
use crate::rig::Rig;

const SIZE: usize = 6;
const LENGTH: usize = 90;

fn of(symbols: usize, entry: impl Fn([usize; 3], f64) -> f64) -> Chain {
    Chain::new(table([symbols, SIZE], entry), SIZE, [1, LENGTH]).started()
}

fn in_one_block(i: usize, j: usize) -> bool {
    i / 3 == j / 3
}

/// The second block fades to 2^-80 of the first, so that in norm every run agrees with the one before.
/// It then grows back, and ends as large as the first.
fn faint_block() -> Chain {
    let scales = [1.0 / 4.0, 32.0];
    let mut chain = of(2, |[symbol, i, j], x| match (i / 3, j / 3) {
        (0, 0) => x,
        (1, 1) => x * scales[symbol],
        _ => 0.0,
    });
    chain.indices = (0..56).map(|at| i32::from(at >= 40)).collect();
    chain.options.length = chain.indices.len();
    chain
}

/// Positive factors, with a stretch of permutations that is several runs long and nearly ends the chain.
fn permutations() -> Chain {
    let mut chain = of(4, |[symbol, i, j], x| match symbol {
        0 | 1 => x,
        2 => f64::from(j == (i + 1) % SIZE),
        _ => f64::from(j == i ^ 1),
    });
    for (at, index) in chain.indices.iter_mut().enumerate() {
        *index = *index % 2 + if (30..LENGTH - 2).contains(&at) { 2 } else { 0 };
    }
    chain
}

fn chains() -> [(&'static str, Chain); 6] {
    [
        ("periodic", of(3, |[_, i, j], x| if in_one_block(i, j) { 0.0 } else { x })),
        ("two blocks", of(3, |[_, i, j], x| if in_one_block(i, j) { x } else { 0.0 })),
        ("coupled blocks", of(3, |[_, i, j], x| if in_one_block(i, j) { x } else { 1e-20 * x })),
        ("a faint block", faint_block()),
        ("permutations", permutations()),
        (
            "left to right",
            of(3, |[_, i, j], x| f64::from(i == j) + f64::from(i + 1 == j) * x / 8.0),
        ),
    ]
}

pub fn are_repaired_and_need_the_check<R: Runtime>(mut rig: Rig<R>) {
    for (name, chain) in chains() {
        force(&mut rig, RUNS);
        let outcome = chain.check(&rig);
        assert!(outcome.guesses.unwrap().repaired > 0 && outcome.reasons == 0, "{name}");

        force(&mut rig, ForcedRuns { checked: false, ..RUNS });
        let error = chain.error(&chain.call(&rig).rows, rig.scalar);
        assert!(error > 100.0, "{name}: only {error} times the bound without the check");
    }
}

pub fn are_right_as_products<R: Runtime>(mut rig: Rig<R>) {
    force(&mut rig, RUNS);
    for (name, chain) in chains() {
        assert!(Chain { start: None, ..chain }.check(&rig).guesses.is_some(), "{name}");
    }
}

pub fn fall_back_if_repairs_take_too_long<R: Runtime>(mut rig: Rig<R>) {
    force(&mut rig, ForcedRuns { patience: 3, ..RUNS });
    for (name, chain) in chains() {
        assert_eq!(chain.check(&rig).guesses, None, "{name}");
        assert_eq!(Chain { start: None, ..chain }.check(&rig).guesses, None, "{name}");
    }
}

/// Shifts keep a start whose entries differ by a few roundings, and the last factor leaves only those differences.
pub fn keep_a_nearly_even_state<R: Runtime>(mut rig: Rig<R>) {
    force(&mut rig, RUNS);
    let mut chain = of(2, |[symbol, i, j], _| {
        f64::from(j == (i + 1) % SIZE) - f64::from(symbol == 1 && i == j)
    });
    chain.indices = (1..=LENGTH).map(|count| i32::from(count == LENGTH)).collect();
    chain.start = Some((0..SIZE).map(|at| f64::from(1 << 21) + f64::from(at == 0)).collect());
    assert!(chain.check(&rig).guesses.is_some());
}
