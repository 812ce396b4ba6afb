//! Factors of different shapes, as lists for a [`Driver`](crate::driver::Driver).
//!
//! Sizes and strides are run-time arguments of the kernels, so only a new type or a list of equal
//! squares compiles any.

mod bracketing;
pub mod checker;
mod draw;
mod gradients;
mod range;
mod reference;
mod refusals;
mod results;

use crate::driver::listing::Test;

pub fn tests() -> Vec<Test> {
    let files = [
        bracketing::tests(),
        gradients::tests(),
        range::tests(),
        refusals::tests(),
        results::tests(),
    ];
    files.into_iter().flatten().collect()
}
