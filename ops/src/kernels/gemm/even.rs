//! The two passes of a copy over a piece of an *even* row: one along a single axis, whose entries share an exponent.
//! Only its largest and its least entries need any arithmetic on exponents, so memory sets the pace.

use super::entries::{Entries, STORED};
use super::watch;
use crate::kernels::common::prelude::*;

/// The entries that a unit reads before it uses any.
const AHEAD: usize = 8;

/// A unit's share of a row: every `stride`th column from `start` on, before `end`.
#[derive(CubeType)]
pub struct Share {
    pub origin: (usize, usize, usize),
    pub start: usize,
    pub end: usize,
    pub stride: usize,
}

#[cube]
impl Share {
    /// Some entries from the `first` on. The last before the end stands in for later ones.
    fn read<F: Float, S: Float>(&self, entries: &Entries<S>, first: usize) -> Array<F> {
        let (row, _, _) = self.origin;
        let mut values = Array::<F>::new(AHEAD);
        #[unroll]
        for nth in 0..AHEAD {
            let at =
                row + min(first + nth * self.stride, self.end - 1) * entries.columns.outer.value;
            values[nth] = F::cast_from(entries.values[at]);
        }
        values
    }

    /// Gives the entries from the `first` on, which were read `ahead`, and starts to read the next. Were they read in the
    /// turn that uses them, a compiler would save registers by waiting for each before it asks for another.
    fn advance<F: Float, S: Float>(
        &self,
        entries: &Entries<S>,
        ahead: &mut Array<F>,
        first: usize,
    ) -> Array<F> {
        let next = self.read::<F, S>(entries, first + AHEAD * self.stride);
        let mut values = Array::<F>::new(AHEAD);
        #[unroll]
        for nth in 0..AHEAD {
            values[nth] = ahead[nth];
            ahead[nth] = next[nth];
        }
        values
    }

    /// The [`size`](watch::size) of the largest entry.
    pub fn measure<F: Float, S: Float>(&self, entries: &Entries<S>) -> Exponent {
        let mut peak = F::new(0.0);
        let mut ahead = self.read::<F, S>(entries, self.start);
        for first in range_stepped(self.start, self.end, AHEAD * self.stride) {
            let values = self.advance::<F, S>(entries, &mut ahead, first);
            #[unroll]
            for nth in 0..AHEAD {
                let x = select(is_finite::<F>(values[nth]), F::abs(values[nth]), F::new(0.5));
                peak = select(
                    underflow::leading_bits::<F>(x) > underflow::leading_bits::<F>(peak),
                    x,
                    peak,
                );
            }
        }
        let (_, exponent) = entries.get(self.origin, 0usize);
        watch::size::<F>(peak, exponent)
    }

    /// Writes the entries over `2^base` to the row of `out` that starts `at` some place. Returns the signs that they
    /// show in a row whose largest has `max_exp`.
    pub fn copy<F: Float, S: Float, O: Float>(
        &self,
        entries: &Entries<S>,
        out: &mut Array<O>,
        at: usize,
        base: Exponent,
        max_exp: Exponent,
    ) -> u32 {
        let (_, exponent) = entries.get(self.origin, 0usize);
        let shift = exponents::gap(exponent, base);
        // The least entry that is not zero, if there is one.
        let mut least = F::new(0.0);
        let mut slight = 0u32;
        let mut ahead = self.read::<F, S>(entries, self.start);
        for first in range_stepped(self.start, self.end, AHEAD * self.stride) {
            let values = self.advance::<F, S>(entries, &mut ahead, first);
            #[unroll]
            for nth in 0..AHEAD {
                let (x, column) = (values[nth], first + nth * self.stride);
                least = select(underflow::key::<F>(x) < underflow::key::<F>(least), x, least);
                slight |= watch::of_sum::<F>(x);
                if column < self.end {
                    out[at + column] = O::cast_from(shifted::<F>(x, shift, 3usize));
                }
            }
        }
        watch::of_operand::<F>(least, watch::size::<F>(least, exponent), max_exp)
            | select(entries.exponent_kind == STORED, slight, 0u32)
    }
}
