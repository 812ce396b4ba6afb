//! The vector that a chain starts from, in a .npy array.

use std::path::Path;

use burn_chain::Side;

use super::file::Input;
use super::matrices::Matrices;
use super::named;
use super::npy::Array;
use super::watch::Watch;
use crate::Result;

/// The entries of a vector for these matrices, or its real form if they are complex. It may be stored
/// as a row or a column. A file comes with its watch.
pub fn read_vector(
    path: &Path,
    matrices: &Matrices,
    side: Side,
) -> Result<(Vec<f64>, Option<Watch>)> {
    let (input, size) = (Input::open(path)?, matrices.size);
    let (name, watch) = (input.name.clone(), input.watch.clone());
    let mut array = Array::open(input).map_err(named(&name))?;
    let len = size as u64;
    if !matches!(array.shape[..], [found] | [found, 1] | [1, found] if found == len) {
        let shape = &array.shape;
        return Err(format!(
            "{name}: it has shape {shape:?}, expected a start of shape [{size}] for {size}×{size} \
             matrices"
        )
        .into());
    }
    if array.element.is_complex() && !matrices.is_complex() {
        return Err(format!(
            "{name}: it is complex and {} is real; save the matrices as complex too, \
             as in np.save(NEW, matrices + 0j)",
            matrices.name
        )
        .into());
    }
    array.shape = vec![len];
    let bytes = array.read(len).map_err(named(&name));
    watch.iter().try_for_each(Watch::check)?;
    let mut values = array.element.convert(&bytes?, |x| x as f64, |x| x);
    if matrices.is_complex() && !array.element.is_complex() {
        values = values.into_iter().flat_map(|real| [real, 0.0]).collect();
    } else if matrices.is_complex() && side == Side::Right {
        values.iter_mut().skip(1).step_by(2).for_each(|imaginary| *imaginary = -*imaginary);
    }
    Ok((values, watch))
}
