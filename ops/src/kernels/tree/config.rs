//! The launch shape of the tree's products.

use crate::kernels::tiled::TiledShape;
use crate::spec::Limits;

/// The cube tile that wastes least on products of this size.
pub fn shape(size: usize, bytes: usize, limits: &Limits) -> TiledShape {
    let small = TiledShape::new([4, 2], [16, 8], 8).for_bytes(bytes);
    let large = [16, 8].map(|k_tile| TiledShape::new([8, 2], [16, 16], k_tile));
    let fits = |shape: &TiledShape| {
        bytes == 4 && shape.units <= limits.units && shape.gemm_bytes(bytes) <= limits.shared_bytes
    };
    let cost =
        |shape: &TiledShape| shape.cube_tiles(size) * shape.units * shape.plane_cost(size, bytes);
    large.into_iter().filter(fits).chain([small]).min_by_key(cost).unwrap_or(small)
}
