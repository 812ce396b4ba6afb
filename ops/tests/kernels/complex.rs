//! Complex stacks under forced plans. The factors have one entry in each row, a power of two times a
//! power of i, so nothing rounds.

use burn_chain_ops::{Chains, Engine, Job, Scalar, Yield};
use cubecl::prelude::*;
use rand::prelude::*;

use crate::Test;
use crate::plans::{Kind, product, shrink};
use crate::support::{Monomial, download, scaled};
use crate::upload::padded;

pub fn tests<R: Runtime>() -> Vec<Test<R>> {
    let test = |(kind, side): (Kind, usize)| -> Test<R> {
        let name = format!("complex::{kind:?}_{side}_is_exact").to_lowercase();
        (name, Box::new(move |engine| is_exact(engine, kind, side)))
    };
    let plans =
        [(Kind::Unit, 3), (Kind::Cube, 5), (Kind::Cube, 8), (Kind::Cube, 12), (Kind::Tree, 4)]
            .map(test);
    let crowded: Test<R> = ("complex::needs_no_room_for_real_forms".into(), Box::new(crowded));
    plans.into_iter().chain([crowded]).collect()
}

/// The chains of some real forms, with padded rows.
fn stack<R: Runtime>(engine: &Engine<R>, factors: &[Monomial], shape: [usize; 4]) -> Chains {
    let side = shape[3];
    let rows: Vec<_> = factors.iter().flat_map(|factor| factor.upper_half().dense()).collect();
    let [re, im] = [0, 1].map(|part| {
        let part: Vec<_> = rows.chunks(side).skip(part).step_by(2).flatten().copied().collect();
        padded(engine, &part, &shape)
    });
    Chains::complex(re, im, &shape[..1])
}

fn is_exact<R: Runtime>(mut engine: Engine<R>, kind: Kind, side: usize) {
    shrink(&mut engine, kind, 2 * side, Scalar::F32);
    (engine.tuning.scan_run, engine.tuning.unit_spare, engine.tuning.cube_spare) = (2, 0, 0);
    let mut rng = StdRng::seed_from_u64(side as u64);
    for (count, length) in [(1, 1), (1, 2), (1, 5), (1, 25), (1, 49), (2, 13), (7, 17)] {
        let mut draw = |spread| {
            let factors: Vec<_> =
                (0..count * length).map(|_| Monomial::complex(&mut rng, side, spread)).collect();
            (stack(&engine, &factors, [count, length, side, side]), factors)
        };
        let upper = |factors: &[Monomial]| product(factors.iter()).upper_half();

        let (chains, factors) = draw(100);
        let wanted: Vec<_> = factors.chunks(length).map(upper).collect();
        assert!(scaled(&engine, &chains) == Monomial::scaled(&wanted), "{count} of {length}");

        // A scan has many kernels to compile, so one setting takes it.
        if side == 8 {
            let (chains, factors) = draw(2);
            let prefixes =
                factors.chunks(length).flat_map(|chain| (1..=length).map(|n| &chain[..n]));
            let wanted: Vec<_> = prefixes.flat_map(|prefix| upper(prefix).dense()).collect();
            let got = engine.run(&Job::new(chains, Yield::Every)).unwrap().values;
            assert!(download(&engine, got, Scalar::F32) == wanted, "{count} scans of {length}");
        }
    }
}

/// The results fit one buffer, and their real forms, which are twice as large, do not.
fn crowded<R: Runtime>(mut engine: Engine<R>) {
    let (count, length, side) = (64, 5, 3);
    shrink(&mut engine, Kind::Unit, 2 * side, Scalar::F32);
    engine.limits.buffer_bytes = (count * 3 * side * side * size_of::<f32>()) as u64;
    let mut rng = StdRng::seed_from_u64(0);
    let factors: Vec<_> =
        (0..count * length).map(|_| Monomial::complex(&mut rng, side, 100)).collect();
    let chains = stack(&engine, &factors, [count, length, side, side]);
    let wanted: Vec<_> =
        factors.chunks(length).map(|chain| product(chain.iter()).upper_half()).collect();
    assert!(scaled(&engine, &chains) == Monomial::scaled(&wanted));
}
