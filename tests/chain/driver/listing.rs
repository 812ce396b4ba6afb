//! Tests that take a [`Driver`].

use std::fmt::Debug;
use std::sync::Arc;

use super::Driver;
use crate::harness::Bound;
use crate::support::Outcome;

pub struct Test {
    pub path: String,
    pub run: Box<dyn Fn(&Driver) -> Outcome + Send>,
}

pub fn path(function: &str, arguments: &[&dyn Debug]) -> String {
    let extend = |path, argument| format!("{path}::{argument:?}").to_lowercase();
    arguments.iter().fold(function.to_owned(), extend)
}

/// Lists a file's tests. `name(a, b)` is the function `name` with those further arguments.
macro_rules! driven {
    ($($test:ident $(($($argument:expr),+))?),+ $(,)?) => {
        pub fn tests() -> Vec<crate::driver::listing::Test> {
            vec![$(crate::driver::listing::Test {
                path: crate::driver::listing::path(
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

pub fn bind(driver: Driver, tests: Vec<Test>) -> Vec<Bound> {
    let driver = Arc::new(driver);
    let bind = |Test { path, run }| -> Bound {
        let driver = driver.clone();
        (path, Box::new(move || run(&driver)))
    };
    tests.into_iter().map(bind).collect()
}
