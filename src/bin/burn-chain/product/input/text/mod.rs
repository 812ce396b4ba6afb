//! Indices written as text. Only one word is held at a time, so a line may be of any length.

#[cfg(test)]
mod tests;

use std::io::{BufRead, ErrorKind};

use super::{Numbering, Piece, Source};
use crate::{Result, count};

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
const MOST_WORD_BYTES: usize = 256;

pub struct Text<R> {
    input: R,
    parser: Parser,
    ended: bool,
}

impl<R> Text<R> {
    pub fn new(input: R, numbering: Numbering) -> Self {
        let parser = Parser {
            numbering,
            word: Vec::new(),
            line: 1,
            previous: 0,
            part: Part::Start,
            in_comment: false,
            field_is_empty: true,
        };
        Self { input, parser, ended: false }
    }
}

impl<R: BufRead + Send> Source for Text<R> {
    /// Gives what it has as soon as the input's buffer runs out: a pipe may stay quiet for long.
    fn next(&mut self, most: u64) -> Result<Option<Piece>> {
        let mut entries = Vec::new();
        while entries.is_empty() && !self.ended {
            let bytes = match self.input.fill_buf() {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                bytes => bytes?,
            };
            self.ended = bytes.is_empty();
            let used = self
                .parser
                .feed(if self.ended { b"\n" } else { bytes }, &mut entries, most as usize)
                .map_err(|error| format!("line {} {error}", self.parser.line))?;
            self.input.consume(if self.ended { 0 } else { used });
        }
        Ok((!entries.is_empty()).then_some(Piece::Indices(entries)))
    }

    fn is_unterminated(&self) -> bool {
        self.ended
    }
}

#[derive(PartialEq)]
enum Part {
    /// Before the first word.
    Start,
    /// In a first line that names its columns.
    Header,
    Body,
}

struct Parser {
    numbering: Numbering,
    /// The word that is being read.
    word: Vec<u8>,
    line: u64,
    previous: u8,
    part: Part,
    in_comment: bool,
    /// Whether no word has come since the last comma, semicolon or line end.
    field_is_empty: bool,
}

impl Parser {
    /// Reads bytes until `entries` holds `most`, and returns how many it used.
    fn feed(&mut self, bytes: &[u8], entries: &mut Vec<u32>, most: usize) -> Result<usize> {
        for (at, &byte) in bytes.iter().enumerate() {
            if entries.len() == most {
                return Ok(at);
            }
            match byte {
                b'\n' | b'\r' => {
                    self.end_word(entries)?;
                    self.line += u64::from((self.previous, byte) != (b'\r', b'\n'));
                    (self.in_comment, self.field_is_empty) = (false, true);
                    if self.part == Part::Header {
                        self.part = Part::Body;
                    }
                }
                _ if self.in_comment => {}
                b' ' | b'\t' | b'\x0b' | b'\x0c' | b'#' => {
                    self.end_word(entries)?;
                    self.in_comment = byte == b'#';
                }
                b',' | b';' => {
                    self.end_word(entries)?;
                    // That is how a missing value is written, and the heading of a column of row
                    // numbers.
                    if self.field_is_empty {
                        return Err("has an empty field, expected an index in each".into());
                    }
                    self.field_is_empty = true;
                }
                _ if byte.is_ascii_control() || self.word.len() == MOST_WORD_BYTES => {
                    return Err("is not text with indices, and this is no .npy file".into());
                }
                _ => {
                    self.word.push(byte);
                    if self.part == Part::Start && self.word == BYTE_ORDER_MARK {
                        self.word.clear();
                    }
                }
            }
            self.previous = byte;
        }
        Ok(bytes.len())
    }

    fn end_word(&mut self, entries: &mut Vec<u32>) -> Result<()> {
        if self.word.is_empty() {
            return Ok(());
        }
        let index = index(&self.word);
        let word = || String::from_utf8_lossy(&self.word);
        if self.part == Part::Start {
            self.part = if is_heading(&word()) { Part::Header } else { Part::Body };
        }
        if self.part == Part::Body {
            entries.push(index.and_then(|index| self.numbering.entry(index)).ok_or_else(|| {
                format!("holds `{}`, {}", word(), self.numbering.expected(index))
            })?);
        } else if index.is_some() {
            // Passing over the line might drop factors unnoticed.
            return Err(format!("starts as a header but holds the number {}", word()).into());
        }
        self.word.clear();
        self.field_is_empty = false;
        Ok(())
    }
}

fn index(word: &[u8]) -> Option<i128> {
    if word.len() < 10 && word.iter().all(u8::is_ascii_digit) {
        return Some(
            word.iter().fold(0, |value, digit| value * 10 + i32::from(digit - b'0')).into(),
        );
    }
    let word = str::from_utf8(word).ok()?;
    match word.strip_prefix('-') {
        Some(magnitude) => count::whole_number(magnitude).map(|value| -i128::from(value)),
        None => count::whole_number(word).map(i128::from),
    }
}

/// Whether a word could name a column. The usual spellings of a missing value do not.
fn is_heading(word: &str) -> bool {
    let word = word.trim_matches(['"', '\'']).to_lowercase();
    let missing = ["nan", "na", "n/a", "inf", "infinity", "none", "null", "missing"];
    word.starts_with(|first: char| first.is_alphabetic() || first == '_')
        && !missing.contains(&word.as_str())
}
