//! Policies as people write them: those in the plugin's example folder, and one for virtual clusters.

use super::*;

fn add_capi_cluster(fleet: &Fleet, name: &str) {
    let spec = json!({"infrastructureRef": {"kind": "DockerCluster"}});
    fleet.apply(json!({"kind": CAPI, "metadata": {"name": name}, "spec": spec}));
}

fn add_karmada_cluster(fleet: &Fleet, name: &str, mode: &str) {
    let secret = json!({"namespace": "default", "name": name});
    let spec = json!({"syncMode": mode, "apiEndpoint": "https://member.example.com", "secretRef": secret});
    fleet.secret(name, json!({"token": "first", "caBundle": "authority"}));
    fleet.apply(json!({"kind": KARMADA, "metadata": {"name": name}, "spec": spec}));
}

fn report(fleet: &Fleet, kind: &str, name: &str, type_: &str, status: &str) {
    let conditions = json!([{"type": "Other", "status": "True"}, {"type": type_, "status": status}]);
    fleet.patch(kind, &format!("{name}/status"), json!({"status": {"conditions": conditions}}));
}

/// Returns the names of the three imports.
fn import_one_of_each(fleet: &Fleet) -> [&'static str; 3] {
    fleet.apply(plugin_dir(PLUGIN).join("example"));
    fleet.secret("shop-kubeconfig", json!({"value": "kind: Config"}));
    add_capi_cluster(fleet, "shop");
    report(fleet, CAPI, "shop", "ControlPlaneInitialized", "True");
    add_karmada_cluster(fleet, "east", "Push");
    report(fleet, KARMADA, "east", "Ready", "True");
    let names = ["capi-default-shop", "default-edge", "karmada-east"];
    for name in names {
        fleet.wait_for_import(name);
    }
    for policy in ["cluster-api", "karmada", "secrets"] {
        fleet.wait_for(POLICY, policy, "Reconciling", "Success");
    }
    fleet.host.wait_until_idle(PLUGIN);
    names
}

#[test]
fn a_cluster_api_cluster_is_imported_once_it_has_a_kubeconfig_and_a_control_plane() {
    let fleet = Fleet::new();
    let name = "capi-default-shop";
    fleet.apply_example("cluster-api");
    add_capi_cluster(&fleet, "shop");
    fleet.wait_for(POLICY, "cluster-api", "Validated", "Success");
    fleet.wait_for_problem(
        LIFECYCLE,
        name,
        "Created",
        "ReferenceResourceNotFound",
        &["secrets default/shop-kubeconfig"],
    );

    fleet.secret("shop-kubeconfig", json!({"value": "kind: Config"}));
    fleet.wait_for(LIFECYCLE, name, "Created", "WaitCreationCondition");
    assert!(!fleet.exists(PEDIA, name));

    report(&fleet, CAPI, "shop", "ControlPlaneInitialized", "True");
    let imported = fleet.wait_for_import(name);
    let resources = json!([{"group": "", "resources": ["nodes", "pods"]}, {"group": "apps", "resources": ["*"]}]);
    assert_eq!(imported["spec"], json!({"kubeconfig": encoded("kind: Config"), "syncResources": resources}));
    assert_eq!(imported["metadata"]["labels"], json!({"example.com/provider": "dockercluster"}));

    let lifecycle = fleet.get(LIFECYCLE, name);
    let source = "{group: cluster.x-k8s.io, version: v1beta2, resource: clusters, namespace: default, name: shop}";
    assert_eq!(lifecycle["spec"]["source"], yaml(source));
    assert_eq!(lifecycle["spec"]["references"][0]["version"], "v1");
    let resolved = "[{group: '', version: v1, resource: secrets, namespace: default, name: shop-kubeconfig}]";
    assert_eq!(lifecycle["status"]["references"], yaml(resolved));
    for (child, owner) in [(&imported, &lifecycle), (&lifecycle, &fleet.get(POLICY, "cluster-api"))] {
        let reference = &child["metadata"]["ownerReferences"][0];
        assert_eq!([&reference["uid"], &reference["controller"]], [uid(owner), &json!(true)]);
    }

    fleet.delete(CAPI, "shop");
    fleet.wait_for_only(&[]);
}

#[test]
fn a_karmada_member_is_imported_when_ready_and_followed_when_it_no_longer_is() {
    let fleet = Fleet::new();
    fleet.apply_example("karmada");
    add_karmada_cluster(&fleet, "pulling", "Pull");
    add_karmada_cluster(&fleet, "east", "Push");
    fleet.wait_for(LIFECYCLE, "karmada-east", "Created", "WaitCreationCondition");

    report(&fleet, KARMADA, "east", "Ready", "True");
    let expected = json!({
        "apiserver": "https://member.example.com",
        "caData": encoded("authority"),
        "tokenData": encoded("first"),
        "syncResources": [{"group": "apps", "versions": ["v1"], "resources": ["deployments"]}],
        "syncAllCustomResources": true,
    });
    assert_eq!(fleet.wait_for_import("karmada-east")["spec"], expected);
    fleet.wait_for_only(&["karmada-east"]);

    report(&fleet, KARMADA, "east", "Ready", "False");
    fleet.secret("renewed", json!({"token": "second"}));
    fleet.patch(KARMADA, "east", json!({"spec": {"secretRef": {"name": "renewed"}}}));
    fleet.wait_for_token("karmada-east", "second");
    fleet.assert_nothing_was_deleted();
}

#[test]
fn a_labelled_secret_is_imported_with_every_character_of_its_base64() {
    let fleet = Fleet::new();
    fleet.secret("unlabelled", json!({"server": "https://other.example.com"}));
    fleet.apply_example("secrets");
    assert_eq!(fleet.wait_for_import("default-edge")["spec"]["apiserver"], "https://edge.example.com:6443");

    fleet.patch("Secret", "cluster-edge", json!({"data": {"token": "++//+w=="}}));
    eventually(|| assert_eq!(fleet.get(PEDIA, "default-edge")["spec"]["tokenData"], "++//+w=="));
    fleet.wait_for_only(&["default-edge"]);

    fleet.label("Secret", "cluster-edge", "example.com/secret-type", Value::Null);
    fleet.wait_for_only(&[]);
}

#[test]
fn a_selector_can_tell_secrets_apart_by_their_content() {
    let fleet = Fleet::new();
    let changes = r#"
        source:
          resource: secrets
          selectorTemplate: |
            {{ if hasPrefix "virtual-" .source.metadata.name }}
              {{/* The kubeconfig must hold the very certificate that lies beside it. */}}
              {{ $certificate := (get .source.data "client.crt") }}
              {{ and
                   $certificate
                   (hasKey .source.data "config")
                   (.source.data.config | b64dec | contains $certificate) }}
            {{ end }}
        references: []
        nameTemplate: '{{ trimPrefix "virtual-" .source.metadata.name }}'
        template: 'spec: {kubeconfig: "{{ .source.data.config }}"}'
    "#;
    let config = format!("client-certificate-data: {}", encoded("mine"));
    fleet.secret("virtual-bare", json!({}));
    fleet.secret("virtual-mismatched", json!({"client.crt": "theirs", "config": config}));
    fleet.secret("unprefixed", json!({"client.crt": "mine", "config": config}));
    fleet.secret("virtual-dev", json!({"client.crt": "mine", "config": config}));
    fleet.policy("virtual", changes);

    assert_eq!(fleet.wait_for_import("dev")["spec"]["kubeconfig"], encoded(&config));
    fleet.wait_for(POLICY, "virtual", "Reconciling", "Success");
    fleet.wait_for_only(&["dev"]);
}

#[test]
fn nothing_is_written_once_converged_or_after_a_restart() {
    let fleet = Fleet::new();
    let [capi, ..] = import_one_of_each(&fleet);
    // Keys that wait, or are in trouble, must be as quiet as the rest.
    add_capi_cluster(&fleet, "waiting");
    fleet.policy("broken", "nameTemplate: '{{ nonsense }}'");
    fleet.wait_for(LIFECYCLE, "capi-default-waiting", "Created", "ReferenceResourceNotFound");
    fleet.wait_for_warning("broken", "InvalidTemplate", &[]);
    fleet.host.wait_until_idle(PLUGIN);
    let before = fleet.host.requests().writes().len();

    fleet.host.restart();
    eventually(|| assert!(fleet.host.reconciles(PLUGIN) >= 8));
    fleet.host.wait_until_idle(PLUGIN);
    fleet.patch(PEDIA, &format!("{capi}/status"), json!({"status": {"version": "v1.34.0"}}));
    fleet.annotate(CAPI, "shop", "noise", "1");
    fleet.annotate(KARMADA, "east", "noise", "1");
    fleet.annotate("Secret", "shop-kubeconfig", "noise", "1");
    fleet.secret("east", json!({"token": "marker", "caBundle": "authority"}));
    fleet.wait_for_token("karmada-east", "marker");
    fleet.host.wait_until_idle(PLUGIN);

    let writes = &fleet.host.requests().writes()[before..];
    assert_eq!(writes.len(), 1, "only the marker's: {writes:#?}");
}

#[test]
fn it_works_with_stricter_crds_that_prefer_another_version() {
    let cluster = with_sources(Cluster::private());
    let host = Host::new(&cluster);
    host.install(PLUGIN, |_| {});
    for file in fs::read_dir(plugin_dir(PLUGIN).join("crds")).unwrap() {
        let mut crd = yaml(&fs::read_to_string(file.unwrap().path()).unwrap());
        let versions = crd["spec"]["versions"].as_array_mut().unwrap();
        let mut newer = versions[0].clone();
        (newer["name"], newer["storage"]) = (json!("v2"), json!(false));
        // In the preferred version the plugin would find no spec at all.
        newer["schema"] = json!({"openAPIV3Schema": {"type": "object"}});
        tighten(&mut versions[0]["schema"]["openAPIV3Schema"]);
        versions.push(newer);
        cluster.apply(crd);
    }
    let fleet = Fleet { host: host.start(), cluster, _turn: None };

    fleet.apply_example("karmada");
    add_karmada_cluster(&fleet, "east", "Push");
    report(&fleet, KARMADA, "east", "Ready", "True");
    let get = |path: &str| fleet.request(Method::GET, &format!("/apis/{path}"), None).unwrap();
    for token in ["first", "second"] {
        fleet.secret("east", json!({"token": token}));
        eventually(|| {
            let imported = get("cluster.clusterpedia.io/v1alpha2/pediaclusters/karmada-east");
            assert_eq!(imported["spec"]["tokenData"], encoded(token));
        });
    }
    fleet.host.wait_until_idle(PLUGIN);
    let lifecycle = get("policy.clusterpedia.io/v1alpha1/pediaclusterlifecycles/karmada-east");
    assert_eq!(condition(&lifecycle["status"], "Updating")["status"], "True");
    let refused = fleet.host.requests().writes().matching(|write| write.code == Some(422));
    assert!(refused.is_empty(), "{refused:#?}");
}

/// Requires what Clusterpedia's own schemas do.
fn tighten(schema: &mut Value) {
    let Some(fields) = schema.as_object_mut() else { return };
    fields.values_mut().for_each(tighten);
    if fields.get("items").is_some_and(|items| items["properties"]["key"].is_object()) {
        fields.insert("x-kubernetes-list-type".into(), json!("map"));
        fields.insert("x-kubernetes-list-map-keys".into(), json!(["key"]));
    }
    for name in ["group", "version", "resource", "name", "syncResources", "observedGeneration"] {
        if fields.get("properties").is_some_and(|properties| properties[name].is_object()) {
            let required = fields.entry("required").or_insert(json!([])).as_array_mut().unwrap();
            required.retain(|it| it != name);
            required.push(json!(name));
        }
    }
}
