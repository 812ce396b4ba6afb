//! Draws seeded lists from a few choices.

use crate::prelude::*;

#[derive(Clone, Copy, Debug)]
pub struct Shapes<'a> {
    /// Factor `i` is `sizes[i] × sizes[i + 1]`.
    pub sizes: &'a [usize],
    /// The batch axes of each factor in turn, round and round. None for matrices alone.
    pub batches: &'a [[usize; 2]],
    pub view: Option<View>,
    pub fill: Fill,
    pub dtype: DType,
}

impl<'a> Shapes<'a> {
    pub fn new(sizes: &'a [usize]) -> Self {
        Self { sizes, batches: &[], view: None, fill: Fill::Signed, dtype: DType::F32 }
    }

    pub fn scaled(sizes: &'a [usize], view: View) -> Self {
        Self { batches: &[[1, 2]], view: Some(view), ..Self::new(sizes) }
    }

    pub fn draw(self) -> Case {
        let (random, mut batches) = (&mut Random::of(&self), self.batches.iter().cycle());
        let factor = |sizes: &[usize]| {
            let batch = batches.next().map_or(&[][..], |axes| &axes[..]);
            self.matrices(random, &[batch, sizes].concat())
        };
        let mut list = of_factors(self.sizes.windows(2).map(factor).collect(), self.view);
        list.upstream = self.matrices(random, &list.result_shape());
        list.under(random.pick(&STRATEGIES))
    }

    /// The magnitudes in each row add up to about 1. Of integers, a row has just one, which is ±1.
    fn matrices(&self, random: &mut Random, shape: &[usize]) -> Array {
        let (mut values, columns) = (vec![0.0; shape.iter().product()], shape[shape.len() - 1]);
        for row in values.chunks_mut(columns.max(1)) {
            let chosen = random.indices(columns, 1)[0] as usize;
            for (at, value) in row.iter_mut().enumerate() {
                let size = match self.fill {
                    Fill::Integers => f64::from(at == chosen),
                    _ => (0.25 + 1.5 * random.unit()) / columns as f64,
                };
                let negative = self.fill != Fill::Positive && random.unit() < 0.5;
                *value = round(if negative { -size } else { size }, self.dtype);
            }
        }
        Array::new(shape, values, self.dtype)
    }
}

/// The product of these factors, which is scaled if it has a view. They have rank 1, 2 or 4, and
/// for a scaled result 4.
pub fn of_factors(factors: Vec<Array>, view: Option<View>) -> Case {
    let axes = factors.first().map_or(0, |factor| factor.shape.len().saturating_sub(2));
    let length = |axis: usize| factors.iter().map(|factor| factor.shape[axis]).find(|&n| n != 1);
    let batch: Vec<_> = (0..axes).map(|axis| length(axis).unwrap_or(1)).collect();
    let ask = view.map_or(Ask::Product, Ask::ScaledProduct);
    Case::new(Source::List, ask, &batch, factors.into_iter().map(Some).collect())
}
