//! The released plugins run on this host, and today's take over what they wrote. The fleet's upgrade
//! is tested with the fleet.

use crate::rig::*;

const REFLECTOR: &str = "secret-reflector";
const LIFECYCLE: &str = "PediaClusterLifecycle";
const PEDIA: &str = "PediaCluster";

/// Each plugin has one test here, since two hosts must not run controllers of one name.
fn cluster() -> Cluster {
    Cluster::named("upgrade")
}

/// A host with one plugin, which starts as it was released.
struct Upgrade {
    host: Host,
    plugin: &'static str,
    config: Value,
}

impl Upgrade {
    fn new(cluster: &Cluster, plugin: &'static str, config: Value) -> Self {
        let upgrade = Self { host: Host::new(cluster), plugin, config };
        upgrade.host.install_released(plugin, |spec| upgrade.configure(spec));
        upgrade.host.restart();
        upgrade.host.wait_until_running(plugin, &Component::released(plugin));
        upgrade
    }

    fn configure(&self, spec: &mut Value) {
        if !self.config.is_null() {
            spec["config"] = self.config.clone();
        }
    }

    fn install(&self) {
        self.host.install(self.plugin, |spec| self.configure(spec));
    }

    fn swap(&self) {
        self.install();
        self.host.wait_until_running(self.plugin, &Component::plugin(self.plugin));
    }

    /// The resource, namespace and name of each.
    fn deletes(&self) -> Vec<String> {
        let deletes = self.host.requests().verb("delete");
        deletes.iter().map(|it| format!("{} {}/{}", it.resource, it.namespace, it.name)).collect()
    }

    /// `keys` is how many the plugin has at least.
    fn assert_that_a_restart_writes_nothing(&self, keys: u64) {
        self.host.wait_until_idle(self.plugin);
        self.host.stop();
        let before = self.host.requests().writes().len();
        self.host.restart();
        self.host.wait_until_ready(self.plugin);
        eventually(|| assert!(self.host.reconciles(self.plugin) >= keys));
        self.host.wait_until_idle(self.plugin);
        let writes = &self.host.requests().writes()[before..];
        assert!(writes.is_empty(), "{writes:#?}");
    }
}

/// A Secret with two keys, and the two namespaces that it is copied to. They have the label
/// `copies-of=SOURCE_NAMESPACE`.
struct Copies {
    source: Api,
    targets: [Api; 2],
}

impl Copies {
    fn new(cluster: &Cluster) -> Self {
        let (source, targets) = (cluster.new_namespace(), [(); 2].map(|()| cluster.new_namespace()));
        for target in &targets {
            cluster.label("Namespace", &target.namespace, "copies-of", source.namespace.as_str());
        }
        source.apply("{kind: Secret, metadata: {name: login}, data: {user: YQ==, token: YQ==}}");
        Self { source, targets }
    }

    fn config(&self) -> Value {
        json!({"sourceNamespace": self.source.namespace})
    }

    fn reflect(&self) {
        let selector = format!("copies-of={}", self.source.namespace);
        self.source.annotate("Secret", "login", "example.com/reflect-to", selector);
    }

    fn edit(&self, data: Value) {
        self.source.patch("Secret", "login", json!({"data": data}));
    }

    /// Waits until a copy has the source's data, and returns its UID.
    fn wait_for_copy(&self, target: &Api) -> Value {
        eventually(|| {
            let copy = target.get("Secret", "login");
            assert_eq!(copy["data"], self.source.get("Secret", "login")["data"]);
            uid(copy)
        })
    }

    fn wait_for_copies(&self) -> [Value; 2] {
        self.targets.each_ref().map(|target| self.wait_for_copy(target))
    }

    fn deselect_the_last(&self) {
        self.source.label("Namespace", &self.targets[1].namespace, "copies-of", Value::Null);
    }

    fn assert_that_only_the_last_is_pruned(&self, upgrade: &Upgrade) {
        eventually(|| assert!(!self.targets[1].exists("Secret", "login")));
        assert_eq!(upgrade.deletes(), [format!("secrets {}/login", self.targets[1].namespace)]);
    }

    fn assert_taken_over(&self, upgrade: &Upgrade) {
        let uids = self.wait_for_copies();
        upgrade.swap();
        for change in [json!({"token": null}), json!({"user": "Yg=="})] {
            self.edit(change);
            assert_eq!(self.wait_for_copies(), uids);
        }
        self.deselect_the_last();
        self.assert_that_only_the_last_is_pruned(upgrade);
        upgrade.assert_that_a_restart_writes_nothing(1);
    }
}

fn uid(mut object: Value) -> Value {
    object["metadata"]["uid"].take()
}

#[test]
fn the_released_namespace_plugin_runs_and_its_copies_are_taken_over_in_place() {
    let copies = Copies::new(&cluster());
    let upgrade = Upgrade::new(&cluster(), "namespace", copies.config());
    let spec = json!({"mode": "dynamic", "selector": {"matchLabels": {"copies-of": copies.source.namespace}}});
    cluster().apply(json!({"kind": "NamespaceSelector", "metadata": {"name": "copies"}, "spec": spec}));
    copies.source.annotate("Secret", "login", "configmanagement.gke.io/namespace-selector", "copies");
    copies.assert_taken_over(&upgrade);
}

#[test]
fn the_released_reflector_runs_and_its_copies_are_taken_over_in_place() {
    let copies = Copies::new(&cluster());
    copies.reflect();
    copies.assert_taken_over(&Upgrade::new(&cluster(), REFLECTOR, copies.config()));
}

#[test]
fn a_key_and_a_copy_that_were_dropped_during_the_upgrade_go() {
    let cluster = Cluster::shared();
    let copies = Copies::new(&cluster);
    copies.reflect();
    let upgrade = Upgrade::new(&cluster, REFLECTOR, copies.config());
    let [kept, _] = copies.wait_for_copies();

    upgrade.host.kill();
    copies.edit(json!({"token": null}));
    copies.deselect_the_last();
    upgrade.install();
    upgrade.host.restart();
    assert_eq!(copies.wait_for_copy(&copies.targets[0]), kept);
    copies.assert_that_only_the_last_is_pruned(&upgrade);
}

#[test]
fn the_released_import_policy_runs_and_its_lifecycles_and_clusters_are_taken_over_in_place() {
    const POLICY: &str = r#"
        kind: ClusterImportPolicy
        metadata: {name: widgets}
        spec:
          source: {group: example.com, resource: widgets}
          references: [{key: itself, group: example.com, resource: widgets, nameTemplate: "{{ .source.metadata.name }}"}]
          nameTemplate: "{{ .source.metadata.name }}"
          creationCondition: "true"
          template: 'spec: {apiserver: "{{ .source.spec.url }}", tokenData: "{{ .source.spec.token }}"}'
    "#;
    let (api, names) = (cluster().new_namespace(), ["east", "west"]);
    let upgrade = Upgrade::new(&cluster(), "import-policy", Value::Null);
    api.apply(POLICY);
    for name in names {
        api.apply(json!({"kind": "Widget", "metadata": {"name": name}, "spec": {"url": "https://a", "token": "YQ=="}}));
    }
    let uids = || [LIFECYCLE, PEDIA].map(|kind| names.map(|name| uid(api.get(kind, name))));
    eventually(|| assert_eq!(api.names(PEDIA), names));
    let before = uids();

    upgrade.swap();
    api.patch("Widget", "east", json!({"spec": {"url": "https://b", "token": null}}));
    api.patch("ClusterImportPolicy", "widgets", json!({"spec": {"references": null}}));
    eventually(|| {
        let spec = api.get(PEDIA, "east")["spec"].take();
        assert_eq!((&spec["apiserver"], &spec["tokenData"]), (&json!("https://b"), &Value::Null));
        for lifecycle in api.list(LIFECYCLE) {
            assert!(lifecycle["spec"]["references"].as_array().is_none_or(Vec::is_empty), "{lifecycle:#}");
        }
    });
    assert_eq!((uids(), upgrade.deletes()), (before, Vec::new()));

    api.delete("Widget", "west");
    eventually(|| assert_eq!([api.names(LIFECYCLE), api.names(PEDIA)], [["east"]; 2]));
    assert!(upgrade.deletes().iter().all(|delete| delete.ends_with("/west")), "{:?}", upgrade.deletes());
    upgrade.assert_that_a_restart_writes_nothing(2);
}

#[test]
fn the_released_detector_runs_and_its_marks_stand() {
    let api = cluster().new_namespace();
    api.apply(plugin_dir("unmanaged-detector").join("example/1-kind.yaml"));
    let upgrade = Upgrade::new(&cluster(), "unmanaged-detector", Value::Null);
    api.apply("{kind: Bucket, metadata: {name: logs}}");
    let mark = || condition(&api.get("Bucket", "logs")["status"], "Ready");
    eventually(|| assert_eq!(mark()["reason"], "Unmanaged"));
    let before = mark();

    upgrade.swap();
    upgrade.assert_that_a_restart_writes_nothing(1);
    assert_eq!(mark(), before);
}
