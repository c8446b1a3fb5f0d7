//! APIs that are down, and kinds that come and go.

use super::*;

/// Watches Widgets, and Gadgets of `group` in all namespaces.
fn with_gadgets(group: &str) -> String {
    format!(
        "{{watches: [{{kind: Widget}}, {{kind: {{group: {group}, kind: Gadget}}, namespace: '', predicates: [{{callback: observe}}]}}],
          grants: [{{apiGroups: [example.com, {group}], resources: ['*'], verbs: ['*'], namespaces: []}}]}}"
    )
}

#[test]
fn a_group_whose_api_is_down_is_stale_not_removed_and_others_work() {
    let group = "down.example.com";
    let bench = Bench::with(Host::new(&Cluster::private()).timer("retry-cap", "200ms"));
    bench.api.apply(Api::crd(group, "Gadget", Scope::Namespaced));
    bench.api.apply(json!({"kind": "Gadget", "metadata": {"name": "g"}}));
    bench.load_as("gadgets", &with_gadgets(group));
    bench.load("");
    bench.widget("asker", &format!("steps: [staleGroups, {{kinds: {group}}}]"));
    let asker_sees = |stale: Value| {
        eventually(|| {
            let results = &bench.reports(json!({"controller": SCRIPTED, "name": "asker"})).pop().unwrap()["results"];
            assert_eq!(*results, json!([stale, ["Gadget"]]));
        });
    };
    asker_sees(json!([]));

    // No such Service exists, so the aggregator sends nothing anywhere.
    let absent = json!({"namespace": "default", "name": "absent"});
    let unmanaged = json!({"labels": {"kube-aggregator.kubernetes.io/automanaged": null}});
    bench.api.patch("APIService", &format!("v1.{group}"), json!({"metadata": unmanaged, "spec": {"service": absent}}));
    asker_sees(json!([group]));
    bench.api.apply(Api::crd("up.example.com", "Gizmo", Scope::Namespaced));
    eventually(|| assert_eq!(bench.results_of("[{kinds: up.example.com}]"), json!([["Gizmo"]])));
    assert_eq!(bench.host.informer("gadgets")["objects"], 1);

    bench.api.delete("APIService", &format!("v1.{group}"));
    asker_sees(json!([]));
    bench.host.wait_until_ready("gadgets");
    assert_eq!(events_of(&bench, "g"), ["create"]);
}

#[test]
fn a_controller_waits_for_its_crd_asks_nothing_while_it_is_gone_and_follows_it_into_another_scope() {
    let group = unique("late") + ".example.com";
    let (crd, gadget) = (
        format!("gadgets.{group}"),
        |name: &str| json!({"apiVersion": format!("{group}/v1"), "kind": "Gadget", "metadata": {"name": name}}),
    );
    let bench = Bench::with(Host::new(&Cluster::shared()).timer("retry-cap", "50ms"));
    bench.load("");
    bench.host.write_manifest("gadgets", &bench.spec(&with_gadgets(&group)));
    let wait_until_parked =
        || assert_eq!(bench.host.wait_for_problem("gadgets", &["does not serve Gadget"])["reason"], "UnknownKind");
    wait_until_parked();

    bench.api.apply(Api::crd(&group, "Gadget", Scope::Namespaced));
    bench.api.apply(gadget("first"));
    bench.wait_for(json!({"call": "reconcile", "name": "first", "namespace": bench.api.namespace}));

    bench.api.delete("CustomResourceDefinition", &crd);
    wait_until_parked();
    eventually(|| assert!(bench.host.informer("gadgets").is_null()));
    let asked = || bench.host.requests().resource("gadgets").len();
    let (before, until) = (asked(), bench.results_of("[{workMs: 500}, {kinds: example.com}]"));
    assert_eq!((asked(), until), (before, json!([["Widget"]])), "ten retry periods have passed");

    eventually(|| assert!(!bench.api.exists("CustomResourceDefinition", &crd)));
    bench.api.apply(Api::crd(&group, "Gadget", Scope::Cluster));
    bench.cluster.within("").apply(gadget("second"));
    bench.wait_for(json!({"call": "reconcile", "name": "second", "namespace": ""}));
    bench.host.wait_until_ready("gadgets");
}
