//! `pintle inspect`.

use super::desk::*;
use crate::rig::*;

fn inspect(plugin: &str, args: &[&str]) -> Output {
    let file = plugin_dir(plugin).join(format!("{plugin}.wasm"));
    Desk::new().pintle("", &[&["inspect", file.to_str().unwrap()], args].concat())
}

#[test]
fn a_controller_is_described_for_its_config_with_no_cluster() {
    let config = ["--config", "{sourceNamespace: base, kinds: [{kind: Secret}]}"];
    let text = inspect("namespace", &config).success();
    for line in [
        "Contract pintle:plugin@0.1.0",
        "Exports ... controller",
        r#"sourceNamespace (string, default "platform"): The one namespace"#,
        "Secret; in namespace base; if annotated-Secret; wakes itself",
        "resources: [namespaceselectors], verbs: [get, list, watch]",
    ] {
        assert!(text.lines().any(|shown| resembles(shown, line)), "{line:?} is not in\n{text}");
    }
    assert!(!text.contains("configmaps") && !text.contains("guessed"), "{text}");

    let json: Value =
        serde_json::from_str(&inspect("namespace", &[&config[..], &["-o", "json"]].concat()).success()).unwrap();
    assert_eq!(json["digest"], Component::plugin("namespace").digest());
    assert!(json["exports"].as_array().unwrap().contains(&json!("pintle:plugin/controller@0.1.0")), "{json:#}");
    assert_eq!(json["configSchema"]["properties"]["sourceNamespace"]["default"], "platform");
    assert_eq!(json["description"]["watches"][1]["namespace"], "base");
}

#[test]
fn what_finalizers_status_and_children_need_is_inferred_in_every_language() {
    for language in ["rust", "go", "python"] {
        let desk = Desk::new();
        std::fs::write(desk.path("guest.wasm"), Component::language(language).precompiled()).unwrap();
        let config = "{namespace: a, parent: {pruneOnLeave: false}}";
        let printed = desk.pintle("", &["inspect", "guest.wasm", "--config", config, "-o", "json"]).success();
        let grants = serde_json::from_str::<Value>(&printed).unwrap()["grants"].take();
        let verbs_on = |resource: &str| {
            let rules = grants.as_array().unwrap().iter();
            let mut rules = rules.filter(|rule| rule["resources"].as_array().unwrap().contains(&json!(resource)));
            rules.next().map(|rule| rule["verbs"].clone()).unwrap_or_default()
        };
        let expected = json!([
            ["get", "list", "watch", "patch"],
            ["patch"],
            ["get", "list", "watch", "create", "patch", "delete"]
        ]);
        assert_eq!(json!(["widgets", "widgets/status", "configmaps"].map(verbs_on)), expected, "{language}");
    }
}

#[test]
fn the_manifest_that_it_prints_lets_the_plugin_do_its_work() {
    let cluster = Cluster::shared();
    let (sources, tenant) = (cluster.new_namespace(), cluster.new_namespace());
    let name = &sources.namespace;
    let config = json!({"sourceNamespace": name, "kinds": [{"kind": "ConfigMap"}]}).to_string();
    let host = Host::new(&cluster);
    host.write("namespace.wasm", Component::plugin("namespace"));
    let manifest = inspect("namespace", &["--config", &config, "--name", name, "-o", "yaml"]).success();
    host.write("controller.yaml", &manifest);
    cluster.apply(json!({"kind": "Namespace", "metadata": {"name": "pintle-system"}}));
    cluster.apply(rbac(&manifest, &["--offline"]).success());
    cluster.apply(plugin_dir("namespace").join("crds"));
    let host = host.start();
    host.wait_until_ready(name);

    let spec =
        json!({"mode": "dynamic", "selector": {"matchLabels": {"kubernetes.io/metadata.name": tenant.namespace}}});
    cluster.apply(json!({"kind": "NamespaceSelector", "metadata": {"name": name}, "spec": spec}));
    let annotations = json!({"configmanagement.gke.io/namespace-selector": name});
    sources.apply(json!({"kind": "ConfigMap", "metadata": {"name": "copied", "annotations": annotations}}));
    eventually(|| assert!(tenant.exists("ConfigMap", "copied")));
    sources.delete("ConfigMap", "copied");
    eventually(|| assert!(!tenant.exists("ConfigMap", "copied")));
    let account = cluster.within("pintle-system").account_name(&format!("plugin-{name}"));
    eventually(|| assert_eq!(host.requests().verb("delete")[0].acting_as, account));
}

#[test]
fn a_plugin_that_needs_a_config_shows_its_schema_and_asks_for_one() {
    assert_contains(inspect("member-agent", &[]).success(), &["memberName (string, required)", "a --config"]);
    assert_contains(inspect("member-agent", &["-o", "yaml"]).failure(), &["needs a --config", "memberName"]);
    assert_contains(inspect("member-agent", &["--config", "{memberName: 7}"]).failure(), &["refuses", "/memberName"]);
    assert_contains(inspect("member-agent", &["--config", "[a]"]).failure(), &["must be one map"]);

    let (desk, manifest) =
        (Desk::new(), inspect("member-agent", &["--config", "{memberName: a}", "-o", "yaml"]).success());
    assert_contains(manifest.as_str(), &["# Say where the kubeconfig of the cluster hub is", "guessed to be works"]);
    desk.write("controller.yaml", manifest);
    assert_contains(desk.pintle("", &["rbac", "controller.yaml", "--cluster", "hub"]).success(), &["works/status"]);
}

#[test]
fn a_predicate_gets_its_entry_in_a_manifest() {
    let entry = yaml(&inspect("unmanaged-namespace", &["-o", "yaml"]).success());
    assert_eq!(entry, json!([{"file": "unmanaged-namespace.wasm", "kinds": [{"group": "*", "kind": "*"}]}]));
}

#[test]
fn a_reference_is_pulled_with_dockers_login() {
    let (desk, registry) = (Desk::new(), Registry::plain());
    let pinned = registry.push(&Component::fixture("greeter"), "team/greeter:v1").pinned;
    let mut command = desk.command(binary(), "");
    command.args(["inspect", &pinned, &registry.flag(), "-o", "yaml"]).env("DOCKER_CONFIG", registry.dir());
    let manifest = yaml(&run(&mut command).success());
    assert_eq!(manifest["metadata"]["name"], "greeter");
    assert_eq!(manifest["spec"]["reconciler"], json!({"oci": pinned}));
    assert_eq!(manifest["spec"]["grants"][0]["resources"], json!(["namespaces"]));

    assert_contains(run(command.env("DOCKER_CONFIG", desk.path(""))).failure(), &["the registry refused access"]);
}

#[test]
fn what_is_no_plugin_is_refused_with_the_cause() {
    let desk = Desk::new();
    desk.write("text.wasm", "hello");
    desk.write("empty-component.wasm", b"\0asm\x0d\0\x01\0");
    for (file, cause) in [
        ("absent", "No such file"),
        (".", "not a regular file"),
        ("text.wasm", "not WebAssembly"),
        ("empty-component.wasm", "exports neither a controller nor a predicate"),
    ] {
        assert_contains(desk.pintle("", &["inspect", file]).failure(), &[file, cause]);
    }
}
