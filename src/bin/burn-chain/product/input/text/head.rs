//! Telling a text file's header from its titles and from its first row of values.

use super::Layout;
use super::cell::{self, DELIMITERS};
use super::lines::Lines;
use super::top::{Line, Top};
use crate::Result;

const NO_INDICES: &str = "no indices were found in it";
/// A header is looked for in this many lines, not counting blank ones and comments.
const MOST_TOP_LINES: usize = 32;

pub struct Head {
    /// A space, if no other character divides the first lines.
    pub delimiter: char,
    /// The header's cells.
    pub headings: Option<Vec<String>>,
    /// The cells of the first row of values.
    pub first: Vec<String>,
    /// The number of the first line, if it has names in it but was not taken as a header.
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
            Some(at) if at + 2 == rows.len() => Some(at),
            _ if rows.is_empty() => return Err(NO_INDICES.into()),
            _ if layout.header => Some(0),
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
        Ok((head, top.below(header)))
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
        let doubtful_header = (header.is_none() && first.has_name()).then_some(first.number);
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

/// pandas heads unnamed columns 0, 1, 2 and so on. Only the empty heading of its row labels tells
/// that from a row of indices, so without it the user must say.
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
    if headings.is_empty() || !headings.iter().zip(0..).all(|(cell, at)| *cell == at.to_string()) {
        return Ok(false);
    }
    if has_labels {
        rows.extend(top.next()?);
        let starts_with_label = |row: &Line| match &row.cells(delimiter)[..] {
            [label, _, ..] => !label.is_empty(),
            _ => false,
        };
        return Ok(rows.get(1).is_some_and(starts_with_label));
    }
    let is_export = named_csv || (layout.column.is_some() && delimiter != ' ');
    // With neither flag, several columns are refused in any case, and a lone row has no header.
    if is_export && (headings.len() == 1 || layout.column.is_some() || layout.flatten) {
        let (line, text) = (rows[0].number, cell::shown(&rows[0].text));
        return Err(format!(
            "line {line} holds {text}, which may be indices or the header that pandas gives unnamed \
             columns; pass --header or --no-header"
        )
        .into());
    }
    Ok(false)
}
