//! Launches and reads that report their failures.

use cubecl::backtrace::BackTrace;
use cubecl::bytes::Bytes;
use cubecl::ir::{ElemType, UIntKind};
use cubecl::prelude::*;
use cubecl::server::{Handle, KernelArguments};
use cubecl::{CompilationError, Compiler, CubeTask};

use super::Gpu;
use super::panics::{awaited, caught, listen, unread};
use crate::spec::Error;

/// What a failure starts with if its own call had already returned.
const EARLIER: &str = "in an earlier call: ";

impl<R: Runtime> Gpu<R> {
    /// Runs `launches`, and reports any that failed, without waiting for their kernels.
    ///
    /// Left alone, cubecl logs and drops a panic on its server thread, and wgpu's reads ignore a
    /// kernel that did not compile: either would leave stale memory as the result. On the server
    /// thread itself a panic comes back to us, and a flush returns the queued errors.
    pub(crate) fn checked<T: Send + 'static>(
        &self,
        launches: impl FnOnce() -> Result<T, Error> + Send,
    ) -> Result<T, Error> {
        let outcome = self.on_server(|| {
            let result = launches();
            self.submit().and(result)
        });
        outcome.inspect_err(|_| {
            // Errors queued before the panic are part of this failure, not of the next call.
            let _ = caught(|| self.submit());
        })?
    }

    /// Waits for some buffers, and reads them back.
    pub(crate) fn read<const N: usize>(&self, buffers: [Handle; N]) -> Result<[Bytes; N], Error> {
        let read = awaited(async {
            // Only the start is on the server's thread, which others may use while this one waits.
            let mut started = None;
            self.on_server(|| started = Some(self.client.read_async(buffers.into())))
                .map_err(unread)?;
            started.expect("the read has started").await.map_err(Error::device)
        })?;
        read.try_into().map_err(|_| Error::device("a read gave the wrong number of buffers"))
    }

    /// Reads what the launches so far have written, unless one of them failed. wgpu's reads do not say.
    pub(crate) fn read_launched<const N: usize>(
        &self,
        buffers: [Handle; N],
    ) -> Result<[Bytes; N], Error> {
        self.submit()?;
        self.read(buffers)
    }

    /// Queues a failure that its own call can no longer return, as cubecl queues a kernel's. On the
    /// same stream, the next call or sync returns it, or on CUDA the next read.
    pub fn defer_failure(&self, reason: &str) {
        let failed = Failed(format!("{EARLIER}{}", reason.trim_start_matches(EARLIER)));
        let cubes = CubeCount::Static(1, 1, 1);
        self.client.launch(Box::new(failed), cubes, KernelArguments::default());
    }

    /// Takes any failure that is queued on this stream, without waiting for the device.
    pub fn take_failure(&self) -> Result<(), Error> {
        self.checked(|| Ok(()))
    }

    /// Does some work on the server's thread, where the cause of a panic can be heard.
    fn on_server<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send) -> Result<T, Error> {
        listen();
        self.client.exclusive(|| caught(work)).map_err(Error::device)?
    }
}

/// A kernel that does not compile, for a given reason. cubecl has no other way into its queue of errors.
struct Failed(String);

impl KernelMetadata for Failed {
    fn id(&self) -> KernelId {
        KernelId::new::<Self>()
    }

    fn address_type(&self) -> StorageType {
        ElemType::UInt(UIntKind::U32).into()
    }
}

impl<C: Compiler> CubeTask<C> for Failed {
    fn compile(
        &self,
        _: &mut C,
        _: &C::CompilationOptions,
        _: ExecutionMode,
        _: StorageType,
    ) -> Result<CompiledKernel<C>, CompilationError> {
        Err(CompilationError::Generic { reason: self.0.clone(), backtrace: BackTrace::default() })
    }
}
