use std::time::Duration;

use serde_json::json;

use super::*;

const CLEAN: &str = "\
apiVersion: pintle.dev/v1alpha1
kind: Controller
metadata:
  name: demo
spec:
  reconciler: {file: demo.wasm}
  config:
    greeting: |
      grüß
      dich
  grants:
    - apiGroups: ['']
      resources: [pods]
      verbs: [get, list]
    - apiGroups: [apps]
      resources: [deployments]
      verbs: [get, list]
";

fn load(bytes: impl AsRef<[u8]>) -> Result<Vec<Manifest>, ReadError> {
    parse(Path::new("/plugins/demo.yaml"), bytes.as_ref())?.into_iter().map(|document| document.manifest).collect()
}

#[track_caller]
fn assert_refused(bytes: impl AsRef<[u8]>, expected: &str) {
    let error = load(bytes).unwrap_err().to_string();
    assert!(error.contains(expected), "{expected:?} is not in {error:?}");
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[test]
fn a_manifest_gets_the_documented_defaults() {
    let spec = load(CLEAN).unwrap().remove(0).spec;
    assert_eq!((spec.workers, spec.suspend), (4, false));
    assert_eq!((spec.limits.memory_bytes(), spec.limits.call_timeout()), (64 << 20, Duration::from_secs(30)));
}

#[test]
fn every_way_of_saving_a_manifest_loads_like_the_clean_one() {
    let value: Value = serde_saphyr::from_str(CLEAN).unwrap();
    let mut exported = value.clone();
    exported["metadata"] = json!({
        "name": "demo", "uid": "1", "resourceVersion": "2", "generation": 3, "creationTimestamp": null,
        "annotations": {"a": "b"}, "managedFields": [{"manager": "kubectl"}], "finalizers": ["a/b"],
    });
    exported["status"] = json!({"observedGeneration": 3});
    let other = "apiVersion: v1\nkind: ConfigMap\ndata: {1: x}\n";
    let windows = format!("\u{feff}{}", CLEAN.replace('\n', "\r\n"));
    let merged = CLEAN
        .replace("- apiGroups: ['']", "- &rule\n      apiGroups: ['']")
        .replace("[deployments]\n      verbs: [get, list]", "[deployments]\n      <<: *rule");

    let forms: [(&str, Vec<u8>); 12] = [
        ("BOM and CRLF", windows.clone().into()),
        ("UTF-16LE", utf16(&windows, u16::to_le_bytes)),
        ("UTF-16BE", utf16(&windows, u16::to_be_bytes)),
        ("comments", format!("# one\n{}", CLEAN.replace("spec:", "spec: # two")).into()),
        ("anchors", CLEAN.replace("[get, list]", "*read").replacen("*read", "&read [get, list]", 1).into()),
        ("merges", merged.into()),
        ("empty documents", format!("---\n---\n# nothing\n---\n{CLEAN}---\n").into()),
        ("other documents", format!("{other}---\n[1]\n---\ntext\n---\n{CLEAN}").into()),
        ("empty fields", format!("{CLEAN}  predicates:\n  limits:\n    memory:\n").into()),
        ("JSON with tabs", format!("{value:#}").replace("  ", "\t").into()),
        ("a List", json!({"kind": "List", "items": [{"kind": "Pod"}, value]}).to_string().into()),
        ("kubectl's extras", exported.to_string().into()),
    ];
    for (form, bytes) in forms {
        assert_eq!(load(bytes), Ok(load(CLEAN).unwrap()), "{form}");
    }
}

#[test]
fn a_spec_survives_being_written_and_read() {
    let more = "  workers: 2
  suspend: true
  limits: {memory: 1e8, timeout: 1m30.5s}
  clusters:
    hub: {kubeconfig: hub.conf}
    edge: {secret: {namespace: a, name: b, key: c}}
  predicates:
    - {builtin: labels-changed, kinds: &all [{group: '*', kind: '*'}]}
    - {file: sub/a.wasm, kinds: *all, config: {a: null}}
    - {oci: 'example.com:5000/team/b:v1', pullSecret: {namespace: a, name: b}, kinds: *all}
    - {configMap: {namespace: a, name: b, key: c.wasm}, kinds: *all}
";
    let spec = load(format!("{CLEAN}{more}")).unwrap().remove(0).spec;
    let names: Vec<_> = spec.predicates.iter().map(|predicate| predicate.name()).collect();
    assert_eq!(names, ["labels-changed", "a.wasm", "b", "c.wasm"]);
    assert_eq!(spec.clusters["hub"], ClusterSource::Kubeconfig("/plugins/hub.conf".into()));
    assert_eq!(spec.predicates[1].config, json!({"a": null}));
    assert_eq!(spec.limits.memory, 100_000_000);
    assert_eq!(Spec::deserialize(json!(spec)).unwrap(), spec);
}

#[test]
fn an_error_names_the_file_the_line_and_the_cause() {
    for (from, to, expected) in [
        ("grants:", "grant:", "demo.yaml:11: spec.grant: unknown field `grant`; the nearest known one is `grants`"),
        ("resources: [dep", "resouces: [dep", "demo.yaml:16: spec.grants[1].resouces: unknown field `resouces`; the"),
        ("  name:", "  nmae:", "demo.yaml:4: metadata.nmae: unknown field `nmae`; the nearest known one is `name`"),
        ("name: demo", "name: ../Demo", "demo.yaml:4: metadata.name: \"../Demo\" is not"),
        ("name: demo", &format!("name: {}", "a".repeat(64)), "is not up to 63"),
        ("v1alpha1", "v2", "demo.yaml:1: apiVersion: expected pintle.dev/v1alpha1"),
        ("pintle.dev", "pintel.dev", "demo.yaml:1: apiVersion: expected"),
        (
            "apiVersion: pintle.dev/v1alpha1\n",
            "",
            "demo.yaml:1: apiVersion: expected pintle.dev/v1alpha1, found nothing",
        ),
        ("Controller", "controller", "demo.yaml:2: kind: expected Controller"),
        ("  reconciler: {file: demo.wasm}\n", "", "demo.yaml:5: spec: missing field `reconciler`"),
        ("demo.wasm", "a, oci: b", "demo.yaml:6: spec.reconciler: give exactly one of"),
        ("{file: demo.wasm}", "demo.wasm", "expected a map with file, oci or configMap"),
        ("file: demo.wasm", "oci: 'https://a/b'", "demo.yaml:6: spec.reconciler.oci:"),
        ("[pods]", "[Pod]", "demo.yaml:13: spec.grants[0].resources:"),
        ("[apps]", "[apps/v1]", "demo.yaml:15: spec.grants[1].apiGroups:"),
        ("  grants:", "  config: {}\n  grants:", "demo.yaml:11: duplicate mapping key"),
        ("  grants:", "\tgrants:", "demo.yaml:11: "),
    ] {
        assert_refused(CLEAN.replace(from, to), expected);
    }
    for (line, expected) in [
        ("workers: 0", "spec.workers: 0 is not between 1 and 256"),
        ("workers: many", "spec.workers: invalid type"),
        ("secrets: {token: {namespace: a, name: b}}", "spec.secrets.token: missing field `key`"),
        ("secrets: {token: {namespace: A, name: b, key: c}}", "spec.secrets.token.namespace: \"A\" is not"),
        ("secrets: {a b: {namespace: a, name: b, key: c}}", "spec.secrets.a b: a secret's name is"),
        ("allowedHosts: [a.test, 'https://a.test/v1']", "spec.allowedHosts[1]: give only a scheme, a host and a port"),
        ("limits: {memory: 64MB}", "spec.limits.memory: \"64MB\" is not a quantity"),
        ("limits: {memory: 64m}", "spec.limits.memory: 1 is not between 1Mi and 4Gi"),
        ("limits: {timeout: 30}", "spec.limits.timeout: \"30\" is not a duration"),
        ("predicates: [{file: a.wasm}]", "spec.predicates[0]: missing field `kinds`"),
        ("predicates: [{builtin: nope, kinds: [{group: '', kind: Pod}]}]", "spec.predicates[0].builtin: there is no"),
        ("clusters: {hub: {}}", "spec.clusters.hub: give exactly one"),
        ("    cluster: hub", "spec.grants[1].cluster: spec.clusters has no \"hub\""),
        ("    namespaces: ['*']", "spec.grants[1].namespaces: \"*\" is not"),
    ] {
        assert_refused(format!("{CLEAN}  {line}\n"), &format!("demo.yaml:18: {expected}"));
    }
}

#[test]
fn text_that_cannot_be_decoded_is_refused() {
    assert_refused(b"a: b\nc: \xe9\n", "demo.yaml:2: invalid UTF-8; save the file as UTF-8");
    assert_refused(b"\xff\xfea\0\n\0b", "demo.yaml:2: invalid UTF-16LE");
    // With no byte-order mark, ASCII in UTF-16 is valid UTF-8. It must not pass for an empty file.
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        assert_refused(utf16(&CLEAN.replace("grüß", "hello"), order), "demo.yaml:1: ");
    }
}

#[test]
fn lines_count_from_the_start_of_the_file() {
    let broken = CLEAN.replace("grants:", "grant:");
    assert_refused(format!("---\n---\n{CLEAN}---\n{broken}"), "demo.yaml:31: ");
    assert_refused(format!("kind: List\nitems:\n- kind: Pod\n- {}", broken.replace('\n', "\n  ")), "demo.yaml:14: ");
}

#[test]
fn input_beyond_the_limits_is_refused() {
    let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    assert_eq!(load(nested(64)), Ok(Vec::new()));
    assert_refused(nested(65), "nested more than 64 deep");
    assert_refused("---\na: b\n".repeat(1001), "more than 1000 documents");

    let level = |n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(10));
    assert_refused(format!("a0: &a0 x\n{}", (1..10).map(level).collect::<String>()), "more than 100000 keys");
    assert_refused(format!("a: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a,".repeat(9)), "more than 8 MiB");

    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(MAX_FILE_BYTES as u64 + 1).unwrap();
    let error = read_manifests(file.path()).unwrap_err().to_string();
    assert!(error.contains("larger than the limit of 3Mi"), "{error}");
}

#[test]
fn a_manifest_cut_short_of_its_reconciler_does_not_load() {
    let loaded = (0..=CLEAN.len()).filter(|&end| load(&CLEAN.as_bytes()[..end]).is_ok_and(|found| !found.is_empty()));
    assert!(loaded.min() >= CLEAN.find("}\n  config"));
}
