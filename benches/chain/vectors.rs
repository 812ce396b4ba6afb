//! Our methods that carry a vector through a chain that forgets its start.

use std::f64::consts::LN_2;

use burn::tensor::Tensor;
use burn_chain::{BestPath, Chain, ChainStream, Partial};

use crate::Result;
use crate::inputs::Case;
use crate::markov::Markov;
use crate::mixing::Polar;
use crate::subject::{
    Indexed, Subject, batch_of_stacks, dense_floats, device, integers, on_device, read, read_picks,
    table,
};
use crate::timing::{Measurement, Pass};
use crate::workload::{Kind, Workload};

pub fn apply<B: Subject>(case: &Case, pass: Pass) -> Result<Option<Measurement>> {
    let Workload { kind, size, batch, len, .. } = case.workload;
    let start = dense_floats::<B, 2>(&case.inputs.start, [batch, size]);
    let chain = if kind == Kind::Apply {
        Chain::new(batch_of_stacks::<B>(case)?)
    } else {
        let Indexed { table, indices } = Indexed::<B>::new(case);
        Chain::indexed(table, indices.reshape([batch, len]))
    };
    on_device::<B, _>(pass, || Ok(chain.clone().apply(start.clone())?), |to| read_picks(case, to))
}

/// A batch of Markov chains, and weights that leave every state free at either end.
fn markov<B: Subject>(Case { workload, inputs }: &Case) -> (Chain<B>, Tensor<B, 2>) {
    let &Workload { size, batch, len, .. } = workload;
    let transition = dense_floats::<B, 2>(&inputs.table, [size, size]);
    let emissions = dense_floats::<B, 3>(&inputs.emissions, [batch, len, size]);
    (Chain::markov(transition, emissions), dense_floats(&vec![0.0; size], [1, size]))
}

pub fn total<B: Subject>(case: &Case, pass: Pass) -> Result<Option<Measurement>> {
    let (chain, free) = markov::<B>(case);
    let total = || Ok(chain.clone().log_space().total(free.clone(), free.clone())?);
    on_device::<B, _>(pass, total, |totals| read_picks(case, totals))
}

pub fn marginals<B: Subject>(case: &Case, pass: Pass) -> Result<Option<Measurement>> {
    let (chain, free) = markov::<B>(case);
    let steps = Workload::picked_steps(case.workload.len).into_iter().map(|step| step as i32);
    let steps = integers::<B>(steps.collect());
    let marginals =
        || Ok(chain.clone().log_space().marginals::<2, 3>(free.clone(), free.clone())?);
    on_device::<B, _>(pass, marginals, |found| read_picks(case, found.select(1, steps.clone())))
}

pub fn best_path<B: Subject>(case: &Case, pass: Pass) -> Result<Option<Measurement>> {
    let (chain, free) = markov::<B>(case);
    let Workload { len, ref picks, .. } = case.workload;
    let decode = || Ok(chain.clone().max_plus().best_path(free.clone(), free.clone())?);
    on_device::<B, _>(pass, decode, |best: BestPath<B, 2>| {
        let paths = best.path.try_into_data()?.convert::<u32>().into_vec::<u32>()?;
        let score =
            |&chain: &usize| Markov::new(case, chain, len).score(&paths[chain * len..][..len]);
        Ok(picks.iter().map(score).collect())
    })
}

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
