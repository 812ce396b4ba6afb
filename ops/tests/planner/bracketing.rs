//! The bracketing of factors of different shapes.

use std::ops::Range;

use rand::prelude::*;

use crate::multi_dot::Bracketing;

fn unbatched(sizes: &[usize]) -> Vec<Vec<usize>> {
    sizes.windows(2).map(<[_]>::to_vec).collect()
}

/// The sizes are from 1 to 1000, and of every magnitude.
fn draw(random: &mut StdRng, factors: usize) -> Vec<Vec<usize>> {
    let most = 10usize.pow(random.random_range(1..=3));
    unbatched(&(0..=factors).map(|_| random.random_range(1..=most)).collect::<Vec<_>>())
}

/// The cost of every bracketing of factors with two batch axes.
fn every_cost(shapes: &[Vec<usize>]) -> Vec<u128> {
    let longest = |axis: usize| shapes.iter().map(|shape| shape[axis]).max().unwrap();
    let entries = longest(0) * longest(1) * shapes[0][2] * shapes[shapes.len() - 1][3];
    let mut costs = if shapes.len() == 1 { vec![0] } else { Vec::new() };
    for split in 1..shapes.len() {
        let (own, rights) = ((entries * shapes[split][2]) as u128, every_cost(&shapes[split..]));
        for left in every_cost(&shapes[..split]) {
            costs.extend(rights.iter().map(|right| left + right + own));
        }
    }
    costs
}

fn assert_keeps_the_order(bracketing: &Bracketing, factors: usize) {
    let join = |left: Range<usize>, right: Range<usize>, _: &[usize]| {
        if left.end == right.start { Ok(left.start..right.end) } else { Err((left, right)) }
    };
    assert_eq!(bracketing.fold(|at| at..at + 1, join), Ok(0..factors));
}

#[test]
fn the_textbook_case() {
    assert_eq!(Bracketing::new(&unbatched(&[30, 35, 15, 5, 10, 20, 25])).cost(), 15_125);
}

#[test]
fn no_bracketing_is_cheaper() {
    let mut random = StdRng::seed_from_u64(1);
    for case in 0..400 {
        let mut shapes = draw(&mut random, 1 + case % 8);
        for shape in &mut shapes {
            shape.splice(..0, [3, 50].map(|len| if random.random_bool(0.3) { len } else { 1 }));
        }
        let bracketing = Bracketing::new(&shapes);
        assert_keeps_the_order(&bracketing, shapes.len());
        assert_eq!(Some(bracketing.cost()), every_cost(&shapes).into_iter().min(), "{shapes:?}");
    }
}

#[test]
fn the_heuristic_is_near_the_cheapest() {
    let mut random = StdRng::seed_from_u64(2);
    for factors in (0..2000).map(|case| 1 + case % 20).chain([Bracketing::EXACT]) {
        let shapes = draw(&mut random, factors);
        let (near, least) = (Bracketing::near(&shapes), Bracketing::new(&shapes).cost());
        assert_keeps_the_order(&near, factors);
        assert!((least..=least * 1155 / 1000).contains(&near.cost()), "{shapes:?}");
    }
}

#[test]
fn the_heuristic_multiplies_shared_factors_before_a_batch() {
    let mut shapes = vec![vec![1, 8, 8]; 200];
    shapes[0] = vec![1000, 2, 8];
    let bracketing = Bracketing::new(&shapes);
    assert_keeps_the_order(&bracketing, 200);
    assert_eq!(bracketing.cost(), 198 * 8 * 8 * 8 + 1000 * 2 * 8 * 8);
}

#[test]
fn ten_thousand_factors_keep_their_order() {
    let bracketing = Bracketing::new(&draw(&mut StdRng::seed_from_u64(3), 10_000));
    assert_keeps_the_order(&bracketing, 10_000);
}

#[test]
fn a_deep_bracketing_needs_no_stack() {
    let mut sizes = vec![4; 10_001];
    sizes[10_000] = 1;
    let check = move || {
        let bracketing = Bracketing::new(&unbatched(&sizes));
        assert_keeps_the_order(&bracketing, 10_000);
        assert_eq!(bracketing.cost(), 9_999 * 4 * 4);
    };
    std::thread::Builder::new().stack_size(64 << 10).spawn(check).unwrap().join().unwrap();
}
