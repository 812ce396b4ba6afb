//! The files that pass between the benchmark and its child processes.

use std::path::{Path, PathBuf};
use std::{env, fs, process};

use crate::Result;

/// A new folder, removed when dropped.
pub struct TemporaryFolder(pub PathBuf);

impl TemporaryFolder {
    pub fn new() -> Result<Self> {
        let name = format!("burn-chain-bench-{}-{:08x}", process::id(), rand::random::<u32>());
        let path = env::temp_dir().join(name);
        fs::create_dir(&path)?;
        Ok(Self(path))
    }
}

impl Drop for TemporaryFolder {
    fn drop(&mut self) {
        if let Err(error) = fs::remove_dir_all(&self.0) {
            eprintln!("{} was left behind: {error}", self.0.display());
        }
    }
}

/// Reads raw f64s in this machine's byte order.
pub fn read_doubles(path: &Path) -> Result<Vec<f64>> {
    Ok(fs::read(path)?.as_chunks().0.iter().copied().map(f64::from_ne_bytes).collect())
}
