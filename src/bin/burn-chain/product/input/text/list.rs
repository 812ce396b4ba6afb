//! A list of indices. Only one word is held at a time, so a line may be of any length.

use super::head::Head;
use super::lines::Lines;
use super::shape::Shape;
use super::spacing::Spacing;
use super::{Numbering, Source, cell};
use crate::Result;
use crate::product::input::Piece;

const MOST_WORD_BYTES: usize = 256;

pub struct List {
    input: Lines,
    parser: Parser,
    ended: bool,
}

impl List {
    /// Unless it is told to `flatten` them, it refuses lines that look like columns.
    pub fn new(
        input: Lines,
        head: &Head,
        flatten: bool,
        spacing: Option<Spacing>,
        numbering: Numbering,
    ) -> Self {
        let mut advice = String::new();
        if let Some(line) = head.doubtful_header {
            advice += &format!("; if line {line} is a header, pass --header");
        }
        if head.first.len() > 1 && !flatten {
            advice += "; if the file has columns, pass --column NUMBER";
        }
        let parser = Parser {
            numbering,
            advice,
            shape: (!flatten).then(Shape::default),
            spacing,
            number: input.number + 1,
            line: Line::default(),
            word: Vec::new(),
            previous: 0,
        };
        Self { input, parser, ended: false }
    }
}

impl Source for List {
    /// Gives what it has as soon as the input's buffer runs out: a pipe may stay quiet for long.
    fn next(&mut self, most: u64) -> Result<Option<Piece>> {
        let mut entries = Vec::new();
        while entries.is_empty() && !self.ended {
            let bytes = self.input.fill()?;
            self.ended = bytes.is_empty();
            if self.ended {
                self.parser.feed(b"\n", &mut entries, most as usize)?;
                self.parser.shape.as_ref().map_or(Ok(()), Shape::judge)?;
            } else {
                let used = self.parser.feed(bytes, &mut entries, most as usize)?;
                self.input.consume(used);
            }
        }
        Ok((!entries.is_empty()).then_some(Piece::Indices(entries)))
    }

    fn is_unterminated(&self) -> bool {
        self.ended
    }
}

struct Parser {
    numbering: Numbering,
    /// What to add to the refusal of a word.
    advice: String,
    shape: Option<Shape>,
    /// Only an export has one.
    spacing: Option<Spacing>,
    /// That of the line that is being read.
    number: u64,
    line: Line,
    /// The word that is being read. In a comment, it is the start of the comment.
    word: Vec<u8>,
    previous: u8,
}

/// What the line that is being read has had so far.
#[derive(Default)]
struct Line {
    /// The number of indices, and the first one's entry.
    width: u64,
    start: u32,
    /// The delimiters since the latest word. Where there are commas or semicolons, tabs are padding.
    gap: Option<(u8, u64)>,
    is_indented: bool,
    in_comment: bool,
}

impl Parser {
    /// Reads bytes until `entries` holds `most`, and returns how many it used.
    fn feed(&mut self, bytes: &[u8], entries: &mut Vec<u32>, most: usize) -> Result<usize> {
        let mut at = 0;
        while at < bytes.len() && entries.len() < most {
            // Nearly every word is a few digits and then a separator, and needs no copying.
            if self.word.is_empty()
                && let Some((length, entry)) = self.plain_word(&bytes[at..])
            {
                self.take(entry, entries)?;
                (at, self.previous) = (at + length, b'0');
                if entries.len() == most {
                    break;
                }
            }
            let byte = bytes[at];
            match byte {
                b'\n' if self.previous == b'\r' => {}
                b'\n' | b'\r' => {
                    self.end_line(entries)?;
                    self.number += 1;
                }
                _ if self.line.in_comment => {
                    self.word.extend((self.word.len() < MOST_WORD_BYTES).then_some(byte));
                }
                b' ' | b'\x0b' | b'\x0c' => self.end_word(entries)?,
                b'\t' | b',' | b';' => {
                    self.end_word(entries)?;
                    self.line.gap = match (self.line.gap, byte) {
                        (None, _) | (Some((b'\t', _)), b',' | b';') => Some((byte, 1)),
                        (gap @ Some((b',' | b';', _)), b'\t') => gap,
                        (Some((_, count)), _) => Some((byte, count + 1)),
                    };
                }
                b'#' => {
                    self.end_word(entries)?;
                    self.line.in_comment = true;
                    self.word.push(byte);
                }
                _ if byte.is_ascii_control() || self.word.len() == MOST_WORD_BYTES => {
                    let forms = "UTF-8, or UTF-16 with its byte-order mark";
                    return self.refuse(&format!(
                        "is not text with indices ({forms}), and this is no .npy file"
                    ));
                }
                _ => self.word.push(byte),
            }
            (at, self.previous) = (at + 1, byte);
        }
        Ok(at)
    }

    /// The length and the entry of a word of digits alone, if `bytes` start with all of one.
    #[inline]
    fn plain_word(&self, bytes: &[u8]) -> Option<(usize, u32)> {
        let mut index = 0;
        for (length, &byte) in bytes.iter().enumerate() {
            match byte {
                b'0'..=b'9' if length < 9 => index = index * 10 + u32::from(byte - b'0'),
                b'\n' | b'\r' | b' ' | b'\t' | b',' | b';' if length > 0 => {
                    return Some((length, self.numbering.entry(index.into())?));
                }
                _ => break,
            }
        }
        None
    }

    #[inline]
    fn end_line(&mut self, entries: &mut Vec<u32>) -> Result<()> {
        if self.line.in_comment {
            // A spreadsheet's error starts as a comment does, and is refused as a word.
            let is_error = cell::is_error(&String::from_utf8_lossy(&self.word));
            let is_in_cell = |byte: &&u8| !b" \t,;".contains(byte);
            let kept = if is_error { self.word.iter().take_while(is_in_cell).count() } else { 0 };
            self.word.truncate(kept);
        }
        self.end_word(entries)?;
        let Line { width, start, in_comment, .. } = std::mem::take(&mut self.line);
        if let Some(spacing) = &mut self.spacing {
            match width {
                0 if !in_comment => spacing.blank(self.number),
                1 => spacing.row().map_err(|fault| fault + ", or pass --flatten to skip it")?,
                _ => spacing.restart(),
            }
        }
        match &mut self.shape {
            Some(shape) if width > 0 => Ok(shape.line(width, start)?),
            _ => Ok(()),
        }
    }

    #[inline]
    fn end_word(&mut self, entries: &mut Vec<u32>) -> Result<()> {
        if self.word.is_empty() {
            return Ok(());
        }
        let entry = cell::entry(&self.word, self.numbering)
            .or_else(|fault| self.refuse(&(fault + &self.advice)))?;
        self.word.clear();
        self.take(entry, entries)
    }

    #[inline]
    fn take(&mut self, entry: u32, entries: &mut Vec<u32>) -> Result<()> {
        if let Some((delimiter, count)) = self.line.gap.take() {
            self.check_gap(delimiter, count)?;
        }
        entries.push(entry);
        if self.line.width == 0 {
            self.line.start = entry;
        }
        self.line.width += 1;
        Ok(())
    }

    /// Refuses an empty cell before a word. Those after a line's last word only pad it.
    #[inline]
    fn check_gap(&mut self, delimiter: u8, count: u64) -> Result<()> {
        let (width, is_tab) = (self.line.width, delimiter == b'\t');
        // Tabs at the start of a line only indent it, unless tabs also divide it.
        if width == 0 && is_tab {
            self.line.is_indented = true;
            return Ok(());
        }
        let empty = match width {
            0 => 1,
            _ if is_tab && self.line.is_indented => 1,
            _ if count > 1 => width + 1,
            _ => {
                self.shape.iter_mut().for_each(|shape| shape.delimiter(self.number, delimiter));
                return Ok(());
            }
        };
        self.refuse(&format!(
            "has an empty cell in column {empty}, expected an index{}",
            self.advice
        ))
    }

    #[cold]
    fn refuse<T>(&self, fault: &str) -> Result<T> {
        Err(format!("line {} {fault}", self.number).into())
    }
}
