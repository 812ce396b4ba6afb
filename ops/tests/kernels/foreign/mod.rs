//! Stands in for the platforms that no test can run on: Metal and Direct3D.
//!
//! The [`Foreign`] runtime translates each kernel into their languages, regroups its products as
//! Metal's compiler may, and runs it on wgpu's device with no f64. The other files' tests run on it.

mod compiler;
mod regroup;
mod runtime;

use cubecl::prelude::*;

use crate::rig::Rig;
use crate::{Needs, Test};
use runtime::{Device, Foreign};

/// The starts of the names of the tests that need no `BURN_CHAIN_LONG=1`, each with kernels that it must translate.
/// Together they have every kernel but those for tensor cores and their test of flatness, for words, for QR and for powers, which need CUDA or f64.
const REACHES: &[(&str, &str)] = &[
    ("budget::holds_for_a_block", "receipt::stamp"),
    ("complex::a_mantissa", "convert::load_scaled convert::take_apart"),
    ("complex::unit", "convert::complete"),
    ("failures::the_known_answers", "health::answer"),
    ("forget::a_block_goes_up", "indices::place"),
    (
        "forget::deceptive_vectors",
        "grouped::compare_lanes grouped::copy_lanes grouped::copy_table grouped::finish_lanes grouped::grouped_step grouped::measure_table grouped::sort_lanes grouped::start_lanes",
    ),
    ("forget::log_markov_6_f32", "grouped::small_steps grouped::take_logarithms"),
    ("forget::scans::logs_in_two", "joins::compare_runs joins::hand_on_rows"),
    ("forget::spread_steps", "grouped::gather_weights grouped::grouped_rescale"),
    ("forget::stacks::of_large", "grouped::stack_rescale grouped::stack_sums"),
    ("forget::stacks::that_never", "grouped::stack_steps"),
    ("layouts::a_stray", "indices::find_out_of_range"),
    ("multi_dot::keeps_a_corner", "gemm::careful gemm::rescale gemm::thin"),
    ("multi_dot::runs", "gemm::run"),
    ("multi_dot::tiles", "gemm::tiled"),
    ("products::block_3", "block::block_reduce extended::split_entries"),
    ("scans::log_hmm_1", "hmm::hmm_backward hmm::hmm_forward log::initialise log::log_total"),
    ("scans::log_sliced_false_67", "log::exponentiate"),
    ("scans::maxplus_sliced", "log::follow"),
    ("scans::log_whole_3_markov", "log::log_backward log::log_fold log::marginals"),
    (
        "scans::log_extended_true_3_markov",
        "extended::extended_backward extended::extended_marginals extended::extended_total",
    ),
    (
        "scans::maxplus_whole",
        "extended::extended_traceback log::back_pointers log::compose log::traceback log::viterbi_backward",
    ),
    ("scans::real_by_block_2_stack", "block::block_scan probe::probe_pairs probe::probe_search"),
    ("scans::real_by_tiled_6_markov", "convert::load_rows convert::store_rows tiled::tiled_fold"),
    (
        "scans::real_by_tree_6_stack",
        "tree::align tree::column_peaks tree::inspect tree::inspect_columns tree::measure tree::multiply tree::normalise",
    ),
    (
        "scans::real_sorted_false_2_table",
        "extended::sum_ends reduce::count_terms reduce::deal_terms",
    ),
    ("scans::real_tiles_6", "reduce::contract"),
    ("spread::a_nan", "spread::spread_step"),
    ("sums::mirrored", "convert::load_scaled"),
    ("sums::outer", "reduce::outer_products"),
    ("strips::log_marginals", "log::strips_backward log::strips_forward"),
    ("small_logs::log_3_", "trellis::trellis_backward trellis::trellis_forward"),
    ("small_logs::maxplus_3_", "trellis::trellis_trace"),
    ("staged::numbers", "staged::staged_scan"),
    ("sequences::", "indices::add_by_symbol log::probabilities"),
    (
        "scans::real_by_unit_2_table",
        "indices::encode reduce::clear reduce::contract_rounds reduce::mark_overflow reduce::sum_axis unit::unit_fold",
    ),
    (
        "scans::real_extended_false_2",
        "extended::extended_contract extended::extended_fold extended::extended_load extended::extended_rows extended::extended_sum extended::extended_walk",
    ),
];

/// The `common` tests that need neither f64 nor tensor cores, and this runtime's own.
pub fn tests(common: Vec<Test<Foreign>>) -> Vec<Test<Foreign>> {
    let possible = common.into_iter().filter(|test| matches!(test.needs, Needs::Nothing));
    let checked = possible.map(|Test { name, run, .. }| {
        let kernels = REACHES.iter().find(|(start, _)| name.starts_with(start));
        let run = move |rig| {
            run(rig);
            let translated = compiler::TRANSLATED.lock().unwrap().clone();
            for kernel in kernels.iter().flat_map(|(_, kernels)| kernels.split_whitespace()) {
                assert!(translated.contains(kernel), "{kernel} is not among {translated:?}");
            }
        };
        Test::new(name, run).needing(if kernels.is_some() { Needs::Nothing } else { Needs::Time })
    });
    checked.chain([Test::new("fences::keep_a_tiny_product", keep_a_tiny_product)]).collect()
}

/// A row at rest is near 2^62, so this product is two powers of two away from it. It also shows that
/// the regrouping does the harm that it is meant to.
fn keep_a_tiny_product(fenced: Rig<Foreign>) {
    let unfenced = Rig::new(Foreign::client(&Device { unfenced: true }));
    let tiny = 2f64.powi(-50);
    let product = |rig: &Rig<Foreign>| rig.values(&rig.stack(&[tiny, 3.0 * tiny], 1, 1));
    assert_eq!(product(&fenced), [3.0 * tiny * tiny]);
    assert_eq!(product(&unfenced), [0.0]);
}
