//! Multiplies block after block of host indices into one table, keeping the device busy.

use cubecl::bytes::Bytes;
use cubecl::ir::{ElemType, UIntKind};
use cubecl::prelude::*;
use cubecl::server::Handle;
use cubecl::stream_id::StreamId;

use super::words::Dictionary;
use super::{Chains, Engine, Job, Product, View, Yield};
use crate::{Error, Scalar};

/// Uploads go on the stream this far from the caller's. cubecl folds stream numbers into a pool, so
/// the distance is odd to keep the two apart; sharing with another thread costs only the overlap.
const UPLOAD_STREAM: u64 = 61;

/// A table, its words, and the block that the device is working on.
pub struct Feeder<R: Runtime> {
    engine: Engine<R>,
    table: View<Scalar>,
    transposed: bool,
    /// Whether the blocks to come may use tensor cores.
    pub fast: bool,
    dictionary: Dictionary,
    /// The block's product, and its indices: cubecl would reuse a buffer of the upload stream while
    /// a kernel on another stream still reads it.
    running: Option<(Product, Handle)>,
}

impl<R: Runtime> Feeder<R> {
    /// A feeder for a `[k, d, d]` table, or for its matrices' transposes.
    pub fn new(engine: Engine<R>, table: View<Scalar>, transposed: bool) -> Self {
        Self {
            engine,
            table,
            transposed,
            fast: false,
            dictionary: Dictionary { words: None, lasting: true },
            running: None,
        }
    }

    /// Uploads a block of one or more indices while the device works on the last, then waits for
    /// that one and starts this one. Returns what [`finish`](Self::finish) does.
    pub fn feed(&mut self, indices: &[u32]) -> Result<Option<[Bytes; 2]>, Error> {
        let client = &self.engine.client;
        let uploads = StreamId { value: StreamId::current().value + UPLOAD_STREAM };
        let upload = || Ok(client.create_from_slice(u32::as_bytes(indices)));
        let handle = uploads.executes(|| self.engine.checked(upload))?;
        let finished = self.finish()?;

        let view = View::dense(handle.clone(), &[indices.len()], ElemType::UInt(UIntKind::U32));
        let chains = Chains::new(self.table.clone(), Some(view), &[]).fast(self.fast);
        let job =
            Job::new(if self.transposed { chains.transposed() } else { chains }, Yield::Scaled);
        let product = self.engine.run_with(&job, &mut self.dictionary)?;
        self.running = Some((product, handle));
        Ok(finished)
    }

    /// Waits for the running block, if there is one, and reads its values and exponents.
    pub fn finish(&mut self) -> Result<Option<[Bytes; 2]>, Error> {
        let Some((product, _indices)) = self.running.take() else { return Ok(None) };
        let handles = [product.values].into_iter().chain(product.exponents).collect();
        let read = cubecl::future::block_on(self.engine.client.read_async(handles));
        Ok(Some(read.map_err(Error::device)?.try_into().expect("a scaled product has two buffers")))
    }
}

impl<R: Runtime> Drop for Feeder<R> {
    fn drop(&mut self) {
        // The indices must outlive the kernels that read them. Nobody is left to hear of an error.
        let _ = self.finish();
        if self.dictionary.words.take().is_some() {
            // A buffer of an exact size serves no other tensor until the pool lets it go.
            self.engine.client.memory_cleanup();
        }
    }
}
