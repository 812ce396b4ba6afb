//! The tensors of a scaled real result.

use burn::tensor::TensorData;
use burn_chain_ops::{Entries, Outputs};

use crate::types::host::{Extended, Float};

/// From this many entries, the forms of a result are made on different cores.
const GRAIN: usize = 1 << 14;

/// Gives all the rows of a result of `shape` in each of their forms.
pub fn outputs<T: Float>(entries: Extended<T>, shape: Vec<usize>) -> Outputs<TensorData> {
    let by_row = || {
        let rows = entries.to_rows();
        (rows.stored_exponents().collect::<Vec<_>>(), rows.values)
    };
    let by_entry = || (entries.stored_exponents().collect::<Vec<_>>(), entries.plain().collect());
    let ((row_exponents, values), (exponents, plain)) = if entries.mantissas.len() < GRAIN {
        (by_row(), by_entry())
    } else {
        rayon::join(by_row, by_entry)
    };
    let pairs = |axes: &[usize]| [axes, &[2]].concat();
    let floats = |values: Vec<T>| TensorData::new(values, shape.clone());
    Outputs {
        values: floats(values),
        exponents: Some(TensorData::new(row_exponents, pairs(&shape[..shape.len() - 1]))),
        entries: Some(Entries {
            mantissas: floats(entries.mantissas),
            exponents: TensorData::new(exponents, pairs(&shape)),
            plain: floats(plain),
        }),
        path: None,
    }
}
