//! What the machine under test can afford.

/// Why a test does not apply. It is then reported as ignored.
pub struct Skip(pub String);

pub type Outcome = Result<(), Skip>;

pub fn needs(met: bool, reason: &str) -> Outcome {
    if met { Ok(()) } else { Err(Skip(reason.into())) }
}

/// The starts of the names of the tests that are too much work for an unoptimised `Dispatch`, which
/// writes out every term of every product in ordinary ops.
const HEAVY_FOR_DISPATCH: &[&str] = &[
    "accuracy::each_entry_of_a_positive_chain",
    "accuracy::a_small_entry_beside_large_ones",
    "accuracy::random_orthogonal_factors",
    "accuracy::repeated_orthogonal_factors",
    "batches::each_chain_gets_its_own_product",
    "cases::batches_pass_the_grid_limit",
    "cases::no_silent_tf32",
    "cases::odd_sizes",
    "cases::order_holds_across_the_edge_of_a_block_of_tiles",
    "known_values::a_dense",
    "layouts::a_strided_table",
    "order::at_every_length",
    "order::at_size_1024",
    "order::in_a_long",
    "range::a_product_that_comes_back_into_range",
    "repeatability::of_pushed",
    "repeatability::of_streamed_words",
    "semirings::long_chains::of_thousands",
    "semirings::million",
    "steps::broadcasts::on_every_argument::stack",
    "steps::broadcasts::on_every_argument::table",
    "steps::cases::no_silent_tf32",
    "steps::lengths::hide_nan_and_bad_indices::stack",
    "steps::long_chains::are_",
    "steps::long_chains::of_",
    "steps::range::in_every_family",
    "steps::sizes::are_accumulated_in_f32::f16",
    "steps::sizes::every_result",
    "steps::sizes::of_large_factors",
];

#[derive(Clone, Copy)]
pub struct Host {
    pub runtime: &'static str,
    /// The device is a real GPU.
    pub gpu: bool,
}

impl Host {
    pub fn is_cpu(self) -> bool {
        !matches!(self.runtime, "wgpu" | "cuda")
    }

    pub fn is_software_gpu(self) -> bool {
        self.runtime == "wgpu" && !self.gpu
    }

    /// Unoptimised, a CPU backend takes microseconds over the smallest factor.
    pub fn is_slow(self) -> bool {
        self.is_cpu() && cfg!(debug_assertions)
    }

    pub fn is_slow_dispatch(self) -> bool {
        self.is_slow() && self.runtime == "dispatch"
    }

    #[cfg(feature = "autodiff")]
    pub fn is_powerful(self) -> bool {
        self.gpu || (self.is_cpu() && !self.is_slow())
    }

    #[cfg(feature = "autodiff")]
    pub fn needs_power(self) -> Outcome {
        needs(self.is_powerful(), "needs a real GPU and BURN_CHAIN_GPU=1, or --release on the CPU")
    }

    pub fn affords(self, test: &str) -> Outcome {
        let heavy = HEAVY_FOR_DISPATCH.iter().any(|start| test.starts_with(start));
        needs(!(heavy && self.is_slow_dispatch()), "needs --release on Dispatch")
    }

    /// Whether to try a size. `Dispatch` has no families of kernels for the large ones to reach.
    pub fn affords_size(self, size: usize) -> bool {
        size <= 17 || !self.is_slow_dispatch()
    }

    pub fn sizes(self, sizes: &[usize]) -> Vec<usize> {
        sizes.iter().copied().filter(|&size| self.affords_size(size)).collect()
    }
}
