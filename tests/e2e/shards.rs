//! `spec.shards`: several replicas of one installation, and the fixture `scripted`.
//!
//! The protocol's own tests are simulations in the runtime crate, and the chaos test kills and pauses real replicas.

use std::{collections::BTreeSet, fs, time::Duration};

use k8s_openapi::jiff::Timestamp;
use reqwest::Method;

use crate::{
    leadership::{SHORT, WRITE_ON_CUE, plain_host, standing, wait_for_renewals, wait_until_leading},
    rig::*,
};

const TWELVE: &str = "shards: 12";

fn join(host: Host, api: &Api, changes: &str) -> Bench {
    start(host.timer("own-writes-wait", "300ms"), api, changes)
}

fn start(host: Host, api: &Api, changes: &str) -> Bench {
    let host = standing(host, api, SHORT).timer("failure-grace", "100ms");
    host.write("scripted.wasm", Component::fixture("scripted"));
    let bench = Bench { cluster: host.cluster().clone(), api: api.clone(), host };
    bench.write(changes);
    bench.host.restart();
    bench
}

/// The leader, and another replica.
pub fn pair(changes: &str) -> [Bench; 2] {
    let api = Cluster::shared().new_namespace();
    let leader = join(plain_host(), &api, changes);
    wait_until_leading(&leader, true);
    [leader, join(plain_host(), &api, changes)]
}

/// Asserts that each shard is on one of the hosts, and that they are spread evenly. Gives each host's.
pub fn spread(hosts: &[&Host], controller: &str, count: u32) -> Vec<BTreeSet<u32>> {
    let held = Vec::from_iter(hosts.iter().map(|host| {
        let mut shards = host.controller(controller)["shards"].take();
        assert_eq!(shards["count"], count, "{controller}");
        serde_json::from_value::<BTreeSet<u32>>(shards["replicas"][0]["shards"].take()).unwrap()
    }));
    let mut all = Vec::from_iter(held.iter().flatten().copied());
    all.sort_unstable();
    let sizes = || held.iter().map(BTreeSet::len);
    let is_even = sizes().max().unwrap() - sizes().min().unwrap() <= 1;
    assert!(is_even && all == Vec::from_iter(0..count), "{controller}: {held:?}");
    held
}

pub fn wait_for_spread(benches: &[&Bench], count: u32) -> Vec<BTreeSet<u32>> {
    eventually(|| spread(&Vec::from_iter(benches.iter().map(|bench| &bench.host)), SCRIPTED, count))
}

fn wait_for_a_whole_round(bench: &Bench) {
    let rounds = || bench.host.requests().named("pintle-shards").len();
    let before = rounds();
    eventually(|| assert!(rounds() > before + 2));
}

/// Of every reconcile since the host started, sorted.
fn keys_run(bench: &Bench) -> Vec<String> {
    let reports = bench.reports(json!({"call": "reconcile"}));
    let mut names = Vec::from_iter(reports.iter().map(|report| report["name"].as_str().unwrap().to_owned()));
    names.sort();
    names
}

fn account(bench: &Bench, widget: &str) -> Value {
    let question = format!("/v1/explain?kind=widget&namespace={}&name={widget}", bench.api.namespace);
    yaml(&bench.host.get("admin", &question).1)["controllers"][0].take()
}

/// Names of keys that are in this replica's shards.
pub fn names_on<const N: usize>(bench: &Bench) -> [String; N] {
    let mut names = (0..).map(|number| format!("w{number}")).filter(|name| account(bench, name)["holdsShard"] == true);
    [(); N].map(|()| names.next().unwrap())
}

#[test]
fn a_replica_that_joins_or_leaves_moves_only_its_own_shards_and_only_their_keys_run_again() {
    let [a, b] = &pair(TWELVE);
    let before = wait_for_spread(&[a, b], 12);
    let names = Vec::from_iter((10..40).map(|number| format!("w{number}")));
    names.iter().for_each(|name| drop(a.widget(name, "value: 1")));
    let on_both = || {
        let mut all = [keys_run(a), keys_run(b)].concat();
        all.sort();
        all
    };
    eventually(|| assert_eq!(on_both(), names));

    let c = &join(plain_host(), &a.api, TWELVE);
    let among_three = wait_for_spread(&[a, b, c], 12);
    assert!(among_three.iter().zip(&before).all(|(now, before)| now.is_subset(before)), "{before:?} {among_three:?}");
    let moved = Vec::from_iter(names.iter().filter(|name| account(c, name)["holdsShard"] == true).cloned());
    eventually(|| assert_eq!(keys_run(c), moved));

    assert!(c.host.stop().success());
    let after = wait_for_spread(&[a, b], 12);
    assert!(after.iter().zip(&among_three).all(|(now, before)| now.is_superset(before)), "{among_three:?} {after:?}");
    let mut expected = [names, moved].concat();
    expected.sort();
    eventually(|| assert_eq!(on_both(), expected));
    for bench in [a, b] {
        assert_eq!(bench.host.requests().resource("widgets").verb("list").len(), 1);
        assert!(bench.host.log_lines(&["lost its shards"]).is_empty());
    }
}

/// Two replicas, of which the second is in the middle of the named key's reconcile.
fn pair_in_mid_reconcile() -> ([Bench; 2], String) {
    let [a, b] = pair("{shards: 2, limits: {timeout: 10m}}");
    wait_for_spread(&[&a, &b], 2);
    let [name] = names_on(&b);
    b.widget(&name, WRITE_ON_CUE);
    b.host.wait_for_log(&["entered"]);
    ([a, b], name)
}

#[test]
fn a_shard_does_not_move_until_its_reconcile_has_ended() {
    let ([a, b], name) = &pair_in_mid_reconcile();
    b.host.signal(Signal::TERM);
    eventually(|| assert_eq!(a.host.controller(SCRIPTED)["shards"]["replicas"][1]["shards"], json!([])));
    [a, b, a].into_iter().for_each(wait_for_a_whole_round);
    assert_eq!(account(a, name)["holdsShard"], false);

    a.config_map("go", "");
    assert!(b.host.wait_for_exit().success());
    let (last, next) = (b.wait_for(json!({"name": name, "results": ["ok"]})), a.wait_for_reconciles(name, 1));
    assert!(last["ended"].as_u64().unwrap() < next[0]["started"].as_u64().unwrap(), "{last} {next:?}");
}

#[test]
fn a_shard_does_not_move_until_other_caches_have_had_time_to_show_its_last_write() {
    let api = Cluster::shared().new_namespace();
    let [a, b] = &[(); 2].map(|()| start(plain_host().timer("own-writes-wait", "3s"), &api, "shards: 2"));
    wait_for_spread(&[a, b], 2);
    let [name] = names_on(b);
    b.widget(&name, "{value: 1, steps: [writeStatus]}");
    let wrote = b.wait_for(json!({"name": name, "results": ["ok"]}))["started"].as_u64().unwrap();
    b.host.signal(Signal::TERM);

    let next = a.wait_for_reconciles(&name, 1).remove(0);
    let pause = Duration::from_nanos(next["started"].as_u64().unwrap() - wrote);
    assert!(pause >= Duration::from_secs(3), "{pause:?}");
}

#[test]
fn an_object_that_is_deleted_between_two_holders_of_its_shard_gets_its_last_reconcile() {
    let ([a, b], busy) = &pair_in_mid_reconcile();
    let gone = names_on::<2>(b).into_iter().find(|name| name != busy).unwrap();
    b.widget(&gone, "value: 1");
    eventually(|| assert_eq!(a.host.informer("widgets")["objects"], 2));
    b.host.signal(Signal::TERM);
    eventually(|| assert_eq!(a.host.controller(SCRIPTED)["shards"]["replicas"][1]["shards"], json!([])));
    a.api.delete("Widget", &gone);
    eventually(|| assert_eq!(a.host.informer("widgets")["objects"], 1));
    wait_for_a_whole_round(a);

    a.config_map("go", "");
    a.wait_for_reconciles(&gone, 1);
}

#[test]
fn a_key_that_was_enqueued_for_later_returns_to_the_leader_with_the_others() {
    let [a, b] = &pair(TWELVE);
    wait_for_spread(&[a, b], 12);
    let [root, later] = names_on(b);
    b.reconciled(&b.widget(&root, &format!("steps: [enqueue: {{name: {later}, delayMs: 3600000}}]")));
    b.reconciled(&b.widget(&root, "steps: []"));
    [a, b].iter().for_each(|bench| bench.write("shards: 1"));
    a.wait_for_reconciles(&root, 1);
    assert!(account(a, &later)["dueInSeconds"].as_f64() > Some(3000.0), "{}", account(a, &later));
}

#[test]
fn a_replica_that_started_too_late_to_see_an_orphaning_is_told_of_it() {
    let (cluster, name) = (Cluster::shared(), unique("family"));
    let (api, far) = (cluster.new_namespace(), cluster.new_namespace());
    let grants = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]);
    let write = |host: &Host, suspend: bool| {
        let (reconciler, config) = (json!({"file": "family.wasm"}), json!({"namespace": api.namespace}));
        let spec =
            json!({"reconciler": reconciler, "config": config, "grants": grants, "shards": 2, "suspend": suspend});
        host.write_manifest(&name, &spec);
    };
    let start = |suspend| {
        let host = standing(plain_host(), &api, SHORT).timer("own-writes-wait", "300ms").timer("orphan-grace", "1ms");
        host.write("family.wasm", Component::fixture("family"));
        write(&host, suspend);
        host.start()
    };
    let first = start(false);
    let children = json!({format!("Secret {}/child", far.namespace): {}});
    api.apply(json!({"kind": "Widget", "metadata": {"name": "w", "labels": {"family": "yes"}}, "spec": {"children": children}}));
    eventually(|| assert!(far.exists("Secret", "child")));
    write(&first, true);
    first.wait_for_log(&["swapped"]);
    api.request(Method::DELETE, &format!("{}?propagationPolicy=Orphan", api.path("Widget", "w")), None).unwrap();
    eventually(|| assert_eq!(first.informer("widgets")["objects"], 0));

    let second = start(true);
    eventually(|| spread(&[&first, &second], &name, 2));
    assert!(first.stop().success());
    write(&second, false);
    eventually(|| assert!(far.get("Secret", "child")["metadata"]["labels"].is_null()));
}

#[test]
fn a_replica_that_was_paused_in_mid_reconcile_writes_no_more_for_that_key_and_then_gets_a_shard_again() {
    let ([a, b], name) = &pair_in_mid_reconcile();
    b.host.signal(Signal::STOP);
    wait_for_spread(&[a], 2);
    b.host.signal(Signal::CONT);
    // Its claims count again by now, but not for a reconcile from before the pause.
    b.host.wait_for_log(&["lost its shards"]);
    wait_for_a_whole_round(b);

    a.config_map("go", "");
    b.wait_for(json!({"name": name, "results": [{"error": "NotLeader"}]}));
    a.wait_for(json!({"name": name, "results": ["ok"]}));
    wait_for_spread(&[a, b], 2);
}

#[test]
fn enqueued_keys_reach_their_replicas_and_the_busiest_of_three_runs_at_most_two_fifths() {
    const KEYS: u64 = 1200;
    let [a, b] = &pair(TWELVE);
    let c = &join(plain_host(), &a.api, TWELVE);
    wait_for_spread(&[a, b, c], 12);
    // News of a move that came later would run the root again.
    [b, c, a].into_iter().for_each(wait_for_a_whole_round);
    let [root] = names_on(a);
    a.widget(&root, &format!("steps: [repeat: {{times: {KEYS}, steps: [enqueue: {{name: 'v$i'}}]}}]"));
    let counts = eventually(|| {
        let counts = [a, b, c].map(|bench| bench.host.reconciles(SCRIPTED));
        assert!(counts.iter().sum::<u64>() > KEYS, "{counts:?}");
        counts
    });
    eprintln!("The replicas ran {counts:?} reconciles.");
    assert!(counts.iter().all(|count| count * 5 <= counts.iter().sum::<u64>() * 2), "{counts:?}");
}

#[test]
fn a_key_that_only_enqueue_names_runs_again_where_its_shard_has_moved() {
    let [a, b] = &pair(TWELVE);
    wait_for_spread(&[a, b], 12);
    let ([root], [unwatched]) = (names_on(a), names_on(b));
    a.widget(&root, &format!("steps: [enqueue: {{name: {unwatched}}}]"));
    b.wait_for_reconciles(&unwatched, 1);
    assert!(a.reconciles(&unwatched).is_empty());

    b.host.stop();
    a.wait_for_reconciles(&unwatched, 1);
}

#[test]
fn the_replicas_together_keep_to_the_write_limit() {
    let [a, b] = &pair("{shards: 2, limits: {writesPerMinute: 300}}");
    wait_for_spread(&[a, b], 2);
    for [name] in [a, b].map(names_on) {
        a.widget(&name, "steps: [repeat: {times: 20, steps: [patch: {subresource: status, body: {}}]}]");
    }
    for bench in [a, b] {
        let writes = eventually(|| bench.host.requests().resource("widgets/status").writes()[..20].to_vec());
        let [first, last] = [&writes[0], &writes[19]].map(|write| write.received.parse::<Timestamp>().unwrap());
        // Each has a burst of 15, and then one write in 400 ms. With the whole limit, all 20 would go at once.
        assert!(last > first + Duration::from_millis(1500), "{first} {last}");
    }
}

#[test]
fn a_canary_has_every_key_on_the_leader_and_the_number_of_shards_changes_by_a_swap() {
    let version = |note: &str, shards: u32| {
        let canary = "{percent: 100, duration: 1s, minKeys: 1}";
        format!("{{shards: {shards}, canary: {canary}, config: {{note: {note}, onReconcile: [writeStatus]}}}}")
    };
    let [a, b] = &pair(&version("old", 4));
    wait_for_spread(&[a, b], 4);
    // The leader's own shards have no key to try the new version on.
    let [name] = names_on(b);
    b.reconciled(&b.widget(&name, "value: 1"));

    [a, b].iter().for_each(|bench| bench.write(&version("new", 4)));
    b.host.wait_for_log(&["swapped"]);
    let canary = a.host.controller(SCRIPTED)["canary"].take();
    assert_eq!((&canary["phase"], &canary["keys"]["passed"]), (&json!("Promoted"), &json!(1)));
    a.wait_for(json!({"call": "reconcile", "name": name, "note": "new"}));
    wait_for_spread(&[a, b], 4);

    [a, b].iter().for_each(|bench| bench.write(&version("new", 7)));
    wait_for_spread(&[a, b], 7);
    assert_eq!(a.host.metrics().value(r#"pintle_canary_steps_total{step="started"}"#), 1.0);
    assert_eq!(a.host.metrics().value("pintle_shards"), 7.0);
    let newcomer = &join(plain_host(), &a.api, &version("new", 7));
    wait_for_spread(&[a, b, newcomer], 7);
    assert!(newcomer.host.stop().success());

    [a, b].iter().for_each(|bench| bench.write(&version("new", 1)));
    eventually(|| assert!(a.api.get("Lease", "pintle-shards")["metadata"]["annotations"].is_null()));
    a.reconciled(&a.widget(&name, "value: 2"));
    let requests = || [a, b].map(|bench| bench.host.requests().named("pintle-shards").len());
    let before = requests();
    wait_for_renewals(a, 3);
    assert_eq!(requests(), before);
}

#[test]
fn status_explain_and_record_cover_the_keys_of_every_replica() {
    let [a, b] = &pair(TWELVE);
    wait_for_spread(&[a, b], 12);
    let [name] = names_on(b);
    b.reconciled(&b.widget(&name, "steps: [terminal: broken]"));
    eventually(|| assert_eq!(a.host.controller(SCRIPTED)["degraded"]["keys"], 1));
    assert_eq!(a.host.metrics().value("pintle_failing_keys"), 0.0);

    // One replica alone says where the key is.
    assert_eq!(account(a, &name)["gate"], "shard");
    assert_contains(a.host.ask(&["record", SCRIPTED, &name, "--file=-"]).failure(), &["of 12, which the replica"]);

    // Both run on one machine, so their Pods and the Lease that names the leader's are made up.
    let _kubelets = [("a", a), ("b", b)].map(|(pod, bench)| {
        let kubelet = Kubelet::forwarding(&a.cluster, 8082, &bench.host.address("admin"));
        let metadata = json!({"name": pod, "labels": {"app.kubernetes.io/name": "pintle"}});
        let spec = json!({"nodeName": kubelet.node, "containers": [{"name": "pintle", "image": "none"}]});
        let mut object = a.api.apply(json!({"kind": "Pod", "metadata": metadata, "spec": spec}));
        object["status"]["phase"] = json!("Running");
        a.api.request(Method::PUT, &format!("{}/status", a.api.path("Pod", pod)), Some(&object)).unwrap();
        kubelet
    });
    a.api.apply(json!({"kind": "Lease", "metadata": {"name": "pods"}, "spec": {"holderIdentity": "a_0"}}));
    let (kubeconfig, namespace) = (a.host.kubeconfig(), a.api.namespace.as_str());
    let place = ["--kubeconfig", kubeconfig.to_str().unwrap(), "--leader-election-namespace", namespace];
    let ask = |args: &[&str]| pintle(&[args, &place, &["--leader-election-id=pods"]].concat()).success();

    assert_contains(ask(&["status", SCRIPTED]), &["12 of 12 shards run, on 2 replica(s)", &name, "broken"]);
    assert_contains(ask(&["explain", "widget", &name, "-n", namespace]), &["stopped at terminal", "broken"]);
    assert_contains(ask(&["record", SCRIPTED, &name, "--file=-"]), &[&name, "broken"]);
}

#[test]
fn the_leaders_status_warns_of_a_key_that_keeps_waking_itself_on_another_replica() {
    let [a, b] = &pair(TWELVE);
    wait_for_spread(&[a, b], 12);
    let [name] = names_on(b);
    b.widget(&name, "steps: [stampStatus]");
    eventually(|| assert_contains(a.host.controller(SCRIPTED)["message"].clone(), &["keep waking themselves", &name]));
    b.widget(&name, "steps: []");
    eventually(|| assert_eq!(a.host.controller(SCRIPTED)["message"], ""));
}

#[test]
fn a_diff_covers_the_keys_of_every_replica_even_those_that_only_enqueue_names() {
    let [a, b] = &pair(TWELVE);
    wait_for_spread(&[a, b], 12);
    let [root, unwatched] = names_on(b);
    b.reconciled(&b.widget(&root, &format!("steps: [enqueue: {{name: {unwatched}}}]")));
    eventually(|| assert_eq!(a.host.informer("widgets")["objects"], 1));

    let mut spec = a.spec("{shards: 12, config: {onReconcile: [create: {kind: ConfigMap, body: {}}]}}");
    spec["reconciler"]["file"] = json!(a.host.plugins().join("scripted.wasm"));
    let file = a.host.dir().join("candidate.json");
    fs::write(&file, controller(SCRIPTED, spec).to_string()).unwrap();
    let report = yaml(&a.host.ask(&["diff", SCRIPTED, "--candidate", file.to_str().unwrap(), "-o", "json"]).stdout);
    assert_eq!((&report["keys"], &report["gaps"]), (&json!(2), &json!([])), "{report:#}");
    assert_eq!(report["changes"].as_array().unwrap().len(), 2, "{report:#}");
}

#[test]
fn a_controller_object_is_sharded_and_its_status_counts_the_failing_keys_of_every_replica() {
    let lease = format!("--leader-election-id={}", unique("lease"));
    let timers = ["--timer=own-writes-wait=300ms", "--timer=failure-grace=100ms"];
    let args = [&["--leader-elect", "--leader-election-retry-period=500ms", &lease][..], &timers].concat();
    let a = ObjectBench::new(&args);
    wait_until_leading(&a, true);
    let b = a.replica(&args);
    a.apply(TWELVE);
    eventually(|| spread(&[&a.host, &b.host], &a.name, 12));

    a.widget("well", "value: 1");
    eventually(|| assert!([&*a, &b].iter().any(|bench| !bench.reconciles("well").is_empty())));
    let failing = [&*a, &b].map(|bench| names_on::<1>(bench)[0].clone());
    failing.iter().for_each(|name| drop(a.widget(name, "steps: [terminal: broken]")));
    eventually(|| assert_eq!(a.ready()["degraded"]["keys"], 2));
    assert!(b.host.requests().resource("controllers/status").is_empty());
}

#[test]
fn the_start_key_runs_again_where_its_shard_has_moved() {
    let started = |name: &str| format!("{{shards: 2, config: {{describe: {{startKey: {name}}}}}}}");
    let [a, b] = &pair(&started("first"));
    wait_for_spread(&[a, b], 2);
    // A swap runs it on the one replica that has its shard.
    [a, b].iter().for_each(|bench| bench.write(&started("second")));
    let (holder, other) = eventually(|| {
        let mut both = [(a, b), (b, a)].into_iter();
        both.find(|(bench, _)| !bench.reconciles("second").is_empty()).unwrap()
    });
    other.host.wait_for_log(&["swapped"]);
    assert!(other.reconciles("second").is_empty());
    holder.host.stop();
    other.wait_for_reconciles("second", 1);
}

#[test]
fn shards_are_refused_with_a_lease_or_a_lasting_instance_which_then_runs_only_on_the_leader() {
    let [a, b] = &pair(TWELVE);
    wait_for_spread(&[a, b], 12);
    let [name] = names_on(b);
    b.reconciled(&b.widget(&name, "value: 1"));

    a.write(&format!("{{shards: 12, lease: {{namespace: {}, name: own}}}}", a.api.namespace));
    a.host.wait_for_problem(SCRIPTED, &["spec.shards: must be 1 with spec.lease"]);
    let lasting =
        |shards| format!("{{shards: {shards}, config: {{note: lasting, describe: {{lastingInstance: true}}}}}}");
    a.write(&lasting(12));
    let status = a.host.wait_for_problem(SCRIPTED, &["spec.shards: must be 1", "keeps state in memory"]);
    assert_eq!(status["reason"], "InvalidManifest");

    [b, a].iter().for_each(|bench| bench.write(&lasting(1)));
    let run = json!({"call": "reconcile", "note": "lasting"});
    assert_eq!(a.wait_for(run.clone())["name"], name);
    b.host.wait_for_log(&["swapped"]);
    assert!(b.reports(run).is_empty());
}

#[test]
fn without_a_right_to_the_shards_lease_the_leader_runs_all_keys_and_says_why() {
    let (api, proxy) = (Cluster::shared().new_namespace(), Proxy::to(&Cluster::shared()));
    proxy.answer("pintle-shards", 403);
    let bench = join(plain_host().through(&proxy), &api, TWELVE);
    let status = bench.host.wait_for_problem(SCRIPTED, &["spec.shards: cannot use the Lease", "pintle-shards"]);
    assert_eq!(status["reason"], "HostForbidden");
    bench.settle();

    proxy.heal();
    wait_for_spread(&[&bench], 12);
    bench.host.wait_until_ready(SCRIPTED);
}

#[test]
fn with_no_election_the_one_host_runs_every_shard() {
    let bench = Bench::running(TWELVE);
    bench.settle();
    assert!(bench.host.requests().resource("leases").is_empty());
}
