//! What is in deploy/, installed with real Helm and kubectl, and `pintle rbac`.

use std::{fs, path::PathBuf, process::Command};

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::rig::*;

/// The pod shares this machine's network, so its listeners move to free ports on loopback.
const ON_LOOPBACK: &str = "extraArgs={--metrics-bind-address=127.0.0.1:0,--health-probe-bind-address=127.0.0.1:0,--admin-bind-address=127.0.0.1:0}";

fn chart() -> PathBuf {
    checkout().join("deploy/chart")
}

/// Runs helm or kubectl with none of the developer's settings, and with no cluster but this one.
fn tool(mut command: Command, cluster: Option<&Cluster>) -> Output {
    let home = temp_dir();
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", home.path());
    run(command.envs(cluster.map(|cluster| ("KUBECONFIG", cluster.admin_kubeconfig()))))
}

fn helm(cluster: Option<&Cluster>, args: &[&str], values: &[&str]) -> Output {
    let mut command = Command::new("helm");
    command.args(args).arg(chart()).args(values.iter().flat_map(|value| ["--set", value]));
    tool(command, cluster)
}

fn install(cluster: &Cluster, namespace: &str, values: &[&str]) {
    let output = helm(Some(cluster), &["upgrade", "--install", "--namespace", namespace, "pintle"], values);
    assert!(!output.stderr.contains("PodSecurity"), "{}", output.stderr);
    output.success();
}

fn template(values: &[&str]) -> Output {
    helm(None, &["template", "--kube-version=1.34.0", "--namespace=here", "pintle"], values)
}

fn documents(text: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(text).unwrap()
}

#[track_caller]
fn find<'a>(documents: &'a [Value], kind: &str, name: &str) -> &'a Value {
    let found = documents.iter().find(|document| document["kind"] == kind && document["metadata"]["name"] == name);
    found.unwrap_or_else(|| panic!("no {kind} {name} in {documents:#?}"))
}

/// A namespace where the server warns of any workload that is not restricted.
fn restricted_namespace(cluster: &Cluster) -> Api {
    let api = cluster.new_namespace();
    api.label("Namespace", &api.namespace, "pod-security.kubernetes.io/warn", "restricted");
    api
}

fn stock_plugins() -> Vec<String> {
    let folders = fs::read_dir(checkout().join("plugins")).unwrap().map(Result::unwrap);
    let runnable = folders.filter(|folder| folder.path().join("controller.yaml").exists());
    runnable.map(|folder| folder.file_name().into_string().unwrap()).collect()
}

fn rbac(manifest: impl ToString, args: &[&str]) -> Output {
    let dir = temp_dir();
    let path = dir.path().join("controller.yaml");
    fs::write(&path, manifest.to_string()).unwrap();
    run(pintle_command().arg("rbac").arg(path).args(args))
}

fn controller(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "pintle.dev/v1alpha1", "kind": "Controller", "metadata": {"name": name}, "spec": spec})
}

#[test]
fn the_charts_pod_runs_plugins_with_only_the_rbac_that_it_was_given() {
    let cluster = Cluster::private_with_gc();
    let home = restricted_namespace(&cluster);
    let values = [ON_LOOPBACK, "plugins.namespace.enabled=true"];
    install(&cluster, &home.namespace, &values);
    let deployment = home.get("Deployment", "pintle");
    assert_eq!(deployment["spec"]["replicas"], 2);
    assert!(home.exists("PodDisruptionBudget", "pintle"));
    let pod = Pod::start(&cluster, &deployment);
    let (host, pid) = (&pod.host, pod.host.pid());
    assert_contains(fs::read_to_string(format!("/proc/{pid}/status")).unwrap(), &["CapEff:\t0000000000000000"]);

    // A stock plugin, switched on by a value.
    host.wait_until_ready("namespace");
    cluster.apply(plugin_dir("namespace").join("example"));
    eventually(|| assert!(cluster.within("team-a").exists("ConfigMap", "web-defaults")));
    for probe in ["livenessProbe", "readinessProbe"] {
        let path = &deployment["spec"]["template"]["spec"]["containers"][0][probe]["httpGet"]["path"];
        assert_eq!(host.get("health", path.as_str().unwrap()).0, 200);
    }
    let refused = || cluster.requests_by(&[&pod.user]).matching(|request| request.code == Some(403)).to_vec();
    assert!(refused().is_empty(), "{:#?}", refused());
    let mut warnings = host.log_lines(&[r#""level":"warn""#]);
    // The server turns a new CRD's first requests away until its own cache of that kind has started.
    warnings.retain(|line| !line.to_string().contains("storage is (re)initializing"));
    assert_eq!(warnings, [] as [Value; 0]);

    // An upgrade of its config, which needs no new pod.
    install(&cluster, &home.namespace, &[values[0], values[1], "plugins.namespace.config.sourceNamespace=team-b"]);
    assert_eq!(home.get("Deployment", "pintle")["spec"], deployment["spec"]);
    pod.sync_config_maps();
    let metadata = json!({"name": "moved", "annotations": {"configmanagement.gke.io/namespace-selector": "web"}});
    cluster.within("team-b").apply(json!({"kind": "ConfigMap", "metadata": metadata}));
    eventually(|| assert!(cluster.within("team-a").exists("ConfigMap", "moved")));

    // A team's own plugin, which waits until the chart's role has aggregated its rules.
    let team = Bench { api: cluster.new_namespace(), host: Host::new(&cluster), cluster: cluster.clone() };
    let code = json!({"code": BASE64_STANDARD.encode(Component::fixture("scripted"))});
    team.api.apply(json!({"kind": "ConfigMap", "metadata": {"name": "plugin"}, "binaryData": code}));
    let source = format!("{{namespace: {}, name: plugin, key: code}}", team.api.namespace);
    let stock = "{file: namespace/unmanaged-namespace.wasm, kinds: [{group: '', kind: Namespace}]}";
    let spec = team.spec(&format!("{{reconciler: {{file: null, configMap: {source}}}, predicates: [{stock}]}}"));
    let manifest = controller("own", spec);
    cluster.apply(&manifest);
    host.wait_for_problem("own", &["forbidden"]);
    cluster.apply(rbac(&manifest, &[]).success());
    team.widget("a", "{value: 7, steps: [writeStatus]}");
    eventually(|| assert_eq!(team.status_of("a")["value"], 7));
    eventually(|| {
        let conditions = cluster.get("Controller", "own")["status"]["conditions"].take();
        assert!(conditions.as_array().unwrap().iter().any(|it| it["type"] == "Ready" && it["status"] == "True"));
        assert!(!cluster.events("own").is_empty());
    });

    assert_eq!(host.pid(), pid);
    assert!(host.stop().success());
    assert_eq!(home.get("Lease", "pintle")["spec"]["holderIdentity"], "");

    // Uninstalling takes no user's objects with it.
    let mut uninstall = Command::new("helm");
    uninstall.args(["uninstall", "--namespace", &home.namespace, "pintle"]);
    tool(uninstall, Some(&cluster)).success();
    assert!(!home.exists("ServiceAccount", "pintle"));
    assert!(cluster.exists("Controller", "own") && cluster.exists("NamespaceSelector", "web"));
}

#[test]
fn the_plain_manifests_and_a_second_release_with_every_stock_plugin_install_side_by_side() {
    let cluster = Cluster::private();
    let mut kubectl = Command::new("kubectl");
    kubectl.args(["apply", "--warnings-as-errors", "-f"]).arg(checkout().join("deploy/manifests"));
    tool(kubectl, Some(&cluster)).success();
    assert!(cluster.within("pintle-system").exists("Deployment", "pintle"));

    let plugins = stock_plugins();
    let values: Vec<_> = plugins.iter().map(|name| format!("plugins.{name}.enabled=true")).collect();
    let values: Vec<_> = values.iter().map(String::as_str).chain([ON_LOOPBACK, "crds.install=false"]).collect();
    let home = restricted_namespace(&cluster);
    install(&cluster, &home.namespace, &values);
    let manifests = home.get("ConfigMap", "pintle-plugins")["data"].take();
    for name in plugins {
        // Every file that the manifest names is in the image.
        let spec = yaml(manifests[format!("{name}.yaml")].as_str().unwrap())["spec"].take();
        let predicates = spec["predicates"].as_array().into_iter().flatten();
        for file in predicates.chain([&spec["reconciler"]]).filter_map(|source| source["file"].as_str()) {
            assert!(plugin_dir(file.strip_prefix("/opt/pintle/plugins/").unwrap()).is_file());
        }
        for file in fs::read_dir(plugin_dir(&name).join("crds")).into_iter().flatten() {
            for crd in documents(&fs::read_to_string(file.unwrap().path()).unwrap()) {
                assert!(cluster.exists("CustomResourceDefinition", crd["metadata"]["name"].as_str().unwrap()));
            }
        }
    }
}

#[test]
fn the_charts_copies_and_the_plain_manifests_are_current() {
    let (dir, committed) = (temp_dir(), checkout().join("deploy"));
    let fresh = dir.path().join("deploy");
    run(Command::new("cp").arg("-R").args([&committed, &fresh])).success();
    let mut render = Command::new(checkout().join("scripts/deploy"));
    render.arg(binary()).arg(&fresh);
    tool(render, None).success();
    let diff = run(Command::new("diff").arg("-ru").args([&committed, &fresh]));
    assert!(diff.status.success(), "deploy/ is out of date: run `make deploy`\n{}", diff.stdout);
}

#[test]
fn the_chart_has_the_hosts_version_and_the_crd_that_it_prints() {
    let metadata = yaml(&fs::read_to_string(chart().join("Chart.yaml")).unwrap());
    assert_eq!(metadata["appVersion"], env!("CARGO_PKG_VERSION"));
    let rendered = documents(&template(&["crds.keep=false"]).success());
    let printed = yaml(&pintle(&["crd"]).success());
    assert_eq!(*find(&rendered, "CustomResourceDefinition", "controllers.pintle.dev"), printed);
}

#[test]
fn the_chart_gives_each_stock_plugin_the_rules_that_pintle_rbac_prints() {
    for name in stock_plugins() {
        let secret = |field| format!("plugins.{name}.clusters.hub.secret.{field}=hub");
        let values = [
            format!("plugins.{name}.enabled=true,plugins.{name}.allowedHosts={{example.com}}"),
            ["namespace", "name", "key"].map(secret).join(","),
            ["namespace", "name", "key"].map(|field| format!("plugins.{name}.secrets.token.{field}=api")).join(","),
        ];
        let rendered = documents(&template(&values.each_ref().map(String::as_str)).success());
        let manifest = find(&rendered, "ConfigMap", "pintle-plugins")["data"][format!("{name}.yaml")].as_str().unwrap();
        let shipped = yaml(&fs::read_to_string(plugin_dir(&name).join("controller.yaml")).unwrap());
        assert_eq!(yaml(manifest)["spec"]["grants"], shipped["spec"]["grants"]);

        let role = find(&rendered, "ClusterRole", &format!("here:pintle:plugin:{name}"));
        assert_eq!(role["rules"], documents(&rbac(manifest, &[]).success())[0]["rules"]);
    }
}

#[test]
fn the_charts_rules_follow_every_field_that_values_replace() {
    let entry = |name| json!({"namespace": "ci", "name": name, "key": "k"});
    let mut spec = yaml(WIDE_SPEC);
    spec["predicates"] = json!([{"configMap": entry("code"), "kinds": [{"group": "*", "kind": "*"}]}]);
    spec["secrets"]["again"] = entry("api");
    spec["enabled"] = json!(true);
    let dir = temp_dir();
    let values = dir.path().join("values.json");
    fs::write(&values, json!({"plugins": {"namespace": spec}}).to_string()).unwrap();
    let mut render = Command::new("helm");
    render.args(["template", "pintle", "--namespace", "here", "--kube-version", "1.34.0", "--values"]);
    render.arg(values).arg(chart());
    let rendered = documents(&tool(render, None).success());

    let manifest = find(&rendered, "ConfigMap", "pintle-plugins")["data"]["namespace.yaml"].as_str().unwrap();
    let rules = &find(&rendered, "ClusterRole", "here:pintle:plugin:namespace")["rules"];
    assert_eq!(*rules, documents(&rbac(manifest, &[]).success())[0]["rules"]);
    assert_contains(rules.to_string(), &["nodes", "pull", "code", "hub", "api"]);
}

#[test]
fn the_hosts_own_roles_have_no_wildcard_and_no_secrets() {
    let rendered = documents(&template(&[]).success());
    let rules: Vec<_> = rendered.iter().filter_map(|document| document["rules"].as_array()).flatten().collect();
    let rules = json!(rules).to_string();
    assert!(rules.contains("leases") && !rules.contains('*') && !rules.contains("secrets"), "{rules}");
}

#[test]
fn the_service_monitor_is_optional_and_finds_the_metrics_port() {
    assert!(!template(&[]).success().contains("ServiceMonitor"));
    let rendered = documents(&template(&["metrics.serviceMonitor.enabled=true", "metrics.port=9090"]).success());
    let (monitor, service) =
        (find(&rendered, "ServiceMonitor", "pintle"), find(&rendered, "Service", "pintle-metrics"));
    for (label, value) in monitor["spec"]["selector"]["matchLabels"].as_object().unwrap() {
        assert_eq!(service["metadata"]["labels"][label], *value);
    }
    let port = &service["spec"]["ports"][0];
    assert_eq!(monitor["spec"]["endpoints"][0]["port"], port["name"]);
    let container = &find(&rendered, "Deployment", "pintle")["spec"]["template"]["spec"]["containers"][0];
    assert!(
        container["ports"].as_array().unwrap().contains(&json!({"name": port["targetPort"], "containerPort": 9090}))
    );
    assert!(container["args"].as_array().unwrap().contains(&json!("--metrics-bind-address=:9090")));
}

#[test]
fn wrong_values_are_refused_with_the_cause() {
    for (value, cause) in [
        ("replicaCuont=3", "replicaCuont"),
        ("log.level=loud", "level"),
        ("plugins.namespace.enable=true", "enable"),
        ("plugins.namespaces.enabled=true", "no such stock plugin"),
        ("leaderElection.enabled=false", "more than one replica"),
    ] {
        assert_contains(template(&[value]).failure(), &[cause]);
    }
}

const WIDE_SPEC: &str = r#"
    reconciler: {oci: "registry.invalid/a:v1", pullSecret: {namespace: ci, name: pull}}
    secrets: {token: {namespace: ci, name: api, key: token}}
    clusters: {hub: {secret: {namespace: ci, name: hub, key: config}}}
    grants:
      - {apiGroups: [""], resources: [nodes], verbs: [get]}
      - {apiGroups: [""], resources: [pods], verbs: [list], namespaces: [ci, shop]}
      - {apiGroups: [apps], resources: [deployments], verbs: [patch], cluster: hub}
"#;

#[test]
fn rbac_prints_one_aggregated_role_and_says_what_that_cannot_express() {
    let output = rbac(controller("a", yaml(WIDE_SPEC)), &[]);
    assert_contains(output.stderr.as_str(), &["--service-account", "--cluster hub"]);
    let expected = r#"
        apiVersion: rbac.authorization.k8s.io/v1
        kind: ClusterRole
        metadata: {name: pintle-plugin-a, labels: {pintle.dev/aggregate-to-host: "true"}}
        rules:
          - {apiGroups: [""], resources: [nodes], verbs: [get]}
          - {apiGroups: [""], resources: [pods], verbs: [list]}
          - {apiGroups: [""], resources: [secrets], resourceNames: [pull], verbs: [get, list, watch]}
          - {apiGroups: [""], resources: [secrets], resourceNames: [hub], verbs: [get, list, watch]}
          - {apiGroups: [""], resources: [secrets], resourceNames: [api], verbs: [get, list, watch]}
    "#;
    assert_eq!(documents(&output.success()), [yaml(expected)]);
}

#[test]
fn rbac_for_another_cluster_has_only_its_grants_and_is_not_aggregated() {
    let manifest = controller("a", yaml(WIDE_SPEC));
    let role = yaml(&rbac(&manifest, &["--cluster", "hub"]).success());
    assert_eq!(role["rules"], yaml("[{apiGroups: [apps], resources: [deployments], verbs: [patch]}]"));
    assert_eq!(role["metadata"]["labels"], Value::Null);
    assert_contains(rbac(&manifest, &["--cluster", "hob"]).failure(), &["no cluster \"hob\""]);
}

#[test]
fn rbac_for_a_service_account_holds_only_in_the_granted_namespaces() {
    let cluster = Cluster::shared();
    let [ci, shop] = [(); 2].map(|()| cluster.new_namespace().namespace);
    let spec = WIDE_SPEC.replace("namespace: ci", &format!("namespace: {ci}"));
    let spec = spec.replace("[ci, shop]", &format!("[{ci}, {shop}]"));
    let output = rbac(controller(&unique("a"), yaml(&spec)), &["--service-account", &format!("{ci}:host")]);
    cluster.apply(output.success());

    let may = |verb: &str, resource: &str, namespace: &str, name: &str| {
        let action = json!({"verb": verb, "resource": resource, "namespace": namespace, "name": name});
        let spec = json!({"user": format!("system:serviceaccount:{ci}:host"), "resourceAttributes": action});
        cluster.create(json!({"kind": "SubjectAccessReview", "spec": spec}))["status"]["allowed"] == true
    };
    eventually(|| {
        assert!(may("get", "nodes", "", "") && may("list", "pods", &ci, "") && may("list", "pods", &shop, ""));
        assert!(may("watch", "secrets", &ci, "pull") && may("watch", "secrets", &ci, "hub"));
    });
    assert!(!may("list", "pods", "default", ""));
    assert!(!may("watch", "secrets", &shop, "pull") && !may("list", "secrets", &ci, ""));
}

#[test]
fn rbac_names_the_flaw_in_a_manifest() {
    assert_contains(rbac(controller("a", yaml("{reconciler: {file: a}, grnats: []}")), &[]).failure(), &["grnats"]);
    assert_contains(rbac("{apiVersion: v1, kind: ConfigMap}", &[]).failure(), &["holds no Controller"]);
}
