//! Log space and max-plus.

mod inference;
mod offset;
mod rows;
mod sum;

use burn::tensor::backend::Backend;
use burn_chain_ops::Yield;

use super::source::Source;
use super::state::TensorRows;
use super::{Unshaped, plain};
use crate::op::{Spec, values_dtype};
use rows::LogRows;

pub fn run<B: Backend>(spec: Spec<B>) -> Unshaped<B> {
    let dtype = values_dtype(&spec);
    match spec.options.result {
        Yield::Every => plain(Source::<B>::new(spec).every::<LogRows<B>>(dtype)),
        Yield::Last => plain(last(&Source::new(spec)).plain()),
        Yield::Scaled => last(&Source::new(spec)).stored(),
        Yield::Marginals => plain(inference::marginals(spec)),
        Yield::Path => inference::path(spec),
    }
}

/// The last state, times the end if there is one.
fn last<B: Backend>(source: &Source<B>) -> LogRows<B> {
    let state: LogRows<B> = source.last();
    source.end().map_or_else(|| state.clone(), |end| state.times(&end))
}
