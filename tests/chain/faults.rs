//! Real failures of a wgpu device, bare and under `Fusion`. Each trial makes a device of its own.

use std::panic::{AssertUnwindSafe, catch_unwind};

use burn::backend::{Autodiff, Wgpu};
use burn::tensor::{DType, Int, Tensor};
use burn_chain::{Chain, ChainBackend, ChainError, ChainStream, Result, multi_dot};
use cubecl::future::block_on;
use cubecl::wgpu::{AutoGraphicsApi, GraphicsApi, WgpuDevice, WgpuRuntime, WgpuSetup, init_device};
use wgpu::Features;

use crate::harness::skip_unless;

type Bare = burn_cubecl::CubeBackend<WgpuRuntime, f32, i32, u32>;

pub const TRIALS: &[(&str, fn())] = &[
    ("wgpu::faults::a_kernel_that_cannot_compile", uncompiled::<Wgpu>),
    ("wgpu_bare::faults::a_kernel_that_cannot_compile", uncompiled::<Bare>),
    ("wgpu::faults::a_device_lost_before_a_gradient", lost_before_a_gradient),
    #[cfg(feature = "fusion")]
    ("wgpu::faults::a_lazy_call_that_fails", late),
    #[cfg(feature = "fusion")]
    ("wgpu::faults::a_call_after_one_with_no_repair", unrepaired),
    ("wgpu::faults::a_lost_device", lost::<Wgpu>),
    ("wgpu_bare::faults::a_lost_device", lost::<Bare>),
];

const UNCOMPILED: &str = "WGSL compilation failed for kernel";
const LOST: &str = "it may be lost";

/// A new device, without some features that its adapter tells cubecl of.
fn open(withheld: Features) -> (WgpuDevice, wgpu::Device) {
    let backend = AutoGraphicsApi::backend();
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
        backends: backend.into(),
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    });
    let adapter = block_on(instance.request_adapter(&Default::default())).unwrap();
    skip_unless(adapter.features().contains(withheld), "the adapter lacks the feature to withhold");
    let unwanted =
        withheld | Features::all_experimental_mask() | Features::MAPPABLE_PRIMARY_BUFFERS;
    let (required_features, required_limits) = (adapter.features() - unwanted, adapter.limits());
    let wanted =
        wgpu::DeviceDescriptor { required_features, required_limits, ..Default::default() };
    let (device, queue) = block_on(adapter.request_device(&wanted)).unwrap();
    let setup = WgpuSetup { instance, adapter, device: device.clone(), queue, backend };
    (init_device(setup, Default::default()), device)
}

/// Four 2×2 matrices of ones, whose product is all eights.
fn ones<B: ChainBackend>(device: &B::Device) -> Tensor<B, 3> {
    Tensor::from_floats([[[1.0; 2]; 2]; 4], device)
}

fn values<B: ChainBackend, const D: usize>(result: Result<Tensor<B, D>>) -> Vec<f32> {
    result.unwrap().into_data().to_vec().unwrap()
}

/// The error is the device's, and is one short line that names its `cause`.
#[track_caller]
fn assert_failed<T>(outcome: Result<T>, cause: &str) {
    let Err(ChainError::Device { reason, .. }) = outcome else { panic!("{:?}", outcome.err()) };
    assert!(reason.contains(cause) && reason.len() < 700 && !reason.contains('\n'), "{reason}");
}

fn panic_text(work: impl FnOnce()) -> String {
    let payload = catch_unwind(AssertUnwindSafe(work)).expect_err("it did not panic");
    *payload.downcast().expect("a panic with a message")
}

/// Kernels that read f16 do not compile on a device that lacks it.
fn uncompiled<B: ChainBackend<Device = WgpuDevice>>() {
    let (device, _) = open(Features::SHADER_F16);
    for _ in 0..2 {
        let halves = Tensor::<B, 3>::from_data([[[1.0; 2]; 2]; 4], (&device, DType::F16));
        let queued = ones::<B>(&device) * 2.0;
        assert_failed(Chain::new(halves.clone()).product::<2>(), UNCOMPILED);
        let mut stream = ChainStream::<B>::new(2, &device).unwrap();
        assert_failed(stream.push(halves).and_then(|()| stream.partial()), UNCOMPILED);

        assert_eq!(values(Chain::new(queued + 2.0).product::<2>()), [2048.0; 4]);
        B::sync(&device).unwrap();
    }
}

fn lost_before_a_gradient() {
    let (device, raw) = open(Features::empty());
    let product =
        Chain::new(ones::<Autodiff<Wgpu>>(&device).require_grad()).product::<2>().unwrap();
    raw.destroy();
    let text = panic_text(|| drop(product.backward()));
    assert!(text.starts_with("the gradient of a chain: the device failed: "), "{text}");
}

/// A chain of 256 factors. burn does not report an allocation that fails, so it is a view of no memory.
#[cfg(feature = "fusion")]
fn missing(device: &WgpuDevice, raw: &wgpu::Device) -> Tensor<Wgpu, 4> {
    let too_many = raw.limits().max_storage_buffer_binding_size as usize / 4096 + 1;
    Tensor::empty([too_many, 256, 2, 2], device).narrow(0, 0, 1)
}

/// The first call launches no repair, so the second may have kernels to compile, and waits too.
#[cfg(feature = "fusion")]
fn unrepaired() {
    let (device, raw) = open(Features::empty());
    let software = Wgpu::<f32>::chain_limits(&device).unwrap().loops < usize::MAX;
    skip_unless(software, "on a card, so short a call always launches its repair");
    let halves = Tensor::<Wgpu, 4>::from_floats([[[[0.5; 2]; 2]; 256]], &device);
    assert_eq!(values(Chain::new(halves).product::<3>()), [0.5; 4]);
    assert_failed(Chain::new(missing(&device, &raw)).product::<3>(), "couldn't find resource");
}

/// A call like one that has run does not wait, so its failure comes from whatever follows it.
#[cfg(feature = "fusion")]
fn late() {
    use burn::tensor::backend::Backend;
    const CAUSE: &str = "in an earlier call: couldn't find resource";

    let (device, raw) = open(Features::empty());
    let missing = || missing(&device, &raw);
    let chain = |factor: [[f32; 2]; 2]| Tensor::<Wgpu, 4>::from_floats([[factor; 256]], &device);
    // Both sound chains need a repair, so they compile every kernel of their kind.
    let sound = || chain([[0.25, 0.75], [0.0, 1.0]]);
    let far = || chain([[100.0, -100.0], [-100.0, 0.0]]);
    let product = |factors| Chain::new(factors).product::<3>();
    let fail_late = || {
        assert!((values(product(sound()))[1] - 1.0).abs() < 1e-5);
        assert!(values(product(missing())).iter().all(|value| value.is_nan()));
    };

    fail_late();
    assert_failed(product(sound()), CAUSE);
    fail_late();
    let synced = Wgpu::<f32>::sync(&device).unwrap_err().to_string();
    assert!(synced.contains(CAUSE), "{synced}");

    let total = |factors| {
        let zeros = Tensor::<Wgpu, 2>::from_floats([[0.0; 2]], &device);
        Chain::new(factors).log_space().total_f64(zeros.clone(), zeros)
    };
    let before = total(far()).unwrap();
    assert!((before[0] - 25_600.0).abs() < 1e-2, "{before:?}");
    assert_failed(total(missing()), CAUSE);
    assert_eq!(total(far()), Ok(before));
}

fn lost<B: ChainBackend<Device = WgpuDevice>>() {
    let (device, raw) = open(Features::empty());
    let (table, indices) = (ones::<B>(&device), Tensor::<B, 1, Int>::from_ints([0, 1], &device));
    let (start, matrix) = (Tensor::from_floats([1.0; 2], &device), table.clone().narrow(0, 0, 1));
    let streams = [true, false].map(|indexed| {
        let mut stream = ChainStream::indexed(table.clone()).unwrap();
        if indexed { stream.push_indices(&[0, 1]) } else { stream.push(table.clone()) }.unwrap();
        assert!(stream.partial().unwrap().log_sum() > 0.0);
        stream
    });
    let fresh = ChainStream::<B>::new(2, &device).unwrap();
    let scaled = Chain::new(table.clone()).scaled_product::<2>().unwrap();
    assert_eq!(scaled.exponents(), [4, 4]);
    raw.destroy();

    // What wgpu says depends on what it is first asked to do.
    for mut stream in streams {
        assert_failed(stream.partial(), "");
    }
    assert_failed(fresh.start(start), LOST);
    assert_failed(Chain::indexed(table, indices).product::<2>(), "");
    assert_failed(multi_dot(vec![matrix.clone(), matrix.narrow(2, 0, 1)]), "");
    let text = panic_text(|| drop(scaled.exponents()));
    assert!(text.starts_with("the device failed: "), "{text}");
}
