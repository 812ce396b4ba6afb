//! An engine that is lied to about its device: the failure is an error, and the device still works.

use burn_chain_ops::{Chains, CubeShape, Engine, Error, Job, Scalar, View, Yield};
use cubecl::prelude::*;

use crate::Test;
use crate::support::{plain, upload};

pub fn tests<R: Runtime>() -> Vec<Test<R>> {
    vec![
        (
            "failures::a_kernel_that_cannot_launch_is_an_error".into(),
            Box::new(too_much_shared_memory),
        ),
        ("failures::a_kernel_that_cannot_compile_is_an_error".into(), Box::new(impossible_shape)),
        ("failures::a_failed_allocation_is_an_error".into(), Box::new(too_large_a_buffer)),
    ]
}

/// `count` chains of two matrices of ones.
fn ones<R: Runtime>(engine: &Engine<R>, count: usize, size: usize) -> Chains {
    let one = upload(engine, &[1.0], Scalar::F32);
    Chains::new(View::new(one, &[count, 2, size, size], &[0; 4], Scalar::F32), None, &[count])
}

fn fails_and_recovers<R: Runtime>(engine: Engine<R>, count: usize, size: usize) {
    let outcome = engine.run(&Job::new(ones(&engine, count, size), Yield::Last));
    assert!(matches!(outcome, Err(Error::Device(_))), "{outcome:?}");
    let honest = Engine::new(engine.client().clone());
    assert_eq!(plain(&honest, &ones(&honest, 1, 2)), [2.0; 4]);
}

fn too_much_shared_memory<R: Runtime>(mut engine: Engine<R>) {
    engine.tuning.cube_size = 1024;
    engine.limits.shared_bytes = 1 << 20;
    engine.tuning.cube_shape = Some(CubeShape::new([4, 1], [1, 256], 64));
    fails_and_recovers(engine, 1, 1024);
}

fn impossible_shape<R: Runtime>(mut engine: Engine<R>) {
    // Expanding the kernel divides by the block's width, which is zero.
    engine.tuning.cube_size = 0;
    engine.tuning.cube_shape = Some(CubeShape::new([4, 0], [8, 8], 8));
    fails_and_recovers(engine, 1, 16);
}

fn too_large_a_buffer<R: Runtime>(mut engine: Engine<R>) {
    let count = (engine.limits.buffer_bytes / 16) as usize + 1024;
    engine.limits.buffer_bytes = u64::MAX;
    fails_and_recovers(engine, count, 2);
}
