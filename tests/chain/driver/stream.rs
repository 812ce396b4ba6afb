//! The calls of `ChainStream`.

use std::any::Any;

use burn_chain::{ChainBackend, ChainPlan, ChainStream, Index, Precision};

use crate::prelude::*;

pub type Stream = Box<dyn AnyStream>;

pub trait AnyStream {
    fn side(self: Box<Self>, side: Side) -> Stream;
    fn precision(self: Box<Self>, precision: Precision) -> Stream;
    fn start(self: Box<Self>, start: Tensor) -> Result<Stream>;
    fn resume(self: Box<Self>, from: &Partial) -> Result<Stream>;
    fn push(&mut self, factors: Tensor) -> Result<()>;
    /// Pushes a `Vec` of indices of any type.
    fn push_any(&mut self, indices: &dyn Any) -> Result<()>;
    fn partial(&mut self) -> Result<Partial>;
    fn plan(&self) -> Result<ChainPlan>;
}

impl dyn AnyStream {
    pub fn push_indices<I: Index + Copy + 'static>(&mut self, indices: &[I]) -> Result<()> {
        self.push_any(&indices.to_vec())
    }
}

impl<B: ChainBackend> AnyStream for ChainStream<B> {
    fn side(self: Box<Self>, side: Side) -> Stream {
        Box::new((*self).side(side))
    }

    fn precision(self: Box<Self>, precision: Precision) -> Stream {
        Box::new((*self).precision(precision))
    }

    fn start(self: Box<Self>, start: Tensor) -> Result<Stream> {
        Ok(Box::new((*self).start(start.float())?))
    }

    fn resume(self: Box<Self>, from: &Partial) -> Result<Stream> {
        Ok(Box::new((*self).resume(from)?))
    }

    fn push(&mut self, factors: Tensor) -> Result<()> {
        self.push(factors.float())
    }

    fn push_any(&mut self, indices: &dyn Any) -> Result<()> {
        macro_rules! try_types {
            ($($type:ty),+) => {$(if let Some(indices) = indices.downcast_ref::<Vec<$type>>() {
                return self.push_indices(indices);
            })+};
        }
        try_types!(u8, i8, u16, i16, u32, i32, u64, i64, usize, isize);
        panic!("the driver does not take indices of this type")
    }

    fn partial(&mut self) -> Result<Partial> {
        self.partial()
    }

    fn plan(&self) -> Result<ChainPlan> {
        self.plan()
    }
}
