//! Indices in one column of rows, as spreadsheets, pandas and R save them. One row is held at a time.

use std::ops::Range;

use super::choice::{headed, only_column};
use super::head::Head;
use super::labels::Labels;
use super::layout::ColumnName;
use super::lines::{Lines, MOST_HELD_BYTES};
use super::row::Row;
use super::spacing::Spacing;
use super::thousands::Thousands;
use super::{Layout, Numbering, Source, cell};
use crate::Result;
use crate::product::input::Piece;

pub struct Column {
    lines: Lines,
    line: Vec<u8>,
    row: Row,
    delimiter: char,
    /// The column's, from 0.
    position: usize,
    /// The other columns that may hold something. Elsewhere a cell shows that the row is not laid
    /// out as the header says.
    others: Range<usize>,
    /// Whether the user chose the column.
    is_chosen: bool,
    /// The cells in the first row, once it has been read.
    width: Option<usize>,
    /// The cells that a row with spaces between them must have for the column to be found by its heading.
    least_width: usize,
    spacing: Spacing,
    numbering: Numbering,
    thousands: Thousands,
    /// Whether a whole row may be one index, which a thousands separator splits in two.
    may_be_split: bool,
    doubtful_header: Option<usize>,
    /// Only if the first column has no heading.
    labels: Option<Labels>,
    is_unterminated: bool,
}

impl Column {
    pub fn new(lines: Lines, head: &Head, layout: &Layout, numbering: Numbering) -> Result<Self> {
        let name = layout.column.as_ref();
        let (position, others) = match name {
            Some(&ColumnName::Position(position)) => (position, 0..usize::MAX),
            Some(ColumnName::Heading(name)) => headed(head, name)?,
            None => only_column(head)?,
        };
        let (delimiter, is_chosen) = (head.delimiter, name.is_some());
        Ok(Self {
            lines,
            line: Vec::new(),
            row: Row::new(delimiter),
            delimiter,
            position,
            others,
            is_chosen,
            width: None,
            least_width: match (&head.headings, name) {
                (Some(headings), Some(ColumnName::Heading(_))) => headings.len(),
                _ => 0,
            },
            spacing: Spacing::new(head.headings.is_some()),
            numbering,
            thousands: Thousands::new(numbering.entries, layout.no_thousands),
            may_be_split: position == 0 && head.headings.as_ref().is_none_or(|all| all.len() < 2),
            doubtful_header: head.doubtful_header,
            labels: (head.headings.as_ref())
                .filter(|all| position > 0 && (all.len() < 2 || all[0].is_empty()))
                .map(|_| Labels::default()),
            is_unterminated: false,
        })
    }

    /// Reads the rest of the row that starts with the latest line, and gives its entry. A blank row
    /// or a comment has none.
    fn entry(&mut self) -> Result<Option<u32>> {
        if self.line.len() >= MOST_HELD_BYTES {
            return Err(format!("is too long for a row, at {MOST_HELD_BYTES} bytes or more").into());
        }
        if self.line.contains(&b'#') {
            let text = String::from_utf8_lossy(&self.line);
            let (before, comment) = text.split_at(cell::uncommented(&text).len());
            // A row may start with a label such as `#1`.
            let is_row = comment.contains(self.delimiter) && !comment.starts_with("# ");
            let is_comment = match self.delimiter {
                // The words after an error are then the row's other cells.
                ' ' => !comment.split(' ').next().is_some_and(cell::is_error),
                _ => before.trim().is_empty() && !is_row,
            };
            if is_comment {
                self.line = format!("{before}{}", &text[text.trim_end().len()..]).into();
            }
        }
        if self.line.trim_ascii().is_empty() {
            return Ok(None);
        }
        if self.may_be_split {
            self.thousands.check_text(self.line.trim_ascii())?;
        }
        let mut held = self.line.len();
        while !self.row.push(&self.line) {
            if held >= MOST_HELD_BYTES || !self.lines.read(&mut self.line)? {
                return Err("opens a quote that is not closed".into());
            }
            held += self.line.len();
        }
        self.checked_entry()
    }

    fn checked_entry(&mut self) -> Result<Option<u32>> {
        let (mut chosen, mut width, mut is_blank) = (None, 0, true);
        for (at, cell) in self.row.cells().enumerate() {
            (width, is_blank) = (at + 1, is_blank && cell.is_empty());
            if at == self.position {
                chosen = Some(cell);
            } else if !cell.is_empty() && !self.others.contains(&at) {
                self.check_unheaded(at, cell)?;
            }
        }
        if let Some(labels) = &mut self.labels {
            labels.check(&self.row)?;
        }
        let (wanted, first) = (self.position + 1, *self.width.get_or_insert(width));
        match chosen {
            // A lone `""` is not a blank row: it is how pandas writes a missing value.
            _ if is_blank && width > 1 => Ok(None),
            // Spaces cannot mark an empty cell, so the cells after one would be in the wrong columns.
            _ if self.delimiter == ' ' && width > 0 && width != first => {
                Err(format!("has {width} cells, and the first row has {first}").into())
            }
            _ if self.delimiter == ' ' && (1..self.least_width).contains(&width) => {
                let advice = "if a heading has a space in it, pass --column NUMBER";
                Err(format!("has {width} cells, and the header has {}; {advice}", self.least_width)
                    .into())
            }
            None if width > 0 => Err(format!("has no column {wanted}, only {width}").into()),
            _ => Ok(Some(cell::entry(chosen.unwrap_or_default(), self.numbering, self.thousands)?)),
        }
    }

    fn check_unheaded(&self, at: usize, cell: &[u8]) -> Result<()> {
        let follows_comma = self.delimiter == ',' && at == self.position + 1;
        // The user's column then has the same index whether or not the comma is a decimal mark.
        if self.is_chosen && follows_comma && cell.len() != 3 && cell.iter().all(|&c| c == b'0') {
            return Ok(());
        }
        let cell = cell::shown(&String::from_utf8_lossy(cell));
        let comma = if follows_comma { ", unless the comma is a decimal mark" } else { "" };
        Err(format!(
            "holds {cell} in column {}, which has no heading{comma}; pass --column NUMBER, or \
             --flatten if every cell is an index",
            at + 1
        )
        .into())
    }
}

impl Source for Column {
    /// Gives what it has as soon as the input's buffer runs out: a pipe may stay quiet for long.
    fn next(&mut self, most: u64) -> Result<Option<Piece>> {
        let mut entries = Vec::new();
        while (entries.len() as u64) < most
            && (entries.is_empty() || self.lines.has_line())
            && self.lines.read(&mut self.line)?
        {
            let number = self.lines.number;
            let is_comment = self.line.trim_ascii_start().starts_with(b"#");
            let may_be_header = self.doubtful_header == Some(number as usize);
            let advice = if may_be_header { "; if it is a header, pass --header" } else { "" };
            let entry = self.entry().map_err(|error| format!("line {number} {error}{advice}"))?;
            let is_lone = || self.row.cells().filter(|cell| !cell.is_empty()).nth(1).is_none();
            match entry {
                None if is_comment => self.spacing.restart(),
                None if self.delimiter != ' ' && self.line.contains(&(self.delimiter as u8)) => {
                    self.spacing.empty_row(number)
                }
                None => self.spacing.blank(number),
                Some(_) if is_lone() => self.spacing.row()?,
                Some(_) => self.spacing.wide_row()?,
            }
            entries.extend(entry);
            self.is_unterminated = !self.line.ends_with(b"\n");
        }
        Ok((!entries.is_empty()).then_some(Piece::Indices(entries)))
    }

    fn is_unterminated(&self) -> bool {
        self.is_unterminated
    }
}
