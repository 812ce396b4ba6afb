//! The chain op, of which every result of the builder is a case. [`ChainSpec`] defines it.

use core::hash::Hash;
use core::mem::discriminant;
use core::ops::Range;

use burn::tensor::backend::Backend;
use burn::tensor::ops::FloatTensor;
use burn::tensor::{DType, Shape, TensorMetadata, get_device_settings};
use burn_chain_ops::{ChainSpec, Factors, Grads, Options, Semiring, Yield};

use super::{
    ChainBackend, Op, Results, Spec, Tensors, Upstream, product_dtype, product_outputs,
    product_saved_ints,
};
use crate::types::Result;

/// The type of the values that a batch of chains yields.
pub fn values_dtype<F: TensorMetadata, I>(spec: &ChainSpec<F, I>) -> DType {
    product_dtype(spec.factors.matrices().dtype(), spec.options.result.is_unrounded())
}

/// Whether the results of a batch of chains are differentiable. Marginals are not, nor is a total
/// with a separate offset.
pub fn has_gradients<F, I>(spec: &ChainSpec<F, I>) -> bool {
    let Options { result, semiring, .. } = spec.options;
    let offset = result == Yield::Scaled && semiring != Semiring::Real;
    result != Yield::Marginals && !offset
}

/// A [`ChainSpec`] without its tensors, which are listed in the order that its `map` meets them.
#[derive(Debug, Clone)]
pub struct ChainOp(ChainSpec<()>);

impl ChainOp {
    /// Runs a batch of chains by way of `forward`, which serves any op.
    pub fn run_with<B: Backend>(
        spec: Spec<B>,
        forward: impl FnOnce(Self, Tensors<B>) -> Result<Tensors<B>>,
    ) -> Result<Results<B>> {
        let (op, inputs) = Self::split(spec);
        let scaled = op.is_scaled();
        Ok(forward(op, inputs)?.into_results(scaled))
    }

    /// Finds the gradients of a batch of chains by way of `backward`, which serves any op.
    pub fn gradients_with<B: Backend>(
        spec: Spec<B>,
        upstream: Upstream<B>,
        wanted: Grads<bool>,
        backward: impl FnOnce(
            Self,
            Tensors<B>,
            usize,
            Tensors<B>,
            Vec<bool>,
        ) -> Result<Vec<FloatTensor<B>>>,
    ) -> Result<Grads<Option<FloatTensor<B>>>> {
        let listed = spec.floats().zip(wanted).into_iter();
        let listed = listed.filter_map(|(float, wanted)| float.map(|_| wanted)).collect();
        let (op, inputs) = Self::split(spec);
        let (output, upstream) = Tensors::of_upstream(upstream);
        let mut found = backward(op, inputs, output, upstream, listed)?.into_iter();
        Ok(wanted.map(|wanted| if wanted { found.next() } else { None }))
    }

    pub fn spec(&self) -> &ChainSpec<()> {
        &self.0
    }

    /// Takes the tensors out.
    pub fn split<B: Backend>(spec: Spec<B>) -> (Self, Tensors<B>) {
        let (mut floats, mut ints) = (Vec::new(), Vec::new());
        let op = Self(spec.map(|float| floats.push(float), |int| ints.push(int)));
        (op, Tensors { floats, ints })
    }

    /// Puts the tensors back.
    pub fn join<B: Backend>(&self, inputs: Tensors<B>) -> Spec<B> {
        self.filled(inputs.floats, inputs.ints)
    }

    /// Puts tensors of any kind in their places.
    pub fn filled<F, I>(&self, floats: Vec<F>, ints: Vec<I>) -> ChainSpec<F, I> {
        let (mut floats, mut ints) = (floats.into_iter(), ints.into_iter());
        let listed = "every tensor was listed";
        self.0.clone().map(|()| floats.next().expect(listed), |()| ints.next().expect(listed))
    }

    fn is_scaled(&self) -> bool {
        self.0.options.result.is_scaled()
    }
}

impl Op for ChainOp {
    const NAME: &str = "a chain";

    fn settings(&self) -> impl Hash {
        let Options { size, semiring, transposed, reversed, fast, result, .. } = self.0.options;
        let ChainSpec { factors, lengths, mask, start, start_exponents, bias, end, .. } = &self.0;
        let has_symbols = matches!(factors, Factors::Markov { symbols: Some(()), .. });
        let variants = (discriminant(factors), discriminant(&semiring), discriminant(&result));
        (
            size,
            variants,
            [transposed, reversed, fast, has_symbols],
            [lengths, mask, start, start_exponents, bias, end].map(Option::is_some),
        )
    }

    fn outputs(&self, dtype: DType) -> Vec<(Shape, DType)> {
        product_outputs(self.0.shapes(), product_dtype(dtype, self.0.options.result.is_unrounded()))
    }

    fn forward<B: ChainBackend>(&self, inputs: Tensors<B>) -> Result<Tensors<B>> {
        B::chain_run(self.join(inputs)).map(Tensors::of_results)
    }

    fn saved_ints(&self, output: usize) -> Option<Range<usize>> {
        has_gradients(&self.0).then(|| product_saved_ints(self.is_scaled(), output))
    }

    fn backward<B: ChainBackend>(
        &self,
        inputs: Tensors<B>,
        output: usize,
        upstream: Tensors<B>,
        wanted: &[bool],
    ) -> Result<Vec<FloatTensor<B>>> {
        let mut wanted = wanted.iter();
        let wanted = self.0.floats().map(|float| float.is_some() && wanted.next() == Some(&true));
        let (mut spec, mut upstream) = (self.join(inputs), upstream.into_upstream(output));
        if spec.options.result == Yield::Filtered {
            let by_states =
                through_softmax::<B>(B::chain_run(spec.clone())?.values, upstream.values);
            upstream.values = B::float_cast(by_states, spec.factors.matrices().dtype().into());
            spec.options.result = Yield::Every;
        }
        Ok(B::chain_gradients(spec, upstream, wanted)?.into_iter().flatten().collect())
    }
}

/// The gradient by some rows of logarithms, from the `upstream` one by their `probabilities`. A state that is
/// impossible passes nothing on, even where the loss took the logarithm of its zero.
fn through_softmax<B: ChainBackend>(
    probabilities: FloatTensor<B>,
    upstream: FloatTensor<B>,
) -> FloatTensor<B> {
    let truth = get_device_settings::<B>(&B::float_device(&upstream)).bool_dtype;
    let impossible = B::float_lower_equal_elem(probabilities.clone(), 0.0.into(), truth);
    let upstream = B::float_mask_fill(upstream, impossible, 0.0.into());
    let shares = B::float_mul(probabilities.clone(), upstream);
    let means = B::float_expand(B::chain_row_sums(shares.clone()), shares.shape());
    B::float_sub(shares, B::float_mul(probabilities, means))
}
