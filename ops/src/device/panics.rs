//! Turns the panics by which cubecl and wgpu report a device's failures into errors.
//!
//! Two kinds never reach the caller. cubecl catches a panic of its server, drops the message, and
//! panics again with none. And when wgpu loses a device, the thread that polls it panics, so that a
//! read would wait for ever. Only a panic hook hears of either.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe, PanicHookInfo};
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, Once, OnceLock, PoisonError, Weak};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

use crate::spec::Error;

/// One of these is in each panic that only says that cubecl's server has panicked, at work or as it started.
const ECHOES: [&str; 2] = ["CallError", "RecvError"];
/// wgpu's panic starts so when it finds that a device is lost.
const POLL_FAILED: &str = "Error in Device::poll";

thread_local! {
    /// The message of this thread's last panic that was not an echo.
    static CAUSE: Cell<Option<String>> = const { Cell::new(None) };
}

static READERS: Mutex<Vec<Weak<Reader>>> = Mutex::new(Vec::new());

/// A thread that waits for a device.
struct Reader {
    thread: Thread,
    loss: OnceLock<String>,
}

impl Wake for Reader {
    fn wake(self: Arc<Self>) {
        self.thread.unpark();
    }
}

fn readers() -> MutexGuard<'static, Vec<Weak<Reader>>> {
    READERS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Puts a listener in front of the process's panic hook, once. That hook still gets every panic.
pub(super) fn listen() {
    static LISTENING: Once = Once::new();
    // A thread that is unwinding may not change the hook.
    if !thread::panicking() {
        LISTENING.call_once(|| {
            let earlier = panic::take_hook();
            panic::set_hook(Box::new(move |panic| {
                earlier(panic);
                hear(panic);
            }));
        });
    }
}

fn is_echo(message: &str) -> bool {
    ECHOES.iter().any(|echo| message.contains(echo))
}

fn hear(panic: &PanicHookInfo) {
    let Some(message) = panic.payload_as_str().filter(|text| !is_echo(text)) else { return };
    // A thread that is ending may have lost its variables.
    let _ = CAUSE.try_with(|cause| cause.set(Some(message.to_owned())));
    if message.starts_with(POLL_FAILED) {
        // The panic does not say which device is lost, so every read that is under way fails.
        for reader in readers().iter().filter_map(Weak::upgrade) {
            reader.loss.get_or_init(|| message.to_owned());
            reader.wake();
        }
    }
}

/// Does some work with a device, and gives its panic as an error.
pub fn caught<T>(work: impl FnOnce() -> T) -> Result<T, Error> {
    let _ = CAUSE.try_with(Cell::take);
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(|payload| {
        let own = payload.downcast_ref::<String>().map(String::as_str);
        let own = own.or_else(|| payload.downcast_ref::<&str>().copied());
        let cause = CAUSE.try_with(Cell::take).ok().flatten();
        let message = own.filter(|text| !is_echo(text)).or(cause.as_deref());
        Error::device(message.unwrap_or("its thread panicked; see standard error"))
    })
}

/// A read's panic says little of its cause, which is most often the device's loss.
pub(super) fn unread(panic: Error) -> Error {
    Error::device(format!("a read failed, so it may be lost: {panic}"))
}

/// Waits for a read from a device. Its error, its panic and the device's loss are all errors.
///
/// The read must not start until it is polled, or a loss could come before anyone waits.
pub fn awaited<T, E: ToString>(read: impl Future<Output = Result<T, E>>) -> Result<T, Error> {
    let reader = Arc::new(Reader { thread: thread::current(), loss: OnceLock::new() });
    {
        let mut all = readers();
        all.retain(|reader| reader.strong_count() > 0);
        all.push(Arc::downgrade(&reader));
    }
    caught(|| {
        let (waker, mut read) = (Waker::from(reader.clone()), pin!(read));
        loop {
            if let Poll::Ready(outcome) = read.as_mut().poll(&mut Context::from_waker(&waker)) {
                return outcome.map_err(Error::device);
            }
            if let Some(loss) = reader.loss.get() {
                return Err(Error::device(loss));
            }
            thread::park();
        }
    })
    .map_err(unread)?
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use super::*;

    #[test]
    fn a_read_ends_when_the_thread_that_polls_its_device_dies() {
        listen();
        let outcome = awaited(async {
            thread::spawn(|| panic!("{POLL_FAILED}: Parent device is lost"));
            pending::<Result<(), Error>>().await
        });
        assert_eq!(outcome, Err(Error::device("Error in Device::poll: Parent device is lost")));
    }
}
