//! Complex factors, against a plain loop of complex arithmetic.

use burn_chain::ComplexPartial;
use burn_chain::Side::{self, Left, Right};
use num_complex::Complex64;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use crate::support::*;

const SIZE: usize = 3;
const SIDES: [(Side, &str); 2] = [(Right, "right"), (Left, "left")];

/// Small whole parts, so that every type holds them.
fn draw(seed: u64, count: usize) -> Vec<Complex64> {
    let mut random = Random::seed_from_u64(seed);
    let mut part = || f64::from(random.random_range(-8..=8)) / 8.0;
    (0..count).map(|_| Complex64::new(part(), part())).collect()
}

fn parts(values: &[Complex64]) -> Vec<f64> {
    values.iter().flat_map(|z| [z.re, z.im]).collect()
}

/// A matrix, or a vector, after some more factors.
fn after(first: &[Complex64], factors: &[Complex64], side: Side) -> Vec<Complex64> {
    let times = |left: &[Complex64], right: &[Complex64]| -> Vec<Complex64> {
        let columns = right.len() / SIZE;
        let entry = |at: usize| {
            (0..SIZE)
                .map(|k| left[at / columns * SIZE + k] * right[k * columns + at % columns])
                .sum()
        };
        (0..left.len() / SIZE * columns).map(entry).collect()
    };
    factors.chunks(SIZE * SIZE).fold(first.to_vec(), |state, factor| match side {
        Right => times(&state, factor),
        Left => times(factor, &state),
    })
}

fn product(factors: &[Complex64], side: Side) -> Vec<Complex64> {
    let (first, rest) = factors.split_at(SIZE * SIZE);
    after(first, rest, side)
}

/// Writes a table of 4 and some indices, and returns the factors.
pub fn save(folder: &Folder, descr: &str, length: usize) -> Vec<Complex64> {
    let (table, mut random) = (draw(1, 4 * SIZE * SIZE), Random::seed_from_u64(2));
    let indices: Vec<u8> = (0..length).map(|_| random.random_range(0..4)).collect();
    folder.write("t.npy", npy::array(descr, &[4, SIZE, SIZE], &parts(&table)));
    folder.write("i.npy", [npy::header(1, "|u1", false, &[length]), indices.clone()].concat());
    indices
        .iter()
        .flat_map(|&at| &table[usize::from(at) * SIZE * SIZE..][..SIZE * SIZE])
        .copied()
        .collect()
}

#[track_caller]
fn printed(run: &Run) -> ComplexPartial {
    run.assert_says(0, "complex matrices");
    serde_json::from_str(&run.stdout).unwrap()
}

fn plain(product: &ComplexPartial) -> Vec<Complex64> {
    let value = |(mantissa, exponent): (f64, i64)| mantissa * (exponent as f64).exp2();
    product.entries().into_iter().map(|[re, im]| Complex64::new(value(re), value(im))).collect()
}

#[track_caller]
fn assert_near(got: &[Complex64], expected: &[Complex64], share: f64) {
    let peak = expected.iter().map(|z| z.norm()).fold(0.0, f64::max);
    let close = got.iter().zip(expected).all(|(x, y)| (x - y).norm() <= share * peak);
    assert!(close && got.len() == expected.len(), "got {got:?}, expected {expected:?}");
}

/// Checks the result of a job on files of complex128 that [`save`] wrote.
#[track_caller]
pub fn assert_is_the_product(run: &Run, factors: &[Complex64], side: Side) {
    assert_near(&plain(&printed(run)), &product(factors, side), 1e-12);
}

fn reported(run: &Run, label: &str) -> f64 {
    run.stderr.lines().find_map(|line| line.strip_prefix(label)).unwrap().trim().parse().unwrap()
}

#[test]
fn a_table_gives_the_product_on_every_backend() {
    let folder = Folder::new();
    let factors = save(&folder, "<c8", 40);
    for backend in backends() {
        for (side, name) in SIDES {
            let run = folder.product(&format!("{INDEXED} --side {name} --backend {backend}"));
            let (got, expected) = (printed(&run), product(&factors, side));
            assert_eq!((got.factors(), got.size(), got.side()), (40, SIZE, side));
            assert_near(&plain(&got), &expected, 1e-5);
        }
    }
}

#[test]
fn a_stack_in_any_layout_gives_an_array_and_its_logarithms() {
    let (folder, factors) = (Folder::new(), draw(3, 5 * SIZE * SIZE));
    let shape = [5, SIZE, SIZE];
    let [re, im] = [0, 1].map(|part| {
        npy::fortran(&parts(&factors).into_iter().skip(part).step_by(2).collect::<Vec<_>>(), SIZE)
    });
    let fortran: Vec<_> = re.into_iter().zip(im).flat_map(<[f64; 2]>::from).collect();
    for (contents, written) in [
        (npy::array("<c8", &shape, &parts(&factors)), "<c8"),
        (npy::array(">c16", &shape, &parts(&factors)), "<c16"),
        ([npy::header(1, ">c8", true, &shape), npy::entries(">c8", &fortran)].concat(), "<c8"),
    ] {
        folder.write("f.npy", contents);
        for (side, name) in SIDES {
            let run = folder.product(&format!("--factors f.npy --side {name} --out r.npy"));
            run.assert_says(0, "3×3");
            // Five such factors multiply with no rounding.
            let (expected, saved) = (product(&factors, side), folder.read("r.npy"));
            let header = npyz::NpyHeader::from_reader(&saved[..]).unwrap();
            assert_eq!(
                (header.shape(), header.dtype().descr()),
                (&[3, 3][..], format!("'{written}'"))
            );
            assert!(saved.ends_with(&npy::entries(written, &parts(&expected))), "{run:#?}");
            for (label, step) in [("log|sum|", 1), ("log|trace|", SIZE + 1)] {
                let sum: Complex64 = expected.iter().step_by(step).sum();
                assert!((reported(&run, label) - sum.norm().ln()).abs() < 1e-12, "{run:#?}");
            }
        }
    }
}

#[test]
fn a_start_may_be_complex_or_real() {
    let (folder, start) = (Folder::new(), draw(4, SIZE));
    let (factors, real) = (save(&folder, "<c16", 40), [1.0, -2.0, 3.0]);
    folder.write("complex.npy", npy::array("<c8", &[SIZE], &parts(&start)));
    folder.write("real.npy", npy::array("<i2", &[SIZE], &real));
    for (file, start) in [("complex", start), ("real", real.map(Complex64::from).into())] {
        for (side, name) in SIDES {
            let got =
                printed(&folder.product(&format!("{INDEXED} --side {name} --start {file}.npy")));
            assert_near(&plain(&got), &after(&start, &factors, side), 1e-12);
            assert!(got.log_trace().is_err());
        }
    }
}

#[test]
fn a_checkpoint_resumes_and_knows_a_real_job_from_a_complex_one() {
    let folder = Folder::new();
    let factors = save(&folder, "<c16", 40);
    let text: String =
        folder.read("i.npy").iter().rev().take(40).rev().map(|at| format!("{at}\n")).collect();
    folder.piped(PIPED, &text[..30]).assert_says(0, "complex");
    let run = folder.piped(PIPED, &text);
    run.assert_says(0, "after 15");
    assert_is_the_product(&run, &factors, Right);
    folder.write("t.npy", npy::array("<f8", &[4, SIZE, SIZE], &[1.0; 36]));
    folder.piped(PIPED, &text).assert_refused(1, "3×3 complex matrices, not 3×3 matrices");
}

/// The product of [[1, i], [0, 1]] and 1,001 of diag(2i, ½) is [[2^1001·i, 2^-1001·i], [0, 2^-1001]].
#[test]
fn a_result_beyond_the_range_is_stored_with_every_part() {
    let folder = Folder::new();
    let steps = [0.0, 2.0, 0.0, 0.0, 0.0, 0.0, 0.5, 0.0].repeat(1001);
    for (name, corner, shear) in
        [("right", 1, [0.0, 1.0, 0.0, 0.0]), ("left", 2, [0.0, 0.0, 0.0, 1.0])]
    {
        let factors = [&[1.0, 0.0], &shear[..], &[1.0, 0.0], &steps].concat();
        folder.write("f.npy", npy::array("<c8", &[1002, 2, 2], &factors));
        let run = folder.product(&format!("--factors f.npy --side {name} --out {name}.npy"));
        run.assert_refused(1, "would overflow f32");
        let stored = folder.json(&format!("{name}.json"));
        assert_eq!(stored["exponents"], json!([1002, -1000]));
        assert_eq!(stored["faint"], json!([[4 + corner, "0.5", -1000]]));
        assert_eq!(
            (&stored["imaginary"][0], &stored["mantissa"][3]),
            (&json!("0.5"), &json!("0.5"))
        );

        let got: ComplexPartial = serde_json::from_value(stored.clone()).unwrap();
        assert_eq!(got.entries()[corner], [(0.0, 0), (0.5, -1000)]);
        let binary = rmp_serde::to_vec(&got).unwrap();
        assert_eq!(rmp_serde::from_slice::<ComplexPartial>(&binary).unwrap(), got);
        for (field, value, message) in [
            ("/imaginary", json!([]), "loads as a `Partial`"),
            ("/imaginary/0", json!("0.75"), "is damaged"),
            ("/faint/0/0", json!(u64::MAX), "is damaged"),
            ("/exponents/0", json!(i64::MIN), "is damaged"),
            ("/size", json!(3), "expected 3"),
        ] {
            let mut spoilt = stored.clone();
            *spoilt.pointer_mut(field).unwrap() = value;
            let error = serde_json::from_value::<ComplexPartial>(spoilt).unwrap_err().to_string();
            assert!(error.contains(message), "{field}: {error}");
        }
    }
}

/// This factor is Hermitian, with eigenvalues 3 and 1.
#[test]
fn the_spectrum_has_each_exponent_once() {
    let (folder, factor) = (Folder::new(), [2.0, 0.0, 0.0, 1.0, 0.0, -1.0, 2.0, 0.0]);
    folder.write("f.npy", npy::array("<c16", &[100, 2, 2], &factor.repeat(100)));
    let run = folder.product("--factors f.npy --spectrum");
    let got: Vec<_> = run.stdout.lines().map(|line| line.parse::<f64>().unwrap().into()).collect();
    assert_near(&got, &[3f64.ln().into(), 0.0.into()], 1e-9);
    assert!((reported(&run, "log|det|") - 100.0 * 3f64.ln()).abs() < 1e-7, "{run:#?}");
}

#[test]
fn complex_numbers_are_refused_where_they_have_no_meaning() {
    let (folder, _) = Chain::exact(13, 2, 3).in_folder();
    folder.write("z.npy", npy::array("<c8", &[2], &[1.0, 0.0, 0.0, 0.0]));
    let run = folder.product("--table t.npy --indices z.npy");
    run.assert_refused(1, "z.npy: it holds complex numbers, expected whole ones");
    let run = folder.product(&format!("{INDEXED} --start z.npy"));
    run.assert_refused(1, "z.npy: it is complex and t.npy is real");
    folder.write("f.npy", npy::array("<c16", &[2, 1, 1], &[1.0, 0.0, 1.0, 1e300]));
    folder.product("--factors f.npy --dtype f32").assert_refused(1, "matrix 1 holds 1e300");
    folder.write("f.npy", npy::array("<f4", &[1, 1], &[1.0]));
    let error = folder.product("--factors f.npy").partial().to_complex().unwrap_err();
    assert!(error.to_string().contains("an even size"), "{error}");
}
