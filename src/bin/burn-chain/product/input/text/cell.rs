//! What one cell or word of text holds: an index, some other value, a name or a comment.

use super::Numbering;
use crate::count;

/// The characters that spreadsheets put between cells, the least likely to be part of a cell first.
pub const DELIMITERS: [char; 4] = ['\t', ';', ',', '|'];
/// How programs write a missing value, besides the spellings of NaN and infinity.
const MISSING: [&str; 6] = ["na", "n/a", "<na>", "none", "null", "missing"];

/// The table's entry that a cell names, or else the end of a message that starts with its line.
pub fn entry(cell: &[u8], numbering: Numbering) -> Result<u32, String> {
    let text = str::from_utf8(cell).ok();
    let index = text.and_then(|text| whole_number(text).or_else(|| whole_number(bare(text))));
    index.and_then(|index| numbering.entry(index)).ok_or_else(|| refusal(cell, index, numbering))
}

#[cold]
fn refusal(cell: &[u8], index: Option<i128>, numbering: Numbering) -> String {
    match bare(&String::from_utf8_lossy(cell)) {
        "" => "has an empty cell, expected an index".into(),
        cell => format!("holds {}, {}", shown(cell), numbering.expected(index)),
    }
}

fn whole_number(cell: &str) -> Option<i128> {
    let (sign, magnitude) = cell.strip_prefix('-').map_or((1, cell), |magnitude| (-1, magnitude));
    let value = count::whole_number(magnitude).or_else(|| {
        // A comma is a decimal mark, unless three digits follow it and it may mark thousands.
        let (whole, fraction) = magnitude.split_once(',').filter(|(_, rest)| rest.len() != 3)?;
        count::whole_number(&format!("{whole}.{fraction}"))
    });
    Some(sign * i128::from(value?))
}

/// A cell without the spaces and the quotes around it.
pub fn bare(cell: &str) -> &str {
    let cell = cell.trim();
    let inside = |quote| cell.strip_prefix(quote)?.strip_suffix(quote);
    inside('"').or_else(|| inside('\'')).map_or(cell, str::trim)
}

/// Some text from the file, cut to a length that suits a message.
pub fn shown(text: &str) -> String {
    let text = text.trim();
    let start: String = text.chars().take(40).collect();
    let more = if start.len() < text.len() { "…" } else { "" };
    format!("`{}{more}`", start.replace(char::is_control, " "))
}

/// Whether a cell is a number, or stands in for one.
pub fn is_value(cell: &str) -> bool {
    let is_missing = MISSING.iter().any(|missing| cell.eq_ignore_ascii_case(missing));
    // LibreOffice writes most of its errors as `Err:502` and the like.
    cell.parse::<f64>().is_ok() || is_missing || is_error(cell) || cell.starts_with("Err:")
}

/// Whether a cell could head a column. A letter that is not UTF-8 arrives as the replacement
/// character.
pub fn is_name(cell: &str) -> bool {
    let starts = |first: char| first.is_alphabetic() || "_\u{fffd}".contains(first);
    cell.trim_start_matches(['"', '\'']).starts_with(starts) && !is_value(cell)
}

/// Whether some text starts with a spreadsheet's error, such as `#N/A` or `#REF!`. Their names
/// differ between languages, but all are in capitals.
pub fn is_error(text: &str) -> bool {
    text.strip_prefix('#').is_some_and(|rest| {
        let word = rest.chars().take_while(|c| !c.is_whitespace() && !DELIMITERS.contains(c));
        word.clone().filter(|c| c.is_uppercase()).count() > 1
            && !word.clone().any(char::is_lowercase)
    })
}

/// A line without its comment.
pub fn uncommented(line: &str) -> &str {
    line.find('#').filter(|&at| !is_error(&line[at..])).map_or(line, |at| &line[..at])
}
