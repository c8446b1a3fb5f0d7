//! `pintle dev`, on the controller template. The tutorial covers the predicate and the local cluster.

use std::{collections::BTreeSet, fs};

use reqwest::Method;

use super::desk::*;
use crate::rig::*;

const SOURCE: &str = "hello-world/src/lib.rs";

fn dev(mut pintle: std::process::Command, project: &str, cluster: &Cluster) -> Running {
    pintle.args(["dev", project, "--kubeconfig"]).arg(cluster.admin_kubeconfig());
    Running::start(pintle)
}

/// One test, since each step builds on the last, and a build is dear.
#[test]
fn a_new_controller_passes_its_tests_runs_and_follows_each_save() {
    let (desk, cluster) = (Desk::new(), Cluster::shared());
    let api = cluster.new_namespace();
    desk.write("Cargo.toml", "[workspace]\nresolver = \"3\"\n");
    desk.new_project("hello-world", "controller");
    assert_contains(run(desk.command("cargo", "hello-world").arg("test")).success(), &["1 passed"]);

    let mut dev = dev(desk.command(binary(), ""), "hello-world", &cluster);
    dev.shows(&["installed the CRD greetings.example.com", "export KUBECONFIG=", "[hello-world] started"]);
    assert_has_our_versions(&desk.read("hello-world/Cargo.lock"));
    let greet = |who: &str| api.apply(json!({"kind": "Greeting", "metadata": {"name": "world"}, "spec": {"who": who}}));
    let says = |message: &str| eventually(|| assert_eq!(api.get("ConfigMap", "world")["data"]["message"], message));
    api.apply(desk.path("hello-world/example"));
    says("Hello, world!");
    eventually(|| assert_eq!(condition(&api.get("Greeting", "world")["status"], "Ready")["status"], "True"));
    dev.shows(&[
        "received the creation of Greeting",
        "[hello-world] ... ConfigMap .../world: ok",
        "reconciled Greeting ... done",
    ]);

    desk.edit(SOURCE, "let mut children", "let mut children: u8");
    dev.shows(&["mismatched types", "the build failed, so nothing is swapped"]);
    greet("again");
    says("Hello, again!");

    let chatty = r#"runtime::debug("about to greet"); assert!(greeting.spec.who != "nobody", "no one to greet");"#;
    desk.edit(SOURCE, "let mut children: u8", &format!("{chatty} let mut children"));
    dev.shows(&["[hello-world] swapped", "log: Greeting ... about to greet"]);

    desk.edit("hello-world/controller.yaml", "salutation: Hello", "salutation: Ahoy");
    says("Ahoy, again!");

    desk.edit("hello-world/crds/greetings.yaml", "plural: greetings", "plural: greetings, shortNames: [hi]");
    dev.shows(&["installed the CRD"]);
    assert_eq!(
        cluster.get("CustomResourceDefinition", "greetings.example.com")["spec"]["names"]["shortNames"],
        json!(["hi"])
    );

    greet("nobody");
    dev.shows(&["error: Greeting ... panicked at src/lib.rs", "no one to greet", "in ... hello_world::reconcile"]);
    assert!(dev.stop(Signal::TERM).success());
    assert!(!desk.path("hello-world/.pintle").exists());

    // The same panic in the log of an ordinary host.
    assert_eq!(desk.pintle("hello-world", &["build"]).success(), "Built hello-world.wasm\n");
    cluster.apply(json!({"kind": "Namespace", "metadata": {"name": "pintle-system"}}));
    cluster.apply(rbac(desk.read("hello-world/controller.yaml"), &["--offline"]).success());
    let host = Host::new(&cluster);
    for file in ["hello-world.wasm", "controller.yaml"] {
        host.write(file, fs::read(desk.path("hello-world").join(file)).unwrap());
    }
    let line = host.start().wait_for_log(&["reconcile failed", "no one to greet"]);
    assert_contains(line["backtrace"].clone(), &["hello_world", "::reconcile"]);
}

#[track_caller]
fn assert_has_our_versions(lock: &str) {
    let checksums = |lock: &str| lock.lines().filter(|line| line.starts_with("checksum")).map(String::from).collect();
    let (theirs, ours): (BTreeSet<_>, BTreeSet<_>) =
        (checksums(lock), checksums(&fs::read_to_string(checkout().join("Cargo.lock")).unwrap()));
    assert!(!theirs.is_empty() && theirs.is_subset(&ours), "{lock}");
    assert!(!lock.contains("wasmtime"), "{lock}");
}

#[test]
fn a_session_survives_a_bad_crd_keeps_its_folder_and_leaves_controller_objects_alone() {
    let bench = ObjectBench::new(&[]);
    bench.apply("");
    bench.host.wait_until_ready(&bench.name);
    let desk = Desk::new();
    desk.new_project("trial", "predicate");
    desk.write("trial/trial.wasm", Component::plugin("unmanaged-namespace"));
    desk.edit("trial/controller.yaml", "config: {label: tier}", "");
    fs::create_dir(desk.path("trial/crds")).unwrap();
    desk.write("trial/crds/a.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: not-a-crd}}");
    desk.write("trial/crds/b.yaml", "{kind: CustomResourceDefinition, metadata: {name: empty.example.com}}");
    let pintle = || desk.with_pretended_rust("1.999.0", &["wasm32-wasip2"], "exit 1");

    let mut dev = dev(pintle(), "trial", bench.host.cluster());
    dev.shows(&[
        "error: ... a.yaml holds something other than a CustomResourceDefinition",
        "error: could not install the CRD empty.example.com from ... b.yaml: Invalid",
        "the build failed",
        "[trial] started",
    ]);
    assert!(!bench.host.cluster().exists("Namespace", "not-a-crd"));
    assert_contains(run(pintle().args(["dev", "trial"])).failure(), &["another `pintle dev` runs in"]);

    let mut shell = desk.command("sh", "trial");
    let status = run(shell.args(["-c", r#". .pintle/env && "$0" status -o json"#]).arg(binary())).success();
    let status: Value = serde_json::from_str(&status).unwrap();
    let each = |list: &str, field: &str| -> Value {
        status[list].as_array().unwrap().iter().map(|it| it[field].clone()).collect()
    };
    assert_eq!(each("controllers", "name"), json!(["trial"]));
    assert!(!each("informers", "resource").as_array().unwrap().contains(&json!("controllers")), "{status:#}");
    assert!(dev.stop(Signal::HUP).success());
}

/// The baseline compiler's manual denies that its code can be interrupted.
#[test]
fn a_large_component_gets_the_baseline_compiler_if_that_can_take_it_and_is_still_timed_out() {
    let (desk, bench) = (Desk::new(), Bench::new());
    desk.new_project("trial", "predicate");
    let spec = bench.spec("limits: {timeout: 1s}");
    let manifest =
        json!({"apiVersion": "pintle.dev/v1alpha1", "kind": "Controller", "metadata": {"name": "trial"}, "spec": spec});
    desk.write("trial/controller.yaml", manifest.to_string());
    let large = Component::fixture("scripted").tagged(&unique("dev")).padded();
    desk.write("trial/scripted.wasm", &large);
    let mut dev = dev(desk.with_pretended_rust("1.999.0", &["wasm32-wasip2"], "exit 1"), "trial", &bench.cluster);
    dev.shows(&["compiled a component ... Baseline", "[trial] started"]);
    bench.widget("spinner", "steps: [spin]");
    dev.shows(&["spinner ... timed out"]);
    bench.api.delete("Widget", "spinner");

    // One more core module, whose only function is a tail call of itself.
    let module = b"\0asm\x01\0\0\0\x01\x04\x01\x60\0\0\x03\x02\x01\0\x0a\x06\x01\x04\0\x12\0\x0b";
    let component = wit_component::ComponentEncoder::default().module(large.as_ref()).unwrap().encode().unwrap();
    desk.write("trial/scripted.wasm", [&component[..], &[1, module.len() as u8], module].concat());
    dev.shows(&["the baseline compiler gave up", "compiled a component ... Optimizing", "[trial] swapped"]);
}

#[test]
fn a_new_storage_version_waits_for_its_converter_and_the_session_takes_that_with_it() {
    let (desk, cluster) = (Desk::new(), crate::webhooks::cluster());
    let api = cluster.new_namespace();
    let mut crd = crate::webhooks::gadgets(&api);
    let (group, name) = (crd["spec"]["group"].clone(), crd["metadata"]["name"].as_str().unwrap().to_owned());
    let mut v2 = crd["spec"]["versions"].as_array_mut().unwrap().pop().unwrap();
    desk.new_project("trial", "predicate");
    desk.write("trial/hooks.wasm", Component::fixture("hooks"));
    fs::remove_file(desk.path("trial/controller.yaml")).unwrap();
    fs::create_dir(desk.path("trial/crds")).unwrap();
    desk.write("trial/crds/gadgets.yaml", crd.to_string());
    let mut pintle = desk.with_pretended_rust("1.999.0", &["wasm32-wasip2"], "exit 1");
    pintle.args(["dev", "trial", "--webhook-bind-address=127.0.0.1:0", "--kubeconfig"]).arg(cluster.admin_kubeconfig());
    let mut dev = Running::start(pintle);
    dev.shows(&["installed the CRD", "following each save"]);
    api.apply(json!({"kind": name.replace("gadgets", "Gadget"), "metadata": {"name": "a"}, "spec": {"size": 3}}));

    (crd["spec"]["versions"][0]["storage"], v2["storage"]) = (json!(false), json!(true));
    v2["schema"]["openAPIV3Schema"]["description"] = json!("Its size is called replicas.");
    crd["spec"]["versions"].as_array_mut().unwrap().push(v2);
    desk.write("trial/crds/gadgets.yaml", crd.to_string());
    dev.shows(&["waits for a converter"]);
    let stored = || cluster.get("CustomResourceDefinition", &name)["spec"].take();
    assert_eq!(stored()["versions"][1], Value::Null);

    let hooks = crate::webhooks::gadget_converters(group.as_str().unwrap());
    let spec =
        json!({"reconciler": {"file": "hooks.wasm"}, "config": {"describe": {"hooks": hooks}}, "conversion": [name]});
    desk.write("trial/controller.yaml", controller("trial", spec).to_string());
    dev.shows(&["installed the CRD"]);
    let path = format!("/apis/{}/v2/namespaces/{}/gadgets/a", group.as_str().unwrap(), api.namespace);
    eventually(|| assert_eq!(api.request(Method::GET, &path, None).unwrap()["spec"], json!({"replicas": 3})));

    api.request(Method::DELETE, &path, None).unwrap();
    assert!(dev.stop(Signal::INT).success());
    assert_eq!(stored()["conversion"]["strategy"], "None");
}
