//! A host with a trust policy, and artifacts that the real cosign has signed.

use base64::{Engine, prelude::BASE64_STANDARD};

use super::*;

const COSIGN_2: &str = "cosign-2";
const COSIGN_3: &str = "registry-clients";

/// A registry, the keys `release` and `other`, and a policy that trusts the first for `team/*`.
struct Signer {
    author: Author,
}

impl Signer {
    fn new() -> Self {
        let signer = Self { author: Author::new() };
        for key in ["release", "other"] {
            run(signer.registry().client(COSIGN_3, "cosign").args(["generate-key-pair", "--output-key-prefix", key]))
                .success();
        }
        // With these, cosign 3 asks for no transparency log.
        for (file, content) in [
            (
                "services.json",
                json!({"mediaType": "application/vnd.dev.sigstore.signingconfig.v0.2+json", "rekorTlogConfig": {}, "tsaConfig": {}}),
            ),
            ("root.json", json!({"mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1"})),
            ("claim.json", json!({"scanned": true})),
        ] {
            fs::write(signer.registry().dir().join(file), content.to_string()).unwrap();
        }
        signer.trust("release", &[]);
        signer
    }

    fn registry(&self) -> &Registry {
        &self.author.registry
    }

    fn policy(&self, key: &str) -> Value {
        let pem = fs::read_to_string(self.registry().dir().join(format!("{key}.pub"))).unwrap();
        json!({"repositories": [{"match": self.registry().reference("team/*"), "keys": {key: pem}}]})
    }

    fn trust(&self, key: &str, directories: &[PathBuf]) {
        let mut policy = self.policy(key);
        policy["directories"] = json!(directories);
        self.author.write("policy.yaml", policy.to_string());
    }

    fn flags(&self) -> [String; 3] {
        let policy = format!("--trust-policy={}", self.author.folder().join("policy.yaml").display());
        [policy, self.registry().flag(), "--timer=retry-cap=100ms".into()]
    }

    fn bench(&self) -> ObjectBench {
        ObjectBench::new(&self.flags().each_ref().map(String::as_str))
    }

    /// `action` is `sign` or `attest`.
    fn cosign(&self, cosign: &str, action: &str, key: &str, reference: &str) {
        let mut command = self.registry().client(cosign, "cosign");
        command.args([action, "--key", &format!("{key}.key"), reference.trim()]);
        command.args(if cosign == COSIGN_2 {
            &["--tlog-upload=false"][..]
        } else {
            &["--signing-config=services.json", "--trusted-root=root.json"]
        });
        run(command.args((action == "attest").then_some("--predicate=claim.json"))).success();
    }

    fn push_signed(&self, component: &Component, repository_and_tag: &str) -> String {
        let pinned = self.registry().push(component, repository_and_tag).pinned;
        self.cosign(COSIGN_3, "sign", "release", &pinned);
        pinned
    }

    fn apply(&self, bench: &ObjectBench, reference: &str, changes: &str) {
        bench.apply_from(&self.registry().source(&bench.api, reference), changes);
    }
}

#[test]
fn what_either_cosign_has_signed_runs_and_nothing_unsigned_attested_or_of_another_key_replaces_it() {
    let signer = Signer::new();
    let (bench, registry) = (signer.bench(), signer.registry());
    for (version, cosign) in [(1, COSIGN_2), (2, COSIGN_3)] {
        let pushed = registry.push(&scripted(version), &format!("team/{cosign}:v1"));
        signer.apply(&bench, &pushed.pinned, "");
        bench.stalled("Untrusted", &["is not signed"]);
        signer.cosign(cosign, "attest", "release", &pushed.pinned);
        signer.cosign(cosign, "sign", "other", &pushed.pinned);
        let attested = if cosign == COSIGN_3 { "it is an attestation" } else { "" };
        bench.stalled("Untrusted", &["signed by another key", attested]);
        assert_eq!(bench.reports(json!({"version": version})), [] as [Value; 0]);
        assert!(version == 1 || bench.serving_version() == 1);

        signer.cosign(cosign, "sign", "release", &pushed.pinned);
        let status = bench.ready();
        assert_contains(condition(&status, "Ready")["message"].clone(), &["signed by the key release"]);
        let artifact = pushed.pinned.split_once('@').unwrap().1;
        assert_eq!(
            status["signatures"],
            json!([{"component": pushed.digest, "artifact": artifact, "signer": "the key release"}])
        );
        assert_eq!(bench.serving_version(), version);
    }

    signer.apply(&bench, &signer.push_signed(&scripted(3), "stranger/demo:v1"), "");
    bench.stalled("Untrusted", &["names no signer for", "stranger/demo"]);
    assert_eq!(bench.serving_version(), 2);
}

#[test]
fn an_altered_artifact_does_not_run_under_the_signature_of_the_original() {
    let signer = Signer::new();
    let (bench, registry) = (signer.bench(), signer.registry());
    let [original, altered] = [1, 2].map(|version| registry.push(&scripted(version), &format!("team/demo:v{version}")));
    let tag_of = |pinned: &str| format!("team/demo/manifests/{}", pinned.split_once('@').unwrap().1.replace(':', "-"));
    for (cosign, suffix) in [(COSIGN_2, ".sig"), (COSIGN_3, "")] {
        signer.cosign(cosign, "sign", "release", &original.pinned);
        let signatures = registry.get(&(tag_of(&original.pinned) + suffix));
        registry.put_manifest(&(tag_of(&altered.pinned) + suffix), &signatures);
        signer.apply(&bench, &altered.pinned, &format!("config: {{note: {cosign}}}"));
        bench.stalled("Untrusted", &["it is of another artifact"]);
    }

    fs::copy(registry.stored(&altered.digest), registry.stored(&original.digest)).unwrap();
    signer.apply(&bench, &original.pinned, "");
    bench.stalled("InvalidArtifact", &["did not arrive intact"]);
    assert_eq!(bench.reports(json!({})), [] as [Value; 0]);
}

#[test]
fn many_later_attestations_and_a_broken_referrer_do_not_hide_a_signature() {
    let signer = Signer::new();
    let (bench, registry) = (signer.bench(), signer.registry());
    let pinned = registry.push(&scripted(1), "team/demo:v1").pinned;
    let tag = format!("team/demo/manifests/{}", pinned.split_once('@').unwrap().1.replace(':', "-"));
    let (mut index, mut known) = (Value::Null, Vec::new());
    let [first, signature, last] =
        [("attest", "release"), ("sign", "release"), ("attest", "other")].map(|(action, key)| {
            signer.cosign(COSIGN_3, action, key, &pinned);
            index = registry.get(&tag);
            let added = index["manifests"].as_array().unwrap().iter().find(|it| !known.contains(*it)).unwrap().clone();
            known.push(added.clone());
            added
        });
    let broken = registry.get(&format!("team/demo/manifests/{}", first["digest"].as_str().unwrap()));
    index["manifests"] = [first, signature].into_iter().chain(vec![last; 100]).collect();
    registry.put_manifest(&tag, &index);
    fs::write(
        registry.stored(broken["layers"][0]["digest"].as_str().unwrap()),
        "x".repeat(broken["layers"][0]["size"].as_u64().unwrap() as usize),
    )
    .unwrap();
    signer.apply(&bench, &pinned, "");
    bench.ready();
}

#[test]
fn no_predicate_config_map_file_or_diff_is_a_way_around_the_policy() {
    let signer = Signer::new();
    let (bench, registry) = (signer.bench(), signer.registry());
    let signed = signer.push_signed(&scripted(1), "team/demo:v1");
    signer.apply(&bench, &signed, "");
    bench.ready();

    let gate = registry.source(&bench.api, &registry.push(&Component::fixture("gate"), "team/gate:v1").pinned);
    let behind_gate = format!(
        "predicates: [{{oci: {}, pullSecret: {}, kinds: [{{group: '*', kind: '*'}}]}}]",
        gate["oci"], gate["pullSecret"]
    );
    signer.apply(&bench, &signed, &behind_gate);
    bench.stalled("Untrusted", &["team/gate:v1", "is not signed"]);
    bench.api.apply(json!({"kind": "ConfigMap", "metadata": {"name": "code"}, "binaryData": {"code": BASE64_STANDARD.encode(scripted(2))}}));
    bench.apply_from(&json!({"configMap": {"namespace": bench.api.namespace, "name": "code", "key": "code"}}), "");
    bench.stalled("Untrusted", &["a ConfigMap has no signature"]);
    bench.apply("");
    bench.stalled("Untrusted", &["scripted.wasm", "none of the trust policy's directories"]);
    assert_eq!(bench.serving_version(), 1);

    signer.author.write("new.wasm", scripted(2));
    let diff = |candidate: &str| {
        let admin = bench.host.address("admin");
        run(&mut signer.author.command(&[
            "diff",
            &bench.name,
            "--candidate",
            candidate,
            &registry.flag(),
            "--admin",
            &admin,
        ]))
    };
    let next = registry.push(&scripted(2), "team/demo:v2").pinned;
    assert_contains(diff("new.wasm").failure(), &["the trust policy refuses", "no signature"]);
    signer.cosign(COSIGN_2, "sign", "other", &next);
    assert_contains(diff(&next).failure(), &["the trust policy refuses", "another key"]);
    signer.cosign(COSIGN_2, "sign", "release", &next);
    diff(&next).success();

    signer.trust("release", &[bench.host.plugins()]);
    bench.host.restart();
    bench.ready();
    symlink(signer.author.folder().join("new.wasm"), bench.host.plugins().join("link.wasm")).unwrap();
    let mut linked = bench.manifest(bench.spec("reconciler: {file: link.wasm}"));
    linked["metadata"]["name"] = json!("linked");
    bench.host.write("linked.yaml", linked.to_string());
    bench.host.wait_for_problem("linked", &["none of the trust policy's directories"]);
}

#[test]
fn the_cache_and_the_status_bring_back_only_what_todays_policy_admits() {
    let signer = Signer::new();
    let (registry, flags) = (signer.registry(), signer.flags());
    let bench = ObjectBench::new(&[&registry.flag()]);
    let with_policy = || {
        bench.host.kill();
        let mut command = bench.host.command();
        command.args(&flags);
        bench.host.spawn(command);
    };
    let runs_nothing = |host: &Host, cause: &str| {
        let controller = host.wait_for_problem(&bench.name, &["the last good version cannot run either", cause]);
        assert_eq!(controller["digest"], Value::Null);
    };

    // The last good version is from before the policy.
    let first = registry.push(&scripted(1), "team/demo:latest");
    signer.apply(&bench, &registry.reference("team/demo:latest"), "");
    bench.ready();
    signer.apply(&bench, &registry.reference("team/demo:missing"), "");
    bench.stalled("FetchFailed", &["no such artifact"]);
    with_policy();
    runs_nothing(&bench.host, "is not signed");
    signer.cosign(COSIGN_3, "sign", "release", &first.pinned);
    assert_eq!(bench.serving_version(), 1);
    eventually(|| assert_eq!(bench.object()["status"]["signatures"][0]["component"], first.digest));

    // A replica with an empty cache finds the signed artifact, although its tag has moved on.
    registry.push(&scripted(2), "team/demo:latest");
    bench.host.kill();
    assert_eq!(bench.replica(&flags.each_ref().map(String::as_str)).serving_version(), 1);

    registry.stop();
    with_policy();
    assert_eq!(bench.serving_version(), 1);
    registry.start();
    signer.trust("other", &[]);
    with_policy();
    runs_nothing(&bench.host, "signed by another key");
}

#[test]
fn the_charts_policy_admits_its_stock_plugins_and_a_signed_package_alone() {
    let (signer, cluster) = (Signer::new(), Cluster::private_with_gc());
    let (author, home) = (&signer.author, cluster.new_namespace());
    let stock = json!({"namespace": {"enabled": true}});
    let values = json!({"trustPolicy": signer.policy("release"), "extraArgs": signer.flags()[1..], "plugins": stock});
    author.write("values.json", values.to_string());
    let mut helm = Command::new("helm");
    helm.args(["install", "pintle", "--namespace", &home.namespace, "--values=values.json"])
        .arg(checkout().join("deploy/chart"));
    run(helm
        .current_dir(author.folder())
        .env("HOME", author.home.path())
        .env("KUBECONFIG", cluster.admin_kubeconfig()))
    .success();
    let pod = Pod::start(&cluster, &home.get("Deployment", "pintle"));

    author.write("hooks.wasm", Component::fixture("hooks"));
    author.write("controller.yaml", controller("demo", yaml("reconciler: {file: hooks.wasm}")).to_string());
    let pinned = author.push("team/demo:v1").success();
    Registry::store_login(&home, &author.registry.docker_config(Registry::PASSWORD));
    let install = || {
        let mut command =
            author.command(&["install", pinned.trim(), &author.registry.flag(), "--pull-secret=pull", "--yes"]);
        run(command.env("KUBECONFIG", cluster.admin_kubeconfig()))
    };
    assert_contains(install().failure(), &["Untrusted", "is not signed"]);
    signer.cosign(COSIGN_3, "sign", "release", &pinned);
    assert_contains(
        install().success(),
        &[&format!("as the account {}/plugin-demo", home.namespace), "signed by the key release"],
    );
    pod.host.wait_until_ready("namespace");
}
