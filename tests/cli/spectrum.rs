//! `--spectrum`.

use crate::support::*;

#[test]
fn the_exponents_of_a_table_and_of_a_stack_are_printed_and_saved() {
    let (folder, cat) = (Folder::new(), [2.0, 1.0, 1.0, 1.0]);
    folder.write("t.npy", npy::array("<f4", &[2, 2, 2], &[cat, [0.5, 0.0, 0.0, 0.5]].concat()));
    folder.write("f.npy", npy::array("<f8", &[100, 2, 2], &cat.repeat(100)));
    let (growth, shrinking) = (0.962_423_650_119, 0.5f64.ln());
    let halved = [(growth + shrinking) / 2.0, (shrinking - growth) / 2.0];
    for (flags, expected) in
        [("--factors f.npy", [growth, -growth]), ("--table t.npy --indices - --side left", halved)]
    {
        let run = folder.piped(&format!("{flags} --spectrum --out s.npy"), "0 1 ".repeat(3000));
        run.assert_says(0, "log|det|");
        let printed: Vec<f64> = run.stdout.lines().map(|line| line.parse().unwrap()).collect();
        assert!(printed.iter().zip(expected).all(|(x, y)| (x - y).abs() < 1e-8), "{run:#?}");
        let saved = npyz::NpyFile::new(&folder.read("s.npy")[..]).unwrap().into_vec::<f64>();
        assert_eq!((saved.unwrap(), printed.len()), (printed.clone(), 2));
    }
}

#[test]
fn what_has_no_spectrum_is_refused() {
    let folder = Folder::new();
    folder.write("f.npy", npy::array("<f4", &[0, 2, 2], &[]));
    folder.product("--factors f.npy --spectrum").assert_refused(1, "f.npy: it holds no factors");
    folder.product("--factors f.npy --spectrum --out s.json").assert_refused(1, "a .npy file");
    for flag in ["--start f.npy", "--checkpoint c", "--mpi"] {
        folder
            .product(&format!("--factors f.npy --spectrum {flag}"))
            .assert_refused(2, "--spectrum");
    }
}
