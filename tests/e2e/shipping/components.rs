//! `pintle push`, and components that come from a real registry.

use std::{fs, os::unix::fs::PermissionsExt};

use super::*;

#[test]
fn upgrades_swap_with_no_restart_and_a_broken_one_stalls_while_the_last_serves_even_after_a_restart() {
    let registry = Registry::with_tls();
    let bench = ObjectBench::new(&[&registry.flag()]);
    let pid = bench.host.pid();
    let [_, second] = [1, 2].map(|version| {
        let pushed = registry.push(&scripted(version), &format!("team/demo:v{version}"));
        bench.apply_from(&registry.source(&bench.api, &pushed.pinned), "");
        assert_eq!(bench.ready()["running"]["digest"], pushed.digest);
        assert_eq!(bench.serving_version(), version);
        pushed
    });
    assert_eq!((bench.host.pid(), &bench.host.controller(&bench.name)["swaps"]), (pid, &json!(1)));

    // A predicate is a component, but no reconciler.
    let broken = registry.push(&Component::fixture("gate"), "team/demo:v3");
    bench.apply_from(&registry.source(&bench.api, &broken.pinned), "");
    let status = bench.stalled("InvalidComponent", &[]);
    assert_eq!([&status["wanted"]["digest"], &status["running"]["digest"]], [&broken.digest, &second.digest]);
    assert_eq!(bench.serving_version(), 2);

    bench.host.restart();
    assert_eq!(bench.serving_version(), 2);
    bench.host.kill();
    assert_eq!(bench.replica(&[&registry.flag()]).serving_version(), 2);
    assert_eq!(bench.object()["status"], status);
}

#[test]
fn a_tag_is_resolved_once_a_generation_across_restarts_and_replicas() {
    let registry = Registry::plain();
    let bench = ObjectBench::new(&[&registry.flag()]);
    let tagged = registry.source(&bench.api, &registry.reference("demo:latest"));
    registry.push(&scripted(1), "demo:latest");
    bench.apply_from(&tagged, "");
    bench.ready();

    let moved = registry.push(&scripted(2), "demo:latest");
    bench.host.restart();
    assert_eq!(bench.serving_version(), 1);
    let replica = bench.replica(&[&registry.flag()]);
    assert_eq!(replica.serving_version(), 1);

    bench.apply_from(&tagged, "workers: 2");
    assert_eq!(bench.ready()["running"]["digest"], moved.digest);
    eventually(|| assert_eq!(replica.host.controller(&bench.name)["digest"], moved.digest));
}

#[test]
fn a_files_tag_is_resolved_again_only_when_its_spec_changes() {
    let registry = Registry::plain();
    let bench = bench_for(&registry);
    let tagged = registry.source(&bench.api, &registry.reference("demo:latest"));
    registry.push(&scripted(1), "demo:latest");
    write_manifest(&bench, &tagged, GATED);
    assert_eq!(bench.serving_version(), 1);

    registry.push(&scripted(2), "demo:latest");
    bench.host.write("gate.wasm", Component::fixture("gate").version(1));
    eventually(|| assert_eq!(bench.host.controller(SCRIPTED)["swaps"], 1));
    bench.host.restart();
    assert_eq!(bench.serving_version(), 1);

    write_manifest(&bench, &tagged, "");
    bench.wait_for(json!({"call": "reconcile", "version": 2}));
}

#[test]
fn a_registry_that_is_down_is_tried_again_and_a_pinned_digest_does_not_need_it() {
    let registry = Registry::plain();
    let bench = bench_for(&registry);
    let pinned = registry.source(&bench.api, &registry.push(&scripted(1), "demo:v1").pinned);
    registry.stop();
    write_manifest(&bench, &pinned, "");
    bench.host.wait_for_problem(SCRIPTED, &["cannot reach the registry"]);
    // Each try reads the pull secret.
    eventually(|| assert!(bench.host.requests().resource("secrets").len() >= 3));
    assert_eq!(bench.host.log_lines(&["cannot reach the registry"]).len(), 1);
    registry.start();
    bench.host.wait_until_ready(SCRIPTED);

    registry.stop();
    bench.host.kill();
    write_manifest(&bench, &pinned, "config: {note: edited}");
    bench.host.restart();
    bench.host.wait_until_ready(SCRIPTED);
    bench.settle();
    bench.wait_for(json!({"call": "reconcile", "version": 1, "note": "edited"}));
}

#[test]
fn content_that_does_not_match_its_digest_never_runs() {
    let registry = Registry::plain();
    let bench = bench_for(&registry);
    let [wanted, other] = [1, 2].map(|version| registry.push(&scripted(version), &format!("demo:v{version}")));
    let read = |reference| fs::read(registry.stored(reference)).unwrap();
    let (manifest, blob) = (read(&wanted.pinned), read(&wanted.digest));

    fs::write(registry.stored(&wanted.pinned), read(&other.pinned)).unwrap();
    fs::write(registry.stored(&wanted.digest), read(&other.digest)).unwrap();
    write_manifest(&bench, &registry.source(&bench.api, &wanted.pinned), "");
    bench.host.wait_for_problem(SCRIPTED, &["other content than was asked for"]);

    fs::write(registry.stored(&wanted.pinned), manifest).unwrap();
    bench.host.wait_for_problem(SCRIPTED, &["did not arrive intact", &other.digest]);
    let half = &blob[..blob.len() / 2];
    fs::write(registry.stored(&wanted.digest), half).unwrap();
    bench.host.wait_for_problem(SCRIPTED, &["did not arrive intact", &pintle_core::Digest::of(half).to_string()]);
    assert_eq!(bench.reports(json!({})), Vec::<Value>::new());

    fs::write(registry.stored(&wanted.digest), blob).unwrap();
    assert_eq!(bench.serving_version(), 1);
}

#[test]
fn a_missing_or_wrong_pull_secret_is_named_and_a_mended_one_is_used() {
    let registry = Registry::plain();
    let bench = bench_for(&registry);
    let pinned = registry.push(&scripted(1), "demo:v1").pinned;
    write_manifest(&bench, &json!({"oci": pinned}), "");
    bench.host.wait_for_problem(SCRIPTED, &["refused access"]);

    let secret = json!({"namespace": bench.api.namespace, "name": "pull"});
    write_manifest(&bench, &json!({"oci": pinned, "pullSecret": secret}), "");
    bench.host.wait_for_problem(SCRIPTED, &["pull secret", "no such Secret"]);
    Registry::store_login(&bench.api, r#"{"auths": {"other.test": {}}}"#);
    bench.host.wait_for_problem(SCRIPTED, &["no login for", &registry.address()]);
    Registry::store_login(&bench.api, &registry.docker_config("wrong"));
    bench.host.wait_for_problem(SCRIPTED, &["refused access"]);
    Registry::store_login(&bench.api, &registry.docker_config(Registry::PASSWORD));
    bench.host.wait_until_ready(SCRIPTED);
}

#[test]
fn the_older_layer_type_and_what_oras_pushes_load_and_other_artifacts_are_refused() {
    let registry = Registry::plain();
    let bench = bench_for(&registry);
    registry.push(&scripted(1), "demo:v1");
    let publish = |tag: &str, pointer: &str, value: Value| {
        let mut manifest = registry.get("demo/manifests/v1");
        *manifest.pointer_mut(pointer).unwrap() = value;
        registry.put_manifest(&format!("demo/manifests/{tag}"), &manifest);
        write_manifest(&bench, &registry.source(&bench.api, &registry.reference(&format!("demo:{tag}"))), "");
    };
    publish("image", "/layers/0/mediaType", json!("application/vnd.oci.image.layer.v1.tar"));
    bench.host.wait_for_problem(SCRIPTED, &["not a Wasm artifact", "layer.v1.tar"]);
    publish("huge", "/layers/0/size", json!(1u64 << 40));
    bench.host.wait_for_problem(SCRIPTED, &["larger than the limit"]);
    publish("older", "/layers/0/mediaType", json!("application/vnd.wasm.content.layer.v1+wasm"));
    assert_eq!(bench.serving_version(), 1);

    for (name, content) in [("demo.wasm", scripted(2).as_ref()), ("README.md", b"Beside it.")] {
        fs::write(registry.dir().join(name), content).unwrap();
    }
    let reference = registry.reference("demo:oras");
    run(registry.client("registry-clients", "oras").args([
        "push",
        "--plain-http",
        &reference,
        "README.md",
        "demo.wasm",
    ]))
    .success();
    write_manifest(&bench, &registry.source(&bench.api, &reference), "");
    bench.host.wait_until_running(SCRIPTED, &scripted(2));
}

#[test]
fn push_writes_the_standard_layout_and_prints_the_same_pin_for_the_same_component() {
    let registry = Registry::plain();
    let pushed = registry.push(&scripted(1), "demo:v1");
    assert!(pushed.pinned.starts_with(&registry.reference("demo:v1@sha256:")), "{}", pushed.pinned);
    assert_eq!(registry.push(&scripted(1), "demo:v1").pinned, pushed.pinned);

    let manifest = registry.get(&format!("demo/manifests/{}", pushed.pinned.split_once('@').unwrap().1));
    assert_eq!(manifest["config"]["mediaType"], "application/vnd.wasm.config.v0+json");
    let [layer] = &manifest["layers"].as_array().unwrap()[..] else { panic!("{manifest}") };
    assert_eq!([&layer["mediaType"], &layer["digest"]], ["application/wasm", &pushed.digest]);
    let config = registry.get(&format!("demo/blobs/{}", manifest["config"]["digest"].as_str().unwrap()));
    assert_contains(config["component"]["exports"].to_string(), &["pintle:plugin/controller"]);

    let refusal = run(&mut registry.push_command("nonsense", "demo:v2")).failure();
    assert_contains(refusal, &["cannot push", "pushed.wasm"]);
}

#[test]
fn push_logs_in_by_flag_or_by_credential_helper() {
    let registry = Registry::plain();
    let push = || {
        let mut command = registry.push_command(scripted(1), "demo:v1");
        command.arg(registry.flag());
        command
    };
    assert_contains(run(&mut push()).failure(), &["refused access"]);

    let dir = temp_dir();
    let password = dir.path().join("password");
    fs::write(&password, format!("{}\n", Registry::PASSWORD)).unwrap();
    let flags = ["--username", Registry::USERNAME, "--password-stdin"];
    run(push().args(flags).stdin(fs::File::open(password).unwrap())).success();

    let helper = dir.path().join("docker-credential-test");
    let answer = json!({"Username": Registry::USERNAME, "Secret": Registry::PASSWORD});
    let script = format!("#!/bin/sh\nread server\n[ $server = {} ] && echo '{answer}'\n", registry.address());
    fs::write(&helper, script).unwrap();
    fs::set_permissions(&helper, fs::Permissions::from_mode(0o755)).unwrap();
    fs::write(dir.path().join("config.json"), r#"{"credsStore": "test"}"#).unwrap();
    // A file that was just written may be busy while another test's child still has it open.
    eventually(|| run(push().env("DOCKER_CONFIG", dir.path()).env("PATH", dir.path())).success());
}

#[test]
fn neither_plain_http_nor_a_private_authority_is_trusted_unasked() {
    for (registry, flag) in [(Registry::plain(), "--plain-http-registry"), (Registry::with_tls(), "--registry-ca-file")]
    {
        let push = || registry.push_command(scripted(1), "demo:v1");
        assert_contains(run(push().env("DOCKER_CONFIG", registry.dir())).failure(), &[flag]);

        let nothing = temp_dir();
        let without_authorities = run(push().env("SSL_CERT_DIR", nothing.path()).env("SSL_CERT_FILE", "/dev/null"));
        assert_contains(without_authorities.failure(), &["no CA certificates"]);
    }
}
