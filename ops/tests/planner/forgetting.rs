//! Which calls may take grouped steps, and the bounds that those keep to.

use super::examples::table;
use super::properties::for_any;
use super::{H100, context};
use crate::Semiring::{Log, MaxPlus, Real};
use crate::algo::common::Context;
use crate::kernels::grouped::GroupedShape;
use crate::spec::Request;
use crate::spec::SourceKind::Markov;
use crate::{Budget, ForwardPlan, Limits, Problem, Scalar, Yield};

/// The last state of `rows` rows, or in log space the total.
fn last(problem: &Problem, rows: usize) -> Request {
    let (has_start, has_end) = (rows == 1, rows == 1 && problem.semiring != Real);
    Request { rows, has_start, has_bias: false, has_end, result: Yield::Scaled }
}

fn printed(problem: Problem, rows: usize) -> String {
    let problem = &Problem { shared: true, ..problem };
    ForwardPlan::new(context(problem, &H100), last(problem, rows)).unwrap().to_string()
}

fn hmm(size: usize, chains: usize, length: usize) -> Problem {
    Problem { source: Markov, semiring: Log, ..Problem::new(size, chains, 2 * length, Scalar::F32) }
}

#[test]
fn long_calls_may_guess_and_name_their_other_route() {
    let batch = Problem { chains: 256, ..table(100, 4096, 100) };
    for (problem, rows, holds) in [
        (table(100, 1 << 30, 100), 100, "steps finds that the chain forgets; else product by"),
        (table(100, 1 << 22, 100), 1, "steps finds that the chain forgets; else start times"),
        (table(100, 1 << 28, 100), 100, "by grouped 4x5x24x5,"),
        (batch, 1, "if a pilot of up to"),
        (hmm(64, 1, 1 << 20), 1, "total after the runs from a guess"),
        (hmm(256, 1, 1 << 16), 1, "total after the runs from a guess"),
        (hmm(64, 1, 1 << 20), 1, "after a lead of 128"),
        (hmm(8, 1, 1 << 23), 1, "from a guess by a unit to a lane"),
        (hmm(16, 1, 1_000_000_000), 1, "from a guess by a unit to a lane"),
        (hmm(48, 1, 1 << 20), 1, "from a guess by a unit to a lane"),
        (hmm(256, 1, 1 << 16), 1, "after a lead of 64"),
        (Problem::new(1000, 1, 256, Scalar::F64), 1, "and 16 strips"),
        (hmm(1024, 1, 4096), 1, "total after the runs from a guess"),
        (hmm(1024, 64, 512), 1, "in 32 strips"),
        (Problem::new(100, 1, 1 << 15, Scalar::F32), 1, "become parallel; else start times"),
        (Problem::new(256, 1, 4096, Scalar::F32), 1, "become parallel; else start times"),
        (Problem::new(600, 1, 4096, Scalar::F32), 1, "become parallel; else spread scan"),
        (Problem::new(1000, 1, 4096, Scalar::F64), 1, "become parallel; else runs of 32"),
        (hmm(256, 1024, 256), 1, "by grouped"),
    ] {
        let plan = printed(problem, rows);
        assert!(plan.contains(holds) && !plan.contains('\n'), "{problem:?}: {plan}");
    }
}

/// A launch has time for only 256 steps of such matrices.
#[test]
fn a_budget_does_not_keep_a_long_hmm_from_guessing() {
    let limits = Limits { budget: Some(Budget::MODEST), ..H100 };
    let problem = &Problem { shared: true, ..hmm(256, 1, 1 << 16) };
    let request = Request { result: Yield::Marginals, ..last(problem, 1) };
    let plan = ForwardPlan::new(context(problem, &limits), request).unwrap().to_string();
    assert!(plan.contains("from a guess meet"), "{plan}");
}

#[test]
fn a_large_batch_makes_no_guess_and_has_no_other_route() {
    let plan = printed(Problem { chains: 16_384, ..table(100, 256, 100) }, 1);
    assert!(plan.starts_with("whole chains by grouped") && !plan.contains("else"), "{plan}");
}

#[test]
fn short_calls_small_factors_and_what_is_not_served_keep_their_routes() {
    for (problem, rows) in [
        (table(100, 1 << 16, 100), 100),
        (table(4, 1 << 30, 100), 4),
        (table(100, 1 << 30, 5000), 100),
        (Problem { ragged: true, ..table(100, 1 << 30, 100) }, 100),
        (hmm(32, 64, 512), 1),
        (hmm(8, 1, 1 << 16), 1),
        (hmm(256, 64, 512), 1),
        (hmm(256, 1, 1 << 16), 256),
        (Problem { semiring: MaxPlus, ..hmm(256, 1, 1 << 16) }, 1),
    ] {
        let plan = printed(problem, rows);
        assert!(!plan.contains("grouped") && !plan.contains("lane"), "{problem:?}: {plan}");
    }
}

#[test]
fn long_scans_of_large_vectors_try_guesses_and_others_do_not() {
    let tries = |problem: Problem, result: Yield| {
        let request = Request { result, ..last(&problem, 1) };
        let request = Request { has_end: request.has_end && result != Yield::Every, ..request };
        let plan = ForwardPlan::new(context(&problem, &H100), request).unwrap().to_string();
        plan.contains("from a guess") && !plan.contains("grouped")
    };
    let viterbi = |problem| Problem { semiring: MaxPlus, ..problem };
    assert!(tries(hmm(256, 1, 1 << 16), Yield::Marginals));
    assert!(tries(hmm(1024, 1, 4096), Yield::Marginals));
    assert!(tries(viterbi(hmm(256, 1, 1 << 16)), Yield::Path));
    assert!(tries(viterbi(hmm(256, 1, 1 << 16)), Yield::Last));
    assert!(tries(table(512, 1 << 16, 100), Yield::Every));
    assert!(tries(Problem::new(1000, 1, 4096, Scalar::F64), Yield::Last));

    assert!(!tries(hmm(8, 1, 1 << 23), Yield::Marginals));
    assert!(!tries(hmm(32, 64, 512), Yield::Marginals));
    assert!(!tries(hmm(256, 1, 256), Yield::Marginals));
    assert!(!tries(Problem { ragged: true, ..hmm(256, 1, 1 << 16) }, Yield::Marginals));
    assert!(!tries(Problem::new(100, 1, 1 << 12, Scalar::F32), Yield::Last));
}

#[test]
fn a_shape_fits_its_device() {
    for (limits, bytes) in [(H100, 4), (H100, 8), (Limits::PORTABLE, 4)] {
        for (size, tallest) in (1..=1024).flat_map(|size| [1, 9, 999].map(|rows| (size, rows))) {
            let Some(shape) = GroupedShape::choose([size, tallest], bytes, &limits) else {
                assert!(size > 512 && limits != H100, "no shape for {size}");
                continue;
            };
            assert!(shape.shared_bytes(bytes) <= limits.shared_bytes, "{shape:?}");
            assert!(shape.height() <= shape.units() && shape.units() <= limits.units, "{shape:?}");
        }
    }
}

#[test]
fn grouped_steps_take_under_three_gibibytes_at_any_length_and_batch() {
    let grouped = std::cell::Cell::new(0);
    for_any([10, 20, 34], 3000, |context @ Context { problem, .. }, _| {
        for rows in [1, problem.size] {
            let plan = ForwardPlan::new(context, Request { has_end: false, ..last(problem, rows) });
            if let Ok(ForwardPlan::Forget(plan, _)) = plan {
                assert!(plan.scratch_bytes() <= 3 << 30, "{problem:?}: {plan}");
                grouped.set(grouped.get() + 1);
            }
        }
    });
    assert!(grouped.get() > 20, "only {} plans were grouped", grouped.get());
}
