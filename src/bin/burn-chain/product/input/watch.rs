//! Noticing that an input changes while a job runs.

use std::fs::{File, Metadata};
use std::io;
use std::sync::Arc;

use super::named;
use crate::Result;

/// An open regular file, and how it was before any of it was read.
#[derive(Clone)]
pub struct Watch {
    name: String,
    file: Arc<File>,
    stamp: Stamp,
}

impl Watch {
    pub fn new(name: &str, file: &File) -> io::Result<Self> {
        // A write through a memory map moves the time only if its page was clean, so the pages are written out first.
        // Where a reader may not ask for that, other writes are still seen.
        let _ = file.sync_data();
        let stamp = stamp(&file.metadata()?);
        Ok(Self { name: name.into(), file: Arc::new(file.try_clone()?), stamp })
    }

    /// Fails if the file may have changed since it was opened.
    pub fn check(&self) -> Result<()> {
        if stamp(&self.file.metadata().map_err(named(&self.name))?) != self.stamp {
            return Err(format!("{}: it changed while the job ran", self.name).into());
        }
        Ok(())
    }
}

/// A file's length, and the time of its last change.
#[cfg(unix)]
type Stamp = (u64, i64, i64);
#[cfg(not(unix))]
type Stamp = (u64, Option<std::time::SystemTime>);

/// A writer can put back the time of modification, but not the time of change. That also moves when
/// another file takes this one's name.
#[cfg(unix)]
fn stamp(file: &Metadata) -> Stamp {
    use std::os::unix::fs::MetadataExt;
    (file.len(), file.ctime(), file.ctime_nsec())
}

#[cfg(not(unix))]
fn stamp(file: &Metadata) -> Stamp {
    (file.len(), file.modified().ok())
}
