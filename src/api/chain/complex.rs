//! The builder for complex factors, which are real ones of twice the side.

mod parts;

use burn::tensor::ops::{FloatTensor, IntTensor};
use burn::tensor::{Int, Tensor, TensorMetadata};

pub use parts::Complex;

use super::arguments::{self, Vectors};
use super::results::{float, submit};
use super::{Chain, checks};
use crate::error::Result;
use crate::extension::narrowing;
use crate::request::{Outcome, Yield};
use crate::{ChainBackend, Precision, Scaled, ScaledComplex, Side};

/// A batch of chains of complex matrices. Its shapes, options, results and errors are those of
/// [`Chain`], with a [`Complex`] in place of each float tensor.
///
/// Nothing is ever conjugated: [`Side::Left`] is the plain transpose. Gradients are by the real
/// and by the imaginary parts.
///
/// A table, and on a backend with no kernels for complex factors a stack, is first copied into real
/// matrices of twice the side. That takes twice the memory of both parts, even of a broadcast view.
///
/// ```
/// # use burn::{backend::Flex, tensor::Tensor};
/// use burn_chain::{Complex, ComplexChain};
///
/// // (1 + i)^6 = -8i
/// let ones = Tensor::<Flex, 3>::ones([6, 1, 1], &Default::default());
/// let power: Complex<Flex, 2> = ComplexChain::new(Complex { re: ones.clone(), im: ones }).product()?;
/// assert_eq!((power.re.into_scalar(), power.im.into_scalar()), (0., -8.));
/// # Ok::<(), burn_chain::ChainError>(())
/// ```
#[derive(Debug, Clone)]
#[must_use = "a chain does nothing until a result is asked for"]
pub struct ComplexChain<B: ChainBackend> {
    re: Chain<B>,
    im: FloatTensor<B>,
}

impl<B: ChainBackend> ComplexChain<B> {
    /// As [`Chain::new`].
    pub fn new<const D: usize>(factors: Complex<B, D>) -> Self {
        Self { re: Chain::new(factors.re), im: factors.im.into_primitive().tensor() }
    }

    /// As [`Chain::indexed`].
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::{Int, Tensor}};
    /// # use burn_chain::{Complex, ComplexChain};
    /// // The table holds i and 2.
    /// let device = Default::default();
    /// let re = Tensor::<Flex, 3>::from_data([[[0.]], [[2.]]], &device);
    /// let im = Tensor::<Flex, 3>::from_data([[[1.]], [[0.]]], &device);
    /// let indices = Tensor::<Flex, 1, Int>::from_data([0, 1, 0], &device);
    ///
    /// let prefixes = ComplexChain::indexed(Complex { re, im }, indices).prefixes::<3>()?;
    /// assert_eq!(prefixes.re.into_data().to_vec::<f32>().unwrap(), [0., 0., -2.]);
    /// assert_eq!(prefixes.im.into_data().to_vec::<f32>().unwrap(), [1., 2., 0.]);
    /// # Ok::<(), burn_chain::ChainError>(())
    /// ```
    pub fn indexed<const D: usize, const I: usize>(
        table: Complex<B, D>,
        indices: Tensor<B, I, Int>,
    ) -> Self {
        Self { re: Chain::indexed(table.re, indices), im: table.im.into_primitive().tensor() }
    }

    /// As [`Chain::lengths`].
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::{Int, Tensor}};
    /// # use burn_chain::{Complex, ComplexChain};
    /// // The factors are i, 2i and 3i.
    /// let im = Tensor::<Flex, 3>::from_data([[[1.]], [[2.]], [[3.]]], &Default::default());
    /// let chain = ComplexChain::new(Complex { re: im.zeros_like(), im });
    /// let two = Tensor::<Flex, 1, Int>::from_data([2], &Default::default());
    /// assert_eq!(chain.lengths(two).product::<2>()?.re.into_scalar(), -2.);
    /// # Ok::<(), burn_chain::ChainError>(())
    /// ```
    pub fn lengths<const L: usize>(self, lengths: Tensor<B, L, Int>) -> Self {
        Self { re: self.re.lengths(lengths), ..self }
    }

    /// As [`Chain::side`].
    pub fn side(self, side: Side) -> Self {
        Self { re: self.re.side(side), ..self }
    }

    /// As [`Chain::reversed`].
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::{Int, Tensor}};
    /// # use burn_chain::{Complex, ComplexChain};
    /// // The factors are i, 2i and 3i.
    /// let im = Tensor::<Flex, 3>::from_data([[[1.]], [[2.]], [[3.]]], &Default::default());
    /// let chain = ComplexChain::new(Complex { re: im.zeros_like(), im });
    /// let prefixes = chain.reversed().prefixes::<3>()?;
    /// assert_eq!(prefixes.im.into_data().to_vec::<f32>().unwrap(), [-6., 0., 3.]);
    /// # Ok::<(), burn_chain::ChainError>(())
    /// ```
    pub fn reversed(self) -> Self {
        Self { re: self.re.reversed(), ..self }
    }

    /// As [`Chain::precision`]. Only a table's products can use tensor cores.
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::{Int, Tensor}};
    /// # use burn_chain::{Complex, ComplexChain, Precision};
    /// // The factors are i, 2i and 3i.
    /// let im = Tensor::<Flex, 3>::from_data([[[1.]], [[2.]], [[3.]]], &Default::default());
    /// let chain = ComplexChain::new(Complex { re: im.zeros_like(), im });
    /// assert_eq!(chain.precision(Precision::Fast).product::<2>()?.im.into_scalar(), -6.);
    /// # Ok::<(), burn_chain::ChainError>(())
    /// ```
    pub fn precision(self, precision: Precision) -> Self {
        Self { re: self.re.precision(precision), ..self }
    }

    /// As [`Chain::unchecked`].
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::{Int, Tensor}};
    /// # use burn_chain::{Complex, ComplexChain};
    /// // The factors are i, 2i and 3i.
    /// let im = Tensor::<Flex, 3>::from_data([[[1.]], [[2.]], [[3.]]], &Default::default());
    /// let chain = ComplexChain::new(Complex { re: im.zeros_like(), im });
    /// let too_many = Tensor::<Flex, 1, Int>::from_data([4], &Default::default());
    /// assert!(chain.lengths(too_many).unchecked().product::<2>()?.re.into_scalar().is_nan());
    /// # Ok::<(), burn_chain::ChainError>(())
    /// ```
    pub fn unchecked(self) -> Self {
        Self { re: self.re.unchecked(), ..self }
    }

    /// As [`Chain::product`].
    pub fn product<const D: usize>(self) -> Result<Complex<B, D>> {
        let side = self.re.side;
        self.plain([Vectors::NONE; 2], Yield::Last, side)
    }

    /// As [`Chain::prefixes`].
    pub fn prefixes<const D: usize>(self) -> Result<Complex<B, D>> {
        let side = self.re.side;
        self.plain([Vectors::NONE; 2], Yield::Every, side)
    }

    /// As [`Chain::suffixes`].
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::{Int, Tensor}};
    /// # use burn_chain::{Complex, ComplexChain};
    /// // The factors are i, 2i and 3i.
    /// let im = Tensor::<Flex, 3>::from_data([[[1.]], [[2.]], [[3.]]], &Default::default());
    /// let chain = ComplexChain::new(Complex { re: im.zeros_like(), im });
    /// assert_eq!(chain.suffixes::<3>()?.re.into_data().to_vec::<f32>().unwrap(), [0., -6., 0.]);
    /// # Ok::<(), burn_chain::ChainError>(())
    /// ```
    pub fn suffixes<const D: usize>(self) -> Result<Complex<B, D>> {
        Self { re: self.re.mirrored(), ..self }.prefixes()
    }

    /// As [`Chain::apply`].
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::Tensor};
    /// # use burn_chain::{Complex, ComplexChain, Side};
    /// // Pauli's Y takes the column (1, 0) to (0, i).
    /// let device = Default::default();
    /// let y = Tensor::<Flex, 3>::from_data([[[0., -1.], [1., 0.]]], &device);
    /// let up = Tensor::<Flex, 1>::from_data([1., 0.], &device);
    ///
    /// let gates = ComplexChain::new(Complex { re: y.zeros_like(), im: y }).side(Side::Left);
    /// let state = gates.apply(Complex { im: up.zeros_like(), re: up })?;
    /// assert_eq!(state.im.into_data().to_vec::<f32>().unwrap(), [0., 1.]);
    /// # Ok::<(), burn_chain::ChainError>(())
    /// ```
    pub fn apply<const V: usize>(self, start: Complex<B, V>) -> Result<Complex<B, V>> {
        self.plain(starting(start), Yield::Last, Side::Right)
    }

    /// As [`Chain::states`].
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::{Int, Tensor}};
    /// # use burn_chain::{Complex, ComplexChain};
    /// // The factors are i, 2i and 3i.
    /// let im = Tensor::<Flex, 3>::from_data([[[1.]], [[2.]], [[3.]]], &Default::default());
    /// let chain = ComplexChain::new(Complex { re: im.zeros_like(), im });
    /// let one = Tensor::<Flex, 1>::ones([1], &Default::default());
    /// let states = chain.states::<1, 2>(Complex { im: one.zeros_like(), re: one })?;
    /// assert_eq!(states.im.into_data().to_vec::<f32>().unwrap(), [1., 0., -6.]);
    /// # Ok::<(), burn_chain::ChainError>(())
    /// ```
    pub fn states<const V: usize, const D: usize>(
        self,
        start: Complex<B, V>,
    ) -> Result<Complex<B, D>> {
        self.plain(starting(start), Yield::Every, Side::Right)
    }

    /// As [`Chain::affine_states`].
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::Tensor};
    /// # use burn_chain::{Complex, ComplexChain};
    /// // h = h·i + 1, from 0, goes round a square.
    /// let device = Default::default();
    /// let turn = Tensor::<Flex, 3>::ones([1, 1, 1], &device);
    /// let (zero, ones) = (Tensor::<Flex, 1>::zeros([1], &device), Tensor::<Flex, 2>::ones([4, 1], &device));
    ///
    /// let chain = ComplexChain::new(Complex { re: turn.zeros_like(), im: turn });
    /// let start = Complex { re: zero.clone(), im: zero };
    /// let states = chain.affine_states(start, Complex { im: ones.zeros_like(), re: ones })?;
    /// assert_eq!(states.re.into_data().to_vec::<f32>().unwrap(), [1., 1., 0., 0.]);
    /// assert_eq!(states.im.into_data().to_vec::<f32>().unwrap(), [0., 1., 1., 0.]);
    /// # Ok::<(), burn_chain::ChainError>(())
    /// ```
    pub fn affine_states<const V: usize, const D: usize>(
        self,
        start: Complex<B, V>,
        bias: Complex<B, D>,
    ) -> Result<Complex<B, D>> {
        let [re, im] = starting(start);
        self.plain([re.adding(bias.re), im.adding(bias.im)], Yield::Every, Side::Right)
    }

    /// As [`Chain::scaled_product`]. [`ScaledComplex`] has an example.
    pub fn scaled_product<const D: usize>(self) -> Result<ScaledComplex<B, D>> {
        let (side, dtype) = (self.re.side, self.im.dtype());
        let outcome = self.run([Vectors::NONE; 2], Yield::Scaled, D)?;
        Ok(ScaledComplex::of(Scaled::of(outcome, Some(Side::Right), dtype), side))
    }

    /// As [`Chain::scaled_apply`].
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::{Int, Tensor}};
    /// # use burn_chain::{Complex, ComplexChain};
    /// // The factors are i, 2i and 3i.
    /// let im = Tensor::<Flex, 3>::from_data([[[1.]], [[2.]], [[3.]]], &Default::default());
    /// let chain = ComplexChain::new(Complex { re: im.zeros_like(), im });
    /// let one = Tensor::<Flex, 1>::ones([1], &Default::default());
    /// let state = chain.scaled_apply(Complex { im: one.zeros_like(), re: one })?;
    /// assert_eq!((state.mantissa().im.into_scalar(), state.exponents()), (-0.75, vec![3]));
    /// # Ok::<(), burn_chain::ChainError>(())
    /// ```
    pub fn scaled_apply<const V: usize>(self, start: Complex<B, V>) -> Result<ScaledComplex<B, V>> {
        let dtype = self.im.dtype();
        let outcome = self.run(starting(start), Yield::Scaled, V)?;
        Ok(ScaledComplex::of(Scaled::of(outcome, None, dtype), Side::Right))
    }

    fn plain<const D: usize>(
        self,
        vectors: [Vectors<B>; 2],
        result: Yield,
        side: Side,
    ) -> Result<Complex<B, D>> {
        Ok(Complex::of_rows(float(self.run(vectors, result, D)?.values), side))
    }

    /// Checks the arguments and runs the op. Each row of the outcome is `[re, im]`.
    fn run(self, [re, im]: [Vectors<B>; 2], result: Yield, rank: usize) -> Result<Outcome<B>> {
        let mut request = arguments::check(self.re, re, result, Some(rank))?;
        let is_stack = request.indices.is_none();
        let name = if is_stack { "factors.im" } else { "table.im" };
        parts::check::<B>(name, &request.factors, &self.im)?;
        for (name, re, im) in
            [("start.im", &mut request.start, im.start), ("bias.im", &mut request.bias, im.bias)]
        {
            if let Some((real, imaginary)) = re.take().zip(im) {
                parts::check::<B>(name, &real, &imaginary)?;
                *re = Some(parts::rows::<B>(real, imaginary));
            }
        }

        let size = request.options.size;
        request.options.size *= 2;
        // A table is small, and as a real one it has words and tensor cores.
        if B::CHAIN_COMPLEX && is_stack && request.options.length > 0 {
            request.imaginary = Some(self.im);
            checks::room(&request)?;
            return submit(request);
        }
        checks::room(&request)?;
        parts::room::<B>(&request.factors)?;
        request.factors =
            parts::matrices::<B>(request.factors, self.im, request.options.transposed);
        if request.start.is_some() {
            return submit(request);
        }
        // The lower half of a real form says nothing new.
        let Outcome { values, integers } = submit(request)?;
        let upper = |pairs: IntTensor<B>| {
            let slices = narrowing(&pairs.shape(), rank - 2, 0..size);
            if pairs.shape().contains(&0) { pairs } else { B::int_slice(pairs, &slices) }
        };
        let values = parts::narrow::<B>(values, rank - 2, 0..size);
        Ok(Outcome { values, integers: integers.map(upper) })
    }
}

fn starting<B: ChainBackend, const V: usize>(start: Complex<B, V>) -> [Vectors<B>; 2] {
    [start.re, start.im].map(Vectors::from)
}
