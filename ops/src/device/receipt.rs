//! The proof that a device did all of some work.
//!
//! A watchdog may end a submission with no error, as on Metal, and leave stale memory as its result.
//! So a kernel stamps a receipt at the end of each submission, and the receipt is read with the result.
//! Only the submissions that wgpu makes unasked, after 32 launches within one budget, have no stamp.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use cubecl::prelude::*;
use cubecl::server::Handle;

use super::Gpu;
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
    serial: u32,
    stamps: AtomicU32,
}

impl Receipt {
    pub(crate) const BYTES: usize = 8;

    pub(crate) fn new(cells: Handle) -> Self {
        Self { cells, serial: NEXT_SERIAL.fetch_add(1, Ordering::Relaxed), stamps: 0.into() }
    }

    /// Counts a stamp that is being launched, and returns how many came before it.
    fn count_stamp(&self) -> u32 {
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

impl<R: Runtime> Gpu<R> {
    /// Stamps the receipt, if there is one. It belongs just before each flush.
    #[allow(unsafe_code, reason = "every launch's arguments are unchecked")]
    pub(super) fn stamp(&self) {
        let Some(receipt) = &self.receipt else { return };
        let (client, cubes, units) = (&self.client, self.grid(1), CubeDim::new_1d(1));
        let (serial, earlier) = (receipt.serial, receipt.count_stamp());
        // SAFETY: Its one unit touches only the two cells that a receipt has.
        unsafe {
            let cells = ArrayArg::from_raw_parts(receipt.cells.clone(), 2);
            stamp::launch_unchecked::<R>(client, cubes, units, cells, serial, earlier);
        }
    }
}

/// Adds a stamp to the `earlier` ones. The first writes the `serial` number too.
#[cube(launch_unchecked)]
fn stamp(cells: &mut Array<u32>, serial: u32, earlier: u32) {
    if earlier == 0 {
        cells[0] = serial;
        cells[1] = 1u32;
    } else {
        cells[1] += 1u32;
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
