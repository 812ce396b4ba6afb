//! The forms in which people and programs save the indices 2, 0, 3.

use super::{assert_clean, assert_refused, read};

#[test]
fn a_file_with_one_meaning_needs_no_flag() {
    for text in [
        // Lists.
        "2 0 3",
        "2,0,3\n",
        "2\t0\t3\t\t\n",
        "\"2\",\"0\",\"3\"\r\n",
        "\t2\n\t0\n\t3\n",
        "2,\n0,\n3,\n",
        "state index\n2 0 3\n",
        "#comment\n2 # TODO, or not\n#----\n0\n\n# more\n3#last",
        "idx # 3 of them, from 0\n2\n0\n3\n",
        // Python's `csv` on Windows, which doubles the CR of each line end.
        "idx\r\r\n2\r\r\n0\r\r\n3\r\r\n",
        "\"2\"\r\r\n\"0\"\r\r\n\"3\"\r\r\n",
        // pandas.
        ",idx\n0,2\n1,0\n2,3",
        "\tidx\n0\t2\n1\t0\n2\t3",
        ",0\n0,2\n1,0\n2,3\n",
        ",idx\nfirst,2.0\n#2,0.0\nthird,3.0\n",
        // R's `write.csv`, `write.csv2` and `write.table`.
        "\"\",\"x\"\n\"1\",2\n\"2\",0\n\"3\",3",
        "\"\";\"x\"\n\"1\";2\n\"2\";0\n\"3\";3",
        "\"x\"\n\"1\" 2\n\"2\" 0\n\"3\" 3\n",
        "\"x\"\n\"1\"\t2\n\"2\"\t0\n\"3\"\t3\n",
        // Spreadsheets.
        "\"x\"\n\"2\"\n\"0\"\n\"3\"",
        "\"Column 1\"\n2\n0\n3\n",
        "My results\nidx\n2\n0\n3\n",
        "Run 3 of 2024\nidx\n2\n0\n3\n",
        "Results\n\"\"\nidx\n2\n0\n3\n",
        "Results,\n,idx\n0,2\n1,0\n2,3\n",
        "sep=;\nidx\n2\n0\n3\n",
        "sep=|\r\n|idx\r\n0|2\r\n1|0\r\n2|3\r\n",
        "idx\n2\n0\n3\n,,\n",
        ",idx\n0,2\n1,0\n2,3\n,\n,\n",
        "idx,\n2,\n0,\n3,\n",
        ",,\n,2,\n,0,\n,3,\n",
        ";idx\n0;2,0\n1;0,0\n2;3,00\n",
        "idx\n\"2,0\"\n\"0,0\"\n\"3,0\"\n",
    ] {
        assert_clean(text, "");
        assert_clean(text, ".csv");
    }
    assert_eq!(read("0\n2\n", ""), Ok(vec![0, 2]));
    assert_eq!(read("0,1,2\n", ".csv"), Ok(vec![0, 1, 2]));
    assert_eq!(read("0 1 2\n3 0 1\n2 2\n", ""), Ok(vec![0, 1, 2, 3, 0, 1, 2, 2]));
}

#[test]
fn a_byte_order_mark_gives_the_encoding() {
    for text in ["\u{feff}2\r\n0\r\n3", "\u{feff}\tétat\r\n0\t2\r\n1\t0\r\n2\t3\r\n"] {
        assert_clean(text, "");
        for bytes in [u16::to_le_bytes, u16::to_be_bytes] {
            assert_clean(text.encode_utf16().flat_map(bytes).collect::<Vec<_>>(), "");
        }
    }
    assert_clean(b"\xe9tat\n2\n0\n3\n", "");
    assert_refused(
        "i\0\n\x002\0\n\0",
        "",
        "line 1 is not text with indices (UTF-8, or UTF-16 with",
    );
}

#[test]
fn a_file_with_several_meanings_names_the_flag_that_settles_it() {
    let decimal_commas = "idx\n2,0\n0,0\n3,0";
    for (text, message, flags) in [
        ("step,index\n0,2\n1,0\n2,3", "columns: 1 `step`, 2 `index`", "--column index"),
        ("Step;Index \n0;2\n1;0\n2;3", "columns: 1 `Step`, 2 `Index`", "--column index"),
        ("step  index\n 0  2\n 1  0 # x\n 2  3", "columns: 1 `step`, 2 `index`", "--column index"),
        ("Run #,x,X\na #1,2,9\nb,0,9\nc,3,9", "columns: 1 `Run #`, 2 `x`, 3 `X`", "--column x"),
        ("idx,note\n2,a;b\n0,\n3", "columns: 1 `idx`, 2 `note`", "--column 1"),
        ("a,b,c\n2,0,3", "columns: 1 `a`, 2 `b`, 3 `c`", "--flatten"),
        ("0,2\n1,0\n2,3", "line 2 has several cells, or a decimal comma", "--column 2"),
        ("0\t2\n1\t0\n2\t3", "line 2 has several cells, and is not the only row", "--column 2"),
        ("2,0\n3", "line 1 has several cells", "--flatten"),
        ("5 2\n9 0\n7 3", "its lines have two columns", "--column 2"),
        ("   idx\n0    2\n1    0\n2    3", "its lines have two columns", "--column 2"),
        ("1 2 7\n2 0 7\n3 3 7", "its first column numbers the lines", "--column 2"),
        ("5 2 7\n9 0 7\n7 3 7", "its lines have 3 columns", "--column 2"),
        ("idx\r\n2\r\n\r\n0\r\n3", "line 3 is blank", "--flatten"),
        ("2\n\n0\n3", "line 2 is blank", "--flatten"),
        (",5\n0,2\n1,0\n2,3", "line 1 holds `,5`, which may be indices or the header", "--header"),
        ("0.5 2\n1.5 0\n2.5 3", "line 1 holds `0.5`", "--column 2"),
        ("a,2\nb,0\nc,3", "line 1 holds `a`", "--column 2"),
        (decimal_commas, "unless the comma is a decimal mark", "--column 1"),
        (decimal_commas, "line 2 holds `0` in column 2, which has no heading", "--column idx"),
        ("0\n2\n0\n3\n", "line 1 holds `0`, which may be indices or the header", "--header"),
        ("Column 1\n2\n0\n3\n", "line 1 holds `Column`", "--header"),
        ("Results\nidx\n2\n0\n3\n", "line 2 holds `idx`, which may be the header", "--header"),
    ] {
        assert_refused(text, ".csv", message);
        assert_refused(text, ".csv", flags.split(' ').next().unwrap());
        assert_clean(text, &format!(".csv {flags}"));
    }
    assert_eq!(read("0\n2\n", ".csv --no-header"), Ok(vec![0, 2]));

    let unnamed = "0,1\n7,2\n7,0\n7,3\n";
    assert_refused(unnamed, "--column 2", "pass --header or --no-header");
    assert_clean(unnamed, "--header --column 2");
    assert_eq!(read(unnamed, "--no-header --column 2"), Ok(vec![1, 2, 0, 3]));
    assert_refused(&"5 2\n".repeat(100), "", "its lines have two columns");
}

#[test]
fn a_flag_neither_drops_a_row_nor_adds_one() {
    for (text, flags, message, settled) in [
        ("# idx\n2\n0\n3\n", "--header", "the comment on line 1", "--no-header"),
        ("#,x\n1,2\n2,0\n3,3", "--header --column 2", "the comment on line 1", "--column 2"),
        (",1,2\n0,2,7\n1,0,7\n2,3,7", "--column 2", "pass --header or", "--header --column 2"),
        ("0 1\n7 2\n7 0\n7 3", "--column 2", "pass --header or", "--header --column 2"),
        ("0\n2\n0\n3", "--column 1", "pass --header or", "--header --column 1"),
        ("step,0\n0,2\n1,0\n2,3", "--column 2", "pass --header or", "--header --column 2"),
        ("0,note\n2,a\n0,b\n3,c", "--column 1", "pass --header or", "--header --column 1"),
        ("a,\nb,2\nc,0\nd,3", "--column 2", "no name in column 2", "--header --column 2"),
        (",a,b\n0,2,7\n1,0,7\n2,3,7", "--flatten", "row labels", "--column a"),
        ("\"a\"\n\"1\" 2\n\"2\" 0\n\"3\" 3", "--flatten", "row labels", "--column a"),
    ] {
        assert_refused(text, flags, message);
        assert_clean(text, settled);
    }
    let wide: Vec<_> = (0..2000).map(|at| at.to_string()).collect();
    assert_refused(&format!("{}\n2\n", wide.join(",")), "--column 1", "pass --header or");
    assert_refused("name,idx\na,\nb,\nc,1", "--header --column 2", "line 2 has an empty cell");
    for text in [",0\n0,2\n,0\n1,3", ",a\n,0\n0,2\n1,3", "My run\n,0\n0,2\n1,3"] {
        assert_refused(text, "--column 2", "a second header");
    }
    assert_clean("2\n\n0\n3", "");
    assert_clean("#1,2\n#2,0\nlast,3", "--column 2");
    assert_clean("#1,2\n2,0,3", "");
    assert_clean("a b\n1 2\n \n2 0\n3 3", "--column b");
    assert_clean("a,b\n1,2\n\n2,0\n3,3\n,\n", "--column b");
}

#[test]
fn nothing_that_might_be_a_factor_is_passed_over() {
    for (text, flags, message) in [
        ("index\n2\n#N/A\n3", "", "line 3 holds `#N/A`"),
        ("Err:502\n3", "", "line 1 holds `Err:502`"),
        ("x\n2\n\n3", "", "line 3 is blank"),
        ("x\n\n2\n3", "--column x", "line 2 is blank"),
        ("x,\n2,\n,\n3,", "", "line 3 is blank"),
        ("#DIV/0!\n3", "", "line 1 holds `#DIV/0!`"),
        ("2,#REF!,1", "", "line 1 holds `#REF!`"),
        (",x\r0,2\r1,#WERT!", "", "line 3 holds `#WERT!`"),
        ("x,y\n2,1\n#NV,1", "--column x", "line 3 holds `#NV`"),
        ("2\t\t3", "", "line 1 has an empty cell in column 2"),
        ("\t2\t3", "", "line 1 has an empty cell in column 1"),
        ("1,,2", "--flatten", "line 1 has an empty cell in column 2"),
        (",1,2", "", "line 1 has an empty cell in column 1"),
        ("x\n\"\"\n2", "", "line 2 has an empty cell"),
        ("\"x\"\n\"2\"\n\"\"\n", "", "line 3 has an empty cell"),
        (",x\n0,2\n1,\n2,3", "", "line 3 has an empty cell"),
        ("a,b\n1,2\n,\n3,3", "--column b", "line 3 has only empty cells"),
        ("a\tb\n\n\t\n3\t3", "--column 2", "line 3 has only empty cells"),
        ("a b c\n 2 5\n 1 5", "--column b", "line 2 has 2 cells, and the header has 3"),
        ("a b c\n7  5\n4 2 5\n9 0 5", "", "its lines have 3 columns"),
        ("   a b\n5 2 5\n1 0 7\n8 3", "", "its lines have 3 columns"),
        (",foo\n2,bar\n0,baz", "--column 1", "no name in column 1"),
        ("# Created by Octave 9.2.0\n# name: x\n# ndims: 2\n 1 2\n 2\n 0", "", "`save -ascii`"),
        ("a b c\n0 2 5\n1 5", "--column b", "line 3 has 2 cells, and the first row has 3"),
        ("x,y\n2,\"a\n3,b\n", "--column x", "line 2 opens a quote that is not closed"),
        ("x\n1,5\n2,7\n", "--column x", "line 2 holds `5` in column 2, which has no heading"),
        ("x\n5\n1,001\n", "", "line 3 has several cells"),
        ("x\n\"1,000\"\n", "", "line 2 may hold 1000 with a thousands separator"),
        ("1 2 x 4\n5", "", "line 1 holds `x`"),
        ("x 2 3\n5", "", "line 1 holds `x`"),
        ("x\nabout 2\n5", "", "line 2 holds `about`"),
        ("x\nn/a\n5", "", "line 2 holds `n/a`"),
        ("a\r\nb\r\n1", "", "line 2 holds `b`"),
        ("a,2\nb,oops\nc,3", "--column 2", "line 2 holds `b,oops`"),
        ("x\n1", "--no-header", "line 1 holds `x`"),
        ("1\n\n2.5", "", "line 3 holds `2.5`"),
        ("NaN\n1", "", "line 1 holds `NaN`"),
        ("-1", "", "holds `-1`, expected a whole number from 0 to 999"),
        ("4294967296", "", "holds `4294967296`"),
        ("1000", "", "pass --one-based"),
        ("a\x01\x02", "", "not text"),
        (&"1".repeat(300), "", "not text"),
    ] {
        assert_refused(text, flags, message);
    }
}

#[test]
fn a_column_that_is_not_there_is_refused() {
    let text = "a,b,b\n1,2,3\n";
    assert_refused(text, "--column c", "no column named `c`; pass --column with one of 1 `a`, 2");
    assert_refused(text, "--column b", "several columns named `b`");
    assert_refused(text, "--column 4", "line 2 has no column 4, only 3");
    assert_refused("5,2\n", "--column b", "no header to find `b` in");
}

#[test]
fn text_with_no_indices_is_refused() {
    for text in ["", "\n \n", "\u{feff}", "# none\n", "index\n", "a,b\n,\n", "G A T C", "G\nA\nT"] {
        assert_refused(text, "", "no indices were found");
    }
    assert_refused("0\n", "--header", "no indices were found");
}
