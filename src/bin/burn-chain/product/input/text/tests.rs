use std::io::BufReader;

use rand::rngs::Xoshiro256PlusPlus as Random;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::*;

const THOUSAND: Numbering = Numbering { entries: 1000, one_based: false };

/// Reads through a buffer of `buffer` bytes, in pieces of at most `most`.
fn read(text: &[u8], buffer: usize, most: u64) -> std::result::Result<Vec<u32>, String> {
    let mut source = Text::new(BufReader::with_capacity(buffer, text), THOUSAND);
    let mut all = Vec::new();
    while let Some(piece) = source.next(most).map_err(|error| error.to_string())? {
        assert!((1..=most).contains(&piece.len()));
        let Piece::Indices(indices) = piece else { panic!("text holds only indices") };
        all.extend(indices);
    }
    Ok(all)
}

#[test]
fn any_layout_gives_the_same_indices_wherever_it_is_cut() {
    let starts = ["", "\n", "index\n", "# 1, 2\r\n\"état\";step (0-based)\r\n", "  "];
    let gaps = [" ", "\t", ",", ";", " , ", "\n", "\r\n", "\r", ",\n", "\n\n", "# 7,,x\n"];
    let mut rng = Random::seed_from_u64(1);
    for _ in 0..1000 {
        let indices: Vec<u32> =
            (0..rng.random_range(0..20)).map(|_| rng.random_range(0..1000)).collect();
        let mut text = String::from(if rng.random() { "\u{feff}" } else { "" });
        text += starts.choose(&mut rng).unwrap();
        for (at, &index) in indices.iter().enumerate() {
            let spellings = [
                format!("{index}"),
                format!("+{index:012}"),
                format!("{index}.0"),
                format!("{index}."),
                format!("{index}00E-2"),
                format!("{:.18e}", f64::from(index)).replace('e', "e+0"),
            ];
            text += spellings.choose(&mut rng).unwrap();
            if at + 1 < indices.len() || rng.random() {
                text += gaps.choose(&mut rng).unwrap();
            }
        }
        let got = read(text.as_bytes(), rng.random_range(1..40), rng.random_range(1..9));
        assert_eq!(got, Ok(indices), "{text:?}");
    }
}

#[test]
fn any_bytes_give_one_outcome_wherever_they_are_cut() {
    let alphabet = b"00112233  \n\n\r,;#.e+-x\"\xef\xbb\xbf\0";
    let mut rng = Random::seed_from_u64(2);
    let mut accepted = 0;
    for _ in 0..5000 {
        let text: Vec<u8> =
            (0..rng.random_range(0..12)).map(|_| *alphabet.choose(&mut rng).unwrap()).collect();
        let whole = read(&text, 64, 64);
        assert_eq!(read(&text, rng.random_range(1..5), rng.random_range(1..3)), whole, "{text:?}");
        assert!(whole.iter().flatten().all(|&entry| entry < 1000), "{text:?}");
        accepted += usize::from(whole.is_ok());
    }
    assert!((500..4500).contains(&accepted), "{accepted} were accepted");
}

#[test]
fn nothing_that_might_be_a_factor_is_passed_over() {
    for (text, message) in [
        ("1 2 x 4\n5", "line 1 holds `x`"),
        ("x 2 3\n5", "line 1 starts as a header but holds the number 2"),
        ("a\r\nb\r\n1", "line 2 holds `b`"),
        ("1\n\n2.5", "line 3 holds `2.5`"),
        ("NaN\n1", "line 1 holds `NaN`"),
        ("\"1\",\"2\"", "line 1 holds `\"1\"`"),
        ("-1", "holds `-1`, expected a whole number from 0 to 999"),
        ("4294967296", "holds `4294967296`"),
        ("1000", "pass --one-based"),
        ("1,,2", "line 1 has an empty field"),
        (",state\n0,5\n1,7", "line 1 has an empty field"),
        ("a\x01\x02", "not text"),
        (&"1".repeat(300), "not text"),
    ] {
        let error = read(text.as_bytes(), 64, 64).unwrap_err();
        assert!(error.contains(message), "{text:?}: {error}");
    }
}
