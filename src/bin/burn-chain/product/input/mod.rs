//! The chain's factors or indices, read a piece at a time.

mod element;
mod file;
mod indices;
mod matrices;
mod npy;
mod npz;
mod text;
mod vector;
mod watch;

use std::path::Path;

use burn::tensor::TensorData;

pub use indices::Numbering;
pub use matrices::Matrices;
pub use text::Layout;
pub use vector::read_vector;
pub use watch::Watch;

use crate::Result;
use file::{Input, has_extension};

/// A stream's largest block is read ahead, so that reading goes on while a push waits for the
/// device.
const INDICES_AHEAD: u64 = 1 << 22;

/// Some neighbouring factors.
pub enum Piece {
    /// From 0, and within the table.
    Indices(Vec<u32>),
    /// Of shape `[n, d, d]`, in the type to compute in.
    Factors(TensorData),
}

impl Piece {
    pub fn len(&self) -> u64 {
        match self {
            Self::Indices(indices) => indices.len() as u64,
            Self::Factors(factors) => factors.shape[0] as u64,
        }
    }

    /// Extends the CRC-32 of the pieces before this one. Where they were cut makes no difference.
    pub fn digest(&self, before: u32) -> u32 {
        let mut hasher = crc32fast::Hasher::new_with_initial(before);
        hasher.update(match self {
            Self::Indices(indices) => bytemuck::cast_slice(indices),
            Self::Factors(factors) => factors.as_bytes(),
        });
        hasher.finalize()
    }
}

/// One format of input.
trait Source: Send {
    /// From 1 to `most` more factors, or none at the end.
    fn next(&mut self, most: u64) -> Result<Option<Piece>>;

    /// Goes to a position without reading what is before it, if the format allows that.
    fn jump(&mut self, _position: u64) -> bool {
        false
    }

    /// Whether the latest piece is a word that only the end of the input ended.
    fn is_unterminated(&self) -> bool {
        false
    }
}

/// The input of a job. Its errors name the file.
pub struct Reader {
    pub name: String,
    /// The number of factors, where a header gives it or they were counted.
    pub length: Option<u64>,
    /// A pipe has none.
    pub watch: Option<Watch>,
    /// The factors in a whole piece.
    pub piece_len: u64,
    /// How many pieces are worth reading before the device asks for them.
    pub pieces_ahead: usize,
    position: u64,
    source: Box<dyn Source>,
}

impl Reader {
    pub fn factors(matrices: Matrices) -> Self {
        Self {
            name: matrices.name.clone(),
            length: Some(matrices.len),
            watch: matrices.watch.clone(),
            piece_len: matrices.piece_len(),
            pieces_ahead: 1,
            position: 0,
            source: Box::new(matrices),
        }
    }

    /// Indices into a table of matrices with `size` rows. The contents tell .npy from text.
    pub fn indices(
        path: &Path,
        layout: &Layout,
        numbering: Numbering,
        size: usize,
    ) -> Result<Self> {
        let input = Input::open(path)?;
        let (name, watch) = (input.name.clone(), input.watch.clone());
        let named_csv = has_extension(path, "csv") || has_extension(path, "tsv");
        let (length, source) =
            indices::open(input, named_csv, layout, numbering).map_err(named(&name))?;
        let piece_len = indices::piece_len(size);
        let pieces_ahead = (INDICES_AHEAD / piece_len) as usize;
        Ok(Self { name, length, watch, piece_len, pieces_ahead, position: 0, source })
    }

    /// The next piece, of at most `most` factors. None at the end, or if `most` is 0.
    pub fn next(&mut self, most: u64) -> Result<Option<Piece>> {
        if most == 0 {
            return Ok(None);
        }
        let piece = self.source.next(most.min(self.piece_len)).map_err(named(&self.name));
        // This comes first, since a change is the cause of whatever else is wrong with the piece.
        self.watch.iter().try_for_each(Watch::check)?;
        let piece = piece?;
        self.position += piece.as_ref().map_or(0, Piece::len);
        Ok(piece)
    }

    /// Whether the latest piece may be the start of an index whose producer died.
    pub fn may_be_cut_off(&self) -> bool {
        self.watch.is_none() && self.source.is_unterminated()
    }

    /// Reads on to a position, or to the end if that is sooner. Returns the position reached.
    pub fn read_to(&mut self, position: u64, mut each: impl FnMut(&Piece)) -> Result<u64> {
        while let Some(piece) = self.next(position - self.position)? {
            each(&piece);
        }
        Ok(self.position)
    }

    /// Goes on to a position as [`read_to`](Self::read_to) does, but jumps where the format allows.
    pub fn skip_to(&mut self, position: u64) -> Result<u64> {
        if self.length.is_some_and(|length| position <= length) && self.source.jump(position) {
            self.position = position;
        }
        self.read_to(position, |_| ())
    }
}

/// The file that an input's path leads to, which for `FILE:NAME` is the archive.
pub fn file_of(path: &Path) -> &Path {
    npz::split(path).0
}

/// Puts a file's name before an error.
fn named<E: std::fmt::Display>(name: &str) -> impl Fn(E) -> String {
    move |error| format!("{name}: {error}")
}
