//! What goes into a package, and which packages are refused.

use super::*;

fn author_with(spec: &str) -> Author {
    let author = Author::new();
    author.write("a.wasm", scripted(1));
    author.write("controller.yaml", controller("demo", yaml(spec)).to_string());
    author
}

#[test]
fn oras_pulls_a_package_as_the_folder_without_its_other_files_and_its_archive_is_the_same_package() {
    let author = Author::new();
    run(Command::new("cp").arg("-RT").arg(plugin_dir("namespace")).arg(author.folder())).success();
    author.write(".env", "TOKEN=hunter2");
    let pinned = author.push("stock/namespace:v1").success();

    let pulled = author.registry.dir().join("pulled");
    run(author
        .registry
        .client("registry-clients", "oras")
        .args(["pull", "--plain-http", pinned.trim(), "-o"])
        .arg(&pulled))
    .success();
    let files = run(Command::new("find").args([".", "-type", "f"]).current_dir(&pulled)).success();
    let mut files: Vec<_> = files.lines().collect();
    files.sort_unstable();
    let expected = [
        "./README.md",
        "./controller.yaml",
        "./crds/namespaceselectors.yaml",
        "./namespace.wasm",
        "./unmanaged-namespace.wasm",
    ];
    assert_eq!(files, expected);

    run(&mut author.command(&["pack", pulled.to_str().unwrap(), "demo.tar"])).success();
    let again = ["push", "demo.tar", &author.registry.reference("stock/namespace:v1"), &author.registry.flag()];
    assert_eq!(run(&mut author.command(&again)).success(), pinned);
}

#[test]
fn a_folder_with_a_path_outside_itself_or_a_file_beyond_its_limit_is_not_pushed() {
    let author = author_with("{}");
    fs::write(author.home.path().join("outside.wasm"), scripted(1)).unwrap();
    symlink("../outside.wasm", author.folder().join("link.wasm")).unwrap();
    fs::File::create(author.folder().join("huge.wasm")).unwrap().set_len(129 << 20).unwrap();
    let refusal = |manifest: String| {
        author.write("controller.yaml", manifest);
        author.push("demo:v1").failure()
    };
    for (spec, cause) in [
        ("reconciler: {file: ../outside.wasm}", "outside the package"),
        ("reconciler: {file: /etc/passwd}", "outside the package"),
        ("reconciler: {file: link.wasm}", "link.wasm: it is a link that leads outside"),
        ("{reconciler: {file: a.wasm}, clusters: {hub: {kubeconfig: hub}}}", "spec.clusters.hub names a path outside"),
        ("reconciler: {file: huge.wasm}", "huge.wasm: larger than the limit of 128Mi"),
        ("reconciler: {file: b.wasm}", "there is no b.wasm; `pintle build`"),
    ] {
        assert_contains(refusal(controller("demo", yaml(spec)).to_string()), &[cause]);
    }
    assert_contains(refusal(controller("demo", yaml("[{file: a.wasm}]")).to_string()), &["must be maps"]);
    for (changes, cause) in [
        ("items: [{kind: ClusterRoleBinding}]", "may not have the field items"),
        ("metadata: {ownerReferences: []}", "may not have the field ownerReferences"),
        ("metadata: {name: controllers.pintle.dev}", "is Pintle's own"),
        ("spec: {conversion: {strategy: Webhook}}", "names a conversion webhook"),
    ] {
        let mut crd = Api::crd("a.test", "Gadget", Scope::Namespaced);
        json_patch::merge(&mut crd, &yaml(changes));
        author.write("crds/a.json", crd.to_string());
        assert_contains(
            refusal(controller("demo", yaml("reconciler: {file: a.wasm}")).to_string()),
            &["crds/a.json", cause],
        );
    }
    let with_secret =
        format!("{}\n---\n{{apiVersion: v1, kind: Secret}}", controller("demo", yaml("reconciler: {file: a.wasm}")));
    assert_contains(refusal(with_secret), &["one Controller, and nothing else"]);
    assert_eq!(author.registry.get("_catalog")["repositories"], json!([]));
}

#[test]
fn a_package_in_a_registry_with_a_path_outside_itself_or_beyond_the_size_limit_is_not_installed() {
    let author = author_with("{reconciler: {file: ./a.wasm}, config: {describe: {watches: [{kind: {kind: Pod}}]}}}");
    author.write("README.md", "Hello");
    author.push("demo:v1").success();
    let install = |tag: &str| {
        let reference = author.registry.reference(&format!("demo:{tag}"));
        run(&mut author.command(&["install", &reference, &author.registry.flag(), "-oyaml", "--offline"]))
    };
    assert_contains(install("v1").success(), &["component: a.wasm"]);

    let title = "annotations/org.opencontainers.image.title";
    for (pointer, value, cause) in [
        (format!("/layers/2/{title}"), json!("../README.md"), "outside the package"),
        (format!("/layers/2/{title}"), json!("/etc/cron.d/job"), "outside the package"),
        (format!("/layers/2/{title}"), json!("controller.yaml"), "has controller.yaml twice"),
        (format!("/layers/1/{title}"), json!("b.wasm"), "has no component a.wasm"),
        ("/layers/1/size".into(), json!(257 << 20), "the package is larger than the limit of 256Mi"),
        ("/layers/2/size".into(), json!(4 << 20), "README.md is larger than the limit of 3Mi"),
        ("/layers/1/size".into(), json!(10), "larger than the limit"),
        ("/artifactType".into(), json!("application/other"), "it is not a package"),
    ] {
        let mut manifest = author.registry.get("demo/manifests/v1");
        *manifest.pointer_mut(&pointer).unwrap() = value;
        author.registry.put_manifest("demo/manifests/bad", &manifest);
        assert_contains(install("bad").failure(), &[cause]);
    }
}
