//! Bad input is refused, by name.

use rand::{RngExt, SeedableRng};

use crate::support::*;

#[test]
fn a_file_that_is_no_stack_of_matrices_is_refused() {
    let folder = Folder::new();
    let good = npy::array("<f4", &[2, 2, 2], &[1.0; 8]);
    let header = |descr, shape: &[usize]| npy::header(1, descr, false, shape);
    let described = |descr: &str| {
        npy::framed(1, &format!("{{'descr': {descr}, 'fortran_order': False, 'shape': (1,)}}"))
    };
    for (contents, message) in [
        (Vec::new(), "it is cut off after 0 bytes"),
        (good[..40].to_vec(), "it is cut off after 40 bytes, in its header"),
        (good[..good.len() - 1].to_vec(), "it is cut off: its header claims 32 bytes"),
        (good.repeat(2), "it has more than one array's data"),
        (header("<f4", &[1 << 40, 100, 100]), "it is cut off: its header claims 43980465111040000"),
        (header("<f4", &[1 << 40, 1 << 20, 1 << 20]), "its header claims more than 2^64 bytes"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff".to_vec(), "its header claims to be 4294967295 bytes"),
        (npy::header(4, "<f4", false, &[0, 1, 1]), "it has .npy version 4.0"),
        (npy::framed(1, "{'descr': "), "its header cannot be read"),
        (b"PK\x03\x04rest".to_vec(), "it is a zip archive that is damaged"),
        (b"\x80\x04\x95rest".to_vec(), "it is a Python pickle"),
        (b"1 0\n0 1\n".to_vec(), "it is not a .npy file"),
        (header("|O", &[1, 1, 1]), "it holds pickled Python objects"),
        (header("<f12", &[0, 1, 1]), "it holds long doubles"),
        (header("<c24", &[0, 1, 1]), "it holds long doubles"),
        (header("<c32", &[0, 1, 1]), "it holds long doubles"),
        (header("<U3", &[0, 1, 1]), "it holds strings"),
        (described("[('a', '<f4')]"), "it holds records"),
        (described(&"[".repeat(200)), "its header describes records"),
        (npy::array("<f4", &[2, 3], &[1.0; 6]), "it has shape [2, 3], expected square"),
        (npy::array("<f4", &[], &[1.0]), "it has shape [], expected square"),
        (header("<f4", &[3, 0, 0]), "it has shape [3, 0, 0], expected square"),
        (
            npy::array("<f4", &[2, 2, 3], &[1.0; 12]),
            "it has shape [2, 2, 3], expected square matrices as [n, d, d] or one as [d, d]; move",
        ),
        (npy::array("<f8", &[2, 1, 1], &[1.0, 1e300]), "matrix 1 holds 1e300, which is too large"),
        (
            npy::array("<f8", &[2, 2, 2], &[1.0, 0.0, 1e-60, 0.0, 0.0, -1e-50, 1e-60, 0.0]),
            "matrix 1 holds nothing larger than 1e-50, which is too small for f32",
        ),
    ] {
        folder.write("f.npy", contents);
        let run = folder.product("--factors f.npy --dtype f32");
        run.assert_refused(1, &format!("error: f.npy: {message}"));
    }
    folder.write("f.npy", header("<f4", &[0, 1 << 28, 1 << 28]));
    folder.product("--factors f.npy").assert_refused(1, "a side of 268435456 is too large");
    folder.product("--factors absent.npy").assert_refused(1, "error: absent.npy: ");
}

#[test]
#[cfg(target_os = "linux")]
fn matrices_too_large_for_memory_are_refused_by_the_limit() {
    let (folder, _) = Chain::exact(12, 2, 0).in_folder();
    let room = "too large for the 2.00 GiB of memory that this process may use";
    folder.write("f.npy", npy::header(1, "<f4", false, &[0, 20_000, 20_000]));
    let run = folder.limited("-v 2097152", "--factors f.npy");
    run.assert_refused(1, &format!("f.npy: a side of 20000 is {room}; the limit is 2896"));

    // The table's 2 GiB of zeros take no room on the disk.
    let header = npy::header(1, "<f4", false, &[1 << 21, 16, 16]);
    folder.write("t.npy", &header);
    let table = std::fs::File::options().write(true).open(folder.0.join("t.npy")).unwrap();
    table.set_len(header.len() as u64 + (1 << 31)).unwrap();
    folder.limited("-v 2097152", INDEXED).assert_refused(1, &format!("t.npy: the table is {room}"));
}

#[test]
fn long_doubles_are_refused_with_the_line_that_converts_them() {
    let (folder, _) = Chain::exact(11, 2, 0).in_folder();
    for (flags, shape) in
        [("--factors l.npy", &[1, 1, 1][..]), ("--table t.npy --indices l.npy", &[1])]
    {
        folder.write("l.npy", [npy::header(1, "<f16", false, shape), vec![0; 16]].concat());
        let run = folder.product(flags);
        run.assert_refused(1, "error: l.npy: it holds long doubles");
        run.assert_says(1, "np.save(NEW, np.load(FILE).astype(np.float64))");
    }
}

#[test]
fn a_pipe_is_held_to_its_header() {
    let folder = Folder::new();
    let good = npy::array("<f4", &[2, 2, 2], &[1.0; 8]);
    for (contents, message) in [
        (good[..good.len() - 1].to_vec(), "it is cut off"),
        (npy::header(1, "<f4", false, &[1, 200_000, 200_000]), "a side of 200000 is too large"),
        (good.repeat(2), "it has more than one array's data"),
        (npy::header(1, "<f4", true, &[2, 2, 2]), "an array in Fortran order cannot be read"),
    ] {
        folder
            .piped("--factors -", contents)
            .assert_refused(1, &format!("standard input: {message}"));
    }
}

#[test]
fn a_damaged_header_is_refused_or_read_but_never_a_crash() {
    let (folder, mut rng) = (Folder::new(), Random::seed_from_u64(10));
    let good = npy::array("<f4", &[2, 2, 2], &[1.0; 8]);
    let alphabet = b"0129(),' {}[]:<>fiLT\\\xff\0";
    for _ in 0..60 {
        let mut file = good.clone();
        for _ in 0..rng.random_range(1..3) {
            file[rng.random_range(6..76)] = alphabet[rng.random_range(0..alphabet.len())];
        }
        folder.write("f.npy", &file);
        match folder.product("--factors f.npy") {
            run if run.code == Some(0) => assert_eq!(run.partial().factors(), 2),
            run => run.assert_refused(1, "error: f.npy: "),
        }
    }
}

#[test]
fn an_index_outside_the_table_is_refused_with_its_place() {
    let (folder, _) = Chain::exact(11, 2, 0).in_folder();
    let range = "expected a whole number from 0 to 6 for a table of 7";
    let hint = "if the indices count from 1, pass --one-based";
    for (descr, value, flag, message) in [
        ("|u1", 7.0, "", &*format!("7 at position 70000, {range}; {hint}")),
        ("|u1", 8.0, "", &format!("8 at position 70000, {range}\n")),
        ("|u1", 0.0, "--one-based", "if the indices count from 0, leave out --one-based"),
        ("|i1", -1.0, "", "holds -1 at"),
        ("<i8", 4294967296.0, "", "holds 4294967296 at"),
        ("<f4", 2.5, "", "holds 2.5 at"),
        ("<f4", f64::NAN, "", "holds NaN at"),
    ] {
        let values = [vec![1.0; 70_000], vec![value]].concat();
        folder.write("i.npy", npy::array(descr, &[values.len()], &values));
        folder.product(&format!("{INDEXED} {flag}")).assert_refused(1, message);
    }
    let piped = |input: &[u8]| folder.piped("--table t.npy --indices -", input);
    piped(b"1\n2\n7").assert_refused(1, "standard input: line 3 holds `7`");
    piped(b"\x01\x02\x03").assert_refused(1, "is not text");
    piped(&npy::array("|u1", &[2, 2], &[0.0; 4])).assert_refused(1, "shape [2, 2], expected [n]");

    folder.write("t.npy", npy::array("<f4", &[0, 2, 2], &[]));
    folder.product(INDEXED).assert_refused(1, "t.npy: the table is empty");
}

#[test]
fn flags_that_do_not_go_together_are_refused() {
    let folder = Folder::new();
    for (flags, message) in [
        ("", "--factors"),
        ("--table t.npy", "--indices"),
        ("--indices i.npy", "--table"),
        ("--factors f.npy --table t.npy --indices i.npy", "cannot be used with"),
        ("--factors f.npy --indices i.npy", "cannot be used with"),
        ("--factors f.npy --one-based", "cannot be used with"),
        ("--factors f.npy --column 1", "cannot be used with"),
        ("--table t.npy --indices i.csv --header --no-header", "cannot be used with"),
        ("--table t.npy --indices i.csv --column 1 --flatten", "cannot be used with"),
        ("--table t.npy --indices i.csv --column 0", "columns count from 1"),
        ("--factors f.npy --dtype f16", "f32, f64"),
        ("--factors f.npy --out r.txt", ".json or .npy"),
        ("--factors f.npy --checkpoint-every 1", "--checkpoint <FILE>"),
        ("--factors f.npy --checkpoint c --checkpoint-every nan", "a number of seconds"),
    ] {
        folder.product(flags).assert_refused(2, message);
    }
}

#[test]
#[cfg(not(feature = "mpi"))]
fn a_build_without_mpi_says_so() {
    Folder::new().product("--factors f.npy --mpi").assert_refused(1, "--features cli,mpi");
}
