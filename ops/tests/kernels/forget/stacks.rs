//! Vectors whose lanes each go through their own stretch of a stack.

use burn_chain_ops::{Budget, ForcedRuns, Limits};
use cubecl::prelude::*;

use super::chain::{Chain, table};
use super::{RUNS, force, positive};
use crate::Test;
use crate::rig::Rig;

pub fn tests<R: Runtime>() -> Vec<Test<R>> {
    vec![
        Test::new("forget::stacks::of_any_size_and_length", sizes),
        Test::new("forget::stacks::of_large_factors_are_spread", spread),
        Test::new("forget::stacks::beyond_the_range_are_repaired", range),
        Test::new("forget::stacks::that_never_mix_need_the_check", blocks),
        Test::new("forget::stacks::keep_to_a_small_budget", small_budget),
        Test::new("forget::stacks::two_rows_choose", two_rows),
    ]
}

fn stacked(chain: Chain) -> Chain {
    Chain { stacked: true, ..chain.started() }
}

/// The gaps between the rows hold NaN.
fn sizes<R: Runtime>(mut rig: Rig<R>) {
    force(&mut rig, RUNS);
    for (size, transposed) in [(3, false), (37, true), (131, false)] {
        let mut chain = stacked(positive(size, [2, 61]));
        chain.options.transposed = transposed;
        rig.assert_plans(&chain.upload(&rig), "by lanes in");
        assert_eq!(chain.check(&rig).guesses.unwrap().repaired, 0);
    }
    force(&mut rig, ForcedRuns { lead: 2, length: 4, ..RUNS });
    for length in 1..=19 {
        let guesses = stacked(positive(3, [2, length])).check(&rig).guesses;
        assert_eq!(guesses.is_some_and(|guesses| guesses.repaired > 0), length > 6);
    }
}

/// The last strip is not full, and the last run ends before the others. A factor that overflows a lane is repaired.
fn spread<R: Runtime>(mut rig: Rig<R>) {
    force(&mut rig, ForcedRuns { lead: 4, length: 3, ..RUNS });
    let mut chain = stacked(positive(515, [1, 11]));
    rig.assert_plans(&chain.upload(&rig), "and 9 strips");
    assert_eq!(chain.check(&rig).guesses.unwrap().runs, 3);
    chain.table.extend(table([1, 515], |_, x| x * 1e38));
    chain.indices[5] = 3;
    assert!(chain.error(&chain.call(&rig).rows, rig.scalar) <= 1.0);
}

/// One factor overflows a lane, makes an entry faint, or all but empties it: in a first run, a middle one and a last.
fn range<R: Runtime>(mut rig: Rig<R>) {
    force(&mut rig, RUNS);
    for (scales, may_be_lost) in
        [([1e38, 1e38], true), ([1e15, 1e-30], true), ([1e-37, 1e-37], false)]
    {
        for position in [0, 30, 59] {
            let mut chain = stacked(positive(6, [1, 60]));
            chain.table.extend(table([1, 6], |[_, _, j], x| x * scales[j / 3]));
            chain.indices[position] = 3;
            let outcome = chain.call(&rig);
            // A row's mantissas cannot show the faint entries of the last state.
            let is_shown = position < 59 || scales[0] == scales[1];
            assert!(
                !is_shown || chain.error(&outcome.rows, rig.scalar) <= 1.0,
                "{scales:?} at {position}"
            );
            assert!(may_be_lost || outcome.reasons == 0, "{scales:?} at {position}");
        }
    }
}

fn blocks<R: Runtime>(mut rig: Rig<R>) {
    let entries =
        table([3, 6], |[_, i, j], x| if i / 3 == j / 3 { x * [1.0, 0.5][i / 3] } else { 0.0 });
    let chain = stacked(Chain::new(entries, 6, [2, 60]));
    force(&mut rig, RUNS);
    assert!(chain.check(&rig).guesses.unwrap().repaired > 0);
    force(&mut rig, ForcedRuns { checked: false, ..RUNS });
    assert!(chain.error(&chain.call(&rig).rows, rig.scalar) > 100.0);
}

fn small_budget<R: Runtime>(mut rig: Rig<R>) {
    force(&mut rig, ForcedRuns { lead: 4, ..RUNS });
    let budget = Some(Budget { work: 1 << 16, ..Budget::MODEST });
    rig.gpu.limits = Limits { grid: [3, 2, 65_535], budget, ..Limits::PORTABLE };
    let guesses = stacked(positive(6, [7, 150])).check(&rig).guesses.unwrap();
    assert!(guesses.runs < 7 * 15 && guesses.repaired > 0, "{guesses:?}");
}

fn two_rows<R: Runtime>(mut rig: Rig<R>) {
    (rig.tuning.forget.launch_cost, rig.tuning.forget.pilot_share) = (1, 4);
    (rig.gpu.limits.processors, rig.tuning.scan_launches) = (Some(4), 0);
    let lead = |entry: fn([usize; 3], f64) -> f64| {
        let chain = stacked(Chain::new(table([2, 128], entry), 128, [1, 400]));
        rig.assert_plans(&chain.upload(&rig), "if two rows soon become parallel");
        chain.check(&rig).guesses.map(|guesses| guesses.lead)
    };
    assert_eq!(lead(|_, x| x), Some(5));
    let sticky = lead(|[_, i, j], x| 0.3 * f64::from(i == j) + 0.7 * x / 128.0);
    assert!(sticky.is_some_and(|lead| (14..20).contains(&lead)), "{sticky:?}");
    assert_eq!(lead(|[symbol, i, j], _| f64::from(j == (3 * i + symbol) % 128)), None);
}
