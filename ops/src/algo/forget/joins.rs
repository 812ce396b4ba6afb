//! Checks the joins between runs, repairs those that fail, and multiplies up the ratios.
//!
//! A join compares a lane at the end of its run with the next run's lane at the end of its lead. Both are
//! then at the same position. If the first is a multiple of the second, it is that multiple ever after.
//!
//! Where a join fails, both lanes go on together and are compared again further into the run. The second
//! repeats the steps that it took before, bit for bit, so a ratio found on the way holds at its run's
//! end too, and no later join is disturbed. A lane that gets through the whole run without a match has
//! done that run's work itself. It goes on to meet the run after, or has reached the end of its chain.

use cubecl::prelude::*;

use super::plan::Lead;
use super::walk::Walk;
use crate::algo::common::allowed_gap;
use crate::device::Gpu;
use crate::kernels::grouped::{self, Lanes, Move, Multiple, RunGrid, Verdict};
use crate::spec::Error;

/// A round of repairs takes a lead, and the rounds before it, divided by this.
const ROUND_SHARE: usize = 4;
/// It also takes as many steps as cost so many launches, if it can afford them, since its own launches and its wait cost half as much.
const ROUND_LAUNCHES: u128 = 48;

/// A lane that has not yet met a later one.
#[derive(Clone, Copy)]
struct Pair {
    lane: usize,
    /// The lane of the run that it has reached, and that run, counted through all the chains.
    partner: usize,
    run: usize,
    /// Where the two are in the buffers that were last compared.
    places: [u32; 2],
}

/// The rows of each chain's last state, and what it took to find them.
pub struct Joined {
    pub rows: Vec<Multiple>,
    /// The joins that failed their first check.
    pub repaired: usize,
}

/// Joins the runs of a walk, given each lane at the end of its lead and of its run, and the units of
/// those ends. It gives up if an entry is not finite, or if repairs pass their allowance.
pub fn join<R: Runtime>(
    gpu: &Gpu<R>,
    walk: &Walk,
    [starts, ends]: [&Lanes; 2],
    units: Lanes,
) -> Result<Option<Joined>, Error> {
    let &Walk { ref plan, grid, lead, .. } = walk;
    let forced = if let Lead::Forced(forced) = plan.lead { Some(forced) } else { None };
    let passes = |verdict: &Verdict| verdict.passed || forced.is_some_and(|runs| !runs.checked);
    let mut links = vec![None; grid.lanes()];
    let mut check = |lanes: [&Lanes; 3], pairs: Vec<Pair>| -> Result<Option<Vec<Pair>>, Error> {
        let places: Vec<_> = pairs.iter().map(|pair| pair.places).collect();
        let verdicts = grouped::compare(gpu, lanes, &places, allowed_gap(lead, ends.size))?;
        let mut failed = Vec::new();
        for (pair, verdict) in pairs.into_iter().zip(&verdicts) {
            let (mantissa, exponent) = (verdict.ratio, verdict.exponent);
            match passes(verdict) {
                true => {
                    links[pair.lane] = Some(Multiple { lane: pair.partner, mantissa, exponent })
                }
                false => failed.push(pair),
            }
        }
        Ok(verdicts.iter().all(|verdict| verdict.finite).then_some(failed))
    };

    let joins = grid.lanes() - grid.chains;
    let Some(mut pairs) = check([ends, &units, starts], first_pairs(grid))? else {
        return Ok(None);
    };
    drop(units);
    let (repaired, mut held) = (pairs.len(), None);
    let (mut taken, mut spent) = (0, 0);
    while !pairs.is_empty() {
        let into_run = taken % grid.length;
        let allowance = plan.repair_allowance(pairs.len() < joins);
        let round = (ROUND_LAUNCHES * plan.cost.launch).min(allowance.saturating_sub(spent));
        let quick = round / plan.cost.of(1, 2 * pairs.len());
        let least = if forced.is_some() { 1 } else { (quick as usize).max(1) };
        let steps = ((lead + taken) / ROUND_SHARE).max(least).min(grid.length - into_run);
        spent += plan.cost.of(steps, 2 * pairs.len());
        let patient = match forced {
            Some(forced) => taken + steps <= forced.patience,
            None => spent <= allowance,
        };
        if !patient {
            return Ok(None);
        }
        let both = {
            let last: Option<Lanes> = held.take();
            let own = last.as_ref().unwrap_or(ends);
            side_by_side(gpu, [own, if into_run == 0 { starts } else { own }], &mut pairs)
        };
        let units = walk.measure(gpu, &both, lead + into_run..lead + into_run + steps);
        let Some(failed) = check([&both, &units, &both], pairs)? else { return Ok(None) };
        taken += steps;
        pairs = go_on(gpu, walk, [&both, ends], failed, into_run + steps);
        held = Some(both);
    }
    Ok(Some(Joined { rows: last_rows(grid, &links), repaired }))
}

/// Each lane but those of the last runs, with the lane of the next run.
fn first_pairs(grid: RunGrid) -> Vec<Pair> {
    let mut pairs = Vec::with_capacity(grid.lanes());
    for chain in 0..grid.chains {
        let first = chain * grid.per_chain();
        for own in 0..grid.per_chain() - 1 {
            let (lane, next) = (first + own, (own + 1).max(grid.rows));
            let (partner, run) = (first + next, chain * grid.runs + next + 1 - grid.rows);
            pairs.push(Pair { lane, partner, run, places: [lane as u32, partner as u32] });
        }
    }
    pairs
}

/// Copies the two lanes of each pair, from two buffers, to the two halves of a new one.
fn side_by_side<R: Runtime>(gpu: &Gpu<R>, from: [&Lanes; 2], pairs: &mut [Pair]) -> Lanes {
    let (count, both) = (pairs.len(), from[0].like(gpu, 2 * pairs.len()));
    for (half, from) in from.into_iter().enumerate() {
        let place = |(at, pair): (usize, &mut Pair)| {
            let to = half * count + at;
            let from = std::mem::replace(&mut pair.places[half], to as u32) as usize;
            Move { from, to, run: pair.run }
        };
        let moves: Vec<_> = pairs.iter_mut().enumerate().map(place).collect();
        grouped::gather(gpu, [from, &both], &moves);
    }
    both
}

/// The pairs that go on, of those that have `failed` so many steps `into_run`. A lane that has reached
/// the end of its chain goes back among the `ends`, as a last state.
fn go_on<R: Runtime>(
    gpu: &Gpu<R>,
    walk: &Walk,
    [both, ends]: [&Lanes; 2],
    failed: Vec<Pair>,
    into_run: usize,
) -> Vec<Pair> {
    let RunGrid { steps, runs, length, .. } = walk.grid;
    let has_ended = |pair: &Pair| pair.run % runs * length + walk.lead + into_run >= steps;
    let (ended, mut pairs): (Vec<_>, Vec<_>) = failed.into_iter().partition(has_ended);
    let back = |pair: &Pair| Move { from: pair.places[0] as usize, to: pair.lane, run: pair.run };
    grouped::gather(gpu, [both, ends], &ended.iter().map(back).collect::<Vec<_>>());
    if into_run == length {
        for pair in &mut pairs {
            (pair.partner, pair.run) = (pair.partner + 1, pair.run + 1);
            pair.places[1] = pair.partner as u32;
        }
    }
    pairs
}

/// Each row of each chain's last state, given the later lane that each lane is a multiple of, if any.
fn last_rows(grid: RunGrid, links: &[Option<Multiple>]) -> Vec<Multiple> {
    let mut last = vec![Multiple { lane: 0, mantissa: 1.0, exponent: 0 }; links.len()];
    for (lane, link) in links.iter().enumerate().rev() {
        last[lane] = match link {
            Some(link) => last[link.lane].times(link.mantissa, link.exponent),
            None => Multiple { lane, ..last[lane] },
        };
    }
    last.chunks(grid.per_chain()).flat_map(|lanes| &lanes[..grid.rows]).copied().collect()
}
