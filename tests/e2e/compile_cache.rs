//! A component is compiled once, and the cache of compiled code can never stop a host.

use std::{fs, os::unix::fs::MetadataExt, path::PathBuf};

use crate::rig::*;

fn running_with_its_own_cache() -> Bench {
    let bench = Bench::with(Host::new(&Cluster::shared()).private_cache());
    bench.load("");
    bench
}

fn entries(bench: &Bench) -> Vec<PathBuf> {
    let entries = fs::read_dir(bench.host.cache_dir().join("compiled")).unwrap();
    entries
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|end| end == "cwasm"))
        .collect()
}

fn restart_and_work(bench: &Bench) {
    bench.host.restart();
    bench.host.wait_until_ready(SCRIPTED);
    bench.settle();
}

#[test]
fn other_controllers_and_later_hosts_reuse_the_compiled_code() {
    let bench = running_with_its_own_cache();
    let [entry] = &entries(&bench)[..] else { panic!("{:?}", entries(&bench)) };
    // An entry is written by renaming a new file onto it. Held open, the old one keeps its inode.
    let first = fs::File::open(entry).unwrap();

    bench.load_as("second", "");
    restart_and_work(&bench);
    assert_eq!(entries(&bench).len(), 1);
    assert_eq!(fs::metadata(entry).unwrap().ino(), first.metadata().unwrap().ino());
}

#[test]
fn a_truncated_entry_is_compiled_again() {
    let bench = running_with_its_own_cache();
    bench.host.kill();
    let entry = entries(&bench).remove(0);
    let whole = fs::read(&entry).unwrap();
    fs::write(&entry, &whole[..whole.len() / 2]).unwrap();

    restart_and_work(&bench);
    assert_eq!(fs::read(&entry).unwrap().len(), whole.len());
}

#[test]
fn a_cache_that_cannot_be_written_is_done_without() {
    let host = Host::new(&Cluster::shared()).private_cache();
    // A file in the folder's place stops root too, which permissions would not.
    fs::write(host.cache_dir().join("compiled"), "").unwrap();
    let bench = Bench::with(host);
    bench.load("");
    bench.settle();
}

#[test]
fn idle_code_is_unmapped_and_comes_back_even_if_the_cache_has_lost_it() {
    let bench = Bench::with(Host::new(&Cluster::shared()).private_cache().timer("instance-idle", "200ms"));
    bench.load("");
    bench.settle();
    let is_mapped = || fs::read_to_string(format!("/proc/{}/maps", bench.host.pid())).unwrap().contains(".cwasm");
    eventually(|| assert!(!is_mapped()));
    fs::remove_file(entries(&bench).remove(0)).unwrap();
    bench.settle();
    assert_eq!(entries(&bench).len(), 0, "it was not compiled again");
}
