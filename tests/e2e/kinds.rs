//! Controllers follow kinds that nobody knew of when they were built.

use std::time::Duration;

use crate::rig::*;

/// A wildcard watch on `kinds`, in all namespaces, with all that `groups` has granted.
fn wildcard(kinds: Value, groups: &[&str]) -> String {
    let watch = json!({"everyKind": kinds, "namespace": "", "metadataOnly": true});
    let grant = json!({"apiGroups": groups, "resources": ["*"], "verbs": ["get", "list", "watch"], "namespaces": []});
    json!({"watches": [watch], "grants": [grant]}).to_string()
}

fn new_group() -> String {
    unique("kinds") + ".example.com"
}

fn object(group: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": format!("{group}/v1"), "kind": kind, "metadata": {"name": name}, "spec": {"value": 1}})
}

/// The resources that the host has a synced informer with users on, but for discovery's own.
fn watched(host: &Host) -> Vec<String> {
    let informers = host.status()["informers"].take();
    let used =
        informers.as_array().unwrap().iter().filter(|informer| informer["users"] != 0 && informer["synced"] == true);
    let resources = used.map(|informer| informer["resource"].as_str().unwrap().to_owned());
    resources.filter(|resource| !["customresourcedefinitions", "apiservices"].contains(&resource.as_str())).collect()
}

#[test]
fn a_new_crd_is_watched_with_no_poll_and_a_deleted_one_is_left_alone() {
    let group = new_group();
    let bench = Bench::with(Host::new(&Cluster::shared()).timer("discovery-poll", "1h").timer("retry-cap", "1h"));
    bench.load(&wildcard(json!({}), &[&group]));
    assert!(watched(&bench.host).is_empty());

    bench.api.apply(Api::crd(&group, "Gadget", Scope::Namespaced));
    bench.api.apply(object(&group, "Gadget", "g"));
    bench.wait_for(json!({"call": "reconcile", "kind": "Gadget", "name": "g"}));

    bench.api.delete("CustomResourceDefinition", &format!("gadgets.{group}"));
    eventually(|| assert!(bench.host.informer("gadgets").is_null()));
    let asked = bench.host.requests().resource("gadgets").len();
    bench.api.apply(Api::crd(&group, "Gizmo", Scope::Cluster));
    bench.cluster.within("").apply(object(&group, "Gizmo", "z"));
    bench.wait_for(json!({"call": "reconcile", "kind": "Gizmo", "name": "z"}));
    let requests = bench.host.requests().resource("gadgets");
    assert_eq!((requests.len(), requests.open_watches().len()), (asked, 0));
    assert_eq!(bench.host.controller(SCRIPTED)["failing"], 0);
}

#[test]
fn a_kind_joins_and_leaves_with_its_crds_label_and_leaving_deletes_nothing() {
    let (group, bench) = (new_group(), Bench::new());
    bench.load(&wildcard(json!({"crdLabels": "team=blue"}), &[&group]));
    bench.api.apply(Api::crd(&group, "Gadget", Scope::Namespaced));
    bench.api.apply(object(&group, "Gadget", "g"));
    assert!(watched(&bench.host).is_empty());

    let label = |team: &str| bench.api.label("CustomResourceDefinition", &format!("gadgets.{group}"), "team", team);
    label("blue");
    bench.wait_for_reconciles("g", 1);
    label("red");
    eventually(|| assert!(watched(&bench.host).is_empty()));
    assert_eq!(bench.reconciles("g").len(), 1);
}

#[test]
fn skip_and_allow_lists_and_grants_choose_a_wildcards_members() {
    let bench = Bench::new();
    let pattern = |group: &str, kind: &str| json!({"group": group, "kind": kind});
    let rbac = "rbac.authorization.k8s.io";
    let members_of = |kinds: Value, groups: &[&str], members: &[&str]| {
        bench.load(&wildcard(kinds, groups));
        eventually(|| assert_eq!(watched(&bench.host), members));
    };
    members_of(json!({}), &["batch"], &["cronjobs", "jobs"]);
    members_of(json!({"skip": [pattern("batch", "Job"), pattern(rbac, "*")]}), &["batch", rbac], &["cronjobs"]);
    members_of(json!({"allow": [pattern("*", "Job"), pattern("apps", "Deployment")]}), &["batch"], &["jobs"]);

    members_of(
        json!({"allow": [{"group": "autoscaling", "version": "v1", "kind": "*"}]}),
        &["*"],
        &["horizontalpodautoscalers"],
    );
    assert_eq!(bench.host.informer("horizontalpodautoscalers")["version"], "v1");
}

#[test]
fn a_wildcard_with_a_namespaced_grant_watches_that_namespace_alone() {
    let bench = Bench::running(
        "{watches: [{everyKind: {}, namespace: ''}], grants: [{apiGroups: [''], resources: [configmaps, namespaces], verbs: [list, watch]}]}",
    );
    eventually(|| assert_eq!(watched(&bench.host), ["configmaps"]));
    assert_eq!(bench.host.informer("configmaps")["namespace"], bench.api.namespace);
}

#[test]
fn the_server_narrows_a_watch_by_namespace_labels_fields_and_to_metadata() {
    let bench = Bench::running(
        "watches: [{kind: Widget}, {kind: ConfigMap, labelSelector: colour=blue, fieldSelector: 'metadata.name!=banned',
                                    metadataOnly: true, predicates: [{callback: observe}]}]",
    );
    let config_map = |api: &Api, name: &str, colour: &str| {
        api.apply(
            json!({"kind": "ConfigMap", "metadata": {"name": name, "labels": {"colour": colour}}, "data": {"a": "b"}}),
        )
    };
    config_map(&bench.cluster.new_namespace(), "elsewhere", "blue");
    config_map(&bench.api, "red", "red");
    config_map(&bench.api, "banned", "blue");
    config_map(&bench.api, "wanted", "blue");

    let first = bench.wait_for(json!({"call": "accept"}));
    assert_eq!((&first["name"], &first["object"]["data"]), (&json!("wanted"), &Value::Null));
    assert_eq!(bench.host.informer("configmaps")["objects"], 1);
}

#[test]
fn a_forbidden_member_is_a_warning_that_guests_can_see_and_holds_nothing_up() {
    let cluster = Cluster::shared();
    let user = cluster.user_without_rights();
    let allow = |group: &str, resource: &str| {
        cluster.allow(&user, json!([{"apiGroups": [group], "resources": [resource], "verbs": ["list", "watch"]}]))
    };
    allow("example.com", "widgets");
    allow("batch", "jobs");
    let bench = Bench::with(Host::as_user(&cluster, user.clone()).timer("retry-cap", "200ms"));
    bench.load(
        "{watches: [{kind: Widget}, {everyKind: {allow: [{group: batch, kind: '*'}]}}],
          grants: [{apiGroups: [example.com, batch], resources: ['*'], verbs: [get, list, watch]}]}",
    );
    bench.widget(
        "asker",
        "steps: [{list: {group: batch, kind: CronJob}}, {list: {group: batch, kind: Job}}, {kindStates: batch}]",
    );
    let state = |forbidden: bool| json!({"granted": true, "forbidden": forbidden, "synced": !forbidden});

    bench.wait_for(json!({"results": [{"error": "Forbidden"}, [], {"CronJob": state(true), "Job": state(false)}]}));
    eventually(|| {
        assert_contains(bench.host.wait_until_ready(SCRIPTED)["message"].take(), &["cannot list cronjobs.batch"])
    });

    allow("batch", "cronjobs");
    bench.wait_for(json!({"results": [[], [], {"CronJob": state(false)}]}));
    eventually(|| assert_eq!(bench.host.controller(SCRIPTED)["message"], ""));
}

#[test]
fn a_read_of_a_kind_that_is_not_served_wakes_when_it_is() {
    let group = new_group();
    let bench =
        Bench::running(&format!("grants: [{{apiGroups: [example.com, {group}], resources: ['*'], verbs: ['*']}}]"));
    let asker = bench.widget("asker", &format!("steps: [{{list: {{group: {group}, kind: Gadget}}}}]"));
    assert_eq!(bench.reconciled(&asker)["results"][0]["error"], "UnknownKind");

    bench.api.apply(Api::crd(&group, "Gadget", Scope::Namespaced));
    bench.api.apply(object(&group, "Gadget", "g"));
    bench.wait_for(json!({"name": "asker", "results": [["g"]]}));
}

#[test]
fn a_hundred_controllers_on_one_kind_make_one_watch_and_removing_them_frees_the_store() {
    let bench = Bench::with(Host::new(&Cluster::shared()).timer("informer-linger", "1s").timer("watch-timeout", "1h"));
    let widget = bench.widget("w", "value: 1");
    let names: Vec<_> = (0..100).map(|n| format!("c{n}")).collect();
    names.iter().for_each(|name| bench.host.write_manifest(name, &bench.spec("")));
    eventually(|| assert_eq!(bench.reconciles("w").len(), names.len()));
    bench.reconciled(&widget);

    let requests = || bench.host.requests().resource("widgets");
    eventually(|| {
        assert_eq!(requests().iter().map(|request| request.verb.as_str()).collect::<Vec<_>>(), ["list", "watch"])
    });
    assert_eq!(bench.host.informer("widgets")["users"], names.len());

    names.iter().for_each(|name| bench.host.remove(&format!("{name}.yaml")));
    eventually(|| assert!(bench.host.informer("widgets").is_null() && requests().open_watches().is_empty()));
}

#[test]
fn three_hundred_crds_sync_four_lists_at_a_time_while_other_controllers_work() {
    const KINDS: usize = 300;
    const LISTS: &str = "many.example.com limit=";
    let cluster = Cluster::private();
    let crds = cluster.path("CustomResourceDefinition", "");
    in_parallel(KINDS, |n| {
        let crd = Api::crd("many.example.com", &format!("Kind{n}x"), Scope::Namespaced);
        cluster.request(reqwest::Method::POST, &crds, Some(&crd)).unwrap()
    });
    let proxy = Proxy::to(&cluster);
    let bench = Bench::with(Host::new(&cluster).through(&proxy).timer("request-timeout", "1h"));

    proxy.freeze(LISTS);
    bench.load_as("wide", &wildcard(json!({}), &["many.example.com"]));
    let slowly = Duration::from_secs(600);
    eventually_within(slowly, || assert_eq!(bench.host.status()["informers"].as_array().unwrap().len(), KINDS + 2));
    bench.load("");
    bench.settle_config_maps();
    assert_eq!(proxy.requests(LISTS).len(), 4);

    proxy.heal();
    bench.settle();
    eventually_within(slowly, || assert_eq!(watched(&bench.host).len(), KINDS + 2));
    bench.api.apply(object("many.example.com", "Kind299x", "last"));
    bench.wait_for(json!({"call": "reconcile", "controller": "wide", "name": "last"}));
}
