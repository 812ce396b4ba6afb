//! Indices written as text: a list of them, or one column of a spreadsheet's export.

mod cell;
mod choice;
mod column;
mod head;
mod labels;
mod layout;
mod lines;
mod list;
mod row;
mod shape;
mod spacing;
#[cfg(test)]
mod tests;
mod thousands;
mod top;

use std::io::Read;

use encoding_rs_io::DecodeReaderBytesBuilder;

pub use layout::Layout;

use super::{Numbering, Source};
use crate::Result;
use column::Column;
use head::Head;
use lines::Lines;
use list::List;
use spacing::Spacing;

/// Reads the first lines, and chooses how to read the rest. `named_csv` says that the file's name
/// marks it as an export, in which a first line of `0` may be a heading, and a blank line a cell.
pub fn open(
    input: impl Read + Send + 'static,
    named_csv: bool,
    layout: &Layout,
    numbering: Numbering,
) -> Result<Box<dyn Source>> {
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
    let (head, body) = Head::read(Lines::new(text, 0), named_csv, layout)?;
    if layout.column.is_some() || (!layout.flatten && head.has_columns) {
        return Ok(Box::new(Column::new(body, &head, layout, numbering)?));
    }
    let has_header = head.headings.is_some();
    let spacing = ((named_csv || has_header) && !layout.flatten).then(|| Spacing::new(has_header));
    Ok(Box::new(List::new(body, &head, layout, spacing, numbering)))
}
