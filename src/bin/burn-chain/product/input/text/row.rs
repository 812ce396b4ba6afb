//! One row of cells. csv-core splits it, and undoes its quoting.

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};

use super::cell;

pub struct Row {
    parser: Reader,
    delimiter: char,
    /// The cells' contents, end to end, and where each cell ends. Both have room to spare.
    bytes: Vec<u8>,
    ends: Vec<usize>,
    /// How much of each is in use.
    used: (usize, usize),
    is_whole: bool,
}

impl Row {
    /// The delimiter must be ASCII. A space stands for any run of spaces.
    pub fn new(delimiter: char) -> Self {
        let parser = ReaderBuilder::new().delimiter(delimiter as u8).build();
        Self { parser, delimiter, bytes: vec![], ends: vec![], used: (0, 0), is_whole: true }
    }

    /// The cells of a line on its own. If it ends within quotes, the last of them is left out.
    pub fn split(line: &str, delimiter: char) -> Vec<String> {
        let mut row = Self::new(delimiter);
        row.push(line.as_bytes());
        row.cells().map(|cell| cell::bare(&String::from_utf8_lossy(cell)).into()).collect()
    }

    /// Adds a line to an unfinished row, or else starts a new row with it. Says whether the row is
    /// now whole, which it is unless the line ends within quotes.
    pub fn push(&mut self, line: &[u8]) -> bool {
        if self.is_whole {
            self.used = (0, 0);
        }
        self.parse(line);
        if !line.ends_with(b"\n") {
            self.parse(b"\n");
        }
        self.is_whole
    }

    fn parse(&mut self, text: &[u8]) {
        let (bytes, ends) = self.used;
        // Each byte of the text adds at most one byte or one cell.
        self.bytes.resize(self.bytes.len().max(bytes + text.len()), 0);
        self.ends.resize(self.ends.len().max(ends + text.len()), 0);
        let (outcome, _, more_bytes, more_ends) =
            self.parser.read_record(text, &mut self.bytes[bytes..], &mut self.ends[ends..]);
        self.used = (bytes + more_bytes, ends + more_ends);
        self.is_whole = outcome == ReadRecordResult::Record;
    }

    /// The cells, without the spaces around them.
    pub fn cells(&self) -> impl Iterator<Item = &[u8]> {
        let cells = self.ends[..self.used.1].iter().scan(0, |start, &end| {
            Some(self.bytes[std::mem::replace(start, end)..end].trim_ascii())
        });
        cells.filter(|cell| self.delimiter != ' ' || !cell.is_empty())
    }
}
