//! Launches one product of some powers.

use super::multiply::{COPIES, TILE, TurnLaunch, UNITS, multiply_powers};
use crate::kernels::common::prelude::*;

/// The buffers of so many `matrices` of a `size`, on their way to a power that takes `count` products.
pub struct Operands {
    pub matrices: usize,
    pub size: usize,
    pub count: usize,
    pub bases: Handle,
    /// Both copies of each matrix's power, after an even and an odd number of products.
    pub powers: [Handle; 2],
    /// Two `u32`s for each product of each matrix, which start as zero.
    pub extremes: Handle,
}

/// Takes the next product, after so many are `done`. It `squares` each power, or else multiplies it by its matrix.
pub fn multiply<R: Runtime>(gpu: &Gpu<R>, operands: &Operands, done: usize, squares: bool) {
    let &Operands { matrices, size, count, ref bases, ref powers, ref extremes } = operands;
    let holds =
        |buffer: &Handle, each: usize| buffer.size_in_used() >= (8 * matrices * each) as u64;
    assert!(done < count && holds(extremes, count) && holds(bases, size * size));
    assert!(powers.iter().all(|power| holds(power, COPIES * size * size)));
    let tile = (Step::real([TILE, size, TILE], Scalar::F64), size.div_ceil(TILE));
    gpu.in_slices(matrices * COPIES * size.div_ceil(TILE).pow(2), tile, |first, cubes| {
        // SAFETY: Each cube reads one matrix's entries, clamped to its edges, and writes one tile of one copy and that matrix's
        // extremes, which the buffers were just checked to hold. Spare cubes leave at once, or write what the next slice will.
        unsafe {
            launch!(multiply_powers(
                args::cubes(gpu, [cubes, UNITS], [(&powers[0], 8)]),
                array(bases, 8),
                array(&powers[done % 2], 8),
                array(&powers[1 - done % 2], 8),
                array(extremes, 4),
                TurnLaunch::new(matrices, size, done, count, squares.into()),
                first,
            ));
        }
    });
}
