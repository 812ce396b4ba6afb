//! The kernels that the command keeps. Only on Linux can a test choose the user's cache folder.

use std::fs;
use std::os::unix::fs::MetadataExt;

use burn_chain::Side::Right;

use crate::support::*;

/// Only CUDA keeps kernels, so on the other backends this checks that nothing is written.
#[test]
fn a_second_run_compiles_nothing_and_no_state_of_the_cache_changes_the_result() {
    for backend in backends() {
        let (folder, chain) = Chain::exact(80, 3, 200).in_folder();
        folder.write("cubecl.toml", "[compilation]\ncache = { file = 'unkeyed' }\n");
        // A file that is saved again has a new inode, because it replaces the old one by a rename.
        let run = |setting| {
            let mut command = command(program());
            command.args(product_arguments(&format!("{INDEXED} --backend {backend}")));
            command.env("BURN_CHAIN_KERNEL_CACHE", setting).env("XDG_CACHE_HOME", &folder.0);
            let run = Run::from(command.current_dir(&folder.0).output().unwrap());
            chain.assert_is(&run.partial(), Right);
            assert!(!folder.0.join("unkeyed").exists());
            let files = fs::read_dir(folder.0.join("burn-chain/kernels")).into_iter().flatten();
            let files = files.map(|file| file.unwrap().path());
            files.map(|path| (fs::metadata(&path).unwrap().ino(), path)).collect::<Vec<_>>()
        };
        if backend != "cuda" {
            assert_eq!(run("1"), []);
            continue;
        }
        assert_eq!(run("0"), []);
        let kept = run("1");
        assert_eq!((kept.len(), &run("1")), (1, &kept));
        fs::write(&kept[0].1, "This is no longer a file of kernels.").unwrap();
        assert_ne!(run("1"), kept);
    }
}
