//! Multiplies block after block of host indices into one table, as a double-buffered pipeline: each
//! block is uploaded while the device works on the one before.

use bytemuck::pod_collect_to_vec;
use cubecl::ir::{ElemType, UIntKind};
use cubecl::prelude::*;
use cubecl::server::Handle;
use cubecl::stream_id::StreamId;

use crate::algo::common::{Chains, Tuning};
use crate::algo::product::WordCache;
use crate::call::Call;
use crate::device::{Gpu, Marks, View};
use crate::spec::{ChainSpec, Error, Factors, Options, Outputs, Scalar, Yield};

/// Uploads go on the stream this far from the caller's. cubecl folds stream numbers into a pool, so
/// the distance is odd to keep the two apart; sharing with another thread costs only the overlap.
const UPLOAD_STREAM: u64 = 61;

/// The mantissas of a matrix's entries, and their exponents in the stored form.
type Product = (Vec<f64>, Vec<i32>);

/// A table, its words, and the block that the device is working on.
pub struct Pipeline<R: Runtime> {
    gpu: Gpu<R>,
    table: View<Scalar>,
    transposed: bool,
    words: WordCache,
    /// The block's call, with its marks and its results. The call keeps the indices alive: cubecl would reuse a buffer of the upload stream while
    /// a kernel on another stream still reads it.
    running: Option<(Call, Marks, Outputs<Handle>)>,
}

impl<R: Runtime> Pipeline<R> {
    /// A pipeline for a `[k, d, d]` table, or for its matrices' transposes.
    pub fn new(gpu: Gpu<R>, table: View<Scalar>, transposed: bool) -> Self {
        Self { gpu, table, transposed, words: WordCache::lasting(), running: None }
    }

    /// Uploads a block of one or more indices while the device works on the last, then waits for
    /// that one and starts this one, on tensor cores if it may be `fast`. Returns what
    /// [`wait`](Self::wait) does.
    pub fn start(&mut self, indices: &[u32], fast: bool) -> Result<Option<Product>, Error> {
        let client = &self.gpu.client;
        let uploads = StreamId { value: StreamId::current().value + UPLOAD_STREAM };
        let upload = || Ok(client.create_from_slice(u32::as_bytes(indices)));
        let handle = uploads.executes(|| self.gpu.checked(upload))?;
        let finished = self.wait()?;

        let view = View::dense(handle, &[indices.len()], ElemType::UInt(UIntKind::U32));
        let product = Options::new(&[], indices.len(), self.table.axis(1).0);
        let options =
            Options { transposed: self.transposed, fast, result: Yield::Scaled, ..product };
        let factors = Factors::Table { table: self.table.clone(), indices: view };
        let chains = Chains::new(ChainSpec::of(factors, options));
        let (gpu, words) = (&self.gpu, &mut self.words);
        let mut call = Call::new(gpu, &Tuning::default(), chains)?;
        // The block is finished only when its product is about to be read.
        call.repair.waits = true;
        let (marks, out) = gpu.checked(|| {
            let out = call.allocate(gpu);
            Ok((call.start(gpu, words, &out)?, out))
        })?;
        self.running = Some((call, marks, out));
        Ok(finished)
    }

    /// Waits for the running block, if there is one, and reads its product.
    pub fn wait(&mut self) -> Result<Option<Product>, Error> {
        let Some((call, marks, out)) = self.running.take() else { return Ok(None) };
        self.gpu.checked(|| call.finish(&self.gpu, &marks, &out))?;
        let entries = out.entries.expect("a scaled product has entries");
        let handles = vec![entries.mantissas, entries.exponents];
        let read = cubecl::future::block_on(self.gpu.client.read_async(handles));
        let read = read.map_err(Error::device)?;
        let values = match self.table.elem {
            Scalar::F64 => pod_collect_to_vec(&read[0]),
            _ => pod_collect_to_vec::<_, f32>(&read[0]).into_iter().map(f64::from).collect(),
        };
        Ok(Some((values, pod_collect_to_vec(&read[1]))))
    }
}

impl<R: Runtime> Drop for Pipeline<R> {
    fn drop(&mut self) {
        // The indices must outlive the kernels that read them. Nobody is left to hear of an error.
        let _ = self.wait();
        self.words.release(&self.gpu);
    }
}
