//! `multi_dot` of rectangular factors, some of whose entries fall far below the others.

use super::check_all;
use crate::multi_dot::draw::Shapes;
use crate::prelude::*;

tests![
    keep_every_entry([DType::F32], [Quick]),
    keep_every_entry([DType::F32, DType::F64], [(Broad, Need::Time)]),
];

/// How the first row and column of each factor are joined to the others.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Shape {
    Upper,
    Lower,
    BlockDiagonal,
}

/// The first column falls by half of its type's range in each of the first factors, and rises again
/// in the last.
fn draw(shapes: Shapes, shape: Shape) -> Case {
    let mut list = Shapes { fill: Fill::Positive, ..shapes }.draw();
    let (count, bits) = (list.floats.len(), if shapes.dtype == DType::F64 { 500 } else { 60 });
    for (number, factor) in list.floats.iter_mut().flatten().enumerate() {
        let (rows, columns) = (factor.axis(2), factor.axis(1));
        for (at, value) in factor.values.iter_mut().enumerate() {
            *value *= match (at / columns % rows, at % columns) {
                (0, 0) => two_to(if number < count / 2 { -bits } else { bits }),
                (0, _) => f64::from(shape == Shape::Upper),
                (_, 0) => f64::from(shape == Shape::Lower),
                _ => 1.0,
            };
        }
    }
    list
}

/// The sizes make the cheapest bracketing run from the left, from the right, or from both ends.
fn keep_every_entry(driver: &Driver, dtype: DType, breadth: Breadth) {
    let all: [&[usize]; 4] = [
        &[2, 5, 3, 4, 5, 3, 4, 5, 3],
        &[5, 4, 5, 3, 4, 5, 3, 4, 2],
        &[9, 17, 33, 9, 2, 17, 9, 33, 17],
        &[3; 9],
    ];
    let views = [None, Some(View::LogAbs), Some(View::Tensor), Some(View::LogSum)];
    let count = if breadth == Quick { 2 } else { 4 };
    let mut cases = Vec::new();
    for (sizes, &view) in
        all[..count].iter().flat_map(|x| views[..count].iter().map(move |y| (x, y)))
    {
        let shapes = view.map_or(Shapes::new(sizes), |view| Shapes::scaled(sizes, view));
        for shape in [Shape::Upper, Shape::Lower, Shape::BlockDiagonal] {
            cases.push(((shape, sizes), draw(Shapes { dtype, ..shapes }, shape)));
        }
    }
    check_all(driver, cases);
}
