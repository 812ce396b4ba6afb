//! Powers of matrices by repeated squaring in f64, with one exponent for each matrix.
//!
//! The bits of `n` are read from the top. Each squares the power so far, and a set bit then multiplies it by the matrix. A twin
//! takes the same products with its operands shaken, so that the caller can tell how much the power hangs on its roundings.

use cubecl::prelude::*;

use super::common::Tuning;
use crate::device::Gpu;
use crate::kernels::square::{self, BASE, COPIES, Operands, SHARED_BYTES};
use crate::spec::{Error, Scalar};

/// The most bits by which an entry of an operand may lie below its largest. No product of two such entries underflows.
pub const POWER_SPAN: i32 = 480;
/// The exponent of a power up to this fits 64 bits.
const GREATEST_POWER: u64 = 1 << 44;

/// A power and its twin, row-major. Each is worth its entries times `2^exponent`.
#[derive(Debug, Clone, PartialEq)]
pub struct Squared {
    /// The power, and then the twin.
    pub copies: [Vec<f64>; COPIES],
    /// What both are scaled by.
    pub exponent: i64,
}

/// Waits for the `n`th power of each matrix of a `size` among `bases`, whose entries are finite, under 1 and within
/// [`POWER_SPAN`] bits of it, or else zero. A matrix has none if its entries drift further apart than that, or all vanish. None
/// has any if the device or `n` does not suit.
pub fn square<R: Runtime>(
    gpu: &Gpu<R>,
    tuning: &Tuning,
    bases: &[f64],
    size: usize,
    n: u64,
) -> Result<Vec<Option<Squared>>, Error> {
    let (area, limits) = (size * size, &gpu.limits);
    let group = tuning.scratch_budget(limits) / (COPIES * 8 * area);
    let fits = limits.f64 && limits.shared_bytes >= SHARED_BYTES && group > 0;
    if !fits || !(2..=GREATEST_POWER).contains(&n) {
        return Ok(vec![None; bases.len() / area]);
    }
    let of_bit = |bit| [true, false].into_iter().take(1 + (n >> bit & 1) as usize);
    let squares: Vec<_> = (0..n.ilog2()).rev().flat_map(of_bit).collect();
    let groups = bases.chunks(group * area).map(|bases| raise(gpu, bases, size, &squares));
    Ok(groups.collect::<Result<Vec<_>, _>>()?.concat())
}

/// Takes each product in turn, of which some are `squares`.
fn raise<R: Runtime>(
    gpu: &Gpu<R>,
    bases: &[f64],
    size: usize,
    squares: &[bool],
) -> Result<Vec<Option<Squared>>, Error> {
    let (area, count) = (size * size, squares.len());
    let buffers = gpu.checked(|| {
        let matrices = bases.len() / area;
        let powers = [(); 2].map(|()| gpu.floats(COPIES * bases.len(), Scalar::F64));
        let (bases, extremes) = (gpu.upload(bases), gpu.upload(&vec![0u32; 2 * matrices * count]));
        let operands = Operands { matrices, size, count, bases, powers, extremes };
        for (done, &squares) in squares.iter().enumerate() {
            square::multiply(gpu, &operands, done, squares);
        }
        Ok([operands.powers[count % 2].clone(), operands.extremes])
    })?;
    let [powers, extremes] = gpu.read(buffers)?;
    let extremes = i32::from_bytes(&extremes).as_chunks().0.chunks(count);
    let squared = |(copies, extremes): (&[f64], _)| {
        let (own, twin) = copies.split_at(area);
        Some(Squared { exponent: exponent(extremes, squares)?, copies: [own, twin].map(Vec::from) })
    };
    Ok(f64::from_bytes(&powers).chunks(COPIES * area).zip(extremes).map(squared).collect())
}

/// All that was taken out of the operands on the way to a power, unless one of its products has too wide `extremes`.
fn exponent(extremes: &[[i32; 2]], squares: &[bool]) -> Option<i64> {
    let (mut exponent, mut taken) = (0i64, 0i64);
    for (&[greatest, least], &squares) in extremes.iter().zip(squares) {
        let (greatest, least) = (greatest - BASE, BASE - least);
        if greatest < -POWER_SPAN || greatest - least > POWER_SPAN {
            return None;
        }
        exponent = (exponent + taken) << u32::from(squares);
        taken = greatest.into();
    }
    Some(exponent)
}
