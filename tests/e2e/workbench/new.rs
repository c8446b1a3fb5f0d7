//! `pintle new`.

use std::{fs, path::Path, process::Command};

use super::desk::*;
use crate::rig::*;

#[test]
fn a_bad_name_is_refused_and_nothing_is_made() {
    let desk = Desk::new();
    for name in ["", "Tier", "my_plugin", "a.b", "1st", "a-", "../a", "a/b", "é", "pintle-sdk", &"a".repeat(64)] {
        let refusal = desk.pintle("", &["new", name, "--kind", "predicate"]).failure();
        assert_contains(refusal, &[&format!("{name:?} cannot name a plugin")]);
    }
    let refusal = desk.pintle("", &["new", "a", "--kind", "predicate", "--lang", "cobol"]).failure();
    assert_contains(refusal, &["cobol", "possible values: rust"]);
    assert_eq!(fs::read_dir(desk.path("")).unwrap().count(), 0);
}

#[test]
fn an_existing_folder_is_left_as_it_is() {
    let desk = Desk::new();
    desk.new_project("taken", "predicate");
    desk.write("taken/src/lib.rs", "precious");
    assert_contains(desk.pintle("", &["new", "taken", "--kind", "controller"]).failure(), &["taken exists already"]);
    assert_eq!(desk.read("taken/src/lib.rs"), "precious");
}

#[test]
fn a_name_that_yaml_would_take_for_a_boolean_stays_a_name() {
    let desk = Desk::new();
    for (name, kind) in [("no", "predicate"), ("true", "controller")] {
        desk.new_project(name, kind);
        assert_contains(desk.pintle(name, &["rbac", "controller.yaml"]).success(), &[&format!("pintle-plugin-{name}")]);
    }
}

/// What cargo makes of a package's manifest, less all that tells where it is.
fn as_cargo_reads(dir: &Path, package: &str) -> Value {
    let mut cargo = Command::new(env!("CARGO"));
    let metadata = run(cargo.args(["metadata", "--no-deps", "--offline", "--format-version=1"]).current_dir(dir));
    let metadata: Value = serde_json::from_str(&metadata.success()).unwrap();
    let mut package = metadata["packages"].as_array().unwrap().iter().find(|it| it["name"] == package).unwrap().clone();
    for dependency in package["dependencies"].as_array_mut().unwrap() {
        dependency.as_object_mut().unwrap().remove("path");
    }
    let fields = ["version", "edition", "rust_version", "license", "features", "dependencies"];
    fields.into_iter().map(|field| (field, package[field].take())).collect()
}

#[test]
fn the_sdk_in_a_new_project_is_the_real_one() {
    let desk = Desk::new();
    desk.new_project("copy", "predicate");
    let (real, written) = (checkout().join("sdk/rust"), desk.path("copy/sdk"));
    for dir in ["src", "macros/src", "wit"] {
        run(Command::new("diff").arg("-r").arg(real.join(dir)).arg(written.join(dir))).success();
    }
    for (dir, package) in [("", "pintle-sdk"), ("macros", "pintle-sdk-macros")] {
        assert_eq!(as_cargo_reads(&written.join(dir), package), as_cargo_reads(&real.join(dir), package));
    }
}

#[test]
fn the_packaged_host_has_all_that_it_embeds() {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["package", "--list", "--allow-dirty", "--offline", "--package", "pintle"]).current_dir(checkout());
    let packaged = run(&mut cargo).success();
    let mut find = Command::new("find");
    find.args(["-L", "embedded", "wit", "src/workbench/templates", "-type", "f", "-not", "-name", "*.pyc"])
        .current_dir(checkout().join("host"));
    let embedded = run(&mut find).success();
    assert_contains(embedded.as_str(), &["embedded/rust/sdk-src/lib.rs"]);
    let missing: Vec<_> = embedded.lines().filter(|file| !packaged.lines().any(|line| line == *file)).collect();
    assert!(missing.is_empty(), "the package lacks {missing:?}");
}

#[test]
fn installing_a_predicates_project_is_refused_with_the_way_to_ship_it() {
    let desk = Desk::new();
    desk.new_project("filter", "predicate");
    desk.write("filter/filter.wasm", Component::fixture("gate"));
    let refusal = desk.pintle("filter", &["install", ".", "--registry=127.0.0.1:1/team"]).failure();
    assert_contains(refusal, &["only a stand-in", "kubectl edit controller"]);
}
