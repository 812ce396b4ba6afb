//! The vector that a chain starts from, in a .npy array.

use std::path::Path;

use super::file::Input;
use super::named;
use super::npy::Array;
use super::watch::Watch;
use crate::Result;

/// The entries of a vector for matrices with `size` rows. It may be stored as a row or a column.
pub fn read_vector(path: &Path, size: usize) -> Result<Vec<f64>> {
    let input = Input::open(path)?;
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
    array.shape = vec![len];
    let bytes = array.read(len).map_err(named(&name));
    watch.iter().try_for_each(Watch::check)?;
    Ok(array.element.convert(&bytes?, |x| x as f64, |x| x))
}
