//! Seeded noise of the size of a few roundings, which shows how much a result hangs on them.

use burn::tensor::backend::Backend;
use burn::tensor::ops::FloatTensor;
use burn::tensor::{DType, TensorData, TensorMetadata};

use crate::types::host::Draws;
use crate::types::roundoff;

/// The largest change of a number, in roundings. Less would risk refusing a sound chain by chance, and
/// more would let larger errors through.
const ROUNDINGS: f64 = 16.0;

pub struct Noise {
    pub draws: Draws,
    dtype: DType,
    /// Whether the inputs are logarithms, so that even a zero is uncertain.
    logs: bool,
}

impl Noise {
    pub fn new(dtype: DType, logs: bool) -> Self {
        Self { draws: Draws::default(), dtype, logs }
    }

    /// A relative change of a few roundings.
    pub fn change(&mut self) -> f64 {
        ROUNDINGS * roundoff(self.dtype) * self.draws.draw()
    }

    /// Changes each entry by a few roundings. A real zero stays zero, and −∞ stays −∞.
    pub fn add<B: Backend>(&mut self, input: FloatTensor<B>) -> FloatTensor<B> {
        let (shape, device, logs) = (input.shape(), B::float_device(&input), self.logs);
        let mut around = |centre: f64| {
            let values: Vec<_> =
                (0..shape.num_elements()).map(|_| centre + self.change()).collect();
            let data = TensorData::new(values, shape.clone()).convert_dtype(self.dtype);
            B::float_from_data(data, &device)
        };
        let scaled = B::float_mul(input, around(1.0));
        if logs { B::float_add(scaled, around(0.0)) } else { scaled }
    }
}
