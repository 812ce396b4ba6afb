//! The plans of particular problems.

use super::{H100, context, product};
use crate::Semiring::{Log, MaxPlus, Real};
use crate::Yield::{Every, Last, Marginals, Path};
use crate::algo::backward::{Sharing, Wanted};
use crate::algo::product::ProductPlan;
use crate::algo::scan::{ScanMethod, ScanPlan};
use crate::spec::SourceKind::{self, Markov, Stack};
use crate::spec::{Request, Table};
use crate::{BackwardPlan, Error, ForwardPlan, Limits, Plan, Problem, Scalar};

pub fn table(size: usize, steps: usize, entries: usize) -> Problem {
    let source = SourceKind::Table(Table { entries, count: 1 });
    Problem { source, ..Problem::new(size, 1, steps, Scalar::F32) }
}

fn printed(problem: &Problem, limits: &Limits) -> String {
    ForwardPlan::Product(product(problem, limits)).to_string()
}

#[test]
fn every_algorithm_is_reached_and_prints_as_one_line() {
    // The sizes are d, the chains, the steps and a state's rows. Logarithms that have a start have an end.
    let stored = "adjoints, stored and contracted";
    let examples = [
        ("training", Real, Stack, [32, 8, 99, 32], Last, "product by", "contracted in place"),
        ("a long vector", Real, Stack, [32, 1, 9999, 1], Last, "start times the product", stored),
        ("many vectors", Real, Stack, [32, 9999, 9, 1], Last, "serial scan by", stored),
        ("prefixes", Real, Stack, [8, 1, 9999, 8], Every, "reduce-then-scan by", stored),
        ("a recurrence", Real, Stack, [4, 99, 999, 1], Every, "scan by block", stored),
        ("an automaton", Real, Markov, [9, 999, 9999, 1], Every, "serial scan by staged", stored),
        ("an RNN", Real, Stack, [1, 999, 999, 1], Every, "serial scan by staged", "their scan"),
        ("a parser", Log, Stack, [16, 8, 99, 16], Last, "product by log", "backward in place"),
        ("a CRF", Log, Markov, [32, 64, 512, 1], Last, "total after the forward", "backward, with"),
        ("posteriors", Log, Markov, [32, 64, 512, 1], Marginals, "marginals by", "by hmm"),
        ("a tagger", MaxPlus, Markov, [32, 64, 512, 1], Path, "best path by", "by Viterbi's"),
    ];
    for (name, semiring, source, [size, chains, steps, rows], result, starts, holds) in examples {
        let problem =
            Problem { semiring, source, ..Problem::new(size, chains, steps, Scalar::F32) };
        let (has_start, has_end) = (rows == 1, rows == 1 && semiring != Real);
        let request = Request { rows, has_start, has_bias: false, has_end, result };
        let table = source != Stack;
        let sharing = Sharing { sharers: 1, entries: if table { 1 } else { steps }, table };
        let (wanted, context) =
            (Wanted { matrices: true, sharing, unfinished: 0 }, context(&problem, &H100));
        let forward =
            ForwardPlan::new(context, request).unwrap().with_repair(context, request).to_string();
        let backward =
            Plan::of_backward(context, BackwardPlan::new(context, request, wanted).unwrap())
                .to_string();
        assert!(forward.starts_with(starts) && !forward.contains('\n'), "{name}: {forward}");
        assert!(backward.contains(holds) && !backward.contains('\n'), "{name}: {backward}");
    }
}

#[test]
fn only_a_fast_product_uses_tensor_cores_and_only_where_there_are_some() {
    for (fast, tensor_cores) in [(true, true), (true, false), (false, true)] {
        let plan =
            printed(&Problem { fast, ..table(100, 999, 9) }, &Limits { tensor_cores, ..H100 });
        assert_eq!(plan.starts_with("product by mma"), fast && tensor_cores, "{plan}");
    }
}

#[test]
fn a_long_product_in_full_may_use_tensor_cores_if_it_has_one_table_or_large_factors() {
    let may =
        |problem: Problem, limits| printed(&problem, &limits).contains("dense and signed, by mma");
    let shared = |size, steps| Problem { shared: true, ..table(size, steps, 100) };
    assert!(may(shared(100, 1 << 20), H100));
    assert!(!may(shared(100, 1 << 20), Limits { tensor_cores: false, ..H100 }));
    assert!(!may(shared(100, 1 << 12), H100) && !may(shared(32, 1 << 30), H100));
    assert!(!may(table(100, 1 << 20, 100), H100));
    assert!(
        may(Problem::new(512, 1, 1024, Scalar::F32), H100)
            && !may(Problem::new(128, 1, 1 << 16, Scalar::F32), H100)
    );
}

#[test]
fn vectors_go_in_order_where_products_would_take_longer() {
    let plan = |size, chains| {
        let problem = Problem { chains, ..table(size, 1024, 100) };
        ScanPlan::new(context(&problem, &H100), 1, true).unwrap().to_string()
    };
    assert!(plan(64, 64).starts_with("serial scan") && plan(64, 64).contains("in 8 slices"));
    assert!(
        plan(64, 4).starts_with("reduce-then-scan") && plan(16, 64).starts_with("reduce-then-scan")
    );
}

#[test]
fn a_few_vectors_spread_their_steps_through_large_factors() {
    let spreads = |problem: Problem, result, limits: Limits| {
        let request = Request { rows: 1, has_start: true, has_bias: false, has_end: false, result };
        let plan = ForwardPlan::new(context(&problem, &limits), request).unwrap();
        plan.to_string().contains("spread scan")
    };
    let stack = |size, chains, steps| Problem::new(size, chains, steps, Scalar::F32);
    for result in [Last, Every] {
        for problem in
            [stack(575, 1, 729), stack(944, 1, 20), stack(245, 3, 464), table(331, 990, 38)]
        {
            assert!(spreads(problem, result, H100), "{problem:?}");
        }
        // Products are quicker for the first, and slices for the next two.
        let wide = Problem { scalar: Scalar::F64, ..stack(575, 1, 729) };
        for problem in [stack(200, 1, 5000), stack(80, 30, 596), stack(400, 64, 26), wide] {
            assert!(!spreads(problem, result, H100), "{problem:?}");
        }
    }
    let launched = Limits { cubes_may_wait: false, ..H100 };
    assert!(spreads(stack(944, 1, 91), Every, launched));
    assert!(!spreads(stack(331, 1, 990), Every, launched));
    // Words and tensor cores serve only a last state.
    for problem in [table(350, 1 << 20, 32), Problem { fast: true, ..stack(310, 1, 4000) }] {
        assert!(spreads(problem, Every, H100) && !spreads(problem, Last, H100), "{problem:?}");
    }
}

#[test]
fn every_state_of_a_few_large_matrices_comes_in_thin_panels() {
    let is_thin = |[size, chains, steps]: [usize; 3], result| {
        let problem = Problem::new(size, chains, steps, Scalar::F32);
        let request =
            Request { rows: size, has_start: false, has_bias: false, has_end: false, result };
        ForwardPlan::new(context(&problem, &H100), request).unwrap().to_string().contains("slices")
    };
    assert!(is_thin([607, 1, 205], Every) && !is_thin([607, 1, 205], Last));
    for sizes in [[256, 1, 512], [350, 1, 2000], [607, 2, 205], [1000, 1, 64]] {
        assert!(!is_thin(sizes, Every), "{sizes:?}");
    }
}

#[test]
fn words_are_used_where_they_pay_and_fit() {
    let word = |size, steps, entries, limits| product(&table(size, steps, entries), &limits).word();
    assert_eq!(word(100, 1 << 22, 100, H100), 2);
    assert_eq!(word(16, 1 << 28, 4, H100), 8);
    assert_eq!(word(100, 1000, 100, H100), 1, "too short to pay");
    assert_eq!(word(200, 1 << 30, 100, H100), 1, "over the budget");
    assert_eq!(word(2, 1 << 30, 1, H100), 1, "too few words");
    assert_eq!(word(2, 1 << 30, 4, Limits::PORTABLE), 1, "no f64");
}

#[test]
fn a_product_counts_its_segments_and_its_table_of_words() {
    let problem = table(100, (1 << 24) + 1, 100);
    let (plan, text) = (product(&problem, &H100), printed(&problem, &H100));
    let (runs, segments) = (plan.runs.pass(1, plan.segment, true).runs(), plan.segments().count());
    assert!(text.contains(&format!("word 2, runs {runs}, segments {segments},")), "{text}");
    assert!(plan.scratch_bytes() > (100 * 100 + runs as u128) * 40_000, "{text}");
}

#[test]
fn the_hmm_kernels_take_all_but_a_few_long_chains() {
    let is_hmm = |chains, steps| {
        let real = Problem::new(32, chains, steps, Scalar::F32);
        let problem = Problem { source: Markov, semiring: Log, ..real };
        matches!(
            ScanPlan::new(context(&problem, &H100), 1, true).unwrap().method,
            ScanMethod::Hmm(_)
        )
    };
    assert!(is_hmm(8, 512) && is_hmm(64, 512) && is_hmm(64, 4096));
    assert!(!is_hmm(8, 1024) && !is_hmm(32, 4096));
}

#[test]
fn a_size_past_the_largest_buffer_is_refused() {
    let (problem, what) =
        (Problem::new(8192, 1, 2, Scalar::F32), "scratch for two partial products");
    let refusal = Error::TooLarge { what, bytes: 512 << 20, limit: 128 << 20 };
    assert_eq!(ProductPlan::new(context(&problem, &Limits::PORTABLE)), Err(refusal));
}

#[test]
fn a_scan_of_large_matrices_fills_the_device() {
    for (size, chains, steps) in
        [(64, 2, 4096), (100, 4, 512), (256, 1, 512), (810, 1, 64), (1000, 1, 64)]
    {
        let problem = Problem::new(size, chains, steps, Scalar::F32);
        let plan = ScanPlan::new(context(&problem, &H100), size, false).unwrap();
        let ScanMethod::ReduceThenScan(method) = plan.method else { panic!("{plan}") };
        assert!(2 * chains * plan.pass(chains, steps).runs() > method.runs.filling[0], "{plan}");
    }
}
