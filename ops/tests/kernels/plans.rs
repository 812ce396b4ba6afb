//! Every family, with runs, segments, groups, grids and words shrunk so that small inputs cross
//! their boundaries.

use burn_chain_ops::{
    Chains, CubeShape, Engine, Family, Fold, Limits, Plan, Scalar, UnitShape, View,
};
use cubecl::prelude::*;
use rand::prelude::*;

use crate::Test;
use crate::support::{Monomial, assert_close, indices, plain, positive, scaled, upload};

#[derive(Debug, Clone, Copy)]
pub enum Kind {
    Unit,
    Team,
    Cube,
    Tree,
}

/// Runs of four, room for six partial products, a tiny grid, and the least shared memory.
pub fn shrink<R: Runtime>(engine: &mut Engine<R>, kind: Kind, size: usize, scalar: Scalar) {
    let tuning = &mut engine.tuning;
    (tuning.unit_size, tuning.cube_size) = match kind {
        Kind::Unit | Kind::Team => (size, 0),
        Kind::Cube => (0, size),
        Kind::Tree => (0, 0),
    };
    (tuning.unit_run, tuning.cube_run, tuning.longest_run) = (2, 2, 4);
    tuning.team = if matches!(kind, Kind::Team) { [16, 64][usize::from(size > 4)] } else { 1 };
    let side = if matches!(kind, Kind::Tree) { size.next_multiple_of(4) } else { size };
    tuning.scratch_bytes = (6 * side * (side * scalar.bytes()).max(8)) as u64;
    let Limits { f64, .. } = engine.limits;
    engine.limits = Limits { grid: [3, 2, 65_535], f64, ..Limits::PORTABLE };
}

pub fn tests<R: Runtime>() -> Vec<Test<R>> {
    use Kind::{Cube, Team, Tree, Unit};
    use Scalar::{F32, F64};
    let mut tests: Vec<Test<R>> = Vec::new();
    let forced = [
        (Unit, 1, F32),
        (Unit, 2, F32),
        (Unit, 3, F64),
        (Unit, 7, F32),
        (Team, 3, F32),
        (Team, 4, F64),
        (Team, 5, F32),
        (Cube, 15, F32),
        (Cube, 17, F64),
        (Cube, 100, F32),
        (Tree, 33, F32),
        (Tree, 68, F64),
    ];
    for (kind, size, scalar) in forced {
        let name = format!("plans::{kind:?}_{size}_{scalar:?}").to_lowercase();
        let test = move |mut engine: Engine<R>| {
            shrink(&mut engine, kind, size, scalar);
            order_and_scale_are_exact(&engine, kind, size, scalar);
        };
        tests.push((format!("{name}_keeps_order_and_scale_exactly"), Box::new(test)));
    }
    for (kind, size) in [(Unit, 2), (Team, 2), (Cube, 15), (Tree, 33)] {
        let name = format!("plans::{kind:?}_words_match_their_letters").to_lowercase();
        tests.push((name, Box::new(move |engine| words_match_their_letters(engine, kind, size))));
    }
    for size in [15, 17, 33, 100, 101] {
        for scalar in [F32, F64] {
            let name =
                format!("plans::size_{size}_{scalar:?}_is_right_under_every_shape").to_lowercase();
            tests.push((name, Box::new(move |engine| shapes_agree(engine, size, scalar))));
        }
    }
    tests.push(("plans::unit_shapes_give_the_same_bits".into(), Box::new(unit_shapes_agree)));
    tests
}

pub fn plan<R: Runtime>(engine: &Engine<R>, chains: &Chains) -> Plan {
    Plan::new(&chains.problem(), &engine.limits, &engine.tuning).unwrap()
}

pub fn product<'a>(mut factors: impl Iterator<Item = &'a Monomial>) -> Monomial {
    let first = factors.next().unwrap().clone();
    factors.fold(first, |product, factor| product.times(factor))
}

/// Factors from tame to the ends of the type's range, so that steps are done again at every level.
fn order_and_scale_are_exact<R: Runtime>(
    engine: &Engine<R>,
    kind: Kind,
    size: usize,
    scalar: Scalar,
) {
    let mut rng = StdRng::seed_from_u64(size as u64);
    let widest = if scalar == Scalar::F64 { 1022 } else { 126 };
    let lengths = [1, 2, 3, 4, 5, 7, 8, 9, 11, 12, 13, 23, 24, 25, 49].map(|length| (1, length));
    let batches = [(2, 13), (3, 9), (4, 1), (7, 17)];
    let mut cases: Vec<_> = lengths.into_iter().chain(batches).collect();
    if matches!(kind, Kind::Team) {
        // A team takes only chains of two steps for each member, and its runs are longer.
        cases = [32, 33, 63, 64, 65, 68, 129, 385, 801].map(|length| (1, length)).into();
        cases.extend([(2, 36), (3, 132), (7, 36)]);
    }
    for (case, (count, length)) in cases.into_iter().enumerate() {
        let spread = [widest, 0, widest / 2, 3][case % 4];
        let factors: Vec<_> =
            (0..count * length).map(|_| Monomial::random(&mut rng, size, spread)).collect();
        let values: Vec<_> = factors.iter().flat_map(Monomial::dense).collect();
        let stack =
            View::dense(upload(engine, &values, scalar), &[count, length, size, size], scalar);
        let chains = Chains::new(stack, None, &[count]);
        assert!(matches!(
            (plan(engine, &chains).family, kind),
            (Family::Fold([Fold::Unit(_), _]), Kind::Unit)
                | (Family::Fold([Fold::Team(_), _]), Kind::Team)
                | (Family::Fold([Fold::Cube(_), _]), Kind::Cube)
                | (Family::Tree(_), Kind::Tree)
        ));
        let wanted: Vec<_> = factors.chunks(length).map(|chain| product(chain.iter())).collect();
        assert!(scaled(engine, &chains) == Monomial::scaled(&wanted), "{count} chains of {length}");
    }
}

/// Two tables of two, each under two chains, with and without letters left over.
fn words_match_their_letters<R: Runtime>(mut engine: Engine<R>, kind: Kind, size: usize) {
    shrink(&mut engine, kind, size, Scalar::F32);
    (engine.tuning.fewest_words, engine.tuning.most_words, engine.tuning.word_cost) = (16, 16, 0);
    let mut rng = StdRng::seed_from_u64(7);
    // Small exponents let a word's rows share one; large ones do not, and overflow an f32.
    for (spread, length) in [(2, 40), (2, 43), (120, 41)] {
        // A team takes only longer chains.
        let length = length + if matches!(kind, Kind::Team) { 400 } else { 0 };
        let tables: Vec<_> = (0..4).map(|_| Monomial::random(&mut rng, size, spread)).collect();
        let values: Vec<_> = tables.iter().flat_map(Monomial::dense).collect();
        let table =
            View::dense(upload(&engine, &values, Scalar::F32), &[2, 1, 2, size, size], Scalar::F32);
        let mut letters: Vec<i32> = (0..2 * length).map(|_| rng.random_range(0..2)).collect();
        let chains = |letters: &[i32]| {
            Chains::new(table.clone(), Some(indices(&engine, letters, &[2, length])), &[2, 2])
        };
        assert_eq!(plan(&engine, &chains(&letters)).word, 4);

        let spell = |table: &[Monomial]| {
            let chains = letters.chunks(length);
            chains
                .map(|chain| product(chain.iter().map(|&at| &table[at as usize])))
                .collect::<Vec<_>>()
        };
        let wanted = Monomial::scaled(&tables.chunks(2).flat_map(spell).collect::<Vec<_>>());
        assert!(scaled(&engine, &chains(&letters)) == wanted, "spread {spread}, length {length}");

        // As digits, 0 2 would spell the same word as 1 0.
        (letters[length + 20], letters[length + 21]) = (0, 2);
        let (got, _) = scaled(&engine, &chains(&letters));
        for (chain, (got, want)) in
            got.chunks(size * size).zip(wanted.0.chunks(size * size)).enumerate()
        {
            assert!(if chain % 2 == 1 { got.iter().all(|x| x.is_nan()) } else { got == want });
        }
    }
}

/// The device's own shape, one for 16 KiB, one in narrow strips, and the tree.
fn shapes_agree<R: Runtime>(mut engine: Engine<R>, size: usize, scalar: Scalar) {
    let values = positive(size as u64, 4, size);
    let stack = View::dense(upload(&engine, &values, scalar), &[4, size, size], scalar);
    let chains = Chains::new(stack, None, &[]);
    let own = plain(&engine, &chains);
    assert_close(&own, values.chunks(size * size), scalar);

    engine.limits.shared_bytes = Limits::PORTABLE.shared_bytes;
    assert!(plain(&engine, &chains) == own, "in 16 KiB");
    engine.tuning.cube_shape = Some(CubeShape::new([4, 2], [1, size.div_ceil(8)], 2));
    assert!(plain(&engine, &chains) == own, "in strips of four rows");
    (engine.tuning.cube_shape, engine.tuning.cube_size) = (None, 0);
    assert_close(&plain(&engine, &chains), values.chunks(size * size), scalar);
}

fn unit_shapes_agree<R: Runtime>(mut engine: Engine<R>) {
    let values = positive(3, 7, 3);
    let stack = View::dense(upload(&engine, &values, Scalar::F32), &[7, 3, 3], Scalar::F32);
    let chains = Chains::new(stack, None, &[]);
    let own = plain(&engine, &chains);
    assert_close(&own, values.chunks(9), Scalar::F32);
    for (rows, depth) in [(1, 1), (2, 3)] {
        engine.tuning.unit_shape = Some(UnitShape { size: 3, rows, depth, copies: 1, team: 1 });
        assert_eq!(plain(&engine, &chains), own);
    }
}
