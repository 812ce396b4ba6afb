//! Complex stacks under forced plans. The factors have one entry in each row, a power of two times a
//! power of i, so nothing rounds.

use burn_chain_ops::{Chains, Factors, Options, Scale, Upstream, Yield, gradients};
use cubecl::prelude::*;
use rand::prelude::*;

use crate::Test;
use crate::exact::Monomial;
use crate::rig::Family::{self, Tiled, Tree, Unit};
use crate::rig::{Rig, Spec, yielding};

pub fn tests<R: Runtime>() -> Vec<Test<R>> {
    let test = |(family, size): (Family, usize)| {
        let name = format!("complex::{family:?}_{size}_is_exact");
        Test::new(name, move |rig| is_exact(rig, family, size))
    };
    let plans = [(Unit, 3), (Tiled, 5), (Tiled, 8), (Tiled, 12), (Tree, 4)].map(test);
    let others = [
        Test::new("complex::needs_no_room_for_real_forms", crowded),
        Test::new("complex::a_mantissa_has_its_gradient", gradient),
    ];
    plans.into_iter().chain(others).collect()
}

/// Chains whose rows are padded, and the real forms of their factors.
fn draw<R: Runtime>(
    rig: &Rig<R>,
    rng: &mut StdRng,
    shape: [usize; 3],
    spread: i64,
) -> (Spec, Vec<Monomial>) {
    let [count, length, size] = shape;
    let factors: Vec<_> =
        (0..count * length).map(|_| Monomial::complex(rng, size, spread)).collect();
    let rows = Monomial::dense(&factors.iter().map(Monomial::upper_half).collect::<Vec<_>>());
    let [re, im] = [0, 1].map(|part| {
        let part: Vec<_> = rows.chunks(size).skip(part).step_by(2).flatten().copied().collect();
        rig.padded(&part, &[count, length, size, size])
    });
    (Spec::of(Factors::Complex { re, im }, Options::new(&[count], length, 2 * size)), factors)
}

fn product(factors: &[Monomial]) -> Monomial {
    Monomial::product(factors).upper_half()
}

fn assert_products<R: Runtime>(rig: &Rig<R>, rng: &mut StdRng, shape: [usize; 3]) {
    let (spec, factors) = draw(rig, rng, shape, 100);
    let wanted: Vec<_> = factors.chunks(shape[1]).map(product).collect();
    assert!(rig.scaled(&spec) == Monomial::scaled(&wanted), "{shape:?}");
}

fn is_exact<R: Runtime>(mut rig: Rig<R>, family: Family, size: usize) {
    rig.shrink(family, 2 * size);
    (rig.tuning.scan_run, rig.tuning.unit_spare, rig.tuning.cube_spare) = (2, 0, 0);
    let rng = &mut StdRng::seed_from_u64(size as u64);
    for (count, length) in [(1, 1), (1, 2), (1, 5), (1, 25), (1, 49), (2, 13), (7, 17)] {
        assert_products(&rig, rng, [count, length, size]);
        // A scan has many kernels to compile, so one setting takes it.
        if size == 8 {
            let (spec, factors) = draw(&rig, rng, [count, length, size], 2);
            let prefixes = factors.chunks(length).flat_map(|all| (1..=length).map(|n| &all[..n]));
            let wanted = Monomial::dense(&prefixes.map(product).collect::<Vec<_>>());
            assert!(
                rig.values(&yielding(spec, Yield::Every)) == wanted,
                "{count} scans of {length}"
            );
        }
    }
}

/// The results fit one buffer, and their real forms, which are twice as large, do not.
fn crowded<R: Runtime>(mut rig: Rig<R>) {
    let (count, length, size) = (64, 5, 3);
    rig.shrink(Unit, 2 * size);
    rig.gpu.limits.buffer_bytes = (count * 3 * size * size * size_of::<f32>()) as u64;
    // The result is plain, since the exponents of a scaled one's entries are as large as its real form.
    let (spec, factors) = draw(&rig, &mut StdRng::seed_from_u64(0), [count, length, size], 2);
    let wanted = Monomial::dense(&factors.chunks(length).map(product).collect::<Vec<_>>());
    assert!(rig.values(&yielding(spec, Yield::Last)) == wanted);
}

/// The product of 2^70, 2^70·i and 1 is past the range of f32. The gradient of its mantissa's imaginary
/// part, by each factor's real and imaginary parts, is the imaginary and real part of the mantissa over it.
fn gradient<R: Runtime>(rig: Rig<R>) {
    let (large, shape) = (2f64.powi(70), [1, 3, 1, 1]);
    let [re, im] = [[large, 0.0, 1.0], [0.0, large, 0.0]].map(|part| rig.floats(&part, &shape));
    let spec = Spec::of(Factors::Complex { re, im }, Options::new(&[1], 3, 2));
    let spec = yielding(spec, Yield::Scaled);
    let out = rig.run(&spec);
    let [zero, mantissa] = rig.download(out.values)[..] else { panic!("it is one number") };
    assert!(zero == 0.0 && mantissa.is_normal());

    let (values, wanted) = (rig.floats(&[0.0, 1.0], &[1, 1, 2]), spec.floats().map(|_| true));
    let upstream = Upstream { values, scale: Scale::Rows(out.exponents.unwrap()) };
    let got = gradients(&rig.gpu, &rig.tuning, &Chains::new(spec), upstream, wanted).unwrap();
    assert_eq!(rig.download(got.matrices.unwrap()), [mantissa / large, 0.0, mantissa]);
    assert_eq!(rig.download(got.imaginary.unwrap()), [0.0, mantissa / large, 0.0]);
}
