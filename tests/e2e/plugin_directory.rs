//! Controllers come and go with the files in a plugin directory.

use std::{fs, io::Write};

use crate::rig::*;

/// A bench whose host learns of changes by file events alone.
fn unpolled() -> Bench {
    Bench::with(Host::new(&Cluster::shared()).timer("rescan", "1h").timer("informer-linger", "200ms"))
}

#[test]
fn a_controller_starts_with_its_manifest_and_stops_without_it() {
    let bench = unpolled();
    assert_eq!(bench.host.status()["controllers"], json!([]));
    bench.load_as("staying", "");
    bench.load_as("leaving", "watches: [{kind: Widget}, {kind: ConfigMap}]");
    bench.widget("before", "value: 1");
    bench.wait_for(json!({"controller": "leaving", "name": "before"}));

    bench.host.remove("leaving.yaml");
    eventually(|| assert_eq!(bench.host.controller("leaving"), Value::Null));
    eventually(|| assert_eq!(bench.host.requests().resource("configmaps").open_watches().len(), 0));
    assert_eq!(bench.reconciled(&bench.widget("after", "value: 1"))["controller"], "staying");
    bench.settle();
    assert_eq!(bench.reconciles("after").len(), 1);

    bench.load_as("leaving", "");
    bench.wait_for(json!({"controller": "leaving", "name": "after"}));
}

#[test]
fn a_manifest_may_arrive_before_its_component() {
    let bench = unpolled();
    bench.write("reconciler: {file: late.wasm}");
    assert_eq!(bench.host.wait_for_problem(SCRIPTED, &["late.wasm"])["digest"], Value::Null);
    bench.host.write("late.wasm", Component::fixture("scripted"));
    bench.host.wait_until_ready(SCRIPTED);
    bench.settle();
}

#[test]
fn a_component_in_another_folder_is_followed_even_if_written_in_place() {
    let bench = unpolled();
    let file = bench.host.dir().join("build/out.wasm");
    fs::create_dir(file.parent().unwrap()).unwrap();
    bench.write("reconciler: {file: ../build/out.wasm}");
    for version in 0..=1 {
        let component = Component::fixture("scripted").version(version);
        fs::write(&file, &component).unwrap();
        bench.host.wait_until_running(SCRIPTED, &component);
    }
}

#[test]
fn one_file_swaps_every_controller_that_names_it() {
    let bench = unpolled();
    bench.load_as("first", "");
    bench.load_as("second", "");
    let next = Component::fixture("scripted").version(1);
    bench.host.write("scripted.wasm", &next);
    bench.host.wait_until_running("first", &next);
    bench.host.wait_until_running("second", &next);
}

#[test]
fn saving_the_same_content_or_renaming_the_manifest_swaps_nothing() {
    let bench = unpolled();
    bench.load("");
    bench.reconciled(&bench.widget("a", "value: 1"));
    bench.host.write("scripted.wasm", Component::fixture("scripted"));
    let plugins = bench.host.plugins();
    fs::rename(plugins.join("scripted.yaml"), plugins.join("renamed.yml")).unwrap();

    bench.load_as("later", "watches: []");
    bench.settle();
    assert_eq!(bench.host.wait_until_ready(SCRIPTED)["swaps"], 0);
    assert_eq!(bench.reconciles("a").len(), 1);
}

#[test]
fn manifests_that_are_there_at_the_start_load_from_every_directory() {
    let second = temp_dir();
    let flag = second.path().to_str().unwrap();
    let bench = Bench::with(Host::new(&Cluster::shared()).args(&["--plugins", flag]));
    bench.host.kill();
    for name in ["first", "second"] {
        bench.host.write_manifest(name, &bench.spec(""));
    }
    fs::rename(bench.host.plugins().join("second.yaml"), second.path().join("second.json")).unwrap();
    let its_own = Component::fixture("scripted").version(1);
    fs::write(second.path().join("scripted.wasm"), &its_own).unwrap();

    bench.host.restart();
    bench.host.wait_until_running("first", &Component::fixture("scripted"));
    bench.host.wait_until_running("second", &its_own);
}

#[test]
fn a_suspended_controller_does_nothing_and_catches_up_afterwards() {
    let bench = unpolled();
    bench.load_as("witness", "");
    bench.load("config: {note: same}");
    bench.write("{config: {note: same}, suspend: true}");
    eventually(|| assert_eq!(bench.host.controller(SCRIPTED)["suspended"], true));

    bench.reconciled(&bench.widget("missed", "value: 1"));
    bench.settle();
    let its_run = json!({"controller": SCRIPTED, "name": "missed"});
    assert_eq!(bench.reports(its_run.clone()).len(), 0);

    bench.write("config: {note: same}");
    bench.wait_for(its_run);
}

#[test]
fn suspend_holds_at_once_even_if_the_swap_fails() {
    let bench = unpolled();
    bench.load_as("witness", "");
    bench.load("");
    bench.write("{reconciler: {file: missing.wasm}, suspend: true}");
    eventually(|| assert_eq!(bench.host.controller(SCRIPTED)["suspended"], true));
    bench.reconciled(&bench.widget("missed", "value: 1"));
    bench.settle();
    assert_eq!(bench.reports(json!({"controller": SCRIPTED, "name": "missed"})).len(), 0);
}

/// A manifest that is saved in place, in two parts of which the first is valid by itself.
fn halves(bench: &Bench) -> [String; 2] {
    let mut spec = bench.spec("");
    let describe = spec.as_object_mut().unwrap().remove("config").unwrap()["describe"].take();
    let fields =
        String::from_iter(spec.as_object().unwrap().iter().map(|(name, value)| format!("  {name}: {value}\n")));
    let head = format!("apiVersion: pintle.dev/v1alpha1\nkind: Controller\nmetadata: {{name: {SCRIPTED}}}\nspec:\n");
    [format!("{head}{fields}  config:\n    describe: {describe}\n"), "    note: whole\n".into()]
}

#[test]
fn a_manifest_is_not_loaded_while_it_is_open_for_writing_however_long_that_lasts() {
    let bench = Bench::with(Host::new(&Cluster::shared()).timer("manifest-settle", "100ms"));
    bench.load("");
    let ([first, rest], path) = (halves(&bench), bench.host.plugins().join("scripted.yaml"));
    let mut file = fs::File::create(path).unwrap();
    file.write_all(first.as_bytes()).unwrap();
    bench.host.wait_for_problem(SCRIPTED, &["still being written"]);
    bench.load_as("other", "watches: []");
    bench.settle();

    file.write_all(rest.as_bytes()).unwrap();
    drop(file);
    bench.wait_for(json!({"call": "describe", "note": "whole"}));
    assert_eq!(bench.reports(json!({"call": "describe", "note": null})), [Value::Null; 0]);
}

#[test]
fn a_manifest_that_was_just_written_in_place_is_left_to_settle_and_one_that_was_renamed_is_not() {
    let bench = Bench::with(Host::new(&Cluster::shared()).timer("manifest-settle", "1h"));
    eventually(|| assert_eq!(bench.host.get("health", "/readyz").0, 200));
    bench.load("");
    let [first, rest] = halves(&bench);
    fs::write(bench.host.plugins().join("scripted.yaml"), &first).unwrap();
    // Ten times as long as the host lets a burst of file events last.
    bench.results_of("[workMs: 500]");
    bench.host.write("scripted.yaml", first + &rest);
    bench.wait_for(json!({"call": "describe", "note": "whole"}));
    assert_eq!(bench.reports(json!({"call": "describe", "note": null})), [Value::Null; 0]);
}
