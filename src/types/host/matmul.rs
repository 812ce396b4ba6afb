//! Products of dense row-major matrices.

use rayon::prelude::*;

use super::float::Float;

/// Up to this size, a plain loop beats the cost of calling `gemm`.
const SMALL: usize = 6;
/// From twice this many rows, panels of them go to different cores.
const PANEL: usize = 128;

/// Takes `out`, `left`, `right` and the entries in a row, as [`multiply`] does.
pub type Multiply<T> = fn(&mut [T], &[T], &[T], usize);

/// Sets `out` to `left · right`, where `right` is square.
pub fn multiply<T: Float>(out: &mut [T], left: &[T], right: &[T], size: usize) {
    rectangular(out, left, right, [left.len() / size, size, size]);
}

/// Sets `out` to `left · right`, where `left` is `rows × terms` and `right` is `terms × columns`.
/// The bits do not depend on the number of cores.
pub fn rectangular<T: Float>(out: &mut [T], left: &[T], right: &[T], sizes: [usize; 3]) {
    let [rows, terms, columns] = sizes;
    if terms == columns && terms <= SMALL {
        for_size(terms)(out, left, right, terms);
    } else if rows < 2 * PANEL {
        gemm(out, left, right, sizes);
    } else {
        let panels = out.par_chunks_mut(PANEL * columns).zip(left.par_chunks(PANEL * terms));
        panels.for_each(|(out, left)| gemm(out, left, right, [left.len() / terms, terms, columns]));
    }
}

/// [`multiply`], or for a small size a plain loop, which unlike `gemm` never allocates.
pub fn for_size<T: Float>(size: usize) -> Multiply<T> {
    match size {
        1 => unrolled::<T, 1>,
        2 => unrolled::<T, 2>,
        3 => unrolled::<T, 3>,
        4 => unrolled::<T, 4>,
        5 => unrolled::<T, 5>,
        6 => unrolled::<T, 6>,
        7 => unrolled::<T, 7>,
        8 => unrolled::<T, 8>,
        _ => multiply,
    }
}

fn unrolled<T: Float, const D: usize>(out: &mut [T], left: &[T], right: &[T], _: usize) {
    let right = &right.as_chunks::<D>().0[..D];
    for (out, left) in out.as_chunks_mut::<D>().0.iter_mut().zip(left.as_chunks::<D>().0) {
        let mut sums = [T::zero(); D];
        for (&x, row) in left.iter().zip(right) {
            sums.iter_mut().zip(row).for_each(|(sum, &y)| *sum = *sum + x * y);
        }
        *out = sums;
    }
}

/// Sets `out` to `left · right` on one core, where `left` is `rows × terms` and `right` is
/// `terms × columns`.
#[allow(unsafe_code, reason = "gemm takes pointers")]
pub fn gemm<T: Float>(out: &mut [T], left: &[T], right: &[T], [rows, terms, columns]: [usize; 3]) {
    assert!(left.len() == rows * terms && right.len() == terms * columns);
    assert!(out.len() == rows * columns);
    // SAFETY: by the assertions, each slice holds exactly the row-major matrix that its pointer,
    // sizes and strides describe. `out` is borrowed mutably, so it overlaps neither input. `T` is
    // f32 or f64.
    unsafe {
        gemm::gemm(
            rows,
            columns,
            terms,
            out.as_mut_ptr(),
            1,
            columns as isize,
            false,
            left.as_ptr(),
            1,
            terms as isize,
            right.as_ptr(),
            1,
            columns as isize,
            T::zero(),
            T::one(),
            false,
            false,
            false,
            gemm::Parallelism::None,
        );
    }
}
