//! Measures the memory that calls allocate and the work that they launch, so that a plan's bounds on
//! both can be tested, and shows a test whether a call was repaired.

use std::sync::{Mutex, MutexGuard, PoisonError};

use cubecl::server::Handle;

/// Counts the buffers that a [`Gpu`](super::Gpu) allocates, for as long as anything holds them.
#[derive(Debug, Default)]
pub struct Meter(Mutex<Usage>);

#[derive(Debug, Default)]
struct Usage {
    live: Vec<Handle>,
    peak: u64,
    reasons: u32,
    spent: f64,
    fullest: f64,
    guesses: Option<Guesses>,
}

/// The runs that a call started from a guess, or took through grouped steps.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Guesses {
    /// The steps that each took before its own, which are 0 if each was a whole chain.
    pub lead: usize,
    /// How many there were.
    pub runs: usize,
    /// The joins that failed their first check.
    pub repaired: usize,
}

impl Meter {
    /// The most bytes that have been held at once.
    pub fn peak(&self) -> u64 {
        self.usage().peak
    }

    /// Why the last call had chains to repair, as the bits in `device/marks.rs`. It is 0 if it had
    /// none.
    pub fn reasons(&self) -> u32 {
        self.usage().reasons
    }

    /// The last such runs whose results were used, if any were.
    pub fn guesses(&self) -> Option<Guesses> {
        self.usage().guesses
    }

    /// All that has been launched, and the most that one submission has held, in the device's budgets.
    pub fn budgets(&self) -> [f64; 2] {
        let usage = self.usage();
        [usage.spent, usage.fullest]
    }

    /// Counts a launch's `share` of the budget, with which its submission holds so much `in_all`.
    pub(super) fn record_launch(&self, share: f64, in_all: f64) {
        let mut usage = self.usage();
        (usage.spent, usage.fullest) = (usage.spent + share, usage.fullest.max(in_all));
    }

    pub(crate) fn record_guesses(&self, guesses: Guesses) {
        self.usage().guesses = Some(guesses);
    }

    pub(crate) fn record_reasons(&self, reasons: u32) {
        self.usage().reasons = reasons;
    }

    pub(super) fn record(&self, buffer: &Handle) {
        let mut usage = self.usage();
        // A handle can be mutated once it has only one holder, which is then this list.
        usage.live.retain(|buffer| !buffer.can_mut());
        usage.live.push(buffer.clone());
        usage.peak = usage.peak.max(usage.live.iter().map(Handle::size_in_used).sum());
    }

    fn usage(&self) -> MutexGuard<'_, Usage> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
