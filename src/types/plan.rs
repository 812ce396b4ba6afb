use core::fmt;

/// How a call would be computed, for printing. It comes from [`Chain::product_plan`] and its
/// siblings, or from [`ChainStream::plan`]. The text is one line, for people, and may change.
///
/// On a GPU, every call also logs its plan at the debug level of the `log` crate: totals, marginals,
/// best paths and backward passes too. The line gives:
///
/// | Field | Meaning |
/// |---|---|
/// | First | The method, the family of kernels and its launch shape. Autotuning may later swap the shape for one that gives the same bits. |
/// | `run` | The steps that are folded one after another. A step is a factor or a word; a Markov factor is two. |
/// | `word` | The factors of a table that are multiplied out in advance, or 1. |
/// | `runs` | The runs of one chain that are folded side by side, in its first segment. |
/// | `segments`, `groups` | The pieces that each chain, and the batch, are taken in to bound the scratch and the work of a launch. |
/// | `scratch` | [`scratch_bytes`](Self::scratch_bytes). |
///
/// [`Chain::product_plan`]: crate::Chain::product_plan
/// [`ChainStream::plan`]: crate::ChainStream::plan
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ChainPlan(pub(crate) Method);

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Method {
    Kernels {
        line: String,
        scratch_bytes: u64,
    },
    #[cfg(any(feature = "flex", feature = "ndarray"))]
    Cpu,
    #[cfg(any(feature = "autodiff", feature = "dispatch"))]
    Fallback,
    Squaring,
    Nothing,
}

impl ChainPlan {
    /// An upper bound on the device memory that the call has in use at once, beyond its arguments
    /// and its result: partial products, codes and the table of words. A backward pass is not
    /// counted, nor is what cubecl's pools reserve and leave unused.
    ///
    /// For sizes up to 1024, at any length and batch, it is under 3 GiB, or 5 GiB with words. It is
    /// `None` for a call that runs none of this crate's kernels.
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::Tensor};
    /// # use burn_chain::Chain;
    /// let factors = Tensor::<Flex, 3>::ones([1000, 4, 4], &Default::default());
    /// assert_eq!(Chain::new(factors).product_plan()?.scratch_bytes(), None);
    /// # Ok::<(), burn_chain::ChainError>(())
    /// ```
    pub fn scratch_bytes(&self) -> Option<u64> {
        match &self.0 {
            Method::Kernels { scratch_bytes, .. } => Some(*scratch_bytes),
            other => (*other == Method::Nothing).then_some(0),
        }
    }
}

impl fmt::Display for ChainPlan {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Method::Kernels { line, .. } => formatter.write_str(line),
            #[cfg(any(feature = "flex", feature = "ndarray"))]
            Method::Cpu => formatter
                .write_str("loops on the CPU, in runs from a guess if a long chain forgets"),
            #[cfg(any(feature = "autodiff", feature = "dispatch"))]
            Method::Fallback => formatter.write_str("ordinary burn ops, with no words"),
            Method::Squaring => formatter.write_str("a power, by squaring on the CPU"),
            Method::Nothing => formatter.write_str("nothing to compute: the result is empty"),
        }
    }
}
