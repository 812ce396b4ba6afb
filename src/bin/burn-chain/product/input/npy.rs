//! A .npy array, read in slices along its first axis. npyz parses the header.

use std::io::{self, Read};

use npyz::{NpyHeader, Order};

use super::element::{Element, long_doubles};
use super::file::{Input, reserve};
use crate::Result;

/// The header of an array of numbers takes about 128 bytes.
const MOST_HEADER_BYTES: u64 = 1 << 20;
/// Such a header has two opening brackets, and npyz takes exponential time over nested ones.
const MOST_BRACKETS: usize = 8;

pub struct Array {
    pub shape: Vec<u64>,
    pub element: Element,
    /// Along the first axis.
    pub position: u64,
    fortran: bool,
    /// Where the entries start.
    offset: u64,
    input: Input,
}

impl Array {
    /// Reads the header, and checks it against the size of the file.
    pub fn open(mut input: Input) -> Result<Self> {
        if !input.is_npy {
            return Err("it is not a .npy file: it does not start with \\x93NUMPY".into());
        }
        let bytes = header_bytes(&mut input)?;
        let header =
            NpyHeader::from_reader(&bytes[..]).map_err(|error| unreadable(&bytes, &error))?;
        let (shape, element) = (header.shape().to_vec(), Element::new(&header.dtype())?);

        let offset = bytes.len() as u64;
        let claimed = u128::from(header.len()) * element.bytes as u128;
        let held = input.bytes.map_or(claimed, |bytes| bytes.saturating_sub(offset).into());
        if held != claimed {
            let fault =
                if held < claimed { "is cut off" } else { "has more than one array's data" };
            return Err(format!(
                "it {fault}: its header claims {claimed} bytes, for shape {shape:?}, and it holds {held}"
            )
            .into());
        }
        let long_axes = shape.iter().filter(|&&len| len > 1).count();
        let fortran = header.order() == Order::Fortran && long_axes > 1;
        if fortran && !input.is_seekable() {
            let held = input.bytes.ok_or("an array in Fortran order cannot be read from a pipe")?;
            input.hold(bytes, held)?;
        }
        Ok(Self { shape, element, position: 0, fortran, offset, input })
    }

    /// Goes to a position on the first axis, if the input is seekable.
    pub fn jump(&mut self, position: u64) -> bool {
        let seekable = self.input.is_seekable();
        if seekable {
            self.position = position;
        }
        seekable
    }

    /// The next `most` slices, or as many as are left, in C order. The rank must be 1 or 3.
    pub fn read(&mut self, most: u64) -> Result<Vec<u8>> {
        let count = most.min(self.shape[0] - self.position);
        let slice_bytes = self.shape[1..].iter().product::<u64>() * self.element.bytes as u64;
        let (mut bytes, wanted) = (Vec::new(), count * slice_bytes);
        reserve(&mut bytes, wanted)?;
        if self.fortran {
            bytes.resize(wanted as usize, 0);
            self.gather(count as usize, &mut bytes)?;
        } else {
            self.input.place(self.offset + self.position * slice_bytes)?;
            let found = self.input.by_ref().take(wanted).read_to_end(&mut bytes)? as u64;
            if found < wanted {
                return Err(cut_off(&self.shape, self.position + found / slice_bytes).into());
            }
        }
        self.position += count;
        // A pipe's size is known only now.
        let ends_pipe = self.position == self.shape[0] && self.input.bytes.is_none();
        if ends_pipe && !self.input.peek(1)?.is_empty() {
            return Err("it has more than one array's data".into());
        }
        Ok(bytes)
    }

    /// In Fortran order, the file has one run for each place in a matrix, with an entry from each
    /// slice.
    fn gather(&mut self, count: usize, bytes: &mut [u8]) -> io::Result<()> {
        let (rows, columns) = (self.shape[1] as usize, self.shape[2] as usize);
        let width = self.element.bytes;
        let mut run = vec![0; count * width];
        for place in 0..rows * columns {
            let first = place as u64 * self.shape[0] + self.position;
            self.input.place(self.offset + first * width as u64)?;
            self.input.read_exact(&mut run)?;
            let at = (place % rows * columns + place / rows) * width;
            let slices = bytes.chunks_exact_mut(rows * columns * width);
            for (slice, entry) in slices.zip(run.chunks_exact(width)) {
                slice[at..at + width].copy_from_slice(entry);
            }
        }
        Ok(())
    }
}

/// Why npyz refused a header. It has no type for the long doubles of 32-bit processors.
fn unreadable(header: &[u8], error: &io::Error) -> String {
    let (text, error) = (String::from_utf8_lossy(header), error.to_string());
    if text.contains("f12'") {
        long_doubles("float64")
    } else if text.contains("c24'") {
        long_doubles("complex128")
    } else {
        format!("its header cannot be read: {}", error.lines().next().unwrap_or_default())
    }
}

fn cut_off(shape: &[u64], slices: u64) -> String {
    format!("it is cut off: its header claims shape {shape:?}, and it ends after {slices}")
}

/// The whole header, once it is safe to parse: npyz allocates whatever length a header claims, and
/// multiplies out its shape unchecked.
fn header_bytes(input: &mut impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut more = |count: u64| -> Result<Vec<u8>> {
        let found = input.by_ref().take(count).read_to_end(&mut bytes)?;
        if (found as u64) < count {
            return Err(format!("it is cut off after {} bytes, in its header", bytes.len()).into());
        }
        Ok(bytes[bytes.len() - found..].to_vec())
    };
    let field = match more(8)?[6..] {
        [1, 0] => more(2)?,
        [2 | 3, 0] => more(4)?,
        ref other => {
            let (major, minor) = (other[0], other[1]);
            return Err(format!("it has .npy version {major}.{minor}, expected 1.0 to 3.0").into());
        }
    };
    let length = field.iter().rev().fold(0, |length, &byte| length << 8 | u64::from(byte));
    if length > MOST_HEADER_BYTES {
        let most = MOST_HEADER_BYTES;
        return Err(
            format!("its header claims to be {length} bytes, expected at most {most}").into()
        );
    }
    let text = more(length)?;
    if text.iter().filter(|byte| b"([{".contains(byte)).count() > MOST_BRACKETS {
        return Err("its header describes records, expected floats or integers".into());
    }
    // The numbers in a header are the lengths of the axes and the size of an entry.
    let numbers = text.split(|byte| !byte.is_ascii_digit()).filter(|digits| !digits.is_empty());
    let mut numbers = numbers.map(|digits| str::from_utf8(digits).ok()?.parse::<u64>().ok());
    if numbers.try_fold(1u64, |product, number| product.checked_mul(number?.max(1))).is_none() {
        return Err("its header claims more than 2^64 bytes".into());
    }
    // Python 2 wrote a long integer as `3L`.
    for at in bytes.len() - text.len()..bytes.len() {
        if bytes[at] == b'L' && bytes[at - 1].is_ascii_digit() {
            bytes[at] = b' ';
        }
    }
    Ok(bytes)
}
