//! Products of different shapes whose rows span more than their type's range. Each entry is a small
//! whole number times a power of two, and so is each entry of a result, so nothing rounds.

use burn_chain_ops::multi_dot::{Bracketing, gradients, product};
use burn_chain_ops::{Entries, Outputs, Scalar, Scale, Upstream, View, exponent};
use cubecl::prelude::*;
use cubecl::server::Handle;
use libm::scalbn;
use rand::prelude::*;

use crate::rig::Rig;
use crate::{Needs, Test};

const BATCH: [usize; 2] = [2, 3];

pub fn tests<R: Runtime>() -> Vec<Test<R>> {
    let test = |name: &str, run: fn(Rig<R>)| {
        Test::new(format!("multi_dot::{name}"), move |mut rig: Rig<R>| {
            rig.tuning.extended.small_product = 0;
            run(rig);
        })
    };
    let in_f64 = |rig| keeps_graded_lists(Rig { scalar: Scalar::F64, ..rig }, 700);
    vec![
        Test::new("multi_dot::keeps_small_graded_lists", |rig| keeps_graded_lists(rig, 90)),
        test("keeps_graded_lists", |rig| keeps_graded_lists(rig, 90)),
        test("keeps_graded_lists_in_f64", in_f64).needing(Needs::F64),
        test("keeps_a_corner_that_comes_back", keeps_a_corner),
        test("marks_no_list_that_loses_nothing", spares_harmless_lists),
        test("gives_the_same_bits_without_waiting", needs_no_wait),
    ]
}

fn bracket(factors: &[View<Scalar>], shape: impl Fn(usize) -> Vec<usize>) -> Bracketing {
    Bracketing::new(&(0..factors.len()).map(shape).collect::<Vec<_>>())
}

/// Stored exponents, with a zero's as `None`.
fn powers<R: Runtime>(rig: &Rig<R>, stored: &Handle) -> Vec<Option<i32>> {
    let pairs = rig.download_integers(stored.clone());
    pairs.as_chunks().0.iter().map(|&pair| exponent::join(pair).map(|e| e as i32)).collect()
}

/// Checks all three forms of a scaled product whose rows have `columns` entries.
fn assert_scaled<R: Runtime>(rig: &Rig<R>, out: &Outputs<Handle>, wanted: &[f64], columns: usize) {
    let Entries { mantissas, exponents, plain } = out.entries.clone().unwrap();
    let split = wanted.iter().map(|&x| libm::frexp(x)).map(|(m, e)| (m, (m != 0.0).then_some(e)));
    let (wanted_mantissas, wanted_powers): (Vec<_>, Vec<_>) = split.unzip();
    assert_eq!(rig.download(plain), wanted);
    assert_eq!(rig.download(mantissas), wanted_mantissas);
    assert_eq!(powers(rig, &exponents), wanted_powers);

    let tops: Vec<_> =
        wanted_powers.chunks(columns).map(|row| *row.iter().max().unwrap()).collect();
    assert_eq!(powers(rig, out.exponents.as_ref().unwrap()), tops);
    for (at, got) in rig.download(out.values.clone()).into_iter().enumerate() {
        let wanted = scalbn(wanted[at], -tops[at / columns].unwrap_or(0));
        assert!((got - wanted).abs() < f64::from(f32::MIN_POSITIVE), "{got} is not {wanted}");
    }
}

/// Whole numbers, `[..batch, rows, columns]`.
struct Whole {
    shape: Vec<usize>,
    values: Vec<f64>,
}

impl Whole {
    fn new(shape: Vec<usize>, value: impl FnMut(usize) -> f64) -> Self {
        Self { values: (0..shape.iter().product()).map(value).collect(), shape }
    }

    fn at(&self, item: usize, row: usize, column: usize) -> usize {
        let [outer, inner, rows, columns] = self.shape[..] else { unreachable!() };
        ((item / BATCH[1] % outer * inner + item % inner) * rows + row) * columns + column
    }

    /// The entries of `diag(2^-left) · self · diag(2^right)`, or with a `sign` of −1 the opposite.
    fn graded(&self, [left, right]: [&[i32]; 2], sign: i32) -> Vec<f64> {
        let power = |at: usize| right[at % right.len()] - left[at / right.len() % left.len()];
        self.values.iter().enumerate().map(|(at, &x)| scalbn(x, sign * power(at))).collect()
    }
}

/// The product of three factors, and their gradients, as sums over every path through them.
fn by_paths(factors: &[Whole; 3], upstream: &Whole) -> [Whole; 4] {
    let all = [&factors[0], &factors[1], &factors[2], upstream];
    let mut sums = all.map(|whole| Whole::new(whole.shape.clone(), |_| 0.0));
    let ([a, b, c], d) = (factors.each_ref().map(|factor| factor.shape[2]), upstream.shape[3]);
    for n in 0..BATCH[0] * BATCH[1] * a * b * c * d {
        let (item, i, j, k, l) =
            (n / d / c / b / a, n / d / c / b % a, n / d / c % b, n / d % c, n % d);
        let ends = [(i, j), (j, k), (k, l), (i, l)];
        let at = [0, 1, 2, 3].map(|m| all[m].at(item, ends[m].0, ends[m].1));
        for m in 0..4 {
            let others = (0..4).filter(|&other| other != m);
            sums[m].values[at[m]] += others.map(|o| all[o].values[at[o]]).product::<f64>();
        }
    }
    sums
}

/// Every other side is graded by up to `2^±span`, which cancels between neighbouring factors.
fn keeps_graded_lists<R: Runtime>(mut rig: Rig<R>, span: i32) {
    // The longest sums then take several launches.
    rig.gpu.limits.loops = 64;
    let rng = &mut StdRng::seed_from_u64(0);
    let lists = [
        ([2, 3, 4, 3], [[2, 3], [1, 1], [1, 3]]),
        ([5, 70, 2, 4], [[1, 3], [2, 1], [1, 1]]),
        ([3, 2, 90, 2], [[1, 1], [1, 3], [2, 3]]),
    ];
    for (sides, batches) in lists {
        let mut random = |shape| Whole::new(shape, |_| f64::from(rng.random_range(-2..=2)));
        let wholes = [0, 1, 2].map(|n| random([batches[n], [sides[n], sides[n + 1]]].concat()));
        let mut upstream = random([BATCH, [sides[0], sides[3]]].concat());
        let grade = |n: usize, at: usize| (n % 2) as i32 * span * [1, -1, 0][at % 3];
        let grades = [0, 1, 2, 3].map(|n| (0..sides[n]).map(|at| grade(n, at)).collect::<Vec<_>>());
        let (round, ends) =
            (|n: usize| [&grades[n][..], &grades[n + 1]], [&grades[0][..], &grades[3]]);
        let factors =
            [0, 1, 2].map(|n| rig.padded(&wholes[n].graded(round(n), 1), &wholes[n].shape));
        let bracketing = bracket(&factors, |n| wholes[n].shape.clone());

        let run = |scaled| product(&rig.gpu, &rig.tuning, &bracketing, &factors, scaled).unwrap();
        let (out, wanted) = (run(true), by_paths(&wholes, &upstream)[3].graded(ends, 1));
        assert_scaled(&rig, &out, &wanted, sides[3]);
        assert_eq!(rig.download(run(false).values), wanted);

        let (rows, entries) = (out.exponents.unwrap(), out.entries.unwrap().exponents);
        for scale in [Scale::Plain, Scale::Entries(entries), Scale::Rows(rows)] {
            let (shifts, sharers) = match &scale {
                Scale::Plain => (vec![None], usize::MAX),
                Scale::Entries(stored) => (powers(&rig, stored), 1),
                Scale::Rows(stored) => (powers(&rig, stored), sides[3]),
            };
            let mut given = upstream.graded(ends, -1);
            for (at, value) in given.iter_mut().enumerate() {
                *value = scalbn(*value, shifts[at / sharers].unwrap_or(0));
                // The gradient by a mantissa far below its row's largest may be out of range.
                if value.abs() > scalbn(1.0, span + 20) || value.abs() < scalbn(1.0, -span - 20) {
                    (*value, upstream.values[at]) = (0.0, 0.0);
                }
            }
            let given = Upstream { values: rig.padded(&given, &upstream.shape), scale };
            let got = gradients(&rig.gpu, &rig.tuning, &bracketing, &factors, given, &[true; 3]);
            let wanted = by_paths(&wholes, &upstream);
            for (n, got) in got.unwrap().into_iter().enumerate() {
                let wanted = wanted[n].graded(round(n), -1);
                assert_eq!(rig.download(got.unwrap()), wanted, "factor {n} of {sides:?}");
            }
        }
    }
}

fn keeps_a_corner<R: Runtime>(rig: Rig<R>) {
    let matrix = |values: &[f64]| rig.floats(values, &[2, 2]);
    let lone = [1e25_f32, 1e-25, 0.0, 1.0].map(f64::from);
    let (shear, up, down) = ([1.0, 1.0, 0.0, 1.0], [2.0, 0.0, 0.0, 0.5], [0.5, 0.0, 0.0, 2.0]);
    let long = [vec![matrix(&shear)], vec![matrix(&up); 120], vec![matrix(&down); 120]].concat();
    for (factors, wanted) in [(&vec![matrix(&lone)], lone), (&long, shear)] {
        let bracketing = bracket(factors, |_| vec![2, 2]);
        let out = product(&rig.gpu, &rig.tuning, &bracketing, factors, true).unwrap();
        assert_scaled(&rig, &out, &wanted, 2);
    }

    // The sum of the product's entries, by the shear and by the last factor.
    let wanted: Vec<_> = (0..long.len()).map(|at| at % 240 == 0).collect();
    let (bracketing, values) = (bracket(&long, |_| vec![2, 2]), rig.ones(&[2, 2]));
    let upstream = Upstream { values, scale: Scale::Plain };
    let got = gradients(&rig.gpu, &rig.tuning, &bracketing, &long, upstream, &wanted).unwrap();
    let got: Vec<_> = got.into_iter().flatten().map(|got| rig.download(got)).collect();
    assert_eq!(got, [[1.0; 4], [2.0, 2.0, 1.0, 1.0]]);
}

fn spares_harmless_lists<R: Runtime>(rig: Rig<R>) {
    let (faint, dense) = (scalbn(1.0, -120), [1.0, 2.0, 3.0, 4.0]);
    let is_marked = |matrices: [[f64; 4]; 2]| {
        let ((gpu, meter), factors) =
            (rig.metered(), matrices.map(|all| rig.floats(&all, &[2, 2])));
        product(&gpu, &rig.tuning, &bracket(&factors, |_| vec![2, 2]), &factors, true).unwrap();
        meter.reasons() != 0
    };
    assert!(!is_marked([[1.0, 1.0, 0.0, 1.0]; 2]), "triangular factors");
    assert!(!is_marked([dense, [1.0, faint, faint, 1.0]]), "faint terms of sums that are not");
    assert!(!is_marked([[f64::NAN, 1e30, 0.0, f64::INFINITY], [1.0, 0.0, 0.0, 1.0]]), "NaN and ∞");
    assert!(is_marked([[1.0, faint, 0.0, 1.0], [1.0, 0.0, 0.0, faint]]), "a sum that underflows");
}

/// A card launches the repair of a short list unseen, and a software adapter only if it is needed.
fn needs_no_wait<R: Runtime>(mut rig: Rig<R>) {
    let rng = &mut StdRng::seed_from_u64(0);
    for span in [0, 90] {
        // These sums round, and the two arithmetics add their terms in different orders.
        let mut entry = |at: usize| scalbn(rng.random_range(1.0..2.0), span * [1, -1][at % 2]);
        let left: Vec<_> = (0..200).map(|_| entry(0) * scalbn(1.0, -span)).collect();
        let right: Vec<_> = (0..200).map(entry).collect();
        let factors = [rig.floats(&left, &[2, 100]), rig.floats(&right, &[100, 2])];
        let bracketing = Bracketing::new(&[vec![2, 100], vec![100, 2]]);
        let [waiting, unseen] = [1000, usize::MAX].map(|loops| {
            rig.gpu.limits.loops = loops;
            let out = product(&rig.gpu, &rig.tuning, &bracketing, &factors, false).unwrap();
            rig.download(out.values)
        });
        assert!(waiting == unseen && !unseen.contains(&0.0), "{unseen:?} is not {waiting:?}");
    }
}
