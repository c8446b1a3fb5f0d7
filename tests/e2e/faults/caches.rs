//! A cached read gives what the server would.

use super::*;

#[test]
fn after_an_etcd_restore_everything_is_listed_again_whether_or_not_the_host_saw_the_outage() {
    let bench = Bench::with(Host::new(&Cluster::private()).timer("retry-cap", "200ms"));
    bench.load("");
    bench.widget("reader", "steps: [get: {kind: ConfigMap, name: source}]");
    let reader_sees = |value: &str| {
        eventually(|| assert_eq!(bench.reconciles("reader").pop().unwrap()["results"][0]["data"]["value"], value));
    };

    // In the first round the revision catches up at once, and only the outage tells.
    for (round, is_paused) in [("first", false), ("second", true)] {
        bench.config_map("source", round);
        let snapshot = bench.cluster.snapshot_etcd();
        if is_paused {
            bench.cluster.advance_revision();
        }
        bench.config_map("source", "lost");
        bench.reconciled(&bench.widget(round, "value: lost"));
        reader_sees("lost");

        bench.host.signal(if is_paused { Signal::STOP } else { Signal::CONT });
        bench.cluster.restore_etcd(snapshot);
        bench.host.signal(Signal::CONT);
        reader_sees(round);
        bench.wait_for(json!({"call": "reconcile", "name": round, "exists": false}));
        bench.settle();
    }
    bench.host.wait_for_log(&["went back in time"]);
}

#[test]
fn a_restore_is_noticed_although_no_request_failed_and_the_revision_has_caught_up() {
    // With this grace, the pause is no cause for a list.
    let bench = Bench::with(Host::new(&Cluster::private()).timer("watch-timeout", "5s").timer("watch-grace", "1h"));
    bench.load("");
    let snapshot = bench.cluster.snapshot_etcd();
    bench.reconciled(&bench.widget("lost", "value: 1"));

    bench.host.signal(Signal::STOP);
    bench.cluster.restore_etcd(snapshot);
    // The server's cache of Widgets now starts at the snapshot, so it accepts a watch from any later version.
    let first = bench.widget("first", "value: 1");
    bench.cluster.advance_revision();
    bench.widget("last", "value: 1");
    bench.host.signal(Signal::CONT);
    bench.wait_for(json!({"call": "reconcile", "name": "lost", "exists": false}));
    bench.reconciled(&first);
}

#[test]
fn a_generation_that_a_restored_etcd_gives_out_again_is_reconciled_again() {
    let cluster = Cluster::private();
    let proxy = Proxy::to(&cluster);
    let bench = Bench::with(Host::new(&cluster).through(&proxy).timer("retry-cap", "200ms"));
    bench.load("predicates: [{builtin: generation-changed, kinds: [{group: example.com, kind: Widget}]}]");
    bench.reconciled(&bench.widget("a", "value: first"));
    bench.reconciled(&bench.widget("reader", "steps: [get: {kind: Widget, name: a}]"));
    let snapshot = cluster.snapshot_etcd();
    let lost = bench.widget("a", "value: lost");
    bench.reconciled(&lost);
    bench.wait_for(json!({"name": "reader", "results": [{"value": "lost"}]}));

    // By the time that the host can look, neither the revision nor the generation is behind.
    proxy.cut("");
    cluster.restore_etcd(snapshot);
    cluster.advance_revision();
    let again = bench.widget("a", "value: again");
    assert_eq!(again["metadata"]["generation"], lost["metadata"]["generation"]);
    bench.host.wait_for_log(&["cannot list widgets"]);
    proxy.heal();
    bench.reconciled(&again);
    bench.wait_for(json!({"name": "reader", "results": [{"value": "again"}]}));
}

#[test]
fn a_crds_new_default_arrives_although_no_version_changes() {
    let group = unique("defaults") + ".example.com";
    let (bench, mut crd) = (Bench::new(), Api::crd(&group, "Gadget", Scope::Namespaced));
    bench.api.apply(&crd);
    let gadget = bench
        .api
        .apply(json!({"apiVersion": format!("{group}/v1"), "kind": "Gadget", "metadata": {"name": "g"}, "spec": {}}));
    bench.load(&format!("grants: [{{apiGroups: [example.com, {group}], resources: ['*'], verbs: ['*']}}]"));
    bench.reconciled(&bench.widget("reader", &format!("steps: [get: {{group: {group}, kind: Gadget, name: g}}]")));

    let spec = json!({"type": "object", "properties": {"value": {"type": "integer", "default": 3}}});
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"] = json!({"spec": spec});
    bench.api.apply(crd);
    let unchanged = &gadget["metadata"]["resourceVersion"];
    bench.wait_for(json!({"name": "reader", "results": [{"value": 3, "resourceVersion": unchanged}]}));
}

const READ_ALL: &str = "grants: [{apiGroups: ['*'], resources: ['*'], verbs: [get, list, watch], namespaces: []}]";

#[test]
fn a_kind_that_cannot_be_watched_is_never_read_from_a_cache() {
    let bench = Bench::running(READ_ALL);
    let refusal = &bench.results_of("[list: {kind: ComponentStatus, namespace: ''}]")[0];
    assert_eq!(refusal["error"], "InvalidArgument");
    assert_contains(refusal["message"].clone(), &["componentstatuses cannot be watched", "live read"]);

    bench.write(&format!("{{{READ_ALL}, watches: [{{kind: ComponentStatus, namespace: ''}}]}}"));
    assert_eq!(bench.host.wait_for_problem(SCRIPTED, &["cannot be watched"])["reason"], "InvalidWatch");
    assert!(bench.host.requests().resource("componentstatuses").is_empty());
}

#[test]
fn the_servers_own_field_selectors_mean_the_same_in_the_cache() {
    let (bench, mark) = (Bench::running(READ_ALL), unique("fields"));
    let containers = json!([{"name": "a", "image": "a"}]);
    let job = json!({"template": {"spec": {"containers": containers, "restartPolicy": "Never"}}});
    let about = json!({"namespace": bench.api.namespace});
    for (kind, name, mut object) in [
        ("Node", format!("{mark}-open"), json!({})),
        ("Node", format!("{mark}-cordoned"), json!({"spec": {"unschedulable": true}})),
        ("Pod", "plain".into(), json!({"spec": {"containers": containers}})),
        ("Pod", "placed".into(), json!({"spec": {"containers": containers, "hostNetwork": true, "nodeName": "n"}})),
        ("Job", "new".into(), json!({"spec": job})),
        ("Event", "old".into(), json!({"involvedObject": about, "source": {"component": "a"}})),
        ("Event", "new".into(), json!({"involvedObject": about, "reportingComponent": "b"})),
    ] {
        (object["kind"], object["metadata"]) = (json!(kind), json!({"name": name, "labels": {"test": mark}}));
        bench.api.create(object);
    }
    for (group, kind, selector) in [
        ("", "Node", "spec.unschedulable=false"),
        ("", "Node", "spec.unschedulable!=false"),
        ("", "Pod", "spec.hostNetwork=false"),
        ("", "Pod", "spec.host=n"),
        ("", "Pod", "spec.nodeName="),
        ("batch", "Job", "status.successful=0"),
        ("", "Event", "source=a"),
        ("", "Event", "source=b"),
    ] {
        let options = json!({"labelSelector": format!("test={mark}"), "fieldSelector": selector});
        let read = json!({"group": group, "kind": kind, "namespace": "", "options": options});
        let results = bench.results_of(&json!([{"list": read}, {"liveList": read}]).to_string());
        assert_eq!((&results[0], results[1].as_array().map(Vec::len)), (&results[1], Some(1)), "{selector}");
    }
}

#[test]
fn a_field_that_no_object_can_have_is_an_error_and_not_an_empty_list() {
    let bench = Bench::running(READ_ALL);
    let list = |kind: &str, selector: &str| {
        bench.results_of(&json!([{"list": {"kind": kind, "options": {"fieldSelector": selector}}}]).to_string())[0]
            .take()
    };
    for (selector, cause) in [
        ("spec.nodename=a", "spec has no field nodename"),
        ("spec.containers.name!=a", "containers is a list"),
        ("spec.nodeSelector=a", "nodeSelector is no single value"),
        ("spec.nodeName.first=a", "nodeName has no field first"),
    ] {
        assert_contains(list("Pod", selector)["message"].take(), &["pods cannot be selected by", cause]);
    }
    for (kind, selector) in
        [("Pod", "spec.nodeSelector.disk=a"), ("Pod", "spec.tolerations!="), ("Widget", "spec.any.thing=a")]
    {
        assert_eq!(list(kind, selector), json!([]), "{selector}");
    }
}
