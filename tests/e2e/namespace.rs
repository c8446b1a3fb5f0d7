//! The stock plugin `namespace`, and its predicate `unmanaged-namespace`.

use std::{thread, time::Duration};

use reqwest::Method;

use crate::rig::*;

const SELECTOR: &str = "configmanagement.gke.io/namespace-selector";

/// One object of each kind that is copied by default, without its metadata.
const ONE_OF_EACH: &str = r#"
    - {kind: ConfigMap, data: {k: v}, binaryData: {b: +/8=}}
    - {kind: Secret, type: example.com/pin, data: {pin: MTIzNA==}}
    - {kind: ResourceQuota, spec: {hard: {cpu: "0.5"}}}
    - {kind: LimitRange, spec: {limits: [{type: Container, max: {memory: 1Gi}}]}}
    - {kind: NetworkPolicy, spec: {podSelector: {}, ingress: [{}]}}
    - {kind: Role, rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]}
    - {kind: RoleBinding, roleRef: {kind: ClusterRole, name: view}, subjects: [{kind: Group, name: dev}]}
"#;

/// A host that runs the plugin. The selector is named after the source namespace, and picks the
/// namespaces that have a label of that name.
struct Platform {
    cluster: Cluster,
    sources: Api,
    selector: String,
    host: Host,
}

impl Platform {
    fn new() -> Self {
        Self::with(Host::new(&Cluster::shared()), |_| {})
    }

    fn with(host: Host, edit: impl FnOnce(&mut Value)) -> Self {
        let cluster = host.cluster().clone();
        let sources = cluster.new_namespace();
        // Or another test's host would take these copies for its own, and prune them.
        let host = host.args(&[&format!("--installation={}", sources.namespace)]);
        host.install("namespace", |spec| {
            spec["config"]["sourceNamespace"] = json!(sources.namespace);
            edit(spec);
        });
        let platform = Self { selector: sources.namespace.clone(), cluster, sources, host };
        platform.select_by_label(&platform.selector);
        platform.start();
        platform
    }

    fn start(&self) {
        self.host.restart();
        self.host.wait_until_ready("namespace");
    }

    fn select_by_label(&self, name: &str) {
        self.set_selector(name, json!({"mode": "dynamic", "selector": {"matchLabels": {name: "yes"}}}));
    }

    fn set_selector(&self, name: &str, spec: Value) {
        self.cluster.apply(json!({"kind": "NamespaceSelector", "metadata": {"name": name}, "spec": spec}));
    }

    /// A new namespace that matches the selector.
    fn tenant(&self) -> Api {
        self.tenant_with(&unique("tenant"), json!({}))
    }

    fn tenant_with(&self, name: &str, annotations: Value) -> Api {
        let metadata = json!({"name": name, "labels": {&self.selector: "yes"}, "annotations": annotations});
        self.cluster.apply(json!({"kind": "Namespace", "metadata": metadata}));
        self.cluster.within(name)
    }

    fn source(&self, name: &str, mut object: Value) -> Value {
        object["metadata"] = json!({"name": name, "annotations": {SELECTOR: self.selector}});
        self.sources.apply(object)
    }

    fn config_map(&self, name: &str, data: Value) {
        self.source(name, json!({"kind": "ConfigMap", "data": data}));
    }

    /// The source `settings`, and a tenant that has its copy.
    fn converged(&self) -> Api {
        let tenant = self.tenant();
        self.config_map("settings", json!({"k": "v"}));
        wait_for_data(&tenant, "settings", json!({"k": "v"}));
        tenant
    }

    /// Makes a source of each default kind, and waits for the tenant's copies.
    fn copy_one_of_each(&self, tenant: &Api) {
        for object in yaml(ONE_OF_EACH).as_array().unwrap() {
            let source = self.source("each", object.clone());
            eventually(|| {
                assert_eq!(content(tenant.get(object["kind"].as_str().unwrap(), "each")), content(source.clone()))
            });
        }
    }

    /// Has a source of this many bytes copied to this many namespaces, and then edited and pruned.
    fn copy_at_scale(&self, kind: &str, bytes: usize, namespaces: usize) {
        const THREADS: usize = 4;
        thread::scope(|scope| {
            for first in 0..THREADS {
                scope.spawn(move || (first..namespaces).step_by(THREADS).for_each(|_| drop(self.tenant())));
            }
        });
        let payload = "x".repeat(bytes);
        let field = if kind == "Secret" { "stringData" } else { "data" };
        let patience = Duration::from_secs(60 + namespaces as u64 / 5 + (bytes * namespaces / 500_000) as u64);
        // The audit log tells how far it is. To list the copies again and again would slow the server down.
        let wait_for = |verb: &str, count: usize| {
            eventually_within(patience, || {
                let done = self.host.requests().verb(verb).named("large");
                assert!(done.matching(|it| it.code.is_some_and(|code| code < 300)).len() >= count);
            });
            self.rest();
        };
        let copies = |version: &str| self.cluster.within("").select(kind, &format!("{}={version}", self.selector));

        for (round, version) in [(1, "first"), (2, "second")] {
            let metadata =
                json!({"name": "large", "labels": {&self.selector: version}, "annotations": {SELECTOR: self.selector}});
            let source = self.sources.apply(json!({"kind": kind, "metadata": metadata, field: {version: payload}}));
            wait_for("patch", round * namespaces);
            let whole = copies(version).iter().filter(|copy| copy["data"] == source["data"]).count();
            assert_eq!(whole, namespaces + 1, "with the source");
        }
        self.sources.delete(kind, "large");
        wait_for("delete", namespaces);
        assert_eq!(copies("second").len(), 0);
    }

    /// Waits until nothing is queued or running, and returns the number of reconciles so far.
    fn rest(&self) -> u64 {
        self.host.wait_until_idle("namespace");
        self.host.reconciles("namespace")
    }
}

fn content(mut object: Value) -> Value {
    object.as_object_mut().expect("the object exists").retain(|field, _| field != "metadata" && field != "status");
    object
}

fn managed(name: &str) -> Value {
    json!({"configmanagement.gke.io/managed": "enabled", "configsync.gke.io/resource-id": format!("_namespace_{name}")})
}

fn wait_for_data(api: &Api, name: &str, data: Value) {
    eventually(|| assert_eq!(api.get("ConfigMap", name)["data"], data, "in {}", api.namespace));
}

fn wait_until_pruned(api: &Api, name: &str) {
    eventually(|| assert!(!api.exists("ConfigMap", name), "{name} is still in {}", api.namespace));
}

fn wait_for_warning(api: &Api, name: &str, reason: &str, advice: &str) {
    eventually(|| {
        let events = api.events(name);
        let event = events.iter().find(|event| event["reason"] == reason);
        let event = event.unwrap_or_else(|| panic!("{name} has no {reason} among {events:#?}"));
        assert_eq!(event["type"], "Warning");
        assert_contains(event["message"].clone(), &[advice]);
    });
}

#[test]
fn the_example_and_every_default_kind_work_with_no_more_rbac_than_the_manifest_names() {
    let cluster = Cluster::private();
    let user = cluster.user_without_rights();
    let manifest = yaml(&std::fs::read_to_string(plugin_dir("namespace").join("controller.yaml")).unwrap());
    cluster.allow(&user, manifest["spec"]["grants"].clone());
    let mut platform = Platform::with(Host::as_user(&cluster, user), |spec| spec["config"] = json!({}));

    cluster.apply(plugin_dir("namespace").join("example"));
    wait_for_data(&cluster.within("team-a"), "web-defaults", json!({"timeout": "30s"}));
    cluster.label("Namespace", "team-b", "tier", "web");
    wait_for_data(&cluster.within("team-b"), "web-defaults", json!({"timeout": "30s"}));

    platform.sources = cluster.within("platform");
    platform.copy_one_of_each(&platform.tenant());
}

#[test]
fn copies_follow_edits_and_are_repaired() {
    let platform = Platform::new();
    let tenant = platform.converged();
    platform.config_map("settings", json!({"new": "1"}));
    wait_for_data(&tenant, "settings", json!({"new": "1"}));

    for drift in [json!({"new": "2"}), json!({"added": "1"}), Value::Null] {
        tenant.patch("ConfigMap", "settings", json!({"data": drift}));
        wait_for_data(&tenant, "settings", json!({"new": "1"}));
    }
    for marks in ["labels", "annotations"] {
        let before = tenant.get("ConfigMap", "settings")["metadata"][marks].take();
        tenant.patch("ConfigMap", "settings", json!({"metadata": {marks: null}}));
        eventually(|| assert_eq!(tenant.get("ConfigMap", "settings")["metadata"][marks], before));
    }
    tenant.delete("ConfigMap", "settings");
    wait_for_data(&tenant, "settings", json!({"new": "1"}));

    for label in [json!("a"), Value::Null] {
        platform.sources.label("ConfigMap", "settings", "team", label.clone());
        eventually(|| assert_eq!(tenant.get("ConfigMap", "settings")["metadata"]["labels"]["team"], label));
    }
}

#[test]
fn a_copy_is_pruned_when_its_namespace_annotation_or_source_goes_but_not_its_selector() {
    let platform = Platform::new();
    let (cluster, stays) = (&platform.cluster, platform.converged());
    let leaves = platform.converged();
    cluster.label("Namespace", &leaves.namespace, &platform.selector, Value::Null);
    wait_until_pruned(&leaves, "settings");
    assert!(stays.exists("ConfigMap", "settings"));

    platform.sources.annotate("ConfigMap", "settings", SELECTOR, Value::Null);
    wait_until_pruned(&stays, "settings");

    let tenant = platform.converged();
    platform.sources.delete("ConfigMap", "settings");
    wait_until_pruned(&tenant, "settings");

    let tenant = platform.converged();
    cluster.delete("NamespaceSelector", &platform.selector);
    wait_for_warning(&platform.sources, "settings", "UnknownSelector", "Create it");
    platform.rest();
    assert!(tenant.exists("ConfigMap", "settings"));
}

#[test]
fn an_orphaning_delete_of_a_source_leaves_its_copies_without_marks() {
    let platform = Platform::new();
    let tenant = platform.converged();
    let path = platform.sources.path("ConfigMap", "settings") + "?propagationPolicy=Orphan";
    platform.sources.request(Method::DELETE, &path, None).unwrap();
    eventually(|| {
        let copy = tenant.get("ConfigMap", "settings");
        assert_eq!([&copy["data"]["k"], &copy["metadata"]["labels"]], [&json!("v"), &Value::Null]);
    });
}

#[test]
fn a_copy_has_none_of_the_marks_by_which_a_deploy_tool_would_prune_it() {
    let platform = Platform::new();
    let tenant = platform.tenant();
    let mut metadata = yaml(
        r#"
        name: settings
        labels:
          team: a
          applyset.kubernetes.io/part-of: applyset-base-v1
          app.kubernetes.io/instance: base
          app.kubernetes.io/managed-by: Helm
          kustomize.toolkit.fluxcd.io/name: base
          helm.toolkit.fluxcd.io/name: base
          configsync.gke.io/declared-version: v1
        annotations:
          note: b
          kubectl.kubernetes.io/last-applied-configuration: "{}"
          argocd.argoproj.io/tracking-id: "base:/ConfigMap:platform/settings"
          meta.helm.sh/release-name: base
          config.k8s.io/owning-inventory: base
          configmanagement.gke.io/managed: enabled
        "#,
    );
    metadata["annotations"][SELECTOR] = json!(platform.selector);
    platform.sources.create(json!({"kind": "ConfigMap", "metadata": metadata, "data": {"k": "v"}}));
    wait_for_data(&tenant, "settings", json!({"k": "v"}));

    let copy = tenant.get("ConfigMap", "settings");
    let keys = ["labels", "annotations"].iter().flat_map(|part| copy["metadata"][part].as_object().unwrap().keys());
    assert_eq!(Vec::from_iter(keys.filter(|key| !key.starts_with("pintle.dev/"))), ["team", "note"]);
}

#[test]
fn the_copies_of_a_source_may_add_up_to_more_than_the_plugins_memory() {
    let platform = Platform::with(Host::new(&Cluster::shared()), |spec| spec["limits"] = json!({"memory": "3Mi"}));
    platform.copy_at_scale("ConfigMap", 128 << 10, 25);
}

#[test]
#[ignore = "make soak"]
fn with_the_stock_manifest_an_8_kib_secret_reaches_5_000_namespaces() {
    Platform::with(Host::new(&Cluster::private()), |_| {}).copy_at_scale("Secret", 8 << 10, 5_000);
}

#[test]
#[ignore = "make soak"]
fn with_the_stock_manifest_a_500_kib_config_map_reaches_500_namespaces() {
    Platform::with(Host::new(&Cluster::private()), |_| {}).copy_at_scale("ConfigMap", 500 << 10, 500);
}

#[test]
fn a_tenants_clone_of_a_copy_is_not_pruned() {
    let platform = Platform::new();
    let tenant = platform.converged();
    let Value::Object(marks) = tenant.get("ConfigMap", "settings")["metadata"].take() else { unreachable!() };
    let metadata = json!({"name": "clone", "labels": marks["labels"], "annotations": marks["annotations"]});
    tenant.apply(json!({"kind": "ConfigMap", "metadata": metadata}));

    // The repair shows that the plugin has seen the clone, which came first.
    tenant.patch("ConfigMap", "settings", json!({"data": {"k": "drift"}}));
    wait_for_data(&tenant, "settings", json!({"k": "v"}));
    platform.sources.delete("ConfigMap", "settings");
    wait_until_pruned(&tenant, "settings");
    platform.rest();
    assert!(tenant.exists("ConfigMap", "clone"));
}

#[test]
fn copies_follow_an_edit_of_the_selector() {
    let platform = Platform::new();
    let (old, new) = (platform.converged(), platform.cluster.new_namespace());
    let by_name = json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": [new.namespace]});
    platform.set_selector(&platform.selector, json!({"mode": "dynamic", "selector": {"matchExpressions": [by_name]}}));
    wait_for_data(&new, "settings", json!({"k": "v"}));
    wait_until_pruned(&old, "settings");
}

#[test]
fn managed_and_terminating_namespaces_get_no_copy() {
    let platform = Platform::new();
    let cluster = &platform.cluster;
    let (name, clone) = (unique("managed"), unique("clone"));
    let (taken, terminating) =
        (platform.tenant_with(&name, managed(&name)), platform.tenant_with(&unique("ending"), json!({})));
    terminating.apply("{kind: ConfigMap, metadata: {name: hold, finalizers: [example.com/hold]}}");
    cluster.delete("Namespace", &terminating.namespace);
    let cloned = platform.tenant_with(&clone, managed(&name));

    // Copies are made in the order of their namespaces' names, so this one is the last.
    platform.converged();
    assert!(cloned.exists("ConfigMap", "settings"));
    let sent_there =
        platform.host.requests().matching(|it| it.namespace == name || it.namespace == terminating.namespace);
    assert!(sent_there.is_empty(), "{sent_there:#?}");

    cluster.annotate("Namespace", &name, "configmanagement.gke.io/managed", "disabled");
    wait_for_data(&taken, "settings", json!({"k": "v"}));
    cluster.annotate("Namespace", &name, "configmanagement.gke.io/managed", "enabled");
    wait_until_pruned(&taken, "settings");
}

#[test]
fn only_the_configured_kinds_in_the_source_namespace_are_sources() {
    let platform = Platform::with(Host::new(&Cluster::shared()), |spec| {
        spec["config"]["kinds"] = json!([{"kind": "ConfigMap"}, {"group": "example.com", "kind": "Widget"}]);
        let grant = json!({"apiGroups": ["example.com"], "resources": ["widgets"], "verbs": ["*"]});
        spec["grants"].as_array_mut().unwrap().push(grant);
    });
    let (tenant, elsewhere) = (platform.tenant(), platform.cluster.new_namespace());
    elsewhere.apply(
        json!({"kind": "ConfigMap", "metadata": {"name": "stray", "annotations": {SELECTOR: platform.selector}}}),
    );
    platform.source("unlisted", json!({"kind": "Secret"}));
    platform.source("listed", json!({"kind": "Widget", "spec": {"size": 1}}));

    eventually(|| assert_eq!(tenant.get("Widget", "listed")["spec"], json!({"size": 1})));
    platform.converged();
    platform.rest();
    assert!(!tenant.exists("ConfigMap", "stray") && !tenant.exists("Secret", "unlisted"));
}

#[test]
fn a_foreign_object_is_left_alone_with_a_warning_until_it_goes() {
    let platform = Platform::new();
    let tenant = platform.tenant();
    let theirs = tenant.apply("{kind: ConfigMap, metadata: {name: settings}, data: {k: theirs}}");
    platform.converged();
    wait_for_warning(&platform.sources, "settings", "NameConflict", &tenant.namespace);
    wait_for_warning(&tenant, "settings", "NameConflict", "Delete or rename it");
    assert_eq!(tenant.get("ConfigMap", "settings"), theirs);

    tenant.delete("ConfigMap", "settings");
    wait_for_data(&tenant, "settings", json!({"k": "v"}));
}

#[test]
fn a_foreign_object_that_arrives_while_the_copy_is_on_its_way_survives() {
    let cluster = Cluster::shared();
    let proxy = Proxy::to(&cluster);
    let platform = Platform::with(Host::new(&cluster).through(&proxy), |_| {});
    let tenant = platform.tenant();
    let write = format!("PATCH /api/v1/namespaces/{}/configmaps/settings", tenant.namespace);
    proxy.freeze(&write);
    platform.config_map("settings", json!({"k": "v"}));
    eventually(|| assert!(!proxy.requests(&write).is_empty()));

    let theirs = tenant.apply("{kind: ConfigMap, metadata: {name: settings}, data: {k: theirs}}");
    proxy.heal();
    wait_for_warning(&tenant, "settings", "NameConflict", "left alone");
    assert_eq!(platform.host.requests().writes().resource("configmaps")[0].code, Some(409));
    assert_eq!(tenant.get("ConfigMap", "settings"), theirs);
}

#[test]
fn an_unusable_selector_gets_a_warning_that_says_what_to_do_and_prunes_nothing() {
    let platform = Platform::new();
    let tenant = platform.converged();
    let copy = tenant.get("ConfigMap", "settings");
    let no_values = json!({"matchExpressions": [{"key": "a", "operator": "In"}]});
    for (spec, reason, advice) in [
        (json!({"mode": "dynamic", "selector": {}}), "EmptySelector", "matchLabels or matchExpressions"),
        (json!({"mode": "dynamic", "selector": no_values}), "InvalidSelector", "needs values"),
        (json!({"selector": {"matchLabels": {"a": "b"}}}), "StaticMode", "Set spec.mode to dynamic"),
    ] {
        platform.set_selector(&platform.selector, spec);
        wait_for_warning(&platform.cluster, &platform.selector, reason, advice);
        wait_for_warning(&platform.sources, "settings", reason, advice);
    }
    platform.rest();
    assert_eq!(tenant.get("ConfigMap", "settings"), copy);

    platform.config_map("settings", json!({"k": "later"}));
    platform.select_by_label(&platform.selector);
    wait_for_data(&tenant, "settings", json!({"k": "later"}));
}

#[test]
fn a_source_waits_for_an_unknown_selector_with_a_warning() {
    let platform = Platform::new();
    let (tenant, late) = (platform.cluster.new_namespace(), unique("late"));
    platform.cluster.label("Namespace", &tenant.namespace, &late, "yes");
    for (name, selector) in [("early", late.as_str()), ("odd", "no/such name"), ("blank", "")] {
        platform
            .sources
            .apply(json!({"kind": "ConfigMap", "metadata": {"name": name, "annotations": {SELECTOR: selector}}}));
        wait_for_warning(&platform.sources, name, "UnknownSelector", "Create it, or correct the annotation");
    }
    platform.select_by_label(&late);
    eventually(|| assert!(tenant.exists("ConfigMap", "early")));
}

#[test]
fn a_namespace_that_starts_to_match_a_second_selector_gets_its_objects_without_polling() {
    let platform = Platform::new();
    let (tenant, second) = (platform.converged(), unique("second"));
    platform.select_by_label(&second);
    let metadata = json!({"name": "more", "annotations": {SELECTOR: second}});
    platform.sources.apply(json!({"kind": "ConfigMap", "metadata": metadata, "data": {"k": "2"}}));
    let witness = platform.cluster.new_namespace();
    platform.cluster.label("Namespace", &witness.namespace, &second, "yes");
    wait_for_data(&witness, "more", json!({"k": "2"}));
    platform.rest();

    platform.cluster.label("Namespace", &tenant.namespace, &second, "yes");
    wait_for_data(&tenant, "more", json!({"k": "2"}));
    assert!(tenant.exists("ConfigMap", "settings"));
    assert_eq!(platform.host.requests().verb("list").resource("namespaces").len(), 1);
    let timers = platform.host.metrics().get(r#"controller_runtime_reconcile_total{result="requeue_after"}"#);
    assert_eq!(timers.unwrap_or(0.0), 0.0);
}

#[test]
fn namespace_events_cause_work_only_if_they_change_a_selection_and_then_coalesce() {
    let platform = Platform::with(Host::new(&Cluster::private()), |_| {});
    let (cluster, tenant) = (&platform.cluster, platform.converged());
    let judged = || platform.host.metrics().value(r#"pintle_predicate_events_total{predicate="selection-changed"}"#);
    // After a restart, no echo of the plugin's own writes is on its way.
    platform.start();
    eventually(|| assert!(platform.rest() >= 2));

    let before = platform.rest();
    for round in 0..10 {
        let seen = judged();
        // No key has read this one, so no predicate is even asked.
        cluster.new_namespace();
        cluster.label("Namespace", &tenant.namespace, "noise", round.to_string());
        eventually(|| assert!(judged() > seen));
    }
    assert_eq!(platform.rest(), before);

    platform.host.signal(Signal::STOP);
    let tenants: Vec<_> = (0..40).map(|_| platform.tenant()).collect();
    platform.host.signal(Signal::CONT);
    for tenant in &tenants {
        wait_for_data(tenant, "settings", json!({"k": "v"}));
    }
    let syncs = platform.rest() - before;
    assert!(syncs < 20, "40 new namespaces and their 40 copies took {syncs} syncs");
}

#[test]
fn a_namespace_that_comes_or_leaves_and_a_copy_that_drifts_are_synced_alone() {
    let platform = Platform::new();
    // Each sync that covers this namespace warns of the conflict again.
    let taken = platform.tenant();
    taken.apply("{kind: ConfigMap, metadata: {name: settings}}");
    platform.converged();
    wait_for_warning(&taken, "settings", "NameConflict", "left alone");
    let requests_about_taken = || {
        platform.rest();
        platform.host.requests().matching(|it| it.namespace == taken.namespace).len()
    };
    // After a restart, no echo of a full sync is on its way.
    let before = requests_about_taken();
    platform.start();
    eventually(|| assert!(requests_about_taken() > before));
    wait_for_data(&platform.tenant(), "settings", json!({"k": "v"}));

    let (before, tenant) = (requests_about_taken(), platform.tenant());
    wait_for_data(&tenant, "settings", json!({"k": "v"}));
    tenant.patch("ConfigMap", "settings", json!({"data": {"k": "drift"}}));
    wait_for_data(&tenant, "settings", json!({"k": "v"}));
    platform.cluster.label("Namespace", &tenant.namespace, &platform.selector, Value::Null);
    wait_until_pruned(&tenant, "settings");
    assert_eq!(requests_about_taken(), before);

    // The subscriptions of the full sync still stand.
    taken.delete("ConfigMap", "settings");
    wait_for_data(&taken, "settings", json!({"k": "v"}));
}

#[test]
fn a_namespace_that_leaves_before_the_cache_has_its_copy_still_loses_that() {
    let proxy = Proxy::to(&Cluster::shared());
    let platform =
        Platform::with(Host::new(&Cluster::shared()).through(&proxy).timer("own-writes-wait", "100ms"), |_| {});
    platform.converged();
    platform.rest();
    proxy.freeze("configmaps watch=true");
    let tenant = platform.tenant();
    wait_for_data(&tenant, "settings", json!({"k": "v"}));
    platform.cluster.label("Namespace", &tenant.namespace, &platform.selector, Value::Null);
    wait_for_data(&platform.tenant(), "settings", json!({"k": "v"}));
    proxy.heal();
    wait_until_pruned(&tenant, "settings");
}

#[test]
fn a_restart_over_converged_copies_writes_nothing() {
    let platform = Platform::with(Host::new(&Cluster::private()), |_| {});
    platform.copy_one_of_each(&platform.tenant());
    platform.rest();
    platform.host.kill();
    let before = platform.host.requests().writes().len();

    platform.start();
    // Seven sources and the selector.
    eventually(|| assert!(platform.rest() >= 8));
    let writes = platform.host.requests().writes();
    assert!(writes[before..].is_empty(), "{:#?}", &writes[before..]);
}

#[test]
fn what_happened_while_the_host_was_down_is_made_good() {
    let platform = Platform::with(Host::new(&Cluster::shared()).timer("orphan-grace", "1s"), |_| {});
    let (tenant, leaves) = (platform.converged(), platform.converged());
    let binding = |role| json!({"kind": "RoleBinding", "roleRef": {"kind": "ClusterRole", "name": role}});
    let role = || tenant.get("RoleBinding", "access")["roleRef"]["name"].take();
    platform.config_map("orphan", json!({"k": "v"}));
    platform.source("access", binding("view"));
    wait_for_data(&tenant, "orphan", json!({"k": "v"}));
    eventually(|| assert_eq!(role(), "view"));

    platform.host.kill();
    platform.sources.delete("ConfigMap", "orphan");
    platform.cluster.label("Namespace", &leaves.namespace, &platform.selector, Value::Null);
    // The role of a RoleBinding is immutable, so the copy has to be replaced as well.
    platform.sources.delete("RoleBinding", "access");
    platform.source("access", binding("edit"));
    platform.start();

    wait_until_pruned(&tenant, "orphan");
    wait_until_pruned(&leaves, "settings");
    eventually(|| assert_eq!(role(), "edit"));
    assert!(tenant.exists("ConfigMap", "settings"));
}

#[test]
fn a_namespace_that_refuses_its_copy_holds_up_no_other() {
    let cluster = Cluster::shared();
    let proxy = Proxy::to(&cluster);
    let platform = Platform::with(Host::new(&cluster).through(&proxy), |_| {});
    let refusing = platform.tenant_with(&unique("refusing"), json!({}));
    proxy.answer(&format!("PATCH /api/v1/namespaces/{}/", refusing.namespace), 403);

    platform.converged();
    wait_for_warning(&platform.sources, "settings", "CopyFailed", &refusing.namespace);
    proxy.heal();
    wait_for_data(&refusing, "settings", json!({"k": "v"}));
}

#[test]
fn the_predicate_stops_a_managed_namespaces_events_for_any_reconciler_but_not_its_deletion() {
    let bench = Bench::new();
    let (cluster, label) = (&bench.cluster, unique("judged"));
    bench.host.write("unmanaged-namespace.wasm", Component::plugin("unmanaged-namespace"));
    let namespace = |name: &str, annotations: Value| {
        let metadata = json!({"name": name, "labels": {&label: "yes"}, "annotations": annotations});
        cluster.apply(json!({"kind": "Namespace", "metadata": metadata}));
    };
    let load = |resync: &str| {
        bench.load(&format!(
            r#"
            config: {{describe: {{{resync}}}}}
            watches: [{{kind: Namespace, namespace: "", labelSelector: {label}}}]
            predicates: [{{file: unmanaged-namespace.wasm, kinds: [{{group: "", kind: Namespace}}]}}]
            grants: [{{apiGroups: [""], resources: [namespaces], verbs: [list, watch], namespaces: []}}]
            "#
        ))
    };
    load("");
    let runs_of = |name: &str| {
        let marker = unique("marker");
        namespace(&marker, json!({}));
        bench.wait_for_reconciles(&marker, 1);
        bench.reconciles(name).len()
    };

    let name = unique("managed");
    namespace(&name, managed(&name));
    cluster.label("Namespace", &name, "noise", "1");
    assert_eq!(runs_of(&name), 0);
    namespace(&name, json!({}));
    assert_eq!(runs_of(&name), 1);
    namespace(&name, managed(&name));
    assert_eq!(runs_of(&name), 2);
    // To the watch, leaving its selector is a deletion.
    cluster.label("Namespace", &name, &label, Value::Null);
    assert_eq!(runs_of(&name), 3);

    let (quiet, plain) = (unique("managed"), unique("plain"));
    namespace(&quiet, managed(&quiet));
    namespace(&plain, json!({}));
    load("resyncSeconds: 1");
    bench.wait_for_reconciles(&plain, 4);
    assert!(bench.reconciles(&quiet).is_empty());
}

#[test]
fn a_recording_of_a_secret_being_copied_holds_no_value_and_replays() {
    let platform = Platform::with(Host::new(&Cluster::shared()), |spec| spec["predicates"] = json!([yaml(MUTE)]));
    let tenant = platform.tenant();
    platform.source("db", json!({"kind": "Secret", "stringData": {"password": "open-sesame"}}));
    // Until the caches have the source and the tenant.
    let recorded = eventually(|| {
        let recorded = platform.host.record(&["namespace", &format!("Secret/{}/db", platform.sources.namespace)]);
        assert_eq!(tenant.get("Secret", "db")["data"]["password"], "b3Blbi1zZXNhbWU=");
        recorded
    });
    assert!(!recorded.text().contains("b3Blbi1zZXNhbWU"));
    recorded.assert_replays(&Component::plugin("namespace"), &["cache.list-objects", "api.apply"]);
}
