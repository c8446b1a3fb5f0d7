//! A host that has worked for long holds no more than it did early on.

use std::fs;

use super::count;
use crate::rig::*;

const SWAPS: usize = 500;
const WIDGETS: usize = 100;

/// What the host holds: KiB of anonymous memory, mappings and open files.
fn footprint(host: &Host) -> [usize; 3] {
    let process = format!("/proc/{}", host.pid());
    let status = fs::read_to_string(format!("{process}/status")).unwrap();
    let memory = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.strip_suffix("kB")?.trim().parse().ok());
    let mappings = fs::read_to_string(format!("{process}/maps")).unwrap().lines().count();
    [memory.unwrap(), mappings, fs::read_dir(format!("{process}/fd")).unwrap().count()]
}

fn medians(footprints: &[[usize; 3]]) -> [usize; 3] {
    std::array::from_fn(|part| {
        let mut values: Vec<_> = footprints.iter().map(|footprint| footprint[part]).collect();
        *values.select_nth_unstable(footprints.len() / 2).1
    })
}

#[test]
#[ignore = "make soak"]
fn memory_mappings_and_open_files_level_off_over_100_000_calls_and_500_swaps() {
    // Short enough that what the host keeps for a while has had its while.
    let host = Host::new(&Cluster::shared()).private_cache().timer("instance-idle", "2s");
    let bench = Bench::with(host);
    let spec = r#"
        workers: 4
        watches: [{kind: Widget, predicates: [{callback: all}]}]
        config: {quiet: true, onReconcile: [{get: {kind: ConfigMap}}]}
    "#;
    bench.write(spec);
    bench.host.wait_until_ready(SCRIPTED);
    (0..WIDGETS).for_each(|n| drop(bench.widget(&format!("w{n}"), "value: 0")));
    bench.widget("traps", "steps: [{panic: once for each swap}]");

    let scripted = Component::fixture("scripted");
    let mut footprints = Vec::new();
    for swap in 0..SWAPS {
        // Each swap unloads one component and loads another. One in 25 has never been compiled.
        let next = scripted.tagged(&if swap % 25 == 0 { swap } else { swap % 2 + 1 }.to_string());
        bench.host.write("scripted.wasm", &next);
        // No name comes back, so whatever is kept for a key that is gone piles up.
        bench.widget(&format!("w{}", WIDGETS + swap), "steps: [writeStatus]");
        bench.api.delete("Widget", &format!("w{swap}"));
        bench.host.wait_until_running(SCRIPTED, &next);
        bench.host.wait_until_idle(SCRIPTED);
        footprints.push(footprint(&bench.host));
    }

    let calls = count(&bench, "controller_runtime_reconcile_total") + count(&bench, "pintle_predicate_events_total");
    let fifths: Vec<_> = footprints.chunks(SWAPS / 5).map(medians).collect();
    eprintln!("{calls} calls. KiB, mappings and open files in each fifth of the run: {fifths:?}");
    assert!(calls >= 100_000.0);
    assert_eq!(bench.host.controller(SCRIPTED)["swaps"], SWAPS);
    // The first fifths are warm-up. Over the last 200 swaps, the slack is about 20 KiB for each.
    let (early, late, slack) = (fifths[2], fifths[4], [4 << 10, 20, 4]);
    assert!((0..3).all(|part| late[part] <= early[part] + slack[part]), "{early:?} grew to {late:?}");
}
