//! A tensor on the host.

use std::fmt;
use std::ops::Range;

use super::DType;

#[derive(Clone)]
pub struct Array {
    pub shape: Vec<usize>,
    /// Row-major, and such as `dtype` can store.
    pub values: Vec<f64>,
    pub dtype: DType,
}

impl Array {
    pub fn new(shape: &[usize], values: Vec<f64>, dtype: DType) -> Self {
        assert_eq!(shape.iter().product::<usize>(), values.len(), "values for {shape:?}");
        Self { shape: shape.to_vec(), values, dtype }
    }

    pub fn filled(shape: &[usize], value: f64, dtype: DType) -> Self {
        Self::new(shape, vec![value; shape.iter().product()], dtype)
    }

    pub fn ints(shape: &[usize], values: &[i32]) -> Self {
        Self::new(shape, values.iter().map(|&value| value.into()).collect(), DType::I32)
    }

    pub fn map(&self, change: impl Fn(f64) -> f64) -> Self {
        Self::new(&self.shape, self.values.iter().map(|&value| change(value)).collect(), self.dtype)
    }

    /// The length of an axis, counted from the last, which is 1.
    pub fn axis(&self, from_end: usize) -> usize {
        self.shape[self.shape.len() - from_end]
    }

    /// With the last two axes swapped, if there are two.
    pub fn transposed(&self) -> Self {
        let mut result = self.clone();
        if let [.., rows, columns] = self.shape[..] {
            result.shape.swap(self.shape.len() - 2, self.shape.len() - 1);
            for (at, &value) in self.values.iter().enumerate() {
                let own = at % (rows * columns);
                result.values[at - own + own % columns * rows + own / columns] = value;
            }
        }
        result
    }

    /// Where the last `own` axes lie for one of the chains of `batch`, to which the others
    /// broadcast.
    pub fn block(&self, own: usize, batch: &[usize], mut chain: usize) -> Range<usize> {
        let (axes, own) = self.shape.split_at(self.shape.len() - own);
        let len: usize = own.iter().product();
        let (mut start, mut stride) = (0, len);
        for (&axis, &whole) in axes.iter().rev().zip(batch.iter().rev()) {
            start += chain % whole % axis * stride;
            (chain, stride) = (chain / whole, stride * axis);
        }
        start..start + len
    }
}

impl fmt::Debug for Array {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{:?}", self.dtype.name(), self.shape)
    }
}
