//! Numbered lines of text, which may end in LF, CRLF or CR, or in the CRCRLF that Python's `csv` can
//! write on Windows.

use std::io::{self, BufRead, BufReader, Cursor, ErrorKind, Read};

const BUFFER_BYTES: usize = 1 << 20;
/// The most text that is ever held as lines. A list is not read by lines, and has no such limit.
pub const MOST_HELD_BYTES: usize = 1 << 20;

pub struct Lines {
    /// That of the latest line, from 1.
    pub number: u64,
    input: BufReader<Box<dyn Read + Send>>,
    /// Whether the next line is a blank one whose CR has been read, in looking for a CRCRLF.
    owes_blank: bool,
}

impl Lines {
    /// Text that follows the line `number`.
    pub fn new(text: impl Read + Send + 'static, number: u64) -> Self {
        let input = BufReader::with_capacity(BUFFER_BYTES, Box::new(text) as _);
        Self { number, input, owes_blank: false }
    }

    /// Goes back to the end of the line `number`, given all that has been read since.
    pub fn rewound(self, number: u64, mut since: Vec<u8>) -> Self {
        since.extend(self.owes_blank.then_some(b'\n'));
        Self::new(Cursor::new(since).chain(self.input), number)
    }

    /// The bytes at hand, once there are some. There are none at the end of the text.
    pub fn fill(&mut self) -> io::Result<&[u8]> {
        while let Err(error) = self.input.fill_buf() {
            if error.kind() != ErrorKind::Interrupted {
                return Err(error);
            }
        }
        Ok(self.input.buffer())
    }

    pub fn consume(&mut self, bytes: usize) {
        self.input.consume(bytes);
    }

    /// Whether a whole line can be read without waiting for the input.
    pub fn has_line(&self) -> bool {
        self.input.buffer().iter().any(is_line_end)
    }

    /// Replaces `line` with the next one, whose end becomes LF, and says whether there was one. It
    /// has no end if the text ends first, or if it is cut at [`MOST_HELD_BYTES`].
    pub fn read(&mut self, line: &mut Vec<u8>) -> io::Result<bool> {
        line.clear();
        self.number += 1;
        if std::mem::take(&mut self.owes_blank) {
            line.push(b'\n');
            return Ok(true);
        }
        loop {
            let bytes = self.fill()?;
            let bytes = &bytes[..bytes.len().min(MOST_HELD_BYTES - line.len())];
            if bytes.is_empty() {
                return Ok(!line.is_empty());
            }
            let length = bytes.iter().position(is_line_end).unwrap_or(bytes.len());
            line.extend_from_slice(&bytes[..length]);
            let end = bytes.get(length).copied();
            self.consume(length + usize::from(end.is_some()));
            if end == Some(b'\r') {
                let is_doubled = self.skip(b'\r')?;
                self.owes_blank = !self.skip(b'\n')? && is_doubled;
            }
            if end.is_some() {
                line.push(b'\n');
                return Ok(true);
            }
        }
    }

    /// Passes over the next byte if it is this one, and says whether it was.
    fn skip(&mut self, byte: u8) -> io::Result<bool> {
        let is_next = self.fill()?.first() == Some(&byte);
        self.consume(usize::from(is_next));
        Ok(is_next)
    }
}

fn is_line_end(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}
