//! `pintle rbac`.

use super::*;

pub const WIDE_SPEC: &str = r#"
    reconciler: {oci: "registry.invalid/a:v1", pullSecret: {namespace: ci, name: pull}}
    secrets: {token: {namespace: ci, name: api, key: token}}
    clusters: {hub: {secret: {namespace: ci, name: hub, key: config}}}
    grants:
      - {apiGroups: [""], resources: [nodes], verbs: [get]}
      - {apiGroups: [""], resources: [pods, pods/log], verbs: [list, watch, delete], namespaces: [ci, shop]}
      - {apiGroups: [apps], resources: [deployments], verbs: [patch], cluster: hub}
"#;

/// `KIND NAMESPACE/NAME`, and then a binding's subjects, or each of a role's rules.
fn summary(printed: &str) -> Vec<String> {
    let words = |list: &Value| {
        list.as_array().into_iter().flatten().map(|it| it.as_str().unwrap()).collect::<Vec<_>>().join(",")
    };
    let line = |document: &Value| {
        let [namespace, name] =
            ["namespace", "name"].map(|field| document["metadata"][field].as_str().unwrap_or_default());
        let rules = document["rules"].as_array().into_iter().flatten();
        let rules = rules.map(|rule| {
            format!(" {}:{}[{}]", words(&rule["verbs"]), words(&rule["resources"]), words(&rule["resourceNames"]))
        });
        let subjects = document["subjects"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|it| format!(" {}/{}", it["namespace"], it["name"]));
        format!("{} {namespace}/{name}{}", document["kind"], rules.chain(subjects).collect::<String>()).replace('"', "")
    };
    documents(printed).iter().map(line).collect()
}

#[test]
fn with_an_account_the_host_gets_only_reads_and_the_right_to_act_as_that_one() {
    let mut spec = yaml(WIDE_SPEC);
    spec["serviceAccount"] = json!({"namespace": "ops", "name": "robot"});
    let output = rbac(controller("a", spec), &[]);
    assert_contains(
        output.stderr.as_str(),
        &["--cluster hub", "taken to be pintle-system/pintle", "could not be asked"],
    );
    let expected = [
        "ServiceAccount ops/robot",
        "ClusterRole /pintle-plugin-a get:nodes[]",
        "ClusterRoleBinding /pintle-plugin-a ops/robot",
        "Role ci/pintle-plugin-a list,watch,delete:pods,pods/log[] get:secrets[pull] list,watch:secrets[hub] list,watch:secrets[api]",
        "RoleBinding ci/pintle-plugin-a ops/robot",
        "Role shop/pintle-plugin-a list,watch,delete:pods,pods/log[]",
        "RoleBinding shop/pintle-plugin-a ops/robot",
        "ClusterRole /pintle-host-a",
        "Role ci/pintle-host-a list,watch:pods[] list,watch:secrets[hub] list,watch:secrets[api]",
        "RoleBinding ci/pintle-host-a pintle-system/pintle",
        "Role ops/pintle-host-a get,impersonate:serviceaccounts[robot]",
        "RoleBinding ops/pintle-host-a pintle-system/pintle",
        "Role shop/pintle-host-a list,watch:pods[]",
        "RoleBinding shop/pintle-host-a pintle-system/pintle",
    ];
    assert_eq!(summary(&output.success()), expected);
}

#[test]
fn a_host_with_only_what_is_printed_runs_the_plugin() {
    let cluster = Cluster::shared();
    let home = cluster.new_namespace();
    home.apply(json!({"kind": "ServiceAccount", "metadata": {"name": "host"}}));
    let bench = Bench::with(Host::as_user(&cluster, home.account("host")).timer("retry-cap", "200ms"));
    store_code(&bench.api, &scripted(0));
    store_secret(&bench.api, "open-sesame");
    let mut spec = bench.spec("watches: [{kind: Widget}, {kind: ConfigMap, route: {to: children}}]");
    spec["reconciler"] = json!({"configMap": {"namespace": bench.api.namespace, "name": "code", "key": "wasm"}});
    spec["secrets"] = json!({"token": {"namespace": bench.api.namespace, "name": "keys", "key": "token"}});
    spec["serviceAccount"] = json!({"namespace": home.namespace, "name": ACCOUNT});
    let name = unique("least");
    cluster.apply_rbac(&controller(&name, spec.clone()), &["--service-account", &format!("{}:host", home.namespace)]);
    bench.host.write_manifest(&name, &spec);
    eventually(|| {
        let results = bench.results_of("[secret: token, list: {kind: ConfigMap}, syncText: '{}', recordEvent: Seen]");
        assert_eq!(outcomes(&results), ["ok"; 4]);
    });
    let host = &bench.host.user().name;
    assert!(!bench.api.may(host, "create", "configmaps") && !bench.api.may(host, "list", "secrets"));
    assert!(
        !home.may(host, "impersonate", "serviceaccounts host")
            && !cluster.may(host, "impersonate", "serviceaccounts plugin")
    );
}

#[test]
fn applying_it_again_after_a_grant_or_the_identity_moved_leaves_no_old_right() {
    let cluster = Cluster::shared();
    let ([old, new], name) = ([(); 2].map(|()| cluster.new_namespace()), unique("moving"));
    let (host, account) = (old.account_name("host"), old.account_name(ACCOUNT));
    let apply = |namespaces: &[&Api], has_account: bool| {
        let namespaces: Vec<_> = namespaces.iter().map(|api| &api.namespace).collect();
        let grant = json!({"apiGroups": [""], "resources": ["secrets"], "verbs": ["*"], "namespaces": namespaces});
        let identity = has_account.then(|| json!({"namespace": old.namespace, "name": ACCOUNT}));
        let spec = json!({"reconciler": {"file": "a.wasm"}, "grants": [grant], "serviceAccount": identity});
        cluster.apply_rbac(&controller(&name, spec), &["--service-account", &format!("{}:host", old.namespace)]);
    };
    let expect = |user: &str, verb: &str, expected: [bool; 3]| {
        let places = [&old, &new, &cluster.within("kube-system")];
        eventually(|| assert_eq!(places.map(|api| api.may(user, verb, "secrets")), expected, "{user} {verb}"));
    };
    apply(&[], false);
    expect(&host, "delete", [true; 3]);
    apply(&[&old], false);
    expect(&host, "delete", [true, false, false]);
    apply(&[&old], true);
    expect(&account, "delete", [true, false, false]);
    expect(&host, "delete", [false; 3]);
    apply(&[&new], true);
    expect(&account, "delete", [false, true, false]);
    expect(&host, "list", [false, true, false]);
    apply(&[&new], false);
    expect(&account, "delete", [false; 3]);
    eventually(|| assert!(!old.may(&host, "impersonate", "serviceaccounts plugin")));
}

#[test]
fn a_binding_that_nothing_replaces_stays() {
    let (cluster, name) = (Cluster::shared(), unique("bound"));
    let manifest = controller(&name, yaml(WIDE_SPEC));
    cluster.apply_rbac(&manifest, &["--cluster=hub", "--service-account", &format!("{name}:member")]);
    cluster.apply_rbac(&manifest, &["--cluster=hub"]);
    assert_eq!(cluster.get("ClusterRoleBinding", &format!("pintle-plugin-{name}"))["subjects"][0]["name"], "member");
}

#[test]
fn a_wildcard_gives_every_served_group_but_our_own() {
    let cluster = Cluster::named("controller-objects");
    cluster.apply(pintle(&["crd"]).success());
    let (api, name) = (cluster.new_namespace(), unique("wild"));
    let account = json!({"namespace": api.namespace, "name": ACCOUNT});
    let grants = yaml("[{apiGroups: ['*'], resources: ['*'], verbs: ['*']}]");
    let manifest =
        controller(&name, json!({"reconciler": {"file": "a.wasm"}, "grants": grants, "serviceAccount": account}));
    let (host, account) = (format!("{}:host", api.namespace), api.account_name(ACCOUNT));
    cluster.apply_rbac(&manifest, &["--service-account", &host]);
    eventually(|| assert!(api.may(&account, "patch", "widgets.example.com") && api.may(&account, "patch", "pods")));
    assert!(!api.within("").may(&account, "patch", "controllers.pintle.dev"));
    assert!(!api.within("").may(&api.account_name("host"), "list", "controllers.pintle.dev"));

    let groups = |args: &[&str]| documents(&rbac(&manifest, args).success())[1]["rules"][0]["apiGroups"].to_string();
    assert!(groups(&["--offline"]).contains("\"apps\"") && !groups(&["--offline"]).contains('*'));
    assert_eq!(groups(&["--offline", "--all-groups"]), r#"["*"]"#);
}

#[test]
fn another_cluster_gets_only_its_grants_and_no_account() {
    let mut spec = yaml(WIDE_SPEC);
    spec["serviceAccount"] = json!({"namespace": "ops", "name": "robot"});
    let manifest = controller("a", spec);
    let role = yaml(&rbac(&manifest, &["--cluster", "hub"]).success());
    assert_eq!(role["rules"], yaml("[{apiGroups: [apps], resources: [deployments], verbs: [patch]}]"));
    assert_eq!(role["metadata"]["labels"], Value::Null);
    assert_contains(rbac(&manifest, &["--cluster", "hob"]).failure(), &["no cluster \"hob\""]);
}

#[test]
fn it_names_the_flaw_in_a_manifest() {
    assert_contains(rbac(controller("a", yaml("{reconciler: {file: a}, grnats: []}")), &[]).failure(), &["grnats"]);
    assert_contains(rbac("{apiVersion: v1, kind: ConfigMap}", &[]).failure(), &["holds no Controller"]);
    let mut tenants = controller("a", yaml("{reconciler: {oci: a.test/b}}"));
    tenants["kind"] = json!("NamespacedController");
    assert_contains(rbac(&tenants, &[]).failure(), &["metadata.namespace"]);
    assert_contains(
        rbac(controller("a", yaml(WIDE_SPEC)), &["--kubeconfig=absent"]).failure(),
        &["could not ask", "absent"],
    );
}
