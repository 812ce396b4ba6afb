//! Complex factors, as cases for a [`Driver`](crate::driver::Driver).
//!
//! On a GPU each size, type, source, side and kind of result compiles its own kernels. So nearly
//! every case has d = 2 and lengths, and only the CPU backends meet every combination.

pub mod checker;
mod draw;
mod known_values;
mod range;
mod reference;
mod refusals;
mod results;

use crate::driver::listing::Test;

pub fn tests() -> Vec<Test> {
    let files = [known_values::tests(), range::tests(), refusals::tests(), results::tests()];
    files.into_iter().flatten().collect()
}
