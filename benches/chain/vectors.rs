//! Our methods for a likelihood from a table, and the reading of a product that forgets its start.

use std::f64::consts::LN_2;

use burn_chain::{Chain, ChainStream, Partial};

use crate::Result;
use crate::inputs::Case;
use crate::mixing::Polar;
use crate::subject::{Indexed, Subject, dense_floats, device, on_device, read, table};
use crate::timing::{Measurement, Pass};

/// A table's log-likelihood in log space, from indices on the device.
pub fn likelihood<B: Subject>(case: &Case, pass: Pass) -> Result<Option<Measurement>> {
    let size = case.workload.size;
    let Indexed { table, indices } = Indexed::<B>::new(case);
    let chain = Chain::indexed(table.log(), indices).log_space();
    let start = dense_floats::<B, 1>(&case.inputs.start, [size]).log();
    on_device::<B, _>(pass, || Ok(chain.clone().total_f64(start.clone(), start.zeros_like())?), Ok)
}

/// The same from indices on the host, as the command finds it with `--start`.
pub fn streamed_likelihood<B: Subject>(case: &Case, pass: Pass) -> Result<Option<Measurement>> {
    let table = table::<B>(case);
    let start = dense_floats::<B, 1>(&case.inputs.start, [case.workload.size]);
    let likelihood = || {
        let mut stream = ChainStream::indexed(table.clone())?.start(start.clone())?;
        stream.push_indices(&case.inputs.indices)?;
        Ok(vec![stream.partial()?.log_sum()])
    };
    on_device::<B, _>(pass, likelihood, Ok)
}

/// The logarithms of the lengths of a product's picked rows, then their directions.
pub fn read_polar<B: Subject>(case: &Case, product: &Partial) -> Result<Vec<f64>> {
    let (product, size) = (product.to_scaled::<B>(&device::<B>()), case.workload.size);
    let (mantissas, exponents) = (read(product.mantissa())?, product.exponents());
    let polar = |&row: &usize| {
        Polar::new(mantissas[row * size..][..size].into(), exponents[row] as f64 * LN_2)
    };
    let rows: Vec<_> = case.workload.picks.iter().map(polar).collect();
    Ok(rows.iter().map(|row| row.log).chain(rows.iter().flat_map(|row| row.unit.clone())).collect())
}
