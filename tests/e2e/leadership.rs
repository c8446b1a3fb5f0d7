//! Leader election: who writes, when that changes, and what cannot make it change.

use std::{
    fs,
    time::{Duration, Instant},
};

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use reqwest::Method;

use crate::rig::*;

/// Lease duration, renew deadline and retry period, in milliseconds.
pub type Timing = [u64; 3];

/// Expires soon enough to wait for, and leaves a loaded machine time to renew.
pub const SHORT: Timing = [8_000, 6_000, 500];
/// No test lasts a retry period, so whatever happens sooner came by the watch.
const LONG: Timing = [600_000, 400_000, 120_000];

const LEASE: &str = "pintle";
const LOST: &str = "lost the Lease";
const PATIENT: &str = "limits: {timeout: 10m}";

/// Writes for as long as its host leads.
const KEEP_WRITING: &str = "steps: [{patch: {subresource: status, body: {}}}, {requeueAfterMs: 50}]";
/// Stays in mid-reconcile until the ConfigMap `go` exists, and then writes.
pub const WRITE_ON_CUE: &str =
    "{value: 1, steps: [{log: entered}, {waitFor: {kind: ConfigMap, name: go}}, writeStatus]}";

/// Starts a host that stands for the Lease in `api`'s namespace, and waits until its controller is ready.
pub fn candidate(host: Host, api: &Api, timing: Timing) -> Bench {
    let host = standing(host, api, timing);
    host.write("scripted.wasm", Component::fixture("scripted"));
    let bench = Bench { cluster: host.cluster().clone(), api: api.clone(), host: host.start() };
    bench.load(PATIENT);
    bench
}

pub fn standing(host: Host, api: &Api, [lease, renew, retry]: Timing) -> Host {
    host.args(&[
        "--leader-elect",
        &format!("--leader-election-namespace={}", api.namespace),
        &format!("--leader-election-lease-duration={lease}ms"),
        &format!("--leader-election-renew-deadline={renew}ms"),
        &format!("--leader-election-retry-period={retry}ms"),
    ])
}

pub fn leader(host: Host, timing: Timing) -> Bench {
    let api = host.cluster().new_namespace();
    let bench = candidate(host, &api, timing);
    wait_until_leading(&bench, true);
    bench
}

fn leader_and_standby(timing: Timing) -> (Bench, Bench) {
    let first = leader(plain_host(), timing);
    let second = candidate(plain_host(), &first.api, timing);
    second.host.wait_for_log(&["standing by", &identity(&first)]);
    eventually(|| assert!(!second.host.requests().resource("leases").open_watches().is_empty()));
    (first, second)
}

pub fn plain_host() -> Host {
    Host::new(&Cluster::shared())
}

fn identity(bench: &Bench) -> String {
    bench.host.wait_for_log(&["joining the election"])["identity"].as_str().unwrap().into()
}

pub fn record(bench: &Bench) -> Value {
    bench.api.get("Lease", LEASE)["spec"].take()
}

pub fn wait_until_leading(bench: &Bench, leading: bool) {
    eventually(|| assert_eq!(bench.host.status()["leader"], leading));
}

fn wait_until_cached(bench: &Bench, widgets: u32) {
    let cached = || bench.host.metrics().value(r#"pintle_informer_objects{resource="widgets"}"#);
    eventually(|| assert_eq!(cached(), f64::from(widgets)));
}

pub fn wait_for_renewals(bench: &Bench, count: u64) {
    for _ in 0..count {
        let before = record(bench)["renewTime"].take();
        eventually(|| assert_ne!(record(bench)["renewTime"], before));
    }
}

fn outlast_the_lease(bench: &Bench) {
    wait_for_renewals(bench, SHORT[0] / SHORT[2] + 1);
}

/// Waits for the host's first write to a Widget.
fn first_write(bench: &Bench) -> Request {
    eventually(|| bench.host.requests().resource("widgets/status").writes()[0].clone())
}

fn time_between(earlier: &Request, later: &Request) -> Duration {
    let time = |request: &Request| request.received.parse::<Timestamp>().unwrap();
    time(later).duration_since(time(earlier)).try_into().expect("they are the other way round")
}

/// Asserts that the server had all of one host's writes, the Lease's too, before any of the other's.
fn assert_wrote_in_turn(first: &Bench, second: &Bench) {
    let users = [first, second].map(|bench| bench.host.user().name.as_str());
    let mut writes = first.cluster.requests_by(&users).writes().to_vec();
    writes.sort_by_key(|write| write.received.clone());
    let mut turns: Vec<_> = writes.iter().map(|write| write.user.as_str()).collect();
    turns.dedup();
    assert_eq!(turns, users);
}

#[test]
fn without_the_flag_there_is_no_election() {
    let bench = Bench::with(plain_host().args(&["--leader-elect", "--leader-elect=false"]));
    bench.load("");
    bench.settle();
    assert!(bench.host.requests().resource("leases").is_empty());
}

#[test]
fn the_record_and_its_defaults_are_client_gos() {
    let api = Cluster::shared().new_namespace();
    let host = plain_host().args(&["--leader-elect", "--leader-election-namespace", &api.namespace]).start();
    let bench = Bench { cluster: Cluster::shared(), api, host };
    wait_until_leading(&bench, true);
    let first = record(&bench);
    assert_eq!(first["holderIdentity"], identity(&bench));
    assert_eq!([&first["leaseDurationSeconds"], &first["leaseTransitions"]], [15, 0]);

    bench.api.label("Lease", LEASE, "someone", "else");
    wait_for_renewals(&bench, 1);
    assert_eq!(record(&bench)["acquireTime"], first["acquireTime"]);
    assert_eq!(bench.api.get("Lease", LEASE)["metadata"]["labels"]["someone"], "else");

    assert!(bench.host.stop().success());
    let released = record(&bench);
    assert_eq!([&released["holderIdentity"], &released["leaseDurationSeconds"]], [&json!(""), &json!(1)]);
}

#[test]
fn a_standby_is_synced_and_ready_but_reconciles_nothing() {
    let (leader, standby) = leader_and_standby(LONG);
    leader.reconciled(&leader.widget("a", "steps: [writeStatus]"));
    wait_until_cached(&standby, 1);

    assert_eq!(standby.host.get("health", "/readyz").0, 200);
    assert_contains(standby.host.ask(&["status"]).success(), &["standby"]);
    let is_master = |bench: &Bench| bench.host.metrics().value(r#"leader_election_master_status{name="pintle"}"#);
    assert_eq!([is_master(&leader), is_master(&standby)], [1.0, 0.0]);

    assert!(standby.host.stop().success());
    assert!(standby.reconciles("a").is_empty());
    assert!(standby.host.requests().writes().is_empty());
}

#[test]
fn after_a_graceful_stop_the_standby_reconciles_within_a_retry_period_and_lists_nothing() {
    let (first, second) = leader_and_standby(LONG);
    first.widget("busy", KEEP_WRITING);
    first_write(&first);
    let lists = second.host.requests().verb("list").len();

    assert!(first.host.stop().success());
    // This gives up after half of the retry period.
    first_write(&second);

    assert_eq!(first.host.requests().writes().last().unwrap().resource, "leases");
    assert_eq!(second.host.requests().verb("list").len(), lists);
    assert_eq!(record(&second)["leaseTransitions"], 1);
    assert_wrote_in_turn(&first, &second);
}

#[test]
fn after_a_kill_the_standby_reconciles_once_the_lease_has_expired() {
    let (first, second) = leader_and_standby(SHORT);
    first.widget("busy", KEEP_WRITING);
    first_write(&first);

    first.host.kill();
    first_write(&second);

    let renewals = first.host.requests().resource("leases").writes();
    let last_renewal = renewals.iter().rfind(|write| matches!(write.code, Some(200 | 201))).unwrap();
    let takeover = &second.host.requests().resource("leases").writes()[0];
    assert!(time_between(last_renewal, takeover) >= Duration::from_millis(SHORT[0]));
    assert_wrote_in_turn(&first, &second);
}

#[test]
fn a_leader_that_was_paused_in_mid_reconcile_writes_no_more_and_becomes_a_standby() {
    let (first, second) = leader_and_standby(SHORT);
    first.widget("held", WRITE_ON_CUE);
    first.host.wait_for_log(&["entered"]);

    first.host.signal(Signal::STOP);
    wait_until_leading(&second, true);
    first.config_map("go", "");
    first.host.signal(Signal::CONT);

    first.wait_for(json!({"name": "held", "results": [{"error": "NotLeader"}]}));
    first.host.wait_for_log(&["standing by", &identity(&second)]);
    assert!(first.host.requests().writes().iter().all(|write| write.resource == "leases"));

    assert!(second.host.stop().success());
    first.reconciled(&first.widget("later", "value: 1"));
}

#[test]
fn a_leader_that_loses_the_lease_drops_its_http_request_and_sends_no_other() {
    let (proxy, server) = (Proxy::to(&Cluster::shared()), WebServer::plain());
    let bench = leader(plain_host().through(&proxy).timer("http-timeout", "1h"), SHORT);
    bench.load(&format!("{{{PATIENT}, allowedHosts: ['{}']}}", server.authority));
    let steps = ["/hang", "/next"].map(|path| json!({"http": {"url": server.url(path)}}));
    bench.widget("held", &json!({"steps": steps}).to_string());
    eventually(|| assert_eq!(server.hanging(), 1));

    proxy.cut("leases");
    bench.wait_for(json!({"name": "held", "results": [{"error": "Unreachable"}, {"error": "NotLeader"}]}));
    eventually(|| assert_eq!(server.hanging(), 0));
    assert_eq!(server.log(), ["GET /hang"]);
}

#[test]
fn a_leader_that_cannot_renew_stops_at_its_deadline_and_resumes_when_it_can() {
    let proxy = Proxy::to(&Cluster::shared());
    let bench = leader(plain_host().through(&proxy), SHORT);
    let pid = bench.host.pid();
    bench.widget("busy", KEEP_WRITING);
    first_write(&bench);

    proxy.cut("leases");
    bench.host.wait_for_log(&[LOST, "no renewal for 6s"]);
    eventually(|| assert_eq!(bench.host.controller(SCRIPTED)["active"], 0));
    let writes = bench.host.requests().writes().len();
    let widget = bench.widget("waiting", "value: 1");
    wait_until_cached(&bench, 2);
    assert_eq!(bench.host.requests().writes().len(), writes);
    assert_eq!(bench.host.get("health", "/readyz").0, 200);

    proxy.heal();
    bench.reconciled(&widget);
    assert_eq!(bench.host.pid(), pid);
}

#[test]
fn the_lease_is_kept_under_5000_queued_writes_and_spinning_guests_on_every_core() {
    let bench = leader(plain_host(), SHORT);
    let spinners = std::thread::available_parallelism().unwrap().get().max(8);
    bench.load_as("spinner", &format!("{{workers: {spinners}, {PATIENT}, config: {{onReconcile: [spin]}}}}"));
    bench.config_map("target", "");
    // Each key queues itself again, so the line never gets shorter.
    let write = "[{patch: {kind: ConfigMap, name: target, body: {}}}, {requeueAfterMs: 1}]";
    bench.load(&format!("{{workers: 16, {PATIENT}, config: {{onReconcile: {write}}}}}"));
    for seed in 0..spinners {
        let (times, enqueue) = (5100_usize.div_ceil(spinners), format!("{{enqueue: {{name: key-{seed}-$i}}}}"));
        bench.widget(&format!("seed-{seed}"), &format!("steps: [{{repeat: {{times: {times}, steps: [{enqueue}]}}}}]"));
    }
    let assert_loaded = || {
        assert_eq!(bench.host.controller("spinner")["active"], spinners);
        assert!(bench.host.controller(SCRIPTED)["queued"].as_u64() >= Some(5000));
    };
    eventually(assert_loaded);
    let writes = bench.host.requests().resource("configmaps").writes().len();

    outlast_the_lease(&bench);

    assert_loaded();
    assert!(bench.host.requests().resource("configmaps").writes().len() > writes);
    assert_eq!(bench.host.log_lines(&[LOST]), [] as [Value; 0]);
    assert_eq!(bench.host.get("health", "/healthz").0, 200);
}

#[test]
fn a_lease_request_that_hangs_is_given_half_the_renew_deadline_and_then_retried() {
    let proxy = Proxy::to(&Cluster::shared());
    let bench = leader(plain_host().through(&proxy), SHORT);

    proxy.freeze("PUT leases");
    bench.host.wait_for_log(&["Lease request failed", "no answer within 3s"]);
    proxy.heal();

    outlast_the_lease(&bench);
    assert_eq!(bench.host.log_lines(&[LOST]), [] as [Value; 0]);
}

#[test]
fn expiry_is_judged_by_the_local_clock_whatever_the_holders_says() {
    let api = Cluster::shared().new_namespace();
    let duration = Duration::from_millis(SHORT[0]);
    let renew = |hours_off: i64, seconds: u64| {
        let time = format!("{:.6}", Timestamp::now() + SignedDuration::from_hours(hours_off));
        let spec = json!({"holderIdentity": "other", "leaseDurationSeconds": seconds, "renewTime": time});
        api.apply(json!({"kind": "Lease", "metadata": {"name": LEASE}, "spec": spec}));
    };
    renew(-1, 600);
    let bench = candidate(plain_host(), &api, SHORT);

    // By its own times, this Lease is always long expired.
    let start = Instant::now();
    while start.elapsed() < duration * 5 / 4 {
        let reads = || bench.host.requests().resource("leases").verb("get").len();
        renew(-1, duration.as_secs());
        let before = reads();
        eventually(|| assert!(reads() > before));
    }
    assert!(bench.host.requests().writes().is_empty());

    // And this one has an hour to go.
    let last_renewal = Instant::now();
    renew(1, duration.as_secs());
    wait_until_leading(&bench, true);
    assert!(last_renewal.elapsed() >= duration);
}

#[test]
fn sigterm_in_mid_reconcile_drains_while_renewing_and_then_releases() {
    let (first, second) = leader_and_standby(SHORT);
    first.widget("held", WRITE_ON_CUE);
    first.host.wait_for_log(&["entered"]);

    first.host.signal(Signal::TERM);
    eventually(|| assert_eq!(first.host.get("health", "/readyz"), (503, "stopping\n".into())));
    let late = first.widget("late", "steps: [writeStatus]");
    outlast_the_lease(&first);
    assert_eq!(record(&first)["holderIdentity"], identity(&first));

    first.config_map("go", "");
    assert!(first.host.wait_for_exit().success());
    first.wait_for(json!({"name": "held", "results": ["ok"]}));
    first.host.wait_for_log(&["released the Lease"]);
    second.reconciled(&late);
    assert!(first.reconciles("late").is_empty());
    assert_wrote_in_turn(&first, &second);
}

#[test]
fn a_reconcile_that_never_ends_is_left_behind_at_the_shutdown_timer_or_a_second_signal() {
    for (shutdown, signals) in [("1s", 1), ("1h", 2)] {
        let bench = leader(plain_host().timer("shutdown", shutdown), LONG);
        bench.widget("held", WRITE_ON_CUE);
        bench.host.wait_for_log(&["entered"]);
        bench.host.signal(Signal::INT);
        bench.host.wait_for_log(&["stopping", "SIGINT"]);
        if signals == 2 {
            bench.host.signal(Signal::INT);
        }
        assert_eq!(bench.host.wait_for_exit().success(), signals == 1);
        assert_eq!(record(&bench)["holderIdentity"], "");
    }
}

#[test]
fn a_deleted_lease_is_made_anew_by_its_holder_and_not_by_a_standby() {
    let (leader, standby) = leader_and_standby(LONG);
    let reads = || standby.host.requests().resource("leases").verb("get").matching(|read| read.code == Some(404)).len();
    // Paused, so that the standby is certain to find the Lease gone.
    leader.host.signal(Signal::STOP);
    leader.api.delete("Lease", LEASE);
    eventually(|| assert_eq!(reads(), 1));
    leader.host.signal(Signal::CONT);

    eventually(|| assert_eq!(record(&leader)["holderIdentity"], identity(&leader)));
    assert!(standby.host.stop().success());
    assert!(standby.host.requests().writes().is_empty());
}

#[test]
fn a_leader_steps_down_as_soon_as_the_lease_names_another() {
    let bench = leader(plain_host(), LONG);
    bench.api.patch("Lease", LEASE, json!({"spec": {"holderIdentity": "other"}}));
    bench.host.wait_for_log(&[LOST, "other holds it"]);
    assert_eq!(bench.host.status()["leader"], false);
}

#[test]
fn installations_with_their_own_ids_and_selectors_divide_the_controllers() {
    let cluster = Cluster::private();
    cluster.apply(pintle(&["crd"]).success());
    let benches = ["red", "blue"].map(|team| {
        let (id, selector) = (format!("--leader-election-id={team}"), format!("--controller-selector=team={team}"));
        let host = Host::new(&cluster).args(&["--leader-elect", &id, &selector]);
        host.write("scripted.wasm", Component::fixture("scripted"));
        let bench = Bench { cluster: cluster.clone(), api: cluster.within("default"), host: host.start() };
        let metadata = json!({"name": team, "labels": {"team": team}});
        cluster.apply(json!({"kind": "Controller", "metadata": metadata, "spec": bench.spec("")}));
        (team, bench)
    });
    let widget = benches[0].1.widget("a", "value: 1");
    for (team, bench) in &benches {
        assert_eq!(bench.reconciled(&widget)["controller"], *team);
        assert_eq!(bench.host.status()["controllers"].as_array().unwrap().len(), 1);
    }
    assert_eq!(cluster.names("Lease"), ["blue", "red"]);
}

#[test]
fn watches_and_the_lease_carry_on_when_the_token_file_is_rotated() {
    let cluster = Cluster::shared();
    let api = cluster.new_namespace();
    api.apply("{kind: ServiceAccount, metadata: {name: host}}");
    let account = format!("system:serviceaccount:{}:host", api.namespace);
    cluster.allow(&User::new(account.clone()), yaml(r#"[{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}]"#));
    // Each token is good for as long as a Secret of its name exists.
    let [old, new] = ["old", "new"].map(|name| {
        api.apply(json!({"kind": "Secret", "metadata": {"name": name}}));
        let request = json!({"spec": {"boundObjectRef": {"apiVersion": "v1", "kind": "Secret", "name": name}}});
        let answer = api.request(Method::POST, &api.path("ServiceAccount", "host/token"), Some(&request)).unwrap();
        answer["status"]["token"].as_str().unwrap().to_owned()
    });

    let host = plain_host().timer("watch-timeout", "2s");
    let token_file = host.dir().join("token");
    fs::write(&token_file, &old).unwrap();
    let mut kubeconfig = yaml(&cluster.kubeconfig(host.user()));
    kubeconfig["users"][0]["user"] = json!({"tokenFile": token_file});
    fs::write(host.kubeconfig(), kubeconfig.to_string()).unwrap();
    let bench = candidate(host, &api, SHORT);
    wait_until_leading(&bench, true);

    fs::write(&token_file, new + "\n").unwrap();
    api.delete("Secret", "old");
    let revoked = api.as_user(&User { token: old, ..User::new(account.clone()) });
    eventually(|| assert_eq!(revoked.request(Method::GET, "/api", None).unwrap_err()["code"], 401));

    let widgets = |verb| cluster.requests_by(&[&account]).resource("widgets").verb(verb).len();
    let watches = widgets("watch");
    outlast_the_lease(&bench);
    eventually(|| assert!(widgets("watch") > watches));
    bench.settle();
    assert_eq!(bench.host.informer("widgets")["lists"], 1);
    assert_eq!(bench.host.log_lines(&[LOST]), [] as [Value; 0]);
}

#[test]
fn a_host_that_may_not_use_the_lease_says_so_once_and_leads_when_it_may() {
    let cluster = Cluster::shared();
    let (api, user) = (cluster.new_namespace(), cluster.user_without_rights());
    let host = Host::as_user(&cluster, user.clone());
    let host = host.args(&["--leader-elect", "--leader-election-retry-period=100ms"]);
    let host = host.args(&["--leader-election-namespace", &api.namespace]).start();
    eventually(|| assert!(host.requests().resource("leases").verb("get").len() > 3));
    assert_eq!(host.log_lines(&["Lease request failed", "cannot get resource"]).len(), 1);

    // Without list and watch, it goes by polling alone.
    cluster
        .allow(&user, yaml("[{apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}]"));
    eventually(|| assert_eq!(host.status()["leader"], true));
}

#[test]
fn settings_that_could_let_two_hosts_write_are_refused() {
    for (flag, cause) in [
        ("--leader-election-lease-duration=10s", "must be longer than the renew deadline (10s)"),
        ("--leader-election-retry-period=9s", "must be longer than 1.2 retry periods"),
        ("--leader-election-retry-period=0s", "cannot be zero"),
        ("--leader-election-id=My/Lease", "is not a lower-case DNS name"),
    ] {
        let host = plain_host().args(&["--leader-elect", flag]);
        assert_contains(run(&mut host.command()).failure(), &[cause]);
    }
}
