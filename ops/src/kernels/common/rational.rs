//! Rows whose entries stand in small whole ratios, on which the plain loop may make no error at all.
//!
//! Take (1, 1) through I + εL, where L is a Laplacian. Every other direction grows, but both of the loop's sums
//! round alike, so it never leaves this one. A partial product's columns round differently, and that error then
//! grows from join to join, though no join loses much. A loop has such luck only where its row stays *rational*: each
//! entry is a whole number of parts, where the largest has [`PARTS`].
//!
//! So a [probe](crate::kernels::probe) marks a chain in which a row stays rational while its terms cancel. The
//! repair then puts each entry back on a whole number of parts after a join, if it is within that join's rounding.

use super::prelude::*;

/// The parts in a row's largest entry. The ratios of 1, 2, 3, 4, 6, 8 and 12 are then all whole.
pub const PARTS: f32 = 24.0;

/// The whole number that is nearest to an entry of so many `parts`.
#[cube]
pub fn whole<F: Float>(parts: F) -> F {
    let half = select(parts < F::new(0.0), F::new(-0.5), F::new(0.5));
    F::cast_from(i32::cast_from(parts + half))
}
