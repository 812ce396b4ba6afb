//! A planner that is lied to about its device: the failure is an error that names its cause, and the
//! device still works.

use burn_chain_ops::{Chains, Error, Factors, Options, TiledShape, View, run, wrong_answers};
use cubecl::prelude::*;

use crate::Test;
use crate::rig::{Rig, Spec};

pub fn tests<R: Runtime>() -> Vec<Test<R>> {
    vec![
        Test::new("failures::a_kernel_that_cannot_launch_is_an_error", |mut rig| {
            rig.gpu.limits.shared_bytes = 1 << 20;
            rig.tuning.tiled.largest_size = 1024;
            rig.tuning.forced.tiled = Some(TiledShape::new([4, 1], [1, 256], 64));
            fails_and_recovers(rig, [1, 1024], "Too much shared memory");
        }),
        Test::new("failures::a_kernel_that_cannot_compile_is_an_error", |mut rig| {
            // Expanding the kernel divides by the block's width, which is zero.
            rig.tuning.tiled.largest_size = 0;
            rig.tuning.forced.tiled = Some(TiledShape::new([4, 0], [8, 8], 8));
            fails_and_recovers(rig, [1, 16], "by zero");
        }),
        Test::new("failures::a_failed_allocation_is_an_error", |mut rig| {
            let count = (rig.gpu.limits.buffer_bytes / 16) as usize + 1024;
            rig.gpu.limits.buffer_bytes = u64::MAX;
            fails_and_recovers(rig, [count, 2], "can't allocate buffer");
        }),
        Test::new("failures::a_deferred_failure_is_reported_once", |rig| {
            rig.gpu.defer_failure("it broke");
            let reported = Error::Device("in an earlier call: it broke".into());
            assert_eq!([rig.gpu.take_failure(), rig.gpu.take_failure()], [Err(reported), Ok(())]);
        }),
        Test::new("failures::the_known_answers_are_right", |rig| {
            assert_eq!(wrong_answers(&rig.gpu), Ok(Vec::new()));
        }),
    ]
}

fn fails_and_recovers<R: Runtime>(rig: Rig<R>, [count, size]: [usize; 2], cause: &str) {
    let ones = |count, size| {
        let stack = View::new(rig.upload(&[1.0]), &[count, 2, size, size], &[0; 4], rig.scalar);
        Spec::of(Factors::Stack(stack), Options::new(&[count], 2, size))
    };
    let outcome = run(&rig.gpu, &rig.tuning, &Chains::new(ones(count, size)));
    let Err(Error::Device(reason)) = outcome else { panic!("{outcome:?}") };
    assert!(reason.contains(cause) && reason.len() < 200, "{reason}");
    assert_eq!(Rig::new(rig.gpu.client.clone()).values(&ones(1, 2)), [2.0; 4]);
}
