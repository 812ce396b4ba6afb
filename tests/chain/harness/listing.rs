//! The lists in which each file names its tests, and the arguments that a list can give them.

use std::fmt::Debug;

use crate::prelude::*;

/// A test function with its arguments.
pub struct Test {
    pub name: String,
    pub needs: Vec<Need>,
    pub run: Box<dyn Fn(&Driver) + Send>,
}

/// Lists the tests of one file.
pub struct File(pub fn() -> Vec<Test>);

/// A test of the reference or of a checker, which takes no backend.
pub struct SelfCheck(pub &'static str, pub fn());

inventory::collect!(File);
inventory::collect!(SelfCheck);

/// Lists a file's tests. `name(xs, ys)` makes a trial of `name(driver, x, y)` for each x and each
/// y.
macro_rules! tests {
    (@each $all:ident $test:ident [$($bound:ident)*] $list:expr $(, $rest:expr)*) => {
        for argument in $list {
            tests!(@each $all $test [$($bound)* argument] $($rest),*);
        }
    };
    (@each $all:ident $test:ident [$($bound:ident)*]) => {
        let path = concat!(module_path!(), "::", stringify!($test));
        let mut name = path.split_once("::").expect("the crate's name comes first").1.to_owned();
        $(name = format!("{name}::{:?}", $bound.value());)*
        name.make_ascii_lowercase();
        let needs = [Vec::new() $(, $bound.needs())*].concat();
        let run = Box::new(move |driver: &Driver| $test(driver $(, $bound.value())*));
        $all.push(listing::Test { name, needs, run });
    };
    ($($test:ident $(($($list:expr),+))?),+ $(,)?) => {
        inventory::submit!(listing::File(|| {
            #[allow(unused_imports, reason = "some files' tests take no arguments")]
            use listing::Argument as _;
            let mut all = Vec::new();
            $(tests!(@each all $test [] $($($list),+)?);)+
            all
        }));
    };
}

/// Lists a file's tests that take no backend.
macro_rules! self_checks {
    ($($test:ident),+ $(,)?) => {
        $(inventory::submit!(listing::SelfCheck(concat!("checker::", stringify!($test)), $test));)+
    };
}

/// A value for a test, and what the machine must offer for the trial to run with that value.
pub trait Argument: Copy {
    type Value: Debug;
    fn value(self) -> Self::Value;
    fn needs(self) -> Vec<Need>;
}

impl<T: Argument> Argument for (T, Need) {
    type Value = T::Value;

    fn value(self) -> T::Value {
        self.0.value()
    }

    fn needs(self) -> Vec<Need> {
        [self.0.needs(), vec![self.1]].concat()
    }
}

macro_rules! argument {
    ($($type:ty),+ => $need:expr) => {$(
        impl Argument for $type {
            type Value = Self;

            fn value(self) -> Self {
                self
            }

            fn needs(self) -> Vec<Need> {
                vec![$need(self)]
            }
        }
    )+};
}

argument!(usize, Algebra, Ask, Checkpointing, Side, Source, View => |_| Need::Nothing);
argument!(DType => Need::Type);
argument!(Breadth => Breadth::need);
