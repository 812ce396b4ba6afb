//! Opening a file, a pipe or an array of a .npz file, and telling from its first bytes what it holds.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::mem;
use std::path::Path;

use super::watch::Watch;
use super::{named, npz};
use crate::Result;

const NPY_MAGIC: &[u8] = b"\x93NUMPY";

const PICKLE: &str = "a Python pickle, which is never loaded; save the array with numpy.save";
/// How other formats start, and what to say of them.
const FOREIGN: [(&[u8], &str); 8] = [
    (b"\x80\x02", PICKLE),
    (b"\x80\x03", PICKLE),
    (b"\x80\x04", PICKLE),
    (b"\x80\x05", PICKLE),
    (b"\x1f\x8b", "compressed with gzip; unpack it first, or through a pipe"),
    (b"\x89HDF", "an HDF5 file; save the array as .npy"),
    (b"MATLAB", "a MATLAB .mat file; save the array as .npy"),
    (b"\xd0\xcf\x11\xe0", "an Office file, such as an .xls; save the sheet as CSV"),
];

/// An open input that is in none of the formats known to be foreign.
pub struct Input {
    pub name: String,
    /// A pipe has neither a size nor a watch.
    pub bytes: Option<u64>,
    pub watch: Option<Watch>,
    pub is_npy: bool,
    body: Body,
}

trait Seekable: Read + Seek + Send {}
impl<T: Read + Seek + Send> Seekable for T {}

enum Body {
    Seekable(Box<dyn Seekable>),
    /// A pipe, or an array that is unpacked as it is read.
    Sequential(Box<dyn Read + Send>),
}

impl Input {
    /// Opens a path, `FILE:NAME` for an array of a .npz file, or standard input for `-`.
    pub fn open(path: &Path) -> Result<Self> {
        let is_stdin = path == Path::new("-");
        let name = if is_stdin { "standard input".into() } else { path.display().to_string() };
        let input =
            if is_stdin { Ok(Self::pipe(&name, io::stdin())) } else { Self::at(&name, path) };
        let input = input.and_then(|input| input.recognised(has_extension(path, "npy")));
        Ok(input.map_err(named(&name))?)
    }

    fn pipe(name: &str, pipe: impl Read + Send + 'static) -> Self {
        let body = Body::Sequential(Box::new(pipe));
        Self { name: name.into(), bytes: None, watch: None, is_npy: false, body }
    }

    fn at(name: &str, path: &Path) -> Result<Self> {
        let (path, array) = npz::split(path);
        let file = File::open(path)?;
        if !file.metadata()?.is_file() {
            return Ok(Self::pipe(name, file));
        }
        let (watch, bytes) = (Some(Watch::new(name, &file)?), Some(file.metadata()?.len()));
        let body = Body::Seekable(Box::new(file.try_clone()?));
        let mut input = Self { name: name.into(), bytes, watch, is_npy: false, body };
        if input.is_zip()? {
            let (bytes, contents) = npz::open(file, array)?;
            (input.bytes, input.body) = (Some(bytes), Body::Sequential(contents));
        } else if array.is_some() || has_extension(path, "npz") {
            return Err("it is not a .npz file: it does not start as a zip archive does".into());
        }
        Ok(input)
    }

    fn is_zip(&mut self) -> io::Result<bool> {
        Ok(npz::MAGICS.contains(&&self.peek(4)?[..]))
    }

    fn recognised(mut self, named_npy: bool) -> Result<Self> {
        if self.is_zip()? {
            return Err("it is a zip archive, such as a .npz, which cannot come from a pipe".into());
        }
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
            Body::Seekable(file) => file.seek_relative(-(found as i64))?,
            Body::Sequential(pipe) => {
                let rest = mem::replace(pipe, Box::new(io::empty()));
                *pipe = Box::new(Cursor::new(bytes.clone()).chain(rest));
            }
        }
        Ok(bytes)
    }

    pub fn is_seekable(&self) -> bool {
        matches!(self.body, Body::Seekable(_))
    }

    /// Makes the input seekable by reading all `bytes` of it into memory. `start` is what has been
    /// read already.
    pub fn hold(&mut self, mut start: Vec<u8>, bytes: u64) -> Result<()> {
        reserve(&mut start, bytes)?;
        self.read_to_end(&mut start)?;
        self.body = Body::Seekable(Box::new(Cursor::new(start)));
        Ok(())
    }

    /// Goes to a byte, if the input is seekable. Any other stays where it is.
    pub fn place(&mut self, offset: u64) -> io::Result<()> {
        if let Body::Seekable(file) = &mut self.body {
            file.seek(SeekFrom::Start(offset))?;
        }
        Ok(())
    }
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match &mut self.body {
            Body::Seekable(file) => file.read(buffer),
            Body::Sequential(pipe) => pipe.read(buffer),
        }
    }
}

/// Makes room for `bytes` more, so that a lack of memory is an error and not an abort.
pub fn reserve(buffer: &mut Vec<u8>, bytes: u64) -> Result<()> {
    if usize::try_from(bytes).is_ok_and(|bytes| buffer.try_reserve_exact(bytes).is_ok()) {
        return Ok(());
    }
    Err(format!("{bytes} bytes of it do not fit in memory at once").into())
}

pub fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|end| end.eq_ignore_ascii_case(extension))
}
