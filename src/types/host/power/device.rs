//! Hands large matrices to a device for their first try at a power, and takes back what it finds.

use burn_chain_ops::{POWER_SPAN, Squared};

use super::Twins;
use crate::types::Result;
use crate::types::host::extended::Extended;
use crate::types::host::number::extent;

/// The size from which a device's products repay the wait for them.
const LEAST_SIZE: usize = 24;
/// The exponent of a matrix's largest entry is within this of zero, if the matrix came from floats.
const REACH: i64 = 1 << 11;

/// The `n`th power and its twin for each of some `matrices` that one exponent serves, if `square` finds them. That is given
/// the entries of those matrices, each brought under 1.
pub fn twins<'a>(
    matrices: impl Iterator<Item = &'a Extended<f64>>,
    n: u64,
    square: impl FnOnce(&[f64]) -> Result<Vec<Option<Squared>>>,
) -> Result<Vec<Option<Twins>>> {
    let tops: Vec<_> = matrices.map(|matrix| Some((matrix, top(matrix)?))).collect();
    let mut bases = Vec::new();
    for &(matrix, top) in tops.iter().flatten() {
        bases.extend(matrix.numbers().map(|x| x.over(top)));
    }
    let mut found = if bases.is_empty() { Vec::new() } else { square(&bases)? }.into_iter();
    let twins = |own: Option<(&Extended<f64>, i64)>| {
        let (matrix, top) = own?;
        let Squared { copies, exponent } = found.next()??;
        let exponent = exponent + top * i64::try_from(n).ok()?;
        Some(copies.map(|copy| Extended::from_plain(&copy, exponent, matrix.size)))
    };
    Ok(tops.into_iter().map(twins).collect())
}

/// The exponent of a matrix's largest entry, if the matrix suits a device.
fn top(matrix: &Extended<f64>) -> Option<i64> {
    let suits = matrix.size >= LEAST_SIZE && matrix.mantissas.iter().all(|x| x.is_finite());
    let (least, greatest) = suits.then(|| extent(matrix.numbers()))??;
    (greatest - least < POWER_SPAN.into() && greatest.abs() < REACH).then_some(greatest)
}
