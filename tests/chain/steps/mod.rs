//! Every source, result and option, forwards and backwards, as cases for a [`Driver`].
//!
//! On a software GPU each size, type, source, side and kind of result compiles its own kernels. So
//! there only d = 3 in f32 meets every combination, and other sizes and types keep to [`cover`].
//!
//! [`cover`]: crate::driver::cover

/// Lists a file's tests. `name(a, b)` is the function `name` with those further arguments.
macro_rules! driven {
    ($($test:ident $(($($argument:expr),+))?),+ $(,)?) => {
        pub fn tests() -> Vec<crate::steps::Test> {
            vec![$(crate::steps::Test {
                path: crate::steps::path(
                    concat!(module_path!(), "::", stringify!($test)),
                    &[$($(&$argument),+)?],
                ),
                run: Box::new(|driver| {
                    crate::harness::IntoOutcome::into_outcome($test(driver $($(, $argument)+)?))
                }),
            }),+]
        }
    };
}

mod broadcasts;
mod cases;
pub mod checker;
mod gradients;
mod lengths;
mod long_chains;
mod range;
mod refusals;
mod results;
mod sizes;

use std::fmt::Debug;
use std::sync::Arc;

use crate::driver::Driver;
use crate::harness::Bound;
use crate::support::Outcome;

pub struct Test {
    path: String,
    run: Box<dyn Fn(&Driver) -> Outcome + Send>,
}

fn path(function: &str, arguments: &[&dyn Debug]) -> String {
    let extend = |path, argument| format!("{path}::{argument:?}").to_lowercase();
    arguments.iter().fold(function.to_owned(), extend)
}

pub fn tests(driver: Driver) -> Vec<Bound> {
    let files = [
        broadcasts::tests(),
        cases::tests(),
        gradients::tests(),
        lengths::tests(),
        long_chains::tests(),
        range::tests(),
        refusals::tests(),
        results::tests(),
        sizes::tests(),
        sizes::crosses(),
    ];
    let driver = Arc::new(driver);
    let bind = |Test { path, run }| -> Bound {
        let driver = driver.clone();
        (path, Box::new(move || run(&driver)))
    };
    files.into_iter().flatten().map(bind).collect()
}
