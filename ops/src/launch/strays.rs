//! Finds an index that is out of range, on the device.

use cubecl::ir::ElemType;
use cubecl::prelude::*;

use super::{Engine, View};
use crate::Error;

/// The positions that one launch searches; they are compared as `u32`s.
const SEARCH: usize = 1 << 30;

impl<R: Runtime> Engine<R> {
    /// The coordinates of the first index that is not in `0..entries`. Waits for the device.
    pub fn first_stray(
        &self,
        indices: &View<ElemType>,
        entries: usize,
    ) -> Result<Option<Vec<usize>>, Error> {
        // An axis that only repeats has its first stray at 0.
        let axes = indices.shape.iter().zip(&indices.strides);
        let shape: Vec<_> =
            axes.map(|(&len, &stride)| if stride == 0 { len.min(1) } else { len }).collect();
        let total: usize = shape.iter().product();
        let positions = indices.batch_axes(0, &shape);
        for first in (0..total).step_by(SEARCH) {
            let range = first..total.min(first + SEARCH);
            let found =
                self.checked(|| Ok(self.find_stray(indices, &positions, range, entries)))?;
            let found = u32::from_bytes(&self.client.read_one(found).map_err(Error::device)?)[0];
            if found != u32::MAX {
                let position = first + found as usize;
                let coordinate = |axis: usize| {
                    position / shape[axis + 1..].iter().product::<usize>() % shape[axis]
                };
                return Ok(Some((0..shape.len()).map(coordinate).collect()));
            }
        }
        Ok(None)
    }
}
