//! Plans for cards that have a watchdog, little memory or slow f64.

use rand::prelude::*;

use super::examples::table;
use super::properties::for_any;
use super::{H100, context, product};
use crate::Scalar::{F32, F64};
use crate::algo::common::Context;
use crate::algo::product::{ProductPlan, Reducer};
use crate::algo::scan::{ScanMethod, ScanPlan};
use crate::spec::Step;
use crate::{Budget, Limits, Problem, Tuning};

/// Any card under Vulkan, which tells nothing of its speed or its memory.
const VULKAN: Limits = Limits {
    shared_bytes: 48 << 10,
    units: 1024,
    buffer_bytes: (1 << 31) - 4,
    loops: usize::MAX,
    f64: true,
    ..Limits::PORTABLE
};

/// A card of 2 GB under CUDA, which drives a display.
fn small_card() -> Limits {
    let (processors, budget) = (Some(5), Some(Budget::of_card(5, 32)));
    Limits { buffer_bytes: 512 << 20, processors, budget, f64_cost: 32, ..VULKAN }
}

/// Asserts that a launch over some chains is within the budget, or is the least that there can be.
#[track_caller]
fn assert_within(
    Context { problem, limits, .. }: Context,
    [chains, steps]: [usize; 2],
    step: Step,
) {
    let share = limits.budget.unwrap().share(chains * steps, step, 0);
    assert!(share <= 1.0 || chains * steps <= 2, "{chains} of {steps}: {problem:?} {limits:?}");
}

fn assert_product_within(context: Context, plan: &ProductPlan) {
    let problem = &plan.problem;
    if !matches!(plan.reducers[0], Reducer::Tree(_)) {
        let steps = plan.segments().map(|segment| segment.steps).max().unwrap();
        assert_within(
            Context { problem, ..context },
            [plan.group, steps],
            problem.step(problem.size),
        );
    }
    plan.words.iter().for_each(|words| assert_product_within(context, words));
}

#[test]
fn any_launch_is_within_the_budget() {
    for_any([9, 12, 20], 2000, |Context { problem, limits, .. }, rng| {
        let (work, loops) = (1 << rng.random_range(26..=36), 1 << rng.random_range(14..=20));
        let budget = Budget { work, loops, f64_weight: 1 << rng.random_range(1..=6) };
        let limits =
            &Limits { budget: Some(budget), loops: usize::MAX, f64: rng.random(), ..*limits };
        let (context, size) = (context(problem, limits), problem.size);
        assert_product_within(context, &product(problem, limits));

        for rows in [1, problem.folded_rows()] {
            let scan = ScanPlan::new(context, rows, rng.random()).unwrap();
            let pass = scan.pass(scan.group, scan.segment.min(problem.steps));
            let whole = pass.runs() > 1 || matches!(scan.method, ScanMethod::Block(_));
            let step = problem.step(if whole { size } else { rows });
            assert_within(context, pass.by_step(), step);
            assert!(scan.fold().is_none_or(|fold| pass.run * fold.loops_per_step(size) <= loops));

            // A repair may take every step of a segment in one cube.
            let Ok(repair) = ScanPlan::extended(context, rows, rng.random()) else { continue };
            let ScanMethod::Extended(by) = repair.method else { panic!("{repair}") };
            let pass = repair.pass(repair.group, repair.segment.min(problem.steps));
            let step = by.shape.step(if pass.runs() > 1 { size } else { rows });
            assert_within(context, pass.by_step(), step);
            assert!(pass.steps * by.shape.loops_per_step() <= loops, "{repair}: {problem:?}");
            assert!([scan, repair].iter().all(|plan| plan.segment.is_multiple_of(2)));
        }
    });
}

#[test]
fn a_launch_within_the_budget_still_fills_a_large_card() {
    for (size, scalar) in [2, 8, 32, 64, 100, 128].into_iter().flat_map(|d| [(d, F32), (d, F64)]) {
        for (chains, steps) in [(1, 1 << 30), (1 << 20, 1000), (1 << 20, 100)] {
            let problem = Problem::new(size, chains, steps, scalar);
            let plan = product(&problem, &VULKAN);
            let pass = plan.runs.pass(plan.group, plan.segment.min(steps), true);
            let (runs, filling) = (plan.group * pass.runs(), plan.runs.filling[0]);
            assert!(4 * runs >= 3 * filling.min(plan.runs.room), "{problem:?}: {plan}");
            assert!(pass.run >= 8, "{problem:?}: {plan}");
        }
    }
}

#[test]
fn a_chain_that_fits_a_launch_is_not_cut_into_more_segments() {
    let plan = product(&Problem::new(100, 3000, 500, F32), &VULKAN);
    assert!(plan.segments().count() == 1 && plan.group < 100, "{plan}");
}

#[test]
fn only_a_watchdog_shortens_a_segment() {
    let problem = Problem::new(100, 1, 1 << 22, F32);
    let work = |limits| product(&problem, &limits).segment as u64 * 100u64.pow(3);
    assert!(work(H100) > 1 << 40);
    assert!((1 << 34..=1 << 35).contains(&work(VULKAN)));
    let (processors, budget) = (Some(128), Some(Budget::of_card(128, 64)));
    assert!((1 << 38..=1 << 39).contains(&work(Limits { processors, budget, ..H100 })));
}

#[test]
fn scratch_and_words_are_sized_for_the_card() {
    let tuning = Tuning::default();
    let mebibytes =
        |limits| [tuning.scratch_budget(&limits) >> 20, tuning.word_budget(&limits) >> 20];
    assert_eq!([H100, VULKAN, small_card()].map(mebibytes), [[256, 1024], [256, 1023], [64, 256]]);
    for_any([10, 20, 30], 2000, |Context { problem, .. }, _| {
        let plan = product(problem, &small_card());
        assert!(plan.scratch_bytes() <= 1 << 30, "{problem:?}: {}", plan.scratch_bytes());
    });
    let word = |limits| product(&table(100, 1 << 30, 100), &limits).word();
    assert_eq!([H100, VULKAN, small_card()].map(word), [2, 2, 1]);
}

#[test]
fn words_are_priced_at_the_cards_rate_in_f64() {
    let words = |problem| [H100, VULKAN].map(|limits| product(&problem, &limits).word());
    assert_eq!(words(table(100, 160_002, 100)), [2, 1]);
    assert_eq!(words(table(64, 1 << 17, 4)), [6, 1]);
    assert_eq!(words(table(100, 1 << 20, 100)), [2, 2], "long enough to pay even so");
    assert_eq!(words(Problem { scalar: F64, ..table(64, 1 << 17, 4) }), [6, 6], "all in f64");
}
