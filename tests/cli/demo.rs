//! `burn-chain demo`.

use crate::support::{Run, backends};

/// An environment in which CUDA sees no card.
const NO_CUDA: [(&str, &str); 1] = [("CUDA_VISIBLE_DEVICES", "")];
/// One in which Vulkan's loader, old or new, finds no driver.
const NO_VULKAN: [(&str, &str); 2] =
    [("VK_ICD_FILENAMES", "/nonexistent/icd.json"), ("VK_DRIVER_FILES", "/nonexistent/icd.json")];

impl Run {
    /// The rest of the report's line that starts with `label`.
    fn field(&self, label: &str) -> &str {
        let value = self.stdout.lines().find_map(|line| line.strip_prefix(label));
        value.unwrap_or_else(|| panic!("no `{label}` in {self:#?}")).trim()
    }

    fn number(&self, label: &str) -> f64 {
        let digits = self.field(label).split(' ').next().unwrap_or_default().replace(',', "");
        digits.parse().unwrap_or_else(|_| panic!("`{label}` is no number in {self:#?}"))
    }

    fn assert_passed(&self) {
        assert_eq!(self.code, Some(0), "{self:#?}");
        assert!(self.number("error") <= self.number("tolerance"), "{self:#?}");
        assert_eq!(self.field("result"), "within tolerance");
    }
}

#[test]
fn the_demo_is_right_on_every_backend() {
    for backend in backends() {
        for length in [0, 1, 200] {
            let run = Run::new(&format!("demo --backend {backend} --length {length}"), &[]);
            run.assert_passed();
            assert_eq!(run.field("backend"), backend);
            assert_eq!(run.number("factors"), f64::from(length));
            assert_eq!(run.field("precision"), "full");
            assert!(!run.field("plan").is_empty());
            assert!(!run.field("device").is_empty());
            assert!(run.number("seconds") >= 0.0 && run.number("rate") >= 0.0);
            if length > 0 {
                assert!(run.number("error") > 0.0, "f32 cannot be exact here: {run:#?}");
                assert_eq!(run.stdout.contains("reserved"), backend != "cpu", "{run:#?}");
            }
        }
    }
}

#[test]
fn the_fast_demo_is_right_on_every_backend() {
    for backend in backends() {
        let run = Run::new(&format!("demo --backend {backend} --length 200 --precision fast"), &[]);
        run.assert_passed();
        assert_eq!(run.field("precision"), "fast");
    }
}

#[test]
fn a_length_may_have_underscores_or_an_exponent() {
    for length in ["1_0", "1e1"] {
        let run = Run::new(&format!("demo --backend cpu --length {length}"), &[]);
        run.assert_passed();
        assert_eq!(run.field("factors"), "10");
    }
}

#[test]
fn no_progress_bar_is_drawn_into_a_pipe() {
    let run = Run::new("demo --backend cpu --length 200", &[]);
    run.assert_passed();
    assert_eq!(run.stderr, "");
}

#[test]
#[cfg_attr(target_os = "macos", ignore = "Metal cannot be hidden")]
fn with_no_flags_and_no_gpu_it_sizes_a_run_for_the_cpu_and_says_why() {
    let run = Run::new("demo", &[&NO_CUDA[..], &NO_VULKAN[..]].concat());
    run.assert_passed();
    assert_eq!(run.field("backend"), "cpu (the best present)");
    assert!(run.number("factors") > 0.0);
    assert!(run.stderr.contains("cuda") && run.stderr.contains("wgpu"), "{run:#?}");
}

#[test]
fn a_software_adapter_is_never_picked_unasked() {
    let run = Run::new("demo --length 1", &NO_CUDA);
    run.assert_passed();
    assert!(!run.field("device").contains("software"), "{run:#?}");
}

#[test]
fn missing_cuda_gets_a_plain_message() {
    Run::new("demo --backend cuda", &NO_CUDA)
        .assert_refused(1, "error: the cuda backend is not available: the NVIDIA driver");
}

#[test]
#[cfg_attr(target_os = "macos", ignore = "Metal cannot be hidden")]
fn missing_wgpu_gets_a_plain_message() {
    Run::new("demo --backend wgpu", &NO_VULKAN)
        .assert_refused(1, "error: the wgpu backend is not available: no Vulkan adapter");
}

#[test]
fn bad_arguments_are_refused_by_name() {
    Run::new("", &[]).assert_refused(2, "demo");
    Run::new("demo --lenght 5", &[]).assert_refused(2, "--lenght");
    Run::new("demo --backend tpu", &[]).assert_refused(2, "cuda, wgpu, cpu");
    Run::new("demo --precision half", &[]).assert_refused(2, "full, fast");
    for length in ["-5", "1.5", "many", "1e30"] {
        Run::new(&format!("demo --length {length}"), &[])
            .assert_refused(2, "expected a whole number");
    }
}
