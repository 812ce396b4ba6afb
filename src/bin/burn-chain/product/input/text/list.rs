//! A list of indices. Only one word is held at a time, so a line may be of any length.

use super::head::Head;
use super::lines::Lines;
use super::shape::Shape;
use super::spacing::Spacing;
use super::thousands::Thousands;
use super::{Layout, Numbering, Source, cell};
use crate::Result;
use crate::product::input::Piece;

const MOST_WORD_BYTES: usize = 256;

pub struct List {
    input: Lines,
    parser: Parser,
    ended: bool,
}

impl List {
    /// Unless it is told to flatten them, it refuses lines that look like columns.
    pub fn new(
        input: Lines,
        head: &Head,
        layout: &Layout,
        spacing: Option<Spacing>,
        numbering: Numbering,
    ) -> Self {
        let mut advice = String::new();
        if let Some(line) = head.doubtful_header {
            advice += &format!("; if line {line} is a header, pass --header");
        }
        if head.first.len() > 1 && !layout.flatten {
            advice += "; if the file has columns, pass --column NUMBER";
        }
        let parser = Parser {
            numbering,
            thousands: Thousands::new(numbering.entries, layout.no_thousands),
            advice,
            shape: (!layout.flatten)
                .then(|| Shape::under(head.headings.as_ref().map_or(0, Vec::len))),
            spacing,
            number: input.number + 1,
            line: Line::default(),
            word: Vec::new(),
            previous: 0,
            is_doubled: false,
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
    thousands: Thousands,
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
    /// Whether the latest line end came straight after a CR.
    is_doubled: bool,
}

/// What the line that is being read has had so far.
#[derive(Default)]
struct Line {
    /// The number of indices, and the first one's entry.
    width: u64,
    start: u32,
    /// The latest entry, if it has three digits and follows a space or a comma, as after a thousands separator.
    group: Option<u32>,
    /// The commas between indices, and how many of them could be within a number.
    commas: u64,
    marks: u64,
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
                self.take(entry, length, entries)?;
                (at, self.previous) = (at + length, b'0');
                if entries.len() == most {
                    break;
                }
            }
            let byte = bytes[at];
            match byte {
                // CRCRLF is one line end, so the blank line that its second CR ended is taken back.
                b'\n' if self.previous == b'\r' && self.is_doubled => {
                    self.number -= 1;
                    self.spacing.iter_mut().for_each(|spacing| spacing.withdraw(self.number));
                }
                b'\n' if self.previous == b'\r' => {}
                b'\n' | b'\r' => {
                    self.is_doubled = self.previous == b'\r';
                    self.end_line(entries)?;
                    self.number += 1;
                }
                _ if self.line.in_comment => {
                    self.word.extend((self.word.len() < MOST_WORD_BYTES).then_some(byte));
                }
                b' ' | b'\x0b' | b'\x0c' => self.end_word(entries)?,
                b',' if self.is_in_quotes() => self.word.push(byte),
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

    fn is_in_quotes(&self) -> bool {
        let is_open = self.word.strip_prefix(b"\"").is_some_and(|rest| !rest.contains(&b'"'));
        is_open && self.word.len() < MOST_WORD_BYTES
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

    #[inline(always)]
    fn end_line(&mut self, entries: &mut Vec<u32>) -> Result<()> {
        if self.line.in_comment {
            // A spreadsheet's error starts as a comment does, and is refused as a word.
            let is_error = cell::is_error(&String::from_utf8_lossy(&self.word));
            let is_in_cell = |byte: &&u8| !b" \t,;".contains(byte);
            let kept = if is_error { self.word.iter().take_while(is_in_cell).count() } else { 0 };
            self.word.truncate(kept);
        }
        self.end_word(entries)?;
        if self.line.width > 1 {
            self.check_marks()?;
        }
        let Line { width, start, in_comment, .. } = std::mem::take(&mut self.line);
        if let Some(spacing) = &mut self.spacing {
            match width {
                0 if !in_comment => spacing.blank(self.number),
                1 => spacing.row()?,
                _ => spacing.restart(),
            }
        }
        match &mut self.shape {
            Some(shape) if width > 0 => Ok(shape.line(width, start)?),
            _ => Ok(()),
        }
    }

    /// Refuses a line that has fewer indices if some of its separators are within numbers.
    #[inline(never)]
    fn check_marks(&self) -> Result<()> {
        let Line { width, start, group, commas, marks, .. } = self.line;
        if let (2, Some(group)) = (width, group) {
            let [high, low] = [start, group].map(|entry| self.numbering.index(entry));
            self.thousands.check(high, low).or_else(|fault| self.refuse(&fault))?;
        }
        if self.shape.is_some() && marks == commas && (1..width - 1).contains(&commas) {
            return self.refuse(
                "has commas between only some numbers, so they may be decimal or thousands \
                 separators; save the file without them, or pass --flatten if they divide indices",
            );
        }
        Ok(())
    }

    #[inline]
    fn end_word(&mut self, entries: &mut Vec<u32>) -> Result<()> {
        if self.word.is_empty() { Ok(()) } else { self.take_word(entries) }
    }

    /// It is kept out of the loop over bytes, in which nearly every word is a plain one.
    #[inline(never)]
    fn take_word(&mut self, entries: &mut Vec<u32>) -> Result<()> {
        let entry = cell::entry(&self.word, self.numbering, self.thousands)
            .or_else(|fault| self.refuse(&(fault + &self.advice)))?;
        self.take(entry, self.word.len(), entries)?;
        self.word.clear();
        Ok(())
    }

    /// Adds the entry of a word of `length` bytes.
    #[inline(always)]
    fn take(&mut self, entry: u32, length: usize, entries: &mut Vec<u32>) -> Result<()> {
        self.line.group = (length == 3).then_some(entry);
        if let Some((delimiter, count)) = self.line.gap.take() {
            self.check_gap(delimiter, count)?;
            if delimiter == b',' {
                self.line.commas += 1;
                self.line.marks += u64::from(length == 3 || self.numbering.index(entry) == 0);
            } else {
                self.line.group = None;
            }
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
