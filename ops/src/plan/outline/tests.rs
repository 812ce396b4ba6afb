use rand::prelude::*;

use super::*;
use crate::{Scalar, Table};

const LARGE: Limits = Limits {
    shared_bytes: 227 << 10,
    units: 1024,
    buffer_bytes: 20 << 30,
    processors: Some(132),
    f64: true,
    tensor_cores: true,
    ..Limits::PORTABLE
};

/// What `ChainPlan::scratch_bytes` promises, with no words and with them.
const BOUNDS: [u64; 2] = [3 << 30, 5 << 30];

fn outline(route: Route, problem: &Problem, biased: bool, limits: &Limits) -> Outline {
    Outline::new(&route, problem, biased, limits, &Tuning::default()).unwrap()
}

#[test]
fn scratch_is_bounded_at_any_length_and_batch() {
    let (mut rng, tuning) = (StdRng::seed_from_u64(2), Tuning::default());
    for _ in 0..3000 {
        let mut up_to = |bits: u32| {
            let bits = rng.random_range(0..=bits);
            rng.random_range(1..=1usize << bits)
        };
        let (size, chains, length, entries) = (up_to(10), up_to(28), up_to(34), up_to(7));
        let table = Table { entries, count: up_to(12).min(chains) };
        let table = rng.random_bool(0.5).then_some(table);
        let scalar = if rng.random() { Scalar::F32 } else { Scalar::F64 };
        let (fast, coded) = (rng.random(), table.is_some() || rng.random());
        let problem = Problem { fast, coded, table, ..Problem::new(size, chains, length, scalar) };
        let limits = if rng.random_bool(0.8) { LARGE } else { Limits::PORTABLE };

        let plan = Plan::new(&problem, &limits, &tuning).unwrap();
        let (rows, biased) = [(size, false), (1, false), (1, true)][rng.random_range(0..3)];
        let scan = ScanPlan::new(&problem, rows, biased, &limits, &tuning).unwrap();
        let bound = BOUNDS[usize::from(plan.word > 1)];
        let mut routes = vec![(Route::Product(plan.clone()), bound)];
        if scan.parallel && scan.group == chains {
            routes.push((Route::ProductFirst(plan, scan.clone()), bound));
        }
        routes.push((Route::Scan(scan), BOUNDS[0]));
        for (route, bound) in routes {
            let outline = outline(route, &problem, biased, &limits);
            assert!(outline.scratch_bytes <= bound, "{problem:?}: {outline}");
        }
    }
}

#[test]
fn a_product_counts_its_segments_and_its_table_of_words() {
    let table = Some(Table { entries: 100, count: 1 });
    let (length, scalar) = ((1 << 24) + 1, Scalar::F32);
    let problem = Problem { coded: true, table, ..Problem::new(100, 1, length, scalar) };
    let plan = Plan::new(&problem, &LARGE, &Tuning::default()).unwrap();
    let segments = plan.segments().count();
    let outline = outline(Route::Product(plan), &problem, false, &LARGE);
    assert_eq!(outline.segments, segments);
    assert!(outline.to_string().contains("word 2"), "{outline}");
    let partials = outline.runs as u64;
    assert!(outline.scratch_bytes > (100 * 100 + partials) * 40_000, "{outline}");
}
