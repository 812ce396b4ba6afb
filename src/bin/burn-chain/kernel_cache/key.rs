//! Everything that compiled kernels depend on and that cubecl's own key for each leaves out.

use std::fs::File;
use std::hash::Hasher;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use cubecl::hash::{StableHash, StableHasher};
use cudarc::driver::result::device;
use cudarc::driver::sys::CUdevice_attribute::{
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
};

use crate::devices::{BackendName, Device, cuda_card};

/// The command is far larger than this, and the dynamic loader far smaller.
const LEAST_PROGRAM_BYTES: usize = 4 << 20;

/// A hash of this program, the compiler for this process's card, and some `settings`.
pub fn key(local_rank: usize, settings: &str) -> Option<StableHash> {
    let compiler = compiler(local_rank)?;
    // Linux's link leads to the running program even if a new build has taken its name.
    let program = if cfg!(target_os = "linux") {
        "/proc/self/exe".into()
    } else {
        std::env::current_exe().ok()?
    };
    Some(StableHasher::hash_one(&(build(&program).ok()??, compiler, settings)))
}

/// A hash of the program's bytes, which change with any kernel's code and with cubecl's. There is none
/// for the dynamic loader, which passes for the program if the user starts it by name.
pub fn build(program: &Path) -> io::Result<Option<StableHash>> {
    let mut file = BufReader::with_capacity(1 << 18, File::open(program)?);
    let (mut hasher, mut length) = (StableHasher::new(), 0);
    while let bytes @ [_, ..] = file.fill_buf()? {
        let count = bytes.len();
        hasher.write(bytes);
        file.consume(count);
        length += count;
    }
    Ok((length >= LEAST_PROGRAM_BYTES).then(|| hasher.finalize()))
}

/// The card's architecture, NVRTC's version, and where its headers are.
#[allow(unsafe_code, reason = "cudarc has no safe way to ask without starting a context")]
fn compiler(local_rank: usize) -> Option<String> {
    Device::open(BackendName::Cuda).ok()?;
    let card = device::get(cuda_card(local_rank).ok()?.0.index as i32).ok()?;
    // SAFETY: The handle is one that `device::get` gave.
    let get = |attribute| unsafe { device::get_attribute(card, attribute) }.ok();
    let architecture = (
        get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
        get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
    );
    let (mut major, mut minor) = (0, 0);
    // SAFETY: `Device::open` found the library, and both pointers are to live integers.
    unsafe { cudarc::nvrtc::sys::nvrtcVersion(&mut major, &mut minor) }.result().ok()?;
    let toolkit = cubecl::cuda::install::cuda_path()?.canonicalize().ok()?;
    Some(format!("{architecture:?} {major}.{minor} {toolkit:?}"))
}
