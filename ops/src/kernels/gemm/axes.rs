//! Axes that a kernel is given as scalars.
//!
//! A tensor's own shape and strides would do, but on CUDA each launch then allocates a buffer for them, and cubecl's
//! pool passes over all live tensors to do so. A long list would take a time that goes by the square of its length.

use super::layout::Axis;
use crate::kernels::common::prelude::*;

/// Axes are padded to a multiple of this, so that few lists of them need a kernel of their own.
const PADDING: usize = 4;

/// An [`Axis`], in the three arrays of an operand.
#[derive(CubeLaunch, CubeType)]
pub struct Stride {
    len: usize,
    pub value: usize,
    exponent: usize,
    scale: usize,
}

/// Some axes, innermost first. The last takes whatever is left of an item's number.
#[derive(CubeLaunch, CubeType)]
pub struct AxisList {
    inner: Sequence<Stride>,
    pub outer: Stride,
}

#[cube]
impl AxisList {
    /// The offsets of item `number` in the three arrays.
    pub fn offsets(&self, number: usize) -> (usize, usize, usize) {
        let mut remaining = number;
        let mut value = 0usize;
        let mut exponent = 0usize;
        let mut scale = 0usize;
        #[unroll]
        for nth in 0..self.inner.len() {
            let axis = self.inner.index(nth);
            // This spares the padding its division.
            if axis.len > 1 {
                let at = remaining % axis.len;
                value += at * axis.value;
                exponent += at * axis.exponent;
                scale += at * axis.scale;
                remaining /= axis.len;
            }
        }
        (
            value + remaining * self.outer.value,
            exponent + remaining * self.outer.exponent,
            scale + remaining * self.outer.scale,
        )
    }
}

/// Some `axes`, outermost first, as an argument.
pub fn list<R: Runtime>(axes: &[Axis]) -> AxisListLaunch<R> {
    let stride = |&Axis { len, strides: [value, exponent, scale] }| {
        StrideLaunch::new(len, value, exponent, scale)
    };
    let (unit, mut axes) =
        (Axis { len: 1, strides: [0; 3] }, axes.iter().filter(|axis| axis.len > 1));
    let outer = stride(axes.next().unwrap_or(&unit));
    let mut values: Vec<_> = axes.rev().map(stride).collect();
    values.resize_with((values.len() + 1).next_multiple_of(PADDING) - 1, || stride(&unit));
    AxisListLaunch::new(SequenceArg { values: values.into() }, outer)
}
