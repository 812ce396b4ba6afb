//! Products of dense row-major matrices.

use std::sync::OnceLock;

use rayon::prelude::*;

use super::float::Float;

/// Up to this size, a plain loop beats the cost of calling `gemm`.
const SMALL: usize = 6;
/// From twice this many rows, panels of them go to different cores.
const PANEL: usize = 128;
/// The bytes of one of `gemm`'s vector registers, and of a cache line.
const REGISTER: usize = 32;
const CACHE_LINE: usize = 64;
/// From this many rows, a product gains by first reading its matrix into the cache: up to twice the
/// speed, for a large table of 100×100 matrices.
const WARMED_ROWS: usize = 4;

/// Takes `out`, `left`, `right` and the entries in a row, as [`multiply`] does.
pub type Multiply<T> = fn(&mut [T], &[T], &[T], usize);

/// The entries of the identity matrix, which is the product of no factors.
pub fn identity<T: Float>(size: usize) -> impl Iterator<Item = T> {
    (0..size * size).map(move |at| if at % (size + 1) == 0 { T::one() } else { T::zero() })
}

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
        9 => by_rows::<T, 9>,
        10 => by_rows::<T, 10>,
        11 => by_rows::<T, 11>,
        12 => by_rows::<T, 12>,
        13 => by_rows::<T, 13>,
        14 => by_rows::<T, 14>,
        15 => by_rows::<T, 15>,
        16 => by_rows::<T, 16>,
        _ => multiply,
    }
}

/// A square matrix that many thin products read. Its rows are padded with zeros to whole vector
/// registers, since `gemm` would otherwise copy it for each product.
pub struct Padded<T> {
    /// The rows start at `first`, on a cache line if that could be arranged.
    entries: Vec<T>,
    first: usize,
    size: usize,
    width: usize,
    dense: OnceLock<Vec<T>>,
}

impl<T: Float> Padded<T> {
    pub fn new(matrix: &[T], size: usize) -> Self {
        let [register, line] = [REGISTER, CACHE_LINE].map(|bytes| bytes / size_of::<T>());
        let width = size.next_multiple_of(register);
        let mut entries = vec![T::zero(); size * width + line];
        let first = entries.as_ptr().align_offset(CACHE_LINE).min(line);
        let rows = entries[first..].chunks_mut(width).zip(matrix.chunks_exact(size));
        rows.for_each(|(out, row)| out[..size].copy_from_slice(row));
        Self { entries, first, size, width, dense: OnceLock::new() }
    }

    /// The rows of `left · self`, which are worked out in `out`, on one core.
    pub fn multiply<'a>(&self, left: &[T], out: &'a mut Vec<T>) -> impl Iterator<Item = &'a [T]> {
        let (rows, size, width) = (left.len() / self.size, self.size, self.width);
        if out.len() < rows * width {
            out.resize(rows * width, T::zero());
        }
        if rows >= WARMED_ROWS {
            // `gemm` reads down the columns, which a core cannot fetch ahead as it does a plain pass.
            for &entry in self.padded().iter().step_by(CACHE_LINE / size_of::<T>()) {
                std::hint::black_box(entry);
            }
        }
        gemm(&mut out[..rows * width], left, self.padded(), [rows, size, width]);
        out.chunks_exact(width).take(rows).map(move |row| &row[..size])
    }

    /// The entries with no padding.
    pub fn dense(&self) -> &[T] {
        let rows = self.padded().chunks_exact(self.width);
        self.dense.get_or_init(|| rows.flat_map(|row| &row[..self.size]).copied().collect())
    }

    fn padded(&self) -> &[T] {
        &self.entries[self.first..][..self.size * self.width]
    }
}

/// At these sizes `gemm` is worth its call only for several rows.
fn by_rows<T: Float, const D: usize>(out: &mut [T], left: &[T], right: &[T], size: usize) {
    let product = if left.len() == D { unrolled::<T, D> } else { multiply };
    product(out, left, right, size);
}

fn unrolled<T: Float, const D: usize>(out: &mut [T], left: &[T], right: &[T], _: usize) {
    let right = right.as_chunks::<D>().0.first_chunk().expect("the matrix is square");
    for (out, left) in out.as_chunks_mut::<D>().0.iter_mut().zip(left.as_chunks::<D>().0) {
        *out = row_times(left, right);
    }
}

/// `left · right`, with the terms of each sum in order.
#[inline(always)]
pub fn row_times<T: Float, const D: usize>(left: &[T; D], right: &[[T; D]; D]) -> [T; D] {
    let mut sums = [T::zero(); D];
    for (&x, row) in left.iter().zip(right) {
        sums.iter_mut().zip(row).for_each(|(sum, &y)| *sum = *sum + x * y);
    }
    sums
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
