//! A stack of square matrices in a .npy array: the factors, or the table. Complex ones are read as
//! their real forms, which `Partial::to_complex` describes.

use std::ops::Neg;
use std::path::Path;

use burn::tensor::{Element, TensorData};

use super::file::Input;
use super::npy::Array;
use super::watch::Watch;
use super::{Piece, Source, named};
use crate::Result;
use crate::product::float::Float;

/// Large enough that an upload's fixed cost is lost in it, and within any device's largest buffer.
const PIECE_BYTES: u64 = 32 << 20;

pub struct Matrices {
    pub name: String,
    pub watch: Option<Watch>,
    pub len: u64,
    /// The rows of a matrix in the file.
    pub size: usize,
    /// The type that they are read as.
    pub float: Float,
    array: Array,
}

impl Matrices {
    /// Reads only the header. With no `float`, takes f32 if that loses nothing, or else f64.
    pub fn open(path: &Path, float: Option<Float>) -> Result<Self> {
        let input = Input::open(path)?;
        let (name, watch) = (input.name.clone(), input.watch.clone());
        let mut array = Array::open(input).map_err(named(&name))?;
        let (len, size) = match array.shape[..] {
            [len, rows, columns] if rows == columns && rows > 0 => (len, rows as usize),
            [rows, columns] if rows == columns && rows > 0 => (1, rows as usize),
            ref shape => {
                let hint = match shape {
                    [rows, columns, _] if rows == columns && *rows > 0 => {
                        "; move the last axis to the front"
                    }
                    _ => "",
                };
                return Err(format!(
                    "{name}: it has shape {shape:?}, expected square matrices as [n, d, d] or one as \
                     [d, d]{hint}"
                )
                .into());
            }
        };
        array.shape = vec![len, size as u64, size as u64];
        let float = float.unwrap_or(if array.element.fits_f32() { Float::F32 } else { Float::F64 });
        Ok(Self { name, watch, len, size, float, array })
    }

    pub fn is_complex(&self) -> bool {
        self.array.element.is_complex()
    }

    /// The rows of a matrix once it is read, for each of its rows in the file.
    pub fn widening(&self) -> usize {
        1 + usize::from(self.is_complex())
    }

    /// The rows of a matrix once it is read.
    pub fn real_size(&self) -> usize {
        self.size * self.widening()
    }

    /// The bytes of one matrix, once it is read.
    pub fn matrix_bytes(&self) -> u64 {
        let entry_bytes = if self.float == Float::F64 { 8 } else { 4 };
        (self.real_size() as u64).pow(2).saturating_mul(entry_bytes)
    }

    /// The most memory that [`read_all`](Self::read_all) takes. It holds each entry as it is stored
    /// and as it is converted, and as an f64 too if it must check that f32 can take it. A complex entry
    /// is converted to two numbers, and then to four more.
    pub fn bytes_to_read_all(&self) -> u64 {
        let element = self.array.element;
        let converted = if self.float == Float::F32 && element.fits_f32() { 4 } else { 8 };
        let entries = (self.size as u64).pow(2).saturating_mul(self.len);
        let numbers = if self.is_complex() { 6 } else { 1 };
        entries.saturating_mul(element.bytes as u64 + numbers * converted)
    }

    /// A power of two.
    pub fn piece_len(&self) -> u64 {
        1 << (PIECE_BYTES / self.matrix_bytes()).max(1).ilog2()
    }

    pub fn read_all(mut self) -> Result<TensorData> {
        let all = self.read(self.len).map_err(named(&self.name));
        self.watch.iter().try_for_each(Watch::check)?;
        Ok(all?)
    }

    fn read(&mut self, most: u64) -> Result<TensorData> {
        let (first, element, size) = (self.array.position, self.array.element, self.size);
        let bytes = self.array.read(most)?;
        if self.float == Float::F64 {
            return Ok(self.stack(element.convert(&bytes, |x| x as f64, |x| x)));
        }
        if !element.fits_f32() {
            let values: Vec<f64> = element.convert(&bytes, |x| x as f64, |x| x);
            for (number, matrix) in (first..).zip(values.chunks(size * size * self.widening())) {
                check_f32(number, matrix)?;
            }
        }
        Ok(self.stack(element.convert(&bytes, |x| x as f32, |x| x as f32)))
    }

    fn stack<T: Element + Neg<Output = T>>(&self, mut values: Vec<T>) -> TensorData {
        let size = self.real_size();
        if self.is_complex() {
            let mut blocks = Vec::with_capacity(2 * values.len());
            for row in values.chunks_exact(size).map(|row| row.as_chunks().0) {
                blocks.extend(row.iter().flat_map(|&[real, imaginary]| [real, -imaginary]));
                blocks.extend(row.iter().flat_map(|&[real, imaginary]| [imaginary, real]));
            }
            values = blocks;
        }
        let shape = [values.len() / (size * size), size, size];
        TensorData::new(values, shape)
    }
}

/// Refuses a matrix that f32 would make infinite, or would lose altogether.
fn check_f32(number: u64, matrix: &[f64]) -> Result<()> {
    let finite = matrix.iter().copied().filter(|x| x.is_finite());
    let largest = finite.fold(0.0, |most: f64, x| if x.abs() > most.abs() { x } else { most });
    let fault = if (largest as f32).is_infinite() {
        format!("holds {largest:?}, which is too large")
    } else if largest != 0.0 && !(largest as f32).is_normal() {
        format!("holds nothing larger than {:?}, which is too small", largest.abs())
    } else {
        return Ok(());
    };
    Err(format!("matrix {number} {fault} for f32; pass --dtype f64").into())
}

impl Source for Matrices {
    fn next(&mut self, most: u64) -> Result<Option<Piece>> {
        if self.array.position == self.len {
            return Ok(None);
        }
        Ok(Some(Piece::Factors(self.read(most)?)))
    }

    fn jump(&mut self, position: u64) -> bool {
        self.array.jump(position)
    }
}
