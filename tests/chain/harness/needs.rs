//! What a trial may need of the machine, and which trials belong to the longer run.

use crate::prelude::*;

/// The reason why a trial does not run.
pub struct Skip(pub String);

/// Ends the trial, which is then reported as ignored.
pub fn skip(reason: &str) -> ! {
    std::panic::resume_unwind(Box::new(Skip(reason.into())))
}

pub fn skip_unless(met: bool, reason: &str) {
    if !met {
        skip(reason)
    }
}

#[derive(Clone, Copy)]
pub struct Host {
    /// The first part of each trial's name, such as `wgpu_bare`.
    pub backend: &'static str,
    pub runtime: &'static str,
    /// The device is a real GPU.
    pub gpu: bool,
    /// The longer run was asked for.
    pub long: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Nothing,
    Type(DType),
    /// Any backend but an unoptimised `Dispatch`, which spells out each product in ordinary ops.
    FastDispatch,
    /// Any backend but an unoptimised CPU one, which takes microseconds over the smallest factor.
    Speed,
    /// Any device but a software GPU, which takes a second or two to compile each kernel.
    FastCompiler,
    /// Both `FastDispatch` and `FastCompiler`.
    ManyCalls,
    /// A CPU backend, which compiles no kernels, with `FastDispatch`.
    Cpu,
    /// A real GPU, or an optimised CPU backend.
    Power,
    /// `Power`, or the longer run.
    Time,
    Gpu,
    TensorCores,
    NoTensorCores,
    /// A backend that expands a tensor without copying it, even far past the size of memory.
    Views,
    /// No other trial runs meanwhile.
    Alone,
}

impl Driver {
    /// Ends the trial as ignored unless the need is met.
    pub fn needs(&self, need: Need) {
        let Host { runtime, gpu, long, .. } = self.host;
        let (cpu, cuda) = (self.host.is_cpu(), runtime == "cuda");
        let slow = cpu && cfg!(debug_assertions);
        let (met, reason) = match need {
            Need::Nothing | Need::Alone => return,
            Need::Type(dtype) => (self.has(dtype), &*format!("the device lacks {}", dtype.name())),
            Need::FastDispatch => (long || !slow || runtime != "dispatch", RELEASE),
            Need::Speed => (!slow, "needs --release on the CPU"),
            Need::FastCompiler => (long || cpu || gpu, REAL_GPU),
            Need::ManyCalls => {
                self.needs(Need::FastDispatch);
                return self.needs(Need::FastCompiler);
            }
            Need::Cpu if cpu => return self.needs(Need::FastDispatch),
            Need::Cpu => (false, "every combination is too many kernels for a GPU to compile"),
            Need::Time if cpu => (long || !slow, RELEASE),
            Need::Time => (long || gpu, REAL_GPU),
            Need::Power if cpu => return self.needs(Need::Speed),
            Need::Power | Need::Gpu => (gpu, "needs a real GPU and BURN_CHAIN_GPU=1"),
            Need::TensorCores => (cuda, "only CUDA has kernels for tensor cores"),
            Need::NoTensorCores => (!cuda, "CUDA has kernels for tensor cores"),
            Need::Views => (runtime != "ndarray", "NdArray copies what it expands"),
        };
        skip_unless(met, reason);
    }
}

pub const RELEASE: &str = "needs --release or BURN_CHAIN_LONG=1";
const LONG: &str = "needs BURN_CHAIN_LONG=1";
const REAL_GPU: &str = "needs a real GPU and BURN_CHAIN_GPU=1, or BURN_CHAIN_LONG=1";

/// How many combinations of source, result, side and direction a trial tries.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Breadth {
    /// So few that every machine affords them.
    Quick,
    /// As many as a real GPU affords.
    Broad,
    /// All of them.
    Exhaustive,
}

pub use Breadth::{Broad, Exhaustive, Quick};

pub const BREADTHS: [Breadth; 3] = [Quick, Broad, Exhaustive];
pub const QUICK_AND_BROAD: [Breadth; 2] = [Quick, Broad];
pub const QUICK_AND_ALL: [Breadth; 2] = [Quick, Exhaustive];

impl Breadth {
    pub(super) fn need(self) -> Need {
        [Need::Nothing, Need::ManyCalls, Need::Cpu][self as usize]
    }
}

/// Sizes as arguments. `Dispatch` has no families of kernels for the large ones to reach.
pub fn sized<const N: usize>(sizes: [usize; N]) -> [(usize, Need); N] {
    sizes.map(|size| (size, if size > 20 { Need::FastDispatch } else { Need::Nothing }))
}

/// A length for every machine, and one that is too long for an unoptimised `Dispatch`.
pub fn short_and_long(short: usize, long: usize) -> [(usize, Need); 2] {
    [(short, Need::Nothing), (long, Need::FastDispatch)]
}

/// At the second length the kernels multiply a table of four small matrices out into words, with a
/// tail that fills no word. In f32 that takes a device whose f64 is known to be fast. An unoptimised
/// CPU affords only the first.
pub const WORDS: [(usize, Need); 2] = [(32_771, Need::Nothing), (1_048_579, Need::Speed)];

/// How many 3×3 factors fill more than two of a stream's blocks: on a software GPU, whose buffers
/// are small, and on any device.
pub const SEVERAL_BLOCKS: [(usize, Need); 2] =
    [(2_000_000, Need::Speed), (16_000_000, Need::Power)];

/// The starts of the names of the trials that all need [`Need::FastDispatch`].
const HEAVY_FOR_DISPATCH: &[&str] = &[
    "accuracy::",
    "batches::each_chain_gets_its_own_product",
    "cases::batches_pass_the_grid_limit",
    "cases::no_silent_tf32",
    "cases::odd_sizes",
    "known_values::a_dense",
    "layouts::a_strided_table",
    "order::at_every_length",
    "order::in_a_long",
    "range::a_product_that_comes_back_into_range",
    "repeatability::of_pushed",
    "semirings::long_chains::of_",
    "steps::broadcasts::on_every_argument::stack",
    "steps::broadcasts::on_every_argument::table",
    "steps::cases::no_silent_tf32",
    "steps::lengths::hide_nan_and_bad_indices::stack",
    "steps::long_chains::are_",
    "steps::long_chains::of_",
    "steps::range::in_every_family",
    "steps::sizes::are_accumulated_in_f32::f16",
];

/// The starts of the names of the trials that all need [`Need::FastCompiler`]. Each compiles dozens
/// of kernels, whose families `ops/tests/kernels` reaches on any machine.
const HEAVY_FOR_A_SOFTWARE_GPU: &[&str] = &[
    "accuracy::a_small_entry_beside_large_ones",
    "accuracy::each_entry_of_a_positive_chain",
    "accuracy::orthogonal_words",
    "accuracy::random_orthogonal_factors",
    "accuracy::repeated_orthogonal",
    "batches::each_chain_gets",
    "complex::results::of_a_long",
    "complex::results::of_size",
    "hard::batches::a_hard_chain",
    "hard::batches::far_logarithms",
    "hard::far::in_a_few_calls",
    "hard::fast::",
    "hard::range::the_gradient_of_a_table_whose_terms_overflow::256",
    "hard::seeded::",
    "known_values::a_dense_chain_mod_101::201",
    "nan::counts_only_where_a_word",
    "order::at_every_size::10",
    "semirings::long_chains::of_a_million_steps_give",
    "semirings::results::with_other_batch_axes",
    "semirings::sizes::of_tiles",
    "steps::broadcasts::many_short_chains",
    "steps::broadcasts::no_batch_axis_or_one",
    "steps::broadcasts::on_every_argument",
    "steps::broadcasts::one_chain_serves",
    "steps::cases::no_silent_tf32",
    "steps::gradients::are_repeatable",
    "steps::long_chains::are_",
    "steps::long_chains::end_on_either_side_of_a_run",
    "steps::long_chains::of_size",
    "steps::range::a_product_leaves",
    "steps::range::gradients_stay_in_range",
    "steps::range::in_every_family",
    "steps::range::states_stay",
    "steps::results::match_finite",
    "steps::sizes::of_size::10::",
    "steps::sizes::of_size::130",
    "stream::repairs_blocks_whatever_the_pushes::8",
    "threads::feed",
    "types::are_rounded_once::f16::129",
];

/// The starts of the names of the sweeps that even a card leaves to the longer run. Each compiles for minutes, and
/// the others reach every family of kernels in both types.
const HEAVY_FOR_A_CARD: &[&str] = &[
    "hard::seeded::in_every_call::2::f64",
    "hard::seeded::in_every_call::3::f32",
    "hard::seeded::in_every_call::4::f64",
    "hard::seeded::in_every_call::5::",
    "hard::seeded::in_every_call::8::",
    "hard::seeded::in_every_call::17::f64",
    "hard::seeded::in_longer_words::2::f64",
    "hard::seeded::in_longer_words::4::f32",
    "hard::seeded::in_longer_words::9::f64",
    "hard::seeded::of_large_factors::33::f64",
    "hard::seeded::of_large_factors::64::f32",
    "hard::seeded::of_large_factors::130::f64",
    "hard::seeded::of_long_chains::2::f64",
    "hard::seeded::of_long_chains::3::f32",
    "hard::seeded::of_long_chains::4::f64",
    "hard::seeded::of_long_chains::10::f64",
];

/// The starts of the names of the widest sweeps, which take half of a card's time. The kernels are written once, so
/// outside the longer run each of these trials goes to one of a card's two runtimes, by a checksum of its name.
const SHARED_BY_RUNTIMES: &[&str] = &[
    "complex::results::of_size",
    "hard::far::in_every_call",
    "hard::seeded::in_every_call",
    "hard::seeded::of_large_factors",
    "hard::seeded::of_long_chains",
    "random_calls::",
];

/// Parts of the names of the trials that a backend runs where its twin runs everything. They reach
/// each kind of call, gradient and refusal, which is where the glue of the two differs.
const SMOKE: &[&str] = &[
    "extension::",
    "hard::cancellation::",
    "hard::far::a_slow",
    "hard::range::",
    "powers::have_",
    "powers::serve_",
    "refusals::",
    "sequences::chunks::two_",
    "sequences::filtering::matches_",
    "stream::m",
    "threads::",
    "multi_dot::results::gradients_",
    "complex::results::match_the_loop",
    "semirings::gradients::match_the_loop",
    "steps::gradients::",
];

impl Host {
    pub fn is_cpu(self) -> bool {
        !matches!(self.runtime, "wgpu" | "cuda")
    }

    /// Ends a trial as ignored if it belongs to the longer run. Where time is short, `wgpu` leaves
    /// most trials to `wgpu_bare`, and `dispatch_autodiff` leaves them to `dispatch`. `ndarray` leaves the
    /// widest sweeps to `flex`, which runs the same code. On a card, a fused backend leaves the sweeps of hard
    /// chains to its bare twin, which launches the same kernels.
    pub(super) fn needs_time_for(self, test: &str) {
        let in_smoke = self.long || SMOKE.iter().any(|part| test.contains(part));
        skip_unless(in_smoke || self.backend != "wgpu" || self.gpu, REAL_GPU);
        let heavy = HEAVY_FOR_A_SOFTWARE_GPU.iter().any(|start| test.starts_with(start));
        // Each type has kernels of its own to compile, so a software GPU leaves the rarer ones to `types`.
        let is_rare = test.split("::").any(|part| matches!(part, "f16" | "f64"));
        let heavy = heavy || is_rare && !test.starts_with("types::");
        skip_unless(!heavy || self.long || self.gpu || self.is_cpu(), REAL_GPU);
        let repeats = matches!(self.backend, "wgpu" | "cuda") && test.starts_with("hard::seeded::");
        let heavy = self.gpu && HEAVY_FOR_A_CARD.iter().any(|start| test.starts_with(start));
        skip_unless(!(repeats || heavy) || self.long, LONG);
        if self.gpu
            && !self.is_cpu()
            && SHARED_BY_RUNTIMES.iter().any(|start| test.starts_with(start))
        {
            let runtime = ["cuda", "wgpu"][crc32fast::hash(test.as_bytes()) as usize % 2];
            skip_unless(
                self.long || self.runtime == runtime,
                &format!("runs on {runtime}, or {LONG}"),
            );
        }
        let exhaustive = test.contains("exhaustive") || test.starts_with("random_calls::");
        let is_slow_twin = self.runtime == "ndarray" && cfg!(debug_assertions);
        skip_unless(!(exhaustive && is_slow_twin) || self.long, RELEASE);
        if self.runtime == "dispatch" && cfg!(debug_assertions) && !self.long {
            let heavy = HEAVY_FOR_DISPATCH.iter().any(|start| test.starts_with(start));
            skip_unless(!heavy && (in_smoke || self.backend == "dispatch"), RELEASE);
        }
    }
}
