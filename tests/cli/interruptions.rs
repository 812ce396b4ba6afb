//! Jobs that are killed, signalled, or out of room.

use std::io::Write;
use std::process::{Child, Command};
use std::thread::sleep;
use std::time::Duration;

use burn_chain::Partial;
use burn_chain::Side::Right;
use rand::{RngExt, SeedableRng};

use crate::support::*;

/// The product in the checkpoint. Panics if the file is there and is not whole.
fn saved(folder: &Folder) -> Option<Partial> {
    let product = || folder.json("c")["progress"]["product"].take();
    folder.0.join("c").exists().then(|| serde_json::from_value(product()).unwrap())
}

fn saved_len(folder: &Folder) -> usize {
    saved(folder).map_or(0, |product| product.factors() as usize)
}

/// Waits until the checkpoint has more than `factors`.
pub fn wait_past(folder: &Folder, child: &mut Child, factors: usize) {
    while child.try_wait().unwrap().is_none() && saved_len(folder) <= factors {
        sleep(Duration::from_millis(1));
    }
    assert!(saved_len(folder) > factors, "the job ended with no new checkpoint");
}

pub fn send(child: &mut Child, text: &str) {
    child.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
}

#[test]
fn a_piped_job_killed_at_random_moments_gives_the_uninterrupted_answer() {
    let mut rng = Random::seed_from_u64(40);
    for chain in [Chain::exact(41, 6, 1000), Chain::dense(42, 6, 1000)] {
        let folder = Folder::new();
        chain.save(&folder);
        for _ in 0..12 {
            let done = saved_len(&folder);
            let mut child = folder.start(&format!("{PIPED} --checkpoint-every 0"));
            send(&mut child, &chain.part(0..done + 4).text());
            wait_past(&folder, &mut child, done);
            // Each of these starts a checkpoint, so the kill lands among writes.
            for at in done + 4..done + rng.random_range(5..60) {
                send(&mut child, &chain.part(at..at + 1).text());
                sleep(Duration::from_micros(rng.random_range(0..800)));
            }
            child.kill().unwrap();
            child.wait().unwrap();
            chain.part(0..saved_len(&folder)).assert_is(&saved(&folder).unwrap(), Right);
        }
        let run = folder.piped(PIPED, chain.text());
        run.assert_says(0, "resumed");
        chain.assert_is(&run.partial(), Right);
        assert_eq!(folder.names(), [".c.lock", "c", "i.npy", "t.npy"]);
    }
}

#[test]
fn a_job_from_files_killed_at_random_moments_gives_the_uninterrupted_answer() {
    let (folder, chain) = (Folder::new(), Chain::exact(43, 4, 400_000));
    let mut rng = Random::seed_from_u64(44);
    chain.save(&folder);
    let flags = format!("{INDEXED} --checkpoint c --checkpoint-every 0 --out r.json");
    while saved_len(&folder) < chain.indices.len() {
        let done = saved_len(&folder);
        let mut child = folder.start(&flags);
        if rng.random() {
            wait_past(&folder, &mut child, done);
        }
        sleep(Duration::from_millis(rng.random_range(0..40)));
        child.kill().unwrap();
        child.wait().unwrap();
        assert!(saved_len(&folder) >= done);
    }
    folder.product(&flags).assert_says(0, "resumed");
    chain.assert_is(&folder.partial("r.json"), Right);
    assert_eq!(folder.names(), [".c.lock", "c", "i.npy", "r.json", "t.npy"]);
}

#[test]
fn a_signal_saves_the_progress_while_the_input_is_quiet() {
    // More than the pipe and the command's buffers hold, so some of it has been taken when the
    // write returns.
    let chain = Chain::exact(45, 4, 10_000);
    let padded = chain.part(0..9_000).text().replace('\n', &format!("{:400}\n", ""));
    for (signal, code) in [("INT", 130), ("TERM", 143)] {
        let folder = Folder::new();
        chain.save(&folder);
        let mut child = folder.start(&format!("{PIPED} --checkpoint-every 1e6"));
        send(&mut child, &padded);
        assert!(saved(&folder).is_none());

        let open_pipe = child.stdin.take();
        let kill = format!("kill -{signal} {}", child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        let run = Run::from(child.wait_with_output().unwrap());
        drop(open_pipe);

        let done = saved_len(&folder);
        run.assert_refused(code, &format!("interrupted after {done} factors"));
        assert!(done > 0);
        chain.part(0..done).assert_is(&saved(&folder).unwrap(), Right);
        chain.assert_is(&folder.piped(PIPED, chain.text()).partial(), Right);
    }
}

#[test]
fn a_full_disk_is_an_error_that_keeps_the_last_checkpoint() {
    let (folder, chain) = Chain::exact(46, 20, 30).in_folder();
    folder.piped(PIPED, chain.part(0..10).text()).partial();
    let (last_good, flags) = (folder.read("c"), format!("{INDEXED} --checkpoint c"));

    let run = folder.cramped(&format!("{flags} --checkpoint-every 0"));
    run.assert_refused(1, "error: cannot write the checkpoint c: File too large");
    run.assert_says(1, "the last one is kept");
    assert_eq!(folder.read("c"), last_good);
    assert_eq!(folder.names(), [".c.lock", "c", "i.npy", "t.npy"]);

    // A job that has its answer gives it, though the last checkpoint fails.
    let run = folder.cramped(&format!("{flags} --checkpoint-every 1e6"));
    run.assert_says(0, "cannot write the checkpoint");
    chain.assert_is(&run.partial(), Right);
    assert_eq!(folder.read("c"), last_good);

    let run = folder.product(&flags);
    run.assert_says(0, "resumed    after 10\n");
    chain.assert_is(&run.partial(), Right);
}

#[test]
fn a_draft_that_a_killed_job_left_is_cleared() {
    let (folder, _) = Chain::exact(47, 2, 3).in_folder();
    folder.write(".c.12345.draft", "{");
    folder.write(".c.notes.draft", "not the command's");
    folder.product(&format!("{INDEXED} --checkpoint c")).partial();
    assert_eq!(folder.names(), [".c.lock", ".c.notes.draft", "c", "i.npy", "t.npy"]);
}
