//! Telling a text file's header from its titles and from its first row of values.

use super::Layout;
use super::cell::{self, DELIMITERS};
use super::layout::ColumnName;
use super::lines::Lines;
use super::top::{Line, Top};
use crate::Result;

const NO_INDICES: &str = "no indices were found in it";
/// A header is looked for in this many lines, not counting blank ones and comments.
const MOST_TOP_LINES: usize = 32;
/// The numbered headings that are looked at. So many fit in the part of a long line that is kept.
const MOST_HEADINGS: usize = 500;

pub struct Head {
    /// A space, if no other character divides the first lines.
    pub delimiter: char,
    /// The header's cells.
    pub headings: Option<Vec<String>>,
    /// The cells of the first row of values.
    pub first: Vec<String>,
    /// The number of the first line, if it has words in it but was not taken as a header.
    pub doubtful_header: Option<usize>,
    /// Whether the first lines show that the text is in columns, and is not a list.
    pub has_columns: bool,
}

impl Head {
    /// Also returns the text below the header, or all of it if there is none.
    pub fn read(lines: Lines, named_csv: bool, layout: &Layout) -> Result<(Self, Lines)> {
        let mut top = Top::new(lines);
        let mut rows = first_lines(&mut top, layout)?;
        let at = rows.iter().rposition(Line::is_names).filter(|_| !layout.no_header);
        let at = match at {
            Some(at) if at + 1 == rows.len() && top.has_ended => return Err(NO_INDICES.into()),
            Some(at) if at + 2 == rows.len() && layout.header => fullest_names(&rows[..=at]),
            Some(at) if at + 2 == rows.len() => Some(at),
            _ if rows.is_empty() => return Err(NO_INDICES.into()),
            _ if layout.header => {
                check_comment(&top, &rows[0])?;
                Some(0)
            }
            _ if layout.no_header => None,
            _ => has_pandas_header(&mut top, &mut rows, named_csv, layout)?.then_some(0),
        };
        if at.is_some() && rows.len() == 1 {
            rows.push(top.next()?.ok_or(NO_INDICES)?);
        }
        let (header, first) = (at.map(|at| &rows[at]), &rows[at.map_or(0, |at| at + 1)]);
        if let Some(at) = at.filter(|_| !layout.header) {
            check_titles(&rows[..at], &rows[at])?;
        }
        let head = Self::new(header, first, top.delimiter(header, first));
        if let Some(header) = header {
            head.check_flags(header, layout)?;
        }
        Ok((head, top.below(header)))
    }

    /// Refuses flags that would take row labels for indices, or a spoilt row for the header.
    fn check_flags(&self, header: &Line, layout: &Layout) -> Result<()> {
        let headings = self.headings.as_deref().unwrap_or_default();
        // R leaves out the labels' heading and quotes the others. Under a bare header that is short
        // of a heading, the first row may only be a list in quotes.
        let is_export = header.cells(self.delimiter).len() == headings.len()
            || header.text.trim_end().ends_with('"');
        let has_labels = is_export && matches!(headings, [labels, _, ..] if labels.is_empty());
        if layout.flatten && has_labels {
            return Err("its first column has no heading, so --flatten would take row labels for \
                        indices; pass --column, or save it without the labels"
                .into());
        }
        if let Some(ColumnName::Position(at)) = layout.column
            && !layout.header
            && header.is_names()
            && headings.get(at).is_some_and(|heading| !cell::is_name(heading))
        {
            let (line, column) = (header.number, at + 1);
            return Err(format!(
                "line {line} has no name in column {column}, so it may be a spoilt row; if it is \
                 the header, pass --header"
            )
            .into());
        }
        Ok(())
    }

    fn new(header: Option<&Line>, first: &Line, delimiter: char) -> Self {
        let mut headings = header.map(|header| header.cells(delimiter));
        let cells = first.cells(delimiter);
        let is_quoted = first.text.trim_start().starts_with('"');
        // R's `write.table` starts each row with its name in quotes, and gives those no heading.
        if let Some(headings) = &mut headings
            && is_quoted
            && headings.len() + 1 == cells.len()
        {
            headings.insert(0, String::new());
        }
        let filled = cells.iter().filter(|cell| !cell.is_empty()).count();
        let has_columns = match (&headings, delimiter) {
            _ if is_quoted && filled == 1 => true,
            (Some(headings), ' ') => headings.len() > 1 && headings.len() == filled,
            (Some(headings), _) => headings.len() > 1 || filled > 1,
            (None, ' ' | '\t') => false,
            (None, _) => filled == 1 && cells[0].is_empty(),
        };
        let doubtful_header = (header.is_none() && first.has_word()).then_some(first.number);
        Self { delimiter, headings, first: cells, doubtful_header, has_columns }
    }
}

/// The lines down to the first that is surely a row of values: one that follows a line of names, or
/// has no name in it. A title may have both names and numbers.
fn first_lines(top: &mut Top, layout: &Layout) -> Result<Vec<Line>> {
    let mut rows: Vec<Line> = Vec::new();
    while let Some(line) = top.next()? {
        let follows_names = rows.last().is_some_and(Line::is_names);
        let is_values = !line.is_names() && (follows_names || !line.has_name());
        rows.push(line);
        if is_values || layout.no_header || rows.len() == MOST_TOP_LINES {
            break;
        }
    }
    Ok(rows)
}

/// The last of the lines of names with the most filled cells. One with fewer below it is a row that lacks its index.
fn fullest_names(rows: &[Line]) -> Option<usize> {
    let filled = |line: &Line| {
        line.text.split(DELIMITERS).filter(|cell| !cell::bare(cell).is_empty()).count()
    };
    (0..rows.len()).filter(|&at| rows[at].is_names()).max_by_key(|&at| filled(&rows[at]))
}

/// NumPy writes a header as a comment, and `--header` would then drop the first row of values.
fn check_comment(top: &Top, first: &Line) -> Result<()> {
    let Some(comment) = top.comment.filter(|_| !first.has_name()) else { return Ok(()) };
    Err(format!(
        "the header may be line {} or the comment on line {comment}; pass --no-header if it is the \
         comment, or else delete the comment",
        first.number
    )
    .into())
}

/// Refuses to pass over a line that may be the true header, or a row of values. What is then taken
/// for the header would be a spoilt row.
fn check_titles(titles: &[Line], header: &Line) -> Result<()> {
    let is_wide =
        |line: &Line| line.text.split(DELIMITERS).skip(1).any(|cell| !cell::bare(cell).is_empty());
    let is_title = |line: &Line| {
        let is_apart = line.blanks_above < header.blanks_above;
        is_apart || (!is_wide(line) && (is_wide(header) || line.text.trim().contains(' ')))
    };
    let Some(doubtful) = titles.iter().rfind(|line| !is_title(line)) else { return Ok(()) };
    Err(format!(
        "line {} holds {}, which may be the header or a spoilt row, since line {} holds {}; if it \
         is the header, pass --header",
        header.number,
        cell::shown(&header.text),
        doubtful.number,
        cell::shown(&doubtful.text),
    )
    .into())
}

/// pandas heads unnamed columns 0, 1, 2 and so on, beside any named ones. Only the empty heading of its row labels tells
/// that from a row of indices, so without it, or with other numbers, the user must say.
fn has_pandas_header(
    top: &mut Top,
    rows: &mut Vec<Line>,
    named_csv: bool,
    layout: &Layout,
) -> Result<bool> {
    let delimiter = top.delimiter(None, &rows[0]);
    let cells = rows[0].cells(delimiter);
    let has_labels = cells.len() > 1 && cells[0].is_empty();
    let headings = &cells[usize::from(has_labels)..];
    let mut numbers =
        headings.iter().filter(|cell| !cell::is_name(cell)).take(MOST_HEADINGS).peekable();
    let counts_up =
        numbers.peek().is_some() && numbers.zip(0..).all(|(cell, at)| *cell == at.to_string());
    let is_doubtful = if has_labels {
        rows.extend(top.next()?);
        let starts_with_label = |row: &Line| match &row.cells(delimiter)[..] {
            [label, _, ..] => !label.is_empty(),
            _ => false,
        };
        let is_labelled = rows.get(1).is_some_and(starts_with_label);
        if is_labelled && counts_up && !rows[0].has_name() {
            return Ok(true);
        }
        is_labelled
    } else {
        // With neither flag, several columns are refused in any case, and a lone row has no header.
        let is_read = headings.len() == 1 || layout.flatten;
        counts_up && (layout.column.is_some() || (named_csv && is_read))
    };
    if is_doubtful {
        let (line, text) = (rows[0].number, cell::shown(&rows[0].text));
        return Err(format!(
            "line {line} holds {text}, which may be indices or the header that pandas gives unnamed \
             columns; pass --header or --no-header"
        )
        .into());
    }
    Ok(false)
}
