//! Log space and max-plus, as cases for a [`Driver`](crate::driver::Driver).
//!
//! On a GPU each size, type, source, side and kind of result compiles its own kernels, and so do
//! the lengths and the number of batch axes. So nearly every case has d = 3, lengths and one batch
//! axis, and only the CPU backends meet every combination.

mod cases;
pub mod checker;
mod draw;
mod gradients;
mod inference;
mod long_chains;
mod million;
mod nan;
mod range;
mod reference;
mod refusals;
mod results;
mod sizes;

use crate::driver::listing::Test;

pub fn tests() -> Vec<Test> {
    let files = [
        cases::tests(),
        gradients::tests(),
        inference::tests(),
        long_chains::tests(),
        million::tests(),
        nan::tests(),
        range::tests(),
        refusals::tests(),
        results::tests(),
        sizes::tests(),
    ];
    files.into_iter().flatten().collect()
}
