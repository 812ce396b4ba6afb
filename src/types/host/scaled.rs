//! The tensors of a scaled real result.

use burn::tensor::{DType, TensorData};
use burn_chain_ops::{Entries, Outputs};
use rayon::prelude::*;

use super::extended::Extended;
use super::float::Float;

/// The entries that are worth another core.
const GRAIN: usize = 1 << 13;

/// [`outputs`], in the type that products of `dtype` are computed in. Rounding may carry a row's largest entry
/// up to 1, so it comes before the rows are scaled.
pub fn rounded_outputs(
    entries: Extended<f64>,
    shape: Vec<usize>,
    dtype: DType,
) -> Outputs<TensorData> {
    if dtype == DType::F64 {
        outputs(entries, shape)
    } else {
        outputs(entries.cast::<f32>(), shape)
    }
}

/// Gives all the rows of a result of `shape` in each of their forms.
pub fn outputs<T: Float>(entries: Extended<T>, shape: Vec<usize>) -> Outputs<TensorData> {
    let (size, piece) = (entries.size, GRAIN.next_multiple_of(entries.size));
    let forms = |(mantissas, exponents): (&[T], &[i64])| {
        let part = Extended { mantissas: mantissas.to_vec(), exponents: exponents.to_vec(), size };
        let rows = part.to_rows();
        let stored = (rows.stored_exponents().collect(), part.stored_exponents().collect());
        ((rows.values, part.plain().collect()), stored)
    };
    let pieces = entries.mantissas.par_chunks(piece).zip(entries.exponents.par_chunks(piece));
    let ((values, plain), (by_row, by_entry)) = pieces.map(forms).collect();

    let floats = |pieces: Vec<Vec<T>>| TensorData::new(pieces.concat(), shape.clone());
    let pairs = |pieces: Vec<Vec<i32>>, axes| {
        TensorData::new(pieces.concat(), [&shape[..axes], &[2]].concat())
    };
    Outputs {
        values: floats(values),
        exponents: Some(pairs(by_row, shape.len() - 1)),
        entries: Some(Entries {
            mantissas: TensorData::new(entries.mantissas, shape.clone()),
            exponents: pairs(by_entry, shape.len()),
            plain: floats(plain),
        }),
        path: None,
    }
}
