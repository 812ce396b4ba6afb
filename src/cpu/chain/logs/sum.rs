//! One logsumexp or maximum, and its derivative.

use burn_chain_ops::Semiring;

/// The larger of two numbers. Unlike `max`, it keeps a NaN.
#[inline]
pub fn larger(a: f64, b: f64) -> f64 {
    if b > a || b.is_nan() { b } else { a }
}

/// The largest of some terms, or NaN if any is.
pub fn peak(terms: impl Iterator<Item = f64>) -> f64 {
    terms.fold(f64::NEG_INFINITY, larger)
}

/// The semiring's sum of some terms.
pub fn of(semiring: Semiring, terms: impl Iterator<Item = f64> + Clone) -> f64 {
    let peak = peak(terms.clone());
    if semiring == Semiring::MaxPlus || !peak.is_finite() {
        return peak;
    }
    peak + mass(terms, peak).ln()
}

/// Tells `give` the number of each term that counts in the sum, and the sum's derivative by it: its
/// softmax weight. The weights add up to 1, however the terms were rounded, but a sum of −∞ has
/// none. In max-plus the first of the largest terms has all the weight.
pub fn softmax(
    semiring: Semiring,
    terms: impl Iterator<Item = f64> + Clone,
    mut give: impl FnMut(usize, f64),
) {
    let peak = peak(terms.clone());
    let mut live = terms.clone().enumerate().filter(|&(_, term)| term != f64::NEG_INFINITY);
    if semiring == Semiring::Log || peak.is_nan() {
        let mass = mass(terms, peak);
        live.for_each(|(at, term)| give(at, (term - peak).exp() / mass));
    } else if let Some((at, _)) = live.find(|&(_, term)| term == peak) {
        give(at, 1.0);
    }
}

/// The sum of `exp(term − peak)`.
fn mass(terms: impl Iterator<Item = f64>, peak: f64) -> f64 {
    terms.filter(|&term| term != f64::NEG_INFINITY).map(|term| (term - peak).exp()).sum()
}
