//! What one cell or word of text holds: an index, some other value, a name or a comment.

use super::Numbering;
use super::thousands::Thousands;
use crate::count;

/// The characters that spreadsheets put between cells, the least likely to be part of a cell first.
pub const DELIMITERS: [char; 4] = ['\t', ';', ',', '|'];
/// What programs write in place of a number, besides NaN, infinity and errors: a missing value, or a
/// truth value, which spreadsheets translate. Case and punctuation are left out.
const STAND_INS: &str = "na nat nanind nanq nil none null missing undefined true false \
                         wahr falsch vrai faux verdadero verdadeiro vero falso waar onwaar";

/// The table's entry that a cell names, or else the end of a message that starts with its line.
pub fn entry(cell: &[u8], numbering: Numbering, thousands: Thousands) -> Result<u32, String> {
    let Ok(text) = str::from_utf8(cell).map(bare) else {
        return Err(refusal(cell, None, numbering));
    };
    thousands.check_text(text.as_bytes())?;
    let index = whole_number(text);
    index.and_then(|index| numbering.entry(index)).ok_or_else(|| refusal(cell, index, numbering))
}

#[cold]
fn refusal(cell: &[u8], index: Option<i128>, numbering: Numbering) -> String {
    let advice =
        |cell| if is_error(cell) { "; if it is a comment, start it with `# `" } else { "" };
    let cell = String::from_utf8_lossy(cell);
    match bare(&cell) {
        "" => "has an empty cell, expected an index".into(),
        cell => format!("holds {}, {}{}", shown(cell), numbering.expected(index), advice(cell)),
    }
}

fn whole_number(cell: &str) -> Option<i128> {
    let (sign, magnitude) = cell.strip_prefix('-').map_or((1, cell), |magnitude| (-1, magnitude));
    // A comma within a cell is a decimal mark.
    let value = count::whole_number(magnitude)
        .or_else(|| count::whole_number(&magnitude.replacen(',', ".", 1)));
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
    cell.parse::<f64>().is_ok() || is_stand_in(cell)
}

pub fn is_stand_in(cell: &str) -> bool {
    let plain = cell.replace(|c: char| c.is_ascii_punctuation(), "");
    let is_listed = STAND_INS.split(' ').any(|word| plain.eq_ignore_ascii_case(word));
    // LibreOffice writes most of its errors as `Err:502` and the like.
    is_listed || is_error(cell) || cell.starts_with("Err:")
}

/// Whether a cell could head a column. A letter that is not UTF-8 arrives as the replacement
/// character.
pub fn is_name(cell: &str) -> bool {
    let starts = |first: char| first.is_alphabetic() || "_\u{fffd}".contains(first);
    cell.trim_start_matches(['"', '\'']).starts_with(starts) && !is_value(cell)
}

/// Whether some text starts with what a spreadsheet shows in place of a value, such as `#N/A`, `#Num!`
/// or the `###` of a narrow column. Their names differ between languages, but none starts in lower case.
/// Words after one make it a comment, unless it is in capitals, as `#N/A Invalid Field` is.
pub fn is_error(text: &str) -> bool {
    let Some(rest) = text.strip_prefix('#') else { return false };
    let mut words = rest.split(DELIMITERS).next().unwrap_or(rest).split(char::is_whitespace);
    let word = words.next().unwrap_or_default();
    if word.matches(char::is_uppercase).count() > 1 && !word.contains(char::is_lowercase) {
        return true;
    }
    let is_capitalised = word.starts_with(|c: char| c.is_ascii_uppercase() || !c.is_ascii());
    // A colon or an equals sign shows a comment such as `#Seed: 42`.
    (is_hashes(word) || (is_capitalised && !word.contains([':', '='])))
        && !words.any(|word| word.starts_with(char::is_alphabetic))
}

pub fn is_hashes(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte == b'#')
}

/// A line without its comment.
pub fn uncommented(line: &str) -> &str {
    line.find('#').filter(|&at| !is_error(&line[at..])).map_or(line, |at| &line[..at])
}
