//! `pintle build` on machines that are not like this one, where a pretended Rust stands in.
//! The tutorial and the tests of `dev` use the real one.

use std::{fs, os::unix::fs::MetadataExt, process::Command};

use super::desk::*;
use crate::rig::*;

const UNKNOWN: &str = "wasm32-unknown-unknown";
const WASI: &str = "wasm32-wasip2";

fn desk_with_project() -> Desk {
    let desk = Desk::new();
    desk.new_project("my-gate", "predicate");
    desk
}

/// A cargo that says what it was asked, and reports `built` as the library.
fn cargo_that_builds(desk: &Desk, built: impl AsRef<[u8]>) -> String {
    desk.write("my_gate.wasm", built);
    let artifact =
        json!({"package_id": "path+file:///renamed#my-gate@0.1.0", "filenames": [desk.path("my_gate.wasm")]});
    format!("echo \"cargo $*\" >&2; echo '{artifact}'")
}

fn build(mut pintle: Command) -> Output {
    run(pintle.args(["build", "my-gate"]))
}

#[test]
fn a_folder_that_is_no_project_is_refused() {
    let desk = Desk::new();
    for command in ["build", "dev"] {
        assert_contains(desk.pintle("", &[command]).failure(), &["is not a project", "Cargo.toml", "pintle new"]);
        assert_contains(desk.pintle("", &[command, "absent"]).failure(), &["cannot read the folder absent"]);
    }
    assert_eq!(fs::read_dir(desk.path("")).unwrap().count(), 0);
}

#[test]
fn a_missing_tool_is_named_with_how_to_get_it() {
    let desk = desk_with_project();
    let mut without_rust = pintle_command();
    without_rust.current_dir(desk.path("")).env("PATH", "");
    assert_contains(build(without_rust).failure(), &["found no cargo", "rustup.rs", "make components"]);

    let without_target = build(desk.with_pretended_rust("1.999.0", &[], "")).failure();
    assert_contains(without_target, &["no target for WebAssembly", "rustup target add wasm32-wasip2"]);

    let too_old = build(desk.with_pretended_rust("1.9.0", &[WASI], "")).failure();
    assert_contains(too_old, &["needs Rust 1.", "1.9.0", "rustup update"]);
}

#[test]
fn wasip2_is_used_where_it_is_installed() {
    let desk = desk_with_project();
    let cargo = cargo_that_builds(&desk, Component::fixture("gate"));
    for (installed, used) in [(&[UNKNOWN, WASI][..], WASI), (&[UNKNOWN], UNKNOWN)] {
        let output = build(desk.with_pretended_rust("1.999.0", installed, &cargo));
        assert_contains(output.stderr.as_str(), &[&format!("--target {used} ")]);
        assert_eq!(output.success(), "Built my-gate/my-gate.wasm\n");
    }
}

#[test]
fn a_rust_that_make_installed_serves_where_the_machines_cannot() {
    let desk = desk_with_project();
    let installed =
        desk.with_pretended_rust("1.999.0", &[UNKNOWN], &cargo_that_builds(&desk, Component::fixture("gate")));
    let bin = installed.get_envs().find(|(name, _)| *name == "PATH").and_then(|(_, value)| value).unwrap();
    let prefix = desk.path("pintle/environment-1.attempt");
    fs::create_dir_all(&prefix).unwrap();
    std::os::unix::fs::symlink(bin, prefix.join("bin")).unwrap();
    let attempt = || {
        let mut pintle = desk.with_pretended_rust("1.999.0", &[], "exit 1");
        pintle.env("XDG_CACHE_HOME", desk.path(""));
        build(pintle)
    };

    // Until the link is there, the installation may be under way.
    assert_contains(attempt().failure(), &["no target for WebAssembly"]);
    std::os::unix::fs::symlink(&prefix, desk.path("pintle/environment-1")).unwrap();
    attempt().success();
}

#[test]
fn the_file_is_replaced_whole_and_only_by_a_component() {
    let desk = desk_with_project();
    let build_with = |cargo: &str| build(desk.with_pretended_rust("1.999.0", &[UNKNOWN], cargo));
    let file = desk.path("my-gate/my-gate.wasm");
    desk.write("my-gate/my-gate.wasm", "the last build");
    let inode = file.metadata().unwrap().ino();

    assert_contains(
        build_with("echo 'mismatched types' >&2; exit 101").failure(),
        &["mismatched types", "cargo failed"],
    );
    assert_contains(build_with(&cargo_that_builds(&desk, b"\0asm\x01\0\0\0")).failure(), &["is not a plugin"]);
    assert_eq!(desk.read("my-gate/my-gate.wasm"), "the last build");

    build_with(&cargo_that_builds(&desk, Component::fixture("gate"))).success();
    assert!(wasmparser::Parser::is_component(&fs::read(&file).unwrap()));
    assert_ne!(file.metadata().unwrap().ino(), inode, "it was written in place");
}

#[cfg(target_os = "linux")]
#[test]
fn a_signal_ends_the_compiler_too() {
    let desk = desk_with_project();
    let kubeconfig = format!("--kubeconfig={}", Cluster::shared().admin_kubeconfig().display());
    for args in [&["build", "my-gate"][..], &["dev", "my-gate", &kubeconfig]] {
        let mut pintle = desk.with_pretended_rust("1.999.0", &[UNKNOWN], "sleep 300 & echo \"rustc is $!.\" >&2; wait");
        pintle.args(args);
        let mut pintle = Running::start(pintle);
        let rustc: u32 = eventually(|| {
            pintle.output().split_once("rustc is ").unwrap().1.split_once('.').unwrap().0.parse().unwrap()
        });

        pintle.stop(Signal::TERM);
        // A process that has ended has no working directory, even before it is reaped.
        eventually(|| assert!(fs::read_link(format!("/proc/{rustc}/cwd")).is_err()));
        assert!(!desk.path("my-gate/.pintle").exists());
    }
}

#[test]
fn the_example_operators_crd_is_what_a_build_writes_from_its_types() {
    let (desk, file) = (desk_with_project(), "crds/webapps.web.example.com.yaml");
    let cargo = cargo_that_builds(&desk, Component::plugin("webapp"));
    build(desk.with_pretended_rust("1.999.0", &[UNKNOWN], &cargo)).success();
    let written = desk.read(&format!("my-gate/{file}")).replace("my-gate", "webapp");
    assert_eq!(written, fs::read_to_string(checkout().join("examples/webapp").join(file)).unwrap());

    let version = yaml(&written)["spec"]["versions"][1].take();
    let spec = &version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"];
    assert_eq!(
        (&version["storage"], &version["additionalPrinterColumns"][1]["name"]),
        (&json!(true), &json!("Replicas"))
    );
    assert_eq!(
        (&spec["replicas"]["default"], &spec["replicas"]["description"]),
        (&json!(1), &json!("How many Pods serve it."))
    );
    assert_eq!(spec["image"]["x-kubernetes-validations"][0]["message"], "pin the image");
}
