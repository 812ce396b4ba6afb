//! What tells one job from another.

use serde::{Deserialize, Serialize};

/// The options and inputs that a result depends on, but for the factors or indices themselves. It
/// is part of a checkpoint's stored form.
#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    pub side: String,
    pub precision: String,
    pub dtype: String,
    pub one_based: bool,
    pub size: u64,
    /// Whether the matrices are complex. The job then multiplies their real forms.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub complex: bool,
    pub table: Option<Table>,
    /// The CRC-32 of the start's values. Only the first rank has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start: Option<u32>,
    /// Of the whole chain, if it is known before the input ends.
    pub length: Option<u64>,
    pub rank: u64,
    pub ranks: u64,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Table {
    pub entries: u64,
    /// The CRC-32 of its values.
    pub digest: u32,
}

impl Job {
    /// How an earlier job differs from this one, if it does, each difference as "X, not Y".
    pub fn differences(&self, earlier: &Self) -> Option<String> {
        let pairs = earlier.facts().into_iter().zip(self.facts());
        let mut found: Vec<_> = pairs
            .filter(|(then, now)| then != now)
            .map(|(then, now)| format!("{then}, not {now}"))
            .collect();
        if let (Some(then), Some(now)) = (earlier.length, self.length)
            && then != now
        {
            found.push(format!("a chain of {then} factors, not {now}"));
        }
        // Another type changes the digest of the same table.
        if let (Some(then), Some(now)) = (earlier.table, self.table)
            && then != now
            && earlier.dtype == self.dtype
        {
            found.push("another table".into());
        }
        if earlier.start.zip(self.start).is_some_and(|(then, now)| then != now) {
            found.push("another start".into());
        }
        (!found.is_empty()).then(|| found.join(", and with "))
    }

    /// What a message puts before "matrices".
    pub fn kind(&self) -> &'static str {
        if self.complex { "complex " } else { "" }
    }

    fn facts(&self) -> [String; 8] {
        [
            format!("--side {}", self.side),
            format!("--precision {}", self.precision),
            format!("--dtype {}", self.dtype),
            if self.one_based { "--one-based" } else { "indices from 0" }.into(),
            format!("{0}×{0} {1}matrices", self.size, self.kind()),
            if self.table.is_some() { "--table" } else { "--factors" }.into(),
            if self.start.is_some() { "--start" } else { "the identity as its start" }.into(),
            match self.ranks {
                1 => "one process".into(),
                ranks => format!("rank {} of {ranks}", self.rank),
            },
        ]
    }

    /// The position of this rank's first factor, and their number: all that there are, for one
    /// process. The stretches' lengths differ by at most 1.
    pub fn stretch(&self) -> (u64, Option<u64>) {
        let Some(length) = self.length else { return (0, None) };
        let cut = |rank| (u128::from(length) * u128::from(rank) / u128::from(self.ranks)) as u64;
        (cut(self.rank), Some(cut(self.rank + 1) - cut(self.rank)))
    }
}
