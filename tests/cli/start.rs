//! `--start`, and the logarithms that every job prints.

use burn_chain::Side::{Left, Right};

use crate::support::*;

/// The number on the line of standard error that starts with `label`, if there is one.
fn printed(run: &Run, label: &str) -> Option<f64> {
    let line = run.stderr.lines().find_map(|line| line.strip_prefix(label))?;
    Some(line.trim().parse().unwrap())
}

#[track_caller]
fn assert_prints(run: &Run, label: &str, expected: f64) {
    assert!(printed(run, label).is_some_and(|x| (x - expected).abs() < 1e-12), "{run:#?}");
}

#[test]
fn a_vector_is_carried_on_every_backend() {
    let (folder, chain) = Chain::exact(70, 4, 300).in_folder();
    chain.save_factors(&folder);
    chain.save_start(&folder);
    for backend in backends() {
        for (flags, side) in [(INDEXED, Right), ("--factors f.npy --side left", Left)] {
            let run = folder.product(&format!("{flags} --start v.npy --backend {backend}"));
            assert_eq!(plain(&run.partial()), chain.carried(side), "{flags} on {backend}");
        }
    }
}

#[test]
fn the_logarithms_are_printed_wherever_the_result_goes() {
    let folder = Folder::new();
    folder.write("f.npy", npy::array("<f4", &[200, 2, 2], &[2.0; 800]));
    folder.write("v.npy", npy::array("<i4", &[2], &[1.0, -4.0]));
    let growth = 200.0 * 4f64.ln();
    // The result does not fit in the last file.
    for out in ["", "--out r.json", "--out r.npy"] {
        let run = folder.product(&format!("--factors f.npy {out}"));
        assert_prints(&run, "log|sum|", growth + 2f64.ln());
        assert_prints(&run, "log|trace|", growth);

        let run = folder.product(&format!("--factors f.npy --start v.npy {out}"));
        assert_prints(&run, "log|sum|", growth + 3f64.ln());
        assert_eq!(printed(&run, "log|trace|"), None);
    }
}

#[test]
fn a_row_or_a_column_goes_in_and_a_vector_comes_out() {
    for (size, length) in [(3, 20), (3, 0), (1, 5)] {
        let (folder, chain) = Chain::exact(71, size, length).in_folder();
        for (shape, flag, side) in [([1, size], "left", Left), ([size, 1], "right", Right)] {
            let start = npy::array(">u2", &shape, &[1.0, 2.0, 3.0][..size]);
            let run =
                folder.piped(&format!("{INDEXED} --start - --side {flag} --out r.npy"), start);
            run.assert_says(0, "log|sum|");
            let written = folder.read("r.npy");
            let array = npyz::NpyFile::new(&written[..]).unwrap();
            assert_eq!(array.shape(), [size as u64]);
            let entries = array.into_vec::<f32>().unwrap().into_iter().map(f64::from);
            assert_eq!(entries.collect::<Vec<_>>(), chain.carried(side));
        }
    }
}

#[test]
fn a_start_keeps_entries_outside_the_range_of_the_factors_type() {
    let (folder, chain) = Chain::fading_corner(600).in_folder();
    chain.part(601..1201).save(&folder);
    folder.write("v.npy", npy::array("<f8", &[2], &[600f64.exp2(), 3.0 * (-600f64).exp2()]));
    for backend in backends() {
        let run = folder.product(&format!("{INDEXED} --start v.npy --backend {backend}"));
        run.assert_says(0, "f32 matrices");
        assert_eq!(plain(&run.partial()), [1.0, 3.0]);
    }
}

#[test]
fn a_checkpoint_resumes_only_with_its_own_start() {
    let (folder, chain) = Chain::exact(72, 5, 40).in_folder();
    chain.save_start(&folder);
    let flags = format!("{PIPED} --start v.npy");
    folder.piped(&flags, chain.part(0..17).text()).partial();
    let run = folder.piped(&flags, chain.text());
    run.assert_says(0, "resumed    after 17\n");
    assert_eq!(plain(&run.partial()), chain.carried(Right));

    folder.piped(PIPED, chain.text()).assert_refused(1, "made with --start, not the identity");
    folder.write("v.npy", npy::array("<f8", &[5], &[1.0; 5]));
    folder.piped(&flags, chain.text()).assert_refused(1, "made with another start");

    let flags = format!("{INDEXED} --checkpoint whole");
    folder.product(&flags).partial();
    folder.product(&format!("{flags} --start v.npy")).assert_refused(1, "its start, not --start");
}

#[test]
fn a_bad_start_is_refused_by_name() {
    let (folder, _) = Chain::exact(73, 4, 5).in_folder();
    let flags = format!("{INDEXED} --start v.npy");
    folder.product(&flags).assert_refused(1, "v.npy");
    for shape in [&[3][..], &[2, 2], &[4, 4], &[0], &[]] {
        folder.write("v.npy", npy::array("<f4", shape, &vec![1.0; shape.iter().product()]));
        let message = format!("v.npy: it has shape {shape:?}, expected a start of shape [4]");
        folder.product(&flags).assert_refused(1, &message);
    }
    folder.write("v.npy", "1 2 3 4");
    folder.product(&flags).assert_refused(1, "v.npy: it is not a .npy file");
    folder.product(&format!("{flags} --out v.npy")).assert_refused(1, "names the same file");
    folder.product("--table t.npy --indices - --start -").assert_refused(1, "standard input");
}
