//! Every source, result and option, forwards and backwards, as cases for a [`Driver`].
//!
//! On a software GPU each size, type, source, side and kind of result compiles its own kernels. So
//! there only d = 3 in f32 meets every combination, and other sizes and types keep to [`cover`].
//!
//! [`Driver`]: crate::driver::Driver
//! [`cover`]: crate::driver::cover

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

use crate::driver::listing::Test;

pub fn tests() -> Vec<Test> {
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
    files.into_iter().flatten().collect()
}
