//! Products by every family, with runs, segments, groups, grids and words shrunk so that small inputs
//! cross their boundaries.

use burn_chain_ops::{Factors, Limits, Options, Scalar, TiledShape, UnitShape, exponent};
use cubecl::prelude::*;
use rand::prelude::*;

use crate::exact::{Monomial, assert_close, positive};
use crate::rig::Family::{self, Block, Tiled, Tree, Unit};
use crate::rig::{Rig, Spec};
use crate::{Needs, Test};

pub fn tests<R: Runtime>() -> Vec<Test<R>> {
    use Scalar::{F32, F64};
    let mut tests = vec![Test::new("products::unit_shapes_give_the_same_bits", unit_shapes_agree)];
    let needs = |scalar| if scalar == F64 { Needs::F64 } else { Needs::Nothing };
    let forced: [(_, &[_]); 4] = [
        (Unit, &[(1, F32), (2, F32), (3, F64), (7, F32)]),
        (Block, &[(3, F32), (4, F64), (5, F32)]),
        (Tiled, &[(15, F32), (17, F64), (100, F32)]),
        (Tree, &[(33, F32), (68, F64)]),
    ];
    for (family, sizes) in forced {
        tests.extend(sizes.iter().map(|&(size, scalar)| {
            let name = format!("products::{family:?}_{size}_{scalar:?}_keeps_order_and_scale");
            let test = move |rig| order_and_scale_are_exact(Rig { scalar, ..rig }, family, size);
            Test::new(name, test).needing(needs(scalar))
        }));
    }
    for (family, size) in [(Unit, 2), (Block, 2), (Tiled, 15), (Tree, 33)] {
        let name = format!("products::{family:?}_words_match_their_indices");
        tests.push(Test::new(name, move |rig| words_match(rig, family, size)).needing(Needs::F64));
        let name = format!("products::{family:?}_takes_scaled_factors");
        tests.push(Test::new(name, move |rig| scaled_factors_are_exact(rig, family, size)));
    }
    for (size, scalar) in [15, 17, 33, 100, 101].into_iter().flat_map(|d| [(d, F32), (d, F64)]) {
        let name = format!("products::size_{size}_{scalar:?}_is_right_under_every_shape");
        let test = Test::new(name, move |rig| shapes_agree(Rig { scalar, ..rig }, size));
        tests.push(test.needing(needs(scalar)));
    }
    tests
}

/// The counts and the lengths of chains that cross a shrunken family's boundaries.
fn batches(family: Family) -> Vec<(usize, usize)> {
    // A block reduce takes only chains of two steps for each chunk, and its runs are longer.
    let (lengths, batches): (&[_], &[_]) = match family {
        Block => (&[32, 33, 63, 64, 65, 68, 129, 385, 801], &[(2, 36), (3, 132), (7, 36)]),
        _ => (
            &[1, 2, 3, 4, 5, 7, 8, 9, 11, 12, 13, 23, 24, 25, 49],
            &[(2, 13), (3, 9), (4, 1), (7, 17)],
        ),
    };
    lengths.iter().map(|&length| (1, length)).chain(batches.iter().copied()).collect()
}

/// The factors reach to the ends of the type's range, so that steps are rescaled and done again.
fn order_and_scale_are_exact<R: Runtime>(mut rig: Rig<R>, family: Family, size: usize) {
    rig.shrink(family, size);
    let rng = &mut StdRng::seed_from_u64(size as u64);
    let widest = if rig.scalar == Scalar::F64 { 1022 } else { 126 };
    for (case, (count, length)) in batches(family).into_iter().enumerate() {
        let spread = [widest, 0, widest / 2, 3][case % 4];
        let factors = Monomial::many(rng, count * length, size, spread);
        let spec = rig.stack(&Monomial::dense(&factors), count, size);
        rig.assert_plans(&spec, &format!("product by {family:?}").to_lowercase());
        assert!(rig.scaled(&spec) == Monomial::products(&factors, length), "{count} of {length}");
    }
}

/// The exponents are far beyond any float's. A row that is marked as zero keeps a mantissa that is not.
fn scaled_factors_are_exact<R: Runtime>(mut rig: Rig<R>, family: Family, size: usize) {
    rig.shrink(family, size);
    let rng = &mut StdRng::seed_from_u64(size as u64);
    for (case, (count, length)) in batches(family).into_iter().enumerate() {
        let mut factors = Monomial::many(rng, count * length, size, [1 << 40, 3, 1000][case % 3]);
        for chain in factors.chunks_mut(length).skip(case % 2) {
            chain.choose_mut(rng).unwrap().rows.choose_mut(rng).unwrap().2 = None;
        }
        let mantissas = Monomial::entries(&factors, |_| 0.5);
        let mantissas = rig.floats(&mantissas, &[count, length, size, size]);
        let exponents = Monomial::scaled(&factors).1.into_iter().flat_map(exponent::split);
        let exponents = rig.integers(&exponents.collect::<Vec<_>>(), &[count, length, size, 2]);
        let options = Options::new(&[count], length, size);
        let mut spec = Spec::of(Factors::Scaled { mantissas, exponents }, options);
        rig.assert_plans(&spec, &format!("product by {family:?}").to_lowercase());

        for [transposed, reversed, ragged] in (0..8).map(|n| [1, 2, 4].map(|bit| n & bit > 0)) {
            let least = if ragged { 1 } else { length as i32 };
            let used: Vec<_> =
                (0..count).map(|_| rng.random_range(least..=length as i32)).collect();
            (spec.options.transposed, spec.options.reversed) = (transposed, reversed);
            spec.lengths = ragged.then(|| rig.integers(&used, &[count]));
            let product = |(chain, &used): (&[Monomial], &i32)| {
                let mut chain = chain[..used as usize].to_vec();
                // To transpose each factor is to reverse them and transpose their product.
                if transposed != reversed {
                    chain.reverse();
                }
                let product = Monomial::product(&chain);
                if transposed { product.transposed() } else { product }
            };
            let wanted: Vec<_> = factors.chunks(length).zip(&used).map(product).collect();
            assert!(rig.scaled(&spec) == Monomial::scaled(&wanted), "{used:?} {:?}", spec.options);
        }
    }
}

/// There are two tables of two, each under two chains, with and without indices left over.
fn words_match<R: Runtime>(mut rig: Rig<R>, family: Family, size: usize) {
    rig.shrink(family, size);
    (rig.tuning.fewest_words, rig.tuning.most_words, rig.tuning.word_cost) = (16, 16, 0);
    let rng = &mut StdRng::seed_from_u64(7);
    // Small exponents let a word's rows share one; large ones do not, and overflow an f32.
    for (spread, length) in [(2, 40), (2, 43), (120, 41)] {
        let length = length + if family == Block { 400 } else { 0 };
        let tables = Monomial::many(rng, 4, size, spread);
        let table = rig.floats(&Monomial::dense(&tables), &[2, 1, 2, size, size]);
        let mut indices: Vec<i32> = (0..2 * length).map(|_| rng.random_range(0..2)).collect();
        let spec = |indices: &[i32]| {
            let (table, indices) = (table.clone(), rig.integers(indices, &[2, length]));
            Spec::of(Factors::Table { table, indices }, Options::new(&[2, 2], length, size))
        };
        rig.assert_plans(&spec(&indices), "word 4,");
        let chosen =
            tables.chunks(2).flat_map(|table| indices.iter().map(|&at| &table[at as usize]));
        let wanted = Monomial::products(&chosen.cloned().collect::<Vec<_>>(), length);
        assert!(rig.scaled(&spec(&indices)) == wanted, "spread {spread}, length {length}");

        // As digits, 0 2 would name the same word as 1 0.
        (indices[length + 20], indices[length + 21]) = (0, 2);
        let ((got, _), area) = (rig.scaled(&spec(&indices)), size * size);
        for (chain, (got, want)) in got.chunks(area).zip(wanted.0.chunks(area)).enumerate() {
            assert!(if chain % 2 == 1 { got.iter().all(|x| x.is_nan()) } else { got == want });
        }
    }
}

/// The shapes are the device's own, one for 16 KiB, one in narrow panels, and the tree's.
fn shapes_agree<R: Runtime>(mut rig: Rig<R>, size: usize) {
    let values = positive(size as u64, 4, size);
    let spec = rig.stack(&values, 1, size);
    let own = rig.values(&spec);
    assert_close(&own, &values, rig.scalar);

    rig.gpu.limits.shared_bytes = Limits::PORTABLE.shared_bytes;
    assert!(rig.values(&spec) == own, "in 16 KiB");
    rig.tuning.forced.tiled = Some(TiledShape::new([4, 2], [1, size.div_ceil(8)], 2));
    assert!(rig.values(&spec) == own, "in panels of four rows");
    (rig.tuning.forced.tiled, rig.tuning.tiled.largest_size) = (None, 0);
    assert_close(&rig.values(&spec), &values, rig.scalar);
}

fn unit_shapes_agree<R: Runtime>(mut rig: Rig<R>) {
    let values = positive(3, 7, 3);
    let spec = rig.stack(&values, 1, 3);
    let own = rig.values(&spec);
    assert_close(&own, &values, rig.scalar);
    for (rows, depth) in [(1, 1), (2, 3)] {
        rig.tuning.forced.unit = Some(UnitShape { size: 3, rows, depth, copies: 1 });
        assert_eq!(rig.values(&spec), own);
    }
}
