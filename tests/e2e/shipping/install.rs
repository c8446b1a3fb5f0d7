//! A first `pintle install`, and `pintle uninstall`.

use std::process::Stdio;

use super::*;

#[test]
fn nothing_is_written_or_pushed_until_the_user_agrees() {
    let Shipment { author, bench } = &Shipment::new();
    author.write("no", "n\n");
    let install = |input: Stdio| run(author.install_command(&bench.cluster, &bench.api).stdin(input));
    let declined = install(fs::File::open(author.folder().join("no")).unwrap().into());
    let rights = format!(
        "do anything to configmaps, events, the status of widgets.example.com and widgets.example.com, in the namespace {}",
        bench.api.namespace
    );
    assert_contains(
        declined.stdout.clone(),
        &["It may:", &rights, "labels.test: unset ->", "with the login in the Secret"],
    );
    assert_contains(declined.failure(), &["nothing was changed"]);
    assert_contains(install(Stdio::null()).failure(), &["--yes"]);
    assert_eq!((bench.object(), bench.api.names("Role")), (Value::Null, Vec::new()));
    assert_eq!(author.registry.get("_catalog")["repositories"], json!([]));
}

#[test]
fn a_package_runs_as_its_own_account_with_its_predicate_and_an_uninstall_leaves_only_users_data() {
    let shipment = Shipment::new();
    let (bench, api) = (&shipment.bench, &shipment.bench.api);
    shipment.release(1, "watches: [{kind: Widget}, {kind: ConfigMap, route: {to: children}}]");
    let crd = Api::crd(&format!("{}.example.com", bench.name), "Gadget", Scope::Namespaced);
    shipment.author.write("crds/gadgets.json", crd.to_string());
    assert_contains(shipment.install(&[]).success(), &["(new)", "is ready"]);
    assert_eq!(bench.host.controller(&bench.name)["predicates"][0]["name"], "gate.wasm");
    bench.widget("held", r#"steps: [{patch: {kind: Widget, body: {metadata: {finalizers: [example.com/cleanup]}}}}, {syncText: '{"data": {"a": "b"}}'}]"#);
    eventually(|| assert!(api.exists("ConfigMap", "held")));
    let writes = bench.host.requests().resource("configmaps").writes();
    assert!(
        !writes.is_empty() && writes.iter().all(|it| it.acting_as == api.account_name(&shipment.account())),
        "{writes:#?}"
    );
    api.apply(json!({"kind": "Widget", "metadata": {"name": "other", "finalizers": ["example.com/other"]}}));

    let output = shipment.undo("uninstall").success();
    assert_contains(output.clone(), &["`pintle release example.com/cleanup`", &format!("{}/held", api.namespace)]);
    assert!(!output.contains("example.com/other"), "{output}");
    assert_eq!((bench.object(), api.names("Role"), api.names("RoleBinding")), (Value::Null, Vec::new(), Vec::new()));
    assert!(
        !api.exists("ServiceAccount", &shipment.account())
            && !api.exists("ClusterRole", &format!("pintle-host-{}", bench.name))
    );
    eventually(|| assert_eq!(bench.host.controller(&bench.name), Value::Null));
    assert!(
        api.exists("ConfigMap", "held")
            && api.exists("CustomResourceDefinition", crd["metadata"]["name"].as_str().unwrap())
    );
    assert_contains(shipment.undo("uninstall").failure(), &["there is no Controller"]);
}

#[test]
fn an_account_that_was_there_before_is_used_only_if_the_user_names_it_and_outlasts_the_uninstall() {
    let shipment = Shipment::new();
    let api = &shipment.bench.api;
    api.apply(json!({"kind": "ServiceAccount", "metadata": {"name": "shared"}}));
    shipment.release(1, &format!("serviceAccount: {{namespace: {}, name: shared}}", api.namespace));
    assert_contains(shipment.install(&[]).failure(), &["shared exists already"]);
    shipment.install(&["--account=shared"]).success();
    shipment.install(&[]).success();
    shipment.undo("uninstall").success();
    assert!(api.exists("ServiceAccount", "shared"));
}

#[test]
fn the_printed_objects_are_those_that_an_install_writes() {
    let shipment = Shipment::new();
    let printed = documents(&shipment.install(&["-o", "yaml"]).success());
    assert_eq!(shipment.bench.object(), Value::Null);
    assert_contains(printed.last().unwrap()["spec"]["reconciler"]["oci"].clone(), &["@sha256:"]);

    shipment.install(&[]).success();
    for object in &printed {
        let api = shipment.bench.api.within(object["metadata"]["namespace"].as_str().unwrap_or("default"));
        let stored = api.get(object["kind"].as_str().unwrap(), object["metadata"]["name"].as_str().unwrap());
        let mut overlaid = stored.clone();
        json_patch::merge(&mut overlaid, object);
        // The server gives an empty list back as null.
        overlaid
            .as_object_mut()
            .unwrap()
            .iter_mut()
            .filter(|(_, it)| **it == json!([]))
            .for_each(|(_, it)| *it = Value::Null);
        assert_eq!(overlaid, stored);
    }
}

#[test]
fn config_that_the_plugin_refuses_stops_the_install_before_any_write() {
    let Shipment { author, bench } = &Shipment::new();
    run(Command::new("cp").arg("-RT").arg(plugin_dir("namespace")).arg(author.folder())).success();
    author.write("values.yaml", "kinds: 7");
    for (args, cause) in [
        (["--set", "sourceNamspace=a"], "the config has no sourceNamspace; it has kinds, sourceNamespace"),
        (["--values", "values.yaml"], "refuses its config: at '/kinds'"),
    ] {
        assert_contains(
            run(author.install_command(&bench.cluster, &bench.api).arg("--yes").args(args)).failure(),
            &[cause],
        );
    }
    assert!(!bench.cluster.exists("Controller", "namespace"));
    let printed = run(author.install_command(&bench.cluster, &bench.api).args(["--set=sourceNamespace=010", "-oyaml"]));
    assert_eq!(documents(&printed.success()).pop().unwrap()["spec"]["config"]["sourceNamespace"], "010");
}
