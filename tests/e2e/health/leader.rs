//! Who may hold the Lease.

use rustix::process::{Resource, Rlimit, getrlimit, prlimit};

use super::*;
use crate::leadership::{SHORT, Timing, candidate, leader, plain_host, record, standing, wait_until_leading};

/// Renewed often, and no test lasts long enough for it to expire.
const LASTING: Timing = [600_000, 400_000, 200];

#[test]
fn a_leader_that_can_open_no_file_fails_healthz_and_hands_over_although_its_renewals_work() {
    let first = leader(plain_host().timer("stall", "5s"), LASTING);
    let second = candidate(plain_host(), &first.api, LASTING);
    // This connection stays open.
    assert_eq!(first.host.get("health", "/healthz").0, 200);

    let (process, maximum) = (Some(pid(first.host.pid())), getrlimit(Resource::Nofile).maximum);
    let usual = prlimit(process, Resource::Nofile, Rlimit { current: Some(3), maximum }).unwrap();
    wait_until_leading(&second, true);
    first.host.wait_for_log(&["lost the Lease", "no progress for 5s", "cannot open a file"]);
    assert_eq!(first.host.get("health", "/healthz").0, 503);

    prlimit(process, Resource::Nofile, usual).unwrap();
    eventually(|| assert_eq!(first.host.get("health", "/healthz").0, 200));
    assert!(second.host.stop().success());
    wait_until_leading(&first, true);
}

#[test]
fn a_leader_whose_watches_are_all_cut_hands_over_although_its_renewals_work() {
    let proxy = Proxy::to(&Cluster::shared());
    let first = leader(plain_host().through(&proxy).timer("retry-cap", "200ms").timer("outage-grace", "1s"), LASTING);
    let second = candidate(plain_host(), &first.api, LASTING);
    proxy.cut("watch=true");
    second.reconciled(&second.widget("w", "value: 1"));
    first.host.wait_for_log(&["lost the Lease", "watches fail"]);
    assert_eq!(first.host.get("health", "/healthz").0, 200, "a restart would not help");
}

/// A standby that has the leader's manifest, and not its component.
fn lacking_standby(leader: &Bench, timing: Timing) -> Bench {
    let names = || leader.api.get("Lease", "pintle")["metadata"]["annotations"]["pintle.dev/running"].take();
    eventually(|| assert_eq!(names(), SCRIPTED));
    let host = standing(plain_host(), &leader.api, timing);
    host.write_manifest(SCRIPTED, &leader.spec(""));
    let standby = Bench { cluster: leader.cluster.clone(), api: leader.api.clone(), host: host.start() };
    standby.host.wait_for_problem(SCRIPTED, &["scripted.wasm"]);
    let unready = (503, "the leader runs scripted, and this host does not\n".to_owned());
    eventually(|| assert_eq!(standby.host.get("health", "/readyz"), unready));
    standby
}

#[test]
fn a_replica_that_cannot_load_what_the_leader_runs_is_not_ready_and_leaves_the_lease_to_those_that_can() {
    let first = leader(plain_host(), LASTING);
    let lacking = lacking_standby(&first, LASTING);
    assert!(first.host.stop().success());
    let reads = || lacking.host.requests().resource("leases").verb("get").len();
    let before = reads();
    eventually(|| assert!(reads() >= before + 3));
    assert_eq!(record(&first)["holderIdentity"], "");

    first.host.restart();
    wait_until_leading(&first, true);
    lacking.host.write("scripted.wasm", Component::fixture("scripted"));
    eventually(|| assert_eq!(lacking.host.get("health", "/readyz").0, 200));
    assert!(lacking.host.requests().writes().is_empty());
}

#[test]
fn with_nobody_better_such_a_replica_leads_after_one_more_lease_duration() {
    let first = leader(plain_host(), SHORT);
    let lacking = lacking_standby(&first, SHORT);
    assert!(first.host.stop().success());
    wait_until_leading(&lacking, true);
    assert_eq!(lacking.host.get("health", "/readyz").0, 200);
}

#[test]
fn sighup_stops_the_host_in_good_order_unless_it_was_started_to_ignore_it() {
    let bench = leader(plain_host(), LASTING);
    bench.host.signal(Signal::HUP);
    assert!(bench.host.wait_for_exit().success());
    assert_eq!(record(&bench)["holderIdentity"], "");

    bench.host.spawn(bench.host.command_after("trap '' HUP"));
    wait_until_leading(&bench, true);
    bench.host.signal(Signal::HUP);
    bench.settle();
    assert!(bench.host.stop().success());
    assert_eq!(bench.host.wait_for_log(&["stopping"])["signal"], "SIGTERM");
}
