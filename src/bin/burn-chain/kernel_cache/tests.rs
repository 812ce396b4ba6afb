//! Runs are stood in for by cubecl's own cache, opened as its CUDA runtime opens it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{env, thread};

use cubecl::cache::CacheOption;
use cubecl::compilation_cache::CompilationCache;

use super::scratch::{ABANDONED_AFTER, Scratch};
use super::store::{MOST_BYTES, Store};
use super::{KernelCache, key};

/// A user's folders, which are removed when it is dropped.
struct Home(Scratch);

impl Home {
    fn new() -> Self {
        let home = Self(Scratch::new(&env::temp_dir(), &[]).unwrap());
        fs::create_dir(home.path("tmp")).unwrap();
        home
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn files(&self, folder: &str) -> Vec<PathBuf> {
        fs::read_dir(self.path(folder)).unwrap().map(|entry| entry.unwrap().path()).collect()
    }

    /// A job that needs some kernels. It checks those that it loads, and returns those that it compiles.
    fn run(&self, key: u128, kernels: &[u128]) -> Vec<u128> {
        let cache = KernelCache::open(self.path("kept"), &self.path("tmp"), key).unwrap();
        let option = CacheOption::default().name("cuda").root(cache.scratch.path());
        let mut cubecl = CompilationCache::<u128, String>::new("ptx", option);
        let mut compiled = Vec::new();
        for &kernel in kernels {
            let code = format!("kernel {kernel}\nof build {key}");
            match cubecl.get(&kernel) {
                Some(loaded) => assert_eq!(*loaded, code),
                None => {
                    cubecl.insert(kernel, code).unwrap();
                    compiled.push(kernel);
                }
            }
        }
        cache.save();
        compiled
    }
}

fn set_age(path: &Path, age: Duration) {
    File::open(path).unwrap().set_modified(SystemTime::now() - age).unwrap();
}

#[test]
fn a_kernel_is_compiled_once_for_each_key() {
    let home = Home::new();
    assert_eq!(home.run(1, &[5, 6]), [5, 6]);
    assert_eq!(home.run(2, &[5]), [5]);
    assert_eq!(home.run(1, &[6, 7]), [7]);
    assert!(home.run(1, &[5, 6, 7]).is_empty());
    assert_eq!((home.files("kept").len(), home.files("tmp").len()), (2, 0));
}

#[test]
fn a_damaged_file_is_never_loaded_and_is_replaced() {
    let home = Home::new();
    home.run(1, &[5]);
    let (store, file) = (Store(home.path("kept")), &home.files("kept")[0]);
    let whole = fs::read(file).unwrap();
    fs::write(home.path("kept").join(format!("{:032x}", 2)), &whole).unwrap();
    assert_eq!(store.load(2), None, "it is another key's file");
    for at in 0..whole.len() {
        let mut flipped = whole.clone();
        flipped[at] ^= 1;
        for damaged in [&whole[..at], &flipped] {
            fs::write(file, damaged).unwrap();
            assert_eq!(store.load(1), None, "at {at}");
        }
    }
    assert_eq!(home.run(1, &[5]), [5]);
    assert!(home.run(1, &[5]).is_empty());
}

#[test]
fn jobs_that_run_at_once_leave_one_whole_file() {
    let home = &Home::new();
    thread::scope(|scope| {
        for own in 1..=4 {
            scope.spawn(move || (home.run(1, &[0, own]), home.run(1, &[0, own + 4])));
        }
    });
    assert!(home.run(1, &[0]).is_empty());
    assert_eq!(home.files("kept").len(), 1);
}

#[test]
fn a_folder_that_cannot_be_written_only_costs_a_compilation() {
    let home = Home::new();
    fs::write(home.path("kept"), "A file is in the way, which stops even root.").unwrap();
    assert_eq!([home.run(1, &[5]), home.run(1, &[5])], [[5], [5]]);
    assert!(KernelCache::open(home.path("other"), &home.path("kept"), 1).is_err());
}

#[test]
#[cfg_attr(windows, ignore = "a file's time cannot be set through a handle that only reads")]
fn what_has_gone_longest_unused_is_removed() {
    let home = Home::new();
    home.run(1, &[5]);
    set_age(&home.files("kept")[0], Duration::from_secs(300));
    let [older, newer] = [200, 100].map(|age| {
        let path = home.path(&format!("kept/{age}"));
        File::create(&path).unwrap().set_len(MOST_BYTES / 2).unwrap();
        set_age(&path, Duration::from_secs(age));
        path
    });
    let folders = ["burn-chain-kernels-a", "burn-chain-kernels-b", "other"];
    let folders = folders.map(|name| home.path("tmp").join(name));
    for (folder, age) in folders.iter().zip([2, 0, 2]) {
        fs::create_dir(folder).unwrap();
        set_age(folder, age * ABANDONED_AFTER);
    }
    assert_eq!(home.run(1, &[5]).len() + home.run(2, &[5]).len(), 1);
    assert_eq!([older.exists(), newer.exists()], [false, true]);
    assert_eq!(folders.map(|folder| folder.exists()), [false, true, true]);
    assert!(home.run(1, &[5]).is_empty());
}

#[test]
fn a_build_is_known_by_all_its_bytes_and_not_by_its_name() {
    let home = Home::new();
    let build = |name: &str, bytes: &[u8]| {
        fs::write(home.path(name), bytes).unwrap();
        key::build(&home.path(name)).unwrap()
    };
    let mut bytes = vec![7; 5 << 20];
    let first = build("a", &bytes);
    assert_eq!(build("b", &bytes), first);
    *bytes.last_mut().unwrap() = 8;
    assert_ne!(build("a", &bytes), first);
    assert_eq!(build("loader", &bytes[..1 << 20]), None);
}
