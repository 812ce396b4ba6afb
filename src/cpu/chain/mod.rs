//! The one op and its backward pass, for backends whose tensors lie in host memory.
//!
//! No result's bits depend on the number of cores.

mod adjoint;
mod backward;
mod contraction;
mod feeder;
mod fold;
mod forward;
mod gradient;
mod logs;
mod replay;
mod running;
mod state;
mod strided;
mod walk;

use burn::tensor::backend::Backend;
use burn::tensor::{DType, TensorData};

pub use feeder::HostFeeder;
pub use strided::Strided;

use crate::error::Result;
use crate::request::{Floats, Options, Outcome, Request};
use adjoint::Upstream;

/// A backend's tensor, of floats or integers, that can be read where it lies.
pub trait Resident: Send + 'static {
    fn strided(&self) -> Strided<'_>;

    fn of(data: TensorData) -> Self;
}

/// A [`Request`], in host memory.
struct Arguments<'a> {
    factors: Strided<'a>,
    indices: Option<Strided<'a>>,
    weights: Option<Strided<'a>>,
    lengths: Option<Strided<'a>>,
    start: Option<Strided<'a>>,
    bias: Option<Strided<'a>>,
    end: Option<Strided<'a>>,
    options: &'a Options,
}

impl<'a> Arguments<'a> {
    fn of<B, P: Resident>(request: &'a Request<B>) -> Self
    where
        B: Backend<FloatTensorPrimitive = P, IntTensorPrimitive = P>,
    {
        Self {
            factors: request.factors.strided(),
            indices: request.indices.as_ref().map(P::strided),
            weights: request.weights.as_ref().map(P::strided),
            lengths: request.lengths.as_ref().map(P::strided),
            start: request.start.as_ref().map(P::strided),
            bias: request.bias.as_ref().map(P::strided),
            end: request.end.as_ref().map(P::strided),
            options: &request.options,
        }
    }

    fn chains(&self) -> usize {
        self.options.batch.iter().product()
    }

    /// The rows in a chain's state.
    fn rows(&self) -> usize {
        if self.start.is_some() { 1 } else { self.options.size }
    }

    /// How many of the factors' axes are not batch axes.
    fn factor_axes(&self) -> usize {
        if self.weights.is_some() { 2 } else { 3 }
    }
}

/// Runs a request.
pub fn run<B, P: Resident>(request: &Request<B>) -> Outcome<B>
where
    B: Backend<FloatTensorPrimitive = P, IntTensorPrimitive = P>,
{
    let (arguments, shapes) = (Arguments::of(request), request.shapes());
    let (values, integers) = match arguments.factors.dtype {
        DType::F64 => forward::run::<f64>(&arguments, shapes),
        _ => forward::run::<f32>(&arguments, shapes),
    };
    let values = P::of(values.convert_dtype(request.dtype()));
    Outcome { values, integers: integers.map(P::of) }
}

/// The backward pass of [`run`], as [`Gradients`](crate::extension::Gradients) describes it.
pub fn gradients<B, P: Resident>(
    request: Request<B>,
    upstream: Outcome<B>,
    wanted: Floats<bool>,
) -> Result<Floats<Option<P>>>
where
    B: Backend<FloatTensorPrimitive = P, IntTensorPrimitive = P>,
{
    let arguments = Arguments::of(&request);
    let exponents = upstream.integers.as_ref().map(P::strided);
    let upstream = Upstream { values: upstream.values.strided(), exponents };
    let dtype = arguments.factors.dtype;
    let gradients = match dtype {
        DType::F64 => backward::run::<f64>(&arguments, &upstream, wanted),
        _ => backward::run::<f32>(&arguments, &upstream, wanted),
    }?;
    Ok(gradients.map(|gradient| gradient.map(|data| P::of(data.convert_dtype(dtype)))))
}
