//! A training loop needs one bound, for the op on its backend and on the inner one.

use burn::backend::Autodiff;
use burn::backend::autodiff::checkpoint::strategy::BalancedCheckpointing;
use burn_chain::{AutodiffChainBackend, ChainExt};

use crate::driver::*;

tests![takes_a_step, takes_a_step_under_balanced_checkpointing];

/// For a backend that differentiates by itself.
#[cfg(all(feature = "dispatch", feature = "flex"))]
pub fn tests_without_a_wrapper<B: AutodiffChainBackend>() -> Vec<crate::harness::Test<B>> {
    let path = concat!(module_path!(), "::takes_a_step");
    vec![crate::harness::Test {
        path,
        run: |rig| {
            check_step::<B>(&rig.device);
            Ok(())
        },
    }]
}

fn takes_a_step<B: ChainBackend>(rig: &Rig<B>) {
    check_step::<Autodiff<B>>(&rig.device);
}

fn takes_a_step_under_balanced_checkpointing<B: ChainBackend>(rig: &Rig<B>) {
    check_step::<Autodiff<B, BalancedCheckpointing>>(&rig.device);
}

fn forward<B: ChainBackend>(parameters: Tensor<B, 4>) -> Tensor<B, 3> {
    parameters.tanh().chain_product()
}

/// Differentiates the sum of the products' entries, and then validates on the inner backend.
fn check_step<B: AutodiffChainBackend>(device: &B::Device) {
    let case = Spec { batch: &[2], ..Spec::new(Source::Stack, Ask::Product, Side::Right) }.draw();
    let data = burn::tensor::TensorData::new(case.float(FACTORS).values.clone(), [2, 5, 3, 3]);
    let parameters = Tensor::<B, 4>::from_data(data, (device, DType::F32)).require_grad();

    let products = forward(parameters.clone());
    let gradient = parameters.grad(&products.backward()).expect("a gradient");
    let inner: Tensor<B::InnerBackend, 4> = parameters.inner();
    let validated: Tensor<B::InnerBackend, 3> = inner.clone().tanh().chain_product();
    judge(case, values(inner.tanh()), [values(products), values(validated)], values(gradient));
}

/// The factors are the device's own, since `tanh` differs between devices.
fn judge(mut case: Case, factors: Vec<f64>, products: [Vec<f64>; 2], gradient: Vec<f64>) {
    case.float_mut(FACTORS).values = factors.clone();
    case.upstream.values.fill(1.0);
    let reference = Reference::new(&case);
    for products in products {
        let products = Array::new(&[2, 3, 3], products, DType::F32);
        reference.values().assert_holds(&products, "the products", &case);
    }
    let by_factor =
        gradient.iter().zip(factors).map(|(gradient, tanh)| gradient / (1.0 - tanh * tanh));
    let by_factor = Array::new(&[2, 5, 3, 3], by_factor.collect(), DType::F32);
    let [expected, ..] = reference.differences();
    expected.expect("the factors are tracked").assert_holds(&by_factor, "the gradient", &case);
}
