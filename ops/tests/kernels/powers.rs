//! Powers by squaring in f64.

use burn_chain_ops::{Squared, square};
use cubecl::prelude::*;
use rand::prelude::*;

use crate::rig::Rig;
use crate::{Needs, Test};

pub fn tests<R: Runtime>() -> Vec<Test<R>> {
    let tests = [
        Test::new("powers::match_the_loop", match_the_loop),
        Test::new("powers::give_up_where_entries_drift_apart", give_up),
    ];
    tests.into_iter().map(|test| test.needing(Needs::F64)).collect()
}

fn times(left: &[f64], right: &[f64], size: usize) -> Vec<f64> {
    let entry =
        |at| (0..size).map(|k| left[at / size * size + k] * right[k * size + at % size]).sum();
    (0..size * size).map(entry).collect()
}

/// Three matrices take two groups.
fn match_the_loop<R: Runtime>(mut rig: Rig<R>) {
    let rng = &mut StdRng::seed_from_u64(0);
    for (size, n) in [(1, 2), (5, 3), (32, 4), (33, 45), (65, 6)] {
        rig.tuning.scratch_bytes = 2 * 16 * (size * size) as u64;
        let bases: Vec<_> = (0..3 * size * size).map(|_| rng.random_range(0.01..1.0)).collect();
        let found = square(&rig.gpu, &rig.tuning, &bases, size, n).unwrap();
        assert_eq!(found.len(), 3);
        for (base, found) in bases.chunks(size * size).zip(found) {
            let wanted = (1..n).fold(base.to_vec(), |power, _| times(&power, base, size));
            let Squared { copies, exponent } = found.unwrap();
            assert!(size < 5 || copies[0] != copies[1], "the twin is shaken");
            for (x, y) in copies.iter().flat_map(|copy| copy.iter().zip(&wanted)) {
                let error = (libm::scalbn(*x, exponent as i32) - y).abs();
                assert!(
                    error <= 2.0 * (n as usize * size) as f64 * f64::EPSILON * y,
                    "{size}, {n}"
                );
            }
        }
    }
}

fn give_up<R: Runtime>(rig: Rig<R>) {
    let bases = [[0.5, 0.0, 0.0, 0.25], [0.0, 0.5, 0.0, 0.0], [0.0, 0.5, -0.5, 0.0]].concat();
    let found = square(&rig.gpu, &rig.tuning, &bases, 2, 1 << 40).unwrap();
    let [None, None, Some(Squared { copies, exponent })] = &found[..] else { panic!("{found:?}") };
    assert_eq!((&copies[0][..], *exponent), (&[1.0, 0.0, 0.0, 1.0][..], -(1 << 40)));
}
