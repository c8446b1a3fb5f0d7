//! Kinds that are known only at run time, and their informers.

use super::*;

const CRD: &str = "CustomResourceDefinition";

/// Waits until, of the kinds that policies name, just these have an informer and an open watch.
fn wait_for_informers(fleet: &Fleet, expected: &[&str]) {
    eventually(|| {
        let (status, watches) = (fleet.host.status(), fleet.host.requests().open_watches());
        for resource in ["widgets", "secrets", "configmaps"] {
            let informers = status["informers"].as_array().unwrap().iter().filter(|it| it["resource"] == resource);
            let count = usize::from(expected.contains(&resource));
            let found = (informers.count(), watches.clone().resource(resource).len());
            assert_eq!(found, (count, count), "{resource}: {:#}", status["informers"]);
        }
    });
}

#[test]
fn informers_start_with_the_first_policy_and_stop_with_the_last() {
    let fleet = Fleet::with(|cluster| Host::new(cluster).timer("informer-linger", "100ms"), |_| {});
    fleet.source("edge");
    fleet.apply("{kind: ConfigMap, metadata: {name: edge}}");
    wait_for_informers(&fleet, &[]);

    fleet.policy("p", "{}");
    fleet.wait_for_import("p-edge");
    wait_for_informers(&fleet, &["widgets", "secrets"]);

    fleet.policy("q", "references: [{key: settings, resource: configmaps, nameTemplate: edge}]");
    fleet.wait_for_import("q-edge");
    wait_for_informers(&fleet, &["widgets", "secrets", "configmaps"]);

    fleet.delete(POLICY, "p");
    wait_for_informers(&fleet, &["widgets", "configmaps"]);
    fleet.policy("q", "references: []");
    wait_for_informers(&fleet, &["widgets"]);
    assert_eq!(fleet.host.requests().resource("widgets").verb("list").len(), 1);

    fleet.delete(POLICY, "q");
    wait_for_informers(&fleet, &[]);
    fleet.policy("p", "{}");
    fleet.wait_for_import("p-edge");
}

#[test]
fn a_policy_applied_before_its_crds_starts_when_they_arrive() {
    let fleet = Fleet::new();
    let group = unique("late") + ".example.com";
    let reference = format!("{{key: auth, group: {group}, resource: keys, nameTemplate: main}}");
    fleet.policy("p", &format!("{{source: {{group: {group}, resource: sites}}, references: [{reference}]}}"));
    fleet.wait_for_problem(POLICY, "p", "Validated", "UnknownKind", &["source", &format!("sites.{group}")]);

    fleet.apply(Api::crd(&group, "Site", Scope::Cluster));
    fleet.wait_for_problem(POLICY, "p", "Validated", "UnknownKind", &["reference auth", &format!("keys.{group}")]);
    fleet.apply(Api::crd(&group, "Key", Scope::Cluster));
    fleet.apply(json!({"kind": format!("Site.{group}"), "metadata": {"name": "edge"}}));
    fleet.apply(
        json!({"kind": format!("Key.{group}"), "metadata": {"name": "main"}, "data": {"token": encoded("first")}}),
    );
    fleet.wait_for_token("p-edge", "first");

    fleet.delete(CRD, &format!("keys.{group}"));
    fleet.wait_for_problem(POLICY, "p", "Validated", "UnknownKind", &[&format!("keys.{group}")]);
    fleet.wait_for_problem(LIFECYCLE, "p-edge", "Updating", "UnknownKind", &[&format!("keys.{group}")]);
    fleet.assert_nothing_was_deleted();
}

#[test]
fn the_version_is_the_one_that_the_server_prefers_among_those_named() {
    let fleet = Fleet::new();
    fleet.apply(json!({"kind": CAPI, "metadata": {"name": "shop"}}));
    for (versions, expected) in [("[]", "v1beta2"), ("[v1alpha4, v9, v1beta1]", "v1beta1"), ("[v1alpha4]", "v1alpha4")]
    {
        let source = format!("{{group: cluster.x-k8s.io, resource: clusters, versions: {versions}}}");
        let template = "'spec: {apiserver: {{ .source.apiVersion }} }'";
        fleet.policy("p", &format!("{{source: {source}, references: [], template: {template}}}"));
        let seen = format!("cluster.x-k8s.io/{expected}");
        eventually(|| assert_eq!(fleet.get(PEDIA, "p-shop")["spec"]["apiserver"], seen));
        assert_eq!(fleet.get(LIFECYCLE, "p-shop")["spec"]["source"]["version"], expected);
    }
    fleet.assert_nothing_was_deleted();
}

#[test]
fn a_kind_that_the_manifest_does_not_grant_is_named_until_it_does() {
    let narrowed = |rules: &'static str| {
        move |spec: &mut Value| {
            let rules = yaml(rules).as_array().unwrap().clone();
            spec["grants"].as_array_mut().unwrap().splice(..1, rules);
        }
    };
    let fleet = Fleet::with(Host::new, narrowed("[]"));
    fleet.source("edge");
    fleet.policy("p", "{}");
    fleet.wait_for_problem(POLICY, "p", "Reconciling", "NotGranted", &["widgets"]);

    fleet
        .host
        .install(PLUGIN, narrowed("[{apiGroups: [example.com], resources: [widgets], verbs: [get, list, watch]}]"));
    fleet.wait_for_problem(LIFECYCLE, "p-edge", "Created", "NotGranted", &["secrets"]);

    let rules = "
        - {apiGroups: [example.com], resources: [widgets], verbs: [get, list, watch]}
        - {apiGroups: [''], resources: [secrets], verbs: [get, list, watch], namespaces: [default]}";
    fleet.host.install(PLUGIN, narrowed(rules));
    fleet.wait_for_import("p-edge");
}

#[test]
fn a_kind_that_the_server_forbids_the_host_is_named_until_it_is_allowed() {
    let all_of = |groups: &[&str]| json!([{"apiGroups": groups, "resources": ["*"], "verbs": ["*"]}]);
    let restricted = |cluster: &Cluster| {
        let user = cluster.user_without_rights();
        let own = ["", "policy.clusterpedia.io", "cluster.clusterpedia.io"];
        cluster.allow(&user, all_of(&[&own[..], &["apiextensions.k8s.io", "apiregistration.k8s.io"]].concat()));
        Host::as_user(cluster, user)
    };
    let fleet = Fleet::with(restricted, |_| {});
    fleet.source("edge");
    fleet.policy("p", "{}");
    fleet.wait_for_problem(POLICY, "p", "Reconciling", "ReadFailed", &["widgets", "forbidden"]);

    fleet.cluster.allow(fleet.host.user(), all_of(&["example.com"]));
    fleet.wait_for_import("p-edge");
}

#[test]
fn a_kind_that_cannot_be_listed_is_named_to_a_new_policy_and_disturbs_no_old_one() {
    let mut proxy = None;
    let impatient =
        |cluster: &Cluster| Host::new(cluster).through(proxy.insert(Proxy::to(cluster))).timer("sync-wait", "100ms");
    let (fleet, proxy) = (Fleet::with(impatient, |_| {}), proxy.unwrap());
    fleet.source("edge");
    fleet.policy("old", "{}");
    fleet.wait_for_import("old-edge");
    fleet.wait_for(POLICY, "old", "Reconciling", "Success");
    let converged = || [fleet.get(POLICY, "old"), fleet.get(LIFECYCLE, "old-edge"), fleet.get(PEDIA, "old-edge")];
    let before = converged();

    proxy.answer("GET /widgets", 500);
    fleet.host.restart();
    eventually(|| assert_eq!(fleet.host.controller(PLUGIN)["failing"], 2));
    fleet.policy("new", "{}");
    fleet.wait_for_problem(POLICY, "new", "Reconciling", "NotSynced", &["widgets"]);

    proxy.heal();
    fleet.wait_for_import("new-edge");
    fleet.wait_for(POLICY, "new", "Reconciling", "Success");
    assert_eq!(converged(), before);
}
