//! Paths drawn from the posterior, by forward filtering and backward sampling.
//!
//! The last state is drawn in proportion to its forward weight times the end's. Each earlier one is drawn in
//! proportion to its own forward weight times that of the move to the state after it.

use burn_chain_ops::Semiring;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;

use super::LogState;
use super::pair::Terms;
use crate::cpu::chain::HostSpec;
use crate::cpu::chain::replay::Replay;
use crate::cpu::chain::walk::{Direction, Stage, Walk};

/// `[..b, count, n]` states. Each chain has a generator of its own, so the cores do not matter.
pub fn paths(spec: &HostSpec, count: usize, seed: u64) -> Vec<i32> {
    let (chains, length) = (spec.options.chains(), spec.options.length);
    let mut seeds = Xoshiro256PlusPlus::seed_from_u64(seed);
    let generators: Vec<_> =
        (0..chains).map(|_| Xoshiro256PlusPlus::from_rng(&mut seeds)).collect();
    let mut out = vec![0; chains * count * length];
    let each = out.par_chunks_mut(count * length).zip(generators).enumerate();
    each.for_each(|(chain, (out, random))| draw_paths(Walk::new(spec, chain), random, out));
    out
}

/// Writes one chain's paths over zeros, if it has any.
fn draw_paths(mut walk: Walk<f64>, mut random: Xoshiro256PlusPlus, out: &mut [i32]) {
    let (length, size, used) = (walk.options.length, walk.options.size, walk.steps);
    let mut replay = Replay::<LogState<f64>>::new(&mut walk);
    if !replay.state.total(walk.end()).1.is_finite() {
        return;
    }
    let last = cumulative(&replay.state.terms_with(walk.end()));
    let mut states: Vec<_> = (0..out.len() / length).map(|_| draw(&last, &mut random)).collect();
    let mut terms = Terms::default();
    for step in (0..used).rev() {
        let position = walk.position(step);
        for (path, &state) in out.chunks_exact_mut(length).zip(&states) {
            path[position] = state as i32;
        }
        for stage in walk.stages(position).iter().rev() {
            replay.undo(&mut walk);
            if let Stage::Weights = stage {
                continue;
            }
            // Paths that are in one state share its distribution.
            let (moves, mut known) = (walk.factor(position, Direction::Forward), vec![None; size]);
            for state in &mut states {
                let into = moves.entries[*state..].iter().step_by(size);
                let weights = replay.state.rows.row(0).zip(into).map(|(x, &y)| x + y.into());
                let sums = known[*state].get_or_insert_with(|| cumulative(terms.set(weights)));
                *state = draw(sums, &mut random);
            }
        }
    }
    // Past the length a path repeats its last state, or its first if the walk is reversed.
    for (path, first) in out.chunks_exact_mut(length).zip(states) {
        let repeated =
            if walk.options.reversed || used == 0 { first as i32 } else { path[used - 1] };
        path[used..].fill(repeated);
    }
}

/// Each possible term's number, with the probability of it and of those before it.
fn cumulative(terms: &Terms) -> Vec<(usize, f64)> {
    let (mut sums, mut sum) = (Vec::new(), 0.0);
    terms.softmax(Semiring::Log, |term, probability| {
        sum += probability;
        sums.extend((probability > 0.0).then_some((term, sum)));
    });
    sums
}

fn draw(sums: &[(usize, f64)], random: &mut Xoshiro256PlusPlus) -> usize {
    let Some(((last, total), earlier)) = sums.split_last() else { return 0 };
    let point = random.random::<f64>() * total;
    earlier.get(earlier.partition_point(|&(_, sum)| sum <= point)).map_or(*last, |&(term, _)| term)
}
