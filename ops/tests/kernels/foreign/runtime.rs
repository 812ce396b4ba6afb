//! A runtime that is wgpu's in all but its compiler, and that it has no f64.

use std::sync::Arc;

use cubecl::bytes::Bytes;
use cubecl::device::{self, DeviceId, DeviceService, ServerUtilitiesHandle};
use cubecl::future::DynFut;
use cubecl::ir::{ElemType, FloatKind, TargetProperties};
use cubecl::prelude::*;
use cubecl::profile::ProfileDuration;
use cubecl::server::{Binding, ComputeServer, CopyDescriptor, KernelArguments, ProfileError};
use cubecl::server::{ProfilingToken, ServerCommunication, ServerError, ServerUtilities};
use cubecl::stream_id::StreamId;
use cubecl::wgpu::{WgpuDevice, WgpuResource, WgpuRuntime, WgpuServer};
use cubecl::zspace::{Shape, Strides};
use cubecl::{CubeTask, MemoryAllocationMode, MemoryUsage};
use cubecl_runtime::allocator::ContiguousMemoryLayoutPolicy;
use cubecl_runtime::logging::ServerLogger;
use cubecl_runtime::memory_management::ManagedMemoryHandle;
use cubecl_runtime::storage::ManagedResource;

use super::compiler::{Pass, Task};

#[derive(Debug, Clone)]
pub struct Foreign;

/// wgpu's default device. If it is `unfenced`, it tells the kernels that it keeps their order.
#[derive(Debug, Clone, Default)]
pub struct Device {
    pub unfenced: bool,
}

impl device::Device for Device {
    fn from_id(id: DeviceId) -> Self {
        Self { unfenced: id.index_id == 1 }
    }

    fn to_id(&self) -> DeviceId {
        // No device of wgpu's or CUDA's has this type.
        DeviceId::new(100, self.unfenced.into())
    }
}

impl Runtime for Foreign {
    type Compiler = Pass;
    type Server = Server;
    type Device = Device;

    fn client(device: &Device) -> ComputeClient<Self> {
        ComputeClient::load(device)
    }

    fn name(_: &ComputeClient<Self>) -> &'static str {
        "foreign"
    }

    fn max_cube_count() -> (u32, u32, u32) {
        WgpuRuntime::max_cube_count()
    }

    fn can_read_tensor(shape: &Shape, strides: &Strides) -> bool {
        WgpuRuntime::can_read_tensor(shape, strides)
    }

    fn target_properties() -> TargetProperties {
        WgpuRuntime::target_properties()
    }

    fn enumerate_devices(_: u16, (): &()) -> Vec<DeviceId> {
        vec![device::Device::to_id(&Device::default())]
    }
}

#[derive(Debug)]
pub struct Server {
    wgpu: WgpuServer,
    utilities: Arc<ServerUtilities<Self>>,
}

impl DeviceService for Server {
    fn init(id: DeviceId) -> Self {
        let wgpu = WgpuServer::init(device::Device::to_id(&WgpuDevice::default()));
        let mut properties = ComputeServer::utilities(&wgpu).properties.clone();
        properties.features.types.storage.remove(&ElemType::Float(FloatKind::F64).into());
        if <Device as device::Device>::from_id(id).unfenced {
            properties.hardware.max_vector_size = VectorSize::MAX;
        }
        let layout = ContiguousMemoryLayoutPolicy::new(properties.memory.alignment as usize);
        let utilities = Arc::new(ServerUtilities::new(properties, wgpu.logger(), (), layout));
        Self { wgpu, utilities }
    }

    fn utilities(&self) -> ServerUtilitiesHandle {
        self.utilities.clone()
    }
}

impl ServerCommunication for Server {
    const SERVER_COMM_ENABLED: bool = false;
}

/// Methods that wgpu's server does as they are. Each takes a stream last.
macro_rules! forward {
    ($(fn $name:ident($($argument:ident: $kind:ty),*) $(-> $result:ty)?;)*) => {$(
        fn $name(&mut self, $($argument: $kind,)* stream: StreamId) $(-> $result)? {
            self.wgpu.$name($($argument,)* stream)
        }
    )*};
}

impl ComputeServer for Server {
    type Kernel = Box<dyn CubeTask<Pass>>;
    type Info = ();
    type MemoryLayoutPolicy = ContiguousMemoryLayoutPolicy;
    type Storage = <WgpuServer as ComputeServer>::Storage;

    forward! {
        fn initialize_memory(memory: ManagedMemoryHandle, size: u64);
        fn read(descriptors: Vec<CopyDescriptor>) -> DynFut<Result<Vec<Bytes>, ServerError>>;
        fn write(descriptors: Vec<(CopyDescriptor, Bytes)>);
        fn sync() -> DynFut<Result<(), ServerError>>;
        fn get_resource(binding: Binding) -> Result<ManagedResource<WgpuResource>, ServerError>;
        fn flush() -> Result<(), ServerError>;
        fn memory_usage() -> Result<MemoryUsage, ServerError>;
        fn memory_cleanup();
        fn start_profile() -> Result<ProfilingToken, ServerError>;
        fn allocation_mode(mode: MemoryAllocationMode);
    }

    fn logger(&self) -> Arc<ServerLogger> {
        self.wgpu.logger()
    }

    fn utilities(&self) -> Arc<ServerUtilities<Self>> {
        self.utilities.clone()
    }

    fn end_profile(
        &mut self,
        stream: StreamId,
        token: ProfilingToken,
    ) -> Result<ProfileDuration, ProfileError> {
        self.wgpu.end_profile(stream, token)
    }

    #[allow(unsafe_code)]
    unsafe fn launch(
        &mut self,
        kernel: Self::Kernel,
        count: CubeCount,
        arguments: KernelArguments,
        mode: ExecutionMode,
        stream: StreamId,
    ) {
        // SAFETY: The kernel reaches the same memory as the one that the caller vouches for.
        unsafe { self.wgpu.launch(Box::new(Task(kernel)), count, arguments, mode, stream) }
    }
}
