//! Rows times a square matrix, both dense and row-major.

use rayon::prelude::*;

use super::float::Float;

/// Up to this side, a plain loop beats the cost of calling `gemm`.
const SMALL: usize = 6;
/// From twice this many rows, strips of them go to different cores.
const STRIP: usize = 128;

/// Sets `out` to `left · right`. The bits do not depend on the number of cores.
pub fn multiply<T: Float>(out: &mut [T], left: &[T], right: &[T], size: usize) {
    if size <= SMALL {
        for (out, left) in out.chunks_exact_mut(size).zip(left.chunks_exact(size)) {
            out.fill(T::zero());
            for (&x, row) in left.iter().zip(right.chunks_exact(size)) {
                out.iter_mut().zip(row).for_each(|(sum, &y)| *sum = *sum + x * y);
            }
        }
    } else if left.len() < 2 * STRIP * size {
        blocked(out, left, right, size);
    } else {
        let strips = out.par_chunks_mut(STRIP * size).zip(left.par_chunks(STRIP * size));
        strips.for_each(|(out, left)| blocked(out, left, right, size));
    }
}

#[allow(unsafe_code, reason = "gemm takes pointers")]
fn blocked<T: Float>(out: &mut [T], left: &[T], right: &[T], size: usize) {
    assert!(out.len() == left.len() && right.len() == size * size);
    let (rows, pitch) = (left.len() / size, size as isize);
    // SAFETY: `out` and `left` hold `rows × size` values and `right` holds `size × size`, all with
    // these strides, and `out` is borrowed apart from the others. `T` is f32 or f64.
    unsafe {
        gemm::gemm(
            rows,
            size,
            size,
            out.as_mut_ptr(),
            1,
            pitch,
            false,
            left.as_ptr(),
            1,
            pitch,
            right.as_ptr(),
            1,
            pitch,
            T::zero(),
            T::one(),
            false,
            false,
            false,
            gemm::Parallelism::None,
        );
    }
}
