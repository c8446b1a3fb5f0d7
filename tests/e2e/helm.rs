//! What is in deploy/, installed with real Helm and kubectl.

use std::{collections::BTreeSet, fs, path::PathBuf, process::Command, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::{rig::*, webhooks};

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

pub fn template(values: &[&str]) -> Output {
    helm(None, &["template", "--kube-version=1.34.0", "--namespace=here", "pintle"], values)
}

#[track_caller]
pub fn find<'a>(documents: &'a [Value], kind: &str, name: &str) -> &'a Value {
    let found = documents.iter().find(|document| document["kind"] == kind && document["metadata"]["name"] == name);
    found.unwrap_or_else(|| panic!("no {kind} {name} in {documents:#?}"))
}

/// A namespace where the server warns of any workload that is not restricted.
fn restricted_namespace(cluster: &Cluster) -> Api {
    let api = cluster.new_namespace();
    api.label("Namespace", &api.namespace, "pod-security.kubernetes.io/warn", "restricted");
    api
}

/// Its Lease, and the stock plugins' mirrors.
fn is_the_hosts_own(write: &Request) -> bool {
    write.resource == "leases" || write.resource.starts_with("controllers")
}

/// Returns Helm's output, and then that of its Jobs.
fn with_hooks(cluster: &Cluster, home: &Api, args: &[&str]) -> (Output, Vec<Output>) {
    let mut helm = Command::new("helm");
    helm.args(args).args(["--timeout=2m", "--namespace", &home.namespace]);
    with_jobs(cluster, home, || tool(helm, Some(cluster)))
}

fn stock_plugins() -> Vec<String> {
    let folders = fs::read_dir(checkout().join("plugins")).unwrap().map(Result::unwrap);
    let runnable = folders.filter(|folder| folder.path().join("controller.yaml").exists());
    runnable.map(|folder| folder.file_name().into_string().unwrap()).collect()
}

/// But for the namespace of a named Secret or ConfigMap, which the chart leaves open.
#[track_caller]
fn assert_same_rules(rendered: &[Value], plugin: &str, manifest: &str) {
    let rules_of = |documents: &[Value], name: String| {
        let mut all = BTreeSet::new();
        for role in documents.iter().filter(|document| document["metadata"]["name"] == name) {
            for rule in role["rules"].as_array().into_iter().flatten() {
                let is_named = rule["resourceNames"].is_array() && rule["resources"][0] != "serviceaccounts";
                let parts = ["apiGroups", "resources", "verbs", "resourceNames"].map(|field| &rule[field]);
                all.insert(json!([parts, (!is_named).then_some(&role["metadata"]["namespace"])]).to_string());
            }
        }
        assert!(!all.is_empty(), "{name} has no rules");
        all
    };
    let printed = documents(&rbac(manifest, &["--offline", "--all-groups"]).success());
    for holder in ["plugin", "host"] {
        let of_chart = rules_of(rendered, format!("here:pintle:{holder}:{plugin}"));
        assert_eq!(of_chart, rules_of(&printed, format!("pintle-{holder}-{plugin}")));
    }
}

#[test]
fn the_charts_pod_runs_plugins_with_only_the_rbac_that_it_was_given() {
    let cluster = Cluster::private_with_gc();
    let home = restricted_namespace(&cluster);
    let values =
        ["plugins.namespace.enabled=true,plugins.namespace.shards=4", "tenants.enabled=true,tenants.caps.workers=3"];
    install(&cluster, &home.namespace, &values);
    let deployment = home.get("Deployment", "pintle");
    assert_eq!(deployment["spec"]["replicas"], 2);
    assert!(home.exists("PodDisruptionBudget", "pintle"));
    let pod = Pod::start(&cluster, &deployment);
    let (host, pid) = (&pod.host, pod.host.pid());
    assert_contains(fs::read_to_string(format!("/proc/{pid}/status")).unwrap(), &["CapEff:\t0000000000000000"]);

    // A stock plugin, switched on by a value.
    host.wait_until_ready("namespace");
    eventually(|| crate::shards::spread(&[host], "namespace", 4));
    cluster.apply(plugin_dir("namespace").join("example"));
    eventually(|| assert!(cluster.within("team-a").exists("ConfigMap", "web-defaults")));
    for probe in ["livenessProbe", "readinessProbe"] {
        let path = &deployment["spec"]["template"]["spec"]["containers"][0][probe]["httpGet"]["path"];
        assert_eq!(host.get("health", path.as_str().unwrap()).0, 200);
    }
    let refused = || cluster.requests_by(&[&pod.user]).matching(|request| request.code == Some(403)).to_vec();
    assert!(refused().is_empty(), "{:#?}", refused());
    let flow = cluster.get("FlowSchema", &format!("pintle-lease.{}", home.namespace))["spec"]["rules"][0].take();
    assert_eq!(home.account_name(flow["subjects"][0]["serviceAccount"]["name"].as_str().unwrap()), pod.user);
    let renewals = cluster.requests_by(&[&pod.user]).resource("leases").writes();
    let is_in_flow = |verb: &str| flow["resourceRules"][0]["verbs"].as_array().unwrap().contains(&json!(verb));
    assert!(!renewals.is_empty() && renewals.iter().all(|write| is_in_flow(&write.verb)), "{renewals:#?}");
    let account = home.account_name("pintle-namespace");
    let writes = cluster.requests_by(&[&pod.user]).writes().matching(|request| request.finished);
    assert!(writes.iter().any(|write| write.resource == "configmaps"));
    assert!(writes.iter().all(|write| write.acting_as == account || is_the_hosts_own(write)), "{writes:#?}");
    for (verb, resource) in
        [("create", "configmaps"), ("delete", "secrets"), ("bind", "clusterroles.rbac.authorization.k8s.io")]
    {
        assert_eq!([&account, &pod.user].map(|user| cluster.may(user, verb, resource)), [true, false], "{resource}");
    }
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

    eventually(|| {
        let mirror = cluster.get("Controller", "namespace");
        assert_eq!(mirror["spec"]["config"]["sourceNamespace"], "team-b");
        assert_eq!(condition(&mirror["status"], "Ready")["status"], "True");
    });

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
    cluster.apply_rbac(&manifest, &[]);
    team.widget("a", "{value: 7, steps: [writeStatus]}");
    eventually(|| assert_eq!(team.status_of("a")["value"], 7));
    eventually(|| {
        let conditions = cluster.get("Controller", "own")["status"]["conditions"].take();
        assert!(conditions.as_array().unwrap().iter().any(|it| it["type"] == "Ready" && it["status"] == "True"));
        assert!(!cluster.events("own").is_empty());
    });

    // A tenant's, with no right but `admin` in its namespace.
    let (tenant, member) = (Bench { api: cluster.new_namespace(), ..team }, cluster.user_without_rights());
    let subjects = json!([{"kind": "User", "name": member.name}]);
    let admin = json!({"kind": "ClusterRole", "name": "admin"});
    tenant
        .api
        .apply(json!({"kind": "RoleBinding", "metadata": {"name": "admin"}, "roleRef": admin, "subjects": subjects}));
    eventually(|| assert!(tenant.api.may(&member.name, "create", "namespacedcontrollers.pintle.dev")));
    let own = tenant.api.as_user(&member);
    own.apply(json!({"kind": "ConfigMap", "metadata": {"name": "plugin"}, "binaryData": code}));
    let mut manifest = yaml(
        "
        apiVersion: pintle.dev/v1alpha1
        kind: NamespacedController
        spec:
          reconciler: {configMap: {name: plugin, key: code}}
          serviceAccountName: own
          config: {describe: {watches: [{kind: {kind: Service}}]}, onReconcile: [apply: {kind: ConfigMap, body: {}}]}
          grants: [{apiGroups: [''], resources: [services, configmaps], verbs: [list, watch, create, patch]}]",
    );
    manifest["metadata"] = json!({"namespace": own.namespace, "name": "own"});
    own.apply(rbac(&manifest, &["--offline"]).success());
    own.apply(&manifest);
    let ready = || condition(&own.get("NamespacedController", "own")["status"], "Ready");
    eventually(|| assert_contains(ready()["message"].clone(), &["cap on workers is 3"]));
    own.patch("NamespacedController", "own", json!({"spec": {"workers": 3}}));
    own.apply(json!({"kind": "Service", "metadata": {"name": "web"}, "spec": {"ports": [{"port": 80}]}}));
    eventually(|| {
        assert!(own.exists("ConfigMap", "web") && ready()["status"] == "True" && !own.events("own").is_empty())
    });
    assert!(!tenant.api.may(&pod.user, "list", "services"));

    assert_eq!(host.pid(), pid);
    assert!(host.stop().success());
    assert_eq!(home.get("Lease", "pintle")["spec"]["holderIdentity"], "");

    // Uninstalling takes no user's objects with it.
    with_hooks(&cluster, &home, &["uninstall", "pintle"]).0.success();
    assert!(!home.exists("ServiceAccount", "pintle") && !home.exists("ServiceAccount", "pintle-retire"));
    for object in [cluster.get("Controller", "own"), tenant.api.get("NamespacedController", "own")] {
        assert_eq!(condition(&object["status"], "Ready")["status"], "False");
        assert_eq!(condition(&object["status"], "Stalled")["reason"], "NoHost");
    }
    assert!(!cluster.exists("Controller", "namespace"));
    assert!(cluster.exists("Controller", "own") && cluster.exists("NamespaceSelector", "web"));
}

#[test]
fn the_charts_webhooks_are_reached_by_its_service_survive_an_upgrade_and_go_on_uninstall() {
    let (cluster, endpoints) = (Cluster::private(), Balancer::start());
    let (home, api) = (restricted_namespace(&cluster), cluster.new_namespace());
    let flags =
        format!("extraArgs={{--webhook-bind-address=127.0.0.1:0,--webhook-service=pintle-webhook:{}}}", endpoints.port);
    let values = [&*flags, "webhooks.enabled=true"];
    install(&cluster, &home.namespace, &[]);
    install(&cluster, &home.namespace, &values);
    // Nothing routes a cluster IP here. The server still checks the certificate against the Service's name.
    let local = "spec: {type: ExternalName, externalName: localhost, clusterIP: null, clusterIPs: null, ipFamilies: null, ipFamilyPolicy: null}";
    home.patch("Service", "pintle-webhook", yaml(local));
    // A mounted Secret would lag behind the authorities that the API server trusts.
    assert!(!home.get("Deployment", "pintle")["spec"]["template"]["spec"]["volumes"].to_string().contains("secret"));
    let _aggregation = cluster.run_controllers(&["clusterrole-aggregation-controller"]);
    let pod = Pod::start(&cluster, &home.get("Deployment", "pintle"));
    endpoints.add(pod.host.address("webhook"));

    let crd = api.apply(webhooks::gadgets(&api));
    let (group, crd) = (crd["spec"]["group"].as_str().unwrap(), crd["metadata"]["name"].as_str().unwrap());
    let code = json!({"code": BASE64_STANDARD.encode(Component::fixture("hooks"))});
    api.apply(json!({"kind": "ConfigMap", "metadata": {"name": "plugin"}, "binaryData": code}));
    let mut hooks = webhooks::gadget_converters(group);
    hooks.push(json!({"type": "validate", "kind": {"group": "", "kind": "ConfigMap"}}));
    let manifest = controller(
        "guard",
        json!({
            "reconciler": {"configMap": {"namespace": api.namespace, "name": "plugin", "key": "code"}},
            "config": {"describe": {"hooks": hooks}},
            "admission": [{"apiGroups": [""], "resources": ["configmaps"], "operations": ["CREATE"]}],
            "conversion": [crd],
        }),
    );
    cluster.apply_rbac(&manifest, &[]);
    cluster.apply(&manifest);
    pod.host.wait_until_ready("guard");
    let unwanted =
        |api: &Api| api.rehearse(yaml("{kind: ConfigMap, metadata: {name: a, labels: {verdict: refuse}}}")).0;
    eventually(|| assert_contains(unwanted(&api).unwrap_err()["message"].clone(), &["as asked"]));
    unwanted(&home).unwrap();
    eventually(|| {
        api.apply(json!({"apiVersion": format!("{group}/v2"), "kind": "Gadget", "metadata": {"name": "a"}, "spec": {"replicas": 2}}))
    });

    let name = format!("pintle-webhooks.{}", home.namespace);
    let owned = || ["ValidatingWebhookConfiguration", "Secret"].map(|kind| home.get(kind, &name));
    let before = owned();
    install(&cluster, &home.namespace, &[values[0], values[1], "replicaCount=3"]);
    let switch_off = helm(Some(&cluster), &["upgrade", "--namespace", &home.namespace, "pintle"], &values[..1]);
    assert_contains(switch_off.failure(), &[crd, "has its converter here"]);
    assert_eq!(owned(), before);

    for command in [&["rollback", "pintle", "1"][..], &["uninstall", "pintle"]] {
        let (helm, mut jobs) = with_hooks(&cluster, &home, command);
        helm.failure();
        assert_contains(jobs.remove(0).failure(), &[crd, "still need their converter"]);
        assert!(owned() == before && home.exists("Service", "pintle-webhook"));
        unwanted(&api).unwrap_err();
    }
    install(&cluster, &home.namespace, &values);
    api.delete("Gadget", "a");
    with_hooks(&cluster, &home, &["uninstall", "pintle"]).0.success();
    assert_eq!(owned(), [Value::Null, Value::Null]);
    assert_eq!(cluster.get("CustomResourceDefinition", crd)["spec"]["conversion"], json!({"strategy": "None"}));
    assert_eq!(cluster.get("Controller", "guard")["metadata"]["finalizers"], Value::Null);
    eventually(|| unwanted(&api).unwrap());
}

#[test]
fn beside_the_plain_manifests_a_second_release_runs_every_stock_plugin_as_its_own_account() {
    let cluster = Cluster::private();
    let mut kubectl = Command::new("kubectl");
    kubectl.args(["apply", "--warnings-as-errors", "-f"]).arg(checkout().join("deploy/manifests"));
    tool(kubectl, Some(&cluster)).success();
    assert!(cluster.within("pintle-system").exists("Deployment", "pintle"));

    let plugins = stock_plugins();
    let values: Vec<_> = plugins.iter().map(|name| format!("plugins.{name}.enabled=true")).collect();
    let values: Vec<_> = values.iter().map(String::as_str).chain(["crds.install=false"]).collect();
    let home = restricted_namespace(&cluster);
    install(&cluster, &home.namespace, &values);
    let manifests = home.get("ConfigMap", "pintle-plugins")["data"].take();
    for name in &plugins {
        // Every file that the manifest names is in the image.
        let spec = yaml(manifests[format!("{name}.yaml")].as_str().unwrap())["spec"].take();
        let predicates = spec["predicates"].as_array().into_iter().flatten();
        for file in predicates.chain([&spec["reconciler"]]).filter_map(|source| source["file"].as_str()) {
            assert!(plugin_dir(file.strip_prefix("/opt/pintle/plugins/").unwrap()).is_file());
        }
        for file in fs::read_dir(plugin_dir(name).join("crds")).into_iter().flatten() {
            for crd in documents(&fs::read_to_string(file.unwrap().path()).unwrap()) {
                assert!(cluster.exists("CustomResourceDefinition", crd["metadata"]["name"].as_str().unwrap()));
            }
        }
    }

    for example in ["namespace/example", "placement/example", "unmanaged-detector/example"] {
        cluster.apply(plugin_dir(example));
    }
    cluster.apply(plugin_dir("import-policy/example/secrets.yaml"));
    // The cluster is its own hub.
    let hub = json!({"kubeconfig": cluster.kubeconfig(&cluster.unrestricted_user())});
    let secret = json!({"kind": "Secret", "metadata": {"name": "hub-kubeconfig"}, "stringData": hub});
    cluster.within("fleet-system").apply(secret);
    let pod = Pod::start(&cluster, &home.get("Deployment", "pintle"));
    let writes = || cluster.requests_by(&[&pod.user]).writes().matching(|request| request.finished);
    for name in &plugins {
        // The pod's cache is empty, so it compiles them all.
        eventually_within(Duration::from_secs(300), || assert_eq!(pod.host.controller(name)["ready"], true, "{name}"));
        let account = home.account_name(&format!("pintle-{name}"));
        eventually(|| assert!(writes().iter().any(|write| write.acting_as == account), "{name} has not written"));
    }
    let own = writes().matching(|write| write.acting_as.is_empty() && !is_the_hosts_own(write)).to_vec();
    assert!(own.is_empty(), "{own:#?}");
}

#[test]
fn a_rollback_that_drops_no_converter_goes_through() {
    let cluster = Cluster::private();
    let home = restricted_namespace(&cluster);
    install(&cluster, &home.namespace, &[]);
    install(&cluster, &home.namespace, &["replicaCount=3"]);
    let (helm, jobs) = with_hooks(&cluster, &home, &["rollback", "pintle"]);
    helm.success();
    assert_eq!((jobs.len(), &home.get("Deployment", "pintle")["spec"]["replicas"]), (1, &json!(2)));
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

        assert_same_rules(&rendered, &name, manifest);
    }
}

#[test]
fn the_charts_rules_follow_every_field_that_values_replace() {
    let entry = |name| json!({"namespace": "ci", "name": name, "key": "k"});
    let mut spec = yaml(crate::identity::WIDE_SPEC);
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
    assert_same_rules(&rendered, "namespace", manifest);
    let rules = &find(&rendered, "ClusterRole", "here:pintle:plugin:namespace")["rules"];
    assert_contains(rules.to_string(), &["nodes", "pull", "code", "hub", "api"]);
    assert_contains(find(&rendered, "Role", "here:pintle:plugin:namespace")["rules"].to_string(), &["pods"]);
}

#[test]
fn no_controller_selector_turns_a_stock_plugin_off() {
    for selector in ["team=storage", "team == 1, tier in (a, b),managed", "team!=storage,!other,tier notin (a,b)"] {
        let value = format!("plugins.namespace.enabled=true,controllerSelector={}", selector.replace(',', "\\,"));
        let rendered = documents(&template(&[&value]).success());
        let manifest = yaml(find(&rendered, "ConfigMap", "pintle-plugins")["data"]["namespace.yaml"].as_str().unwrap());
        let (labels, parsed) =
            (&manifest["metadata"]["labels"], selector.parse::<pintle_core::LabelSelector>().unwrap());
        assert!(parsed.matches(|key| labels[key].as_str()), "{selector}: {labels}");
    }
}

#[test]
fn neither_helm_nor_argo_cd_may_prune_a_crd() {
    let mut crds = documents(&template(&["plugins.namespace.enabled=true,tenants.enabled=true"]).success());
    crds.retain(|document| document["kind"] == "CustomResourceDefinition");
    assert_eq!(crds.len(), 3);
    for marks in crds.iter().map(|crd| &crd["metadata"]["annotations"]) {
        assert_eq!(
            [&marks["helm.sh/resource-policy"], &marks["argocd.argoproj.io/sync-options"]],
            ["keep", "Prune=false,Delete=false"]
        );
    }
}

#[test]
fn on_openshift_pods_ask_only_for_the_ids_that_the_values_name() {
    let args = ["template", "--kube-version=1.34.0", "--api-versions=security.openshift.io/v1", "pintle"];
    let rendered = documents(&helm(None, &args, &["webhooks.enabled=true,podSecurityContext.fsGroup=7"]).success());
    for (kind, name) in [("Deployment", "pintle"), ("Job", "pintle-unregister")] {
        let context = &find(&rendered, kind, name)["spec"]["template"]["spec"]["securityContext"];
        assert_eq!(*context, yaml("{fsGroup: 7, runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}"));
    }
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
        ("tenants.caps.wokers=3", "wokers"),
        ("plugins.namespace.enable=true", "enable"),
        ("plugins.namespaces.enabled=true", "no such stock plugin"),
        ("leaderElection.enabled=false", "more than one replica"),
    ] {
        assert_contains(template(&[value]).failure(), &[cause]);
    }
}
