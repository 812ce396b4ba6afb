//! The plan that a user can print. No kernel is compiled here, so sizes are free.

use burn_chain::ChainPlan;

use crate::support::*;

tests![
    say_how_each_result_is_computed,
    count_words_and_bound_the_scratch,
    check_shapes_but_read_no_indices,
    of_a_stream_are_those_of_a_block,
];

/// The number after `label` in a plan's text.
fn field(plan: &ChainPlan, label: &str) -> u64 {
    let text = plan.to_string();
    let rest = text.split(", ").find_map(|part| part.strip_prefix(label)?.strip_prefix(' '));
    let number = rest.and_then(|rest| rest.split(' ').next()?.parse().ok());
    number.unwrap_or_else(|| panic!("no `{label}` in \"{text}\""))
}

/// Asserts that a plan is `method` on a GPU, and elsewhere names what runs there.
#[track_caller]
fn assert_method(host: Host, plan: &ChainPlan, method: &str) {
    let start = match host.runtime {
        "flex" | "ndarray" => "loops on the CPU",
        "dispatch" => "ordinary burn ops",
        _ => method,
    };
    assert!(plan.to_string().starts_with(start), "\"{plan}\" does not start with \"{start}\"");
    let scratch = (!host.is_cpu()).then(|| field(plan, "scratch"));
    assert_eq!(plan.scratch_bytes(), scratch);
}

fn say_how_each_result_is_computed<B: ChainBackend>(rig: &Rig<B>) {
    let chain = |size, length| Chain::new(rig.repeated(Matrix::identity(size), length, DType::F32));
    let start = rig.floats(vec![1.0; 3], [3], DType::F32);
    let bias = rig.floats(vec![1.0; 3000], [1000, 3], DType::F32);
    let (longer, long, short) = (chain(3, 100_000), chain(3, 1000), chain(3, 5));
    for (plan, method) in [
        (long.product_plan(), "product by team"),
        (chain(20, 4).product_plan(), "product by cube"),
        (chain(1025, 4).product_plan(), "product by tree"),
        (chain(3, 0).product_plan(), "product by unit"),
        (longer.apply_plan(&start), "start times the product by team"),
        (short.apply_plan(&start), "sequential scan by unit"),
        (long.prefixes_plan(), "parallel scan by unit"),
        (longer.states_plan(&start), "parallel scan by unit"),
        (long.affine_states_plan(&start, &bias), "parallel scan by team"),
    ] {
        assert_method(rig.host, &plan.unwrap(), method);
    }
    let empty = chain(3, 0).prefixes_plan().unwrap();
    assert!(empty.to_string().starts_with("nothing") && empty.scratch_bytes() == Some(0));
}

fn count_words_and_bound_the_scratch<B: ChainBackend>(rig: &Rig<B>) -> Outcome {
    needs(!rig.host.is_cpu(), "only kernels have words and scratch")?;
    rig.needs_type(DType::F64)?;
    let table = rig.stack(&Random::new(1).permutations(16, 4));
    let plan = |length: usize| {
        let indices: Tensor<B, 1, Int> = rig.indices(&[0], [1]).expand(Shape::new([length]));
        Chain::indexed(table.clone(), indices).product_plan().unwrap()
    };
    let (short, long) = (plan(100), plan(1 << 30));
    assert_eq!(field(&short, "word"), 1);
    assert_eq!(100u64.div_ceil(field(&short, "run")), field(&short, "runs"));

    let word = field(&long, "word");
    assert!(word > 1, "{long}");
    let covered = ["segments", "runs", "run"].map(|label| field(&long, label));
    assert!(covered.iter().product::<u64>() * word >= 1 << 30, "{long}");
    let table_bytes = 4u64.pow(word as u32) * 16 * 16 * 4;
    assert!((table_bytes..5 << 30).contains(&field(&long, "scratch")), "{long}");
    Ok(())
}

fn check_shapes_but_read_no_indices<B: ChainBackend>(rig: &Rig<B>) {
    let chain = rig.indexed(&abc(), &[0, 7], Side::Right);
    assert_method(rig.host, &chain.product_plan().unwrap(), "product by unit");
    let start = rig.floats(vec![1.0; 3], [3], DType::F32);
    assert_refused!(chain.apply_plan(&start), ChainError::Shape { .. }, ["start"]);
    assert_refused!(chain.product::<2>(), ChainError::IndexOutOfRange { .. }, ["7"]);
}

fn of_a_stream_are_those_of_a_block<B: ChainBackend>(rig: &Rig<B>) {
    assert_method(rig.host, &rig.stream(1025, Side::Left).plan().unwrap(), "product by tree");

    let mut stream = rig.indexed_stream(&abc(), Side::Right);
    let before = stream.plan().unwrap();
    assert_method(rig.host, &before, "product by team");
    stream.push_indices(&[0u8, 1, 2]).unwrap();
    assert_eq!(stream.plan().unwrap(), before);
    let expected = reference::product(&abc(), Side::Right);
    assert_partial(&stream.partial().unwrap(), &expected, 3, &"after asking for the plan");
}
