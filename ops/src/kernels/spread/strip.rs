//! A cube's strip of a factor, in its units' registers, and a vector's product with it.

use super::SpreadShape;
use crate::kernels::common::prelude::*;

#[derive(CubeType)]
pub struct Strip<F: Float> {
    /// This unit's vec4 of each of its slice's rows. Past the factor's edges they hold other entries.
    lines: Vec4s<F>,
    slice: usize,
    /// Which of the vec4s across the strip that is, and which of those across the factor.
    own: usize,
    vec4: usize,
    #[cube(comptime)]
    shape: SpreadShape,
}

#[cube]
impl<F: Float> Strip<F> {
    /// Reads the `nth` strip of a stored factor. Neighbouring units read neighbouring entries, whether those lie along a
    /// row or down a column, and the sums are the same either way.
    pub fn read<S: Float, N: Size>(
        source: &Source<S, N>,
        factor: &Factor,
        nth: usize,
        #[comptime] shape: SpreadShape,
    ) -> Strip<F> {
        let unit = near(UNIT_POS as usize);
        let (slice, own) = if comptime!(source.layout.by_column) {
            (unit % shape.slices, unit / shape.slices)
        } else {
            (unit / shape.width, unit % shape.width)
        };
        let vec4 = nth * shape.width + own;
        let mut lines = Vec4s::<F>::new(comptime!(shape.depth()));
        #[unroll]
        for k in 0..comptime!(shape.depth()) {
            let row = k * shape.slices + slice;
            lines[k] = Vec4::<F>::cast_from(source.nearest_vec4(factor, row, vec4));
        }
        Strip::<F> { lines, slice, own, vec4, shape }
    }

    /// Whether this unit has a finite entry so large that the product's 1-norm might overflow. That norm is a sum of
    /// `size²` terms, and each entry of a vector on target is under four times the target.
    pub fn may_overflow(&self) -> bool {
        let (size, bias, target) =
            (comptime!(self.shape.size), bias::<F>(), target_exponent::<F>());
        let most = comptime!(bias - target - 3 - 2 * size.next_power_of_two().ilog2() as i32);
        let mut peaks = Vec4::<F>::new(F::new(0.0));
        #[unroll]
        for k in 0..comptime!(self.shape.depth()) {
            peaks = max(peaks, Vec4::<F>::abs(self.lines[k]));
        }
        let mut peak = F::new(0.0);
        #[unroll]
        for lane in 0..4usize {
            // A row's padding may hold anything.
            peak = max(peak, select(4 * self.vec4 + lane < size, peaks[lane], F::new(0.0)));
        }
        magnitude::<F>(peak) > most && is_finite::<F>(peak)
    }

    /// Gives the first units an entry each of the `vector` times the strip. The vector is zero past its end. The whole
    /// cube must call it.
    pub fn multiply(&self, vector: &SharedMemory<F>) -> F {
        let shape = comptime!(self.shape);
        // With an odd pitch, neither the writes nor the reads of neighbouring units share a bank.
        let (pitch, unit) = (comptime!(shape.slices + 1), near(UNIT_POS as usize));
        let mut parts = SharedMemory::<F>::new(comptime!(4 * shape.width * pitch));
        let mut sum = Vec4::<F>::new(F::new(0.0));
        #[unroll]
        for k in 0..comptime!(shape.depth()) {
            sum = fma(Vec4::<F>::new(vector[k * shape.slices + self.slice]), self.lines[k], sum);
        }
        #[unroll]
        for lane in 0..4usize {
            parts[near(4 * self.own * pitch + self.slice) + lane * pitch] = sum[lane];
        }
        // Publishes the parts.
        sync_cube();
        // Four sums that do not wait for each other end sooner than one.
        let mut sums = Vec4::<F>::new(F::new(0.0));
        if unit < 4 * shape.width {
            #[unroll]
            for four in 0..shape.slices / 4 {
                let mut next = Vec4::<F>::empty();
                #[unroll]
                for lane in 0..4usize {
                    next[lane] = parts[near(unit * pitch) + comptime!(4 * four + lane)];
                }
                sums += next;
            }
        }
        (sums[0] + sums[1]) + (sums[2] + sums[3])
    }
}
