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

/// The starts of the names of the tests that always run, each with kernels that it must translate.
/// Together they have every kernel but those for tensor cores and for words, which need CUDA or f64.
const REACHES: &[(&str, &str)] = &[];

/// The `common` tests that need neither f64 nor tensor cores, and this runtime's own.
pub fn tests(common: Vec<Test<Foreign>>) -> Vec<Test<Foreign>> {
    let possible = common.into_iter().filter(|test| matches!(test.needs, Needs::Nothing));
    let checked = possible.map(|Test { name, run, .. }| {
        let kernels = REACHES.iter().find(|(start, _)| name.starts_with(start));
        let run = move |rig| {
            run(rig);
            let translated = compiler::TRANSLATED.lock().unwrap().clone();
            eprintln!("REACHED {translated:?}");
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
