//! The planner's tests. They are compiled into the library, so they see its internals, and need no device.

mod bracketing;
mod devices;
mod examples;
mod forgetting;
mod properties;

use crate::algo::common::Context;
use crate::algo::product::ProductPlan;
use crate::{Limits, Problem, Tuning};

const H100: Limits = Limits {
    shared_bytes: 227 << 10,
    units: 1024,
    grid: [i32::MAX as u32, 65_535, 65_535],
    buffer_bytes: 20 << 30,
    processors: Some(132),
    loops: usize::MAX,
    budget: None,
    f64: true,
    f64_cost: 2,
    tensor_cores: true,
    cubes_may_wait: true,
};

fn context<'a>(problem: &'a Problem, limits: &'a Limits) -> Context<'a> {
    static TUNING: std::sync::LazyLock<Tuning> = std::sync::LazyLock::new(Tuning::default);
    Context { problem, limits, tuning: &TUNING }
}

fn product(problem: &Problem, limits: &Limits) -> ProductPlan {
    ProductPlan::new(context(problem, limits)).unwrap()
}
