//! What `ComplexChain` and `multi_dot` make of tensors that plain data cannot describe: views, and
//! those on another device.

use burn_chain::{Complex, ComplexChain, multi_dot};

use crate::support::*;

tests![may_be_views, on_two_devices_are_refused, too_large_for_the_device_are_refused];

/// A row that is repeated, and a slice with NaN beside it.
fn may_be_views<B: ChainBackend>(rig: &Rig<B>) {
    let repeated = rig.floats(vec![1.0, 2.0], [1, 2], DType::F32).expand(Shape::new([3, 2]));
    let padded = vec![f64::NAN, 3.0, 4.0, f64::NAN, 5.0, 6.0];
    let sliced = rig.floats(padded, [2, 3], DType::F32).narrow(1, 1, 2);
    assert_eq!(values(multi_dot(vec![repeated, sliced]).unwrap()), [13.0, 16.0].repeat(3));
}

fn on_two_devices_are_refused<B: ChainBackend>(rig: &Rig<B>) -> Outcome {
    let other = rig.elsewhere()?;
    let product = multi_dot([rig, &other].map(|rig| rig.shaped(&abc()[..1], [2, 2])).into());
    assert_refused!(product, ChainError::DeviceMismatch { .. }, ["`factors`"]);
    let chain = ComplexChain::new(Complex { re: rig.stack(&abc()), im: other.stack(&abc()) });
    assert_refused!(chain.product::<2>(), ChainError::DeviceMismatch { .. }, ["`factors.im`"]);
    Ok(())
}

/// Each would take 256 TiB or more.
fn too_large_for_the_device_are_refused<B: ChainBackend>(rig: &Rig<B>) -> Outcome {
    rig.needs_views()?;
    let ones = |shape| rig.floats(vec![1.0], [1, 1], DType::F32).expand(Shape::new(shape));
    let outer = multi_dot::<B, 2>(vec![ones([1 << 23, 1]), ones([1, 1 << 23])]);
    assert_refused!(outer, ChainError::TooLarge { .. }, ["the result is too large"]);
    let copied = multi_dot::<B, 2>(vec![ones([1, 1 << 23]), ones([1 << 23, 1 << 23])]);
    assert_refused!(copied, ChainError::TooLarge { .. }, ["the copy of a factor is too large"]);

    let re = rig.repeated(Matrix::identity(1 << 8), 1 << 28, DType::F32);
    let chain = ComplexChain::indexed(Complex { im: re.clone(), re }, rig.indices(&[0], [1]));
    assert_refused!(
        chain.product::<2>(),
        ChainError::TooLarge { .. },
        ["real form of the factors"]
    );
    Ok(())
}
