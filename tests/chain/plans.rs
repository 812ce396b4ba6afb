//! The plan that a user can print. No kernel is compiled here, so sizes are free.
//!
//! The text may change, so these tests do not read it. Which method a problem gets is tested in the
//! planner, where a plan is data.

use burn_chain::ChainPlan;

use crate::prelude::*;

tests![
    exist_for_each_result,
    bound_the_scratch,
    check_shapes_but_read_no_indices,
    of_a_stream_are_those_of_a_block,
];

/// Asserts that a plan prints as one line, and counts its scratch exactly where kernels run.
#[track_caller]
fn assert_sound(driver: &Driver, plan: &ChainPlan) {
    let text = plan.to_string();
    assert!(!text.is_empty() && !text.contains('\n'), "{text:?}");
    assert_eq!(plan.scratch_bytes().is_none(), driver.host.is_cpu(), "{text}");
}

fn exist_for_each_result(driver: &Driver) {
    let chain = |size, n| Chain::new(driver.repeated(Matrix::identity(size), n, DType::F32));
    let vectors = [driver.floats(vec![1.0; 3], &[3]), driver.floats(vec![1.0; 3000], &[1000, 3])];
    let products = [(3, 1000), (20, 4), (1025, 4), (3, 0)].map(|(d, n)| (Ask::Product, d, n));
    let scans = [(Ask::Prefixes, 3, 1000), (Ask::States, 3, 100_000), (Ask::Affine, 3, 1000)];
    let calls = [&products[..], &scans, &[(Ask::Apply, 3, 100_000), (Ask::Apply, 3, 5)]].concat();
    let mut plans = Vec::new();
    for (ask, size, length) in calls {
        let plan = chain(size, length).plan(ask, &vectors).unwrap();
        assert_sound(driver, &plan);
        assert_eq!(chain(size, length).plan(ask, &vectors).unwrap(), plan);
        assert!(driver.host.is_cpu() || !plans.contains(&plan), "two calls have the plan {plan}");
        plans.push(plan);
    }
    let empty = chain(3, 0).plan(Ask::Prefixes, &[]).unwrap();
    assert!(!empty.to_string().is_empty() && empty.scratch_bytes() == Some(0));
}

/// The long chain has words, whose table holds at least the 16 pairs of factors.
fn bound_the_scratch(driver: &Driver) {
    skip_unless(!driver.host.is_cpu(), "only kernels have scratch");
    driver.needs(Need::Type(DType::F64));
    let indices = driver.op(driver.list(&[0]), Op::Expand(&[1 << 30]));
    let chain = Chain::indexed(driver.stack(&Random::new(1).permutations(16, 4)), indices);
    let plan = chain.plan(Ask::Product, &[]).unwrap();
    assert!((16 * 16 * 16 * 4..5 << 30).contains(&plan.scratch_bytes().unwrap()), "{plan}");
}

fn check_shapes_but_read_no_indices(driver: &Driver) {
    let chain = driver.indexed(&abc(), &[0, 7], Side::Right);
    assert_sound(driver, &chain.plan(Ask::Product, &[]).unwrap());
    let start = driver.floats(vec![1.0; 3], &[3]);
    assert_refused(chain.plan(Ask::Apply, &[start]), is!(Shape), &["start"]);
    assert_refused(chain.product(2), is!(IndexOutOfRange), &["7"]);
}

fn of_a_stream_are_those_of_a_block(driver: &Driver) {
    assert_sound(driver, &driver.stream(1025, Side::Left).plan().unwrap());

    let mut stream = driver.indexed_stream(&abc(), Side::Right);
    let before = stream.plan().unwrap();
    assert_sound(driver, &before);
    stream.push_indices(&[0u8, 1, 2]).unwrap();
    assert_eq!(stream.plan().unwrap(), before);
    let expected = reference::product(&abc(), Side::Right);
    assert_partial(&stream.partial().unwrap(), &expected, 3, &"after asking for the plan");
}
