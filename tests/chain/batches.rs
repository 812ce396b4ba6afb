//! Any number of batch axes, which broadcast from the right.

use crate::prelude::*;

tests![
    each_chain_gets_its_own_product,
    several_batch_axes([3, 17]),
    a_broadcast_batch_axis(sized(FAMILIES)),
    one_table_serves_every_chain(sized(FAMILIES)),
    one_list_of_indices_serves_every_table(sized(FAMILIES)),
    tables_and_indices_broadcast_against_each_other([3, 17]),
    an_empty_batch_gives_an_empty_result,
];

fn each_product(factors: &[Matrix], length: usize, side: Side) -> Vec<Matrix> {
    factors.chunks(length).map(|chain| reference::product(chain, side)).collect()
}

/// For each pair (t, i), the product over table t of 3 matrices and list i of 5 indices.
fn each_pairing(tables: &[Matrix], indices: &[u32], pairs: &[(usize, usize)]) -> Vec<Matrix> {
    let product = |&(t, i): &(usize, usize)| {
        reference::indexed_product(&tables[3 * t..][..3], &indices[5 * i..][..5], Side::Right)
    };
    pairs.iter().map(product).collect()
}

/// Few long chains, which are cut into runs, and many short ones, which are not.
fn each_chain_gets_its_own_product(driver: &Driver) {
    let shapes = [(3, 1, 9), (3, 3, 1001), (3, 1001, 3), (17, 3, 101), (17, 67, 3), (129, 3, 3)];
    for (size, chains, length) in shapes {
        let factors = Random::new(90).permutations(size, chains * length);
        let chain = Chain::new(driver.shaped(&factors, &[chains, length, size, size]));
        for side in SIDES {
            let expected = each_product(&factors, length, side);
            assert_all_exact(&products(chain.clone().side(side)), &expected, &(size, length, side));
        }
    }
}

fn several_batch_axes(driver: &Driver, size: usize) {
    let factors = Random::new(91).permutations(size, 24 * 5);
    let chain = Chain::new(driver.shaped(&factors, &[2, 3, 1, 4, 5, size, size]));
    let got = chain.product(6).unwrap();
    assert_eq!(got.shape, [2, 3, 1, 4, size, size]);
    assert_all_exact(&got.matrices(), &each_product(&factors, 5, Side::Right), &size);
}

fn a_broadcast_batch_axis(driver: &Driver, size: usize) {
    let factors = Random::new(92).permutations(size, 6);
    let stored = driver.shaped(&factors, &[2, 1, 3, size, size]);
    let view = driver.op(stored, Op::Expand(&[2, 2, 3, size, size]));
    let distinct = each_product(&factors, 3, Side::Right);
    let expected = [0, 0, 1, 1].map(|chain| distinct[chain].clone());
    assert_all_exact(&Chain::new(view).product(4).unwrap().matrices(), &expected, &size);
}

fn one_table_serves_every_chain(driver: &Driver, size: usize) {
    let mut random = Random::new(93);
    let (table, indices) = (random.permutations(size, 3), random.indices(3, 15));
    let got = products(Chain::indexed(driver.stack(&table), driver.indices(&indices, &[3, 5])));
    assert_all_exact(&got, &each_pairing(&table, &indices, &[(0, 0), (0, 1), (0, 2)]), &size);
}

fn one_list_of_indices_serves_every_table(driver: &Driver, size: usize) {
    let mut random = Random::new(94);
    let (tables, indices) = (random.permutations(size, 6), random.indices(3, 5));
    let tensor = driver.shaped(&tables, &[2, 3, size, size]);
    let got = products(Chain::indexed(tensor, driver.list(&indices)));
    assert_all_exact(&got, &each_pairing(&tables, &indices, &[(0, 0), (1, 0)]), &size);
}

fn tables_and_indices_broadcast_against_each_other(driver: &Driver, size: usize) {
    let mut random = Random::new(95);
    let (tables, indices) = (random.permutations(size, 6), random.indices(3, 15));

    // Batch axes [2, 1] and [3].
    let tensor = driver.shaped(&tables, &[2, 1, 3, size, size]);
    let got = Chain::indexed(tensor, driver.indices(&indices, &[3, 5])).product(4).unwrap();
    assert_eq!(got.shape, [2, 3, size, size]);
    let pairs = [(0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2)];
    assert_all_exact(&got.matrices(), &each_pairing(&tables, &indices, &pairs), &size);

    // Batch axes [2] and [3, 1].
    let tensor = driver.shaped(&tables, &[2, 3, size, size]);
    let got = Chain::indexed(tensor, driver.indices(&indices, &[3, 1, 5])).product(4).unwrap();
    assert_eq!(got.shape, [3, 2, size, size]);
    let pairs = [(0, 0), (1, 0), (0, 1), (1, 1), (0, 2), (1, 2)];
    assert_all_exact(&got.matrices(), &each_pairing(&tables, &indices, &pairs), &size);
}

fn an_empty_batch_gives_an_empty_result(driver: &Driver) {
    let stack = Chain::new(driver.shaped(&[], &[0, 5, 2, 2]));
    let indexed = Chain::indexed(driver.stack(&abc()), driver.indices(&[], &[0, 5]));
    for chain in [stack, indexed] {
        assert_eq!(chain.clone().product(3).unwrap().shape, [0, 2, 2]);
        let scaled = chain.scaled_product(3).unwrap().common_scale();
        assert_eq!(scaled.exponents().len(), 0);
        for view in VIEWS {
            assert_eq!(scaled.view(view).shape, [0, 2, view.width(2)]);
        }
    }
    driver.assert_still_works();
}
