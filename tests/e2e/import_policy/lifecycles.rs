//! From a lifecycle to its PediaCluster.

use super::*;

#[test]
fn only_the_connection_fields_are_patched() {
    let fleet = Fleet::new();
    let template = |extra: &str| {
        let fields = ["kubeconfig", "caData", "tokenData", "certData", "keyData"];
        let fields = fields.map(|field| format!("{field}: '{{{{ .references.auth.data.{field} }}}}'")).join(", ");
        json!({"template": format!("spec: {{apiserver: '{{{{ .source.spec.url }}}}', {fields}, {extra}}}")}).to_string()
    };
    fleet.widget("edge", json!({"url": "https://old.example.com"}));
    fleet.secret("edge", json!({"tokenData": "token", "caData": "old"}));
    fleet.policy("p", &template("shardingName: one, syncResourcesRefName: base, syncResources: [{resources: [pods]}]"));
    fleet.wait_for_import("p-edge");

    let own = json!([{"group": "batch", "resources": ["jobs"]}]);
    fleet.patch(PEDIA, "p-edge", json!({"spec": {"syncResources": own}}));
    fleet.policy("p", &template("shardingName: two"));
    eventually(|| assert_contains(fleet.get(LIFECYCLE, "p-edge")["spec"]["template"].take(), &["two"]));
    fleet.widget("edge", json!({"url": "https://new.example.com"}));
    fleet.secret("edge", json!({"kubeconfig": "config", "caData": "new", "certData": "cert", "keyData": "key"}));
    let expected = json!({
        "apiserver": "https://new.example.com",
        "kubeconfig": encoded("config"),
        "caData": encoded("new"),
        "certData": encoded("cert"),
        "keyData": encoded("key"),
        "syncResources": own,
        "syncResourcesRefName": "base",
        "shardingName": "one",
    });
    eventually(|| assert_eq!(fleet.get(PEDIA, "p-edge")["spec"], expected));

    fleet.patch(PEDIA, "p-edge", json!({"spec": {"apiserver": "https://drifted.example.com"}}));
    eventually(|| assert_eq!(fleet.get(PEDIA, "p-edge")["spec"], expected));
}

#[test]
fn a_deleted_pedia_cluster_comes_back_once_its_finalizer_and_the_condition_allow() {
    let fleet = Fleet::new();
    fleet.source("edge");
    fleet.policy("p", "creationCondition: '{{ not .source.spec.paused }}'");
    let first = fleet.wait_for_import("p-edge");
    fleet.delete(PEDIA, "p-edge");
    assert_ne!(uid(&fleet.wait_for_import("p-edge")), uid(&first));

    fleet.patch(PEDIA, "p-edge", json!({"metadata": {"finalizers": ["example.com/cleanup"]}}));
    fleet.patch("Widget", "edge", json!({"spec": {"paused": true}}));
    fleet.delete(PEDIA, "p-edge");
    fleet.wait_for(LIFECYCLE, "p-edge", "Created", "PediaClusterTerminating");
    fleet.patch(PEDIA, "p-edge", json!({"metadata": {"finalizers": null}}));
    fleet.wait_for(LIFECYCLE, "p-edge", "Created", "WaitCreationCondition");
    fleet.patch("Widget", "edge", json!({"spec": {"paused": false}}));
    fleet.wait_for_import("p-edge");
}

#[test]
fn references_resolve_in_order_and_each_is_waited_for() {
    let fleet = Fleet::new();
    let changes = r#"
        references:
          - {key: home, resource: namespaces, nameTemplate: "{{ .source.metadata.namespace }}"}
          - {key: settings, resource: configmaps, nameTemplate: "{{ .source.spec.settings }}"}
          - key: auth
            resource: secrets
            namespaceTemplate: "{{ .references.home.metadata.name }}"
            nameTemplate: "{{ .references.settings.data.secret }}"
    "#;
    let waits =
        |type_, parts: &[&str]| fleet.wait_for_problem(LIFECYCLE, "p-edge", type_, "ReferenceResourceNotFound", parts);
    let settings =
        |secret| fleet.apply(json!({"kind": "ConfigMap", "metadata": {"name": "eu"}, "data": {"secret": secret}}));
    fleet.widget("edge", json!({}));
    fleet.policy("p", changes);
    waits("Created", &["reference settings", "nameTemplate gives nothing yet"]);
    fleet.widget("edge", json!({"settings": "eu"}));
    waits("Created", &["configmaps default/eu"]);
    settings("blue");
    waits("Created", &["reference auth", "secrets default/blue"]);
    fleet.secret("blue", json!({"token": "first"}));
    fleet.wait_for_import("p-edge");
    let resolved = r#"
        - {group: "", version: v1, resource: namespaces, name: default}
        - {group: "", version: v1, resource: configmaps, namespace: default, name: eu}
        - {group: "", version: v1, resource: secrets, namespace: default, name: blue}
    "#;
    assert_eq!(fleet.get(LIFECYCLE, "p-edge")["status"]["references"], yaml(resolved));

    settings("green");
    waits("Updating", &["secrets default/green"]);
    fleet.wait_for(LIFECYCLE, "p-edge", "Created", "PediaClusterCreated");
    fleet.wait_for_token("p-edge", "first");
    fleet.secret("green", json!({"token": "second"}));
    fleet.wait_for_token("p-edge", "second");
}

#[test]
fn a_pedia_cluster_of_someone_elses_is_neither_patched_nor_deleted() {
    let fleet = Fleet::new();
    let theirs = ["p-edge", "p-core"].map(|name| {
        fleet.apply(
            json!({"kind": PEDIA, "metadata": {"name": name}, "spec": {"apiserver": "https://mine.example.com"}}),
        )
    });
    fleet.source("edge");
    fleet.source("core");
    fleet.policy("p", "{}");
    for name in ["p-edge", "p-core"] {
        fleet.wait_for_problem(LIFECYCLE, name, "Created", "NameConflict", &["left alone", "ownerReferences"]);
    }

    fleet.delete("Widget", "edge");
    eventually(|| assert_eq!(fleet.names(LIFECYCLE), ["p-core"]));
    // What the message suggests.
    let owner = owner_reference(&fleet.get(LIFECYCLE, "p-core"));
    fleet.patch(PEDIA, "p-core", json!({"metadata": {"ownerReferences": [owner]}}));
    fleet.wait_for_token("p-core", "first");
    fleet.host.wait_until_idle(PLUGIN);
    assert_eq!(fleet.get(PEDIA, "p-edge"), theirs[0]);
}

#[test]
fn a_lifecycle_without_a_policy_works_and_outlives_its_source() {
    let fleet = Fleet::new();
    fleet.source("edge");
    fleet.apply(lifecycle("own", "edge"));
    assert_eq!(fleet.wait_for_import("own")["spec"]["apiserver"], "https://edge.example.com");

    fleet.delete("Widget", "edge");
    fleet.wait_for_problem(
        LIFECYCLE,
        "own",
        "Updating",
        "SourceResourceNotFound",
        &["widgets.example.com default/edge"],
    );
    fleet.assert_nothing_was_deleted();
}

#[test]
fn failed_writes_are_reported_and_retried() {
    let mut proxy = None;
    let fleet = Fleet::with(|cluster| Host::new(cluster).through(proxy.insert(Proxy::to(cluster))), |_| {});
    let proxy = proxy.unwrap();
    fleet.source("edge");

    proxy.answer("PATCH /pediaclusterlifecycles/p-edge?", 500);
    fleet.policy("p", "creationCondition: '{{ .source.spec.ready }}'");
    fleet.wait_for_problem(POLICY, "p", "Reconciling", "WriteFailed", &["p-edge"]);
    proxy.heal();
    fleet.wait_for(POLICY, "p", "Reconciling", "Success");

    proxy.answer("POST /pediaclusters", 500);
    fleet.patch("Widget", "edge", json!({"spec": {"ready": true}}));
    fleet.wait_for(LIFECYCLE, "p-edge", "Created", "WriteFailed");
    proxy.heal();
    fleet.wait_for_import("p-edge");

    proxy.answer("PATCH /pediaclusters/", 500);
    fleet.secret("edge", json!({"token": "second"}));
    fleet.wait_for(LIFECYCLE, "p-edge", "Updating", "WriteFailed");
    proxy.heal();
    fleet.wait_for_token("p-edge", "second");
    fleet.wait_for_import("p-edge");
}

#[test]
fn authentication_from_arrives_and_follows_and_a_crd_that_drops_it_is_named() {
    let fleet = Fleet::new();
    let (kind, name) = ("CustomResourceDefinition", "pediaclusters.cluster.clusterpedia.io");
    let crd = plugin_dir(PLUGIN).join("crds/pediaclusters.yaml");
    let mut older = fleet.get(kind, name)["spec"]["versions"].take();
    let fields = &mut older[0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"];
    fields.as_object_mut().unwrap().remove("authenticationFrom");
    let resources = json!([{"group": "", "resources": ["pods"], "eventsInvolvedResources": ["*"]}]);
    let from = |secret| json!({"token": {"name": secret, "key": "token"}});
    let spec = json!({"authenticationFrom": from("{{ .source.spec.secret }}"), "syncResources": resources});
    fleet.widget("edge", json!({"secret": "blue"}));
    fleet.policy("p", &json!({"references": [], "template": format!("spec: {spec:#}")}).to_string());
    let expected = json!({"authenticationFrom": from("blue"), "syncResources": resources});
    assert_eq!(fleet.wait_for_import("p-edge")["spec"], expected);

    fleet.patch(kind, name, json!({"spec": {"versions": older}}));
    eventually(|| assert_eq!(fleet.get(PEDIA, "p-edge")["spec"]["authenticationFrom"], Value::Null));
    fleet.widget("edge", json!({"secret": "green"}));
    fleet.wait_for_problem(LIFECYCLE, "p-edge", "Updating", "FieldDropped", &["authenticationFrom", "CRD"]);
    fleet.apply(crd);
    eventually(|| assert_eq!(fleet.get(PEDIA, "p-edge")["spec"]["authenticationFrom"], from("green")));
}
