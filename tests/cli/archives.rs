//! Arrays in .npz files. NumPy wrote the fixtures, which hold the chain 0, 1, 1 over two shears.

use crate::support::*;

/// From `np.savez`: `table`, `indices`, and the factors in Fortran order as `fortran`.
const SEVERAL: &[u8] = include_bytes!("fixtures/several.npz");
/// From `np.savez_compressed`: the factors alone.
const COMPRESSED: &[u8] = include_bytes!("fixtures/compressed.npz");
const PRODUCT: [f64; 4] = [3.0, 1.0, 2.0, 1.0];

pub fn folder() -> Folder {
    let folder = Folder::new();
    folder.write("s.npz", SEVERAL);
    folder.write("z.npz", COMPRESSED);
    folder
}

#[test]
fn the_named_array_or_the_only_one_is_read() {
    let folder = folder();
    for flags in [
        "--table s.npz:table --indices s.npz:indices",
        "--factors s.npz:fortran",
        "--factors z.npz:arr_0 --checkpoint c",
        "--factors z.npz --checkpoint c",
    ] {
        assert_eq!(plain(&folder.product(flags).partial()), PRODUCT, "{flags}");
    }
}

#[test]
#[cfg(unix)]
fn a_colon_may_be_part_of_a_file_name() {
    let folder = folder();
    folder.write("s.npz:table", npy::array("<f4", &[1, 1, 1], &[5.0]));
    folder.write("12:00.npz", SEVERAL);
    assert_eq!(plain(&folder.product("--factors s.npz:table").partial()), [5.0]);
    assert_eq!(plain(&folder.product("--factors 12:00.npz:fortran").partial()), PRODUCT);
}

#[test]
fn an_archive_that_gives_no_one_array_is_refused() {
    let folder = folder();
    // The last bytes of the table are the 1 in its second matrix's corner.
    let table = npy::entries("<f4", &[1., 1., 0., 1., 1., 0., 1., 1.]);
    let mut spoilt = SEVERAL.to_vec();
    spoilt[SEVERAL.windows(32).position(|bytes| bytes == table).unwrap() + 31] ^= 1;
    folder.write("spoilt.npz", spoilt);
    folder.write("cut.npz", &SEVERAL[..300]);
    folder.write("empty.xlsx", [&b"PK\x05\x06"[..], &[0; 18]].concat());
    folder.write("f.npy", npy::array("<f4", &[1, 1, 1], &[5.0]));
    for (flags, message) in [
        ("s.npz", "several arrays: `table`, `indices`, `fortran`; name one, as FILE:NAME"),
        ("z.npz:table", "z.npz:table: it has no such array, only `arr_0`"),
        ("spoilt.npz:table", "checksum"),
        ("cut.npz:table", "damaged or cut off"),
        ("empty.xlsx", "save a workbook as CSV"),
        ("f.npy:table", "it is not a .npz file"),
        ("s.npz:table --checkpoint s.npz", "the same file"),
    ] {
        folder.product(&format!("--factors {flags}")).assert_refused(1, message);
    }
    folder.piped("--factors -", COMPRESSED).assert_refused(1, "cannot come from a pipe");
}
