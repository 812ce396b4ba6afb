//! The results that the CPU computes for every backend, from a copy of the arguments or from the runs that a GPU folded.

use burn::tensor::{Int, Tensor, TensorData, TensorMetadata, get_device_settings};
use burn_chain_ops::{ChainSpec, Twins, Yield, count};
use rayon::prelude::*;

use super::arguments::{self, Vectors};
use super::results::regular;
use super::{Chain, Log, Real};
use crate::api::factored::Factored;
use crate::cpu;
use crate::op::{ChainBackend, ChainOp, Spec, fits};
use crate::types::host::factored::{Product, SHORT};
use crate::types::{ChainError, REPAIR_LOG, Result, host};

impl<B: ChainBackend> Chain<B, Real> {
    /// The products, of shape `[..b, d, d]`, in a form that keeps every direction: for Lyapunov exponents,
    /// determinants and Green's functions. [`Factored`] has an example.
    ///
    /// It waits for the result, and computes in f64: a long chain on a GPU that has that type, and others on the CPU's cores.
    pub fn factored<const D: usize>(self) -> Result<Factored<B, D>> {
        self.factored_after(None)
    }

    /// The `start`, of the same shape and side, followed by these chains. It goes on from the true state, so
    /// unlike [`Factored::then`] it is never refused for cancellation.
    pub fn factored_from<const D: usize>(self, start: &Factored<B, D>) -> Result<Factored<B, D>> {
        self.factored_after(Some(start))
    }

    fn factored_after<const D: usize>(
        self,
        start: Option<&Factored<B, D>>,
    ) -> Result<Factored<B, D>> {
        let side = self.side;
        let spec = arguments::check(self, Vectors::NONE, Yield::Last, Some(D))?;
        let (matrices, shape) = (spec.factors.matrices(), spec.shapes().values);
        let (device, dtype) = (B::float_device(matrices), matrices.dtype());
        host::admit("result", 80 * count(&shape))?;
        let products = vec![Product::identity(spec.options.size); spec.options.chains()];
        let mut result = Factored { products, shape, side, device, dtype };
        if let Some(start) = start {
            result.admit("start", start)?;
            result.products.clone_from(&start.products);
        }
        if !result.products.is_empty() {
            match on_device::<B>(&spec, start.map(|start| &start.products[..]))? {
                Some(products) => result.products = products,
                None => cpu::chain::extend_factored(read::<B>(spec)?, &mut result.products),
            }
        }
        Ok(result)
    }
}

/// Any `starts` times the products of some long chains, if the backend's own kernels serve them all.
fn on_device<B: ChainBackend>(
    spec: &Spec<B>,
    starts: Option<&[Product]>,
) -> Result<Option<Vec<Product>>> {
    // A chain with lengths or a mask may be short, and so be owed exact results.
    let (steps, is_ragged) = (spec.options.length, spec.lengths.is_some() || spec.mask.is_some());
    if steps <= SHORT || is_ragged {
        return Ok(None);
    }
    let product = |(chain, twins): (usize, &Twins)| {
        let own = Product::of_runs(twins, steps)?;
        let Some(starts) = starts else { return Some(own) };
        starts[chain].joined(&own).ok()
    };
    let Some(chains) = B::chain_stratify(regular::<B>(spec.clone()))? else {
        return Ok(None);
    };
    let products: Option<Vec<_>> = chains.par_iter().enumerate().map(product).collect();
    if products.is_none() {
        log::info!(target: REPAIR_LOG, "repaired {} factored chains on the host, since one hangs on its roundings", chains.len());
    }
    Ok(products)
}

impl<B: ChainBackend> Chain<B, Log> {
    /// `count` paths of each chain, of shape `[..b, count, n]`, drawn from the posterior among those that
    /// [`total`](Self::total) sums. A path is the state after each factor, as in [`BestPath`](crate::BestPath).
    /// A chain with no possible path, or whose total is NaN, gives state 0 throughout.
    ///
    /// Equal seeds give equal paths, on any backend. The call waits for the arguments, and computes
    /// on the CPU.
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::{Int, Tensor}};
    /// # use burn_chain::Chain;
    /// let device = Default::default();
    /// let alternate = Tensor::<Flex, 2>::from_data([[0., 1.], [1., 0.]], &device).log();
    /// let chain = Chain::markov(alternate, Tensor::<Flex, 2>::zeros([3, 2], &device)).log_space();
    /// let free = Tensor::<Flex, 1>::zeros([2], &device);
    ///
    /// let paths: Tensor<Flex, 2, Int> = chain.sample_paths(free.clone(), free, 10, 7)?;
    /// let states: Vec<i64> = paths.into_data().iter().collect();
    /// assert!(states.chunks(3).all(|path| path == [0, 1, 0] || path == [1, 0, 1]));
    /// # Ok::<(), burn_chain::ChainError>(())
    /// ```
    pub fn sample_paths<const V: usize, const D: usize>(
        self,
        start: Tensor<B, V>,
        end: Tensor<B, V>,
        count: usize,
        seed: u64,
    ) -> Result<Tensor<B, D, Int>> {
        if count == 0 {
            return Err(ChainError::NoSamples);
        }
        let spec = arguments::check(self, Vectors::from(start).to(end), Yield::Last, None)?;
        let shape = [&spec.options.batch[..], &[count, spec.options.length]].concat();
        if shape.len() != D {
            return Err(ChainError::ResultRank {
                found: D,
                expected: shape.len(),
                shape,
                hint: "",
            });
        }
        let device = B::float_device(spec.factors.matrices());
        let dtype = get_device_settings::<B>(&device).int_dtype.into();
        if shape.contains(&0) {
            return Ok(Tensor::empty(shape, (&device, dtype)));
        }
        fits::<B>("result", &device, &shape, dtype)?;
        host::admit("result", 4 * burn_chain_ops::count(&shape))?;
        let paths = cpu::chain::sample_paths(&read::<B>(spec)?, count, seed);
        Ok(Tensor::from_data(TensorData::new(paths, shape), (&device, dtype)))
    }
}

/// Waits for the arguments of some chains, and copies them to the host.
fn read<B: ChainBackend>(spec: Spec<B>) -> Result<ChainSpec<TensorData>> {
    let device = B::float_device(spec.factors.matrices());
    let (op, tensors) = ChainOp::split::<B>(regular::<B>(spec));
    let (floats, ints) = tensors.read()?;
    B::chain_take_failure(&device)?;
    Ok(op.filled(floats, ints))
}
