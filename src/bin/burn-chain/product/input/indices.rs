//! Indices into a table: how they count, and reading them from a .npy array.

use super::file::Input;
use super::npy::Array;
use super::text::{self, Layout};
use super::{Piece, Source};
use crate::Result;

/// Signals and checkpoints wait for the push of a piece, so a piece is at most this many
/// multiply-adds, which is about a second on a CPU.
const PIECE_WORK: u64 = 1 << 34;
/// The fewest and the most indices in a piece.
const PIECE_LEN: [u64; 2] = [1 << 8, 1 << 16];

/// The indices in a piece, for matrices with `size` rows. A power of two.
pub fn piece_len(size: usize) -> u64 {
    1 << (PIECE_WORK / (size as u64).saturating_pow(3)).clamp(PIECE_LEN[0], PIECE_LEN[1]).ilog2()
}

/// The indices that name a table's entries.
#[derive(Clone, Copy)]
pub struct Numbering {
    pub entries: u64,
    pub one_based: bool,
}

impl Numbering {
    /// The entry that an index names, counted from 0.
    pub fn entry(self, index: i128) -> Option<u32> {
        let entry = u32::try_from(index - i128::from(self.one_based)).ok()?;
        (u64::from(entry) < self.entries).then_some(entry)
    }

    /// The index that names an entry.
    pub fn index(self, entry: u32) -> u64 {
        u64::from(entry) + u64::from(self.one_based)
    }

    /// What to say after an index that names no entry, with its value if that is a whole number.
    pub fn expected(self, index: Option<i128>) -> String {
        let (entries, first) = (self.entries, u64::from(self.one_based));
        let hint = match (index, self.one_based) {
            (Some(0), true) => "; if the indices count from 0, leave out --one-based",
            (Some(index), false) if index == entries.into() => {
                "; if the indices count from 1, pass --one-based"
            }
            _ => "",
        };
        let last = entries - 1 + first;
        format!("expected a whole number from {first} to {last} for a table of {entries}{hint}")
    }
}

/// The number of indices, if a header gives it, and their source.
pub fn open(
    input: Input,
    named_csv: bool,
    layout: &Layout,
    numbering: Numbering,
) -> Result<(Option<u64>, Box<dyn Source>)> {
    if !input.is_npy {
        return Ok((None, text::open(input, named_csv, layout, numbering)?));
    }
    if *layout != Layout::default() {
        let flags = "--column, --flatten, --header, --no-header and --no-thousands";
        return Err(format!("it is a .npy array, and {flags} are for text").into());
    }
    let mut array = Array::open(input)?;
    if array.element.is_complex() {
        return Err("it holds complex numbers, expected whole ones".into());
    }
    let ([length] | [length, 1] | [1, length]) = array.shape[..] else {
        let shape = array.shape;
        return Err(format!("it has shape {shape:?}, expected [n], [n, 1] or [1, n]").into());
    };
    array.shape = vec![length];
    Ok((Some(length), Box::new(Binary { array, numbering })))
}

struct Binary {
    array: Array,
    numbering: Numbering,
}

impl Source for Binary {
    fn next(&mut self, most: u64) -> Result<Option<Piece>> {
        /// No table is this long. Marking bad indices with it keeps early exits out of the loops,
        /// so that they vectorise.
        const OUT_OF_RANGE: u32 = u32::MAX;

        let (first, element, numbering) = (self.array.position, self.array.element, self.numbering);
        let bytes = self.array.read(most)?;
        let entry = |index| numbering.entry(index).unwrap_or(OUT_OF_RANGE);
        let entries = element.convert(&bytes, entry, |x| whole(x).map_or(OUT_OF_RANGE, entry));
        if entries.iter().fold(0, |most, &entry| entry.max(most)) == OUT_OF_RANGE {
            let at = entries.iter().take_while(|&&entry| entry != OUT_OF_RANGE).count();
            let index = element.convert(&bytes, Some, whole)[at];
            let (value, position) = (element.show(&bytes, at), first + at as u64);
            let expected = numbering.expected(index);
            return Err(format!("it holds {value} at position {position}, {expected}").into());
        }
        Ok((!entries.is_empty()).then_some(Piece::Indices(entries)))
    }

    fn jump(&mut self, position: u64) -> bool {
        self.array.jump(position)
    }
}

fn whole(value: f64) -> Option<i128> {
    let integer = value as i64;
    (integer as f64 == value).then_some(integer.into())
}
