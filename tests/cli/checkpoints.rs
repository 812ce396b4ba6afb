//! What a checkpoint resumes, and what it refuses.

use burn_chain::Side::Right;
use serde_json::json;

use crate::support::*;

/// Three factors of the job in `a_checkpoint_of_version_1_resumes`.
const VERSION_1: &str = include_str!("fixtures/checkpoint-1.json");
/// The same, with a `Partial` of version 2.
const LATEST: &str = include_str!("fixtures/checkpoint-1-partial-2.json");

#[test]
fn a_checkpoint_of_version_1_resumes() {
    let folder = Folder::new();
    folder.write("t.npy", npy::array("<f4", &[2, 2, 2], &[1., 1., 0., 1., 1., 0., 1., 1.]));
    assert_eq!(plain(&folder.piped(PIPED, "0 1 1\n").partial()), [3.0, 1.0, 2.0, 1.0]);
    let without_stamp = LATEST.replace(r#""stamp":null,"#, "");
    assert_eq!(String::from_utf8(folder.read("c")).unwrap(), without_stamp);

    for checkpoint in [VERSION_1, LATEST] {
        folder.write("c", checkpoint);
        let run = folder.piped(PIPED, "0 1 1 0");
        run.assert_says(0, "resumed    after 3\n");
        assert_eq!(plain(&run.partial()), [3.0, 4.0, 2.0, 3.0]);
    }
}

#[test]
fn a_pipe_that_ends_within_an_index_can_be_replayed() {
    let (folder, chain) = Chain::exact(33, 4, 20).in_folder();
    let mut cut = chain.part(0..11);
    cut.indices[10] = (cut.indices[10] + 1) % 7;
    cut.assert_is(&folder.piped(PIPED, cut.text().trim_end()).partial(), Right);
    let run = folder.piped(PIPED, chain.text());
    run.assert_says(0, "resumed    after 10\n");
    chain.assert_is(&run.partial(), Right);
}

#[test]
fn a_job_goes_on_from_the_middle_of_a_file_once_it_has_checked_the_start() {
    let chain = Chain::exact(30, 5, 50);
    for source in [INDEXED, "--factors f.npy"] {
        let (folder, flags) = (Folder::new(), format!("{source} --checkpoint c"));
        let finished = |chain: &Chain| {
            chain.save(&folder);
            chain.save_factors(&folder);
            chain.assert_is(&folder.product(&flags).partial(), Right);
            let checkpoint = folder.json("c");
            std::fs::remove_file(folder.0.join("c")).unwrap();
            checkpoint
        };
        let (mut middle, end) = (finished(&chain.part(0..21)), finished(&chain));
        middle["job"] = end["job"].clone();
        middle["stamp"] = json!("178 5243 1767139200.000000000");
        folder.write("c", middle.to_string());
        let run = folder.product(&flags);
        run.assert_says(0, "resumed    after 21\n");
        chain.assert_is(&run.partial(), Right);
        assert_eq!(folder.json("c")["progress"]["digest"], end["progress"]["digest"]);

        // The file is untouched since this finished checkpoint was made, and is still read again.
        let mut other = folder.json("c");
        other["progress"]["digest"] = middle["progress"]["digest"].take();
        folder.write("c", other.to_string());
        folder.product(&flags).assert_refused(1, "differs in the first 50 factors");
    }
}

#[test]
fn a_finished_checkpoint_gives_the_result_on_any_backend_and_in_any_form() {
    let (folder, chain) = Chain::exact(31, 4, 40).in_folder();
    folder.product(&format!("{INDEXED} --checkpoint c --out r.npy")).assert_says(0, "factors");
    for backend in backends() {
        let run = folder.product(&format!("{INDEXED} --checkpoint c --backend {backend}"));
        run.assert_says(0, "resumed    after 40\n");
        chain.assert_is(&run.partial(), Right);
    }
}

#[test]
fn other_options_or_inputs_are_refused_by_name() {
    let (folder, chain) = Chain::exact(32, 4, 40).in_folder();
    chain.save_factors(&folder);
    folder.product(&format!("{INDEXED} --checkpoint c")).partial();
    let saved = folder.read("c");
    let refused = |flags: &str, message: &str| {
        folder.product(&format!("{flags} --checkpoint c")).assert_refused(1, message);
        assert_eq!(folder.read("c"), saved);
    };

    refused(&format!("{INDEXED} --side left"), "c was made with --side right, not --side left;");
    refused(&format!("{INDEXED} --dtype f64"), "with --dtype f32, not --dtype f64;");
    refused(&format!("{INDEXED} --precision fast"), "--precision full, not --precision fast;");
    refused(&format!("{INDEXED} --one-based"), "indices from 0, not --one-based;");
    refused("--factors f.npy", "--table, not --factors;");

    chain.part(0..39).save(&folder);
    refused(INDEXED, "a chain of 40 factors, not 39;");
    Chain::exact(32, 3, 40).save(&folder);
    refused(INDEXED, "4×4 matrices, not 3×3 matrices");
    let mut other = chain.clone();
    other.table[6][0] += 1.0;
    other.save(&folder);
    refused(INDEXED, "with another table;");

    // One index changes, and the file keeps its size and its time of modification.
    let path = folder.0.join("i.npy");
    let modified = path.metadata().unwrap().modified().unwrap();
    let mut other = chain.clone();
    other.indices[17] = (other.indices[17] + 1) % 7;
    other.save(&folder);
    std::fs::File::options().write(true).open(path).unwrap().set_modified(modified).unwrap();
    refused(INDEXED, "i.npy differs in the first 40 factors");
    folder.piped(PIPED, other.text()).assert_refused(1, "standard input differs in the first 40");
    folder.piped(PIPED, chain.part(0..9).text()).assert_refused(1, "ends after 9 of its 40");
}

#[test]
fn a_damaged_checkpoint_is_refused_and_left_alone() {
    let folder = Folder::new();
    folder.write("t.npy", npy::array("<f4", &[2, 2, 2], &[1., 1., 0., 1., 1., 0., 1., 1.]));
    for (contents, message) in [
        ("", "is damaged, or is no checkpoint"),
        ("some notes", "is damaged, or is no checkpoint"),
        (&VERSION_1[..VERSION_1.len() / 2], "is damaged, or is no checkpoint"),
        (r#"{"checkpoint":2}"#, "has format version 2, expected 1"),
        (&VERSION_1.replace("0.75", "0.76"), "does not match its checksum"),
        (&VERSION_1.replace(r#""factors":3"#, r#""factors":2"#), "does not match its checksum"),
    ] {
        folder.write("c", contents);
        folder.piped(PIPED, "0 1 1 0").assert_refused(1, message);
        assert_eq!(folder.read("c"), contents.as_bytes());
    }
}
