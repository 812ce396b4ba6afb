//! A block's indices on the host, in the narrowest type that their table allows.

use std::ops::Range;

use bytemuck::cast_slice;
use cubecl::ir::{ElemType, UIntKind};
use cubecl::prelude::*;

use crate::device::{Gpu, View};
use crate::kernels::indices;
use crate::spec::Error;

/// The most bytes in one upload. cubecl copies them twice on the host, and an allocator reuses blocks
/// of this size, where it would take larger ones afresh from the system, a page at a time. It also hands them back
/// to the system if many are freed at once, which made uploads several times slower. So each is submitted by itself.
const PIECE_BYTES: usize = 4 << 20;

/// Indices that are all within their table.
#[derive(Debug, Clone)]
#[allow(missing_docs, reason = "the names are the types'")]
pub enum Indices {
    U8(Vec<u8>),
    U16(Vec<u16>),
    U32(Vec<u32>),
}

impl Indices {
    /// None yet, of a table of so many `entries`.
    pub fn for_table(entries: usize) -> Self {
        match entries {
            ..=0x100 => Self::U8(Vec::new()),
            0x101..=0x1_0000 => Self::U16(Vec::new()),
            _ => Self::U32(Vec::new()),
        }
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.stored().0.len() / self.width()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Drops them all, and keeps their memory.
    pub fn clear(&mut self) {
        match self {
            Self::U8(all) => all.clear(),
            Self::U16(all) => all.clear(),
            Self::U32(all) => all.clear(),
        }
    }

    /// Some of them, in the type that every backend has. A table has at most 2^31 entries.
    pub fn widened(&self, positions: Range<usize>) -> Vec<i32> {
        match self {
            Self::U8(all) => all[positions].iter().map(|&index| index.into()).collect(),
            Self::U16(all) => all[positions].iter().map(|&index| index.into()).collect(),
            Self::U32(all) => cast_slice(&all[positions]).to_vec(),
        }
    }

    /// The size of one.
    pub(super) fn width(&self) -> usize {
        ElemType::UInt(self.stored().1).size()
    }

    fn stored(&self) -> (&[u8], UIntKind) {
        match self {
            Self::U8(all) => (all, UIntKind::U8),
            Self::U16(all) => (cast_slice(all), UIntKind::U16),
            Self::U32(all) => (cast_slice(all), UIntKind::U32),
        }
    }

    /// Copies one or more to the device, padded to whole `u32`s.
    pub(super) fn upload<R: Runtime>(&self, gpu: &Gpu<R>) -> Result<View<ElemType>, Error> {
        let (bytes, kind) = self.stored();
        let upload = |piece: &[u8]| match piece.len() % 4 {
            0 => gpu.upload(piece),
            odd => gpu.upload(&[piece, &[0; 4][odd..]].concat()),
        };
        let whole = gpu.checked(|| {
            if bytes.len() <= PIECE_BYTES {
                return Ok(upload(bytes));
            }
            let whole = gpu.empty(bytes.len().next_multiple_of(4));
            for (at, piece) in bytes.chunks(PIECE_BYTES).enumerate() {
                indices::place(gpu, &upload(piece), &whole, at * PIECE_BYTES);
                gpu.submit()?;
            }
            Ok(whole)
        })?;
        Ok(View::dense(whole, &[self.len()], ElemType::UInt(kind)))
    }
}
