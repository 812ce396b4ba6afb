//! One call of `multi_dot` or `scaled_multi_dot`, and one backward pass, as plain data.

use super::{Array, ChainError, Checkpointing, Driver, Feed, View};

#[derive(Clone, Debug)]
pub struct List {
    /// Of rank 1, 2 or 4; for a scaled result, 4.
    pub factors: Vec<Array>,
    /// How the result is read, if it is scaled.
    pub view: Option<View>,
    /// The gradient of the loss by the result.
    pub upstream: Array,
    pub tracked: Vec<bool>,
    /// Two factors that are one tensor.
    pub twins: Option<[usize; 2]>,
    pub checkpointing: Checkpointing,
    pub feed: Feed,
}

pub struct ListAnswer {
    pub values: Array,
    /// Empty unless the result is scaled.
    pub exponents: Vec<i64>,
    /// Empty unless a backward pass was taken.
    pub gradients: Vec<Option<Array>>,
}

impl Driver {
    /// The product, with no gradients taken.
    pub fn multiply(&self, list: &List) -> Result<ListAnswer, ChainError> {
        (self.multiply)(list)
    }

    pub fn train_list(&self, list: &List) -> Result<ListAnswer, ChainError> {
        (self.train_list)(list)
    }
}
