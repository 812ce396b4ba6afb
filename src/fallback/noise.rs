//! Seeded noise of the size of a few roundings, which shows how much a result hangs on them.

use burn::tensor::backend::Backend;
use burn::tensor::ops::FloatTensor;
use burn::tensor::{DType, TensorData, TensorMetadata};

/// The largest change of a number, in roundings. Less would risk refusing a sound chain by chance, and
/// more would let larger errors through.
const ROUNDINGS: f64 = 16.0;

/// The unit roundoff of a type that is computed in.
pub fn roundoff(dtype: DType) -> f64 {
    0.5 * if dtype == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() }
}

pub struct Noise {
    state: u64,
    dtype: DType,
    /// Whether the inputs are logarithms, so that even a zero is uncertain.
    logs: bool,
}

impl Noise {
    /// Every call has the same seed, so that a refusal repeats.
    pub fn new(dtype: DType, logs: bool) -> Self {
        Self { state: 0, dtype, logs }
    }

    /// A number in `[-1, 1)`, from the high bits of Knuth's linear congruential generator.
    pub fn draw(&mut self) -> f64 {
        self.state = self.state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        libm::scalbn(self.state as i64 as f64, -63)
    }

    /// A relative change of a few roundings.
    pub fn change(&mut self) -> f64 {
        ROUNDINGS * roundoff(self.dtype) * self.draw()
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
