//! Tables of words: every product of a few entries of a table, made in advance, so that a run takes fewer steps.
//!
//! A word is multiplied out in f64 and rounded once, which costs no more than the rounding of the step that takes it. A
//! run of words is therefore a chain like any other, and the same [witness](super::witness) judges its product.

use std::ops::Range;

use burn::tensor::{ElementConversion, TensorData};
use burn_chain_ops::{ChainSpec, Factors, Options};
use rayon::prelude::*;

use crate::cpu::Strided;
use crate::cpu::chain::walk::{Direction, Walk};
use crate::types::host::matmul::multiply;
use crate::types::host::{self, Float};

/// The fewest words in a table. Fewer would repeat their rounding errors too often.
const FEWEST: usize = 1 << 10;
/// The steps that take as long as making one word.
const COST: usize = 4;
/// From this size, a step takes far longer than reading its factor from memory.
const LARGE_SIZE: usize = 32;
/// The most memory in the words of one chain of smaller factors, which a core's cache should hold, and in those of a
/// whole batch.
const CACHED_BYTES: usize = 1 << 20;
const MOST_BYTES: usize = 1 << 29;

pub struct Words {
    /// The words, and then the table's own entries, all as the rows meet them.
    matrices: TensorData,
    /// The entries in the table, and in a word.
    entries: usize,
    length: usize,
}

impl Words {
    /// None unless they pay for so many `steps`, and each of their entries is a normal `T` or zero.
    pub fn new<T: Float>(walk: &Walk<T>, steps: usize) -> Option<Self> {
        let (entries, size) = (walk.entries, walk.options.size);
        let (area, length) = (size * size, length(walk, steps)?);
        let count = entries.pow(length as u32);
        host::admit("words", (2 * count * area * size_of::<T>()) as u128).ok()?;

        let mut table = vec![T::zero(); entries * area];
        let (stored, _) = walk.matrices(Direction::Forward);
        table.chunks_exact_mut(area).enumerate().for_each(|(entry, out)| stored.read(entry, out));
        let wide: Vec<f64> = table.iter().map(|x| x.elem()).collect();
        let mut shorter = wide.clone();
        for _ in 2..length {
            let mut longer = vec![0.0; shorter.len() * entries];
            lengthen::<T, f64>(&mut longer, (&shorter, &wide), size)?;
            shorter = longer;
        }
        let mut matrices = vec![T::zero(); (count + entries) * area];
        let (words, singles) = matrices.split_at_mut(count * area);
        lengthen::<T, T>(words, (&shorter, &wide), size)?;
        singles.copy_from_slice(&table);
        log::debug!("{count} words of {length}");
        Some(Self {
            matrices: TensorData::new(matrices, [count + entries, size, size]),
            entries,
            length,
        })
    }

    /// Shows `take` some steps of a chain as a chain of words, which ends in the steps that are left over.
    pub fn of_run<T: Float, O>(
        &self,
        walk: &Walk<T>,
        steps: Range<usize>,
        take: impl FnOnce(&Walk<T>) -> O,
    ) -> O {
        let entry = |step: usize| walk.entry(walk.position(step));
        let word = |first: usize| {
            (first..first + self.length)
                .try_fold(0, |word, step| Some(word * self.entries + entry(step)?))
        };
        let single = |step: usize| Some(self.matrices.shape[0] - self.entries + entry(step)?);
        let rest = steps.end - steps.len() % self.length;
        let codes =
            (steps.start..rest).step_by(self.length).map(word).chain((rest..steps.end).map(single));
        let codes: Vec<_> = codes.map(|code| code.map_or(-1, |code| code as i32)).collect();

        let options = Options::new(&[], codes.len(), walk.options.size);
        let indices = TensorData::new(codes, [options.length]);
        let factors = Factors::Table {
            table: Strided::dense(&self.matrices),
            indices: Strided::dense(&indices),
        };
        take(&Walk::new(&ChainSpec::of(factors, options), 0))
    }
}

/// The length of a word that makes the least work, if any makes less than none does.
fn length<T: Float>(walk: &Walk<T>, steps: usize) -> Option<usize> {
    let (entries, size) = (walk.entries, walk.options.size);
    // Words of f64 would need a wider type.
    let suits = matches!(walk.factors, Factors::Table { .. })
        && walk.mask.is_none()
        && size_of::<T>() < size_of::<f64>();
    // While the words are made, the shorter ones are held in f64.
    let most = MOST_BYTES
        / walk.options.chains()
        / (size * size * (size_of::<T>() + 16usize.div_ceil(entries.max(1))));
    let most = if size < LARGE_SIZE {
        most.min(CACHED_BYTES / (size * size * size_of::<T>()))
    } else {
        most
    };
    let counts =
        (2..usize::BITS).map_while(|length| Some((length as usize, entries.checked_pow(length)?)));
    let allowed = counts.filter(|(_, count)| suits && (FEWEST..=most).contains(count));
    let (work, length) =
        allowed.map(|(length, count)| (steps / length + COST * count, length)).min()?;
    (work < steps).then_some(length)
}

/// Writes each of some `shorter` words times each entry of the `table`, unless an entry would not be a normal `T`. So no
/// term of the next length underflows in f64.
fn lengthen<T: Float, O: Float>(
    out: &mut [O],
    (shorter, table): (&[f64], &[f64]),
    size: usize,
) -> Option<()> {
    let area = size * size;
    let fits = |x: &f64| *x == 0.0 || x.elem::<T>().is_normal();
    let words = out.par_chunks_mut(table.len()).zip(shorter.par_chunks(area));
    words.try_for_each_init(
        || vec![0.0; area],
        |product, (outs, word)| {
            outs.chunks_exact_mut(area).zip(table.chunks_exact(area)).try_for_each(
                |(out, entry)| {
                    multiply(product, word, entry, size);
                    out.iter_mut().zip(&*product).for_each(|(out, &x)| *out = O::from_elem(x));
                    product.iter().fold(true, |all, x| all & fits(x)).then_some(())
                },
            )
        },
    )
}
