//! Joins the runs that a GPU has folded into the product of a long chain.
//!
//! The GPU keeps no [plain](super::plain) product, and its rotations blur entries that are zero or tiny. So its form stands
//! only if its twin has the same singular values, and multiplied out, the same entries. The host takes any other chain.

use burn_chain_ops::{Strata, Twins};

use super::decompose::decompose;
use super::plain::Plain;
use super::stratified::{Stratified, gap};
use super::{Product, Run, tolerance};
use crate::types::host::extended::Extended;
use crate::types::host::number::Number;

/// A random chain's lower singular values magnify some of its roundings, by as much as its length. The host's would err so
/// too, so they may be this many times further from their twins than a short chain's may, but never over a quarter.
const LENIENCY: f64 = 256.0;
const MOST_GAP: f64 = 0.25;
/// How far an entry may be from its twin's, as a share of it. One that is small by chance has lost some digits, but
/// one that should be zero has none.
const ENTRY_GAP: f64 = 1.0 / 1024.0;

impl Product {
    /// The product of a long chain of so many `steps`, unless its twin does not confirm it.
    pub fn of_runs([own, twin]: &Twins, steps: usize) -> Option<Self> {
        let (stratified, shaken) = rayon::join(|| joined(own), || joined(twin));
        let ((values, plain), (shaken_values, shadow)) =
            rayon::join(|| results(&stratified), || results(&shaken));
        let allowed = MOST_GAP.min(LENIENCY * tolerance(steps));
        let is_confirmed = values.into_iter().zip(shaken_values).all(|(x, y)| gap(x, y) <= allowed)
            && plain.numbers().zip(shadow.numbers()).all(|(x, y)| gap(x, y) <= ENTRY_GAP);
        let run = Run { stratified, twin: None, plain: Plain::of([plain, shadow]) };
        is_confirmed.then(|| Self::new(run, steps, None))
    }
}

/// Joins runs as a balanced tree, so that the bits do not depend on the cores.
fn joined(runs: &[Strata]) -> Stratified {
    let [Strata { mixer, scales, basis }] = runs else {
        let (early, later) = runs.split_at(runs.len() / 2);
        let (early, later) = rayon::join(|| joined(early), || joined(later));
        return early.then(&later);
    };
    let scales: Vec<_> =
        scales.iter().map(|&(mantissa, exponent)| Number::new(mantissa, exponent)).collect();
    let size = scales.len();
    // Decomposing the basis makes it orthogonal, and finds the sign of its determinant.
    decompose(
        &Stratified { mixer: mixer.clone(), scales, ..Stratified::identity(size) },
        basis.clone(),
    )
    .0
}

/// A form's singular values, and its entries.
fn results(form: &Stratified) -> (Vec<Number<f64>>, Extended<f64>) {
    let scaled = Extended::from_numbers(form.times_scales(&form.mixer), form.size());
    (form.singular_values(), scaled.product(&Extended::from_plain(&form.basis, 0, form.size())))
}
