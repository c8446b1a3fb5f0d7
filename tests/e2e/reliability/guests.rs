//! Guests that misbehave at scale or at awkward times, on machines that are short of something.

use std::{
    fs,
    os::unix::{fs::PermissionsExt, process::CommandExt},
    time::SystemTime,
};

use rustix::process::{Resource, Rlimit, setrlimit};

use super::{breaches, count};
use crate::rig::*;

fn assert_probes_pass(host: &Host) {
    assert_eq!(["/healthz", "/readyz"].map(|path| host.get("health", path).0), [200, 200]);
}

#[test]
fn a_guest_that_spins_in_its_start_function_is_timed_out_and_probes_stay_live() {
    let bench = Bench::running("");
    bench.write("{limits: {timeout: 1s}, config: {onStart: [spin]}}");
    bench.host.wait_for_problem(SCRIPTED, &["cannot load the reconciler", "timed out after 1s"]);

    bench.write("{limits: {timeout: 1h}, config: {onStart: [{log: starting to spin}, spin]}}");
    bench.host.wait_for_log(&["starting to spin"]);
    assert_probes_pass(&bench.host);
    bench.settle();
    // A mended manifest does not wait out the hour.
    bench.load("");
}

#[test]
fn a_guest_blocked_in_a_host_call_is_timed_out_and_probes_stay_live() {
    let proxy = Proxy::to(&Cluster::shared());
    let bench = Bench::with(Host::new(&Cluster::shared()).through(&proxy).timer("request-timeout", "1h"));
    bench.load("{workers: 2, limits: {timeout: 2s}}");
    proxy.freeze("configmaps/silent");
    let blocked = bench.widget("blocked", "steps: [{liveGet: {kind: ConfigMap, name: silent}}]");
    eventually(|| assert!(!proxy.requests("configmaps/silent").is_empty()));
    assert_probes_pass(&bench.host);
    bench.settle();

    bench.host.wait_for_log(&[r#""name":"blocked""#, "timed out after 2s"]);
    proxy.heal();
    bench.reconciled(&blocked);
}

#[test]
fn a_panic_on_one_object_in_a_hundred_backs_off_that_key_alone() {
    let bench = Bench::running("{workers: 4, config: {onReconcile: [writeStatus]}}");
    for n in 0..100 {
        let steps = if n == 37 { "[{panic: the odd one out}]" } else { "[]" };
        bench.widget(&format!("w{n}"), &format!("{{value: {n}, steps: {steps}}}"));
    }
    eventually(|| assert!(bench.api.list("Widget").iter().all(|it| it["status"]["value"] == it["spec"]["value"])));

    let last = bench.host.wait_for_log(&["reconcile failed", r#""retryIn":"320ms""#]);
    assert_contains(last["message"].clone(), &["the odd one out"]);
    assert_contains(last["backtrace"].clone(), &["fixture_scripted::steps::panic_with"]);
    assert!(bench.host.log_lines(&["reconcile failed"]).iter().all(|line| line["name"] == "w37"));
    assert_eq!(bench.host.controller(SCRIPTED)["failing"], 1);
}

#[test]
fn endless_recursion_and_growth_are_logged_with_their_cause_and_a_named_backtrace() {
    let bench = Bench::running("limits: {memory: 16Mi}");
    for (name, steps, cause, function) in [
        ("deep", "[overflowStack]", "call stack exhausted", "steps::recurse"),
        ("large", "[{allocateMib: 1024}]", "memory limit of 16777216 bytes (limits.memory)", "fixture_scripted::steps"),
    ] {
        bench.widget(name, &format!("steps: {steps}"));
        let line = bench.host.wait_for_log(&[&format!(r#""name":"{name}""#), r#""retryIn":"20ms""#]);
        assert_contains(line["message"].clone(), &[cause]);
        assert_contains(line["backtrace"].clone(), &[function]);
    }
    assert!(breaches(&bench, "memory") >= 3.0);
    assert!(count(&bench, "pintle_guest_memory_bytes") <= f64::from(16 << 20));
}

/// Runs the fixture `wasi`, which takes its controller's name for the namespace to watch.
fn with_wasi() -> Bench {
    let bench = Bench::with(Host::new(&Cluster::shared()).env("SECRET", "not for guests"));
    bench.host.write("wasi.wasm", Component::fixture("wasi"));
    let spec = r#"
        reconciler: {file: wasi.wasm}
        limits: {timeout: 2s}
        grants: [{apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}]
    "#;
    bench.host.write_manifest(&bench.api.namespace, &yaml(spec));
    bench.host.wait_until_ready(&bench.api.namespace);
    bench
}

#[test]
fn wasi_gives_clocks_random_bytes_and_the_log_and_nothing_else() {
    let bench = with_wasi();
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let before = now();
    let [first, second] = ["a", "b"].map(|name| {
        bench.config_map(name, "");
        bench.wait_for(json!({"name": name}))
    });
    assert!((before..=now()).contains(&first["seconds"].as_u64().unwrap()), "{first}");
    assert!(first["sleptMs"].as_u64().unwrap() >= 20, "{first}");
    assert_ne!(first["random"], second["random"]);
    assert_eq!(Vec::from_iter(first["has"].as_object().unwrap().values()), [false; 7], "{first}");
    assert_eq!(bench.host.wait_for_log(&["a line with no end", r#""name":"a""#])["level"], "warn");
}

#[test]
fn wasi_is_no_way_around_the_limits_on_time_and_handles() {
    let bench = with_wasi();
    for (name, cause) in [("sleep", "timed out after 2s"), ("hoard", "trapped")] {
        bench.config_map(name, "");
        bench.host.wait_for_log(&[&format!(r#""name":"{name}""#), "reconcile failed", cause]);
    }
    assert_probes_pass(&bench.host);
}

/// Restarts the host, with `confine` run in its process first.
fn restart_confined(host: &Host, confine: fn() -> rustix::io::Result<()>) {
    let mut command = host.command();
    // SAFETY: each `confine` only makes system calls, which is sound between fork and exec.
    unsafe { command.pre_exec(move || Ok(confine()?)) };
    host.spawn(command);
}

#[test]
fn many_instances_run_in_less_address_space_than_one_would_reserve() {
    const ADDRESS_SPACE: Option<u64> = Some(2 << 30);
    // Each thread takes address space too, and there would be more on a larger machine.
    let host = Host::new(&Cluster::shared()).env("TOKIO_WORKER_THREADS", "2").env("RAYON_NUM_THREADS", "2");
    let bench = Bench::with(host);
    restart_confined(&bench.host, || {
        setrlimit(Resource::As, Rlimit { current: ADDRESS_SPACE, maximum: ADDRESS_SPACE })
    });
    bench.load("workers: 8");
    let steps = "steps: [{allocateMib: 24}, {waitFor: {kind: ConfigMap, name: go}}]";
    let widgets: Vec<_> = (0..8).map(|n| bench.widget(&format!("w{n}"), steps)).collect();
    eventually(|| assert!(count(&bench, "pintle_guest_memory_bytes") >= f64::from(8 * (24 << 20))));
    bench.config_map("go", "");
    widgets.iter().for_each(|widget| drop(bench.reconciled(widget)));
    assert_eq!(count(&bench, "controller_runtime_reconcile_errors_total"), 0.0);
}

#[test]
#[cfg(target_os = "linux")]
fn a_read_only_compile_cache_serves_what_it_has_and_is_a_miss_for_the_rest() {
    use rustix::thread::{CapabilitySet, remove_capability_from_bounding_set};

    let bench = Bench::with(Host::new(&Cluster::shared()).private_cache());
    bench.load("");
    let set_mode =
        |mode| fs::set_permissions(bench.host.cache_dir().join("compiled"), fs::Permissions::from_mode(mode));
    set_mode(0o500).unwrap();
    restart_confined(&bench.host, || match rustix::process::geteuid().is_root() {
        true => remove_capability_from_bounding_set(CapabilitySet::DAC_OVERRIDE),
        false => Ok(()),
    });
    bench.load(GATED);
    bench.settle();
    bench.host.wait_for_log(&["cannot cache compiled code", "Permission denied"]);
    let compiled: Vec<_> = bench.host.log_lines(&["compiled a component"]);
    assert_eq!(
        Vec::from_iter(compiled.iter().map(|line| &line["digest"])),
        [&json!(Component::fixture("gate").digest())]
    );
    set_mode(0o700).unwrap();
}

#[test]
fn precompiled_code_is_refused_as_a_plugin() {
    let bench = Bench::running("");
    let digest = Component::fixture("scripted").digest().replace("sha256:", "");
    let mut cached = fs::read_dir(bench.host.cache_dir().join("compiled")).unwrap().map(|entry| entry.unwrap().path());
    let native =
        cached.find(|path| path.to_str().is_some_and(|path| path.contains(&digest) && path.ends_with("cwasm")));
    bench.host.write("scripted.wasm", fs::read(native.unwrap()).unwrap());
    bench.host.wait_for_problem(SCRIPTED, &["not WebAssembly"]);
    bench.settle();
}
