//! Why chains needed more than their usual arithmetic, and the line that tells the caller so.

use std::ops::BitOr;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::types::REPAIR_LOG;

/// What one chain needed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Repairs {
    /// A row took an exponent for each entry.
    pub range: bool,
    /// A run was folded again, because its join cancelled.
    pub cancellation: bool,
    /// Logarithms took an offset for each entry, or their run was folded again.
    pub far_logarithms: bool,
}

impl BitOr for Repairs {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self {
            range: self.range | other.range,
            cancellation: self.cancellation | other.cancellation,
            far_logarithms: self.far_logarithms | other.far_logarithms,
        }
    }
}

/// The repaired chains of one call: in all, and for each reason.
#[derive(Default)]
pub struct Tally {
    chains: AtomicUsize,
    reasons: [AtomicUsize; 3],
}

impl Tally {
    /// Counts one chain.
    pub fn count(&self, Repairs { range, cancellation, far_logarithms }: Repairs) {
        let reasons = [range, cancellation, far_logarithms];
        let all = (&self.chains, reasons.contains(&true));
        for (count, _) in self.reasons.iter().zip(reasons).chain([all]).filter(|&(_, met)| met) {
            count.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// Logs one line, if any of the call's chains was repaired.
    pub fn log(self, chains: usize) {
        let repaired = self.chains.into_inner();
        if repaired == 0 || !log::log_enabled!(target: REPAIR_LOG, log::Level::Info) {
            return;
        }
        let counts = self.reasons.map(AtomicUsize::into_inner);
        let reasons = counts.iter().zip(["range", "cancellation", "far logarithms"]);
        let met = reasons.filter(|(count, _)| **count > 0);
        let reasons: Vec<_> = met.map(|(count, reason)| format!("{count} for {reason}")).collect();
        log::info!(target: REPAIR_LOG, "repaired {repaired} of {chains} chains: {}", reasons.join(", "));
    }
}
