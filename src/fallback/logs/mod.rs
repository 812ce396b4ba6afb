//! Log space and max-plus.

mod inference;
mod offset;
mod rows;
mod sum;

use burn::tensor::backend::Backend;

use super::Results;
use super::source::Source;
use super::state::State;
use crate::request::{Request, Yield};
use rows::Logs;

pub fn run<B: Backend>(request: Request<B>) -> Results<B> {
    let dtype = request.dtype();
    match request.options.result {
        Yield::Every => (Source::new(request).every::<Logs<B>>(dtype), None),
        Yield::Last => (last(&Source::new(request)).plain(), None),
        Yield::Scaled => {
            let (values, stored) = last(&Source::new(request)).stored();
            (values, Some(stored))
        }
        Yield::Marginals => (inference::marginals(request), None),
        Yield::Path => {
            let (score, states) = inference::path(request);
            (score, Some(states))
        }
    }
}

/// The last state, times the end if there is one.
fn last<B: Backend>(source: &Source<B>) -> Logs<B> {
    let state: Logs<B> = source.last();
    source.end().map_or_else(|| state.clone(), |end| state.times(&end))
}
