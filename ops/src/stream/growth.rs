//! How long a stream's blocks are.
//!
//! Each block pays for its runs' leads again, so a chain that forgets wants long blocks. One that does
//! not would take far too long over them, and nothing can stop a block or save its progress. So blocks
//! grow only while their pilots find a lead and none is done twice. Otherwise they go back to their least
//! length.

use crate::spec::Limits;

/// A block is at most so many times as long as the one before, and as the first.
const MOST_GROWTH: [usize; 2] = [8, 64];
/// The size of the largest block.
const MOST_BYTES: usize = 256 << 20;
/// After a block that does not forget, so many make no attempt.
const REST: usize = 7;

/// What a stream's full blocks have shown.
#[derive(Debug)]
pub struct Growth {
    /// How many times as long as the first block the next one is.
    factor: usize,
    /// The blocks that are still to make no attempt.
    rest: usize,
    /// Whether the last block had a lead, and whether it was done twice.
    forgot: bool,
    missed: bool,
}

impl Default for Growth {
    fn default() -> Self {
        Self { factor: 1, rest: 0, forgot: false, missed: false }
    }
}

impl Growth {
    /// The indices in the next block, if the first had `least` and each takes `width` bytes.
    pub fn block(&self, least: usize, width: usize, limits: &Limits) -> usize {
        // A block whose join cancels is uploaded again, with four bytes for each index.
        let most = (MOST_BYTES / width).min(limits.pooled_bytes() as usize);
        least * self.factor.min(1 << (most / least).max(1).ilog2())
    }

    /// Whether the next block should make no guess.
    pub fn is_resting(&self) -> bool {
        self.rest > 0
    }

    /// Notes that a block has started, and the lead that its pilot found.
    pub fn started(&mut self, lead: Option<usize>) {
        let missed = std::mem::take(&mut self.missed);
        let forgot = std::mem::replace(&mut self.forgot, lead.is_some());
        (self.factor, self.rest) = match lead {
            // Nothing is known yet of how such a block ends.
            Some(_) if !forgot => (1, 0),
            // With short leads, a longer block would gain little.
            Some(lead) if !missed => {
                let most = lead.next_power_of_two().min(MOST_GROWTH[1]);
                (most.min(MOST_GROWTH[0] * self.factor), 0)
            }
            _ => (1, self.rest.checked_sub(1).unwrap_or(REST)),
        };
    }

    /// Notes that the last block was done twice. The next is being gathered already, and its length
    /// must not depend on when this became known, so only those after it change.
    pub fn missed(&mut self) {
        self.missed = true;
    }
}
