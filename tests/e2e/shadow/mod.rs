//! `pintle diff`, `pintle record` and `pintle replay`. Each stock plugin's own tests replay it too.

mod diff;
mod gaps;
mod native;
mod record;
mod replay;
mod routes;
mod sync;

use std::fs;

use tempfile::TempDir;

use crate::rig::*;

/// The bench's default grants, and Secrets.
const WITH_SECRETS: &str = r#"grants: [{apiGroups: [example.com, ""], resources: ["*"], verbs: ["*"]}]"#;

/// A manifest and its components, in a folder that the host does not read.
struct Candidate(TempDir);

impl Candidate {
    fn new(name: &str, spec: &Value, components: &[(&str, Component)]) -> Self {
        let dir = temp_dir();
        let manifest = json!({"apiVersion": "pintle.dev/v1alpha1", "kind": "Controller", "metadata": {"name": name}, "spec": spec});
        fs::write(dir.path().join("controller.yaml"), manifest.to_string()).unwrap();
        components.iter().for_each(|(file, component)| fs::write(dir.path().join(file), component).unwrap());
        Self(dir)
    }

    /// Of [`Bench::spec`] with these changes.
    fn scripted(bench: &Bench, changes: &str) -> Self {
        let fixtures = [("scripted.wasm", Component::fixture("scripted")), ("gate.wasm", Component::fixture("gate"))];
        Self::new(SCRIPTED, &bench.spec(changes), &fixtures)
    }

    fn path(&self, file: &str) -> String {
        self.0.path().join(file).to_str().unwrap().into()
    }

    fn manifest(&self) -> String {
        self.path("controller.yaml")
    }
}

/// What `pintle diff` of the scripted controller prints, once it has exited with `code`.
#[track_caller]
fn diff(bench: &Bench, code: i32, candidate: &str, flags: &[&str]) -> String {
    exited(code, bench.host.ask(&[&["diff", SCRIPTED, "--candidate", candidate], flags].concat()))
}

/// The report on a candidate that differs, and has these changes to the bench's spec.
#[track_caller]
fn report_on(bench: &Bench, changes: &str) -> Value {
    serde_json::from_str(&diff(bench, 1, &Candidate::scripted(bench, changes).manifest(), &["-o", "json"])).unwrap()
}

#[track_caller]
fn exited(code: i32, output: Output) -> String {
    assert_eq!(output.status.code(), Some(code), "{}{}", output.stdout, output.stderr);
    if code == 2 { output.stderr } else { output.stdout }
}

fn entries<'a>(report: &'a Value, list: &str) -> impl Iterator<Item = &'a Value> {
    report[list].as_array().unwrap().iter()
}

/// Each change as `ACTION KIND NAME`.
fn changes(report: &Value) -> Vec<String> {
    let line = |it: &Value| [&it["action"], &it["object"]["kind"], &it["object"]["name"]].map(text).join(" ");
    let mut lines: Vec<_> = entries(report, "changes").map(line).collect();
    lines.sort();
    lines
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().into()
}

#[track_caller]
fn assert_only_dry_runs(host: &Host) {
    let real = host.requests().writes().matching(|request| !request.uri.contains("dryRun=All"));
    assert!(real.is_empty(), "{real:#?}");
}

fn secret(api: &Api, name: &str, value: &str) {
    api.apply(json!({"kind": "Secret", "metadata": {"name": name}, "stringData": {"value": value}}));
}

/// A spec's entry that names the Secret `token` of [`secret`].
fn named_token(api: &Api) -> String {
    format!("secrets: {{token: {{namespace: {}, name: token, key: value}}}}", api.namespace)
}

#[track_caller]
fn assert_hides(output: &str, values: &[&str]) {
    use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};
    for spelling in values.iter().flat_map(|value| [(*value).to_owned(), STANDARD_NO_PAD.encode(value)]) {
        assert!(!output.contains(&spelling), "{spelling} is in {output}");
    }
}

/// The fixture `sdk-tour`, loaded but muted, and the spec with which it would work.
fn muted_tour() -> (Api, Host, Value) {
    let cluster = Cluster::shared();
    let (api, host) = (cluster.new_namespace(), Host::new(&cluster));
    let mut spec = yaml(&format!("{{reconciler: {{file: tour.wasm}}, {WITH_SECRETS}, predicates: [{MUTE}]}}"));
    spec["config"] = json!({"namespace": api.namespace});
    api.apply(json!({"kind": "Widget", "metadata": {"name": "web"}, "spec": {"data": {"colour": "blue"}}}));
    host.write("tour.wasm", Component::fixture("sdk-tour"));
    host.write_manifest("tour", &spec);
    let host = host.start();
    host.wait_until_ready("tour");
    spec["predicates"] = json!([]);
    (api, host, spec)
}
