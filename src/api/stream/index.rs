use burn_chain_ops::Indices;
use rayon::prelude::*;

/// A push of more indices than this is checked on all cores, in pieces of this size.
const PIECE: usize = 1 << 23;

/// An integer type that a stream takes as indices: any of the primitive ones.
pub trait Index: sealed::Sealed {}

pub(super) mod sealed {
    use super::Indices;

    /// The methods work on slices, so that their loops are compiled once, here.
    pub trait Sealed: Sized {
        /// The position and value of the first index that is not in `0..entries`.
        fn first_out_of_range(indices: &[Self], entries: usize) -> Option<(usize, i128)>;

        /// Appends indices that are in range.
        fn append(indices: &[Self], held: &mut Indices);
    }
}

macro_rules! indices {
    ($($int:ty)*) => {$(
        impl Index for $int {}

        impl sealed::Sealed for $int {
            fn first_out_of_range(indices: &[Self], entries: usize) -> Option<(usize, i128)> {
                let out_of_range = |&index: &Self| usize::try_from(index).map_or(true, |at| at >= entries);
                // A loop with no early exit vectorises; the search runs only on a refusal.
                let is_within = |piece: &[Self]| {
                    let (least, most) = piece.iter().fold((0, 0), |(least, most), &index| {
                        (index.min(least), index.max(most))
                    });
                    !out_of_range(&least) && !out_of_range(&most)
                };
                let all_within = match indices.len() > PIECE {
                    true => indices.par_chunks(PIECE).all(is_within),
                    false => is_within(indices),
                };
                if all_within {
                    return None;
                }
                let position = indices.iter().position(out_of_range)?;
                Some((position, i128::try_from(indices[position]).unwrap_or(i128::MAX)))
            }

            fn append(indices: &[Self], held: &mut Indices) {
                match held {
                    Indices::U8(held) => held.extend(indices.iter().map(|&index| index as u8)),
                    Indices::U16(held) => held.extend(indices.iter().map(|&index| index as u16)),
                    Indices::U32(held) => held.extend(indices.iter().map(|&index| index as u32)),
                }
            }
        }
    )*};
}

indices!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize);
