//! Where the terms of one argument's gradient go.
//!
//! An entry that gets one term is written in place. Otherwise each chain sums its own terms in f64,
//! and those sums are added up in the order of the chains. Terms so large that such a sum might overflow
//! are summed apart, with exponents of their own.

use std::collections::BTreeMap;
use std::ops::Range;

use burn::tensor::TensorData;
use burn_chain_ops::Grads;
use rayon::prelude::*;

use crate::cpu::strided::{Strided, dense_strides};
use crate::types::Result;
use crate::types::host::number::Number;
use crate::types::host::{Float, admit};

/// The fewest sums that are worth a core of their own.
const PIECE: usize = 1 << 14;

/// No sum of terms below this power of two overflows f64.
pub const LARGEST_PLAIN: i64 = 960;

/// The sums of the terms above that, by their entry.
type Huge = BTreeMap<usize, Number<f64>>;

/// The terms of one use of an item.
#[derive(Clone, Copy)]
pub struct Terms<'a> {
    pub plain: &'a [f64],
    /// Those above [`LARGEST_PLAIN`], each with its place among the plain ones, which holds a zero.
    pub huge: &'a [(usize, Number<f64>)],
}

impl<'a> From<&'a Vec<f64>> for Terms<'a> {
    fn from(plain: &'a Vec<f64>) -> Self {
        Self { plain, huge: &[] }
    }
}

/// How each chain uses an argument, which it sees as a sequence of items.
pub struct Usage {
    /// The axes that are not batch axes.
    pub axes: usize,
    /// The entries in an item.
    pub width: usize,
    /// The most times that the chain uses an item, all items together.
    pub uses: usize,
    /// Whether indices choose the items.
    pub indexed: bool,
}

pub struct Gradient<'a, T> {
    /// The argument's shape, with dense strides.
    layout: Strided<'static>,
    batch: &'a [usize],
    axes: usize,
    /// The entries that one chain sees, and the most that it uses.
    seen: usize,
    used: usize,
    store: Store<T>,
}

enum Store<T> {
    Direct(Vec<T>),
    Summed(Vec<f64>, Huge),
}

/// One chain's part of each gradient that is wanted.
pub type Contributions<'a, T> = Grads<Option<Contribution<'a, T>>>;

/// One chain's part of a gradient.
pub enum Contribution<'a, T> {
    Direct(&'a mut [T]),
    /// A sum for every item that the chain sees.
    Dense(Spans),
    /// A span for each use, where a table has more items than that.
    Sparse(Spans),
}

/// A [`Contribution`]'s place for the plain terms of every item. A loop can hold this in registers.
pub enum Slots<'a, T> {
    Direct(&'a mut [T]),
    Dense(&'a mut [f64]),
}

/// Equally long spans of terms, and their offsets from the chain's `origin` in the gradient.
pub struct Spans {
    origin: usize,
    offsets: Vec<usize>,
    terms: Vec<f64>,
    huge: Huge,
}

impl<'a, T: Float> Gradient<'a, T> {
    /// A gradient of zeros.
    pub fn new(argument: &Strided, usage: Usage, batch: &'a [usize]) -> Result<Self> {
        let shape = &argument.shape;
        let seen: usize = shape[shape.len() - usage.axes..].iter().product();
        let copies: usize = shape[..shape.len() - usage.axes].iter().product();
        let used = usage.uses.saturating_mul(usage.width);
        let direct = !usage.indexed && used == seen && copies == batch.iter().product::<usize>();

        // The argument may be a broadcast view, far larger than its memory.
        let bytes = size_of::<T>() + if direct { 0 } else { size_of::<f64>() };
        admit("gradient", copies as u128 * seen as u128 * bytes as u128)?;
        let store = if direct {
            Store::Direct(vec![T::zero(); copies * seen])
        } else {
            Store::Summed(vec![0.0; copies * seen], Huge::new())
        };
        let strides = dense_strides(shape);
        let layout = Strided { bytes: &[], shape: shape.clone(), strides, offset: 0, ..*argument };
        Ok(Self { layout, batch, axes: usage.axes, seen, used, store })
    }

    /// The terms that a chain's contribution holds until it is added in.
    pub fn held(&self) -> usize {
        match self.store {
            Store::Direct(_) => 0,
            Store::Summed(..) => self.seen.min(self.used),
        }
    }

    pub fn contributions(&mut self, chains: Range<usize>) -> Vec<Contribution<'_, T>> {
        if let Store::Direct(values) = &mut self.store {
            let values = &mut values[chains.start * self.seen..chains.end * self.seen];
            return values.chunks_exact_mut(self.seen).map(Contribution::Direct).collect();
        }
        let contribution = |chain| {
            let origin = self.layout.origin(self.axes, self.batch, chain) as usize;
            let spans = |offsets, terms| Spans { origin, offsets, terms, huge: Huge::new() };
            match self.seen <= self.used {
                true => Contribution::Dense(spans(vec![0], vec![0.0; self.seen])),
                false => Contribution::Sparse(spans(Vec::new(), Vec::with_capacity(self.used))),
            }
        };
        chains.map(contribution).collect()
    }

    /// Adds in what some chains found. Each entry takes its terms in the order given, whichever
    /// core it falls to.
    pub fn add_spans(&mut self, chains: &[Spans]) {
        let Store::Summed(sums, huge) = &mut self.store else { return };
        for spans in chains {
            add_huge(huge, spans.origin, spans.huge.iter().map(|(&at, &term)| (at, term)));
        }
        let piece = sums.len().div_ceil(rayon::current_num_threads()).max(PIECE);
        sums.par_chunks_mut(piece).enumerate().for_each(|(number, sums)| {
            let first = number * piece;
            for (offset, terms) in chains.iter().flat_map(Spans::iter) {
                let start = offset.max(first);
                if start < (offset + terms.len()).min(first + sums.len()) {
                    add(&mut sums[start - first..], &terms[start - offset..]);
                }
            }
        });
    }

    pub fn into_data(self) -> TensorData {
        let values = match self.store {
            Store::Direct(values) => values,
            Store::Summed(mut sums, huge) => {
                for (at, sum) in huge {
                    sums[at] = (sum + Number::new(sums[at], 0)).over(0);
                }
                sums.into_iter().map(T::from_elem).collect()
            }
        };
        TensorData::new(values, self.layout.shape)
    }
}

impl<T: Float> Contribution<'_, T> {
    /// Adds the terms of one use of an item.
    #[inline(always)]
    pub fn add<'a>(&mut self, item: usize, terms: impl Into<Terms<'a>>) {
        let Terms { plain, huge } = terms.into();
        let at = item * plain.len();
        self.slots().into_iter().for_each(|mut slots| slots.add(item, plain));
        if let Self::Sparse(spans) = self {
            spans.offsets.push(at);
            spans.terms.extend_from_slice(plain);
        }
        match self {
            _ if huge.is_empty() => (),
            Self::Direct(values) => {
                huge.iter().for_each(|(place, x)| values[at + place] = T::from_elem(x.over(0)));
            }
            Self::Dense(spans) | Self::Sparse(spans) => {
                add_huge(&mut spans.huge, at, huge.iter().copied());
            }
        }
    }

    /// None if the contribution is sparse.
    #[inline(always)]
    pub fn slots(&mut self) -> Option<Slots<'_, T>> {
        match self {
            Self::Direct(values) => Some(Slots::Direct(values)),
            Self::Dense(spans) => Some(Slots::Dense(&mut spans.terms)),
            Self::Sparse(_) => None,
        }
    }

    /// The terms that are not in the gradient yet.
    pub fn into_spans(self) -> Option<Spans> {
        match self {
            Self::Direct(_) => None,
            Self::Dense(spans) | Self::Sparse(spans) => Some(spans),
        }
    }
}

impl<T: Float> Slots<'_, T> {
    /// Adds the terms of one use of an item.
    #[inline(always)]
    pub fn add(&mut self, item: usize, terms: &[f64]) {
        let span = item * terms.len()..(item + 1) * terms.len();
        match self {
            Self::Direct(values) => {
                values[span].iter_mut().zip(terms).for_each(|(out, &x)| *out = T::from_elem(x));
            }
            Self::Dense(sums) => add(&mut sums[span], terms),
        }
    }
}

impl Spans {
    fn iter(&self) -> impl Iterator<Item = (usize, &[f64])> {
        let width = self.terms.len().checked_div(self.offsets.len()).unwrap_or(1);
        self.offsets.iter().map(|at| self.origin + at).zip(self.terms.chunks_exact(width))
    }
}

fn add_huge(sums: &mut Huge, first: usize, terms: impl Iterator<Item = (usize, Number<f64>)>) {
    for (at, term) in terms {
        sums.entry(first + at).and_modify(|sum| *sum = *sum + term).or_insert(term);
    }
}

#[inline(always)]
fn add(sums: &mut [f64], terms: &[f64]) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
}
