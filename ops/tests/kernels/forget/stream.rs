//! A stream's blocks, which grow while the chain forgets.

use burn_chain_ops::{BlockProduct, Indices, Pipeline, exponent};
use cubecl::prelude::*;

use super::chain::{Chain, table};
use super::price_launches_low;
use crate::rig::Rig;

const SIZE: usize = 128;
const FIRST_BLOCK: usize = 512;

/// The mantissas of a block's entries, and their stored exponents.
type Product = (Vec<f64>, Vec<i32>);

/// The lengths of a pipeline's first blocks, and their products. Symbols 0 and 1 are positive and 2 is
/// a permutation; `symbol` gives one for a block and a position. If it `asks`, it waits for each block
/// and then takes a tail, as a stream does for its product so far.
fn blocks<R: Runtime>(
    rig: &Rig<R>,
    (count, asks): (usize, bool),
    symbol: impl Fn(usize, usize) -> u8,
) -> (Vec<usize>, Vec<Product>) {
    let entries = table([3, SIZE], |[symbol, i, j], x| match symbol {
        2 => f64::from(j == (i + 1) % SIZE),
        _ => x,
    });
    let matrices = rig.floats(&entries, &[3, SIZE, SIZE]);
    let mut pipeline = Pipeline::tuned(rig.gpu.clone(), matrices, false, rig.tuning);
    let (mut lists, mut products) = (Vec::new(), Vec::new());
    for block in 0..count {
        let list: Vec<_> = (0..pipeline.block(FIRST_BLOCK)).map(|at| symbol(block, at)).collect();
        products.extend(pipeline.start(&Indices::U8(list.clone()), true, false).unwrap());
        lists.push(list);
        if asks {
            products.extend(pipeline.start(&Indices::U8(vec![2; 301]), false, false).unwrap());
            pipeline.wait().unwrap();
        }
    }
    products.extend(pipeline.wait().unwrap());
    let entries_of = |product: BlockProduct| (product.mantissas, product.exponents);
    let products: Vec<_> = products.into_iter().map(entries_of).collect();

    // The last row of each product is checked.
    for (list, (mantissas, stored)) in lists.iter().zip(&products).filter(|_| !asks) {
        let mut chain = Chain::new(entries.clone(), SIZE, [1, list.len()]);
        chain.indices = list.iter().map(|&index| index.into()).collect();
        chain.start = Some((0..SIZE).map(|at| f64::from(at == SIZE - 1)).collect());
        let pairs = &stored.as_chunks().0[SIZE * (SIZE - 1)..];
        let powers: Vec<_> = pairs.iter().map(|&pair| exponent::join(pair).unwrap_or(0)).collect();
        let entry = |(&x, power): (&f64, &i64)| libm::scalbn(x, (power - powers[0]) as i32);
        let row = mantissas[SIZE * (SIZE - 1)..].iter().zip(&powers).map(entry).collect();
        assert!(chain.error(&vec![(row, powers[0])], rig.scalar) <= 1.0);
    }
    (lists.iter().map(Vec::len).collect(), products)
}

/// The third block's permutations lie between the pilot's samples, so its runs do not meet.
pub fn blocks_grow_and_shrink<R: Runtime>(mut rig: Rig<R>) {
    price_launches_low(&mut rig);
    rig.tuning.forget.repair_share = 1000;
    let symbol = |block, at: usize| match (block, at) {
        (2, 300..1800) => 2,
        _ => (at.count_ones() % 2) as u8,
    };
    let unasked = blocks(&rig, (6, false), symbol);
    assert_eq!(unasked.0, [1, 1, 8, 16, 1, 1].map(|factor| factor * FIRST_BLOCK));
    assert!(blocks(&rig, (6, true), symbol) == unasked, "asking changed a block");
    assert_eq!(blocks(&rig, (3, false), |_, _| 2).0, [FIRST_BLOCK; 3]);
}

/// More than one upload's worth of indices, of 16 bits, whose last piece ends inside a `u32`.
pub fn a_block_goes_up_in_pieces<R: Runtime>(rig: Rig<R>) {
    let table =
        rig.floats(&(0..300).map(|at| [1.0, 2.0, 0.5][at % 3]).collect::<Vec<_>>(), &[300, 1, 1]);
    let list: Vec<_> =
        (0..(1u32 << 21) + 1001).map(|at| (at.count_ones() * 13 + at % 7) as u16).collect();
    let wanted: i64 = list.iter().map(|&index| [0, 1, -1][usize::from(index) % 3]).sum();
    let mut pipeline = Pipeline::new(rig.gpu, table, false);
    pipeline.start(&Indices::U16(list), false, false).unwrap();
    let BlockProduct { mantissas, exponents: stored, .. } = pipeline.wait().unwrap().unwrap();
    assert_eq!((mantissas[0], exponent::join([stored[0], stored[1]])), (0.5, Some(wanted + 1)));
}
