//! Opening a file or a pipe, and telling from its first bytes what it holds.

use std::fs::{File, Metadata};
use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::mem;
use std::path::Path;

use super::named;
use crate::Result;

const NPY_MAGIC: &[u8] = b"\x93NUMPY";

const UTF_16: &str = "UTF-16 text; save it as UTF-8";
const PICKLE: &str = "a Python pickle, which is never loaded; save the array with numpy.save";
/// How other formats start, and what to say of them.
const FOREIGN: [(&[u8], &str); 11] = [
    (b"PK\x03\x04", "a zip archive, such as an .npz; unzip it, or save one array with numpy.save"),
    (b"PK\x05\x06", "an empty zip archive, such as an .npz"),
    (b"\x80\x02", PICKLE),
    (b"\x80\x03", PICKLE),
    (b"\x80\x04", PICKLE),
    (b"\x80\x05", PICKLE),
    (b"\x1f\x8b", "compressed with gzip; unpack it first, or through a pipe"),
    (b"\x89HDF", "an HDF5 file; save the array as .npy"),
    (b"MATLAB", "a MATLAB .mat file; save the array as .npy"),
    (b"\xff\xfe", UTF_16),
    (b"\xfe\xff", UTF_16),
];

/// An open input that is in none of the formats known to be foreign.
pub struct Input {
    pub name: String,
    /// Of a regular file.
    pub bytes: Option<u64>,
    /// Of a regular file: changes whenever its contents do.
    pub stamp: Option<String>,
    pub is_npy: bool,
    body: Body,
}

enum Body {
    File(File),
    Pipe(Box<dyn Read + Send>),
}

impl Input {
    /// Opens a path, or standard input for `-`.
    pub fn open(path: &Path) -> Result<Self> {
        let is_stdin = path == Path::new("-");
        let name = if is_stdin { "standard input".into() } else { path.display().to_string() };
        let opened = || -> Result<Self> {
            let (body, metadata) = if is_stdin {
                (Body::Pipe(Box::new(io::stdin())), None)
            } else {
                let file = File::open(path)?;
                match Some(file.metadata()?).filter(Metadata::is_file) {
                    Some(metadata) => (Body::File(file), Some(metadata)),
                    None => (Body::Pipe(Box::new(file)), None),
                }
            };
            let (bytes, stamp) = (metadata.as_ref().map(Metadata::len), metadata.map(stamp));
            let input = Self { name: name.clone(), bytes, stamp, is_npy: false, body };
            input.recognised(path.extension().is_some_and(|end| end.eq_ignore_ascii_case("npy")))
        };
        Ok(opened().map_err(named(&name))?)
    }

    fn recognised(mut self, named_npy: bool) -> Result<Self> {
        let start = self.peek(NPY_MAGIC.len() as u64)?;
        if let Some((_, what)) = FOREIGN.iter().find(|(magic, _)| start.starts_with(magic)) {
            return Err(format!("it is {what}").into());
        }
        self.is_npy = start == NPY_MAGIC;
        if named_npy && !self.is_npy {
            return Err(if NPY_MAGIC.starts_with(&start) {
                format!("it is cut off after {} bytes, in its header", start.len()).into()
            } else {
                "it is not a .npy file, whatever its name: it does not start with \\x93NUMPY".into()
            });
        }
        Ok(self)
    }

    /// The next `count` bytes, or as many as there are, which can then be read again.
    pub fn peek(&mut self, count: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let found = self.by_ref().take(count).read_to_end(&mut bytes)?;
        match &mut self.body {
            Body::File(file) => file.seek_relative(-(found as i64))?,
            Body::Pipe(pipe) => {
                let rest = mem::replace(pipe, Box::new(io::empty()));
                *pipe = Box::new(Cursor::new(bytes.clone()).chain(rest));
            }
        }
        Ok(bytes)
    }

    /// Goes to a byte of a regular file. A pipe stays where it is.
    pub fn place(&mut self, offset: u64) -> io::Result<()> {
        if let Body::File(file) = &mut self.body {
            file.seek(SeekFrom::Start(offset))?;
        }
        Ok(())
    }
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match &mut self.body {
            Body::File(file) => file.read(buffer),
            Body::Pipe(pipe) => pipe.read(buffer),
        }
    }
}

/// A copy can be given the original's time of modification, but not its time of change.
#[cfg(unix)]
fn stamp(file: Metadata) -> String {
    use std::os::unix::fs::MetadataExt;
    format!("{} {} {}.{:09}", file.len(), file.ino(), file.ctime(), file.ctime_nsec())
}

#[cfg(not(unix))]
fn stamp(file: Metadata) -> String {
    format!("{} {:?} {:?}", file.len(), file.created().ok(), file.modified().ok())
}
