//! Finding the leader through a kubeconfig. The API server and its RBAC are real; the kubelet is a stand-in.
//!
//! Each command names a kubeconfig, so none looks at the default admin address.

use std::{fs, path::PathBuf};

use crate::{rig::*, workbench::desk::Running};

/// A host that passes for the leader of an installation in the test's namespace, and a user of it.
struct Installation {
    bench: Bench,
    user: User,
    kubeconfig: PathBuf,
    kubelet: Kubelet,
}

impl Installation {
    fn new() -> Self {
        let bench = Bench::running("");
        let kubelet = Kubelet::forwarding(&bench.cluster, 9000, &bench.host.address("admin"));
        let (user, kubeconfig) = (bench.cluster.user_without_rights(), bench.host.dir().join("user.kubeconfig"));
        let mut config = yaml(&bench.cluster.kubeconfig(&user));
        config["contexts"][0]["context"]["namespace"] = json!(bench.api.namespace);
        fs::write(&kubeconfig, config.to_string()).unwrap();
        let installation = Self { bench, user, kubeconfig, kubelet };
        installation.pod("pintle-abc", "pintle", &installation.kubelet, &["run", "--admin-bind-address=:9000"]);
        installation.pod("deaf", "other", &installation.kubelet, &["run"]);
        installation.lease("pintle", "pintle-abc_0123456789abcdef");
        installation
    }

    fn pod(&self, name: &str, release: &str, kubelet: &Kubelet, args: &[&str]) {
        let labels = json!({"app.kubernetes.io/name": "pintle", "app.kubernetes.io/instance": release});
        let spec = json!({"nodeName": kubelet.node, "containers": [{"name": "pintle", "image": "none", "args": args}]});
        let api = &self.bench.api;
        let mut pod = api.apply(json!({"kind": "Pod", "metadata": {"name": name, "labels": labels}, "spec": spec}));
        pod["status"]["phase"] = json!("Running");
        api.request(reqwest::Method::PUT, &format!("{}/status", api.path("Pod", name)), Some(&pod)).unwrap();
    }

    /// One more Pod of the installation, whose host logs `greeting` for each of its Widgets.
    fn replica(&self, name: &str, greeting: &str) -> (Bench, Kubelet) {
        let bench = Bench::running("");
        bench.settle();
        bench.reconciled(&bench.widget("a", &format!("steps: [log: {greeting}]")));
        let kubelet = Kubelet::forwarding(&bench.cluster, 9000, &bench.host.address("admin"));
        self.pod(name, "pintle", &kubelet, &["run", "--admin-bind-address=:9000"]);
        (bench, kubelet)
    }

    fn lease(&self, name: &str, holder: &str) {
        self.bench.api.apply(json!({"kind": "Lease", "metadata": {"name": name}, "spec": {"holderIdentity": holder}}));
    }

    fn allow(&self, rule: &Value) {
        self.bench.cluster.allow(&self.user, json!([rule]));
    }

    fn ask(&self, args: &[&str]) -> Output {
        pintle(&[args, &["--kubeconfig", self.kubeconfig.to_str().unwrap()]].concat())
    }
}

/// The rules of the Role that the manual gives.
fn documented_rules() -> Vec<Value> {
    let docs = fs::read_to_string(checkout().join("docs/operating.md")).unwrap();
    let role = docs.split("```yaml").find(|block| block.contains("pods/portforward")).unwrap();
    yaml(role.split("```").next().unwrap())["rules"].as_array().unwrap().clone()
}

#[test]
fn status_and_explain_reach_the_leader_with_the_documented_rbac_and_name_each_right_that_is_missing() {
    let installation = Installation::new();
    for rule in documented_rules() {
        let resource = format!("resource {}", rule["resources"][0]);
        assert_contains(installation.ask(&["status"]).failure(), &["forbidden", &resource]);
        installation.allow(&rule);
    }
    assert_contains(installation.ask(&["status"]).success(), &["leader", SCRIPTED]);

    // The object's namespace is the context's too.
    let bench = &installation.bench;
    bench.reconciled(&bench.widget("a", "value: 1"));
    eventually(|| assert_contains(installation.ask(&["explain", "widget/a"]).success(), &["has been reconciled"]));

    // An answer of many frames.
    let message = "x".repeat(8000);
    for number in 0..20 {
        bench.load_as(
            &format!("loud-{number}"),
            &format!("config: {{quiet: true, onReconcile: [{{terminal: {message}}}]}}"),
        );
    }
    eventually(|| assert_eq!(installation.ask(&["status", "-o", "json"]).success().matches(&message).count(), 20));
}

#[test]
fn a_leader_that_cannot_be_found_or_reached_gets_an_error_with_the_cause() {
    let installation = Installation::new();
    let namespace = &installation.bench.api.namespace;
    installation
        .bench
        .cluster
        .allow(&installation.user, json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]));
    for (lease, holder, cause) in [
        ("free", "", "nobody holds the Lease"),
        ("outside", "laptop_0123", "laptop holds the Lease"),
        ("deaf", "deaf_0123", "/deaf: nothing listens on port 8082"),
    ] {
        installation.lease(lease, holder);
        assert_contains(installation.ask(&["status", "--leader-election-id", lease]).failure(), &[cause]);
    }
    let missing = installation.ask(&["status", "--leader-election-id", "none"]).failure();
    assert_contains(missing, &[&format!("no Lease {namespace}/none"), "no Lease pintle-system/none"]);
    let elsewhere = installation.ask(&["status", "--leader-election-namespace", "elsewhere"]).failure();
    assert_contains(elsewhere, &["no Lease elsewhere/pintle"]);
}

#[test]
fn logs_merges_the_replicas_and_follows_them_through_a_rolling_update() {
    let installation = Installation::new();
    let leader = &installation.bench;
    let (old, _kubelet) = installation.replica("pintle-old", "one");
    leader.reconciled(&leader.widget("a", "steps: [log: two]"));
    old.reconciled(&old.widget("a", "steps: [log: three]"));

    documented_rules()
        .iter()
        .map(|rule| rule.to_string().replace(r#","list""#, ""))
        .for_each(|it| installation.allow(&yaml(&it)));
    let alone = eventually(|| Some(installation.ask(&["logs", SCRIPTED])).filter(|it| it.status.success()).unwrap());
    assert_contains(alone.stderr, &["showing only the leader", r#"cannot list resource "pods""#]);

    documented_rules().iter().for_each(|rule| installation.allow(rule));
    eventually(|| {
        let lines = installation.ask(&["logs", SCRIPTED, "--key=a", "-o", "json"]).success();
        let lines = lines.lines().filter(|line| !line.contains("report {")).map(yaml);
        let said = Value::from_iter(lines.map(|line| json!([line["pod"], line["message"]])));
        assert_eq!(said, json!([["pintle-old", "one"], ["pintle-abc", "two"], ["pintle-old", "three"]]));
    });

    let mut command = pintle_command();
    command.args(["logs", SCRIPTED, "-f", "--level=debug", "--kubeconfig"]).arg(&installation.kubeconfig);
    let mut logs = Running::start(command);
    logs.shows(&["[pintle-old] ... three"]);
    installation.pod("pintle-mute", "pintle", &installation.kubelet, &["run", "--admin-bind-address=0"]);
    logs.shows(&["left out for now: ...pintle-mute has no known admin port"]);
    old.host.kill();
    let (new, _kubelet) = installation.replica("pintle-new", "four");
    logs.shows(&["lost the log of the host at ...pintle-old", "[pintle-new] ... INFO four"]);
    [leader, &new].iter().for_each(|bench| drop(bench.widget("b", "{}")));
    logs.shows(&["[pintle-abc] ... DEBUG reconciled .../b", "[pintle-new] ... DEBUG reconciled .../b"]);
    assert_eq!(["INFO  two", "pintle-mute"].map(|text| logs.output().matches(text).count()), [1, 1]);
}
