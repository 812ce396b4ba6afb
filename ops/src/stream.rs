//! The blocks of a stream, whose products are read back to the host. Blocks of host indices into one
//! table go through a double-buffered pipeline: each is uploaded while the device works on the one before.

use std::sync::Arc;

use bytemuck::pod_collect_to_vec;
use cubecl::ir::{ElemType, UIntKind};
use cubecl::prelude::*;
use cubecl::server::Handle;
use cubecl::stream_id::StreamId;

use crate::algo::common::{Chains, Tuning};
use crate::algo::product::WordCache;
use crate::call::Call;
use crate::device::marks::{ANY, CANCELLATION};
use crate::device::{Gpu, Marks, Receipt, View};
use crate::spec::{ChainSpec, Error, Factors, Options, Outputs, Scalar, Yield};

/// Uploads go on the stream this far from the caller's. cubecl folds stream numbers into a pool, so
/// the distance is odd to keep the two apart; sharing with another thread costs only the overlap.
const UPLOAD_STREAM: u64 = 61;

/// A full block is seldom a stream's last, so slow f64 is priced as if this many blocks shared its words.
const SHARING_BLOCKS: usize = 16;

/// A block's result.
#[derive(Debug, Clone)]
pub struct BlockProduct {
    /// The mantissas of its entries.
    pub mantissas: Vec<f64>,
    /// Their exponents, in the stored form.
    pub exponents: Vec<i32>,
    /// Whether it was repaired for cancellation.
    pub cancelled: bool,
}

/// A scaled real result that the device is working on.
pub struct Block<R: Runtime> {
    /// The device, with the block's receipt.
    gpu: Gpu<R>,
    /// The block ends on the stream that it began on, whichever thread waits for it.
    stream: StreamId,
    /// The call keeps any indices alive: cubecl would reuse a buffer of the upload stream while a
    /// kernel on another stream still reads it.
    call: Call,
    marks: Marks,
    out: Outputs<Handle>,
    scalar: Scalar,
}

impl<R: Runtime> Block<R> {
    /// Starts on some real chains whose result is [`Yield::Scaled`].
    pub fn start(gpu: &Gpu<R>, chains: Chains) -> Result<Self, Error> {
        let mut words = WordCache::default();
        let started = Self::with_words(gpu, chains, &mut words);
        words.release(gpu);
        started
    }

    fn with_words(gpu: &Gpu<R>, chains: Chains, words: &mut WordCache) -> Result<Self, Error> {
        let (stream, scalar) = (StreamId::current(), chains.factors.matrices().elem.accumulator());
        let mut call = Call::new(gpu, &Tuning::default(), chains)?;
        // The block is finished only when its product is about to be read.
        call.repair.waits = true;
        let receipt = Some(Arc::new(Receipt::new(gpu.empty(Receipt::BYTES))));
        let gpu = Gpu { receipt, ..gpu.clone() };
        let (marks, out) = gpu.checked(|| {
            let out = call.allocate(&gpu);
            Ok((call.start(&gpu, words, &out)?, out))
        })?;
        Ok(Self { gpu, stream, call, marks, out, scalar })
    }

    /// Waits for the result, and reads its entries, unless the device left some of the work undone.
    pub fn wait(self) -> Result<BlockProduct, Error> {
        let Self { gpu, stream, call, marks, out, scalar } = self;
        let receipt = gpu.receipt.as_ref().expect("a block has a receipt");
        let entries = out.entries.clone().expect("a scaled product has entries");
        let [mantissas, exponents, reasons, cells] = stream.executes(|| {
            gpu.checked(|| call.finish(&gpu, &marks, &out))?;
            // The receipt is copied last, so it vouches for the copies too.
            gpu.read([entries.mantissas, entries.exponents, marks.head(), receipt.cells.clone()])
        })?;
        receipt.check(&cells)?;
        let mantissas = match scalar {
            Scalar::F64 => pod_collect_to_vec(&mantissas),
            _ => pod_collect_to_vec::<_, f32>(&mantissas).into_iter().map(f64::from).collect(),
        };
        let cancelled = u32::from_bytes(&reasons)[ANY] & CANCELLATION != 0;
        Ok(BlockProduct { mantissas, exponents: pod_collect_to_vec(&exponents), cancelled })
    }
}

/// A table, its words, and the block that the device is working on.
pub struct Pipeline<R: Runtime> {
    gpu: Gpu<R>,
    table: View<Scalar>,
    transposed: bool,
    words: WordCache,
    running: Option<Block<R>>,
}

impl<R: Runtime> Pipeline<R> {
    /// A pipeline for a `[k, d, d]` table, or for its matrices' transposes.
    pub fn new(gpu: Gpu<R>, table: View<Scalar>, transposed: bool) -> Self {
        Self { gpu, table, transposed, words: WordCache::lasting(), running: None }
    }

    /// Uploads a block of one or more indices while the device works on the last, then waits for
    /// that one and starts this one, on tensor cores if it may be `fast`. A `full` block is as long
    /// as the stream's blocks get. Returns what [`wait`](Self::wait) does.
    pub fn start(
        &mut self,
        indices: &[u32],
        full: bool,
        fast: bool,
    ) -> Result<Option<BlockProduct>, Error> {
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
        let mut gpu = self.gpu.clone();
        if full {
            gpu.limits.f64_cost = gpu.limits.f64_cost.div_ceil(SHARING_BLOCKS);
        }
        self.running = Some(Block::with_words(&gpu, chains, &mut self.words)?);
        Ok(finished)
    }

    /// Waits for the running block, if there is one, and reads its product.
    pub fn wait(&mut self) -> Result<Option<BlockProduct>, Error> {
        self.running.take().map(Block::wait).transpose()
    }
}

impl<R: Runtime> Drop for Pipeline<R> {
    fn drop(&mut self) {
        // The indices must outlive the kernels that read them. Nobody is left to hear of an error.
        let _ = self.wait();
        self.words.release(&self.gpu);
    }
}
