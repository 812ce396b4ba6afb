//! What is asked of gradients. `results` checks their values for every shape.

use super::draw::Shapes;
use super::reference::*;
use crate::driver::*;

driven![
    reach_only_the_tracked_factors,
    add_up_where_a_tensor_is_two_factors,
    do_not_divide_by_an_input,
];

fn reach_only_the_tracked_factors(driver: &Driver) {
    // The second list takes the chain's path.
    for sides in [[2, 5, 3, 4, 2], [3; 5]] {
        let list = Shapes { batches: &[[1, 2]], ..Shapes::new(&sides) }.draw();
        for (mask, checkpointing) in [
            (0b0001, Checkpointing::None),
            (0b0100, Checkpointing::Balanced),
            (0b1010, Checkpointing::Balanced),
        ] {
            let tracked = (0..4).map(|at| mask >> at & 1 == 1).collect();
            check(driver, &List { tracked, checkpointing, feed: Feed::Negated, ..list.clone() });
        }
    }
}

fn add_up_where_a_tensor_is_two_factors(driver: &Driver) {
    let mut list = Shapes::new(&[2, 3, 2, 3]).draw();
    list.factors[2] = list.factors[0].clone();
    for (checkpointing, feed) in
        [(Checkpointing::None, Feed::Direct), (Checkpointing::Balanced, Feed::Negated)]
    {
        check(driver, &List { twins: Some([0, 2]), checkpointing, feed, ..list.clone() });
    }
}

/// A factor of zeros gets a gradient, and leaves the others none.
fn do_not_divide_by_an_input(driver: &Driver) {
    for zeroed in 0..3 {
        for view in [None, Some(View::Tensor)] {
            let mut list = Shapes { view, ..Shapes::scaled(&[2, 5, 3, 4], View::Tensor) }.draw();
            list.factors[zeroed].values.fill(0.0);
            check(driver, &list);
        }
    }
}
