//! The builder for complex factors, which are real ones of twice the size.

use burn::tensor::ops::{FloatTensor, IntTensor};
use burn::tensor::{Int, Tensor, TensorMetadata};
use burn_chain_ops::{Factors, Yield};

use super::Chain;
use super::arguments::{self, Vectors};
use super::results::submit;
use crate::api::checks;
use crate::api::complex::{self, Complex};
use crate::api::scaled::ScaledComplex;
use crate::op::{ChainBackend, Results};
use crate::types::tensor::{float, narrowing};
use crate::types::{Precision, Result, Side};

/// A batch of chains of complex matrices. Its shapes, options, results and errors are those of
/// [`Chain`], with a [`Complex`] in place of each float tensor.
///
/// Nothing is ever conjugated: [`Side::Left`] is the plain transpose. Gradients are by the real
/// and by the imaginary parts.
///
/// A table, and on a backend with no kernels for complex factors a stack, is first copied into real
/// matrices of twice the size. That takes twice the memory of both parts, even of a broadcast view.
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
    /// The chains in a stack of shape `[..b, n, d, d]`. See [`Chain::new`].
    pub fn new<const D: usize>(factors: Complex<B, D>) -> Self {
        Self { re: Chain::new(factors.re), im: factors.im.into_primitive().tensor() }
    }

    /// The chains whose factor `i` is `table[indices[i]]`. See [`Chain::indexed`].
    pub fn indexed<const D: usize, const I: usize>(
        table: Complex<B, D>,
        indices: Tensor<B, I, Int>,
    ) -> Self {
        Self { re: Chain::indexed(table.re, indices), im: table.im.into_primitive().tensor() }
    }

    /// Gives each chain its own length. See [`Chain::lengths`].
    pub fn lengths<const L: usize>(self, lengths: Tensor<B, L, Int>) -> Self {
        Self { re: self.re.lengths(lengths), ..self }
    }

    /// Sets where each later factor multiplies. See [`Chain::side`].
    pub fn side(self, side: Side) -> Self {
        Self { re: self.re.side(side), ..self }
    }

    /// Walks from the last used factor to the first. See [`Chain::reversed`].
    pub fn reversed(self) -> Self {
        Self { re: self.re.reversed(), ..self }
    }

    /// Sets whether products may use tensor cores. See [`Chain::precision`].
    /// Only a table's can, and it counts as a real table of twice the size.
    pub fn precision(self, precision: Precision) -> Self {
        Self { re: self.re.precision(precision), ..self }
    }

    /// Skips the check of the indices and lengths. See [`Chain::unchecked`].
    pub fn unchecked(self) -> Self {
        Self { re: self.re.unchecked(), ..self }
    }

    /// The products M1…Mn. See [`Chain::product`].
    pub fn product<const D: usize>(self) -> Result<Complex<B, D>> {
        self.plain([Vectors::NONE; 2], Yield::Last)
    }

    /// The products M1…Mi for each `i`. See [`Chain::prefixes`].
    pub fn prefixes<const D: usize>(self) -> Result<Complex<B, D>> {
        self.plain([Vectors::NONE; 2], Yield::Every)
    }

    /// The products Mi…Mn for each `i`. See [`Chain::suffixes`].
    pub fn suffixes<const D: usize>(self) -> Result<Complex<B, D>> {
        Self { re: self.re.mirrored(), ..self }.prefixes()
    }

    /// The vectors `start·M1…Mn`. See [`Chain::apply`].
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
        self.plain(starting(start), Yield::Last)
    }

    /// The vectors `start·M1…Mi` for each `i`. See [`Chain::states`].
    pub fn states<const V: usize, const D: usize>(
        self,
        start: Complex<B, V>,
    ) -> Result<Complex<B, D>> {
        self.plain(starting(start), Yield::Every)
    }

    /// The states of `h_i = h_(i-1)·M_i + bias_i`. See [`Chain::affine_states`].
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
        self.plain([re.adding(bias.re), im.adding(bias.im)], Yield::Every)
    }

    /// The products, with exponents. See [`Chain::scaled_product`].
    /// [`ScaledComplex`] has an example.
    pub fn scaled_product<const D: usize>(self) -> Result<ScaledComplex<B, D>> {
        let (side, dtype) = (self.re.side, self.im.dtype());
        Ok(ScaledComplex::of(self.run([Vectors::NONE; 2], Yield::Scaled, D)?, Some(side), dtype))
    }

    /// The vectors `start·M1…Mn`, with exponents. See [`Chain::scaled_apply`].
    pub fn scaled_apply<const V: usize>(self, start: Complex<B, V>) -> Result<ScaledComplex<B, V>> {
        let dtype = self.im.dtype();
        Ok(ScaledComplex::of(self.run(starting(start), Yield::Scaled, V)?, None, dtype))
    }

    fn plain<const D: usize>(self, parts: [Vectors<B>; 2], result: Yield) -> Result<Complex<B, D>> {
        // A vector is one row, on either side.
        let side = if parts[0].start.is_some() { Side::Right } else { self.re.side };
        Ok(Complex::of_rows(float(self.run(parts, result, D)?.values), side))
    }

    /// Checks the arguments and runs the op. Each row of the results is `[re, im]`.
    fn run(self, [re, im]: [Vectors<B>; 2], result: Yield, rank: usize) -> Result<Results<B>> {
        let mut spec = arguments::check(self.re, re, result, Some(rank))?;
        let is_stack = matches!(spec.factors, Factors::Stack(_));
        let name = if is_stack { "factors.im" } else { "table.im" };
        complex::check::<B>(name, spec.factors.matrices(), &self.im)?;
        for (name, re, im) in
            [("start.im", &mut spec.start, im.start), ("bias.im", &mut spec.bias, im.bias)]
        {
            if let Some((real, imaginary)) = re.take().zip(im) {
                complex::check::<B>(name, &real, &imaginary)?;
                *re = Some(complex::rows::<B>(real, imaginary));
            }
        }

        let size = spec.options.size;
        spec.options.size *= 2;
        // A table is small, and as a real one it has words and tensor cores.
        if B::CHAIN_COMPLEX
            && spec.options.length > 0
            && let Factors::Stack(re) = spec.factors
        {
            spec.factors = Factors::Complex { re, im: self.im };
            checks::room::<B>(&spec)?;
            return submit::<B>(spec);
        }
        checks::room::<B>(&spec)?;
        complex::room::<B>(spec.factors.matrices())?;
        let real_form = |re| complex::matrices::<B>(re, self.im, spec.options.transposed);
        spec.factors = match spec.factors {
            Factors::Stack(stack) => Factors::Stack(real_form(stack)),
            Factors::Table { table, indices } => {
                Factors::Table { table: real_form(table), indices }
            }
            _ => unreachable!("a complex chain is a stack or a table"),
        };
        if spec.start.is_some() {
            return submit::<B>(spec);
        }
        // The lower half of a real form says nothing new. Every result has its rows on the same axis.
        let upper = |pairs: IntTensor<B>| {
            let slices = narrowing(&pairs.shape(), rank - 2, 0..size);
            if pairs.shape().contains(&0) { pairs } else { B::int_slice(pairs, &slices) }
        };
        Ok(submit::<B>(spec)?.map(|values| complex::narrow::<B>(values, rank - 2, 0..size), upper))
    }
}

fn starting<B: ChainBackend, const V: usize>(start: Complex<B, V>) -> [Vectors<B>; 2] {
    [start.re, start.im].map(Vectors::from)
}
