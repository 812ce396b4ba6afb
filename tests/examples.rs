//! Runs every example on the CPU, and checks what it prints.
//!
//! They are modules of this one program, so that burn's generic code is compiled and linked once. An
//! example that is slow without optimisation has smaller sizes under `cfg!(test)`.

#![allow(dead_code, reason = "no example's `main` is called, so that no GPU backend is compiled")]
#![allow(clippy::duplicate_mod, reason = "each example has its own copy of `support`")]

use std::cell::RefCell;
use std::{env, fs, process};

thread_local!(static PRINTED: RefCell<String> = RefCell::default());

/// The examples call this in place of the standard one.
macro_rules! println {
    ($($argument:tt)*) => {{
        let line = format!($($argument)*) + "\n";
        print!("{line}");
        crate::PRINTED.with_borrow_mut(|printed| printed.push_str(&line))
    }};
}

#[path = "../examples/backends.rs"]
mod backends;
#[path = "../examples/crf.rs"]
mod crf;
#[path = "../examples/em.rs"]
mod em;
#[path = "../examples/genome.rs"]
mod genome;
#[path = "../examples/mirror.rs"]
mod mirror;
#[path = "../examples/permutation_rnn.rs"]
mod permutation_rnn;
#[path = "../examples/strip.rs"]
mod strip;
#[path = "../examples/viswanath.rs"]
mod viswanath;

/// Runs an example with some arguments, and gives what it printed.
macro_rules! run {
    ($module:ident::$example:ident $(, $argument:expr)*) => {{
        use $module::support::Example;
        let example = $module::$example::new(&mut vec![$($argument),*]).unwrap();
        example.run::<burn::backend::Flex>("flex").unwrap();
        Printed(PRINTED.take())
    }};
}

struct Printed(String);

impl Printed {
    /// The numbers after a label, on each line that has it.
    #[track_caller]
    fn after(&self, label: &str) -> Vec<Vec<f64>> {
        let numbers = |(_, rest): (&str, &str)| {
            rest.split([' ', ',', ':', ';', '%', '[', ']']).flat_map(str::parse).collect()
        };
        let rows: Vec<_> =
            self.0.lines().filter_map(|line| line.split_once(label)).map(numbers).collect();
        assert!(!rows.is_empty(), "no line has `{label}`");
        rows
    }

    /// The first number after a label, on each line that has it.
    #[track_caller]
    fn each(&self, label: &str) -> Vec<f64> {
        self.after(label).iter().map(|numbers| numbers[0]).collect()
    }
}

#[track_caller]
fn assert_near(found: &[f64], expected: &[f64], tolerance: f64) {
    let is_near = found.iter().zip(expected).all(|(x, y)| (x - y).abs() < tolerance);
    assert!(is_near && found.len() == expected.len(), "{found:?} against {expected:?}");
}

#[test]
fn no_example_is_left_out() {
    let sections: Vec<_> = include_str!("../Cargo.toml").split("[[example]]").skip(1).collect();
    assert!(!sections.is_empty());
    for section in sections {
        let name = section.split('"').nth(1).unwrap();
        assert!(include_str!("examples.rs").contains(&format!("run!({name}::")), "{name}");
    }
}

#[test]
fn small_rotations_add_up() {
    assert_near(&run!(backends::Backends).after("make")[0], &[30.0, 60.0, 90.0], 0.015);
}

#[test]
fn the_crf_starts_from_chance_and_learns_the_transitions() {
    let printed = run!(crf::Tagging);
    let (losses, accuracies) = (printed.each("loss"), &printed.after("accuracy")[0]);
    assert_near(&losses[..1], &[5f64.ln()], 1e-3);
    assert!(losses[losses.len() - 1] < losses[0] / 2.0);
    // A word shows its tag 60% of the time, and by chance in a fifth of the rest.
    assert_near(&accuracies[1..], &[68.0], 2.0);
    assert!(accuracies[0] > accuracies[1] + 10.0);
}

#[test]
fn each_round_of_em_gains_and_the_loaded_die_is_found() {
    let printed = run!(em::Casino);
    let likelihoods = printed.each("log-likelihood");
    assert!(likelihoods.len() > 1 && likelihoods.is_sorted());
    assert_near(printed.after("then").last().unwrap(), &[0.05, 0.1, 0.7], 0.06);
}

#[test]
fn a_made_up_genome_is_cut_near_its_changes_of_state() {
    let ends = run!(genome::Genome).each(" to ");
    assert_near(&ends, &[5e3, 10e3, 15e3, 20e3, 25e3, 30e3], 300.0);
}

#[test]
fn a_genome_in_a_file_has_the_likelihood_of_a_loop() {
    let bases = ["AATGTCATTA".repeat(500), "GCCATGNCGG".repeat(500)].concat().repeat(3);
    let file = env::temp_dir().join(format!("burn-chain-{}.fa", process::id()));
    fs::write(&file, format!(">one\n{bases}\n")).unwrap();
    let printed = run!(genome::Genome, file.to_str().unwrap().into());
    fs::remove_file(file).unwrap();

    let (mut at_rich, mut expected) = (0.5, 0.0);
    for base in bases.chars() {
        let [first, second] = match base {
            'A' | 'T' => [0.3, 0.2],
            'C' | 'G' => [0.2, 0.3],
            _ => [1.0, 1.0],
        };
        let chance: f64 = at_rich * first + (1.0 - at_rich) * second;
        expected += chance.ln();
        at_rich = 0.001 + 0.998 * at_rich * first / chance;
    }
    assert_near(&printed.each("log-likelihood"), &[expected], 0.01);
    assert!(printed.each("score")[0] < expected);
    assert!(printed.0.contains("30000 bases, 1500 of them missing"));
}

#[test]
fn the_mirror_has_its_known_reflectance_and_improves() {
    let printed = run!(mirror::Mirror);
    let y = 1.5 * (2.5f64 / 1.5).powi(14);
    assert_near(&printed.each("  reflectance"), &[((y - 1.0) / (y + 1.0)).powi(2)], 1e-7);
    let means = &printed.after(" nm: ")[0];
    assert!(means[0] + 0.02 < means[1] && means[1] < 1.0);
}

#[test]
fn the_rnn_learns_to_compose_permutations() {
    let printed = run!(permutation_rnn::PermutationRnn);
    let errors = printed.each("squared error");
    assert!(errors[errors.len() - 1] < errors[0] / 100.0);
    assert!(printed.each("accuracy")[0] >= 99.0);
}

#[test]
fn the_exponents_of_a_strip_pair_up_and_a_wider_one_localises_less() {
    let printed = run!(strip::Strip);
    let lengths = printed.each("length");
    // On a line, the length is about 105 over the square of the disorder.
    assert_near(&lengths[..1], &[105.0 / 25.0], 0.5);
    assert!(lengths.len() > 1 && lengths.is_sorted_by(|narrow, wide| narrow < wide));
    assert!(printed.each("within").iter().all(|&gap| gap < 1e-8));
}

#[test]
fn viswanaths_constant_is_within_the_sampling_error() {
    let printed = run!(viswanath::Viswanath);
    let (found, steps) = (&printed.after("estimate")[0], printed.each("flex:")[0]);
    assert!(found[1] < steps.sqrt().recip());
    assert_near(&found[..1], &[1.131_988_24], 4.0 * found[1]);
}
