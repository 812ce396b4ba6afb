//! Finding a device, and saying plainly why there is none.
//!
//! cubecl panics on its own thread when a driver or an adapter is missing, so everything that it
//! needs is probed here first.

use std::fmt;

use burn::tensor::TensorData;
use burn::tensor::ops::FloatTensorOps;
use burn_chain::ChainStream;
use burn_chain_ops::{awaited, caught};
use burn_cubecl::CubeBackend;
use clap::ValueEnum;
use cubecl::cuda::{CudaDevice, CudaRuntime};
use cubecl::wgpu::{AutoGraphicsApi, GraphicsApi, WgpuDevice, WgpuRuntime};
use cudarc::driver::result as driver;

/// burn's `Cuda` without `Fusion`, which has nothing to fuse here and takes minutes to compile.
pub type BareCuda = CubeBackend<CudaRuntime, f32, i32, u8>;
/// burn's `Wgpu` without `Fusion`.
pub type BareWgpu = CubeBackend<WgpuRuntime, f32, i32, u32>;

/// A backend as it is named on the command line.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum BackendName {
    /// An NVIDIA card, through its driver and NVRTC
    Cuda,
    /// Any Vulkan or Metal adapter, a software one too
    Wgpu,
    /// All cores, through burn's Flex
    Cpu,
}

impl fmt::Display for BackendName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.to_possible_value().expect("no value is hidden").get_name())
    }
}

/// A backend's default device, known to be present.
pub struct Device {
    pub backend: BackendName,
    /// The card's or adapter's own name.
    pub name: String,
    /// False for the CPU and for a software adapter such as lavapipe.
    pub is_gpu: bool,
}

impl Device {
    /// The default device of a backend, or what it lacks. Open wgpu at most once in a process.
    pub fn open(backend: BackendName) -> Result<Self, String> {
        match backend {
            BackendName::Cuda => open_cuda(),
            BackendName::Wgpu => open_wgpu(),
            BackendName::Cpu => Ok(open_cpu()),
        }
        .map_err(|reason| format!("the {backend} backend is not available: {reason}"))
    }

    /// CUDA, else a GPU through wgpu, else the CPU, which is far faster than a software adapter.
    /// A GPU must first run a kernel, on the card that `local_rank` will use. `passed_over` hears the
    /// reason for each backend that is not taken.
    pub fn best(local_rank: usize, mut passed_over: impl FnMut(&str)) -> Self {
        for backend in [BackendName::Cuda, BackendName::Wgpu] {
            match Self::open(backend).and_then(|device| device.tried(local_rank)) {
                Ok(device) => return device,
                Err(reason) => passed_over(&reason),
            }
        }
        open_cpu()
    }

    /// This device, if it is a GPU that gets a kernel right.
    fn tried(self, local_rank: usize) -> Result<Self, String> {
        let Self { backend, name, .. } = &self;
        if !self.is_gpu {
            return Err(format!("{backend} has no GPU, only {name}"));
        }
        let outcome = if *backend == BackendName::Cuda {
            cuda_card(local_rank).and_then(|(card, _)| try_cuda(&card))
        } else {
            // The library tries a wgpu device before it first uses it.
            let stream = ChainStream::<BareWgpu>::new(1, &WgpuDevice::default());
            stream.map(drop).map_err(|error| error.to_string())
        };
        outcome.map_err(|reason| format!("{backend} does not work on {name}: {reason}"))?;
        Ok(self)
    }
}

/// The card for one of the processes on this machine, which take the cards in turn, and its name.
pub fn cuda_card(local_rank: usize) -> Result<(CudaDevice, String), String> {
    let failed = |error: driver::DriverError| format!("CUDA failed ({:?})", error.0);
    let index = local_rank % driver::device::get_count().map_err(failed)?.max(1) as usize;
    let name = driver::device::get(index as i32).and_then(driver::device::get_name);
    Ok((CudaDevice::new(index), format!("{} (card {index})", name.map_err(failed)?)))
}

/// Compiles and runs one small kernel. NVRTC may be too old or too new for the card or its driver.
fn try_cuda(card: &CudaDevice) -> Result<(), String> {
    let start = || {
        let one = BareCuda::float_from_data(TensorData::from([1.0f32]), card);
        BareCuda::float_add_scalar(one, 2.0.into())
    };
    let sum = caught(start).and_then(|sum| awaited(BareCuda::float_into_data(sum)));
    match sum.map(|sum| sum.iter::<f32>().sum::<f32>()) {
        Ok(3.0) => Ok(()),
        Ok(other) => Err(format!("a kernel gave {other} for 1 + 2")),
        Err(error) => {
            Err(format!("{error} (check that the toolkit suits the card and its driver)"))
        }
    }
}

fn open_cuda() -> Result<Device, String> {
    #[allow(unsafe_code, reason = "cudarc has no safe way to ask without panicking")]
    // SAFETY: these load NVIDIA's libraries by name, which runs their initialisers and nothing
    // else. They are the libraries that any use of CUDA loads next.
    let (has_driver, has_compiler) = unsafe {
        (cudarc::driver::sys::is_culib_present(), cudarc::nvrtc::sys::is_culib_present())
    };
    if !has_driver {
        return Err("the NVIDIA driver (libcuda) was not found".into());
    }
    let name = driver::init()
        .and_then(|()| driver::device::get(0))
        .and_then(driver::device::get_name)
        .map_err(|error| format!("the NVIDIA driver offers no device ({:?})", error.0))?;
    if !has_compiler && cfg!(windows) {
        // There NVRTC's name holds its major version, and cudarc looks only for the one it was built for.
        let major = cudarc::driver::sys::CUDA_VERSION / 1000;
        return Err(format!(
            "NVRTC {major} was not found; install CUDA {major}, or build again with \
             CUDARC_CUDA_VERSION set for your toolkit, such as 12000 for CUDA 12"
        ));
    }
    if !has_compiler {
        return Err("libnvrtc was not found; install the CUDA toolkit, or add its library folder \
                    to the loader's path"
            .into());
    }
    let toolkit = cubecl::cuda::install::cuda_path();
    if !toolkit.is_some_and(|folder| folder.join("include/cuda_runtime.h").is_file()) {
        return Err("the CUDA headers were not found; install the CUDA toolkit, or set CUDA_PATH \
                    to the folder that holds include/cuda_runtime.h"
            .into());
    }
    Ok(Device { backend: BackendName::Cuda, name, is_gpu: true })
}

/// The adapters of the graphics API that cubecl uses.
pub fn adapters() -> Vec<wgpu::AdapterInfo> {
    let api = AutoGraphicsApi::backend();
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
        backends: api.into(),
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    });
    let adapters = cubecl::future::block_on(instance.enumerate_adapters(api.into()));
    adapters.iter().map(wgpu::Adapter::get_info).collect()
}

fn open_wgpu() -> Result<Device, String> {
    let api = AutoGraphicsApi::backend();
    if adapters().is_empty() {
        return Err(format!("no {api:?} adapter was found; install a {api:?} driver"));
    }

    // The choice among adapters is cubecl's, so the name is that of the one that does the work.
    let open =
        || cubecl::wgpu::init_setup::<AutoGraphicsApi>(&WgpuDevice::default(), Default::default());
    let setup = caught(open).map_err(|error| error.to_string())?;
    let adapter = setup.adapter.get_info();
    let is_gpu = adapter.device_type != wgpu::DeviceType::Cpu;
    let name = format!("{} ({api:?}{})", adapter.name, if is_gpu { "" } else { ", software" });
    Ok(Device { backend: BackendName::Wgpu, name, is_gpu })
}

fn open_cpu() -> Device {
    let name = format!("CPU, threads: {}", rayon::current_num_threads());
    Device { backend: BackendName::Cpu, name, is_gpu: false }
}
