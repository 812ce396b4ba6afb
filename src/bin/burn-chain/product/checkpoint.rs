//! Saving a job's progress and taking it up again. `docs/formats.md` describes the stored form, and
//! every later release must read what this one writes.

use std::fs::File;
use std::io::{BufReader, ErrorKind};
use std::path::{Path, PathBuf};

use burn_chain::Partial;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::atomic;
use super::input::Reader;
use super::job::Job;
use crate::Result;

const VERSION: u32 = 1;

/// How far a rank has come in its stretch.
#[derive(Clone, Serialize, Deserialize)]
pub struct Progress {
    /// The CRC-32 of the factors or indices in the product.
    pub digest: u32,
    pub product: Partial,
}

/// Read first, so that another version is refused for being one, and not for its other fields.
#[derive(Deserialize)]
struct Versioned {
    checkpoint: u32,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    checkpoint: u32,
    job: Job,
    progress: Progress,
}

/// One rank's checkpoint file.
pub struct Checkpoint {
    pub path: PathBuf,
    job: Job,
}

impl Checkpoint {
    /// Rank 0 takes the name as it is, so that a job with any other number of ranks finds it there
    /// and is refused.
    pub fn path(name: &Path, rank: u64) -> PathBuf {
        if rank == 0 { name.into() } else { name.with_added_extension(format!("rank{rank}")) }
    }

    pub fn new(name: &Path, job: &Job) -> Self {
        Self { path: Self::path(name, job.rank), job: job.clone() }
    }

    pub fn save(&self, progress: &Progress) -> Result<()> {
        let stored =
            Stored { checkpoint: VERSION, job: self.job.clone(), progress: progress.clone() };
        let json = serde_json::to_string(&stored)? + "\n";
        atomic::write(&self.path, json.as_bytes()).map_err(|error| {
            let kept = if self.path.exists() { "; the last one is kept" } else { "" };
            format!("cannot write the checkpoint {}: {error}{kept}", self.path.display()).into()
        })
    }

    /// The saved progress, if there is any. Moves `input` from the start of the stretch to the first
    /// factor that is not in it.
    pub fn resume(&self, input: &mut Reader) -> Result<Option<Progress>> {
        let Some(Versioned { checkpoint: version }) = self.read()? else { return Ok(None) };
        if version != VERSION {
            return self.refuse(&format!("has format version {version}, expected {VERSION}"));
        }
        let Some(Stored { job, progress, .. }) = self.read()? else {
            return Ok(None);
        };
        if let Some(differences) = self.job.differences(&job) {
            return self.refuse(&format!("was made with {differences}"));
        }

        // No time stamp can prove that the input is as it was, so it is always read again.
        let (end, mut digest) =
            (self.job.stretch().0.saturating_add(progress.product.factors()), 0);
        let reached = input.read_to(end, |piece| digest = piece.digest(digest))?;
        if (reached, digest) != (end, progress.digest) {
            let fault = if reached < end {
                format!("ends after {reached} of its {end} factors")
            } else {
                format!("differs in the first {end} factors")
            };
            return self.refuse(&format!("was made from other input: {} {fault}", input.name));
        }
        Ok(Some(progress))
    }

    /// None if there is no file. It is not read whole, since a slip may name a huge one.
    fn read<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        match File::open(&self.path) {
            Ok(file) => serde_json::from_reader(BufReader::new(file))
                .map(Some)
                .or_else(|error| self.refuse(&format!("is damaged, or is no checkpoint: {error}"))),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => self.refuse(&format!("cannot be read: {error}")),
        }
    }

    fn refuse<T>(&self, reason: &str) -> Result<T> {
        let path = self.path.display();
        Err(format!("the checkpoint {path} {reason}; to start afresh, name another file").into())
    }
}
