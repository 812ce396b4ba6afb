//! The reference's gradients are those of its values, and its bounds notice a wrong answer.

use super::draw::Shapes;
use super::reference::Expected;
use crate::driver::*;

pub const TESTS: &[(&str, fn())] = &[
    (
        "multi_dot::checker::the_backward_loop_matches_differences",
        the_backward_loop_matches_differences,
    ),
    ("multi_dot::checker::notices_two_swapped_factors", notices_two_swapped_factors),
];

fn the_backward_loop_matches_differences() {
    let step = two_to(-20);
    for view in VIEWS {
        let batches = &[[2, 1], [1, 1], [1, 3]];
        let shapes =
            Shapes { batches, fill: Fill::Positive, ..Shapes::scaled(&[2, 3, 4, 2], view) };
        let mut list = shapes.draw();
        for (factor, looped) in Expected::new(&list).gradients.into_iter().enumerate() {
            for (at, slope) in
                looped.expect("it is tracked").expected.values.into_iter().enumerate()
            {
                let value = list.factors[factor].values[at];
                let [above, below, _] = [step, -step, 0.0].map(|step| {
                    list.factors[factor].values[at] = value + step;
                    reference::dot(
                        &Expected::new(&list).values.expected.values,
                        &list.upstream.values,
                    )
                });
                assert_near(slope, (above - below) / (2.0 * step), step, &(view, factor, at));
            }
        }
    }
}

fn notices_two_swapped_factors() {
    let list = Shapes::new(&[2, 3, 3, 3, 4]).draw();
    let mut swapped = list.clone();
    swapped.factors.swap(1, 2);
    let all = |list: &List| {
        let Expected { values, gradients, .. } = Expected::new(list);
        gradients.into_iter().flatten().chain([values]).collect::<Vec<_>>()
    };
    for (right, wrong) in all(&list).iter().zip(all(&swapped)) {
        let rounded = right.expected.map(|value| round(value, DType::F32));
        assert_eq!(right.first_outside(&rounded.values), None);
        assert!(right.first_outside(&wrong.expected.values).is_some());
    }
}
