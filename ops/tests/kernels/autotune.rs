//! Autotuning, forced on small inputs. cubecl keeps its cache beside the nearest `Cargo.toml` and
//! reads it once, so each step is a child process in a folder of its own.

use std::path::{Path, PathBuf};
use std::{env, fs};

use cubecl::prelude::*;

use crate::exact::{assert_close, positive};
use crate::rig::Rig;
use crate::{Test, run_child};

const NAME: &str = "autotune::is_cached_and_changes_no_bit";
/// A child finds the sizes that it multiplies in this variable.
const CHILD: &str = "BURN_CHAIN_AUTOTUNE_SIZES";
const WINNER: &str = "\"fastest_index\":";

pub fn tests<R: Runtime>(runtime: &str) -> Vec<Test<R>> {
    let whole_name = format!("{runtime}::{NAME}");
    let test = move |mut rig| match env::var(CHILD) {
        Ok(sizes) => sizes.split(',').for_each(|size| compare(&mut rig, size.parse().unwrap())),
        Err(_) => run_children(&whole_name),
    };
    vec![Test::new(NAME, test)]
}

/// It compares a product before tuning, the one that tunes, and one of another length after it.
fn compare<R: Runtime>(rig: &mut Rig<R>, size: usize) {
    // No measured device leaves its processors unsaid.
    rig.gpu.limits.processors = None;
    for length in [37, 21] {
        let values = positive(5, length, size);
        let spec = rig.stack(&values, 1, size);
        rig.tuning.autotune_work = u64::MAX;
        let untuned = rig.values(&spec);
        assert_close(&untuned, &values, rig.scalar);
        rig.tuning.autotune_work = 0;
        assert!(rig.values(&spec) == untuned, "size {size}, length {length}");
    }
}

fn cache_file(folder: &Path) -> Option<PathBuf> {
    fs::read_dir(folder).ok()?.map(|entry| entry.unwrap().path()).find_map(|path| {
        let ours = path.file_name()?.to_str()?.starts_with("burn-chain");
        if ours { Some(path) } else { cache_file(&path) }
    })
}

fn run_children(name: &str) {
    let folder = env::temp_dir().join(format!("burn-chain-{}-{}", std::process::id(), &name[..4]));
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("Cargo.toml"), "").unwrap();
    let run = |sizes: &str, switch: &str| {
        run_child(name, |child| {
            child.current_dir(&folder).env(CHILD, sizes).env("BURN_CHAIN_AUTOTUNE", switch)
        });
    };

    run("3", "0");
    assert_eq!(cache_file(&folder), None, "it was turned off");

    run("3,17", "1");
    let file = cache_file(&folder).expect("tuning leaves a cache");
    let cache = fs::read_to_string(&file).unwrap();
    assert_eq!(cache.matches(WINNER).count(), 2, "one for each size, whatever the length: {cache}");
    assert_eq!(cache.matches("\"Ok\"").count(), 8, "four shapes of each were timed: {cache}");

    // Another candidate wins whatever the timing said, and then one that does not exist.
    for (winner, sizes) in [(1, "3,17"), (99, "3")] {
        let replace = |rest: &str| format!("{WINNER}{winner}{}", &rest[1..]);
        let (head, entries) = cache.split_once(WINNER).unwrap();
        let edited = head.to_owned() + &entries.split(WINNER).map(replace).collect::<String>();
        fs::write(&file, &edited).unwrap();
        run(sizes, "1");
        assert_eq!(fs::read_to_string(&file).unwrap(), edited, "it was timed again");
    }
    fs::remove_dir_all(folder).unwrap();
}
