//! One block: a scaled real result that is started, and later read back to the host.

use std::sync::Arc;

use cubecl::prelude::*;
use cubecl::server::Handle;
use cubecl::stream_id::StreamId;

use crate::algo::common::{Chains, Tuning};
use crate::algo::forget::Attempt;
use crate::algo::product::WordCache;
use crate::call::Call;
use crate::device::marks::{ANY, CANCELLATION};
use crate::device::{Gpu, Marks, Receipt};
use crate::spec::{Error, Outputs, Scalar, unpack};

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
    attempt: Attempt,
    out: Outputs<Handle>,
    scalar: Scalar,
}

impl<R: Runtime> Block<R> {
    /// Starts on some real chains whose result is [`Yield::Scaled`](crate::Yield::Scaled).
    pub fn start(gpu: &Gpu<R>, chains: Chains) -> Result<Self, Error> {
        let mut words = WordCache::default();
        let started = Self::with_words(gpu, &Tuning::default(), chains, &mut words);
        words.release(gpu);
        started
    }

    pub(super) fn with_words(
        gpu: &Gpu<R>,
        tuning: &Tuning,
        chains: Chains,
        words: &mut WordCache,
    ) -> Result<Self, Error> {
        let (stream, scalar) = (StreamId::current(), chains.factors.matrices().elem.accumulator());
        let mut call = Call::new(gpu, tuning, chains)?;
        // The block is finished only when its product is about to be read.
        call.repair.waits = true;
        let receipt = Some(Arc::new(Receipt::new(gpu.empty(Receipt::BYTES))));
        let gpu = Gpu { receipt, ..gpu.clone() };
        let ((marks, attempt), out) = gpu.checked(|| {
            let out = call.allocate(&gpu);
            Ok((call.start(&gpu, words, &out)?, out))
        })?;
        Ok(Self { gpu, stream, call, marks, attempt, out, scalar })
    }

    /// The lead that its runs need, if it has been found to forget.
    pub(super) fn lead(&self) -> Option<usize> {
        self.attempt.lead
    }

    /// Waits for the result, and reads its entries, unless the device left some of the work undone.
    pub fn wait(self) -> Result<BlockProduct, Error> {
        let (gpu, mut words) = (self.gpu.clone(), WordCache::default());
        let finished = self.wait_with_words(&mut words);
        words.release(&gpu);
        finished.map(|(product, _)| product)
    }

    /// Waits for the result and reads its entries, keeping any table of words in `words`. The flag
    /// is false if the block was done twice: its runs did not meet, or it was repaired.
    pub(super) fn wait_with_words(
        self,
        words: &mut WordCache,
    ) -> Result<(BlockProduct, bool), Error> {
        let Self { gpu, stream, call, marks, attempt, out, scalar } = self;
        let receipt = gpu.receipt.as_ref().expect("a block has a receipt");
        let entries = out.entries.clone().expect("a scaled product has entries");
        let (once, [mantissas, exponents, reasons, cells]) = stream.executes(|| {
            let once = gpu.checked(|| {
                let met = call.join(&gpu, (&marks, attempt), words, &out)?;
                call.finish(&gpu, &marks, &out).map(|repaired| met && !repaired)
            })?;
            // The receipt is copied last, so it vouches for the copies too.
            gpu.read([entries.mantissas, entries.exponents, marks.head(), receipt.cells.clone()])
                .map(|read| (once, read))
        })?;
        receipt.check(&cells)?;
        let cancelled = u32::from_bytes(&reasons)[ANY] & CANCELLATION != 0;
        let (mantissas, exponents) = (scalar.widen(&mantissas), unpack(&exponents));
        Ok((BlockProduct { mantissas, exponents, cancelled }, once))
    }
}
