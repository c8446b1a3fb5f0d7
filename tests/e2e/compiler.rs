//! Components are compiled in a child process, which can hold up nothing but its own component.

use std::fs;

use crate::rig::*;

fn children_of(host: &Host) -> Vec<u32> {
    let parent = format!("\nPPid:\t{}\n", host.pid());
    let is_child = |pid: &u32| fs::read_to_string(format!("/proc/{pid}/status")).is_ok_and(|it| it.contains(&parent));
    let pids = fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    pids.filter(is_child).collect()
}

/// None while it is unlimited.
fn cpu_seconds_of(pid: u32) -> Option<usize> {
    let limits = fs::read_to_string(format!("/proc/{pid}/limits")).unwrap();
    limits.lines().find_map(|line| line.strip_prefix("Max cpu time")?.split_whitespace().next()?.parse().ok())
}

/// A bench whose controller is about to be swapped for a large component, with its compiler frozen.
fn compiling_for_ever() -> (Bench, u32) {
    let bench = Bench::with(Host::new(&Cluster::shared()).private_cache());
    bench.load("");
    bench.host.write("scripted.wasm", Component::fixture("scripted").padded());
    let compiler = eventually(|| {
        let child = children_of(&bench.host).pop().expect("a compiler");
        // Once it has lowered its priority and its limits, it is past its start.
        assert!(cpu_seconds_of(child).is_some());
        assert_eq!(fs::read_to_string(format!("/proc/{child}/oom_score_adj")).unwrap(), "1000\n");
        child
    });
    send_signal(compiler, Signal::STOP);
    (bench, compiler)
}

#[test]
fn while_a_large_component_compiles_reconciles_go_on_and_a_small_one_loads() {
    let (bench, compiler) = compiling_for_ever();
    bench.settle();
    let small = Component::fixture("scripted").version(1);
    bench.host.write("small.wasm", &small);
    bench.load_as("second", "reconciler: {file: small.wasm}");
    assert_eq!(children_of(&bench.host), [compiler]);

    send_signal(compiler, Signal::CONT);
    bench.host.wait_until_running(SCRIPTED, &Component::fixture("scripted").padded());
    assert_eq!(children_of(&bench.host), [0; 0], "its memory went with it");
}

#[test]
fn a_compiler_that_is_killed_leaves_the_old_version_running_and_is_tried_again() {
    let (bench, compiler) = compiling_for_ever();
    send_signal(compiler, Signal::KILL);
    bench.host.wait_for_log(&["CompileFailed", "the compiler was killed, probably for lack of memory"]);
    bench.settle();
    bench.host.wait_until_running(SCRIPTED, &Component::fixture("scripted").padded());
}

#[test]
fn a_component_whose_compiler_uses_up_its_cpu_time_is_refused() {
    let (bench, compiler) = compiling_for_ever();
    let seconds = 120 + 20 * (Component::fixture("scripted").padded().as_ref().len() >> 20);
    assert_eq!(cpu_seconds_of(compiler), Some(seconds));
    // What the kernel sends at that limit.
    send_signal(compiler, Signal::XCPU);
    send_signal(compiler, Signal::CONT);
    bench.host.wait_for_log(&[&format!("compiling it took more than {seconds} s of CPU")]);
    bench.settle();
}
