//! Files of NumPy's `longdouble`. The bits of x86-64's values are those that NumPy writes.

use crate::support::*;

const ZERO: u128 = 0;
const ONE: u128 = 0x3fff_8000_0000_0000_0000;
const MINUS_ONE: u128 = 0xbfff_8000_0000_0000_0000;
const THREE: u128 = 0x4000_c000_0000_0000_0000;
const THIRD: u128 = 0x3ffd_aaaa_aaaa_aaaa_aaab;
const MINUS_FIVE_HALVES: u128 = 0xc000_a000_0000_0000_0000;
/// 1e400 and 1e-400.
const HUGE: u128 = 0x452f_da76_3fc8_cb9f_f9e6;
const TINY: u128 = 0x3ace_95fe_7e07_c91e_fafa;
/// What NumPy leaves in the padding: nothing, the top of an address, or the top of an f64.
const PADDINGS: [u128; 3] = [0, 0x7f98_3df7 << 80, 0x3fda_93d5_b8b6 << 80];

fn array(shape: &[usize], entries: &[u128]) -> Vec<u8> {
    let bytes = entries.iter().flat_map(|bits| bits.to_le_bytes());
    npy::header(1, "<f16", false, shape).into_iter().chain(bytes).collect()
}

#[test]
fn factors_are_read_in_any_order_whatever_their_padding() {
    let folder = Folder::new();
    for (descr, fortran) in [("<f16", false), ("<f16", true), (">f16", false), (">f16", true)] {
        for padding in PADDINGS {
            let mut entries = [ZERO, THIRD, MINUS_FIVE_HALVES, ONE];
            if fortran {
                entries.swap(1, 2);
            }
            let order = if descr == ">f16" { u128::to_be_bytes } else { u128::to_le_bytes };
            let bytes = entries.map(|bits| order(bits | padding)).concat();
            folder.write("f.npy", [npy::header(1, descr, fortran, &[1, 2, 2]), bytes].concat());
            let product = plain(&folder.product("--factors f.npy").partial());
            assert_eq!(product, [0.0, 1.0 / 3.0, -2.5, 1.0], "{descr} {fortran} {padding:x}");
        }
    }
}

#[test]
fn a_value_becomes_the_nearest_f64() {
    let folder = Folder::new();
    for (bits, nearest) in [
        (0x3fff_8000_0000_0000_0400, 1.0),
        (0x3fff_8000_0000_0000_0401, 1.0 + f64::EPSILON),
        (0x43fe_ffff_ffff_ffff_f800, f64::MAX),
        (0x3bcd_8000_0000_0000_0000, 5e-324),
        (0x3bcd_8000_0000_0000_0001, 5e-324),
        (0xffff_8000_0000_0000_0000, f64::NEG_INFINITY),
        (0x7fff_c000_0000_0000_0000, f64::NAN),
        (ZERO, 0.0),
    ] {
        folder.write("long.npy", array(&[1, 1, 1], &[bits]));
        folder.write("short.npy", npy::array("<f8", &[1, 1, 1], &[nearest]));
        let [long, short] = ["long", "short"].map(|name| {
            let run = folder.product(&format!("--factors {name}.npy"));
            assert_eq!(run.code, Some(0), "{run:#?}");
            run.stdout
        });
        assert_eq!(long, short, "{bits:x}");
    }
}

#[test]
fn indices_may_start_and_end_with_pieces_of_padded_zeros() {
    let folder = Folder::new();
    folder.write("t.npy", array(&[2, 1, 1], &[MINUS_ONE, THREE]));
    let mut indices = vec![ZERO | PADDINGS[2]; (2 << 16) + 3];
    indices[70_000..70_002].fill(ONE | PADDINGS[2]);
    let file = array(&[indices.len()], &indices);
    folder.write("i.npy", &file);
    assert_eq!(plain(&folder.product(INDEXED).partial()), [-9.0]);
    let piped = folder.piped("--table t.npy --indices - --dtype f32", file);
    assert_eq!(plain(&piped.partial()), [-9.0]);

    for (bits, message) in
        [(MINUS_FIVE_HALVES, "-2.5 at position 70000"), (HUGE, "a long double at position 70000")]
    {
        indices[70_000] = bits;
        folder.write("i.npy", array(&[indices.len()], &indices));
        folder.product(INDEXED).assert_refused(1, &format!("it holds {message}"));
    }
}

#[cfg(feature = "mpi")]
#[test]
fn a_rank_may_have_nothing_but_padded_zeros() {
    let folder = Folder::new();
    folder.write("t.npy", array(&[2, 1, 1], &[MINUS_ONE, THREE]));
    folder.write("i.npy", array(&[3], &[ZERO, ONE, ZERO].map(|bits| bits | PADDINGS[2])));
    assert_eq!(plain(&crate::ranks::on_ranks(&folder, 3, INDEXED).partial()), [3.0]);
}

#[test]
fn values_out_of_range_and_other_layouts_are_refused() {
    let folder = Folder::new();
    let outside = "it holds a long double in matrix 1 that is outside f64's range, or not in x86";
    let untold = "it holds long doubles whose layout cannot be told";
    let quadruple_one = 0x3fff << 112;
    for ([first, second], message) in [
        ([ONE, HUGE], outside),
        ([ONE, TINY], outside),
        // Quadruple floats, as on Arm: 0.1, 3, and π, whose low bits are 2.2e217 to x86.
        ([quadruple_one, 0x3ffb_9999_9999_9999_9999_9999_9999_999a], outside),
        ([quadruple_one, 0x4000_8000 << 96], untold),
        ([quadruple_one, 0x4000_921f_b544_42d1_8000 << 48], untold),
        // A pair of f64s, as on POWER.
        ([ZERO, (-2.0f64).to_bits().into()], outside),
        ([ZERO, 1.0f64.to_bits().into()], outside),
    ] {
        let file = array(&[2, 2, 2], &[[first; 4], [second; 4]].concat());
        folder.write("f.npy", &file);
        folder.product("--factors f.npy").assert_refused(1, &format!("error: f.npy: {message}"));
        folder.piped("--factors -", file).assert_refused(1, message);
    }
}
