//! Holding back Ctrl-C and SIGTERM while there is progress to save.

use std::error::Error;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

/// While this lives, the signals are noted and do not end the process.
pub struct Signals {
    caught: Arc<AtomicUsize>,
    released: Arc<AtomicBool>,
}

impl Signals {
    pub fn hold() -> io::Result<Self> {
        let signals = Self { caught: Arc::default(), released: Arc::default() };
        for signal in [SIGINT, SIGTERM] {
            flag::register_conditional_default(signal, signals.released.clone())?;
            flag::register_usize(signal, signals.caught.clone(), signal as usize)?;
        }
        Ok(signals)
    }

    /// The number of a signal that has come.
    pub fn caught(&self) -> Option<u8> {
        Some(self.caught.load(Ordering::SeqCst) as u8).filter(|&signal| signal != 0)
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        self.released.store(true, Ordering::SeqCst);
    }
}

/// Makes a write past the limit on a file's size fail as on a full disk, and not end the process.
pub fn survive_size_limit() -> io::Result<()> {
    #[cfg(unix)]
    flag::register(signal_hook::consts::SIGXFSZ, Arc::<AtomicBool>::default())?;
    Ok(())
}

/// A job that stopped on a signal, with its progress saved.
#[derive(Debug, thiserror::Error)]
#[error("interrupted after {factors} factors; the same command resumes from {checkpoint}")]
pub struct Interrupted {
    pub signal: u8,
    pub factors: u64,
    pub checkpoint: PathBuf,
}

/// The process's status after an error: as a shell reports a signal, or else 1.
pub fn exit_code(error: &(dyn Error + Send + Sync + 'static)) -> u8 {
    error.downcast_ref::<Interrupted>().map_or(1, |stop| 128 + stop.signal)
}
