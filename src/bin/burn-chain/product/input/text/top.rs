//! The first lines of a text file, which are kept so that they can be read again.

use std::io;

use super::cell::{self, DELIMITERS};
use super::lines::{Lines, MOST_HELD_BYTES};
use super::row::Row;

/// A long line that cannot be a header of names is judged by its first this many bytes.
const JUDGED_BYTES: usize = 4096;
const OCTAVE: &str = "it is in Octave's own format, which puts sizes and ranges among the values; \
                      save it with `save -ascii` or csvwrite";

/// A line that is neither blank nor a comment.
pub struct Line {
    pub number: usize,
    pub text: String,
    /// How many blank lines the file has above this one.
    pub blanks_above: usize,
    /// Where it ends in the text that is kept.
    end: usize,
}

impl Line {
    pub fn cells(&self, delimiter: char) -> Vec<String> {
        let text = cell::uncommented(&self.text);
        // A cell may have a `#` in it, as in `Run #,index` and `index,# of steps`.
        let is_spaced = self.text[text.len()..].starts_with("# ");
        let is_comment = delimiter == ' ' || (is_spaced && !text.contains(delimiter));
        Row::split(if is_comment { text } else { &self.text }, delimiter)
    }

    /// The line's parts, as far as they can be told before the delimiter is known.
    fn words(&self) -> impl Iterator<Item = &str> {
        let text = cell::uncommented(&self.text);
        let between: &[char] = if text.contains(DELIMITERS) { &DELIMITERS } else { &[' '] };
        text.split(between).chain(self.text.split(DELIMITERS).skip(1)).map(cell::bare)
    }

    pub fn has_name(&self) -> bool {
        self.words().any(cell::is_name)
    }

    /// Whether it has a cell that is a word, which a header's may be even if it stands in for a number.
    pub fn has_word(&self) -> bool {
        self.has_name() || self.words().any(cell::is_stand_in)
    }

    /// Whether it could be a header, having names and no values.
    pub fn is_names(&self) -> bool {
        let is_binary = self.text.contains(|c: char| c.is_ascii_control() && !c.is_whitespace());
        let is_cut = self.end >= MOST_HELD_BYTES;
        self.has_name() && !self.words().any(cell::is_value) && !is_binary && !is_cut
    }
}

pub struct Top {
    pub has_ended: bool,
    /// The number of the last comment above the first [`Line`].
    pub comment: Option<u64>,
    lines: Lines,
    kept: Vec<u8>,
    blanks: usize,
    /// Whether a [`Line`] has been given out.
    has_started: bool,
    /// From a line such as `sep=;`, which is written for Excel.
    declared: Option<char>,
}

impl Top {
    pub fn new(lines: Lines) -> Self {
        Self {
            has_ended: false,
            comment: None,
            lines,
            kept: vec![],
            blanks: 0,
            has_started: false,
            declared: None,
        }
    }

    /// None at the end of the text, or when no more can be kept.
    pub fn next(&mut self) -> io::Result<Option<Line>> {
        let mut bytes = Vec::new();
        while self.kept.len() < MOST_HELD_BYTES {
            if !self.lines.read(&mut bytes)? {
                self.has_ended = true;
                break;
            }
            let mut text = String::from_utf8_lossy(&bytes).into_owned();
            // A whole list may be on one line, and splitting it would cost more than reading it.
            let is_list = text.trim_start().starts_with(|first: char| first.is_ascii_digit());
            if (is_list && !self.has_started) || bytes.len() >= MOST_HELD_BYTES {
                text.truncate(text.floor_char_boundary(JUDGED_BYTES));
            }
            if !self.has_started && text.starts_with("# Created by Octave") {
                return Err(io::Error::other(OCTAVE));
            }
            let declared = declared_delimiter(&text).filter(|_| !self.has_started);
            let is_comment = cell::uncommented(text.trim_start()).is_empty();
            let is_aside = declared.is_some() || is_comment || self.is_border(&text)?;
            let is_blank = text.split(DELIMITERS).all(|cell| cell::bare(cell).is_empty());
            if is_comment && !is_blank && !self.has_started {
                self.comment = Some(self.lines.number);
            }
            self.declared = declared.or(self.declared);
            self.blanks += usize::from(is_blank);
            // Above the first row, only the ends of such lines are kept, for the count of lines.
            let is_dropped = is_aside
                && !self.has_started
                && bytes.ends_with(b"\n")
                && !has_numbered_label(&text);
            self.kept.extend_from_slice(if is_dropped { b"\n" } else { &bytes });
            if !(is_aside || is_blank) || self.kept.len() >= MOST_HELD_BYTES {
                self.has_started = true;
                let (number, end) = (self.lines.number as usize, self.kept.len());
                return Ok(Some(Line { number, text, blanks_above: self.blanks, end }));
            }
        }
        Ok(None)
    }

    /// Whether the latest line is a row of `#` that belongs to a banner of comments above the text. With
    /// no comment beside it, it may be a cell that was too narrow for its number.
    fn is_border(&mut self, text: &str) -> io::Result<bool> {
        Ok(!self.has_started
            && cell::is_hashes(text.trim())
            && (self.comment.is_some() || self.lines.fill()?.starts_with(b"#")))
    }

    /// The declared delimiter, or else the one that divides both the first row and the header, or
    /// failing that the row or the header alone.
    pub fn delimiter(&self, header: Option<&Line>, first: &Line) -> char {
        let divides = |line: &Line, by: char| line.text.contains(by) && line.cells(by).len() > 1;
        let evidence = |by| (divides(first, by), header.is_some_and(|header| divides(header, by)));
        let found = [(true, true), (true, false), (false, true)]
            .into_iter()
            .find_map(|wanted| DELIMITERS.into_iter().find(|&by| evidence(by) == wanted));
        self.declared.or(found).unwrap_or(' ')
    }

    /// The text below a line, or all of it.
    pub fn below(mut self, line: Option<&Line>) -> Lines {
        let (number, end) = line.map_or((0, 0), |line| (line.number, line.end));
        self.lines.rewound(number as u64, self.kept.split_off(end))
    }
}

fn declared_delimiter(line: &str) -> Option<char> {
    let (key, rest) = line.trim_start_matches('"').split_once('=')?;
    let delimiter = rest.chars().next().filter(|c| DELIMITERS.contains(c));
    delimiter.filter(|_| key.eq_ignore_ascii_case("sep"))
}

/// Whether a line starts as `#1,` does. It is a comment in a list, but a row where a column is read.
fn has_numbered_label(line: &str) -> bool {
    let label = line.split_once(DELIMITERS).and_then(|(label, _)| label.strip_prefix('#'));
    label.is_some_and(|number| number.parse::<u64>().is_ok())
}
