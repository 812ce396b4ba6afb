//! Keeping compiled CUDA kernels from one run to the next.
//!
//! cubecl has a cache of its own, but it does not notice a change of build or card, has no checksum,
//! and panics if it cannot write. So each process gives it a private [`Scratch`] folder, filled from
//! a checked file in the user's [`Store`]. A job that succeeds puts the folder's kernels back.

mod key;
mod scratch;
mod store;
#[cfg(test)]
mod tests;

use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::{env, io};

use burn_chain_ops::caught;
use cubecl::config::cache::CacheConfig;
use cubecl::config::{CubeClRuntimeConfig, RuntimeConfig};
use cubecl::hash::StableHash;

use crate::devices::BackendName;
use scratch::Scratch;
use store::Store;

pub struct KernelCache {
    store: Store,
    key: StableHash,
    scratch: Scratch,
    /// How many bytes of kernels came from the store.
    loaded: usize,
}

impl KernelCache {
    /// Sets up cubecl, so it must be called once, before any device is opened. There is no cache if it
    /// is turned off, if CUDA will not be used, or if anything that it needs fails.
    ///
    /// Each kind of `job` has its own file, because cubecl parses all of one before the first launch.
    pub fn start(backend: Option<BackendName>, local_rank: usize, job: impl Debug) -> Option<Self> {
        if backend == Some(BackendName::Cpu) {
            return None;
        }
        let mut config =
            caught(|| CubeClRuntimeConfig::from_current_dir().override_from_env()).ok()?;
        // A cache that a `cubecl.toml` names may hold another build's kernels.
        config.compilation.cache = None;
        let is_wanted = backend != Some(BackendName::Wgpu)
            && env::var_os("BURN_CHAIN_KERNEL_CACHE").is_none_or(|value| value != "0");
        let open = || {
            let key = key::key(local_rank, &format!("{job:?} {:?}", config.compilation))?;
            Self::open(dirs::cache_dir()?.join("burn-chain/kernels"), &env::temp_dir(), key).ok()
        };
        let cache = is_wanted.then(open).flatten();
        config.compilation.cache =
            cache.as_ref().map(|cache| CacheConfig::File(cache.scratch.path().into()));
        CubeClRuntimeConfig::set(config);
        cache
    }

    fn open(store: PathBuf, temporary: &Path, key: StableHash) -> io::Result<Self> {
        let store = Store(store);
        let kernels = store.load(key).unwrap_or_default();
        let scratch = Scratch::new(temporary, &kernels)?;
        Ok(Self { store, key, scratch, loaded: kernels.len() })
    }

    /// Keeps any kernels that were compiled. The device must have finished its work. A failure costs
    /// only time in the next run, so it is not reported.
    pub fn save(self) {
        if let Some(kernels) = self.scratch.kernels().filter(|all| all.len() > self.loaded) {
            let _ = self.store.save(self.key, &kernels);
        }
    }
}
