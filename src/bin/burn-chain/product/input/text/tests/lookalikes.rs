//! Cells that look like something else: a comment, a header, a gap, or another number.

use super::{assert_clean, assert_refused, read, read_cut};

#[test]
fn an_error_is_never_taken_for_a_comment() {
    for cell in
        ["#Error", "#Num!", "#Name?", "#Div/0!", "#Gelöscht", "#¡Núm!", "#错误", "##", "#####"]
    {
        for (text, flags, line) in [
            ("@\n2\n3\n", "", 1),
            ("idx\n@\n3\n", "", 2),
            ("2\r\n@\r\n3\r\n", ".csv", 2),
            ("2\n3\n@", "", 3),
            ("2 @ 3\n", "", 1),
            ("2,@,3\n", "", 1),
            ("idx\n2\n@\n3\n", "--column idx", 3),
            ("idx,note\n2,a\n@,b c\n", "--column idx", 3),
            ("idx note\n2 a\n@ b\n", "--column idx", 3),
            ("@,a\n2,b\n", "--column 1", 1),
        ] {
            assert_refused(&text.replace('@', cell), flags, &format!("line {line} holds `{cell}`"));
        }
    }
    assert_refused("###\n###\n3", "", "holds `###`");
    assert_refused("# idx\n#Error\n3", "", "line 2 holds `#Error`");
    assert_refused("#N/A Invalid Field\n3", "", "line 1 holds `#N/A`");
    assert_refused("2\n#Later\n3", "", "if it is a comment, start it with `# `");
}

#[test]
fn a_comment_is_not_taken_for_an_error() {
    for top in [
        "########\n# Run 3\n########\n",
        "####\r\n####\r\n## Run 3 ##\r\n#\r\n####\r\n\r\n",
        "#Made by hand\n#Seed: 42\n#N=3\n##format=2\n#-----\n",
        "####\n# Run 3\n####\nidx\n",
    ] {
        for flags in ["", ".csv", "--column 1"] {
            assert_clean(format!("{top}2\n0\n3\n"), flags);
        }
    }
    assert_clean("2 #Not sure\n#7\n## Second part\n0\n#\n3 #last\n", "");
}

#[test]
fn a_word_that_stands_in_for_a_number_is_a_header_only_if_the_user_says_so() {
    for word in ["TRUE", "False", "\"true\"", "WAHR", "FAUX", "NaT", "n.a.", "nan(ind)", "#Index"] {
        for (flags, rest) in [("", "\n2\n0\n3\n"), ("--column 1", ",b\n2,5\n0,5\n3,5\n")] {
            let text = format!("{word}{rest}");
            assert_refused(&text, flags, "a header, pass --header");
            assert_clean(&text, &format!("--header {flags}"));
        }
        assert_refused(&format!("Run of today\nidx\n{word}\n2\n"), "", "line 3 holds");
    }
    assert_clean("true state\n2\n0\n3\n", "--header");
    assert_clean("true_state\n2\n0\n3\n", "");
}

#[test]
fn a_thousands_separator_is_refused_where_it_would_give_an_index() {
    for (text, flags, line, without) in [
        ("7\n12.000\n", "", 2, &[7, 12][..]),
        ("n;idx\n1;7\n2;12.000\n", "--column idx", 3, &[7, 12]),
        ("idx\n7\n\"12,000\"\n", "", 3, &[7, 12]),
        ("n\tidx\n1\t7\n2\t12,000\n", "--column idx", 3, &[7, 12]),
        ("12,000\n", "", 1, &[12, 0]),
        ("7\n12,000\n", "--flatten", 2, &[7, 12, 0]),
        ("12,000\n7\n", "--column 1", 1, &[12, 7]),
        ("idx\n12,000\n7\n", "--column 1", 2, &[12, 7]),
        ("7\n12 000\n8\n", "", 2, &[7, 12, 0, 8]),
    ] {
        let message = format!("line {line} may hold 12000 with a thousands separator");
        assert_refused(text, &format!("large {flags}"), &message);
        assert_eq!(read(text, &format!("large --no-thousands {flags}")), Ok(without.into()));
        assert_eq!(read(text, flags), Ok(without.into()), "12000 is no index of a small table");
    }
    for text in ["1.234", "1\u{a0}234", "1\u{202f}234", "1'234"] {
        assert_refused(text, "large", "may hold 1234");
    }
    assert_refused(&("7\n".repeat(100) + "1 001\n"), "large --one-based", "101 may hold 1001");
    assert_eq!(read("0.000 1.0 1.0000 51.000 1200.000", "large"), Ok(vec![0, 1, 1, 51, 1200]));
    assert_eq!(read("1,200,3\n", "large"), Ok(vec![1, 200, 3]));
    assert_eq!(read("a,b\n1,200\n", "large --column 1"), Ok(vec![1]));
    assert_eq!(read("1,200\n2,300\n", "large --column 2"), Ok(vec![200, 300]));
}

#[test]
fn a_row_whose_commas_may_be_within_its_numbers_is_refused() {
    for text in ["2,0;0,0;3,0\n", "2,00\t0,00\t3,00", "7\t1,200\t8\n", "7 1,000 8"] {
        assert_refused(text, "large", "line 1 has commas between only some numbers");
    }
    assert_clean("2,0 3", "--flatten");
    assert_clean("2 0,3", "");
}

#[test]
fn blank_lines_may_be_empty_cells_however_evenly_they_are_spaced() {
    for end in ["\n", "\r\n", "\r", "\r\r\n"] {
        for (text, flags, line) in [
            ("2//0//3/", ".csv", 2),
            ("idx//2//0//3", "", 2),
            ("idx/2/0//3/", "", 4),
            ("\"2\"//\"0\"//\"3\"//", "", 2),
            ("\"idx\"/\"2\"/\"0\"//\"3\"", "", 4),
        ] {
            let (spaced, close) =
                (text.replace('/', end), text.replace("//", "/").replace('/', end));
            for bytes in 1..4 {
                let error = read_cut(spaced.as_bytes(), flags, bytes, 9).unwrap_err();
                assert!(error.starts_with(&format!("line {line} is blank")), "{spaced:?}: {error}");
                assert_eq!(read_cut(close.as_bytes(), flags, bytes, 9), Ok(vec![2, 0, 3]));
            }
            assert_clean(spaced, &format!("{flags} --flatten"));
        }
    }
}
