//! The outcome does not depend on how the text arrives, or on how much of it there is.

use rand::rngs::Xoshiro256PlusPlus as Random;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::super::lines::MOST_HELD_BYTES;
use super::{read, read_cut, source};

fn spelt(index: u32, rng: &mut Random) -> String {
    let spellings = [
        format!("{index}"),
        format!("+{index:012}"),
        format!("{index}.0"),
        format!("{index}."),
        format!("{index}00E-2"),
        format!("\"{index}\""),
        format!("{:.18e}", f64::from(index)).replace('e', "e+0"),
    ];
    spellings.choose(rng).unwrap().clone()
}

fn indices(rng: &mut Random) -> Vec<u32> {
    (0..rng.random_range(1..20)).map(|_| rng.random_range(0..1000)).collect()
}

#[test]
fn any_list_gives_the_same_indices_wherever_it_is_cut() {
    let starts = ["", "\n", "index\n", "# 1, 2\r\n\"état\";step (0-based)\r\n", "  "];
    let gaps = [" ", "\t", ",", ";", " , ", ",\t", "\n", "\r\n", "\r", ",\n", "\n\n", "# 7,,x\n"];
    let mut rng = Random::seed_from_u64(1);
    for _ in 0..200 {
        let indices = indices(&mut rng);
        let mut text = String::from(if rng.random() { "\u{feff}" } else { "" });
        text += starts.choose(&mut rng).unwrap();
        for (at, &index) in indices.iter().enumerate() {
            text += &spelt(index, &mut rng);
            if at + 1 < indices.len() || rng.random() {
                text += gaps.choose(&mut rng).unwrap();
            }
        }
        let (bytes, most) = (rng.random_range(1..40), rng.random_range(1..9));
        assert_eq!(read_cut(text.as_bytes(), "--flatten", bytes, most), Ok(indices), "{text:?}");
    }
}

#[test]
fn any_export_gives_its_column_and_no_other_indices() {
    let notes = ["seen", "7", "\"a, b; c\"", "\"two\nlines\"", "\"5\"\" disk\"", "#N/A", "#3"];
    let mut rng = Random::seed_from_u64(3);
    for _ in 0..60 {
        let indices = indices(&mut rng);
        let by = *[",", ";", "\t", ", "].choose(&mut rng).unwrap();
        let end = *["\n", "\r\n", "\r"].choose(&mut rng).unwrap();
        let title = *["", "Run 3 of 4\n", "Seed,42\n\n", "# a, \"b\n"].choose(&mut rng).unwrap();
        let mut text = format!("{title}step{by}index{by}note{end}");
        for (step, &index) in indices.iter().enumerate() {
            let note = if by == ", " { "" } else { notes.choose(&mut rng).unwrap() };
            text += &format!("{step}{by}{}{by}{note}{end}", spelt(index, &mut rng));
        }
        let (bytes, most) = (rng.random_range(1..40), rng.random_range(1..9));
        let flags = if rng.random() { "--column index" } else { "--column 2" };
        assert_eq!(read_cut(text.as_bytes(), flags, bytes, most), Ok(indices), "{text:?}");
        assert!(read(&text, "").unwrap_err().contains("2 `index`, 3 `note`"), "{text:?}");
    }
}

#[test]
fn any_bytes_give_one_outcome_wherever_they_are_cut() {
    let alphabet = b"00112233  \n\n\n\r\t,;#.e+-xN\"\xef\xbb\xbf\0";
    let mut rng = Random::seed_from_u64(2);
    let mut accepted = 0;
    for _ in 0..600 {
        let text: Vec<u8> =
            (0..rng.random_range(0..12)).map(|_| *alphabet.choose(&mut rng).unwrap()).collect();
        let flags = ["", ".csv", "--header", "--no-header", "--column 1"].choose(&mut rng).unwrap();
        let whole = read(&text, flags);
        let cut = read_cut(&text, flags, rng.random_range(1..5), rng.random_range(1..3));
        assert_eq!(cut, whole, "{text:?} {flags}");
        assert!(whole.iter().flatten().all(|&entry| entry < 1000), "{text:?} {flags}");
        accepted += usize::from(whole.is_ok());
    }
    assert!((30..570).contains(&accepted), "{accepted} were accepted");
}

#[test]
fn a_list_may_have_lines_of_any_length_but_a_row_may_not() {
    let count = MOST_HELD_BYTES / 50;
    for gap in [" ", ","] {
        let line = format!("{:60}123{gap}", "").repeat(count);
        assert_eq!(read(&line, ""), Ok(vec![123; count]));
        assert_eq!(read(format!("# {line}\n4\n"), ""), Ok(vec![4]));
        assert!(read(&line, "--column 1").unwrap_err().contains("line 1 is too long for a row"));
    }
}

#[test]
fn a_last_index_with_nothing_after_it_comes_alone_and_is_marked() {
    for text in ["2\n0\n3", ",idx\n0,2\n1,0\n2,3"] {
        let mut source = source(text.as_bytes(), "", usize::MAX).unwrap();
        let mut counts = [0, 0];
        while let Some(piece) = source.next(64).unwrap() {
            counts[usize::from(source.is_unterminated())] += piece.len();
        }
        assert_eq!(counts, [2, 1], "{text:?}");
    }
}
