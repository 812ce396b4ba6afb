//! Files as people save them give the right product.

use burn_chain::Side::{Left, Right};

use crate::support::*;

const TYPES: [&str; 11] = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"];

#[test]
fn both_sources_and_sides_are_right_on_every_backend() {
    let (folder, chain) = Chain::exact(1, 4, 300).in_folder();
    chain.save_factors(&folder);
    for backend in backends() {
        let run = |flags| folder.product(&format!("{flags} --backend {backend}")).partial();
        chain.assert_is(&run(INDEXED), Right);
        chain.assert_is(&run("--factors f.npy --side left --precision fast"), Left);
    }
}

#[test]
#[cfg_attr(target_os = "macos", ignore = "Metal has no f64")]
fn f64_is_right_on_every_backend() {
    let (folder, chain) = Chain::dense(2, 3, 30).in_folder();
    for backend in backends() {
        let run = folder.product(&format!("{INDEXED} --side left --backend {backend}"));
        chain.assert_is(&run.partial(), Left);
    }
}

#[test]
fn every_type_order_and_header_version_is_read() {
    let folder = Folder::new();
    let orders = TYPES.iter().flat_map(|name| [format!("<{name}"), format!(">{name}")]);
    for (case, descr) in orders.enumerate() {
        let mut chain = Chain::exact(case as u64, 3, 9);
        let signed = |x: &mut f64| *x = if descr.contains('u') { x.abs() } else { *x } * 3.0;
        chain.table.iter_mut().flatten().for_each(signed);
        chain.save(&folder);
        let version = case as u8 % 3 + 1;

        for fortran in [false, true] {
            let values = if fortran { npy::fortran(&chain.factors(), 3) } else { chain.factors() };
            let header = npy::header(version, &descr, fortran, &[9, 3, 3]);
            folder.write("f.npy", [header, npy::entries(&descr, &values)].concat());
            chain.assert_is(&folder.product("--factors f.npy").partial(), Right);
        }
        let shape = [&[9][..], &[9, 1], &[1, 9]][case / 2 % 3];
        let header = npy::header(version, &descr, case % 4 == 0, shape);
        folder.write("i.npy", [header, npy::entries(&descr, &chain.numbers())].concat());
        chain.assert_is(&folder.product(INDEXED).partial(), Right);
    }
}

#[test]
fn booleans_and_a_header_from_python_2_are_read() {
    let (folder, mut chain) = (Folder::new(), Chain::exact(3, 4, 20));
    chain.indices.iter_mut().for_each(|index| *index %= 2);
    chain.save(&folder);
    let header = npy::framed(1, "{'descr': '|b1', 'fortran_order': False, 'shape': (20L,), }");
    folder.write("i.npy", [header, npy::entries("|b1", &chain.numbers())].concat());
    chain.assert_is(&folder.product(INDEXED).partial(), Right);
}

#[test]
fn the_type_follows_the_file_unless_it_is_named() {
    let folder = Folder::new();
    folder.write("f.npy", npy::array("<f8", &[1, 1, 1], &[0.1]));
    for (flag, expected) in [("", 0.1), ("--dtype f64", 0.1), ("--dtype f32", f64::from(0.1f32))] {
        let run = folder.product(&format!("--factors f.npy {flag}"));
        assert_eq!(plain(&run.partial()), [expected]);
    }
    folder.write("f.npy", npy::array("<f4", &[2, 1, 1], &[4097.0; 2]));
    assert_eq!(plain(&folder.product("--factors f.npy").partial()), [16_785_408.0]);
    assert_eq!(plain(&folder.product("--factors f.npy --dtype f64").partial()), [16_785_409.0]);
}

#[test]
fn text_comes_from_a_file_or_a_pipe_and_may_count_from_one() {
    let (folder, mut chain) = (Folder::new(), Chain::exact(4, 5, 0));
    chain.indices = vec![3, 0, 6, 3, 1, 2, 5];
    chain.save(&folder);
    let text = "\u{feff}# by hand\r\nstate\r\n3, 0;6\r\n\r\n3.0\t1.000e+00 # two more\r\n2 5";
    folder.write("i.csv", text);
    chain.assert_is(&folder.product("--table t.npy --indices i.csv --flatten").partial(), Right);

    let piped = |flag, input: &[u8]| {
        folder.piped(&format!("--table t.npy --indices - {flag}"), input).partial()
    };
    chain.assert_is(&piped("--flatten", text.as_bytes()), Right);
    chain.assert_is(&piped("", &folder.read("i.npy")), Right);
    chain.assert_is(&piped("--one-based", b"4 1 7 4 2 3 6"), Right);
    let from_one = npy::array("<f8", &[1, 7], &[4.0, 1.0, 7.0, 4.0, 2.0, 3.0, 6.0]);
    chain.assert_is(&piped("--one-based", &from_one), Right);
}

#[test]
fn a_single_matrix_is_a_stack_of_one() {
    let folder = Folder::new();
    for (fortran, values) in [(false, [1.0, 2.0, 0.0, 1.0]), (true, [1.0, 0.0, 2.0, 1.0])] {
        let header = npy::header(1, "<f4", fortran, &[2, 2]);
        folder.write("m.npy", [header, npy::entries("<f4", &values)].concat());
        assert_eq!(plain(&folder.product("--factors m.npy").partial()), [1.0, 2.0, 0.0, 1.0]);
        let cubed = folder.piped("--table m.npy --indices -", "0 0 0").partial();
        assert_eq!(plain(&cubed), [1.0, 6.0, 0.0, 1.0]);
    }
}

#[test]
fn no_factors_give_the_identity() {
    let (folder, chain) = Chain::exact(5, 3, 0).in_folder();
    chain.save_factors(&folder);
    for flags in [INDEXED, "--factors f.npy"] {
        chain.assert_is(&folder.product(flags).partial(), Right);
    }
}

#[test]
fn indices_of_several_pieces_keep_their_order() {
    let (folder, chain) = Chain::exact(6, 4, 140_000).in_folder();
    let from_file = folder.product(INDEXED).partial();
    chain.assert_is(&from_file, Right);
    assert_eq!(folder.piped("--table t.npy --indices -", chain.text()).partial(), from_file);
}

#[test]
fn factors_of_several_pieces_keep_their_order() {
    // As f64, 256 of these fill a piece.
    let (folder, chain) = (Folder::new(), Chain::exact(7, 91, 259));
    let table: Vec<_> = chain.table.iter().map(|matrix| npy::entries("|i1", matrix)).collect();
    let mut file = npy::header(1, "|i1", false, &[259, 91, 91]);
    chain.indices.iter().for_each(|&index| file.extend_from_slice(&table[index]));
    chain.assert_is(&folder.piped("--factors - --dtype f64", file).partial(), Right);
}
