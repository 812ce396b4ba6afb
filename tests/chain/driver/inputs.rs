//! Short ways from host matrices to tensors, chains and streams.

use crate::prelude::*;

impl Driver {
    pub fn tensor(&self, values: Vec<f64>, shape: &[usize], dtype: DType) -> Tensor {
        self.upload(&Array::new(shape, values, dtype))
    }

    pub fn floats(&self, values: Vec<f64>, shape: &[usize]) -> Tensor {
        self.tensor(values, shape, DType::F32)
    }

    pub fn indices(&self, values: &[u32], shape: &[usize]) -> Tensor {
        self.tensor(widen(values), shape, DType::I32)
    }

    /// The indices of one chain.
    pub fn list(&self, values: &[u32]) -> Tensor {
        self.indices(values, &[values.len()])
    }

    /// Matrices in f32, in any shape.
    pub fn shaped(&self, matrices: &[Matrix], shape: &[usize]) -> Tensor {
        self.floats(flatten(matrices), shape)
    }

    pub fn stack(&self, factors: &[Matrix]) -> Tensor {
        self.stack_as(factors, DType::F32)
    }

    pub fn stack_as(&self, factors: &[Matrix], dtype: DType) -> Tensor {
        let size = factors[0].size;
        self.tensor(flatten(factors), &[factors.len(), size, size], dtype)
    }

    /// Chains of one length, in f32.
    pub fn batch(&self, chains: &[Vec<Matrix>]) -> Tensor {
        let size = chains[0][0].size;
        self.shaped(&chains.concat(), &[chains.len(), chains[0].len(), size, size])
    }

    /// Copies of one factor that take the memory of one.
    pub fn repeated(&self, factor: Matrix, count: usize, dtype: DType) -> Tensor {
        let shape = [count, factor.size, factor.size];
        self.op(self.stack_as(&[factor], dtype), Op::Expand(&shape))
    }

    /// A chain of such copies, whose length is given so that it is taken step by step, and not squared.
    pub fn stepwise(&self, factor: Matrix, count: usize, dtype: DType) -> Chain {
        Chain::new(self.repeated(factor, count, dtype)).lengths(self.list(&[count as u32]))
    }

    pub fn chain(&self, factors: &[Matrix], side: Side) -> Chain {
        Chain::new(self.stack(factors)).side(side)
    }

    pub fn indexed(&self, table: &[Matrix], indices: &[u32], side: Side) -> Chain {
        Chain::indexed(self.stack(table), self.indices(indices, &[indices.len()])).side(side)
    }

    pub fn stream(&self, size: usize, side: Side) -> Stream {
        self.new_stream(size).unwrap().side(side)
    }

    pub fn indexed_stream(&self, table: &[Matrix], side: Side) -> Stream {
        self.table_stream(self.stack(table)).unwrap().side(side)
    }

    /// The product of one push to a new stream.
    pub fn partial(&self, factors: &[Matrix], side: Side) -> Partial {
        let mut stream = self.stream(factors[0].size, side);
        stream.push(self.stack(factors)).unwrap();
        stream.partial().unwrap()
    }
}
