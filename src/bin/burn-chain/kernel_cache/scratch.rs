//! The temporary folder that one process gives cubecl as its cache.

use std::fs::{self, DirBuilder, DirEntry, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

const PREFIX: &str = "burn-chain-kernels-";
/// cubecl appends each kernel to this file, below a folder that is named for its version.
const KERNELS: &str = "ptx/chunk0.cbor";
/// The room that new kernels may need.
const ROOM_BYTES: usize = 32 << 20;
/// A folder this old was left by a job that was killed, or by one that has long since stopped compiling.
pub const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

/// It is removed when dropped.
pub struct Scratch(PathBuf);

impl Scratch {
    /// A new folder in `parent`. `kernels` is empty, or what [`Self::kernels`] gave in another run.
    pub fn new(parent: &Path, kernels: &[u8]) -> io::Result<Self> {
        for entry in fs::read_dir(parent)?.flatten().filter(is_abandoned) {
            let _ = fs::remove_dir_all(entry.path());
        }
        let path =
            std::path::absolute(parent)?.join(format!("{PREFIX}{:x}", rand::random::<u64>()));
        let builder = &mut DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(builder, 0o700);
        builder.create(&path)?;
        let scratch = Self(path);

        // cubecl panics if a write fails, so a full disk or a limit on files must show now.
        let trial = scratch.0.join("room");
        let (mut file, zeros) = (File::create(&trial)?, vec![0; 1 << 20]);
        for _ in 0..(kernels.len() + ROOM_BYTES).div_ceil(zeros.len()) {
            file.write_all(&zeros)?;
        }
        drop(file);
        fs::remove_file(trial)?;

        if let Some(end) = kernels.iter().position(|&byte| byte == b'\n') {
            let version = str::from_utf8(&kernels[..end]).map_err(io::Error::other)?;
            let file = scratch.0.join("cuda").join(version).join(KERNELS);
            file.parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::write(file, &kernels[end + 1..])?;
        }
        Ok(scratch)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// cubecl's version on a line, and then its file of kernels.
    pub fn kernels(&self) -> Option<Vec<u8>> {
        let version = fs::read_dir(self.0.join("cuda")).ok()?.next()?.ok()?;
        let kernels = fs::read(version.path().join(KERNELS)).ok()?;
        Some([version.file_name().to_str()?.as_bytes(), b"\n", &kernels].concat())
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

fn is_abandoned(entry: &DirEntry) -> bool {
    let age = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
    entry.file_name().to_str().is_some_and(|name| name.starts_with(PREFIX))
        && age().is_some_and(|age| age > ABANDONED_AFTER)
}
