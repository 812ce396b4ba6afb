//! Files that something else uses, changes or protects.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;

use burn_chain::Side::Right;

use crate::interruptions::{send, wait_past};
use crate::support::*;

#[test]
fn indices_that_change_during_the_job_are_an_error() {
    let (folder, chain) = Chain::exact(80, 100, 3).in_folder();
    let (table, path) = (folder.read("t.npy"), folder.0.join("i.npy"));
    let changes: [&dyn Fn(); 3] = [
        // The file keeps its size and its time of modification.
        &|| {
            let modified = path.metadata().unwrap().modified().unwrap();
            Chain::exact(81, 100, 3).save(&folder);
            fs::File::options().write(true).open(&path).unwrap().set_modified(modified).unwrap();
        },
        &|| folder.write("i.npy", ""),
        &|| fs::rename(folder.0.join("t.npy"), &path).unwrap(),
    ];
    for change in changes {
        chain.save(&folder);
        let mut child = folder.start("--table - --indices i.npy --checkpoint c");
        // The command opens the indices, then reads the table to its end, and only then reads them.
        // The table is more than a pipe holds, so the change falls between the two.
        let mut pipe = child.stdin.take().unwrap();
        pipe.write_all(&table).unwrap();
        change();
        drop(pipe);
        let run = Run::from(child.wait_with_output().unwrap());
        run.assert_refused(1, "error: i.npy: it changed while the job ran");
        assert!(!folder.0.join("c").exists());
    }
}

/// Makes a `change` once a job has begun to multiply.
fn changed_midway(folder: &Folder, chain: &Chain, flags: &str, change: impl FnOnce()) -> Run {
    let mut child = folder.start(&format!("{PIPED} --checkpoint-every 0 {flags}"));
    send(&mut child, &chain.text());
    wait_past(folder, &mut child, 0);
    change();
    Run::from(child.wait_with_output().unwrap())
}

#[test]
fn a_table_or_a_start_that_changes_during_the_job_is_an_error() {
    for name in ["t.npy", "v.npy"] {
        let (folder, chain) = Chain::exact(82, 3, 9).in_folder();
        chain.save_start(&folder);
        // The file keeps its size, so only its time can show the change.
        let mut bytes = folder.read(name);
        *bytes.last_mut().unwrap() ^= 0x80;
        let run = changed_midway(&folder, &chain, "--start v.npy", || folder.write(name, bytes));
        run.assert_refused(1, &format!("error: {name}: it changed while the job ran"));
    }
}

/// The page is dirty before the job starts, as it is after a program fills an `np.memmap`.
#[test]
#[ignore = "needs a temporary folder on a local disk"]
#[allow(unsafe_code)]
fn a_write_through_an_open_memory_map_is_an_error() {
    let (folder, chain) = Chain::exact(83, 3, 9).in_folder();
    let file = fs::File::options().read(true).write(true).open(folder.0.join("t.npy")).unwrap();
    // SAFETY: The file is this test's own, and the job only reads it.
    let mut map = unsafe { memmap2::MmapMut::map_mut(&file) }.unwrap();
    let mut flip = || *map.last_mut().unwrap() ^= 0x80;
    flip();
    let run = changed_midway(&folder, &chain, "", flip);
    run.assert_refused(1, "error: t.npy: it changed while the job ran");
}

#[test]
fn two_jobs_cannot_share_a_checkpoint() {
    let (folder, chain) = Chain::exact(84, 3, 9).in_folder();
    std::os::unix::fs::symlink("c", folder.0.join("link")).unwrap();
    let mut first = folder.start(&format!("{PIPED} --checkpoint-every 0"));
    send(&mut first, &chain.text());
    wait_past(&folder, &mut first, 0);
    for name in ["c", "link"] {
        let run = folder.product(&format!("{INDEXED} --checkpoint {name}"));
        run.assert_refused(1, &format!("the checkpoint {name} is in use by another job"));
    }
    chain.assert_is(&Run::from(first.wait_with_output().unwrap()).partial(), Right);
    chain.assert_is(&folder.piped(PIPED, chain.text()).partial(), Right);
}

#[test]
fn a_replaced_file_keeps_its_permissions_and_a_protected_one_is_refused() {
    let (folder, _) = Chain::exact(85, 3, 9).in_folder();
    let run = || folder.product(&format!("{INDEXED} --checkpoint c --out r.json"));
    let set = |name, mode| fs::set_permissions(folder.0.join(name), Permissions::from_mode(mode));
    let mode = |name| folder.0.join(name).metadata().unwrap().permissions().mode() & 0o777;
    run().assert_says(0, "factors");
    set("c", 0o600).and(set("r.json", 0o666)).unwrap();
    run().assert_says(0, "resumed");
    assert_eq!([mode("c"), mode("r.json")], [0o600, 0o666]);

    folder.write("r.json", "precious");
    for name in ["r.json", "c"] {
        set(name, 0o444).unwrap();
        run().assert_refused(1, &format!("cannot write {name}: it is write-protected"));
    }
    assert_eq!(folder.read("r.json"), b"precious");
}

/// The list lets the owner and user 1234 read and write, and no group.
#[test]
#[cfg(target_os = "linux")]
fn a_replaced_file_keeps_its_access_list() {
    let (folder, _) = Chain::exact(87, 3, 9).in_folder();
    let (path, name) = (folder.0.join("r.json"), "system.posix_acl_access");
    // After the version, each entry has a kind with its rights in the high half, and then an id.
    let entries = [[0x6_0001, !0], [0x6_0002, 1234], [0x4, !0], [0x6_0010, !0], [0x20, !0]];
    let list: Vec<_> = [2].into_iter().chain(entries.concat()).flat_map(u32::to_le_bytes).collect();
    folder.write("r.json", "old");
    xattr::set(&path, name, &list).unwrap();
    folder.product(&format!("{INDEXED} --out r.json")).assert_says(0, "factors");
    assert_eq!(xattr::get(&path, name).unwrap(), Some(list));
}

#[test]
fn a_draft_is_removed_only_when_no_job_holds_it() {
    let (folder, _) = Chain::exact(86, 3, 9).in_folder();
    let run = || folder.product(&format!("{INDEXED} --out r.json")).assert_says(0, "factors");
    let path = folder.0.join(".r.json.1.draft");
    let draft = fs::File::create(&path).unwrap();
    draft.lock().unwrap();
    run();
    assert!(path.exists());
    draft.unlock().unwrap();
    run();
    assert!(!path.exists());
}

#[test]
fn a_lock_file_that_can_only_be_read_still_serves() {
    let (folder, chain) = Chain::exact(87, 3, 9).in_folder();
    folder.write(".c.lock", "");
    fs::set_permissions(folder.0.join(".c.lock"), Permissions::from_mode(0o444)).unwrap();
    chain.assert_is(&folder.product(&format!("{INDEXED} --checkpoint c")).partial(), Right);
}
