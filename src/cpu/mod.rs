//! The ops for backends whose tensors lie in host memory. No result's bits depend on the number of
//! cores.

pub mod chain;
pub mod dot;
mod repairs;
mod strided;

use burn::tensor::{TensorData, TensorMetadata};

pub use strided::Strided;

/// A backend's tensor, of floats or integers, that lies in host memory.
pub trait HostTensor: TensorMetadata {
    /// The tensor, or a copy of it if it cannot be read where it lies.
    fn readable(self) -> Self {
        self
    }

    /// Whether every position along `axis` holds the same memory.
    fn repeats(&self, axis: usize) -> bool;

    /// A view of a tensor that is [readable](Self::readable).
    fn strided(&self) -> Strided<'_>;

    fn of(data: TensorData) -> Self;
}
