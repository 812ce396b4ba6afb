use burn_chain_ops::Indices;
use rayon::prelude::*;

/// Work on more indices than this is shared among the cores.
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

/// Appends the narrowed `indices`. The first write to each page of new memory takes far longer than the copy, so all
/// cores share a long one.
fn extend<I: Copy + Sync, T: Send>(
    held: &mut Vec<T>,
    indices: &[I],
    narrow: impl Fn(I) -> T + Sync,
) {
    if indices.len() > PIECE.max(held.capacity() - held.len()) {
        held.par_extend(indices.par_iter().with_min_len(PIECE / 8).map(|&index| narrow(index)));
    } else {
        held.extend(indices.iter().map(|&index| narrow(index)));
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
                    Indices::U8(held) => extend(held, indices, |index| index as u8),
                    Indices::U16(held) => extend(held, indices, |index| index as u16),
                    Indices::U32(held) => extend(held, indices, |index| index as u32),
                }
            }
        }
    )*};
}

indices!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize);

#[cfg(test)]
mod tests {
    use super::sealed::Sealed;
    use super::{Indices, PIECE};

    #[test]
    fn a_long_push_keeps_its_order_and_finds_its_first_bad_index() {
        let mut indices: Vec<i16> = (0..2 * PIECE + 3).map(|at| (at % 251) as i16).collect();
        let mut held = Indices::U8(vec![7]);
        i16::append(&indices, &mut held);
        let Indices::U8(held) = held else { unreachable!() };
        assert!(
            held.iter().map(|&index| i16::from(index)).eq([7].into_iter().chain(indices.clone()))
        );

        assert_eq!(i16::first_out_of_range(&indices, 251), None);
        for (position, index) in [(2 * PIECE + 2, 251), (PIECE, -1)] {
            indices[position] = index;
            assert_eq!(i16::first_out_of_range(&indices, 251), Some((position, index.into())));
        }
    }
}
