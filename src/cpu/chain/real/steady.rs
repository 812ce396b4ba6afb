//! The loops for a short vector on its way through a stack, while its exponent stays as it is.
//!
//! Finding a step's numbers and its powers of two costs the [unrolled](super::unrolled) loops several times
//! the arithmetic of a scalar recurrence. These loops find all that once, and call nothing, so the vector stays in
//! its registers. They give the same bits, and stop before a step that would shift the vector.
//!
//! They borrow the vector and copy it entry by entry. A small array that is moved whole is kept in an integer
//! register, which doubles the time from one step to the next.

use std::ops::Range;
use std::slice::from_ref;

use burn_chain_ops::Factors;

use super::RealState;
use super::factor_gradient::shifts;
use super::small::{SmallRows, rests};
use crate::cpu::chain::gradient::{Contribution, LARGEST_PLAIN};
use crate::cpu::chain::state::{Sink, Stack};
use crate::cpu::chain::walk::{Direction, Walk};
use crate::cpu::strided::{Packed, Sequence};
use crate::types::host::Float;
use crate::types::host::matmul::row_times;

/// The steps that an unrolled loop takes wherever one of these stops, so that a vector which is shifted at every
/// step pays little for the attempts.
pub const PAUSE: usize = 16;
/// The steps for which a tape is lengthened at a time.
const STRIP: usize = 128;

/// A stack with no mask, and a row to add at each position: the bias, or backward the gradient by a result.
#[derive(Clone, Copy)]
pub struct Steady<'a, T, const N: usize> {
    matrices: Packed<'a, T, N, N>,
    /// Whether the vector meets the transposes of those.
    transposes: bool,
    addends: Option<Packed<'a, T, N, 1>>,
    /// The position of the first step, and how far on that of the next is.
    first: isize,
    stride: isize,
    /// From one position's entry to the next's, which is 0 if the chain has only one matrix.
    entry_stride: usize,
}

impl<'a, T: Float, const N: usize> Steady<'a, T, N> {
    /// None for any other chain, or if its numbers would have to be gathered or changed.
    pub fn new(walk: &Walk<'a, T>, way: Direction, addends: Option<Sequence<'a>>) -> Option<Self> {
        let is_bare = walk.mask.is_none() && walk.change.is_none();
        let met =
            (matches!(walk.factors, Factors::Stack(_)) && is_bare).then(|| walk.matrices(way))?.0;
        let (matrices, transposes) = match met.packed() {
            Some(matrices) => (matrices, false),
            None => (met.transposed().packed()?, true),
        };
        let addends = if let Some(addends) = addends { Some(addends.packed()?) } else { None };
        let (first, stride) =
            (walk.position(0) as isize, if walk.options.reversed { -1 } else { 1 });
        let entry_stride = usize::from(walk.entries > 1);
        Some(Self { matrices, transposes, addends, first, stride, entry_stride })
    }

    /// Takes the first of some steps, and returns how many it took. Any results end with the last of all those steps.
    pub fn forward<const R: usize>(
        &self,
        rows: &mut SmallRows<T, N, R>,
        steps: Range<usize>,
        sink: &mut Sink<RealState<T>>,
    ) -> Option<usize> {
        let (row, exponent) = (&mut rows.values[0], rows.exponents[0]);
        let (up, down) = (lift::<T>(exponent)?, power::<T>(exponent)?);
        Some(match sink {
            Sink::Nothing => self.advance(row, up, steps, |_, _, _| ()),
            Sink::Results(out) => {
                let (out, stride) = (out.as_chunks_mut::<N>().0, self.stride);
                let first = if stride < 0 { steps.len() - 1 } else { out.len() - steps.len() };
                self.advance(row, up, steps, move |taken, _, after| {
                    out[first.wrapping_add_signed(stride * taken as isize)] = scaled(after, down);
                })
            }
            Sink::Tape(tape) => {
                let mut next = steps.start;
                while next < steps.end {
                    let (strip, len) = (next..steps.end.min(next + STRIP), tape.values.len());
                    tape.values.resize(len + strip.len() * N, T::zero());
                    let out = tape.values[len..].as_chunks_mut().0;
                    let taken = self.advance(row, up, strip.clone(), move |at, before, _| {
                        copy(&mut out[at], before)
                    });
                    tape.values.truncate(len + taken * N);
                    tape.scales.resize(tape.scales.len() + taken, exponent);
                    next += taken;
                    if next < strip.end {
                        break;
                    }
                }
                next - steps.start
            }
        })
    }

    /// Shows `keep` the count of steps before each one that it takes, and the row before and after that.
    #[inline(never)]
    fn advance(
        &self,
        row: &mut [T; N],
        up: T,
        steps: Range<usize>,
        mut keep: impl FnMut(usize, &[T; N], &[T; N]),
    ) -> usize {
        let mut taken = 0;
        while taken < steps.len() {
            let position = self.position(steps.start + taken);
            let moved = self.times(row, position);
            let after = self.plus(&moved, position, up);
            if !(rests(from_ref(&moved)) && rests(from_ref(&after))) {
                break;
            }
            keep(taken, row, &after);
            copy(row, &after);
            taken += 1;
        }
        taken
    }

    /// Undoes the last of the first `steps` steps, and returns how many it undid. It also stops where the
    /// exponent on the tape changes.
    #[inline(never)]
    pub fn backward<const R: usize>(
        &self,
        adjoint: &mut SmallRows<T, N, R>,
        steps: usize,
        transposed: bool,
        matrices: Option<(&mut Contribution<T>, &mut Stack<RealState<T>>)>,
        bias: Option<&mut Contribution<T>>,
    ) -> Option<usize> {
        let (row, exponent) = (&mut adjoint.values[0], adjoint.exponents[0]);
        let up = lift::<T>(exponent)?;
        let down = power(exponent).filter(|_| exponent + i64::from(T::BIAS) < LARGEST_PLAIN)?;
        let mut bias = if let Some(bias) = bias { Some(bias.slots()?) } else { None };
        let (matrices, tape) = matrices.unzip();
        let mut matrices =
            if let Some(matrices) = matrices { Some(matrices.slots()?) } else { None };
        let (mut states, mut scales, mut scale, mut powers) = (&[][..], &[][..], 0, [1.0; 2]);
        if let Some(tape) = &tape {
            (states, scales) = (tape.values.as_chunks::<N>().0, &tape.scales);
            scale = SmallRows::<T, N, 1>::last_of(&tape.values, scales)?.exponents[0];
            let [left, right] = shifts::<T>(scale, exponent)?;
            powers = [power(left.into())?, power(right.into())?];
            if transposed {
                powers.reverse();
            }
        }

        let mut taken = 0;
        while taken < steps {
            let position = self.position(steps - 1 - taken);
            let after = self.plus(row, position, up);
            let before = self.times(&after, position);
            if !(rests(from_ref(&after)) && rests(from_ref(&before))) {
                break;
            }
            if let Some(gradient) = &mut matrices {
                let ([earlier @ .., state], [rest @ .., own]) = (states, scales) else { break };
                if *own != scale {
                    break;
                }
                (states, scales) = (earlier, rest);
                let (state, after) = (scaled(state, powers[0]), scaled(&after, powers[1]));
                let (left, right) =
                    if N > 1 && transposed { (after, state) } else { (state, after) };
                let mut terms = [right; N];
                terms.iter_mut().zip(left).for_each(|(terms, x)| *terms = scaled(&right, x));
                gradient.add(position * self.entry_stride, terms.as_flattened());
            }
            if let Some(gradient) = &mut bias {
                gradient.add(position, &scaled(&after, down));
            }
            copy(row, &before);
            taken += 1;
        }
        if let Some(tape) = tape {
            tape.values.truncate(tape.values.len() - taken * N);
            tape.scales.truncate(tape.scales.len() - taken);
        }
        Some(taken)
    }

    #[inline(always)]
    fn position(&self, step: usize) -> usize {
        (self.first + self.stride * step as isize) as usize
    }

    #[inline(always)]
    fn times(&self, row: &[T; N], position: usize) -> [T; N] {
        let stored = self.matrices.get(position * self.entry_stride);
        let mut matrix = *stored;
        if N > 1 && self.transposes {
            for (at, out) in matrix.iter_mut().enumerate() {
                out.iter_mut().zip(stored).for_each(|(out, stored)| *out = stored[at]);
            }
        }
        row_times(row, &matrix)
    }

    #[inline(always)]
    fn plus(&self, row: &[T; N], position: usize, up: T) -> [T; N] {
        let mut sums = [T::zero(); N];
        copy(&mut sums, row);
        if let Some(addends) = &self.addends {
            sums.iter_mut().zip(&addends.get(position)[0]).for_each(|(x, &y)| *x = *x + y * up);
        }
        sums
    }
}

#[inline(always)]
fn copy<T: Float, const N: usize>(out: &mut [T; N], row: &[T; N]) {
    out.iter_mut().zip(row).for_each(|(out, &x)| *out = x);
}

/// `2^shift`, if that is a normal number.
fn power<T: Float>(shift: i64) -> Option<T> {
    (shift.abs() < T::BIAS.into()).then(|| T::one().shifted(shift as i32))
}

/// What makes a plain number a term of a row with this exponent, unless such a term might underflow.
fn lift<T: Float>(exponent: i64) -> Option<T> {
    power(-exponent).filter(|_| exponent <= 0)
}

#[inline(always)]
fn scaled<T: Float, U: Float, const N: usize>(row: &[T; N], by: U) -> [U; N] {
    let mut scaled = [by; N];
    scaled.iter_mut().zip(row).for_each(|(out, &x)| *out = U::from_elem(x) * by);
    scaled
}
