//! Manifest files as they are really saved, broken and deployed, and the last good version on disk.

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use crate::rig::*;

fn scripted(version: u16) -> Component {
    Component::fixture("scripted").version(version)
}

/// So that only a file event can explain what a test sees.
fn without_polling() -> Host {
    Host::new(&Cluster::shared()).timer("rescan", "1h")
}

fn manifest(bench: &Bench, name: &str, changes: &str) -> String {
    let spec = bench.spec(changes);
    format!("apiVersion: pintle.dev/v1alpha1\nkind: Controller\nmetadata:\n  name: {name}\nspec: {spec}\n")
}

fn names(host: &Host) -> Vec<String> {
    let status = host.status();
    status["controllers"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap().into()).collect()
}

/// Waits until the host has read the directory again, and has removed what it was going to.
fn wait_for_scans(bench: &Bench) {
    let name = unique("marker");
    bench.host.write("marker.yaml", manifest(bench, &name, "reconciler: {file: absent.wasm}"));
    bench.host.wait_for_problem(&name, &["absent.wasm"]);
    bench.host.remove("marker.yaml");
    eventually(|| assert_eq!(bench.host.controller(&name), Value::Null));
}

fn blobs(host: &Host) -> Vec<PathBuf> {
    fs::read_dir(host.cache_dir().join("last-good/v1/blobs")).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn relink(link: &Path, target: &str) {
    let draft = link.with_file_name("..draft");
    symlink(target, &draft).unwrap();
    fs::rename(draft, link).unwrap();
}

#[test]
fn a_windows_file_of_several_documents_loads_and_clutter_is_passed_over() {
    let bench = Bench::new();
    let [one, two] = ["one", "two"].map(|name| manifest(&bench, name, ""));
    for clutter in ["a.yaml~", ".#a.yaml", "#a.yaml#", ".a.yaml.swp", "a.yaml.bak", "README.md"] {
        bench.host.write(clutter, &one);
    }
    bench.host.write("kustomization.yaml", "resources: [a.yaml]");
    bench.host.write("empty.yaml", "");
    fs::create_dir(bench.host.plugins().join("folder.yaml")).unwrap();
    let text = format!("\u{feff}{one}---\napiVersion: v1\nkind: Namespace\n---\n{two}").replace('\n', "\r\n");
    bench.host.write("a.yaml", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    bench.host.wait_until_ready("one");
    bench.host.wait_until_ready("two");
    assert_eq!(names(&bench.host), ["one", "two"]);

    bench.host.write("a.yaml", two);
    eventually(|| assert_eq!(names(&bench.host), ["two"]));
    assert_eq!(bench.host.wait_until_ready("two")["swaps"], 0);
}

#[test]
fn a_file_that_is_emptied_or_cut_short_keeps_its_controller_even_across_a_restart() {
    let bench = Bench::running("");
    for (content, cause) in [
        ("", "holds no Controller"),
        ("apiVersion: pintle.dev/v1alpha1\nkind: Controller\nmetadata:\n  name: scr", "missing field `spec`"),
        ("apiVersion: pintle.dev/v1alpha1\nkind: [Contr", "scripted.yaml:2: "),
    ] {
        bench.host.write("scripted.yaml", content);
        bench.host.wait_for_problem(SCRIPTED, &[cause]);
        wait_for_scans(&bench);
        bench.settle();
        assert_eq!(bench.host.log_lines(&[cause, r#""controller":"scripted""#]).len(), 1);
    }
    bench.host.restart();
    bench.host.wait_for_problem(SCRIPTED, &["scripted.yaml:2: "]);
    bench.settle();
    assert_eq!(names(&bench.host), [SCRIPTED]);
}

#[test]
fn a_broken_file_that_never_gave_a_name_shows_under_its_path() {
    let bench = Bench::new();
    bench.host.write("new.yaml", "a: b\nc: [");
    let path = bench.host.plugins().join("new.yaml");
    assert_eq!(bench.host.wait_for_problem(path.to_str().unwrap(), &["new.yaml:"])["reason"], "InvalidManifest");
    bench.host.write("new.yaml", manifest(&bench, "new", ""));
    eventually(|| assert_eq!(names(&bench.host), ["new"]));
}

#[test]
fn two_files_with_one_name_are_reported_and_neither_replaces_what_runs() {
    let bench = Bench::running("config: {note: original}");
    bench.host.write("copy.yaml", manifest(&bench, SCRIPTED, "config: {note: copy}"));
    let status = bench.host.wait_for_problem(SCRIPTED, &["more than once", "copy.yaml:4", "scripted.yaml:"]);
    assert_eq!(status["reason"], "DuplicateName");
    assert_eq!(bench.reconciled(&bench.widget("a", "value: 1"))["note"], "original");
    bench.host.remove("scripted.yaml");
    bench.wait_for(json!({"call": "reconcile", "name": "a", "note": "copy"}));
}

#[test]
fn a_config_map_mount_is_followed_as_its_data_link_flips() {
    let bench = Bench::with(without_polling());
    let mount = bench.host.plugins();
    for version in 0..3 {
        let data = format!("..2030_{version}");
        fs::create_dir(mount.join(&data)).unwrap();
        fs::write(mount.join(&data).join("main.wasm"), scripted(version)).unwrap();
        let changes = format!("{{reconciler: {{file: main.wasm}}, config: {{note: {version}}}}}");
        fs::write(mount.join(&data).join("main.yaml"), manifest(&bench, SCRIPTED, &changes)).unwrap();
        relink(&mount.join("..data"), &data);
        match version.checked_sub(1) {
            Some(earlier) => fs::remove_dir_all(mount.join(format!("..2030_{earlier}"))).unwrap(),
            None => ["main.wasm", "main.yaml"].iter().for_each(|it| relink(&mount.join(it), &format!("..data/{it}"))),
        }
        bench.wait_for(json!({"call": "describe", "version": version, "note": version}));
        bench.host.wait_until_running(SCRIPTED, &scripted(version));
    }
}

#[test]
fn a_save_that_first_moves_the_old_file_away_does_not_stop_the_controller() {
    let bench = Bench::with(without_polling().timer("manifest-linger", "1h"));
    bench.load("");
    fs::rename(bench.host.plugins().join("scripted.yaml"), bench.host.plugins().join("scripted.yaml~")).unwrap();
    bench.load_as("marker", "watches: []");
    bench.settle();
    bench.load("");
    assert_eq!(bench.host.controller(SCRIPTED)["swaps"], 1);
}

#[test]
fn a_directory_that_is_replaced_is_followed_and_its_absence_stops_nothing() {
    let bench = Bench::with(without_polling());
    bench.load("");
    let (plugins, old) = (bench.host.plugins(), bench.host.dir().join("old"));
    fs::rename(&plugins, &old).unwrap();
    bench.host.wait_for_problem(SCRIPTED, &["plugins: No such file"]);
    bench.settle();

    let new = bench.host.dir().join("new");
    fs::create_dir(&new).unwrap();
    fs::copy(old.join("scripted.yaml"), new.join("scripted.yaml")).unwrap();
    fs::write(new.join("scripted.wasm"), scripted(1)).unwrap();
    fs::rename(new, &plugins).unwrap();
    bench.host.wait_until_running(SCRIPTED, &scripted(1));
    bench.host.write("scripted.wasm", scripted(2));
    bench.host.wait_until_running(SCRIPTED, &scripted(2));
    assert_eq!(bench.host.controller(SCRIPTED)["swaps"], 2);
}

#[test]
fn a_change_that_sends_no_event_is_found_by_polling() {
    let bench = Bench::with(Host::new(&Cluster::shared()).timer("rescan", "200ms"));
    bench.load("");
    // A directory hears nothing of a write through a hard link elsewhere.
    let other_name = bench.host.dir().join("hard-link");
    fs::hard_link(bench.host.plugins().join("scripted.wasm"), &other_name).unwrap();
    wait_for_scans(&bench);
    fs::write(other_name, scripted(1)).unwrap();
    bench.host.wait_until_running(SCRIPTED, &scripted(1));
}

#[test]
fn a_half_written_component_waits_and_the_last_of_a_quick_series_wins() {
    let bench = Bench::with(without_polling());
    bench.load("");
    let (path, next) = (bench.host.plugins().join("scripted.wasm"), scripted(1));
    fs::write(&path, &next.as_ref()[..next.as_ref().len() / 2]).unwrap();
    bench.host.wait_for_problem(SCRIPTED, &["cannot load"]);
    assert_eq!(bench.serving_version(), 0);
    for version in [1, 2, 0, 1, 2] {
        fs::write(&path, scripted(version)).unwrap();
    }
    bench.host.wait_until_running(SCRIPTED, &scripted(2));
    assert_eq!(blobs(&bench.host).len(), 1, "only the last good version is kept");

    fs::File::create(&path).unwrap().set_len((128 << 20) + 1).unwrap();
    bench.host.wait_for_problem(SCRIPTED, &["scripted.wasm: larger than the limit"]);
}

#[test]
fn a_newer_spec_supersedes_one_that_is_blocked() {
    let bench = Bench::running("");
    bench.write(BLOCKED);
    bench.host.wait_for_problem(SCRIPTED, &["Absent"]);
    bench.load("");
    assert_eq!(bench.host.controller(SCRIPTED)["swaps"], 1);
}

/// Watches a kind that no CRD defines, and may not read ConfigMaps.
const BLOCKED: &str = "
watches: [{kind: {group: absent.example.com, kind: Absent}}]
grants: [{apiGroups: [example.com, absent.example.com], resources: ['*'], verbs: ['*']}]";

#[test]
fn a_restart_falls_back_under_the_newest_grants_and_suspend() {
    let bench = Bench::running("");
    let read = "[{liveGet: {kind: ConfigMap, name: absent}}]";
    assert_eq!(bench.results_of(read), json!([null]));
    bench.host.kill();
    bench.write(BLOCKED);
    bench.host.restart();
    assert_eq!(bench.results_of(read)[0]["error"], "NotGranted");
    bench.host.wait_for_problem(SCRIPTED, &["Absent"]);

    bench.write("{suspend: true, reconciler: {file: gone.wasm}}");
    bench.host.wait_for_problem(SCRIPTED, &["gone.wasm"]);
    bench.host.write("scripted.yaml", "[");
    bench.host.restart();
    eventually(|| assert_eq!(bench.host.controller(SCRIPTED)["suspended"], true));
    assert_eq!(bench.reports(json!({"call": "reconcile"})), Vec::<Value>::new());
}

#[test]
fn a_removed_manifest_does_not_come_back() {
    for while_running in [true, false] {
        let bench = Bench::running("");
        if !while_running {
            bench.host.kill();
        }
        bench.host.remove("scripted.yaml");
        if !while_running {
            bench.host.restart();
        }
        eventually(|| assert_eq!((names(&bench.host).len(), blobs(&bench.host).len()), (0, 0)));

        bench.host.write("scripted.yaml", "[");
        bench.host.restart();
        eventually(|| assert_eq!(names(&bench.host), [bench.host.plugins().join("scripted.yaml").to_str().unwrap()]));
    }
}

#[test]
fn a_damaged_copy_of_the_last_good_version_never_runs() {
    let bench = Bench::running("");
    bench.host.kill();
    fs::write(&blobs(&bench.host)[0], scripted(1)).unwrap();
    bench.host.write("scripted.wasm", "");
    bench.host.restart();
    let status = bench.host.wait_for_problem(SCRIPTED, &["the last good version cannot run either"]);
    assert_eq!(status["digest"], Value::Null);

    bench.host.write("scripted.wasm", scripted(0));
    eventually(|| assert_eq!(bench.host.wait_until_ready(SCRIPTED)["message"], ""));
    assert_eq!(fs::read(&blobs(&bench.host)[0]).unwrap(), scripted(0).as_ref());
}

#[test]
fn an_unwritable_cache_is_only_a_warning() {
    let host = Host::new(&Cluster::shared());
    // Permissions would not stop root.
    fs::write(host.cache_dir().join("last-good"), "").unwrap();
    let bench = Bench::with(host);
    bench.load("");
    bench.settle();
    bench.host.wait_for_log(&["cannot keep the last good version"]);
}

#[test]
fn a_plugin_directory_that_is_missing_at_the_start_is_fatal() {
    let host = Host::new(&Cluster::shared()).args(&["--plugins=absent"]);
    host.spawn(host.command());
    assert!(!host.wait_for_exit().success());
    assert_contains(host.log(), &["cannot read the plugin directory absent"]);
}
