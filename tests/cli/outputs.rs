//! The result goes where it was asked for, or else somewhere safe.

use burn_chain::Side;

use crate::support::*;

#[test]
fn json_holds_the_partial_and_npy_the_plain_product() {
    let (folder, mut chain) = (Folder::new(), Chain::exact(20, 3, 8));
    // Rows and columns then differ in scale.
    chain.table.iter_mut().for_each(|matrix| matrix[..3].iter_mut().for_each(|x| *x *= 4.0));
    chain.save(&folder);
    for (side, flags, descr) in
        [(Side::Right, "--side right", "<f4"), (Side::Left, "--side left --dtype f64", "<f8")]
    {
        for out in ["r.json", "r.npy"] {
            let run = folder.product(&format!("{INDEXED} {flags} --out {out}"));
            run.assert_says(0, "factors    8\n");
            assert_eq!(run.stdout, "");
        }
        chain.assert_is(&folder.partial("r.json"), side);

        let bytes = folder.read("r.npy");
        let file = npyz::NpyFile::new(&bytes[..]).unwrap();
        assert_eq!((file.shape(), file.order()), (&[3, 3][..], npyz::Order::C));
        assert_eq!(file.dtype().descr(), format!("'{descr}'"));
        let values = match descr {
            "<f4" => file.into_vec::<f32>().unwrap().into_iter().map(f64::from).collect(),
            _ => file.into_vec::<f64>().unwrap(),
        };
        assert_eq!(values, chain.product(side));
    }
    assert_eq!(folder.names(), ["i.npy", "r.json", "r.npy", "t.npy"]);
}

#[test]
fn a_product_out_of_range_goes_to_json_and_overwrites_nothing() {
    for (descr, factor, most, fault) in [
        ("<f4", 2.0, 127, "overflow f32"),
        ("<f4", 0.5, 126, "underflow f32"),
        ("<f8", 2.0, 1023, "overflow f64"),
        ("<f8", 0.5, 1022, "underflow f64"),
    ] {
        let folder = Folder::new();
        let power = |count: usize| {
            folder.write("f.npy", npy::array(descr, &[count, 1, 1], &vec![factor; count]));
            folder.product("--factors f.npy --out r.npy")
        };
        assert_eq!(power(most).code, Some(0));
        let last_good = folder.read("r.npy");
        assert!(last_good.ends_with(&npy::entries(descr, &[factor.powi(most as i32)])));

        for (count, spare) in [(most + 1, "r.json"), (most + 2, "r.1.json")] {
            let run = power(count);
            run.assert_refused(1, fault);
            run.assert_says(1, &format!("the result is in {spare}"));
            let exponent = count as i64 * factor.log2() as i64 + 1;
            assert_eq!(folder.partial(spare).exponents(), [exponent]);
        }
        assert_eq!(folder.read("r.npy"), last_good);
    }
}

#[test]
fn a_nan_is_written_and_pointed_out() {
    let folder = Folder::new();
    folder.write("f.npy", npy::array("<f4", &[2, 1, 1], &[2.0, f64::NAN]));
    folder.product("--factors f.npy --out r.npy").assert_says(0, "the product holds NaN");
    assert!(f32::from_le_bytes(*folder.read("r.npy").last_chunk().unwrap()).is_nan());
}

#[test]
fn a_file_that_cannot_be_written_is_refused_before_the_work() {
    let (folder, _) = Chain::exact(21, 3, 8).in_folder();
    for (flags, message) in [
        ("--out absent/r.json", "cannot write absent/r.json"),
        ("--checkpoint absent/c", "cannot write absent/c"),
        ("--checkpoint .", "not a regular file"),
        ("--out ./t.npy", "the same file"),
        ("--checkpoint i.npy", "the same file"),
        ("--checkpoint r.json --out r.json", "the same file"),
    ] {
        let run = folder.product(&format!("{INDEXED} {flags}"));
        run.assert_refused(1, message);
        assert!(!run.stderr.contains("device"), "{run:#?}");
    }
    assert_eq!(folder.names(), ["i.npy", "t.npy"]);
}

#[test]
#[cfg(unix)]
fn a_symbolic_link_is_written_through() {
    let (folder, chain) = Chain::exact(23, 3, 8).in_folder();
    std::fs::create_dir(folder.0.join("disk")).unwrap();
    folder.write("disk/r.json", "an older result");
    for name in ["c", "r.json"] {
        std::os::unix::fs::symlink(format!("disk/{name}"), folder.0.join(name)).unwrap();
    }
    folder.product(&format!("{INDEXED} --checkpoint c --out r.json")).assert_says(0, "factors");
    chain.assert_is(&folder.partial("disk/r.json"), Side::Right);
    assert_eq!(folder.json("disk/c")["progress"]["product"], folder.json("r.json"));
    assert!(folder.0.join("c").is_symlink() && folder.0.join("r.json").is_symlink());
}

#[test]
#[cfg(unix)]
fn with_no_room_for_the_result_it_is_printed() {
    let (folder, chain) = Chain::exact(22, 20, 8).in_folder();
    let run = folder.cramped(&format!("{INDEXED} --out r.npy"));
    run.assert_says(1, "the result is on standard output instead");
    chain.assert_is(&serde_json::from_str(&run.stdout).unwrap(), Side::Right);
    assert_eq!(folder.names(), ["i.npy", "t.npy"]);
}
