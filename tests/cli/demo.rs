//! `burn-chain demo`.

use crate::support::{Run, backends};

/// An environment in which CUDA sees no card.
const NO_CUDA: [(&str, &str); 1] = [("CUDA_VISIBLE_DEVICES", "")];
/// One in which Vulkan's loader, old or new, finds no driver.
const NO_VULKAN: [(&str, &str); 2] =
    [("VK_ICD_FILENAMES", "/nonexistent/icd.json"), ("VK_DRIVER_FILES", "/nonexistent/icd.json")];
const BOTH: [&str; 2] = ["orthogonal", "mixing"];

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

    /// Each chain's part of the report, as if it had run alone.
    fn chains(&self) -> Vec<Run> {
        let alone =
            |part: &str| Run { code: self.code, stdout: part.into(), stderr: String::new() };
        self.stdout.split("\n\n").skip(1).map(alone).collect()
    }

    fn assert_passed(&self, names: &[&str]) {
        assert_eq!((self.code, self.chains().len()), (Some(0), names.len()), "{self:#?}");
        for (chain, name) in self.chains().iter().zip(names) {
            assert!(chain.field("chain").starts_with(name), "{self:#?}");
            assert!(chain.number("error") <= chain.number("tolerance"), "{self:#?}");
            assert_eq!(chain.field("result"), "within tolerance");
        }
    }
}

#[test]
fn the_demo_is_right_on_every_backend() {
    for backend in backends() {
        for length in [0, 1, 200] {
            let run = Run::new(&format!("demo --backend {backend} --length {length}"), &[]);
            run.assert_passed(&BOTH);
            assert_eq!(run.field("backend"), backend);
            assert_eq!(run.field("precision"), "full");
            assert!(!run.field("device").is_empty());
            for (chain, name) in run.chains().iter().zip(BOTH) {
                assert_eq!(chain.number("factors"), f64::from(length));
                assert!(!chain.field("plan").is_empty());
                assert!(chain.number("seconds") >= 0.0 && chain.number("rate") >= 0.0);
                // The mixing chain's table is exact, and so is one factor of it.
                if length > u32::from(name == "mixing") {
                    assert!(chain.number("error") > 0.0, "f32 cannot be exact here: {run:#?}");
                    assert_eq!(chain.stdout.contains("reserved"), backend != "cpu", "{run:#?}");
                }
            }
        }
    }
}

#[test]
fn the_fast_demo_is_right_on_every_backend() {
    for backend in backends() {
        let run = Run::new(&format!("demo --backend {backend} --length 200 --precision fast"), &[]);
        run.assert_passed(&BOTH);
        assert_eq!(run.field("precision"), "fast");
    }
}

#[test]
fn a_length_may_have_underscores_or_an_exponent() {
    for length in ["1_0", "1e1"] {
        let run = Run::new(&format!("demo --chain mixing --backend cpu --length {length}"), &[]);
        run.assert_passed(&["mixing"]);
        assert_eq!(run.field("factors"), "10");
    }
}

#[test]
fn no_progress_bar_is_drawn_into_a_pipe() {
    let run = Run::new("demo --chain orthogonal --backend cpu --length 200", &[]);
    run.assert_passed(&["orthogonal"]);
    assert_eq!(run.stderr, "");
}

#[test]
#[cfg_attr(target_os = "macos", ignore = "Metal cannot be hidden")]
fn with_no_flags_and_no_gpu_it_sizes_a_run_for_the_cpu_and_says_why() {
    let run = Run::new("demo", &[&NO_CUDA[..], &NO_VULKAN[..]].concat());
    run.assert_passed(&BOTH);
    assert_eq!(run.field("backend"), "cpu (the best present)");
    assert!(run.number("factors") > 0.0);
    assert!(run.stderr.contains("cuda") && run.stderr.contains("wgpu"), "{run:#?}");
}

#[test]
fn a_software_adapter_is_never_picked_unasked() {
    let run = Run::new("demo --chain mixing --length 1", &NO_CUDA);
    run.assert_passed(&["mixing"]);
    assert!(!run.field("device").contains("software"), "{run:#?}");
}

/// Mesa's drivers look for a Wayland compositor, whose library complains of having no runtime folder.
#[test]
fn with_no_desktop_it_prints_only_its_own_lines() {
    let no_desktop = [NO_CUDA[0], ("XDG_RUNTIME_DIR", ""), ("WAYLAND_DISPLAY", "")];
    let run = Run::new("demo --chain mixing --length 1", &no_desktop);
    run.assert_passed(&["mixing"]);
    assert!(run.stderr.lines().all(|line| line.starts_with("note: ")), "{run:#?}");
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

/// cubecl panics, which is printed first, and the command ends with an error that gives the cause.
#[test]
fn a_wgpu_card_that_is_not_there_is_an_error() {
    let mut command = crate::support::command(crate::support::program());
    command
        .args(["demo", "--backend", "wgpu"])
        .env("CUBECL_WGPU_DEFAULT_DEVICE", "DiscreteGpu(99)");
    let output = command.output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    let error = said.split_once("error: the wgpu backend is not available: ").map(|parts| parts.1);
    assert!(error.is_some_and(|cause| cause.contains("No Discrete GPU")), "{said}");
    assert_eq!(output.status.code(), Some(1));
}

#[test]
fn bad_arguments_are_refused_by_name() {
    Run::new("", &[]).assert_refused(2, "demo");
    Run::new("demo --lenght 5", &[]).assert_refused(2, "--lenght");
    Run::new("demo --backend tpu", &[]).assert_refused(2, "cuda, wgpu, cpu");
    Run::new("demo --chain random", &[]).assert_refused(2, "orthogonal, mixing");
    Run::new("demo --precision half", &[]).assert_refused(2, "full, fast");
    for length in ["-5", "1.5", "many", "1e30"] {
        Run::new(&format!("demo --length {length}"), &[])
            .assert_refused(2, "expected a whole number");
    }
}
