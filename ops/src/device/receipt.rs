//! The proof that a device did all of some work.
//!
//! A watchdog may end a submission with no error, as on Metal, and leave stale memory as its result.
//! So a kernel stamps a receipt at the end of each submission, and the receipt is read with the result.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use cubecl::prelude::*;
use cubecl::server::Handle;

use crate::spec::Error;

/// Stale memory may hold an earlier receipt. None of this process has the same number, and the
/// numbers start at random to differ from another's.
static NEXT_SERIAL: LazyLock<AtomicU32> =
    LazyLock::new(|| AtomicU32::new(RandomState::new().hash_one(0) as u32));

/// A buffer for a device to stamp, and what it should then hold.
#[derive(Debug)]
pub struct Receipt {
    /// Two `u32`s: the serial number, which only the first stamp writes, and the count of stamps.
    pub(crate) cells: Handle,
    pub(crate) serial: u32,
    stamps: AtomicU32,
}

impl Receipt {
    pub(crate) const BYTES: usize = 8;

    pub(crate) fn new(cells: Handle) -> Self {
        Self { cells, serial: NEXT_SERIAL.fetch_add(1, Ordering::Relaxed), stamps: 0.into() }
    }

    /// Counts a stamp that is being launched, and returns how many came before it.
    pub(crate) fn count_stamp(&self) -> u32 {
        self.stamps.fetch_add(1, Ordering::Relaxed)
    }

    /// Checks the cells, as they were read back.
    pub(crate) fn check(&self, cells: &[u8]) -> Result<(), Error> {
        if cells == u32::as_bytes(&[self.serial, self.stamps.load(Ordering::Relaxed)]) {
            return Ok(());
        }
        Err(Error::device("it did not finish a block; the system may have ended a long kernel"))
    }
}

#[cfg(test)]
mod tests {
    use cubecl::stream_id::StreamId;

    use super::*;

    #[test]
    fn only_its_own_number_with_every_stamp_passes() {
        let [earlier, own] = [(); 2].map(|()| Receipt::new(Handle::new(StreamId::current(), 8)));
        assert_eq!([own.count_stamp(), own.count_stamp()], [0, 1]);
        let passes = |cells: [u32; 2]| own.check(u32::as_bytes(&cells)).is_ok();
        assert!(passes([own.serial, 2]));
        for stale in [[earlier.serial, 2], [own.serial, 1], [0, 0], [u32::MAX; 2]] {
            assert!(!passes(stale), "{stale:?}");
        }
    }
}
