//! What the tests stand on. Everything here blocks, and panics with the cause when it fails.

mod api;
mod audit;
mod balancer;
mod bench;
mod cluster;
mod collector;
mod command;
mod component;
mod host;
mod jobs;
mod kubelet;
mod manual;
mod metrics;
mod object_bench;
mod objects;
mod pod;
mod progress;
mod proxy;
mod recording;
mod registry;
mod screen;
mod wait;
mod web_server;

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{
        LazyLock,
        atomic::{AtomicUsize, Ordering},
    },
};

pub use api::{Api, Scope, fetch};
pub use audit::{Request, Requests};
pub use balancer::Balancer;
pub use bench::{Bench, GATED, SCRIPTED};
pub use cluster::Cluster;
pub use collector::{Collector, Span};
pub use command::{Output, installed, pintle, pintle_command, rbac, run};
pub use component::{Component, operator_dir, plugin_dir, released};
pub use host::Host;
pub use jobs::with_jobs;
pub use kubelet::Kubelet;
pub use manual::Manual;
pub use metrics::Metrics;
pub use object_bench::ObjectBench;
pub use objects::{controller, documents, yaml};
pub use pintle_testenv::User;
pub use pod::Pod;
pub use progress::condition;
pub use proxy::Proxy;
pub use recording::{MUTE, Recorded};
pub use registry::Registry;
pub use rustix::process::Signal;
pub use screen::Screen;
pub use serde_json::{Value, json};
use tempfile::TempDir;
pub use wait::{eventually, eventually_within, patiently};
pub use web_server::{Visit, WebServer};

/// A name that no other test of this run gets, such as `prefix-7`.
pub fn unique(prefix: &str) -> String {
    static NEXT: AtomicUsize = AtomicUsize::new(1);
    format!("{prefix}-{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

/// An empty folder, removed when dropped.
pub fn temp_dir() -> TempDir {
    TempDir::new_in(run_dir()).unwrap()
}

/// Asserts that a string, or a JSON string, contains each of the parts.
#[track_caller]
pub fn assert_contains(text: impl Into<Value>, parts: &[&str]) {
    let text = text.into();
    for part in parts {
        let found = text.as_str().is_some_and(|text| text.contains(part));
        assert!(found, "{part:?} is not in {text}");
    }
}

/// Calls `job` with each number below `count`, a few at a time.
pub fn in_parallel<T>(count: usize, job: impl Fn(usize) -> T + Sync) {
    let next = AtomicUsize::new(0);
    let numbers = || std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|n| *n < count);
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| numbers().for_each(|n| drop(job(n))));
        }
    });
}

/// Runs the few async parts: the HTTP client and the fault proxy.
pub fn runtime() -> &'static tokio::runtime::Runtime {
    static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| tokio::runtime::Runtime::new().unwrap());
    &RUNTIME
}

pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}

/// `target/debug/pintle`. This crate does not depend on the host, so an edit there rebuilds no test.
pub fn binary() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| {
        let path = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("pintle");
        assert!(path.exists(), "{} is missing: run `make host`", path.display());
        path
    });
    &PATH
}

/// `target/tmp`.
fn scratch_dir() -> &'static Path {
    Path::new(env!("CARGO_TARGET_TMPDIR"))
}

/// Holds this run's clusters and hosts. Shared clusters and failed tests leave their files there
/// for reading, and the next run clears them away.
fn run_dir() -> &'static Path {
    static DIR: LazyLock<PathBuf> = LazyLock::new(|| {
        let runs = scratch_dir().join("e2e");
        for run in fs::read_dir(&runs).into_iter().flatten().flatten() {
            if !run.file_name().to_string_lossy().parse().is_ok_and(is_alive) {
                // Another run may be clearing the same folder.
                let _ = fs::remove_dir_all(run.path());
            }
        }
        let dir = runs.join(std::process::id().to_string());
        fs::create_dir_all(&dir).unwrap();
        dir
    });
    &DIR
}

#[track_caller]
pub fn send_signal(process: u32, signal: Signal) {
    rustix::process::kill_process(pid(process), signal).unwrap();
}

fn is_alive(id: u32) -> bool {
    rustix::process::test_kill_process(pid(id)).is_ok()
}

pub fn pid(id: u32) -> rustix::process::Pid {
    rustix::process::Pid::from_raw(id.try_into().unwrap()).unwrap()
}
