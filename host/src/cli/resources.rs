//! What the system lets this process have: open files and memory.

use std::{fs, path::Path};

use pintle_wasm::{MemoryLimits, Sandbox};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Each watch holds a file, and containerd starts a pod with a soft limit of 1,024.
pub(super) fn raise_file_limit() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    // macOS refuses more than its OPEN_MAX, whatever the hard limit says.
    for wanted in [maximum.unwrap_or(1 << 20), 10_240] {
        let is_enough = current.is_none_or(|current| current >= wanted);
        if is_enough || setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum }).is_ok() {
            return;
        }
    }
}

/// For a command that runs a component on the user's machine.
pub(super) fn local_sandbox() -> anyhow::Result<Sandbox> {
    Sandbox::new(pintle_testenv::tools::user_cache_dir().as_deref(), memory_limits(None))
}

/// Without a `budget`, it follows from the container's limit or the machine's size.
pub(super) fn memory_limits(budget: Option<u64>) -> MemoryLimits {
    // SAFETY: it takes a constant, and only reads.
    let pages = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) };
    let machine = (pages as u64).saturating_mul(rustix::param::page_size() as u64);
    let memberships = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let container = cgroup_limit("/sys/fs/cgroup".as_ref(), &memberships).filter(|limit| *limit < machine);
    MemoryLimits { budget: budget.unwrap_or_else(|| default_budget(machine, container)), container }
}

/// A container is the host's alone, but for its caches. A machine is shared.
fn default_budget(machine: u64, container: Option<u64>) -> u64 {
    container.map_or((machine / 8).max((machine / 2).min(2 << 30)), |limit| limit / 4 * 3)
}

/// The least limit of this process's cgroup and those above it, in version 2 or 1.
fn cgroup_limit(mount: &Path, memberships: &str) -> Option<u64> {
    let files = memberships.lines().filter_map(|line| match line.splitn(3, ':').collect::<Vec<_>>()[..] {
        [_, "", group] => Some((mount.to_owned(), group, "memory.max")),
        [_, "memory", group] => Some((mount.join("memory"), group, "memory.limit_in_bytes")),
        _ => None,
    });
    let paths = files.flat_map(|(root, group, file)| {
        Path::new(group.trim_start_matches('/')).ancestors().map(move |group| root.join(group).join(file))
    });
    paths.filter_map(|path| fs::read_to_string(path).ok()?.trim().parse().ok()).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_limit_above_the_process_counts_in_either_version_of_cgroups() {
        let mount = tempfile::tempdir().unwrap();
        let limits =
            [("pod/app/memory.max", "max\n"), ("pod/memory.max", "300\n"), ("memory/memory.limit_in_bytes", "200\n")];
        for (file, limit) in limits.map(|(file, limit)| (mount.path().join(file), limit)) {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, limit).unwrap();
        }
        let limits =
            ["0::/pod/app", "4:memory:/seen/from/the/node\n0::/", "0::/"].map(|it| cgroup_limit(mount.path(), it));
        assert_eq!(limits, [Some(300), Some(200), None]);
    }

    #[test]
    fn the_default_budget_is_most_of_a_container_or_a_part_of_a_machine() {
        assert_eq!(default_budget(64 << 30, Some(1 << 30)), 768 << 20);
        assert_eq!([2, 8, 64].map(|gib| default_budget(gib << 30, None) >> 30), [1, 2, 8]);
    }
}
