//! A tensor in host memory, of any type and strides.

use std::ops::Range;

use burn::tensor::{DType, Element, TensorData};
use burn_chain_ops::exponent;
use bytemuck::{Pod, cast_slice};
use half::{bf16, f16};
use rayon::prelude::*;

use crate::types::host::Float;

/// The integers that one core checks at a time.
const STRETCH: usize = 1 << 14;

#[derive(Debug)]
pub struct Strided<'a> {
    pub bytes: &'a [u8],
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub strides: Vec<isize>,
    pub offset: usize,
}

impl<'a> Strided<'a> {
    pub fn dense(data: &'a TensorData) -> Self {
        let shape = data.shape.to_vec();
        Self {
            bytes: data.as_bytes(),
            dtype: data.dtype,
            strides: dense_strides(&shape),
            shape,
            offset: 0,
        }
    }

    /// The `n`th axis from the right, from 1, as a length and a stride.
    pub fn axis(&self, n: usize) -> (usize, isize) {
        (self.shape[self.shape.len() - n], self.strides[self.shape.len() - n])
    }

    /// Where item `number` of `batch` starts, with the axes before the last `inner` broadcast to it.
    pub fn origin(&self, inner: usize, batch: &[usize], number: usize) -> isize {
        let own = self.shape.iter().zip(&self.strides).rev().skip(inner);
        let (mut origin, mut rest) = (self.offset as isize, number);
        for ((&len, stride), whole) in own.zip(batch.iter().rev()) {
            origin += (rest % whole % len) as isize * stride;
            rest /= whole;
        }
        origin
    }

    /// The last `inner` axes, one or more, of item `number` of `batch`.
    pub fn sequence(&self, inner: usize, batch: &[usize], number: usize) -> Sequence<'_> {
        let (size, across) = self.axis(1);
        let down = if inner > 1 { self.axis(2).1 } else { 0 };
        let (origin, stride) = (self.origin(inner, batch, number), self.axis(inner).1);
        Sequence { tensor: self, origin, stride, size, down, across }
    }

    /// All of one chain's part of a result: an item for each position, or else just one.
    pub fn of_chain(&self, batch: &[usize], chain: usize) -> Sequence<'_> {
        self.sequence(self.shape.len() - batch.len(), batch, chain)
    }

    /// The integer at an offset.
    #[inline]
    pub fn integer(&self, at: isize) -> i128 {
        let (bytes, at) = (self.bytes, at as usize);
        match self.dtype {
            DType::I64 => cast_slice::<_, i64>(bytes)[at].into(),
            DType::I32 => cast_slice::<_, i32>(bytes)[at].into(),
            DType::I16 => cast_slice::<_, i16>(bytes)[at].into(),
            DType::I8 => cast_slice::<_, i8>(bytes)[at].into(),
            DType::U64 => cast_slice::<_, u64>(bytes)[at].into(),
            DType::U32 => cast_slice::<_, u32>(bytes)[at].into(),
            DType::U16 => cast_slice::<_, u16>(bytes)[at].into(),
            _ => bytes[at].into(),
        }
    }

    /// The stored exponent that is pair `number` of this tensor. That of a zero is 0.
    pub fn exponent(&self, number: usize) -> i64 {
        self.sequence(1, &self.shape[..self.shape.len() - 1], number).exponent(0, 0)
    }

    /// The coordinates of the first integer that is not in `0..entries`.
    pub fn first_out_of_range(&self, entries: usize) -> Option<Vec<usize>> {
        // An axis that only repeats has its first such integer at 0.
        let axes = self.shape.iter().zip(&self.strides);
        let shape: Vec<_> = axes.map(|(&len, &stride)| if stride == 0 { 1 } else { len }).collect();
        // Finding an integer's place takes divisions, so that is done once for a stretch of the longest axis.
        let axis = (0..shape.len()).max_by_key(|&axis| shape[axis]);
        let (len, stride) = axis.map_or((1, 0), |axis| (shape[axis], self.strides[axis]));
        let inner: usize = shape[axis.map_or(0, |axis| axis + 1)..].iter().product();
        let (lines, stretches) =
            (shape.iter().product::<usize>() / len.max(1), len.div_ceil(STRETCH));
        let search = |task: usize| {
            let (line, first) = (task / stretches, task % stretches * STRETCH);
            let number = |at: usize| (line / inner * len + at) * inner + line % inner;
            let origin = self.origin(0, &shape, number(0));
            let is_stray = |&at: &usize| {
                !(0..entries as i128).contains(&self.integer(origin + at as isize * stride))
            };
            (first..len.min(first + STRETCH)).find(is_stray).map(number)
        };
        let number = (0..lines * stretches).into_par_iter().filter_map(search).min()?;
        let coordinate =
            |axis: usize| number / shape[axis + 1..].iter().product::<usize>() % shape[axis];
        Some((0..shape.len()).map(coordinate).collect())
    }
}

pub fn dense_strides(shape: &[usize]) -> Vec<isize> {
    (1..=shape.len()).map(|axis| shape[axis..].iter().product::<usize>() as isize).collect()
}

/// What one chain sees of a tensor: a sequence of integers, rows or square matrices.
#[derive(Debug, Clone, Copy)]
pub struct Sequence<'a> {
    tensor: &'a Strided<'a>,
    origin: isize,
    /// From one item of the sequence to the next.
    stride: isize,
    size: usize,
    down: isize,
    across: isize,
}

impl<'a> Sequence<'a> {
    /// The transposes of the matrices.
    pub fn transposed(self) -> Self {
        Self { down: self.across, across: self.down, ..self }
    }

    /// The items where they lie, if they are `T`s and the `R` rows of each have no gaps.
    #[inline(always)]
    pub fn packed<T: Float, const N: usize, const R: usize>(&self) -> Option<Packed<'a, T, N, R>> {
        let Sequence { tensor, origin, stride, down, across, .. } = *self;
        let is_packed = (N == 1 || across == 1) && (R == 1 || down == N as isize);
        (tensor.dtype == T::dtype() && is_packed).then(|| Packed {
            values: cast_slice(tensor.bytes),
            origin,
            stride,
        })
    }

    /// Prepares the items to be read as arrays. It gives `None` for half precision.
    pub fn arrays(self) -> Option<Arrays<'a>> {
        let values = match self.tensor.dtype {
            DType::F32 => Values::F32(cast_slice(self.tensor.bytes)),
            DType::F64 => Values::F64(cast_slice(self.tensor.bytes)),
            _ => return None,
        };
        Some(Arrays { values, items: self })
    }

    #[inline]
    pub fn integer(&self, item: usize) -> i128 {
        self.tensor.integer(self.origin + item as isize * self.stride)
    }

    /// The stored exponent of one of an item's rows. That of a row of zeros is 0.
    pub fn exponent(&self, item: usize, row: usize) -> i64 {
        let high = self.origin + item as isize * self.stride + row as isize * self.down;
        exponent::join([high, high + self.across].map(|at| self.tensor.integer(at) as i32))
            .unwrap_or(0)
    }

    /// Copies as many rows of an item as `out` holds.
    pub fn read<T: Float>(&self, item: usize, out: &mut [T]) {
        let origin = self.origin + item as isize * self.stride;
        match self.tensor.dtype {
            DType::F64 => self.copy::<f64, T>(origin, out),
            DType::F16 => self.copy::<f16, T>(origin, out),
            DType::BF16 => self.copy::<bf16, T>(origin, out),
            _ => self.copy::<f32, T>(origin, out),
        }
    }

    fn copy<E: Element + Pod, T: Float>(&self, origin: isize, out: &mut [T]) {
        let values: &[E] = cast_slice(self.tensor.bytes);
        for (row, out) in out.chunks_exact_mut(self.size).enumerate() {
            let start = origin + row as isize * self.down;
            if self.across == 1 {
                let row = &values[start as usize..][..self.size];
                out.iter_mut().zip(row).for_each(|(out, x)| *out = x.elem());
            } else {
                for (column, out) in out.iter_mut().enumerate() {
                    *out = values[(start + column as isize * self.across) as usize].elem();
                }
            }
        }
    }
}

/// A [`Sequence`] whose items are `R` rows of `N` entries, and need no gathering.
#[derive(Clone, Copy)]
pub struct Packed<'a, T, const N: usize, const R: usize> {
    values: &'a [T],
    origin: isize,
    stride: isize,
}

impl<'a, T, const N: usize, const R: usize> Packed<'a, T, N, R> {
    #[inline(always)]
    pub fn get(&self, item: usize) -> &'a [[T; N]; R] {
        let origin = (self.origin + item as isize * self.stride) as usize;
        &self.values[origin..origin + R * N].as_chunks().0.as_chunks().0[0]
    }

    /// Some of the items, if they lie one after another.
    #[inline(always)]
    pub fn dense(&self, items: Range<usize>) -> Option<&'a [[[T; N]; R]]> {
        (self.stride == (R * N) as isize)
            .then(|| &self.values[self.origin as usize..].as_chunks().0.as_chunks().0[items])
    }
}

/// A [`Sequence`] whose items are read in a shape that the compiler knows.
#[derive(Clone, Copy)]
pub struct Arrays<'a> {
    values: Values<'a>,
    items: Sequence<'a>,
}

#[derive(Clone, Copy)]
enum Values<'a> {
    F32(&'a [f32]),
    F64(&'a [f64]),
}

impl Arrays<'_> {
    /// An item's first `R` rows, which have `N` entries each.
    #[inline(always)]
    pub fn get<T: Float, const N: usize, const R: usize>(&self, item: usize) -> [[T; N]; R] {
        match self.values {
            Values::F32(values) => self.copy(values, item),
            Values::F64(values) => self.copy(values, item),
        }
    }

    #[inline(always)]
    fn copy<E: Float, T: Float, const N: usize, const R: usize>(
        &self,
        values: &[E],
        item: usize,
    ) -> [[T; N]; R] {
        let Sequence { origin, stride, down, across, .. } = self.items;
        let (origin, mut rows) = (origin + item as isize * stride, [[T::zero(); N]; R]);
        if across == 1 && (R == 1 || down == N as isize) {
            let dense = &values[origin as usize..][..R * N];
            rows.as_flattened_mut().iter_mut().zip(dense).for_each(|(out, x)| *out = x.elem());
        } else {
            for (row, out) in rows.iter_mut().enumerate() {
                for (column, out) in out.iter_mut().enumerate() {
                    let at = origin + row as isize * down + column as isize * across;
                    *out = values[at as usize].elem();
                }
            }
        }
        rows
    }
}
