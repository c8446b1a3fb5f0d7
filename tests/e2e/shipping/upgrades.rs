//! `pintle install` over an earlier version, and `pintle rollback`.

use super::*;
use crate::webhooks;

const SECRETS_FOR_CONFIG_MAPS: &str = "grants: [
    {apiGroups: [example.com], resources: [widgets, widgets/status], verbs: ['*']},
    {apiGroups: [''], resources: [secrets], verbs: [get]}]";

#[test]
fn an_upgrade_names_new_rights_and_keeps_edits_and_a_rollback_passes_over_a_version_that_never_ran() {
    let shipment = Shipment::new();
    let (bench, rights) = (&shipment.bench, || [shipment.may("create", "configmaps"), shipment.may("get", "secrets")]);
    shipment.install(&["--set", "note=mine", "--service-account=storage:host"]).success();
    assert_contains(shipment.undo("rollback").failure(), &["no version before"]);
    let mut predicates = bench.object()["spec"]["predicates"].take();
    predicates.as_array_mut().unwrap().push(yaml("{builtin: generation-changed, kinds: [{group: '*', kind: '*'}]}"));
    bench.cluster.patch("Controller", &bench.name, json!({"spec": {"workers": 2, "predicates": predicates}}));
    bench.ready();

    // It watches what it has no grant for, and so never runs.
    shipment.release(2, "watches: [{kind: Secret}]");
    assert_contains(shipment.install(&[]).failure(), &["is not ready", "NotGranted", "pintle rollback"]);
    assert_eq!(bench.serving_version(), 1);

    shipment.release(3, SECRETS_FOR_CONFIG_MAPS);
    let output = shipment.install(&[]).success();
    assert_contains(
        output,
        &["New rights. It may now:\n  read secrets, in", "It may no longer:\n  do anything to configmaps"],
    );
    let spec = bench.object()["spec"].take();
    assert_eq!([&spec["workers"], &spec["config"]["note"]], [&json!(2), &json!("mine")]);
    assert_eq!(
        [&spec["predicates"][0]["oci"], &spec["predicates"][1]["builtin"]],
        [&spec["reconciler"]["oci"], &json!("generation-changed")]
    );
    assert_eq!(bench.serving_version(), 3);
    eventually(|| assert_eq!(rights(), [false, true]));

    let settled = bench.object();
    assert_contains(shipment.install(&[]).success(), &["It gets no new right"]);
    assert_eq!(bench.object()["metadata"], settled["metadata"]);

    shipment.undo("rollback").success();
    assert_eq!(bench.serving_version(), 1);
    eventually(|| assert_eq!(rights(), [true, false]));
    let host = bench.api.get("RoleBinding", &format!("pintle-host-{}", bench.name))["subjects"].take();
    assert_eq!(host, yaml("[{kind: ServiceAccount, namespace: storage, name: host}]"));

    bench.cluster.patch("Controller", &bench.name, json!({"spec": {"suspend": true}}));
    assert_contains(
        shipment.install(&["--reset-values"]).success(),
        &["config.note: \"mine\" -> unset", "is suspended"],
    );
    assert_eq!(bench.object()["spec"]["workers"], 1);
}

#[test]
fn diff_shows_what_the_new_version_would_write_before_the_question() {
    let shipment = Shipment::new();
    let Shipment { author, bench } = &shipment;
    shipment.install(&[]).success();
    bench.reconciled(&bench.widget("a", "value: 1"));
    shipment.release(2, "config: {onReconcile: [apply: {kind: ConfigMap, body: {data: {from: candidate}}}]}");
    let declined = run(author.install_command(&bench.cluster, &bench.api).args([
        "--diff",
        "--admin",
        &bench.host.address("admin"),
    ]));
    assert_contains(declined.stdout.clone(), &["ConfigMap", "from: candidate"]);
    assert_contains(declined.failure(), &["nothing was changed"]);
    assert!(bench.serving_version() == 1 && !bench.api.exists("ConfigMap", "a"));
}

#[test]
fn a_controller_of_that_name_from_another_repository_is_not_replaced_unasked() {
    let shipment = Shipment::new();
    let Shipment { author, bench } = &shipment;
    bench.apply_from(
        &author.registry.source(&bench.api, &author.registry.push(&scripted(2), "other:v1").pinned),
        "workers: 3",
    );
    bench.ready();
    assert_contains(shipment.install(&[]).failure(), &["comes from", "other:v1", "--name"]);
    shipment.install(&["--name", &bench.name]).success();
    assert_eq!((bench.serving_version(), &bench.object()["spec"]["workers"]), (json!(1), &json!(3)));
    shipment.undo("rollback").success();
    assert_eq!(bench.serving_version(), 2);
}

/// Each version has its name and the integer fields of its spec. The last is stored.
fn gadget_crd(api: &Api, versions: &[(&str, &[&str])]) -> String {
    let mut crd = Api::crd(&format!("{}.example.com", api.namespace), "Gadget", Scope::Namespaced);
    let version = |(index, (name, fields)): (usize, &(&str, &[&str]))| {
        let fields = Value::from_iter(fields.iter().map(|field| (*field, json!({"type": "integer"}))));
        let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}});
        json!({"name": name, "served": true, "storage": index + 1 == versions.len(), "schema": {"openAPIV3Schema": schema}})
    };
    crd["spec"]["versions"] = versions.iter().enumerate().map(version).collect();
    crd.to_string()
}

fn gadget(api: &Api, version: &str, spec: &str) -> Value {
    json!({"apiVersion": format!("{}.example.com/{version}", api.namespace), "kind": "Gadget", "metadata": {"name": "a"}, "spec": yaml(spec)})
}

#[test]
fn a_crd_that_would_drop_a_stored_version_or_a_field_in_use_or_that_is_another_tools_is_refused() {
    let shipment = Shipment::new();
    let api = &shipment.bench.api;
    let install = |versions: &[(&str, &[&str])], args: &[&str]| {
        shipment.author.write("crds/gadgets.json", gadget_crd(api, versions));
        shipment.install(args)
    };
    install(&[("v1", &["size", "spare"])], &[]).success();
    api.apply(gadget(api, "v1", "size: 3"));
    let (before, user) = (shipment.bench.object(), format!("which Gadget {}/a uses", api.namespace));

    assert_contains(install(&[("v1", &["spare"])], &[]).failure(), &["v1 has no place for spec.size", &user]);
    assert_contains(install(&[("v2", &["size"])], &[]).failure(), &["drops the version v1"]);
    let renamed = install(&[("v1", &["size"]), ("v2", &["replicas"])], &[]);
    assert_contains(renamed.failure(), &["nothing was changed", "v2 has no place for spec.size", &user]);
    assert_eq!(shipment.bench.object()["metadata"], before["metadata"]);
    assert_contains(install(&[("v1", &["size"])], &[]).success(), &["(changed)"]);

    assert_contains(install(&[("v1", &["size", "copy"])], &["--name=copy"]).failure(), &["something else manages it"]);
    api.apply(gadget_crd(api, &[("v1", &["size", "theirs"])]));
    assert_contains(install(&[("v1", &["size"])], &[]).failure(), &["something else manages it"]);
    install(&[("v1", &["size"])], &["--skip-crds"]).success();
    assert_contains(install(&[("v1", &["size"])], &["--force-conflicts"]).success(), &["(changed)"]);
}

#[test]
fn a_new_storage_version_is_applied_only_once_its_converter_serves_and_then_holds_the_uninstall_back() {
    let (author, cluster) = (Author::new(), webhooks::cluster());
    let api = cluster.new_namespace();
    let (name, group) = (&api.namespace, format!("{}.example.com", api.namespace));
    cluster.apply(pintle(&["crd"]).success());
    let _host = webhooks::serving(&cluster, &api)
        .args(&[&author.registry.flag(), &format!("--controller-selector=taken={name}")])
        .start();
    let install = |versions: &[(&str, &[&str])], mut spec: Value| {
        let watched = json!({"group": group, "version": versions.last().unwrap().0, "kind": "Gadget"});
        spec["config"]["describe"]["watches"] = json!([{"kind": watched}]);
        spec["grants"] = json!([{"apiGroups": [group], "resources": ["gadgets"], "verbs": ["get", "list", "watch"]}]);
        spec["reconciler"] = json!({"file": "hooks.wasm"});
        author.write("controller.yaml", controller(name, spec).to_string());
        author.write("crds/gadgets.json", gadget_crd(&api, versions));
        run(author.install_command(&cluster, &api).args(["--yes", &format!("--label=taken={name}")])).success()
    };
    author.write("hooks.wasm", Component::fixture("hooks"));
    install(&[("v1", &["size"])], json!({}));
    api.apply(gadget(&api, "v1", "size: 3"));

    let crd = format!("gadgets.{group}");
    let mut hooks = webhooks::gadget_converters(&group);
    hooks.push(json!({"type": "validate", "kind": {"group": group, "version": "v2", "kind": "Gadget"}}));
    let admission = json!([{"apiGroups": [group], "resources": ["gadgets"], "operations": ["CREATE"]}]);
    let spec = json!({"config": {"describe": {"hooks": hooks}}, "conversion": [crd], "admission": admission});
    let path = |version: &str| format!("/apis/{group}/{version}/namespaces/{name}/gadgets/a");
    std::thread::scope(|scope| {
        let upgrade = scope.spawn(|| install(&[("v1", &["size"]), ("v2", &["replicas"])], spec));
        while !upgrade.is_finished() {
            let stored = api.get("CustomResourceDefinition", &crd)["spec"].take();
            assert!(stored["versions"][1].is_null() || stored["conversion"]["strategy"] == "Webhook", "{stored:#}");
            api.annotate(&format!("Gadget.{group}"), "a", "written", unique("at"));
        }
    });
    assert_eq!(api.request(reqwest::Method::GET, &path("v2"), None).unwrap()["spec"], json!({"replicas": 3}));

    let uninstall = || run(author.command(&["uninstall", name, "--yes"]).env("KUBECONFIG", cluster.admin_kubeconfig()));
    assert_contains(uninstall().failure(), &["nothing was removed", "still need their converter"]);
    assert_eq!(api.get("Controller", name)["metadata"]["deletionTimestamp"], Value::Null);
    api.request(reqwest::Method::DELETE, &path("v2"), None).unwrap();
    uninstall().success();
    assert_eq!(api.get("ValidatingWebhookConfiguration", name)["webhooks"], Value::Null);
    assert_eq!(api.get("CustomResourceDefinition", &crd)["spec"]["conversion"], json!({"strategy": "None"}));
}
