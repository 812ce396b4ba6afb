//! Indices as spreadsheets save them. The reader's own tests have the many forms; these check that
//! the flags and the file's name reach it.

use burn_chain::Side::Right;

use crate::support::*;

#[test]
fn the_flags_settle_what_a_file_leaves_open() {
    let (folder, mut chain) = Chain::exact(70, 5, 0).in_folder();
    chain.indices = vec![2, 0, 3];
    let run = |flags| folder.product(&format!("--table t.npy --indices I.CSV {flags}"));
    for (text, message, flags) in [
        (
            "step,index\n0,2\n1,0\n2,3\n",
            "it has several columns: 1 `step`, 2 `index`",
            "--column index",
        ),
        ("0,2\n1,0\n2,3\n", "line 2 has several cells", "--column 2"),
        ("2,0\n3\n", "line 1 has several cells", "--flatten"),
        ("0\n2\n0\n3\n", "line 1 holds `0`, which may be indices or the header", "--header"),
    ] {
        folder.write("I.CSV", text);
        run("").assert_refused(1, &format!("error: I.CSV: {message}"));
        chain.assert_is(&run(flags).partial(), Right);
    }
    chain.indices.insert(0, 0);
    chain.assert_is(&run("--no-header").partial(), Right);
    folder.product(&format!("{INDEXED} --column 2")).assert_refused(1, "are for text");
}

#[test]
fn an_export_may_come_through_a_pipe_in_utf_16() {
    let (folder, mut chain) = Chain::exact(71, 5, 0).in_folder();
    chain.indices = vec![2, 0, 3];
    let text =
        "\u{feff}\tidx\r\n0\t2\r\n1\t0\r\n2\t3\r\n".encode_utf16().flat_map(u16::to_le_bytes);
    chain.assert_is(&folder.piped(PIPED, text.collect::<Vec<_>>()).partial(), Right);
    folder.piped(PIPED, "").assert_refused(1, "standard input: no indices were found");
}
