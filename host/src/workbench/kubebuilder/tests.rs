use std::{fs, path::Path};

use pintle_manager::source::parse_documents;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Linkage, code::GoCode, init::manifest_of, rendered::Rendered};

const MAIN: &str = r#"ctrl.NewManager(config, ctrl.Options{LeaderElectionID: "a1.example.com"})"#;

fn project(files: &[(&str, &str)]) -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    for (path, text) in files.iter().map(|(name, text)| (dir.path().join(name), text)) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    dir
}

/// The spec and the notes for a Pod with these fields, beside those documents.
fn carried(main: &str, container: &str, pod: &str, others: &[&str]) -> (Value, String) {
    let pod = format!("{{serviceAccountName: op, containers: [{{name: manager, {container}}}], {pod}}}");
    let deployment = format!(
        "{{apiVersion: apps/v1, kind: Deployment, metadata: {{namespace: home}}, spec: {{selector: {{}}, template: {{spec: {pod}}}}}}}"
    );
    let rendered =
        Rendered(parse_documents(Path::new("all"), &[&[&*deployment], others].concat().join("\n---\n")).unwrap());
    let (text, notes) =
        manifest_of("My_op", &rendered, &GoCode::read(project(&[("cmd/main.go", main)]).path()).unwrap()).unwrap();
    (yaml(&text)["spec"].take(), notes.join("\n"))
}

fn with(others: &[&str]) -> (Value, String) {
    carried(MAIN, "command: [/manager], args: [--leader-elect]", "", others)
}

fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

#[track_caller]
fn assert_notes(notes: &str, starts: &[&str]) {
    let matches =
        notes.lines().count() == starts.len() && notes.lines().zip(starts).all(|(note, start)| note.starts_with(start));
    assert!(matches, "{notes}");
}

#[test]
fn the_command_and_the_variables_become_the_config_as_text() {
    let container = r#"command: [/bin/op, run], args: [--leader-elect, --metrics-cert-path, /certs, "--in=$(NS)", "$$(NS)", "no", "010"],
        env: [{name: NS, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}, {name: "ON", value: "true"},
              {name: TOKEN, valueFrom: {secretKeyRef: {name: a, key: b}}}], envFrom: [{configMapRef: {name: a}}],
        volumeMounts: [{name: rules, mountPath: /etc/rules}]"#;
    let (spec, notes) = carried(MAIN, container, "initContainers: [{name: migrate}]", &[]);
    let args = ["run", "--leader-elect", "--in=home", "$(NS)", "no", "010"];
    assert_eq!(spec["config"], json!({"fieldManager": "op", "args": args, "env": {"NS": "home", "ON": "true"}}));
    assert_eq!(
        json!([spec["reconciler"]["file"], spec["serviceAccount"]["name"]]),
        json!(["My_op.wasm", "plugin-my-op"])
    );
    assert_notes(
        &notes,
        &["The variable TOKEN", "The variables of envFrom", "The container migrate", "The volume at /etc/rules"],
    );
}

#[test]
fn the_lease_is_the_codes_and_gets_the_grant_that_it_needs() {
    let (spec, notes) = with(&[]);
    assert_eq!((&spec["lease"], &*notes), (&json!({"namespace": "home", "name": "a1.example.com"}), ""));
    assert_eq!(
        spec["grants"],
        yaml(
            "[{apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, update, create], namespaces: [home]}]"
        )
    );

    let elsewhere =
        "// LeaderElectionID: \"old\"\r\no.LeaderElectionID = \"new\"\r\no.LeaderElectionNamespace = \"there\"";
    let (spec, notes) = carried(elsewhere, "command: [m]", "", &[]);
    assert_eq!(spec["lease"], json!({"namespace": "there", "name": "new"}));
    assert_notes(&notes, &["The Deployment does not ask for leader election"]);

    let (spec, notes) =
        carried(r#"LeaderElectionID: "a-" + shard, videos.Open(a), os.Open(b)"#, "command: [m]", "", &[]);
    assert_eq!(spec["lease"], Value::Null);
    assert_notes(&notes, &["The code has no literal LeaderElectionID", "cmd/main.go:1 has os.Open,"]);
}

#[test]
fn only_the_roles_of_its_own_account_become_grants() {
    let binding = |kind: &str, namespace: &str, role: &str, account: &str| {
        let subject = format!("{{kind: ServiceAccount, name: {account}, namespace: home}}");
        format!(
            "{{kind: {kind}, metadata: {{namespace: {namespace}}}, roleRef: {{apiGroup: a, kind: ClusterRole, name: {role}}}, subjects: [{subject}]}}"
        )
    };
    let role = |name: &str, rules: &str| format!("{{kind: ClusterRole, metadata: {{name: {name}}}, rules: [{rules}]}}");
    let (spec, notes) = with(&[
        &role(
            "main",
            "{apiGroups: [events.k8s.io], resources: [events], verbs: [create]}, {nonResourceURLs: [/version], verbs: [get]}",
        ),
        &role("jobs", "{apiGroups: [batch], resources: [jobs], verbs: [deletecollection]}"),
        &role("admin", r#"{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}"#),
        &role(
            "op-metrics-auth-role",
            "{apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}",
        ),
        &binding("ClusterRoleBinding", "ignored", "main", "op"),
        &binding("ClusterRoleBinding", "null", "admin", "another"),
        &binding("ClusterRoleBinding", "null", "op-metrics-auth-role", "op"),
        &binding("ClusterRoleBinding", "null", "view", "op"),
        &binding("RoleBinding", "work", "jobs", "op"),
    ]);
    let grants = r#"
        - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
        - {apiGroups: [batch], resources: [jobs], verbs: [deletecollection, list, delete], namespaces: [work]}
        - {apiGroups: [""], resources: [events], verbs: [create, patch]}
        - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, update, create], namespaces: [home]}"#;
    assert_eq!(spec["grants"], yaml(grants));
    assert_notes(&notes, &["The rule for /version", "The rules of the role view"]);
}

#[test]
fn each_request_gets_one_entry_and_a_webhook_with_a_selector_gets_no_request() {
    let webhook = |path: &str, resource: &str, operations: &str, more: &str| {
        let rule =
            format!(r#"{{apiGroups: [""], apiVersions: [v1], resources: [{resource}], operations: [{operations}]}}"#);
        format!(
            "{{name: {path}, clientConfig: {{service: {{name: s, namespace: home, path: /{path}}}}}, rules: [{rule}], {more}}}"
        )
    };
    let mutating = [
        webhook("a", "secrets", "CREATE", "failurePolicy: Ignore"),
        webhook("b", "pods", "CREATE", "objectSelector: {matchLabels: {a: b}}"),
    ];
    let (spec, notes) = with(&[
        &format!("{{kind: MutatingWebhookConfiguration, webhooks: [{}]}}", mutating.join(",")),
        &format!(
            "{{kind: ValidatingWebhookConfiguration, webhooks: [{}]}}",
            webhook(
                "c",
                "secrets",
                "'*'",
                "timeoutSeconds: 20, namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}]}"
            )
        ),
    ]);
    let admission = r#"
        - {apiGroups: [""], resources: [secrets], operations: [CONNECT, DELETE, UPDATE], timeout: 20s}
        - {apiGroups: [""], resources: [secrets], operations: [CREATE], mutate: true, timeout: 20s}"#;
    assert_eq!(spec["admission"], yaml(admission));
    assert_eq!(spec["config"]["webhooks"][1], json!({"path": "/b", "type": "mutate", "rules": []}));
    assert_notes(
        &notes,
        &["The webhook b is not called", "The webhooks of secrets differ", "The hooks are not called in kube-system"],
    );
}

#[test]
fn a_build_sees_the_entry_point_and_light_metrics_filters_and_then_leaves_nothing() {
    let (go_mod, main) = (
        "module a\nrequire sigs.k8s.io/controller-runtime v0.24.0",
        r#"import "sigs.k8s.io/controller-runtime/pkg/metrics/filters""#,
    );
    let dir = project(&[("go.mod", go_mod), ("cmd/main.go", main), ("cmd/_pintle.go", "entry")]);
    let linkage = Linkage::prepare(dir.path()).unwrap().unwrap();
    let overlay: Value =
        serde_json::from_slice(&fs::read(dir.path().join(".pintle-build/overlay.json")).unwrap()).unwrap();
    let seen = |file: &str| {
        fs::read_to_string(overlay["Replace"][dir.path().join(file).to_str().unwrap()].as_str().unwrap()).unwrap()
    };
    assert_eq!(
        [seen("cmd/main.go"), seen("cmd/pintle_entry.go")],
        [r#"import "pintle.dev/sdk/operator/filters""#, "entry"]
    );
    assert!(Linkage::prepare(dir.path()).is_err_and(|error| error.to_string().starts_with("another build runs")));
    drop(linkage);
    assert_eq!(dir.path().read_dir().unwrap().count(), 2);
}
