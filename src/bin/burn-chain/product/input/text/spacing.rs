//! Noticing a row whose cells are all empty. In a lone column, a spreadsheet saves it as a blank line.

/// The blank lines between an export's rows. Those after the last row only pad the file.
pub struct Spacing {
    /// Whether there has been a row or a header.
    has_started: bool,
    /// The first blank line since the latest of those.
    blank: Option<u64>,
    /// The first line since then that has delimiters and nothing else.
    empty_row: Option<u64>,
}

impl Spacing {
    pub fn new(has_header: bool) -> Self {
        Self { has_started: has_header, blank: None, empty_row: None }
    }

    pub fn blank(&mut self, line: u64) {
        self.blank = self.blank.or(self.has_started.then_some(line));
    }

    pub fn empty_row(&mut self, line: u64) {
        self.blank(line);
        self.empty_row = self.empty_row.or(self.has_started.then_some(line));
    }

    /// Takes back a blank line that proved to be part of a line end.
    pub fn withdraw(&mut self, line: u64) {
        self.blank.take_if(|blank| *blank == line);
    }

    /// Notes a comment, or a list's line of several values. No empty cell is looked for above it.
    pub fn restart(&mut self) {
        (self.blank, self.empty_row) = (None, None);
    }

    /// Notes a row of several values. Above it, a line without even their delimiters is only a gap.
    pub fn wide_row(&mut self) -> Result<(), String> {
        (self.has_started, self.blank) = (true, None);
        let Some(line) = self.empty_row else { return Ok(()) };
        Err(format!("line {line} has only empty cells; fill it or delete it"))
    }

    /// Notes a row that has one value.
    #[inline]
    pub fn row(&mut self) -> Result<(), String> {
        self.has_started = true;
        let Some(line) = self.blank else { return Ok(()) };
        Err(format!(
            "line {line} is blank, and may be an empty cell; fill it or delete it, or pass \
             --flatten and no --column to skip it"
        ))
    }
}
