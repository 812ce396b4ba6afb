//! Finds the header of a second frame that pandas appended to a file. Unnamed columns are headed `,0,1`, which
//! would pass for indices. Only the missing label in the first cell tells it from the other rows.

use super::row::Row;
use crate::Result;

/// What the rows so far have had in their first column.
#[derive(Default)]
pub struct Labels {
    has_label: bool,
    has_header: bool,
}

impl Labels {
    /// Refuses a file once it has shown both a labelled row and such a header.
    pub fn check(&mut self, row: &Row) -> Result<()> {
        let is_labelled = row.cells().next().is_some_and(|label| !label.is_empty());
        let mut headings = row.cells().skip(1).zip(0_usize..).peekable();
        self.has_label |= is_labelled;
        self.has_header |= !is_labelled
            && headings.peek().is_some()
            && headings.all(|(cell, at)| cell == at.to_string().as_bytes());
        if self.has_label && self.has_header {
            return Err("is, or follows, a second header of the kind that pandas gives unnamed columns; delete that header".into());
        }
        Ok(())
    }
}
