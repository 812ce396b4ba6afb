//! Noticing an empty cell in a lone column, which a spreadsheet saves as a blank line.

/// The blank lines between an export's rows. Some programs put one after every row, so only uneven
/// spacing shows an empty cell. Those after the last row only pad the file.
pub struct Spacing {
    /// The count since the latest row or the header, if there has been one.
    blanks: Option<u64>,
    /// The count in the first gap.
    usual: Option<u64>,
    latest_blank: u64,
}

impl Spacing {
    pub fn new(has_header: bool) -> Self {
        Self { blanks: has_header.then_some(0), usual: None, latest_blank: 0 }
    }

    pub fn blank(&mut self, line: u64) {
        self.blanks = self.blanks.map(|blanks| blanks + 1);
        self.latest_blank = line;
    }

    /// Notes a comment, or a row of several values. No empty cell is looked for above it.
    pub fn restart(&mut self) {
        self.blanks = self.blanks.map(|_| 0);
    }

    /// Notes a row that has one value.
    #[inline]
    pub fn row(&mut self) -> Result<(), String> {
        match self.blanks.replace(0) {
            Some(blanks) if blanks != *self.usual.get_or_insert(blanks) => Err(format!(
                "line {} is blank, and may be an empty cell; fill it or delete it",
                self.latest_blank
            )),
            _ => Ok(()),
        }
    }
}
