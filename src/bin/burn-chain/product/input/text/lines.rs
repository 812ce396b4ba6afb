//! Numbered lines of text, which may end in LF, CRLF or CR.

use std::io::{self, BufRead, BufReader, Cursor, ErrorKind, Read};

const BUFFER_BYTES: usize = 1 << 20;
/// The most text that is ever held as lines. A list is not read by lines, and has no such limit.
pub const MOST_HELD_BYTES: usize = 1 << 20;

pub struct Lines {
    /// That of the latest line, from 1.
    pub number: u64,
    input: BufReader<Box<dyn Read + Send>>,
}

impl Lines {
    /// Text that follows the line `number`.
    pub fn new(text: impl Read + Send + 'static, number: u64) -> Self {
        Self { number, input: BufReader::with_capacity(BUFFER_BYTES, Box::new(text)) }
    }

    /// Goes back to the end of the line `number`, given all that has been read since.
    pub fn rewound(self, number: u64, since: Vec<u8>) -> Self {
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
            if end == Some(b'\r') && self.fill()?.starts_with(b"\n") {
                self.consume(1);
            }
            if end.is_some() {
                line.push(b'\n');
                return Ok(true);
            }
        }
    }
}

fn is_line_end(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}
