//! Small scratch buffers, cut from a few larger ones.
//!
//! cubecl's pool passes over all its live slices for each allocation. A list of n tensors takes several
//! buffers for each product, so asking the pool for them all would take time in n².

use std::cell::{Cell, OnceCell};

use cubecl::prelude::*;
use cubecl::server::Handle;

use super::Gpu;

/// A chunk lives as long as any buffer that was cut from it.
const CHUNK_BYTES: usize = 1 << 22;
const LARGEST_CUT: usize = CHUNK_BYTES / 16;

pub struct Arena<'a, R: Runtime> {
    gpu: &'a Gpu<R>,
    cuts: bool,
    /// What is left of the last chunk.
    rest: Cell<Option<Handle>>,
    stand_in: OnceCell<Handle>,
}

impl<'a, R: Runtime> Arena<'a, R> {
    /// Unless it `cuts`, every buffer comes from the pool.
    pub fn new(gpu: &'a Gpu<R>, cuts: bool) -> Self {
        Self { gpu, cuts, rest: Cell::new(None), stand_in: OnceCell::new() }
    }

    /// A buffer for the inputs that a kernel does not read.
    pub fn stand_in(&self) -> &Handle {
        self.stand_in.get_or_init(|| self.gpu.empty(8))
    }

    pub fn empty(&self, bytes: usize) -> Handle {
        if !self.cuts || bytes > LARGEST_CUT {
            return self.gpu.empty(bytes);
        }
        let taken = (bytes as u64).next_multiple_of(self.gpu.client.properties().memory.alignment);
        let rest = self.rest.take().filter(|rest| rest.size_in_used() >= taken);
        let rest = rest.unwrap_or_else(|| self.gpu.empty(CHUNK_BYTES));
        self.rest.set(Some(rest.clone().offset_start(taken)));
        let spare = rest.size_in_used() - bytes as u64;
        rest.offset_end(spare)
    }
}
