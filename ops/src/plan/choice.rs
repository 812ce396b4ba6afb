//! Which launch shape suits a size. Every shape of a fold gives the same bits.

use super::{CubeShape, Family, Fold, Plan, TensorShape, UnitShape, search};
use crate::tuning::{FLAT_UNITS, TILE_UNITS, WRITE_BYTES};
use crate::{Limits, Problem, Semiring, Tuning};

/// The kernels for products of `steps` steps.
pub fn family(problem: &Problem, steps: usize, limits: &Limits, tuning: &Tuning) -> Family {
    let (size, bytes) = (problem.size, problem.scalar.bytes());
    let folds = folds(size, problem.folded_rows(), bytes, limits, tuning);
    if let Some(shape) = TensorShape::choose(problem, limits, tuning) {
        let narrow = direct(size, size, bytes, limits);
        match folds.map_or(Fold::Cube(narrow), |[_, later]| later) {
            fold @ Fold::Cube(careful)
                if careful.fold_bytes(size, bytes) <= limits.shared_bytes =>
            {
                return Family::Tensor(shape, fold);
            }
            _ => {}
        }
    }
    match folds {
        Some([Fold::Unit(first), Fold::Unit(later)]) => {
            let team = product_team(first, bytes, limits, tuning);
            Family::Fold(match steps >= 2 * team && team > 1 {
                true => [first, later].map(|shape| Fold::Team(UnitShape { team, ..shape })),
                false => [first, later].map(Fold::Unit),
            })
        }
        Some(folds) => Family::Fold(folds),
        None => Family::Tree(tuning.cube_shape.unwrap_or_else(|| tree_shape(size, bytes, limits))),
    }
}

/// The largest team that fits the device.
fn product_team(shape: UnitShape, bytes: usize, limits: &Limits, tuning: &Tuning) -> usize {
    // From 6×6 up, a unit's own reads are long enough to keep the memory busy.
    let most = match shape.size {
        ..=4 => tuning.team,
        5 => tuning.team / 4,
        _ => 1,
    };
    let fits = |&team: &usize| {
        team <= most && UnitShape { team, ..shape }.team_bytes(bytes) <= limits.shared_bytes
    };
    halvings(limits.units).find(fits).unwrap_or(1)
}

/// The shape of a team's scan, if one should carry `rows` rows through these chains.
pub fn scan_team(
    problem: &Problem,
    rows: usize,
    limits: &Limits,
    tuning: &Tuning,
) -> Option<UnitShape> {
    let (size, bytes) = (problem.size, problem.scalar.bytes());
    if problem.semiring != Semiring::Real || rows > 1 || size > tuning.unit_size.min(4) {
        return None;
    }
    let depth = tuning.unit_shape.unwrap_or(unit_shape(size, 1, bytes)).depth.next_multiple_of(2);
    let mut shapes = halvings(tuning.team.min(FLAT_UNITS)).map(|team| UnitShape {
        size,
        rows,
        depth,
        copies: 1,
        team,
    });
    let shape = shapes.find(|shape| shape.scan_bytes(bytes) <= limits.shared_bytes)?;
    // A chain must give a fair part of a team work, and only a few rounds may leave the device idle.
    let round = shape.team * depth;
    let fills = problem.chains >= limits.processors.unwrap_or(tuning.processors);
    (problem.length >= round / 4 && (fills || problem.length <= tuning.team_rounds * round))
        .then_some(shape)
}

/// The sizes of a team, from `most` down. lavapipe runs units that a cube does not have, to fill its
/// vectors of up to 16.
fn halvings(most: usize) -> impl Iterator<Item = usize> {
    (4..=most.max(1).ilog2()).rev().map(|power| 1 << power)
}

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
    if size > tuning.cube_size || 2 * rows < size {
        return None;
    }
    let [first, later] = search::fold_shapes(size, rows, bytes, limits);
    Some(
        [tuning.cube_shape.or(first)?, tuning.later_shape.or(later).or(tuning.cube_shape)?]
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
            ..CubeShape::new([height, quads], [1, groups], slab).for_bytes(bytes)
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
    // Four factors of an odd side are whole vectors.
    let depth = if size % 2 == 1 && factor <= 100 { depth.max(4) } else { depth };
    UnitShape {
        size,
        rows: if size <= 4 { size } else { 2 },
        depth: 1 << depth.min(8).ilog2(),
        copies: 1,
        team: 1,
    }
}

/// The block of the tree's product that wastes least on this size.
fn tree_shape(size: usize, bytes: usize, limits: &Limits) -> CubeShape {
    let small = CubeShape::new([4, 2], [16, 8], 8).for_bytes(bytes);
    let large = [16, 8].map(|slab| CubeShape::new([8, 2], [16, 16], slab));
    let fits = |shape: &CubeShape| {
        bytes == 4 && shape.units <= limits.units && shape.block_bytes(bytes) <= limits.shared_bytes
    };
    let cost = |shape: &CubeShape| shape.blocks(size) * shape.units * shape.plane_cost(size, bytes);
    large.into_iter().filter(fits).chain([small]).min_by_key(cost).unwrap_or(small)
}

/// Up to three other shapes for the first pass of `plan`, which give the same bits on the same runs.
pub fn rivals(plan: &Plan, problem: &Problem, limits: &Limits) -> Vec<Fold> {
    let (size, bytes) = (problem.size, problem.scalar.bytes());
    let Family::Fold([own, _]) = plan.family else { return Vec::new() };
    let others: Vec<_> = match own {
        Fold::Unit(shape) | Fold::Team(shape) => {
            let UnitShape { rows, depth, team, .. } = shape;
            let other = if rows < size { (2 * rows).min(size) } else { size.div_ceil(2) };
            let make = if team > 1 { Fold::Team } else { Fold::Unit };
            [(other, depth), (rows, depth.div_ceil(2)), (rows, (2 * depth).min(8))]
                .map(|(rows, depth)| UnitShape { rows, depth, ..shape })
                .into_iter()
                .filter(|shape| team * shape.strips() <= limits.units)
                .filter(|shape| team == 1 || plan.runs.grain.is_multiple_of(team * shape.depth))
                .map(make)
                .collect()
        }
        Fold::Log(_) | Fold::Trellis(_) => Vec::new(),
        Fold::Cube(_) => search::by_throughput(size, problem.folded_rows(), bytes, limits)
            .map(Fold::Cube)
            .collect(),
    };
    let finishes = |fold: &Fold| {
        !matches!(fold, Fold::Cube(_))
            || fold.loops_per_step(size) * plan.runs.longest <= limits.loops
    };
    others.into_iter().filter(|fold| *fold != own).filter(finishes).take(3).collect()
}
