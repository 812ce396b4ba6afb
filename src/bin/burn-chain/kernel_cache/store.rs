//! The user's folder of kept kernels, which any number of processes and machines may share.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::time::SystemTime;

use cubecl::hash::{StableHash, StableHasher};

/// Past this, the files that have gone longest unused are removed.
pub const MOST_BYTES: u64 = 256 << 20;

/// Each key has one file, which holds a checksum and then the kernels.
pub struct Store(pub PathBuf);

impl Store {
    /// None if the file is missing or damaged.
    pub fn load(&self, key: StableHash) -> Option<Vec<u8>> {
        let bytes = fs::read(self.path(key)).ok()?;
        let (sum, kernels) = bytes.split_first_chunk()?;
        // The time of last change records the latest use, unless the folder is read-only.
        let file = File::options().write(true).open(self.path(key));
        let _ = file.and_then(|file| file.set_modified(SystemTime::now()));
        (*sum == checksum(key, kernels)).then(|| kernels.into())
    }

    /// Replaces the file in one step. Of two processes that save at once, the later wins.
    pub fn save(&self, key: StableHash, kernels: &[u8]) -> io::Result<()> {
        fs::create_dir_all(&self.0)?;
        let draft = self.0.join(format!("{:x}.draft", rand::random::<u64>()));
        fs::write(&draft, [&checksum(key, kernels)[..], kernels].concat())
            .and_then(|()| fs::rename(&draft, self.path(key)))
            .or_else(|error| fs::remove_file(&draft).and(Err(error)))?;
        self.prune()
    }

    fn path(&self, key: StableHash) -> PathBuf {
        self.0.join(format!("{key:032x}"))
    }

    /// Old builds' files go this way, and so do the drafts of killed processes.
    fn prune(&self) -> io::Result<()> {
        let entries = fs::read_dir(&self.0)?.flatten();
        let mut files: Vec<_> =
            entries.filter_map(|entry| Some((entry.metadata().ok()?, entry.path()))).collect();
        files.sort_by_key(|(file, _)| Reverse(file.modified().ok()));
        let mut total = 0;
        for (file, path) in files {
            total += file.len();
            if total > MOST_BYTES {
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

fn checksum(key: StableHash, kernels: &[u8]) -> [u8; 16] {
    StableHasher::hash_one(&(key, kernels)).to_le_bytes()
}
