//! Which launch shape suits a size. Every shape of a fold gives the same bits.

use super::{CubeShape, Fold, UnitShape};
use crate::tuning::{PLANE, TILE_UNITS, WRITE_BYTES};
use crate::{Limits, Tuning};

/// The shapes that keep `rows` rows on the chip as a product passes, if any do: one for the factors,
/// and one for the few partial products, whose steps should end soon.
pub fn folds(
    size: usize,
    rows: usize,
    bytes: usize,
    limits: &Limits,
    tuning: &Tuning,
) -> Option<[Fold; 2]> {
    if size <= tuning.unit_size {
        let first = tuning.unit_shape.unwrap_or(unit_shape(size, rows, bytes));
        let first = UnitShape { rows: first.rows.min(rows), ..first };
        return Some([first, UnitShape { depth: first.depth.min(2), ..first }].map(Fold::Unit));
    }
    if size > tuning.cube_size || rows < size {
        return None;
    }
    let cheapest = |tiles: &[[usize; 2]]| {
        fold_shapes(size, bytes, limits, tiles).into_iter().min_by_key(|shape| {
            size.div_ceil(shape.height()) * shape.units / PLANE * shape.plane_cost(size, bytes)
        })
    };
    let tiles: &[_] = match bytes {
        4 => &[[8, 2], [2, 1], [4, 1], [4, 2], [4, 3], [4, 4], [4, 5]],
        _ => &[[4, 1], [4, 2], [4, 3]],
    };
    Some(
        [tuning.cube_shape.or_else(|| cheapest(tiles))?, cheapest(&[[2, 1], [4, 1]])?]
            .map(Fold::Cube),
    )
}

/// The shape that reads factors where they lie, for vectors and for sizes that no other fold takes.
/// If not even one row fits the device, the shape for one row.
pub fn direct(size: usize, rows: usize, bytes: usize, limits: &Limits) -> CubeShape {
    let quads = size.div_ceil(4 * limits.units.min(TILE_UNITS));
    let shape = |height: usize| {
        let groups = size.div_ceil(4 * quads);
        let fits = |slab: &usize| {
            slab * height * quads <= 32 && size.next_multiple_of(*slab) <= 4 * quads * groups
        };
        let slab = [16, 12, 8].into_iter().find(fits).unwrap_or(4);
        CubeShape {
            staged: false,
            stretch: slab,
            ..CubeShape::new([height, quads], [1, groups], slab)
        }
    };
    let mut taller =
        [8, 4, 2].into_iter().filter(|&height| height <= rows && height * quads <= 16).map(shape);
    taller.find(|shape| shape.fold_bytes(size, bytes) <= limits.shared_bytes).unwrap_or(shape(1))
}

/// `fold`, changed so that its writes of states of `rows` rows are wide.
pub fn writing(fold: Fold, rows: usize, bytes: usize) -> Fold {
    let Fold::Unit(shape) = fold else { return fold };
    let wanted = WRITE_BYTES / (rows * shape.size * bytes);
    let copies =
        [4, 2].into_iter().find(|&copies| copies <= wanted && shape.depth.is_multiple_of(copies));
    Fold::Unit(UnitShape { rows: 1, copies: copies.unwrap_or(1), ..shape })
}

fn unit_shape(size: usize, rows: usize, bytes: usize) -> UnitShape {
    // A vector leaves registers for twice as many bytes in flight.
    let factor = size * size * bytes;
    let depth = if rows == 1 { (256 / factor).max(1) } else { 128usize.div_ceil(factor) };
    UnitShape {
        size,
        rows: if size <= 4 { size } else { 2 },
        depth: 1 << depth.min(8).ilog2(),
        copies: 1,
    }
}

/// Every shape of the cube fold with these tiles that fits the device.
fn fold_shapes(size: usize, bytes: usize, limits: &Limits, tiles: &[[usize; 2]]) -> Vec<CubeShape> {
    let mut shapes = Vec::new();
    for &[rows, quads] in tiles {
        let column_groups = size.div_ceil(4 * quads);
        let mut heights: Vec<_> = (1..=size).map(|strips| size.div_ceil(strips * rows)).collect();
        heights.dedup();
        for row_groups in heights {
            for slab in 1..=size.min(32) {
                let shape = CubeShape::new([rows, quads], [row_groups, column_groups], slab);
                // The last slab may overhang the factor, but not the strip.
                if size.next_multiple_of(slab) <= 4 * shape.width()
                    && shape.share() * bytes <= 16
                    && shape.units <= limits.units.min(TILE_UNITS)
                    && shape.fold_bytes(size, bytes) <= limits.shared_bytes
                {
                    shapes.push(shape);
                }
            }
        }
    }
    shapes
}

/// The block of the tree's product that wastes least on this size.
pub fn tree_shape(size: usize, bytes: usize, limits: &Limits) -> CubeShape {
    let small = CubeShape::new([4, 2], [16, 8], 8);
    let large = [16, 8].map(|slab| CubeShape::new([8, 2], [16, 16], slab));
    let fits = |shape: &CubeShape| {
        bytes == 4 && shape.units <= limits.units && shape.block_bytes(bytes) <= limits.shared_bytes
    };
    let cost = |shape: &CubeShape| shape.blocks(size) * shape.units * shape.plane_cost(size, bytes);
    large.into_iter().filter(fits).chain([small]).min_by_key(cost).unwrap_or(small)
}

/// Up to three other shapes for the first pass of `plan`, which give the same bits on the same runs.
pub fn rivals(plan: &super::Plan, problem: &crate::Problem, limits: &Limits) -> Vec<Fold> {
    let (size, bytes) = (problem.size, problem.scalar.bytes());
    match plan.family {
        super::Family::Fold([Fold::Unit(own), _]) => {
            let UnitShape { rows, depth, .. } = own;
            let other = if rows < size { (2 * rows).min(size) } else { size.div_ceil(2) };
            [(other, depth), (rows, depth.div_ceil(2)), (rows, (2 * depth).min(8))]
                .into_iter()
                .filter(|&pair| pair != (rows, depth))
                .map(|(rows, depth)| Fold::Unit(UnitShape { rows, depth, ..own }))
                .collect()
        }
        super::Family::Fold([Fold::Cube(own), _]) => {
            let tiles: &[_] = match bytes {
                4 => &[[8, 2], [2, 1], [4, 1], [4, 2], [4, 4]],
                _ => &[[2, 1], [4, 1], [4, 2], [4, 3]],
            };
            let cost = |shape: &CubeShape| {
                size.div_ceil(shape.height()) * shape.units * shape.plane_cost(size, bytes)
            };
            let finishes = |shape: &CubeShape| {
                Fold::Cube(*shape).loops_per_step(size) * plan.runs.longest
                    <= crate::tuning::LOOP_BUDGET
            };
            let cheapest = |&tile: &[usize; 2]| {
                let shapes = fold_shapes(size, bytes, limits, &[tile]);
                shapes.into_iter().filter(finishes).min_by_key(cost)
            };
            let others = tiles.iter().filter(|&&tile| tile != [own.rows, own.quads]);
            let mut shapes: Vec<_> = others.filter_map(cheapest).collect();
            shapes.sort_by_key(cost);
            shapes.into_iter().take(3).map(Fold::Cube).collect()
        }
        _ => Vec::new(),
    }
}
