//! A converter comes before the informers that need it, and stays for as long as objects do.

use super::*;

/// The Gadget `a` is stored before there is a converter.
pub fn with_gadget(stage: Stage) -> Stage {
    stage.api.apply(gadgets(&stage.api));
    stage.api.apply(stage.gadget("v1", "a", "{size: 3, colour: red}"));
    stage
}

pub fn assert_converts(stage: &Stage) {
    eventually(|| assert_eq!(stage.read("v2", "a"), yaml("{replicas: 3, colour: red}")));
}

fn strategy(stage: &Stage) -> Value {
    stage.api.get("CustomResourceDefinition", &stage.crd())["spec"]["conversion"]["strategy"].take()
}

#[test]
fn a_reconciler_never_sees_an_unconverted_object_and_a_failure_names_the_plugin() {
    let stage = with_gadget(Stage::new());
    stage.host.write_manifest(NAME, &stage.converter(""));
    for _ in 0..2 {
        stage.host.wait_for_log(&["reconciled a", "replicas:3"]);
        assert_eq!(stage.host.log_lines(&["reconciled a", "size"]), [] as [Value; 0]);
        assert_converts(&stage);
        // Its own informer now waits for it.
        stage.host.restart();
    }

    assert_converts(&stage);
    let stored = stage.api.apply(stage.gadget("v2", "b", "replicas: 5"));
    assert_eq!((&stored["spec"], stage.read("v1", "b")), (&json!({"replicas": 5}), json!({"size": 5})));
    let refusal = stage.api.rehearse(stage.gadget("v2", "c", "trap: true")).0.unwrap_err()["message"].take();
    assert_contains(refusal, &["the plugin guard could not convert Gadget", "from v2 to v1"]);
    assert!(stage.host.metrics().value("controller_runtime_conversion_webhook_panics_total") >= 1.0);
}

#[test]
fn a_converter_that_objects_need_outlasts_an_edit_its_file_and_a_restart() {
    let stage = with_gadget(Stage::new());
    stage.host.write_manifest(NAME, &stage.converter(""));
    stage.host.wait_until_ready(NAME);
    let is_held = || {
        let controller = stage.host.wait_for_problem(NAME, &[&stage.crd(), "still need their converter", "v1, v2"]);
        assert_eq!(controller["reason"], "ConverterNeeded");
        assert_converts(&stage);
    };

    let mut one_way = stage.converter("");
    one_way["config"]["describe"]["hooks"].as_array_mut().unwrap().pop();
    stage.host.write_manifest(NAME, &one_way);
    stage.host.wait_for_problem(NAME, &["cannot convert from v2 to v1"]);
    stage.host.restart();
    stage.host.wait_for_log(&["fell back to the last good version"]);
    eventually(|| stage.api.rehearse(stage.gadget("v2", "b", "replicas: 5")).0.unwrap());

    stage.host.write_manifest(NAME, &stage.converter("conversion: null"));
    is_held();
    stage.host.remove(&format!("{NAME}.yaml"));
    stage.host.restart();
    is_held();
    let kubeconfig = format!("--kubeconfig={}", stage.host.kubeconfig().display());
    assert_contains(
        pintle(&["unregister", &stage.api.namespace, &kubeconfig]).failure(),
        &["still need their converter"],
    );

    stage.api.delete(&format!("Gadget.{}", stage.group()), "a");
    eventually(|| assert_eq!((strategy(&stage), stage.host.controller(NAME)), (json!("None"), Value::Null)));
}

#[test]
fn a_controller_object_is_kept_until_its_crd_has_one_version() {
    cluster().apply(pintle(&["crd"]).success());
    let stage = with_gadget(Stage::with(|host| host.args(&["--controller-selector=taken"])));
    let mut manifest = controller("kept", stage.converter("config: {describe: {watches: null}}"));
    manifest["metadata"]["labels"] = json!({"taken": "yes"});
    stage.api.apply(manifest);
    stage.host.wait_until_ready("kept");

    stage.api.delete("Controller", "kept");
    eventually(|| {
        assert_eq!(condition(&stage.api.get("Controller", "kept")["status"], "Ready")["reason"], "ConverterNeeded")
    });
    assert_converts(&stage);

    let mut crd = gadgets(&stage.api);
    crd["spec"]["versions"].as_array_mut().unwrap().pop();
    stage.api.apply(crd);
    eventually(|| assert!(!stage.api.exists("Controller", "kept")));
    assert_eq!((strategy(&stage), stage.read("v1", "a")), (json!("None"), yaml("{size: 3, colour: red}")));
}

#[test]
fn a_converter_is_registered_before_its_crd_has_the_new_version() {
    let stage = Stage::new();
    let mut crd = gadgets(&stage.api);
    crd["spec"]["versions"].as_array_mut().unwrap().pop();
    stage.api.apply(crd);
    stage.api.apply(stage.gadget("v1", "a", "{size: 3, colour: red}"));
    stage.host.write_manifest(NAME, &stage.converter(""));
    eventually(|| assert_eq!(strategy(&stage), "Webhook"));
    stage.api.apply(gadgets(&stage.api));
    stage.host.wait_for_log(&["reconciled a", "replicas:3"]);
}

#[test]
fn a_swap_that_changes_a_converters_result_reaches_lists_and_one_that_does_not_leaves_the_servers_cache_alone() {
    let stage = with_gadget(Stage::new());
    let crd = || stage.api.get("CustomResourceDefinition", &stage.crd())["metadata"].take();
    let swap = |changes: &str| {
        let before = crd();
        stage.host.write_manifest(NAME, &stage.converter(changes));
        eventually(|| assert_ne!(crd()["annotations"], before["annotations"]));
        stage.host.wait_until_ready(NAME);
        crd()["generation"] != before["generation"]
    };
    let cached = format!("/apis/{}/v2/gadgets?resourceVersion=0", stage.group());
    let lists = |spec: &str| {
        eventually(|| {
            assert_eq!(stage.api.request(reqwest::Method::GET, &cached, None).unwrap()["items"][0]["spec"], yaml(spec))
        })
    };

    swap("config: {lossy: true}");
    lists("replicas: 3");
    assert!(swap(""));
    lists("{replicas: 3, colour: red}");
    stage.host.wait_for_log(&["reconciled a", "colour:red"]);
    assert!(!swap("config: {unrelated: 1}"));
}

#[test]
fn a_namespace_is_stuck_while_its_converter_is_dead_but_not_by_the_removal_of_the_manifest() {
    let cluster = Cluster::private();
    let (api, _deleter) = (cluster.new_namespace(), cluster.run_controllers(&["namespace-controller"]));
    let host = serving(&cluster, &api);
    host.write("hooks.wasm", Component::fixture("hooks").precompiled());
    let stage = with_gadget(Stage { api, host: host.start() });
    stage.host.write_manifest(NAME, &stage.converter(""));
    stage.host.wait_until_ready(NAME);
    stage.host.remove(&format!("{NAME}.yaml"));
    stage.host.wait_for_problem(NAME, &["still need their converter"]);

    stage.host.kill();
    // The namespace's deleter reads v2, which the server has not cached under the CRD's new spec.
    stage.api.patch("CustomResourceDefinition", &stage.crd(), yaml("spec: {names: {shortNames: [gd]}}"));
    cluster.delete("Namespace", &stage.api.namespace);
    let namespace = || cluster.get("Namespace", &stage.api.namespace);
    eventually(|| assert_eq!(condition(&namespace()["status"], "NamespaceDeletionContentFailure")["status"], "True"));
    stage.host.restart();
    eventually(|| assert_eq!(namespace(), Value::Null));
}
